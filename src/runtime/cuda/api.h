/* The parts of the CUDA driver API, NVRTC, cuBLAS and cuBLASLt that snug uses, declared here so that the build needs no
 * toolkit. test_cuda.c compares them with the real headers. Functions are named with their version suffixes, and all
 * exist in CUDA 12.0. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct CUctx_st *cuda_context;
typedef struct CUstream_st *cuda_stream;
typedef struct CUevent_st *cuda_event;
typedef struct CUmod_st *cuda_module;
typedef struct CUfunc_st *cuda_function;
typedef struct _nvrtcProgram *nvrtc_program; // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
typedef struct cublasContext *cublas_handle;
typedef struct cublasLtContext *lt_handle;
typedef struct lt_operation *lt_operation;
typedef struct lt_layout *lt_layout;
typedef struct lt_preference *lt_preference;

typedef struct {
    uint64_t opaque[8];
} lt_algorithm;

typedef struct {
    lt_algorithm algorithm;
    uint64_t unused[4];
} lt_choice;

typedef unsigned long long cuda_address;
typedef unsigned cuda_loading_mode;

// clang-format off
#define CUDA_CONSTANTS(X)                                                                                              \
    X(CUDA_SUCCESS, 0) X(CUDA_ERROR_INVALID_VALUE, 1) X(CUDA_ERROR_OUT_OF_MEMORY, 2) X(CUDA_ERROR_STUB_LIBRARY, 34)    \
    X(CUDA_ERROR_NO_DEVICE, 100) X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209) X(CUDA_ERROR_LAUNCH_FAILED, 719)                 \
    X(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803)                                                                          \
    X(CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 13) X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                              \
    X(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 36) X(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 37)                    \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)            \
    X(CU_STREAM_NON_BLOCKING, 1) X(CU_EVENT_DEFAULT, 0) X(CU_EVENT_DISABLE_TIMING, 2) X(CU_MODULE_LAZY_LOADING, 2)     \
    X(CUDA_R_32F, 0) X(CUDA_R_16F, 2) X(CUDA_R_16BF, 14)                                                               \
    X(CUBLAS_STATUS_ALLOC_FAILED, 3) X(CUBLAS_STATUS_INVALID_VALUE, 7) X(CUBLAS_OP_N, 0) X(CUBLAS_OP_T, 1)             \
    X(CUBLAS_COMPUTE_32F, 68) X(CUBLAS_GEMM_DEFAULT, -1) X(CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, 16)       \
    X(CUBLAS_STATUS_NOT_SUPPORTED, 15) X(CUBLASLT_MATMUL_DESC_TRANSA, 3) X(CUBLASLT_MATMUL_DESC_TRANSB, 4)             \
    X(CUBLASLT_MATMUL_DESC_EPILOGUE, 7) X(CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8)                                        \
    X(CUBLASLT_EPILOGUE_DEFAULT, 1) X(CUBLASLT_EPILOGUE_BIAS, 4) X(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)        \
    X(CUBLASLT_EPILOGUE_GELU_AUX, 160) X(CUBLASLT_EPILOGUE_GELU_AUX_BIAS, 164) X(CUBLASLT_EPILOGUE_DGELU, 192)         \
    X(CUBLASLT_EPILOGUE_BGRADA, 256) X(CUBLASLT_EPILOGUE_BGRADB, 512)                                                  \
    X(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, 11) X(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, 12)                       \
    X(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3) X(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2)                      \
    X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5) X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)

/* Each function is listed with its parameter types. All return a status, which is 0 for success. */
#define CUDA_FUNCTIONS(X)                                                                                              \
    X(cuInit, unsigned) X(cuDriverGetVersion, int *) X(cuGetErrorString, unsigned, const char **)                      \
    X(cuDeviceGetCount, int *) X(cuDeviceGet, int *, int) X(cuDeviceGetName, char *, int, int)                         \
    X(cuDeviceGetAttribute, int *, unsigned, int) X(cuDeviceTotalMem_v2, size_t *, int)                                \
    X(cuDevicePrimaryCtxRetain, cuda_context *, int) X(cuDevicePrimaryCtxRelease_v2, int)                              \
    X(cuCtxSetCurrent, cuda_context) X(cuCtxSynchronize, void) X(cuMemGetInfo_v2, size_t *, size_t *)                  \
    X(cuMemAlloc_v2, cuda_address *, size_t) X(cuMemFree_v2, cuda_address)                                             \
    X(cuMemAllocHost_v2, void **, size_t) X(cuMemFreeHost, void *)                                                     \
    X(cuMemHostRegister_v2, void *, size_t, unsigned) X(cuMemHostUnregister, void *)                                   \
    X(cuMemsetD8Async, cuda_address, unsigned char, size_t, cuda_stream)                                               \
    X(cuMemcpyHtoDAsync_v2, cuda_address, const void *, size_t, cuda_stream)                                           \
    X(cuMemcpyDtoHAsync_v2, void *, cuda_address, size_t, cuda_stream)                                                 \
    X(cuStreamCreate, cuda_stream *, unsigned) X(cuStreamDestroy_v2, cuda_stream)                                      \
    X(cuStreamWaitEvent, cuda_stream, cuda_event, unsigned)                                                            \
    X(cuEventCreate, cuda_event *, unsigned) X(cuEventDestroy_v2, cuda_event)                                          \
    X(cuEventRecord, cuda_event, cuda_stream) X(cuEventSynchronize, cuda_event)                                        \
    X(cuEventElapsedTime, float *, cuda_event, cuda_event) X(cuModuleGetLoadingMode, cuda_loading_mode *)              \
    X(cuModuleLoadData, cuda_module *, const void *) X(cuModuleUnload, cuda_module)                                    \
    X(cuModuleGetFunction, cuda_function *, cuda_module, const char *)                                                 \
    X(cuLaunchKernel, cuda_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,             \
      cuda_stream, void **, void **)

#define NVRTC_FUNCTIONS(X)                                                                                             \
    X(nvrtcVersion, int *, int *) X(nvrtcGetNumSupportedArchs, int *) X(nvrtcGetSupportedArchs, int *)                 \
    X(nvrtcCreateProgram, nvrtc_program *, const char *, const char *, int, const char *const *, const char *const *)  \
    X(nvrtcCompileProgram, nvrtc_program, int, const char *const *) X(nvrtcDestroyProgram, nvrtc_program *)            \
    X(nvrtcGetProgramLogSize, nvrtc_program, size_t *) X(nvrtcGetProgramLog, nvrtc_program, char *)                    \
    X(nvrtcGetCUBINSize, nvrtc_program, size_t *) X(nvrtcGetCUBIN, nvrtc_program, char *)                              \
    X(nvrtcGetPTXSize, nvrtc_program, size_t *) X(nvrtcGetPTX, nvrtc_program, char *)

/* cuBLAS links cuBLASLt, so one library gives the functions of both. */
#define CUBLAS_FUNCTIONS(X)                                                                                            \
    X(cublasCreate_v2, cublas_handle *) X(cublasDestroy_v2, cublas_handle)                                             \
    X(cublasSetStream_v2, cublas_handle, cuda_stream) X(cublasSetMathMode, cublas_handle, unsigned)                    \
    X(cublasSetWorkspace_v2, cublas_handle, void *, size_t)                                                            \
    X(cublasGemmEx, cublas_handle, unsigned, unsigned, int, int, int, const void *, const void *, unsigned, int,       \
      const void *, unsigned, int, const void *, void *, unsigned, int, unsigned, int)                                 \
    X(cublasGemmStridedBatchedEx, cublas_handle, unsigned, unsigned, int, int, int, const void *, const void *,        \
      unsigned, int, long long, const void *, unsigned, int, long long, const void *, void *, unsigned, int,           \
      long long, int, unsigned, int)                                                                                   \
    X(cublasLtMatmulDescCreate, lt_operation *, unsigned, unsigned) X(cublasLtMatmulDescDestroy, lt_operation)         \
    X(cublasLtMatmulDescSetAttribute, lt_operation, unsigned, const void *, size_t)                                    \
    X(cublasLtMatrixLayoutCreate, lt_layout *, unsigned, uint64_t, uint64_t, int64_t)                                  \
    X(cublasLtMatrixLayoutDestroy, lt_layout)                                                                          \
    X(cublasLtMatmulPreferenceCreate, lt_preference *) X(cublasLtMatmulPreferenceDestroy, lt_preference)               \
    X(cublasLtMatmulPreferenceSetAttribute, lt_preference, unsigned, const void *, size_t)                             \
    X(cublasLtMatmulAlgoGetHeuristic, lt_handle, lt_operation, lt_layout, lt_layout, lt_layout, lt_layout,             \
      lt_preference, int, lt_choice *, int *)                                                                          \
    X(cublasLtMatmul, lt_handle, lt_operation, const void *, const void *, lt_layout, const void *, lt_layout,         \
      const void *, const void *, lt_layout, void *, lt_layout, const lt_algorithm *, void *, size_t, cuda_stream)
// clang-format on

#define CUDA_CONSTANT(name, value) NV_##name = (value),
enum { CUDA_CONSTANTS(CUDA_CONSTANT) };

#define CUDA_POINTER(name, ...) unsigned (*name)(__VA_ARGS__); // NOLINT(bugprone-macro-parentheses)

struct cuda {
    CUDA_FUNCTIONS(CUDA_POINTER)
};

struct nvrtc {
    NVRTC_FUNCTIONS(CUDA_POINTER)
};

struct cublas {
    CUBLAS_FUNCTIONS(CUDA_POINTER)
};
