/* The interface that a back end (CPU, CUDA or OpenCL) implements: allocating memory, and running one op on tensors in
 * that memory. A slab is one allocation of device memory. */
#pragma once

#include "compiler/ir/numerics.h"
#include "compiler/planner/device.h"

#include <math.h>

/* An op's operand, a matrix [rows, columns] of which all rows are in use. It starts `offset` bytes into `data`, which
 * is a slab that the back end allocated, or NULL if the operand is absent. */
struct tensor {
    void *data;
    int64_t rows;
    int64_t columns;
    int64_t stride; /* elements from one row to the next */
    bool transposed;
    bool accumulate;
    enum value_type type;
    int64_t offset;
};

static inline struct tensor transposed(struct tensor tensor) {
    tensor.transposed = true;
    return tensor;
}

/* Whether a matrix product has an epilogue: a bias, activation, factor, scale, dropout or residual. */
static inline bool has_epilogue(const struct op *op, const struct tensor *operands) {
    return operands[FUSED_BIAS].data || op->activation != ACTIVATION_NONE || operands[FUSED_FACTOR].data ||
           op->scale != 0 || op->dropout.rate > 0 || operands[FUSED_ADDEND].data;
}

struct update_settings {
    double learning_rate;
    double beta1;
    double beta2;
    double weight_decay;
    int64_t step;          /* the update's number, counted from 1 */
    double gradient_scale; /* multiplies the gradient: undoes the loss scaling, corrects the token count, and clips */
    double adamw_rate;     /* the learning rate of the weights that AdamW updates, which may differ beside Muon */
};

/* The scalars that an optimizer's kernel needs for one step. Adafactor's beta2 and epsilon are those of Shazeer and
 * Stern (2018), and Muon's epsilon is PyTorch's. */
static inline struct update_factors update_factors(const struct op *op, const struct update_settings *settings) {
    double step = (double)settings->step;
    double beta2 = op->kind == OP_ADAFACTOR ? 1 - pow(step, -0.8) : settings->beta2;
    double factor = op->rate_factor > 0 ? op->rate_factor : 1;
    return (struct update_factors){
        .gradient_scale = op->is_muon_step ? 1 : (float)settings->gradient_scale,
        .beta1 = (float)settings->beta1,
        .beta2 = (float)beta2,
        .complement1 = (float)(1 - settings->beta1),
        .complement2 = (float)(1 - beta2),
        .decay = (float)(op->decays ? 1 - settings->learning_rate * settings->weight_decay : 1),
        .step_size = (float)(factor * (op->kind == OP_ADAMW ? settings->adamw_rate / (1 - pow(settings->beta1, step))
                                                            : settings->learning_rate)),
        .deviation_scale = (float)(1 / sqrt(1 - pow(beta2, step))),
        .epsilon = op->kind == OP_ADAFACTOR ? 1e-30F
                   : op->kind == OP_MUON    ? 1e-7F
                                            : 1e-8F,
        .step = (uint32_t)settings->step,
        .first_index = (uint32_t)op->first_row * (uint32_t)op->operands[UPDATE_WEIGHT].columns,
    };
}

/* Everything that varies from one run of a segment to the next. A segment is a range of ops that one call runs, such as
 * forward and backward, or the optimizer's step. An update is one optimizer step with all its micro-batches. */
struct run_state {
    int64_t rows[ROWS_KIND_COUNT];
    int64_t first_row;        /* in a loop over chunks of tokens: where the chunk starts. `rows` are then the chunk's */
    int micro_batch;          /* the index in its group: the micro-batches that go through each sublayer together */
    int slot;                 /* in a pipeline, its index among the micro-batches in flight */
    bool is_repeat;           /* this is not the update's first micro-batch, so gradients accumulate */
    bool has_more;            /* this is not the update's last micro-batch */
    bool is_batch_incidental; /* asks for batch invariance: a row's bits must not depend on the other rows */
    uint64_t dropout_key;     /* derived from the seed and the update, or NO_DROPOUT */
    float loss_scale;         /* 1 / the update's expected target tokens, times the loss scaling of fp16 */
    struct update_settings update;
};

/* An asynchronous copy between a slab on a GPU and host memory. */
struct copy {
    void *slab;
    int64_t offset;
    char *host;
    int64_t bytes;
    bool is_to_host;
};

/* An open device. A GPU works asynchronously, so a failure is recorded here and not returned. After a failure nothing
 * runs, and reads give NaN. */
struct backend {
    const struct backend_functions *functions;
    snug_error failure;
    snug_error warning; /* about something that only slows the device down */
};

enum { TIMER_COUNT = 256 };

/* Calls take effect in order, as on a CUDA stream. Only `allocate`, `release`, `read`, `await` and `read_timer` wait
 * for the device. */
struct backend_functions {
    /* Allocates a zeroed slab of device memory. */
    void *(*allocate)(struct backend *backend, int64_t bytes, snug_error *error);
    void (*release)(struct backend *backend, void *slab, int64_t bytes);
    void (*write)(struct backend *backend, void *slab, int64_t offset, const void *from, int64_t bytes);
    void (*read)(struct backend *backend, void *slab, int64_t offset, void *to, int64_t bytes);
    /* For SNUG_CHECK_MEMORY: fills a slab with NaN. With `dead`, the slab must not be used until it is poisoned again
     * without `dead`, which AddressSanitizer enforces on the CPU. */
    void (*poison)(struct backend *backend, void *slab, int64_t bytes, bool dead);
    void (*run)(struct backend *backend, const struct op *op, const struct tensor *tensors,
                const struct run_state *state);
    void (*close)(struct backend *backend);

    /* The functions from here on are NULL for the CPU, whose slabs are host addresses. */
    /* Pins host memory for transfers, or with 0 bytes unpins it. If the driver refuses, that leaves a warning. */
    void (*pin)(struct backend *backend, void *memory, int64_t bytes);
    /* Starts a copy after all earlier calls, and returns a ticket, a number to pass to `await`. Later calls may
     * overtake the copy until the ticket is awaited. */
    int64_t (*start)(struct backend *backend, const struct copy *copy);
    /* Waits for the copies up to `ticket`. It waits even after a failure, so that the host memory may then be freed. */
    void (*await)(struct backend *backend, int64_t ticket);

    /* Starts or stops a timer once the device has got this far. The two timer functions are NULL for a GPU without
     * timers. */
    void (*switch_timer)(struct backend *backend, int timer, bool starts);
    /* Waits until the timer has stopped, and returns its seconds. */
    double (*read_timer)(struct backend *backend, int timer);
};

/* Describes this machine's CPU as a device. With 0 for `threads` or `budget_bytes`, it takes what the machine has. */
MUST_CHECK bool cpu_describe(struct device *device, int threads, int64_t budget_bytes, snug_error *error);

/* Evicts memory from all CPU caches, so that timing a small buffer measures the main memory's bandwidth. */
void cpu_evict(struct backend *backend, const void *memory, int64_t bytes);
/* Measures the peak FLOP/s of all threads, on multiply-adds in registers. It takes 20 ms. */
double cpu_measure_peak(struct backend *backend, enum value_type precision);
/* Describes a CPU from its specification: its cores, the FLOP/s of each, and its memory bandwidth in bytes per
 * second. */
void cpu_specify(struct device *device, int threads, double cores, double core_flops, double memory_bytes);

/* The `scratch_bytes` and `work` functions of a struct device. They need only its description, not an open device. */
int64_t cpu_scratch_bytes(const struct device *device, const struct program *program, const struct op *op);
int64_t gpu_scratch_bytes(const struct device *device, const struct program *program, const struct op *op);
struct work cpu_work(const struct device *device, const struct program *program, const struct op *op);
struct work gpu_work(const struct device *device, const struct program *program, const struct op *op);
