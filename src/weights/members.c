#include "weights/members.h"

#include "base/numbers.h"

#include <stdio.h>

static struct member moment_of(const struct program *program, struct member member, int which) {
    const struct value *value = &program->values[member.parameter->moments[which]];
    bool is_bytes = type_is_quantised(value->type);
    member.value = member.parameter->moments[which];
    member.shape.dimensions = value->rows == member.shape.rows ? member.shape.dimensions : 1;
    member.shape.rows = value->rows;
    member.shape.columns = is_bytes ? row_bytes(value->type, value->columns) : value->columns;
    member.shape.is_bytes = is_bytes;
    member.entry_floats = value_bytes(value) / FLOAT_BYTES;
    snprintf(member.name, sizeof member.name, "%s%s", member.parameter->name, member.parameter->moment_names[which]);
    return member;
}

struct member set_member(const struct program *program, const struct model_config *config, enum weight_set set,
                         int index) {
    const struct parameter *parameter = &program->parameters[index / PLACES];
    const struct value *value = &program->values[parameter->value];
    int place = index % PLACES;
    struct member member = {
        .parameter = parameter,
        .shape = {parameter->form == FORM_VECTOR ? 1 : 2, value->rows, value->columns},
        .entries = 1,
        .own_entries = 1,
        .entry_floats = value->rows * value->columns,
    };
    if (set == SET_MOMENTS) {
        return place < COUNT_OF(parameter->moments) && parameter->moments[place] ? moment_of(program, member, place)
                                                                                 : member;
    }
    const char *name = place == 0 ? parameter->name : parameter->aliases[place - 1];
    snprintf(member.name, sizeof member.name, "%s", name ? name : "");
    enum parameter_home home = set == SET_WEIGHTS && config->lora.rank > 0 ? HOME_ADAPTER : HOME_MODEL;
    member.value = name && parameter->home == home ? parameter->value : 0;
    member.is_copy = place > 0;
    if (config->source_vocabulary && parameter->entries != ENTRIES_OTHER) {
        int64_t *size = parameter->form == FORM_MATRIX ? &member.shape.rows : &member.shape.columns;
        member.joined = &config->joined;
        member.own_entries = *size;
        member.entry_floats /= *size;
        member.entries = *size = config->joined.count;
    }
    return member;
}

const char *stored_name(const struct safetensors *file, const struct family *family, const char *name) {
    size_t length = strlen(family->optional_prefix);
    bool is_short = strncmp(name, family->optional_prefix, length) == 0 && safetensors_has(file, name + length);
    return is_short ? name + length : name;
}

bool check_nothing_left(const struct safetensors *file, const struct family *family, snug_error *error) {
    const char *name = NULL;
    json_t *entry = NULL;
    json_object_foreach (file->header, name, entry) {
        bool is_spare = strcmp(name, family->head_name) == 0;
        for (const char *const *suffix = family->spare_suffixes; *suffix; suffix++) {
            is_spare |= path_has_suffix(name, *suffix);
        }
        if (!is_spare) {
            return FAIL(error, SNUG_INVALID, "%s holds the tensor %s, for which its config.json has no place.",
                        file->path.text, name);
        }
    }
    return true;
}
