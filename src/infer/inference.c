/* Loads a trained model for inference: plans it for a device, and reads its tokenizer and its weights. */
#include "infer/inference.h"

#include "base/memory.h"
#include "data/template/writer.h"
#include "data/tokenizer/encoder_pool.h"
#include "data/tokenizer/languages.h"
#include "infer/translator.h"
#include "os/system.h"
#include "runtime/check/check.h"
#include "runtime/devices.h"

enum { TYPICAL_POOLED_TOKENS = 32 };

bool check_context_fits(int64_t context, const struct model_config *config, const char *model, snug_error *error) {
    return context <= config->positions || config->family->takes_any_length ||
           FAIL(error, SNUG_INVALID, "--context %s is more than the %s positions that %s has.",
                format_count(context).text, format_count(config->positions).text, model);
}

bool check_vocabulary_fits(int64_t tokens, const struct model_config *config, const char *tokenizer,
                           snug_error *error) {
    return tokens <= config->vocabulary ||
           FAIL(error, SNUG_INVALID, "%s has %s tokens, but the model has only %s embedding rows (--vocab-size).",
                tokenizer, format_count(tokens).text, format_count(config->vocabulary).text);
}

bool bind_tokenizers(struct model_config *config, const struct tokenizers *tokenizers, const char *path,
                     snug_error *error) {
    const struct tokenizer *source = &tokenizers->separate_source;
    if (source->token_count != config->source_vocabulary ||
        (source->token_count > 0 && tokenizers->target.token_count != config->vocabulary)) {
        return config->source_vocabulary == 0
                   ? FAIL(error, SNUG_INVALID, "the model has one vocabulary, and the tokenizer has two.")
                   : FAIL(error, SNUG_INVALID,
                          "%s does not have the model's two vocabularies. It needs its own %s and %s beside it.", path,
                          tokenizer_file_names[LANGUAGE_SOURCE], tokenizer_file_names[LANGUAGE_TARGET]);
    }
    if (config->family->has_encoder && tokenizers->target.eos_token < 0) {
        return FAIL(error, SNUG_INVALID, "%s has no end token, without which a translation could not end.", path);
    }
    config->joined = (struct joined_vocabulary){tokenizers->union_count, tokenizers->source_ids, source->unknown_token};
    return check_vocabulary_fits(tokenizers->target.token_count, config, path, error);
}

bool bind_languages(struct model_config *config, struct tokenizers *tokenizers, snug_error *error) {
    const char **codes[LANGUAGES] = {&config->input.source_language, &config->input.target_language};
    const struct language_choice choice = {{*codes[0], *codes[1]}, config->family->starts_targets};
    if (config->family->has_encoder && !tokenizers_choose_languages(tokenizers, &choice, error)) {
        return false;
    }
    for (enum language side = 0; side < LANGUAGES; side++) {
        *codes[side] = tokenizers->languages[side] ? tokenizers->codes[side].text : *codes[side];
    }
    if (tokenizers->languages[LANGUAGE_SOURCE]) {
        config->rules.first_token = tokenizers->first_target;
        config->start_token = tokenizers->decoder_start ? tokenizers->decoder_start - 1 : config->start_token;
    }
    return true;
}

bool loaded_model_open(struct loaded_model *model, const char *name, const char *tokenizer,
                       const snug_observer *observer, snug_error *error) {
    *model = (struct loaded_model){.run_plan.model_name = name};
    if (!trained_model_open(&model->files, name, NEED_WEIGHTS, &model->config, observer, error)) {
        return false;
    }
    model->tokenizer_path = trained_model_tokenizer(&model->files);
    return generation_config_read(&model->generation, &model->files, &model->config, error) &&
           (!tokenizer ||
            tokenizer_locate(tokenizer, &model->tokenizer_path, &model->files.has_used_network, observer, error));
}

/* The host memory for reading and tokenizing text, and for choosing tokens. */
static int64_t working_bytes(const struct model_config *config, const struct inference_spec *spec) {
    int64_t readers = spec->resources.purpose == PLAN_DECODE ? 1 : 2;
    return spec->beam > 0 ? readers * READER_BYTES + translator_host_bytes(config)
                          : READER_BYTES + ENCODING_BYTES_PER_THREAD + 4 * FLOAT_BYTES * config->vocabulary +
                                tokenizer_kept_bytes(config->vocabulary);
}

static bool plan(struct loaded_model *model, const struct inference_spec *spec, const snug_observer *observer,
                 snug_error *error) {
    const struct model_config *config = &model->config;
    const struct resource_spec *resources = &spec->resources;
    struct run_plan *run_plan = &model->run_plan;
    bool has_encoder = config->family->has_encoder;
    int64_t context = spec->context ? spec->context : model_default_context(config);
    if (!check_context_fits(context, config, run_plan->model_name, error) ||
        !device_choose(&run_plan->device, resources, observer, error)) {
        return false;
    }
    /* A small --context limits the sources. Their translations may be longer, and must not be cut off. */
    context = has_encoder ? clamp64(config->positions, context, search_translation_limit(context)) : context;
    run_plan->device.reserve_bytes += model->files.has_used_network ? HTTP_LASTING_BYTES : 0;
    int64_t forced = forced_sequences(resources, context);
    int64_t sequences = forced ? forced : max64(1, run_plan->device.best_micro_batch_tokens / context);
    run_plan->request = (struct plan_request){
        .purpose = resources->purpose,
        .model = model_source(config),
        .context = (int)context,
        .sequences = resources->purpose == PLAN_DECODE && !(spec->beam > 0 && has_encoder) ? 1 : sequences,
        .beam = spec->beam,
        .masks_loss = spec->answers || (spec->task && spec->task->rewrite),
        .host_bytes =
            WEIGHTS_STAGING_BYTES + working_bytes(config, spec) + (spec->answers ? example_writer_bytes(context) : 0) +
            (spec->task ? objective_bytes(spec->task, config, context, 1) + example_writer_bytes(context) : 0),
        .typical_length = model_outputs(config) > 0 ? (int)min64(context, TYPICAL_POOLED_TOKENS) : 0,
        .preparation_bytes = tokenizer_loading_bytes(config->vocabulary + config->source_vocabulary),
    };
    return plan_within(run_plan, resources, observer, error) && run_plan_require_fit(run_plan, error);
}

bool loaded_model_load(struct loaded_model *model, const struct inference_spec *spec, const snug_observer *observer,
                       snug_error *error) {
    struct model_config *config = &model->config;
    struct run_plan *run_plan = &model->run_plan;
    const char *tokenizer = model->tokenizer_path.text;
    const struct chat_choice choice = {.tokenizer = tokenizer,
                                       .name_or_path = spec->chat_template,
                                       .arguments = spec->template_args,
                                       .is_chat = spec->is_chat};
    if ((spec->answers && !chat_sources_read(&model->chat, &choice, error)) || !plan(model, spec, observer, error) ||
        !tokenizers_load(&model->tokenizers, tokenizer, error) ||
        !bind_tokenizers(config, &model->tokenizers, tokenizer, error) ||
        !bind_languages(config, &model->tokenizers, error) ||
        !generation_config_choose_eos(&model->generation, config, tokenizer, &model->tokenizers.target, error) ||
        !generation_config_bind(&model->generation, &model->tokenizers.target, config, error) ||
        (spec->answers &&
         (!chat_layout_open(&model->layout, &model->chat, &model->tokenizers.target, local_seconds(), error) ||
          !end_tokens_add(&config->ends, model->layout.eos_token, error)))) {
        return false;
    }
    memory_trim();
    model->task = spec->task;
    model->view = (struct model_view){&model->engine.feed, &run_plan->request, config, &model->tokenizers,
                                      spec->answers ? &model->layout : NULL};
    return check_first_use(&run_plan->device, &run_plan->plan.program, run_plan->request.precision, observer, error) &&
           engine_open(&model->engine, &run_plan->plan, &run_plan->device, observer, error) &&
           trained_model_load(&model->files, &model->engine.executor.values, config, 0, observer, error);
}

void loaded_model_close(struct loaded_model *model) {
    engine_close(&model->engine);
    run_plan_free(&model->run_plan);
    chat_layout_close(&model->layout);
    chat_sources_free(&model->chat);
    tokenizers_free(&model->tokenizers);
    generation_config_free(&model->generation);
    trained_model_free(&model->files);
}

struct objective loaded_model_objective(struct loaded_model *model, const snug_observer *observer) {
    return (struct objective){.task = model->task,
                              .config = &model->config,
                              .config_json = model->files.config_json,
                              .feed = &model->engine.feed,
                              .observer = observer,
                              .context = model->run_plan.request.context};
}
