#include "cli.h"

const struct cli_command translate_command = {
    .name = "translate",
    .summary = "Translate lines of text",
    .usage = "snug translate --model DIR [options] < INPUT",
    .description = "Reads standard input or --source, and prints a line for each line, in order, as they come. A line\n"
                   "that is longer than the context is translated in parts.",
    .example = "snug translate --model run/model < test.fr > output.en",
    .takes_options = true,
    .call = snug_translate,
};
