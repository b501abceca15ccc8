/* Fills a run's file of references (tasks/references.h) for the examples that the rest of the run will use. */
#pragma once

#include "train/validation.h"

struct reference_pass {
    struct validator *validator; /* with the store and the objective */
    const struct batching *batching;
    int64_t first_example;
    int64_t updates; /* that are left; negative if that is not known */
};

MUST_CHECK bool reference_pass_is_needed(const struct reference_pass *pass, bool *is_needed, snug_error *error);
/* The engine must have the weights that the run started from. */
MUST_CHECK bool reference_pass_run(const struct reference_pass *pass, snug_error *error);
