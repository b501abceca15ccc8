#include "cli.h"

const struct cli_command prepare_command = {
    .name = "prepare",
    .summary = "Make the tokenizer and the token store, and sum them up",
    .usage = "snug prepare [RUN.yml] [options]",
    .description = "Writes OUT/data as train would with these options, or as for gpt-tiny or transformer-tiny if they\n"
                   "name no model. The same command resumes it. Any run can then take --data OUT/data.",
    .example = "snug prepare --data reviews.csv --vocab-size 8192 --out reviews",
    .takes_options = true,
    .takes_operand = true,
    .call = snug_prepare,
};
