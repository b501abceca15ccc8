/* LayerNorm and RMSNorm, forward and backward. A task takes a block of rows. */
#include "runtime/cpu/cpu.h"

#include "runtime/norm.h"

#include <string.h>

/* The gradients of the gain and the bias are summed within blocks of this many rows, and then over the blocks. */
enum { BLOCK_ROWS = 64 };

static void normalise_rows(const void *job, struct range rows) {
    const struct call *call = job;
    const struct tensor *tensors = call->tensors;
    const struct tensor *x = &tensors[NORM_X];
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        call->kernels->norm(float_row(&tensors[NORM_OUT], row), float_row(&tensors[NORM_STATISTICS], row),
                            float_row(x, row), tensors[NORM_GAIN].data, tensors[NORM_BIAS].data, x->columns,
                            call->op->epsilon, call->op->gain_offset, call->op->centres);
    }
}

/* Returns the call with a row for each head. `tensors` receives its operands. */
static struct call by_head(const struct call *call, struct tensor *tensors) {
    struct call split = *call;
    norm_split_heads(call->op, call->tensors, tensors);
    split.tensors = tensors;
    return split;
}

void cpu_norm(const struct call *call) {
    struct tensor tensors[OPERAND_COUNT];
    const struct call split = by_head(call, tensors);
    parallel_ranges(call->cpu, tensors[NORM_X].rows, BLOCK_ROWS, normalise_rows, &split);
}

/* Writes dx for a block of rows, and the block's partial sums of dgain and dbias to scratch [blocks, 2, columns]. */
static void backward_rows(const void *job, struct range rows) {
    const struct call *call = job;
    const struct tensor *tensors = call->tensors;
    const struct tensor *x = &tensors[NORM_BACKWARD_X];
    const struct tensor *addend = &tensors[NORM_BACKWARD_ADDEND];
    float *partial = scratch_of(call) + rows.first / BLOCK_ROWS * 2 * x->columns;
    memset(partial, 0, 2 * (size_t)x->columns * sizeof(float));
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        const struct norm_backward_row operands = {
            .gradient = float_row(&tensors[NORM_BACKWARD_GRADIENT], row),
            .x = float_row(x, row),
            .gain = tensors[NORM_BACKWARD_GAIN].data,
            .statistics = float_row(&tensors[NORM_BACKWARD_STATISTICS], row),
            .addend = addend->data ? float_row(addend, row) : NULL,
            .dx = float_row(&tensors[NORM_BACKWARD_DX], row),
            .dgain = partial,
            .dbias = partial + x->columns,
            .gain_offset = call->op->gain_offset,
            .centres = call->op->centres,
        };
        call->kernels->norm_backward(&operands, x->columns);
        if (tensors[NORM_BACKWARD_COPY].data) {
            memcpy(float_row(&tensors[NORM_BACKWARD_COPY], row), operands.dx, (size_t)x->columns * sizeof(float));
        }
    }
}

void cpu_norm_backward(const struct call *call) {
    struct tensor tensors[OPERAND_COUNT];
    const struct call split = by_head(call, tensors);
    int64_t blocks = divide_up(tensors[NORM_BACKWARD_X].rows, BLOCK_ROWS);
    parallel_ranges(call->cpu, tensors[NORM_BACKWARD_X].rows, BLOCK_ROWS, backward_rows, &split);
    for (int64_t part = 0; part < 2; part++) {
        const struct tensor *out = &call->tensors[part == 0 ? NORM_BACKWARD_DGAIN : NORM_BACKWARD_DBIAS];
        if (out->data && !out->accumulate) {
            memset(out->data, 0, (size_t)out->columns * sizeof(float));
        }
        for (int64_t block = 0; out->data && block < blocks; block++) {
            call->kernels->add(out->data, out->data, scratch_of(call) + (2 * block + part) * out->columns, 1,
                               out->columns);
        }
    }
}

int64_t cpu_norm_backward_scratch(const struct sizing *sizing) {
    int64_t size = planned_columns(sizing, NORM_BACKWARD_GAIN);
    int64_t rows = planned_rows(sizing, NORM_BACKWARD_X) * (planned_columns(sizing, NORM_BACKWARD_X) / size);
    return divide_up(rows, BLOCK_ROWS) * 2 * size * FLOAT_BYTES;
}
