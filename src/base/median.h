/* The median, which sums up timings without heeding the odd slow one. */
#pragma once

#include <stdint.h>

/* Sorts the numbers, and returns the middle one, or the higher of the two there. */
double sorted_median(double *numbers, int64_t count);
