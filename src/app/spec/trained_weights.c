/* Resolves the options that say which weights are trained. */
#include "app/spec/trained_weights.h"

#include "app/spec/resources.h"
#include "models/formats/bitsandbytes.h"
#include "models/tuning.h"

/* LoRA's alpha, as a multiple of its rank. */
static const double ALPHA_PER_RANK = 2;

/* An adapter that is trained further keeps its rank and its alpha, which its weights were learned for. */
static bool resolve_lora(struct settings *settings, snug_error *error) {
    snug_options *options = &settings->options;
    struct lora *lora = &settings->config.lora;
    const char *name = settings->run_plan.model_name;
    if (lora->rank > 0 && option_default_integer(&options->lora, lora->rank) != lora->rank) {
        return FAIL(error, SNUG_INVALID, "%s is an adapter of rank %d, so leave out --lora.", name, lora->rank);
    }
    if (lora->rank > 0 && option_default_real(&options->lora_alpha, lora->alpha) != lora->alpha) {
        return FAIL(error, SNUG_INVALID, "%s is an adapter with an alpha of %s, so leave out --lora-alpha.", name,
                    format_real(lora->alpha).text);
    }
    if (!options->lora.known) {
        const char *needless = options->lora_alpha.known     ? "alpha"
                               : options->lora_dropout.known ? "dropout"
                               : options->lora_targets.known ? "targets"
                                                             : NULL;
        return !needless || FAIL(error, SNUG_INVALID, "--lora-%s is a setting of LoRA: add --lora 16.", needless);
    }
    lora->rank = (int)options->lora.integer;
    lora->alpha = option_default_real(&options->lora_alpha, ALPHA_PER_RANK * lora->rank);
    /* A run whose run.yml has no lora-dropout has had none, whatever its adapter's configuration says. */
    lora->dropout = option_default_real(&options->lora_dropout, options->resumes ? 0 : lora->dropout);
    return true;
}

static bool resolve_frozen(const struct option *freeze, struct model_config *config, snug_error *error) {
    struct names patterns = {0};
    bool ok = true;
    for (int64_t i = 0; ok && i < freeze->texts.count; i++) {
        ok = names_split(freeze->texts.items[i], &patterns, error);
    }
    for (int64_t i = 0; ok && i < patterns.count; i++) {
        ok = patterns.items[i][0] ? name_patterns_add(&config->tuning.frozen, patterns.items[i], error)
                                  : FAIL(error, SNUG_INVALID, "a pattern is empty.");
        if (!ok) {
            error_prepend(error, "--freeze: ");
        }
    }
    names_free(&patterns);
    return ok;
}

/* Fails with the kinds of modules that the model has. */
static bool refuse_target(struct module_choice *choice, const char *target, snug_error *error) {
    struct names kinds = {0};
    for (int64_t i = 0; i < choice->names.count; i++) {
        choice->is_chosen[i] = true;
    }
    if (module_choice_targets(choice, &kinds, error)) {
        error_set(error, SNUG_INVALID, "--lora-targets: '%.100s' is no layer that can have an adapter. This model has ",
                  target);
        for (int64_t i = 0; i < kinds.count; i++) {
            error_append(error, "%s, ", kinds.items[i]);
        }
        error_append(error, "and " ALL_LINEAR " names all linear layers of the blocks.");
    }
    names_free(&kinds);
    return false;
}

static bool choose_named(struct module_choice *choice, const struct option *option, snug_error *error) {
    struct names targets = {0};
    bool ok = names_split(option->known ? option_text(option) : ALL_LINEAR, &targets, error);
    for (int64_t i = 0; ok && i < targets.count; i++) {
        ok = module_choice_set(choice, targets.items[i], true) || refuse_target(choice, targets.items[i], error);
    }
    ok = ok && (targets.count > 0 || refuse_target(choice, "", error));
    names_free(&targets);
    return ok;
}

static bool is_frozen(const struct model_config *config, const char *module) {
    return name_matches_any(format_label("%s.weight", module).text, &config->tuning.frozen);
}

/* An adapter keeps its targets. --lora-targets may repeat them, as when a run resumes from its own checkpoint. */
static bool check_same_targets(const struct settings *settings, const struct module_choice *choice, snug_error *error) {
    bool is_same = true;
    for (int64_t i = 0; i < choice->names.count; i++) {
        const char *module = choice->names.items[i];
        is_same &= module_is_listed(module, &settings->config.lora.targets)
                       ? choice->is_chosen[i]
                       : !choice->is_chosen[i] || is_frozen(&settings->config, module);
    }
    return is_same || !settings->options.lora_targets.known ||
           FAIL(error, SNUG_INVALID,
                "%s is an adapter on other layers, so leave out --lora-targets. To adapt further layers, merge it with "
                "snug export and fine-tune the merged model.",
                settings->run_plan.model_name);
}

/* A new adapter is put on the named modules that are not frozen. */
static bool set_targets(struct settings *settings, struct module_choice *choice, snug_error *error) {
    struct names *targets = &settings->model.lora_targets;
    for (int64_t i = 0; i < choice->names.count; i++) {
        choice->is_chosen[i] &= !is_frozen(&settings->config, choice->names.items[i]);
    }
    bool ok = module_choice_targets(choice, targets, error) &&
              (targets->count > 0 ||
               FAIL(error, SNUG_INVALID, "--freeze leaves no layer for an adapter. Give it a narrower pattern."));
    settings->config.lora.targets = *targets;
    return ok;
}

static bool resolve_targets(struct settings *settings, snug_error *error) {
    struct module_choice choice;
    bool ok = module_choice_open(&choice, &settings->config, error) &&
              choose_named(&choice, &settings->options.lora_targets, error) &&
              (settings->model.adapter.text[0] ? check_same_targets(settings, &choice, error)
                                               : set_targets(settings, &choice, error));
    module_choice_free(&choice);
    return ok;
}

bool resolve_trained_weights(struct settings *settings, enum model_need need, snug_error *error) {
    const snug_options *options = &settings->options;
    struct model_config *config = &settings->config;
    if (!resolve_lora(settings, error) ||
        !resolve_quantised_tables(&settings->options, &config->types.quantised_tables, error)) {
        return false;
    }
    if (config->lora.rank == 0 && options->model.known && is_quantised_model(settings->model.config_json)) {
        return FAIL(error, SNUG_INVALID,
                    "%s is quantized, so only adapters can be trained on it: add --lora 16. To train all weights, use "
                    "the original model.",
                    settings->run_plan.model_name);
    }
    if (config->lora.rank == 0 && options->quantize.integer != QUANTIZE_NONE) {
        return FAIL(error, SNUG_INVALID,
                    "--quantize is for frozen weights, so it needs adapters to train: add --lora 16.");
    }
    if (config->lora.rank > 0 && !options->model.known && need >= NEED_WEIGHTS) {
        return FAIL(error, SNUG_INVALID,
                    "--lora adapts a trained --model. With an --arch, it can only be planned or timed.");
    }
    if (config->lora.rank > 0 && config->head.output == OUTPUT_TOKENS && config->head.is_new[PART_TOKEN_TRANSFORM]) {
        return FAIL(error, SNUG_INVALID,
                    "%s has no head for masked tokens, and an adapter cannot hold a new one. Leave out --lora.",
                    settings->run_plan.model_name);
    }
    return resolve_frozen(&options->freeze, config, error) &&
           (config->lora.rank == 0 || config->head.output != OUTPUT_LABELS || settings->model.adapter.text[0] ||
            tuning_train_classifier(config, true, error)) &&
           (config->lora.rank == 0 || resolve_targets(settings, error)) &&
           (!options->freeze.known || tuning_check_frozen(config, error)) &&
           (!options->model.known || tuning_add_needed_rows(config, error));
}
