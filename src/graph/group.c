#include "graph/passes.h"

#include "base/memory.h"

void group_micro_batches(struct program *program, int group) {
    struct segment *train = &program->segments[SEGMENT_TRAIN];
    int *stages = group > 1 ? memory_allocate(program->value_count, sizeof(int), &program->failure) : NULL;
    for (int i = train->first_op; stages && i < train->end_op; i++) {
        const struct op *op = &program->ops[i];
        for (const struct view *view = op->operands; view < op->operands + OPERAND_COUNT; view++) {
            struct value *value = &program->values[view->value];
            bool is_result = value->role == ROLE_OUTPUT && value->rows_kind != ROWS_FIXED;
            bool crosses = value->role == ROLE_ACTIVATION && stages[view->value] && stages[view->value] != op->stage;
            value->members = view->value && (is_result || crosses) ? group : value->members;
            stages[view->value] = op->stage;
        }
    }
    for (enum port port = 0; stages && port < PORT_RESULT; port++) {
        program->values[train->ports[port]].members = train->ports[port] ? group : 0;
    }
    train->group = group;
    memory_free(stages);
}
