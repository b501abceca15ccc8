/* Launches the cross-entropy over one slice of the vocabulary, with a group for each row. */
#include "runtime/gpu/gpu.h"

void gpu_sliced_loss(struct gpu_call *call) {
    const struct op *op = call->op;
    struct slice_settings settings = {{op->smoothing, call->state->loss_scale}, op->first_row, op->vocabulary};
    gpu_launch(call, (struct launch){{MODULE_LOGITS},
                                     op->kind == OP_LOG_SUM_EXP ? "log_sum_exp" : "loss_gradient",
                                     call->tensors,
                                     (op->kind == OP_LOG_SUM_EXP ? SLICED_OUT : SLICED_TARGET_WEIGHTS) + 1,
                                     &settings,
                                     sizeof settings,
                                     {call->tensors[SLICED_LOGITS].rows}});
}
