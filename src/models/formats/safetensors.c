/* Parses and checks safetensors headers, converts between stored types, and writes headers. */
#include "models/formats/safetensors.h"

#include "base/format.h"
#include "base/halves.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "models/formats/bitsandbytes.h"
#include "models/formats/pytorch.h"

#include <inttypes.h>

enum { LENGTH_BYTES = 8, MAX_HEADER_BYTES = 100 * 1000 * 1000, MAX_DIMENSION = 1 << 30 };

static const struct {
    const char *name;
    const char *torch_name;
    int64_t bytes;
} types[] = {[STORED_F32] = {"F32", "float32", 4},
             [STORED_F16] = {"F16", "float16", 2},
             [STORED_BF16] = {"BF16", "bfloat16", 2}};

bool safetensors_list(const char *path, struct names *paths, snug_error *error) {
    if (!path_has_suffix(path, INDEX_SUFFIX)) {
        return names_add(paths, path, error);
    }
    json_t *index = json_read_object(path, JSON_DECODE_INT_AS_REAL, error);
    const char *suffix = path_has_suffix(path, PYTORCH_SUFFIX INDEX_SUFFIX) ? PYTORCH_SUFFIX : ".safetensors";
    json_t *seen = json_object();
    const char *tensor = NULL;
    json_t *shard = NULL;
    bool ok = index && (json_object_size(json_object_get(index, "weight_map")) > 0 ||
                        FAIL(error, SNUG_INVALID, "%s has no weight_map.", path));
    json_object_foreach (json_object_get(index, "weight_map"), tensor, shard) {
        const char *name = json_is_string(shard) ? json_string_value(shard) : "";
        ok = ok && ((path_has_suffix(name, suffix) && name[0] != '.' && !name[strspn(name, PLAIN_NAME_CHARACTERS)]) ||
                    FAIL(error, SNUG_INVALID, "%s: the shard of %.100s is not a %s file beside it.", path, tensor,
                         suffix + 1));
        ok = ok &&
             (!json_is_missing(seen, name) || (json_put(seen, name, json_true(), error) &&
                                               names_add(paths, path_join(path_parent(path).text, name).text, error)));
    }
    json_decref(seen);
    json_decref(index);
    return ok;
}

static json_t *read_header(struct safetensors_shard *file, const char *path, snug_error *error) {
    json_t *header = NULL;
    int64_t size = 0;
    int64_t length = 0;
    if (!file_open(&file->file, path, FILE_READ, error) || !file_size(&file->file, &size, error)) {
        return NULL;
    }
    if (path_has_suffix(path, PYTORCH_SUFFIX)) {
        file->data_bytes = size;
        return pytorch_read_header(&file->file, size, error);
    }
    if (!file_read_at(&file->file, 0, &length, LENGTH_BYTES, error)) {
        return NULL;
    }
    if (length <= 0 || length > min64(MAX_HEADER_BYTES, size - LENGTH_BYTES)) {
        error_set(error, SNUG_INVALID, "%s is not a safetensors file, or is cut short.%s", path,
                  size < KIB ? " If it came from git, run: git lfs pull" : "");
        return NULL;
    }
    file->data_offset = LENGTH_BYTES + length;
    file->data_bytes = size - file->data_offset;
    char *text = memory_allocate(length, 1, error);
    if (text && file_read_at(&file->file, LENGTH_BYTES, text, length, error)) {
        header = json_parse_object(text, length, JSON_DECODE_INT_AS_REAL, path, error);
    }
    memory_free(text);
    json_object_del(header, "__metadata__");
    return header;
}

static bool add_shard(struct safetensors *file, const char *path, snug_error *error) {
    json_t *header = read_header(&file->shards[file->shard_count++], path, error);
    const char *name = NULL;
    json_t *entry = NULL;
    bool ok = header != NULL;
    json_object_foreach (header, name, entry) {
        ok = ok &&
             ((json_is_object(entry) && !safetensors_has(file, name)) ||
              FAIL(error, SNUG_INVALID, "%s: %.100s is not a tensor, or is in another shard too.", path, name)) &&
             json_put(entry, "shard", json_integer(file->shard_count - 1), error) &&
             json_put(file->header, name, json_incref(entry), error);
    }
    json_decref(header);
    return ok;
}

bool safetensors_open(struct safetensors *file, const char *path, snug_error *error) {
    struct names paths = {0};
    *file = (struct safetensors){.path = path_format("%s", path), .header = json_object()};
    file->shards =
        safetensors_list(path, &paths, error) ? memory_allocate(paths.count, sizeof *file->shards, error) : NULL;
    bool ok = file->shards != NULL;
    for (int64_t i = 0; ok && i < paths.count; i++) {
        ok = add_shard(file, paths.items[i], error);
    }
    names_free(&paths);
    return ok && bitsandbytes_gather(file, error);
}

bool safetensors_has(const struct safetensors *file, const char *name) {
    return !json_is_missing(file->header, name);
}

static struct label shape_text(struct tensor_shape shape) {
    return shape.dimensions == 1 ? format_label("[%" PRId64 "]", shape.columns)
                                 : format_label("[%" PRId64 ",%" PRId64 "]", shape.rows, shape.columns);
}

bool safetensors_shape(const struct safetensors *file, const char *name, struct tensor_shape *shape,
                       snug_error *error) {
    const json_t *sizes = json_object_get(json_object_get(file->header, name), "shape");
    size_t count = json_array_size(sizes);
    *shape = (struct tensor_shape){.dimensions = (int)count, .rows = 1};
    if (!safetensors_has(file, name)) {
        return FAIL(error, SNUG_INVALID, "%s has no tensor %s, which its config.json calls for.", file->path.text,
                    name);
    }
    return ((count == 1 ||
             (count == 2 && json_integer_within(json_array_get(sizes, 0), 0, MAX_DIMENSION, &shape->rows))) &&
            json_integer_within(json_array_get(sizes, count - 1), 0, MAX_DIMENSION, &shape->columns)) ||
           FAIL(error, SNUG_INVALID, "%s: %.100s is neither a vector nor a matrix.", file->path.text, name);
}

bool safetensors_locate(const struct safetensors *file, const json_t *entry, const char *name, int64_t low,
                        int64_t high, struct file_range *range, snug_error *error) {
    const json_t *offsets = json_object_get(entry, "data_offsets");
    int64_t index = 0;
    int64_t begin = 0;
    int64_t end = 0;
    if (!json_integer_within(json_object_get(entry, "shard"), 0, file->shard_count - 1, &index)) {
        return FAIL(error, SNUG_INVALID, "%s has no tensor %.200s, which a quantized weight needs.", file->path.text,
                    name);
    }
    const struct safetensors_shard *shard = &file->shards[index];
    if (!json_integer_within(json_array_get(offsets, 0), 0, shard->data_bytes, &begin) ||
        !json_integer_within(json_array_get(offsets, 1), 0, shard->data_bytes, &end) || end - begin < low ||
        end - begin > high) {
        return FAIL(error, SNUG_INVALID,
                    "%s is damaged or cut short: it does not hold all of %.200s. Download or copy the file again.",
                    shard->file.path, name);
    }
    *range = (struct file_range){&shard->file, shard->data_offset + begin, end - begin};
    return true;
}

bool safetensors_find(const struct safetensors *file, const char *name, struct tensor_shape shape,
                      struct stored_tensor *tensor, snug_error *error) {
    const char *path = file->path.text;
    const json_t *entry = json_object_get(file->header, name);
    struct tensor_shape found;
    if (!safetensors_shape(file, name, &found, error)) {
        return false;
    }
    if (found.dimensions != shape.dimensions || found.rows != shape.rows || found.columns != shape.columns) {
        return FAIL(error, SNUG_INVALID,
                    "%s: %s does not have the shape %s, which its config.json calls for, but %s. Check that both "
                    "files are of one model.",
                    path, name, shape_text(shape).text, shape_text(found).text);
    }
    int type = 0;
    while (!shape.is_bytes && type < COUNT_OF(types) && !json_text_is(entry, "dtype", types[type].name)) {
        type++;
    }
    if (type == COUNT_OF(types)) {
        return FAIL(error, SNUG_INVALID, "%s: %s has the type %s. snug reads F32, F16, BF16 and bitsandbytes' NF4.",
                    path, name, json_text_or(entry, "dtype", "?"));
    }
    int64_t count = shape.rows * shape.columns;
    int64_t bytes = count * (shape.is_bytes ? 1 : types[type].bytes);
    struct file_range range = {0};
    *tensor = (struct stored_tensor){(enum stored_type)type};
    bool ok = is_nf4_entry(entry) && !shape.is_bytes
                  ? nf4_locate(file, name, count, &range, &tensor->nf4, error)
                  : safetensors_locate(file, entry, name, bytes, bytes, &range, error);
    tensor->offset = range.offset;
    tensor->file = range.file;
    tensor->shape = shape;
    if (ok && json_is_true(json_object_get(entry, TRANSPOSED_KEY))) {
        tensor->cache = &file->shards[(int64_t)json_number_value(json_object_get(entry, "shard"))].cache;
    }
    return ok;
}

int64_t stored_bytes(enum stored_type type) {
    return types[type].bytes;
}

const char *stored_type_dtype(enum stored_type type) {
    return types[type].name;
}

const char *stored_type_torch_name(enum stored_type type) {
    return types[type].torch_name;
}

enum stored_type stored_type_named(const char *torch_name) {
    enum stored_type type = STORED_BF16;
    while (type != STORED_F32 && strcmp(types[type].torch_name, torch_name) != 0) {
        type--;
    }
    return type;
}

bool narrow_in_place(float *values, int64_t count, enum stored_type type) {
    bool is_finite = true;
    for (int64_t i = 0; i < count; i++) {
        uint16_t bits = type == STORED_F32 ? 0 : type == STORED_F16 ? to_f16(values[i]) : to_bf16(values[i]);
        is_finite &= isfinite(type == STORED_F32   ? values[i]
                              : type == STORED_F16 ? from_f16(bits)
                                                   : from_bf16(bits)) != 0;
        if (type != STORED_F32) {
            memcpy((char *)values + i * (int64_t)sizeof bits, &bits, sizeof bits);
        }
    }
    return is_finite;
}

/* Fills the tensor's cache with the rows from `first_row` on, by reading a run of each column. */
static bool cache_rows(struct stored_tensor tensor, int64_t first_row, snug_error *error) {
    enum { CACHE_BYTES = 512 * 1024, MAX_RUN_BYTES = 4096 };
    struct row_cache *cache = tensor.cache;
    const int64_t size = types[tensor.type].bytes;
    const int64_t columns = tensor.shape.columns;
    const int64_t rows =
        min64(clamp64(CACHE_BYTES / (columns * size), 1, MAX_RUN_BYTES / size), tensor.shape.rows - first_row);
    char run[MAX_RUN_BYTES];
    bool ok = memory_reserve(&cache->bytes, &cache->capacity, rows * columns * size, 1, error);
    for (int64_t column = 0; ok && column < columns; column++) {
        ok = file_read_at(tensor.file, tensor.offset + (column * tensor.shape.rows + first_row) * size, run,
                          rows * size, error);
        for (int64_t row = 0; ok && row < rows; row++) {
            memcpy(cache->bytes + (row * columns + column) * size, run + row * size, (size_t)size);
        }
    }
    cache->offset = tensor.offset;
    cache->row_bytes = columns * size;
    cache->first_row = first_row;
    cache->rows = ok ? rows : 0;
    return ok;
}

bool safetensors_read_stored(struct stored_tensor tensor, int64_t first, int64_t count, void *out, snug_error *error) {
    const struct row_cache *cache = tensor.cache;
    const int64_t size = types[tensor.type].bytes;
    if (!cache) {
        return file_read_at(tensor.file, tensor.offset + first * size, out, count * size, error);
    }
    for (int64_t at = first, part = 0; at < first + count; at += part) {
        const int64_t row = at / tensor.shape.columns;
        const bool is_cached = cache->offset == tensor.offset && cache->row_bytes == tensor.shape.columns * size &&
                               row >= cache->first_row && row < cache->first_row + cache->rows;
        if (!is_cached && !cache_rows(tensor, row, error)) {
            return false;
        }
        part = min64(first + count, (cache->first_row + cache->rows) * tensor.shape.columns) - at;
        memcpy((char *)out + (at - first) * size, cache->bytes + (at - cache->first_row * tensor.shape.columns) * size,
               (size_t)(part * size));
    }
    return true;
}

bool safetensors_read(struct stored_tensor tensor, int64_t first, int64_t count, float *out, snug_error *error) {
    int64_t bytes = types[tensor.type].bytes;
    if (tensor.nf4.block_numbers) {
        return nf4_read(tensor, first, count, out, error);
    }
    if (!safetensors_read_stored(tensor, first, count, out, error)) {
        return false;
    }
    /* 16-bit values are widened in place, from the last to the first so that none is overwritten before it is read. */
    for (int64_t i = count - 1; tensor.type != STORED_F32 && i >= 0; i--) {
        uint16_t bits = 0;
        memcpy(&bits, (const char *)out + i * bytes, sizeof bits);
        out[i] = tensor.type == STORED_F16 ? from_f16(bits) : from_bf16(bits);
    }
    return true;
}

void safetensors_close(struct safetensors *file) {
    for (int64_t i = 0; i < file->shard_count; i++) {
        file_close(&file->shards[i].file);
        memory_free(file->shards[i].cache.bytes);
    }
    memory_free(file->shards);
    json_decref(file->header);
    *file = (struct safetensors){0};
}

void safetensors_declare(struct safetensors_writer *writer, const char *name, struct tensor_shape shape) {
    int64_t begin = writer->data_bytes;
    writer->data_bytes += shape.rows * shape.columns * (shape.is_bytes ? 1 : types[writer->type].bytes);
    buffer_print(&writer->entries, ",");
    buffer_append_quoted(&writer->entries, name, (int64_t)strlen(name));
    buffer_print(&writer->entries, ":{\"dtype\":\"%s\",\"shape\":%s,\"data_offsets\":[%" PRId64 ",%" PRId64 "]}",
                 shape.is_bytes ? "U8" : types[writer->type].name, shape_text(shape).text, begin, writer->data_bytes);
}

bool safetensors_begin(struct safetensors_writer *writer, struct sealed_writer *folder, const char *name,
                       snug_error *error) {
    const struct span opening = span_of("{\"__metadata__\":{\"format\":\"pt\"}");
    int64_t unpadded = opening.length + writer->entries.length + 1;
    int64_t length = round_up(unpadded, LENGTH_BYTES);
    /* Trailing spaces align the data, for readers that map the file into memory. */
    buffer_print(&writer->entries, "}%*s", (int)(length - unpadded), "");
    return buffer_check(&writer->entries, error) && sealed_file_open(&writer->file, folder, name, error) &&
           sealed_file_write(&writer->file, &length, LENGTH_BYTES, error) &&
           sealed_file_write(&writer->file, opening.text, opening.length, error) &&
           sealed_file_write(&writer->file, writer->entries.data, writer->entries.length, error);
}

bool safetensors_end(struct safetensors_writer *writer, bool ok, snug_error *error) {
    ok = ok && sealed_file_finish(&writer->file, error);
    sealed_file_close(&writer->file);
    buffer_free(&writer->entries);
    return ok;
}
