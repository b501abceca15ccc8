#include "cli.h"

const struct cli_command train_command = {
    .name = "train",
    .summary = "Train a model on text or on pairs, or resume a run",
    .usage = "snug train [RUN.yml] [options]",
    .description =
        "Prepares the data, prints the plan, trains, validates and writes OUT/model. Ctrl-C saves and stops,\n"
        "and the same command resumes. Every option is also a key of the run file; flags win.",
    .example = "snug train --arch gpt-tiny --data shakespeare.txt --out run --minutes 2 --memory 1G",
    .takes_options = true,
    .takes_operand = true,
    .call = snug_train,
};
