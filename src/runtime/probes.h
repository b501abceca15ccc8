/* The micro-benchmarks behind measure.h. Each runs a real op. A rate is the work that the cost model counts for the op,
 * divided by its time. */
#pragma once

#include "compiler/planner/device.h"

/* Rates per second. */
struct timings {
    double flops;      /* of fp32 matrix products */
    double half_flops; /* of 16-bit matrix products */
    double bytes;      /* of the device's memory, or of the disk */
    double host_bytes; /* between the host and a GPU */
    bool is_disturbed; /* other processes competed for the cores, so the rates may be too low */
};

typedef bool prober(const void *subject, struct timings *timings, snug_error *error);

/* The subject of probe_device is a struct device, and that of probe_disk is the path of an existing folder. */
prober probe_device, probe_disk;

/* Times each of `count` matrix products of a program by itself, for a full micro-batch. */
MUST_CHECK bool probe_products(const struct device *device, const struct program *program, const struct op *const *ops,
                               int count, double *seconds, snug_error *error);
