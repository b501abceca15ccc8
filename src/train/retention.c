/* Deletes old checkpoints, and protects the models that must outlast a replacement. */
#include "train/retention.h"

#include "train/averaging.h"

/* The file that marks a folder as the base model of a LoRA adapter. The run that owns the folder never deletes one that
 * holds a file outside its manifest, so the mark protects the base. The mark may be published with the folder, so it
 * names each adapter's run without a path. */
#define BASE_MARK_NAME "used-by-adapters.txt"
#define BASE_MARK_HEADING "snug keeps this folder while this file is in it, since it is the base of the adapters of:\n"

/* A checkpoint that the user has edited is not deleted. Pruning follows every save, so to stay fast it checksums only
 * files up to this size, which are the ones that people edit. */
enum { MAX_COMPARED_BYTES = 1024 * 1024 };

static bool is_among_best(const struct best_state *best, int64_t step) {
    bool found = step == best->step;
    for (enum metric metric = METRIC_LOSS; metric < METRIC_COUNT; metric++) {
        found |= step == best->steps[metric];
    }
    return step > 0 && found;
}

static bool remove_if_unchanged(const char *checkpoint, snug_error *error) {
    bool has_changes = false;
    return sealed_find_changes(checkpoint, MAX_COMPARED_BYTES, &has_changes, error) &&
           (has_changes || folder_remove(checkpoint, error));
}

bool retention_prune(const struct checkpoints *checkpoints, snug_error *error) {
    struct names paths = {0};
    bool ok = checkpoints_list(checkpoints->folder->path, &paths, error);
    int64_t oldest_kept = max64(paths.count - checkpoints->spec->keep, 0);
    /* A run may have to resume from its oldest kept checkpoint, and then needs what was the best at that time. */
    struct best_state earlier = {0};
    ok = ok && (oldest_kept == 0 || checkpoint_read_best(paths.items[oldest_kept], &earlier, error));
    int64_t averaged = 0;
    for (int64_t i = paths.count - 1; ok && i >= 0; i--) {
        int64_t step = checkpoint_step(paths.items[i]);
        bool is_averaged = checkpoints->spec->average > 1 && averaging_counts(checkpoints->record, step) &&
                           ++averaged <= checkpoints->spec->average;
        bool is_best = is_among_best(&earlier, step) || is_among_best(&checkpoints->record->best, step);
        bool is_stable = step > 0 && step == checkpoints->record->stable_step;
        ok = i >= oldest_kept || is_averaged || is_best || is_stable || remove_if_unchanged(paths.items[i], error);
    }
    names_free(&paths);
    return ok;
}

static const char *weights_checksum(const struct checkpoints *checkpoints, const json_t *manifest) {
    struct path weights = model_folder_weights("", checkpoints->model.config);
    return json_text_or(json_object_get(json_object_get(manifest, "files"), path_name(weights.text)), "xxh3", "");
}

/* Finds out whether some intact checkpoint has the same weights as the model with this manifest. */
static bool find_copy(const struct checkpoints *checkpoints, const json_t *model, bool *found, snug_error *error) {
    struct names paths = {0};
    bool ok = checkpoints_list(checkpoints->folder->path, &paths, error);
    *found = false;
    for (int64_t i = 0; ok && !*found && i < paths.count; i++) {
        json_t *manifest = NULL;
        ok = sealed_peek(paths.items[i], &manifest, error);
        if (ok && strcmp(weights_checksum(checkpoints, manifest), weights_checksum(checkpoints, model)) == 0) {
            enum sealed_state state = checkpoint_check_weights(paths.items[i], checkpoints->model.config, error);
            *found = state == SEALED_INTACT;
            ok = state != SEALED_UNREADABLE;
        }
        json_decref(manifest);
    }
    names_free(&paths);
    return ok;
}

double model_figure(const json_t *manifest, const char *key) {
    const json_t *figure = json_object_get(json_object_get(manifest, "content"), key);
    return json_is_number(figure) ? json_number_value(figure) : NAN;
}

/* Finds out whether the old model is better than `validation` and is in no checkpoint. That happens if it is an
 * average, or if its checkpoint was damaged or deleted. */
static bool is_better_and_alone(const struct checkpoints *checkpoints, const char *model, struct validation validation,
                                bool *answer, snug_error *error) {
    const double rounding = 1e-6; /* figures lose digits in a file */
    json_t *manifest = NULL;
    bool has_copy = false;
    bool ok = sealed_peek(model, &manifest, error);
    /* An average that was validated under other settings cannot be compared, so it counts as better. */
    bool is_incomparable = !isnan(model_figure(manifest, "average")) &&
                           checkpoints->record->best.metric != METRIC_NONE &&
                           model_figure(manifest, "basis") != (double)checkpoints->record->best.basis;
    bool is_better = is_incomparable || model_figure(manifest, "validation_loss") < validation.loss - rounding ||
                     model_figure(manifest, "bleu") > validation.bleu + rounding ||
                     model_figure(manifest, "score") > validation.score + rounding;
    ok = ok && (!is_better || find_copy(checkpoints, manifest, &has_copy, error));
    *answer = is_better && !has_copy;
    json_decref(manifest);
    return ok;
}

bool retention_spare_model(const struct checkpoints *checkpoints, struct validation validation, snug_error *error) {
    struct path model = run_path(checkpoints->folder, RUN_MODEL_NAME);
    bool has_changes = false;
    bool is_better = false;
    if (!path_exists(model.text) && !path_is_link(model.text)) {
        return true;
    }
    if (!sealed_find_changes(model.text, INT64_MAX, &has_changes, error) ||
        (!has_changes && !is_better_and_alone(checkpoints, model.text, validation, &is_better, error))) {
        return false;
    }
    const char *reason = folder_contains(model.text, BASE_MARK_NAME)
                             ? "is the base of an adapter, which snug will find there and PEFT must be told of"
                         : has_changes ? "is not as snug wrote it"
                         : is_better   ? "may be better than the new model, by their validations"
                                       : NULL;
    return !reason || run_folder_set_aside(checkpoints->folder, RUN_MODEL_NAME, reason, error);
}

/* Finds out whether the folder is a run's model or checkpoint, which that run may replace or delete. It goes by the
 * folder's name and manifest, and not by its parent, since a run may reach the folder through a symbolic link. */
static bool may_be_replaced(const char *folder, bool *answer, snug_error *error) {
    struct path path = path_absolute(folder);
    const char *name = path_name(path.text);
    *answer = false;
    return !(strcmp(name, RUN_MODEL_NAME) == 0 || is_checkpoint_name(name)) ||
           sealed_has_format(folder, "snug ", answer, error);
}

bool retention_mark_base(const struct checkpoints *checkpoints, snug_error *error) {
    const char *base = checkpoints->model.origin->folder.text;
    bool is_replaceable = false;
    if (checkpoints->model.config->lora.rank == 0 || !folder_is_writable(base)) {
        return true;
    }
    bool ok = may_be_replaced(base, &is_replaceable, error);
    if (!ok || !is_replaceable) {
        return ok;
    }
    struct path mark = path_join(base, BASE_MARK_NAME);
    struct path line = path_format("\n%s\n", path_name(path_absolute(checkpoints->folder->path).text));
    struct buffer text = {0};
    ok = !path_exists(mark.text) || file_load(mark.text, 16 * MIB, &text, error);
    if (ok && !strstr(buffer_text(&text), line.text)) {
        buffer_print(&text, "%s%s", text.length > 0 ? "" : BASE_MARK_HEADING, line.text + 1);
        ok = buffer_check(&text, error) && file_replace(mark.text, text.data, text.length, error);
    }
    buffer_free(&text);
    return ok;
}
