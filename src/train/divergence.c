/* Explains a divergence, and returns the run to its last stable checkpoint. */
#include "train/divergence.h"

#include "compiler/planner/explain.h"
#include "train/retention.h"

double divergence_absurd_loss(const struct model_config *config) {
    return config->head.output == OUTPUT_TOKENS ? 2 * log((double)config->vocabulary) : INFINITY;
}

bool divergence_observe(const struct checkpoints *checkpoints, double loss, snug_error *error) {
    struct run_record *record = checkpoints->record;
    if (checkpoints->saved_step <= record->stable_step ||
        !(loss <= fmin(record->alarming_loss, divergence_absurd_loss(checkpoints->model.config)))) {
        return true;
    }
    record->stable_step = checkpoints->saved_step;
    return retention_prune(checkpoints, error);
}

static void append_cause(const struct training *run, bool is_fp16_overflow, snug_error *error) {
    bool was_trained = run->has_updated || run->checkpoints->saved_step > 0;
    if (is_fp16_overflow) {
        error_append(error, "The activations are too large for fp16, which ends at 65,504. Give --precision %s",
                     run_plan_wider_precisions(run->run_plan));
        error_append(error, was_trained ? "; if they keep growing, also a lower --learning-rate." : ".");
    } else if (run->has_updated) {
        error_append(error, "The likely cause is too high a learning rate. Run again with a --learning-rate below %g.",
                     run->spec->optimizer.learning_rate);
    } else if (was_trained) {
        error_append(error, "The likely cause is too high a learning rate before the run was resumed.");
    } else {
        error_append(error, "Nothing was trained yet, so the likely cause is in the model's own weights.");
    }
}

/* Sets aside the checkpoints after the stable one, and returns how many are left. */
static int64_t set_aside_doubtful(const struct checkpoints *checkpoints, const struct names *paths, snug_error *error) {
    int64_t count = paths->count;
    bool ok = true;
    while (ok && count > 1 && checkpoint_step(paths->items[count - 1]) > checkpoints->record->stable_step) {
        ok = checkpoint_set_aside(checkpoints->folder, paths->items[count - 1], &(snug_error){0});
        count -= ok;
    }
    if (count < paths->count) {
        error_append(error, "\nWhat was saved after step %s is moved to %s.",
                     format_count(checkpoint_step(paths->items[count - 1])).text,
                     run_path(checkpoints->folder, RUN_DAMAGED_NAME).text);
    }
    return count;
}

void divergence_fall_back(const struct training *run, bool is_fp16_overflow, snug_error *error) {
    const struct checkpoints *checkpoints = run->checkpoints;
    struct names paths = {0};
    append_cause(run, is_fp16_overflow, error);
    if (checkpoints_list(checkpoints->folder->path, &paths, &(snug_error){0}) && paths.count > 0) {
        const char *last =
            paths.items[(is_fp16_overflow ? paths.count : set_aside_doubtful(checkpoints, &paths, error)) - 1];
        error_append(error,
                     is_fp16_overflow || checkpoint_step(last) <= checkpoints->record->stable_step
                         ? "\nThe run resumes from %s."
                         : "\nNo checkpoint is known to be good, %s included, so start again with another --out.",
                     last);
    }
    struct path best = checkpoint_path(checkpoints->folder, checkpoints->record->best.step);
    if (checkpoints->record->best.step > 0 && path_exists(best.text)) {
        error_append(error, "\nThe best validated weights are kept, as --model %s", best.text);
    }
    names_free(&paths);
}
