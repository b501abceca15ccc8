#include "cli.h"

const struct cli_command plan_command = {
    .name = "plan",
    .summary = "Say whether a run fits, how, and how fast it will be",
    .usage = "snug plan [RUN.yml] [options]",
    .description =
        "Compiles the run that train would make with these options, for this machine or for --hardware, and\n"
        "prints its memory, its speed and what limits it. Needs no data and no weights. Exits with 3 if the\n"
        "run fits on none.",
    .example = "snug plan --arch gpt2-large --tokens 1B --hardware rtx-3090 --hardware 2xrtx-3060",
    .takes_options = true,
    .takes_operand = true,
    .call = snug_plan,
};
