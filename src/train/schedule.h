/* The learning rate's course over a run. */
#pragma once

#include <stdint.h>

/* In the order of the words of --schedule. */
enum schedule { SCHEDULE_TRAPEZOID, SCHEDULE_LINEAR, SCHEDULE_COSINE, SCHEDULE_CONSTANT, SCHEDULE_NOAM };

/* The share of the highest rate for update `step`, which counts from 1 to `total`. Neither end is wasted on zero. */
double schedule_factor(enum schedule schedule, int64_t step, int64_t warmup, int64_t total);
