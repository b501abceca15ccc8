/* Describes how a run's model is to be used: its input format, its end tokens and its generation settings. They are
 * worked out from the token store (the tokenized data), so that a run saves the same description whether --data names a
 * prepared store or the files that it was made from. */
#pragma once

#include "app/spec/settings.h"

/* Completes the model's configuration in `settings`, and the files that are saved beside it, such as
 * generation_config.json. Call it once the store is open, before the first save. `tokenizers` may be empty, if the run
 * has no other need to load them. */
MUST_CHECK bool description_complete(struct settings *settings, const struct store *store,
                                     const struct tokenizers *tokenizers, snug_error *error);
/* For an encoder-decoder, before description_complete: binds the languages that the store was prepared for. */
MUST_CHECK bool description_bind_languages(struct settings *settings, const struct store *store,
                                           struct tokenizers *tokenizers, snug_error *error);
