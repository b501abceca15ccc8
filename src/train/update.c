#include "train/update.h"

#include "base/random.h"
#include "base/report.h"

#include <math.h>

enum { STEADY_UPDATES_TO_DOUBLE = 500, GENTLE_REDOS = 4 };

/* Added to the norm that is clipped by, as in PyTorch. */
static const double CLIP_EPSILON = 1e-6;

bool update_add(struct update *update, const struct example *example) {
    struct update_extent *extent = &update->result.extent;
    if (!feed_has_room(update->feed, SEGMENT_TRAIN, example->sequence.count - 1, example->source.count) &&
        !feed_train(update->feed, &update->state, true)) {
        return false;
    }
    if (example->is_marked) {
        feed_add_marked(update->feed, example->sequence, extent->examples++);
    } else {
        feed_add_example(update->feed, example->source, example->sequence, extent->examples++);
    }
    extent->tokens += example->targets;
    return true;
}

struct watching {
    struct update *update;
    struct diagnosis *diagnosis; /* NULL unless every result is looked at */
    snug_error *error;
};

static bool after_op(void *context, const struct op *op, const struct run_state *state) {
    const struct watching *watching = context;
    if (watching->diagnosis) {
        diagnosis_inspect(watching->diagnosis, op, state);
    }
    return may_continue(watching->update->observer, watching->error);
}

static double scale_of(const struct update *update) {
    return update->precision == TYPE_F16 ? ldexp(1, (int)update->loss_scale->exponent) : 1;
}

static bool compute_gradient(struct update *update, struct diagnosis *diagnosis, snug_error *error) {
    struct executor *executor = update->feed->executor;
    struct update_result *result = &update->result;
    double scale = scale_of(update) / (double)update->expected_tokens;
    update->state = (struct run_state){
        .dropout_key = random_key(update->options->seed.integer, RANDOM_DROPOUT, (uint64_t)update->step),
        .loss_scale = (float)scale,
    };
    result->extent = (struct update_extent){0};
    struct watching watching = {update, diagnosis, error};
    executor->watch = (struct watch){after_op, &watching};
    bool ok = update->supply(update, error) && feed_train(update->feed, &update->state, false);
    executor->watch = (struct watch){0};
    if (!ok) {
        return false;
    }
    struct gradient_totals totals = feed_read_totals(update->feed);
    double tokens = (double)result->extent.tokens;
    update->state.update.gradient_scale = (double)update->expected_tokens / tokens / scale_of(update);
    result->loss_scale = scale_of(update);
    result->loss = totals.loss / tokens;
    result->gradient_norm = update->state.update.gradient_scale * sqrt(totals.squared_norm);
    return executor_check(executor, error);
}

static bool is_finite(const struct update_result *result) {
    return isfinite(result->loss) && isfinite(result->gradient_norm);
}

/* The scale is halved a few times and then falls faster, since each try costs an update. */
static bool redo_overflow(struct update *update, snug_error *error) {
    struct update_result *result = &update->result;
    struct loss_scale *scale = update->loss_scale;
    bool ok = true;
    while (ok && isfinite(result->loss) && !is_finite(result) && scale->exponent > LOWEST_LOSS_EXPONENT) {
        int64_t fall = INT64_C(1) << max64(++result->redone - GENTLE_REDOS, 0);
        *scale = (struct loss_scale){max64(scale->exponent - fall, LOWEST_LOSS_EXPONENT)};
        ok = compute_gradient(update, NULL, error);
    }
    return ok;
}

static bool diagnose(struct update *update, snug_error *error) {
    struct diagnosis diagnosis = {update->feed->executor};
    if (!compute_gradient(update, &diagnosis, error)) {
        return false;
    }
    if (is_finite(&update->result)) {
        report(
            update->observer, SNUG_EVENT_WARNING,
            "update %s was not finite, and was when it was made again. The same numbers give the same result, so the "
            "hardware has a fault: undo any overclocking, and check its cooling and its memory.",
            format_count(update->step).text);
    } else {
        update->result.fault = diagnosis_fault(&diagnosis);
    }
    return true;
}

static void apply(struct update *update) {
    const snug_options *options = update->options;
    double clip = options->clip.real;
    double clipping = clip > 0 ? fmin(1, clip / (update->result.gradient_norm + CLIP_EPSILON)) : 1;
    struct run_state state = {.update = {update->learning_rate, options->beta1.real, options->beta2.real,
                                         options->weight_decay.real, update->step,
                                         update->state.update.gradient_scale * clipping}};
    executor_run(update->feed->executor, SEGMENT_UPDATE, &state);
    struct loss_scale *scale = update->loss_scale;
    if (update->precision == TYPE_F16 && ++scale->steady_updates >= STEADY_UPDATES_TO_DOUBLE) {
        *scale = (struct loss_scale){min64(scale->exponent + 1, HIGHEST_LOSS_EXPONENT)};
    }
}

bool update_make(struct update *update, snug_error *error) {
    const struct loss_scale before = *update->loss_scale;
    update->result = (struct update_result){0};
    bool ok = compute_gradient(update, NULL, error) &&
              (update->precision != TYPE_F16 || redo_overflow(update, error)) &&
              (is_finite(&update->result) || diagnose(update, error));
    if (!ok || update->result.fault.is_found) {
        *update->loss_scale = before;
        return ok;
    }
    apply(update);
    return executor_check(update->feed->executor, error);
}
