#include "cli.h"

const struct cli_command eval_command = {
    .name = "eval",
    .summary = "Measure a model's loss on text, and its BLEU on pairs",
    .usage = "snug eval --model DIR (--data PATH... | --source FILE --target FILE...) [options]",
    .description =
        "Scores the text in windows of the context that do not overlap, so that every token but the first is\n"
        "predicted once. Nothing is added to a single document. Pairs are also translated and scored.",
    .example = "snug eval --model run/model --data test.txt",
    .takes_options = true,
    .call = snug_eval,
};
