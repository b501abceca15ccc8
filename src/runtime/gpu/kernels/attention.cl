/* What the three implementations of attention share. All follow FlashAttention (Dao et al., 2022): an online softmax
 * over tiles, which saves only each query's log-sum-exp.
 *
 * A span is the rows of one sequence. For one head of one span, a group owns a tile of the queries or of the keys, and
 * loops over the other side. So each result has one writer and a fixed order of summation, and the backward pass
 * computes the scores twice: once for dq, and once for dk and dv. The loop covers only what the causal mask and the
 * sliding window let the tile see.
 *
 * Without tensor cores, a head wider than HEAD_PART is cut into parts. Each part's group computes the whole scores, but
 * only its own columns of the result. The grid is [tiles, heads * parts, spans], and a group takes several tiles or
 * spans if the grid is smaller than that. */

/* The place in the grid whose work a group does. */
struct cell {
    int tile, head_part, span;
};

/* Groups start in the order of their numbers. Under a causal mask a head's first tile has the most work and its last
 * the least. So that a card does not end on a few long tiles, the last groups go tile by tile through their heads. The
 * others go head by head, which keeps a head in the cache. */
INLINE struct cell cell_of_group(int tail_groups) {
    uint32_t heads = GROUPS(1) * GROUPS(2);
    uint32_t tail_heads = min((uint32_t)tail_groups / GROUPS(0) + 1, heads);
    uint32_t head = GROUP(2) * GROUPS(1) + GROUP(1);
    uint32_t tile = GROUP(0);
    if (head >= heads - tail_heads) {
        uint32_t number = (head - (heads - tail_heads)) * GROUPS(0) + tile;
        tile = number / tail_heads;
        head = heads - tail_heads + number % tail_heads;
    }
    struct cell cell = {(int)tile, (int)(head % GROUPS(1)), (int)(head / GROUPS(1))};
    return cell;
}

struct attention {
    struct matrix q, k, v;  /* [queries, heads * size], and twice [keys, KV heads * size] */
    struct matrix spans;    /* [spans, 4]: each span's first row and count of rows, of queries and of keys */
    struct matrix places;   /* [queries, 2]: each token's example and position, which seed its dropout mask */
    struct matrix out;      /* like q */
    struct matrix log_sum;  /* [queries, heads]: the log-sum-exp of the scores */
    struct matrix key_rows; /* [spans, longest]: each key's row in the KV cache; absent if keys are consecutive */
    struct matrix bias;     /* [2 longest - 1, heads]: the relative position bias, if there is one */
    struct matrix gradient, dq, dk, dv; /* of out, q, k and v */
    struct matrix partial_bias;         /* [groups of one head, elements of the bias]: partial sums of its gradient */
    struct matrix deltas;               /* [queries, heads]: the dot product of each output with its gradient */
    struct attention_settings settings;
    struct cell cell;
};

#define ATTENTION_ARGUMENTS                                                                                            \
    MATRIX(q), MATRIX(k), MATRIX(v), MATRIX(spans), MATRIX(places), MATRIX(out), MATRIX(log_sum), MATRIX(key_rows),    \
        MATRIX(bias), MATRIX(gradient), MATRIX(dq), MATRIX(dk), MATRIX(dv), MATRIX(partial_bias), MATRIX(deltas),      \
        struct attention_settings settings

#define OPEN_ATTENTION(a)                                                                                              \
    const struct attention a = {OPENED(q),                                                                             \
                                OPENED(k),                                                                             \
                                OPENED(v),                                                                             \
                                OPENED(spans),                                                                         \
                                OPENED(places),                                                                        \
                                OPENED(out),                                                                           \
                                OPENED(log_sum),                                                                       \
                                OPENED(key_rows),                                                                      \
                                OPENED(bias),                                                                          \
                                OPENED(gradient),                                                                      \
                                OPENED(dq),                                                                            \
                                OPENED(dk),                                                                            \
                                OPENED(dv),                                                                            \
                                OPENED(partial_bias),                                                                  \
                                OPENED(deltas),                                                                        \
                                settings,                                                                              \
                                cell_of_group(settings.tail_groups)}

/* A module for tensor cores has the bias and dropout compiled in or out, since a test for each score would be slow. The
 * other modules test for the bias at run time, and always compute a dropout mask. Only they read a KV cache. What a
 * module for tensor cores knows of its layouts and its grid saves registers. */
#ifndef HAS_BIAS
#define HAS_BIAS is_present(a->bias)
#define HAS_DROPOUT true
#define READS_CACHES true
#define KNOWN_FLAGS 0
#define GRID_IS_WHOLE false
#define GROUPS_PER_HEAD ((a->settings.size + HEAD_PART - 1) / HEAD_PART)
#else
#define READS_CACHES false
#define KNOWN_FLAGS IS_HALF
#define GRID_IS_WHOLE (!HAS_BIAS)
#define GROUPS_PER_HEAD 1
#endif

INLINE int group_head(const struct attention *a) {
    return a->cell.head_part / GROUPS_PER_HEAD;
}

/* The first column of this group's part of its head. */
INLINE int group_first_column(const struct attention *a) {
    return a->cell.head_part % GROUPS_PER_HEAD * HEAD_PART;
}

/* A group's work: a tile of a span's queries or keys, for one query head. */
struct task {
    int span;
    int first_query; /* row of q */
    int queries;
    int first_key; /* row of k and v */
    int keys;
    int head;
    int first; /* the tile's first query or key, counted from the start of the span */
};

INLINE struct task task_of(const struct attention *a, int span, int head) {
    struct task task = {span,
                        *integer_at(a->spans, span, SPAN_FIRST_QUERY),
                        *integer_at(a->spans, span, SPAN_QUERIES),
                        *integer_at(a->spans, span, SPAN_FIRST_KEY),
                        *integer_at(a->spans, span, SPAN_KEYS),
                        head,
                        0};
    return task;
}

#define EACH_SPAN(span, a) for (int span = (a).cell.span; span < (a).spans.rows; span += GROUPS(2))

/* The task's rows and head of a matrix shaped like q: [task.queries, size]. */
INLINE struct matrix query_head(const struct attention *a, struct task task, struct matrix matrix) {
    matrix.flags |= KNOWN_FLAGS;
    return submatrix(matrix, task.first_query, task.queries, task.head * a->settings.size, a->settings.size);
}

/* Whether the task's keys are not consecutive rows: a table lists them, or they wrap around the end of a KV cache. */
INLINE bool are_keys_scattered(const struct attention *a, struct task task) {
    return READS_CACHES && (is_present(a->key_rows) || task.first_key + task.keys > a->k.rows);
}

/* The task's KV head of a matrix shaped like k. If the keys are scattered, it keeps all rows of the cache. */
INLINE struct matrix kv_head(const struct attention *a, struct task task, struct matrix matrix) {
    matrix.flags |= KNOWN_FLAGS;
    bool is_whole = are_keys_scattered(a, task);
    return submatrix(matrix, is_whole ? 0 : task.first_key, is_whole ? matrix.rows : task.keys,
                     task.head / a->settings.heads_per_kv * a->settings.size, a->settings.size);
}

/* A key's row in the result of kv_head. A key past the span's end gets a row outside it, which loads as zeros. */
INLINE int key_row(const struct attention *a, struct task task, int key) {
    if (!are_keys_scattered(a, task)) {
        return key;
    }
    if (key >= task.keys) {
        return a->k.rows;
    }
    int row = is_present(a->key_rows) ? *integer_at(a->key_rows, task.span, key) : task.first_key + key;
    return row < a->k.rows ? row : (int)((uint32_t)row % (uint32_t)a->k.rows);
}

/* A query's position in its sequence. The queries are the last of the span's keys. */
INLINE int position_of(struct task task, int query) {
    return query + task.keys - task.queries;
}

/* The last key that a query would see if the span went on. */
INLINE int horizon_of(const struct attention *a, struct task task, int query) {
    return min(position_of(task, query), task.keys - 1) + a->settings.lookahead;
}

/* A query sees the keys from first_key_seen up to, but not including, end_of_keys_seen. */
INLINE int end_of_keys_seen(const struct attention *a, struct task task, int query) {
    return min(horizon_of(a, task, query) + 1, task.keys);
}

INLINE int first_key_seen(const struct attention *a, struct task task, int query) {
    return max(horizon_of(a, task, query) + 1 - a->settings.window, 0);
}

INLINE bool sees(const struct attention *a, struct task task, int query, int key) {
    return key < task.keys && (uint32_t)(horizon_of(a, task, query) - key) < (uint32_t)a->settings.window;
}

/* A key is seen by the queries from first_to_see up to, but not including, end_to_see. */
INLINE int first_to_see(const struct attention *a, struct task task, int key) {
    return max(key - position_of(task, 0) - a->settings.lookahead, 0);
}

INLINE int end_to_see(const struct attention *a, struct task task, int key) {
    return min(key - position_of(task, 0) - a->settings.lookahead + a->settings.window, task.queries);
}

INLINE int distance_row(const struct attention *a, struct task task, int query, int key) {
    return position_of(task, query) - key + a->settings.longest - 1;
}

/* The relative position bias of a query and a key. A masked pair gets an arbitrary entry, within bounds. */
INLINE float bias_of(const struct attention *a, struct task task, int query, int key) {
    return *float_at(a->bias, min(max(distance_row(a, task, query, key), 0), a->bias.rows - 1), task.head);
}

INLINE uint64_t query_dropout_key(const struct attention *a, struct task task, int query) {
    return HAS_DROPOUT && is_present(a->places)
               ? dropout_key(a->settings.mask, a->places, task.first_query + min(query, task.queries - 1), task.head)
               : 0;
}

INLINE float dropout_scale(const struct attention *a, uint64_t dropout_key, int key) {
    return HAS_DROPOUT ? dropout_factor(a->settings.mask, dropout_key, key) : 1;
}

/* What the backward pass needs of a query. A query past the span's end has an infinite log_sum, so its probabilities
 * are 0. */
struct ALIGNED query_stats {
    uint64_t dropout_key;
    float log_sum;
    float delta;
};

INLINE float log_sum_of(const struct attention *a, struct task task, int query) {
    return query < task.queries ? *float_at(a->log_sum, task.first_query + query, task.head) : INFINITY;
}

INLINE struct query_stats stats_of(const struct attention *a, struct task task, int query) {
    struct query_stats stats = {query_dropout_key(a, task, query), log_sum_of(a, task, query),
                                query < task.queries ? *float_at(a->deltas, task.first_query + query, task.head) : 0};
    return stats;
}

/* Sets `weight` to a probability after dropout, and turns the gradient of that into the gradient of the score. */
INLINE void differentiate_probability(const struct attention *a, struct query_stats stats, int key, float probability,
                                      float *weight, float *gradient) {
    float factor = dropout_scale(a, stats.dropout_key, key);
    *weight = probability * factor;
    *gradient = probability * (*gradient * factor - stats.delta);
}

/* Adds tile[keys, TILE queries] of score gradients to this group's partial sums of the bias's gradient. A thread sums
 * one diagonal, along which the distance is constant. */
INLINE void add_diagonals(const struct attention *a, struct task task, int first_key, int keys, slice_rows tile) {
    int offset = THREAD - (TILE - 1);
    int row = distance_row(a, task, task.first + offset, first_key);
    if (offset < TILE && row >= 0 && row < a->bias.rows) {
        float sum = 0;
        for (int key = max(-offset, 0); key < min(TILE - offset, keys); key++) {
            sum += tile[key][key + offset];
        }
        *float_at(a->partial_bias, a->cell.span * GROUPS(0) + a->cell.tile, row * a->settings.heads + task.head) += sum;
    }
}

/* Define the kernels of an implementation that works on tiles, from its struct workspace and its functions. Under a
 * causal mask the last queries see the most keys, so their tiles come first. */
#define QUERY_KERNEL(kernel, name, run_tile, rows)                                                                     \
    TILE_KERNEL(kernel, name, run_tile, queries, rows, 1, GROUPS(0) - 1 - a.cell.tile)
#define KEY_KERNEL(kernel, name, run_tile)                                                                             \
    TILE_KERNEL(kernel, name, run_tile, keys, TILE, settings.heads_per_kv, a.cell.tile)

#define TILE_KERNEL(kernel, name, run_tile, side, rows, head_step, tile)                                               \
    kernel name(ATTENTION_ARGUMENTS) {                                                                                 \
        SHARED struct workspace space;                                                                                 \
        OPEN_ATTENTION(a);                                                                                             \
        EACH_SPAN (span, a) {                                                                                          \
            struct task task = task_of(&a, span, group_head(&a) * (head_step));                                        \
            for (task.first = (tile) * (rows); task.first < task.side; task.first += GROUPS(0) * (rows)) {             \
                run_tile(&a, task, &space);                                                                            \
                if (GRID_IS_WHOLE) {                                                                                   \
                    return;                                                                                            \
                }                                                                                                      \
            }                                                                                                          \
            if (GRID_IS_WHOLE) {                                                                                       \
                return;                                                                                                \
            }                                                                                                          \
        }                                                                                                              \
    }
