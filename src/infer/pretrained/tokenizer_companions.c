/* Writes a saved model's chat templates, special tokens and tokenizer class. */
#include "infer/pretrained/tokenizer_companions.h"

#include "data/template/sources.h"
#include "data/tokenizer/config.h"
#include "data/tokenizer/languages.h"
#include "infer/pretrained/companions.h"

#define TEMPLATE_KEY "chat_template"

static bool put_template_list(json_t *json, json_t *templates, snug_error *error) {
    const char *name = NULL;
    json_t *source = NULL;
    bool ok = json_put(json, TEMPLATE_KEY, json_array(), error);
    json_object_foreach (templates, name, source) {
        ok = ok && (json_array_append_new(json_object_get(json, TEMPLATE_KEY),
                                          json_pack("{sssO}", "name", name, "template", source)) == 0 ||
                    FAIL_NO_MEMORY(error));
    }
    return ok;
}

/* In transformers, chat_template.jinja hides every template of tokenizer_config.json. A template that is already in
 * tokenizer_config.json stays there, since older programs look nowhere else. */
static bool put_templates(json_t *json, struct buffer *file, json_t *templates, snug_error *error) {
    json_t *only = json_object_size(templates) == 1 ? json_object_get(templates, DEFAULT_TEMPLATE) : NULL;
    buffer_clear(file);
    if (!json_is_string(only)) {
        return put_template_list(json, templates, error);
    }
    if (!json_equal(only, json_object_get(json, TEMPLATE_KEY))) {
        json_object_del(json, TEMPLATE_KEY);
        buffer_append(file, json_string_value(only), (int64_t)json_string_length(only));
    }
    return buffer_check(file, error);
}

bool companions_set_templates(struct trained_model *model, json_t *templates, json_t *special_tokens,
                              snug_error *error) {
    json_t *json = companion_parse(model, COMPANION_TOKENIZER, error);
    const char *key = NULL;
    json_t *text = NULL;
    bool ok = json && put_templates(json, &model->companions[COMPANION_CHAT_TEMPLATE], templates, error);
    json_object_foreach (special_tokens, key, text) {
        bool is_named = strcmp(tokenizer_config_token(json, key).text, json_text_or(special_tokens, key, "")) == 0 ||
                        json_object_get(json_object_get(json, "extra_special_tokens"), key);
        ok = ok && (is_named || json_put(json, key, json_incref(text), error));
    }
    ok = ok && companion_replace(model, COMPANION_TOKENIZER, json, error);
    json_decref(json);
    return ok;
}

bool companions_read_named_templates(struct trained_model *model, const char *tokenizer, snug_error *error) {
    json_t *templates = NULL;
    bool ok = !path_is_folder(path_beside(tokenizer, CHAT_TEMPLATES_FOLDER).text) ||
              (chat_templates_read(tokenizer, &templates, error) &&
               (json_object_size(templates) == 0 || companions_set_templates(model, templates, NULL, error)));
    json_decref(templates);
    return ok;
}

/* The state of completing the files. */
struct completion {
    const struct tokenizer *tokenizer;
    json_t *json; /* tokenizer_config.json */
    json_t *map;  /* special_tokens_map.json */
    bool has_changed_map;
    struct buffer templates; /* the text of all chat templates */
};

/* Whether a chat template reads a variable such as bos_token. Changing that token would change how chats are laid out.
 */
static bool is_in_templates(const struct completion *completion, const char *key) {
    return span_find(buffer_span(&completion->templates), 0, span_of(key)) < completion->templates.length;
}

static int32_t named_token(const struct completion *completion, const char *key) {
    return tokenizer_find_added(completion->tokenizer, tokenizer_config_token(completion->json, key).text);
}

/* A token's text, or JSON's null if the tokenizer has no such id. */
static json_t *token_json(const struct tokenizer *tokenizer, int32_t id) {
    if (id < 0 || id >= tokenizer->token_count) {
        return json_null();
    }
    struct span text = token_span(tokenizer, id);
    return json_lossy_string(path_format("%.*s", (int)text.length, text.text).text);
}

/* The keys of the original's class, and those that hold paths on the machine where it was saved. */
static const char *const dropped_keys[] = {
    "legacy",           "fix_mistral_regex", "auto_map",   "name_or_path", "tokenizer_file", "special_tokens_map_file",
    "vocab_file",       "merges_file",       "source_spm", "target_spm",   "spm_file",       "vocab",
    "target_vocab_file"};

/* Sets tokenizer_class to the class that takes tokenizer.json as it is, unless the tokenizer lays out or cuts its two
 * languages differently. Other classes apply rules of their own, which
 * differ between transformers 4 and 5. Version 4 needs three more settings: without model_input_names it makes token
 * type ids, which GPT-2 would add to its embeddings; it overrides ByteLevel's prefix space with add_prefix_space; and
 * it takes extra_special_tokens only as an object. */
static bool make_class_plain(json_t *json, const struct tokenizer *tokenizer, snug_error *error) {
    const struct pre_tokenizer *pre_tokenizer = &tokenizer->pre_tokenizer;
    bool prepends = pre_tokenizer_is_byte_level(pre_tokenizer) &&
                    pre_tokenizer->steps[pre_tokenizer->count - 1].prepend_scheme != PREPEND_NEVER;
    json_t *extra = json_object_get(json, "extra_special_tokens");
    const char *own = tokenizer_own_class(tokenizer);
    bool pads_left =
        tokenizer_config_has_class(json, "LlamaTokenizer") || tokenizer_config_has_class(json, "GemmaTokenizer");
    bool ok =
        (!pads_left || json_put_unless_set(json, "padding_side", json_string("left"), error)) &&
        (!json_is_array(extra) || json_put_unless_set(json, "additional_special_tokens", json_incref(extra), error));
    if (json_is_array(extra)) {
        json_object_del(json, "extra_special_tokens");
    }
    for (int i = 0; i < COUNT_OF(dropped_keys); i++) {
        json_object_del(json, dropped_keys[i]);
    }
    return ok && json_put(json, "tokenizer_class", json_string(own ? own : PLAIN_TOKENIZER_CLASS), error) &&
           json_put(json, "model_input_names", json_pack("[ss]", "input_ids", "attention_mask"), error) &&
           json_put(json, "add_prefix_space", json_boolean(prepends), error);
}

/* transformers would make an added token of any other that it found named as a special one. */
static bool is_added(const struct tokenizer *tokenizer, int32_t id) {
    struct span text = id >= 0 && id < tokenizer->token_count ? token_span(tokenizer, id) : span_of("");
    return text.length > 0 &&
           tokenizer_find_added(tokenizer, format_label("%.*s", (int)text.length, text.text).text) == id;
}

/* Names the special tokens, since the plain tokenizer class has no defaults for them. For an encoder-decoder,
 * CTranslate2 starts decoding from the padding token, and requires an unknown token. */
static bool name_special_tokens(const struct completion *completion, const struct model_config *config, int32_t end,
                                snug_error *error) {
    const struct tokenizer *tokenizer = completion->tokenizer;
    json_t *json = completion->json;
    bool translates = config->family->has_encoder;
    int32_t start = translates && config->start_token < tokenizer->token_count ? config->start_token : end;
    if (tokenizer_own_class(tokenizer)) {
        return true; /* such a class has its own defaults */
    }
    int32_t begin = tokenizer->bos_ids.count > 0             ? tokenizer->bos_ids.ids[0]
                    : translates || tokenizer->eos_token < 0 ? start
                                                             : tokenizer->eos_token;
    /* A template that reads a token which the file does not name was given the tokenizer's own in training. */
    bool keeps_begin = is_in_templates(completion, "bos_token")
                           ? tokenizer->bos_ids.count != 1 || !json_is_missing(json, "bos_token")
                           : json_object_get(json, "bos_token") != NULL;
    int32_t eos = is_in_templates(completion, "eos_token") && tokenizer->eos_token >= 0 ? tokenizer->eos_token : end;
    int32_t unknown = tokenizer_named_unknown(tokenizer) >= 0 ? tokenizer_named_unknown(tokenizer) : end;
    int32_t padding =
        !config->family->pads_with_start && is_added(tokenizer, config->pad_token - 1) ? config->pad_token - 1 : start;
    return (keeps_begin || json_put(json, "bos_token", token_json(tokenizer, begin), error)) &&
           json_put_unless_set(json, "eos_token", token_json(tokenizer, eos), error) &&
           json_put_unless_set(json, "pad_token", token_json(tokenizer, padding), error) &&
           (!translates || json_put_unless_set(json, "unk_token", token_json(tokenizer, unknown), error));
}

/* Gives a special token's key another token, in both files, unless a chat template depends on that key. */
static bool rename_token(struct completion *completion, const char *key, int32_t id, snug_error *error) {
    if (named_token(completion, key) == id || is_in_templates(completion, key)) {
        return true;
    }
    bool is_in_map = json_object_get(completion->map, key) != NULL;
    completion->has_changed_map |= is_in_map;
    return json_put(completion->json, key, token_json(completion->tokenizer, id), error) &&
           (!is_in_map || json_put(completion->map, key, token_json(completion->tokenizer, id), error));
}

/* A padding token other than `end`, or -1 if the vocabulary has none to spare. A chat's own tokens will not do. */
static int32_t other_padding(const struct completion *completion, int32_t end) {
    const struct tokenizer *tokenizer = completion->tokenizer;
    const int32_t choices[] = {
        named_token(completion, "pad_token"),     tokenizer_find_added(tokenizer, "<|finetune_right_pad_id|>"),
        tokenizer_find_added(tokenizer, "<pad>"), tokenizer_find_added(tokenizer, "<|pad|>"),
        named_token(completion, "unk_token"),     tokenizer->eos_token};
    for (int i = 0; i < COUNT_OF(choices); i++) {
        if (choices[i] >= 0 && choices[i] != end) {
            return choices[i];
        }
    }
    return -1;
}

/* Makes the token that a decoder-only model was taught to end with its eos_token, though a model that was tuned on
 * other data than chats keeps the end of its chats. The padding token must be another one, since transformers' data
 * collators leave padding out of the loss. */
static bool name_taught_end(struct completion *completion, struct model_config *config, int32_t end,
                            snug_error *error) {
    int32_t padding = other_padding(completion, end);
    if (padding >= 0 && config->pad_token - 1 == end) {
        config->pad_token = padding + 1;
    }
    return ((!config->input.is_chat && completion->templates.length > 0) ||
            rename_token(completion, "eos_token", end, error)) &&
           (padding < 0 || named_token(completion, "pad_token") != end ||
            rename_token(completion, "pad_token", padding, error));
}

/* Completes added_tokens_decoder, if the file has that list. llama.cpp's converter reads it. */
static bool list_added_tokens(json_t *json, const struct tokenizer *tokenizer, snug_error *error) {
    json_t *listed = json_object_get(json, "added_tokens_decoder");
    bool ok = true;
    for (int is_normalized = 0; json_is_object(listed) && is_normalized < 2; is_normalized++) {
        const struct added_tokens *added = &tokenizer->added[is_normalized];
        for (int64_t i = 0; ok && i < added->count; i++) {
            const struct added_token *token = &added->items[i];
            struct label id = format_label("%d", token->id);
            struct span listed_text = span_of(json_text_or(json_object_get(listed, id.text), "content", ""));
            ok = spans_equal(listed_text, token_span(tokenizer, token->id)) ||
                 json_put(listed, id.text,
                          json_pack("{so sb sb sb sb sb}", "content", token_json(tokenizer, token->id), "lstrip",
                                    token->strips_left, "normalized", is_normalized, "rstrip", token->strips_right,
                                    "single_word", token->is_single_word, "special", token->is_special),
                          error);
        }
    }
    return ok;
}

/* transformers takes the languages from these keys, and so does snug. */
static bool name_languages(json_t *json, const struct input_format *input, snug_error *error) {
    return (!input->source_language ||
            json_put(json, SOURCE_LANGUAGE_KEY, json_lossy_string(input->source_language), error)) &&
           (!input->target_language ||
            json_put(json, TARGET_LANGUAGE_KEY, json_lossy_string(input->target_language), error));
}

static bool check_padding(const struct family *family, const struct tokenizer *tokenizer, snug_error *error) {
    return !family->fixed_pad_token || is_added(tokenizer, family->fixed_pad_token - 1) ||
           FAIL(error, SNUG_INVALID,
                "a model of the type %s needs a --tokenizer whose pad_token has the id %d. To train a new translation "
                "model "
                "with a learned vocabulary, leave out --arch.",
                family->model_type, family->fixed_pad_token - 1);
}

/* An encoder's tokenizer has no start and end tokens, but those of its classification, its separator and its mask. */
static bool name_encoder_tokens(json_t *json, const struct model_config *config, const struct tokenizer *tokenizer,
                                snug_error *error) {
    const int32_t padding = tokenizer_find_added(tokenizer, "[PAD]");
    const struct {
        const char *key;
        int32_t id;
    } tokens[] = {{"cls_token", tokenizer->bos_ids.count > 0 ? tokenizer->bos_ids.ids[0] : -1},
                  {"sep_token", tokenizer->post_processor_adds_eos ? tokenizer->eos_ids.ids[0] : -1},
                  {"mask_token", tokenizer_mask_token(tokenizer)},
                  {"pad_token", padding >= 0 ? padding : tokenizer_find_added(tokenizer, "<pad>")},
                  {"unk_token", tokenizer_named_unknown(tokenizer)}};
    bool ok =
        config->token_types < 2 ||
        json_put(json, "model_input_names", json_pack("[sss]", "input_ids", "token_type_ids", "attention_mask"), error);
    for (int i = 0; ok && i < COUNT_OF(tokens); i++) {
        ok = !is_added(tokenizer, tokens[i].id) ||
             json_put_unless_set(json, tokens[i].key, token_json(tokenizer, tokens[i].id), error);
    }
    return ok;
}

/* transformers cuts a text to model_max_length, and a decoder's classifier finds the last token by the padding. */
static bool describe_pooled_input(const struct completion *completion, struct model_config *config, snug_error *error) {
    const int32_t padding = named_token(completion, "pad_token");
    config->pad_token = padding >= 0 && !config->family->is_bidirectional ? padding + 1 : config->pad_token;
    return !config->input.context ||
           json_put(completion->json, "model_max_length", json_integer(config->input.context), error);
}

static bool complete(struct completion *completion, struct model_config *config, int32_t trained_end,
                     snug_error *error) {
    const struct tokenizer *tokenizer = completion->tokenizer;
    json_t *json = completion->json;
    bool is_decoder = !config->family->has_encoder;
    if (!check_padding(config->family, tokenizer, error) || !make_class_plain(json, tokenizer, error) ||
        !list_added_tokens(json, tokenizer, error) || !name_languages(json, &config->input, error) ||
        !(config->family->is_bidirectional
              ? name_encoder_tokens(json, config, tokenizer, error)
              : name_special_tokens(completion, config, trained_end >= 0 ? trained_end : tokenizer->eos_token,
                                    error)) ||
        (config->head.output != OUTPUT_TOKENS && !describe_pooled_input(completion, config, error)) ||
        (is_decoder && trained_end >= 0 && !name_taught_end(completion, config, trained_end, error))) {
        return false;
    }
    config->pad_token = config->pad_token ? config->pad_token : named_token(completion, "pad_token") + 1;
    if (is_decoder && trained_end >= 0 && !config->begin_token) {
        config->begin_token = named_token(completion, "bos_token") + 1;
    }
    return json_put_unless_set(json, "model_max_length", json_integer(config->positions), error) &&
           json_put_unless_set(json, "clean_up_tokenization_spaces", json_false(), error);
}

bool tokenizer_companions_complete(struct trained_model *model, struct model_config *config,
                                   const struct tokenizer *tokenizer, int32_t trained_end, snug_error *error) {
    struct completion completion = {.tokenizer = tokenizer, .json = companion_parse(model, COMPANION_TOKENIZER, error)};
    struct span file = buffer_span(&model->companions[COMPANION_CHAT_TEMPLATE]);
    buffer_append(&completion.templates, file.text, file.length);
    if (!json_is_missing(completion.json, TEMPLATE_KEY)) {
        json_append(&completion.templates, json_object_get(completion.json, TEMPLATE_KEY), JSON_ENCODE_ANY);
    }
    bool ok =
        completion.json && (completion.map = companion_parse(model, COMPANION_SPECIAL_TOKENS, error)) &&
        buffer_check(&completion.templates, error) && complete(&completion, config, trained_end, error) &&
        companion_replace(model, COMPANION_TOKENIZER, completion.json, error) &&
        (!completion.has_changed_map || companion_replace(model, COMPANION_SPECIAL_TOKENS, completion.map, error));
    for (int i = 0; ok && i < VOCABULARY_FILES; i++) {
        buffer_clear(&model->sentencepiece_files[i]);
        ok = sentencepiece_companion(tokenizer, i, &model->sentencepiece_files[i], error);
    }
    json_decref(completion.json);
    json_decref(completion.map);
    buffer_free(&completion.templates);
    return ok;
}
