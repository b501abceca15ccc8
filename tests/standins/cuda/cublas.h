/* What the stand-ins for cuBLAS and cuBLASLt share. Matrices are column-major. */
#pragma once

#include "standin.h"

enum { EXECUTION_FAILED = 13, WORKSPACE_ALIGNMENT = 256 };

struct cublasContext {
    cuda_stream stream;
    cuda_address workspace;
    size_t workspace_bytes;
    bool has_code;
    bool continues_launch; /* a batch of products is one launch */
};

/* A matrix argument, in its stored orientation. */
struct operand {
    cuda_address address;
    unsigned type;
    int rows;
    int columns;
    int leading;
};

static inline int64_t element_bytes(const struct operand *operand) {
    return operand->type == NV_CUDA_R_32F ? 4 : 2;
}

/* d = epilogue(alpha a b + beta c). The bias, or its gradient, is a column in the type of d. */
struct product {
    struct operand a, b, c, d;
    bool transposes_a;
    bool transposes_b;
    float alpha;
    float beta;
    unsigned epilogue; /* as cuBLASLt numbers them; 0 for none */
    cuda_address bias;
    struct operand aux; /* the input of GELU */
};

static inline bool applies_gelu(uint64_t epilogue) {
    return epilogue == NV_CUBLASLT_EPILOGUE_GELU_AUX || epilogue == NV_CUBLASLT_EPILOGUE_GELU_AUX_BIAS;
}

static inline bool has_aux(uint64_t epilogue) {
    return applies_gelu(epilogue) || epilogue == NV_CUBLASLT_EPILOGUE_DGELU;
}

/* Checks and runs a product, on the stream and with the workspace of `place`. Returns cuBLAS's status. */
unsigned run_product(cublas_handle handle, struct cublasContext place, const struct product *product);
