#include "cli.h"

const struct cli_command peek_command = {
    .name = "peek",
    .summary = "Show documents as they are read",
    .usage = "snug peek --data PATH... [options]",
    .description = "Says how each file was understood, and shows the start of the first five documents.",
    .example = "snug peek --data reviews.csv",
    .takes_options = true,
    .call = snug_peek,
};
