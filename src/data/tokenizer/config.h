/* Reads tokenizer_config.json. transformers builds the tokenizer class that this file names, and some classes then
 * override what tokenizer.json says. snug writes those overrides into the text of tokenizer.json, so that a token store
 * or a saved model needs only that file, and every program that reads it gives the same ids. */
#pragma once

#include "base/format.h"
#include "base/json.h"

#define TOKENIZER_CONFIG_NAME "tokenizer_config.json"
#define SPECIAL_TOKENS_NAME "special_tokens_map.json"
#define SOURCE_LANGUAGE_KEY "src_lang"
#define TARGET_LANGUAGE_KEY "tgt_lang"
/* The tokenizer class that takes tokenizer.json as it is, in both transformers 4 and 5. */
#define PLAIN_TOKENIZER_CLASS "PreTrainedTokenizerFast"

/* The file `name` in the folder of the file `path`. */
static inline struct path path_beside(const char *path, const char *name) {
    return path_join(path_parent(path).text, name);
}

/* Reads the tokenizer_config.json beside the tokenizer.json `path`. Leaves `json` unchanged if there is no such file,
 * or if `path` is empty. */
MUST_CHECK bool tokenizer_config_read(const char *path, json_t **json, snug_error *error);
/* The text of the special token under `key`, such as "eos_token". Empty if the configuration has none. */
struct label tokenizer_config_token(const json_t *json, const char *key);
/* Whether the configuration's tokenizer_class starts with `name`. */
bool tokenizer_config_has_class(const json_t *json, const char *name);

/* Loads the tokenizer.json `path` into an empty buffer, and applies the overrides. If there are none, the buffer has
 * the file's exact bytes. A SentencePiece model or a vocab.txt is converted first. */
MUST_CHECK bool tokenizer_text_read(const char *path, struct buffer *text, snug_error *error);
