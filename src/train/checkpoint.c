/* Writes, finds and reads checkpoints. One table both writes and reads the run's record. */
#include "train/checkpoint.h"

#include "base/observer.h"

#define OPTIMIZER_NAME "optimizer.safetensors"

const struct sealed_format checkpoint_format = {"snug checkpoint", 1};

struct path checkpoint_path(const struct run_folder *folder, int64_t step) {
    return run_path(folder, format_label(RUN_CHECKPOINTS_NAME "/%s", step_name(step).text).text);
}

int64_t checkpoint_bytes(const struct program *program, const struct model_config *config) {
    return weights_file_bytes(program, config, SET_WEIGHTS) + weights_file_bytes(program, config, SET_MOMENTS);
}

/* The integer fields of a run_record, each with its nested JSON keys in the manifest. A missing one reads as 0. */
#define FIELD(name) offsetof(struct run_record, name)
static const struct stored_number {
    size_t offset;
    const char *path[3];
} numbers[] = {
    {FIELD(step), {"step"}},
    {FIELD(examples), {"examples"}},
    {FIELD(tokens), {"tokens"}},
    {FIELD(sizes.micro_batch_sequences), {"micro_batch_sequences"}},
    {FIELD(sizes.loss_chunk_rows), {"loss_chunk_rows"}},
    {FIELD(sizes.group), {"micro_batches_in_group"}},
    {FIELD(sizes.slice_numbers), {"slice_numbers"}},
    {FIELD(sizes.sequence_chunk_rows), {"sequence_chunk_rows"}},
    {FIELD(fusions.card), {"card"}},
    {FIELD(fusions.unused), {"unused_fusions"}},
    {FIELD(loss_scale.exponent), {"loss_scale", "exponent"}},
    {FIELD(loss_scale.steady_updates), {"loss_scale", "steady_updates"}},
    {FIELD(stable_step), {"sound_step"}},
    {FIELD(save_stride), {"save_stride"}},
    {FIELD(early_decay.first_step), {"early_decay_first_step"}},
    {FIELD(early_decay.last_step), {"early_decay_last_step"}},
    {FIELD(best.metric), {"standing", "metric"}},
    {FIELD(best.basis), {"standing", "basis"}},
    {FIELD(best.last_step), {"standing", "judged_step"}},
    {FIELD(best.last_score), {"standing", "judged_score"}},
    {FIELD(best.step), {"standing", "best_step"}},
    {FIELD(best.score), {"standing", "best_score"}},
    {FIELD(best.score_error), {"standing", "best_error"}},
    {FIELD(best.loss), {"standing", "best_loss"}},
    {FIELD(best.bleu), {"standing", "best_bleu"}},
    {FIELD(best.task_score), {"standing", "best_task_score"}},
    {FIELD(best.score_to_beat), {"standing", "score_to_beat"}},
    {FIELD(best.validations_since), {"standing", "validations_since"}},
    {FIELD(best.steps[METRIC_LOSS]), {"standing", "best_steps", "loss"}},
    {FIELD(best.steps[METRIC_BLEU]), {"standing", "best_steps", "bleu"}},
    {FIELD(best.steps[METRIC_CHRF]), {"standing", "best_steps", "chrf"}},
    {FIELD(best.steps[METRIC_SCORE]), {"standing", "best_steps", "score"}},
};

/* The record as JSON, for the "content" of a checkpoint's manifest; NULL if memory runs out. */
static json_t *record_json(const struct run_record *record) {
    json_t *content =
        json_pack("{sf sf s{} s{s{}} sO}", "seconds", record->seconds, "alarming_loss", record->alarming_loss,
                  "loss_scale", "standing", "best_steps", "identity", record->identity);
    for (const struct stored_number *number = numbers; content && number < numbers + COUNT_OF(numbers); number++) {
        json_t *parent = content;
        int depth = 0;
        while (depth + 1 < COUNT_OF(number->path) && number->path[depth + 1]) {
            parent = json_object_get(parent, number->path[depth++]);
        }
        if (json_object_set_new(parent, number->path[depth],
                                json_integer(*(const int64_t *)((const char *)record + number->offset))) != 0) {
            json_decref(content);
            return NULL;
        }
    }
    return content;
}

/* Parses the record from the "content" of a manifest, and leaves `identity` NULL. */
static struct run_record record_of(const json_t *content) {
    struct run_record record = {.seconds = json_number_value(json_object_get(content, "seconds")),
                                .alarming_loss = json_number_value(json_object_get(content, "alarming_loss"))};
    for (const struct stored_number *number = numbers; number < numbers + COUNT_OF(numbers); number++) {
        const json_t *value = content;
        for (int depth = 0; depth < COUNT_OF(number->path) && number->path[depth]; depth++) {
            value = json_object_get(value, number->path[depth]);
        }
        *(int64_t *)((char *)&record + number->offset) = json_integer_value(value);
    }
    struct best_state *best = &record.best;
    record.loss_scale.exponent = clamp64(record.loss_scale.exponent, LOWEST_LOSS_EXPONENT, HIGHEST_LOSS_EXPONENT);
    record.sizes.group = clamp64(record.sizes.group, 1, MAX_GROUP);
    record.sizes.slice_numbers = clamp64(record.sizes.slice_numbers, 0, INT64_MAX / 2);
    record.sizes.sequence_chunk_rows = clamp64(record.sizes.sequence_chunk_rows, 0, INT32_MAX);
    record.early_decay.first_step = max64(record.early_decay.first_step, 0);
    best->metric = clamp64(best->metric, METRIC_NONE, METRIC_COUNT - 1);
    /* Version 0.1.0 stored neither the best step of each metric nor the last score, which then counts as below the
     * best. */
    best->steps[best->metric] = best->step;
    if (json_is_missing(json_object_get(content, "standing"), "judged_score")) {
        best->last_score = max64(best->score, INT64_MIN + 1) - 1;
    }
    return record;
}

bool checkpoint_read_best(const char *path, struct best_state *best, snug_error *error) {
    json_t *manifest = NULL;
    bool ok = sealed_peek(path, &manifest, error);
    *best = record_of(json_object_get(manifest, "content")).best;
    json_decref(manifest);
    return ok;
}

enum sealed_state checkpoint_check_weights(const char *path, const struct model_config *config, snug_error *error) {
    struct path weights = model_folder_weights(path, config);
    const char *name = path_name(weights.text);
    json_t *manifest = NULL;
    if (!sealed_peek(path, &manifest, error)) {
        return SEALED_UNREADABLE;
    }
    json_t *entry = json_object_get(json_object_get(manifest, "files"), name);
    json_t *files = json_object();
    enum sealed_state state = SEALED_UNREADABLE;
    if (!entry) {
        error_set(error, SNUG_FAILED, "%s is missing or damaged.", MANIFEST_NAME);
        state = SEALED_DAMAGED;
    } else if (json_put(files, name, json_incref(entry), error)) {
        state = sealed_check_files(path, files, INT64_MAX, error);
    }
    json_decref(files);
    json_decref(manifest);
    return state;
}

/* Fails if the record cannot be resumed from. The caller must release `record->identity` either way. */
static bool read_record(const char *path, const json_t *content, struct run_record *record, snug_error *error) {
    *record = record_of(content);
    record->identity = json_incref(json_object_get(content, "identity"));
    const struct plan_sizes *sizes = &record->sizes;
    return (record->seconds >= 0 &&
            json_integer_within(json_object_get(content, "step"), 0, INT64_MAX, &record->step) &&
            json_integer_within(json_object_get(content, "examples"), 0, INT64_MAX, &record->examples) &&
            json_integer_within(json_object_get(content, "tokens"), 0, INT64_MAX, &record->tokens) &&
            min64(sizes->micro_batch_sequences, sizes->loss_chunk_rows) >= 1 &&
            max64(sizes->micro_batch_sequences, sizes->loss_chunk_rows) <= INT32_MAX &&
            json_is_object(record->identity)) ||
           FAIL(error, SNUG_INVALID, "%s does not say how far its run had come.", path);
}

bool checkpoint_find(const struct run_folder *folder, struct found_checkpoint *found, snug_error *error) {
    struct names paths = {0};
    *found = (struct found_checkpoint){0};
    bool ok = checkpoints_list(folder->path, &paths, error);
    for (int64_t i = paths.count - 1; ok && i >= 0 && !found->path.text[0]; i--) {
        const char *path = paths.items[i];
        json_t *manifest = NULL;
        enum sealed_state state = sealed_open(path, &checkpoint_format, &manifest, error);
        if (state == SEALED_DAMAGED) {
            report(folder->observer, SNUG_EVENT_WARNING, "the checkpoint %s is damaged: %s", path, error->message);
            ok = names_add(&found->damaged, path, error);
        } else {
            ok = state == SEALED_INTACT &&
                 read_record(path, json_object_get(manifest, "content"), &found->record, error);
            found->path = path_format("%s", path);
        }
        json_decref(manifest);
    }
    names_free(&paths);
    return ok;
}

void found_checkpoint_free(struct found_checkpoint *found) {
    json_decref(found->record.identity);
    names_free(&found->damaged);
    *found = (struct found_checkpoint){0};
}

bool checkpoint_set_aside(const struct run_folder *folder, const char *path, snug_error *error) {
    struct path aside = run_path(folder, RUN_DAMAGED_NAME);
    return folder_create(aside.text, error) &&
           folder_move(path, folder_unused_name(path_join(aside.text, path_name(path)).text).text, error);
}

bool checkpoint_load(const struct checkpoints *checkpoints, const char *path, snug_error *error) {
    const struct model_config *config = checkpoints->model.config;
    return weights_load(checkpoints->weights, config, SET_WEIGHTS, model_folder_weights(path, config).text, error) &&
           weights_load(checkpoints->weights, config, SET_MOMENTS, path_join(path, OPTIMIZER_NAME).text, error);
}

bool checkpoint_save(struct checkpoints *checkpoints, snug_error *error) {
    int64_t step = checkpoints->record->step;
    struct path path = checkpoint_path(checkpoints->folder, step);
    struct sealed_writer writer = {0};
    json_t *content = record_json(checkpoints->record);
    bool ok = checkpoints->saved_step == step
                  ? sealed_replace_content(path.text, &checkpoint_format, content, error)
                  : sealed_begin(&writer, path.text, error) &&
                        model_folder_write(&writer, checkpoints->weights, &checkpoints->model, error) &&
                        weights_save(checkpoints->weights, checkpoints->model.config, SET_MOMENTS, &writer,
                                     OPTIMIZER_NAME, error) &&
                        sealed_commit(&writer, &checkpoint_format, content, error);
    sealed_end(&writer);
    json_decref(content);
    checkpoints->saved_step = ok ? step : checkpoints->saved_step;
    return ok;
}
