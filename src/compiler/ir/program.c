/* Adds values, ops and parameters to a program, copies programs, and answers questions about them. */
#include "compiler/ir/program.h"

#include "base/checksum.h"
#include "base/memory.h"

#include <string.h>

bool program_init(struct program *program, int64_t tokens, int64_t sequences, snug_error *error) {
    *program = (struct program){0};
    program_set_capacity(program, tokens, sequences, tokens);
    program_add_value(program, (struct value){.role = ROLE_ACTIVATION}); /* value 0, which stands for none */
    return program_check(program, error);
}

bool program_check(const struct program *program, snug_error *error) {
    return error_forward(&program->failure, error);
}

void program_set_capacity(struct program *program, int64_t tokens, int64_t sequences, int64_t source_tokens) {
    program->row_capacity[ROWS_TOKENS] = tokens;
    program->row_capacity[ROWS_SCORED] = tokens;
    program->row_capacity[ROWS_SEQUENCES] = sequences;
    program->row_capacity[ROWS_SOURCE_TOKENS] = source_tokens;
    program->row_capacity[ROWS_SOURCES] = sequences;
}

/* Copies `count` items into the growable array whose address is `to`. */
static bool copy_items(void *to, int64_t *capacity, const void *from, int64_t count, size_t size, snug_error *error) {
    void *items = NULL;
    if (!memory_reserve(to, capacity, max64(count, 1), size, error)) {
        return false;
    }
    memcpy(&items, to, sizeof items);
    if (count > 0) {
        memcpy(items, from, (size_t)count * size);
    }
    return true;
}

bool program_copy(struct program *copy, const struct program *program, snug_error *error) {
    const struct program buffers = *copy;
    *copy = *program;
    copy->values = buffers.values;
    copy->value_capacity = buffers.value_capacity;
    copy->ops = buffers.ops;
    copy->op_capacity = buffers.op_capacity;
    copy->parameters = buffers.parameters;
    copy->parameter_capacity = buffers.parameter_capacity;
    copy->old_ops = buffers.old_ops;
    copy->old_op_capacity = buffers.old_op_capacity;
    return copy_items(&copy->values, &copy->value_capacity, program->values, program->value_count, sizeof *copy->values,
                      error) &&
           copy_items(&copy->ops, &copy->op_capacity, program->ops, program->op_count, sizeof *copy->ops, error) &&
           copy_items(&copy->parameters, &copy->parameter_capacity, program->parameters, program->parameter_count,
                      sizeof *copy->parameters, error);
}

void program_free(struct program *program) {
    memory_free(program->values);
    memory_free(program->ops);
    memory_free(program->old_ops);
    memory_free(program->parameters);
    *program = (struct program){0};
}

struct view program_add_value(struct program *program, struct value value) {
    if (!memory_reserve(&program->values, &program->value_capacity, program->value_count + 1, sizeof value,
                        &program->failure)) {
        return NO_VIEW;
    }
    if (value.rows_kind != ROWS_FIXED && value.rows == 0) {
        value.rows = program->row_capacity[value.rows_kind];
    }
    program->values[program->value_count] = value;
    return program_view(program, program->value_count++);
}

struct view program_add_like(struct program *program, struct view like) {
    const struct value *value = &program->values[like.value];
    return program_add_value(program,
                             (struct value){ROLE_ACTIVATION, value->type, value->rows_kind, value->rows, like.columns});
}

int program_add_slice(struct program *program, int whole, int64_t first_row, int64_t rows) {
    const struct value *value = &program->values[whole];
    struct value slice = {
        value->role,         value->type,    value->rows_kind,           rows, value->columns, value->parameter,
        .tier = value->tier, .whole = whole, .first_row = (int)first_row};
    return program_add_value(program, slice).value;
}

void program_add_op(struct program *program, const struct op *op) {
    if (memory_reserve(&program->ops, &program->op_capacity, program->op_count + 1, sizeof *op, &program->failure)) {
        program->ops[program->op_count++] = *op;
    }
}

struct op *program_take_ops(struct program *program, int first_op) {
    if (program_failed(program) || !copy_items(&program->old_ops, &program->old_op_capacity, program->ops, first_op,
                                               sizeof *program->ops, &program->failure)) {
        return NULL;
    }
    struct op *ops = program->ops;
    int64_t capacity = program->op_capacity;
    program->ops = program->old_ops;
    program->op_capacity = program->old_op_capacity;
    program->old_ops = ops;
    program->old_op_capacity = capacity;
    program->op_count = first_op;
    return ops + first_op;
}

void program_resize_training(struct program *program, int added) {
    program->segments[SEGMENT_TRAIN].end_op += added;
    for (struct segment *later = program->segments + SEGMENT_TRAIN + 1; later < program->segments + SEGMENT_COUNT;
         later++) {
        later->first_op += later->end_op ? added : 0;
        later->end_op += later->end_op ? added : 0;
    }
}

int program_section_end(const struct program *program, const struct segment *segment, int first_op) {
    int end = first_op + 1;
    while (end < segment->end_op && ops_share_section(&program->ops[end], &program->ops[first_op])) {
        end++;
    }
    return end;
}

int program_loop_end(const struct program *program, int first_op) {
    int end = first_op + 1;
    while (program->ops[first_op].loop && end < program->op_count &&
           program->ops[end].loop == program->ops[first_op].loop) {
        end++;
    }
    return end;
}

int program_section_count(const struct program *program) {
    int64_t count = 0;
    for (int i = 0; i < program->segments[SEGMENT_TRAIN].end_op; i++) {
        count = max64(count, program->ops[i].section);
    }
    return (int)count;
}

struct view program_view(const struct program *program, int value) {
    return (struct view){.value = value, .columns = (int)program->values[value].columns};
}

struct view program_name_weight(struct program *program, const struct parameter *parameter, struct value value) {
    int *last = &program->name_buckets[hash_bytes(parameter->name, (int64_t)strlen(parameter->name)) % NAME_BUCKETS];
    for (int known = *last; known; known = program->parameters[known - 1].next_in_bucket) {
        if (strcmp(program->parameters[known - 1].name, parameter->name) == 0) {
            return program_view(program, program->parameters[known - 1].value);
        }
    }
    if (!memory_reserve(&program->parameters, &program->parameter_capacity, program->parameter_count + 1,
                        sizeof *parameter, &program->failure)) {
        return NO_VIEW;
    }
    struct parameter *added = &program->parameters[program->parameter_count++];
    *added = *parameter;
    added->next_in_bucket = *last;
    *last = value.parameter = program->parameter_count;
    added->value = program_add_value(program, value).value;
    return program_view(program, added->value);
}

struct parameter *program_parameter_of(const struct program *program, int value) {
    const struct value *weight = &program->values[value];
    return weight->role == ROLE_WEIGHT ? &program->parameters[weight->parameter - 1] : NULL;
}

static int64_t count_weights(const struct program *program, bool with_frozen) {
    int64_t total = 0;
    for (int i = 0; i < program->parameter_count; i++) {
        const struct parameter *parameter = &program->parameters[i];
        const struct value *value = &program->values[parameter->value];
        bool counts = with_frozen ? !parameter->formula.at && parameter->origin != ORIGIN_TABLE : !parameter->is_frozen;
        total += counts ? value->rows * value->columns : 0;
    }
    return total;
}

int64_t program_parameter_total(const struct program *program) {
    return count_weights(program, false);
}

int64_t program_weight_total(const struct program *program) {
    return count_weights(program, true);
}

int64_t program_result_floats(const struct program *program) {
    return port_elements(program, program->tables[TABLE_OUTPUT].weight.value ? PORT_TARGETS : PORT_RESULT);
}

int64_t port_elements(const struct program *program, enum port port) {
    int64_t largest = 0;
    for (enum segment_kind kind = 0; kind < SEGMENT_COUNT; kind++) {
        const struct value *value = &program->values[program->segments[kind].ports[port]];
        largest = max64(largest, value->rows * value->columns);
    }
    return largest;
}

const char *precision_name(enum value_type type) {
    return type == TYPE_BF16 ? "bf16" : type == TYPE_F16 ? "fp16" : type == TYPE_INT8 ? "int8" : "fp32";
}
