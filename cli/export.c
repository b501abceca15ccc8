#include "cli.h"

const struct cli_command export_command = {
    .name = "export",
    .summary = "Write a model for other programs, with its adapter merged in",
    .usage = "snug export --model DIR --out PATH [options]",
    .description =
        "Writes a folder that transformers loads, or a GGUF file for llama.cpp. It works on a few rows at a\n"
        "time, so the model need not fit in memory, and it replaces nothing.",
    .example = "snug export --model run/model --out tuned.gguf --precision fp16",
    .takes_options = true,
    .call = snug_export,
};
