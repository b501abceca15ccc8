/* A run's next update, and what becomes of one that is not finite. */
#pragma once

#include "train/run.h"

/* Makes update record.step + 1, and counts it in the record. One that is not finite is skipped with a warning, and a
 * few of those in a row are a failure. */
MUST_CHECK bool run_step(struct run *run, double learning_rate, struct update_result *result, snug_error *error);
