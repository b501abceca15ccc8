/* Reads and writes the modules of sentence-transformers: a Transformer, a Pooling and perhaps a Normalize. */
#include "infer/pretrained/sentence_modules.h"

#include "base/name_index.h"
#include "data/readers/spans.h"
#include "data/tokenizer/config.h"
#include "models/config_labels.h"

#define TRANSFORMER_CONFIG_NAME "sentence_bert_config.json"
#define POOLING_FOLDER "1_Pooling"
#define SWITCH_PREFIX "pooling_mode_"

/* Version 6 names the mode, and earlier ones have a switch for each. */
static const char *const mode_names[] = {[POOL_FIRST] = "cls", [POOL_MEAN] = "mean", [POOL_LAST] = "lasttoken"};
static const char *const switch_names[] = {[POOL_FIRST] = SWITCH_PREFIX "cls_token",
                                           [POOL_MEAN] = SWITCH_PREFIX "mean_tokens",
                                           [POOL_LAST] = SWITCH_PREFIX "lasttoken"};

/* `json` stays NULL if there is no such file. */
static bool fetch_json(struct location *location, const char *name, json_t **json, snug_error *error) {
    struct buffer text = {0};
    bool found = false;
    bool ok = location_fetch_file(location, name, FILE_OPTIONAL, &found, error);
    const struct path path = path_join(location->folder.text, name);
    if (ok && found && (ok = file_load(path.text, 16 * MIB, &text, error))) {
        const struct span content = span_after_byte_order_mark(buffer_span(&text));
        json_error_t fault = {0};
        *json = json_loadb(content.text, (size_t)content.length, JSON_DECODE_INT_AS_REAL, &fault);
        ok = *json || (*fault.text && json_error_code(&fault) != json_error_out_of_memory
                           ? FAIL(error, SNUG_INVALID, "%s, line %d: %s.", path.text, fault.line, fault.text)
                           : FAIL_NO_MEMORY(error));
    }
    buffer_free(&text);
    return ok;
}

static bool read_pooling(struct location *location, const char *folder, struct model_head *head, snug_error *error) {
    json_t *json = NULL;
    const bool is_plain = *folder && *folder != '.' && !folder[strspn(folder, PLAIN_NAME_CHARACTERS)];
    bool ok = !is_plain || fetch_json(location, format_label("%s/" CONFIG_NAME, folder).text, &json, error);
    const json_t *named = json_object_get(json, "pooling_mode");
    const char *name = json_string_value(json_array_size(named) == 1 ? json_array_get(named, 0) : named);
    int mode = name ? name_index(name, mode_names, COUNT_OF(mode_names)) : -1;
    int modes = named != NULL;
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (json, key, value) {
        if (span_has_prefix(span_of(key), SWITCH_PREFIX) && json_is_true(value)) {
            mode = name_index(key, switch_names, COUNT_OF(switch_names));
            modes++;
        }
    }
    json_decref(json);
    head->pooling = mode >= 0 ? (enum pooling)mode : head->pooling;
    return ok && ((mode >= 0 && modes == 1) ||
                  FAIL(error, SNUG_INVALID,
                       "%s: the Pooling module must have a config.json with one mode, of cls, mean and lasttoken.",
                       location->folder.text));
}

static bool read_modules(struct location *location, const json_t *modules, struct model_head *head, snug_error *error) {
    static const char *const types[] = {"Transformer", "Pooling", "Normalize"};
    for (size_t i = 0; i < json_array_size(modules); i++) {
        const struct span type = span_last_part(span_of(json_text_or(json_array_get(modules, i), "type", "")), ".");
        if (i >= COUNT_OF(types) || !spans_equal(type, span_of(types[i]))) {
            return FAIL(
                error, SNUG_INVALID,
                "%s/" MODULES_NAME
                " has the module %s. snug computes a Transformer, then a Pooling, and then perhaps a Normalize.",
                location->folder.text, span_excerpt(type, 60).text);
        }
    }
    head->normalizes = json_array_size(modules) == COUNT_OF(types);
    return read_pooling(location, json_text_or(json_array_get(modules, 1), "path", ""), head, error);
}

bool sentence_modules_read(struct location *location, struct model_config *config, snug_error *error) {
    json_t *modules = NULL;
    json_t *transformer = NULL;
    json_t *tokenizer = NULL;
    bool ok = fetch_json(location, MODULES_NAME, &modules, error);
    if (ok && modules) {
        int64_t length = 0;
        model_choose_output(config, OUTPUT_EMBEDDING);
        ok = read_modules(location, modules, &config->head, error) &&
             fetch_json(location, TRANSFORMER_CONFIG_NAME, &transformer, error);
        /* Version 6 keeps the length with the tokenizer. */
        ok = ok && (!json_is_missing(transformer, "max_seq_length") ||
                    fetch_json(location, TOKENIZER_CONFIG_NAME, &tokenizer, error));
        const json_t *stated =
            tokenizer ? json_object_get(tokenizer, "model_max_length") : json_object_get(transformer, "max_seq_length");
        config->head.max_tokens =
            json_integer_within(stated, 1, tokenizer ? MAX_DEFAULT_CONTEXT : MAX_CONTEXT, &length) ? (int)length : 0;
    }
    json_decref(tokenizer);
    json_decref(transformer);
    json_decref(modules);
    return ok;
}

static json_t *module_json(int index, const char *path, const char *type) {
    return json_pack("{si ss ss ss}", "idx", index, "name", format_label("%d", index).text, "path", path, "type",
                     format_label("sentence_transformers.models.%s", type).text);
}

bool sentence_modules_add(struct sealed_writer *folder, const struct model_config *config, snug_error *error) {
    const struct model_head *head = &config->head;
    json_t *modules =
        head->normalizes
            ? json_pack("[ooo]", module_json(0, "", "Transformer"), module_json(1, POOLING_FOLDER, "Pooling"),
                        module_json(2, "2_Normalize", "Normalize"))
            : json_pack("[oo]", module_json(0, "", "Transformer"), module_json(1, POOLING_FOLDER, "Pooling"));
    return sealed_add_json(folder, MODULES_NAME, modules, error) &&
           sealed_add_json(folder, POOLING_FOLDER "/" CONFIG_NAME,
                           json_pack("{si sb sb sb}", "word_embedding_dimension", config->width,
                                     switch_names[POOL_FIRST], head->pooling == POOL_FIRST, switch_names[POOL_MEAN],
                                     head->pooling == POOL_MEAN, switch_names[POOL_LAST], head->pooling == POOL_LAST),
                           error) &&
           sealed_add_json(
               folder, TRANSFORMER_CONFIG_NAME,
               json_pack("{si sb}", "max_seq_length", model_default_context(config), "do_lower_case", false), error);
}
