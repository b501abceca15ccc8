/* Measures and logs the baseline of a fine-tuning run. */
#include "train/baseline.h"

#include "base/observer.h"

/* A hash of the settings that the scores depend on. The metric that chooses the best checkpoint is not among them. */
static int64_t scoring_basis(const struct training *run) {
    return best_basis(&(struct validation_spec){.search = run->spec->validation.search}, run->validator->targets);
}

bool baseline_measure(struct training *run, snug_error *error) {
    struct baseline *baseline = &run->metrics->baseline;
    /* The validator warns of the data only once in a run, and may have done so for the baseline. */
    run->validator->has_validated |= !isnan(baseline->basis);
    if (!run->spec->validation.has_baseline || run->record->step > 0 || timing_total_steps(run) == 0) {
        return true;
    }
    if (!timing_allows_validation(run)) {
        report(run->observer, SNUG_EVENT_NOTE, "To keep the deadline, the model is not validated before fine-tuning.");
        return true;
    }
    double before = clock_seconds();
    baseline->basis = (double)scoring_basis(run);
    json_t *json = json_pack("{sssisI}", "event", "baseline", "step", 0, "tokens", (json_int_t)run->validator->targets);
    bool ok =
        validator_run(run->validator, step_name(0).text, &baseline->validation, json, error) &&
        json_put(json, "basis", json_integer(scoring_basis(run)), error) &&
        metrics_add(run->metrics, json_incref(json), run->observer, SNUG_EVENT_NOTE,
                    path_format("step 0  %s", validation_text(run->validator, baseline->validation).text).text, error);
    json_decref(json);
    timing_note_baseline(&run->timing, clock_seconds() - before);
    return ok;
}

/* A resumed run reads its baseline from the log, so every run reports the digits that the log keeps. */
static double as_logged(double value) {
    return strtod(format_label("%.*g", JSON_LINE_DIGITS, value).text, NULL);
}

struct validation baseline_scores(const struct training *run) {
    const struct baseline *baseline = &run->metrics->baseline;
    struct validation scores = baseline->basis == (double)scoring_basis(run) ? baseline->validation : NO_VALIDATION;
    scores.loss = as_logged(scores.loss);
    scores.bleu = as_logged(scores.bleu);
    scores.score = as_logged(scores.score);
    return scores;
}
