/* The training loop: when to update, validate, save and stop. */
#include "train/loop.h"

#include "base/observer.h"
#include "compiler/planner/explain.h"
#include "train/baseline.h"
#include "train/divergence.h"
#include "train/ending.h"
#include "train/outcome.h"
#include "train/rescoring.h"
#include "train/retention.h"
#include "train/step.h"

/* The training loss is alarming once it exceeds the first loss both by this ratio and by this many nats. */
static const double CLIMB_RATIO = 1.5;
static const double CLIMB_NATS = 2;

/* An update that looks ahead has scored its own batch. */
static bool describe_batch(const struct objective *objective, struct buffer *text, json_t *json, snug_error *error) {
    struct figures figures = {.json = json};
    if (objective->means[MEAN_SCORE].count == 0) {
        return true;
    }
    bool ok = objective_conclude(objective, &figures, error);
    buffer_print(text, "  %s %.2f", head_score_name(&objective->config->head), figures.score);
    return ok && buffer_check(text, error);
}

static bool report_update(struct training *run, const struct update_result *result, double rate, double seconds,
                          snug_error *error) {
    int64_t step = run->record->step;
    int64_t total = timing_total_steps(run);
    struct buffer text = {0};
    buffer_print(&text, "step %s/%s%s  epoch %.2f  loss %.4f  %s tokens/s  %s left", format_count(step).text,
                 run->spec->schedule.steps < 0 || run->spec->schedule.tokens > 0 ? "~" : "", format_count(total).text,
                 training_epochs(run), run->smoothed_loss,
                 format_count(llround((double)run->run_plan->request.tokens / run->timing.update_seconds)).text,
                 format_duration(timing_seconds_left(run, total)).text);
    // clang-format off
    json_t *json = json_pack("{ss sI sf sI sf sf sf sf}",
                             "event", "step",
                             "step", (json_int_t)step,
                             "loss", result->loss,
                             "tokens", (json_int_t)result->extent.tokens,
                             "seconds", seconds,
                             "input_wait_seconds", result->input_wait_seconds,
                             "learning_rate", rate,
                             "grad_norm", result->gradient_norm);
    // clang-format on
    bool ok = (run->run_plan->request.precision != TYPE_F16 ||
               (json_put(json, "loss_scale", json_real(result->loss_scale), error) &&
                json_put(json, "redone", json_integer(result->redone), error))) &&
              describe_batch(run->validator->objective, &text, json, error) &&
              engine_describe_update(run->engine, &text, json, error) &&
              metrics_add(run->metrics, json_incref(json), run->observer, SNUG_EVENT_PROGRESS, text.data, error);
    json_decref(json);
    buffer_free(&text);
    return ok;
}

/* Warns once if the training loss climbs far above that of the first update. */
static void watch_loss(struct training *run, double loss) {
    struct run_record *record = run->record;
    run->smoothed_loss = isnan(run->last_loss) ? loss : run->smoothed_loss;
    run->last_loss = loss;
    if (record->alarming_loss == 0) {
        record->alarming_loss = fmax(CLIMB_RATIO * loss, loss + CLIMB_NATS);
    } else if (run->smoothed_loss > record->alarming_loss && !run->has_warned_of_climb) {
        run->has_warned_of_climb = true;
        report(run->observer, SNUG_EVENT_WARNING,
               "the loss has climbed to %.3g, far above its start. The learning rate is probably too high: try "
               "--learning-rate %g, or a longer --warmup.",
               run->smoothed_loss, run->spec->optimizer.learning_rate / 10);
    }
}

static void note_memory(const struct training *run) {
    journal_note_memory(run->journal, run->run_plan->plan.host_peak_bytes);
}

static double next_learning_rate(const struct training *run) {
    const struct schedule_spec *schedule = &run->spec->schedule;
    int64_t step = run->record->step + 1;
    int64_t total = max64(timing_scheduled_steps(run), step);
    return run->spec->optimizer.learning_rate *
           schedule_factor(schedule->kind, step, schedule_warmup(schedule, total), total) *
           early_decay_factor(&run->record->early_decay, step);
}

static void decay_if_stalled(struct training *run) {
    struct run_record *record = run->record;
    /* A level validation curve is no reason to leave any of the data unseen. */
    if (run->spec->schedule.decays_early && training_epochs(run) >= 1 &&
        early_decay_consider(&record->early_decay, &record->best, record->step, timing_scheduled_steps(run))) {
        report(run->observer, SNUG_EVENT_NOTE,
               "Validation has stopped improving, so the learning rate decays and the run ends at step %s.",
               format_count(timing_total_steps(run)).text);
    }
}

static bool update(struct training *run, snug_error *error) {
    decay_if_stalled(run);
    double rate = next_learning_rate(run);
    double before = clock_seconds();
    struct update_result result;
    if (!step_make(run, rate, &result, error)) {
        return false;
    }
    double seconds = clock_seconds() - before;
    if (result.fault.is_found) {
        return true;
    }
    double weight = 1 / (double)min64(run->record->step - run->timing.first_step, 10);
    run->smoothed_loss += weight * (result.loss - run->smoothed_loss);
    run->timing.update_seconds +=
        weight *
        (seconds * (double)run->run_plan->request.tokens / (double)result.extent.tokens - run->timing.update_seconds);
    watch_loss(run, result.loss);
    throughput_observe(&run->throughput, result.extent.tokens * (1 + result.redone), seconds, result.input_wait_seconds,
                       engine_disk_seconds(run->engine), run->observer);
    if (run->record->step == run->timing.first_step + 1) {
        note_memory(run);
    }
    return report_update(run, &result, rate, seconds, error) && journal_flush(run->journal, error) &&
           divergence_observe(run->checkpoints, result.loss, error);
}

static bool report_validation(struct training *run, struct validation validation, json_t *json, snug_error *error) {
    const char *signature = run->metrics->validated_step < 0 ? json_text_or(json, "signature", NULL) : NULL;
    struct path text = path_format("step %s  %s%s%s", format_count(run->record->step).text,
                                   validation_text(run->validator, validation).text,
                                   signature ? "\nBLEU's signature: " : "", signature ? signature : "");
    metrics_note_validation(run->metrics, run->record->step, validation, (double)run->validator->targets);
    if (validation_has_failed(validation)) {
        report(run->observer, SNUG_EVENT_WARNING, "the validation loss is not finite. %s",
               run->run_plan->request.precision == TYPE_F16
                   ? format_label("Give --precision %s.", run_plan_wider_precisions(run->run_plan)).text
                   : "Training may have diverged: lower --learning-rate.");
    }
    return metrics_add(run->metrics, json_incref(json), run->observer, SNUG_EVENT_NOTE, text.text, error);
}

/* Saves the current step, with a run time of at least `min_seconds`. The metrics reach the disk first, so that a
 * checkpoint is never ahead of them. */
static bool save(struct training *run, double min_seconds, snug_error *error) {
    double before = clock_seconds();
    run->record->seconds = fmax(before - run->started_at, min_seconds);
    bool has_tensors = run->checkpoints->saved_step == run->record->step;
    if (!metrics_sync(run->metrics, error) || !checkpoint_save(run->checkpoints, error)) {
        error_prepend(error, "the checkpoint of step %s was not saved, and earlier ones are untouched: ",
                      format_count(run->record->step).text);
        return false;
    }
    run->best_has_changed = false;
    if (has_tensors) {
        return true;
    }
    run->timing.saved_at = clock_seconds();
    run->timing.save_seconds = run->timing.saved_at - before;
    note_memory(run);
    return retention_prune(run->checkpoints, error);
}

/* Fails because the final validation loss is not finite. The weights are still saved, since fp16 or the validation data
 * may be the cause. */
static bool fail_at_the_end(struct training *run, snug_error *error) {
    if (run->checkpoints->saved_step == run->record->step || save(run, 0, error)) {
        error_set(error, SNUG_FAILED,
                  "training diverged: the validation loss of the last step is not finite, so no model was written.\n");
        divergence_fall_back(run, run->run_plan->request.precision == TYPE_F16, error);
    }
    return false;
}

/* Validates the current step. If the process was killed after logging this validation to metrics.jsonl but before
 * saving it in a checkpoint, the validation is repeated for `record->best`, and is not logged again. */
static bool validate(struct training *run, bool is_last, snug_error *error) {
    bool is_new = run->metrics->validated_step != run->record->step;
    if (run->validator->targets == 0 || (!is_new && !best_awaits_validation(&run->record->best, run->record->step))) {
        return true;
    }
    struct validation validation;
    double before = clock_seconds();
    json_t *json = json_pack("{sssIsI}", "event", "eval", "step", (json_int_t)run->record->step, "tokens",
                             (json_int_t)run->validator->targets);
    bool ok = validator_run(run->validator, step_name(run->record->step).text, &validation, json, error) &&
              (!is_last || !validation_has_failed(validation) ||
               best_is_final(&run->record->best, &run->spec->validation) || fail_at_the_end(run, error)) &&
              (!is_new || report_validation(run, validation, json, error));
    json_decref(json);
    timing_note_validation(&run->timing, clock_seconds() - before);
    if (ok && best_awaits_validation(&run->record->best, run->record->step)) {
        run->metrics->validation = validation;
        best_record(&run->record->best, &run->spec->validation, run->record->step, validation);
        run->best_has_changed = true;
    }
    return ok;
}

/* Validates and saves the step just reached, if either is due. It runs before the next update, so that a resumed run
 * does the validation or save that was interrupted. */
static bool do_periodic_work(struct training *run, snug_error *error) {
    if (run->record->step == 0 || run->skipped_in_a_row > 0) {
        return true;
    }
    int64_t every = run->spec->validation.every;
    if (((every > 0 && run->record->step % every == 0) || run->metrics->validated_step == run->record->step) &&
        timing_allows_validation(run) && !validate(run, false, error)) {
        return false;
    }
    bool saves = run->record->step > run->checkpoints->saved_step && timing_wants_save(run);
    bool is_new_best = run->best_has_changed && run->record->best.step == run->record->step;
    return !(saves || is_new_best) || save(run, 0, error);
}

static bool train(struct training *run, snug_error *error) {
    /* A run does not end on a skipped update, since its weights may be what made that update NaN. */
    while (run->record->step < timing_total_steps(run) || run->skipped_in_a_row > 0) {
        if (!run->hooks.before_update(run->hooks.context, error) || !do_periodic_work(run, error) ||
            (!training_stops_early(run) && !update(run, error))) {
            return false;
        }
    }
    if (training_stops_early(run)) {
        report(run->observer, SNUG_EVENT_NOTE, "Stopping early: no improvement in the last %s validation%s.",
               format_count(run->record->best.validations_since).text, plural(run->record->best.validations_since));
    }
    return true;
}

/* Validates and saves the last step, writes the model and reports the result. */
static bool finish(struct training *run, snug_error *error) {
    /* A run that has met its deadline is recorded as having used all of it, so the same command again trains no
     * further. */
    double all_seconds = training_stops_early(run) ? 0 : run->spec->schedule.seconds;
    bool had_finished = false;
    if (!ending_was_reached(run->checkpoints, &had_finished, error) ||
        !run->hooks.before_ending(run->hooks.context, had_finished, error) || !validate(run, true, error)) {
        return false;
    }
    bool is_saved = run->checkpoints->saved_step == run->record->step && run->record->seconds >= all_seconds &&
                    !run->best_has_changed;
    bool has_trained = run->record->step > run->timing.first_step;
    struct validation last =
        run->metrics->validated_step == run->record->step ? run->metrics->validation : NO_VALIDATION;
    struct validation chosen = last;
    if ((!is_saved && !save(run, all_seconds, error)) ||
        ((has_trained || !is_saved) &&
         !divergence_observe(run->checkpoints, isnan(last.loss) ? run->last_loss : last.loss, error)) ||
        !ending_write_model(run, !has_trained, &chosen, error) ||
        (run->spec->checkpoints.keeps_fewer && !retention_prune(run->checkpoints, error))) {
        return false;
    }
    outcome_warn(run, last.loss, chosen);
    return journal_end(run->journal, SNUG_OK, "", error) && outcome_report(run, has_trained, chosen, error);
}

static bool save_and_stop(struct training *run, snug_error *error) {
    if (run->record->step == 0) {
        return FAIL(error, SNUG_STOPPED, "stopped before the first update.");
    }
    if (run->skipped_in_a_row > 0) {
        return FAIL(error, SNUG_STOPPED, "stopped after an update that was not finite, so nothing more was saved.");
    }
    return (run->checkpoints->saved_step == run->record->step || save(run, 0, error)) &&
           FAIL(error, SNUG_STOPPED, "stopped after step %s, which is saved in %s. The same command resumes.",
                format_count(run->record->step).text,
                checkpoint_path(run->checkpoints->folder, run->record->step).text);
}

bool train_loop(struct training *run, snug_error *error) {
    run->last_loss = NAN;
    run->throughput.run_plan = run->run_plan;
    timing_begin(run);
    if (rescore_if_changed(run, &run->best_has_changed, error) && baseline_measure(run, error) && train(run, error) &&
        finish(run, error)) {
        return true;
    }
    if (run->engine->coordinator && !engine_check(run->engine, error)) {
        if (run->checkpoints->saved_step >= 0) {
            error_append(error, "\nThe run resumes from %s, on any devices and ranks.",
                         checkpoint_path(run->checkpoints->folder, run->checkpoints->saved_step).text);
        }
        return false;
    }
    if ((run->input_failed || run->validator->input_failed) && run->skipped_in_a_row == 0 &&
        run->record->step > max64(run->checkpoints->saved_step, 0)) {
        snug_error later;
        error_append(error, save(run, 0, &later) ? " The run is saved." : " The run could not be saved.");
    }
    return error->status == SNUG_STOPPED && save_and_stop(run, error);
}
