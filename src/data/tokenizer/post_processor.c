/* Reads and writes the post-processor's templates. */
#include "data/tokenizer/post_processor.h"

#include "data/tokenizer/languages.h"

static bool add_id(const struct tokenizer *tokenizer, struct token_list *list, const json_t *json, snug_error *error) {
    int64_t id = 0;
    return json_integer_within(json, 0, tokenizer->token_count - 1, &id)
               ? token_list_add(list, (int32_t)id, error)
               : FAIL(error, SNUG_INVALID, "the post_processor has a token that is not in the vocabulary.");
}

static bool add_special(const struct tokenizer *tokenizer, struct token_list *list, const json_t *json,
                        const json_t *part, snug_error *error) {
    const char *name = json_text_or(json_object_get(part, "SpecialToken"), "id", "");
    const json_t *ids = json_object_get(json_object_get(json_object_get(json, "special_tokens"), name), "ids");
    bool ok = ids || FAIL(error, SNUG_INVALID, "the post_processor does not define %.60s.", name);
    for (size_t j = 0; ok && j < json_array_size(ids); j++) {
        ok = add_id(tokenizer, list, json_array_get(ids, j), error);
    }
    return ok;
}

static bool has_second_type(const json_t *part, const char *kind) {
    return json_number_value(json_object_get(json_object_get(part, kind), "type_id")) > 0;
}

/* Reads what the template for pairs has between its two texts. */
static bool read_pair_template(struct tokenizer *tokenizer, const json_t *json, snug_error *error) {
    const json_t *parts = json_object_get(json, "pair");
    int64_t first_type_ids = 0;
    bool ok = true;
    for (size_t i = 0, texts = 0; ok && texts < 2 && i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        if (json_is_missing(part, "SpecialToken")) {
            texts++;
            tokenizer->first_type_ids = has_second_type(part, "Sequence") ? first_type_ids : -1;
        } else if (texts == 1) {
            ok = add_special(tokenizer, &tokenizer->between_ids, json, part, error);
            first_type_ids = has_second_type(part, "SpecialToken") ? first_type_ids : tokenizer->between_ids.count;
        }
    }
    return ok;
}

/* Reads a TemplateProcessing step. Its special tokens before a single text go to `bos_ids`, and those after it to
 * `eos_ids`. */
static bool read_template(struct tokenizer *tokenizer, const json_t *json, snug_error *error) {
    const json_t *parts = json_object_get(json, "single");
    struct token_list *list = &tokenizer->bos_ids;
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        const bool is_text = json_is_missing(part, "SpecialToken");
        list = is_text ? &tokenizer->eos_ids : list;
        ok = is_text || add_special(tokenizer, list, json, part, error);
    }
    return ok && read_pair_template(tokenizer, json, error);
}

/* BERT's pair has one separator and two types, and RoBERTa's two separators and one type. */
static bool read_separators(struct tokenizer *tokenizer, const json_t *json, bool is_bert, snug_error *error) {
    const json_t *separator = json_array_get(json_object_get(json, "sep"), 1);
    tokenizer->first_type_ids = is_bert ? 1 : -1;
    return add_id(tokenizer, &tokenizer->bos_ids, json_array_get(json_object_get(json, "cls"), 1), error) &&
           add_id(tokenizer, &tokenizer->eos_ids, separator, error) &&
           add_id(tokenizer, &tokenizer->between_ids, separator, error) &&
           (is_bert || add_id(tokenizer, &tokenizer->between_ids, separator, error));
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
        return read_separators(tokenizer, json, strcmp(type, "BertProcessing") == 0, error);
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
    tokenizer->first_type_ids = -1;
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
