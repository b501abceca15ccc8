#include "cli.h"

const struct cli_command tokenize_command = {
    .name = "tokenize",
    .summary = "Print the token ids of documents",
    .usage = "snug tokenize --tokenizer PATH --data PATH... [options]",
    .description = "Prints one JSON array for each document, with no special tokens added.",
    .example = "snug tokenize --tokenizer run/model --data lines.txt --documents line",
    .takes_options = true,
    .call = snug_tokenize,
};
