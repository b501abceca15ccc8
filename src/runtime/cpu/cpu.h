/* Internals of the CPU back end: the table of ops, and the helpers that cut an op into tasks for the thread pool.
 *
 * Results are the same for any number of threads, because the thread count never decides where a sum is cut: a task
 * owns its outputs, or writes a partial sum whose extent depends on the shape alone. */
#pragma once

#include "base/numbers.h"
#include "base/pool.h"
#include "runtime/backend.h"
#include "runtime/cpu/int8_kernels.h"

struct instruction_set {
    const char *name; /* as SNUG_CPU_ISA spells it */
    const struct kernels *kernels;
    const struct int8_kernels *int8;
    double int8_gain; /* the processor's peak speed in int8, as a multiple of that in fp32 */
};

struct cpu {
    struct backend backend;
    const struct kernels *kernels;
    const struct int8_kernels *int8;
    struct pool *pool;
    int64_t cache_bytes; /* of one core's L2 cache */
};

/* The arguments of one execution of an op. `tensors` is indexed by the op's operand enum in compiler/ir/ops.h. */
struct call {
    const struct cpu *cpu;
    const struct kernels *kernels;
    const struct op *op;
    const struct tensor *tensors;
    const struct run_state *state;
};

/* An op whose scratch memory the planner is sizing. Operands have their shapes for a full micro-batch, which no batch
 * exceeds. */
struct sizing {
    const struct program *program;
    const struct op *op;
    int threads;
};

typedef void cpu_op_function(const struct call *call);
typedef int64_t cpu_scratch_function(const struct sizing *sizing);

struct cpu_op {
    cpu_op_function *run;                /* NULL for an op that the CPU does not implement */
    cpu_scratch_function *scratch_bytes; /* NULL if the op needs no scratch */
    /* Bit i is set if `run` takes operand i in its stored type. Other 16-bit operands reach it as fp32 copies. */
    int raw_operands;
};

extern const struct cpu_op cpu_ops[OP_KIND_COUNT];

cpu_op_function cpu_embed, cpu_embed_backward, cpu_cache_append, cpu_pointwise, cpu_gate_backward, cpu_cast,
    cpu_sum_rows, cpu_rotate, cpu_norm, cpu_norm_backward, cpu_matmul, cpu_head_loss, cpu_mean_pool,
    cpu_mean_pool_backward, cpu_output_loss, cpu_set_columns, cpu_best_tokens, cpu_attention, cpu_attention_backward,
    cpu_total, cpu_adamw, cpu_adafactor, cpu_sgd, cpu_muon, cpu_orthogonalize, cpu_log_sum_exp, cpu_loss_gradient;
cpu_scratch_function cpu_norm_backward_scratch, cpu_matmul_scratch, cpu_head_loss_scratch, cpu_attention_scratch,
    cpu_total_scratch, cpu_adafactor_scratch, cpu_muon_scratch, cpu_orthogonalize_scratch;

/* Chooses the best instruction set that the processor has, or the set that SNUG_CPU_ISA names. */
MUST_CHECK bool cpu_choose_instruction_set(struct instruction_set *set, snug_error *error);
MUST_CHECK struct backend *cpu_open(const struct device *device, snug_error *error);

/* Whether an operand of this type reaches the op's function as an fp32 copy. */
static inline bool is_widened(const struct op *op, int operand, enum value_type type) {
    return type_is_half(type) && !(cpu_ops[op->kind].raw_operands >> operand & 1);
}

/* Runs an op on fp32 copies of its 16-bit operands, and rounds the results back. The copies take the first
 * cpu_fp32_copies_bytes of the op's scratch. */
void cpu_run_in_fp32(const struct call *call);
int64_t cpu_fp32_copies_bytes(const struct sizing *sizing);

/* sum[1, columns] (+)= the sum of the rows of x[rows, columns]. */
void cpu_add_rows(const struct cpu *cpu, const struct tensor *x, const struct tensor *sum);
/* Collects the epilogue's operands from a call of OP_POINTWISE or OP_MATMUL. */
struct epilogue epilogue_of(const struct call *call);

/* Cuts [0, total) into ranges of `size` and calls `task` for each, on the thread pool. Returns when all are done. */
void parallel_ranges(const struct cpu *cpu, int64_t total, int64_t size,
                     void (*task)(const void *job, struct range range), const void *job);
/* Calls `task` for each row of `tensor`, on the thread pool. Returns when all are done. */
void parallel_rows(const struct cpu *cpu, const struct tensor *tensor, void (*task)(const void *job, int64_t row),
                   const void *job);

static inline int64_t planned_rows(const struct sizing *sizing, int operand) {
    return sizing->program->values[sizing->op->operands[operand].value].rows;
}

static inline int64_t planned_columns(const struct sizing *sizing, int operand) {
    return sizing->op->operands[operand].columns;
}

static inline int64_t element_count(const struct tensor *tensor) {
    return tensor->rows * tensor->columns;
}

static inline float *float_row(const struct tensor *tensor, int64_t row) {
    return (float *)tensor->data + row * tensor->stride;
}

static inline void *stored_row(const struct tensor *tensor, int64_t row) {
    return (char *)tensor->data + row * row_bytes(tensor->type, tensor->stride);
}

static inline const int32_t *integer_row(const struct tensor *tensor, int64_t row) {
    return (const int32_t *)tensor->data + row * tensor->stride;
}

static inline float *scratch_of(const struct call *call) {
    return call->tensors[OPERAND_SCRATCH].data;
}

/* Range number `index` when [0, total) is cut into ranges of `size`. The last may be shorter. */
static inline struct range nth_range(int64_t index, int64_t size, int64_t total) {
    return (struct range){index * size, min64(size, total - index * size)};
}

/* How many rows are worth a task of their own: about 16,384 elements. */
static inline int64_t rows_per_task(const struct tensor *tensor) {
    return divide_up(16 * KIB, tensor->columns);
}

/* A row stride, in floats, of an odd number of cache lines, so that a column spreads over all sets of the cache. */
static inline int64_t padded_stride(int64_t columns) {
    return (divide_up(columns, 16) | 1) * 16;
}
