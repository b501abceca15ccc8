/* Reads and writes the entries of a run's file of references. */
#include "tasks/references.h"

#include "base/checksum.h"
#include "base/random.h"

struct entry {
    float losses[REFERENCE_LOSSES];
    uint64_t checksum;
};

static uint64_t checksum_of(const struct references *references, int64_t index, const float *losses) {
    return random_at(references->key, (uint64_t)index) ^ hash_bytes(losses, REFERENCE_LOSSES * (int64_t)sizeof *losses);
}

bool references_open(struct references *references, const char *path, int64_t count, uint64_t key, snug_error *error) {
    *references = (struct references){.key = key};
    return file_open(&references->file, path, FILE_EDIT, error) &&
           file_truncate(&references->file, count * (int64_t)sizeof(struct entry), error);
}

void references_close(struct references *references) {
    file_close(&references->file);
}

bool references_find(const struct references *references, int64_t index, float *losses, bool *found,
                     snug_error *error) {
    struct entry entry = {0};
    bool ok = file_read_at(&references->file, index * (int64_t)sizeof entry, &entry, sizeof entry, error);
    memcpy(losses, entry.losses, sizeof entry.losses);
    *found = ok && entry.checksum == checksum_of(references, index, losses);
    return ok;
}

bool references_get(const struct references *references, int64_t index, const float *own, float *losses,
                    snug_error *error) {
    bool found = false;
    bool ok = references_find(references, index, losses, &found, error);
    if (!ok || found) {
        return ok;
    }
    if (!references->is_recording) {
        return FAIL(error, SNUG_FAILED, "%s is damaged. The same command computes it again, and resumes.",
                    references->file.path);
    }
    const struct entry entry = {{own[0], own[1]}, checksum_of(references, index, own)};
    memcpy(losses, own, sizeof entry.losses);
    return file_write_at(&references->file, index * (int64_t)sizeof entry, &entry, sizeof entry, error);
}
