/* The GPU back end, on top of any driver: copies through the staging ring, modules compiled on first use, and launches.
 * The first failure is stored in the back end, and later calls do nothing. */
#include "runtime/gpu/gpu.h"

#include "base/format.h"
#include "base/memory.h"
#include "runtime/gpu/joint.h"
#include "runtime/gpu/transfers.h"

#include <assert.h>
#include <string.h>

struct loaded_kernel {
    struct module_key key;
    const char *name;
    void *module;
    void *kernel;
    bool owns_module; /* set in the first kernel that was loaded from its module */
};

struct gpu {
    struct backend backend;
    struct backend_functions functions;
    const struct gpu_driver *driver;
    struct session *session;
    int slot;             /* the staging slot in use */
    int64_t staged_bytes; /* bytes of that slot that are in use */
    struct transfers transfers;
    struct loaded_kernel *kernels;
    int64_t kernel_count;
    int64_t kernel_capacity;
    struct joint joint; /* the ops that wait for the launch of a later one */
};

static bool is_healthy(const struct gpu *gpu) {
    return gpu && gpu->backend.failure.status == SNUG_OK;
}

static void launch_joint(struct gpu *gpu) {
    if (gpu->joint.count > 0) {
        const struct joint joint = gpu->joint;
        gpu->joint.count = 0;
        joint_launch(&(struct gpu_call){gpu, &gpu->session->device}, &joint);
    }
}

/* Whether the device can be given work. Any ops that still wait are launched first, so that calls keep their order. */
static bool is_ready(struct gpu *gpu) {
    if (gpu) {
        launch_joint(gpu);
    }
    return is_healthy(gpu);
}

/* Returns `bytes` of staging memory, or NULL on failure. It waits only if the host has gone round the ring before the
 * device has finished the copies from the next slot. */
static char *reserve_staging(struct gpu *gpu, int64_t bytes) {
    if (gpu->staged_bytes + bytes > STAGING_SLOT_BYTES) {
        int next = (gpu->slot + 1) % STAGING_SLOTS;
        if (!gpu->driver->record_event(gpu->session, gpu->slot, &gpu->backend.failure) ||
            !gpu->driver->wait_event(gpu->session, next, &gpu->backend.failure)) {
            return NULL;
        }
        gpu->slot = next;
        gpu->staged_bytes = 0;
    }
    char *memory = gpu->session->staging + (int64_t)gpu->slot * STAGING_SLOT_BYTES + gpu->staged_bytes;
    gpu->staged_bytes += round_up(bytes, 256);
    return memory;
}

static void write_memory(struct backend *backend, void *slab, int64_t offset, const void *from, int64_t bytes) {
    struct gpu *gpu = (struct gpu *)backend;
    for (int64_t done = 0; done < bytes && is_ready(gpu); done += STAGING_SLOT_BYTES) {
        struct copy copy = {slab, offset + done, .bytes = min64(bytes - done, STAGING_SLOT_BYTES)};
        if ((copy.host = reserve_staging(gpu, copy.bytes))) {
            memcpy(copy.host, (const char *)from + done, (size_t)copy.bytes);
            gpu->driver->copy(gpu->session, &copy, false, &backend->failure);
        }
    }
}

static void read_memory(struct backend *backend, void *slab, int64_t offset, void *to, int64_t bytes) {
    struct gpu *gpu = (struct gpu *)backend;
    snug_error *failure = &backend->failure;
    for (int64_t done = 0; done < bytes && is_ready(gpu); done += STAGING_SLOT_BYTES) {
        struct copy copy = {slab, offset + done, NULL, min64(bytes - done, STAGING_SLOT_BYTES), true};
        if ((copy.host = reserve_staging(gpu, copy.bytes)) && gpu->driver->copy(gpu->session, &copy, false, failure) &&
            gpu->driver->record_event(gpu->session, gpu->slot, failure) &&
            gpu->driver->wait_event(gpu->session, gpu->slot, failure)) {
            memcpy((char *)to + done, copy.host, (size_t)copy.bytes);
            gpu->staged_bytes = 0; /* every earlier copy is done too, so the slot is free */
        }
    }
    if (!is_healthy(gpu)) {
        memset(to, 0xFF, (size_t)bytes); /* NaN */
    }
}

static void pin(struct backend *backend, void *memory, int64_t bytes) {
    struct gpu *gpu = (struct gpu *)backend;
    if (gpu->driver->pin) {
        gpu->driver->pin(gpu->session, memory, bytes, &backend->warning);
    }
}

static void switch_timer(struct backend *backend, int timer, bool starts) {
    struct gpu *gpu = (struct gpu *)backend;
    if (is_healthy(gpu)) {
        gpu->driver->switch_timer(gpu->session, timer, starts, &backend->failure);
    }
}

static double read_timer(struct backend *backend, int timer) {
    struct gpu *gpu = (struct gpu *)backend;
    double seconds = 0;
    return is_healthy(gpu) && gpu->driver->read_timer(gpu->session, timer, &seconds, &backend->failure) ? seconds : 0;
}

static int64_t start_transfer(struct backend *backend, const struct copy *copy) {
    struct gpu *gpu = (struct gpu *)backend;
    if (is_ready(gpu)) {
        transfers_start(&gpu->transfers, gpu->driver, gpu->session, copy, &backend->failure);
    }
    return gpu->transfers.started;
}

/* This waits even after a failure, since the device may still be copying to host memory that is about to be freed. */
static void await_transfer(struct backend *backend, int64_t ticket) {
    struct gpu *gpu = (struct gpu *)backend;
    snug_error later;
    transfers_await(&gpu->transfers, gpu->driver, gpu->session, ticket, is_healthy(gpu) ? &backend->failure : &later);
}

static void *allocate(struct backend *backend, int64_t bytes, snug_error *error) {
    struct gpu *gpu = (struct gpu *)backend;
    return gpu->driver->allocate(gpu->session, bytes, error);
}

static void release(struct backend *backend, void *slab, int64_t bytes) {
    (void)bytes;
    struct gpu *gpu = (struct gpu *)backend;
    launch_joint(gpu);
    gpu->driver->release(gpu->session, slab);
}

static void poison(struct backend *backend, void *slab, int64_t bytes, bool dead) {
    (void)dead;
    struct gpu *gpu = (struct gpu *)backend;
    if (is_ready(gpu)) {
        gpu->driver->fill(gpu->session, slab, bytes, 0xFF, &backend->failure);
    }
}

static void *build_module(struct gpu *gpu, struct module_key key) {
    struct buffer source = {0};
    void *module = module_append_source(&source, key, &gpu->backend.failure)
                       ? gpu->driver->compile(gpu->session, source.data, &gpu->backend.failure)
                       : NULL;
    buffer_free(&source);
    return module;
}

/* Returns a loaded kernel, and compiles its module on first use. NULL on failure. */
static void *find_kernel(struct gpu *gpu, struct module_key key, const char *name) {
    struct loaded_kernel found = {key, name};
    for (const struct loaded_kernel *known = gpu->kernels; known < gpu->kernels + gpu->kernel_count; known++) {
        if (memcmp(&known->key, &key, sizeof key) == 0) {
            if (strcmp(known->name, name) == 0) {
                return known->kernel;
            }
            found.module = known->module;
        }
    }
    if (!memory_reserve(&gpu->kernels, &gpu->kernel_capacity, gpu->kernel_count + 1, sizeof found,
                        &gpu->backend.failure)) {
        return NULL;
    }
    found.owns_module = !found.module;
    found.module = found.module ? found.module : build_module(gpu, key);
    found.kernel =
        found.module ? gpu->driver->find_kernel(gpu->session, found.module, name, &gpu->backend.failure) : NULL;
    gpu->kernels[gpu->kernel_count++] = found;
    return found.kernel;
}

/* The 16-bit type among the matrices, or TYPE_F32 if they have none. */
static enum value_type half_among(const struct tensor *matrices, int count) {
    for (int i = 0; i < count; i++) {
        if (type_is_half(matrices[i].type)) {
            return matrices[i].type;
        }
    }
    return TYPE_F32;
}

int64_t gpu_pack(const struct tensor *matrices, int count) {
    return 16 / type_bytes(half_among(matrices, count));
}

bool gpu_are_regular(const struct tensor *matrices, int count) {
    bool are = true;
    for (const struct tensor *matrix = matrices; matrix < matrices + count; matrix++) {
        are &= matrix->type == TYPE_I32 || type_is_quantised(matrix->type) ||
               (is_aligned(matrix) && matrix->columns % MAX_PACK == 0);
    }
    return are;
}

static struct layout layout_of(const struct tensor *tensor) {
    if (!tensor->data) {
        return (struct layout){0};
    }
    int flags = IS_PRESENT | (type_is_half(tensor->type) ? IS_HALF : 0) | (is_aligned(tensor) ? IS_ALIGNED : 0) |
                (tensor->transposed ? IS_TRANSPOSED : 0) | (tensor->accumulate ? ACCUMULATES : 0) |
                (tensor->type == TYPE_INT8 ? IS_INT8 : 0) | (tensor->type == TYPE_NF4 ? IS_NF4 : 0);
    return (struct layout){tensor->offset, (int)tensor->rows, (int)tensor->columns, (int)tensor->stride, flags};
}

static void add_argument(struct kernel_call *kernel, const void *address, size_t bytes) {
    kernel->arguments[kernel->argument_count] = address;
    kernel->argument_bytes[kernel->argument_count++] = bytes;
}

void gpu_launch(const struct gpu_call *call, struct launch launch) {
    struct gpu *gpu = call->gpu;
    if (call->dry_run) {
        call->dry_run->launches++;
        call->dry_run->has_tensor_attention |= launch.module.kind == MODULE_ATTENTION_TENSOR;
    }
    if (!is_ready(gpu)) {
        return;
    }
    launch.module.half = half_among(launch.matrices, launch.matrix_count);
    if (launch.over) {
        int64_t row_packs = divide_up(launch.over->columns, gpu_pack(launch.matrices, launch.matrix_count));
        launch.groups[0] = divide_up(launch.over->rows * row_packs, GROUP_THREADS);
    }
    struct kernel_call kernel = {
        .kernel = find_kernel(gpu, launch.module, launch.name),
        .groups = {max64(launch.groups[0], 1), max64(launch.groups[1], 1), max64(launch.groups[2], 1)},
        .threads = launch.module.kind == MODULE_ATTENTION_TENSOR
                       ? TENSOR_THREADS * (int)divide_up(launch.module.size, HEAD_PART)
                       : GROUP_THREADS,
    };
    struct layout layouts[MAX_MATRICES];
    for (int i = 0; i < launch.matrix_count; i++) {
        layouts[i] = layout_of(&launch.matrices[i]);
        add_argument(&kernel, &launch.matrices[i].data, sizeof(void *));
        add_argument(&kernel, &layouts[i], sizeof layouts[i]);
    }
    if (launch.settings) {
        add_argument(&kernel, launch.settings, launch.settings_bytes);
    }
    if (kernel.kernel) {
        gpu->driver->launch(gpu->session, &kernel, &gpu->backend.failure);
    }
}

bool gpu_library_gemm(const struct gpu_call *call, struct gemm_call gemm) {
    bool is_declined = false;
    if (call->dry_run) {
        call->dry_run->launches++;
        call->dry_run->fusions |= gemm.fusion;
    } else if (is_ready(call->gpu)) {
        call->gpu->driver->gemm(call->gpu->session, &gemm, &is_declined, &call->gpu->backend.failure);
    }
    return !is_declined;
}

void gpu_launch_jointly(const struct gpu_call *call, struct joint_part part) {
    struct gpu *gpu = call->gpu;
    if (!gpu) {
        joint_launch(call, &(struct joint){part});
        return;
    }
    if (!joint_admits(&gpu->joint, &part, call->device, gpu->driver->slabs_are_addresses)) {
        launch_joint(gpu);
    }
    joint_add(&gpu->joint, &part, &call->device->tuning);
    if (!call->op->joins_next) {
        launch_joint(gpu);
    }
}

static void run(struct backend *backend, const struct op *op, const struct tensor *tensors,
                const struct run_state *state) {
    struct gpu *gpu = (struct gpu *)backend;
    struct gpu_call call = {gpu, &gpu->session->device, op, tensors, state};
    gpu_ops[op->kind](&call);
    assert(call.scratch_peak <= tensors[OPERAND_SCRATCH].rows);
}

static void close_gpu(struct backend *backend) {
    struct gpu *gpu = (struct gpu *)backend;
    for (int64_t i = gpu->kernel_count - 1; i >= 0; i--) {
        const struct loaded_kernel *loaded = &gpu->kernels[i];
        gpu->driver->unload(gpu->session, loaded->owns_module ? loaded->module : NULL, loaded->kernel);
    }
    gpu->driver->close(gpu->session);
    memory_free(gpu->session);
    memory_free(gpu->kernels);
    memory_free(gpu);
}

struct backend *gpu_open(const struct gpu_driver *driver, const struct device *device, snug_error *error) {
    struct gpu *gpu = memory_allocate(1, sizeof *gpu, error);
    struct session *session = gpu ? memory_allocate(1, driver->session_bytes, error) : NULL;
    if (!session) {
        memory_free(gpu);
        return NULL;
    }
    *gpu = (struct gpu){.backend.functions = &gpu->functions, .driver = driver, .session = session};
    session->device = *device;
    if (!driver->open(session, error)) {
        close_gpu(&gpu->backend);
        return NULL;
    }
    gpu->functions = (struct backend_functions){
        .allocate = allocate,
        .release = release,
        .write = write_memory,
        .read = read_memory,
        .poison = poison,
        .run = run,
        .close = close_gpu,
        .pin = pin,
        .start = start_transfer,
        .await = await_transfer,
        .switch_timer = driver->switch_timer ? switch_timer : NULL,
        .read_timer = driver->read_timer ? read_timer : NULL,
    };
    return &gpu->backend;
}

bool gpu_fail_query(const struct device *device, const char *query, const char *reason, snug_error *error) {
    return FAIL(
        error, SNUG_FAILED,
        "the driver of %s does not answer the query %s: %s.\nRestart the computer, or install another version of "
        "the driver. --device cpu does without it.",
        device->name, query, reason);
}

void gpu_fail_for_memory(const struct device *device, int64_t bytes, int64_t free_bytes, snug_error *error) {
    error_set(error, SNUG_NO_FIT, "%s (%s) is out of memory", device->name, device->detail);
    if (bytes > 0) {
        error_append(error, ", with no room for %s", format_bytes((double)bytes).text);
    }
    if (free_bytes >= 0) {
        error_append(error, ": %s of its %s is free", format_bytes((double)free_bytes).text,
                     format_bytes((double)device->own.total_bytes).text);
    }
    error_append(error, ".\nClose other programs that use the card, or give a lower --memory, or --device cpu.");
}
