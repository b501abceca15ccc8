/* Turns text into token ids. A tokenizer is constant and shared, and each thread has its own encoder, which holds a
 * cache and scratch memory. */
#pragma once

#include "base/numbers.h"
#include "data/tokenizer/tokenizer.h"

/* The memory of an encoder: its cache of words, and scratch for a text of up to ENCODER_TEXT_BYTES. */
#define ENCODER_BYTES (5 * MIB)
#define ENCODER_TEXT_BYTES (64 * KIB)

struct encoder;

MUST_CHECK struct encoder *encoder_create(const struct tokenizer *tokenizer, snug_error *error);
/* An encoder for the second segmenter of a tokenizer that has two. It shares the cache of the first, and so its thread.
 */
MUST_CHECK struct encoder *encoder_create_for_targets(const struct encoder *of_sources, snug_error *error);
void encoder_free(struct encoder *encoder);

/* Appends the ids of valid UTF-8 text to `ids`. BOS and EOS are not added. */
MUST_CHECK bool encode(struct encoder *encoder, struct span text, struct token_list *ids, snug_error *error);
/* Like encode, for text in which the raw added tokens have been looked for already. `is_first` says that it starts the
 * whole text. */
MUST_CHECK bool encode_between_added(struct encoder *encoder, struct span text, bool is_first, struct token_list *ids,
                                     snug_error *error);
const struct tokenizer *encoder_tokenizer(const struct encoder *encoder);
/* The number of bytes in the last encoded text that the vocabulary had no token for. They are dropped, as Hugging Face
 * tokenizers drops them. */
int64_t encoder_lost_bytes(const struct encoder *encoder);
