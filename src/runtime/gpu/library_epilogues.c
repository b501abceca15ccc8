/* Decides what a product may ask of the GEMM library; see library_epilogues.h. */
#include "runtime/gpu/library_epilogues.h"

#include <string.h>

bool gpu_is_elaborate(const struct op *op, const struct tensor *operands) {
    return op->activation != ACTIVATION_NONE || op->dropout.rate > 0 || operands[FUSED_FACTOR].data ||
           (op->scale != 0 && operands[FUSED_BIAS].data);
}

/* The library gains by an epilogue only on tensor cores, and needs aligned matrices for it. */
static bool is_worth_asking(const struct device *device, const struct gemm_call *gemm) {
    const struct tensor *matrices[] = {&gemm->a, &gemm->b, &gemm->out, &gemm->bias, &gemm->addend, &gemm->fused};
    bool is = has_gemm_library(device) && device->tuning.library_epilogues && device->typical_rates.half_flops > 0 &&
              type_is_half(gemm->a.type) && !(device->unused_fusions & gemm->fusion) &&
              (!gemm->addend.data || (gemm->addend.type == gemm->out.type && !gemm->out.accumulate)) &&
              (!gemm->fused.data || gemm->fused.type == gemm->out.type);
    for (int i = 0; i < COUNT_OF(matrices); i++) {
        is &= is_aligned(matrices[i]) && matrices[i]->stride * type_bytes(matrices[i]->type) % VECTOR_BYTES == 0;
    }
    return is;
}

static bool try_gemm(struct gpu_call *call, struct gemm_call gemm) {
    const int64_t taken = call->scratch_taken;
    if (gemm_has_terms(&gemm) && !is_worth_asking(call->device, &gemm)) {
        return false;
    }
    if (gemm.bias.data && gemm.bias.type != gemm.out.type) {
        const struct tensor bias = gemm.bias;
        gemm.bias = gpu_take_scratch(call, gemm.out.type, 1, bias.columns);
        gpu_launch(call, (struct launch){{MODULE_ROWS}, "widen", MATRICES(gemm.bias, bias), .over = &gemm.bias});
    }
    const bool has_run = gpu_library_gemm(call, gemm);
    call->scratch_taken = taken;
    return has_run;
}

static struct gemm_call product_of(const struct tensor *t, const struct tensor *workspace) {
    return (struct gemm_call){t[FUSED_X], t[MATMUL_B], t[FUSED_OUT], *workspace, 1, 1, t[FUSED_BIAS]};
}

/* GELU or its backward pass, with no other step after it. */
static bool try_gelu(struct gpu_call *call, const struct op *op, const struct tensor *t,
                     const struct tensor *workspace) {
    struct gemm_call gemm = product_of(t, workspace);
    gemm.fusion = t[FUSED_SLOPE].data ? FUSION_GELU : FUSION_GELU_BACKWARD;
    gemm.fused = t[gemm.fusion == FUSION_GELU ? FUSED_SLOPE : FUSED_FACTOR];
    return op->dropout.rate == 0 && op->scale == 0 && !t[FUSED_ADDEND].data && !gemm.out.accumulate &&
           try_gemm(call, gemm);
}

/* The library writes GELU's input where it is saved, so that the pass after it writes one matrix and not two. */
static bool try_saved_product(struct gpu_call *call, const struct op *op, const struct tensor *t,
                              const struct tensor *workspace) {
    struct gemm_call gemm = product_of(t, workspace);
    gemm.out = t[FUSED_SLOPE];
    if (!gemm.out.data || t[FUSED_OUT].accumulate || !try_gemm(call, gemm)) {
        return false;
    }
    struct tensor rest[OPERAND_COUNT];
    memcpy(rest, t, sizeof rest);
    rest[FUSED_BIAS] = rest[FUSED_SLOPE] = NO_TENSOR;
    gpu_apply_epilogue(call, op, rest, gemm.out);
    if (call->dry_run) {
        call->dry_run->has_saved_product = true;
    }
    return true;
}

bool gpu_try_library_epilogue(struct gpu_call *call, const struct op *op, const struct tensor *operands,
                              const struct tensor *workspace) {
    if (op->saves_gelu_input) {
        return try_gelu(call, op, operands, workspace) || try_saved_product(call, op, operands, workspace);
    }
    struct gemm_call gemm = product_of(operands, workspace);
    gemm.scale = op->scale != 0 ? op->scale : 1;
    gemm.addend = operands[FUSED_ADDEND];
    return !gpu_is_elaborate(op, operands) && try_gemm(call, gemm);
}

/* The library cannot add to its sums, as gradient accumulation must, so they pass through a row of scratch. */
bool gpu_try_library_sums(struct gpu_call *call, const struct tensor *workspace) {
    const int64_t taken = call->scratch_taken;
    const struct bias_sums bias = op_bias_sums(call->op);
    struct gemm_call gemm = product_of(call->tensors, workspace);
    gemm.fusion = FUSION_BIAS_GRADIENT;
    gemm.fused = gpu_take_scratch(call, TYPE_F32, 1, call->tensors[bias.sums].columns);
    gemm.sums_a = bias.factor == FUSED_X;
    const bool has_run = try_gemm(call, gemm);
    if (has_run) {
        gpu_add_rows(call, gemm.fused, call->tensors[bias.sums]);
    }
    call->scratch_taken = taken;
    return has_run;
}
