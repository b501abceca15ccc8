/* Builds the attention op and its KV cache, and counts the scores that the op computes. */
#include "compiler/ir/attention.h"

#include "compiler/ir/builder_parts.h"

/* The most tokens of one sequence that a decoding call may add to a ring. The ring has that many rows beyond its
 * window, since a call stores all its keys before its first query reads the window. */
enum { RING_CALL_TOKENS = 256 };

/* The rows of the KV cache of the decoder's own keys, for a layer with this window. */
static int64_t decoder_cache_rows(const struct builder *builder, int window) {
    const int64_t *capacity = builder->segment.row_capacity;
    int64_t whole = builder->settings.cache_rows ? builder->settings.cache_rows : builder->settings.longest;
    int64_t ring = window * capacity[ROWS_SEQUENCES] + min64(capacity[ROWS_TOKENS], RING_CALL_TOKENS) - 1;
    return window ? min64(ring, whole) : whole;
}

/* Creates a KV cache for the keys or values `x`, stores the rows of `x` in their slots, and returns the whole cache. */
static struct view append_to_kv_cache(struct builder *builder, struct view x, int window) {
    int64_t rows = is_of_source(builder, x) ? builder->segment.row_capacity[ROWS_SOURCE_TOKENS]
                                            : decoder_cache_rows(builder, window);
    struct value value = {ROLE_CACHE, TYPE_F32, ROWS_FIXED, rows, x.columns};
    struct view cache = program_add_value(builder->program, value);
    struct view slots = port_view(builder, is_of_source(builder, x) ? PORT_SOURCE_SLOTS : PORT_SLOTS);
    return add_op(builder, &(struct op){OP_CACHE_APPEND, {[CACHE_X] = x, [CACHE_SLOTS] = slots}}, CACHE_OUT, cache);
}

struct view build_attention(struct builder *builder, struct attention attention) {
    const struct build_settings *settings = &builder->settings;
    struct view q = attention.q;
    int size = q.columns / attention.heads;
    struct op op = {
        OP_ATTENTION, {q, attention.k, attention.v, [ATTENTION_BIAS] = attention.bias}, .heads = attention.heads};
    const bool has_own_keys = !is_of_source(builder, attention.k);
    op.is_causal = has_own_keys && !attention.is_bidirectional;
    op.scale = attention.scale != 0 ? attention.scale : 1 / sqrtf((float)size);
    op.window = op.is_causal && attention.window < settings->longest ? attention.window : 0;
    if (attention.is_bidirectional && attention.window > 0 && attention.window / 2 + 1 < settings->longest) {
        op.window = attention.window | 1;
    }
    op.longest = settings->longest;
    op.typical_keys = settings->typical_length ? settings->typical_length : settings->longest;
    if (settings->kind == SEGMENT_DECODE && !is_of_source(builder, q)) {
        op.operands[ATTENTION_K] = append_to_kv_cache(builder, op.operands[ATTENTION_K], op.window);
        op.operands[ATTENTION_V] = append_to_kv_cache(builder, op.operands[ATTENTION_V], op.window);
        op.operands[ATTENTION_KEY_ROWS] =
            op.is_causal && settings->cache_rows ? port_view(builder, PORT_KEY_ROWS) : NO_VIEW;
    }
    enum port spans = has_own_keys ? PORT_SPANS : is_of_source(builder, q) ? PORT_SOURCE_SPANS : PORT_CROSS_SPANS;
    op.operands[ATTENTION_SPANS] = port_view(builder, spans);
    struct view out = program_add_like(builder->program, q);
    op.operands[ATTENTION_LOG_SUM] = add_activation(builder, rows_kind_of(builder, q), op.heads);
    add_dropout(builder, &op, ATTENTION_PLACES, attention.dropout_rate);
    return add_op(builder, &op, ATTENTION_OUT, out);
}

struct kv_cache_limits kv_cache_limits(const struct program *program) {
    const struct segment *segment = &program->segments[SEGMENT_DECODE];
    struct kv_cache_limits limits = {
        .call_tokens = segment->row_capacity[ROWS_TOKENS], .rows = INT64_MAX, .rewind = INT64_MAX};
    for (const struct op *op = program->ops + segment->first_op; op < program->ops + segment->end_op; op++) {
        if (op->kind == OP_ATTENTION && op->window) {
            int64_t rows = program->values[op->operands[ATTENTION_K].value].rows;
            limits.call_tokens = min64(limits.call_tokens, RING_CALL_TOKENS);
            limits.rows = min64(limits.rows, rows);
            limits.rewind = min64(limits.rewind, rows - op->window + 1);
        }
    }
    return limits;
}

double attention_scores(const struct program *program, const struct op *op, int tile) {
    double length = (double)round_up(op->typical_keys, tile);
    double queries = (double)program->values[op->operands[ATTENTION_Q].value].rows * length / op->typical_keys;
    if (!op->is_causal) {
        return queries * op->heads *
               (op->window ? fmin(length, (double)(round_up(op->window - 1, tile) + tile)) : length);
    }
    /* A tile of queries sees the tiles of keys up to its own. A window leaves it at most `band` keys, which takes a
     * smaller triangle out of the causal one. */
    double band = op->window ? (double)(round_up(op->window - 1, tile) + tile) : length;
    double hidden = fmax(length - band, 0);
    return queries * op->heads * ((length + tile) / 2 - hidden * (hidden + tile) / (2 * length));
}
