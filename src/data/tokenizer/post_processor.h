/* The "post_processor" of tokenizer.json: the special tokens, such as BOS and EOS, that go around a text. */
#pragma once

#include "data/tokenizer/tokenizer.h"

/* Reads it into `bos_ids` and `eos_ids`, and chooses the BOS and EOS tokens. The model and the added tokens must be
 * read first. */
MUST_CHECK bool post_processor_read(struct tokenizer *tokenizer, const json_t *json, snug_error *error);

/* A post-processor that puts these tokens around a text: JSON's null for none, and NULL if memory runs out. */
json_t *post_processor_json(const struct tokenizer *vocabulary, struct id_span before, struct id_span after);
/* Whether an added token with this text serves as the EOS token, if the post-processor adds none. */
bool is_end_token_text(struct span text);
