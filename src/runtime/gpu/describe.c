/* Describes a GPU for the planner, and sizes each op's scratch by a dry run of its launch code. Also the table of
 * ops. */
#include "runtime/gpu/gpu.h"

#include "compiler/planner/placement.h"
#include "runtime/gpu/architectures.h"

#include <stdio.h>
#include <string.h>

/* The host memory set aside for the driver, its compiler and its libraries. An upper bound, and not a measurement. */
#define HOST_RESERVE_BYTES (1536 * MIB)

/* The time that a card idles between two kernels, and the time that a 4 GHz host core takes to launch a kernel. */
static const double LAUNCH_SECONDS = 3e-6;
static const double ISSUE_SECONDS = 6e-6;

/* OpenCL promises a kernel only 1 KiB of parameters. */
enum { PORTABLE_JOINT_ITEMS = 12 };

gpu_op *const gpu_ops[OP_KIND_COUNT] = {
    [OP_EMBED] = gpu_embed,
    [OP_EMBED_BACKWARD] = gpu_embed_backward,
    [OP_NORM] = gpu_norm,
    [OP_NORM_BACKWARD] = gpu_norm_backward,
    [OP_MATMUL] = gpu_matmul,
    [OP_POINTWISE] = gpu_pointwise,
    [OP_GATE_BACKWARD] = gpu_gate_backward,
    [OP_CAST] = gpu_cast,
    [OP_SUM_ROWS] = gpu_sum_rows,
    [OP_ROTATE] = gpu_rotate,
    [OP_ATTENTION] = gpu_attention,
    [OP_ATTENTION_BACKWARD] = gpu_attention_backward,
    [OP_HEAD_LOSS] = gpu_head_loss,
    [OP_MEAN_POOL] = gpu_mean_pool,
    [OP_MEAN_POOL_BACKWARD] = gpu_mean_pool,
    [OP_OUTPUT_LOSS] = gpu_output_loss,
    [OP_LOG_SUM_EXP] = gpu_sliced_loss,
    [OP_LOSS_GRADIENT] = gpu_sliced_loss,
    [OP_SET_COLUMNS] = gpu_set_columns,
    [OP_CACHE_APPEND] = gpu_cache_append,
    [OP_BEST_TOKENS] = gpu_best_tokens,
    [OP_TOTAL] = gpu_total,
    [OP_ADAMW] = gpu_adamw,
    [OP_ADAFACTOR] = gpu_adafactor,
    [OP_SGD] = gpu_sgd,
    [OP_MUON] = gpu_muon,
    [OP_ORTHOGONALIZE] = gpu_orthogonalize,
};

struct tensor gpu_take_scratch(struct gpu_call *call, enum value_type type, int64_t rows, int64_t columns) {
    const struct tensor *scratch = &call->tensors[OPERAND_SCRATCH];
    int64_t stride = round_up(columns, columns < TILE ? 1 : TILE);
    struct tensor taken = {scratch->data, rows,         columns,
                           stride,        .type = type, .offset = scratch->offset + call->scratch_taken};
    call->scratch_taken += round_up(rows * stride * type_bytes(type), GPU_ALIGNMENT);
    call->scratch_peak = max64(call->scratch_peak, call->scratch_taken);
    return taken;
}

struct dry_run gpu_dry_run(const struct device *device, const struct program *program, const struct op *op) {
    char anywhere = 0; /* its address marks an operand as present, and is never read */
    struct tensor tensors[OPERAND_COUNT] = {[OPERAND_SCRATCH] = {&anywhere}};
    for (int i = 0; i < OPERAND_SCRATCH; i++) {
        struct view view = op->operands[i];
        const struct value *value = &program->values[view.value];
        if (view.value) {
            tensors[i] = (struct tensor){&anywhere,       value->rows,
                                         view.columns,    value->columns,
                                         view.transposed, view.merge == MERGE_ADD,
                                         value->type,     row_bytes(value->type, view.first)};
        }
    }
    struct dry_run dry_run = {0};
    struct gpu_call call = {NULL, device, op, tensors, &(struct run_state){.update.step = 1}, .dry_run = &dry_run};
    gpu_ops[op->kind](&call);
    dry_run.scratch_bytes = call.scratch_peak;
    return dry_run;
}

/* The library may decline a fusion as the op runs, or prove slower with it, so there is room for either way. */
int64_t gpu_scratch_bytes(const struct device *device, const struct program *program, const struct op *op) {
    if (!op->saves_gelu_input && !op_bias_sums(op).sums) {
        return gpu_ops[op->kind] ? gpu_dry_run(device, program, op).scratch_bytes : -1;
    }
    struct device variant = *device;
    variant.unused_fusions = 0;
    const int64_t fused = gpu_dry_run(&variant, program, op).scratch_bytes;
    variant.unused_fusions = ALL_FUSIONS;
    return max64(fused, gpu_dry_run(&variant, program, op).scratch_bytes);
}

static void apply_tuning(struct device *device, struct tuning tuning) {
    device->tuning = tuning;
    device->own.reserve_bytes = tuning.reserve_mib * MIB;
    device->best_micro_batch_tokens = tuning.micro_batch_tokens;
    device->best_loss_chunk_rows = tuning.loss_chunk_rows;
}

void gpu_init_device(struct device *device, const char *driver_name, int index) {
    *device = (struct device){
        .index = index,
        .max_joined_ops = PORTABLE_JOINT_ITEMS,
        .reserve_bytes = HOST_RESERVE_BYTES + STAGING_BYTES,
        .is_int8_untimed = true,
        .typical_rates = {TYPICAL_HOST_RATES, .flops = 10e12, .bytes = 400e9, .host_bytes = pcie_bytes(3, 16),
                          .launch_seconds = LAUNCH_SECONDS, .issue_seconds = ISSUE_SECONDS},
        .scratch_bytes = gpu_scratch_bytes,
        .work = gpu_work,
    };
    device->rates = device->typical_rates;
    apply_tuning(device, sources_built_in_tuning());
    snprintf(device->name, sizeof device->name, "%s:%d", driver_name, index);
}

bool gpu_describe(const struct gpu_driver *driver, int index, struct device *device, bool *is_discrete_gpu,
                  snug_error *error) {
    gpu_init_device(device, driver->name, index);
    struct tuning tuning = device->tuning;
    struct label kernels;
    *is_discrete_gpu = true; /* until the driver says otherwise, so that callers report an early failure */
    if (!sources_read_replacements(&tuning, &kernels, error)) {
        return false;
    }
    apply_tuning(device, tuning);
    bool ok = driver->describe(device, is_discrete_gpu, error);
    if (*kernels.text) {
        size_t length = strlen(device->version);
        snprintf(device->version + length, sizeof device->version - length, ", %.16s", kernels.text);
    }
    device->budget_bytes = device->own.free_bytes;
    return ok;
}
