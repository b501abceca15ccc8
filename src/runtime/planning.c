/* The planning functions of devices.h: they choose the precision, and search for a plan within the user's resources. */
#include "base/observer.h"
#include "os/folder.h"
#include "runtime/devices.h"

/* Mixed precision is chosen only if 16-bit products are this much faster; below that, the conversions cost what is
 * gained. */
static const double MIN_HALF_GAIN = 1.3;

static bool chooses_int8(const struct device *device, const struct resource_spec *resources, enum int8_rule rule) {
    return resources->chooses_precision && !device->is_int8_untimed && device_gains_by_int8(device) &&
           rule >= (device->has_fine_int8 ? INT8_IF_FINE : INT8_ALWAYS);
}

/* Resolves the precision of matrix products. Fails if the device lacks that type, and warns if the type gains no
 * speed. */
static bool choose_precision(const struct device *device, const struct resource_spec *resources,
                             const snug_observer *observer, enum value_type *precision, snug_error *error) {
    bool half_is_faster = device->typical_rates.half_flops > MIN_HALF_GAIN * device->typical_rates.flops;
    *precision = resources->precision;
    if (resources->chooses_precision && half_is_faster) {
        *precision = device->has_bf16 ? TYPE_BF16 : TYPE_F16;
    } else if (chooses_int8(device, resources, resources->int8_rule)) {
        *precision = TYPE_INT8;
    }
    if (resources->ignores_int8) {
        report(observer, SNUG_EVENT_WARNING,
               "--precision int8 is for training, scoring and translating, so this runs in fp32. To save memory, give "
               "--quantize int8.");
    }
    if (!device_has_type(device, *precision)) {
        return FAIL(error, SNUG_INVALID,
                    "%s (%s) has no bf16, which needs a card of the RTX 30 series or later. Give --precision %s.",
                    device->name, device->detail, half_is_faster ? "fp16" : "fp32");
    }
    if (type_is_half(*precision) && resources->purpose == PLAN_DECODE) {
        report(observer, SNUG_EVENT_WARNING, "decoding is never in 16 bits. To save memory, give --quantize.");
    } else if (type_is_half(*precision) && !half_is_faster &&
               !(*precision == TYPE_BF16 && device_multiplies_bf16(device))) {
        report(observer, SNUG_EVENT_WARNING, "%s saves memory but no time on %s, which %s.", precision_name(*precision),
               device->name,
               device->generation > 0 ? "has no tensor cores, and would have to add in fp16 to be faster"
                                      : "does its arithmetic in fp32 all the same");
    }
    return true;
}

static void warn_of_slow_int8(const struct run_plan *run_plan, const snug_observer *observer) {
    for (int i = 0; run_plan->request.precision == TYPE_INT8 && i < run_plan_device_count(run_plan); i++) {
        const struct device *device = run_plan_device(run_plan, i);
        if (!device_gains_by_int8(device)) {
            report(observer, SNUG_EVENT_WARNING,
                   "int8 is slower than fp32 on %s (%s), where snug has no instructions for it.", device->name,
                   device->detail);
        }
    }
}

int64_t forced_sequences(const struct resource_spec *resources, int64_t context) {
    return resources->micro_batch_tokens ? max64(1, resources->micro_batch_tokens / context) : 0;
}

bool plan_within(struct run_plan *run_plan, const struct resource_spec *resources, const snug_observer *observer,
                 snug_error *error) {
    run_plan->request.forced_sequences = forced_sequences(resources, run_plan->request.context);
    run_plan->request.frozen = resources->frozen_type;
    run_plan->request.recompute = resources->recompute;
    run_plan->request.forbids_offload = resources->forbids_offload;
    run_plan->parallel_rule = resources->parallel;
    struct device together = run_plan->cluster.count > 0 ? cluster_as_one(&run_plan->cluster) : run_plan->device;
    run_plan->lora_switches_int8 = chooses_int8(&together, resources, resources->int8_rule) !=
                                   chooses_int8(&together, resources, resources->lora_int8_rule);
    if (!choose_precision(&together, resources, observer, &run_plan->request.precision, error) ||
        !run_plan_search(run_plan, error)) {
        return false;
    }
    warn_of_slow_int8(run_plan, observer);
    if (resources->precision == TYPE_INT8 && run_plan->request.precision != TYPE_INT8) {
        report(observer, SNUG_EVENT_WARNING,
               "this model runs in fp32, since int8 is for matrices of at least %d rows and columns.", MIN_INT8_SIDE);
    }
    const char *folder = run_plan->device.spill_folder;
    if (run_plan->plan.fits && run_plan->plan.placement.bytes[TIER_DISK] > 0 && folder_is_in_memory(folder)) {
        report(
            observer, SNUG_EVENT_WARNING,
            "%s is in memory itself, so what is offloaded to it saves none. Name a folder on a disk with --spill-dir.",
            folder);
    }
    return true;
}
