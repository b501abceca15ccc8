/* Folder operations on POSIX and Linux calls. The parent folder is synced after each new name, so that the name
 * survives a power cut. */
#include "os/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

static bool is_visible(const char *name) {
    return name[0] != '.';
}

static bool is_unfinished(const char *name) {
    return name[0] == '.' && path_has_suffix(name, ".unfinished");
}

/* The name of the next entry other than "." and "..". Returns NULL at the end, and then errno is 0 unless it failed. */
static const char *next_name(DIR *folder) {
    const struct dirent *entry = NULL;
    do {
        errno = 0;
        entry = readdir(folder);
    } while (entry && (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0));
    return entry ? entry->d_name : NULL;
}

static bool list_matching(const char *path, bool (*matches)(const char *), struct names *names, snug_error *error) {
    DIR *folder = opendir(path);
    if (!folder) {
        return errno == ENOENT || file_fail("list", path, SNUG_INVALID, error);
    }
    bool ok = true;
    for (const char *name = NULL; ok && (name = next_name(folder));) {
        ok = !matches(name) || names_add(names, name, error);
    }
    ok = ok && (errno == 0 || file_fail("list", path, SNUG_FAILED, error));
    closedir(folder);
    names_sort(names);
    return ok;
}

bool folder_sync_parent(const char *path, snug_error *error) {
    struct file folder;
    bool ok = file_open(&folder, path_parent(path).text, FILE_READ, error) && file_sync(&folder, error);
    file_close(&folder);
    return ok;
}

bool folder_create(const char *path, snug_error *error) {
    struct path partial = path_join(path, "");
    for (char *end = partial.text + 1; *end; end++) {
        if (*end != '/') {
            continue;
        }
        *end = '\0';
        if (!path_is_folder(partial.text)) {
            if (mkdir(partial.text, 0777) != 0 && !(errno == EEXIST && path_is_folder(partial.text))) {
                bool is_system_failure = errno == ENOSPC || errno == EDQUOT || errno == EIO || errno == ENOMEM;
                return file_fail("create the folder", partial.text, is_system_failure ? SNUG_FAILED : SNUG_INVALID,
                                 error);
            }
            if (!folder_sync_parent(partial.text, error)) {
                return false;
            }
        }
        *end = '/';
    }
    return true;
}

bool folder_list(const char *path, struct names *names, snug_error *error) {
    return list_matching(path, is_visible, names, error);
}

static bool is_finished(const char *name) {
    return !is_unfinished(name);
}

bool folder_list_with_hidden(const char *path, struct names *names, snug_error *error) {
    return list_matching(path, is_finished, names, error);
}

bool folder_contains(const char *path, const char *name) {
    return path_exists(path_join(path, name).text);
}

/* This allocates no list of names, so running out of memory cannot be mistaken for finding an unknown file. */
bool folder_has_others(const char *path, bool (*is_known)(const char *name)) {
    DIR *folder = opendir(path);
    if (!folder) {
        return errno != ENOENT;
    }
    const char *name = next_name(folder);
    while (name && is_known(name)) {
        name = next_name(folder);
    }
    bool found = name || errno != 0;
    closedir(folder);
    return found;
}

bool folder_move(const char *from, const char *to, snug_error *error) {
    return (rename(from, to) == 0 || file_fail("rename", from, SNUG_FAILED, error)) && folder_sync_parent(to, error);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *position) {
    (void)status;
    (void)kind;
    (void)position;
    return remove(path);
}

bool folder_remove(const char *path, snug_error *error) {
    enum { OPEN_FOLDERS = 8 };
    struct path doomed = path_format("%s", path);
    if (is_visible(path_name(path)) && !path_is_regular(path)) {
        /* Rename it to a hidden name first, so that a kill leaves no half-removed folder under its real name. */
        doomed = path_unfinished(path_format("%s.old", path).text);
        folder_discard(doomed.text); /* left by a removal that was killed; it would block the rename */
        if (rename(path, doomed.text) != 0) {
            return errno == ENOENT || file_fail("remove", path, SNUG_FAILED, error);
        }
    }
    return nftw(doomed.text, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT ||
           file_fail("remove", path, SNUG_FAILED, error);
}

void folder_discard(const char *path) {
    IGNORE_RESULT(folder_remove(path, &(snug_error){0}));
}

bool folder_replace(const char *from, const char *to, snug_error *error) {
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_EXCHANGE) == 0) {
        return folder_sync_parent(to, error) && folder_remove(from, error);
    }
    /* Either `to` does not exist, or the file system cannot exchange two names atomically. */
    if (errno != ENOENT && errno != EINVAL && errno != ENOSYS) {
        return file_fail("replace", to, SNUG_FAILED, error);
    }
    return folder_remove(to, error) && folder_move(from, to, error);
}

struct path folder_unused_name(const char *path) {
    struct path name = path_format("%s", path);
    for (int number = 2; path_exists(name.text) || path_is_link(name.text); number++) {
        name = path_format("%s-%d", path, number);
    }
    return name;
}

bool folder_is_writable(const char *path) {
    return access(path, W_OK) == 0;
}

bool folder_is_readable(const char *path) {
    return access(path, R_OK | X_OK) == 0;
}

struct path folder_nearest(const char *path) {
    struct path at = path_absolute(path);
    while (!path_exists(at.text) && strlen(at.text) > 1) {
        at = path_parent(at.text);
    }
    return at;
}

struct path folder_from_xdg(const char *variable, const char *fallback) {
    const char *named = getenv(variable);
    const char *home = getenv("HOME");
    return named && *named ? path_format("%s", named) : home && *home ? path_join(home, fallback) : (struct path){0};
}

int64_t folder_disk(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? (int64_t)status.st_dev : -1;
}

/* Describes the file system that `path` is on, or would be on. All zeros if that is unknown. */
static struct statfs file_system_of(const char *path) {
    struct statfs system;
    return statfs(folder_nearest(path).text, &system) == 0 ? system : (struct statfs){0};
}

int64_t folder_free_bytes(const char *path) {
    struct statfs system = file_system_of(path);
    return system.f_blocks > 0 ? (int64_t)system.f_bavail * system.f_frsize : INT64_MAX;
}

bool folder_is_in_memory(const char *path) {
    struct statfs system = file_system_of(path);
    return system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC;
}

bool folder_remove_unfinished(const char *path, bool (*is_own)(const char *name), snug_error *error) {
    struct names names = {0};
    bool ok = list_matching(path, is_unfinished, &names, error);
    for (int64_t i = 0; ok && i < names.count; i++) {
        ok = !is_own(names.items[i] + 1) || folder_remove(path_join(path, names.items[i]).text, error);
    }
    names_free(&names);
    return ok;
}

bool link_create(const char *target, const char *path, snug_error *error) {
    if (!path_exists(path)) {
        unlink(path);
    }
    return symlink(target, path) == 0 || path_exists(path) || file_fail("link", path, SNUG_FAILED, error);
}
