/* The stand-in for cuBLASLt. An algorithm remembers the alignments that it was chosen for, and fails on others. */
#include "cublas.h"

#include <unistd.h>

enum { MATRICES = 4, ATTRIBUTES = NV_CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD + 1, DEFAULT_ALIGNMENT = 256 };

struct lt_operation {
    uint64_t attributes[ATTRIBUTES];
};

struct lt_preference {
    uint64_t attributes[ATTRIBUTES];
};

struct lt_layout {
    struct operand shape;
};

static void *create(size_t bytes) {
    counts.leaked++;
    return zeroed(1, bytes);
}

static unsigned destroy(void *object) {
    counts.leaked--;
    free(object);
    return 0;
}

static unsigned set(uint64_t *attributes, bool is_wide, unsigned key, const void *value, size_t bytes) {
    if (key >= ATTRIBUTES || bytes != (is_wide ? sizeof(uint64_t) : sizeof(uint32_t))) {
        return NV_CUBLAS_STATUS_INVALID_VALUE;
    }
    attributes[key] = is_wide ? *(const uint64_t *)value : *(const uint32_t *)value;
    return 0;
}

unsigned cublasLtMatmulDescCreate(lt_operation *operation, unsigned computing, unsigned scale_type) {
    if (computing != NV_CUBLAS_COMPUTE_32F || scale_type != NV_CUDA_R_32F) {
        return NV_CUBLAS_STATUS_INVALID_VALUE;
    }
    *operation = create(sizeof **operation);
    return 0;
}

unsigned cublasLtMatmulDescDestroy(lt_operation operation) {
    return destroy(operation);
}

unsigned cublasLtMatmulDescSetAttribute(lt_operation operation, unsigned key, const void *value, size_t bytes) {
    return set(operation->attributes, key >= NV_CUBLASLT_MATMUL_DESC_BIAS_POINTER, key, value, bytes);
}

unsigned cublasLtMatrixLayoutCreate(lt_layout *layout, unsigned type, uint64_t rows, uint64_t columns,
                                    int64_t leading) {
    *layout = create(sizeof **layout);
    (*layout)->shape = (struct operand){0, type, (int)rows, (int)columns, (int)leading};
    return 0;
}

unsigned cublasLtMatrixLayoutDestroy(lt_layout layout) {
    return destroy(layout);
}

unsigned cublasLtMatmulPreferenceCreate(lt_preference *preference) {
    *preference = create(sizeof **preference);
    for (int i = 0; i < MATRICES; i++) {
        (*preference)->attributes[NV_CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i] = DEFAULT_ALIGNMENT;
    }
    return 0;
}

unsigned cublasLtMatmulPreferenceDestroy(lt_preference preference) {
    return destroy(preference);
}

unsigned cublasLtMatmulPreferenceSetAttribute(lt_preference preference, unsigned key, const void *value, size_t bytes) {
    return set(preference->attributes, key == NV_CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, key, value, bytes);
}

unsigned cublasLtMatmulAlgoGetHeuristic(lt_handle handle, lt_operation operation, lt_layout a, lt_layout b, lt_layout c,
                                        lt_layout d, lt_preference preference, int wanted, lt_choice *choices,
                                        int *count) {
    (void)handle;
    bool transposes_a = operation->attributes[NV_CUBLASLT_MATMUL_DESC_TRANSA];
    bool transposes_b = operation->attributes[NV_CUBLASLT_MATMUL_DESC_TRANSB];
    if (wanted < 1 || (transposes_a ? a->shape.columns : a->shape.rows) != d->shape.rows ||
        (transposes_b ? b->shape.rows : b->shape.columns) != d->shape.columns ||
        (transposes_a ? a->shape.rows : a->shape.columns) != (transposes_b ? b->shape.columns : b->shape.rows) ||
        c->shape.rows != d->shape.rows || c->shape.columns != d->shape.columns) {
        return NV_CUBLAS_STATUS_INVALID_VALUE;
    }
    const uint64_t epilogue = operation->attributes[NV_CUBLASLT_MATMUL_DESC_EPILOGUE];
    const uint64_t aux_leading = operation->attributes[NV_CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD];
    if (has_aux(epilogue) && (aux_leading % 8 != 0 || aux_leading < (uint64_t)d->shape.rows)) {
        return NV_CUBLAS_STATUS_INVALID_VALUE;
    }
    *count = !is_refused(__func__) && !(epilogue == NV_CUBLASLT_EPILOGUE_BGRADA && transposes_a) &&
             !(epilogue == NV_CUBLASLT_EPILOGUE_BGRADB && !transposes_b);
    memcpy(choices->algorithm.opaque, &preference->attributes[NV_CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES],
           MATRICES * sizeof(uint64_t));
    return 0;
}

unsigned cublasLtMatmul(lt_handle handle, lt_operation operation, const void *alpha, const void *a, lt_layout a_layout,
                        const void *b, lt_layout b_layout, const void *beta, const void *c, lt_layout c_layout, void *d,
                        lt_layout d_layout, const lt_algorithm *algorithm, void *workspace, size_t workspace_bytes,
                        cuda_stream stream) {
    const uint64_t *attributes = operation->attributes;
    const void *pointers[MATRICES] = {a, b, c, d};
    struct operand m[MATRICES] = {a_layout->shape, b_layout->shape, c_layout->shape, d_layout->shape};
    for (int i = 0; i < MATRICES; i++) {
        m[i].address = (uintptr_t)pointers[i];
        if ((m[i].address | (uint64_t)(m[i].leading * element_bytes(&m[i]))) % algorithm->opaque[i] != 0) {
            fault("a matrix is less aligned than cuBLASLt was promised");
        }
    }
    const unsigned epilogue = (unsigned)attributes[NV_CUBLASLT_MATMUL_DESC_EPILOGUE];
    struct operand aux = m[3];
    aux.address = attributes[NV_CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER];
    aux.leading = (int)attributes[NV_CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD];
    const struct product product = {m[0],
                                    m[1],
                                    m[2],
                                    m[3],
                                    attributes[NV_CUBLASLT_MATMUL_DESC_TRANSA],
                                    attributes[NV_CUBLASLT_MATMUL_DESC_TRANSB],
                                    *(const float *)alpha,
                                    *(const float *)beta,
                                    epilogue,
                                    attributes[NV_CUBLASLT_MATMUL_DESC_BIAS_POINTER],
                                    aux};
    counts.fused_products++;
    counts.gelu_products += has_aux(epilogue);
    if (has_aux(epilogue)) {
        usleep((useconds_t)setting("STANDIN_SLOW_GELU", 0) * 1000);
    }
    return run_product((cublas_handle)handle, (struct cublasContext){stream, (uintptr_t)workspace, workspace_bytes},
                       &product);
}
