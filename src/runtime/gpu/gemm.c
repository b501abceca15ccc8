/* Launches matrix products with their epilogues, and converts frozen weights for them; see gemm.h. */
#include "runtime/gpu/gemm.h"

#include "runtime/gpu/library_epilogues.h"

#include <string.h>

enum {
    /* Any linear layer of a 14B model is converted whole, and so is summed in the order of one GEMM. */
    MAX_WHOLE_LAYER = 1 << 27,
    PIECE_NUMBERS = 1 << 24,
    SLAB_BYTES_PER_CONVERTED = 16, /* all of an op's scratch must fit into one of the driver's allocations */
};
/* The kernel gemv reads the weight once for each row, which for more rows than this costs more than converting it. */
enum { MAX_GEMV_ROWS = 4 };

struct tensor gpu_take_workspace(struct gpu_call *call) {
    return gpu_take_scratch(call, TYPE_BYTE, call->device->own.workspace_bytes, 1);
}

void gpu_launch_tiled(const struct gpu_call *call, struct launch launch, const struct op *op,
                      const struct tensor *operands) {
    const struct tensor *out = &operands[FUSED_OUT];
    int64_t wide_groups = (out->rows / TILE / 2) * (out->columns / TILE / 2);
    launch.module.size = wide_groups >= call->device->tuning.wide_tile_waves * (int64_t)call->device->units ? 2 : 1;
    launch.groups[0] = divide_up(out->columns, (int64_t)launch.module.size * TILE);
    launch.groups[1] = divide_up(out->rows, (int64_t)launch.module.size * TILE);
    gpu_launch_epilogue(call, launch, op, operands);
}

static void launch_own_gemm(const struct gpu_call *call, const struct op *op, const struct tensor *operands) {
    gpu_launch_tiled(call, (struct launch){{MODULE_GEMM}, "gemm", MATRICES(operands[FUSED_X], operands[MATMUL_B])}, op,
                     operands);
}

/* out (+)= a b */
static void launch_plain_gemm(const struct gpu_call *call, struct tensor a, struct tensor b, struct tensor out,
                              const struct tensor *workspace) {
    if (has_gemm_library(call->device)) {
        gpu_library_gemm(call, (struct gemm_call){a, b, out, *workspace, .count = 1, .scale = 1});
    } else {
        launch_own_gemm(call, &(struct op){OP_MATMUL},
                        (struct tensor[OPERAND_COUNT]){[FUSED_X] = a, [MATMUL_B] = b, [FUSED_OUT] = out});
    }
}

/* snug's own GEMM kernel has the epilogue fused in. If a library's GEMM cannot, a second kernel applies it in place. */
static void launch_gemm(struct gpu_call *call, const struct op *op, const struct tensor *operands,
                        const struct tensor *workspace) {
    if (!has_gemm_library(call->device)) {
        launch_own_gemm(call, op, operands);
    } else if (!gpu_try_library_epilogue(call, op, operands, workspace)) {
        launch_plain_gemm(call, operands[FUSED_X], operands[MATMUL_B], operands[FUSED_OUT], workspace);
        gpu_apply_epilogue(call, op, operands, operands[FUSED_OUT]);
    }
}

void gpu_batched_gemm(const struct gpu_call *call, struct tensor a, struct tensor b, struct tensor out, int count,
                      const struct tensor *workspace) {
    if (has_gemm_library(call->device)) {
        gpu_library_gemm(call, (struct gemm_call){a, b, out, *workspace, count, .scale = 1});
        return;
    }
    for (int i = 0; i < count; i++) {
        launch_plain_gemm(call, slice_of_rows(a, i * a.rows, a.rows), slice_of_rows(b, i * b.rows, b.rows),
                          slice_of_rows(out, i * out.rows, out.rows), workspace);
    }
}

struct product_scratch gpu_take_product_scratch(struct gpu_call *call, enum value_type precision, struct tensor weight,
                                                struct tensor summed, int64_t max_whole) {
    struct product_scratch scratch = {gpu_take_workspace(call)};
    int64_t slab_bytes = call->device->own.largest_slab_bytes;
    int64_t limit = slab_bytes ? min64(max_whole, slab_bytes / SLAB_BYTES_PER_CONVERTED) : max_whole;
    if (call->op->is_int8 || !gpu_converts_weight(call->device, precision, weight.type)) {
        return scratch;
    }
    int64_t rows = weight.rows * weight.columns <= limit
                       ? weight.rows
                       : min64(weight.rows, round_up(divide_up(min64(limit / 2, PIECE_NUMBERS), weight.columns), TILE));
    scratch.converted = gpu_take_scratch(call, precision, rows, weight.columns);
    if (rows < weight.rows && type_is_half(summed.type)) {
        scratch.sums = gpu_take_scratch(call, TYPE_F32, summed.rows, summed.columns);
    }
    return scratch;
}

/* Converts as many rows of a weight as the scratch holds, from row `first` on, and returns the copy. */
static struct tensor convert_rows(const struct gpu_call *call, struct tensor weight, int64_t first,
                                  const struct product_scratch *scratch) {
    struct tensor rows = slice_of_rows(weight, first, min64(scratch->converted.rows, weight.rows - first));
    struct tensor copy = slice_of_rows(scratch->converted, 0, rows.rows);
    /* A module is compiled for the first 16-bit type among its matrices, which must be the copy's if that has one. */
    const char *name = type_is_half(weight.type) && type_is_half(copy.type) ? "convert_halves" : "widen";
    gpu_launch(call, (struct launch){{MODULE_ROWS, .is_regular = gpu_are_regular(MATRICES(copy, rows))},
                                     name,
                                     MATRICES(copy, rows),
                                     .over = &copy});
    copy.transposed = weight.transposed;
    return copy;
}

/* The rows of a transposed weight are columns of the result, and otherwise they are terms of its sums. Sums over pieces
 * are kept in fp32, so that a 16-bit result is rounded only once. */
static void multiply_in_pieces(struct gpu_call *call, const struct op *op, const struct tensor *operands,
                               const struct product_scratch *scratch) {
    struct tensor x = operands[FUSED_X];
    struct tensor weight = operands[MATMUL_B];
    struct tensor out = operands[FUSED_OUT];
    bool has_sums = !weight.transposed && type_is_half(out.type);
    struct tensor product = has_sums ? slice_of_rows(scratch->sums, 0, out.rows) : out;
    for (int64_t first = 0; first < weight.rows; first += scratch->converted.rows) {
        struct tensor piece = convert_rows(call, weight, first, scratch);
        struct tensor result = weight.transposed ? slice_of_columns(product, first, piece.rows) : product;
        result.accumulate |= !weight.transposed && first > 0;
        launch_plain_gemm(call, weight.transposed ? x : slice_of_columns(x, first, piece.rows), piece, result,
                          &scratch->workspace);
    }
    if (has_sums || has_epilogue(op, operands)) {
        gpu_apply_epilogue(call, op, operands, product);
    }
}

void gpu_multiply(struct gpu_call *call, const struct op *op, const struct tensor *operands,
                  const struct product_scratch *scratch) {
    struct tensor weight = operands[MATMUL_B];
    if (op->is_int8) {
        gpu_multiply_in_int8(call, op, operands);
    } else if (!gpu_converts_weight(call->device, operands[FUSED_X].type, weight.type)) {
        launch_gemm(call, op, operands, &scratch->workspace);
    } else if (weight.rows > scratch->converted.rows) {
        multiply_in_pieces(call, op, operands, scratch);
    } else {
        struct tensor converted[OPERAND_COUNT];
        memcpy(converted, operands, sizeof converted);
        converted[MATMUL_B] = convert_rows(call, weight, 0, scratch);
        launch_gemm(call, op, converted, &scratch->workspace);
    }
}

/* The adapter's product comes first and takes the addend. It is bound by memory, while the base weight's product adds
 * to it in the time of its arithmetic. The bias comes last, since in 16 bits it could round the adapter's term away. */
static void multiply_with_adapter(struct gpu_call *call, const struct product_scratch *scratch) {
    const struct tensor *t = call->tensors;
    const struct op plain = {OP_MATMUL};
    const bool ends_with_pass = gpu_is_elaborate(call->op, t) || call->op->scale != 0;
    struct tensor low[OPERAND_COUNT] = {
        [FUSED_X] = t[MATMUL_LOW_A], [MATMUL_B] = t[MATMUL_LOW_B], [FUSED_OUT] = t[FUSED_OUT]};
    struct tensor base[OPERAND_COUNT] = {[FUSED_X] = t[FUSED_X], [MATMUL_B] = t[MATMUL_B], [FUSED_OUT] = t[FUSED_OUT]};
    base[FUSED_BIAS] = ends_with_pass ? NO_TENSOR : t[FUSED_BIAS];
    low[FUSED_ADDEND] = ends_with_pass ? NO_TENSOR : t[FUSED_ADDEND];
    base[FUSED_OUT].accumulate = true;
    launch_gemm(call, &plain, low, &scratch->workspace);
    gpu_multiply(call, &(struct op){OP_MATMUL, .is_int8 = call->op->is_int8}, base, scratch);
    if (ends_with_pass) {
        gpu_apply_epilogue(call, call->op, t, t[FUSED_OUT]);
    }
}

static void multiply_and_sum(struct gpu_call *call, const struct product_scratch *scratch) {
    if (!gpu_try_library_sums(call, &scratch->workspace)) {
        const struct bias_sums bias = op_bias_sums(call->op);
        struct tensor gradient = call->tensors[bias.factor];
        gradient.transposed = false;
        gpu_multiply(call, call->op, call->tensors, scratch);
        gpu_add_rows(call, gradient, call->tensors[bias.sums]);
    }
}

/* Decoding is bound by reading the weights, so for a few rows a kernel reads them as they are stored. Converting a
 * 16-bit weight first would move five times the bytes. */
static bool suits_gemv(const struct gpu_call *call) {
    const struct tensor *x = &call->tensors[FUSED_X];
    const struct tensor *weight = &call->tensors[MATMUL_B];
    return !call->op->is_int8 && x->type == TYPE_F32 && x->rows <= MAX_GEMV_ROWS && !x->transposed &&
           weight->transposed && gpu_converts_weight(call->device, x->type, weight->type);
}

void gpu_matmul(struct gpu_call *call) {
    const struct tensor *t = call->tensors;
    if (!suits_gemv(call)) {
        struct product_scratch scratch = gpu_take_product_scratch(
            call, t[FUSED_X].type, t[MATMUL_B], t[MATMUL_B].transposed ? NO_TENSOR : t[FUSED_OUT], MAX_WHOLE_LAYER);
        if (t[MATMUL_LOW_A].data) {
            multiply_with_adapter(call, &scratch);
        } else if (op_bias_sums(call->op).sums) {
            multiply_and_sum(call, &scratch);
        } else {
            gpu_multiply(call, call->op, t, &scratch);
        }
        return;
    }
    gpu_launch(call, (struct launch){{MODULE_ROWS},
                                     "gemv",
                                     MATRICES(t[FUSED_X], t[MATMUL_B], t[FUSED_OUT]),
                                     .groups = {divide_up(t[MATMUL_B].rows, GROUP_WARPS), t[FUSED_X].rows}});
    if (has_epilogue(call->op, t)) {
        gpu_apply_epilogue(call, call->op, t, t[FUSED_OUT]);
    }
}
