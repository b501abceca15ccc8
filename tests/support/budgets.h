/* Whole runs under budgets. */
#pragma once

#include "support/pairs.h"

/* A run's plan, and the process that made it. */
struct budgeted {
    json_t *plan;
    struct process process;
};

/* For so many seeds, trains a random shape with ample memory and then, in two commands, under a random budget. The
 * losses must agree, and the bytes too if the order of summation does. `check_memory` gets each of the later runs. */
void check_budgets(const char *device, int seeds, void (*check_memory)(struct budgeted run));

json_t *plan_json(int status, const char *options);
int64_t device_figure(const json_t *plan, const char *key);
