/* Fuses pointwise ops and LoRA adapters into the matrix products beside them, so that each tile of a product is
 * finished while it is still in the cache. */
#include "compiler/passes/passes.h"

#include "base/memory.h"

/* Whether `op` is a product whose epilogue at most adds a bias and an addend. */
static bool only_adds(const struct op *op) {
    return op->kind == OP_MATMUL && op->activation == ACTIVATION_NONE && op->dropout.rate == 0 && op->scale == 0 &&
           !op->operands[FUSED_FACTOR].value;
}

static bool has_no_epilogue(const struct op *op) {
    return only_adds(op) && !op->operands[FUSED_ADDEND].value;
}

/* Returns, for each value, the number of operands that refer to it in the ops from `first_op` on. The caller frees it.
 */
static int *count_uses(struct program *program, int first_op) {
    int *uses = memory_allocate(program->value_count, sizeof(int), &program->failure);
    for (int i = first_op; uses && i < program->op_count; i++) {
        for (int operand = 0; operand < OPERAND_COUNT; operand++) {
            uses[program->ops[i].operands[operand].value]++;
        }
    }
    return uses;
}

/* Whether `next` is a pointwise op and the only reader of the result of `product`. */
static bool can_fuse(const struct program *program, const struct op *product, const struct op *next, const int *uses) {
    struct view result = product->operands[FUSED_OUT];
    return has_no_epilogue(product) && next->kind == OP_POINTWISE && !next->operands[FUSED_BIAS].value &&
           next->operands[FUSED_X].value == result.value && next->operands[FUSED_X].columns == result.columns &&
           uses[result.value] == 2 && program->values[result.value].role == ROLE_ACTIVATION;
}

void fuse_epilogues(struct program *program, int first_op) {
    int *uses = count_uses(program, first_op);
    if (!uses) {
        return;
    }
    int kept = first_op;
    for (int i = first_op; i < program->op_count; i++) {
        struct op op = program->ops[i];
        if (kept > first_op && can_fuse(program, &program->ops[kept - 1], &op, uses)) {
            const struct op *product = &program->ops[--kept];
            op.kind = OP_MATMUL;
            op.is_int8 = product->is_int8;
            static const int inputs[] = {FUSED_X, FUSED_BIAS, MATMUL_B, MATMUL_LOW_A, MATMUL_LOW_B};
            for (int input = 0; input < COUNT_OF(inputs); input++) {
                op.operands[inputs[input]] = product->operands[inputs[input]];
            }
        }
        program->ops[kept++] = op;
    }
    program->op_count = kept;
    memory_free(uses);
}

#define REMOVED OP_KIND_COUNT

static void drop_removed(struct program *program, int first_op) {
    int kept = first_op;
    for (int i = first_op; i < program->op_count; i++) {
        program->ops[kept] = program->ops[i];
        kept += program->ops[i].kind != REMOVED;
    }
    program->op_count = kept;
}

static bool is_same_view(struct view a, struct view b) {
    return a.value == b.value && a.first == b.first && a.columns == b.columns;
}

/* Whether `op` is the second product of an adapter. In int8 its matrix must be too narrow for that type. */
static bool is_low_rank(const struct program *program, const struct op *op, bool only_int8) {
    const struct parameter *parameter = program_parameter_of(program, op->operands[MATMUL_B].value);
    return only_adds(op) && !op->is_int8 && !op->operands[FUSED_BIAS].value && parameter &&
           parameter->origin == ORIGIN_ADAPTER && !parameter->base_name[0] &&
           (!only_int8 || op->operands[FUSED_X].columns < MIN_INT8_SIDE);
}

static bool takes_low_rank(const struct op *op, bool only_int8) {
    return (op->is_int8 || !only_int8) && only_adds(op) && !op->operands[MATMUL_LOW_A].value;
}

/* Returns the product in the same section, from `start` on, whose result is only the addend of `op`, or NULL. */
static struct op *maker_of_addend(struct op *op, const struct op *start, const int *uses) {
    const struct view addend = op->operands[FUSED_ADDEND];
    for (struct op *maker = op;
         addend.value && uses[addend.value] == 2 && maker > start && ops_share_section(maker - 1, op);) {
        if ((--maker)->kind == OP_MATMUL && is_same_view(maker->operands[FUSED_OUT], addend)) {
            return maker;
        }
    }
    return NULL;
}

/* The forward pass adds the adapter's product to the base weight's, and the backward pass the other way round. */
void fuse_adapters(struct program *program, int first_op, bool only_int8) {
    int *uses = count_uses(program, first_op);
    if (!uses) {
        return;
    }
    for (struct op *second = program->ops + first_op; second < program->ops + program->op_count; second++) {
        struct op *first = second->kind == OP_MATMUL ? maker_of_addend(second, program->ops + first_op, uses) : NULL;
        const struct op *low = first && is_low_rank(program, first, only_int8) ? first : second;
        const struct op *base = low == first ? second : first;
        if (first && is_low_rank(program, low, only_int8) && !is_low_rank(program, base, only_int8) &&
            takes_low_rank(base, only_int8)) {
            struct op fused = *base;
            fused.operands[MATMUL_LOW_A] = low->operands[FUSED_X];
            fused.operands[MATMUL_LOW_B] = low->operands[MATMUL_B];
            fused.operands[FUSED_ADDEND] = first->operands[FUSED_ADDEND];
            fused.operands[FUSED_OUT] = second->operands[FUSED_OUT];
            *second = fused;
            first->kind = REMOVED;
        }
    }
    drop_removed(program, first_op);
    memory_free(uses);
}

void fuse_bias_gradients(struct program *program, int first_op) {
    for (int i = first_op; i + 1 < program->op_count; i++) {
        struct op *sum = &program->ops[i];
        struct op *product = sum + 1;
        const struct view x = product->operands[FUSED_X];
        const bool sums_x = is_same_view(x, sum->operands[SUM_X]);
        if (sum->kind == OP_SUM_ROWS && product->kind == OP_MATMUL && x.transposed &&
            (sums_x || is_same_view(product->operands[MATMUL_B], sum->operands[SUM_X]))) {
            product->operands[sums_x ? MATMUL_X_SUMS : MATMUL_B_SUMS] = sum->operands[SUM_OUT];
            sum->kind = REMOVED;
        }
    }
    drop_removed(program, first_op);
}

void save_gelu_inputs(struct program *program, int first_op) {
    struct op *end = program->ops + program->op_count;
    for (struct op *op = program->ops + first_op; op < end; op++) {
        const int slope = op->operands[FUSED_SLOPE].value;
        if (op->kind == OP_MATMUL && op->activation == ACTIVATION_GELU_TANH && slope) {
            struct op *reader = op + 1;
            while (reader < end && reader->operands[FUSED_FACTOR].value != slope) {
                reader++;
            }
            if (reader < end && reader->kind == OP_MATMUL) {
                op->saves_gelu_input = reader->saves_gelu_input = true;
            }
        }
    }
}

void fuse_gradient_casts(struct program *program) {
    const struct segment *train = &program->segments[SEGMENT_TRAIN];
    const int count = program->op_count;
    if (program_failed(program)) {
        return;
    }
    for (int i = train->first_op; train->group <= 1 && i + 1 < train->end_op; i++) {
        struct op *norm = &program->ops[i];
        struct op *cast = norm + 1;
        if (norm->kind == OP_NORM_BACKWARD && cast->kind == OP_CAST && !norm->loop && !cast->loop &&
            is_same_view(cast->operands[FUSED_X], norm->operands[NORM_BACKWARD_DX])) {
            norm->operands[NORM_BACKWARD_COPY] = cast->operands[FUSED_OUT];
            norm->work = (struct work){0};
            cast->kind = REMOVED;
        }
    }
    drop_removed(program, 0);
    program_resize_training(program, program->op_count - count);
}
