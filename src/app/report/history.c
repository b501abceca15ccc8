/* Reads a run's metrics.jsonl, journal.jsonl, run.yml and plan.json for the report. */
#include "app/report/history.h"

#include "base/numbers.h"
#include "base/observer.h"
#include "base/yaml.h"
#include "os/folder.h"
#include "os/system.h"
#include "train/run_folder.h"

#include <math.h>

enum { MAX_WARNINGS = 100 };
#define MAX_JOURNAL_BYTES (256 * MIB)

/* Adds a validation to the curves, and returns its scores. */
static struct validation add_validation(struct history *history, const char *line) {
    struct validation scores = metrics_scores_in(line);
    curve_add(&history->curves[SERIES_VALIDATION], history->end, scores.loss, 1);
    curve_add(&history->curves[SERIES_BLEU], history->end, scores.bleu, 1);
    curve_add(&history->curves[SERIES_CHRF], history->end, scores.chrf, 1);
    curve_add(&history->curves[SERIES_SCORE], history->end, scores.score, 1);
    return scores;
}

static bool add_metrics_line(void *context, const char *line) {
    struct history *history = context;
    struct curve *curves = history->curves;
    double *along = history->end.along;
    along[AXIS_UPDATES] = fmax(along[AXIS_UPDATES], METRICS_FIELD(line, "step"));
    if (METRICS_IS_EVENT(line, "step")) {
        double tokens = METRICS_FIELD(line, "tokens");
        double seconds = METRICS_FIELD(line, "seconds");
        along[AXIS_TOKENS] += fmax(tokens, 0);
        along[AXIS_SECONDS] += fmax(seconds, 0);
        curve_add(&curves[SERIES_LOSS], history->end, METRICS_FIELD(line, "loss"), tokens);
        curve_add(&curves[SERIES_SPEED], history->end, tokens / seconds, seconds);
        curve_add(&curves[SERIES_LEARNING_RATE], history->end, METRICS_FIELD(line, "learning_rate"), 1);
        curve_add(&curves[SERIES_GRADIENT_NORM], history->end, METRICS_FIELD(line, "grad_norm"), 1);
    } else if (METRICS_IS_EVENT(line, "eval")) {
        struct validation scores = add_validation(history, line);
        history->best.loss = fmin(history->best.loss, scores.loss);
        history->best.bleu = fmax(history->best.bleu, scores.bleu);
    } else if (METRICS_IS_EVENT(line, "baseline")) {
        history->baseline = add_validation(history, line);
    }
    return true;
}

static bool read_metrics(struct history *history, const char *path, const snug_observer *observer, snug_error *error) {
    struct file file = {0};
    struct file_stamp stamp = {0};
    int64_t scanned = 0;
    /* The file's size is taken before reading, so that lines which a live run adds meanwhile do not look like damage.
     */
    bool ok = path_stamp(path, &stamp, error) && file_open(&file, path, FILE_READ, error) &&
              metrics_scan(&file, add_metrics_line, history, &scanned, error);
    file_close(&file);
    history->idle_seconds = fmax(unix_seconds() - (double)stamp.modified / 1e9, 0);
    if (ok && stamp.size - scanned > 4 * KIB) {
        report(observer, SNUG_EVENT_WARNING, "%s is damaged after update %.0f, so the curves end there.", path,
               history->end.along[AXIS_UPDATES]);
    }
    return ok;
}

/* Counts a warning or failure under its text. New warnings are left out after MAX_WARNINGS distinct texts, and new
 * failures only after twice as many, so that warnings cannot crowd them out. */
static bool count_warning(struct history *history, const json_t *line, snug_error *error) {
    const char *text = json_text_or(line, "text", "");
    json_t *count = json_object_get(json_object_get(history->warnings, text), "count");
    if (count) {
        json_integer_set(count, json_integer_value(count) + 1);
        return true;
    }
    bool is_failure = json_text_is(line, "event", "failed");
    if (json_object_size(history->warnings) >= (size_t)MAX_WARNINGS * (is_failure ? 2 : 1)) {
        history->warnings_left_out++;
        return true;
    }
    return json_put(history->warnings, text,
                    json_pack("{sIsisb}", "step", json_integer_value(json_object_get(line, "step")), "count", 1,
                              "is_failure", is_failure),
                    error);
}

static bool add_journal_line(struct history *history, json_t *line, snug_error *error) {
    if (json_text_is(line, "event", "warning")) {
        return count_warning(history, line, error);
    }
    json_t **last = json_text_is(line, "event", "memory") ? &history->memory : &history->state;
    json_decref(*last);
    *last = json_incref(line);
    return !json_text_is(line, "event", "failed") || count_warning(history, line, error);
}

/* Reads the journal, and skips any line that is not valid JSON, as a killed run may leave one half written. */
static bool read_journal(struct history *history, const char *path, snug_error *error) {
    struct buffer content = {0};
    history->warnings = json_object();
    bool ok = (history->warnings || FAIL_NO_MEMORY(error)) && file_load(path, MAX_JOURNAL_BYTES, &content, error);
    for (int64_t at = 0, end = 0; ok && at < content.length; at = end + 1) {
        end = span_find(buffer_span(&content), at, span_of("\n"));
        json_t *line = json_parse_object(content.data + at, end - at, 0, path, error);
        ok = line ? add_journal_line(history, line, error) : error->status == SNUG_INVALID;
        json_decref(line);
    }
    buffer_free(&content);
    return ok;
}

static bool check_is_run(const char *folder, snug_error *error) {
    if (!path_exists(folder)) {
        return file_fail("read", folder, SNUG_INVALID, error);
    }
    if (folder_contains(folder, RUN_METRICS_NAME) || folder_contains(folder, RUN_LOCK_NAME)) {
        return true;
    }
    struct path parent = path_parent(path_absolute(folder).text);
    bool is_in_run = folder_contains(parent.text, RUN_METRICS_NAME);
    return FAIL(error, SNUG_INVALID, "%s is not the folder of a run: it has no " RUN_METRICS_NAME ". %s%s.", folder,
                is_in_run ? "Name the folder around it, " : "Name the --out of snug train",
                is_in_run ? parent.text : "");
}

bool history_read(struct history *history, const char *folder, const snug_observer *observer, snug_error *error) {
    struct path options = path_join(folder, RUN_FILE_NAME);
    struct path plan = path_join(folder, RUN_PLAN_NAME);
    struct path journal = path_join(folder, RUN_JOURNAL_NAME);
    struct path metrics = path_join(folder, RUN_METRICS_NAME);
    history->folder = folder;
    history->baseline = history->best = NO_VALIDATION;
    return check_is_run(folder, error) &&
           (!path_is_regular(options.text) || (history->options = yaml_read_mapping(options.text, error))) &&
           (!path_is_regular(plan.text) || (history->plan = json_read_object(plan.text, 0, error))) &&
           (!path_is_regular(journal.text) || read_journal(history, journal.text, error)) &&
           (!path_is_regular(metrics.text) || read_metrics(history, metrics.text, observer, error));
}

void history_free(struct history *history) {
    json_decref(history->options);
    json_decref(history->plan);
    json_decref(history->state);
    json_decref(history->memory);
    json_decref(history->warnings);
}
