/* The interface between the GPU back end and a driver API: CUDA or OpenCL. Calls are asynchronous, and take effect in
 * the order in which they are made. Any thread may make them, but only one at a time. A slab is one allocation of
 * device memory. */
#pragma once

#include "base/numbers.h"
#include "runtime/backend.h"
#include "runtime/gpu/arguments.h"

/* Copies pass through a ring of pinned staging buffers, so that the host fills one slot while others are in flight. */
enum { STAGING_SLOTS = 4, STAGING_SLOT_BYTES = 2 << 20, STAGING_BYTES = STAGING_SLOTS * STAGING_SLOT_BYTES };

/* An open device. Each driver extends this structure, by starting its own with it. */
struct session {
    struct device device;
    char *staging; /* STAGING_BYTES of pinned memory, which the driver allocates */
};

enum { MAX_MATRICES = OPERAND_COUNT, MAX_ARGUMENTS = 2 * MAX_MATRICES + 1 };

/* A kernel launch. The arguments are a slab and a struct layout for each matrix, and then the settings, if any. */
struct kernel_call {
    void *kernel;
    int64_t groups[3]; /* the grid */
    int threads;       /* threads in a group: a CUDA thread block or an OpenCL work-group */
    int argument_count;
    const void *arguments[MAX_ARGUMENTS]; /* the address of each */
    size_t argument_bytes[MAX_ARGUMENTS];
};

/* Kernels and libraries are fastest on rows that start at multiples of this. */
enum { VECTOR_BYTES = 16 };

/* out (+)= scale a b + bias + addend, for the vendor's library. A bias or an addend has the type of `out`, and all
 * matrices are then aligned. Without those there may be `count` triples of matrices, each below the one before. */
struct gemm_call {
    struct tensor a, b, out;
    struct tensor workspace;
    int count;
    float scale;
    struct tensor bias;
    struct tensor addend; /* only if `out` does not accumulate */
    enum fusion fusion;
    /* GELU writes its input here, and its backward pass reads that. A bias's gradient is one row, which is overwritten
     * with the sums over the summed dimension: of `a` if `sums_a`, and else of `b`. */
    struct tensor fused;
    bool sums_a;
};

static inline bool gemm_has_terms(const struct gemm_call *gemm) {
    return gemm->bias.data || gemm->addend.data || gemm->fusion != FUSION_NONE;
}

/* Events are numbered: one for each staging slot, and then a ring of events for the transfers of offloaded values. */
enum { TRANSFER_EVENTS = 256, COPY_EVENTS = STAGING_SLOTS + TRANSFER_EVENTS };

struct gpu_driver {
    const char *name;         /* as in --device */
    size_t session_bytes;     /* the size of the driver's extension of struct session */
    bool slabs_are_addresses; /* a kernel can reach any slab by an offset from another */
    /* Counts the devices. If there are none it fails, saying what to install; `is_absent` then distinguishes a machine
     * that was never set up for this driver from a machine on which the driver is broken. */
    bool (*count)(int *count, bool *is_absent, snug_error *error);
    /* Fills in the properties of the device numbered `device->index`. Its name may be in `detail` even on failure. */
    bool (*describe)(struct device *device, bool *is_discrete_gpu, snug_error *error);
    /* Opens a session that is zeroed but for its device. `close` must follow, whether or not `open` succeeds. */
    bool (*open)(struct session *session, snug_error *error);
    void (*close)(struct session *session);

    /* Returns a zeroed slab whose memory is committed, so that using it cannot fail later. */
    void *(*allocate)(struct session *session, int64_t bytes, snug_error *error);
    void (*release)(struct session *session, void *slab);
    bool (*fill)(struct session *session, void *slab, int64_t bytes, uint8_t byte, snug_error *error);
    /* Copies between host and device. `is_transfer` marks an offloading copy, which later kernels and copies in the
     * other direction need not wait for. Other copies go through the staging buffers. */
    bool (*copy)(struct session *session, const struct copy *copy, bool is_transfer, snug_error *error);
    /* Records an event. A staging slot's event follows all staged copies so far, and any other event follows the
     * last offloading copy and all earlier ones in its direction. */
    bool (*record_event)(struct session *session, int event, snug_error *error);
    /* Blocks the host until the copies before the event are done. Returns at once if it was never recorded. */
    bool (*wait_event)(struct session *session, int event, snug_error *error);

    /* Compiles kernel source, and returns the loaded module. */
    void *(*compile)(struct session *session, const char *source, snug_error *error);
    void *(*find_kernel)(struct session *session, void *module, const char *name, snug_error *error);
    /* Frees a module and a kernel, either of which may be NULL. Called only while no kernel runs. */
    void (*unload)(struct session *session, void *module, void *kernel);
    bool (*launch)(struct session *session, const struct kernel_call *call, snug_error *error);
    /* Runs a product in the vendor's library, which may decline one that has a bias or an addend. NULL if there is no
     * library; the device's workspace_bytes is then 0. */
    bool (*gemm)(struct session *session, const struct gemm_call *call, bool *is_declined, snug_error *error);
    /* Pins host memory for faster copies, or with 0 bytes unpins it. Copies work even if this fails. May be NULL. */
    bool (*pin)(struct session *session, void *memory, int64_t bytes, snug_error *error);
    /* The timers of struct backend_functions. Both are NULL if the driver has none. */
    bool (*switch_timer)(struct session *session, int timer, bool starts, snug_error *error);
    bool (*read_timer)(struct session *session, int timer, double *seconds, snug_error *error);
};

extern const struct gpu_driver cuda_driver;
extern const struct gpu_driver opencl_driver;

/* Initialises `device` with the defaults that all GPUs share. */
void gpu_init_device(struct device *device, const char *driver_name, int index);
/* Describes a driver's device number `index`. `is_discrete_gpu` gets whether the device is a GPU with memory of its
 * own; --device auto takes no other kind. */
MUST_CHECK bool gpu_describe(const struct gpu_driver *driver, int index, struct device *device, bool *is_discrete_gpu,
                             snug_error *error);
MUST_CHECK struct backend *gpu_open(const struct gpu_driver *driver, const struct device *device, snug_error *error);
/* Fills in the error for a driver that did not answer `query`, and returns false. */
bool gpu_fail_query(const struct device *device, const char *query, const char *reason, snug_error *error);
/* Fills in the error for a card that is out of memory. `bytes` is 0 and `free_bytes` negative if they are not known. */
void gpu_fail_for_memory(const struct device *device, int64_t bytes, int64_t free_bytes, snug_error *error);
