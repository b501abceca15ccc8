/* Multi-head attention as a layer of builder.h, with its sliding window and its KV cache. */
#pragma once

#include "compiler/ir/builder.h"

/* The inputs of multi-head attention. With fewer KV heads than query heads it is grouped-query attention. */
struct attention {
    struct view q; /* [queries, heads * head size] */
    struct view k; /* [keys, KV heads * head size] */
    struct view v; /* [keys, KV heads * head size] */
    int heads;
    float dropout_rate;
    float scale;      /* the positive factor on the scores; 0 for 1 / sqrt(head size) */
    struct view bias; /* [2 longest - 1, heads], indexed by relative position; may be NO_VIEW */
    /* transformers' sliding_window: a query sees its own key and the window - 1 keys before it. 0 for no window. In
     * bidirectional attention it sees window / 2 keys on each side. An encoder-decoder's encoder has no window. */
    int window;
    bool is_bidirectional; /* an encoder-only model's, which has no causal mask */
};

/* Returns [queries, heads * head size]. Attention is causal if the keys are the decoder's, and unmasked if they are the
 * encoder's. When decoding, the builder adds the KV cache. */
struct view build_attention(struct builder *builder, struct attention attention);

/* The KV cache of a layer with a sliding window is a ring, with one window for each hypothesis and room for one call's
 * tokens. The host numbers the rows of all caches alike, as if none were a ring, and must keep to these limits. */
struct kv_cache_limits {
    int64_t call_tokens; /* the most tokens of one sequence that a decoding call may take */
    int64_t rows;        /* storing row r overwrites row r - rows. INT64_MAX if no layer has a window */
    int64_t rewind;      /* once rows are overwritten, how far back from its greatest length a sequence can continue */
};

/* The limits of a program's decoding segment. */
struct kv_cache_limits kv_cache_limits(const struct program *program);

/* The most keys that a query of an attention op may see: its window, or a number that no sequence reaches. */
static inline int attention_reach(const struct op *op) {
    return op->window ? op->window : 1 << 30;
}

/* How many keys after its own a query may see. Its reach counts back from the last of those. */
static inline int attention_lookahead(const struct op *op) {
    return op->is_causal ? 0 : attention_reach(op) / 2;
}

/* How many scores an attention op computes, if its kernel works on whole tiles of `tile` queries and keys. */
double attention_scores(const struct program *program, const struct op *op, int tile);
