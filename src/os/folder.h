/* Creating, listing, replacing and removing folders, in such a way that a crash never leaves a partial folder under its
 * final name. */
#pragma once

#include "base/names.h"
#include "os/file.h"

/* The file that marks a folder as a training run's. The process that owns the run holds a lock on it. */
#define RUN_LOCK_NAME "run.lock"
/* The subfolders of a run: its token store, its checkpoints and its final model. */
#define RUN_DATA_NAME "data"
#define RUN_CHECKPOINTS_NAME "checkpoints"
#define RUN_MODEL_NAME "model"
/* Appended to the name of a model or checkpoint folder that a run moves aside. An adapter looks for its base model
 * there too. */
#define EARLIER_SUFFIX "-earlier"

/* Creates a folder and any missing parents, like `mkdir -p`. */
MUST_CHECK bool folder_create(const char *path, snug_error *error);
/* Adds the names in a folder that do not start with a dot, and sorts the list. A missing folder counts as empty. */
MUST_CHECK bool folder_list(const char *path, struct names *names, snug_error *error);
/* Like folder_list, but includes hidden names, except the temporary ones of path_unfinished. */
MUST_CHECK bool folder_list_with_hidden(const char *path, struct names *names, snug_error *error);
bool folder_contains(const char *path, const char *name);
/* Whether a folder has any entry, hidden or not, whose name `is_known` rejects. True if the folder cannot be read. */
bool folder_has_others(const char *path, bool (*is_known)(const char *name));
/* Syncs the folder that holds `path`, so that its name survives a power cut. */
MUST_CHECK bool folder_sync_parent(const char *path, snug_error *error);
/* Renames a file or folder, and syncs the new name. */
MUST_CHECK bool folder_move(const char *from, const char *to, snug_error *error);
/* Moves `from` to `to`, and removes what was at `to`. The swap is atomic where the file system allows. */
MUST_CHECK bool folder_replace(const char *from, const char *to, snug_error *error);
/* Removes a file, or a folder with all its content. Symbolic links are not followed. A missing path is no error. */
MUST_CHECK bool folder_remove(const char *path, snug_error *error);
/* Like folder_remove, but ignores failure. For temporary folders, which folder_remove_unfinished cleans up later. */
void folder_discard(const char *path);
/* An unused name: `path` itself, or else the first of `path`-2, `path`-3 and so on that does not exist. */
struct path folder_unused_name(const char *path);
bool folder_is_writable(const char *path);
/* Whether the folder can be listed and entered. If not, errno says why. */
bool folder_is_readable(const char *path);
/* The absolute form of `path` if it exists, and else its nearest ancestor that does. */
struct path folder_nearest(const char *path);
/* The folder that the XDG environment `variable` names, or else $HOME/`fallback`. Empty if neither is set. */
struct path folder_from_xdg(const char *variable, const char *fallback);
/* A number that identifies the file system of an existing path, or -1. */
int64_t folder_disk(const char *path);
/* The free disk space for an ordinary user at `path`, which need not exist yet; INT64_MAX if that is unknown. */
int64_t folder_free_bytes(const char *path);
/* Whether `path` is on a file system that lives in RAM, such as tmpfs. */
bool folder_is_in_memory(const char *path);
/* Removes the temporary entries of path_unfinished that a killed process left in a folder. An entry is removed only if
 * `is_own` accepts its name, which is passed without the leading dot. */
MUST_CHECK bool folder_remove_unfinished(const char *path, bool (*is_own)(const char *name), snug_error *error);

/* Makes `path` a symbolic link to `target`, and replaces a dangling link there. If `path` already leads to a file, as
 * when another process has just made the link, it is left alone. */
MUST_CHECK bool link_create(const char *target, const char *path, snug_error *error);
