/* The samples of a report: each run's last validation translations, or text generated from its newest checkpoint. */
#include "app/report/html.h"
#include "app/report/sections.h"
#include "base/observer.h"
#include "base/utf8.h"
#include "base/yaml.h"
#include "data/store/pairs.h"
#include "data/template/affixes.h"
#include "infer/pretrained/companions.h"
#include "models/formats/adapter.h"
#include "os/system.h"
#include "train/checkpoint.h"

enum { SHOWN_PAIRS = 5, SHOWN_PREDICTION_BYTES = 64 * 1024, PROMPT_TOKENS = 16, MAX_QUESTION_TOKENS = 256 };
#define SAMPLE_TOKENS "64"
#define SAMPLE_TEMPERATURE "0.8"
/* A larger model is loaded only for a --prompt, since it would slow the report and take memory from a run in progress.
 */
#define MAX_UNASKED_BYTES GIB

struct sampler {
    struct buffer *page;
    const snug_options *options;
    const snug_observer *observer;
    const struct history *run;
    struct store store;
    struct span predictions; /* the lines that are still to be shown */
    struct buffer made;      /* the generated text */
    bool has_encoder;        /* the model is an encoder-decoder */
    bool is_chat;            /* the prompt is to be formatted with the chat template */
};

static bool open_store(struct sampler *sampler, snug_error *error) {
    struct path path = store_locate(sampler->run->folder);
    const char *data = json_text_or(sampler->run->options, "data", "");
    path = *path.text || !*data ? path : store_locate(data);
    return (*path.text || FAIL(error, SNUG_INVALID, "the run's token store is not there.")) &&
           store_open(&sampler->store, path.text, error) == SEALED_INTACT;
}

static void append_text_cell(struct buffer *page, struct span text) {
    buffer_print(page, "<td class=\"text\" dir=\"auto\">");
    html_text(page, text);
    buffer_print(page, "</td>");
}

static bool append_pair(void *context, const struct document_piece *piece, snug_error *error) {
    struct sampler *sampler = context;
    buffer_print(sampler->page, "<tr>");
    append_text_cell(sampler->page, piece->fields[LANGUAGE_SOURCE]);
    append_text_cell(sampler->page,
                     sampler->predictions.text ? span_split_off(&sampler->predictions, "\n") : span_of(""));
    append_text_cell(sampler->page, piece->fields[LANGUAGE_TARGET]);
    buffer_print(sampler->page, "</tr>\n");
    return may_continue(sampler->observer, error);
}

/* Finds the last file, by name, in the run's predictions folder. `path` is empty if there is none. */
static bool find_predictions(const char *run, struct path *path, snug_error *error) {
    struct path folder = path_join(run, RUN_PREDICTIONS_NAME);
    struct names names = {0};
    bool ok = folder_list(folder.text, &names, error);
    *path = names.count > 0 ? path_join(folder.text, names.items[names.count - 1]) : (struct path){{0}};
    names_free(&names);
    return ok;
}

static bool append_translations(struct sampler *sampler, const char *path, snug_error *error) {
    struct file file = {0};
    char start[SHOWN_PREDICTION_BYTES];
    int64_t length = 0;
    bool ok = open_store(sampler, error) && file_open(&file, path, FILE_READ, error) &&
              file_read(&file, start, sizeof start, &length, error);
    file_close(&file);
    if (ok) {
        sampler->predictions = (struct span){start, length};
        html_element(sampler->page, "p class=\"quiet\"", path_format("The start of %s.", path).text);
        buffer_print(sampler->page, "<table>");
        html_headings(sampler->page, "source|translation|reference");
        ok = store_read_validation(&sampler->store, 0, SHOWN_PAIRS, append_pair, sampler, &(bool){false}, error);
        buffer_print(sampler->page, "</table>");
    }
    sampler->predictions = (struct span){0};
    return ok;
}

/* Takes a prompt from the run's token store (its tokenized data): the first tokens of the text, or the first chat up to
 * its first answer. */
static bool choose_prompt(struct sampler *sampler, struct buffer *prompt, snug_error *error) {
    const struct store *store = &sampler->store;
    struct tokenizer tokenizer = {0};
    struct buffer bytes = {0};
    int32_t ids[MAX_QUESTION_TOKENS];
    bool ok = open_store(sampler, error) && tokenizer_load(&tokenizer, store->tokenizers[LANGUAGES].path, error);
    ok = ok && (!store->bundle_kind ||
                FAIL(error, SNUG_INVALID, "%s",
                     store->is_marked ? "give --prompt TEXT to have that answered." : "the model writes no text."));
    int subset = store->tokens[SUBSET_VALID] > 0 ? SUBSET_VALID : SUBSET_TRAIN;
    int64_t count = min64(store->tokens[subset], store->is_marked ? MAX_QUESTION_TOKENS : PROMPT_TOKENS);
    ok = ok && store_read(store, subset, 0, count, ids, error);
    bool is_joined = true;
    for (int64_t i = tokenizer.bos_ids.count; ok && i < count; i++) {
        int32_t id = store->is_marked ? ids[i] >> MARK_BITS : ids[i];
        if (id >= tokenizer.token_count || (store->is_marked ? ids[i] & MARK_SCORED : id == store->eos_token)) {
            break;
        }
        tokenizer_decode(&tokenizer, id, &is_joined, &bytes);
    }
    utf8_move_complete(prompt, &bytes, false);
    ok = ok && buffer_check(&bytes, error) && buffer_check(prompt, error);
    buffer_free(&bytes);
    tokenizer_free(&tokenizer);
    return ok;
}

/* Finds the run's newest checkpoint, or else its model. */
static bool find_weights(const char *run, struct path *path, snug_error *error) {
    struct names paths = {0};
    bool ok = checkpoints_list(run, &paths, error);
    *path = paths.count > 0 ? path_format("%s", paths.items[paths.count - 1]) : path_join(run, RUN_MODEL_NAME);
    names_free(&paths);
    return ok && (path_is_folder(path->text) || FAIL(error, SNUG_INVALID, "the run has saved no checkpoint yet."));
}

static bool check_is_cheap(const struct history *run, const char *model, snug_error *error) {
    double bytes = json_number_value(json_object_get(run->plan, "parameters")) * FLOAT_BYTES;
    struct path adapter = path_join(model, ADAPTER_CONFIG_NAME);
    struct path base = {0};
    struct lora lora = {0};
    if (path_exists(adapter.text) && !adapter_config_read(adapter.text, &lora, &base, error)) {
        return false;
    }
    if (is_hub_name(base.text, base.text)) {
        return FAIL(error, SNUG_INVALID, "the adapter's base is on the hub. Give --prompt TEXT to load it.");
    }
    return bytes <= (double)min64(MAX_UNASKED_BYTES, system_free_memory("") / 4) ||
           FAIL(error, SNUG_INVALID, "the model takes %s. Give --prompt TEXT to load it.", format_bytes(bytes).text);
}

static void collect_text(void *context, const snug_event *event) {
    struct sampler *sampler = context;
    if (event->kind == SNUG_EVENT_TEXT) {
        buffer_print(&sampler->made, "%s", event->text);
    }
}

static bool is_stopped(void *context) {
    const struct sampler *sampler = context;
    return !may_continue(sampler->observer, &(snug_error){0});
}

/* Finds out how the model is prompted. If the user gave a prompt, `asked`, it is appended to `prompt` with the prefix
 * that the model was trained with. A model that does not record its input format is taken to follow its run's
 * options. */
static bool read_prompting(struct sampler *sampler, const char *path, const char *asked, struct buffer *prompt,
                           snug_error *error) {
    struct trained_model model;
    struct model_config config = {0};
    struct generation_config generation = {0};
    struct affixes affixes = {0};
    const json_t *options = sampler->run->options;
    const struct input_format *input = &config.input;
    bool ok = trained_model_open(&model, path, NEED_CONFIGURATION, &config, NULL, error) &&
              generation_config_read(&generation, &model, &config, error) &&
              affixes_create(&affixes, input->prefix ? input->prefix : json_text_or(options, "prefix", NULL),
                             input->source_field, error);
    sampler->has_encoder = ok && config.family->has_encoder;
    /* A prompt from the token store has the chat template applied already. */
    sampler->is_chat = asked && (input->is_chat || yaml_is_true(json_object_get(options, "chat")));
    if (ok && asked) {
        struct span text = span_of(asked);
        affixes_strip(&affixes, &text);
        affixes_apply(&affixes, ALL_AFFIXES, text, prompt);
    }
    affixes_free(&affixes);
    generation_config_free(&generation);
    trained_model_free(&model);
    return ok && buffer_check(prompt, error);
}

/* Generates on one CPU thread, so that a run in progress keeps its devices. A translation model decodes greedily, and a
 * language model samples, since it would repeat itself otherwise. */
static bool generate(struct sampler *sampler, const char *model, const char *prompt, snug_error *error) {
    const char *temperature = sampler->has_encoder ? "0" : SAMPLE_TEMPERATURE;
    const char *const settings[][2] = {{"model", model},
                                       {"prompt", prompt},
                                       {"max-tokens", SAMPLE_TOKENS},
                                       {"seed", "1"},
                                       {"device", "cpu"},
                                       {"threads", "1"},
                                       {"chat", sampler->is_chat ? "true" : "false"},
                                       {"temperature", temperature}};
    snug_options *options = snug_options_create("generate", error);
    bool ok = options != NULL;
    for (int i = 0; ok && i < COUNT_OF(settings); i++) {
        ok = snug_options_set(options, settings[i][0], settings[i][1], error) == SNUG_OK;
    }
    ok = ok && snug_generate(options, &(snug_observer){collect_text, is_stopped, sampler}, error) == SNUG_OK;
    snug_options_free(options);
    return ok && buffer_check(&sampler->made, error);
}

static bool append_continuation(struct sampler *sampler, snug_error *error) {
    const char *asked = option_text(&sampler->options->prompt);
    struct buffer chosen = {0};
    struct path model;
    bool ok = find_weights(sampler->run->folder, &model, error) &&
              (asked || (check_is_cheap(sampler->run, model.text, error) && choose_prompt(sampler, &chosen, error))) &&
              read_prompting(sampler, model.text, asked, &chosen, error);
    const char *prompt = buffer_text(&chosen);
    ok = ok &&
         (sampler->store.is_marked || store_pair_count(&sampler->store) == 0 ||
          FAIL(error, SNUG_INVALID, "the run has not validated yet. Give --prompt TEXT to have that translated.")) &&
         generate(sampler, model.text, prompt, error);
    if (ok) {
        html_element(sampler->page, "p class=\"quiet\"",
                     path_format("From %s, after the prompt in bold.", model.text).text);
        buffer_print(sampler->page, "<p class=\"text sample\" dir=\"auto\">");
        html_element(sampler->page, "b", prompt);
        html_text(sampler->page, buffer_span(&sampler->made));
        buffer_print(sampler->page, "</p>");
    }
    buffer_free(&chosen);
    return ok;
}

bool append_samples(struct buffer *page, struct runs runs, const snug_options *options, const snug_observer *observer,
                    snug_error *error) {
    buffer_print(page, "<section id=\"samples\"><h2>Samples</h2>\n");
    for (int i = 0; i < runs.count && may_continue(observer, error); i++) {
        struct sampler sampler = {page, options, observer, &runs.items[i]};
        struct path predictions;
        html_run(page, "h3", i, sampler.run->folder);
        if (!find_predictions(sampler.run->folder, &predictions, error) ||
            !(path_has_suffix(predictions.text, ".json")    ? append_mistakes(page, predictions.text, error)
              : *predictions.text && !options->prompt.known ? append_translations(&sampler, predictions.text, error)
                                                            : append_continuation(&sampler, error))) {
            html_element(page, "p class=\"text quiet\"", path_format("None: %s", error->message).text);
        }
        buffer_free(&sampler.made);
        store_close(&sampler.store);
    }
    buffer_print(page, "</section>\n");
    return may_continue(observer, error);
}
