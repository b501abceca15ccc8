/* The tokenizers that are SentencePiece files: a file by itself, or in the folder of a model whose tokenizer class in
 * transformers gives the pieces other ids and adds tokens. */
#pragma once

#include "base/json.h"
#include "base/sealed.h"
#include "data/tokenizer/tokenizer.h"
#include "data/tokenizer/vocabulary_files.h"

/* Appends the tokenizer.json that the model file `path` stands for. `config` and `model_config` are the
 * tokenizer_config.json and the config.json beside it, and may be NULL. */
MUST_CHECK bool sentencepiece_convert(const char *path, const json_t *config, const json_t *model_config,
                                      struct buffer *json, snug_error *error);

/* Sets `content` to the file with this index that transformers needs beside the tokenizer.json of this tokenizer. Only
 * OPUS-MT and M2M-100 need any, and for the others it stays empty. */
MUST_CHECK bool sentencepiece_companion(const struct tokenizer *tokenizer, int index, struct buffer *content,
                                        snug_error *error);
