/* Loads tokenizer.json, component by component. Its truncation and padding settings are ignored, since callers decide
 * lengths themselves. */
#include "data/tokenizer/load.h"

#include "base/memory.h"
#include "base/utf8.h"
#include "data/tokenizer/config.h"
#include "data/tokenizer/post_processor.h"
#include "data/tokenizer/sentencepiece/segmenter.h"

static bool read_added_token(struct tokenizer *tokenizer, const json_t *json, struct normalizer_scratch *work,
                             snug_error *error) {
    struct span text = {json_text_or(json, "content", ""),
                        (int64_t)json_string_length(json_object_get(json, "content"))};
    bool is_normalized = component_flag(json, "normalized") && !tokenizer->segmenters[0];
    int64_t id = 0;
    if (!json_integer_within(json_object_get(json, "id"), 0, MAX_ID, &id)) {
        return FAIL(error, SNUG_INVALID, "the token \"%.60s\" has no id from 0 to %d.", text.text, MAX_ID);
    }
    struct added_token token = {.id = (int32_t)id,
                                .is_special = component_flag(json, "special"),
                                .is_single_word = component_flag(json, "single_word"),
                                .strips_left = component_flag(json, "lstrip"),
                                .strips_right = component_flag(json, "rstrip")};
    bool is_new = id >= tokenizer->token_count || tokenizer->tokens[id].length == 0;
    return (!is_new || tokenizer_set_token(tokenizer, token.id, text, error)) &&
           (!is_normalized || normalize(&tokenizer->normalizer, work, &text, error)) &&
           added_tokens_add(&tokenizer->added[is_normalized], token, text, error);
}

static bool read_components(struct tokenizer *tokenizer, const json_t *json, const struct json_found *lists,
                            snug_error *error) {
    const json_t *added = json_object_get(json, "added_tokens");
    struct normalizer_scratch work = {0};
    bool ok = normalizer_read(&tokenizer->normalizer, json_object_get(json, "normalizer"), error) &&
              pre_tokenizer_read(&tokenizer->pre_tokenizer, json_object_get(json, "pre_tokenizer"), error) &&
              vocabulary_read(tokenizer, json_object_get(json, "model"), lists, error) &&
              segmenters_read(tokenizer, json_object_get(json, "normalizer"), error) &&
              normalizer_scratch_create(&work, error);
    if (tokenizer->segmenters[0]) {
        memory_free(tokenizer->ranks);
        tokenizer->ranks = NULL;
    }
    for (size_t i = 0; ok && i < json_array_size(added); i++) {
        ok = read_added_token(tokenizer, json_array_get(added, i), &work, error);
    }
    normalizer_scratch_free(&work);
    return ok && added_tokens_index(&tokenizer->added[0], error) && added_tokens_index(&tokenizer->added[1], error) &&
           post_processor_read(tokenizer, json_object_get(json, "post_processor"), error) &&
           token_decoder_read(&tokenizer->decoder, json_object_get(json, "decoder"), tokenizer->is_byte_level, error);
}

/* Copies the text from `*from` up to the content of `list`, and skips that content. Its line ends are kept, so that the
 * line numbers in Jansson's errors stay right. */
static void copy_around(struct buffer *rest, const char **from, const struct json_found *list) {
    struct span inside = json_inside(list);
    if (inside.length > 0) {
        buffer_append(rest, *from, inside.text - *from);
        for (int64_t at = 0; (at = span_find(inside, at, span_of("\n"))) < inside.length; at++) {
            buffer_append(rest, "\n", 1);
        }
        *from = inside.text + inside.length;
    }
}

json_t *tokenizer_json_parse(struct span text, struct json_scan *scan, size_t flags, const char *origin,
                             snug_error *error) {
    struct json_found *found = scan->found;
    struct buffer rest = {0};
    const char *from = text.text;
    scan->at = span_after_byte_order_mark(text).text;
    scan->end = text.text + text.length;
    /* Text that cannot be scanned goes to Jansson whole, which then says what is wrong with it. */
    if (utf8_valid_length(text.text, text.length) == text.length && json_scan_value(scan)) {
        bool is_swapped = found[0].kind && found[1].kind && found[1].span.text < found[0].span.text;
        copy_around(&rest, &from, &found[is_swapped]);
        copy_around(&rest, &from, &found[!is_swapped]);
    } else {
        memset(found, 0, sizeof scan->found);
    }
    buffer_append(&rest, from, scan->end - from);
    rest.failed |= scan->failed;
    json_t *json = buffer_check(&rest, error)
                       ? json_parse_object(rest.data, rest.length, flags | JSON_ALLOW_NUL, origin, error)
                       : NULL;
    buffer_free(&rest);
    return json;
}

bool tokenizer_parse(struct tokenizer *tokenizer, struct span text, const char *origin, snug_error *error) {
    struct json_scan scan = {.paths = {"model.vocab", "model.merges"}};
    *tokenizer = (struct tokenizer){0};
    json_t *json = tokenizer_json_parse(text, &scan, JSON_DECODE_INT_AS_REAL, origin, error);
    bool ok = json && read_components(tokenizer, json, scan.found, error);
    if (json && !ok) {
        error_prepend(error, "%s: ", origin);
    }
    json_decref(json);
    return ok;
}

bool tokenizer_load(struct tokenizer *tokenizer, const char *path, snug_error *error) {
    struct buffer text = {0};
    *tokenizer = (struct tokenizer){0};
    bool ok = tokenizer_text_read(path, &text, error) && tokenizer_parse(tokenizer, buffer_span(&text), path, error);
    buffer_free(&text);
    memory_trim();
    return ok;
}
