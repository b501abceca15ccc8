/* Writes the streams of a token store as pages in shards, and saves its progress after each shard. */
#include "data/store/draft.h"

#include "base/memory.h"
#include "data/store/pairs.h"
#include "os/folder.h"

enum {
    BUFFERED_PAGES = 32,
    PROGRESS_NUMBERS = sizeof(struct progress) / sizeof(int64_t),
    /* Shards grow with the store: a terabyte takes about two hundred shards, and the last holds about 5% of it. */
    FIRST_SHARD_BYTES = 4 * 1024 * 1024,
    SHARDS_PER_DOUBLING = 16,
};

struct path draft_path(const char *path) {
    return path_format("%s/.%s.draft", path_parent(path).text, path_name(path));
}

/* Returns whether the saved progress is intact and applies. Another version of snug may cut chunks differently. */
static bool read_progress(const json_t *saved, const json_t *recipe, struct progress *progress) {
    const json_t *numbers = json_object_get(saved, "numbers");
    int64_t values[PROGRESS_NUMBERS];
    for (size_t i = 0; i < PROGRESS_NUMBERS; i++) {
        values[i] = json_integer_value(json_array_get(numbers, i));
    }
    memcpy(progress, values, sizeof values);
    return json_text_is(saved, "version", SNUG_VERSION) && json_equal(json_object_get(saved, "recipe"), recipe) &&
           json_array_size(numbers) == PROGRESS_NUMBERS &&
           json_text_is(saved, "xxh3", hash_text(hash_bytes(values, sizeof values)).text);
}

/* Restores the progress of an earlier draft, if that is usable. An I/O error is a failure and not a fresh start, so
 * that good work is not discarded. */
static bool resume_saved(struct draft *draft, const char *folder, json_t **saved, snug_error *error) {
    struct path path = path_join(folder, PROGRESS_NAME);
    struct progress progress;
    if (!path_is_regular(path.text)) {
        return true;
    }
    *saved = json_read_object(path.text, 0, error);
    if (!read_progress(*saved, draft->recipe, &progress)) {
        return *saved || error->status == SNUG_INVALID;
    }
    enum sealed_state state = sealed_check_files(folder, json_object_get(*saved, "files"), INT64_MAX, error);
    if (state == SEALED_INTACT) {
        draft->is_saved = true;
        draft->progress = progress;
        draft->valid_share = json_number_value(json_object_get(*saved, "valid_share"));
    }
    return state != SEALED_UNREADABLE;
}

bool draft_open(struct draft *draft, const char *path, json_t *recipe, snug_error *error) {
    struct path folder = draft_path(path);
    json_t *saved = NULL;
    *draft = (struct draft){.recipe = recipe};
    bool ok = resume_saved(draft, folder.text, &saved, error) &&
              sealed_continue(&draft->folder, path, folder.text,
                              draft->is_saved ? json_object_get(saved, "files") : NULL, error);
    json_decref(saved);
    for (int stream = 0; ok && stream < STREAM_COUNT; stream++) {
        draft->writers[stream].pages = memory_allocate(BUFFERED_PAGES, PAGE_BYTES, error);
        ok = draft->writers[stream].pages != NULL;
    }
    return ok;
}

bool draft_save(struct draft *draft, snug_error *error) {
    int64_t values[PROGRESS_NUMBERS];
    struct buffer text = {0};
    memcpy(values, &draft->progress, sizeof values);
    buffer_print(&text, "{\"version\": \"" SNUG_VERSION "\", \"valid_share\": %s, \"xxh3\": \"%s\", \"numbers\": [",
                 format_real(draft->valid_share).text, hash_text(hash_bytes(values, sizeof values)).text);
    for (int i = 0; i < PROGRESS_NUMBERS; i++) {
        buffer_print(&text, "%s%lld", i > 0 ? "," : "", (long long)values[i]);
    }
    buffer_print(&text, "], \"recipe\": ");
    json_append(&text, draft->recipe, 0);
    buffer_print(&text, ", \"files\": ");
    json_append(&text, draft->folder.files, 0);
    buffer_print(&text, "}\n");
    bool ok = buffer_check(&text, error) &&
              file_replace(path_join(draft->folder.unfinished.text, PROGRESS_NAME).text, text.data, text.length, error);
    draft->is_saved |= ok;
    buffer_free(&text);
    return ok;
}

static int64_t vocabulary(const struct draft *draft) {
    return max64(draft->tokenizers->target.token_count, draft->tokenizers->separate_source.token_count);
}

static int64_t id_bytes(const struct draft *draft) {
    return !draft->bundle_kind && vocabulary(draft) << (draft->is_marked ? MARK_BITS : 0) <= UINT16_MAX + 1 ? 2 : 4;
}

/* Appends the checksum of the unfinished page, and writes the buffered pages if they are full or the shard ends. */
static bool end_page(struct draft *draft, int stream, bool ends_shard, snug_error *error) {
    struct shard_writer *writer = &draft->writers[stream];
    int64_t bytes = writer->filled % PAGE_BYTES;
    if (bytes > 0) {
        uint64_t checksum = page_checksum(writer->pages + writer->filled - bytes, bytes, writer->page++);
        memcpy(writer->pages + writer->filled, &checksum, sizeof checksum);
        writer->filled += PAGE_CHECKSUM_BYTES;
    }
    if (writer->filled < (int64_t)BUFFERED_PAGES * PAGE_BYTES && !ends_shard) {
        return true;
    }
    bool ok = (writer->file.file.is_open ||
               sealed_file_open(&writer->file, &draft->folder, shard_name(stream, draft->progress.shards[stream]).text,
                                error)) &&
              sealed_file_write(&writer->file, writer->pages, writer->filled, error);
    writer->filled = 0;
    return ok;
}

bool draft_append(struct draft *draft, int stream, const int32_t *ids, int64_t count, snug_error *error) {
    struct shard_writer *writer = &draft->writers[stream];
    uint64_t digest = (uint64_t)draft->progress.digest;
    int64_t size = stream_item_bytes(stream, id_bytes(draft));
    while (count > 0) {
        int64_t run = min64(count, (PAGE_ID_BYTES - writer->filled % PAGE_BYTES) / size);
        char *to = writer->pages + writer->filled;
        for (int64_t i = 0; i < run; i++) {
            /* Four bytes are always copied. The next item or the checksum overwrites those that a narrower item does
             * not need. */
            memcpy(to + i * size, &ids[i], sizeof *ids);
            digest = digest * UINT64_C(0x9E3779B97F4A7C15) + (uint64_t)ids[i] + 1;
        }
        writer->filled += run * size;
        ids += run;
        count -= run;
        if (writer->filled % PAGE_BYTES == PAGE_ID_BYTES && !end_page(draft, stream, false, error)) {
            return false;
        }
    }
    draft->progress.digest =
        stream == SUBSET_TRAIN || stream == STREAM_INDEX ? (int64_t)digest : draft->progress.digest;
    return true;
}

static bool finish_shards(struct draft *draft, snug_error *error) {
    bool ok = true;
    for (int stream = 0; ok && stream < STREAM_COUNT; stream++) {
        struct shard_writer *writer = &draft->writers[stream];
        if (writer->page > 0 || writer->filled > 0) {
            ok = end_page(draft, stream, true, error) && sealed_file_finish(&writer->file, error);
            sealed_file_close(&writer->file);
            writer->page = 0;
            draft->progress.shards[stream]++;
        }
    }
    return ok && draft_save(draft, error);
}

bool draft_end_chunk(struct draft *draft, snug_error *error) {
    struct progress *progress = &draft->progress;
    progress->chunks++;
    int64_t pages = 0;
    int64_t shards = 0;
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        pages = max64(pages, draft->writers[stream].page);
        shards = max64(shards, progress->shards[stream]);
    }
    return pages * PAGE_BYTES < (int64_t)FIRST_SHARD_BYTES << shards / SHARDS_PER_DOUBLING ||
           finish_shards(draft, error);
}

bool draft_commit(struct draft *draft, json_t *summary, snug_error *error) {
    const struct tokenizer *tokenizer = &draft->tokenizers->target;
    struct span end = draft->eos_token >= 0 ? token_span(tokenizer, draft->eos_token) : span_of("");
    // clang-format off
    json_t *content = json_pack("{sO sI sI sb ss* si so ss sO}",
                                "recipe", draft->recipe,
                                "id_bytes", (json_int_t)id_bytes(draft),
                                "vocabulary", (json_int_t)vocabulary(draft),
                                "marked", draft->is_marked,
                                "bundles", draft->bundle_kind,
                                "end_token", draft->eos_token,
                                "end_text", json_lossy_string(format_label("%.*s", (int)end.length, end.text).text),
                                "digest", hash_text((uint64_t)draft->progress.digest).text,
                                "summary", summary);
    // clang-format on
    bool ok = finish_shards(draft, error);
    json_object_del(draft->folder.files, SPLIT_NAME);
    ok = ok && sealed_commit(&draft->folder, &store_format, content, error) &&
         folder_remove(path_join(draft->folder.path.text, SPLIT_NAME).text, error) &&
         folder_remove(path_join(draft->folder.path.text, PROGRESS_NAME).text, error);
    json_decref(content);
    return ok;
}

void draft_close(struct draft *draft) {
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        sealed_file_close(&draft->writers[stream].file);
        memory_free(draft->writers[stream].pages);
    }
    if (draft->is_saved) {
        sealed_suspend(&draft->folder);
    }
    sealed_end(&draft->folder);
    *draft = (struct draft){0};
}
