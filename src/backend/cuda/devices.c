#include "backend/cuda/devices.h"

#include "backend/gpu/architectures.h"
#include "base/library.h"

#include <stdio.h>
#include <string.h>

enum { OLDEST_DRIVER = 12000 };

#define DRIVER_ADVICE                                                                                                  \
    "Install NVIDIA's driver, version 525 or newer, and restart. For cards before the RTX 20 series, 580 is the last."

static const char *reason_for(const struct cuda *api, unsigned status) {
    const char *text = NULL;
    api->cuGetErrorString(status, &text);
    return text ? text : "an unknown error";
}

static bool start_driver(struct cuda *api, int *version, bool *is_absent, snug_error *error) {
    void *library = cuda_open_driver();
    unsigned status = library_bind(library, "cuDriverGetVersion", &api->cuDriverGetVersion)
                          ? api->cuDriverGetVersion(version)
                          : NV_CUDA_ERROR_STUB_LIBRARY;
    *is_absent = status == NV_CUDA_ERROR_STUB_LIBRARY;
    if (*is_absent) {
        return FAIL(error, SNUG_INVALID, "NVIDIA's driver is not installed: there is no libcuda.so.1.\n" DRIVER_ADVICE);
    }
#define BIND(name, ...) library_bind(library, #name, &api->name) &&
    if (status != NV_CUDA_SUCCESS || *version < OLDEST_DRIVER || !(CUDA_FUNCTIONS(BIND) true)) {
        return FAIL(error, SNUG_INVALID,
                    "NVIDIA's driver is too old: it has CUDA %d.%d, and snug needs 12.\n" DRIVER_ADVICE,
                    *version / 1000, *version % 1000 / 10);
    }
    status = api->cuInit(0);
    *is_absent = status == NV_CUDA_ERROR_NO_DEVICE;
    if (*is_absent) {
        return FAIL(
            error, SNUG_INVALID,
            "NVIDIA's driver finds no card. See whether nvidia-smi does, and whether CUDA_VISIBLE_DEVICES hides "
            "it. A container needs --gpus all.");
    }
    return status == NV_CUDA_SUCCESS ||
           FAIL(error, SNUG_INVALID, "NVIDIA's driver does not start: %s.\n%s", reason_for(api, status),
                status == NV_CUDA_ERROR_SYSTEM_DRIVER_MISMATCH ? "It was updated while it ran. Restart the computer."
                                                               : "See what nvidia-smi says, and restart the computer.");
}

bool cuda_count(int *count, bool *is_absent, snug_error *error) {
    struct cuda api;
    int version = 0;
    return start_driver(&api, &version, is_absent, error) &&
           (api.cuDeviceGetCount(count) == NV_CUDA_SUCCESS ||
            FAIL(error, SNUG_INVALID, "NVIDIA's driver does not list its cards. See what nvidia-smi says."));
}

int64_t cuda_free_bytes(const struct cuda_card *card) {
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    bool is_known = card->context && card->api.cuMemGetInfo_v2(&free_bytes, &total_bytes) == NV_CUDA_SUCCESS;
    return is_known ? (int64_t)free_bytes : -1;
}

bool cuda_succeeded(const struct cuda_card *card, unsigned status, const char *action, snug_error *error) {
    const struct device *device = &card->device;
    if (status == NV_CUDA_ERROR_OUT_OF_MEMORY) {
        gpu_fail_for_memory(device, 0, cuda_free_bytes(card), error);
        return false;
    }
    return status == NV_CUDA_SUCCESS ||
           FAIL(error, SNUG_FAILED, "%s (%s) failed %s: %s. Check it with: snug doctor --device %s", device->name,
                device->detail, action, reason_for(&card->api, status), device->name);
}

static int attribute(const struct cuda_card *card, unsigned what) {
    int value = 0;
    card->api.cuDeviceGetAttribute(&value, what, card->handle);
    return value;
}

/* These have Turing's instructions, but run them on no tensor cores. */
static bool lacks_tensor_cores(const char *name) {
    static const char *const parts[] = {"GTX 16", " MX",    " T400",  " T500", " T550",
                                        " T600",  " T1000", " T1200", " T2000"};
    bool found = false;
    for (int i = 0; i < COUNT_OF(parts); i++) {
        found |= strstr(name, parts[i]) != NULL;
    }
    return found;
}

static struct card_peaks read_peaks(const struct cuda_card *card, int generation, const char *name) {
    const struct architecture *architecture = nvidia_architecture(generation);
    double clocks = card->device.units * 1e3 * fmax(attribute(card, NV_CU_DEVICE_ATTRIBUTE_CLOCK_RATE), 1e5);
    double transfers = 2e3 * attribute(card, NV_CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
    double tensor_share = lacks_tensor_cores(name) ? 0 : strstr(name, "GeForce") ? 0.5 : 1;
    return (struct card_peaks){
        architecture->flops * clocks, tensor_share * architecture->tensor_flops * clocks,
        fmax(transfers * attribute(card, NV_CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8, 50e9)};
}

static struct backend *open_device(const struct device *device, snug_error *error) {
    return gpu_open(&cuda_driver, device, error);
}

static void read_facts(struct cuda_card *card) {
    struct device *device = &card->device;
    char name[64] = {0};
    size_t total_bytes = 0;
    card->api.cuDeviceGetName(name, sizeof name - 1, card->handle);
    card->api.cuDeviceTotalMem_v2(&total_bytes, card->handle);
    int generation = 10 * attribute(card, NV_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                     attribute(card, NV_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    snprintf(device->detail, sizeof device->detail, "%s, sm_%d", name, generation);
    device->units = (int)max64(attribute(card, NV_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT), 1);
    device->own.total_bytes = max64((int64_t)total_bytes, 1);
    cuda_specify(device, generation, read_peaks(card, generation, name), fitted_efficiency);
    device->open = open_device;
}

bool cuda_enter(struct cuda_card *card, snug_error *error) {
    struct device *device = &card->device;
    int version = 0;
    bool is_absent = false;
    if (!start_driver(&card->api, &version, &is_absent, error) ||
        !cuda_succeeded(card, card->api.cuDeviceGet(&card->handle, device->index), "to open", error)) {
        return false;
    }
    read_facts(card);
    if (!toolkit_find(&card->toolkit, device->generation, version, error)) {
        error_prepend(error, "%s (%s)", device->name, device->detail);
        return false;
    }
    snprintf(device->version, sizeof device->version, "driver for CUDA %d.%d, NVRTC %d.%d", version / 1000,
             version % 1000 / 10, card->toolkit.major, card->toolkit.minor);
    cuda_context context = NULL;
    if (!cuda_succeeded(card, card->api.cuDevicePrimaryCtxRetain(&context, card->handle), "to open", error)) {
        return false;
    }
    card->context = context;
    return cuda_succeeded(card, card->api.cuCtxSetCurrent(context), "to open", error);
}

void cuda_leave(struct cuda_card *card) {
    if (card->context) {
        card->api.cuCtxSetCurrent(NULL);
        card->api.cuDevicePrimaryCtxRelease_v2(card->handle);
    }
}

/* What is free is asked with a context there, so the context's own memory is already taken off. */
bool cuda_describe(struct device *device, bool *is_card, snug_error *error) {
    struct cuda_card card = {.device = *device};
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    bool ok = cuda_enter(&card, error) &&
              cuda_succeeded(&card, card.api.cuMemGetInfo_v2(&free_bytes, &total_bytes), "to open", error);
    card.device.own.free_bytes = (int64_t)free_bytes;
    cuda_leave(&card);
    *device = card.device;
    *is_card = true;
    return ok;
}
