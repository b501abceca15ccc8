/* cuBLAS takes column-major matrices, so it is asked for out' = b' a'. Sums are in fp32 on every card, without TF32. */
#include "runtime/cuda/blas.h"

static void *pointer_to(const struct tensor *tensor) {
    return (void *)((uintptr_t)tensor->data + (uintptr_t)tensor->offset);
}

static unsigned type_of(const struct tensor *tensor) {
    return tensor->type == TYPE_BF16 ? NV_CUDA_R_16BF : tensor->type == TYPE_F16 ? NV_CUDA_R_16F : NV_CUDA_R_32F;
}

static unsigned operation_of(const struct tensor *tensor) {
    return tensor->transposed ? NV_CUBLAS_OP_T : NV_CUBLAS_OP_N;
}

static unsigned multiply_plainly(const struct cublas *cublas, cublas_handle handle, const struct gemm_call *gemm) {
    const struct tensor *a = &gemm->a;
    const struct tensor *b = &gemm->b;
    const struct tensor *out = &gemm->out;
    const float beta = out->accumulate ? 1 : 0;
    int depth = (int)(a->transposed ? a->rows : a->columns);
    unsigned status = cublas->cublasSetWorkspace_v2(handle, pointer_to(&gemm->workspace), (size_t)gemm->workspace.rows);
    if (status != 0) {
        return status;
    }
    return gemm->count == 1
               ? cublas->cublasGemmEx(handle, operation_of(b), operation_of(a), (int)out->columns, (int)out->rows,
                                      depth, &gemm->scale, pointer_to(b), type_of(b), (int)b->stride, pointer_to(a),
                                      type_of(a), (int)a->stride, &beta, pointer_to(out), type_of(out),
                                      (int)out->stride, NV_CUBLAS_COMPUTE_32F, NV_CUBLAS_GEMM_DEFAULT)
               : cublas->cublasGemmStridedBatchedEx(
                     handle, operation_of(b), operation_of(a), (int)out->columns, (int)out->rows, depth, &gemm->scale,
                     pointer_to(b), type_of(b), (int)b->stride, b->rows * b->stride, pointer_to(a), type_of(a),
                     (int)a->stride, a->rows * a->stride, &beta, pointer_to(out), type_of(out), (int)out->stride,
                     out->rows * out->stride, gemm->count, NV_CUBLAS_COMPUTE_32F, NV_CUBLAS_GEMM_DEFAULT);
}

/* cuBLASLt computes D = alpha A B + beta C + bias. */
enum { LT_A, LT_B, LT_C, LT_D, LT_MATRICES };

/* What cuBLASLt is told about a product. `status` is that of the first call that failed. */
struct description {
    const struct cublas *cublas;
    unsigned status;
    lt_operation operation;
    lt_preference preference;
    lt_layout layouts[LT_MATRICES];
};

#define TRY(d, call) ((d)->status = (d)->status ? (d)->status : (d)->cublas->call)

static uint32_t epilogue_of(const struct gemm_call *gemm) {
    switch (gemm->fusion) {
    case FUSION_GELU:
        return gemm->bias.data ? NV_CUBLASLT_EPILOGUE_GELU_AUX_BIAS : NV_CUBLASLT_EPILOGUE_GELU_AUX;
    case FUSION_GELU_BACKWARD:
        return NV_CUBLASLT_EPILOGUE_DGELU;
    case FUSION_BIAS_GRADIENT:
        return gemm->sums_a ? NV_CUBLASLT_EPILOGUE_BGRADB : NV_CUBLASLT_EPILOGUE_BGRADA;
    default:
        return gemm->bias.data ? NV_CUBLASLT_EPILOGUE_BIAS : NV_CUBLASLT_EPILOGUE_DEFAULT;
    }
}

static void describe_operation(struct description *d, const struct gemm_call *gemm) {
    const uint32_t settings[][2] = {{NV_CUBLASLT_MATMUL_DESC_TRANSA, operation_of(&gemm->b)},
                                    {NV_CUBLASLT_MATMUL_DESC_TRANSB, operation_of(&gemm->a)},
                                    {NV_CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(gemm)}};
    const void *fused = pointer_to(&gemm->fused);
    const void *bias = gemm->fusion == FUSION_BIAS_GRADIENT ? fused : pointer_to(&gemm->bias);
    TRY(d, cublasLtMatmulDescCreate(&d->operation, NV_CUBLAS_COMPUTE_32F, NV_CUDA_R_32F));
    for (int i = 0; i < COUNT_OF(settings); i++) {
        TRY(d, cublasLtMatmulDescSetAttribute(d->operation, settings[i][0], &settings[i][1], sizeof(uint32_t)));
    }
    TRY(d, cublasLtMatmulDescSetAttribute(d->operation, NV_CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof bias));
    if (gemm->fusion & (FUSION_GELU | FUSION_GELU_BACKWARD)) {
        TRY(d, cublasLtMatmulDescSetAttribute(d->operation, NV_CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, &fused,
                                              sizeof fused));
        TRY(d, cublasLtMatmulDescSetAttribute(d->operation, NV_CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD,
                                              &gemm->fused.stride, sizeof(int64_t)));
    }
}

/* Asks for partial sums in fp32, and promises only the alignment that every placement has. */
static void describe_preference(struct description *d, const struct gemm_call *gemm) {
    const uint64_t workspace_bytes = (uint64_t)gemm->workspace.rows;
    const uint32_t scheme = NV_CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    const uint32_t alignment = VECTOR_BYTES;
    TRY(d, cublasLtMatmulPreferenceCreate(&d->preference));
    TRY(d, cublasLtMatmulPreferenceSetAttribute(d->preference, NV_CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                                &workspace_bytes, sizeof workspace_bytes));
    TRY(d, cublasLtMatmulPreferenceSetAttribute(d->preference, NV_CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &scheme,
                                                sizeof scheme));
    for (unsigned key = NV_CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
         key <= NV_CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES; key++) {
        TRY(d, cublasLtMatmulPreferenceSetAttribute(d->preference, key, &alignment, sizeof alignment));
    }
}

static void free_description(const struct description *d) {
    for (int i = 0; i < LT_MATRICES && d->layouts[i]; i++) {
        d->cublas->cublasLtMatrixLayoutDestroy(d->layouts[i]);
    }
    if (d->preference) {
        d->cublas->cublasLtMatmulPreferenceDestroy(d->preference);
    }
    if (d->operation) {
        d->cublas->cublasLtMatmulDescDestroy(d->operation);
    }
}

/* cuBLASLt caches its choices of algorithm, and takes a handle of cuBLAS as its own. */
static unsigned multiply_and_add(const struct cublas *cublas, lt_handle handle, cuda_stream stream,
                                 const struct gemm_call *gemm) {
    const struct tensor *m[LT_MATRICES] = {&gemm->b, &gemm->a, gemm->addend.data ? &gemm->addend : &gemm->out,
                                           &gemm->out};
    const float beta = gemm->addend.data || gemm->out.accumulate ? 1 : 0;
    struct description d = {cublas};
    const lt_layout *l = d.layouts;
    describe_operation(&d, gemm);
    describe_preference(&d, gemm);
    for (int i = 0; i < LT_MATRICES; i++) {
        TRY(&d, cublasLtMatrixLayoutCreate(&d.layouts[i], type_of(m[i]), (uint64_t)m[i]->columns, (uint64_t)m[i]->rows,
                                           m[i]->stride));
    }
    lt_choice choice;
    int choices = 0;
    TRY(&d, cublasLtMatmulAlgoGetHeuristic(handle, d.operation, l[LT_A], l[LT_B], l[LT_C], l[LT_D], d.preference, 1,
                                           &choice, &choices));
    d.status = d.status == 0 && choices == 0 ? NV_CUBLAS_STATUS_NOT_SUPPORTED : d.status;
    TRY(&d, cublasLtMatmul(handle, d.operation, &gemm->scale, pointer_to(m[LT_A]), l[LT_A], pointer_to(m[LT_B]),
                           l[LT_B], &beta, pointer_to(m[LT_C]), l[LT_C], pointer_to(m[LT_D]), l[LT_D],
                           &choice.algorithm, pointer_to(&gemm->workspace), (size_t)gemm->workspace.rows, stream));
    free_description(&d);
    return d.status;
}

unsigned blas_multiply(const struct cublas *cublas, cublas_handle handle, cuda_stream stream,
                       const struct gemm_call *gemm) {
    return gemm_has_terms(gemm) ? multiply_and_add(cublas, (lt_handle)handle, stream, gemm)
                                : multiply_plainly(cublas, handle, gemm);
}
