/* The token store: tokenized data on the disk, with its tokenizer. The training and the validation subset are each one
 * stream of ids, cut into shard files. Training reads windows of a stream as it needs them, so the data's size affects
 * neither memory nor start-up time.
 *
 * A store of pairs also has an index stream, and keeps its validation pairs as text: see pairs.h. A store of prompts
 * and completions has an index too, and its ids carry the loss mask. So has a store of bundles: see bundle.h.
 *
 * A shard is a sequence of pages, each of which holds ids and then their checksum. So every read is verified without
 * reading more than its own pages. */
#pragma once

#include "base/sealed.h"
#include "data/store/summary.h"
#include "data/tokenizer/tokenizers.h"

extern const struct sealed_format store_format;

enum { PAGE_BYTES = 4096, PAGE_CHECKSUM_BYTES = 8, PAGE_ID_BYTES = PAGE_BYTES - PAGE_CHECKSUM_BYTES };

/* A store's streams are numbered: first the two subsets (training and validation), and then the following. */
enum { STREAM_INDEX = SUBSET_COUNT, STREAM_VALID_TEXT, STREAM_COUNT };

struct shard {
    struct file file;
    int64_t first; /* the position of the shard's first id in its stream */
    int64_t tokens;
};

/* An open store, which any thread may read. Its files stay open, so it remains readable if its folder is replaced or
 * removed. A zero-initialized store is closed. */
struct store {
    struct path path;
    json_t *manifest;
    struct shard *shards[STREAM_COUNT];
    int64_t shard_counts[STREAM_COUNT];
    int64_t tokens[STREAM_COUNT];
    int64_t id_bytes;        /* the size of a stored token id: 2 or 4, little-endian */
    int64_t vocabulary;      /* the tokenizer's size, or the larger of the source's and the target's */
    bool is_marked;          /* the ids carry the loss mask in their low bits: see base/example.h */
    const char *bundle_kind; /* points into the manifest; NULL unless the examples are bundles */
    int32_t eos_token;
    struct file tokenizers[TOKENIZER_FILES];
};

/* Returns `path` if it is a token store, or the store inside it if it is a run's folder. Empty if there is no store. */
struct path store_locate(const char *path);

/* Opens a store. Every file's size is checked, but file checksums are verified only for the first 32 MiB. Call
 * store_close afterwards, even on failure. */
enum sealed_state store_open(struct store *store, const char *path, snug_error *error);
void store_close(struct store *store);

/* The recipe describes the files and settings that the store was made from. For the summary, see summary.h. */
const json_t *store_recipe(const struct store *store);
const json_t *store_summary(const struct store *store);
/* A hash of the training stream, which does not depend on how the stream is cut into shards. */
const char *store_digest(const struct store *store);

/* Reads `count` ids of a stream from position `first`. The stream is a ring: after its last id comes its first. */
MUST_CHECK bool store_read(const struct store *store, int stream, int64_t first, int64_t count, int32_t *ids,
                           snug_error *error);
/* Asks the system to prefetch a range of a stream, so that the disk can fetch several windows at once. */
void store_prefetch(const struct store *store, int stream, int64_t first, int64_t count);

/* The stored size of one item of a stream, in a store whose token ids take `id_bytes`. */
int64_t stream_item_bytes(int stream, int64_t id_bytes);
struct label shard_name(int stream, int64_t index);
/* The checksum includes the page's number in its shard, so that a page in the wrong place is detected. */
uint64_t page_checksum(const void *ids, int64_t bytes, int64_t page);
