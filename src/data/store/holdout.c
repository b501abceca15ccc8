/* Reads the list of held-out blocks in step with the data. */
#include "data/store/holdout.h"

#include "base/numbers.h"

static void advance(struct holdout *holdout) {
    holdout->has_next = spool_get(&holdout->spool, &holdout->next, sizeof holdout->next);
}

bool holdout_open(struct holdout *holdout, const char *folder, const char *name, snug_error *error) {
    *holdout = (struct holdout){0};
    spool_open_file(&holdout->spool, &holdout->spools, path_join(folder, name).text);
    advance(holdout);
    return spool_set_check(&holdout->spools, error);
}

void holdout_close(struct holdout *holdout) {
    spool_close(&holdout->spool);
    holdout->has_next = false;
}

bool holdout_has(struct holdout *holdout, int64_t block) {
    while (holdout->has_next && holdout->next.block < block) {
        advance(holdout);
    }
    return holdout->has_next && holdout->next.block == block;
}

bool holdout_take_range(struct holdout *holdout, int64_t block, struct holdout_entry *range) {
    advance(holdout);
    *range = holdout->next;
    return holdout->has_next && range->block == block;
}

bool block_list_save(struct spool *entries, struct sealed_writer *folder, const char *name, snug_error *error) {
    char bytes[SPOOL_BYTES];
    struct sealed_file file;
    bool ok = sealed_file_open(&file, folder, name, error);
    spool_rewind(entries);
    for (int64_t left = entries->bytes; ok && left > 0 && spool_get(entries, bytes, min64(left, SPOOL_BYTES));
         left -= SPOOL_BYTES) {
        ok = sealed_file_write(&file, bytes, min64(left, SPOOL_BYTES), error);
    }
    ok = ok && spool_set_check(entries->spools, error) && sealed_file_finish(&file, error);
    sealed_file_close(&file);
    return ok;
}
