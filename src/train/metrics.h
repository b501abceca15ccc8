/* A run's metrics.jsonl. It has one line for each update and each validation, in order, however often the run resumes.
 */
#pragma once

#include "train/run_folder.h"
#include "train/tensorboard.h"

#include <math.h>

/* The result of a validation. BLEU and chrF are NaN unless the task translates, and so is the score unless the task has
 * one. */
struct validation {
    double loss;
    double bleu;
    double chrf;
    double loss_error; /* standard errors, which metrics.jsonl does not keep */
    double bleu_error;
    double score; /* such as the accuracy; see tasks/objective.h */
    double score_error;
};

#define NO_VALIDATION ((struct validation){.loss = NAN, .bleu = NAN, .chrf = NAN, .score = NAN})

/* Whether the model's output was not finite. A NaN loss alone does not prove it: the loss is also NaN if every sentence
 * pair was too long to count in it, and chrF is then still positive. */
static inline bool validation_has_failed(struct validation validation) {
    return !isfinite(validation.loss) && !(validation.chrf > 0);
}

/* The lowest validation loss of the whole run. A validation on another number of tokens resets it. */
struct lowest_loss {
    double loss;
    int64_t step;
    double tokens; /* the tokens that were validated on; NaN before the first validation */
};

/* The validation before a fine-tuning run's first update (train/baseline.h). All is NaN if there was none. */
struct baseline {
    struct validation validation;
    double basis; /* a hash of the settings that scored it */
};

/* The open log. A zeroed struct is closed. */
struct metrics {
    struct file file;
    struct tensorboard board;
    int64_t validated_step; /* the step of the last validation in the file but the baseline; -1 for none */
    struct validation validation;
    struct lowest_loss lowest;
    struct baseline baseline;
};

/* Opens the file for a run that continues after `step`, and cuts off the lines of later updates, which will be redone.
 */
MUST_CHECK bool metrics_open(struct metrics *metrics, const struct run_folder *folder, int64_t step, snug_error *error);
/* Appends `json` as a line, reports it with `text`, and releases it. */
MUST_CHECK bool metrics_add(struct metrics *metrics, json_t *json, const snug_observer *observer, snug_event_kind kind,
                            const char *text, snug_error *error);
/* Updates the last validation and the lowest loss, for a line that is in the file or is about to be added. */
void metrics_note_validation(struct metrics *metrics, int64_t step, struct validation validation, double tokens);
MUST_CHECK bool metrics_sync(struct metrics *metrics, snug_error *error);
void metrics_close(struct metrics *metrics);

/* Receives one line of metrics.jsonl, and returns whether the scan should continue. */
typedef bool metrics_line_handler(void *context, const char *line);

/* Calls `handle` with each line of a newly opened file. It stops at a line that is incomplete, because of a kill or a
 * power cut or because it is still being written. `taken` gets the bytes of the lines that `handle` accepted. */
MUST_CHECK bool metrics_scan(struct file *file, metrics_line_handler *handle, void *context, int64_t *taken,
                             snug_error *error);

/* The number under `name` in a line, or NaN. The lines are nearly flat JSON, so a string search finds a field, which is
 * fast enough for a million lines. */
#define METRICS_FIELD(line, name) metrics_number_after(line, "\"" name "\":")
double metrics_number_after(const char *line, const char *key);
/* The scores in the line of a validation. */
struct validation metrics_scores_in(const char *line);
#define METRICS_IS_EVENT(line, name) (strstr(line, "\"event\":\"" name "\"") != NULL)
