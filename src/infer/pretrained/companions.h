/* The companion files that tell other programs how to use a model: tokenizer_config.json and generation_config.json.
 * The latter also records the format of the model's training input. Both are written so that transformers 4 and 5 stop,
 * pad and tokenize as snug does. */
#pragma once

#include "data/tokenizer/tokenizer.h"
#include "infer/pretrained/trained.h"

/* A zeroed struct is empty, and can be freed. */
struct generation_config {
    json_t *json;         /* owns the strings that the model_config's `input` points to */
    bool lists_every_end; /* the file's eos_token_id is complete, so the tokenizer's end token is not added to it */
};

/* Reads an encoder-decoder's rules and defaults for beam search, from generation_config.json or else, as older models
 * have them, from config.json. */
MUST_CHECK bool generation_config_read_rules(const struct trained_model *model, struct model_config *config,
                                             const snug_observer *observer, snug_error *error);
/* Reads the end (EOS) tokens, the settings of beam search and the input format into `config`, from the adapter's
 * generation_config.json or else the model's. Call generation_config_free whether or not this succeeds. */
MUST_CHECK bool generation_config_read(struct generation_config *generation, const struct trained_model *model,
                                       struct model_config *config, snug_error *error);
/* Chooses the token that ends a text, for the tokenizer that was loaded from `path`. If the model does not stop at the
 * tokenizer's own EOS but at the eos_token of tokenizer_config.json, as some chat models do, that token becomes the
 * EOS. A tuned model then stops even in a program that reads only its base model's end tokens. */
MUST_CHECK bool generation_config_choose_eos(const struct generation_config *generation,
                                             const struct model_config *config, const char *path,
                                             struct tokenizer *tokenizer, snug_error *error);
/* Adds the tokenizer's end token to the model's end tokens, unless the file listed them all. */
MUST_CHECK bool generation_config_bind(const struct generation_config *generation, const struct tokenizer *tokenizer,
                                       struct model_config *config, snug_error *error);
void generation_config_free(struct generation_config *generation);

/* Creates or updates the two files in `model->companions`, ready for saving. `config` gains the end and padding tokens
 * that the files name. `trained_end` is the end token of the training data, or negative if there is none to add. */
MUST_CHECK bool companions_complete(struct trained_model *model, struct model_config *config,
                                    const struct tokenizer *tokenizer, int32_t trained_end, snug_error *error);

/* Parses the companion file with this index. A file that the model lacks gives an empty object. */
MUST_CHECK json_t *companion_parse(const struct trained_model *model, int index, snug_error *error);
MUST_CHECK bool companion_replace(struct trained_model *model, int index, const json_t *json, snug_error *error);
/* Sets a key that is missing or null. Takes ownership of `value` either way. */
MUST_CHECK bool json_put_unless_set(json_t *json, const char *key, json_t *value, snug_error *error);
