/* Chooses and writes a finished run's model. The model's manifest.json records which weights it was made from, so that
 * repeating the command does not write it again. */
#include "train/ending.h"

#include "base/observer.h"
#include "infer/pretrained/model_card.h"
#include "train/averaging.h"
#include "train/baseline.h"
#include "train/retention.h"

/* Fills `origin` with what the model is made from, for its manifest. The run's elapsed time is included, to tell apart
 * two models that were made at the same step. */
static bool put_origin(const struct training *run, json_t *origin, snug_error *error) {
    const struct best_state *best = &run->record->best;
    const struct validation_spec *spec = &run->spec->validation;
    int64_t average = run->spec->checkpoints.average;
    return (run->checkpoints->model.config->lora.rank == 0 ||
            json_put(origin, "base", trained_model_base_json(run->checkpoints->model.origin), error)) &&
           json_put(origin, "step", json_integer(run->record->step), error) &&
           json_put(origin, "seconds", json_real(run->record->seconds), error) &&
           (average <= 1 || json_put(origin, "average", json_integer(average), error)) &&
           (!(average > 1 ? best_is_final(best, spec) : best_beats_last(best, spec)) ||
            json_put(origin, "best", json_pack("[II]", (json_int_t)best->step, (json_int_t)best->basis), error));
}

/* Whether model/ is intact and was made from `origin`. If so, `validation` becomes the one that it stores. */
static bool model_is_current(const struct checkpoints *checkpoints, const json_t *origin,
                             struct validation *validation) {
    json_t *manifest = NULL;
    sealed_open(run_path(checkpoints->folder, RUN_MODEL_NAME).text, &model_format, &manifest, &(snug_error){0});
    json_t *content = json_object_get(manifest, "content");
    struct validation stored = {model_figure(manifest, "validation_loss"), model_figure(manifest, "bleu"), NAN,
                                .score = model_figure(manifest, "score")};
    json_object_del(content, "validation_loss");
    json_object_del(content, "bleu");
    json_object_del(content, "score");
    json_object_del(content, "basis");
    json_object_del(content, TRAINING_KEY);
    bool is_current = json_equal(content, origin);
    *validation = is_current && !(isnan(stored.loss) && isnan(stored.bleu)) ? stored : *validation;
    json_decref(manifest);
    return is_current;
}

bool ending_was_reached(const struct checkpoints *checkpoints, bool *was_reached, snug_error *error) {
    json_t *manifest = NULL;
    bool ok = sealed_peek(run_path(checkpoints->folder, RUN_MODEL_NAME).text, &manifest, error);
    *was_reached = model_figure(manifest, "step") == (double)checkpoints->record->step;
    json_decref(manifest);
    return ok;
}

/* Loads the best checkpoint. If that is damaged, the current weights stay, unless they have diverged. */
static bool take_best(const struct training *run, struct validation *validation, json_t *history, snug_error *error) {
    const struct best_state *best = &run->record->best;
    int64_t step = best->step;
    struct label text = format_label("The model is that of step %s, the best by %s (%.4g).", format_count(step).text,
                                     metric_name(best->metric), best_value(best));
    bool is_intact = false;
    bool ok =
        averaging_add(run->checkpoints, checkpoint_path(run->checkpoints->folder, step).text, 1, &is_intact, error);
    if (!ok || !is_intact) {
        return ok && (!validation_has_failed(*validation) ||
                      FAIL(error, SNUG_FAILED,
                           "training diverged, and the best checkpoint is lost, so no model was written."));
    }
    *validation = best_validation(best, run->validator->task->translates, run->validator->task->conclude != NULL);
    return json_put(history, "best_step", json_integer(step), error) &&
           report_with_json(run->observer, SNUG_EVENT_NOTE, text.text,
                            json_pack("{sssIsf}", "event", "best", "step", (json_int_t)step, "value", best_value(best)),
                            error);
}

/* Replaces the final weights, which must be in a checkpoint already, by an average or the best checkpoint if the spec
 * calls for one. `validation` is updated to match, and `history` records the choice. */
static bool choose_weights(const struct training *run, struct validation *validation, json_t *history,
                           snug_error *error) {
    const struct best_state *best = &run->record->best;
    bool is_mean = false;
    if (!averaging_apply(run, &is_mean, validation, error)) {
        return false;
    }
    bool best_wins = is_mean ? !best_is_beaten_by(best, *validation) : best->step != run->record->step;
    if (is_mean ? best_wins && best_is_final(best, &run->spec->validation)
                : best_beats_last(best, &run->spec->validation)) {
        return take_best(run, validation, history, error);
    }
    if (best_wins && best->step > 0 && best->metric != METRIC_NONE) {
        report(run->observer, SNUG_EVENT_NOTE, "The model is %s. The best by %s (%.4g) is kept as %s.",
               is_mean ? "the mean, as --average says"
               : run->spec->validation.choice == CHOOSE_LAST
                   ? "that of the last step, as --best none says"
                   : "that of the last step, which is within a standard error of the best",
               metric_name(best->metric), best_value(best), checkpoint_path(run->checkpoints->folder, best->step).text);
    }
    return !is_mean || json_put(history, "average", json_integer(run->spec->checkpoints.average), error);
}

/* Adds the options that a model card states. None of them can hold a path or a text. */
static bool put_options(const struct training *run, json_t *history, snug_error *error) {
    static const char *const names[] = {"lora",         "lora-alpha",     "lora-dropout", "quantize",      "context",
                                        "batch-tokens", "batch-examples", "optimizer",    "learning-rate", "schedule",
                                        "warmup",       "weight-decay",   "seed"};
    const json_t *options = json_object_get(run->record->identity, "options");
    bool ok = json_put(history, "options", json_object(), error);
    for (int i = 0; ok && i < COUNT_OF(names); i++) {
        const char *value = json_text_or(options, names[i], "null");
        ok = strcmp(value, "null") == 0 || strcmp(value, "none") == 0 || strcmp(value, "auto") == 0 ||
             json_put(json_object_get(history, "options"), names[i], json_string(value), error);
    }
    return ok;
}

/* Chooses the weights, and adds their scores and the run's history (see model_history.h) to `content`. */
static bool choose_and_describe(const struct training *run, struct validation *validation, json_t *content,
                                snug_error *error) {
    struct validation before = baseline_scores(run);
    bool ok = json_put(content, TRAINING_KEY, model_history_begin(run->checkpoints->model.origin), error);
    json_t *history = json_object_get(content, TRAINING_KEY);
    return ok && choose_weights(run, validation, history, error) &&
           json_put(history, "tokens", json_integer(run->record->tokens), error) &&
           json_put(history, "epochs", json_finite_or_null(training_epochs(run)), error) &&
           json_put(history, "baseline_loss", json_finite_or_null(before.loss), error) &&
           json_put(history, "baseline_bleu", json_finite_or_null(before.bleu), error) &&
           validation_put_overlap(run->validator, history, error) && put_options(run, history, error) &&
           json_put(content, "validation_loss", json_finite_or_null(score_as_saved(validation->loss)), error) &&
           json_put(content, "bleu", json_finite_or_null(score_as_saved(validation->bleu)), error) &&
           (!isfinite(validation->score) ||
            json_put(content, "score", json_real(score_as_saved(validation->score)), error)) &&
           json_put(content, "basis", json_integer(run->record->best.basis), error);
}

static bool add_card(struct sealed_writer *folder, const struct model_description *model, const json_t *history,
                     snug_error *error) {
    const struct model_card card = {.kind = model->config->lora.rank > 0 ? CARD_ADAPTER : CARD_MODEL,
                                    .config = model->config,
                                    .origin = model->origin,
                                    .history = history,
                                    .is_chat = model->config->input.is_chat};
    return model_card_add(folder, &card, error);
}

bool ending_write_model(const struct training *run, bool may_be_current, struct validation *validation,
                        snug_error *error) {
    struct sealed_writer writer = {0};
    json_t *content = json_object();
    bool ok = put_origin(run, content, error) &&
              ((may_be_current && model_is_current(run->checkpoints, content, validation)) ||
               (choose_and_describe(run, validation, content, error) &&
                sealed_begin(&writer, run_path(run->checkpoints->folder, RUN_MODEL_NAME).text, error) &&
                model_folder_write(&writer, run->checkpoints->weights, &run->checkpoints->model, error) &&
                add_card(&writer, &run->checkpoints->model, content, error) &&
                retention_spare_model(run->checkpoints, *validation, error) &&
                sealed_commit(&writer, &model_format, content, error)));
    sealed_end(&writer);
    json_decref(content);
    return ok;
}
