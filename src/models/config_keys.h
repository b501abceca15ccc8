/* Tables that map the keys of a JSON object to the fields of a struct model_config. One table serves both reading and
 * writing, so the two cannot drift apart:
 *
 *     {"n_layer", INTEGER_KEY(layers, MAX_LAYERS), .alias = "num_hidden_layers"},
 *     {"add_cross_attention", KEY_ONLY_FALSE},
 *
 * Rows are applied in order, and a table ends with {0}. Several rows may read one key, and the last of them decides
 * what is written. Reading a missing or null key leaves its field unchanged. Writing changes only the keys that the
 * table names, which is how the other keys of a config.json are kept. */
#pragma once

#include "base/json.h"
#include "models/config.h"

enum key_type {
    KEY_KEPT, /* the key is neither read nor changed, except by the row's `read` and `write` functions */
    /* These types are read into a field, and written from it. */
    KEY_INTEGER,  /* an int from 1 to `max`. The key is left out if the field is 0 */
    KEY_TOKEN,    /* an int that is a token id of the vocabulary */
    KEY_FRACTION, /* a double from 0 to below 1 */
    KEY_POSITIVE, /* a double above 0. The key is left out if the field is 0 */
    KEY_BOOLEAN,
    KEY_ACTIVATION, /* the name of the feed-forward layers' activation. It has no other field */
    KEY_TEXT,       /* a string that is borrowed from the JSON object. The key is left out if the field is NULL */
    /* These types are for keys of which snug implements only one setting. Any other is an error that names the key. */
    KEY_ONLY_TRUE,
    KEY_ONLY_FALSE,
    KEY_ONLY_EMPTY,      /* null, false, 0, or an empty list or object */
    KEY_ONLY_ACTIVATION, /* the activation `text`, or a synonym. It is written as `text` */
    KEY_NO_WINDOW,       /* an attention window that covers all positions. It is not written back */
    /* These types are not read. */
    KEY_CONSTANT, /* is written as the JSON in `text` */
    KEY_DROPPED,  /* is removed on writing, since it may no longer be true of the saved model */
};

struct config_key {
    const char *name;
    enum key_type type;
    size_t offset; /* of the field in struct model_config */
    int max;
    const char *text;
    const char
        *alias; /* another spelling, which wins over `name` as it does in transformers, and is not written back */
    bool null_is_zero; /* an explicit null sets an integer field to 0, which stands for a derived value or for none */
    bool is_negated;   /* a boolean field is the opposite of its key */
    bool only_sets;    /* the key can set a boolean field to true, but not back to false */
    /* Optional code for a key that no type describes. Each function runs after the type's own reading or writing. */
    bool (*read)(const json_t *json, struct model_config *config, snug_error *error);
    bool (*write)(const struct model_config *config, json_t *json, snug_error *error);
};

#define FIELD_KEY(type, field) (type), offsetof(struct model_config, field)
#define INTEGER_KEY(field, max) FIELD_KEY(KEY_INTEGER, field), (max)
#define FRACTION_KEY(field) FIELD_KEY(KEY_FRACTION, field)
#define POSITIVE_KEY(field) FIELD_KEY(KEY_POSITIVE, field)
#define BOOLEAN_KEY(field) FIELD_KEY(KEY_BOOLEAN, field)

/* Whether a table, which may be NULL, has a row for the key `name`. */
bool config_keys_have(const struct config_key *keys, const char *name);
/* Apply a table, which may be NULL. A failure to read names the key, but not the file. */
MUST_CHECK bool config_keys_read(const struct config_key *keys, const json_t *json, struct model_config *config,
                                 snug_error *error);
MUST_CHECK bool config_keys_write(const struct config_key *keys, const struct model_config *config, json_t *json,
                                  snug_error *error);

/* Read or check one key outside a table. A missing or null key leaves `value` unchanged. */
MUST_CHECK bool config_integer(const json_t *json, const char *key, int max, int *value, snug_error *error);
MUST_CHECK bool config_positive(const json_t *json, const char *key, double *value, snug_error *error);
MUST_CHECK bool config_requires(const json_t *json, const char *key, bool expected, snug_error *error);
MUST_CHECK bool config_requires_empty(const json_t *json, const char *key, snug_error *error);
/* Finds an activation by its name in transformers' ACT2FN. Returns ACTIVATION_NONE if snug does not have it. */
enum activation activation_find(const char *name);

/* Adds all of `members` to `json` and releases `members`. Fails if either is NULL, as after a failed json_pack. */
MUST_CHECK static inline bool config_put_all(json_t *json, json_t *members, snug_error *error) {
    return json_object_update_new(json, members) == 0 || FAIL_NO_MEMORY(error);
}
