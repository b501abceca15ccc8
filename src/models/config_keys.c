/* Reads and writes each type of key that config_keys.h defines. */
#include "models/config_keys.h"

#include "base/numbers.h"

static bool read_integer(const json_t *json, const char *key, int min, int max, int *value, snug_error *error) {
    int64_t whole = *value;
    if (!json_is_missing(json, key) && !json_integer_within(json_object_get(json, key), min, max, &whole)) {
        return FAIL(error, SNUG_INVALID, "%s must be a whole number from %d to %d.", key, min, max);
    }
    *value = (int)whole;
    return true;
}

bool config_integer(const json_t *json, const char *key, int max, int *value, snug_error *error) {
    return read_integer(json, key, 1, max, value, error);
}

bool config_positive(const json_t *json, const char *key, double *value, snug_error *error) {
    *value = json_is_missing(json, key) ? *value : json_number_value(json_object_get(json, key));
    return *value > 0 || FAIL(error, SNUG_INVALID, "%s must be a number above 0.", key);
}

bool config_requires(const json_t *json, const char *key, bool expected, snug_error *error) {
    return json_is_missing(json, key) || json_equal(json_object_get(json, key), json_boolean(expected)) ||
           FAIL(error, SNUG_INVALID, "%s is supported only when it is %s.", key, expected ? "true" : "false");
}

bool config_requires_empty(const json_t *json, const char *key, snug_error *error) {
    const json_t *value = json_object_get(json, key);
    bool is_set = json_is_true(value) || json_is_string(value) || json_number_value(value) != 0 ||
                  json_array_size(value) + json_object_size(value) > 0;
    return !is_set || FAIL(error, SNUG_INVALID, "%s is not supported.", key);
}

enum activation activation_find(const char *name) {
    static const struct {
        const char *name;
        enum activation activation;
    } known[] = {{"gelu_new", ACTIVATION_GELU_TANH},
                 {"gelu_pytorch_tanh", ACTIVATION_GELU_TANH},
                 {"gelu_fast", ACTIVATION_GELU_TANH},
                 {"relu", ACTIVATION_RELU},
                 {"silu", ACTIVATION_SILU},
                 {"swish", ACTIVATION_SILU},
                 {"gelu", ACTIVATION_GELU}};
    for (int i = 0; i < COUNT_OF(known); i++) {
        if (strcmp(name, known[i].name) == 0) {
            return known[i].activation;
        }
    }
    return ACTIVATION_NONE;
}

/* Reads the key `name`, which is the row's name or its alias, and which the object has with a value other than null. */
static bool read_key(const struct config_key *key, const char *name, const json_t *json, struct model_config *config,
                     snug_error *error) {
    const json_t *value = json_object_get(json, name);
    void *field = (char *)config + key->offset;
    switch (key->type) {
    case KEY_INTEGER:
        return read_integer(json, name, 1, key->max, field, error);
    case KEY_TOKEN:
        return read_integer(json, name, 0, config->vocabulary - 1, field, error);
    case KEY_FRACTION:
        *(double *)field = json_number_value(value);
        return (json_is_number(value) && json_number_value(value) >= 0 && json_number_value(value) < 1) ||
               FAIL(error, SNUG_INVALID, "%s must be a number from 0 to below 1.", name);
    case KEY_POSITIVE:
        return config_positive(json, name, field, error) &&
               (isnormal((float)*(double *)field) ||
                FAIL(error, SNUG_INVALID, "%s is beyond the range of fp32.", name));
    case KEY_BOOLEAN:
        *(bool *)field = json_is_true(value) != key->is_negated || (key->only_sets && *(bool *)field);
        return json_is_boolean(value) || FAIL(error, SNUG_INVALID, "%s must be true or false.", name);
    case KEY_ACTIVATION:
        config->activation = activation_find(json_text_or(json, name, ""));
        return config->activation != ACTIVATION_NONE ||
               FAIL(error, SNUG_INVALID, "%s \"%.60s\" is not supported. These are: gelu, gelu_new, relu, silu, swish.",
                    name, json_text_or(json, name, ""));
    case KEY_TEXT:
        *(const char **)field = json_string_value(value);
        return true;
    case KEY_ONLY_TRUE:
    case KEY_ONLY_FALSE:
        return config_requires(json, name, key->type == KEY_ONLY_TRUE, error);
    case KEY_ONLY_EMPTY:
        return config_requires_empty(json, name, error);
    case KEY_ONLY_ACTIVATION:
        return activation_find(json_text_or(json, name, "")) == activation_find(key->text) ||
               FAIL(error, SNUG_INVALID, "%s \"%.60s\" is not supported; %s is.", name, json_text_or(json, name, ""),
                    key->text);
    case KEY_NO_WINDOW:
        return json_number_value(value) >= config->positions ||
               FAIL(error, SNUG_INVALID,
                    "%s is supported only when it is null, or covers all %d positions. To use the model on shorter "
                    "texts, lower max_position_embeddings to the window.",
                    name, config->positions);
    default:
        return true;
    }
}

bool config_keys_have(const struct config_key *keys, const char *name) {
    while (keys && keys->name && strcmp(keys->name, name) != 0) {
        keys++;
    }
    return keys && keys->name;
}

bool config_keys_read(const struct config_key *keys, const json_t *json, struct model_config *config,
                      snug_error *error) {
    bool ok = true;
    for (const struct config_key *key = keys; ok && key && key->name; key++) {
        if (key->null_is_zero && json_is_null(json_object_get(json, key->name))) {
            *(int *)((char *)config + key->offset) = 0;
        }
        const char *name = key->alias && !json_is_missing(json, key->alias) ? key->alias : key->name;
        ok = (json_is_missing(json, name) || read_key(key, name, json, config, error)) &&
             (!key->read || key->read(json, config, error));
    }
    return ok;
}

static const char *const activation_names[] = {[ACTIVATION_GELU] = "gelu",
                                               [ACTIVATION_GELU_TANH] = "gelu_new",
                                               [ACTIVATION_RELU] = "relu",
                                               [ACTIVATION_SILU] = "swish"};

static bool drop(json_t *json, const char *name) {
    json_object_del(json, name);
    return true;
}

static bool write_key(const struct config_key *key, const struct model_config *config, json_t *json,
                      snug_error *error) {
    const void *field = (const char *)config + key->offset;
    switch (key->type) {
    case KEY_INTEGER:
    case KEY_TOKEN:
        return key->type == KEY_INTEGER && *(const int *)field == 0
                   ? drop(json, key->name)
                   : json_put(json, key->name, json_integer(*(const int *)field), error);
    case KEY_FRACTION:
        return json_put(json, key->name, json_real(*(const double *)field), error);
    case KEY_POSITIVE:
        return *(const double *)field > 0 ? json_put(json, key->name, json_real(*(const double *)field), error)
                                          : drop(json, key->name);
    case KEY_BOOLEAN:
        return json_put(json, key->name, json_boolean(*(const bool *)field != key->is_negated), error);
    case KEY_ACTIVATION:
        return json_put(json, key->name, json_string(activation_names[config->activation]), error);
    case KEY_TEXT:
        return *(const char *const *)field
                   ? json_put(json, key->name, json_lossy_string(*(const char *const *)field), error)
                   : drop(json, key->name);
    case KEY_ONLY_ACTIVATION:
        return json_put(json, key->name, json_string(key->text), error);
    case KEY_CONSTANT:
        return json_put(json, key->name, json_loads(key->text, JSON_DECODE_ANY, NULL), error);
    case KEY_NO_WINDOW:
    case KEY_DROPPED:
        return drop(json, key->name);
    default:
        return true;
    }
}

bool config_keys_write(const struct config_key *keys, const struct model_config *config, json_t *json,
                       snug_error *error) {
    /* Sizes that `config` leaves at 0, to be derived from others, are written explicitly for other programs. */
    struct model_config full = *config;
    full.head_size = model_head_size(config);
    full.kv_heads = model_kv_heads(config);
    full.decoder_layers = model_decoder_layers(config);
    bool ok = true;
    for (const struct config_key *key = keys; ok && key && key->name; key++) {
        ok = write_key(key, &full, json, error) && (!key->alias || drop(json, key->alias)) &&
             (!key->write || key->write(&full, json, error));
    }
    return ok;
}
