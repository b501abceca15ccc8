/* The ops at the end of a pooled model: the mean of each sequence's tokens, and the loss on its outputs. */
#include "compiler/ir/output_loss.h"
#include "runtime/cpu/cpu.h"

static struct range tokens_of(const struct call *call, int64_t sequence) {
    const int32_t *span = integer_row(&call->tensors[POOL_SPANS], sequence);
    return (struct range){span[SPAN_FIRST_QUERY], span[SPAN_QUERIES]};
}

static void pool_sequence(const void *job, int64_t sequence) {
    const struct call *call = job;
    const struct tensor *x = &call->tensors[POOL_X];
    const struct range tokens = tokens_of(call, sequence);
    float *mean = float_row(&call->tensors[POOL_OUT], sequence);
    for (int64_t i = 0; i < tokens.count; i++) {
        call->kernels->add(mean, i > 0 ? mean : NULL, float_row(x, tokens.first + i), 1 / (float)tokens.count,
                           x->columns);
    }
}

void cpu_mean_pool(const struct call *call) {
    parallel_rows(call->cpu, &call->tensors[POOL_OUT], pool_sequence, call);
}

static void spread_gradient(const void *job, int64_t sequence) {
    const struct call *call = job;
    const struct tensor *gradient = &call->tensors[POOL_X];
    const struct range tokens = tokens_of(call, sequence);
    for (int64_t i = 0; i < tokens.count; i++) {
        call->kernels->add(float_row(&call->tensors[POOL_OUT], tokens.first + i), NULL, float_row(gradient, sequence),
                           1 / (float)tokens.count, gradient->columns);
    }
}

void cpu_mean_pool_backward(const struct call *call) {
    parallel_rows(call->cpu, &call->tensors[POOL_X], spread_gradient, call);
}

static void sequence_loss(const void *job, int64_t row) {
    const struct call *call = job;
    const struct tensor *t = call->tensors;
    *float_row(&t[OUTPUT_LOSS_LOSSES], row) =
        (float)output_loss(call->op->loss, float_row(&t[OUTPUT_LOSS_X], row), float_row(&t[OUTPUT_LOSS_WANTED], row),
                           t[OUTPUT_LOSS_X].columns, call->state->loss_scale,
                           t[OUTPUT_LOSS_DX].data ? float_row(&t[OUTPUT_LOSS_DX], row) : NULL);
}

void cpu_output_loss(const struct call *call) {
    parallel_rows(call->cpu, &call->tensors[OUTPUT_LOSS_X], sequence_loss, call);
}
