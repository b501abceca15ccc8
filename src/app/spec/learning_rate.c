/* The rules for the default learning rate. Each falls with the width, up to a limit that was measured
 * on small models. */
#include "app/spec/learning_rate.h"

#include "compiler/planner/speed.h"
#include "models/family.h"

#include <math.h>

static const double MAX_PRETRAINING_RATE = 0.004;
static const double MAX_FINE_TUNING_RATE = 1e-4;
static const double MAX_ADAPTER_RATE = 0.002;
static const double FINE_TUNING_RATE_TIMES_WIDTH = 0.08;
static const double ADAPTER_RATE_TIMES_WIDTH = 0.8; /* at an alpha of USUAL_ALPHA */
static const double USUAL_ALPHA = 32;
static const double MIN_MUON_WIDTH = 64;
static const double SGD_RATE_FACTOR = 100;
/* For a new model. Muon's step is scaled by the root of the width, so this keeps its spectral norm the same. */
static const double MUON_RATE_TIMES_ROOT_WIDTH = 0.07;

/* At a given alpha, the best rate hardly depends on the rank. Adam moves both of an adapter's matrices by the rate, and
 * their product is multiplied by alpha, so the rate falls with the root of alpha. */
static double adapter_rate(const struct model_config *config, double factor) {
    double alpha = (double)lora_scale(&config->lora) * config->lora.rank; /* rsLoRA's counts for more */
    return fmin(factor * ADAPTER_RATE_TIMES_WIDTH / config->width * sqrt(USUAL_ALPHA / alpha), MAX_ADAPTER_RATE);
}

double default_learning_rate(const struct model_config *config, enum optimizer_kind optimizer, bool is_new,
                             double factor) {
    if (is_new && optimizer == OPTIMIZER_MUON) {
        return to_two_digits(MUON_RATE_TIMES_ROOT_WIDTH / sqrt(fmax(config->width, MIN_MUON_WIDTH)));
    }
    double rate = is_new ? fmin(config->family->defaults.rate_times_width / config->width, MAX_PRETRAINING_RATE)
                  : config->lora.rank > 0
                      ? adapter_rate(config, factor)
                      : fmin(factor * FINE_TUNING_RATE_TIMES_WIDTH / config->width, MAX_FINE_TUNING_RATE);
    return to_two_digits((optimizer == OPTIMIZER_SGD ? SGD_RATE_FACTOR : 1) * rate);
}
