/* Reads and writes config.json through the family's tables of keys, and a table that all families share. */
#include "models/config_json.h"

#include "base/numbers.h"
#include "models/config_labels.h"
#include "models/family.h"
#include "models/hub/confinement.h"
#include "models/layer_keys.h"

#include <assert.h>

/* Reads a token id. An id outside the vocabulary is a default that transformers left in the file, and counts as no
 * token. */
static bool is_token(const json_t *json, const struct model_config *config, int64_t *id) {
    return json_integer_within(json, 0, config->vocabulary - 1, id);
}

bool model_read_generation(const json_t *json, struct model_config *config, snug_error *error) {
    const json_t *ends = json_object_get(json, "eos_token_id");
    const json_t *penalty = json_object_get(json, "snug_length_penalty");
    int64_t id = 0;
    config->pad_token = is_token(json_object_get(json, "pad_token_id"), config, &id) ? (int)id + 1 : config->pad_token;
    config->length_penalty = penalty ? fmax(0, json_number_value(penalty)) : config->length_penalty;
    bool ok = config_integer(json, "snug_beam", MAX_BEAM, &config->beam, error);
    for (size_t i = 0; ok && i < (json_is_array(ends) ? json_array_size(ends) : 1); i++) {
        ok = !is_token(json_is_array(ends) ? json_array_get(ends, i) : ends, config, &id) ||
             end_tokens_add(&config->ends, (int)id, error);
    }
    return ok;
}

static json_t *token_json(int id) {
    return id < 0 ? json_null() : json_integer(id);
}

/* In some families the padding token is the start token, because CTranslate2 starts their decoder from the padding. */
bool model_write_generation(const struct model_config *config, json_t *json, snug_error *error) {
    const struct end_tokens *ends = &config->ends;
    bool uses_start = config->family->pads_with_start;
    int end = ends->count > 0 ? ends->ids[0] : -1;
    int begin = config->begin_token ? config->begin_token - 1 : config->family->has_encoder ? -1 : end;
    int pad = config->pad_token ? config->pad_token - 1 : end;
    bool ok = json_put(json, "bos_token_id", token_json(uses_start ? config->start_token : begin), error) &&
              json_put(json, "eos_token_id", ends->count > 1 ? json_array() : token_json(end), error) &&
              json_put(json, "pad_token_id", token_json(uses_start ? config->start_token : pad), error);
    for (int i = 0; ok && ends->count > 1 && i < ends->count; i++) {
        ok = json_array_append_new(json_object_get(json, "eos_token_id"), json_integer(ends->ids[i])) == 0 ||
             FAIL_NO_MEMORY(error);
    }
    return ok && (!config->beam || (json_put(json, "snug_beam", json_integer(config->beam), error) &&
                                    json_put(json, "snug_length_penalty", json_real(config->length_penalty), error)));
}

static bool read_tokens(const json_t *json, struct model_config *config, snug_error *error) {
    int64_t id = 0;
    config->begin_token = is_token(json_object_get(json, "bos_token_id"), config, &id) ? (int)id + 1 : 0;
    config->states_padding = is_token(json_object_get(json, "pad_token_id"), config, &id);
    return model_read_generation(json, config, error);
}

/* In some families transformers gives the embedding of pad_token_id no gradient. If the model pads with its end token,
 * that would freeze the end token. So config.json then gets a null pad_token_id, unless the original had one, and only
 * generation_config.json names the token. */
static bool write_tokens(const struct model_config *config, json_t *json, snug_error *error) {
    if (config->family->is_bidirectional) {
        return !config->pad_token || json_put(json, "pad_token_id", json_integer(config->pad_token - 1), error);
    }
    bool pads_with_end = !config->pad_token || end_tokens_have(&config->ends, config->pad_token - 1);
    bool omits_padding = config->family->freezes_padding && !config->family->has_encoder && pads_with_end &&
                         !config->states_padding && config->head.output == OUTPUT_TOKENS;
    return model_write_generation(config, json, error) &&
           (!omits_padding || json_put(json, "pad_token_id", json_null(), error));
}

/* transformers passes is_causal to every attention layer, so neither value suits an encoder-decoder. */
static bool check_directions(const json_t *json, struct model_config *config, snug_error *error) {
    bool has_encoder = config->family->has_encoder;
    return config_requires(json, "is_encoder_decoder", has_encoder, error) &&
           (has_encoder ? json_is_missing(json, "is_causal") ||
                              FAIL(error, SNUG_INVALID, "is_causal is not supported in a model with an encoder.")
                        : config_requires(json, "is_causal", !config->family->is_bidirectional, error));
}

/* The keys that transformers acts on for every family. */
static const struct config_key common_keys[] = {
    {"architectures", .read = head_read, .write = head_write},
    {"eos_token_id", .read = read_tokens, .write = write_tokens},
    {"quantization_config", KEY_DROPPED}, /* formats/published.c reads it, and a saved model is never quantized */
    {"per_layer_config", KEY_ONLY_EMPTY},
    {"pruned_heads", KEY_ONLY_EMPTY},
    {"tie_encoder_decoder", KEY_ONLY_EMPTY},
    {"num_kv_shared_layers", KEY_ONLY_EMPTY},
    {"transformers_weights", KEY_ONLY_EMPTY},
    {"is_causal", .read = check_directions},
    {"layer_types", KEY_DROPPED, .read = layer_types_check_full}, /* its length would be wrong after --layers */
    /* In any family, transformers' KV cache forgets what lies beyond these windows. */
    {"attention_chunk_size", KEY_NO_WINDOW},
    {"sliding_window", KEY_NO_WINDOW},
    /* These keys describe the folder that the file came from: its name, its own code and its tokenizer.
     * transformers_version is kept, since without it transformers wrongly warns that any large tokenizer is faulty. */
    {"_name_or_path", KEY_DROPPED},
    {"auto_map", KEY_DROPPED},
    {"custom_pipelines", KEY_DROPPED},
    {"configuration_files", KEY_DROPPED},
    {"tokenizer_class", KEY_DROPPED},
    {"_attn_implementation", KEY_DROPPED}, /* names a library that the next machine may lack */
};

enum { MAX_KEYS = 64 };

/* Lists a family's rows in the order in which they apply: its base's, its own, and then the common ones. A family's own
 * row replaces a base's row of the same name, and either replaces a common one. `keys` is zeroed. */
static void list_keys(const struct family *family, struct config_key keys[MAX_KEYS]) {
    int count = 0;
    for (const struct config_key *key = family->base_keys; key && key->name; key++) {
        if (!config_keys_have(family->keys, key->name)) {
            keys[count++] = *key;
        }
    }
    for (const struct config_key *key = family->keys; key->name; key++) {
        keys[count++] = *key;
    }
    for (int i = 0; i < COUNT_OF(common_keys); i++) {
        if (!config_keys_have(keys, common_keys[i].name)) {
            keys[count++] = common_keys[i];
        }
    }
    assert(count < MAX_KEYS);
}

/* Replaces the configuration of a model of several parts by that of its text, with the keys that the whole decides. */
static bool take_text_config(json_t **json, snug_error *error) {
    static const char *const outer[] = {"bos_token_id", "eos_token_id", "pad_token_id",        "tie_word_embeddings",
                                        "dtype",        "torch_dtype",  "quantization_config", "transformers_version"};
    json_t *text =
        json_is_missing(*json, "text_config") ? json_object() : json_incref(json_object_get(*json, "text_config"));
    bool ok = text ? json_is_object(text) || FAIL(error, SNUG_INVALID, "text_config must be an object.")
                   : FAIL_NO_MEMORY(error);
    json_object_del(text, "tie_word_embeddings");
    for (int i = 0; ok && i < COUNT_OF(outer); i++) {
        ok = json_is_missing(*json, outer[i]) ||
             json_put(text, outer[i], json_incref(json_object_get(*json, outer[i])), error);
    }
    json_decref(*json);
    *json = text;
    return ok;
}

static bool config_from_json(json_t **json, struct model_config *config, snug_error *error) {
    const struct family *family = family_find(json_text_or(*json, "model_type", ""), error);
    if (!family || (family->text_type && !take_text_config(json, error))) {
        return false;
    }
    struct config_key keys[MAX_KEYS] = {0};
    list_keys(family, keys);
    *config = *family->class_defaults;
    config->family = family;
    bool ok = config_keys_read(keys, *json, config, error);
    config->ffn = config->ffn ? config->ffn : 4 * config->width;
    return ok && model_config_check(config, error) &&
           (config->start_token < config->vocabulary ||
            FAIL(error, SNUG_INVALID, "decoder_start_token_id is missing."));
}

json_t *model_config_json(const struct model_config *config, const json_t *original, const char *dtype,
                          snug_error *error) {
    const struct family *family = config->family;
    struct config_key keys[MAX_KEYS] = {0};
    list_keys(family, keys);
    /* Without a version, transformers takes any large tokenizer for Mistral's faulty one, and advises a wrong fix. */
    json_t *json = original ? json_deep_copy(original) : json_pack("{ss}", "transformers_version", "5.0.0");
    if (config_put_all(json,
                       json_pack("{ss ss ss}", "model_type", family->text_type ? family->text_type : family->model_type,
                                 "dtype", dtype, "torch_dtype", dtype),
                       error) &&
        config_keys_write(keys, config, json, error)) {
        return json;
    }
    json_decref(json);
    return NULL;
}

bool config_restore_integers(json_t *json, snug_error *error) {
    const char *key = NULL;
    json_t *value = NULL;
    bool ok = true;
    json_object_foreach (json, key, value) {
        int64_t whole = 0;
        ok = ok &&
             (!json_integer_within(value, 0, INT32_MAX, &whole) || json_put(json, key, json_integer(whole), error));
    }
    return ok;
}

/* transformers 5 checks the types of keys, so a kept 1 must not become 1.0, nor the reverse. Numbers are parsed as real
 * ones only if the file has an integer that is too large for Jansson. */
static bool parse(const struct buffer *text, const char *path, json_t **json, snug_error *error) {
    json_error_t cause;
    struct span body = span_after_byte_order_mark(buffer_span(text));
    *json = json_loadb(body.text, (size_t)body.length, 0, &cause);
    if (json_is_object(*json)) {
        return true;
    }
    bool has_overflow = !*json && json_error_code(&cause) == json_error_numeric_overflow;
    json_decref(*json);
    *json = json_parse_object(body.text, body.length, has_overflow ? JSON_DECODE_INT_AS_REAL : 0, path, error);
    return *json && (!has_overflow || config_restore_integers(*json, error));
}

bool model_config_load(const char *path, struct model_config *config, json_t **original, snug_error *error) {
    struct buffer text = {0};
    json_t *json = NULL;
    bool ok = file_load(path, 256 * MIB, &text, error) && parse(&text, path, &json, error);
    if (ok && !config_from_json(&json, config, error)) {
        error_prepend(error, "%s: ", path);
        ok = false;
    }
    if (original) {
        json_decref(*original);
        *original = json_incref(json);
    }
    json_decref(json);
    buffer_free(&text);
    return ok;
}

struct path model_config_path(const char *arch) {
    bool is_name = model_find_shape(arch, &(struct model_config){0});
    return !is_name && path_is_folder(arch) ? path_join(arch, CONFIG_NAME) : path_format("%s", is_name ? "" : arch);
}

bool model_config_load_arch(const char *arch, struct model_config *config, json_t **original, snug_error *error) {
    if (model_find_shape(arch, config)) {
        return true;
    }
    if (strpbrk(arch, "/.") && path_exists(arch)) {
        struct path path = model_config_path(arch);
        return (!path_is_folder(arch) || file_check_confined(path.text, error)) &&
               model_config_load(path.text, config, original, error);
    }
    error_set(error, SNUG_INVALID, "there is no --arch %s. Choose auto,", arch);
    for (int i = 0; model_arch_name(i); i++) {
        error_append(error, " %s,", model_arch_name(i));
    }
    error_append(error, " or the path of a " CONFIG_NAME ".");
    return false;
}
