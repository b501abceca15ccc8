/* Parses and prints the entries of --corpora. */
#include "app/options/corpus.h"

#include "base/escape.h"
#include "base/name_index.h"
#include "base/yaml.h"
#include "data/store/corpus.h"

#include <stdlib.h>

static const char *const own_options[] = {
    "data",        "source",          "target",          "valid",      "valid-source", "valid-target",
    "valid-share", "data-format",     "data-kind",       "text-field", "source-field", "target-field",
    "prefix",      "source-language", "target-language", "header",     "documents",    "encoding",
    "alignment",   "label-field",     "negative-field"};

enum { MAX_NAME_BYTES = 40 };
static const double MAX_WEIGHT = 1e9;

static bool read_name(struct corpus_entry *entry, const char *text, snug_error *error) {
    entry->name = format_label("%s", text);
    return (*text && strlen(text) <= MAX_NAME_BYTES && is_utf8(span_of(text)) &&
            escape_free_length(span_of(text), "\"\n\t") == (int64_t)strlen(text)) ||
           FAIL(error, SNUG_INVALID, "a corpus's name must be one line of up to %d bytes, without quotes.",
                MAX_NAME_BYTES);
}

static bool read_weight(struct corpus_entry *entry, const char *text, snug_error *error) {
    const struct option_row row = {"weight", .type = OPTION_REAL, .high = MAX_WEIGHT};
    struct option weight = {0};
    bool ok = option_parse(&row, text, &weight, error);
    entry->weight = weight.real;
    return ok ||
           FAIL(error, SNUG_INVALID, "a corpus's weight must be a number from 0 to %g, not '%.60s'.", MAX_WEIGHT, text);
}

static bool refuse_key(const char *key, snug_error *error) {
    const char *nearest = name_distance(key, "name") < name_distance(key, "weight") ? "name" : "weight";
    for (int i = 0; i < COUNT_OF(own_options); i++) {
        nearest = name_distance(key, own_options[i]) < name_distance(key, nearest) ? own_options[i] : nearest;
    }
    if (option_lookup(COMMAND_TRAIN, key)) {
        return FAIL(error, SNUG_INVALID, "%s holds for the whole run, so it cannot stand in a corpus.", key);
    }
    return name_distance(key, nearest) <= 2
               ? FAIL(error, SNUG_INVALID, "a corpus has no key %.60s. Did you mean %s?", key, nearest)
               : FAIL(error, SNUG_INVALID,
                      "a corpus has no key %.60s. Its files go under data, or under source and target.", key);
}

static bool read_key(struct corpus_entry *entry, const char *key, const json_t *value, snug_error *error) {
    const struct option_row *row =
        name_index(key, own_options, COUNT_OF(own_options)) >= 0 ? option_lookup(COMMAND_TRAIN, key) : NULL;
    bool is_name = strcmp(key, "name") == 0;
    if (!row && !is_name && strcmp(key, "weight") != 0) {
        return refuse_key(key, error);
    }
    bool is_list = row && option_is_list(row) && json_is_array(value);
    bool ok = true;
    for (size_t i = 0; ok && !json_is_null(value) && i < (is_list ? json_array_size(value) : 1); i++) {
        const char *text = json_string_value(is_list ? json_array_get(value, i) : value);
        ok = !text ? FAIL(error, SNUG_INVALID, "%s takes a single value.", key)
             : row ? option_set(entry->options, row, text, "", error)
                   : (is_name ? read_name : read_weight)(entry, text, error);
    }
    return ok;
}

bool corpus_entry_parse(struct corpus_entry *entry, const char *text, snug_error *error) {
    *entry = (struct corpus_entry){.weight = WEIGHT_BY_SIZE, .options = snug_options_create("train", error)};
    json_t *json = entry->options ? yaml_parse_mapping(span_of(text), "a corpus", error) : NULL;
    const char *key = NULL;
    json_t *value = NULL;
    bool ok = json != NULL;
    json_object_foreach (json, key, value) {
        ok = ok && read_key(entry, key, value, error);
    }
    json_decref(json);
    if (!ok) {
        return false;
    }
    const snug_options *own = entry->options;
    bool validates = own->valid.known || own->valid_source.known || own->valid_target.known;
    if (options_name_data(own)) {
        return entry->weight != 0 || FAIL(error, SNUG_INVALID,
                                          "a corpus with a weight of 0 is only validated on, so give its files under "
                                          "valid, or under valid-source and valid-target.");
    }
    ok = (validates && entry->weight <= 0) ||
         FAIL(error, SNUG_INVALID, "a corpus needs its files under data, or under source and target.");
    entry->weight = 0;
    return ok;
}

void corpus_entry_append(struct buffer *text, const struct corpus_entry *entry, bool has_paths) {
    const char *separator = "";
    buffer_print(text, "{");
    if (*entry->name.text) {
        buffer_print(text, "name: ");
        yaml_append_scalar(text, span_of(entry->name.text));
        separator = ", ";
    }
    for (int i = 0; i < COUNT_OF(own_options); i++) {
        const struct option_row *row = option_lookup(COMMAND_TRAIN, own_options[i]);
        const struct option *option = option_of(entry->options, row);
        if (option->given && option->known && (has_paths || row->type < OPTION_PATH)) {
            buffer_print(text, "%s%s: ", separator, row->name);
            option_append_value(text, row, option);
            separator = ", ";
        }
    }
    if (entry->weight >= 0) {
        buffer_print(text, "%sweight: %s", separator, format_real(entry->weight).text);
    }
    buffer_print(text, "}");
}

bool corpus_entry_add(struct names *texts, const char *text, snug_error *error) {
    struct corpus_entry entry = {0};
    struct buffer line = {0};
    bool ok =
        (texts->count < MAX_CORPORA || FAIL(error, SNUG_INVALID, "a run takes at most %d corpora.", MAX_CORPORA)) &&
        corpus_entry_parse(&entry, text, error);
    if (ok) {
        corpus_entry_append(&line, &entry, true);
    }
    ok = ok && buffer_check(&line, error) && names_add(texts, line.data, error);
    buffer_free(&line);
    snug_options_free(entry.options);
    return ok;
}
