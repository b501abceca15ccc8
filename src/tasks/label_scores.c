/* Tallies a classifier's hits for each label, and its mistakes. */
#include "tasks/label_scores.h"

#include "base/memory.h"
#include "compiler/ir/output_loss.h"
#include "models/config_labels.h"

enum { MAX_MISTAKES = 20 };
/* The objective's counts are [labels + 1, TALLIES]. The last row is for the labels that the model lacks. */
enum { TALLY_TRUE, TALLY_PREDICTED, TALLY_HITS, TALLIES };
/* For a number, MEAN_SCORE is the product of the prediction and the truth. */
enum { MEAN_PREDICTED = OWN_MEANS, MEAN_TRUE, MEAN_ABSOLUTE_ERROR };

#define UNKNOWN_NAME "(not trained on)"

int32_t label_predicted(const float *logits, int64_t count, double *probability) {
    int32_t best = 0;
    for (int32_t i = 1; i < count; i++) {
        best = logits[i] > logits[best] ? i : best;
    }
    *probability = exp(logits[best] - log_sum_exp(logits, count));
    return best;
}

static void count_label(struct objective *objective, int64_t label, bool is_true, bool is_predicted) {
    int64_t *tallies = objective->counts + min64(label, objective->columns) * TALLIES;
    tallies[TALLY_TRUE] += is_true;
    tallies[TALLY_PREDICTED] += is_predicted;
    tallies[TALLY_HITS] += is_true && is_predicted;
}

static json_t *member_of(json_t *object, const char *key, json_t *(*create)(void)) {
    return json_object_get(object, key) || json_object_set_new(object, key, create()) == 0
               ? json_object_get(object, key)
               : NULL;
}

static bool note_mistake(json_t *mistakes, struct id_span excerpt, const char *label, const char *predicted,
                         double probability, snug_error *error) {
    char text[MAX_EXCERPT_BYTES + 1] = "";
    size_t place = json_array_size(mistakes);
    while (place > 0 &&
           json_number_value(json_object_get(json_array_get(mistakes, place - 1), "score")) < probability) {
        place--;
    }
    for (int64_t i = 0; i < excerpt.count; i++) {
        text[i] = (char)excerpt.ids[i];
    }
    bool ok = place == MAX_MISTAKES || !isfinite(probability) ||
              json_array_insert_new(mistakes, place,
                                    json_pack("{so ss ss sf}", "text", json_lossy_string(text), "label", label,
                                              "predicted", predicted, "score", probability)) == 0 ||
              FAIL_NO_MEMORY(error);
    json_array_remove(mistakes, MAX_MISTAKES);
    return ok;
}

static bool add_single(struct objective *objective, const struct bundle *bundle, const float *logits,
                       snug_error *error) {
    const int32_t label = bundle->labels.count > 0 ? label_of_model(objective, bundle->labels.ids[0]) : UNKNOWN_LABEL;
    double probability = 0;
    const int32_t predicted = label_predicted(logits, objective->columns, &probability);
    if (label != UNKNOWN_LABEL) {
        mean_add(&objective->means[MEAN_LOSS], log_sum_exp(logits, objective->columns) - logits[label]);
    }
    mean_add(&objective->means[MEAN_SCORE], label == predicted);
    count_label(objective, label, true, label == predicted);
    count_label(objective, predicted, false, label != predicted);
    if (!objective->details) {
        return true;
    }
    struct label fallbacks[2];
    const char *true_name =
        label == UNKNOWN_LABEL ? UNKNOWN_NAME : label_name(objective->config_json, label, &fallbacks[0]);
    const char *predicted_name = label_name(objective->config_json, predicted, &fallbacks[1]);
    json_t *row = member_of(member_of(objective->details, "confusion", json_object), true_name, json_object);
    json_t *mistakes = member_of(objective->details, "mistakes", json_array);
    return json_put(row, predicted_name, json_integer(json_integer_value(json_object_get(row, predicted_name)) + 1),
                    error) &&
           (label == predicted ||
            note_mistake(mistakes, bundle->excerpt, true_name, predicted_name, probability, error));
}

/* `truth` is scratch space for a row. */
static void add_multiple(struct objective *objective, const struct bundle *bundle, const float *logits, float *truth) {
    bool is_right = true;
    memset(truth, 0, (size_t)objective->columns * sizeof *truth);
    for (int64_t i = 0; i < bundle->labels.count; i++) {
        const int32_t label = label_of_model(objective, bundle->labels.ids[i]);
        if (label == UNKNOWN_LABEL) {
            count_label(objective, label, true, false);
            is_right = false;
        } else {
            truth[label] = 1;
        }
    }
    for (int64_t i = 0; i < objective->columns; i++) {
        count_label(objective, i, truth[i] > 0, logits[i] > 0);
        is_right &= (truth[i] > 0) == (logits[i] > 0);
    }
    mean_add(&objective->means[MEAN_LOSS], output_loss(LOSS_BINARY, logits, truth, objective->columns, 0, NULL));
    mean_add(&objective->means[MEAN_SCORE], is_right);
}

static void add_number(struct mean *means, double predicted, double truth) {
    mean_add(&means[MEAN_LOSS], (predicted - truth) * (predicted - truth));
    mean_add(&means[MEAN_SCORE], predicted * truth);
    mean_add(&means[MEAN_PREDICTED], predicted);
    mean_add(&means[MEAN_TRUE], truth);
    mean_add(&means[MEAN_ABSOLUTE_ERROR], fabs(predicted - truth));
}

bool label_scores_add(struct objective *objective, snug_error *error) {
    const enum problem_type problem = objective->config->head.problem;
    bool ok = objective->counts ||
              (objective->counts = memory_allocate((objective->columns + 1) * TALLIES, sizeof(int64_t), error));
    for (int64_t i = 0; ok && i < objective->count; i++) {
        const struct bundle bundle = objective_bundle(objective, i);
        const float *logits = objective_row(objective, objective->outputs, i, 0);
        float *wanted = objective_row(objective, objective->gradients, i, 0);
        if (problem == PROBLEM_REGRESSION) {
            add_number(objective->means, *logits, *wanted);
        } else if (problem == PROBLEM_MULTI_LABEL) {
            add_multiple(objective, &bundle, logits, wanted);
        } else {
            ok = add_single(objective, &bundle, logits, error);
        }
    }
    return ok;
}

static bool conclude_numbers(const struct mean *means, struct figures *figures, snug_error *error) {
    const double spreads = sqrt(mean_variance(means[MEAN_PREDICTED]) * mean_variance(means[MEAN_TRUE]));
    const double covariance = mean_of(means[MEAN_SCORE]) - mean_of(means[MEAN_PREDICTED]) * mean_of(means[MEAN_TRUE]);
    const double absolute = mean_of(means[MEAN_ABSOLUTE_ERROR]);
    const double guessing = sqrt(mean_variance(means[MEAN_TRUE]));
    figures->score = spreads > 0 ? fmax(-1, fmin(covariance / spreads, 1)) : 0;
    figures->score_error = (1 - figures->score * figures->score) / sqrt((double)means[MEAN_TRUE].count);
    figures->text = path_format("correlation %.4f  MAE %.4g  RMSE %.4g  (always the mean: RMSE %.4g)", figures->score,
                                absolute, sqrt(figures->loss), guessing);
    return figure_put(figures, "pearson", figures->score, error) && figure_put(figures, "mae", absolute, error) &&
           figure_put(figures, "rmse", sqrt(figures->loss), error) && figure_put(figures, "mean_rmse", guessing, error);
}

static double f1_of(const int64_t *tallies) {
    return 2 * (double)tallies[TALLY_HITS] / (double)max64(tallies[TALLY_TRUE] + tallies[TALLY_PREDICTED], 1);
}

/* The macro F1 is the mean over the labels that are true or predicted for any record. */
bool label_scores_conclude(const struct objective *objective, struct figures *figures, snug_error *error) {
    const enum problem_type problem = objective->config->head.problem;
    if (problem == PROBLEM_REGRESSION) {
        return conclude_numbers(objective->means, figures, error);
    }
    const double accuracy = figures->score;
    const int64_t records = objective->means[MEAN_SCORE].count;
    struct mean macro = {0};
    int64_t totals[TALLIES] = {0};
    int64_t largest = 0;
    int64_t true_labels = 0;
    for (int64_t label = 0; objective->counts && label <= objective->columns; label++) {
        const int64_t *tallies = objective->counts + label * TALLIES;
        if (tallies[TALLY_TRUE] + tallies[TALLY_PREDICTED] > 0) {
            mean_add(&macro, f1_of(tallies));
        }
        for (int i = 0; i < TALLIES; i++) {
            totals[i] += tallies[i];
        }
        largest = max64(largest, label < objective->columns ? tallies[TALLY_TRUE] : 0);
        true_labels += tallies[TALLY_TRUE] > 0;
    }
    bool ok =
        figure_put(figures, "accuracy", accuracy, error) && figure_put(figures, "macro_f1", mean_of(macro), error);
    if (problem == PROBLEM_MULTI_LABEL) {
        figures->score = f1_of(totals);
        figures->text = path_format("micro F1 %.2f%%  macro F1 %.2f%%  all labels right %.2f%%", 100 * figures->score,
                                    100 * mean_of(macro), 100 * accuracy);
        return ok && figure_put(figures, "micro_f1", figures->score, error);
    }
    const double majority = (double)largest / (double)records;
    const double majority_f1 = f1_of((int64_t[]){largest, records, largest}) / (double)true_labels;
    figures->text = path_format("accuracy %.2f%%  macro F1 %.2f%%  (the majority class: %.2f%% and %.2f%%)",
                                100 * accuracy, 100 * mean_of(macro), 100 * majority, 100 * majority_f1);
    return ok && figure_put(figures, "majority_accuracy", majority, error) &&
           figure_put(figures, "majority_macro_f1", majority_f1, error);
}
