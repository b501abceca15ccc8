/* The kernels for AVX-512. */
#include "backend/cpu/avx512.h"

#define KERNELS avx512_kernels
#define KERNELS_NAME "avx512"

#include "backend/cpu/kernels/table.h"
