/* Applies the options for sizes to a model's configuration, and records the sizes that they leave open. */
#include "app/spec/shape.h"

#include "app/spec/input_format.h"
#include "app/spec/vocabulary.h"
#include "infer/inference.h"
#include "infer/pretrained/checkpoint_names.h"
#include "models/config_json.h"

/* An update holds at least one sequence, so a small --batch-tokens shortens the default context. */
static int64_t resolve_context(struct settings *settings) {
    snug_options *options = &settings->options;
    const struct model_config *config = &settings->config;
    int64_t longest = options->batch_tokens.known && settings->task->batches_whole_contexts
                          ? options->batch_tokens.integer
                          : INT64_MAX;
    return option_default_integer(&options->context, min64(model_default_context(config), longest));
}

/* transformers 4 scales T5's output only if its embeddings are tied, so a new untied T5 does not scale it. A run that
 * has checkpoints keeps the choice that they have. */
static bool resolve_output_scale(struct settings *settings, snug_error *error) {
    const char *out = option_text(&settings->options.out);
    struct model_config *config = &settings->config;
    struct names checkpoints = {0};
    if (!config->scales_output || config->tied) {
        return true;
    }
    bool ok = !out || checkpoints_list(out, &checkpoints, error);
    config->scales_output = false;
    for (int64_t i = 0; ok && i < checkpoints.count; i++) {
        struct model_config saved;
        bool is_read = model_config_read(path_join(checkpoints.items[i], CONFIG_NAME).text, &saved, error);
        config->scales_output |= is_read && saved.scales_output;
        ok = is_read || error->status == SNUG_INVALID; /* damage is reported later, when the run resumes */
    }
    names_free(&checkpoints);
    return ok;
}

bool resolve_new_shape(struct settings *settings, snug_error *error) {
    snug_options *options = &settings->options;
    struct model_config *config = &settings->config;
    int64_t width = option_default_integer(&options->width, config->width);
    config->ffn = (int)option_default_integer(&options->ffn, clamp64(config->ffn * width / config->width, 1, MAX_FFN));
    int layers = (int)option_default_integer(&options->layers, config->layers);
    int heads = (int)option_default_integer(&options->heads, config->heads);
    /* KV heads, head size and decoder depth follow the sizes that the options have changed. */
    int group = config->kv_heads ? config->heads / config->kv_heads : 1;
    config->kv_heads = heads % group == 0 ? heads / group : heads;
    config->head_size = width == config->width && heads == config->heads ? config->head_size : 0;
    config->decoder_layers = layers == config->layers ? config->decoder_layers : 0;
    config->width = (int)width;
    config->layers = layers;
    config->heads = heads;
    /* A new model takes its special tokens from its tokenizer. */
    config->begin_token = 0;
    config->pad_token = config->family->fixed_pad_token;
    config->states_padding = false;
    config->ends.count = 0;
    /* A new model has no positions beyond its context, since untrained ones would only give nonsense. */
    config->positions = (int)resolve_context(settings);
    return resolve_new_vocabularies(settings, error) && resolve_output_scale(settings, error) &&
           model_config_check(config, error);
}

bool check_keeps_shape(const snug_options *options, snug_error *error) {
    return !(options->layers.known || options->width.known || options->heads.known || options->ffn.known ||
             options->vocab_size.known) ||
           FAIL(error, SNUG_INVALID,
                "--layers, --width, --heads, --ffn and --vocab-size adjust an --arch. A --model keeps its shape.");
}

bool resolve_trained_shape(struct settings *settings, enum model_need need, snug_error *error) {
    return resolve_trained_vocabularies(settings, error) &&
           (need < NEED_WEIGHTS ||
            trained_model_read_companions(&settings->model, settings->vocab.tokenizer.text, error)) &&
           check_context_fits(resolve_context(settings), &settings->config, settings->run_plan.model_name, error);
}
