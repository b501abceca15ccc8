#include "models/model.h"

#include "base/numbers.h"
#include "hub/confinement.h"

#include <math.h>
#include <string.h>

/* The help in options/table.c states it. */
enum { MOST_USUAL_CONTEXT = 2048 };

static const struct family *const families[] = {&gpt2_family, &transformer_family, &t5_family, &llama_family,
                                                &qwen2_family};

/* NULL after the last. */
static const struct named_shape *shape_at(int index) {
    for (int i = 0; i < COUNT_OF(families); i++) {
        for (const struct named_shape *shape = families[i]->shapes; shape->name; shape++) {
            if (index-- == 0) {
                return shape;
            }
        }
    }
    return NULL;
}

const char *model_arch_name(int index) {
    const struct named_shape *shape = shape_at(index);
    return shape ? shape->name : NULL;
}

static const struct named_shape *find_shape(const char *name) {
    const struct named_shape *shape = shape_at(0);
    for (int i = 1; shape && strcmp(shape->name, name) != 0; i++) {
        shape = shape_at(i);
    }
    return shape;
}

const struct family *family_find(const char *model_type) {
    for (int i = 0; i < COUNT_OF(families); i++) {
        if (strcmp(families[i]->model_type, model_type) == 0) {
            return families[i];
        }
    }
    return NULL;
}

struct path model_config_path(const char *arch) {
    return path_is_folder(arch) && !find_shape(arch) ? path_join(arch, CONFIG_NAME)
                                                     : path_format("%s", find_shape(arch) ? "" : arch);
}

bool model_config_for_arch(const char *arch, struct model_config *config, snug_error *error) {
    const struct named_shape *found = find_shape(arch);
    if (found) {
        *config = found->config;
        return true;
    }
    if (strpbrk(arch, "/.") && path_exists(arch)) {
        struct path path = model_config_path(arch);
        return (!path_is_folder(arch) || file_check_confined(path.text, error)) &&
               model_config_read(path.text, config, error);
    }
    error_set(error, SNUG_INVALID, "there is no --arch %s. Choose", arch);
    for (int i = 0; model_arch_name(i); i++) {
        error_append(error, " %s,", model_arch_name(i));
    }
    error_append(error, " or the path of a " CONFIG_NAME ".");
    return false;
}

/* Ids that are not the vocabulary's are ones that transformers left at their defaults. */
static bool read_common(const json_t *json, struct model_config *config, snug_error *error) {
    const json_t *ends = json_object_get(json, "eos_token_id");
    int64_t id = 0;
    config->begin_token =
        json_whole(json_object_get(json, "bos_token_id"), 0, config->vocabulary - 1, &id) ? (int)id + 1 : 0;
    for (size_t i = 0; i < MOST_END_TOKENS && i < (json_is_array(ends) ? json_array_size(ends) : 1); i++) {
        if (json_whole(json_is_array(ends) ? json_array_get(ends, i) : ends, 0, config->vocabulary - 1, &id)) {
            config->end_tokens[config->end_token_count++] = (int)id;
        }
    }
    config->length_penalty = fmax(0, json_number_value(json_object_get(json, "snug_length_penalty")));
    return config_integer(json, "snug_beam", MOST_BEAM, &config->beam, error) &&
           (json_lacks(json, "quantization_config") ||
            FAIL(error, SNUG_INVALID,
                 "the model is quantised, and snug reads F32, F16 and BF16 weights. Use the original model."));
}

static bool config_from_json(const json_t *json, struct model_config *config, snug_error *error) {
    const struct family *family = family_find(json_text_or(json, "model_type", ""));
    if (family) {
        return family->read_config(json, config, error) && read_common(json, config, error) &&
               model_config_check(config, error);
    }
    error_set(error, SNUG_INVALID,
              "model_type \"%s\" is not supported. These are:", json_text_or(json, "model_type", ""));
    for (int i = 0; i < COUNT_OF(families); i++) {
        error_append(error, " %s%s", families[i]->model_type, i + 1 < COUNT_OF(families) ? "," : ".");
    }
    return false;
}

bool model_config_read(const char *path, struct model_config *config, snug_error *error) {
    json_t *json = json_read_object(path, JSON_DECODE_INT_AS_REAL, error);
    if (!json) {
        return false;
    }
    bool ok = config_from_json(json, config, error);
    if (!ok) {
        error_prepend(error, "%s: ", path);
    }
    json_decref(json);
    return ok;
}

static json_t *end_tokens_json(const struct model_config *config, int end_token) {
    json_t *list = config->end_token_count > 1 ? json_array() : NULL;
    for (int i = 0; list && i < config->end_token_count; i++) {
        if (json_array_append_new(list, json_integer(config->end_tokens[i])) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    end_token = config->end_token_count > 0 ? config->end_tokens[0] : end_token;
    return config->end_token_count > 1 ? list : end_token < 0 ? json_null() : json_integer(end_token);
}

json_t *model_config_json(const struct model_config *config, int end_token) {
    json_t *json = config->family->write_config(config);
    int begin = config->family->has_encoder ? config->start_token
                : config->begin_token       ? config->begin_token - 1
                                            : end_token;
    json_t *common =
        json_pack("{sssssoso}", "model_type", config->family->model_type, "dtype", "float32", "bos_token_id",
                  begin < 0 ? json_null() : json_integer(begin), "eos_token_id", end_tokens_json(config, end_token));
    if (json_object_update_new(json, common) != 0 ||
        (config->beam && json_object_update_new(json, json_pack("{sisf}", "snug_beam", config->beam,
                                                                "snug_length_penalty", config->length_penalty)) != 0)) {
        json_decref(json);
        return NULL;
    }
    return json;
}

bool model_config_check(const struct model_config *config, snug_error *error) {
    if (!config->head_size && config->width % config->heads != 0) {
        return FAIL(error, SNUG_INVALID,
                    "a width of %d cannot be shared among %d heads. Make --width a multiple of --heads.", config->width,
                    config->heads);
    }
    if ((int64_t)config->heads * model_head_size(config) > MOST_FFN ||
        (config->key_heads && config->heads % config->key_heads != 0)) {
        return FAIL(error, SNUG_INVALID, "the heads are too wide, or are no multiple of the heads of keys.");
    }
    return config->rotary.base == 0 || model_head_size(config) % 2 == 0 ||
           FAIL(error, SNUG_INVALID, "rotary positions need heads of an even size, and these have %d.",
                model_head_size(config));
}

void model_add_end_token(struct model_config *config, int id) {
    bool is_new = config->end_token_count > 0 && config->end_token_count < MOST_END_TOKENS;
    for (int i = 0; i < config->end_token_count; i++) {
        is_new &= config->end_tokens[i] != id;
    }
    if (is_new) {
        config->end_tokens[config->end_token_count++] = id;
    }
}

int model_usual_context(const struct model_config *config) {
    return (int)min64(config->positions, MOST_USUAL_CONTEXT);
}

void model_build(struct program *program, const struct model_config *config, struct build_settings settings) {
    struct builder builder;
    settings.lora = config->lora;
    builder_begin(&builder, program, settings);
    config->family->build(&builder, config);
    builder_end(&builder);
}

bool config_integer(const json_t *json, const char *key, int most, int *value, snug_error *error) {
    int64_t whole = *value;
    if (!json_lacks(json, key) && !json_whole(json_object_get(json, key), 1, most, &whole)) {
        return FAIL(error, SNUG_INVALID, "%s must be a whole number from 1 to %d.", key, most);
    }
    *value = (int)whole;
    return true;
}

bool config_fraction(const json_t *json, const char *key, double *value, snug_error *error) {
    if (json_lacks(json, key)) {
        return true;
    }
    *value = json_number_value(json_object_get(json, key));
    return (json_is_number(json_object_get(json, key)) && *value >= 0 && *value < 1) ||
           FAIL(error, SNUG_INVALID, "%s must be a number from 0 to below 1.", key);
}

bool config_positive(const json_t *json, const char *key, double *value, snug_error *error) {
    *value = json_lacks(json, key) ? *value : json_number_value(json_object_get(json, key));
    return *value > 0 || FAIL(error, SNUG_INVALID, "%s must be a number above 0.", key);
}

bool config_start_token(const json_t *json, struct model_config *config, snug_error *error) {
    int64_t start = 0;
    bool ok = json_lacks(json, "decoder_start_token_id") ||
              json_whole(json_object_get(json, "decoder_start_token_id"), 0, config->vocabulary - 1, &start) ||
              FAIL(error, SNUG_INVALID, "decoder_start_token_id is not in the vocabulary.");
    config->start_token = (int)start;
    return ok;
}

bool config_requires(const json_t *json, const char *key, bool expected, snug_error *error) {
    return json_lacks(json, key) || json_is_true(json_object_get(json, key)) == expected ||
           FAIL(error, SNUG_INVALID, "%s is supported only when it is %s.", key, expected ? "true" : "false");
}
