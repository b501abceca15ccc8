/* The losses on a model's output for a whole sequence, such as its logits for each label. They are those of
 * transformers' sequence classifiers:
 *
 *     LOSS_CROSS_ENTROPY   -sum(wanted log softmax(x)), where `wanted` sums to 1
 *     LOSS_BINARY          the mean of -wanted log sigmoid(x) - (1 - wanted) log sigmoid(-x)
 *     LOSS_SQUARED         the mean of (x - wanted)^2
 *     LOSS_LINEAR          sum(wanted x), whose gradient is `wanted`. It brings in a gradient that the host computed
 */
#pragma once

#include "compiler/ir/ops.h"

#include <math.h>

static inline double log_sum_exp(const float *x, int64_t count) {
    double largest = -INFINITY;
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        largest = fmax(largest, x[i]);
    }
    for (int64_t i = 0; i < count; i++) {
        sum += exp(x[i] - largest);
    }
    return largest + log(sum);
}

static inline double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

/* log(1 + exp(x)), which is -log sigmoid(-x). */
static inline double softplus(double x) {
    return (x > 0 ? x : 0) + log1p(exp(-fabs(x)));
}

/* Returns the loss of one row of `count` numbers. Unless `gradient` is NULL, it gets `scale` times the loss's gradient.
 */
static inline double output_loss(enum output_loss kind, const float *x, const float *wanted, int64_t count,
                                 double scale, float *gradient) {
    const double log_sum = kind == LOSS_CROSS_ENTROPY ? log_sum_exp(x, count) : 0;
    const double share = kind == LOSS_BINARY || kind == LOSS_SQUARED ? 1 / (double)count : 1;
    double loss = 0;
    for (int64_t i = 0; i < count; i++) {
        const double difference = (double)x[i] - wanted[i];
        loss += kind == LOSS_CROSS_ENTROPY ? wanted[i] * (log_sum - x[i])
                : kind == LOSS_BINARY      ? softplus(x[i]) - (double)wanted[i] * x[i]
                : kind == LOSS_SQUARED     ? difference * difference
                                           : (double)wanted[i] * x[i];
        if (gradient) {
            const double slope = kind == LOSS_CROSS_ENTROPY ? exp(x[i] - log_sum) - wanted[i]
                                 : kind == LOSS_BINARY      ? sigmoid(x[i]) - wanted[i]
                                 : kind == LOSS_SQUARED     ? 2 * difference
                                                            : wanted[i];
            gradient[i] = (float)(scale * share * slope);
        }
    }
    return share * loss;
}
