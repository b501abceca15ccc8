/* The history of a training run, as read from its folder. Reading takes no lock and changes nothing, so the run may
 * still be training. */
#pragma once

#include "app/report/curve.h"
#include "base/json.h"
#include "train/metrics.h"

/* The metrics that the report draws. */
enum series {
    SERIES_LOSS,
    SERIES_VALIDATION,
    SERIES_BLEU,
    SERIES_CHRF,
    SERIES_SCORE,
    SERIES_SPEED,
    SERIES_LEARNING_RATE,
    SERIES_GRADIENT_NORM,
    SERIES_COUNT
};

/* Initialise it to zero. Any JSON field may be NULL, if the run has not written that file yet or was made by a version
 * of snug that did not write it. */
struct history {
    const char *folder;
    struct curve curves[SERIES_COUNT];
    struct progress end;
    struct validation baseline; /* the scores before fine-tuning, with which the curves start; NaN if there are none */
    struct validation best;     /* the best loss and the best BLEU of the later validations; NaN if there are none */
    double idle_seconds;        /* since the metrics last changed */
    json_t *options;            /* run.yml, with every value as a string */
    json_t *plan;               /* plan.json */
    json_t *state;              /* the last line of journal.jsonl that records a start or an end */
    json_t *memory;             /* the journal's last line about memory */
    json_t *warnings;           /* maps each message to its first "step", its "count" and "is_failure" */
    int64_t warnings_left_out;
};

/* Reads the run in `folder`. The caller must call history_free, also after a failure. */
MUST_CHECK bool history_read(struct history *history, const char *folder, const snug_observer *observer,
                             snug_error *error);
void history_free(struct history *history);
