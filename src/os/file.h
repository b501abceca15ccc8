/* Paths and files. All of snug's file access passes through these functions, so that tests can make it fail. An error
 * message names the path and gives the system's reason. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <limits.h>
#include <stdint.h>

/* A path that is passed by value. The array is longer than the system allows a path to be, so the system refuses a path
 * that was truncated here, and never takes it for another. */
struct path {
    char text[PATH_MAX + 8];
};

/* A file name made only of these characters cannot lead out of its folder, unless it is "..". Names that come from a
 * file or a server are checked against them. */
#define PLAIN_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

PRINTF_LIKE(1) struct path path_format(const char *format, ...);
struct path path_join(const char *folder, const char *name);
struct path path_parent(const char *path);
/* The last component of a path, as a pointer into `path`. */
const char *path_name(const char *path);
/* Makes a path absolute. If it exists, its symbolic links are resolved too. */
struct path path_absolute(const char *path);
/* The temporary name ".NAME.unfinished" beside `path`. A file or folder is written there, and renamed when complete. */
struct path path_unfinished(const char *path);
/* Whether `path` ends in `suffix`, ignoring case. */
bool path_has_suffix(const char *path, const char *suffix);
/* Whether `path` is `folder` or lies below it, after symbolic links are resolved. */
bool path_is_inside(const char *path, const char *folder);
bool path_exists(const char *path);
bool path_is_folder(const char *path);
bool path_is_link(const char *path);
bool path_is_regular(const char *path);

/* File metadata that changes whenever the file is written or replaced. */
struct file_stamp {
    int64_t size;
    int64_t inode;
    int64_t modified; /* mtime, in nanoseconds */
    int64_t changed;  /* ctime, in nanoseconds */
};

MUST_CHECK bool path_stamp(const char *path, struct file_stamp *stamp, snug_error *error);

#define STANDARD_INPUT_NAME "standard input"

enum file_mode { FILE_READ, FILE_CREATE, FILE_UPDATE, FILE_EDIT };

/* An open file. A zero-initialized struct is a closed file, on which file_close does nothing. */
struct file {
    bool is_open;
    int descriptor;
    char *path;
    const snug_observer *observer; /* asked whether to stop when a signal interrupts a read; may be NULL */
};

/* Opens a file. FILE_CREATE truncates it. FILE_UPDATE creates it if needed, can read anywhere, and appends. FILE_EDIT
 * also writes anywhere. */
MUST_CHECK bool file_open(struct file *file, const char *path, enum file_mode mode, snug_error *error);
/* Opens data to read, which may be a pipe, or "-" for standard input. When a signal interrupts a blocked read, the
 * observer is asked whether to stop. A terminal as standard input is refused, since waiting for it would look like a
 * hang. */
MUST_CHECK bool file_open_input(struct file *file, const char *path, const snug_observer *observer, snug_error *error);
/* Like file_open_input, but accepts a terminal. For commands that answer each line as it is typed. */
MUST_CHECK bool file_open_live(struct file *file, const char *path, const snug_observer *observer, snug_error *error);
/* Creates a file of `bytes` zeros in `folder` and unlinks it at once, so that it disappears when it is closed. It uses
 * direct I/O where the file system has that, so offsets, addresses and lengths must be multiples of 4,096. */
MUST_CHECK bool file_open_nameless(struct file *file, const char *folder, int64_t bytes, snug_error *error);
/* Reads up to `length` bytes from the current position; fewer only at the end of the file. */
MUST_CHECK bool file_read(struct file *file, void *bytes, int64_t length, int64_t *got, snug_error *error);
/* Reads what a pipe or a terminal has ready, and blocks only if that is nothing. `got` is 0 at the end of the input. */
MUST_CHECK bool file_read_some(struct file *file, void *bytes, int64_t length, int64_t *got, snug_error *error);
/* Whether a read would return within `seconds`. */
bool file_is_ready(const struct file *file, double seconds);
/* Reads exactly `length` bytes at `offset`, and fails if the file ends first. */
MUST_CHECK bool file_read_at(const struct file *file, int64_t offset, void *bytes, int64_t length, snug_error *error);
MUST_CHECK bool file_write(struct file *file, const void *bytes, int64_t length, snug_error *error);
/* Writes all `length` bytes at `offset`, or at the current position if `offset` is negative. */
MUST_CHECK bool file_write_at(const struct file *file, int64_t offset, const void *bytes, int64_t length,
                              snug_error *error);
MUST_CHECK bool file_size(const struct file *file, int64_t *size, snug_error *error);
MUST_CHECK bool file_truncate(struct file *file, int64_t size, snug_error *error);
MUST_CHECK bool file_sync(struct file *file, snug_error *error);
/* Drops the cached pages of a synced file, so that the next read comes from the disk. */
void file_forget(const struct file *file);
/* Asks the system to fetch a range that will be read soon. */
void file_prefetch(const struct file *file, int64_t offset, int64_t length);
/* Takes an exclusive lock without waiting. `taken` is false if another process holds it. The lock lasts until the file
 * is closed or the process ends. */
MUST_CHECK bool file_try_lock(struct file *file, bool *taken, snug_error *error);
void file_close(struct file *file);

/* Appends the whole file to `content`, refusing one of more than `limit` bytes. */
MUST_CHECK bool file_load(const char *path, int64_t limit, struct buffer *content, snug_error *error);
/* Replaces a file's content atomically: a crash leaves either the old content or the new. */
MUST_CHECK bool file_replace(const char *path, const void *bytes, int64_t length, snug_error *error);

/* Sets `error` to "cannot <action> <path>: <errno's text>." and returns false. */
bool file_fail(const char *action, const char *path, snug_status status, snug_error *error);
