/* Chooses a tokenizer class as AutoTokenizer does, and applies that class's changes and those to the added tokens. */
#include "data/tokenizer/overrides.h"

#include "base/language_code.h"
#include "base/name_index.h"
#include "base/numbers.h"
#include "data/records/json_scan.h"
#include "data/tokenizer/config.h"
#include "data/tokenizer/languages.h"
#include "data/tokenizer/post_processor.h"
#include "data/tokenizer/pre_tokenizer.h"
#include "data/tokenizer/sentencepiece/segmenter.h"

#include <stdlib.h>

/* Gemma 3's tokenizer ends in this token, which stands for a part of an image. The models without vision have no
 * embedding for it. */
#define IMAGE_TOKEN "<image_soft_token>"

enum { MIN_TEKKEN_TOKENS = 100001 };

/* The model types for which AutoTokenizer ignores the class that tokenizer_config.json names. */
static const char *const classless_types[] = {"granite", "granitemoehybrid", "mistral", "olmo2", "olmo3", "phi3"};

static const char *model_type(const struct override_sources *sources) {
    return json_text_or(sources->model_config, "model_type", "");
}

/* The name of the class that AutoTokenizer builds, or "" if that is not known. */
static struct span chosen_class(const struct override_sources *sources) {
    const char *type = model_type(sources);
    if (json_is_missing(sources->config, "auto_map") &&
        name_index(type, classless_types, COUNT_OF(classless_types)) >= 0) {
        return span_of(PLAIN_TOKENIZER_CLASS);
    }
    const char *implied = span_starts_with(span_of(type), span_of("gemma")) ? "GemmaTokenizer"
                          : strcmp(type, "mbart") == 0                      ? "MBartTokenizer"
                          : strcmp(type, "m2m_100") == 0                    ? "M2M100Tokenizer"
                                                                            : "";
    return span_of(json_text_or(sources->config, "tokenizer_class", implied));
}

static bool is_multilingual(struct span class) {
    return span_starts_with(class, span_of("MBart")) || span_starts_with(class, span_of("Nllb")) ||
           span_starts_with(class, span_of("M2M100"));
}

bool overrides_apply_without_config(const json_t *model_config) {
    return is_multilingual(chosen_class(&(struct override_sources){.model_config = model_config}));
}

/* Sets the template that the class of a multilingual model builds: a language before the text, or after its end. Any
 * language will do here, since tokenizers_choose_languages replaces it. English is transformers' default. */
static bool override_language_template(json_t *components, const struct override_sources *sources, snug_error *error) {
    const json_t *added = json_object_get(components, "added_tokens");
    struct span class = chosen_class(sources);
    bool is_suffix =
        span_starts_with(class, span_of("MBartTokenizer")) || component_flag(sources->config, "legacy_behaviour");
    struct tokenizer vocabulary = {0};
    int32_t ids[2] = {-1, -1}; /* the end token and the language */
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(added); i++) {
        struct span text = span_of(json_text_or(json_array_get(added, i), "content", ""));
        bool is_end = spans_equal(text, span_of("</s>"));
        bool is_wanted = is_end || (language_style_of(text) != STYLE_NONE &&
                                    (ids[1] < 0 || language_codes_match(language_token_code(text).text, "en")));
        int64_t id = 0;
        if (is_wanted && json_integer_within(json_object_get(json_array_get(added, i), "id"), 0, MAX_ID, &id)) {
            ids[!is_end] = (int32_t)id;
            ok = tokenizer_set_token(&vocabulary, (int32_t)id, text, error);
        }
    }
    ok = ok && (ids[0] < 0 || ids[1] < 0 ||
                json_put(components, "post_processor",
                         post_processor_json(&vocabulary, (struct id_span){ids + 1, !is_suffix},
                                             (struct id_span){ids, 1 + is_suffix}),
                         error));
    tokenizer_free(&vocabulary);
    return ok;
}

/* The pre-tokenizer's last step if that step is ByteLevel, and else NULL. */
static json_t *byte_level_step(const json_t *components) {
    json_t *step = json_object_get(components, "pre_tokenizer");
    const json_t *steps = json_object_get(step, "pretokenizers");
    step = json_array_size(steps) > 0 ? json_array_get(steps, json_array_size(steps) - 1) : step;
    return json_text_is(step, "type", "ByteLevel") ? step : NULL;
}

/* Sets the components that LlamaTokenizer builds. That class puts a space before the text unless add_prefix_space is
 * false, and with "legacy" also after each special token. */
static bool override_metaspace(json_t *components, const json_t *config, snug_error *error) {
    bool prepends = !json_is_false(json_object_get(config, "add_prefix_space"));
    const char *scheme = !prepends ? "never" : component_flag(config, "legacy") ? "always" : "first";
    // clang-format off
    json_t *overrides = json_pack("{sn s{ss ss ss sb} s{ss s[{ss s{ss} ss} {ss} {ss} {ss ss si si}]}}",
        "normalizer",
        "pre_tokenizer", "type", "Metaspace", "replacement", METASPACE, "prepend_scheme", scheme, "split", false,
        "decoder", "type", "Sequence", "decoders",
            "type", "Replace", "pattern", "String", METASPACE, "content", " ",
            "type", "ByteFallback",
            "type", "Fuse",
            "type", "Strip", "content", " ", "start", prepends, "stop", 0);
    // clang-format on
    return json_object_update_new(components, overrides) == 0 || FAIL_NO_MEMORY(error);
}

/* Sets the components that GemmaTokenizer builds. That class puts no space before the text. */
static bool override_gemma(json_t *components, snug_error *error) {
    // clang-format off
    json_t *overrides = json_pack("{s{ss s{ss} ss} s{ss s{ss} ss sb} s{ss s[{ss s{ss} ss} {ss} {ss}]}}",
        "normalizer", "type", "Replace", "pattern", "String", " ", "content", METASPACE,
        "pre_tokenizer", "type", "Split", "pattern", "String", " ", "behavior", "MergedWithPrevious", "invert", false,
        "decoder", "type", "Sequence", "decoders",
            "type", "Replace", "pattern", "String", METASPACE, "content", " ",
            "type", "ByteFallback",
            "type", "Fuse");
    // clang-format on
    return json_object_update_new(components, overrides) == 0 || FAIL_NO_MEMORY(error);
}

/* Applies add_prefix_space to a ByteLevel pre-tokenizer. The classes of GPT-2 and Qwen2 take a missing value as false.
 * Qwen2's keeps the step before ByteLevel, and the others replace the whole pre-tokenizer. */
static bool override_byte_level(json_t *components, json_t *step, const json_t *config, snug_error *error) {
    const char *key = "add_prefix_space";
    bool is_qwen = tokenizer_config_has_class(config, "Qwen2");
    bool is_stated = !json_is_missing(config, key) || is_qwen || tokenizer_config_has_class(config, "GPT2");
    bool prepends = component_flag(config, key);
    if (!is_stated || prepends == component_flag(step, key)) {
        return true;
    }
    return is_qwen ? json_put(step, key, json_boolean(prepends), error)
                   : json_put(components, "pre_tokenizer",
                              json_pack("{sssbsbsb}", "type", "ByteLevel", key, prepends, "trim_offsets", true,
                                        "use_regex", true),
                              error);
}

/* The classes of BERT and its kin take these settings from tokenizer_config.json, whatever tokenizer.json says. */
static bool override_bert_normalizer(json_t *normalizer, const json_t *config, snug_error *error) {
    static const char *const keys[][2] = {{"do_lower_case", "lowercase"},
                                          {"strip_accents", "strip_accents"},
                                          {"tokenize_chinese_chars", "handle_chinese_chars"}};
    bool ok = true;
    for (int i = 0; ok && i < COUNT_OF(keys); i++) {
        json_t *value = json_object_get(config, keys[i][0]);
        ok = !json_is_boolean(value) || json_equal(value, json_object_get(normalizer, keys[i][1])) ||
             json_put(normalizer, keys[i][1], value, error);
    }
    return ok;
}

static bool override_by_class(json_t *components, const struct override_sources *sources, snug_error *error) {
    json_t *step = byte_level_step(components);
    struct span class = chosen_class(sources);
    if (json_object_get(json_object_get(components, "normalizer"), SENTENCEPIECE_KEY) ||
        span_starts_with(class, span_of("PreTrainedTokenizer")) ||
        span_starts_with(class, span_of("TokenizersBackend"))) {
        return true;
    }
    if (json_text_is(json_object_get(components, "normalizer"), "type", "BertNormalizer")) {
        return override_bert_normalizer(json_object_get(components, "normalizer"), sources->config, error);
    }
    /* Some byte-level models name Llama's class by mistake, and transformers 4 takes their tokenizer.json as it is. */
    if (span_starts_with(class, span_of("LlamaTokenizer"))) {
        return step || override_metaspace(components, sources->config, error);
    }
    if (span_starts_with(class, span_of("GemmaTokenizer"))) {
        return step || override_gemma(components, error);
    }
    return !step || override_byte_level(components, step, sources->config, error);
}

/* transformers obeys fix_mistral_regex only for a large vocabulary whose model may be a Mistral that was saved before
 * version 5. */
static bool fixes_mistral_regex(const struct override_sources *sources) {
    static const char *const types[] = {"", "mistral", "mistral3", "ministral", "pixtral", "voxtral"};
    const char *version = json_text_or(sources->model_config, "transformers_version", "");
    if (!component_flag(sources->config, "fix_mistral_regex") || !sources->model_config ||
        (*version && (strtol(version, NULL, 10) >= 5 || name_index(model_type(sources), types, COUNT_OF(types)) < 0))) {
        return false;
    }
    struct json_scan scan = {sources->model.text, sources->model.text + sources->model.length, {"vocab"}};
    struct span rest = json_scan_value(&scan) ? json_inside(&scan.found[0]) : span_of("");
    struct json_found item;
    int64_t keys_and_values = 0;
    while (json_take_item(&rest, &item)) {
        keys_and_values++;
    }
    return keys_and_values / 2 >= MIN_TEKKEN_TOKENS;
}

/* Some of Mistral's files have Llama 3's pattern by mistake, and fix_mistral_regex puts Tekken's in its place. */
static bool override_mistral_regex(json_t *components, const struct override_sources *sources, snug_error *error) {
    json_t *steps = json_object_get(json_object_get(components, "pre_tokenizer"), "pretokenizers");
    return json_array_size(steps) < 2 || !fixes_mistral_regex(sources) ||
           json_array_set_new(steps, 0,
                              json_pack("{ss s{ss} ss sb}", "type", "Split", "pattern", "Regex", TEKKEN_PATTERN,
                                        "behavior", "Isolated", "invert", false)) == 0 ||
           FAIL_NO_MEMORY(error);
}

static json_t *added_token_json(const char *id, const json_t *token) {
    // clang-format off
    return json_pack("{sI ss sb sb sb sb sb}",
                     "id", (json_int_t)strtoll(id, NULL, 10),
                     "content", json_text_or(token, "content", ""),
                     "single_word", component_flag(token, "single_word"),
                     "lstrip", component_flag(token, "lstrip"),
                     "rstrip", component_flag(token, "rstrip"),
                     "normalized", component_flag(token, "normalized"),
                     "special", component_flag(token, "special"));
    // clang-format on
}

/* Gives an entry of "added_tokens" the flags that the configuration states for the same token. */
static bool update_flags(json_t *entry, const json_t *token, snug_error *error) {
    static const char *const flags[] = {"single_word", "lstrip", "rstrip", "normalized", "special"};
    bool ok = true;
    for (int i = 0; ok && i < COUNT_OF(flags); i++) {
        bool value = component_flag(token, flags[i]);
        ok = json_is_missing(token, flags[i]) || value == component_flag(entry, flags[i]) ||
             json_put(entry, flags[i], json_boolean(value), error);
    }
    return ok;
}

/* Applies the configuration's added_tokens_decoder to the array `added`, as every tokenizer class does. */
static bool override_added_tokens(json_t *added, const json_t *config, snug_error *error) {
    json_t *known = json_object();
    const char *id = NULL;
    json_t *token = NULL;
    bool ok = known || FAIL_NO_MEMORY(error);
    for (size_t i = 0; ok && i < json_array_size(added); i++) {
        json_t *entry = json_array_get(added, i);
        ok = json_put(known, json_text_or(entry, "content", ""), json_incref(entry), error);
    }
    json_object_foreach (json_object_get(config, "added_tokens_decoder"), id, token) {
        const char *text = json_text_or(token, "content", "");
        json_t *entry = json_object_get(known, text);
        if (ok && *text) {
            ok = entry ? update_flags(entry, token, error)
                       : json_array_append_new(added, added_token_json(id, token)) == 0 || FAIL_NO_MEMORY(error);
        }
    }
    json_decref(known);
    return ok;
}

bool overrides_apply(json_t *components, const struct override_sources *sources, snug_error *error) {
    json_t *added = json_object_get(components, "added_tokens");
    bool ok = override_by_class(components, sources, error) && override_mistral_regex(components, sources, error) &&
              (!json_is_array(added) || override_added_tokens(added, sources->config, error)) &&
              (!is_multilingual(chosen_class(sources)) || override_language_template(components, sources, error));
    size_t count = json_array_size(added);
    if (count > 0 && json_text_is(json_array_get(added, count - 1), "content", IMAGE_TOKEN)) {
        json_array_remove(added, count - 1);
    }
    return ok;
}
