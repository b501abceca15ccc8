/* Cross-entropy over one slice of the vocabulary: the slice's share of each row's log-sum-exp, and the gradient of its
 * logits. compiler/ir/ops.h has the formulas. */
#include "runtime/cpu/cpu.h"

#include <string.h>

enum { BLOCK_LOGITS = 2048 };

static int64_t index_of_largest(const float *numbers, int64_t count) {
    int64_t best = 0;
    float largest = numbers[0];
    for (int64_t i = 1; i < count; i++) {
        if (numbers[i] > largest) {
            largest = numbers[i];
            best = i;
        }
    }
    return best;
}

/* The column of a row's target in the slice, or -1 if the target is in another slice. */
static int64_t target_column(const struct call *call, int64_t row) {
    int64_t column = *integer_row(&call->tensors[SLICED_TARGETS], row) - call->op->first_row;
    return column >= 0 && column < call->tensors[SLICED_LOGITS].columns ? column : -1;
}

/* An online softmax. The cross-entropy of a block's largest logit is the logarithm of the block's sum. */
static void summarize_row(const void *job, int64_t row) {
    const struct call *call = job;
    const float *logits = float_row(&call->tensors[SLICED_LOGITS], row);
    const int64_t count = call->tensors[SLICED_LOGITS].columns;
    const bool continues = call->tensors[SLICED_STATISTICS].accumulate;
    const double smoothing = call->op->smoothing;
    const int64_t target = target_column(call, row);
    float *statistics = float_row(&call->tensors[SLICED_STATISTICS], row);
    double maximum = continues ? statistics[STATISTIC_MAXIMUM] : -INFINITY;
    double sum = continues ? statistics[STATISTIC_SUM] : 0;
    double expected = continues ? statistics[STATISTIC_EXPECTED] : 0;
    for (int64_t first = 0; first < count; first += BLOCK_LOGITS) {
        float block[BLOCK_LOGITS];
        int64_t length = min64(BLOCK_LOGITS, count - first);
        int64_t best = index_of_largest(logits + first, length);
        double largest = logits[first + best];
        memcpy(block, logits + first, (size_t)length * sizeof *block);
        double log_sum = call->kernels->cross_entropy(block, length, best, 0, 0);
        double raised = fmax(maximum, largest);
        sum = sum * exp(maximum - raised) + exp(largest - raised + log_sum);
        maximum = raised;
    }
    for (int64_t i = 0; smoothing > 0 && i < count; i++) {
        expected += smoothing / call->op->vocabulary * logits[i];
    }
    expected += target >= 0 ? (1 - smoothing) * logits[target] : 0;
    statistics[STATISTIC_MAXIMUM] = (float)maximum;
    statistics[STATISTIC_SUM] = (float)sum;
    statistics[STATISTIC_EXPECTED] = (float)expected;
    *float_row(&call->tensors[SLICED_OUT], row) = (float)(log(sum) + (maximum - expected));
}

void cpu_log_sum_exp(const struct call *call) {
    parallel_rows(call->cpu, &call->tensors[SLICED_LOGITS], summarize_row, call);
}

/* The softmax over the whole vocabulary is that over the slice, times the slice's share of the probability. */
static void differentiate_row(const void *job, int64_t row) {
    const struct call *call = job;
    const float *logits = float_row(&call->tensors[SLICED_LOGITS], row);
    const float *statistics = float_row(&call->tensors[SLICED_STATISTICS], row);
    const int64_t count = call->tensors[SLICED_LOGITS].columns;
    const int64_t best = index_of_largest(logits, count);
    const int64_t target = target_column(call, row);
    const struct tensor *weights = &call->tensors[SLICED_TARGET_WEIGHTS];
    const float scale = call->state->loss_scale * (weights->data ? *float_row(weights, row) : 1);
    float *gradient = memcpy(float_row(&call->tensors[SLICED_OUT], row), logits, (size_t)count * sizeof *logits);
    double log_sum = call->kernels->cross_entropy(gradient, count, best, 0, 1);
    gradient[best] = (float)exp(-log_sum);
    float factor = (float)(scale * exp((double)logits[best] - statistics[STATISTIC_MAXIMUM] + log_sum) /
                           statistics[STATISTIC_SUM]);
    float uniform = scale * call->op->smoothing / (float)call->op->vocabulary;
    for (int64_t i = 0; i < count; i++) {
        gradient[i] = gradient[i] * factor - uniform;
    }
    if (target >= 0) {
        gradient[target] -= scale * (1 - call->op->smoothing);
    }
}

void cpu_loss_gradient(const struct call *call) {
    parallel_rows(call->cpu, &call->tensors[SLICED_LOGITS], differentiate_row, call);
}
