/* Finds each label's threshold by bisection over the draws on the disk, in memory that only the labels take. */
#include "data/store/strata.h"

#include "base/memory.h"
#include "base/random.h"

#include <math.h>

enum {
    BISECTIONS = 24,
    MIN_VALIDATED_RECORDS = 8, /* a label with this many has one held out, however small the share */
    MAX_EXACT_RECORDS = 2000,  /* chance holds out a larger number within a few percent */
};

struct candidate {
    double draw;
    int64_t stratum;
};

bool strata_open(struct strata *strata, int32_t count, struct spool_set *spools, snug_error *error) {
    *strata = (struct strata){memory_allocate(count, sizeof *strata->items, error), count, {.spools = spools}};
    return strata->items != NULL;
}

void strata_close(struct strata *strata) {
    memory_free(strata->items);
    spool_close(&strata->candidates);
}

void strata_count(struct strata *strata, int32_t stratum, double share) {
    if (stratum >= 0) {
        strata->items[stratum].records++;
        strata->items[stratum].wanted += share;
    }
}

/* A share is rounded at random, so that rare labels together get theirs too. One record always stays for training. */
void strata_set_goals(struct strata *strata, uint64_t key) {
    for (int32_t i = 0; i < strata->count; i++) {
        struct stratum *stratum = &strata->items[i];
        const double expected = stratum->wanted;
        const bool is_large = expected > MAX_EXACT_RECORDS;
        const double rounded = floor(expected + random_uniform(random_at(key, (uint64_t)i)));
        const double least = expected > 0 && stratum->records >= MIN_VALIDATED_RECORDS;
        stratum->wanted = fmin(fmax(rounded, least), (double)stratum->records - 1);
        stratum->low = is_large;
        stratum->high = is_large ? 1 : stratum->wanted > 0 ? (expected + 5 * sqrt(expected) + 10) / expected : 0;
    }
}

void strata_offer(struct strata *strata, int32_t stratum, double draw) {
    if (stratum >= 0 && draw >= strata->items[stratum].low && draw < strata->items[stratum].high) {
        spool_put(&strata->candidates, &(struct candidate){draw, stratum}, sizeof(struct candidate));
    }
}

static double middle_of(const struct stratum *stratum) {
    return (stratum->low + stratum->high) / 2;
}

void strata_solve(struct strata *strata) {
    for (int pass = 0; pass < BISECTIONS; pass++) {
        spool_rewind(&strata->candidates);
        for (struct candidate each; spool_get(&strata->candidates, &each, sizeof each);) {
            strata->items[each.stratum].below += each.draw < middle_of(&strata->items[each.stratum]);
        }
        for (struct stratum *stratum = strata->items; stratum < strata->items + strata->count; stratum++) {
            *((double)stratum->below <= stratum->wanted ? &stratum->low : &stratum->high) = middle_of(stratum);
            stratum->below = 0;
        }
    }
}
