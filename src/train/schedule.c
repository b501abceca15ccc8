#include "train/schedule.h"

#include "base/numbers.h"

#include <math.h>

static const double TRAPEZOID_LEVEL_SHARE = 0.4;

double schedule_factor(enum schedule schedule, int64_t step, int64_t warmup, int64_t total) {
    if (step <= warmup) {
        return (double)step / (double)warmup;
    }
    double done = (double)(step - 1 - warmup) / (double)(total - warmup);
    switch (schedule) {
    case SCHEDULE_TRAPEZOID:
        return fmin(1, (1 - done) / (1 - TRAPEZOID_LEVEL_SHARE));
    case SCHEDULE_LINEAR:
        return 1 - done;
    case SCHEDULE_COSINE:
        return (1 + cos(M_PI * done)) / 2;
    case SCHEDULE_NOAM:
        return sqrt((double)max64(warmup, 1) / (double)step);
    case SCHEDULE_CONSTANT:
        break;
    }
    return 1;
}
