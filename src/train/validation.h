/* Validates a run's current weights. A validation can be stopped between micro-batches, and then changes nothing. */
#pragma once

#include "infer/inference.h"
#include "tasks/task.h"
#include "train/metrics.h"
#include "train/spec.h"

/* What a validation needs. The pointers are borrowed. */
struct validator {
    const struct validation_spec *spec;
    const struct task *task;
    const struct store *store;
    struct model_view model; /* the model; its tokenizers are loaded only if the task translates */
    const struct run_folder *folder;
    struct objective *objective;
    int64_t targets;          /* target tokens to validate on: the spec's, or fewer to keep a deadline */
    bool has_validated;       /* the run has validated before, and has warned about the data then */
    bool input_failed;        /* the last validation failed because its data could not be read */
    struct path figures_text; /* the task's own figures in the last validation */
    struct buffer
        sets_text; /* a line for each corpus of the last validation, if there are several; the owner frees it */
};

/* Runs one validation, and adds its figures to `json`. Translations are saved as predictions/NAME.txt, and a
 * classifier's confusion matrix and mistakes as predictions/NAME.json. Several corpora are scored apart, and the result
 * is the mean of their scores, weighted as they are in training. */
MUST_CHECK bool validator_run(struct validator *validator, const char *name, struct validation *result, json_t *json,
                              snug_error *error);

/* Adds all validation bundles to the objective's tally. */
MUST_CHECK bool validator_score_bundles(struct validator *validator, snug_error *error);
/* Such as "validation loss 2.1000  perplexity 8.1662", followed by BLEU, chrF and the overlap if there are any, and by
 * the scores of the corpora in the last validation. */
struct path validation_text(const struct validator *validator, struct validation validation);

/* If the user named validation files, each score is reported with the overlap: the share of the validation data that is
 * also in the training data. These two functions give it as text and as a field of `json`, or do nothing if it was not
 * measured. */
struct label validation_overlap_text(const struct validator *validator);
MUST_CHECK bool validation_put_overlap(const struct validator *validator, json_t *json, snug_error *error);
