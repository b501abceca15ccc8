/* Words the warnings and the summary at the end of a run. */
#include "train/outcome.h"

#include "base/event.h"
#include "train/baseline.h"
#include "train/divergence.h"

/* A final validation loss that is this far above the lowest counts as overfitting. */
static const double OVERFITTING_MARGIN = 0.05;
/* The last digit that a loss, and BLEU, are printed with. A smaller change counts as none. */
static const double LOSS_DIGIT = 1e-4;
static const double BLEU_DIGIT = 1e-2;

static const char *score_name(const struct training *run) {
    return head_score_name(&run->checkpoints->model.config->head);
}

static void warn_of_divergence(const struct training *run) {
    struct path stable = checkpoint_path(run->checkpoints->folder, run->record->stable_step);
    bool has_stable = run->record->stable_step > 0 && path_exists(stable.text);
    report(run->observer, SNUG_EVENT_WARNING,
           "the loss is far worse than guessing, so training has diverged. Start again with a lower "
           "--learning-rate and another --out%s%s.",
           has_stable ? ", from --model " : "", has_stable ? stable.text : "");
}

static void warn_if_overfitting(const struct training *run, double last_loss, double models_loss) {
    const struct lowest_loss *lowest = &run->metrics->lowest;
    /* A classifier's loss rises as it grows confident, also while its accuracy still improves. */
    if (run->record->best.metric == METRIC_SCORE) {
        return;
    }
    bool is_best = best_is_final(&run->record->best, &run->spec->validation);
    if (is_best ? run->record->best.metric == METRIC_LOSS && models_loss > lowest->loss + OVERFITTING_MARGIN
                : last_loss > lowest->loss + OVERFITTING_MARGIN) {
        report(
            run->observer, SNUG_EVENT_WARNING,
            "validation loss was lowest at step %s (%.4f) and ended at %.4f, so training is overfitting: it has begun "
            "to memorise its text. Use more text, a shorter run or a higher --dropout.",
            format_count(lowest->step).text, lowest->loss, last_loss);
    }
}

/* A run that chooses its model by its translations is judged by BLEU, unless that has not moved. */
static void warn_if_worse(const struct training *run, struct validation after) {
    struct validation before = baseline_scores(run);
    bool by_bleu = run->spec->validation.metric != METRIC_LOSS && fabs(after.bleu - before.bleu) >= BLEU_DIGIT;
    bool by_score = run->spec->validation.metric == METRIC_SCORE;
    if (by_score  ? after.score <= before.score - LOSS_DIGIT
        : by_bleu ? after.bleu < before.bleu
                  : after.loss >= before.loss + LOSS_DIGIT) {
        report(run->observer, SNUG_EVENT_WARNING,
               "fine-tuning made the model worse on the validation data: %s. Keep the model that you started from, or "
               "try a lower --learning-rate, a shorter run or more data.",
               by_score ? format_label("the %s fell from %.4f to %.4f", score_name(run), before.score, after.score).text
               : by_bleu ? format_label("BLEU fell from %.2f to %.2f", before.bleu, after.bleu).text
                         : format_label("the loss rose from %.4f to %.4f", before.loss, after.loss).text);
    }
}

void outcome_warn(const struct training *run, double last_loss, struct validation chosen) {
    double deadline = run->spec->schedule.seconds;
    double seconds = clock_seconds() - run->started_at;
    if (fmax(last_loss, run->smoothed_loss) > divergence_absurd_loss(run->checkpoints->model.config)) {
        warn_of_divergence(run);
    } else {
        warn_if_overfitting(run, last_loss, chosen.loss);
    }
    warn_if_worse(run, chosen);
    if (deadline > 0 && run->record->step > run->timing.first_step && seconds > 1.1 * deadline + 1) {
        report(run->observer, SNUG_EVENT_WARNING,
               "the run took %s, since --minutes is too short to prepare, update and save in.",
               format_duration(seconds).text);
    }
}

static void append_scores(struct buffer *text, struct validation before, struct validation after) {
    bool has_loss = isfinite(after.loss);
    bool compares = !has_loss || isfinite(before.loss);
    if (has_loss && compares) {
        buffer_print(text, ", taking the validation loss from %.4f to %.4f", before.loss, after.loss);
    } else if (has_loss) {
        buffer_print(text, ", to a validation loss of %.4f", after.loss);
    }
    if (isfinite(after.bleu) && isfinite(before.bleu) && compares) {
        buffer_print(text, "%s BLEU from %.2f to %.2f", has_loss ? " and" : ", taking", before.bleu, after.bleu);
    } else if (isfinite(after.bleu)) {
        buffer_print(text, "%s a BLEU of %.2f", has_loss ? " and" : ", to", after.bleu);
    }
}

static bool put_if_finite(json_t *json, const char *key, double value, snug_error *error) {
    return !isfinite(value) || json_put(json, key, json_real(value), error);
}

bool outcome_report(const struct training *run, bool has_trained, struct validation chosen, snug_error *error) {
    const struct run_record *record = run->record;
    struct validation baseline = baseline_scores(run);
    bool has_score = isfinite(chosen.loss) || isfinite(chosen.bleu);
    int64_t step = record->step;
    struct buffer text = {0};
    buffer_print(&text, "%s %s update%s (%s tokens, %.2f epochs)",
                 has_trained || step == 0 ? "Trained for" : "This run had already finished, after",
                 format_count(step).text, plural(step), format_count(record->tokens).text, training_epochs(run));
    append_scores(&text, baseline, chosen);
    if (isfinite(chosen.score)) {
        buffer_print(&text, "; the %s is %.4f", score_name(run), chosen.score);
    }
    buffer_print(&text, "%s.\nThe model is in %s", has_score ? validation_overlap_text(run->validator).text : "",
                 run_path(run->validator->folder, RUN_MODEL_NAME).text);
    json_t *json = json_pack("{sssIsIso}", "event", "done", "step", (json_int_t)step, "tokens",
                             (json_int_t)record->tokens, "validation_loss", json_finite_or_null(chosen.loss));
    bool ok = put_if_finite(json, "bleu", chosen.bleu, error) && put_if_finite(json, "score", chosen.score, error) &&
              put_if_finite(json, "baseline_score", baseline.score, error) &&
              put_if_finite(json, "baseline_loss", baseline.loss, error) &&
              put_if_finite(json, "baseline_bleu", baseline.bleu, error) &&
              (!has_score || validation_put_overlap(run->validator, json, error));
    return report_and_free(run->observer, SNUG_EVENT_RESULT, &text, json, ok, error);
}
