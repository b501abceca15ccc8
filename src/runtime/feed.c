/* Builds the input arrays of a micro-batch, and runs the program on them; see feed.h. */
#include "runtime/feed.h"

#include "base/example.h"
#include "base/memory.h"
#include "base/numbers.h"

#include <assert.h>

static const struct program *program_of(const struct feed *feed) {
    return &feed->executor->plan->program;
}

bool feed_open(struct feed *feed, struct executor *executor, snug_error *error) {
    *feed = (struct feed){.executor = executor};
    feed->results = memory_allocate(program_result_floats(program_of(feed)), sizeof(float), error);
    bool ok = feed->results != NULL;
    for (enum port port = 0; ok && port < PORT_RESULT; port++) {
        int64_t elements = port_elements(program_of(feed), port);
        feed->inputs[port] = elements > 0 ? memory_allocate(elements, sizeof(int32_t), error) : NULL;
        ok = elements == 0 || feed->inputs[port];
    }
    return ok;
}

void feed_close(struct feed *feed) {
    for (int port = 0; port < PORT_RESULT; port++) {
        memory_free(feed->inputs[port]);
    }
    memory_free(feed->results);
    *feed = (struct feed){0};
}

bool feed_is_long(const struct feed *feed, int64_t length) {
    return program_of(feed)->short_length > 0 && length > program_of(feed)->short_length;
}

bool feed_has_room(const struct feed *feed, enum segment_kind kind, int64_t tokens, int64_t source_tokens) {
    const int64_t *capacity = program_of(feed)->segments[kind].row_capacity;
    return feed->rows[ROWS_SEQUENCES] < capacity[ROWS_SEQUENCES] &&
           feed->rows[ROWS_TOKENS] + tokens <= capacity[ROWS_TOKENS] &&
           feed->rows[ROWS_SOURCE_TOKENS] + source_tokens <= capacity[ROWS_SOURCE_TOKENS];
}

/* Stores numbers in an input array, from index `at`. An input that no segment reads has no array, and is skipped. */
static void put(struct feed *feed, enum port port, int64_t at, const void *numbers, int64_t count) {
    if (feed->inputs[port] && count > 0) {
        memcpy(feed->inputs[port] + at, numbers, (size_t)count * sizeof(int32_t));
    }
}

static void put_one(struct feed *feed, enum port port, int64_t at, int64_t number) {
    put(feed, port, at, &(int32_t){(int32_t)number}, 1);
}

/* Stores one row of an attention table: which query rows attend to which key rows. */
static void put_span(struct feed *feed, enum port port, int64_t row, int64_t first_query, int64_t queries,
                     int64_t first_key, int64_t keys) {
    const int32_t span[] = {[SPAN_FIRST_QUERY] = (int32_t)first_query,
                            [SPAN_QUERIES] = (int32_t)queries,
                            [SPAN_FIRST_KEY] = (int32_t)first_key,
                            [SPAN_KEYS] = (int32_t)keys};
    put(feed, port, row * SPAN_COLUMNS, span, SPAN_COLUMNS);
}

/* Stores the example number and the position of `count` tokens, for position embeddings and dropout. */
static void put_places(struct feed *feed, enum port port, int64_t row, int64_t count, int64_t example,
                       int64_t first_position) {
    for (int64_t i = 0; i < count; i++) {
        const int32_t place[] = {[PLACE_EXAMPLE] = (int32_t)example, [PLACE_POSITION] = (int32_t)(first_position + i)};
        put(feed, port, (row + i) * PLACE_COLUMNS, place, PLACE_COLUMNS);
    }
}

/* Appends a decoder sequence, whose keys start at row `first_key`. Returns the row of its first token. */
static int64_t add_sequence(struct feed *feed, struct id_span tokens, int64_t example, int64_t first_key,
                            int64_t first_position) {
    int64_t row = feed->rows[ROWS_TOKENS];
    int64_t sequence = feed->rows[ROWS_SEQUENCES]++;
    feed->rows[ROWS_TOKENS] += tokens.count;
    put(feed, PORT_TOKENS, row, tokens.ids, tokens.count);
    put_places(feed, PORT_PLACES, row, tokens.count, example, first_position);
    bool is_long = feed_is_long(feed, feed->whole_length ? feed->whole_length : first_position + tokens.count);
    for (int64_t i = 0; feed->inputs[PORT_ROPE_ROWS] && i < tokens.count; i++) {
        put_one(feed, PORT_ROPE_ROWS, row + i, (is_long ? program_of(feed)->short_length : 0) + first_position + i);
    }
    put_span(feed, PORT_SPANS, sequence, row, tokens.count, first_key, first_position + tokens.count);
    return row;
}

/* Appends an encoder sequence. Returns the row of its first token. */
static int64_t add_source(struct feed *feed, struct id_span source, int64_t example) {
    int64_t row = feed->rows[ROWS_SOURCE_TOKENS];
    feed->rows[ROWS_SOURCE_TOKENS] += source.count;
    put(feed, PORT_SOURCE_TOKENS, row, source.ids, source.count);
    put_places(feed, PORT_SOURCE_PLACES, row, source.count, example, 0);
    put_span(feed, PORT_SOURCE_SPANS, feed->rows[ROWS_SOURCES]++, row, source.count, row, source.count);
    return row;
}

static void add_plain(struct feed *feed, struct id_span source, struct id_span sequence, int64_t example) {
    int64_t count = sequence.count - 1;
    int64_t row = add_sequence(feed, (struct id_span){sequence.ids, count}, example, feed->rows[ROWS_TOKENS], 0);
    put(feed, PORT_TARGETS, feed->rows[ROWS_SCORED], sequence.ids + 1, count);
    for (int64_t i = 0; i < count; i++) {
        put_one(feed, PORT_SCORED, feed->rows[ROWS_SCORED]++, row + i);
    }
    if (source.count > 0) {
        int64_t first_key = add_source(feed, source, example);
        put_span(feed, PORT_CROSS_SPANS, feed->rows[ROWS_SOURCES] - 1, row, count, first_key, source.count);
    }
}

static void add_marked(struct feed *feed, struct id_span marked, int64_t example) {
    int64_t row =
        add_sequence(feed, (struct id_span){marked.ids, marked.count - 1}, example, feed->rows[ROWS_TOKENS], 0);
    for (int64_t i = 0; i + 1 < marked.count; i++) {
        put_one(feed, PORT_TOKENS, row + i, marked.ids[i] >> MARK_BITS);
        if (marked.ids[i + 1] & MARK_SCORED) {
            put_one(feed, PORT_TARGETS, feed->rows[ROWS_SCORED], marked.ids[i + 1] >> MARK_BITS);
            put_one(feed, PORT_SCORED, feed->rows[ROWS_SCORED]++, row + i);
        }
    }
}

static void add_whole(struct feed *feed, const struct example *example, int64_t number) {
    const int64_t sequence = feed->rows[ROWS_SEQUENCES];
    const int64_t row = add_sequence(feed, example->sequence, number, feed->rows[ROWS_TOKENS], 0);
    put_places(feed, PORT_SEQUENCE_PLACES, sequence, 1, number, 0);
    put_one(feed, PORT_LAST, sequence, row + example->sequence.count - 1);
    put(feed, PORT_WANTED, sequence * example->wanted.count, example->wanted.numbers, example->wanted.count);
    for (int64_t i = 0; i < example->sequence.count; i++) {
        put_one(feed, PORT_TYPES, row + i, example->second_text > 0 && i >= example->second_text);
        if (i < example->answers.count && example->answers.ids[i] != NO_ANSWER) {
            put_one(feed, PORT_TARGETS, feed->rows[ROWS_SCORED], example->answers.ids[i]);
            put_one(feed, PORT_SCORED, feed->rows[ROWS_SCORED]++, row + i);
        }
    }
}

void feed_add_example(struct feed *feed, const struct example *example, int64_t number) {
    const int64_t first_target = feed->rows[ROWS_SCORED];
    if (example->is_whole) {
        add_whole(feed, example, number);
    } else if (example->is_marked) {
        add_marked(feed, example->sequence, number);
    } else {
        add_plain(feed, example->source, example->sequence, number);
    }
    for (int64_t i = first_target; feed->inputs[PORT_TARGET_WEIGHTS] && i < feed->rows[ROWS_SCORED]; i++) {
        put(feed, PORT_TARGET_WEIGHTS, i, &example->weight, 1);
    }
}

void feed_add_continuation(struct feed *feed, const int32_t *tokens, int64_t count, int64_t cached) {
    int64_t row = add_sequence(feed, (struct id_span){tokens, count}, 0, 0, cached);
    put_one(feed, PORT_LAST, feed->rows[ROWS_SEQUENCES] - 1, row + count - 1);
    for (int64_t i = 0; i < count; i++) {
        put_one(feed, PORT_SLOTS, row + i, cached + i);
    }
    if (feed->rows[ROWS_SOURCES] > 0) {
        feed->inputs[PORT_CROSS_SPANS][(feed->rows[ROWS_SOURCES] - 1) * SPAN_COLUMNS + SPAN_QUERIES] += (int32_t)count;
    }
}

void feed_add_source(struct feed *feed, struct id_span source) {
    for (int64_t row = add_source(feed, source, 0); row < feed->rows[ROWS_SOURCE_TOKENS]; row++) {
        put_one(feed, PORT_SOURCE_SLOTS, row, row);
    }
}

void feed_select_source(struct feed *feed, int64_t first_row, int64_t count) {
    put_span(feed, PORT_CROSS_SPANS, feed->rows[ROWS_SOURCES]++, feed->rows[ROWS_TOKENS], 0, first_row, count);
}

void feed_add_hypothesis(struct feed *feed, struct id_span tokens, const int32_t *cache_rows, int64_t length) {
    int table = executor_port(feed->executor, SEGMENT_DECODE, PORT_KEY_ROWS);
    put(feed, PORT_KEY_ROWS, feed->rows[ROWS_SEQUENCES] * program_of(feed)->values[table].columns, cache_rows, length);
    feed_add_continuation(feed, tokens.ids, tokens.count, length - tokens.count);
    put(feed, PORT_SLOTS, feed->rows[ROWS_TOKENS] - tokens.count, cache_rows + length - tokens.count, tokens.count);
}

void feed_send(struct feed *feed, enum segment_kind kind, struct run_state *state) {
    memcpy(state->rows, feed->rows, sizeof feed->rows);
    memcpy(feed->executor->group_rows[state->micro_batch + state->slot], feed->rows, sizeof feed->rows);
    memset(feed->rows, 0, sizeof feed->rows);
    feed->whole_length = 0;
    for (enum rows_kind rows = 0; rows < ROWS_KIND_COUNT; rows++) {
        assert(state->rows[rows] <= program_of(feed)->segments[kind].row_capacity[rows]);
    }
    for (enum port port = 0; port < PORT_RESULT; port++) {
        int id = executor_port(feed->executor, kind, port);
        const struct value *value = &program_of(feed)->values[id];
        if (id) {
            value_write(&feed->executor->values, id, micro_batch_offset(value, state), feed->inputs[port],
                        state->rows[value->rows_kind] * value->columns * type_bytes(TYPE_I32));
        }
    }
}

void feed_run(struct feed *feed, enum segment_kind kind, struct run_state *state) {
    feed_send(feed, kind, state);
    executor_run(feed->executor, kind, state);
}

/* The 1F1B schedule of a pipeline stage: runs the new micro-batch forward. Then, if the stage has its maximum (`depth`)
 * of micro-batches in flight, runs the oldest backward. After the update's last micro-batch, all that remain run
 * backward. */
static bool train_pipelined(struct feed *feed, struct run_state *state, bool has_more) {
    struct executor *executor = feed->executor;
    int depth = program_of(feed)->segments[SEGMENT_TRAIN].depth;
    state->slot = (int)(feed->forward_count % depth);
    state->is_repeat = feed->forward_count++ > 0;
    state->has_more = has_more;
    feed_send(feed, SEGMENT_TRAIN, state);
    bool is_whole = executor_run(executor, SEGMENT_TRAIN, state);
    while (is_whole && feed->forward_count - feed->backward_count > (has_more ? depth - 1 : 0)) {
        state->slot = (int)(feed->backward_count % depth);
        state->is_repeat = feed->backward_count++ > 0;
        state->has_more = has_more || feed->backward_count < feed->forward_count;
        memcpy(state->rows, executor->group_rows[state->slot], sizeof state->rows);
        is_whole = executor_run(executor, SEGMENT_BACKWARD, state);
    }
    if (!has_more) {
        feed->forward_count = feed->backward_count = 0;
    }
    return is_whole;
}

bool feed_train(struct feed *feed, struct run_state *state, bool has_more) {
    if (program_of(feed)->segments[SEGMENT_TRAIN].depth > 0) {
        return train_pipelined(feed, state, has_more);
    }
    feed_send(feed, SEGMENT_TRAIN, state);
    if (has_more && state->micro_batch + 1 < program_of(feed)->segments[SEGMENT_TRAIN].group) {
        state->micro_batch++;
        return true;
    }
    state->has_more = has_more;
    bool is_whole = executor_run(feed->executor, SEGMENT_TRAIN, state);
    state->micro_batch = 0;
    state->is_repeat = true;
    return is_whole;
}

struct gradient_totals feed_read_totals(struct feed *feed) {
    enum { PIECE = 1024 };
    int squares = executor_port(feed->executor, SEGMENT_TRAIN, PORT_SQUARES);
    int loss = executor_port(feed->executor, SEGMENT_TRAIN, PORT_LOSS);
    int64_t count = program_of(feed)->values[squares].columns;
    struct gradient_totals totals = {0};
    for (int64_t first = 0; first < count; first += PIECE) {
        float piece[PIECE];
        value_read(&feed->executor->values, squares, first * FLOAT_BYTES, piece,
                   min64(PIECE, count - first) * FLOAT_BYTES);
        for (int64_t i = 0; i < min64(PIECE, count - first); i++) {
            totals.squared_norm += piece[i];
        }
    }
    if (loss) {
        value_read(&feed->executor->values, loss, 0, &totals.loss, sizeof totals.loss);
    }
    return totals;
}

int64_t feed_run_forward(struct feed *feed, enum segment_kind kind, struct run_state *state) {
    const int id = executor_port(feed->executor, kind, PORT_RESULT);
    const struct value *result = &program_of(feed)->values[id];
    feed_run(feed, kind, state);
    const int64_t rows = state->rows[result->rows_kind];
    value_read(&feed->executor->values, id, 0, feed->results, rows * result->columns * FLOAT_BYTES);
    return rows;
}

double feed_run_loss(struct feed *feed, enum segment_kind kind, struct run_state *state) {
    const int64_t count = feed_run_forward(feed, kind, state);
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += feed->results[i];
    }
    return sum;
}
