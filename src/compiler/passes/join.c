/* Lets a GPU run the small ops that every weight has in a few launches. Within a stretch of ops, the casts of weights
 * move to the start and the gradient norms to the end. Ops that share a launch run at the same time, so only those are
 * joined whose inputs keep their memory: an offloaded value's copy could make room for the next op's output. */
#include "compiler/passes/passes.h"

enum place { AT_START, IN_ORDER, AT_END, PLACE_COUNT };

/* Whether an op's first operand is all of a value with this role, which stays on the device. */
static bool reads_resident(const struct program *program, const struct op *op, enum value_role role) {
    const struct value *value = &program->values[op->operands[0].value];
    return value->role == role && !value->is_copy && !value->whole && !op->loop;
}

/* A frozen weight's copy lives only for one product, and would take more memory if it were made earlier. */
static enum place place_of(const struct program *program, const struct op *op) {
    if (op->kind == OP_CAST && reads_resident(program, op, ROLE_WEIGHT)) {
        return program_parameter_of(program, op->operands[FUSED_X].value)->is_frozen ? IN_ORDER : AT_START;
    }
    return op->kind == OP_TOTAL && reads_resident(program, op, ROLE_GRADIENT) &&
                   op->operands[SUM_OUT].merge == MERGE_OVERWRITE
               ? AT_END
               : IN_ORDER;
}

static bool is_joinable(const struct program *program, const struct op *op) {
    return place_of(program, op) != IN_ORDER || op->kind == OP_SGD || op->kind == OP_MUON ||
           (op->kind == OP_ADAMW && program->values[op->operands[UPDATE_FIRST].value].type == TYPE_F32);
}

/* Nothing moves past an op that the executor runs itself, such as a transfer. Under nested gradient checkpointing a
 * section spans many blocks, whose copies of the weights must not all be made at once. */
static const struct op *stretch_end(const struct op *first, const struct op *segment_end, bool crosses_sections) {
    const struct op *end = first + 1;
    while (end < segment_end && first->kind < OP_SEND && end->kind < OP_SEND &&
           (crosses_sections || (ops_share_section(first, end) && first->block == end->block))) {
        end++;
    }
    return end;
}

static void add_stretch(struct program *program, const struct op *first, const struct op *end) {
    for (enum place place = AT_START; place < PLACE_COUNT; place++) {
        for (const struct op *op = first; op < end; op++) {
            if (place_of(program, op) == place) {
                const struct op *neighbour = place == AT_START ? first : place == AT_END ? end - 1 : op;
                struct op placed = *op;
                placed.section = neighbour->section;
                placed.subsection = neighbour->subsection;
                placed.block = neighbour->block;
                program_add_op(program, &placed);
            }
        }
    }
}

/* Muon's directions must be parts of one stack, which has its memory before the first gradient is done with. */
static bool has_room_beside(const struct program *program, const struct op *op) {
    return op->kind != OP_MUON || whole_of(program, op[0].operands[MUON_DIRECTION].value) ==
                                      whole_of(program, op[1].operands[MUON_DIRECTION].value);
}

/* With micro-batches in a group, the op that follows a section's last is its first again. */
static void mark_joins(struct program *program, const struct segment *segment, int max_ops) {
    int joined = 1;
    for (struct op *op = program->ops + segment->first_op; op + 1 < program->ops + segment->end_op; op++) {
        op->joins_next = joined < max_ops && op[1].kind == op->kind && op[1].when == op->when &&
                         op[1].rate_factor == op->rate_factor && has_room_beside(program, op) &&
                         is_joinable(program, op) && is_joinable(program, op + 1) &&
                         (segment->group <= 1 || ops_share_section(op, op + 1));
        joined = op->joins_next ? joined + 1 : 1;
    }
}

void join_launches(struct program *program, int max_ops, bool keeps_activations) {
    const struct op *ops = program_take_ops(program, 0);
    for (const struct segment *segment = program->segments; ops && segment < program->segments + SEGMENT_COUNT;
         segment++) {
        /* Only a backward pass keeps the copies of all weights at once anyway. */
        bool crosses_sections =
            keeps_activations && segment->group <= 1 && segment == &program->segments[SEGMENT_TRAIN];
        for (const struct op *first = ops + segment->first_op, *end = NULL; first < ops + segment->end_op;
             first = end) {
            end = stretch_end(first, ops + segment->end_op, crosses_sections);
            add_stretch(program, first, end);
        }
        if (!program_failed(program)) {
            mark_joins(program, segment, max_ops);
        }
    }
}
