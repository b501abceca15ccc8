/* Launches the ops that sum along rows or over them: norms, and the gradients of gains and biases. */
#include "runtime/gpu/gpu.h"
#include "runtime/norm.h"

#include <string.h>

/* Up to two sums over the rows of a matrix. Many rows are split among enough groups to fill a card. Each split then
 * writes a row of partial sums, and a second launch adds those. */
struct column_sums {
    int64_t splits;
    struct tensor results[2];
    struct tensor partials[2]; /* with one split, the results themselves */
};

static struct column_sums begin_sums(struct gpu_call *call, struct tensor x, int64_t split_rows, struct tensor first,
                                     struct tensor second) {
    const struct tuning *tuning = &call->device->tuning;
    int64_t most = min64(tuning->sum_max_splits, tuning->sum_max_partials / max64(x.columns, 1));
    struct column_sums sums = {max64(min64(divide_up(x.rows, split_rows), most), 1), {first, second}, {first, second}};
    for (int i = 0; i < COUNT_OF(sums.results) && sums.splits > 1; i++) {
        sums.partials[i] = sums.results[i].data ? gpu_take_scratch(call, TYPE_F32, sums.splits, x.columns) : NO_TENSOR;
    }
    return sums;
}

static void end_sums(const struct gpu_call *call, const struct column_sums *sums) {
    int64_t columns = max64(sums->results[0].columns, sums->results[1].columns);
    if (sums->splits > 1) {
        gpu_launch(call,
                   (struct launch){{MODULE_SUMS},
                                   "add_partials",
                                   MATRICES(sums->partials[0], sums->partials[1], sums->results[0], sums->results[1]),
                                   .groups = {divide_up(columns, PARTIAL_COLUMNS), sums->results[1].data ? 2 : 1}});
    }
}

void gpu_add_rows(struct gpu_call *call, struct tensor x, struct tensor sum) {
    const struct column_sums sums = begin_sums(call, x, call->device->tuning.sum_min_rows, sum, NO_TENSOR);
    const struct tensor matrices[] = {x, sums.partials[0]};
    const int count = COUNT_OF(matrices);
    gpu_launch(
        call, (struct launch){{MODULE_SUMS, .is_regular = gpu_are_regular(matrices, count)},
                              "sum_rows",
                              matrices,
                              count,
                              .groups = {divide_up(x.columns, WARP_THREADS * gpu_pack(matrices, count)), sums.splits}});
    end_sums(call, &sums);
}

void gpu_sum_rows(struct gpu_call *call) {
    gpu_add_rows(call, call->tensors[SUM_X], call->tensors[SUM_OUT]);
}

static int norm_slots(int64_t width) {
    return (int)max64(divide_up(width, (int64_t)NORM_SEGMENT * GROUP_WARPS), MIN_NORM_SLOTS);
}

/* The rows of x that a group works on at once. */
static int64_t norm_group_rows(const struct tensor *x) {
    return (int64_t)norm_slots(x->columns) * GROUP_WARPS / divide_up(x->columns, NORM_SEGMENT);
}

/* Launches a kernel of norm.cl on the first `count` of `t`, of which `statistics` is the one that is not loaded in
 * packs. */
static void launch_norm(const struct gpu_call *call, const char *name, const struct tensor *t, int count,
                        int statistics, int64_t groups) {
    struct norm_settings settings = {call->op->epsilon, call->op->centres, call->op->gain_offset};
    bool is_regular = gpu_are_regular(t, statistics) && gpu_are_regular(t + statistics + 1, count - statistics - 1);
    gpu_launch(call, (struct launch){{MODULE_NORM, norm_slots(t->columns), .is_regular = is_regular},
                                     name,
                                     t,
                                     count,
                                     &settings,
                                     sizeof settings,
                                     {groups}});
}

void gpu_norm(struct gpu_call *call) {
    struct tensor t[OPERAND_COUNT];
    norm_split_heads(call->op, call->tensors, t);
    launch_norm(call, "normalise", t, NORM_STATISTICS + 1, NORM_STATISTICS, divide_up(t->rows, norm_group_rows(t)));
}

void gpu_norm_backward(struct gpu_call *call) {
    struct tensor t[OPERAND_COUNT];
    norm_split_heads(call->op, call->tensors, t);
    if (!t[NORM_BACKWARD_DGAIN].data && !t[NORM_BACKWARD_DBIAS].data) {
        launch_norm(call, "frozen_norm_backward", t, NORM_BACKWARD_COPY + 1, NORM_BACKWARD_STATISTICS,
                    divide_up(t->rows, norm_group_rows(t)));
        return;
    }
    const struct column_sums sums =
        begin_sums(call, *t, norm_group_rows(t), t[NORM_BACKWARD_DGAIN], t[NORM_BACKWARD_DBIAS]);
    memcpy(&t[NORM_BACKWARD_DGAIN], sums.partials, sizeof sums.partials);
    launch_norm(call, "norm_backward_sums", t, NORM_BACKWARD_COPY + 1, NORM_BACKWARD_STATISTICS, sums.splits);
    end_sums(call, &sums);
}
