/* The reference of preference tuning is the model that a run starts from. Its losses on each pair of answers are
 * computed once, before the first update, and kept in a file of the run. So no second model is in memory.
 *
 * The file has a place for each training example and then for each validation example. Only the places that the run
 * needs are filled. Each entry has a checksum of its own, so a torn or damaged one counts as missing. */
#pragma once

#include "os/file.h"

enum { REFERENCE_LOSSES = 2 };

/* A zeroed struct is closed. */
struct references {
    struct file file;
    uint64_t key;      /* a hash of the data and the starting weights */
    bool is_recording; /* the weights are the reference, so missing entries are written and not an error */
};

MUST_CHECK bool references_open(struct references *references, const char *path, int64_t count, uint64_t key,
                                snug_error *error);
void references_close(struct references *references);
MUST_CHECK bool references_find(const struct references *references, int64_t index, float *losses, bool *found,
                                snug_error *error);
/* Reads an entry into `losses`. While recording, a missing entry is written from `own`, the current weights' losses. */
MUST_CHECK bool references_get(const struct references *references, int64_t index, const float *own, float *losses,
                               snug_error *error);
