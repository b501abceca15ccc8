/* Computes a model's mean loss over any number of examples, for validation and for snug eval. It packs the examples
 * into micro-batches, and runs only the forward pass. */
#pragma once

#include "base/example.h"
#include "data/store/store.h"
#include "runtime/feed.h"

/* A zeroed scorer is closed. */
struct scorer {
    struct feed *feed;
    int64_t context;
    int32_t *window; /* [context + 1]: where ids are gathered into an example */
    int64_t filled;  /* the number of ids that scorer_add_text has put in `window` */
    /* The sum of the per-token losses so far, the sum of their squares, and their number. */
    double loss_sum;
    double square_sum;
    int64_t tokens;
    struct objective *objective; /* the caller may set it, for a task that rewrites its windows */
    uint64_t windows;            /* so far */
};

/* Call scorer_close whether or not this succeeds. */
MUST_CHECK bool scorer_open(struct scorer *scorer, struct feed *feed, int64_t context, snug_error *error);
void scorer_close(struct scorer *scorer);

/* The host memory that a scorer takes. */
static inline int64_t scorer_bytes(int64_t context) {
    return (context + 1) * (int64_t)sizeof(int32_t);
}

/* Adds an example that fits the context. */
void scorer_add(struct scorer *scorer, const struct example *example);
/* Adds the next ids of a stream of text. The stream is cut into windows of the context that do not overlap, so every
 * token but the first is predicted once, from the tokens before it in its window. */
void scorer_add_text(struct scorer *scorer, const int32_t *ids, int64_t count);
/* Runs the last, partly filled micro-batch. `loss` gets the mean over all tokens, which is NaN if there were none. */
MUST_CHECK bool scorer_finish(struct scorer *scorer, double *loss, snug_error *error);
/* The standard error of the mean loss. */
double scorer_standard_error(const struct scorer *scorer);

enum { VALIDATION_PIECE = 256 };

/* Reads the validation ids of a token store, VALIDATION_PIECE at a time. */
struct validation_stream {
    const struct store *store;
    const snug_observer *observer;
    int64_t first;   /* where the corpus that is validated on starts */
    int64_t tokens;  /* how many it has */
    bool has_failed; /* the store could not be read, as opposed to a stop by the observer */
    int32_t ids[VALIDATION_PIECE];
};

/* Fills `ids` from position `first` of the corpus on. Fails with SNUG_STOPPED if the observer asks to stop. */
MUST_CHECK bool validation_stream_read(struct validation_stream *stream, int64_t first, snug_error *error);
