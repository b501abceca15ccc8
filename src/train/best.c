/* Compares validation results, for choosing the best checkpoint and for early stopping. */
#include "train/best.h"

#include "base/checksum.h"

static const double SCORE_UNITS = 1e9;
static const double MAX_VALUE = 1e6;

static const struct {
    const char *name;
    const char *field; /* in a line of metrics.jsonl */
    double sign;       /* turns the metric into a score, of which higher is better */
} metrics[METRIC_COUNT] = {[METRIC_LOSS] = {"loss", "\"loss\":", -1},
                           [METRIC_BLEU] = {"BLEU", "\"bleu\":", 1},
                           [METRIC_CHRF] = {"chrF", "\"chrf\":", 1},
                           [METRIC_SCORE] = {"its score", "\"score\":", 1}};

static int64_t in_units(double value) {
    return isnan(value) ? 0 : llround(fmax(-MAX_VALUE, fmin(value, MAX_VALUE)) * SCORE_UNITS);
}

double score_as_saved(double value) {
    return fabs(value) < MAX_VALUE ? (double)in_units(value) / SCORE_UNITS : value;
}

static int64_t score_of(int64_t metric, struct validation validation) {
    return in_units(validation_has_failed(validation) ? -INFINITY
                    : metric == METRIC_LOSS           ? -fmin(validation.loss, INFINITY) /* NaN is the worst */
                    : metric == METRIC_SCORE          ? validation.score
                    : metric == METRIC_BLEU           ? validation.bleu
                                                      : validation.chrf);
}

void best_consider(struct best_state *best, int64_t step, struct validation validation) {
    int64_t score = score_of(best->metric, validation);
    /* BLEU stays at 0 early in a run, so the loss breaks ties. */
    bool wins_tie = score == best->score && in_units(validation.loss) < best->loss;
    if (!validation_has_failed(validation) && (best->step == 0 || score > best->score || wins_tie)) {
        best->step = best->steps[best->metric] = step;
        best->score = score;
        best->score_error = in_units(best->metric == METRIC_LOSS    ? validation.loss_error
                                     : best->metric == METRIC_SCORE ? validation.score_error
                                                                    : validation.bleu_error);
        best->loss = in_units(validation.loss);
        best->bleu = in_units(validation.bleu);
        best->task_score = in_units(validation.score);
    }
}

bool best_awaits_validation(const struct best_state *best, int64_t step) {
    return best->metric != METRIC_NONE && best->last_step != step;
}

void best_record(struct best_state *best, const struct validation_spec *spec, int64_t step,
                 struct validation validation) {
    int64_t min_improvement = llround(spec->min_improvement * SCORE_UNITS);
    bool is_first = best->last_step == 0;
    best->last_step = step;
    best->last_score = score_of(best->metric, validation);
    best->validations_since++;
    best_consider(best, step, validation);
    if (is_first || best->last_score > best->score_to_beat + min_improvement) {
        best->score_to_beat = best->last_score;
        best->validations_since = 0;
    }
}

bool best_is_out_of_patience(const struct best_state *best, const struct validation_spec *spec) {
    return spec->patience > 0 && best->validations_since >= spec->patience;
}

int64_t best_basis(const struct validation_spec *spec, int64_t targets) {
    const int64_t facts[] = {spec->metric, targets, spec->search.beam, in_units(spec->search.length_penalty),
                             spec->search.bleu_tokenization};
    return (int64_t)(hash_bytes(facts, sizeof facts) >> 32);
}

/* By default the best checkpoint must lead by more than its standard error, since the last weights saw more data. */
bool best_beats_last(const struct best_state *best, const struct validation_spec *spec) {
    return best->metric != METRIC_NONE && best->step > 0 && spec->choice != CHOOSE_LAST &&
           (spec->choice == CHOOSE_BEST ||
            (best->step != best->last_step && best->last_score < best->score - best->score_error));
}

bool best_is_final(const struct best_state *best, const struct validation_spec *spec) {
    return best->step > 0 && spec->choice == CHOOSE_BEST;
}

bool best_is_beaten_by(const struct best_state *best, struct validation validation) {
    return score_of(best->metric, validation) > best->score;
}

struct validation best_validation(const struct best_state *best, bool translates, bool has_score) {
    return (struct validation){.loss = best->loss < in_units(MAX_VALUE) ? (double)best->loss / SCORE_UNITS : NAN,
                               .bleu = translates ? (double)best->bleu / SCORE_UNITS : NAN,
                               .chrf = NAN,
                               .score = has_score ? (double)best->task_score / SCORE_UNITS : NAN};
}

double best_value(const struct best_state *best) {
    return metrics[best->metric].sign * (double)best->score / SCORE_UNITS;
}

const char *metric_name(int64_t metric) {
    return metrics[metric].name;
}

double metric_score_in_line(int64_t metric, const char *line) {
    return METRICS_IS_EVENT(line, "eval") ? metrics[metric].sign * metrics_number_after(line, metrics[metric].field)
                                          : NAN;
}
