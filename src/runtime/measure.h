/* Short benchmarks of this machine, for predicting a run's speed. Results are cached for an hour. The speed of a shared
 * machine drifts, so the cache holds a mean, to which each of the hour's first few commands adds a sample.
 *
 * A measurement that fails leaves the rates unchanged: the fault will show when the run starts. SNUG_MEASURE=0 turns
 * measuring off. */
#pragma once

#include "compiler/planner/device.h"

/* Sets a device's rates from measurements: matrix products, memory bandwidth and, for a GPU, the link to the host. */
void measure_device(struct device *device);
/* The speed in bytes per second of the disk that `folder` is on or will be on; 0 if unknown. No file is left behind. */
double measure_disk(const char *folder);
/* False if SNUG_MEASURE is 0. */
bool may_measure(void);
