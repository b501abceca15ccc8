/* Stratifies the validation split, so that each label has its share of the held-out records.
 *
 * A record has a draw: its random number, divided by the share to hold out. Without strata, the records with a draw
 * below 1 are held out. Here each label gets a threshold of its own, below which it has exactly its share of draws.
 * Repeats of a text have the same draw, so they stay together. */
#pragma once

#include "data/store/spool.h"

struct stratum {
    int64_t records;
    double wanted; /* the records to hold out */
    double low;    /* the threshold lies from `low` to `high`, and is `low` in the end */
    double high;
    int64_t below;
};

/* With a `count` of 0, every threshold is 1. */
struct strata {
    struct stratum *items;
    int32_t count;
    struct spool candidates;
};

/* Call strata_close whether or not this succeeds. */
MUST_CHECK bool strata_open(struct strata *strata, int32_t count, struct spool_set *spools, snug_error *error);
void strata_close(struct strata *strata);

/* The steps, in order: count each training record, set the goals, offer each record's draw, and solve. A `stratum` is
 * negative for a record that has none. */
void strata_count(struct strata *strata, int32_t stratum, double share);
void strata_set_goals(struct strata *strata, uint64_t key);
void strata_offer(struct strata *strata, int32_t stratum, double draw);
void strata_solve(struct strata *strata);

static inline double strata_threshold(const struct strata *strata, int32_t stratum) {
    return stratum >= 0 && stratum < strata->count ? strata->items[stratum].low : 1;
}
