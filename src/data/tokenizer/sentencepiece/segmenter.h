/* Cuts text into the pieces of a SentencePiece model, exactly as SentencePiece does. The components of tokenizer.json
 * come close to that, but differ in their normalization and in how they break ties.
 *
 * A piece becomes the tokenizer's token of the same text, so the vocabulary need not be the model's own. */
#pragma once

#include "data/tokenizer/tokenizer.h"

/* A tokenizer.json carries its SentencePiece models in its normalizer, in base64, under this key. Other programs
 * ignore it. The value has a "source", and a "target" if translations are cut by another model. */
#define SENTENCEPIECE_KEY "snug_sentencepiece"

#define SEGMENTER_CACHE_BYTES (2 * MIB)

/* One thread's working memory. All but `cache` starts zeroed. */
struct segmenter_scratch {
    void *cache; /* SEGMENTER_CACHE_BYTES, zeroed at first, which the segmenters of one tokenizer may share */
    char *text;
    int64_t text_capacity;
    void *memory;
    int64_t capacity;
};

/* Gives the tokenizer, whose tokens are indexed, the segmenters in `normalizer`, if that has any. */
MUST_CHECK bool segmenters_read(struct tokenizer *tokenizer, const json_t *normalizer, snug_error *error);
void segmenter_free(struct segmenter *segmenter);
/* The model file that the segmenter was made of. */
struct span segmenter_file(const struct segmenter *segmenter);

/* Appends the ids of valid UTF-8 text to `ids`. */
MUST_CHECK bool segmenter_encode(const struct tokenizer *tokenizer, const struct segmenter *segmenter,
                                 struct segmenter_scratch *work, struct span text, struct token_list *ids,
                                 snug_error *error);
void segmenter_scratch_free(struct segmenter_scratch *work);
