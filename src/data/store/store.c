/* Opens a token store, and reads ids from its shards page by page. */
#include "data/store/store.h"

#include "base/example.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "os/folder.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "ids and weights are stored as they lie in memory");

#define CHECKED_ON_OPENING_BYTES (32 * MIB)

const struct sealed_format store_format = {"snug token store", 1};

struct label shard_name(int stream, int64_t index) {
    static const char *const names[STREAM_COUNT] = {"train", "valid", "index", "valid-text"};
    return format_label("%s-%05lld.tokens", names[stream], (long long)index);
}

int64_t stream_item_bytes(int stream, int64_t id_bytes) {
    return stream == STREAM_INDEX ? 4 : stream == STREAM_VALID_TEXT ? 1 : id_bytes;
}

uint64_t page_checksum(const void *ids, int64_t bytes, int64_t page) {
    return hash_bytes(ids, bytes) + (uint64_t)page;
}

/* Whether a folder is a token store, by its manifest or by its first shard. Either is enough, so that a store that
 * lacks a file is reported as damaged. */
static bool is_store(const char *path) {
    bool claims = false;
    return (sealed_has_format(path, store_format.name, &claims, &(snug_error){0}) && claims) ||
           path_is_regular(path_join(path, shard_name(SUBSET_TRAIN, 0).text).text);
}

struct path store_locate(const char *path) {
    struct path inner = path_join(path, RUN_DATA_NAME);
    return is_store(path) ? path_format("%s", path) : is_store(inner.text) ? inner : (struct path){{0}};
}

static const json_t *content_of(const struct store *store, const char *key) {
    return json_object_get(json_object_get(store->manifest, "content"), key);
}

const json_t *store_recipe(const struct store *store) {
    return content_of(store, "recipe");
}

const json_t *store_summary(const struct store *store) {
    return content_of(store, "summary");
}

const char *store_digest(const struct store *store) {
    return json_text_or(json_object_get(store->manifest, "content"), "digest", "");
}

static bool open_shards(struct store *store, int stream, snug_error *error) {
    const json_t *files = json_object_get(store->manifest, "files");
    int64_t count = 0;
    while (json_object_get(files, shard_name(stream, count).text)) {
        count++;
    }
    store->shards[stream] = memory_allocate(count, sizeof(struct shard), error);
    bool ok = store->shards[stream] != NULL;
    for (int64_t i = 0; ok && i < count; i++) {
        struct shard *shard = &store->shards[stream][store->shard_counts[stream]++];
        int64_t bytes = 0;
        ok = file_open(&shard->file, path_join(store->path.text, shard_name(stream, i).text).text, FILE_READ, error) &&
             file_size(&shard->file, &bytes, error);
        shard->first = store->tokens[stream];
        shard->tokens = max64(0, bytes - divide_up(bytes, PAGE_BYTES) * PAGE_CHECKSUM_BYTES) /
                        stream_item_bytes(stream, store->id_bytes);
        store->tokens[stream] += shard->tokens;
    }
    return ok;
}

enum sealed_state store_open(struct store *store, const char *path, snug_error *error) {
    *store = (struct store){.path = path_format("%s", path)};
    enum sealed_state state =
        sealed_open_quickly(path, &store_format, CHECKED_ON_OPENING_BYTES, &store->manifest, error);
    if (state != SEALED_INTACT) {
        return state;
    }
    store->id_bytes = json_integer_value(content_of(store, "id_bytes")) == 2 ? 2 : 4;
    store->vocabulary = json_integer_value(content_of(store, "vocabulary"));
    store->is_marked = json_is_true(content_of(store, "marked"));
    store->bundle_kind = json_string_value(content_of(store, "bundles"));
    store->eos_token = (int32_t)json_integer_value(content_of(store, "end_token"));
    bool ok = (json_is_object(store_recipe(store)) && json_is_object(store_summary(store)) && store->vocabulary > 0 &&
               store->eos_token >= -1 && store->eos_token < store->vocabulary) ||
              FAIL(error, SNUG_INVALID, "%s does not say what its tokens are. Prepare it again.", path);
    for (int i = 0; ok && i < TOKENIZER_FILES; i++) {
        bool is_absent =
            i < LANGUAGES && json_is_missing(json_object_get(store->manifest, "files"), tokenizer_file_names[i]);
        ok = is_absent ||
             file_open(&store->tokenizers[i], path_join(path, tokenizer_file_names[i]).text, FILE_READ, error);
    }
    for (int stream = 0; ok && stream < STREAM_COUNT; stream++) {
        ok = open_shards(store, stream, error);
    }
    ok = ok && (store->tokens[SUBSET_TRAIN] > 0 || FAIL(error, SNUG_INVALID, "%s holds no tokens to train on.", path));
    return ok ? SEALED_INTACT : SEALED_UNREADABLE;
}

void store_close(struct store *store) {
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        for (int64_t i = 0; i < store->shard_counts[stream]; i++) {
            file_close(&store->shards[stream][i].file);
        }
        memory_free(store->shards[stream]);
    }
    for (int i = 0; i < TOKENIZER_FILES; i++) {
        file_close(&store->tokenizers[i]);
    }
    json_decref(store->manifest);
    *store = (struct store){0};
}

/* Where one id of a stream lies: its shard's file, and its page there. */
struct page_location {
    const struct file *file;
    int64_t page;
    int64_t ids;     /* the number of ids in the page */
    int64_t skipped; /* the number of ids in the page before the wanted id */
    int64_t id_bytes;
    int64_t limit; /* every valid id is below this */
};

static struct page_location find_page(const struct store *store, int stream, int64_t position) {
    const struct shard *shard = store->shards[stream];
    position %= store->tokens[stream];
    for (int64_t count = store->shard_counts[stream]; count > 1; count -= count / 2) {
        shard += shard[count / 2].first <= position ? count / 2 : 0;
    }
    int64_t id_bytes = stream_item_bytes(stream, store->id_bytes);
    int64_t per_page = PAGE_ID_BYTES / id_bytes;
    int64_t page = (position - shard->first) / per_page;
    int64_t limit = stream < SUBSET_COUNT && !store->bundle_kind
                        ? store->vocabulary << (store->is_marked ? MARK_BITS : 0)
                        : INT64_C(1) << 31;
    return (struct page_location){.file = &shard->file,
                                  .page = page,
                                  .ids = min64(per_page, shard->tokens - page * per_page),
                                  .skipped = (position - shard->first) % per_page,
                                  .id_bytes = id_bytes,
                                  .limit = limit};
}

void store_prefetch(const struct store *store, int stream, int64_t first, int64_t count) {
    struct page_location location = find_page(store, stream, first);
    file_prefetch(location.file, location.page * PAGE_BYTES,
                  divide_up((location.skipped + count) * location.id_bytes, PAGE_ID_BYTES) * PAGE_BYTES);
}

/* Reads `count` ids from one page, and verifies the page's checksum and the ids' range. */
static bool read_from_page(const struct store *store, struct page_location location, int64_t count, int32_t *ids,
                           snug_error *error) {
    union {
        uint8_t bytes[PAGE_BYTES];
        uint16_t narrow[PAGE_BYTES / 2];
        uint32_t wide[PAGE_BYTES / 4];
    } page;
    int64_t bytes = location.ids * location.id_bytes;
    uint64_t checksum = 0;
    if (!file_read_at(location.file, location.page * PAGE_BYTES, &page, bytes + PAGE_CHECKSUM_BYTES, error)) {
        error->status = SNUG_FAILED;
        return false;
    }
    memcpy(&checksum, page.bytes + bytes, sizeof checksum);
    bool is_intact = checksum == page_checksum(&page, bytes, location.page);
    for (int64_t i = 0; i < count; i++) {
        int64_t at = location.skipped + i;
        uint32_t id = location.id_bytes == 2   ? page.narrow[at]
                      : location.id_bytes == 4 ? page.wide[at]
                                               : page.bytes[at];
        is_intact &= id < location.limit;
        ids[i] = (int32_t)id;
    }
    return is_intact ||
           FAIL(error, SNUG_FAILED,
                "%s is damaged at byte %s. Delete %s, so that it is prepared again, or restore it from a copy.",
                location.file->path, format_count(location.page * PAGE_BYTES).text, store->path.text);
}

bool store_read(const struct store *store, int stream, int64_t first, int64_t count, int32_t *ids, snug_error *error) {
    bool ok = true;
    for (int64_t done = 0, run = 0; ok && done < count; done += run) {
        struct page_location location = find_page(store, stream, first + done);
        run = min64(count - done, location.ids - location.skipped);
        ok = read_from_page(store, location, run, ids + done, error);
    }
    return ok;
}
