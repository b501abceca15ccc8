/* A draft is a token store (store.h) that is being written. It saves its progress whenever it finishes a shard, so a
 * process that is killed loses the work of one shard at most. */
#pragma once

#include "data/store/holdout.h"
#include "data/store/store.h"

#define PROGRESS_NAME "progress.json"

/* How far a draft has come. It has no padding, so that it can be saved as a list of numbers. */
struct progress {
    int64_t chunks; /* chunks of ids that the tokenizing threads have delivered */
    int64_t shards[STREAM_COUNT];
    int64_t digest; /* a running hash of the training stream and its index */
    struct counts counts;
};

struct shard_writer {
    struct sealed_file file;
    char *pages;    /* a buffer of finished pages, followed by the ids of the unfinished one */
    int64_t filled; /* bytes in that buffer */
    int64_t page;   /* the number of the unfinished page in its shard */
};

/* A zeroed draft is closed. */
struct draft {
    struct sealed_writer folder;
    json_t *recipe;
    bool is_saved; /* the tokenizer and the train/validation split are on the disk, so the draft can be resumed */
    double valid_share;
    struct progress progress;
    struct shard_writer writers[STREAM_COUNT];
    /* The caller sets the rest before the first ids. */
    const struct tokenizers *tokenizers;
    bool is_marked; /* the ids carry a loss mask */
    const char *bundle_kind;
    int32_t eos_token;
};

/* Resumes the draft of the store at `path` if there is an intact one with the same `recipe` (the description of the
 * input files and settings), and otherwise begins one. */
MUST_CHECK bool draft_open(struct draft *draft, const char *path, json_t *recipe, snug_error *error);
/* Writes progress.json, from which a later process can resume. */
MUST_CHECK bool draft_save(struct draft *draft, snug_error *error);
/* Appends ids to one of the store's streams. */
MUST_CHECK bool draft_append(struct draft *draft, int stream, const int32_t *ids, int64_t count, snug_error *error);
/* Counts a chunk of the tokenizing threads as written, and saves the draft if that has filled a shard. */
MUST_CHECK bool draft_end_chunk(struct draft *draft, snug_error *error);
/* Turns the draft into the store, replacing an earlier one atomically. */
MUST_CHECK bool draft_commit(struct draft *draft, json_t *summary, snug_error *error);
/* Leaves a saved draft on the disk, and removes an unsaved one. */
void draft_close(struct draft *draft);

/* The hidden folder, beside the store at `path`, in which its draft is written. */
struct path draft_path(const char *path);
