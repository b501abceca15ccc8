/* Sums the loss of examples in micro-batches, and reads validation ids from a token store. */
#include "tasks/scorer.h"

#include "base/memory.h"
#include "base/observer.h"
#include "base/random.h"
#include "tasks/task.h"

bool scorer_open(struct scorer *scorer, struct feed *feed, int64_t context, snug_error *error) {
    *scorer = (struct scorer){feed, context, memory_allocate(scorer_bytes(context), 1, error)};
    return scorer->window != NULL;
}

void scorer_close(struct scorer *scorer) {
    memory_free(scorer->window);
    *scorer = (struct scorer){0};
}

static void run_micro_batch(struct scorer *scorer) {
    int64_t count = scorer->feed->rows[ROWS_SCORED];
    scorer->tokens += count;
    scorer->loss_sum += feed_run_loss(scorer->feed, SEGMENT_EVALUATE, &(struct run_state){0});
    for (int64_t i = 0; i < count; i++) {
        scorer->square_sum += (double)scorer->feed->results[i] * scorer->feed->results[i];
    }
}

void scorer_add(struct scorer *scorer, const struct example *example) {
    if (!feed_has_room(scorer->feed, SEGMENT_EVALUATE, example_inputs(example), example->source.count)) {
        run_micro_batch(scorer);
    }
    feed_add_example(scorer->feed, example, 0);
}

/* The last id of a window is also the first input of the next. */
static void close_window(struct scorer *scorer) {
    struct example example = {.sequence = {scorer->window, scorer->filled}};
    if (scorer->objective && scorer->objective->task->rewrite) {
        /* The seed is fixed, so that all runs and validations are scored on the same examples. */
        scorer->objective->task->rewrite(scorer->objective, &example, random_key(0, RANDOM_MASKING, scorer->windows++));
    }
    scorer_add(scorer, &example);
    scorer->window[0] = scorer->window[scorer->filled - 1];
    scorer->filled = 1;
}

void scorer_add_text(struct scorer *scorer, const int32_t *ids, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        scorer->window[scorer->filled++] = ids[i];
        if (scorer->filled > scorer->context) {
            close_window(scorer);
        }
    }
}

bool scorer_finish(struct scorer *scorer, double *loss, snug_error *error) {
    if (scorer->filled > 1) {
        close_window(scorer);
    }
    if (scorer->feed->rows[ROWS_SEQUENCES] > 0) {
        run_micro_batch(scorer);
    }
    *loss = scorer->loss_sum / (double)scorer->tokens;
    return value_store_check(&scorer->feed->executor->values, error);
}

double scorer_standard_error(const struct scorer *scorer) {
    double count = (double)scorer->tokens;
    double deviations = scorer->square_sum - scorer->loss_sum * scorer->loss_sum / count;
    return count > 1 ? sqrt(fmax(deviations, 0) / (count - 1) / count) : 0;
}

bool validation_stream_read(struct validation_stream *stream, int64_t first, snug_error *error) {
    stream->has_failed =
        !store_read(stream->store, SUBSET_VALID, stream->first + first, VALIDATION_PIECE, stream->ids, error);
    return !stream->has_failed && may_continue(stream->observer, error);
}
