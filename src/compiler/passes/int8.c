/* Chooses the matrix products that run in 8-bit integers. Values stay in their types: a product quantizes its factors
 * as it packs them. */
#include "compiler/passes/passes.h"

/* Whether a value is a weight or a weight's gradient, and large enough. The choice must not depend on the batch, which
 * the plan may change. */
static bool is_wide_weight(const struct program *program, struct view view) {
    const struct value *value = &program->values[view.value];
    return value->parameter && min64(value->rows, value->columns) >= MIN_INT8_SIDE;
}

void use_int8_products(struct program *program, int first_op) {
    for (struct op *op = program->ops + first_op; op < program->ops + program->op_count; op++) {
        op->is_int8 =
            op->kind == OP_MATMUL
                ? is_wide_weight(program, op->operands[MATMUL_B]) || is_wide_weight(program, op->operands[FUSED_OUT])
                : op->kind == OP_HEAD_LOSS && is_wide_weight(program, op->operands[HEAD_WEIGHT]);
    }
    fuse_adapters(program, first_op, true);
    fuse_epilogues(program, first_op);
}

bool has_int8_products(const struct program *program) {
    bool found = false;
    for (int i = 0; i < program->op_count; i++) {
        found |= program->ops[i].is_int8;
    }
    return found;
}

void allow_bf16_products(struct program *program, int first_op) {
    const bool allows = has_int8_products(program);
    for (struct op *op = program->ops + first_op; allows && op < program->ops + program->op_count; op++) {
        op->allows_bf16 =
            op_is_attention(op) || (op->kind == OP_ORTHOGONALIZE && orthogonalized_side(program, op) >= MIN_INT8_SIDE);
    }
}
