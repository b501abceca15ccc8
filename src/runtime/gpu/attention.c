/* Launches attention. It has three implementations: on tensor cores, in register tiles for any card, and one query at a
 * time for decoding. A span is the rows of one sequence, and a group is a CUDA thread block. */
#include "compiler/ir/attention.h"
#include "runtime/dropout.h"
#include "runtime/gpu/gpu.h"

#include <string.h>

enum {
    MAX_TENSOR_HEAD_SIZE = 256,
    MAX_SPAN_GROUPS = 65535, /* CUDA's limit on the grid's third axis */
    FIRST_TENSOR_GENERATION = 75,
    /* The kernels take the op's operands, but with partial sums in place of dbias, and deltas in place of scratch. A
     * delta is the dot product of a query's output and its gradient, as in FlashAttention. */
    PARTIAL_BIAS = ATTENTION_DBIAS,
    DELTAS = ATTENTION_DBIAS + 1,
};

struct job {
    struct gpu_call *call;
    struct tensor matrices[DELTAS + 1];
    struct attention_settings settings;
    struct launch launch;
};

static bool suits_tensor_cores(const struct job *job) {
    static const int operands[] = {ATTENTION_Q,        ATTENTION_K,  ATTENTION_V,  ATTENTION_OUT,
                                   ATTENTION_GRADIENT, ATTENTION_DQ, ATTENTION_DK, ATTENTION_DV};
    /* The bias's gradient needs shared memory, and a head wider than TILE leaves too little of it. */
    int widest = job->matrices[ATTENTION_BIAS].data ? TILE : MAX_TENSOR_HEAD_SIZE;
    bool suits = job->call->device->tuning.tensor_attention &&
                 job->call->device->generation >= FIRST_TENSOR_GENERATION && job->settings.size % 8 == 0 &&
                 job->settings.size <= widest && !job->matrices[ATTENTION_KEY_ROWS].data;
    for (int i = 0; i < COUNT_OF(operands); i++) {
        const struct tensor *tensor = &job->matrices[operands[i]];
        suits &= !tensor->data || (type_is_half(tensor->type) && is_aligned(tensor));
    }
    return suits;
}

/* Tensor cores get a module for each of a few head sizes, and other heads are padded to the next of those. */
static int padded_head_size(int size) {
    return size <= HEAD_PART ? (int)round_up(size, 32) : MAX_TENSOR_HEAD_SIZE;
}

static void begin(struct job *job, struct gpu_call *call) {
    const struct op *op = call->op;
    const struct tensor *q = &call->tensors[ATTENTION_Q];
    int size = (int)(q->columns / op->heads);
    *job = (struct job){call};
    memcpy(job->matrices, call->tensors, PARTIAL_BIAS * sizeof *job->matrices);
    job->settings =
        (struct attention_settings){.mask = dropout_mask(op->dropout, call->state->dropout_key),
                                    .scale = op->scale,
                                    .heads = op->heads,
                                    .size = size,
                                    .heads_per_kv = (int)(q->columns / call->tensors[ATTENTION_K].columns),
                                    .lookahead = attention_lookahead(op),
                                    .window = attention_reach(op),
                                    .longest = op->longest,
                                    .tail_groups = call->device->tuning.tail_groups_per_unit * call->device->units};
    job->launch =
        (struct launch){.matrices = job->matrices, COUNT_OF(job->matrices), &job->settings, sizeof job->settings};
    if (suits_tensor_cores(job)) {
        job->launch.module = (struct module_key){MODULE_ATTENTION_TENSOR, padded_head_size(size),
                                                 call->tensors[ATTENTION_BIAS].data != NULL, op->dropout.rate > 0};
    } else {
        job->launch.module = (struct module_key){MODULE_ATTENTION_TILED, size <= TILE ? 1 : 2};
    }
}

/* Chooses the kernel `name`, and the first two axes of its grid: tiles of the rows of `operand`, and heads or their
 * parts. */
static void set_grid(struct job *job, const char *name, int operand) {
    const struct tensor *side = &job->matrices[operand];
    const struct module_key module = job->launch.module;
    bool is_tensor = module.kind == MODULE_ATTENTION_TENSOR;
    bool has_two_bands = is_tensor && operand == ATTENTION_Q && !module.is_biased && !module.drops &&
                         module.size <= job->call->device->tuning.max_two_band_head;
    int rows = has_two_bands ? 2 * TILE : TILE;
    job->launch.name = name;
    job->launch.groups[0] = divide_up(min64(side->rows, job->settings.longest), rows);
    job->launch.groups[1] =
        side->columns / job->settings.size * (is_tensor ? 1 : divide_up(job->settings.size, HEAD_PART));
}

/* Launches a group for each span, in as many launches as that takes. */
static void launch_spans(struct job *job) {
    const struct tensor *t = job->call->tensors;
    for (int64_t first = 0; first < t[ATTENTION_SPANS].rows; first += MAX_SPAN_GROUPS) {
        int64_t count = job->launch.groups[2] = min64(t[ATTENTION_SPANS].rows - first, MAX_SPAN_GROUPS);
        job->matrices[ATTENTION_SPANS] = slice_of_rows(t[ATTENTION_SPANS], first, count);
        job->matrices[ATTENTION_KEY_ROWS] = slice_of_rows(t[ATTENTION_KEY_ROWS], first, count);
        gpu_launch(job->call, job->launch);
    }
}

void gpu_attention(struct gpu_call *call) {
    struct job job;
    begin(&job, call);
    int64_t queries = divide_up(call->tensors[ATTENTION_Q].rows, call->tensors[ATTENTION_SPANS].rows);
    set_grid(&job, "attend", ATTENTION_Q);
    if (queries <= call->device->tuning.few_queries && call->op->dropout.rate == 0) {
        job.launch.module = (struct module_key){MODULE_ATTENTION_ROWS};
        job.launch.name = "attend_rows";
        job.launch.groups[0] = queries;
    }
    launch_spans(&job);
}

/* Launches the kernel for dq, which also sums the bias's gradient. Each group adds into its own row of partial sums, so
 * the grid is kept small and each group loops over several tiles and spans. */
static void launch_queries_and_bias(struct job *job) {
    struct tensor dbias = job->call->tensors[ATTENTION_DBIAS];
    int64_t *groups = job->launch.groups;
    int max_splits = job->call->device->tuning.max_bias_splits;
    groups[0] = clamp64(groups[0], 1, max_splits);
    groups[2] = min64(job->matrices[ATTENTION_SPANS].rows, max_splits / groups[0]);
    dbias.stride = dbias.columns = dbias.rows * dbias.columns;
    dbias.rows = 1;
    struct tensor partials = gpu_take_scratch(job->call, TYPE_F32, max_splits, dbias.columns);
    partials.rows = groups[0] * groups[2];
    job->matrices[PARTIAL_BIAS] = partials;
    gpu_clear(job->call, partials);
    gpu_launch(job->call, job->launch);
    gpu_add_rows(job->call, partials, dbias);
}

void gpu_attention_backward(struct gpu_call *call) {
    const struct tensor *t = call->tensors;
    struct job job;
    begin(&job, call);
    struct tensor deltas = gpu_take_scratch(call, TYPE_F32, t[ATTENTION_Q].rows, call->op->heads);
    job.matrices[DELTAS] = deltas;
    if (job.launch.module.kind != MODULE_ATTENTION_TENSOR) { /* on tensor cores, the kernel for dq makes them */
        gpu_launch(call, (struct launch){{MODULE_ATTENTION_ROWS},
                                         "attention_deltas",
                                         MATRICES(t[ATTENTION_OUT], t[ATTENTION_GRADIENT], deltas),
                                         .groups = {divide_up(deltas.rows * deltas.columns, GROUP_THREADS)}});
    }
    set_grid(&job, "differentiate_queries", ATTENTION_Q);
    if (t[ATTENTION_DBIAS].data) {
        launch_queries_and_bias(&job);
    } else {
        launch_spans(&job);
    }
    set_grid(&job, "differentiate_keys", ATTENTION_K);
    launch_spans(&job);
}
