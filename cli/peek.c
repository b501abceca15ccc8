#include "cli.h"

const struct cli_command peek_command = {
    .name = "peek",
    .summary = "Show documents as they are read",
    .usage = "snug peek [RUN.yml] [options]",
    .description = "Says how each file was understood, and shows the start of the first five documents.\n"
                   "Of a run file, it takes the options that say how data is read.",
    .example = "snug peek --data reviews.csv",
    .takes_options = true,
    .takes_operand = true,
    .call = snug_peek,
};
