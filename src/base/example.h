/* One training example, as the data loader produces it and an engine consumes it. */
#pragma once

#include "base/span.h"

/* A marked id is a token id shifted left by MARK_BITS, with flags in the low bits. MARK_SCORED is the loss mask: the
 * token is a target. MARK_FIRST flags the first token of a sequence, where several sequences are stored end to end. */
enum { MARK_SCORED = 1, MARK_FIRST = 2, MARK_BITS = 2 };

/* In masked language modelling, what a position has in `answers` if it is not in the loss. */
enum { NO_ANSWER = -1 };

struct example {
    struct id_span source;   /* what the encoder reads; empty for a decoder-only model */
    struct id_span sequence; /* token ids; each but the last predicts the next, unless `is_whole` */
    int64_t targets;         /* tokens that count in the loss, or all of them if `is_whole` */
    bool is_marked;          /* `sequence` holds marked ids, and only some of them are targets */
    /* Every id of `sequence` is an input. The loss is on the `answers` or, in a pooled model, on the `wanted` outputs.
     */
    bool is_whole;
    int32_t second_text;    /* the position from which tokens have the type 1; 0 if all have the type 0 */
    float weight;           /* multiplies the gradients of its targets, if the plan looks ahead */
    struct id_span answers; /* the id that each position must predict */
    struct float_span wanted;
};

/* The tokens that the decoder, or an encoder-only model, reads. */
static inline int64_t example_inputs(const struct example *example) {
    return example->sequence.count - !example->is_whole;
}

/* The terms of an example's loss, over which the mean of an update is taken. */
static inline int64_t example_terms(const struct example *example) {
    int64_t answers = 0;
    for (int64_t i = 0; i < example->answers.count; i++) {
        answers += example->answers.ids[i] != NO_ANSWER;
    }
    return example->answers.count > 0 ? answers : example->targets;
}
