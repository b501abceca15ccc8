/* Launches the ops that move rows or work on single elements: embedding, the KV cache, RoPE and pointwise ops. */
#include "runtime/dropout.h"
#include "runtime/gpu/joint.h"

#include <string.h>

void gpu_clear(const struct gpu_call *call, struct tensor tensor) {
    gpu_launch(call, (struct launch){{MODULE_ROWS}, "clear", MATRICES(tensor), .over = &tensor});
}

/* Launches an element-wise kernel of rows.cl whose settings are the op's scale and first row. */
static void launch_scaled(const struct gpu_call *call, const char *name, const struct tensor *matrices, int count,
                          const struct tensor *over) {
    struct scale_settings settings = {call->op->scale, call->op->first_row};
    gpu_launch(call, (struct launch){{MODULE_ROWS}, name, matrices, count, &settings, sizeof settings, .over = over});
}

void gpu_embed(struct gpu_call *call) {
    launch_scaled(call, "embed", call->tensors, EMBED_SLOTS + 1, &call->tensors[EMBED_OUT]);
}

void gpu_scatter_rows(struct gpu_call *call, struct tensor rows, struct tensor ids, struct tensor table,
                      struct tensor slots, struct scale_settings settings) {
    struct tensor links = gpu_take_scratch(call, TYPE_I32, ids.rows, 2);
    struct tensor cleared = table.accumulate ? NO_TENSOR : table;
    int64_t packs = cleared.rows * divide_up(cleared.columns, gpu_pack(&cleared, 1));
    int64_t groups = max64(divide_up(ids.rows, GROUP_WARPS), divide_up(packs, GROUP_THREADS));
    gpu_launch(call, (struct launch){{MODULE_ROWS}, "link_rows", MATRICES(ids, links, cleared), .groups = {groups}});
    gpu_launch(call, (struct launch){{MODULE_ROWS},
                                     "scatter_rows",
                                     MATRICES(rows, ids, links, table, slots),
                                     &settings,
                                     sizeof settings,
                                     .over = &rows});
}

void gpu_embed_backward(struct gpu_call *call) {
    const struct tensor *t = call->tensors;
    gpu_scatter_rows(call, t[EMBED_BACKWARD_GRADIENT], t[EMBED_BACKWARD_IDS], t[EMBED_BACKWARD_TABLE],
                     t[EMBED_BACKWARD_SLOTS],
                     (struct scale_settings){call->op->scale, call->op->first_row, call->op->padding});
}

void gpu_cache_append(struct gpu_call *call) {
    const struct tensor *t = call->tensors;
    gpu_launch(call, (struct launch){{MODULE_ROWS}, "cache_append", t, CACHE_OUT + 1, .over = &t[CACHE_X]});
}

void gpu_rotate(struct gpu_call *call) {
    const struct tensor *x = &call->tensors[ROTATE_X];
    struct rotate_settings settings = {call->op->scale, (int)(x->columns / call->op->heads)};
    struct tensor half_heads = {.rows = x->rows * call->op->heads, .columns = call->tensors[ROTATE_TABLE].columns / 2};
    bool is_regular = gpu_are_regular(call->tensors, ROTATE_OUT + 1) && half_heads.columns % MAX_PACK == 0 &&
                      settings.head_size % MAX_PACK == 0;
    gpu_launch(call, (struct launch){{MODULE_ROWS, .is_regular = is_regular},
                                     "rotate_heads",
                                     call->tensors,
                                     ROTATE_OUT + 1,
                                     &settings,
                                     sizeof settings,
                                     .over = &half_heads});
}

void gpu_launch_epilogue(const struct gpu_call *call, struct launch launch, const struct op *op,
                         const struct tensor *operands) {
    enum { EPILOGUE_MATRICES = FUSED_SLOPE - FUSED_BIAS + 1 };
    struct tensor matrices[MAX_MATRICES];
    memcpy(matrices, launch.matrices, (size_t)launch.matrix_count * sizeof *matrices);
    memcpy(matrices + launch.matrix_count, operands + FUSED_BIAS, EPILOGUE_MATRICES * sizeof *matrices);
    struct epilogue_settings settings = {dropout_mask(op->dropout, call->state->dropout_key), op->activation, op->scale,
                                         op->saves_gelu_input};
    launch.matrices = matrices;
    launch.matrix_count += EPILOGUE_MATRICES;
    launch.settings = &settings;
    launch.settings_bytes = sizeof settings;
    gpu_launch(call, launch);
}

void gpu_apply_epilogue(struct gpu_call *call, const struct op *op, const struct tensor *operands, struct tensor x) {
    struct tensor t[OPERAND_COUNT];
    memcpy(t, operands, sizeof t);
    t[FUSED_OUT].accumulate = t[FUSED_OUT].accumulate && !x.accumulate;
    if (call->dry_run) {
        call->dry_run->has_epilogue_pass = true;
    }
    bool is_regular = gpu_are_regular(&x, 1) && gpu_are_regular(t + FUSED_BIAS, FUSED_SLOPE - FUSED_BIAS + 1);
    gpu_launch_epilogue(call, (struct launch){{MODULE_ROWS, .is_regular = is_regular}, "pointwise", &x, 1, .over = &x},
                        op, t);
}

void gpu_pointwise(struct gpu_call *call) {
    gpu_apply_epilogue(call, call->op, call->tensors, call->tensors[FUSED_X]);
}

void gpu_gate_backward(struct gpu_call *call) {
    const struct tensor *t = call->tensors;
    struct epilogue_settings settings = {.activation = call->op->activation};
    gpu_launch(call, (struct launch){{MODULE_ROWS, .is_regular = gpu_are_regular(t, GATE_DUP + 1)},
                                     "gate_backward",
                                     t,
                                     GATE_DUP + 1,
                                     &settings,
                                     sizeof settings,
                                     .over = &t[GATE_GATE]});
}

void gpu_cast(struct gpu_call *call) {
    const struct tensor *t = call->tensors;
    if (t[FUSED_X].stride != t[FUSED_X].columns || t[FUSED_OUT].stride != t[FUSED_OUT].columns) {
        gpu_pointwise(call);
        return;
    }
    gpu_launch_jointly(call, (struct joint_part){JOINT_CAST, {t[FUSED_X], t[FUSED_OUT]}});
}
