/* Lists OpenCL's devices, and checks that one can run snug's kernels; see devices.h. */
#include "runtime/opencl/devices.h"

#include "os/cards.h"
#include "os/library.h"
#include "runtime/gpu/architectures.h"

#include <stdio.h>

enum { MAX_PLATFORMS = 16, MAX_DEVICES = 64, MIN_LOCAL_BYTES = 32 << 10 };

/* A platform that fails to list its devices counts as one device, numbered after all real devices. The real devices
 * then keep their numbers, and the failure is reported as for any device. */
struct device_list {
    opencl_device ids[MAX_DEVICES];
    int count;
    int32_t failures[MAX_PLATFORMS];
    int failure_count;
};

struct label opencl_reason(int32_t status) {
#define NAMED(name, value) {#name, value},
    static const struct {
        const char *name;
        int value;
    } constants[] = {OPENCL_CONSTANTS(NAMED)};
    for (int i = 0; status < 0 && i < COUNT_OF(constants); i++) {
        if (constants[i].value == status) {
            return format_label("OpenCL's error %d, %s", status, constants[i].name);
        }
    }
    return format_label("OpenCL's error %d", status);
}

static void add_platform(const struct opencl *api, opencl_platform platform, struct device_list *list) {
    uint32_t count = 0;
    int32_t status = api->clGetDeviceIDs(platform, OPENCL_ALL_DEVICES, (uint32_t)(MAX_DEVICES - list->count),
                                         list->ids + list->count, &count);
    if (status == OPENCL_SUCCESS) {
        list->count = (int)min64(list->count + (int64_t)count, MAX_DEVICES);
    } else if (status != OPENCL_DEVICE_NOT_FOUND) {
        list->failures[list->failure_count++] = status;
    }
}

static bool list_devices(struct opencl *api, struct device_list *list, bool *is_absent, snug_error *error) {
    void *library = library_open_in("", "OpenCL", 1);
    *list = (struct device_list){0};
    *is_absent = true;
#define BIND(type, name, ...) library_bind(library, #name, &api->name) &&
    if (!(OPENCL_FUNCTIONS(BIND) true)) {
        return FAIL(error, SNUG_INVALID,
                    "OpenCL's loader is not installed. Install it, as with: apt install ocl-icd-libopencl1\n"
                    "It also needs the card's own OpenCL driver, which snug doctor names.");
    }
    opencl_platform platforms[MAX_PLATFORMS];
    uint32_t platform_count = 0;
    int32_t status = api->clGetPlatformIDs(MAX_PLATFORMS, platforms, &platform_count);
    if (status != OPENCL_SUCCESS && status != OPENCL_PLATFORM_NOT_FOUND_KHR) {
        *is_absent = false;
        return FAIL(
            error, SNUG_FAILED,
            "OpenCL does not list its platforms: %s. Install the card's OpenCL driver again, which snug doctor names.",
            opencl_reason(status).text);
    }
    for (int i = 0; i < min64(platform_count, MAX_PLATFORMS) && list->count < MAX_DEVICES; i++) {
        add_platform(api, platforms[i], list);
    }
    *is_absent = list->count + list->failure_count == 0;
    return !*is_absent || FAIL(error, SNUG_INVALID,
                               "OpenCL finds no device. Install the card's OpenCL driver, which snug doctor names.");
}

bool opencl_count(int *count, bool *is_absent, snug_error *error) {
    struct opencl api;
    struct device_list list;
    bool ok = list_devices(&api, &list, is_absent, error);
    *count = list.count + list.failure_count;
    return ok;
}

bool opencl_find(struct opencl *api, const struct device *device, opencl_device *id, snug_error *error) {
    struct device_list list;
    if (!list_devices(api, &list, &(bool){false}, error)) {
        return false;
    }
    if (device->index >= list.count + list.failure_count) {
        return FAIL(error, SNUG_FAILED, "%s has gone.", device->name);
    }
    if (device->index >= list.count) {
        int32_t status = list.failures[device->index - list.count];
        return gpu_fail_query(device, "clGetDeviceIDs", opencl_reason(status).text, error);
    }
    *id = list.ids[device->index];
    return true;
}

/* A series of queries to one device. It remembers the first that failed, so that the caller checks once. */
struct queries {
    struct opencl api;
    opencl_device id;
    const char *failed_query;
    int32_t status;
};

/* Queries a property, and returns its size. On failure `answer` is unchanged. */
static size_t ask(struct queries *queries, uint32_t what, const char *name, void *answer, size_t capacity) {
    size_t bytes = 0;
    int32_t status = queries->api.clGetDeviceInfo(queries->id, what, capacity, answer, &bytes);
    /* The free memory is an AMD extension, which Mesa's driver for AMD's cards lacks. */
    bool is_optional = what == OPENCL_DEVICE_GLOBAL_FREE_MEMORY_AMD && status == OPENCL_INVALID_VALUE;
    if (status != OPENCL_SUCCESS && !is_optional && !queries->failed_query) {
        queries->failed_query = name;
        queries->status = status;
    }
    return bytes;
}

/* Queries a number of 32 or 64 bits. If the property is a pair of numbers, returns the first. */
static int64_t ask_number(struct queries *queries, uint32_t what, const char *name) {
    union {
        uint32_t narrow;
        uint64_t wide[2];
    } answer = {.wide = {0}};
    size_t bytes = ask(queries, what, name, &answer, sizeof answer);
    return bytes == sizeof answer.narrow ? answer.narrow : (int64_t)answer.wide[0];
}

static struct path ask_text(struct queries *queries, uint32_t what, const char *name) {
    struct path text = {0};
    ask(queries, what, name, text.text, sizeof text.text - 1);
    return text;
}

#define NUMBER(queries, what) ask_number(queries, OPEN##what, #what)
#define TEXT(queries, what) ask_text(queries, OPEN##what, #what)

static struct backend *open_device(const struct device *device, snug_error *error) {
    return gpu_open(&opencl_driver, device, error);
}

/* OpenCL reports neither a compute unit's width nor the memory's bandwidth, so both are guessed from typical cards. */
static struct card_peaks guess_peaks(struct queries *queries, int units) {
    const double flops_per_byte = 25;
    int64_t vendor = NUMBER(queries, CL_DEVICE_VENDOR_ID);
    double lanes = vendor == VENDOR_NVIDIA ? 128 : vendor == VENDOR_AMD ? 64 : 8;
    double hertz = 1e6 * (double)max64(NUMBER(queries, CL_DEVICE_MAX_CLOCK_FREQUENCY), 100);
    double flops = 2 * lanes * units * hertz;
    return (struct card_peaks){flops, 0, flops / flops_per_byte};
}

bool opencl_describe(struct device *device, bool *is_discrete_gpu, snug_error *error) {
    struct queries queries = {0};
    if (!opencl_find(&queries.api, device, &queries.id, error)) {
        return false;
    }
    int64_t vendor = NUMBER(&queries, CL_DEVICE_VENDOR_ID);
    device->opencl_vendor = (int)vendor;
    struct path version = TEXT(&queries, CL_DEVICE_VERSION);
    snprintf(device->detail, sizeof device->detail, "%.80s", TEXT(&queries, CL_DEVICE_NAME).text);
    snprintf(device->version, sizeof device->version, "%.10s, driver %.56s", version.text,
             TEXT(&queries, CL_DRIVER_VERSION).text);
    bool is_discrete =
        NUMBER(&queries, CL_DEVICE_TYPE) & OPENCL_DEVICE_TYPE_GPU && !NUMBER(&queries, CL_DEVICE_HOST_UNIFIED_MEMORY);
    *is_discrete_gpu = is_discrete || queries.failed_query;
    device->units = (int)max64(NUMBER(&queries, CL_DEVICE_MAX_COMPUTE_UNITS), 1);
    opencl_specify(device, guess_peaks(&queries, device->units));
    /* Intel reports vector engines as compute units, and 16 of them together run a work-group. */
    device->units = vendor == VENDOR_INTEL ? (int)divide_up(device->units, 16) : device->units;
    device->own.total_bytes = max64(NUMBER(&queries, CL_DEVICE_GLOBAL_MEM_SIZE), 1);
    device->own.largest_slab_bytes = NUMBER(&queries, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    /* Only AMD's driver reports the free memory. With other drivers a tenth is left for the desktop. */
    int64_t free_bytes = vendor == VENDOR_AMD ? NUMBER(&queries, CL_DEVICE_GLOBAL_FREE_MEMORY_AMD) * KIB : 0;
    device->own.free_bytes = free_bytes > 0 ? free_bytes : device->own.total_bytes / 10 * 9;
    device->open = open_device;
    bool has_groups = NUMBER(&queries, CL_DEVICE_MAX_WORK_GROUP_SIZE) >= GROUP_THREADS &&
                      NUMBER(&queries, CL_DEVICE_LOCAL_MEM_SIZE) >= MIN_LOCAL_BYTES;
    if (queries.failed_query) {
        return gpu_fail_query(device, queries.failed_query, opencl_reason(queries.status).text, error);
    }
    if (strncmp(version.text, "OpenCL 1.2", strlen("OpenCL 1.2")) < 0) {
        return FAIL(error, SNUG_INVALID,
                    "%s (%s) has %.10s, and snug needs 1.2. Install a newer driver, which snug doctor names.",
                    device->name, device->detail, version.text);
    }
    return has_groups || FAIL(error, SNUG_INVALID,
                              "%s (%s) lacks groups of %d threads with %d KiB of local memory. Give --device cpu.",
                              device->name, device->detail, GROUP_THREADS, MIN_LOCAL_BYTES >> 10);
}
