/* Tracks the best validation result of a run, across resumes, and decides on early stopping.
 *
 * Every run that validates tracks its best, whatever --best says, so that the user can still ask for it on resuming. */
#pragma once

#include "train/metrics.h"
#include "train/spec.h"

/* The state of best-checkpoint selection and early stopping, which each checkpoint stores. Scores, losses and BLEU are
 * in billionths, so that they are stored exactly. A score is the value of the metric, negated for the loss, so that a
 * higher score is always better. */
struct best_state {
    int64_t metric;
    int64_t basis;     /* a hash of all settings that two scores must share to be comparable */
    int64_t last_step; /* the step of the last validation given to best_record; 0 for none */
    int64_t last_score;
    int64_t step; /* the step of the best validation, or 0. The next five fields are its results */
    int64_t score;
    int64_t score_error; /* the standard error */
    int64_t loss;
    int64_t bleu;
    int64_t task_score;
    int64_t score_to_beat;       /* the last score that early stopping counted as an improvement */
    int64_t validations_since;   /* the validations since `score_to_beat` was set */
    int64_t steps[METRIC_COUNT]; /* the best step by each metric, so that changing --best loses no model */
};

/* The value of best_state.basis for validations by `spec` on `targets` tokens. */
int64_t best_basis(const struct validation_spec *spec, int64_t targets);
/* Makes the validation of `step` the best if it beats the best so far. Early stopping is not affected. */
void best_consider(struct best_state *best, int64_t step, struct validation validation);
/* Records the validation of the current step, for early stopping too. After a new best score the caller must save a
 * checkpoint. */
void best_record(struct best_state *best, const struct validation_spec *spec, int64_t step,
                 struct validation validation);
/* Whether the run validates, and has not recorded a validation of `step` yet. */
bool best_awaits_validation(const struct best_state *best, int64_t step);
/* Whether early stopping ends the run. */
bool best_is_out_of_patience(const struct best_state *best, const struct validation_spec *spec);

/* Whether the best checkpoint becomes the model in place of the last weights, once those have been validated. */
bool best_beats_last(const struct best_state *best, const struct validation_spec *spec);
/* Whether there is a best checkpoint and the spec says CHOOSE_BEST, so that it wins however small its lead. */
bool best_is_final(const struct best_state *best, const struct validation_spec *spec);
/* Whether `validation` scores better than the best checkpoint. */
bool best_is_beaten_by(const struct best_state *best, struct validation validation);

/* The figures of the best checkpoint, with BLEU and the task's score if the task has them. */
struct validation best_validation(const struct best_state *best, bool translates, bool has_score);
/* The best checkpoint's value of the metric. */
double best_value(const struct best_state *best);
const char *metric_name(int64_t metric);
/* The score in a line of metrics.jsonl, in the metric's own units; NaN if the line is no validation. */
double metric_score_in_line(int64_t metric, const char *line);
/* A figure with the digits that a checkpoint keeps of it, so that a resumed run and an unbroken one write the same. */
double score_as_saved(double value);
