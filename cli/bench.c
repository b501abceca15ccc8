#include "cli.h"

const struct cli_command bench_command = {
    .name = "bench",
    .summary = "Time a few updates of a model on this machine",
    .usage = "snug bench [RUN.yml] [options]",
    .description =
        "Runs the plan that train would make with these options, on random weights and tokens, and prints its\n"
        "speed and memory beside the plan's. It reads no data and no weights, saves nothing, and ignores the\n"
        "options for those. It makes --steps updates, or as many as begin in --minutes, by default ten seconds.",
    .example = "snug bench --arch gpt2 --context 256 --memory 1G",
    .takes_options = true,
    .takes_operand = true,
    .call = snug_bench,
};
