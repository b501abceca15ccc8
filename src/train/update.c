/* Computes a gradient, repeats it after an overflow in fp16, finds the cause of a NaN, and applies the update. */
#include "train/update.h"

#include "base/observer.h"
#include "base/random.h"
#include "runtime/dropout.h"

/* The loss scale doubles after STEADY_UPDATES_TO_DOUBLE updates without an overflow. Each of an update's first
 * GENTLE_REDOS overflows halves it, and later ones lower it faster. */
enum { STEADY_UPDATES_TO_DOUBLE = 500, GENTLE_REDOS = 4 };

/* Added to the gradient's norm when clipping, as in PyTorch's clip_grad_norm_. */
static const double CLIP_EPSILON = 1e-6;

/* Bundles are only gathered, since the task may need all of them before it knows a gradient. */
bool update_add(struct update *update, const struct example *example, int64_t index, snug_error *error) {
    struct update_extent *extent = &update->result.extent;
    struct objective *objective = update->objective;
    const int64_t number = extent->examples++;
    struct example given = *example;
    extent->tokens += example->targets;
    if (objective->task->format.bundle_kind) {
        update->terms++;
        return objective_add(objective, example->sequence, index, error);
    }
    if (objective->task->rewrite) {
        objective->task->rewrite(
            objective, &given, random_key(update->optimizer->seed, RANDOM_MASKING, (uint64_t)(extent->first + number)));
    }
    update->terms += example_terms(&given);
    return engine_add_example(update->engine, &given, number, error);
}

static bool gather_bundles(struct update *update, uint64_t dropout_key, snug_error *error) {
    struct objective *objective = update->objective;
    objective_reset(objective);
    return update->supply(update, error) &&
           (objective->task->want || (objective_run_forward(objective, SEGMENT_FORWARD, dropout_key, error) &&
                                      objective->task->score_batch(objective, error)));
}

static bool supply_sequences(const struct update *update, snug_error *error) {
    const struct objective *objective = update->objective;
    bool ok = true;
    for (int64_t item = 0; ok && item < objective->count; item++) {
        const struct bundle bundle = objective_bundle(objective, item);
        for (int i = 0; ok && i < bundle_sequence_count(&bundle); i++) {
            const struct example example = objective_example(objective, item, i);
            ok = engine_add_example(update->engine, &example, objective->items[item].first_sequence + i, error);
        }
    }
    return ok;
}

static double scale_of(const struct update *update) {
    return update->precision == TYPE_F16 ? ldexp(1, (int)update->loss_scale->exponent) : 1;
}

static bool compute_gradient(struct update *update, bool diagnoses, snug_error *error) {
    struct update_result *result = &update->result;
    uint64_t key = random_key(update->optimizer->seed, RANDOM_DROPOUT, (uint64_t)update->step);
    struct gradient_job job = {update->skips_dropout ? NO_DROPOUT : key,
                               (float)(scale_of(update) / (double)update->expected_terms), diagnoses};
    const struct task *task = update->objective->task;
    const bool has_bundles = task->format.bundle_kind != NULL;
    struct gradient_sums sums;
    result->extent = (struct update_extent){0};
    update->terms = 0;
    if (has_bundles && !gather_bundles(update, job.dropout_key, error)) {
        return false;
    }
    engine_begin_gradient(update->engine, job);
    if (!engine_end_gradient(update->engine,
                             has_bundles ? supply_sequences(update, error) : update->supply(update, error), &sums,
                             error)) {
        return false;
    }
    double terms = (double)update->terms;
    update->gradient_scale = (double)update->expected_terms / terms / scale_of(update);
    result->loss_scale = scale_of(update);
    result->loss = (has_bundles && !task->want ? update->objective->means[MEAN_LOSS].sum : sums.loss) / terms;
    result->gradient_norm = update->gradient_scale * sqrt(sums.squared_norm);
    result->fault = sums.fault;
    return true;
}

static bool is_finite(const struct update_result *result) {
    return isfinite(result->loss) && isfinite(result->gradient_norm);
}

/* Lowers the loss scale until the gradient is finite. Each try costs a whole gradient, so after a few halvings the
 * scale falls faster. */
static bool redo_overflow(struct update *update, snug_error *error) {
    struct update_result *result = &update->result;
    struct loss_scale *scale = update->loss_scale;
    bool ok = true;
    while (ok && isfinite(result->loss) && !is_finite(result) && scale->exponent > LOWEST_LOSS_EXPONENT) {
        int64_t fall = INT64_C(1) << max64(++result->redone - GENTLE_REDOS, 0);
        *scale = (struct loss_scale){max64(scale->exponent - fall, LOWEST_LOSS_EXPONENT)};
        ok = compute_gradient(update, false, error);
    }
    return ok;
}

/* Recomputes a gradient that was not finite, checking each op's output, to name the first bad tensor. */
static bool diagnose(struct update *update, snug_error *error) {
    if (!compute_gradient(update, true, error)) {
        return false;
    }
    if (is_finite(&update->result)) {
        report(
            update->observer, SNUG_EVENT_WARNING,
            "update %s was not finite at first, but was finite when repeated. The same numbers give the same result, "
            "so the hardware has a fault: undo any overclocking, and check its cooling and its memory.",
            format_count(update->step).text);
        update->result.fault = (struct fault){0};
    } else if (!update->result.fault.is_found) {
        update->result.fault = (struct fault){true, .place = "the sum of the losses"};
    }
    return true;
}

static bool apply(struct update *update, snug_error *error) {
    const struct optimizer_spec *optimizer = update->optimizer;
    double clip = optimizer->clip;
    double clipping = clip > 0 ? fmin(1, clip / (update->result.gradient_norm + CLIP_EPSILON)) : 1;
    struct loss_scale *scale = update->loss_scale;
    if (update->precision == TYPE_F16 && ++scale->steady_updates >= STEADY_UPDATES_TO_DOUBLE) {
        *scale = (struct loss_scale){min64(scale->exponent + 1, HIGHEST_LOSS_EXPONENT)};
    }
    return engine_apply(update->engine,
                        (struct update_settings){update->learning_rate, optimizer->beta1, optimizer->beta2,
                                                 optimizer->weight_decay, update->step,
                                                 update->gradient_scale * clipping,
                                                 update->learning_rate * optimizer->adamw_rate_factor},
                        error);
}

bool update_make(struct update *update, snug_error *error) {
    const struct loss_scale before = *update->loss_scale;
    update->result = (struct update_result){0};
    bool ok = compute_gradient(update, false, error) &&
              (update->precision != TYPE_F16 || redo_overflow(update, error)) &&
              (is_finite(&update->result) || diagnose(update, error));
    if (!ok || update->result.fault.is_found) {
        *update->loss_scale = before;
        return ok;
    }
    return apply(update, error);
}
