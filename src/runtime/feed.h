/* The feed collates a micro-batch: it packs sequences end to end in host arrays, without padding, copies them to a
 * segment's inputs, and runs the segment. A segment is a range of ops, such as training or decoding, and its inputs and
 * outputs are called ports (compiler/ir/program.h). */
#pragma once

#include "base/example.h"
#include "runtime/executor.h"

/* The arrays are sized for the plan's largest micro-batch. A zero-initialized feed is closed. */
struct feed {
    struct executor *executor;
    int32_t *inputs[PORT_RESULT]; /* by port; NULL for an input that the program lacks */
    float *results; /* the loss of each target token, or a pooled model's outputs, from the last feed_run_forward */
    int64_t rows[ROWS_KIND_COUNT]; /* the counts of tokens, sequences and so on, added since the last feed_send */
    /* When decoding: the length by which LongRoPE judges the sequences that are added until the next feed_send.
     * 0 for each one's own. */
    int64_t whole_length;
    int64_t forward_count;  /* in a pipeline: the micro-batches of this update that have run forward */
    int64_t backward_count; /* of those, the ones that have run backward too */
};

MUST_CHECK bool feed_open(struct feed *feed, struct executor *executor, snug_error *error);
void feed_close(struct feed *feed);

/* Whether LongRoPE gives a sequence of this length its other frequencies, for all of its tokens. */
bool feed_is_long(const struct feed *feed, int64_t length);
/* Whether the segment's micro-batch has room for one more sequence of `tokens`, with a source of `source_tokens`. */
bool feed_has_room(const struct feed *feed, enum segment_kind kind, int64_t tokens, int64_t source_tokens);

/* `number` is the example's index in the update, which its dropout mask depends on. An example with a loss mask needs a
 * plan that was made with `masks_loss`. */
void feed_add_example(struct feed *feed, const struct example *example, int64_t number);
/* For decoding: adds tokens that follow the `cached` tokens in the KV cache. They attend to the source of the last
 * feed_select_source, if any. Decoding must keep to the kv_cache_limits of compiler/ir/attention.h. */
void feed_add_continuation(struct feed *feed, const int32_t *tokens, int64_t count, int64_t cached);

/* For beam search: adds a source for the encoder. A search first runs its sources alone, and their keys and values stay
 * in the cache end to end, from row 0. */
void feed_add_source(struct feed *feed, struct id_span source);
/* For a step of beam search: selects the source, by its rows in the cache, that the next hypotheses attend to. */
void feed_select_source(struct feed *feed, int64_t first_row, int64_t count);
/* Adds a hypothesis's new `tokens`. `cache_rows` has the KV cache row of each of its `length` tokens, the new ones
 * last. */
void feed_add_hypothesis(struct feed *feed, struct id_span tokens, const int32_t *cache_rows, int64_t length);

/* Copies what was added to a segment's inputs, sets the row counts of `state`, and empties the feed. */
void feed_send(struct feed *feed, enum segment_kind kind, struct run_state *state);
/* Calls feed_send and runs the segment. */
void feed_run(struct feed *feed, enum segment_kind kind, struct run_state *state);
/* Like feed_run, and waits for the device to fill `results`. Returns the number of their rows. */
int64_t feed_run_forward(struct feed *feed, enum segment_kind kind, struct run_state *state);
/* Like feed_run_forward, for a segment that ends in a loss. Returns the sum of the losses. */
double feed_run_loss(struct feed *feed, enum segment_kind kind, struct run_state *state);

/* Sends a training micro-batch, and runs forward and backward. If the plan runs micro-batches in groups (executor.h),
 * they run only once the group is complete. `has_more` is false for the update's last micro-batch. Returns false if the
 * executor's `after_op` hook stopped it. */
bool feed_train(struct feed *feed, struct run_state *state, bool has_more);

struct gradient_totals {
    double loss;
    double squared_norm;
};

/* After an update's last micro-batch: waits for the device, and reads the summed loss and the gradient's squared
 * norm. */
struct gradient_totals feed_read_totals(struct feed *feed);
