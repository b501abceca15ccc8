/* A bundle is an example of up to three token sequences, with labels, that are trained on together: a text to
 * classify, an anchor with its positive and its negative, or a chosen and a rejected answer. In a token store it is a
 * header, the labels, the sequences and an excerpt, all as non-negative 32-bit numbers. */
#pragma once

#include "data/tokenizer/tokenizer.h"

enum { MAX_BUNDLE_SEQUENCES = 3, MAX_BUNDLE_LABELS = 256, MAX_EXCERPT_BYTES = 200 };

/* The numbers of the header. It starts with the length of each sequence, which is 0 for one that is absent. */
enum { BUNDLE_SECOND_TEXT = MAX_BUNDLE_SEQUENCES, BUNDLE_LABELS, BUNDLE_EXCERPT, BUNDLE_IS_CUT, BUNDLE_HEADER };

struct bundle {
    struct id_span sequences[MAX_BUNDLE_SEQUENCES];
    int32_t second_text;    /* as in struct example, for the first sequence */
    struct id_span labels;  /* see labels.h */
    struct id_span excerpt; /* the first bytes of a text to validate on, for reports */
    bool is_cut;            /* a text has lost its end, to fit the context */
};

/* The most numbers that a bundle takes. A decoder's sequence has one id more than the context. */
static inline int64_t bundle_capacity(int64_t context) {
    return BUNDLE_HEADER + MAX_BUNDLE_LABELS + MAX_EXCERPT_BYTES + MAX_BUNDLE_SEQUENCES * (context + 1);
}

/* The numbers of the bundle that starts with this header. */
int64_t bundle_size(const int32_t *header);
/* The bundle that starts at `numbers`, all of which must be there. */
struct bundle bundle_at(const int32_t *numbers);
int bundle_sequence_count(const struct bundle *bundle);
/* The tokens of all its sequences. */
int64_t bundle_tokens(const struct bundle *bundle);
MUST_CHECK bool bundle_append(struct token_list *numbers, const struct bundle *bundle, snug_error *error);
