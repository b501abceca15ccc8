#include "cli.h"

const struct cli_command score_command = {
    .name = "score",
    .summary = "Measure translations by BLEU and chrF",
    .usage = "snug score --hyp FILE --ref FILE... [options]",
    .description = "Gives the corpus scores that sacreBLEU gives by default. Score plain text, not tokenized text.",
    .example = "snug score --hyp output.en --ref test.en",
    .takes_options = true,
    .call = snug_score,
};
