/* Internals of the GPU back end: the table of ops, and the helpers with which each op launches its kernels.
 *
 * No kernel uses atomics, and the operands' shapes alone decide where a sum is cut, so a card gives the same bits on
 * every run. An op takes scratch memory as it goes. The planner learns how much from a dry run: the same launch code,
 * on the largest shapes and with no device. */
#pragma once

#include "runtime/gpu/driver.h"
#include "runtime/gpu/sources.h"

struct gpu;

/* What a dry run of an op's launch code found. */
struct dry_run {
    int64_t scratch_bytes;
    int launches;
    bool has_tensor_attention; /* it launched attention on tensor cores */
    bool has_epilogue_pass;    /* it launched an epilogue as a kernel of its own */
    bool has_saved_product;    /* the product went to the saved input of GELU, from which that kernel read it */
    unsigned fusions;          /* the bits of enum fusion that it asked the library for */
};

/* The arguments of one execution of an op. `tensors` is indexed by the op's operand enum in compiler/ir/ops.h. */
struct gpu_call {
    struct gpu *gpu; /* NULL in a dry run */
    const struct device *device;
    const struct op *op;
    const struct tensor *tensors;
    const struct run_state *state;
    int64_t scratch_taken; /* bytes, so far. Setting it back frees what was taken since */
    int64_t scratch_peak;
    struct dry_run *dry_run; /* NULL except in a dry run */
};

struct launch {
    struct module_key module; /* gpu_launch fills in `half` from the matrices */
    const char *name;         /* of the kernel */
    const struct tensor *matrices;
    int matrix_count;
    const void *settings;
    size_t settings_bytes;
    int64_t groups[3]; /* the grid; 0 stands for 1 */
    /* For an element-wise kernel, in place of `groups`: the grid gets one thread for each pack (see gpu_pack) of this
     * matrix. */
    const struct tensor *over;
};

enum { MAX_PACK = 8 };

/* Fills a launch's `matrices` and `matrix_count` from a list of tensors. */
#define MATRICES(...) (const struct tensor[]){__VA_ARGS__}, COUNT_OF(((const struct tensor[]){__VA_ARGS__}))
#define NO_TENSOR ((struct tensor){0})

/* Compiles the kernel's module if necessary, and launches the kernel. A failure is stored in the back end. */
void gpu_launch(const struct gpu_call *call, struct launch launch);
/* A pack is the 16 bytes that a thread loads at once. Returns the numbers in one: 8 if any of the kernel's matrices is
 * 16-bit, and otherwise 4. */
int64_t gpu_pack(const struct tensor *matrices, int count);
/* Whether a kernel on these matrices may come from a module with `is_regular`. Indices and quantized weights, which
 * kernels read in other ways, do not count. */
bool gpu_are_regular(const struct tensor *matrices, int count);
/* Returns false if the library declines the product. */
bool gpu_library_gemm(const struct gpu_call *call, struct gemm_call gemm);
/* Takes a matrix from the op's scratch; rows of TILE columns or more are aligned. An op must never take more scratch
 * for a smaller batch, since the dry run sees only the largest. */
struct tensor gpu_take_scratch(struct gpu_call *call, enum value_type type, int64_t rows, int64_t columns);

typedef void gpu_op(struct gpu_call *call);
gpu_op gpu_embed, gpu_embed_backward, gpu_cache_append, gpu_pointwise, gpu_gate_backward, gpu_cast, gpu_sum_rows,
    gpu_rotate, gpu_norm, gpu_norm_backward, gpu_matmul, gpu_head_loss, gpu_mean_pool, gpu_output_loss, gpu_set_columns,
    gpu_best_tokens, gpu_attention, gpu_attention_backward, gpu_total, gpu_adamw, gpu_adafactor, gpu_sgd, gpu_muon,
    gpu_orthogonalize, gpu_sliced_loss;
/* Each op's launch code; NULL for an op that GPUs do not implement. */
extern gpu_op *const gpu_ops[OP_KIND_COUNT];
/* Runs the launch code of an implemented op without a device, to count its scratch and its launches. */
struct dry_run gpu_dry_run(const struct device *device, const struct program *program, const struct op *op);

/* Takes the scratch that the GEMM library wants, which is none without a library. */
struct tensor gpu_take_workspace(struct gpu_call *call);
/* out = a b for each of `count` triples of matrices. Each tensor is the first of a stack, whose matrices lie one below
 * the other. */
void gpu_batched_gemm(const struct gpu_call *call, struct tensor a, struct tensor b, struct tensor out, int count,
                      const struct tensor *workspace);
/* table[ids[r]] (+)= scale * rows[r], in a fixed order. `slots` is as in OP_EMBED_BACKWARD, and may be NO_TENSOR. */
void gpu_scatter_rows(struct gpu_call *call, struct tensor rows, struct tensor ids, struct tensor table,
                      struct tensor slots, struct scale_settings settings);
void gpu_clear(const struct gpu_call *call, struct tensor tensor);
/* sum[1, columns] (+)= the sum of the rows of x[rows, columns]. */
void gpu_add_rows(struct gpu_call *call, struct tensor x, struct tensor sum);
/* out = epilogue(x), for the operands of an OP_POINTWISE or an OP_MATMUL. `x` may be `out` itself, which then has been
 * added to already. */
void gpu_apply_epilogue(struct gpu_call *call, const struct op *op, const struct tensor *operands, struct tensor x);
/* Launches a kernel whose parameter list ends in EPILOGUE_ARGUMENTS (kernels/epilogue.cl). `launch` has the matrices
 * before those arguments, and `operands` are those of an OP_POINTWISE or an OP_MATMUL. */
void gpu_launch_epilogue(const struct gpu_call *call, struct launch launch, const struct op *op,
                         const struct tensor *operands);

static inline bool has_gemm_library(const struct device *device) {
    return device->own.workspace_bytes > 0;
}

static inline struct tensor slice_of_rows(struct tensor tensor, int64_t first, int64_t count) {
    tensor.offset += first * row_bytes(tensor.type, tensor.stride);
    tensor.rows = tensor.data ? count : 0;
    return tensor;
}

/* In a quantized matrix, `first` must start a block. */
static inline struct tensor slice_of_columns(struct tensor tensor, int64_t first, int64_t count) {
    tensor.offset += row_bytes(tensor.type, first);
    tensor.columns = tensor.data ? count : 0;
    return tensor;
}

/* Whether every row starts at a multiple of 16 bytes, so that kernels can use vector loads. */
static inline bool is_aligned(const struct tensor *tensor) {
    return tensor->offset % VECTOR_BYTES == 0 &&
           (tensor->rows == 1 || tensor->stride * type_bytes(tensor->type) % VECTOR_BYTES == 0);
}
