/* What the planner knows about a device. The device need not be present: it may come from the hardware catalogue. */
#pragma once

#include "compiler/ir/program.h"

/* The speeds that the cost model divides work by. */
struct device_rates {
    double flops;          /* FLOPs per second, sustained in fp32 matrix products */
    double half_flops;     /* FLOPs per second with 16-bit factors; 0 if those are no faster */
    double bytes;          /* memory bandwidth, per second */
    double launch_seconds; /* the device's idle time between two launches */
    double host_bytes;     /* bandwidth of the PCIe link between a GPU and the host, per second */
    double disk_bytes;     /* disk bandwidth, per second */
    /* The speeds of the host core that feeds the device: */
    double issue_seconds; /* to launch one GPU kernel */
    double token_seconds; /* to read one token and put it into a batch */
    double copy_bytes;    /* bytes per second, in copying gradients and weights for other devices */
};

/* The speed of a SATA SSD. */
#define TYPICAL_DISK_BYTES_PER_SECOND 500e6

/* Initializers of device_rates for a typical host with 4 GHz cores. The time for a token includes reading it from a
 * disk. */
#define TYPICAL_HOST_RATES .disk_bytes = TYPICAL_DISK_BYTES_PER_SECOND, .token_seconds = 0.1e-6, .copy_bytes = 10e9

/* The budget of a hypothetical disk, and of a host in advice on more memory. */
#define UNLIMITED_BYTES (INT64_C(1) << 52)

/* Whether a budget is UNLIMITED_BYTES, or one device's share of that. */
static inline bool is_unlimited(int64_t bytes) {
    return bytes >= UNLIMITED_BYTES >> 8;
}

/* A GPU's own memory (VRAM). All zero for the CPU. */
struct device_memory {
    int64_t total_bytes;
    int64_t free_bytes;
    int64_t reserve_bytes;      /* set aside for the code of kernels and libraries */
    int64_t largest_slab_bytes; /* the largest buffer that the driver allocates; 0 for no limit */
    int64_t workspace_bytes;    /* the workspace that cuBLAS asks for */
};

/* A GPU's tuning parameters, which runtime/gpu/kernels/tuning.cl sets and explains. Each row gives the field of struct
 * tuning, the macro in that file, and the lowest and highest value allowed. */
#define TUNING_PARAMETERS(X)                                                                                           \
    X(micro_batch_tokens, "MICRO_BATCH_TOKENS", 1, 1 << 20)                                                            \
    X(loss_chunk_rows, "LOSS_CHUNK_ROWS", 1, 1 << 16)                                                                  \
    X(reserve_mib, "RESERVE_MIB", 0, 1 << 16)                                                                          \
    X(eager_reserve_mib, "EAGER_RESERVE_MIB", 0, 1 << 16)                                                              \
    X(workspace_mib, "WORKSPACE_MIB", 1, 1024)                                                                         \
    X(hopper_workspace_mib, "HOPPER_WORKSPACE_MIB", 1, 1024)                                                           \
    X(library_epilogues, "LIBRARY_EPILOGUES", 0, 1)                                                                    \
    X(tensor_attention, "TENSOR_ATTENTION", 0, 1)                                                                      \
    X(tail_groups_per_unit, "TAIL_GROUPS_PER_UNIT", 0, 1024)                                                           \
    X(max_two_band_head, "MAX_TWO_BAND_HEAD", 0, 64)                                                                   \
    X(few_queries, "FEW_QUERIES", 0, 64)                                                                               \
    X(max_bias_splits, "MAX_BIAS_SPLITS", 1, 4096)                                                                     \
    X(sum_min_rows, "SUM_MIN_ROWS", 1, 1 << 20)                                                                        \
    X(sum_max_splits, "SUM_MAX_SPLITS", 1, 65535)                                                                      \
    X(sum_max_partials, "SUM_MAX_PARTIALS", 1, 1 << 28)                                                                \
    X(total_min_numbers, "TOTAL_MIN_NUMBERS", 1, 1 << 28)                                                              \
    X(total_max_groups, "TOTAL_MAX_GROUPS", 1, 65535)                                                                  \
    X(loss_groups_per_unit, "LOSS_GROUPS_PER_UNIT", 1, 1 << 16)                                                        \
    X(joint_share_numbers, "JOINT_SHARE_NUMBERS", 1, 1 << 24)                                                          \
    X(wide_tile_waves, "WIDE_TILE_WAVES", 0, 1 << 20)

#define TUNING_FIELD(field, ...) int field;
struct tuning {
    TUNING_PARAMETERS(TUNING_FIELD)
};

/* What a GPU's GEMM library can do within a product, besides adding a bias and a residual. Each saves a pass over
 * memory, but on some cards it makes the library choose a slower GEMM. */
enum fusion { FUSION_NONE, FUSION_GELU, FUSION_GELU_BACKWARD, FUSION_BIAS_GRADIENT = 4, ALL_FUSIONS = 7 };

struct backend;

struct device {
    char name[64];     /* as --device spells it, followed by the catalogue's name if it comes from there */
    char detail[96];   /* a description for people to read */
    char version[96];  /* of the driver and compiler that run its kernels; empty for the CPU */
    int index;         /* among the devices of its driver */
    int generation;    /* the compute capability under CUDA, such as 86; otherwise 0 */
    int opencl_vendor; /* the maker's PCI number under OpenCL; otherwise 0 */
    int units;         /* a GPU's multiprocessors or compute units */
    int threads;       /* CPU threads that the host uses */
    bool has_bf16;
    double int8_gain;        /* its peak speed in int8, as a multiple of that in fp32 */
    bool is_int8_untimed;    /* its gain is only predicted, so int8 is never its default */
    bool has_fine_int8;      /* its int8 products use all 127 levels on each side of zero */
    bool copies_beside_work; /* the GPU can copy to and from the host while its kernels run */
    int max_joined_ops;      /* the most ops that share a launch (passes/join.c); 0 for the CPU */
    struct device_memory own;
    struct tuning tuning;
    unsigned unused_fusions;   /* the bits of enum fusion that are slower on this card than a kernel of snug's own */
    int64_t budget_bytes;      /* the memory that a plan may take on the device */
    int64_t host_budget_bytes; /* the memory that it may take on the host; for the CPU, 0 unless stated */
    int64_t reserve_bytes;     /* host memory that code, libraries and stacks take, outside snug's buffers */
    const char *spill_folder;  /* where to offload to the disk; NULL if there is no disk to use */
    int64_t disk_budget_bytes;
    /* The sizes beyond which the device gets no faster. They depend on the kind of device, and never on a
     * measurement. */
    int64_t best_micro_batch_tokens;
    int best_loss_chunk_rows;
    struct device_rates rates; /* for predicting speed */
    bool is_measured;          /* `rates` were measured, and not derived from the specification */
    bool has_measured_disk;
    double best_link_bytes; /* what `rates.host_bytes` would be with all of the GPU's PCIe lanes; 0 if unknown */
    /* The rates for choosing among plans. They are never measured, so that timings cannot change a run's results. */
    struct device_rates typical_rates;
    /* Returns the size of the scratch buffer that an op needs, or a negative number if the device lacks the op. */
    int64_t (*scratch_bytes)(const struct device *device, const struct program *program, const struct op *op);
    struct work (*work)(const struct device *device, const struct program *program, const struct op *op);
    struct backend *(*open)(const struct device *device, snug_error *error);
};

static inline bool device_is_gpu(const struct device *device) {
    return device->own.total_bytes > 0;
}

/* Whether the device is a CPU with bf16 dot-product instructions. int8 is faster on all of those. */
static inline bool device_multiplies_bf16(const struct device *device) {
    return !device_is_gpu(device) && device->rates.half_flops > 0;
}

/* The host memory that a plan for the device may take. */
static inline int64_t device_host_budget(const struct device *device) {
    return device_is_gpu(device) ? device->host_budget_bytes : device->budget_bytes;
}

/* Whether int8 pays for rotating and rounding the factors. */
static inline bool device_gains_by_int8(const struct device *device) {
    return device->int8_gain > 1.5;
}

static inline bool device_has_type(const struct device *device, enum value_type type) {
    return type != TYPE_BF16 || device->has_bf16;
}
