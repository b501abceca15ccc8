/* Asks the vendor's GEMM library to finish a product itself. A function here that returns false has left the product to
 * the caller, and has given back the scratch that it took. */
#pragma once

#include "runtime/gpu/gpu.h"

/* Whether an epilogue does more than scale the product and add to it. */
bool gpu_is_elaborate(const struct op *op, const struct tensor *operands);
/* Runs the OP_MATMUL `op` on `operands`, with its epilogue. */
bool gpu_try_library_epilogue(struct gpu_call *call, const struct op *op, const struct tensor *operands,
                              const struct tensor *workspace);
/* Runs the call's product for a weight's gradient, together with the gradient of its bias. */
bool gpu_try_library_sums(struct gpu_call *call, const struct tensor *workspace);
