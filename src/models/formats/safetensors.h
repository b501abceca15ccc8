/* Reads and writes the safetensors format: a 64-bit length, a JSON header of that length, and then the tensors' bytes
 * with no gaps. Tensors are read in pieces and widened to fp32, so no file has to fit in memory. PyTorch's files
 * (pytorch.h) are read through the same functions. */
#pragma once

#include "base/json.h"
#include "base/names.h"
#include "base/sealed.h"

/* Ends the name of the index of a sharded model, which says which shard holds each tensor. */
#define INDEX_SUFFIX ".index.json"

enum stored_type { STORED_F32, STORED_F16, STORED_BF16 };

int64_t stored_bytes(enum stored_type type);
/* The name of a type in a safetensors header, such as "BF16", and in PyTorch, such as "bfloat16". */
const char *stored_type_dtype(enum stored_type type);
const char *stored_type_torch_name(enum stored_type type);
/* The type with a name of PyTorch's; fp32 for any other name. */
enum stored_type stored_type_named(const char *torch_name);
/* Converts fp32 values to `type`, packed at the start of the same array. Returns false if a result is not finite. */
MUST_CHECK bool narrow_in_place(float *values, int64_t count, enum stored_type type);

struct tensor_shape {
    int dimensions; /* 1 or 2 */
    int64_t rows;   /* 1 for a vector */
    int64_t columns;
    bool is_bytes; /* the tensor holds quantised data as U8, which is read four bytes at a time as if it were fp32 */
};

struct file_range {
    const struct file *file;
    int64_t offset; /* in bytes, from the start of the file */
    int64_t bytes;
};

/* Where the scales of a tensor in bitsandbytes' NF4 lie; see bitsandbytes.h. */
struct nf4_scales {
    int64_t block_numbers; /* how many numbers share a scale; 0 if the tensor is not quantized */
    struct file_range absmax;
    /* With double quantization, scale i is nested_map[absmax[i]] * nested_absmax[i / nested_block] + nested_offset. */
    int64_t nested_block; /* 0 if `absmax` holds the scales as floats */
    struct file_range nested_absmax;
    struct file_range nested_map;
    float nested_offset;
};

/* Some whole rows of a matrix that its file holds column by column. */
struct row_cache {
    int64_t offset; /* of the matrix in its file */
    int64_t row_bytes;
    int64_t first_row;
    int64_t rows;
    char *bytes;
    int64_t capacity;
};

/* Where a tensor's data lies. */
struct stored_tensor {
    enum stored_type type; /* for a quantized tensor, the type that it had before */
    int64_t offset;        /* in bytes, from the start of the file */
    const struct file *file;
    struct nf4_scales nf4;
    struct row_cache *cache; /* NULL unless the matrix is stored column by column */
    struct tensor_shape shape;
};

struct safetensors_shard {
    struct file file;
    int64_t data_offset;
    int64_t data_bytes;
    struct row_cache cache;
};

/* An open safetensors file, or all the shards that an index names. A zeroed struct can be closed. */
struct safetensors {
    struct path path;
    struct safetensors_shard *shards;
    int64_t shard_count;
    json_t *header; /* the shards' headers merged, with the number of its "shard" added to each tensor's entry */
};

/* Lists the files that `path` stands for: the file itself, or the shards of an index. An index may name only files in
 * its own folder. */
MUST_CHECK bool safetensors_list(const char *path, struct names *paths, snug_error *error);
/* Opens a file or an index. A matrix in NF4 and its scales become one tensor, with the shape and the type that the
 * matrix had before it was quantized. Call safetensors_close whether or not this succeeds. */
MUST_CHECK bool safetensors_open(struct safetensors *file, const char *path, snug_error *error);
bool safetensors_has(const struct safetensors *file, const char *name);
/* Reads the shape of a tensor. Fails if the tensor is missing, or is neither a vector nor a matrix. */
MUST_CHECK bool safetensors_shape(const struct safetensors *file, const char *name, struct tensor_shape *shape,
                                  snug_error *error);
/* Locates the bytes of an entry of the header, which must number from `low` to `high`. `name` is for the message. */
MUST_CHECK bool safetensors_locate(const struct safetensors *file, const json_t *entry, const char *name, int64_t low,
                                   int64_t high, struct file_range *range, snug_error *error);
/* Locates a tensor. Fails if it is missing, has another shape or an unsupported type, or runs past the file's end. */
MUST_CHECK bool safetensors_find(const struct safetensors *file, const char *name, struct tensor_shape shape,
                                 struct stored_tensor *tensor, snug_error *error);
/* Reads `count` elements as fp32, starting at element `first`. */
MUST_CHECK bool safetensors_read(struct stored_tensor tensor, int64_t first, int64_t count, float *out,
                                 snug_error *error);
/* Reads them in their stored type, which must not be quantized. */
MUST_CHECK bool safetensors_read_stored(struct stored_tensor tensor, int64_t first, int64_t count, void *out,
                                        snug_error *error);
void safetensors_close(struct safetensors *file);

/* Writes one file into a sealed folder, which is atomic and checksummed (base/sealed.h). Start from zeros and a `type`,
 * declare every tensor, call safetensors_begin, write the tensors' bytes to `file` in the order of declaration, and
 * always call safetensors_end. */
struct safetensors_writer {
    enum stored_type type;
    struct buffer entries; /* the JSON header's entries for the tensors that are declared so far */
    int64_t data_bytes;
    struct sealed_file file;
};

void safetensors_declare(struct safetensors_writer *writer, const char *name, struct tensor_shape shape);
/* Creates the file and writes its header. */
MUST_CHECK bool safetensors_begin(struct safetensors_writer *writer, struct sealed_writer *folder, const char *name,
                                  snug_error *error);
/* If `ok`, records the file in the folder's manifest. Then releases the writer in either case. Returns whether all went
 * well. */
MUST_CHECK bool safetensors_end(struct safetensors_writer *writer, bool ok, snug_error *error);
