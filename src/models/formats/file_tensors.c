/* Gives the name and shape under which a file holds each parameter and each optimizer moment. */
#include "models/formats/file_tensors.h"

#include "base/numbers.h"
#include "models/formats/adapter.h"
#include "models/formats/adapter_tables.h"
#include "models/tensor_names.h"

#include <stdio.h>

static struct file_tensor moment_of(const struct program *program, struct file_tensor stored, int which) {
    const struct value *value = &program->values[stored.parameter->moments[which]];
    bool is_bytes = type_is_quantised(value->type);
    stored.value = stored.parameter->moments[which];
    stored.shape.dimensions = value->rows == stored.shape.rows ? stored.shape.dimensions : 1;
    stored.shape.rows = value->rows;
    stored.shape.columns = is_bytes ? row_bytes(value->type, value->columns) : value->columns;
    stored.shape.is_bytes = is_bytes;
    stored.entry_floats = value_bytes(value) / FLOAT_BYTES;
    snprintf(stored.name, sizeof stored.name, "%s%s", stored.parameter->name, stored.parameter->moment_names[which]);
    return stored;
}

/* Whether the files of a set hold a parameter. The base model's also hold the originals of an adapter's copies. */
static bool is_in_set(const struct parameter *parameter, const struct model_config *config, enum weight_set set) {
    if (set == SET_BASE) {
        return !parameter->is_new && (parameter->origin == ORIGIN_MODEL || parameter->base_name[0]);
    }
    return parameter->origin == (config->lora.rank > 0 ? ORIGIN_ADAPTER : ORIGIN_MODEL);
}

/* Gives a part of a token table the shape that it has in the files of SET_BASE or SET_ADAPTER. */
static void fit_to_file(struct file_tensor *stored, const struct program *program, const struct model_config *config,
                        enum weight_set set) {
    const struct tensor_shape whole = stored->shape;
    int vocabulary = set == SET_BASE ? model_stored_vocabulary(config) : config->opened.vocabulary;
    for (int use = 0; use < TABLE_USES; use++) {
        const struct token_table *table = &program->tables[use];
        bool is_output = use == TABLE_OUTPUT;
        if (stored->value == table->weight.value) {
            stored->shape.rows = set == SET_BASE || config->opened.has_table[tuned_as(use)] ? vocabulary : 0;
        } else if (stored->value == table->rows.value) {
            stored->shape.rows = config->opened.rows[tuned_as(use)];
        } else if (is_output && stored->value == table->lora_b.value) {
            stored->shape.rows = vocabulary;
        } else if (stored->value == (is_output ? table->bias : table->lora_a).value) {
            stored->shape.columns = vocabulary;
        }
    }
    int64_t rows = min64(stored->shape.rows, whole.rows);
    stored->value = rows > 0 ? stored->value : 0;
    stored->entry_floats = rows * whole.columns;
    if (stored->shape.columns != whole.columns) {
        stored->entries = stored->model_entries = rows;
        stored->entry_floats = min64(stored->shape.columns, whole.columns);
        stored->file_stride = stored->shape.columns;
        stored->model_stride = whole.columns;
    }
}

/* Each parameter has MAX_TENSORS_PER_PARAMETER indices. The result's `value` is 0 for an index that is unused. */
static struct file_tensor tensor_at(const struct program *program, const struct model_config *config,
                                    enum weight_set set, int index) {
    const struct parameter *parameter = &program->parameters[index / MAX_TENSORS_PER_PARAMETER];
    const struct value *value = &program->values[parameter->value];
    int slot = index % MAX_TENSORS_PER_PARAMETER;
    struct file_tensor stored = {
        .parameter = parameter,
        .shape = {parameter->form == FORM_VECTOR ? 1 : 2, value->rows, value->columns},
        .entries = 1,
        .model_entries = 1,
        .entry_floats = value->rows * value->columns,
    };
    if (set == SET_MOMENTS) {
        return slot < COUNT_OF(parameter->moments) && parameter->moments[slot] ? moment_of(program, stored, slot)
                                                                               : stored;
    }
    const char *name = set == SET_BASE && parameter->base_name[0] ? parameter->base_name : parameter->name;
    name = slot == 0 ? name : parameter->aliases[slot - 1];
    if (!name || !is_in_set(parameter, config, set)) {
        return stored;
    }
    stored.value = parameter->value;
    stored.is_copy = slot > 0;
    bool needs_prefix = stored.is_copy && set != SET_BASE && parameter->origin == ORIGIN_ADAPTER;
    snprintf(stored.name, sizeof stored.name, "%s%s", needs_prefix ? ADAPTER_PREFIX : "", name);
    if (config->source_vocabulary && parameter->entries != ENTRIES_OTHER) {
        int64_t *size = parameter->form == FORM_MATRIX ? &stored.shape.rows : &stored.shape.columns;
        stored.joined = &config->joined;
        stored.model_entries = *size;
        stored.file_stride = stored.model_stride = stored.entry_floats /= *size;
        stored.entries = *size = config->joined.count;
    } else if (set >= SET_BASE) {
        fit_to_file(&stored, program, config, set);
    }
    return stored;
}

/* An embedding model is saved as the class that has no head, whose names lack the root. */
static void rename_for_file(struct tensor_walk *walk) {
    const struct tensor_names *names = walk->config->family->names;
    const bool is_adapters = walk->tensor.parameter->origin == ORIGIN_ADAPTER;
    const struct label root = format_label("%s%s", is_adapters ? ADAPTER_PREFIX : "", model_root(names).text);
    const struct renaming renaming = walk->config->head.output == OUTPUT_EMBEDDING
                                         ? (struct renaming){root.text, is_adapters ? ADAPTER_PREFIX : ""}
                                     : is_adapters ? (struct renaming){0}
                                                   : names->saved;
    const char *name = walk->tensor.name;
    if (walk->set != SET_BASE && renaming.from && strncmp(name, renaming.from, strlen(renaming.from)) == 0) {
        const struct path renamed = path_format("%s%s", renaming.to, name + strlen(renaming.from));
        snprintf(walk->tensor.name, sizeof walk->tensor.name, "%.*s", TENSOR_NAME_BYTES - 1, renamed.text);
    }
}

bool tensor_walk_next(struct tensor_walk *walk) {
    while (walk->index < walk->program->parameter_count * MAX_TENSORS_PER_PARAMETER) {
        walk->tensor = tensor_at(walk->program, walk->config, walk->set, walk->index++);
        if (walk->tensor.value) {
            rename_for_file(walk);
            return true;
        }
    }
    return false;
}

/* The file's own key for `name`, or NULL. Checkpoints that come from TensorFlow call a norm's weights gamma and beta.
 */
static const char *key_in(const struct safetensors *file, const char *name) {
    const char *last = strstr(name, "LayerNorm.");
    void *entry = json_object_iter_at(file->header, name);
    if (!entry && last) {
        entry = json_object_iter_at(file->header, path_format("%.*sLayerNorm.%s", (int)(last - name), name,
                                                              path_has_suffix(name, ".bias") ? "beta" : "gamma")
                                                      .text);
    }
    return json_object_iter_key(entry);
}

const char *stored_name(const struct safetensors *file, const struct family *family, const char *name) {
    for (int i = 0; i < MAX_RENAMINGS && family->names->published[i].from; i++) {
        const char *key = key_in(file, tensor_renamed(name, family->names->published[i]).text);
        if (key && strcmp(key, name) != 0) {
            return key;
        }
    }
    const struct label root = model_root(family->names);
    const char *key = key_in(file, name);
    key = key || family->has_encoder ? key : key_in(file, tensor_renamed(name, (struct renaming){root.text, ""}).text);
    return key && strcmp(key, name) != 0 ? key : name;
}

bool find_tensor(const struct safetensors *file, const struct tensor_walk *walk, struct stored_tensor *found,
                 snug_error *error) {
    const struct file_tensor *tensor = &walk->tensor;
    struct path name = path_format("%s", stored_name(file, walk->config->family, tensor->name));
    for (int use = 0; walk->set == SET_ADAPTER && use < TUNED_TABLES; use++) {
        if (tensor->value == walk->program->tables[use].weight.value &&
            walk->config->tuning.tables[use].is_in_adapter) {
            name = adapter_frozen_table(file, walk->program, walk->config, use);
        }
    }
    return tensor->is_copy || safetensors_find(file, name.text, tensor->shape, found, error);
}

bool is_ignored_tensor(const struct family *family, const char *name) {
    bool found = tensor_is_foreign(family->names, name);
    for (const char *const *suffix = family->names->ignored_suffixes; *suffix; suffix++) {
        found |= path_has_suffix(name, *suffix);
    }
    return found;
}

/* Whether `name` belongs to a head that the files of a pretrained model may have, and that the run does not use. */
static bool is_of_other_head(const struct model_config *config, const char *name) {
    static const char *const encoder_heads[] = {"cls.",        "lm_head.",        "vocab_",      "head.",  "decoder.",
                                                "classifier.", "pre_classifier.", "qa_outputs.", "pooler."};
    bool found = config->family->is_bidirectional
                     ? strstr(name, ".pooler.") != NULL
                     : config->head.is_new[PART_CLASSIFIER] && strcmp(name, "score.weight") == 0;
    for (int i = 0; config->family->is_bidirectional && i < COUNT_OF(encoder_heads); i++) {
        found |= span_starts_with(span_of(name), span_of(encoder_heads[i]));
    }
    return found;
}

/* The output layer is allowed to be left over, since a tied model's file may still store it. */
bool check_nothing_left(struct safetensors *file, struct tensor_walk walk, snug_error *error) {
    const struct family *family = walk.config->family;
    while (tensor_walk_next(&walk)) {
        json_object_del(file->header, stored_name(file, family, walk.tensor.name));
    }
    const char *name = NULL;
    json_t *entry = NULL;
    json_object_foreach (file->header, name, entry) {
        if (walk.set == SET_ADAPTER && !adapter_may_repeat(walk.config, name)) {
            return FAIL(
                error, SNUG_INVALID,
                "%s holds the tensor %s, which " ADAPTER_CONFIG_NAME " does not call for, or which snug does not "
                "support in an adapter, as in a vision tower. Merge the adapter in PEFT, and use the merged model.",
                file->path.text, name);
        }
        if (walk.set != SET_ADAPTER && strcmp(name, stored_name(file, family, family->names->head)) != 0 &&
            !is_ignored_tensor(family, name) && !is_of_other_head(walk.config, name)) {
            return FAIL(error, SNUG_INVALID, "%s holds the tensor %s, for which its config.json has no place.",
                        file->path.text, name);
        }
    }
    return true;
}
