/* Builds a token store in two passes over the data. The first pass finds broken records before any costly work, takes
 * the hashes that decide the validation split, and samples text to learn a vocabulary from. The second tokenizes. */
#pragma once

#include "data/readers/fingerprint.h"
#include "data/store/draft.h"
#include "data/store/example_recipe.h"
#include "data/store/labels.h"

struct preparation {
    json_t *recipe; /* everything that the store's content depends on */
    const struct corpus *corpora;
    int corpus_count;
    const snug_observer *observer;
    struct example_recipe examples;
    int dropped_flaws; /* a mask of the flaws (cleaning.h) for which a pair is not trained on */
    enum label_type label_type;
    int64_t seed;
    int threads;
};

/* Builds the store, and replaces what is at `path` once it is complete. An interrupted build is resumed. */
MUST_CHECK bool store_build(const char *path, const struct preparation *preparation, snug_error *error);

/* The peak memory of building a store on one thread. */
int64_t store_building_bytes(const struct example_recipe *recipe);
