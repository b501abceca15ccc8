#include "hub/hub.h"

#include "base/folder.h"
#include "base/numbers.h"
#include "base/report.h"
#include "hub/digest.h"
#include "hub/download.h"

#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

enum { LOCK_WAIT_MICROSECONDS = 100 * 1000 };

static bool is_plain(const char *name, size_t length) {
    return length > 0 && name[0] != '.' && strspn(name, PLAIN_NAME_CHARACTERS) == length;
}

bool is_hub_name(const char *text, const char *path) {
    const char *slash = strchr(text, '/');
    return slash && is_plain(text, (size_t)(slash - text)) && is_plain(slash + 1, strlen(slash + 1)) &&
           !path_has_suffix(text, ".json") && !path_exists(path_parent(path).text);
}

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static struct path first_word_of(const char *text) {
    return path_format("%.*s", (int)strcspn(text, " \t\r\n"), text);
}

/* `word` is empty if the file is missing, too large or another user's. A failure of this process is an error. */
static bool read_first_word(const char *path, struct path *word, snug_error *error) {
    struct buffer content = {0};
    snug_error fault;
    bool was_read = file_load(path, 4 * KIB, &content, &fault);
    *word = first_word_of(was_read ? buffer_text(&content) : "");
    buffer_free(&content);
    return was_read || fault.status == SNUG_INVALID || FAIL(error, fault.status, "%s", fault.message);
}

/* A part of the repository's own folder in `root`. */
static struct path part_in(const struct repository *repository, const char *root, const char *part) {
    const char *name = repository->name.text;
    int owner = (int)strcspn(name, "/");
    return path_format("%s/models--%.*s--%s/%s", root, owner, name, name + owner + 1, part);
}

static struct path part_of(const struct repository *repository, const char *part) {
    return part_in(repository, repository->cache.text, part);
}

bool repository_open(struct repository *repository, const char *name, const snug_observer *observer,
                     snug_error *error) {
    const char *offline = variable("HF_HUB_OFFLINE");
    const char *token = variable("HF_TOKEN");
    const char *endpoint = variable("HF_ENDPOINT") ? variable("HF_ENDPOINT") : "https://huggingface.co";
    struct path caches = folder_of_user("XDG_CACHE_HOME", ".cache");
    if (!variable("HF_HUB_CACHE") && !variable("HF_HOME") && !*caches.text) {
        return FAIL(error, SNUG_INVALID, "set HF_HOME to the folder that downloads are to be kept in.");
    }
    struct path home =
        variable("HF_HOME") ? path_format("%s", variable("HF_HOME")) : path_join(caches.text, "huggingface");
    *repository = (struct repository){
        .name = path_format("%s", name),
        .cache = variable("HF_HUB_CACHE") ? path_format("%s", variable("HF_HUB_CACHE")) : path_join(home.text, "hub"),
        .endpoint = path_format("%.*s", (int)strlen(endpoint) - path_has_suffix(endpoint, "/"), endpoint),
        .token = first_word_of(token ? token : ""),
        .is_offline = offline && strchr("1tTyY", *offline) != NULL,
        .observer = observer,
    };
    repository->is_offline |= offline && strcasecmp(offline, "on") == 0;
    struct path commit;
    if ((!token && !read_first_word(path_join(home.text, "token").text, &repository->token, error)) ||
        !read_first_word(part_of(repository, "refs/main").text, &commit, error)) {
        return false;
    }
    repository->commit = format_label("%s", is_digest(commit.text) ? commit.text : "");
    return true;
}

struct path repository_folder(const struct repository *repository) {
    return part_of(repository, format_label("snapshots/%s", repository->commit.text).text);
}

static struct path absence_mark(const struct repository *repository, const char *name) {
    return path_format("%s/%s/%s", part_of(repository, ".no_exist").text, repository->commit.text, name);
}

static bool already_says(const char *path, const char *text) {
    struct path word;
    snug_error ignored;
    return path_exists(path) && read_first_word(path, &word, &ignored) && strcmp(word.text, text) == 0;
}

/* Processes that fetch at once share the unfinished file, which only the first of them can rename. */
static bool write_small(const char *path, const char *text, snug_error *error) {
    return folder_create(path_parent(path).text, error) &&
           (file_replace(path, text, (int64_t)strlen(text), error) || already_says(path, text));
}

/* The lock is the one that the hub's own programs take. */
static bool download_alone(struct repository *repository, const char *name, const struct response *facts,
                           const char *blob, snug_error *error) {
    struct path path = part_in(repository, path_join(repository->cache.text, ".locks").text,
                               path_format("%s.lock", facts->etag.text).text);
    struct file lock = {0};
    bool taken = false;
    bool ok = folder_create(path_parent(path.text).text, error) && folder_create(path_parent(blob).text, error) &&
              file_open(&lock, path.text, FILE_UPDATE, error);
    while (ok && (ok = file_try_lock(&lock, &taken, error)) && !taken) {
        report(repository->observer, SNUG_EVENT_PROGRESS, "Waiting for another download of %s", name);
        usleep(LOCK_WAIT_MICROSECONDS);
        ok = may_continue(repository->observer, error);
    }
    ok = ok && (path_exists(blob) || hub_download(repository, name, facts, blob, error));
    file_close(&lock);
    return ok;
}

static bool keep(struct repository *repository, const char *name, const struct response *facts, snug_error *error) {
    if (!is_plain(facts->etag.text, strlen(facts->etag.text)) || !repository->commit.text[0]) {
        return FAIL(error, SNUG_FAILED, "%s does not answer as the hub does: it gives no commit or checksum for %s.",
                    repository->endpoint.text, name);
    }
    struct path blob = path_format("blobs/%s", facts->etag.text);
    struct path link = path_join(repository_folder(repository).text, name);
    if (!download_alone(repository, name, facts, part_of(repository, blob.text).text, error) ||
        !folder_create(path_parent(link.text).text, error)) {
        return false;
    }
    /* Another process may have made the link meanwhile, or an old one may point to nothing. */
    if (!path_exists(link.text)) {
        unlink(link.text);
    }
    return symlink(path_format("../../%s", blob.text).text, link.text) == 0 || path_exists(link.text) ||
           file_fail("link", link.text, SNUG_FAILED, error);
}

bool repository_fetch(struct repository *repository, const char *name, bool *found, snug_error *error) {
    bool is_known = repository->commit.text[0];
    *found = is_known && folder_holds(repository_folder(repository).text, name);
    if (*found || (is_known && path_exists(absence_mark(repository, name).text))) {
        return true;
    }
    if (repository->is_offline) {
        return FAIL(error, SNUG_INVALID, "%s of %s is not in %s, and HF_HUB_OFFLINE is set.", name,
                    repository->name.text, repository->cache.text);
    }
    struct response facts;
    repository->has_used_network = true;
    repository->http = repository->http ? repository->http : http_open(error);
    if (!repository->http || !hub_ask(repository, name, &facts, error)) {
        return false;
    }
    if (!is_known && is_digest(facts.commit.text)) {
        repository->commit = facts.commit;
        if (!write_small(part_of(repository, "refs/main").text, facts.commit.text, error)) {
            return false;
        }
    }
    *found = facts.status != 404;
    return *found ? keep(repository, name, &facts, error)
                  : !repository->commit.text[0] || write_small(absence_mark(repository, name).text, "", error);
}

void repository_close(struct repository *repository) {
    http_close(repository->http);
    repository->http = NULL;
}
