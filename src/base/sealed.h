/* Sealed folders: the atomic, checksummed way in which checkpoints, token stores and models are written.
 *
 * A folder is written under a hidden temporary name. Each file is checksummed from memory as it is written, then
 * synced, dropped from the page cache and read back. Only then is the folder renamed. Its manifest.json states the
 * format, the version, every file's size and checksum, and a checksum of the manifest itself. */
#pragma once

#include "base/checksum.h"
#include "base/json.h"

#define MANIFEST_NAME "manifest.json"

struct sealed_format {
    const char *name;
    int version; /* the version that is written, and the newest that can be read */
};

struct sealed_writer {
    struct path path;       /* the final name */
    struct path unfinished; /* the folder that is being written */
    json_t *files;          /* the size and checksum of each finished file, by name */
};

/* A file that is being written into a sealed folder. Several may be open at once. Zero-initialized, it is closed. */
struct sealed_file {
    struct sealed_writer *folder;
    struct file file;
    struct checksum *checksum;
    int64_t size;
    int64_t name_start; /* where in the file's path its name in the folder starts. That may be FOLDER/NAME */
};

/* Starts a folder that will become `path`. Call sealed_end whether or not this succeeds. */
MUST_CHECK bool sealed_begin(struct sealed_writer *writer, const char *path, snug_error *error);
/* Like sealed_begin, for work that can be resumed by a later process. It writes in the folder `draft`, which already
 * holds the finished `files` of an earlier writer. If `files` is NULL, the draft is emptied first. */
MUST_CHECK bool sealed_continue(struct sealed_writer *writer, const char *path, const char *draft, json_t *files,
                                snug_error *error);
/* Releases the writer, but leaves its draft folder on the disk for a later sealed_continue. */
void sealed_suspend(struct sealed_writer *writer);
MUST_CHECK bool sealed_add(struct sealed_writer *writer, const char *name, const struct buffer *content,
                           snug_error *error);
/* Adds a file that people are meant to edit. Once the folder is committed, changing or deleting that file is no damage.
 * sealed_find_changes still finds an edit, so that the edit is not lost. */
MUST_CHECK bool sealed_add_editable(struct sealed_writer *writer, const char *name, const struct buffer *content,
                                    snug_error *error);
/* Adds a file with `json` as indented text, and takes ownership of `json`. */
MUST_CHECK bool sealed_add_json(struct sealed_writer *writer, const char *name, json_t *json, snug_error *error);
MUST_CHECK bool sealed_add_copy(struct sealed_writer *writer, const char *name, const struct file *from,
                                snug_error *error);
/* Writes the manifest, reads the folder back to verify it, and renames it to its final name, replacing what was there.
 * `content` is the format's own part of the manifest. */
MUST_CHECK bool sealed_commit(struct sealed_writer *writer, const struct sealed_format *format, json_t *content,
                              snug_error *error);
/* Releases the writer, and removes its temporary folder if that was neither committed nor suspended. */
void sealed_end(struct sealed_writer *writer);

MUST_CHECK bool sealed_file_open(struct sealed_file *file, struct sealed_writer *writer, const char *name,
                                 snug_error *error);
MUST_CHECK bool sealed_file_write(struct sealed_file *file, const void *bytes, int64_t length, snug_error *error);
/* Syncs the file to the disk, and records its size and checksum for the manifest. */
MUST_CHECK bool sealed_file_finish(struct sealed_file *file, snug_error *error);
void sealed_file_close(struct sealed_file *file);

enum sealed_state {
    SEALED_INTACT,
    SEALED_DAMAGED,   /* the error says which file, and how */
    SEALED_UNREADABLE /* not known to be damaged: a newer version, or a failure of this process */
};

/* Verifies every file of a folder, and its format unless `format` is NULL. If the folder is intact, `manifest` is set,
 * and the caller must release it. */
enum sealed_state sealed_open(const char *path, const struct sealed_format *format, json_t **manifest,
                              snug_error *error);
/* Like sealed_open, but once `read_budget` bytes have been checksummed, the remaining files are checked only by
 * size. */
enum sealed_state sealed_open_quickly(const char *path, const struct sealed_format *format, int64_t read_budget,
                                      json_t **manifest, snug_error *error);
/* Verifies the files in `path` against `files`, the list that a writer or a manifest has of them. Checksums stop after
 * `read_budget` bytes. */
enum sealed_state sealed_check_files(const char *path, json_t *files, int64_t read_budget, snug_error *error);

/* Atomically replaces the `content` in an intact folder's manifest. The other files are not touched. */
MUST_CHECK bool sealed_replace_content(const char *path, const struct sealed_format *format, json_t *content,
                                       snug_error *error);
/* Finds out whether removing `path` would lose anything that snug did not write: an extra file, an edit or a symbolic
 * link. A file larger than `max_read_bytes` is compared only by size. A folder without an intact manifest counts as
 * changed. */
MUST_CHECK bool sealed_find_changes(const char *path, int64_t max_read_bytes, bool *has_changes, snug_error *error);

/* Sets `matches` if the folder's manifest names a format that starts with `format`, even if the folder is damaged.
 * Fails only on a failure of this process, such as running out of memory. */
MUST_CHECK bool sealed_has_format(const char *path, const char *format, bool *matches, snug_error *error);
/* Reads a manifest without verifying anything; `manifest` is NULL if the file is missing or is not JSON. Fails only on
 * a failure of this process, such as running out of memory. */
MUST_CHECK bool sealed_peek(const char *path, json_t **manifest, snug_error *error);
