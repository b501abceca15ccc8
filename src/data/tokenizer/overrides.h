/* What AutoTokenizer of transformers 5 changes in a tokenizer.json as it loads a model's folder. The tokenizer class
 * that it chooses may build a normalizer, a pre-tokenizer and a decoder of its own, and tokenizer_config.json has the
 * last word on added tokens. */
#pragma once

#include "base/json.h"
#include "base/span.h"

struct override_sources {
    const json_t *config;       /* tokenizer_config.json, or NULL */
    const json_t *model_config; /* config.json, or NULL if the folder has none */
    struct span model;          /* the "model" of tokenizer.json, unparsed */
};

/* Applies the overrides to `components`, which is tokenizer.json without its "model". */
MUST_CHECK bool overrides_apply(json_t *components, const struct override_sources *sources, snug_error *error);
/* Whether the model's type alone implies a class that changes something. */
bool overrides_apply_without_config(const json_t *model_config);
