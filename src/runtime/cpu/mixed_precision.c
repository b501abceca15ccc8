/* Mixed precision on the CPU. Values are stored in 16 bits and computed with in fp32, as on a GPU, so they round and
 * overflow in nearly the same places. That saves memory, but time only on processors that multiply bf16 natively. */
#include "runtime/cpu/cpu.h"

struct conversion {
    const struct kernels *kernels;
    const struct tensor *half;
    const struct tensor *wide;
    bool narrows;
};

static void convert_row(const void *job, int64_t row) {
    const struct conversion *c = job;
    if (c->narrows) {
        c->kernels->narrow(stored_row(c->half, row), c->half->type, float_row(c->wide, row), c->half->columns);
    } else {
        c->kernels->widen(float_row(c->wide, row), stored_row(c->half, row), c->half->type, 0, c->half->columns);
    }
}

/* Copies the fp32 tensor `wide` to the 16-bit tensor `half` if `narrows`, and otherwise `half` to `wide`. */
static void convert(const struct call *call, const struct tensor *half, const struct tensor *wide, bool narrows) {
    parallel_rows(call->cpu, half, convert_row, &(struct conversion){call->kernels, half, wide, narrows});
}

void cpu_cast(const struct call *call) {
    convert(call, &call->tensors[FUSED_OUT], &call->tensors[FUSED_X], true);
}

static int64_t copy_bytes(int64_t rows, int64_t columns) {
    return round_up(rows * columns * FLOAT_BYTES, 64);
}

int64_t cpu_fp32_copies_bytes(const struct sizing *sizing) {
    int64_t bytes = 0;
    for (int i = 0; i < OPERAND_SCRATCH; i++) {
        if (is_widened(sizing->op, i, sizing->program->values[sizing->op->operands[i].value].type)) {
            bytes += copy_bytes(planned_rows(sizing, i), planned_columns(sizing, i));
        }
    }
    return bytes;
}

void cpu_run_in_fp32(const struct call *call) {
    struct tensor wide[OPERAND_COUNT];
    char *scratch = call->tensors[OPERAND_SCRATCH].data;
    for (int i = 0; i < OPERAND_COUNT; i++) {
        const struct tensor *given = &call->tensors[i];
        wide[i] = *given;
        if (is_widened(call->op, i, given->type)) {
            wide[i] = (struct tensor){scratch, given->rows, given->columns, given->columns, given->transposed};
            scratch += copy_bytes(given->rows, given->columns);
            if (op_access(call->op, i) & ACCESS_READ) {
                convert(call, given, &wide[i], false);
            }
        }
    }
    wide[OPERAND_SCRATCH].data = scratch;
    cpu_ops[call->op->kind].run(&(struct call){call->cpu, call->kernels, call->op, wide, call->state});
    for (int i = 0; i < OPERAND_SCRATCH; i++) {
        if (wide[i].type != call->tensors[i].type && op_access(call->op, i) & ACCESS_WRITE) {
            convert(call, &call->tensors[i], &wide[i], true);
        }
    }
}
