/* Launches the ops at the end of a pooled model. */
#include "runtime/gpu/gpu.h"

void gpu_mean_pool(struct gpu_call *call) {
    const struct tensor *t = call->tensors;
    const bool is_forward = call->op->kind == OP_MEAN_POOL;
    gpu_launch(call, (struct launch){{MODULE_POOLING},
                                     is_forward ? "mean_pool" : "mean_pool_backward",
                                     t,
                                     POOL_OUT + 1,
                                     .over = &t[is_forward ? POOL_OUT : POOL_X]});
}

void gpu_output_loss(struct gpu_call *call) {
    struct output_loss_settings settings = {call->op->loss, call->state->loss_scale};
    gpu_launch(call, (struct launch){{MODULE_POOLING},
                                     "output_loss",
                                     call->tensors,
                                     OUTPUT_LOSS_DX + 1,
                                     &settings,
                                     sizeof settings,
                                     {call->tensors[OUTPUT_LOSS_X].rows}});
}
