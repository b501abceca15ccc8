/* Reads a tokenizer's configuration, and writes its overrides (overrides.h) into the text of tokenizer.json. */
#include "data/tokenizer/config.h"

#include "base/memory.h"
#include "base/name_index.h"
#include "base/numbers.h"
#include "data/tokenizer/load.h"
#include "data/tokenizer/overrides.h"
#include "data/tokenizer/sentencepiece/folders.h"
#include "data/tokenizer/sentencepiece/model_file.h"

#define MAX_FILE_BYTES (256 * MIB)

bool tokenizer_config_read(const char *path, json_t **json, snug_error *error) {
    struct path file = path_beside(path, TOKENIZER_CONFIG_NAME);
    return !*path || !path_exists(file.text) ||
           (*json = json_read_object(file.text, JSON_DECODE_INT_AS_REAL, error)) != NULL;
}

struct label tokenizer_config_token(const json_t *json, const char *key) {
    return format_label("%s", json_text_or(json, key, json_text_or(json_object_get(json, key), "content", "")));
}

bool tokenizer_config_has_class(const json_t *json, const char *name) {
    return span_starts_with(span_of(json_text_or(json, "tokenizer_class", "")), span_of(name));
}

/* Reads the config.json beside the tokenizer.json `path`. Leaves `json` NULL if there is none, or if it is malformed,
 * which is for a reader of the model to report. */
static bool read_model_config(const char *path, json_t **json, snug_error *error) {
    struct path file = path_beside(path, "config.json");
    return !path_exists(file.text) || (*json = json_read_object(file.text, JSON_DECODE_INT_AS_REAL, error)) != NULL ||
           error->status == SNUG_INVALID;
}

/* Replaces `text` by a tokenizer.json of `components` and `model`. The model's text is a span of the old `text`, and is
 * moved in place, since it may have tens of megabytes. */
static bool replace_text(struct buffer *text, const json_t *components, struct span model, snug_error *error) {
    struct buffer head = {0};
    int64_t offset = model.text - text->data;
    buffer_print(&head, "{");
    json_append(&head, components, JSON_PAGE | JSON_EMBED);
    head.length -= head.length > 0; /* drop the line end after the last component */
    buffer_print(&head, ",\n  \"model\": ");
    buffer_append(text, head.data, max64(head.length - offset, 0)); /* only to make room */
    bool ok = buffer_check(&head, error) && buffer_check(text, error);
    if (ok) {
        memmove(text->data + head.length, text->data + offset, (size_t)model.length);
        memcpy(text->data, head.data, (size_t)head.length);
        text->length = head.length + model.length;
        buffer_print(text, "\n}\n");
    }
    buffer_free(&head);
    return ok && buffer_check(text, error);
}

/* Rewrites `text` if the configurations override anything. Malformed JSON is left as it is, for the loader to report.
 */
static bool override(struct buffer *text, const json_t *config, const json_t *model_config, snug_error *error) {
    struct json_scan scan = {.paths = {"model"}};
    json_t *original = tokenizer_json_parse(buffer_span(text), &scan, 0, TOKENIZER_NAME, error);
    if (!original || scan.found[0].kind != JSON_KIND_CONTAINER || !scan.found[0].is_exact) {
        bool ok = original || error->status == SNUG_INVALID;
        json_decref(original);
        return ok;
    }
    json_object_del(original, "model");
    const struct override_sources sources = {config, model_config, scan.found[0].span};
    json_t *components = json_deep_copy(original);
    bool ok = (components || FAIL_NO_MEMORY(error)) && overrides_apply(components, &sources, error) &&
              (json_equal(components, original) || replace_text(text, components, sources.model, error));
    json_decref(components);
    json_decref(original);
    return ok;
}

/* Whether the file has a name by which transformers would find it, so that the files beside it apply. */
static bool is_of_folder(const char *path) {
    return strcmp(path_name(path), TOKENIZER_NAME) == 0 ||
           name_index(path_name(path), vocabulary_file_names, VOCABULARY_LEADS) >= 0;
}

bool tokenizer_text_read(const char *path, struct buffer *text, snug_error *error) {
    json_t *config = NULL;
    json_t *model_config = NULL;
    bool ok = file_load(path, MAX_FILE_BYTES, text, error) &&
              (!is_of_folder(path) || tokenizer_config_read(path, &config, error)) &&
              (!component_flag(config, "split_special_tokens") ||
               FAIL(error, SNUG_INVALID, "%s: split_special_tokens is supported only when it is false.",
                    path_beside(path, TOKENIZER_CONFIG_NAME).text));
    bool converts = ok && is_sentencepiece_file(path, buffer_span(text));
    ok = ok && (!is_of_folder(path) || read_model_config(path, &model_config, error));
    if (ok && strcmp(path_name(path), vocabulary_file_names[VOCAB_TXT]) == 0) {
        ok = vocab_txt_convert(path, config, text, error);
    } else if (ok && converts) {
        buffer_clear(text);
        ok = sentencepiece_convert(path, config, model_config, text, error);
    }
    ok = ok &&
         (!(config || overrides_apply_without_config(model_config)) || override(text, config, model_config, error));
    json_decref(model_config);
    json_decref(config);
    memory_trim();
    return ok;
}
