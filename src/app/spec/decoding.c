/* The defaults of decoding, and how a model is loaded for each command that uses one. */
#include "app/spec/decoding.h"

#include "app/spec/input_format.h"
#include "app/spec/languages.h"
#include "app/spec/reading.h"
#include "app/spec/resources.h"
#include "app/spec/task_choice.h"
#include "infer/search.h"
#include "os/system.h"

/* The defaults of a model that records none. The help of --beam and of --length-penalty states them. */
enum { DEFAULT_BEAM = 4, DEFAULT_LENGTH_PENALTY = 1 };

static void default_search(snug_options *options, const struct model_config *config) {
    int default_beam = config->family->has_encoder ? DEFAULT_BEAM : 1;
    option_default_real(&options->length_penalty,
                        config->beam || config->length_penalty > 0 ? config->length_penalty : DEFAULT_LENGTH_PENALTY);
    option_default_integer(&options->beam, max64(config->beam ? config->beam : default_beam, options->n_best.integer));
}

void resolve_search_defaults(snug_options *options, struct model_config *config) {
    default_search(options, config);
    config->length_penalty = options->length_penalty.real;
    config->beam = (int)options->beam.integer;
}

static bool default_repetition_penalty(snug_options *options, const struct loaded_model *model, snug_error *error) {
    const struct option_row *row = option_lookup(options->command, "repetition-penalty");
    const json_t *json = model->generation.json;
    if (!row || options->repetition_penalty.known) {
        return true;
    }
    double penalty = json_is_missing(json, "repetition_penalty")
                         ? 1
                         : json_number_value(json_object_get(json, "repetition_penalty"));
    option_default_real(&options->repetition_penalty, penalty);
    return (penalty >= row->low && penalty <= row->high) ||
           FAIL(error, SNUG_INVALID,
                "the repetition_penalty in the generation_config.json of %s is not a number from %g to %g. Correct it, "
                "or give --repetition-penalty.",
                model->run_plan.model_name, row->low, row->high);
}

bool resolve_decoding_defaults(snug_options *options, const struct loaded_model *model, snug_error *error) {
    default_search(options, &model->config);
    return (options->n_best.integer <= options->beam.integer ||
            FAIL(error, SNUG_INVALID, "--n-best %lld needs a --beam of at least that.",
                 (long long)options->n_best.integer)) &&
           default_repetition_penalty(options, model, error);
}

struct search_spec resolve_search(const snug_options *options) {
    return (struct search_spec){
        .beam = (int)options->beam.integer,
        .n_best = (int)max64(options->n_best.integer, 1),
        .shows_scores = options->scores.integer,
        .placeholders = (enum placeholder_rule)options->placeholders.integer,
        .length_penalty = options->length_penalty.real,
        .max_tokens = options->max_tokens.known ? options->max_tokens.integer : -1,
        .context = options->context.integer,
        .prefix = option_text(&options->prefix),
        .bleu_tokenization = (enum bleu_tokenization)options->bleu_tokenize.integer,
    };
}

struct generation_spec resolve_generation(const snug_options *options) {
    return (struct generation_spec){
        .prompt = options->prompt.known ? option_text(&options->prompt) : "",
        .system = option_text(&options->system),
        .max_tokens = options->max_tokens.known          ? options->max_tokens.integer
                      : options->command == COMMAND_CHAT ? -1
                                                         : DEFAULT_MAX_TOKENS,
        .sampling = {options->temperature.real, options->top_k.integer, options->top_p.real,
                     options->repetition_penalty.real},
        .seed = options->seed.known ? options->seed.integer : (int64_t)(clock_seconds() * 1e9),
    };
}

/* Settles how eval reads its records, by the rules of training. A model that remembers its pairs keeps their layout. */
static bool resolve_evaluated_data(snug_options *options, const struct loaded_model *model, snug_error *error) {
    bool has_encoder = model->config.family->has_encoder;
    const char *tokenizer = model->tokenizer_path.text;
    return resolve_kind_of_data(options, has_encoder, tokenizer, error) &&
           (has_encoder || model->config.input.has_targets || resolve_named_completions(options, tokenizer, error));
}

/* The model keeps the codes, since it outlives the options. */
static bool resolve_model_languages(snug_options *options, struct loaded_model *model, snug_error *error) {
    struct option *const given[LANGUAGES] = {&options->source_language, &options->target_language};
    const char **codes[LANGUAGES] = {&model->config.input.source_language, &model->config.input.target_language};
    struct model_languages own;
    bool ok = resolve_languages(options, &own, &model->config, model->tokenizer_path.text, error) &&
              resolve_languages_of_data(options, &own, options, error);
    for (enum language side = 0; ok && side < LANGUAGES; side++) {
        if (given[side]->known) {
            model->languages[side] = format_label("%s", option_text(given[side]));
            *codes[side] = model->languages[side].text;
            given[side]->texts = (struct names){.items = (char **)codes[side], .count = 1};
        }
    }
    return ok;
}

static bool check_has_head(const struct loaded_model *model, const snug_options *options, snug_error *error) {
    const struct model_head *head = &model->config.head;
    const char *name = model->run_plan.model_name;
    if (options->command & (COMMAND_GENERATE | COMMAND_CHAT | COMMAND_TRANSLATE)) {
        return FAIL(error, SNUG_INVALID, "%s is %s, which writes no text. Use snug %s.", name,
                    head->output == OUTPUT_LABELS      ? "a classifier"
                    : head->output == OUTPUT_EMBEDDING ? "an embedding model"
                                                       : "an encoder",
                    head->output == OUTPUT_LABELS ? "classify" : "embed");
    }
    if (options->task.integer == TASK_CLASSIFY && head->output != OUTPUT_LABELS) {
        return FAIL(error, SNUG_INVALID, "%s is no classifier. Train one from it with snug train --label-field.", name);
    }
    return options_pool(options) ||
           (head->output == OUTPUT_TOKENS && !head_is_untrained(head) && model->config.family->is_bidirectional) ||
           FAIL(error, SNUG_INVALID, "%s has no head that predicts tokens, so it has no loss on plain text.", name);
}

static bool resolve_evaluated_task(snug_options *options, const struct loaded_model *model, struct found_fields *found,
                                   snug_error *error) {
    const snug_options data = *options;
    options->chat.integer |= options->task.integer == TASK_CHAT;
    return (options->task.integer != TASK_DPO ||
            FAIL(error, SNUG_INVALID,
                 "DPO's rewards are relative to the model that a run started from, so only a run's validation has "
                 "them. Give the data to snug train --valid.")) &&
           resolve_pooled_fields(options, &data, &model->config, found, error);
}

/* Loads an encoder or a pooled model. */
static bool load_reader(struct loaded_model *model, snug_options *options, const snug_observer *observer,
                        snug_error *error) {
    struct model_config *config = &model->config;
    if (!check_has_head(model, options, error) ||
        (config->family->has_encoder &&
         !FAIL(error, SNUG_INVALID, "%s is an encoder-decoder, which gives no embeddings.",
               model->run_plan.model_name)) ||
        (options->task.integer == TASK_EMBED &&
         !trained_model_use_for_embedding(&model->files, config, observer, error))) {
        return false;
    }
    /* An embedding model's prefix is that of its queries, which only some of its texts are. */
    config->input.prefix = options->prefix.known || options->command == COMMAND_EMBED ? option_text(&options->prefix)
                                                                                      : config->input.prefix;
    const struct inference_spec spec = {.resources = resolve_resources(options),
                                        .context =
                                            options->context.known ? options->context.integer : config->input.context,
                                        .task = task_of_options(options, config, false)};
    return loaded_model_load(model, &spec, observer, error);
}

bool load_by_options(struct loaded_model *model, snug_options *options, struct found_fields *found,
                     const snug_observer *observer, snug_error *error) {
    const char *name = option_text(&options->model);
    if (!name) {
        return FAIL(error, SNUG_INVALID, "say which model to use, such as --model run/model.");
    }
    options->task.integer = options->command == COMMAND_CLASSIFY ? TASK_CLASSIFY
                            : options->command == COMMAND_EMBED  ? TASK_EMBED
                                                                 : options->task.integer;
    if (!loaded_model_open(model, name, option_text(&options->tokenizer), observer, error) ||
        !resolve_quantised_tables(options, &model->config.types.quantised_tables, error) ||
        (options->command == COMMAND_EVAL && !resolve_evaluated_task(options, model, found, error))) {
        return false;
    }
    if (options_pool(options) || !model_writes_text(&model->config)) {
        return load_reader(model, options, observer, error);
    }
    if (!resolve_model_languages(options, model, error) ||
        !resolve_input_format(options, &model->config, observer, error) ||
        !resolve_decoding_defaults(options, model, error)) {
        return false;
    }
    bool has_encoder = model->config.family->has_encoder;
    bool generates = options->command & (COMMAND_GENERATE | COMMAND_CHAT);
    if (options->command == COMMAND_EVAL && !resolve_evaluated_data(options, model, error)) {
        return false;
    }
    resolve_template_args(options, &model->config, observer);
    bool answers = !has_encoder && (generates ? options->chat.integer
                                              : options->command == COMMAND_TRANSLATE || options_name_answers(options));
    const struct inference_spec spec = {
        .resources = resolve_resources(options),
        .context = options->context.integer,
        .beam = !generates && (has_encoder || answers) ? (int)options->beam.integer : 0,
        .answers = answers,
        .is_chat = options->chat.integer,
        .chat_template = option_text(&options->chat_template),
        .template_args = option_text(&options->template_args),
    };
    return check_kind_of_data(options, has_encoder, name, error) && loaded_model_load(model, &spec, observer, error);
}
