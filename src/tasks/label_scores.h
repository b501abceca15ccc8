/* Scores a classifier's outputs against the labels, as scikit-learn does. These are the `score_batch` and the
 * `conclude` of the task. The score is the accuracy for one label, the micro F1 for several, and Pearson's correlation
 * for a number.
 *
 * For one label, the objective's `details` gain "confusion", which maps each true label to the counts of the predicted
 * ones. They also gain "mistakes", the most confident first, each with a "text", a "label", what was "predicted" and
 * that prediction's "score". */
#pragma once

#include "data/store/labels.h"
#include "tasks/objective.h"

MUST_CHECK bool label_scores_add(struct objective *objective, snug_error *error);
MUST_CHECK bool label_scores_conclude(const struct objective *objective, struct figures *figures, snug_error *error);

/* The model's number for a label of a bundle. */
static inline int32_t label_of_model(const struct objective *objective, int32_t label) {
    return label < objective->label_map.count ? objective->label_map.ids[label] : label;
}

/* The label with the highest logit, and its probability. */
int32_t label_predicted(const float *logits, int64_t count, double *probability);
