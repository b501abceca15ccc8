/* The hash log: what the first pass over the data records for the train/validation split.
 *
 * The data is divided into blocks, each a record or a part of a long text. The log has a hash of each block and of each
 * of its long lines, with white space ignored. From the log alone the split is decided and validation is checked
 * against training, without reading the data again or holding it in memory. */
#pragma once

#include "base/checksum.h"
#include "data/readers/reader.h"
#include "data/store/frequent.h"
#include "data/store/spool.h"

enum { MAX_BLOCK_BYTES = 64 * 1024, LONG_LINE_BYTES = 40 };

/* A block's entry in the log. `line_count` line entries follow it. */
struct block_entry {
    uint64_t hash;
    int32_t bytes;
    int16_t line_count;
    bool opens_group;
    bool is_in_group;
};

struct line_entry {
    uint64_t hash;
    int32_t start; /* the line's offset in its block */
    int32_t bytes; /* including the line end */
};

/* A group is a set of blocks that should fall into the same subset (training or validation): the blocks of one
 * document, or the chats that have the same first question. */
struct group_entry {
    uint64_t hash;
    /* The size without white space; 0 for a chat or a single record, which is never too large to stay in one subset. */
    int64_t bytes;
};

struct hash_log {
    struct spool blocks;         /* each block_entry, followed by its line entries */
    struct spool groups;         /* a group_entry for each block that opens a group */
    struct spool example_hashes; /* a hash of each whole example, completions included */
    struct spool strata;         /* for labelled data, an int32_t for each block: the index of its label, or -1 */
    int32_t stratum_count;       /* 0 if the split is not stratified */
    bool has_examples;           /* the data is pairs or chats, and not plain text */
    int64_t block_count;
    int64_t training_blocks; /* the number of blocks from the training files; those of the validation files follow */
    int64_t training_bytes;

    /* Majority votes among the training examples, which detect an instruction that nearly all of them share. */
    struct vote questions; /* the vote on the chats' first questions (group hashes) */
    struct vote prompts;   /* the vote on the examples' prompts or sources (block hashes) */

    struct checksum *group_hash; /* the running hash of the current document */
    int64_t group_bytes;
    bool is_in_group;
    char *packed;             /* scratch for a block without its white space */
    struct line_entry *lines; /* scratch for a block's line entries */
    struct buffer message;    /* scratch for the text of a chat's message */
};

/* Call hash_log_close afterwards, even on failure. */
MUST_CHECK bool hash_log_open(struct hash_log *hash_log, struct spool_set *spools, bool has_examples,
                              snug_error *error);
/* Logs the next block. Plain text must come in blocks of at most MAX_BLOCK_BYTES. `is_record` says that the reader gave
 * the block's document in one piece, as it does a JSON record. A failure is recorded in the spool_set (spool.h). */
void hash_log_add(struct hash_log *hash_log, const struct document_piece *block, bool is_record, bool is_training);
/* Logs the label of the block that was just added. */
static inline void hash_log_add_stratum(struct hash_log *hash_log, int32_t stratum) {
    spool_put(&hash_log->strata, &stratum, sizeof stratum);
}
void hash_log_close(struct hash_log *hash_log);

/* The length of the block that `text` starts with: all of a short text, or else as many whole lines, or failing that
 * whole characters, as fit in MAX_BLOCK_BYTES. */
int64_t block_length(struct span text);
