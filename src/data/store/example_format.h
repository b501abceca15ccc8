/* How the records of one task become examples in a token store (store.h), and come out of it again. Each task
 * (tasks/task.h) supplies an example_format. The store does the rest: the train/validation split, the tokenizing
 * threads, the shards, shuffling and prefetching. */
#pragma once

#include "data/store/batches.h"
#include "data/store/record_encoder.h"

struct example_format {
    bool is_indexed;  /* the examples are listed in an index. Otherwise the stream is cut into windows */
    bool has_sources; /* an example has an input for an encoder */
    bool is_marked;   /* the stored ids carry a loss mask: see base/example.h */
    /* If the examples are bundles (bundle.h): what the store calls their kind, and how they are made. Else NULL. */
    const char *bundle_kind;
    bundle_maker *make_bundle;
    bool has_labels;
    /* The error message if no record fits the context. NULL if records are never too long. */
    struct path (*explain_too_long)(int64_t context);
    /* Passes the texts of a record to the tokenizing threads, for the training or the validation subset. */
    bool (*encode)(struct record_encoder *encoder, enum subset subset, const struct document_piece *record,
                   snug_error *error);
    /* Writes the ids that come back from those threads. */
    fragment_appender *append;
    /* Makes an example of the ids of one index entry. NULL without an index. */
    example_unpacker *unpack;
};
