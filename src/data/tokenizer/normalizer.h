/* The "normalizer" of tokenizer.json, which rewrites text before it is split: Unicode normalization, lowercasing,
 * replacements and so on. */
#pragma once

#include "data/tokenizer/charsmap.h"
#include "data/tokenizer/component.h"
#include "data/tokenizer/pattern.h"

struct normalizer_step {
    const struct normalizer_kind *kind;
    bool strips_left;
    bool strips_right;
    bool cleans; /* this and the next: BertNormalizer */
    bool spaces_ideographs;
    pcre2_code *pattern;
    char *content;
    struct charsmap charsmap;
};

/* A zero-initialized normalizer changes nothing. */
struct normalizer {
    struct normalizer_step steps[MAX_STEPS];
    int count;
};

/* One thread's working memory for normalizing. Other patterns on the same thread may use `match` too. */
struct normalizer_scratch {
    pcre2_match_data *match;
    struct buffer texts[2];
    int32_t *codes;
    int64_t code_capacity;
};

MUST_CHECK bool normalizer_read(struct normalizer *normalizer, const json_t *json, snug_error *error);
void normalizer_free(struct normalizer *normalizer);
/* Whether the normalizer has no step other than NFC, which leaves nearly all text as it is. */
bool normalizer_only_composes(const struct normalizer *normalizer);

/* Replaces `text` by its normalized form, which is valid until `work` is used again. */
MUST_CHECK bool normalize(const struct normalizer *normalizer, struct normalizer_scratch *work, struct span *text,
                          snug_error *error);
MUST_CHECK bool normalizer_scratch_create(struct normalizer_scratch *work, snug_error *error);
void normalizer_scratch_free(struct normalizer_scratch *work);
