/* Reads and writes run files. A run file is a YAML mapping from the names of options to their values. */
#include "app/options/options.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/yaml.h"
#include "data/store/store.h"
#include "os/file.h"
#include "train/run_folder.h"

#include <stdlib.h>
#include <yaml.h>

struct loader {
    snug_options *options;
    snug_options flags; /* a shallow copy of the options from before the file was read; these override the file */
    const char *path;
    yaml_document_t *document;
    size_t *first_lines; /* for each row of the option table, the line of its key; 0 until the key is seen */
    size_t line;         /* the line being read, for messages */
    bool has_options;    /* a valid key has been seen, so the file is really meant as a run file */
};

static const char *scalar_of(const yaml_node_t *node) {
    return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

static bool is_null(const yaml_node_t *node) {
    const char *text = scalar_of(node);
    return text && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           (!*text || strcmp(text, "~") == 0 || strcmp(text, "null") == 0);
}

/* Resolves a path in the run file against the file's own folder, and expands ~/. */
static struct path beside_file(const struct loader *loader, const char *path) {
    const char *home = getenv("HOME");
    if (home && strncmp(path, "~/", 2) == 0) {
        return path_join(home, path + 2);
    }
    struct path folder = path_parent(loader->path);
    if (path[0] == '/' || path[0] == '\0' || strcmp(folder.text, ".") == 0) {
        return path_format("%s", path);
    }
    return strcmp(path, ".") == 0 ? folder : path_join(folder.text, path);
}

/* Appends a value of a corpus, or a list of them, with its paths resolved. `row` is NULL for a key that is no option.
 */
static void append_corpus_value(struct buffer *text, const struct loader *loader, const struct option_row *row,
                                const yaml_node_t *node, bool may_be_list) {
    if (node->type == YAML_SEQUENCE_NODE && may_be_list) {
        buffer_print(text, "[");
        for (const yaml_node_item_t *item = node->data.sequence.items.start; item < node->data.sequence.items.top;
             item++) {
            append_corpus_value(text, loader, row, yaml_document_get_node(loader->document, *item), false);
            buffer_print(text, ", ");
        }
        buffer_print(text, "]");
    } else if (!scalar_of(node) || is_null(node)) {
        buffer_print(text, "%s", scalar_of(node) ? "null" : "{a: b}");
    } else {
        struct path path = beside_file(loader, scalar_of(node));
        yaml_append_scalar(
            text, span_of(row && option_is_path(row, scalar_of(node), path.text) ? path.text : scalar_of(node)));
    }
}

/* A corpus is a mapping, which the option takes as text. */
static bool load_corpus(struct loader *loader, const struct option_row *row, const yaml_node_t *node,
                        snug_error *error) {
    loader->line = node->start_mark.line + 1;
    if (node->type != YAML_MAPPING_NODE) {
        return FAIL(error, SNUG_INVALID, "%s takes a list of mappings, such as '- {data: manual.tmx, weight: 3}'.",
                    row->name);
    }
    struct buffer text = {0};
    bool ok = true;
    buffer_print(&text, "{");
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start; ok && pair < node->data.mapping.pairs.top;
         pair++) {
        const char *key = scalar_of(yaml_document_get_node(loader->document, pair->key));
        struct label start = format_label(" \"%.60s\": ", key ? key : "");
        ok = (key && !strpbrk(key, "\"\\") && !strstr(buffer_text(&text), start.text)) ||
             FAIL(error, SNUG_INVALID, "a corpus has the key '%.60s' twice, or that is no key.", key ? key : "");
        buffer_print(&text, "%s", start.text);
        append_corpus_value(&text, loader, key ? option_lookup(COMMAND_TRAIN, key) : NULL,
                            yaml_document_get_node(loader->document, pair->value), true);
        buffer_print(&text, ",");
    }
    buffer_print(&text, "}");
    ok = ok && buffer_check(&text, error) && option_set(loader->options, row, text.data, "", error);
    buffer_free(&text);
    return ok;
}

static bool load_scalar(struct loader *loader, const struct option_row *row, const yaml_node_t *node,
                        snug_error *error) {
    if (row->is_corpus) {
        return load_corpus(loader, row, node, error);
    }
    if (!scalar_of(node)) {
        return FAIL(error, SNUG_INVALID, "%s takes %s.", row->name,
                    row->type == OPTION_PATHS ? "a path or a list of paths" : "a single value");
    }
    struct buffer bytes = {0};
    bool ok = (yaml_decode_scalar(&bytes, (const char *)node->tag, scalar_of(node)) ||
               FAIL(error, SNUG_INVALID, "the !!binary value of %s is not base64.", row->name)) &&
              buffer_check(&bytes, error);
    const char *text = buffer_text(&bytes);
    struct path path = beside_file(loader, text);
    ok = ok && option_set(loader->options, row, option_is_path(row, text, path.text) ? path.text : text, "", error);
    buffer_free(&bytes);
    return ok;
}

/* Sets a per-device option from a YAML list: [cuda:0, cuda:1] means cuda:0,cuda:1. */
static bool load_joined(struct loader *loader, const struct option_row *row, const yaml_node_t *list,
                        snug_error *error) {
    struct buffer text = {0};
    for (const yaml_node_item_t *item = list->data.sequence.items.start; item < list->data.sequence.items.top; item++) {
        const char *scalar = scalar_of(yaml_document_get_node(loader->document, *item));
        buffer_print(&text, "%s%s", item > list->data.sequence.items.start ? "," : "", scalar ? scalar : "...");
    }
    bool ok = buffer_check(&text, error) && option_set(loader->options, row, buffer_text(&text), "", error);
    buffer_free(&text);
    return ok;
}

/* Whether to skip a key because the --data flag names a prepared token store, which already holds the validation data
 * and the vocabularies. */
static bool is_replaced_by_store(const snug_options *flags, const struct option_row *row) {
    const struct option *option = option_of(flags, row);
    bool is_in_store = option == &flags->valid || option == &flags->valid_source || option == &flags->valid_target ||
                       option == &flags->source_vocabulary || option == &flags->target_vocabulary ||
                       option == &flags->source_tokenization || option == &flags->target_tokenization;
    return is_in_store && flags->data.texts.count == 1 && store_locate(option_text(&flags->data)).text[0];
}

/* A length among the flags is meant in full, and the run file's --early-decay would cut it short. */
static bool is_replaced_by_length(const snug_options *flags, const struct option_row *row) {
    return option_of(flags, row) == &flags->early_decay && options_give_length(flags);
}

/* Whether snug peek skips a key. It reads a training run file only for the options that say how to read the data. */
static bool is_only_for_training(const snug_options *options, const struct option_row *row) {
    return options->command == COMMAND_PEEK && (!(row->commands & COMMAND_PEEK) || row->is_per_device);
}

static bool load_pair(struct loader *loader, const yaml_node_t *key, const yaml_node_t *value, snug_error *error) {
    loader->line = key->start_mark.line + 1;
    const struct option_row *row = option_find(&loader->flags, scalar_of(key) ? scalar_of(key) : "", "", error);
    if (!row) {
        return false;
    }
    size_t *first_line = &loader->first_lines[row - option_table];
    if (*first_line) {
        return FAIL(error, SNUG_INVALID, "%s is already set on line %zu.", row->name, *first_line);
    }
    *first_line = loader->line;
    loader->has_options = true;
    if (is_null(value) || is_only_for_training(loader->options, row) || option_of(&loader->flags, row)->given ||
        option_conflict(&loader->flags, row) || is_replaced_by_store(&loader->flags, row) ||
        is_replaced_by_length(&loader->flags, row)) {
        return true;
    }
    if (row->is_per_device && value->type == YAML_SEQUENCE_NODE) {
        return load_joined(loader, row, value, error);
    }
    if (!option_is_list(row) || value->type != YAML_SEQUENCE_NODE) {
        return load_scalar(loader, row, value, error);
    }
    bool ok = true;
    for (const yaml_node_item_t *item = value->data.sequence.items.start; ok && item < value->data.sequence.items.top;
         item++) {
        ok = load_scalar(loader, row, yaml_document_get_node(loader->document, *item), error);
    }
    return ok;
}

/* Recognises a configuration of OpenNMT-tf by its nested sections or its model_dir, which no run file has. */
static bool is_from_opennmt(const struct loader *loader, const yaml_node_t *root) {
    static const char *const sections[] = {"data", "params", "train", "eval", "infer"};
    bool found = false;
    for (const yaml_node_pair_t *pair = root->data.mapping.pairs.start; pair < root->data.mapping.pairs.top; pair++) {
        const char *key = scalar_of(yaml_document_get_node(loader->document, pair->key));
        bool is_section = yaml_document_get_node(loader->document, pair->value)->type == YAML_MAPPING_NODE;
        for (int i = 0; key && i < COUNT_OF(sections); i++) {
            found |= (is_section && strcmp(key, sections[i]) == 0) || strcmp(key, "model_dir") == 0;
        }
    }
    return found;
}

static bool load_root(struct loader *loader, const yaml_node_t *root, snug_error *error) {
    loader->line = root->start_mark.line + 1;
    if (root->type != YAML_MAPPING_NODE) {
        return FAIL(error, SNUG_INVALID,
                    "a run file is a list of lines like 'batch-tokens: 4096'. Text to train on goes after --data.");
    }
    if (is_from_opennmt(loader, root)) {
        return FAIL(error, SNUG_INVALID,
                    "this is a configuration of OpenNMT-tf. Import it, naming its model, and train with the result:\n"
                    "snug import %s --arch transformer-base > snug.yml",
                    loader->path);
    }
    bool ok = true;
    for (const yaml_node_pair_t *pair = root->data.mapping.pairs.start; ok && pair < root->data.mapping.pairs.top;
         pair++) {
        ok = load_pair(loader, yaml_document_get_node(loader->document, pair->key),
                       yaml_document_get_node(loader->document, pair->value), error);
    }
    return ok;
}

static bool refuse_syntax(struct loader *loader, const yaml_parser_t *parser, const struct buffer *content,
                          snug_error *error) {
    if (parser->error == YAML_MEMORY_ERROR || !parser->problem) {
        return FAIL_NO_MEMORY(error);
    }
    loader->line = parser->problem_mark.line + 1;
    if (parser->error != YAML_READER_ERROR) {
        return FAIL(error, SNUG_INVALID, "this is not valid YAML: %s%s%s.", parser->problem, parser->context ? " " : "",
                    parser->context ? parser->context : "");
    }
    for (int64_t i = 0; i < min64((int64_t)parser->problem_offset, content->length); i++) {
        loader->line += content->data[i] == '\n';
    }
    return FAIL(error, SNUG_INVALID, "%s. Save the file as UTF-8.", parser->problem);
}

/* Reads all YAML documents in the file as one mapping, so that two run files can be joined with `cat`. */
static bool load_documents(struct loader *loader, yaml_parser_t *parser, const struct buffer *content,
                           snug_error *error) {
    yaml_parser_set_input_string(parser, (const unsigned char *)buffer_text(content), (size_t)content->length);
    for (;;) {
        if (!yaml_parser_load(parser, loader->document)) {
            return refuse_syntax(loader, parser, content, error);
        }
        const yaml_node_t *root = yaml_document_get_root_node(loader->document);
        bool ok = !root || is_null(root) || load_root(loader, root, error);
        yaml_document_delete(loader->document);
        if (!ok || !root) {
            return ok;
        }
    }
}

bool is_run_file_name(const char *path) {
    const char *dot = strrchr(path, '.');
    return dot && (strcmp(dot, ".yml") == 0 || strcmp(dot, ".yaml") == 0);
}

snug_status snug_options_load(snug_options *options, const char *path, snug_error *error) {
    struct path own = path_join(path, RUN_FILE_NAME);
    if (path_is_folder(path) && !path_exists(own.text)) {
        error_set(error, SNUG_INVALID,
                  "%s has no " RUN_FILE_NAME ", so no run has begun there. A folder of text goes after --data.", path);
        return error->status;
    }
    path = path_is_folder(path) ? own.text : path;
    struct buffer content = {0};
    yaml_parser_t parser;
    yaml_document_t document;
    struct loader loader = {options, *options, path, &document, memory_allocate(option_count, sizeof(size_t), error)};
    loader.flags.takes |= options->command == COMMAND_PEEK ? COMMAND_TRAIN : 0;
    bool ok = loader.first_lines && yaml_load_text(path, &content, error) &&
              (yaml_parser_initialize(&parser) || FAIL_NO_MEMORY(error));
    if (ok) {
        ok = yaml_check_limits(buffer_span(&content), &loader.line, error) &&
             load_documents(&loader, &parser, &content, error);
        yaml_parser_delete(&parser);
        if (!ok) {
            error_prepend(error, "%s, line %zu: ", path, loader.line);
        }
        if (!ok && !loader.has_options && !is_run_file_name(path)) {
            error_append(error,
                         "\nIt is read as a run file, since no option takes it. Give text to --data, and aligned "
                         "files to --source and --target, or to --valid-source and --valid-target.");
        }
    }
    memory_free(loader.first_lines);
    buffer_free(&content);
    return status_of(ok, error);
}

void options_append_run_file(struct buffer *text, const snug_options *options) {
    buffer_print(text, RUN_FILE_HEADING);
    EACH_OPTION(row, options->command) {
        const struct option *option = option_of(options, row);
        bool has_value = option->known || (row->default_value && row->exclusive_group == EXCLUSIVE_NONE);
        if (option == &options->out) {
            buffer_print(text, "out: .\n");
        } else if (has_value && option != &options->flagged) {
            buffer_print(text, "%s:%s", row->name, row->is_corpus ? "" : " ");
            option_append_value(text, row, option);
            buffer_print(text, "\n");
        }
    }
}
