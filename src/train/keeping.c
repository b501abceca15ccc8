#include "train/keeping.h"

#include "base/checksum.h"
#include "base/report.h"
#include "train/validation.h"

#include <math.h>

static const double SCORE_UNITS = 1e9;
static const char *const metric_names[] = {[METRIC_LOSS] = "loss", [METRIC_BLEU] = "BLEU", [METRIC_CHRF] = "chrF"};

/* The help in options/table.c states it. */
enum { AVERAGED_SHARE = 5, LEAST_UNPLANNED_STRIDE = 50 };

/* A run that may end at any time has its checkpoints where it validates. */
static int64_t choose_stride(const struct run *run) {
    const snug_options *options = &run->settings.options;
    if (options->save_every.known || options->average.integer == 1) {
        return options->save_every.known ? options->save_every.integer : run->record.save_stride;
    }
    if (run->record.save_stride > 0) {
        return run->record.save_stride;
    }
    if (run->length.steps < 0 || options->patience.integer > 0) {
        return options->eval_every.integer > 0 ? options->eval_every.integer : LEAST_UNPLANNED_STRIDE;
    }
    return max64(1, run->length.steps / (AVERAGED_SHARE * options->average.integer));
}

bool keeping_begin(struct run *run, snug_error *error) {
    const snug_options *options = &run->settings.options;
    int64_t metric = options->best.integer;
    if (metric == METRIC_NONE && options->patience.integer > 0) {
        metric = run->settings.lexicon.is_for_pairs ? METRIC_BLEU : METRIC_LOSS;
    }
    run->record.standing.metric = metric;
    run->record.save_stride = choose_stride(run);
    if (metric > METRIC_LOSS && !run->settings.lexicon.is_for_pairs) {
        return FAIL(error, SNUG_INVALID, "%s is for a model with an encoder. For this one, give --best loss.",
                    metric_names[metric]);
    }
    return metric == METRIC_NONE || run->valid_targets > 0 ||
           FAIL(error, SNUG_INVALID, "--best and --patience need validation, and this run has none.");
}

static int64_t in_units(double value) {
    return isnan(value) ? 0 : llround(fmax(-1e6, fmin(value, 1e6)) * SCORE_UNITS);
}

static int64_t score_of(int64_t metric, struct validation validation) {
    return in_units(metric == METRIC_LOSS   ? -fmin(validation.loss, INFINITY) /* NaN is the worst */
                    : metric == METRIC_BLEU ? validation.bleu
                                            : validation.chrf);
}

static void set_best(struct standing *standing, int64_t step, struct validation validation) {
    standing->best_step = step;
    standing->best_score = score_of(standing->metric, validation);
    standing->best_loss = in_units(validation.loss);
    standing->best_bleu = in_units(validation.bleu);
}

bool keeping_awaits_validation(const struct run *run) {
    return run->record.standing.metric != METRIC_NONE && run->record.standing.judged_step != run->record.step;
}

void keeping_judge(struct run *run, struct validation validation) {
    struct standing *standing = &run->record.standing;
    int64_t score = score_of(standing->metric, validation);
    bool is_first = standing->best_step == 0;
    standing->judged_step = run->record.step;
    standing->validations_since++;
    if (is_first || score > standing->best_score) {
        set_best(standing, run->record.step, validation);
    }
    if (is_first ||
        score > standing->score_to_beat + llround(run->settings.options.min_improvement.real * SCORE_UNITS)) {
        standing->score_to_beat = score;
        standing->validations_since = 0;
    }
}

bool keeping_is_out_of_patience(const struct run *run) {
    int64_t patience = run->settings.options.patience.integer;
    return patience > 0 && run->record.standing.validations_since >= patience;
}

static bool is_counted(const struct run *run, int64_t step) {
    return run->record.save_stride > 0 && step > 0 && step % run->record.save_stride == 0;
}

bool keeping_prune(const struct run *run, snug_error *error) {
    const snug_options *options = &run->settings.options;
    struct names paths = {0};
    bool ok = checkpoints_list(run->folder.path, &paths, error);
    int64_t oldest_kept = max64(paths.count - options->keep.integer, 0);
    /* A run may fall back to any checkpoint that it keeps, and then needs the one that was best at that time. */
    int64_t earlier_best = 0;
    ok = ok && (oldest_kept == 0 || checkpoint_best_step(paths.items[oldest_kept], &earlier_best, error));
    int64_t averaged = 0;
    for (int64_t i = paths.count - 1; ok && i >= 0; i--) {
        int64_t step = checkpoint_step(paths.items[i]);
        bool is_averaged =
            options->average.integer > 1 && is_counted(run, step) && ++averaged <= options->average.integer;
        bool is_best = step > 0 && (step == earlier_best || step == run->record.standing.best_step);
        bool is_sound = step > 0 && step == run->record.sound_step;
        ok = i >= oldest_kept || is_averaged || is_best || is_sound || folder_remove(paths.items[i], error);
    }
    names_free(&paths);
    return ok;
}

/* Makes the weights the mean of `count` sets, unless the checkpoint is damaged or gone. */
static bool take_in(struct run *run, const char *path, int64_t count, bool *is_whole, snug_error *error) {
    json_t *manifest = NULL;
    enum sealed_state state = sealed_open(path, &checkpoint_format, &manifest, error);
    json_decref(manifest);
    *is_whole = state == SEALED_WHOLE;
    if (state == SEALED_UNREADABLE && path_exists(path)) {
        return false;
    }
    if (!*is_whole) {
        report(run->observer, SNUG_EVENT_WARNING, "going on without %s: %s", path, error->message);
        return true;
    }
    return weights_average_in(&run->team.front.executor, &run->settings.config,
                              model_folder_weights(path, &run->settings.config).text, count, error) &&
           may_continue(run->observer, error);
}

static int64_t basis_of(const struct run *run, int64_t valid_targets) {
    const snug_options *options = &run->settings.options;
    const int64_t facts[] = {run->record.standing.metric, valid_targets, options->beam.integer,
                             in_units(options->length_penalty.real), options->bleu_tokenize.integer};
    return (int64_t)(hash_bytes(facts, sizeof facts) >> 32);
}

bool keeping_resume(struct run *run, int64_t valid_targets, bool *has_changed, snug_error *error) {
    struct standing *standing = &run->record.standing;
    int64_t best_step = standing->best_step;
    int64_t basis = basis_of(run, valid_targets);
    *has_changed = standing->metric != METRIC_NONE && standing->basis != basis && best_step > 0;
    if (!*has_changed) {
        standing->basis = basis;
        return true;
    }
    struct validation validation;
    json_t *json = json_object();
    bool is_whole = false;
    report(run->observer, SNUG_EVENT_NOTE,
           "Validation is scored otherwise now, so the best so far, step %s, is validated again.",
           format_count(best_step).text);
    bool ok = take_in(run, checkpoint_path(&run->folder, best_step).text, 1, &is_whole, error) &&
              (!is_whole || run_validation(run, valid_targets, "best", &validation, json, error)) &&
              weights_load(
                  &run->team.front.executor, &run->settings.config, SET_WEIGHTS,
                  model_folder_weights(checkpoint_path(&run->folder, run->saved_step).text, &run->settings.config).text,
                  error);
    json_decref(json);
    *standing = (struct standing){standing->metric, basis};
    if (ok && is_whole) {
        set_best(standing, best_step, validation);
        standing->score_to_beat = standing->best_score;
        standing->judged_step = best_step; /* or it would count against itself */
    }
    return ok;
}

/* `steps` gets those of the mean, newest first. */
static bool average(struct run *run, json_t *steps, snug_error *error) {
    int64_t wanted = run->settings.options.average.integer;
    struct names paths = {0};
    int64_t count = 1;
    int64_t tried = 1;
    bool ok = checkpoints_list(run->folder.path, &paths, error);
    for (int64_t i = paths.count - 1; ok && i >= 0 && tried < wanted; i--) {
        int64_t step = checkpoint_step(paths.items[i]);
        bool is_whole = false;
        if (step < run->record.step && is_counted(run, step)) {
            tried++;
            ok = take_in(run, paths.items[i], count + 1, &is_whole, error) &&
                 (!is_whole || json_array_append_new(steps, json_integer(step)) == 0 || FAIL_NO_MEMORY(error));
            count += is_whole;
        }
    }
    if (ok && count < wanted) {
        report(run->observer, SNUG_EVENT_WARNING,
               "--average is %s, but only %s checkpoint%s could be averaged. A lower --save-every brings more.",
               format_count(wanted).text, format_count(count).text, plural(count));
    }
    names_free(&paths);
    return ok;
}

static bool validate_average(struct run *run, int64_t valid_targets, json_t *steps, struct validation *validation,
                             snug_error *error) {
    json_t *json = json_pack("{sssO}", "event", "average", "steps", steps);
    bool ok = valid_targets == 0 || run_validation(run, valid_targets, "average", validation, json, error);
    struct path text =
        path_format("mean of %zu checkpoints, from step %s on  %s", json_array_size(steps),
                    format_count(json_integer_value(json_array_get(steps, json_array_size(steps) - 1))).text,
                    valid_targets > 0 ? validation_text(*validation).text : "");
    ok = ok && report_fact(run->observer, SNUG_EVENT_NOTE, text.text, json_incref(json), error);
    json_decref(json);
    return ok;
}

static bool take_best(struct run *run, struct validation *validation, snug_error *error) {
    const struct standing *standing = &run->record.standing;
    double value = fabs((double)standing->best_score / SCORE_UNITS);
    struct label text = format_label("The model is that of step %s, the best by %s (%.4g).",
                                     format_count(standing->best_step).text, metric_names[standing->metric], value);
    bool is_whole = false;
    bool ok = take_in(run, checkpoint_path(&run->folder, standing->best_step).text, 1, &is_whole, error);
    if (!ok || !is_whole) {
        return ok;
    }
    *validation =
        (struct validation){(double)standing->best_loss / SCORE_UNITS,
                            run->settings.lexicon.is_for_pairs ? (double)standing->best_bleu / SCORE_UNITS : NAN, NAN};
    return report_fact(run->observer, SNUG_EVENT_NOTE, text.text,
                       json_pack("{sssIsf}", "event", "best", "step", (json_int_t)standing->best_step, "value", value),
                       error);
}

bool keeping_choose_weights(struct run *run, int64_t valid_targets, struct validation *validation, snug_error *error) {
    const struct standing *standing = &run->record.standing;
    json_t *steps = json_pack("[I]", (json_int_t)run->record.step);
    bool ok =
        (steps || FAIL_NO_MEMORY(error)) && (run->settings.options.average.integer == 1 || average(run, steps, error));
    bool is_mean = json_array_size(steps) > 1;
    ok = ok && (!is_mean || validate_average(run, valid_targets, steps, validation, error));
    json_decref(steps);
    bool has_best = standing->metric != METRIC_NONE && standing->best_step > 0;
    return ok && (!has_best || (is_mean && score_of(standing->metric, *validation) > standing->best_score) ||
                  take_best(run, validation, error));
}
