/* Opening, reading and writing files. The functions on paths are in path.c. */
#include "os/file.h"

#include "base/format.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/observer.h"
#include "os/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

bool file_fail(const char *action, const char *path, snug_status status, snug_error *error) {
    return FAIL(error, status, "cannot %s %s: %s.", action, path, strerror(errno));
}

/* Makes a struct file of an open descriptor. On failure the descriptor is closed. */
static bool wrap_descriptor(struct file *file, int descriptor, const char *path, snug_error *error) {
    *file = (struct file){.is_open = true, .descriptor = descriptor, .path = memory_copy_string(path, error)};
    if (!file->path) {
        file_close(file);
    }
    return file->is_open;
}

static bool open_standard_input(struct file *file, snug_error *error) {
    *file = (struct file){0};
    int descriptor = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    return descriptor >= 0 ? wrap_descriptor(file, descriptor, STANDARD_INPUT_NAME, error)
                           : file_fail("read", STANDARD_INPUT_NAME, SNUG_INVALID, error);
}

bool file_open(struct file *file, const char *path, enum file_mode mode, snug_error *error) {
    static const int flags[] = {
        [FILE_READ] = O_RDONLY,
        [FILE_CREATE] = O_WRONLY | O_CREAT | O_TRUNC,
        [FILE_UPDATE] = O_RDWR | O_CREAT | O_APPEND,
        [FILE_EDIT] = O_RDWR | O_CREAT,
    };
    *file = (struct file){0};
    int descriptor = open(path, flags[mode] | O_CLOEXEC, 0666);
    if (descriptor >= 0) {
        return wrap_descriptor(file, descriptor, path, error);
    }
    bool bad_name = errno == ENOENT || errno == ENOTDIR || errno == EACCES || errno == ENAMETOOLONG;
    return mode == FILE_READ ? file_fail("read", path, bad_name ? SNUG_INVALID : SNUG_FAILED, error)
                             : file_fail("write", path, SNUG_FAILED, error);
}

bool file_open_nameless(struct file *file, const char *folder, int64_t bytes, snug_error *error) {
    struct path name = path_join(folder, ".spill-XXXXXX");
    struct path shown = path_format("the spill file in %s", folder);
    *file = (struct file){0};
    int descriptor = mkostemp(name.text, O_CLOEXEC);
    if (descriptor < 0) {
        return file_fail("write", shown.text, SNUG_FAILED, error);
    }
    unlink(name.text);
    fcntl(descriptor, F_SETFL, O_DIRECT);
    return wrap_descriptor(file, descriptor, shown.text, error) &&
           (fallocate(descriptor, 0, 0, bytes) == 0 || (errno == EOPNOTSUPP && ftruncate(descriptor, bytes) == 0) ||
            file_fail("write", shown.text, SNUG_FAILED, error));
}

bool file_open_live(struct file *file, const char *path, const snug_observer *observer, snug_error *error) {
    bool ok = false;
    do {
        errno = 0;
        ok = strcmp(path, "-") == 0 ? open_standard_input(file, error) : file_open(file, path, FILE_READ, error);
    } while (!ok && errno == EINTR && may_continue(observer, error));
    file->observer = observer;
    return ok;
}

bool file_open_input(struct file *file, const char *path, const snug_observer *observer, snug_error *error) {
    *file = (struct file){0};
    if (strcmp(path, "-") == 0 && isatty(STDIN_FILENO)) {
        return FAIL(error, SNUG_INVALID, "standard input is a terminal. Pipe the data in, or name a file.");
    }
    return file_open_live(file, path, observer, error);
}

/* One read, repeated if a signal interrupts it. A negative offset reads from the current position. */
static bool read_once(const struct file *file, int64_t offset, void *bytes, int64_t length, int64_t *got,
                      snug_error *error) {
    do {
        *got = offset < 0 ? read(file->descriptor, bytes, (size_t)length)
                          : pread(file->descriptor, bytes, (size_t)length, offset);
        if (*got < 0 && errno != EINTR) {
            return file_fail("read", file->path, errno == EISDIR ? SNUG_INVALID : SNUG_FAILED, error);
        }
    } while (*got < 0 && may_continue(file->observer, error));
    return *got >= 0;
}

bool file_read_some(struct file *file, void *bytes, int64_t length, int64_t *got, snug_error *error) {
    return read_once(file, -1, bytes, length, got, error);
}

bool file_is_ready(const struct file *file, double seconds) {
    return poll(&(struct pollfd){file->descriptor, POLLIN}, 1, (int)(seconds * 1000)) > 0;
}

/* Reads until `length` bytes have come or the file ends. A negative offset reads from the current position. */
static bool read_fully(const struct file *file, int64_t offset, char *bytes, int64_t length, int64_t *got,
                       snug_error *error) {
    *got = 0;
    for (int64_t count = 1; count > 0 && *got < length; *got += count) {
        if (!read_once(file, offset < 0 ? offset : offset + *got, bytes + *got, length - *got, &count, error)) {
            return false;
        }
    }
    return true;
}

bool file_read(struct file *file, void *bytes, int64_t length, int64_t *got, snug_error *error) {
    return read_fully(file, -1, bytes, length, got, error);
}

bool file_read_at(const struct file *file, int64_t offset, void *bytes, int64_t length, snug_error *error) {
    int64_t got = 0;
    return read_fully(file, offset, bytes, length, &got, error) &&
           (got == length || FAIL(error, SNUG_INVALID, "%s is cut short.", file->path));
}

bool file_write_at(const struct file *file, int64_t offset, const void *bytes, int64_t length, snug_error *error) {
    for (int64_t done = 0; done < length;) {
        const char *rest = (const char *)bytes + done;
        ssize_t count = offset < 0 ? write(file->descriptor, rest, (size_t)(length - done))
                                   : pwrite(file->descriptor, rest, (size_t)(length - done), offset + done);
        if (count < 0 && errno != EINTR) {
            return file_fail("write", file->path, SNUG_FAILED, error);
        }
        done += max64(count, 0);
    }
    return true;
}

bool file_write(struct file *file, const void *bytes, int64_t length, snug_error *error) {
    return file_write_at(file, -1, bytes, length, error);
}

bool file_size(const struct file *file, int64_t *size, snug_error *error) {
    struct stat status;
    if (fstat(file->descriptor, &status) != 0) {
        return file_fail("read", file->path, SNUG_FAILED, error);
    }
    *size = status.st_size;
    return true;
}

bool file_truncate(struct file *file, int64_t size, snug_error *error) {
    return ftruncate(file->descriptor, size) == 0 || file_fail("shorten", file->path, SNUG_FAILED, error);
}

bool file_sync(struct file *file, snug_error *error) {
    /* EINVAL means that the file system has nothing to sync, which some report for folders. */
    return fsync(file->descriptor) == 0 || errno == EINVAL || file_fail("sync", file->path, SNUG_FAILED, error);
}

void file_forget(const struct file *file) {
    posix_fadvise(file->descriptor, 0, 0, POSIX_FADV_DONTNEED);
}

void file_prefetch(const struct file *file, int64_t offset, int64_t length) {
    posix_fadvise(file->descriptor, offset, length, POSIX_FADV_WILLNEED);
}

bool file_try_lock(struct file *file, bool *taken, snug_error *error) {
    *taken = flock(file->descriptor, LOCK_EX | LOCK_NB) == 0;
    struct stat status;
    if (*taken && fstat(file->descriptor, &status) == 0 && status.st_nlink == 0) {
        *taken = false; /* the last holder deleted this lock file, and a new one may have its name */
        return true;
    }
    return *taken || errno == EWOULDBLOCK || file_fail("lock", file->path, SNUG_FAILED, error);
}

void file_close(struct file *file) {
    if (file->is_open) {
        close(file->descriptor);
        memory_free(file->path);
        *file = (struct file){0};
    }
}

bool file_load(const char *path, int64_t limit, struct buffer *content, snug_error *error) {
    struct file file;
    char chunk[16 * 1024];
    bool ok = file_open(&file, path, FILE_READ, error);
    for (int64_t got = sizeof chunk; ok && got == sizeof chunk;) {
        ok = file_read(&file, chunk, sizeof chunk, &got, error);
        buffer_append(content, chunk, got);
        if (ok && content->length > limit) {
            ok = FAIL(error, SNUG_INVALID, "%s is larger than %s. Is it the right file?", path,
                      format_bytes((double)limit).text);
        }
    }
    file_close(&file);
    return ok && buffer_check(content, error);
}

bool file_replace(const char *path, const void *bytes, int64_t length, snug_error *error) {
    struct path unfinished = path_unfinished(path);
    struct file file;
    bool ok = file_open(&file, unfinished.text, FILE_CREATE, error) && file_write(&file, bytes, length, error) &&
              file_sync(&file, error);
    file_close(&file);
    ok = ok && folder_move(unfinished.text, path, error);
    if (!ok) {
        unlink(unfinished.text);
    }
    return ok;
}
