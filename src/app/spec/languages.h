/* Resolves --source-language and --target-language. */
#pragma once

#include "app/options/options.h"
#include "data/tokenizer/languages.h"
#include "models/config.h"

/* Owns the codes that the options get from a model. It must not be moved afterwards. */
struct model_languages {
    struct label codes[LANGUAGES];
    char *texts[LANGUAGES];
};

/* Gives each of the two options that has no value the language that the model's files name, if they do. `tokenizer` is
 * the path of the model's tokenizer, which need not exist. */
MUST_CHECK bool resolve_languages(snug_options *options, struct model_languages *own, const struct model_config *config,
                                  const char *tokenizer, snug_error *error);
/* Gives each of them that still has none the language that the first file of `data` is read with, if that is TMX. So
 * all files of a run are read in one direction, whatever their headers say. */
MUST_CHECK bool resolve_languages_of_data(snug_options *options, struct model_languages *own, const snug_options *data,
                                          snug_error *error);
