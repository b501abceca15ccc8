/* The data loader. It prefetches examples from a token store on its own thread. It reads them in groups of a fixed
 * size, and keeps up to LOADER_DEPTH groups in memory. */
#pragma once

#include "base/example.h"
#include "data/store/batches.h"
#include "data/store/bundle.h"
#include "data/store/store.h"

enum { LOADER_DEPTH = 4, PAIRS_PER_GROUP = 64 };

struct loader;

/* Creates a loader that starts at example number `first_example`, and reads `group` examples at a time. */
MUST_CHECK struct loader *loader_create(const struct store *store, const struct batching *batching, int64_t group,
                                        int64_t first_example, snug_error *error);
/* Returns the next example without using it up, or NULL on failure. The example is valid until the first call after
 * loader_advance. */
MUST_CHECK const struct example *loader_peek(struct loader *loader, snug_error *error);
void loader_advance(struct loader *loader);
/* Continues from the example with this number, as when an update is done again. */
void loader_seek(struct loader *loader, int64_t example);
void loader_free(struct loader *loader);

/* The room that an example needs. */
enum example_size { SIZE_OF_WINDOW, SIZE_OF_PAIR, SIZE_OF_BUNDLE };

static inline int64_t loader_ids_per_example(int64_t context, enum example_size size) {
    return size == SIZE_OF_BUNDLE ? bundle_capacity(context) : (size == SIZE_OF_PAIR ? 2 : 1) * context + 1;
}

/* The loader's memory for each example of a group. */
static inline int64_t loader_bytes_per_example(int64_t context, enum example_size size) {
    return LOADER_DEPTH *
           (loader_ids_per_example(context, size) * (int64_t)sizeof(int32_t) + 2 * (int64_t)sizeof(struct example));
}
