/* A new model is trained with Muon and the settings that bench/sweep.py found for it, and any other with AdamW. */
#include "app/spec/optimizer.h"

#include "app/spec/learning_rate.h"
#include "compiler/planner/speed.h"
#include "models/family.h"

/* The words of --optimizer are `auto`, and then the optimizers in the order of `enum optimizer_kind`. */
enum { CHOICE_AUTO, FIRST_CHOICE };

/* For the embeddings, the output layer, norms and biases of a new model, which Muon leaves to AdamW. Most rows of a
 * token table get a gradient only now and then, so they want larger steps and a longer memory of the variance. */
static const double ADAMW_RATE_FACTOR = 3;
static const double BETA2_BESIDE_MUON = 0.99;

static const double USUAL_BETA1 = 0.9;
/* An adapter starts at zero and its gradient turns quickly, so it gains by a shorter memory. */
static const double ADAPTER_BETA1 = 0.8;

static const double USUAL_WEIGHT_DECAY = 0.1;
static const double MAX_WEIGHT_DECAY = 10;
/* Weight decay makes a weight an average of the last 1 / (rate x decay) updates (Wang and Aitchison, 2024). If that is
 * less than an epoch, the model forgets an example before it meets it again, and so cannot memorise it. */
static const double EPOCHS_REMEMBERED = 0.7;
static const double MIN_UPDATES_REMEMBERED = 25;

enum optimizer_kind choose_optimizer(snug_options *options) {
    /* A rate or a beta with no optimizer comes from a recipe for AdamW. */
    bool is_for_adamw = options->learning_rate.known || options->beta1.known || options->beta2.known;
    if (options->optimizer.integer == CHOICE_AUTO) {
        options->optimizer.integer =
            FIRST_CHOICE + (options_pretrain(options) && !is_for_adamw ? OPTIMIZER_MUON : OPTIMIZER_ADAMW);
    }
    return (enum optimizer_kind)(options->optimizer.integer - FIRST_CHOICE);
}

static double default_beta1(enum optimizer_kind kind, const struct model_config *config) {
    return kind == OPTIMIZER_SGD ? 0 : kind != OPTIMIZER_MUON && config->lora.rank > 0 ? ADAPTER_BETA1 : USUAL_BETA1;
}

bool resolve_optimizer(snug_options *options, struct model_config *config, double rate_factor,
                       struct optimizer *optimizer, snug_error *error) {
    enum optimizer_kind kind = choose_optimizer(options);
    bool is_sgd = kind == OPTIMIZER_SGD;
    bool pretrains_with_muon = kind == OPTIMIZER_MUON && options_pretrain(options);
    config->inits_for_muon = pretrains_with_muon;
    option_default_real(&options->learning_rate, default_learning_rate(config, kind, options->arch.known, rate_factor));
    if (!pretrains_with_muon) {
        option_default_real(&options->weight_decay, is_sgd ? 0 : USUAL_WEIGHT_DECAY);
    }
    option_default_real(&options->beta2, pretrains_with_muon ? BETA2_BESIDE_MUON : config->family->defaults.beta2);
    *optimizer = (struct optimizer){kind, option_default_real(&options->beta1, default_beta1(kind, config)) > 0};
    /* A model that multiplies its embeddings by a constant multiplies their steps by it too. */
    bool scales_embedding = config->family->layout.scales_embedding || config->embedding_scale > 0;
    double factor = option_default_real(&options->adamw_rate_factor,
                                        pretrains_with_muon && !scales_embedding ? ADAMW_RATE_FACTOR : 1);
    return kind == OPTIMIZER_MUON || factor == 1 ||
           FAIL(error, SNUG_INVALID, "--adamw-rate-factor is a setting of Muon: add --optimizer muon.");
}

void resolve_weight_decay(snug_options *options, int64_t updates_per_epoch) {
    double remembered = fmax(EPOCHS_REMEMBERED * (double)updates_per_epoch, MIN_UPDATES_REMEMBERED);
    double decay = fmin(1 / (options->learning_rate.real * remembered), MAX_WEIGHT_DECAY);
    option_default_real(&options->weight_decay, to_two_digits(fmax(decay, USUAL_WEIGHT_DECAY)));
}

struct optimizer_spec resolve_optimizer_spec(const snug_options *options) {
    return (struct optimizer_spec){.learning_rate = options->learning_rate.real,
                                   .adamw_rate_factor = options->adamw_rate_factor.real,
                                   .beta1 = options->beta1.real,
                                   .beta2 = options->beta2.real,
                                   .weight_decay = options->weight_decay.real,
                                   .clip = options->clip.real,
                                   .dropout_after = options->dropout_after.real,
                                   .seed = options->seed.integer};
}
