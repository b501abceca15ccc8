/* Writes the recipe of a token store from a command's settings, and compares it with that of an existing store. */
#include "app/run/recipe.h"

#include "app/spec/stored_tokens.h"
#include "data/readers/fingerprint.h"
#include "data/store/labels.h"

/* The options that a token store depends on, besides its files, the seed and the vocabulary. Every recipe has the first
 * TEXT_OPTIONS. A recipe of pairs or chats has the first PAIR_OPTIONS, and the rest if they are set. */
static const char *const reading_options[] = {"data-format",     "text-field",      "header",      "documents",
                                              "encoding",        "bad-records",     "valid-share", "source-field",
                                              "target-field",    "prefix",          "chat",        "template-args",
                                              "source-language", "target-language", "label-field", "negative-field"};
enum { TEXT_OPTIONS = 7, PAIR_OPTIONS = 9 };

/* Raise RULES_VERSION whenever the same files and options would give another store. Version 1 did not write the key. */
#define RULES_KEY "rules"
enum { RULES_VERSION = 5, FIRST_RULES_JOINING_ANSWERS = 3 };

bool input_files_checksum(const struct run_folder *folder, const char *key, const struct names *paths,
                          struct label *checksum, snug_error *error) {
    struct inputs inputs = {0};
    struct fingerprint fingerprint = {0};
    bool ok = inputs_list(&inputs, paths, NULL, error) &&
              fingerprint_compute(&fingerprint, &inputs, run_path(folder, RUN_INPUTS_NAME).text, key, folder->observer,
                                  error);
    *checksum = fingerprint.checksum;
    inputs_free(&inputs);
    return ok;
}

bool input_file_checksum(const struct run_folder *folder, const char *key, const char *path, struct label *checksum,
                         snug_error *error) {
    return input_files_checksum(folder, key, &(struct names){(char *[]){(char *)path}, *path != '\0'}, checksum, error);
}

static bool put_text(json_t *object, const char *key, const char *text, snug_error *error) {
    return json_put(object, key, json_lossy_string(text), error);
}

static bool put_options(json_t *recipe, const snug_options *options, bool has_pairs, snug_error *error) {
    bool ok = true;
    for (int i = 0; ok && i < (has_pairs ? COUNT_OF(reading_options) : TEXT_OPTIONS); i++) {
        const struct option_row *row = option_lookup(COMMAND_TRAIN, reading_options[i]);
        const struct option *option = option_of(options, row);
        bool is_unset = i >= PAIR_OPTIONS && !(option_is_switch(row) ? option->integer : option->known);
        ok = is_unset || json_put(recipe, row->name, option_json(row, option), error);
    }
    return ok;
}

/* Adds what only a store of sources and targets depends on. */
static bool identify_pairs(json_t *recipe, const struct settings *settings, const struct run_folder *folder,
                           snug_error *error) {
    const struct vocab_spec *vocab = &settings->vocab;
    bool ok = json_put(recipe, "vocabularies", json_integer(vocab->is_separate ? 2 : 1), error) &&
              (!settings->dropped_flaws || json_put(recipe, "clean", json_integer(settings->dropped_flaws), error));
    for (enum language language = 0; ok && vocab->word_lists[0] && language < LANGUAGES; language++) {
        const char *side = language == LANGUAGE_SOURCE ? "source" : "target";
        struct label key = format_label("%s-vocabulary", side);
        struct label cutting = format_label("%s-tokenization", side);
        struct label rules = word_rules_text(&vocab->rules[language]);
        const char *model = vocab->rules[language].sentencepiece.text;
        struct label checksum;
        ok = run_folder_check_input(folder->path, vocab->word_lists[language], error) &&
             input_file_checksum(folder, key.text, vocab->word_lists[language], &checksum, error) &&
             put_text(recipe, key.text, checksum.text, error) &&
             (!*model || input_file_checksum(folder, cutting.text, model, &rules, error)) &&
             put_text(recipe, cutting.text, rules.text, error);
    }
    return ok;
}

/* The checksum under --chat-template's name lets a resumed run notice that the file has changed. */
static bool identify_layout(json_t *recipe, const struct settings *settings, snug_error *error) {
    struct label layout;
    struct label template;
    return chat_sources_checksum(&settings->chat, &layout, error) && put_text(recipe, LAYOUT_KEY, layout.text, error) &&
           (!settings->options.chat_template.known ||
            (chat_sources_checksum(&(struct chat_sources){.templates = settings->chat.templates}, &template, error) &&
             put_text(recipe, "chat-template", template.text, error)));
}

bool recipe_add_settings(json_t *recipe, const struct settings *settings, const struct run_folder *folder,
                         snug_error *error) {
    struct label tokenizer;
    struct label corpora;
    const struct example_format *format = &settings->task->format;
    const struct vocab_spec *vocab = &settings->vocab;
    bool ok =
        put_options(recipe, &settings->options, format->is_indexed, error) &&
        (!format->is_indexed || json_put(recipe, "context", json_integer(settings->options.context.integer), error)) &&
        (!settings->options.corpora.known || (corpus_list_checksum(&settings->corpora, &corpora, error) &&
                                              put_text(recipe, "corpora", corpora.text, error))) &&
        (!format->bundle_kind || put_text(recipe, TASK_KEY, settings->task->name, error)) &&
        (!format->has_labels ||
         put_text(recipe, "label-type", label_type_names[settings->options.label_type.integer], error)) &&
        (!format->is_marked || identify_layout(recipe, settings, error)) &&
        (!format->has_sources || identify_pairs(recipe, settings, folder, error));
    /* The key "width" holds the bytes for word counts in training a vocabulary, which the model's width can limit. */
    bool trains = vocab->word_capacity > 0;
    return ok && (!vocab->tokenizer.text[0] || run_folder_check_input(folder->path, vocab->tokenizer.text, error)) &&
           input_file_checksum(folder, "tokenizer", vocab->tokenizer.text, &tokenizer, error) &&
           put_text(recipe, "tokenizer", tokenizer.text, error) &&
           (!vocab->splits_as_qwen || put_text(recipe, "arch", "qwen2", error)) &&
           json_put(recipe, RULES_KEY, json_integer(RULES_VERSION), error) &&
           json_put(recipe, "seed", json_integer(settings->options.seed.integer), error) &&
           json_put(recipe, "vocab-size", json_integer(trains ? settings->config.vocabulary : 0), error) &&
           json_put(recipe, "width", json_integer(vocab->word_capacity), error);
}

bool recipe_check_options(const json_t *recipe, const struct settings *settings, snug_error *error) {
    const snug_options *options = &settings->options;
    snug_options *defaults = snug_options_create("train", error);
    json_t *given = json_object();
    json_t *by_default = json_object();
    bool ok = defaults && put_options(given, options, true, error) && put_options(by_default, defaults, true, error);
    for (int i = 0; ok && i < COUNT_OF(reading_options); i++) {
        const char *name = reading_options[i];
        const char *value = json_text_or(given, name, "");
        ok = json_is_missing(given, name) || json_text_is(by_default, name, value) ||
             json_text_is(recipe, name, value) ||
             (strcmp(name, "valid-share") == 0 && options->valid_share.real == 0) ||
             FAIL(error, SNUG_INVALID,
                  "%s was not prepared with --%s %.200s. Leave that out, or prepare the source files again.",
                  settings->store.text, name, value);
    }
    json_decref(by_default);
    json_decref(given);
    snug_options_free(defaults);
    return ok;
}

bool recipe_has_current_rules(const struct store *store) {
    return json_integer_value(json_object_get(store_recipe(store), RULES_KEY)) == RULES_VERSION;
}

bool recipe_joins_answers(const struct store *store) {
    return json_integer_value(json_object_get(store_recipe(store), RULES_KEY)) >= FIRST_RULES_JOINING_ANSWERS;
}

/* The keys whose values snug works out from a model's files, and the options to name for them in a message. */
static const char *const derived_keys[][2] = {
    {TEMPLATES_KEY, "chat-template or --template-args"},
    {LAYOUT_KEY, "chat, the chat template or the end token"},
    {END_TOKEN_KEY, "model"},
    {ADDED_TOKENS_KEY, "add-tokens"},
};

/* Other rules work other values out of the same files, so a store of theirs is compared by its options alone. */
static const char *compare_key(const json_t *recipe, const struct store *store, const char *key) {
    if (strcmp(key, RULES_KEY) == 0 ||
        json_equal(json_object_get(recipe, key), json_object_get(store_recipe(store), key))) {
        return NULL;
    }
    for (int i = 0; i < COUNT_OF(derived_keys); i++) {
        if (strcmp(key, derived_keys[i][0]) == 0) {
            return recipe_has_current_rules(store) ? derived_keys[i][1] : NULL;
        }
    }
    return key;
}

const char *recipe_first_difference(json_t *recipe, const struct store *store) {
    json_t *const both[] = {recipe, (json_t *)store_recipe(store)};
    const char *difference = NULL;
    for (int i = 0; i < COUNT_OF(both); i++) {
        const char *key = NULL;
        json_t *value = NULL;
        json_object_foreach (both[i], key, value) {
            difference = difference ? difference : compare_key(recipe, store, key);
        }
    }
    return difference;
}
