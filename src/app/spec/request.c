/* The defaults that shape an update, and so must be known before it is planned. */
#include "app/spec/request.h"

#include "app/spec/decoding.h"
#include "app/spec/optimizer.h"
#include "app/spec/resources.h"
#include "data/store/prepare.h"
#include "data/tokenizer/config.h"
#include "infer/translator.h"
#include "runtime/devices.h"

static const double DEFAULT_DPO_BETA = 0.1;

/* --dropout sets all of the model's dropout rates. If it is not given and those rates are all equal, the option takes
 * their value, so that run.yml records it. */
static void resolve_dropout(snug_options *options, struct model_config *config) {
    struct option *dropout = &options->dropout;
    option_default_real(&options->dropout_after,
                        options->arch.known && !dropout->known && config->residual_dropout > 0);
    if (dropout->known) {
        config->embedding_dropout = dropout->real;
        config->attention_dropout = dropout->real;
        config->residual_dropout = dropout->real;
        config->ffn_dropout = dropout->real;
        config->head.dropout = dropout->real;
    } else if (config->embedding_dropout == config->residual_dropout &&
               config->attention_dropout == config->residual_dropout &&
               (!config->head.has_own_dropout || config->head.dropout == config->residual_dropout) &&
               (!config->family->has_encoder || config->ffn_dropout == config->residual_dropout)) {
        option_default_real(dropout, config->residual_dropout);
    }
}

/* A run keeps the text of tokenizer_config.json for the models that it saves. Gemma's has over a megabyte. */
static int64_t tokenizer_config_bytes(const struct vocab_spec *vocab) {
    struct file_stamp stamp = {0};
    snug_error missing;
    bool exists = vocab->tokenizer.text[0] &&
                  path_stamp(path_beside(vocab->tokenizer.text, TOKENIZER_CONFIG_NAME).text, &stamp, &missing);
    return exists ? stamp.size : 0;
}

static bool make_request(struct settings *settings, struct optimizer optimizer, snug_error *error) {
    snug_options *options = &settings->options;
    const struct task *task = settings->task;
    struct plan_request *request = &settings->run_plan.request;
    struct batch_size batch = {options->batch_tokens.integer, options->batch_examples.integer};
    const struct example_recipe recipe = settings_example_recipe(settings);
    int64_t context = options->context.integer;
    if (batch.tokens && batch.tokens < context && task->batches_whole_contexts) {
        return FAIL(error, SNUG_INVALID,
                    "--batch-tokens %s is less than one sequence of --context %s. Raise it, or shorten the context. To "
                    "save memory, set --memory instead.",
                    format_count(batch.tokens).text, format_count(context).text);
    }
    if (task->translates) {
        resolve_search_defaults(options, &settings->config);
    }
    *request = (struct plan_request){
        .purpose = PLAN_TRAIN,
        .model = model_source(&settings->config),
        .context = (int)context,
        .beam = task->translates ? (int)options->beam.integer : 0,
        .label_smoothing =
            (float)option_default_real(&options->label_smoothing, settings->config.family->defaults.label_smoothing),
        .optimizer = optimizer,
        .host_bytes = WEIGHTS_STAGING_BYTES + tokenizer_config_bytes(&settings->vocab) +
                      (task->translates ? translator_host_bytes(&settings->config) : 0),
        .preparation_bytes = store_building_bytes(&recipe),
    };
    struct plan_request with_adamw = *request;
    with_adamw.optimizer.kind = OPTIMIZER_ADAMW;
    task->plan_batch(&(struct batch_size){options->batch_tokens.given * batch.tokens, batch.examples},
                     &settings->config, !options_pretrain(options), &with_adamw);
    task->plan_batch(&batch, &settings->config, !options_pretrain(options), request);
    option_default_integer(batch.tokens ? &options->batch_tokens : &options->batch_examples,
                           batch.tokens ? batch.tokens : batch.examples);
    settings->run_plan.has_muon_batch = optimizer.kind == OPTIMIZER_MUON && request->tokens != with_adamw.tokens;
    settings->run_plan.has_stated_memory = options->memory.known;
    settings->run_plan.batch_examples = batch.examples;
    return true;
}

bool resolve_plan(struct settings *settings, snug_error *error) {
    snug_options *options = &settings->options;
    struct optimizer optimizer;
    const struct task_defaults *defaults = &settings->task->defaults;
    if (defaults->has_no_dropout) {
        option_default_real(&options->dropout, 0);
    }
    if (settings->task->has_reference) {
        option_default_real(&options->dpo_beta, DEFAULT_DPO_BETA);
    }
    resolve_dropout(options, &settings->config);
    struct resource_spec resources = resolve_resources(options);
    resources.int8_rule = resolve_int8_rule(options, &settings->config, settings->chosen_precision.text);
    struct model_config with_lora = settings->config;
    with_lora.lora.rank = 1;
    resources.lora_int8_rule = resolve_int8_rule(options, &with_lora, settings->chosen_precision.text);
    return resolve_optimizer(options, &settings->config, defaults->rate_factor > 0 ? defaults->rate_factor : 1,
                             &optimizer, error) &&
           make_request(settings, optimizer, error) &&
           plan_within(&settings->run_plan, &resources, settings->observer, error);
}
