/* The ops built on GEMM: a matrix product with its fused epilogue, and the output head fused with its cross-entropy
 * loss. The head works on a chunk of rows at a time, so the logits of a whole batch never exist. */
#include "runtime/cpu/gemm.h"
#include "runtime/cpu/gemm_operand.h"

#include <string.h>

void cpu_matmul(const struct call *call) {
    struct epilogue fused = epilogue_of(call);
    fused.x = fused.out; /* the epilogue works in place, on the GEMM's result */
    const struct tensor *tensors = call->tensors;
    const struct tensor *x = &tensors[FUSED_X];
    const struct epilogue *epilogue = has_epilogue(call->op, tensors) ? &fused : NULL;
    if (call->op->is_int8) {
        const struct low_rank low_rank = {&tensors[MATMUL_LOW_A], &tensors[MATMUL_LOW_B]};
        gemm_int8(call->cpu, x, &tensors[MATMUL_B], &tensors[FUSED_OUT], low_rank.a->data ? &low_rank : NULL, epilogue,
                  scratch_of(call));
    } else if (tensors[MATMUL_LOW_A].data) {
        struct tensor sum = tensors[FUSED_OUT];
        sum.accumulate = true;
        gemm(call->cpu, &tensors[MATMUL_LOW_A], &tensors[MATMUL_LOW_B], &tensors[FUSED_OUT], NULL, scratch_of(call));
        gemm(call->cpu, x, &tensors[MATMUL_B], &sum, epilogue, scratch_of(call));
    } else if (x->rows <= MAX_GEMV_ROWS && x->type == TYPE_F32 && !x->transposed && !call->state->is_batch_incidental) {
        gemv(call->cpu, x, &tensors[MATMUL_B], &tensors[FUSED_OUT], epilogue);
    } else if (!epilogue && is_thin_product(x, &tensors[MATMUL_B])) {
        gemm_thin(call->cpu, x, &tensors[MATMUL_B], &tensors[FUSED_OUT]);
    } else {
        gemm(call->cpu, x, &tensors[MATMUL_B], &tensors[FUSED_OUT], epilogue, scratch_of(call));
    }
    const struct bias_sums bias = op_bias_sums(call->op);
    if (bias.sums) {
        cpu_add_rows(call->cpu, &tensors[bias.factor], &tensors[bias.sums]);
    }
}

int64_t cpu_matmul_scratch(const struct sizing *sizing) {
    int64_t depth =
        sizing->op->operands[FUSED_X].transposed ? planned_rows(sizing, FUSED_X) : planned_columns(sizing, FUSED_X);
    depth = max64(depth, planned_columns(sizing, MATMUL_LOW_A));
    return gemm_scratch_bytes(planned_columns(sizing, FUSED_OUT),
                              max64(depth, sizing->op->is_int8 ? ROTATED_NUMBERS : 0), sizing->threads);
}

struct chunk {
    const struct call *call;
    struct tensor logits; /* [chunk rows, vocabulary]; replaced in place by their gradient */
    int64_t first_row;
};

static void row_loss(const void *job, int64_t row) {
    const struct chunk *chunk = job;
    const struct call *call = chunk->call;
    const bool has_gradients = head_has_gradients(call->op);
    const struct tensor *weights = &call->tensors[HEAD_TARGET_WEIGHTS];
    float scale =
        has_gradients ? call->state->loss_scale * (weights->data ? *float_row(weights, chunk->first_row + row) : 1) : 0;
    float *logits = float_row(&chunk->logits, row);
    int32_t target = *integer_row(&call->tensors[HEAD_TARGETS], chunk->first_row + row);
    *float_row(&call->tensors[HEAD_LOSSES], chunk->first_row + row) =
        call->kernels->cross_entropy(logits, chunk->logits.columns, target, call->op->smoothing, scale);
    if (has_gradients && scale == 0) { /* the kernel has then left the logits */
        memset(logits, 0, (size_t)chunk->logits.columns * sizeof *logits);
    }
    /* In mixed precision the gradient of the logits is a GEMM's operand, and must round as it does on a GPU. */
    if (scale != 0 && type_is_half(call->tensors[HEAD_X].type)) {
        round_to_half(call->kernels, call->tensors[HEAD_X].type, logits, chunk->logits.columns);
    }
}

static struct tensor slice_of_rows(struct tensor tensor, struct range rows) {
    tensor.data = tensor.data ? stored_row(&tensor, rows.first) : NULL;
    tensor.rows = tensor.data ? rows.count : 0;
    return tensor;
}

/* out[r, ids[j]] = x[r, j] + bias[ids[j]]. `bias` may be NULL. */
static void set_columns(const struct tensor *x, const struct tensor *ids, const float *bias, const struct tensor *out) {
    for (int64_t row = 0; row < x->rows; row++) {
        for (int64_t j = 0; j < x->columns; j++) {
            int32_t id = *integer_row(ids, j);
            float_row(out, row)[id] = float_row(x, row)[j] + (bias ? bias[id] : 0);
        }
    }
}

void cpu_set_columns(const struct call *call) {
    const struct tensor *t = call->tensors;
    set_columns(&t[COLUMNS_X], &t[COLUMNS_IDS], t[COLUMNS_BIAS].data, &t[COLUMNS_OUT]);
}

/* The backward pass of set_columns: moves the columns `ids` of `gradient` to `taken`, and leaves zeros. */
static void take_columns(const struct tensor *gradient, const struct tensor *ids, const struct tensor *taken) {
    for (int64_t row = 0; row < taken->rows; row++) {
        for (int64_t j = 0; j < taken->columns; j++) {
            float *element = float_row(gradient, row) + *integer_row(ids, j);
            float_row(taken, row)[j] = *element;
            *element = 0;
        }
    }
}

/* The gradients of logits = x weight', where x and its gradient are the operands `x` and `dx`, and so on. */
struct product {
    int x, dx, weight, dweight;
    bool is_int8;
};

static void multiply(const struct call *call, enum value_type precision, const struct tensor *a, const struct tensor *b,
                     const struct tensor *c, const struct epilogue *epilogue, float *scratch) {
    if (precision == TYPE_INT8) {
        gemm_int8(call->cpu, a, b, c, NULL, epilogue, scratch);
    } else {
        gemm_in(call->cpu, precision, a, b, c, epilogue, scratch);
    }
}

static void differentiate_product(const struct chunk *chunk, struct product operands, float *scratch) {
    const struct call *call = chunk->call;
    struct range rows = {chunk->first_row, chunk->logits.rows};
    enum value_type precision = operands.is_int8 ? TYPE_INT8 : call->tensors[operands.x].type;
    if (call->tensors[operands.dx].data) {
        struct tensor dx = slice_of_rows(call->tensors[operands.dx], rows);
        multiply(call, precision, &chunk->logits, &call->tensors[operands.weight], &dx, NULL, scratch);
    }
    if (call->tensors[operands.dweight].data) {
        struct tensor x = slice_of_rows(call->tensors[operands.x], rows);
        struct tensor logits_transposed = transposed(chunk->logits);
        struct tensor dweight = call->tensors[operands.dweight];
        dweight.accumulate |= rows.first > 0;
        multiply(call, precision, &logits_transposed, &x, &dweight, NULL, scratch);
    }
}

/* In int8, the gradient of the target's logit would set a scale at which most other tokens' round to zero, and that
 * bias slows training. So these gradients move to taken[chunk rows], and their terms are added in fp32. */
static void differentiate_in_int8(const struct chunk *chunk, float *taken, float *scratch) {
    const struct call *call = chunk->call;
    const struct tensor *t = call->tensors;
    const struct tensor *weight = &t[HEAD_WEIGHT];
    for (int64_t i = 0; i < chunk->logits.rows; i++) {
        float *gradient = float_row(&chunk->logits, i) + *integer_row(&t[HEAD_TARGETS], chunk->first_row + i);
        taken[i] = *gradient;
        *gradient = 0;
    }
    differentiate_product(chunk, (struct product){HEAD_X, HEAD_DX, HEAD_WEIGHT, HEAD_DWEIGHT, .is_int8 = true},
                          scratch);
    for (int64_t i = 0, row = chunk->first_row; i < chunk->logits.rows; i++, row++) {
        const int32_t target = *integer_row(&t[HEAD_TARGETS], row);
        if (t[HEAD_DX].data) {
            call->kernels->add_multiples(
                float_row(&t[HEAD_DX], row), &taken[i],
                (struct stored_rows){stored_row(weight, target), 1, weight->columns, .type = weight->type});
        }
        if (t[HEAD_DWEIGHT].data) {
            float *sums = float_row(&t[HEAD_DWEIGHT], target);
            call->kernels->add(sums, sums, float_row(&t[HEAD_X], row), taken[i], weight->columns);
        }
    }
}

/* For some rows of x [tokens, width] and a weight [vocabulary, width]: logits = x weight' + bias, their losses, and
 * then dx = dlogits weight and dweight += dlogits' x. ops.h describes trained rows and the adapter. */
static void run_head_chunk(const struct call *call, struct range rows) {
    const struct tensor *t = call->tensors;
    int64_t stride = padded_stride(t[HEAD_WEIGHT].rows);
    struct chunk chunk = {call, {scratch_of(call), rows.count, t[HEAD_WEIGHT].rows, .stride = stride}, rows.first};
    float *target_gradients = scratch_of(call) + call->op->chunk_rows * stride;
    float *scratch = target_gradients + round_up(call->op->chunk_rows, CACHE_LINE_FLOATS);
    struct tensor x = slice_of_rows(t[HEAD_X], rows);
    struct tensor weight_transposed = transposed(t[HEAD_WEIGHT]);
    struct tensor row_logits = slice_of_rows(t[HEAD_ROW_LOGITS], rows);
    struct tensor drow_logits = slice_of_rows(t[HEAD_DROW_LOGITS], rows);
    struct matrix logits = {chunk.logits.data, stride};
    struct epilogue biased = {.x = logits, .bias = t[HEAD_BIAS].data, .out = logits};

    multiply(call, call->op->is_int8 ? TYPE_INT8 : x.type, &x, &weight_transposed, &chunk.logits,
             biased.bias ? &biased : NULL, scratch);
    set_columns(&row_logits, &t[HEAD_ROW_IDS], biased.bias, &chunk.logits);
    if (t[HEAD_LOW_RANK].data) {
        struct tensor low_rank = slice_of_rows(t[HEAD_LOW_RANK], rows);
        struct tensor b_transposed = transposed(t[HEAD_LORA_B]);
        struct tensor sum = chunk.logits;
        sum.accumulate = true;
        gemm(call->cpu, &low_rank, &b_transposed, &sum, NULL, scratch);
    }
    parallel_rows(call->cpu, &chunk.logits, row_loss, &chunk);
    if (t[HEAD_DBIAS].data) {
        struct tensor dbias = t[HEAD_DBIAS];
        dbias.accumulate |= rows.first > 0;
        cpu_add_rows(call->cpu, &chunk.logits, &dbias);
    }
    differentiate_product(&chunk, (struct product){HEAD_LOW_RANK, HEAD_DLOW_RANK, HEAD_LORA_B, HEAD_DLORA_B}, scratch);
    take_columns(&chunk.logits, &t[HEAD_ROW_IDS], &drow_logits);
    if (call->op->is_int8) {
        differentiate_in_int8(&chunk, target_gradients, scratch);
    } else {
        differentiate_product(&chunk, (struct product){HEAD_X, HEAD_DX, HEAD_WEIGHT, HEAD_DWEIGHT}, scratch);
    }
}

void cpu_head_loss(const struct call *call) {
    int64_t rows = call->tensors[HEAD_X].rows;
    for (int64_t chunk = 0; chunk * call->op->chunk_rows < rows; chunk++) {
        run_head_chunk(call, nth_range(chunk, call->op->chunk_rows, rows));
    }
}

int64_t cpu_head_loss_scratch(const struct sizing *sizing) {
    int64_t vocabulary = planned_rows(sizing, HEAD_WEIGHT);
    int64_t width = max64(planned_columns(sizing, HEAD_X), planned_columns(sizing, HEAD_LOW_RANK));
    int64_t longest_side = max64(max64(vocabulary, width), sizing->op->chunk_rows);
    return (sizing->op->chunk_rows * padded_stride(vocabulary) + round_up(sizing->op->chunk_rows, CACHE_LINE_FLOATS)) *
               FLOAT_BYTES +
           gemm_scratch_bytes(longest_side, longest_side, sizing->threads);
}
