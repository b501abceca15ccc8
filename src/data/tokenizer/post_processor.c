/* Reads and writes the post-processor's template for a single text. */
#include "data/tokenizer/post_processor.h"

#include "data/tokenizer/languages.h"

static bool add_id(const struct tokenizer *tokenizer, struct token_list *list, const json_t *json, snug_error *error) {
    int64_t id = 0;
    return json_integer_within(json, 0, tokenizer->token_count - 1, &id)
               ? token_list_add(list, (int32_t)id, error)
               : FAIL(error, SNUG_INVALID, "the post_processor has a token that is not in the vocabulary.");
}

/* Reads a TemplateProcessing step. Its special tokens before the text go to `bos_ids`, and those after it to
 * `eos_ids`. */
static bool read_template(struct tokenizer *tokenizer, const json_t *json, snug_error *error) {
    const json_t *parts = json_object_get(json, "single");
    struct token_list *list = &tokenizer->bos_ids;
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(parts); i++) {
        const char *name = json_text_or(json_object_get(json_array_get(parts, i), "SpecialToken"), "id", NULL);
        const json_t *ids =
            name ? json_object_get(json_object_get(json_object_get(json, "special_tokens"), name), "ids") : NULL;
        list = name ? list : &tokenizer->eos_ids;
        ok = !name || ids || FAIL(error, SNUG_INVALID, "the post_processor does not define %.60s.", name);
        for (size_t j = 0; ok && j < json_array_size(ids); j++) {
            ok = add_id(tokenizer, list, json_array_get(ids, j), error);
        }
    }
    return ok;
}

static bool read_step(void *target, const json_t *json, snug_error *error) {
    struct tokenizer *tokenizer = target;
    const char *type = json_text_or(json, "type", "with no type");
    if (strcmp(type, "ByteLevel") == 0) {
        return true; /* a ByteLevel post-processor changes only offsets, which snug does not use */
    }
    if (tokenizer->bos_ids.count + tokenizer->eos_ids.count > 0) {
        return component_unsupported("post_processor", "after a template", error);
    }
    if (strcmp(type, "RobertaProcessing") == 0 || strcmp(type, "BertProcessing") == 0) {
        return add_id(tokenizer, &tokenizer->bos_ids, json_array_get(json_object_get(json, "cls"), 1), error) &&
               add_id(tokenizer, &tokenizer->eos_ids, json_array_get(json_object_get(json, "sep"), 1), error);
    }
    return strcmp(type, "TemplateProcessing") == 0 ? read_template(tokenizer, json, error)
                                                   : component_unsupported("post_processor", type, error);
}

/* The id of the first of `spellings`, a NULL-terminated list, that is an added token; or -1. A special token comes
 * before any other, since Gemma has <s> and </s> as the tags of HTML. */
static int32_t find_added(const struct tokenizer *tokenizer, const char *const *spellings) {
    const struct added_token *best = NULL;
    for (int i = 0; spellings[i]; i++) {
        const struct added_token *token = tokenizer_added_token(tokenizer, spellings[i]);
        best = token && (!best || token->is_special > best->is_special) ? token : best;
    }
    return best ? best->id : -1;
}

static const char *const ends[] = {EOS_TOKEN_TEXT, "<|end_of_text|>", "</s>", "<eos>", "[EOS]", NULL};

bool is_end_token_text(struct span text) {
    bool is_end = false;
    for (int i = 0; ends[i]; i++) {
        is_end |= spans_equal(text, span_of(ends[i]));
    }
    return is_end;
}

bool tokenizer_set_eos(struct tokenizer *tokenizer, int32_t id, snug_error *error) {
    tokenizer->eos_token = id;
    tokenizer->eos_ids.count = 0;
    return token_list_add(&tokenizer->eos_ids, id, error);
}

bool post_processor_read(struct tokenizer *tokenizer, const json_t *json, snug_error *error) {
    static const char *const starts[] = {BOS_TOKEN_TEXT, "<s>", "<pad>", NULL};
    struct token_list *eos_ids = &tokenizer->eos_ids;
    if (!component_each(json, "processors", read_step, tokenizer, error)) {
        return false;
    }
    /* mBART's end token is followed by a language. */
    int64_t last =
        eos_ids->count - 1 - (eos_ids->count > 1 && is_language_token(tokenizer, eos_ids->ids[eos_ids->count - 1]));
    tokenizer->eos_token = last >= 0 ? eos_ids->ids[last] : find_added(tokenizer, ends);
    tokenizer->post_processor_adds_eos = eos_ids->count > 0;
    tokenizer->start_token = find_added(tokenizer, starts);
    tokenizer->start_token = tokenizer->start_token < 0 ? tokenizer->eos_token : tokenizer->start_token;
    return eos_ids->count > 0 || tokenizer->eos_token < 0 || token_list_add(eos_ids, tokenizer->eos_token, error);
}

static bool append_special(json_t *template, json_t *definitions, const struct tokenizer *vocabulary,
                           struct id_span ids) {
    bool ok = true;
    for (int64_t i = 0; ok && i < ids.count; i++) {
        struct span text = token_span(vocabulary, ids.ids[i]);
        json_t *name = json_stringn(text.text, (size_t)text.length);
        ok = name &&
             json_array_append_new(template, json_pack("{s{sO si}}", "SpecialToken", "id", name, "type_id", 0)) == 0 &&
             json_object_set_new(definitions, json_string_value(name),
                                 json_pack("{sO s[i] s[O]}", "id", name, "ids", ids.ids[i], "tokens", name)) == 0;
        json_decref(name);
    }
    return ok;
}

static bool append_sequence(json_t *template, const char *name) {
    return json_array_append_new(template, json_pack("{s{ss si}}", "Sequence", "id", name, "type_id", 0)) == 0;
}

json_t *post_processor_json(const struct tokenizer *vocabulary, struct id_span before, struct id_span after) {
    if (before.count + after.count == 0) {
        return json_null();
    }
    json_t *json = json_pack("{ss s[] s[] s{}}", "type", "TemplateProcessing", "single", "pair", "special_tokens");
    json_t *definitions = json_object_get(json, "special_tokens");
    for (int is_pair = 0; json && is_pair < 2; is_pair++) {
        json_t *template = json_object_get(json, is_pair ? "pair" : "single");
        if (!append_special(template, definitions, vocabulary, before) || !append_sequence(template, "A") ||
            (is_pair && !append_sequence(template, "B")) || !append_special(template, definitions, vocabulary, after)) {
            json_decref(json);
            json = NULL;
        }
    }
    return json;
}
