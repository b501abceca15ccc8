/* Reads and writes weights of any stored type a piece at a time, and gives them their initial values. */
#include "compiler/ir/value_store.h"

#include "base/checksum.h"
#include "base/random.h"
#include "compiler/ir/storage.h"

#include <math.h>
#include <string.h>

bool value_store_check(const struct value_store *store, snug_error *error) {
    return error_forward(store->failure, error);
}

int64_t weight_piece_length(const struct value *value, int64_t first) {
    int64_t left = value->rows * value->columns - first;
    int64_t rows = PIECE_FLOATS / round_up(value->columns, BLOCK_NUMBERS);
    if (!type_is_quantised(value->type)) {
        return min64(PIECE_FLOATS, left);
    }
    return rows > 0 ? min64(rows * value->columns, left) : min64(PIECE_FLOATS, value->columns - first % value->columns);
}

int64_t weight_offset(const struct value *value, int64_t element) {
    return element / value->columns * row_bytes(value->type, value->columns) +
           row_bytes(value->type, element % value->columns);
}

void weight_write_piece(const struct value_store *store, int id, int64_t first, const float *numbers, int64_t count,
                        void *scratch) {
    const struct value *value = &store->program->values[id];
    if (!type_is_narrow(value->type)) {
        value_write(store, id, first * FLOAT_BYTES, numbers, count * FLOAT_BYTES);
        return;
    }
    int64_t run = type_is_half(value->type) ? count : min64(value->columns, count); /* blocks start afresh in a row */
    int64_t bytes = 0;
    for (int64_t done = 0; done < count; done += run, bytes += row_bytes(value->type, run)) {
        narrow_numbers((char *)scratch + bytes, value->type, numbers + done, run);
    }
    value_write(store, id, weight_offset(value, first), scratch, bytes);
}

void weight_read(const struct value_store *store, int id, int64_t first, float *numbers, int64_t count) {
    enum { RUN = 8192 };
    const struct value *value = &store->program->values[id];
    if (!type_is_narrow(value->type)) {
        value_read(store, id, first * FLOAT_BYTES, numbers, count * FLOAT_BYTES);
        return;
    }
    uint16_t stored[RUN];
    bool has_blocks = type_is_quantised(value->type);
    for (int64_t at = first, run = 0; at < first + count; at += run) {
        int64_t column = at % value->columns;
        int64_t skipped = has_blocks ? column % BLOCK_NUMBERS : 0;
        run = min64(first + count - at, has_blocks ? min64(RUN - skipped, value->columns - column) : RUN);
        value_read(store, id, weight_offset(value, at - skipped), stored, row_bytes(value->type, skipped + run));
        widen_numbers(numbers + at - first, stored, value->type, skipped, run);
    }
}

typedef void random_filler(uint64_t key, int64_t first, int64_t count, float init_std, float *out);

static void initialize(const struct value_store *store, const struct parameter *parameter, int64_t seed,
                       random_filler *draw) {
    const struct value *value = &store->program->values[parameter->value];
    const struct formula *formula = &parameter->formula;
    float drawn[PIECE_FLOATS + 1];
    float scratch[PIECE_FLOATS];
    uint64_t key = random_key(seed, RANDOM_WEIGHTS, hash_bytes(parameter->name, (int64_t)strlen(parameter->name)));
    for (int64_t first = 0, count = 0; first < value->rows * value->columns; first += count) {
        float *numbers = drawn + first % 2;
        count = weight_piece_length(value, first);
        draw(key, first - first % 2, count + first % 2, parameter->init_std, drawn);
        for (int64_t i = 0; (formula->at || parameter->mean != 0 || parameter->init_std == 0) && i < count; i++) {
            struct element element = {(first + i) / value->columns, (first + i) % value->columns, value->rows,
                                      value->columns};
            numbers[i] += formula->at ? formula->at(formula->context, element) : parameter->mean;
            if (value->type == TYPE_I32) {
                memcpy(&numbers[i], &(int32_t){(int32_t)numbers[i]}, sizeof(int32_t));
            }
        }
        weight_write_piece(store, parameter->value, first, numbers, count, scratch);
    }
}

void weights_initialize_one(const struct value_store *store, const struct parameter *parameter, int64_t seed) {
    initialize(store, parameter, seed, random_normal);
}

void weights_initialize(const struct value_store *store, int64_t seed, enum parameter_origin first_origin) {
    const struct program *program = store->program;
    for (int index = 0; index < program->parameter_count; index++) {
        const struct parameter *parameter = &program->parameters[index];
        if ((parameter->origin >= first_origin || parameter->is_new) && !parameter->base_name[0]) {
            weights_initialize_one(store, parameter, seed);
        }
    }
}

/* Draws uniform numbers with the standard deviation `init_std`, four from each 64 random bits. */
static void draw_uniform(uint64_t key, int64_t first, int64_t count, float init_std, float *out) {
    const float scale = init_std * sqrtf(3) / INT16_MAX;
    for (int64_t done = 0; done < count; done += 4) {
        uint64_t bits = random_at(key, (uint64_t)(first + done));
        for (int64_t i = done; i < min64(done + 4, count); i++, bits >>= 16) {
            out[i] = scale * (float)(int16_t)bits;
        }
    }
}

void weights_initialize_fast(const struct value_store *store, const struct parameter *parameter) {
    initialize(store, parameter, 0, draw_uniform);
}
