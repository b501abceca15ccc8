/* One update: the gradient of a batch, loss scaling for fp16, gradient clipping, and the optimizer's step. An update
 * can be stopped until its gradient is complete, and has then changed nothing. */
#pragma once

#include "data/store/batches.h"
#include "runtime/engine.h"
#include "tasks/task.h"
#include "train/spec.h"

/* Dynamic loss scaling. In fp16 the loss is multiplied by 2 to the `exponent`, so that small gradients do not vanish.
 */
struct loss_scale {
    int64_t exponent;
    int64_t steady_updates; /* updates since the exponent last changed */
};

enum { FIRST_LOSS_EXPONENT = 16, LOWEST_LOSS_EXPONENT = -16, HIGHEST_LOSS_EXPONENT = 24 };

struct update_result {
    struct update_extent extent;
    double loss;
    double gradient_norm;
    double input_wait_seconds;
    double loss_scale;
    int redone;         /* how often the gradient overflowed, and was computed again at a lower loss scale */
    struct fault fault; /* if `fault.is_found`, the update had a NaN or infinity and was not applied */
};

struct update {
    struct engine *engine;
    const struct optimizer_spec *optimizer;
    const snug_observer *observer;
    enum value_type precision;
    struct loss_scale *loss_scale;
    int64_t step; /* from 1 */
    double learning_rate;
    int64_t expected_terms; /* the loss is scaled for this many terms; the optimizer corrects for the real count */
    struct objective *objective;
    bool skips_dropout;
    /* Calls update_add with each example of the batch. It is called again whenever the gradient is computed again. */
    bool (*supply)(struct update *update, snug_error *error);
    void *context; /* for `supply` */
    /* update_make sets the rest. */
    struct update_result result;
    int64_t terms;         /* of the loss: the targets, or the bundles */
    double gradient_scale; /* what the gradient must still be multiplied by, to be that of the mean loss */
};

/* Computes the gradient and, if it is finite, applies it. `update->result` says which happened. */
MUST_CHECK bool update_make(struct update *update, snug_error *error);
/* Adds an example to the batch. `index` is its place in the token store's index, if it has one. Fails with SNUG_STOPPED
 * if the observer has asked to stop. */
MUST_CHECK bool update_add(struct update *update, const struct example *example, int64_t index, snug_error *error);
