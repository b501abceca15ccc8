/* NVIDIA's architectures, and the rates that follow from them; see architectures.h. */
#include "runtime/gpu/architectures.h"

#include "runtime/gpu/arguments.h"

#include <math.h>

enum { FIRST_BF16_GENERATION = 80, FIRST_HOPPER_GENERATION = 90 };

const struct efficiency fitted_efficiency = {.halved_tensor = 1.02, .full_tensor = 0.78};

/* The fraction of the stated bandwidth that snug's element-wise kernels reach, as measured on an H100. */
static const double MEMORY_EFFICIENCY = 0.85;

/* The fraction of the fp32 peak that snug's own GEMM sustains. A guess: it has not been timed on a real card. */
static const double OWN_PRODUCT_EFFICIENCY = 0.4;
/* Without dp4a, unpacking the bytes takes longer than multiplying them. */
static const double UNPACKED_INT8_GAIN = 0.3;
static const double PCIE_3_BYTES_PER_LANE = 12.5e9 / 16;

/* By rising generation. From Ampere on, half of the fp32 lanes of most cards also do the integer work, so a GEMM keeps
 * less of their peak. */
static const struct architecture architectures[] = {
    {0, 256, 0, 0, 0.85, 1, 1},
    {60, 128, 0, 0, 0.9, 1, 1},
    {61, 256, 0, 1024, 0.85, 1, 1},
    {70, 128, 1024, 512, 0.9, 1, 1},
    {80, 128, 2048, 512, 0.95, 1, 0.8},
    {86, 256, 1024, 512, 0.65, 1, 1},
    {90, 256, 4096, 512, 0.75, 0.86, 0.36},
    {100, 256, 8192, 512, 0.75, 0.86, 0.215},
    {120, 256, 1024, 512, 0.65, 1, 1},
};

const struct architecture *nvidia_architecture(int generation) {
    const struct architecture *found = &architectures[COUNT_OF(architectures) - 1];
    while (found > architectures && found->first_generation > generation) {
        found--;
    }
    return found;
}

void cuda_specify(struct device *device, int generation, struct card_peaks peaks, struct efficiency efficiency) {
    const struct architecture *architecture = nvidia_architecture(generation);
    bool is_halved = peaks.tensor_flops / peaks.flops < 0.75 * architecture->tensor_flops / architecture->flops;
    device->generation = generation;
    device->copies_beside_work = true;
    device->max_joined_ops = MAX_JOINT_ITEMS;
    device->has_bf16 = generation >= FIRST_BF16_GENERATION;
    device->int8_gain = architecture->dp4a_ops > 0 ? architecture->dp4a_ops / architecture->flops : UNPACKED_INT8_GAIN;
    device->own.workspace_bytes =
        (generation >= FIRST_HOPPER_GENERATION ? device->tuning.hopper_workspace_mib : device->tuning.workspace_mib) *
        MIB;
    device->rates.flops = device->typical_rates.flops = architecture->product_efficiency * peaks.flops;
    device->rates.bytes = device->typical_rates.bytes = MEMORY_EFFICIENCY * peaks.bytes;
    device->rates.half_flops = device->typical_rates.half_flops =
        (is_halved ? efficiency.halved_tensor : efficiency.full_tensor) * peaks.tensor_flops;
}

void opencl_specify(struct device *device, struct card_peaks peaks) {
    device->has_bf16 = true;
    device->int8_gain = UNPACKED_INT8_GAIN;
    device->rates.flops = OWN_PRODUCT_EFFICIENCY * peaks.flops;
    device->rates.bytes = MEMORY_EFFICIENCY * peaks.bytes;
}

double pcie_bytes(int generation, int lanes) {
    return ldexp(PCIE_3_BYTES_PER_LANE * lanes, generation - 3);
}
