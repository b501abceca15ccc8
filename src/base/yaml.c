#include "base/yaml.h"

#include "base/numbers.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>
#include <yaml.h>

/* Aliases can make a small file a huge or an endless tree. */
enum { MOST_DEPTH = 16, MOST_NODES = 100 * 1000 };

struct conversion {
    yaml_document_t document;
    int nodes;
};

static bool is_one_of(const char *text, const char *const *words) {
    while (text && *words && strcasecmp(text, *words) != 0) {
        words++;
    }
    return text && *words;
}

static json_t *convert(struct conversion *conversion, int index, int depth);

static json_t *convert_mapping(struct conversion *conversion, const yaml_node_t *node, int depth) {
    json_t *object = json_object();
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start; object && pair < node->data.mapping.pairs.top;
         pair++) {
        const yaml_node_t *key = yaml_document_get_node(&conversion->document, pair->key);
        const char *name = key->type == YAML_SCALAR_NODE ? (const char *)key->data.scalar.value : "?";
        json_t *value = convert(conversion, pair->value, depth + 1);
        bool merges = strcmp(name, "<<") == 0 && json_is_object(value);
        if ((merges ? json_object_update_missing(object, value) : json_object_set(object, name, value)) != 0) {
            json_decref(object);
            object = NULL;
        }
        json_decref(value);
    }
    return object;
}

static json_t *convert(struct conversion *conversion, int index, int depth) {
    const yaml_node_t *node = yaml_document_get_node(&conversion->document, index);
    if (depth > MOST_DEPTH || ++conversion->nodes > MOST_NODES) {
        return NULL;
    }
    if (node->type == YAML_MAPPING_NODE) {
        return convert_mapping(conversion, node, depth);
    }
    if (node->type == YAML_SCALAR_NODE) {
        const char *text = (const char *)node->data.scalar.value;
        bool is_null = node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                       is_one_of(text, (const char *[]){"", "~", "null", NULL});
        return is_null ? json_null() : json_string(text);
    }
    json_t *array = json_array();
    for (const yaml_node_item_t *item = node->data.sequence.items.start; array && item < node->data.sequence.items.top;
         item++) {
        if (json_array_append_new(array, convert(conversion, *item, depth + 1)) != 0) {
            json_decref(array);
            array = NULL;
        }
    }
    return array;
}

/* Later documents add to the first. */
static bool read_documents(yaml_parser_t *parser, const char *path, json_t *mapping, snug_error *error) {
    struct conversion conversion = {0};
    for (bool has_root = true; has_root;) {
        if (!yaml_parser_load(parser, &conversion.document)) {
            return parser->error == YAML_MEMORY_ERROR
                       ? FAIL_NO_MEMORY(error)
                       : FAIL(error, SNUG_INVALID, "%s, line %zu: this is not valid YAML: %s.", path,
                              parser->problem_mark.line + 1, parser->problem ? parser->problem : "it is too large");
        }
        has_root = yaml_document_get_root_node(&conversion.document) != NULL;
        errno = 0;
        json_t *root = has_root ? convert(&conversion, 1, 0) : json_null();
        yaml_document_delete(&conversion.document);
        bool ok = json_is_null(root) || json_object_update_recursive(mapping, root) == 0;
        json_decref(root);
        if (!ok) {
            return errno == ENOMEM
                       ? FAIL_NO_MEMORY(error)
                       : FAIL(error, SNUG_INVALID,
                              "%s is not a YAML mapping of a usual size, with lines like 'key: value'.", path);
        }
    }
    return true;
}

json_t *yaml_read_mapping(const char *path, snug_error *error) {
    struct buffer content = {0};
    yaml_parser_t parser;
    json_t *mapping = json_object();
    bool ok = file_load(path, MIB, &content, error) &&
              ((mapping && yaml_parser_initialize(&parser)) || FAIL_NO_MEMORY(error));
    if (ok) {
        yaml_parser_set_input_string(&parser, (const unsigned char *)buffer_text(&content), (size_t)content.length);
        ok = read_documents(&parser, path, mapping, error);
        yaml_parser_delete(&parser);
    }
    buffer_free(&content);
    if (!ok) {
        json_decref(mapping);
    }
    return ok ? mapping : NULL;
}

bool yaml_is_true(const json_t *value) {
    return is_one_of(json_string_value(value), (const char *[]){"true", "yes", "on", NULL});
}

bool yaml_is_off(const json_t *value) {
    if (json_is_string(value)) {
        return is_one_of(json_string_value(value), (const char *[]){"", "false", "no", "off", "0", "0.0", NULL});
    }
    return json_array_size(value) + json_object_size(value) == 0;
}
