/* The result of the train/validation split, as a file. It lists the blocks (records, or parts of long texts) that are
 * held out for validation, and the byte ranges of those blocks that are dropped because they also occur in the training
 * data. An unfinished store keeps the file, so that preparing can resume. */
#pragma once

#include "base/sealed.h"
#include "data/store/spool.h"

#define SPLIT_NAME "split.bin"

/* The file's entries are in the order of the data. A held-out block's first entry has 0 bytes, and each further entry
 * is a range of the block to drop. */
struct holdout_entry {
    int64_t block;
    int32_t start;
    int32_t bytes;
};

/* A reader of the file. It must not be moved while it is open. A zero-initialized reader holds nothing out. */
struct holdout {
    struct spool_set spools;
    struct spool spool;
    struct holdout_entry next;
    bool has_next;
};

/* Writes a spool of entries as the file `name`. Cleaning lists the pairs that it flags in the same way. */
MUST_CHECK bool block_list_save(struct spool *entries, struct sealed_writer *folder, const char *name,
                                snug_error *error);
MUST_CHECK bool holdout_open(struct holdout *holdout, const char *folder, const char *name, snug_error *error);
void holdout_close(struct holdout *holdout);

/* Whether a block is held out. Blocks must be asked about in ascending order. A read error is recorded in `spools`. */
bool holdout_has(struct holdout *holdout, int64_t block);
/* Takes the next range to drop from the block that holdout_has has just found. False if the block has no more. */
bool holdout_take_range(struct holdout *holdout, int64_t block, struct holdout_entry *range);
