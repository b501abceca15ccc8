/* Fills in what a run's saved model says about its input, and warns where other programs would use it differently. */
#include "app/run/description.h"

#include "app/run/recipe.h"
#include "app/spec/stored_tokens.h"
#include "base/memory.h"
#include "base/observer.h"
#include "data/readers/spans.h"
#include "data/store/pairs.h"
#include "infer/inference.h"
#include "infer/lengths.h"
#include "infer/pretrained/companions.h"
#include "infer/pretrained/model_folder.h"
#include "infer/pretrained/tokenizer_companions.h"
#include "models/config_json.h"

/* Sets `text` to the value that the option `name` had when the store was prepared, if it had one. The store's recipe
 * (see recipe.h) holds the value as a JSON string. `settings` owns the copy. */
static bool read_text_option(struct settings *settings, const struct store *store, const char *name, const char **text,
                             snug_error *error) {
    struct names *texts = &settings->input_texts;
    const char *value = json_text_or(store_recipe(store), name, "");
    if (*value != '"') {
        return true;
    }
    json_t *json = json_loads(value, JSON_DECODE_ANY, NULL);
    bool ok = (json_is_string(json) ||
               FAIL(error, SNUG_FAILED, "out of memory, or %s has a --%s that is no text.", store->path.text, name)) &&
              names_add(texts, json_string_value(json), error);
    *text = ok ? texts->items[texts->count - 1] : NULL;
    json_decref(json);
    return ok;
}

/* Sets `text` to the template's arguments as JSON, if the store was laid out with any. `settings` owns the text. */
static bool read_template_args(struct settings *settings, const struct store *store, const char **text,
                               snug_error *error) {
    struct names *texts = &settings->input_texts;
    const json_t *arguments = stored_templates(store_recipe(store)).arguments;
    struct buffer json = {0};
    if (json_object_size(arguments) == 0) {
        return true;
    }
    json_append(&json, arguments, JSON_COMPACT);
    bool ok = buffer_check(&json, error) && names_add(texts, json.data, error);
    *text = ok ? texts->items[texts->count - 1] : NULL;
    buffer_free(&json);
    return ok;
}

bool description_bind_languages(struct settings *settings, const struct store *store, struct tokenizers *tokenizers,
                                snug_error *error) {
    struct input_format *input = &settings->config.input;
    return read_text_option(settings, store, "source-language", &input->source_language, error) &&
           read_text_option(settings, store, "target-language", &input->target_language, error) &&
           bind_languages(&settings->config, tokenizers, error);
}

static bool describe_input(struct settings *settings, const struct store *store, const struct tokenizers *tokenizers,
                           snug_error *error) {
    struct input_format *input = &settings->config.input;
    *input = (struct input_format){.source_language = input->source_language,
                                   .target_language = input->target_language,
                                   .has_targets = store_pair_count(store) > 0 && !settings->task->output,
                                   .is_chat = json_text_is(store_recipe(store), "chat", "true"),
                                   .context = (int)settings->options.context.integer};
    settings->config.head.max_tokens = input->context;
    input->joins_answers = store->is_marked && !input->is_chat && recipe_joins_answers(store);
    return read_text_option(settings, store, "prefix", &input->prefix, error) &&
           read_text_option(settings, store, "source-field", &input->source_field, error) &&
           read_text_option(settings, store, "target-field", &input->target_field, error) &&
           read_text_option(settings, store, "text-field", &input->text_field, error) &&
           read_text_option(settings, store, "label-field", &input->label_field, error) &&
           read_text_option(settings, store, "negative-field", &input->negative_field, error) &&
           read_template_args(settings, store, &input->template_args, error) &&
           (!input->has_targets || store->bundle_kind ||
            measure_lengths(store, tokenizers, settings->config.family->has_encoder, input, error));
}

/* Warns of a model that is saved in part, or that some version of transformers would misread. snug's defaults never
 * make such a model, but a run may start from one. */
static void warn_if_export_is_needed(const struct settings *settings, const struct tokenizer *tokenizer) {
    const struct model_config *config = &settings->config;
    if (config->family->splits_as_qwen && !tokenizer_splits_as_qwen(tokenizer)) {
        report(settings->observer, SNUG_EVENT_WARNING,
               "AutoTokenizer of transformers 5 splits the text of every Qwen2 model by Qwen2's rules, and this "
               "tokenizer has others. Use the folder that snug export writes, which keeps them.");
    }
    if (config->family->text_type && config->lora.rank == 0) {
        report(settings->observer, SNUG_EVENT_WARNING,
               "this run saves the text model alone, of the type %s, without the vision tower. An adapter from --lora "
               "loads onto the whole model.",
               config->family->text_type);
    }
    if (config->scales_output && !config->tied) {
        report(settings->observer, SNUG_EVENT_WARNING,
               "this T5 scales its output before an untied head, which transformers 4 cannot do. There, use the folder "
               "that snug export writes.");
    }
}

/* Warns if the --model was trained with a prefix, and this run has none. */
static bool warn_of_dropped_prefix(const struct settings *settings, snug_error *error) {
    struct model_config base = settings->config;
    struct generation_config generation = {0};
    if (!settings->options.model.known || settings->options.resumes || base.input.prefix || !base.input.has_targets) {
        return true;
    }
    bool ok = generation_config_read(&generation, &settings->model, &base, error);
    if (ok && base.input.prefix && *base.input.prefix) {
        report(
            settings->observer, SNUG_EVENT_WARNING,
            "%s was trained with --prefix '%.200s', and this run has none. Give it again if these sources are of the "
            "same kind.",
            settings->run_plan.model_name, base.input.prefix);
    }
    generation_config_free(&generation);
    return ok;
}

/* Gives the model the chat templates that its data was laid out with. A store of an earlier release does not record
 * them. That release had no built-in template, and used those of the tokenizer. */
static bool describe_templates(struct settings *settings, const struct store *store, snug_error *error) {
    struct chat_sources stored = stored_templates(store_recipe(store));
    const struct chat_sources *chat = stored.templates ? &stored : &settings->chat;
    return !settings->config.input.is_chat || !chat->templates || (chat->is_builtin && !stored.templates) ||
           companions_set_templates(&settings->model, chat->templates, chat->special_tokens, error);
}

/* PEFT and transformers take an adapter's stop tokens from its base model, and no file of the adapter changes that. */
static bool note_if_base_runs_on(const struct settings *settings, const struct tokenizer *tokenizer, int32_t end,
                                 snug_error *error) {
    const struct trained_model base = {.folder = settings->model.folder};
    struct model_config config;
    struct generation_config generation = {0};
    if (settings->config.lora.rank == 0 || !model_writes_text(&settings->config) || end < 0 ||
        end >= tokenizer->token_count) {
        return true;
    }
    bool ok = model_config_load(path_join(base.folder.text, CONFIG_NAME).text, &config, NULL, error) &&
              generation_config_read(&generation, &base, &config, error);
    if (ok && !end_tokens_have(&config.ends, end)) {
        report(settings->observer, SNUG_EVENT_NOTE,
               "PEFT ignores an adapter's generation_config.json, and the base model does not stop at %s. In Python, "
               "pass eos_token_id=%d to generate, or load the folder that snug export writes.",
               span_excerpt(token_span(tokenizer, end), 60).text, end);
    }
    generation_config_free(&generation);
    return ok;
}

bool description_complete(struct settings *settings, const struct store *store, const struct tokenizers *tokenizers,
                          snug_error *error) {
    struct tokenizer loaded = {0};
    bool has_own = tokenizers->target.token_count > 0;
    const struct tokenizer *tokenizer = has_own ? &tokenizers->target : &loaded;
    bool ok = describe_input(settings, store, tokenizers, error) && warn_of_dropped_prefix(settings, error) &&
              (has_own || tokenizer_load(&loaded, store->tokenizers[LANGUAGES].path, error)) &&
              describe_templates(settings, store, error) && model_folder_note_base_type(&settings->model, error) &&
              companions_complete(&settings->model, &settings->config, tokenizer, store->eos_token, error) &&
              (!settings->task->rewrite || mask_tokens_find(tokenizer, &settings->mask_tokens, error)) &&
              note_if_base_runs_on(settings, tokenizer, store->eos_token, error);
    if (ok) {
        warn_if_export_is_needed(settings, tokenizer);
    }
    tokenizer_free(&loaded);
    memory_trim();
    return ok;
}
