/* Finds which of the GEMM library's fusions are worth using on a card, by timing a run's own products with and without
 * them. The choice changes rounding, so a checkpoint records it. */
#pragma once

#include "compiler/planner/plan.h"

struct fusion_choice {
    int64_t card;   /* a checksum of the card's description; 0 for the CPU */
    int64_t unused; /* bits of enum fusion */
};

/* Sets the device's `unused_fusions`, from the cache if the same products have been timed on it before. */
MUST_CHECK bool fusions_choose(struct device *device, const struct program *program, const snug_observer *observer,
                               snug_error *error);
struct fusion_choice fusions_chosen(const struct device *device);
/* Takes over an earlier choice, if that was made for the same kind of card. */
void fusions_restore(struct device *device, struct fusion_choice choice);
