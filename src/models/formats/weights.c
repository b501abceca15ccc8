/* Copies tensors between a program's memory and safetensors files. Separate source and target vocabularies are stored
 * as their union (struct joined_vocabulary), so saving joins them and loading splits them. */
#include "models/formats/weights.h"

#include "compiler/ir/storage.h"
#include "models/formats/bitsandbytes.h"
#include "models/formats/published.h"
#include "models/formats/table_rows.h"

/* The output bias that is saved for a token that only the source has. It keeps the token from ever being generated, and
 * fits in fp16. */
static const float EXCLUDING_BIAS = -1e4F;

/* Maps an entry of the file's tensor (see struct file_tensor) to the program's entry. Returns -1 for a token that the
 * program's tensor lacks. */
static int64_t model_entry(const struct file_tensor *stored, int64_t entry) {
    if (stored->joined && stored->parameter->entries == ENTRIES_OF_SOURCE) {
        return stored->joined->source_rows[entry];
    }
    return entry < stored->model_entries ? entry : -1;
}

struct loading {
    const struct value_store *store;
    int64_t averaged; /* how many checkpoints the result is the mean of; 1 for plain loading */
    struct safetensors file;
    struct row_takers takers;
};

static bool refuse_not_finite(const struct file_tensor *stored, struct stored_tensor tensor, snug_error *error) {
    return FAIL(error, SNUG_INVALID, "%s: %s holds NaN or infinity.", tensor.file->path, stored->name);
}

/* Loads a piece of a frozen weight that keeps the type of its file. `from` is the piece's first element in the file. */
static bool load_unchanged(const struct value_store *store, const struct file_tensor *stored,
                           struct stored_tensor tensor, int64_t from, struct weight_piece piece, snug_error *error) {
    const struct value *value = &store->program->values[piece.value];
    int64_t bytes = row_bytes(value->type, piece.count);
    bool is_finite = true;
    if (!(value->type == TYPE_NF4 ? nf4_read_blocks(tensor, from, piece.count, piece.numbers, &is_finite, error)
                                  : safetensors_read_stored(tensor, from, piece.count, piece.numbers, error))) {
        return false;
    }
    value_write(store, piece.value, weight_offset(value, piece.first), piece.numbers, bytes);
    return (value->type == TYPE_NF4 ? is_finite : halves_are_finite((void *)piece.numbers, value->type, piece.count)) ||
           refuse_not_finite(stored, tensor, error);
}

static bool load_piece(const struct loading *loading, const struct file_tensor *stored, struct stored_tensor tensor,
                       int64_t from, struct weight_piece piece, snug_error *error) {
    const struct value_store *store = loading->store;
    enum value_type type = store->program->values[piece.value].type;
    bool is_unchanged = type != TYPE_F32 && type == tensor_value_type(tensor, stored->shape) && loading->averaged == 1;
    float mean[PIECE_FLOATS];
    if (is_unchanged && !load_unchanged(store, stored, tensor, from, piece, error)) {
        return false;
    }
    if (is_unchanged && !table_has_rows(store->program, piece.value)) {
        return true;
    }
    if (!safetensors_read(tensor, from, piece.count, piece.numbers, error)) {
        return false;
    }
    if (stored->shape.is_bytes) {
        value_write(store, piece.value, piece.first * FLOAT_BYTES, piece.numbers, piece.count * FLOAT_BYTES);
        return true;
    }
    if (!numbers_are_finite(piece.numbers, piece.count)) {
        return refuse_not_finite(stored, tensor, error);
    }
    if (loading->averaged > 1) {
        table_rows_read_folded(store, (struct weight_piece){piece.value, piece.first, piece.count, mean});
        for (int64_t i = 0; i < piece.count; i++) {
            piece.numbers[i] = mean[i] + (piece.numbers[i] - mean[i]) / (float)loading->averaged;
        }
    }
    if (!is_unchanged) {
        weight_write_piece(store, piece.value, piece.first, piece.numbers, piece.count, mean);
    }
    table_rows_take(store, loading->takers, piece);
    return true;
}

static bool load_entry(const struct loading *loading, const struct file_tensor *stored, struct stored_tensor tensor,
                       int64_t entry, snug_error *error) {
    const struct value *value = &loading->store->program->values[stored->value];
    float numbers[PIECE_FLOATS];
    bool ok = true;
    for (int64_t done = 0, count = 0; ok && done < stored->entry_floats; done += count) {
        int64_t first = model_entry(stored, entry) * stored->model_stride + done;
        count = min64(stored->shape.is_bytes ? PIECE_FLOATS : weight_piece_length(value, first),
                      stored->entry_floats - done);
        ok = load_piece(loading, stored, tensor, entry * stored->file_stride + done,
                        (struct weight_piece){stored->value, first, count, numbers}, error);
    }
    return ok && value_store_check(loading->store, error);
}

static bool load_set(struct loading loading, const struct model_config *config, enum weight_set set, const char *path,
                     snug_error *error) {
    const struct tensor_walk start = {loading.store->program, config, set};
    loading.takers = set == SET_WEIGHTS ? table_rows_folded(start.program) : table_rows_unopened(config);
    bool ok = safetensors_open(&loading.file, path, error);
    for (struct tensor_walk walk = start; ok && tensor_walk_next(&walk);) {
        struct stored_tensor found;
        ok = find_tensor(&loading.file, &walk, &found, error);
        for (int64_t entry = 0; ok && !walk.tensor.is_copy && entry < walk.tensor.entries; entry++) {
            ok = model_entry(&walk.tensor, entry) < 0 || load_entry(&loading, &walk.tensor, found, entry, error);
        }
    }
    ok = ok && check_nothing_left(&loading.file, start, error);
    safetensors_close(&loading.file);
    return ok;
}

bool weights_load(const struct value_store *store, const struct model_config *config, enum weight_set set,
                  const char *path, snug_error *error) {
    return load_set((struct loading){store, .averaged = 1}, config, set, path, error);
}

bool weights_average_in(const struct value_store *store, const struct model_config *config, const char *path,
                        int64_t count, snug_error *error) {
    return load_set((struct loading){store, .averaged = count}, config, SET_WEIGHTS, path, error);
}

/* Reads `count` floats of one entry of the file's tensor from the store, and fills in tokens that the store lacks. */
static void read_entry(const struct value_store *store, const struct file_tensor *stored, int64_t entry, int64_t first,
                       int64_t count, float *to) {
    int64_t index = model_entry(stored, entry);
    index = index < 0 && stored->parameter->entries == ENTRIES_OF_SOURCE ? stored->joined->source_unknown : index;
    if (stored->shape.is_bytes) {
        value_read(store, stored->value, first * FLOAT_BYTES, to, count * FLOAT_BYTES);
    } else if (index >= 0) {
        table_rows_read_folded(store,
                               (struct weight_piece){stored->value, index * stored->model_stride + first, count, to});
    }
    for (int64_t i = 0; index < 0 && i < count; i++) {
        to[i] = stored->parameter->form == FORM_ROW ? EXCLUDING_BIAS : 0;
    }
}

static bool save_tensor(const struct value_store *store, struct sealed_file *file, const struct file_tensor *stored,
                        snug_error *error) {
    float staging[STAGING_FLOATS] = {0};
    int64_t total = stored->entries * stored->entry_floats;
    bool ok = true;
    for (int64_t first = 0; ok && first < total; first += STAGING_FLOATS) {
        int64_t end = min64(first + STAGING_FLOATS, total);
        for (int64_t at = first, count = 0; at < end; at += count) {
            count = min64(end - at, stored->entry_floats - at % stored->entry_floats);
            read_entry(store, stored, at / stored->entry_floats, at % stored->entry_floats, count,
                       staging + at - first);
        }
        ok = value_store_check(store, error) &&
             (stored->shape.is_bytes || numbers_are_finite(staging, end - first) ||
              FAIL(error, SNUG_FAILED, "%s holds NaN or infinity, so training has diverged. Lower --learning-rate.",
                   stored->name)) &&
             sealed_file_write(file, staging, (end - first) * FLOAT_BYTES, error);
    }
    return ok;
}

bool weights_save(const struct value_store *store, const struct model_config *config, enum weight_set set,
                  struct sealed_writer *folder, const char *name, snug_error *error) {
    struct safetensors_writer writer = {.type = STORED_F32};
    for (struct tensor_walk walk = {store->program, config, set}; tensor_walk_next(&walk);) {
        safetensors_declare(&writer, walk.tensor.name, walk.tensor.shape);
    }
    bool ok = safetensors_begin(&writer, folder, name, error);
    for (struct tensor_walk walk = {store->program, config, set}; ok && tensor_walk_next(&walk);) {
        ok = save_tensor(store, &writer.file, &walk.tensor, error);
    }
    return safetensors_end(&writer, ok, error);
}

int64_t weights_file_bytes(const struct program *program, const struct model_config *config, enum weight_set set) {
    int64_t floats = 0;
    for (struct tensor_walk walk = {program, config, set}; tensor_walk_next(&walk);) {
        floats += walk.tensor.entries * walk.tensor.entry_floats;
    }
    return floats * FLOAT_BYTES;
}
