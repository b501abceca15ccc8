#include "cli.h"

const struct cli_command plan_command = {
    .name = "plan",
    .summary = "Say whether a run fits, how, and how fast it will be",
    .usage = "snug plan [RUN.yml] [options]",
    .description =
        "Compiles the run that train would make with these options, and prints its memory and speed. Needs no\n"
        "data and no weights, and writes nothing. Exits with 3 if the run does not fit.",
    .example = "snug plan --arch gpt2 --context 256 --batch-tokens 8192 --memory 3G --steps 1000",
    .takes_options = true,
    .takes_operand = true,
    .on_run_file = snug_plan,
};
