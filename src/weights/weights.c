#include "weights/weights.h"

#include "backend/storage.h"
#include "base/random.h"

#include <math.h>
#include <string.h>

enum { STAGING_FLOATS = WEIGHTS_STAGING_BYTES / FLOAT_BYTES, PIECE = STAGING_FLOATS / 2 };

/* The output bias of a token that only the source has. It is never chosen, and fits in half precision. */
static const float EXCLUDING_BIAS = -1e4F;

/* The model's entry for one of the file's, or -1. */
static int64_t own_entry(const struct member *member, int64_t entry) {
    if (member->joined && member->parameter->entries == ENTRIES_OF_SOURCE) {
        return member->joined->source_rows[entry];
    }
    return entry < member->own_entries ? entry : -1;
}

/* How many of a weight's numbers to take from `first` on. If it is quantised: whole rows, or whole blocks of one. */
static int64_t piece_length(const struct value *value, int64_t first) {
    int64_t left = value->rows * value->columns - first;
    int64_t rows = PIECE / round_up(value->columns, BLOCK_NUMBERS);
    if (!type_is_quantised(value->type)) {
        return min64(PIECE, left);
    }
    return rows > 0 ? min64(rows * value->columns, left) : min64(PIECE, value->columns - first % value->columns);
}

/* Gives the device a piece in the weight's own type. `room` is as large as the largest piece. */
static void write_piece(struct executor *executor, int id, int64_t first, const float *numbers, int64_t count,
                        void *room) {
    const struct value *value = &executor->plan->program.values[id];
    if (!type_is_quantised(value->type)) {
        executor_write(executor, id, first * FLOAT_BYTES, numbers, count * FLOAT_BYTES);
        return;
    }
    int64_t bytes = 0;
    for (int64_t done = 0; done < count; done += value->columns) {
        quantise_numbers((char *)room + bytes, value->type, numbers + done, min64(value->columns, count));
        bytes += row_bytes(value->type, min64(value->columns, count));
    }
    executor_write(executor, id,
                   first / value->columns * row_bytes(value->type, value->columns) +
                       row_bytes(value->type, first % value->columns),
                   room, bytes);
}

typedef void drawing(uint64_t key, int64_t first, int64_t count, float deviation, float *out);

static void initialise(struct executor *executor, const struct parameter *parameter, int64_t seed, drawing *draw) {
    const struct value *value = &executor->plan->program.values[parameter->value];
    const struct formula *formula = &parameter->formula;
    float drawn[PIECE + 1];
    float room[PIECE];
    uint64_t key = random_key(seed, RANDOM_WEIGHTS, hash_bytes(parameter->name, (int64_t)strlen(parameter->name)));
    for (int64_t first = 0, count = 0; first < value->rows * value->columns; first += count) {
        float *numbers = drawn + first % 2;
        count = piece_length(value, first);
        draw(key, first - first % 2, count + first % 2, parameter->deviation, drawn);
        for (int64_t i = 0; (formula->at || parameter->mean != 0 || parameter->deviation == 0) && i < count; i++) {
            struct element element = {(first + i) / value->columns, (first + i) % value->columns, value->rows,
                                      value->columns};
            numbers[i] += formula->at ? formula->at(formula->context, element) : parameter->mean;
            if (value->type == TYPE_I32) {
                memcpy(&numbers[i], &(int32_t){(int32_t)numbers[i]}, sizeof(int32_t));
            }
        }
        write_piece(executor, parameter->value, first, numbers, count, room);
    }
}

void weights_initialise_one(struct executor *executor, const struct parameter *parameter, int64_t seed) {
    initialise(executor, parameter, seed, random_normal);
}

void weights_initialise(struct executor *executor, int64_t seed, enum parameter_home first_home) {
    const struct program *program = &executor->plan->program;
    for (int index = 0; index < program->parameter_count; index++) {
        if (program->parameters[index].home >= first_home) {
            weights_initialise_one(executor, &program->parameters[index], seed);
        }
    }
}

/* Four numbers from each draw. */
static void draw_uniform(uint64_t key, int64_t first, int64_t count, float deviation, float *out) {
    const float scale = deviation * sqrtf(3) / INT16_MAX;
    for (int64_t done = 0; done < count; done += 4) {
        uint64_t bits = random_at(key, (uint64_t)(first + done));
        for (int64_t i = done; i < min64(done + 4, count); i++, bits >>= 16) {
            out[i] = scale * (float)(int16_t)bits;
        }
    }
}

void weights_improvise(struct executor *executor, const struct parameter *parameter) {
    initialise(executor, parameter, 0, draw_uniform);
}

struct loading {
    struct executor *executor;
    struct safetensors file;
    int64_t sets; /* that the result is the mean of */
};

static bool load_entry(struct loading *loading, const struct member *member, struct stored_tensor tensor, int64_t entry,
                       snug_error *error) {
    const struct value *value = &loading->executor->plan->program.values[member->value];
    bool is_quantised = type_is_quantised(value->type) && !member->shape.is_bytes;
    float read[PIECE];
    float mean[PIECE];
    for (int64_t first = 0, count = 0; first < member->entry_floats; first += count) {
        int64_t offset = (own_entry(member, entry) * member->entry_floats + first) * FLOAT_BYTES;
        count = is_quantised ? piece_length(value, first) : min64(PIECE, member->entry_floats - first);
        if (!safetensors_read(tensor, entry * member->entry_floats + first, count, read, error)) {
            return false;
        }
        if (!member->shape.is_bytes && !numbers_are_finite(read, count)) {
            return FAIL(error, SNUG_INVALID, "%s: %s holds NaN or infinity.", tensor.file->path, member->name);
        }
        if (loading->sets > 1) {
            executor_read(loading->executor, member->value, offset, mean, count * FLOAT_BYTES);
            for (int64_t i = 0; i < count; i++) {
                read[i] = mean[i] + (read[i] - mean[i]) / (float)loading->sets;
            }
        }
        if (is_quantised) {
            write_piece(loading->executor, member->value, first, read, count, mean);
        } else {
            executor_write(loading->executor, member->value, offset, read, count * FLOAT_BYTES);
        }
    }
    return executor_check(loading->executor, error);
}

/* Also takes the tensor out of the file's header, which leaves the unused ones. */
static bool load_member(struct loading *loading, const struct family *family, const struct member *member,
                        snug_error *error) {
    struct stored_tensor tensor;
    const char *name = stored_name(&loading->file, family, member->name);
    bool ok = member->is_copy || safetensors_find(&loading->file, name, member->shape, &tensor, error);
    json_object_del(loading->file.header, name);
    for (int64_t entry = 0; ok && !member->is_copy && entry < member->entries; entry++) {
        ok = own_entry(member, entry) < 0 || load_entry(loading, member, tensor, entry, error);
    }
    return ok;
}

static bool load_set(struct loading loading, const struct model_config *config, enum weight_set set, const char *path,
                     snug_error *error) {
    const struct program *program = &loading.executor->plan->program;
    bool ok = safetensors_open(&loading.file, path, error);
    for (int index = 0; ok && index < program->parameter_count * PLACES; index++) {
        struct member member = set_member(program, config, set, index);
        ok = !member.value || load_member(&loading, config->family, &member, error);
    }
    ok = ok && check_nothing_left(&loading.file, config->family, error);
    safetensors_close(&loading.file);
    return ok;
}

bool weights_load(struct executor *executor, const struct model_config *config, enum weight_set set, const char *path,
                  snug_error *error) {
    return load_set((struct loading){executor, .sets = 1}, config, set, path, error);
}

bool weights_average_in(struct executor *executor, const struct model_config *config, const char *path, int64_t count,
                        snug_error *error) {
    return load_set((struct loading){executor, .sets = count}, config, SET_WEIGHTS, path, error);
}

/* Part of an entry as the file has it. */
static void read_entry(struct executor *executor, const struct member *member, int64_t entry, int64_t first,
                       int64_t count, float *to) {
    int64_t own = own_entry(member, entry);
    own = own < 0 && member->parameter->entries == ENTRIES_OF_SOURCE ? member->joined->source_unknown : own;
    if (own >= 0) {
        executor_read(executor, member->value, (own * member->entry_floats + first) * FLOAT_BYTES, to,
                      count * FLOAT_BYTES);
    }
    for (int64_t i = 0; own < 0 && i < count; i++) {
        to[i] = member->parameter->form == FORM_ROW ? EXCLUDING_BIAS : 0;
    }
}

static bool save_member(struct executor *executor, struct sealed_file *file, const struct member *member,
                        snug_error *error) {
    float staging[STAGING_FLOATS] = {0};
    int64_t total = member->entries * member->entry_floats;
    bool ok = true;
    for (int64_t first = 0; ok && first < total; first += STAGING_FLOATS) {
        int64_t end = min64(first + STAGING_FLOATS, total);
        for (int64_t at = first, count = 0; at < end; at += count) {
            count = min64(end - at, member->entry_floats - at % member->entry_floats);
            read_entry(executor, member, at / member->entry_floats, at % member->entry_floats, count,
                       staging + at - first);
        }
        ok = executor_check(executor, error) &&
             (member->shape.is_bytes || numbers_are_finite(staging, end - first) ||
              FAIL(error, SNUG_FAILED, "%s holds NaN or infinity, so training has diverged. Lower --learning-rate.",
                   member->name)) &&
             sealed_file_write(file, staging, (end - first) * FLOAT_BYTES, error);
    }
    return ok;
}

bool weights_save(struct executor *executor, const struct model_config *config, enum weight_set set,
                  struct sealed_writer *folder, const char *name, snug_error *error) {
    const struct program *program = &executor->plan->program;
    struct safetensors_header header;
    safetensors_header_begin(&header, STORED_F32);
    for (int index = 0; index < program->parameter_count * PLACES; index++) {
        struct member member = set_member(program, config, set, index);
        if (member.value) {
            safetensors_header_add(&header, member.name, member.shape);
        }
    }
    safetensors_header_end(&header);

    struct sealed_file file = {0};
    bool ok = buffer_check(&header.bytes, error) && sealed_file_open(&file, folder, name, error) &&
              sealed_file_write(&file, header.bytes.data, header.bytes.length, error);
    for (int index = 0; ok && index < program->parameter_count * PLACES; index++) {
        struct member member = set_member(program, config, set, index);
        ok = !member.value || save_member(executor, &file, &member, error);
    }
    ok = ok && sealed_file_finish(&file, error);
    sealed_file_close(&file);
    buffer_free(&header.bytes);
    return ok;
}

int64_t weights_file_bytes(const struct program *program, const struct model_config *config, enum weight_set set) {
    int64_t floats = 0;
    for (int index = 0; index < program->parameter_count * PLACES; index++) {
        struct member member = set_member(program, config, set, index);
        floats += member.value ? member.entries * member.entry_floats : 0;
    }
    return floats * FLOAT_BYTES;
}

static bool compare_head(const struct safetensors *file, struct model_config *config, snug_error *error) {
    const struct family *family = config->family;
    const struct tensor_shape shape = {2, config->vocabulary, config->width};
    struct stored_tensor tensors[2];
    float staging[2][PIECE];
    bool ok = safetensors_find(file, family->head_name, shape, &tensors[0], error) &&
              safetensors_find(file, stored_name(file, family, family->embedding_name), shape, &tensors[1], error);
    for (int64_t first = 0; ok && config->tied && first < shape.rows * shape.columns; first += PIECE) {
        int64_t count = min64(PIECE, shape.rows * shape.columns - first);
        ok = safetensors_read(tensors[0], first, count, staging[0], error) &&
             safetensors_read(tensors[1], first, count, staging[1], error);
        for (int64_t i = 0; ok && i < count; i++) {
            config->tied &= staging[0][i] == staging[1][i];
        }
    }
    return ok;
}

bool weights_check_tying(const char *path, struct model_config *config, snug_error *error) {
    struct safetensors file;
    bool ok = safetensors_open(&file, path, error) &&
              (!config->tied || config->source_vocabulary || !safetensors_has(&file, config->family->head_name) ||
               compare_head(&file, config, error));
    safetensors_close(&file);
    return ok;
}
