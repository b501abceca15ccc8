/* Attention over packed sequences, forward and backward.
 *
 * A task takes some heads of one sequence; in the backward pass, all the query heads that share a KV head. It works
 * through a head's queries a block at a time, and skips the keys that the causal mask or the sliding window hides from
 * the whole block. As in FlashAttention (Dao et al., 2022), only each query's log-sum-exp is saved, and the backward
 * pass recomputes the probabilities one tile of keys at a time. A span is the rows of one sequence, and `longest` is
 * the most keys in a span.
 *
 * In bf16, the factors of the products are rounded as on a GPU's tensor cores, and everything else stays in fp32. */
#include "compiler/ir/attention.h"
#include "runtime/cpu/attention_head.h"

#include <string.h>

/* A span of fewer than MIN_BLOCK_QUERIES queries, as in decoding, is taken one query at a time, with no copy of the
 * keys. */
enum { MIN_BLOCK_QUERIES = 5 };
enum { ENOUGH_SPANS_PER_THREAD = 8 };

/* The last key that the query in `row` would see if the span went on, counted from the first of the span. */
static int64_t horizon_of(const struct head *head, int64_t row) {
    int64_t later_queries = head->queries.first + head->queries.count - 1 - row;
    return head->keys.count - 1 - later_queries + attention_lookahead(head->call->op);
}

/* The keys that the query in `row` sees. */
static struct range keys_seen(const struct head *head, int64_t row) {
    int64_t end = horizon_of(head, row) + 1;
    int64_t first = max64(end - attention_reach(head->call->op), 0);
    return (struct range){first, min64(end, head->keys.count) - first};
}

/* Sets up a block for the queries in `rows`, over all the keys that any of those queries sees. */
static void begin_block(const struct head *head, struct range rows, struct score_block *block) {
    const struct call *call = head->call;
    struct range seen = keys_seen(head, rows.first);
    int64_t diagonal = horizon_of(head, rows.first);
    int64_t first = seen.first - seen.first % head->microkernel->k_per_element; /* so that no pair of keys is split */
    *block = (struct score_block){
        .scores = head->buffers.scores,
        .keys = {first, min64(diagonal + rows.count, head->keys.count) - first},
        .queries = rows.count,
        .diagonal = diagonal,
        .window = attention_reach(call->op),
        .scale = call->op->scale,
        .mask = dropout_mask(call->op->dropout, call->state->dropout_key),
    };
    for (int64_t i = 0; block->mask.threshold && i < rows.count; i++) {
        const int32_t *token = integer_row(&call->tensors[ATTENTION_PLACES], rows.first + i);
        uint64_t key = dropout_row_key(block->mask.site_key, token, head->index);
        block->row_keys[0][i] = (uint32_t)key;
        block->row_keys[1][i] = (uint32_t)(key >> 32);
    }
    gather_transposed(head, head->buffers.q_transposed, ATTENTION_Q, rows);
}

/* Runs the microkernel on operands that are not packed. `args.k` counts numbers, and the strides count elements. */
static void multiply(const struct head *head, struct gemm_args args) {
    args.k = elements_of(head, args.k);
    args.b_panel = head->call->kernels->tile_columns;
    head->microkernel->gemm(&args);
}

/* Returns weights[keys, queries] in the microkernel's elements. Unless those are floats, `copy` writes them to `to`. */
static const float *as_factor(const struct head *head, const struct score_block *block, const float *weights,
                              copy_function *copy, float *to) {
    if (head->microkernel->k_per_element == 1) {
        return weights;
    }
    int64_t queries = round_up(block->queries, head->call->kernels->lanes);
    copy((struct matrix){to, QUERY_BLOCK}, weights, QUERY_BLOCK, block->keys.count, block->queries, queries);
    return to;
}

/* out[keys, queries] = per_key[keys, size] per_query[size, queries], in whole vectors of queries. */
static void dot_keys_with(const struct head *head, const struct score_block *block, const float *per_key,
                          const float *per_query, float *out) {
    int64_t queries = round_up(block->queries, head->call->kernels->lanes);
    int64_t stride = elements_of(head, head->padded);
    const float *keys = per_key + block->keys.first * stride;
    multiply(head, (struct gemm_args){block->keys.count, queries, head->size, .a = keys, .a_row = stride, .a_step = 1,
                                      .b = per_query, .b_step = QUERY_BLOCK, .c = out, .c_row = QUERY_BLOCK});
}

/* out[queries, size] (+)= weights[keys, queries]' per_key[keys, size]. May overwrite the weights. */
static void sum_over_keys(const struct head *head, const struct score_block *block, float *weights,
                          const float *per_key, struct matrix out, bool accumulates) {
    const float *factor = as_factor(head, block, weights, head->microkernel->copy_down, weights);
    const float *keys = per_key + elements_of(head, block->keys.first) * head->padded;
    multiply(head, (struct gemm_args){block->queries, head->size, block->keys.count, .a = factor, .a_row = 1,
                                      .a_step = QUERY_BLOCK, .b = keys, .b_step = head->padded, .c = out.data,
                                      .c_row = out.stride, .accumulate = accumulates});
}

/* per_key[keys, size] += weights[keys, queries] per_query[queries, size]. May overwrite the block's scores. */
static void sum_over_queries(const struct head *head, const struct score_block *block, const float *weights,
                             const float *per_query, float *per_key) {
    const float *factor = as_factor(head, block, weights, head->microkernel->copy_along, block->scores);
    float *keys = per_key + block->keys.first * head->padded;
    multiply(head, (struct gemm_args){block->keys.count, head->padded, block->queries, .a = factor,
                                      .a_row = QUERY_BLOCK, .a_step = 1, .b = per_query, .b_step = head->padded,
                                      .c = keys, .c_row = head->padded, .accumulate = true});
}

/* The index in the bias of the distance from `key` to the first query in `rows`. Later queries' indices follow. */
static int64_t distance_of(const struct head *head, struct range rows, int64_t key) {
    int64_t position = head->keys.count - head->queries.count + rows.first - head->queries.first;
    return position - key + head->call->op->longest - 1;
}

static void compute_scores(const struct head *head, const struct score_block *block, struct range rows) {
    dot_keys_with(head, block, head->buffers.k, head->buffers.q_transposed, block->scores);
    for (int64_t i = 0; head->call->tensors[ATTENTION_BIAS].data && i < block->keys.count; i++) {
        float *scores = block->scores + i * QUERY_BLOCK;
        head->call->kernels->add(scores, scores, head->buffers.bias + distance_of(head, rows, block->keys.first + i), 1,
                                 rows.count);
    }
}

static float *log_sum_of(const struct head *head, int64_t row) {
    return float_row(&head->call->tensors[ATTENTION_LOG_SUM], row) + head->index;
}

static void forward_block(const struct head *head, struct range rows) {
    struct score_block block;
    begin_block(head, rows, &block);
    compute_scores(head, &block, rows);
    head->call->kernels->softmax(&block);
    sum_over_keys(head, &block, block.scores, head->buffers.v, head_matrix(head, ATTENTION_OUT, rows.first), false);
    for (int64_t i = 0; i < rows.count; i++) {
        *log_sum_of(head, rows.first + i) = block.log_sums[i];
    }
}

/* Attention for one query, which reads the keys and values in place. */
static void forward_query(const struct head *head, int64_t row) {
    const struct call *call = head->call;
    struct range seen = keys_seen(head, row);
    int64_t first_key = head->key_rows ? 0 : head->keys.first + seen.first;
    const struct single_query query = {
        .q = head_row(head, ATTENTION_Q, row),
        .k = head_matrix(head, ATTENTION_K, first_key),
        .v = head_matrix(head, ATTENTION_V, first_key),
        .key_rows = head->key_rows ? head->key_rows + seen.first : NULL,
        .keys = seen.count,
        .size = head->size,
        .scale = call->op->scale,
        .scores = head->buffers.scores,
        .out = head_row(head, ATTENTION_OUT, row),
    };
    memset(query.scores, 0, (size_t)query.keys * sizeof(float));
    for (int64_t key = 0; call->tensors[ATTENTION_BIAS].data && key < query.keys; key++) {
        query.scores[key] = head->buffers.bias[distance_of(head, (struct range){row, 1}, seen.first + key)];
    }
    *log_sum_of(head, row) = call->kernels->attend(&query);
}

/* For a block of queries, with P the probabilities and dS the gradient of the scores: dv += P' dout, dk += dS' q and dq
 * = dS k. */
static void backward_block(const struct head *head, struct range rows) {
    const struct buffers *buffers = &head->buffers;
    const struct kernels *kernels = head->call->kernels;
    struct score_block block;
    begin_block(head, rows, &block);
    gather_for_column_sums(head, buffers->q, ATTENTION_Q, rows);
    gather_for_column_sums(head, buffers->gradient, ATTENTION_GRADIENT, rows);
    gather_transposed(head, buffers->gradient_transposed, ATTENTION_GRADIENT, rows);
    for (int64_t i = 0; i < rows.count; i++) {
        const float *out = head_row(head, ATTENTION_OUT, rows.first + i);
        block.log_sums[i] = *log_sum_of(head, rows.first + i);
        block.deltas[i] = kernels->dot(head_row(head, ATTENTION_GRADIENT, rows.first + i), out, head->size);
    }
    struct range keys = block.keys;
    for (int64_t tile = 0; tile * KEY_TILE < keys.count; tile++) {
        block.keys = nth_range(tile, KEY_TILE, keys.count);
        block.keys.first += keys.first;
        compute_scores(head, &block, rows);
        dot_keys_with(head, &block, buffers->v, buffers->gradient_transposed, buffers->score_gradients);
        kernels->softmax_backward(&block, buffers->score_gradients);
        for (int64_t i = 0; head->call->tensors[ATTENTION_DBIAS].data && i < block.keys.count; i++) {
            float *sums = buffers->dbias + distance_of(head, rows, block.keys.first + i);
            kernels->add(sums, sums, buffers->score_gradients + i * QUERY_BLOCK, 1 / block.scale, rows.count);
        }
        sum_over_queries(head, &block, block.scores, buffers->gradient, buffers->dv);
        sum_over_queries(head, &block, buffers->score_gradients, buffers->q, buffers->dk);
        sum_over_keys(head, &block, buffers->score_gradients, buffers->k_for_dq,
                      head_matrix(head, ATTENTION_DQ, rows.first), tile > 0);
    }
}

static void for_each_block(const struct head *head, void (*work)(const struct head *, struct range)) {
    for (int64_t done = 0; done < head->queries.count; done += QUERY_BLOCK) {
        work(head, (struct range){head->queries.first + done, min64(QUERY_BLOCK, head->queries.count - done)});
    }
}

static void forward_head(const struct call *call, int64_t span, int64_t index, int thread) {
    struct head head = head_begin(call, span, index, thread);
    head_select(&head, index);
    /* A single query has no dropout, and is not rounded as the backward pass rounds it. */
    if (head.queries.count >= MIN_BLOCK_QUERIES || call->op->dropout.rate > 0 || head.microkernel->k_per_element > 1) {
        head_gather_keys(&head);
        for_each_block(&head, forward_block);
        return;
    }
    for (int64_t i = 0; i < head.queries.count; i++) {
        forward_query(&head, head.queries.first + i);
    }
}

/* Copies from[keys, padded] to the head's columns of dk or dv. */
static void scatter(const struct head *head, int operand, const float *from) {
    struct matrix to = head_matrix(head, operand, head->keys.first);
    head->call->kernels->copy(to, from, head->padded, head->keys.count, head->size, head->size);
}

/* The backward pass of all query heads that share one KV head, in one span. */
static void backward_group(const struct call *call, int64_t span, int64_t kv_head, int thread) {
    const struct tensor *dbias = &call->tensors[ATTENTION_DBIAS];
    int64_t first = kv_head * heads_per_kv(call);
    struct head head = head_begin(call, span, first, thread);
    head_gather_keys(&head);
    struct range distances = dbias->data ? distances_of(&head) : (struct range){0};
    memset(head.buffers.dk, 0, (size_t)(head.keys.count * head.padded) * sizeof(float));
    memset(head.buffers.dv, 0, (size_t)(head.keys.count * head.padded) * sizeof(float));
    for (int64_t index = first; index < first + heads_per_kv(call); index++) {
        head_select(&head, index);
        memset(head.buffers.dbias + distances.first, 0, (size_t)distances.count * sizeof(float));
        for_each_block(&head, backward_block);
        for (int64_t i = distances.first; i < distances.first + distances.count; i++) {
            float_row(dbias, i)[index] += head.buffers.dbias[i];
        }
    }
    scatter(&head, ATTENTION_DK, head.buffers.dk);
    scatter(&head, ATTENTION_DV, head.buffers.dv);
}

struct job {
    const struct call *call;
    void (*work)(const struct call *call, int64_t span, int64_t head, int thread);
    int64_t heads;
    int64_t task_heads;
    int64_t task_spans;
};

static void run_task(const void *argument, int64_t task, int thread) {
    const struct job *job = argument;
    int64_t across = job->heads / job->task_heads;
    struct range spans = nth_range(task / across, job->task_spans, job->call->tensors[ATTENTION_SPANS].rows);
    for (int64_t span = spans.first; span < spans.first + spans.count; span++) {
        for (int64_t i = 0; i < job->task_heads; i++) {
            job->work(job->call, span, task % across * job->task_heads + i, thread);
        }
    }
}

/* With enough spans for all threads, a task takes all heads of one span, whose whole rows the processor prefetches. But
 * every span adds to the bias's gradient, so with `sums_spans` a task takes one head of all spans, in order. */
static void run_job(struct job job, bool sums_spans) {
    int64_t spans = job.call->tensors[ATTENTION_SPANS].rows;
    bool has_enough = spans >= ENOUGH_SPANS_PER_THREAD * (int64_t)pool_threads(job.call->cpu->pool);
    job.task_heads = has_enough && !sums_spans ? job.heads : 1;
    job.task_spans = sums_spans ? max64(spans, 1) : 1;
    pool_run(job.call->cpu->pool, divide_up(spans, job.task_spans) * job.heads / job.task_heads, run_task, &job);
}

void cpu_attention(const struct call *call) {
    run_job((struct job){call, forward_head, call->op->heads}, false);
}

void cpu_attention_backward(const struct call *call) {
    const struct tensor *dbias = &call->tensors[ATTENTION_DBIAS];
    if (dbias->data) {
        memset(dbias->data, 0, (size_t)(dbias->rows * dbias->stride) * sizeof(float));
    }
    run_job((struct job){call, backward_group, call->op->heads / heads_per_kv(call)}, dbias->data != NULL);
}
