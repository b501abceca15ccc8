/* A decoder-only model trains on text, and an encoder on masked text, unless the options, a prepared store or the first
 * record say otherwise. */
#include "app/spec/task_choice.h"

#include "app/spec/input_format.h"
#include "app/spec/reading.h"
#include "base/observer.h"
#include "models/config_labels.h"

const struct task *task_of_options(const snug_options *options, const struct model_config *config, bool has_answers) {
    const int64_t task = options->task.integer;
    return task_choose((struct task_clues){.has_encoder = config->family->has_encoder,
                                           .has_targets = has_answers || options_name_answers(options),
                                           .is_bidirectional = config->family->is_bidirectional,
                                           .has_labels = task == TASK_CLASSIFY,
                                           .has_preferences = task == TASK_DPO,
                                           .wants_embeddings = task == TASK_EMBED});
}

static struct label word_of(int64_t task) {
    return option_choice(option_lookup(COMMAND_TRAIN, "task"), task);
}

/* --task text and --task chat say what --chat does, and --task pairs what the field options do. */
static void apply_given_task(snug_options *options, const json_t *recipe, bool has_encoder) {
    static char *const pair_fields[] = {"source", "target"};
    for (int64_t task = TASK_CLASSIFY; options->task.integer == TASK_AUTO && task <= TASK_DPO; task++) {
        options->task.integer = json_text_is(recipe, TASK_KEY, word_of(task).text) ? task : TASK_AUTO;
    }
    options->chat.integer |= options->task.integer == TASK_CHAT && !recipe;
    if (options->task.integer == TASK_PAIRS && !has_encoder && !recipe && !options_name_pairs(options)) {
        options->source_field = (struct option){.known = true, .texts = {(char **)&pair_fields[0], 1}};
        options->target_field = (struct option){.known = true, .texts = {(char **)&pair_fields[1], 1}};
    }
}

static bool recognise_records(struct settings *settings, const char *tokenizer, snug_error *error) {
    snug_options *options = &settings->options;
    const struct family *family = settings->config.family;
    snug_options first = corpus_options(&settings->corpora, options, 0);
    if (!resolve_pooled_fields(options, &first, &settings->config, &settings->found_fields, error)) {
        return false;
    }
    const bool is_open = !options_pool(options) && !family->is_bidirectional && options->task.integer != TASK_DPO &&
                         options->task.integer != TASK_TEXT;
    bool ok =
        !is_open ||
        (options->corpora.known
             ? resolve_kind_of_corpora(&settings->corpora, options, family->has_encoder, tokenizer, error)
             : options->resumes || (resolve_kind_of_data(options, family->has_encoder, tokenizer, error) &&
                                    (family->has_encoder || resolve_named_completions(options, tokenizer, error))));
    first = corpus_options(&settings->corpora, options, 0);
    return ok && (options->task.integer != TASK_DPO || options->resumes ||
                  resolve_layout_of_preferences(options, &first, tokenizer, error));
}

static bool check_model_suits(const struct settings *settings, snug_error *error) {
    const snug_options *options = &settings->options;
    const struct family *family = settings->config.family;
    const struct task *task = settings->task;
    const char *model = settings->run_plan.model_name;
    const int64_t asked = options->task.integer;
    const bool is_as_asked = asked == TASK_AUTO || strcmp(task->name, word_of(asked).text) == 0 ||
                             (asked == TASK_PAIRS && task->format.is_marked);
    if (task->format.bundle_kind && options_leave_arch_open(options)) {
        return FAIL(
            error, SNUG_INVALID,
            "the data is %s, for --task %s, which fine-tunes a pretrained model. Name it with --model, such as %s.",
            task->data_name, task->name,
            task->output ? "sentence-transformers/all-MiniLM-L12-v2" : "HuggingFaceTB/SmolLM2-135M-Instruct");
    }
    if (!is_as_asked || (family->has_encoder && !task->translates) ||
        (family->is_bidirectional && task->format.is_marked) || (family->text_type && task->output)) {
        return FAIL(error, SNUG_INVALID, "%s is %s, which cannot be trained by --task %s with these options.", model,
                    family->has_encoder        ? "an encoder-decoder"
                    : family->is_bidirectional ? "an encoder"
                    : family->text_type        ? "a decoder with a vision tower"
                                               : "a decoder",
                    word_of(asked).text);
    }
    const char *needless = asked != TASK_CLASSIFY && options->label_type.integer       ? "label-type"
                           : asked != TASK_CLASSIFY && options->head_rate_factor.known ? "head-rate-factor"
                           : asked != TASK_DPO && options->dpo_beta.known              ? "dpo-beta"
                           : asked == TASK_DPO && (options_name_pairs(options) || options->text_field.known)
                               ? "text-field, --source-field or --prefix"
                           : task->format.bundle_kind && options->batch_tokens.known ? "batch-tokens"
                           : task->format.bundle_kind && !task->want && options->label_smoothing.real > 0
                               ? "label-smoothing"
                               : NULL;
    return !needless || FAIL(error, SNUG_INVALID, "--%s does not go with --task %s.%s", needless, task->name,
                             options->batch_tokens.known ? " Give --batch-examples." : "");
}

static bool choose_head(struct settings *settings, snug_error *error) {
    const enum output_kind output = settings->task->output;
    struct model_config *config = &settings->config;
    settings->has_trained_labels = config->head.output == OUTPUT_LABELS && settings->options.model.known;
    if (config->head.output != output && settings->model.adapter.text[0]) {
        return FAIL(error, SNUG_INVALID,
                    "%s is an adapter for another task. Merge it with snug export, and fine-tune the merged model.",
                    settings->run_plan.model_name);
    }
    if (output == OUTPUT_EMBEDDING) {
        return trained_model_use_for_embedding(&settings->model, config, settings->observer, error);
    }
    model_choose_output(config, output);
    return true;
}

bool resolve_task(struct settings *settings, const json_t *recipe, snug_error *error) {
    snug_options *options = &settings->options;
    bool has_encoder = settings->config.family->has_encoder;
    struct path tokenizer = options->tokenizer.known || options->arch.known ? settings->vocab.tokenizer
                                                                            : trained_model_tokenizer(&settings->model);
    options->chat.integer |= options_ask_for_chat(options) || (!has_encoder && json_text_is(recipe, "chat", "true"));
    apply_given_task(options, recipe, has_encoder);
    bool ok = settings->store.text[0] ||
              resolve_languages(options, &settings->languages, &settings->config, tokenizer.text, error);
    for (int i = 0; ok && i < corpus_count(&settings->corpora); i++) {
        const snug_options data = corpus_options(&settings->corpora, options, i);
        ok = resolve_languages_of_data(options, &settings->languages, &data, error);
    }
    ok = ok && (settings->store.text[0] || recognise_records(settings, tokenizer.text, error));
    settings->task = task_of_options(options, &settings->config, !json_is_missing(recipe, LAYOUT_KEY));
    settings->vocab.is_for_pairs = settings->task->format.has_sources;
    return ok && check_model_suits(settings, error) && choose_head(settings, error);
}
