/* The stand-in's GEMMs, which enforce the rules of cuBLAS's manual on their arguments. Matrices are
 * column-major. */
#include "cublas.h"

#include "base/halves.h"

#include <math.h>

enum { WORKSPACE_SPOILED = 4096 };

_Thread_local int64_t cublas_bytes;

static bool take_memory(int64_t bytes) {
    size_t free_bytes = 0;
    bool fits = bytes == 0 || (cuMemGetInfo_v2(&free_bytes, &(size_t){0}) == 0 && (size_t)bytes <= free_bytes);
    cublas_bytes += fits ? bytes : 0;
    return fits;
}

static char *reach_column(const struct operand *operand, int64_t column, bool writes) {
    return reach(operand->address + (cuda_address)(column * operand->leading * element_bytes(operand)),
                 operand->rows * element_bytes(operand), writes);
}

static bool is_valid(const struct operand *operand) {
    return operand->rows >= 0 && operand->columns >= 0 && operand->leading >= max64(operand->rows, 1) &&
           operand->address % (cuda_address)element_bytes(operand) == 0;
}

/* Returns a column-major fp32 copy of an operand, transposed if asked. */
static float *fetch(const struct operand *operand, bool transposes) {
    float *numbers = zeroed((int64_t)operand->rows * operand->columns, sizeof(float));
    for (int64_t column = 0; column < operand->columns; column++) {
        const void *stored = reach_column(operand, column, false);
        for (int64_t row = 0; stored && row < operand->rows; row++) {
            numbers[transposes ? row * operand->columns + column : column * operand->rows + row] =
                operand->type == NV_CUDA_R_32F   ? ((const float *)stored)[row]
                : operand->type == NV_CUDA_R_16F ? from_f16(((const uint16_t *)stored)[row])
                                                 : from_bf16(((const uint16_t *)stored)[row]);
        }
    }
    return numbers;
}

static void put_column(const struct operand *operand, int64_t column, const float *numbers) {
    void *stored = reach_column(operand, column, true);
    for (int row = 0; stored && row < operand->rows; row++) {
        if (operand->type == NV_CUDA_R_32F) {
            ((float *)stored)[row] = numbers[row];
        } else {
            ((uint16_t *)stored)[row] = operand->type == NV_CUDA_R_16F ? to_f16(numbers[row]) : to_bf16(numbers[row]);
        }
    }
}

/* Adds as a tensor core does according to Fasi, Higham, Mikaitis and Pranesh (2021): exact products, and truncated
 * sums. */
static void add_truncating(float *sums, const float *a, const float *factors, int rows, int64_t depth, float alpha) {
    enum { TERMS = 4 };
    for (int64_t first = 0; first < depth; first += TERMS) {
        for (int row = 0; row < rows; row++) {
            double sum = sums[row];
            for (int64_t step = first; step < min64(first + TERMS, depth); step++) {
                sum += (double)a[step * rows + row] * alpha * factors[step];
            }
            float nearest = (float)sum;
            sums[row] = fabsf(nearest) > fabs(sum) ? nextafterf(nearest, 0) : nearest;
        }
    }
}

static double gelu(double x) {
    return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

/* Applies GELU to a column of the result, or multiplies the column by GELU's slope at `inputs`. */
static void activate(const struct product *p, int64_t column, float *sums, const float *inputs) {
    const double step = 1e-6;
    if (!inputs) {
        put_column(&p->aux, column, sums);
    }
    for (int row = 0; row < p->d.rows; row++) {
        double x = inputs ? inputs[column * p->d.rows + row] : sums[row];
        sums[row] = (float)(inputs ? sums[row] * (gelu(x + step) - gelu(x - step)) / (2 * step) : gelu(x));
    }
}

/* Writes the sums of a[rows, depth] or of b[depth, columns] over the depth. */
static void put_bias_gradient(const struct product *p, const float *a, const float *b) {
    const bool is_of_a = p->epilogue == NV_CUBLASLT_EPILOGUE_BGRADA;
    const int64_t depth = p->transposes_a ? p->a.rows : p->a.columns;
    const int count = is_of_a ? p->d.rows : p->d.columns;
    float *sums = zeroed(count, sizeof(float));
    for (int64_t i = 0; i < count; i++) {
        for (int64_t step = 0; step < depth; step++) {
            sums[i] += is_of_a ? a[step * count + i] : b[i * depth + step];
        }
    }
    put_column(&(struct operand){p->bias, p->d.type, count, 1, count}, 0, sums);
    free(sums);
}

/* With a beta of 0, c is not read. */
static void multiply(const struct product *p, const float *a, const float *b, const float *bias) {
    const struct operand *c = &p->d;
    const int64_t depth = p->transposes_a ? p->a.rows : p->a.columns;
    const bool truncates = p->a.type != NV_CUDA_R_32F && setting("STANDIN_TRUNCATE", 0);
    const float alpha = p->alpha;
    float *result = p->beta == 0 ? zeroed((int64_t)c->rows * c->columns, sizeof(float)) : fetch(&p->c, false);
    float *inputs = p->epilogue == NV_CUBLASLT_EPILOGUE_DGELU ? fetch(&p->aux, false) : NULL;
    for (int64_t column = 0; column < c->columns; column++) {
        float *sums = result + column * c->rows;
        for (int row = 0; row < c->rows; row++) {
            sums[row] = sums[row] * p->beta + (bias ? bias[row] : 0);
        }
        if (truncates) {
            add_truncating(sums, a, b + column * depth, c->rows, depth, alpha);
        }
        for (int64_t step = 0; !truncates && step < depth; step++) {
            float factor = alpha * b[column * depth + step];
            for (int row = 0; row < c->rows; row++) {
                sums[row] += a[step * c->rows + row] * factor;
            }
        }
        if (has_aux(p->epilogue)) {
            activate(p, column, sums, inputs);
        }
        put_column(c, column, sums);
    }
    free(inputs);
    free(result);
}

/* Overwrites the workspace, so that a value that wrongly shares its memory is corrupted. */
static void spoil_workspace(const struct cublasContext *handle) {
    int64_t bytes = min64((int64_t)handle->workspace_bytes, WORKSPACE_SPOILED);
    const cuda_address ends[] = {handle->workspace, handle->workspace + handle->workspace_bytes - (cuda_address)bytes};
    for (int i = 0; i < COUNT_OF(ends); i++) {
        char *memory = reach(ends[i], bytes, true);
        if (memory) {
            memset(memory, 0xFF, (size_t)bytes);
        }
    }
}

unsigned run_product(cublas_handle handle, struct cublasContext place, const struct product *p) {
    if (!is_valid(&p->a) || !is_valid(&p->b) || !is_valid(&p->c) || !is_valid(&p->d) || p->d.address == p->a.address ||
        p->d.address == p->b.address || place.workspace % WORKSPACE_ALIGNMENT != 0) {
        return NV_CUBLAS_STATUS_INVALID_VALUE;
    }
    unsigned type = p->a.type;
    bool has_type =
        type == NV_CUDA_R_32F || type == NV_CUDA_R_16F || (type == NV_CUDA_R_16BF && current_generation() >= 80);
    if (!has_type || p->b.type != type || (p->d.type != type && p->d.type != NV_CUDA_R_32F) || p->c.type != p->d.type) {
        return NV_CUBLAS_STATUS_NOT_SUPPORTED;
    }
    if (!handle->has_code && loads_eagerly() && !take_memory(setting("STANDIN_CODE", 0) * MIB)) {
        return NV_CUBLAS_STATUS_ALLOC_FAILED;
    }
    handle->has_code = true;
    if (!place.workspace) {
        fault("cuBLAS has no workspace, and would allocate its own");
    }
    if (status() == 0 && (place.continues_launch || begin_launch(place.stream))) {
        spoil_workspace(&place);
        float *a = fetch(&p->a, p->transposes_a);
        float *b = fetch(&p->b, p->transposes_b);
        bool has_bias = p->epilogue == NV_CUBLASLT_EPILOGUE_BIAS || p->epilogue == NV_CUBLASLT_EPILOGUE_GELU_AUX_BIAS;
        float *bias = has_bias ? fetch(&(struct operand){p->bias, p->d.type, p->d.rows, 1, p->d.rows}, false) : NULL;
        multiply(p, a, b, bias);
        if (p->epilogue == NV_CUBLASLT_EPILOGUE_BGRADA || p->epilogue == NV_CUBLASLT_EPILOGUE_BGRADB) {
            put_bias_gradient(p, a, b);
        }
        free(a);
        free(b);
        free(bias);
    }
    return status() ? EXECUTION_FAILED : 0;
}

unsigned cublasGemmEx(cublas_handle handle, unsigned a_operation, unsigned b_operation, int m, int n, int k,
                      const void *alpha, const void *a_pointer, unsigned a_type, int a_leading, const void *b_pointer,
                      unsigned b_type, int b_leading, const void *beta, void *c_pointer, unsigned c_type, int c_leading,
                      unsigned computing, int algorithm) {
    const struct operand a = {(uintptr_t)a_pointer, a_type, a_operation ? k : m, a_operation ? m : k, a_leading};
    const struct operand b = {(uintptr_t)b_pointer, b_type, b_operation ? n : k, b_operation ? k : n, b_leading};
    const struct operand c = {(uintptr_t)c_pointer, c_type, m, n, c_leading};
    const struct product product = {a, b, c, c, a_operation, b_operation, *(const float *)alpha, *(const float *)beta};
    if (a_operation > NV_CUBLAS_OP_T || b_operation > NV_CUBLAS_OP_T || algorithm != NV_CUBLAS_GEMM_DEFAULT) {
        return NV_CUBLAS_STATUS_INVALID_VALUE;
    }
    return computing == NV_CUBLAS_COMPUTE_32F ? run_product(handle, *handle, &product) : NV_CUBLAS_STATUS_NOT_SUPPORTED;
}

/* The strides count elements. Results must not overlap. */
unsigned cublasGemmStridedBatchedEx(cublas_handle handle, unsigned a_operation, unsigned b_operation, int m, int n,
                                    int k, const void *alpha, const void *a_pointer, unsigned a_type, int a_leading,
                                    long long a_stride, const void *b_pointer, unsigned b_type, int b_leading,
                                    long long b_stride, const void *beta, void *c_pointer, unsigned c_type,
                                    int c_leading, long long c_stride, int count, unsigned computing, int algorithm) {
    int64_t factor_bytes = element_bytes(&(struct operand){.type = a_type});
    int64_t result_bytes = element_bytes(&(struct operand){.type = c_type});
    unsigned result = count < 0 || c_stride < (long long)n * c_leading ? NV_CUBLAS_STATUS_INVALID_VALUE : 0;
    for (int i = 0; result == 0 && i < count; i++) {
        handle->continues_launch = i > 0;
        result = cublasGemmEx(handle, a_operation, b_operation, m, n, k, alpha,
                              (const char *)a_pointer + i * a_stride * factor_bytes, a_type, a_leading,
                              (const char *)b_pointer + i * b_stride * factor_bytes, b_type, b_leading, beta,
                              (char *)c_pointer + i * c_stride * result_bytes, c_type, c_leading, computing, algorithm);
    }
    handle->continues_launch = false;
    return result;
}

unsigned cublasCreate_v2(cublas_handle *handle) {
    if (status() || ++counts.allocations == setting("STANDIN_NO_ROOM", 0) ||
        !take_memory(setting("STANDIN_CUBLAS", 0) * MIB)) {
        return status() ? EXECUTION_FAILED : NV_CUBLAS_STATUS_ALLOC_FAILED;
    }
    *handle = zeroed(1, sizeof **handle);
    return 0;
}

unsigned cublasDestroy_v2(cublas_handle handle) {
    free(handle);
    cublas_bytes = 0;
    return 0;
}

/* As in real cuBLAS, setting the stream resets the workspace to the default. */
unsigned cublasSetStream_v2(cublas_handle handle, cuda_stream stream) {
    *handle = (struct cublasContext){stream};
    return 0;
}

unsigned cublasSetMathMode(cublas_handle handle, unsigned mode) {
    (void)handle;
    return (mode & ~(unsigned)NV_CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) ? NV_CUBLAS_STATUS_NOT_SUPPORTED : 0;
}

unsigned cublasSetWorkspace_v2(cublas_handle handle, void *workspace, size_t bytes) {
    handle->workspace = (uintptr_t)workspace;
    handle->workspace_bytes = bytes;
    return handle->workspace % WORKSPACE_ALIGNMENT ? NV_CUBLAS_STATUS_INVALID_VALUE : 0;
}
