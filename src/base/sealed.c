/* Writes and verifies sealed folders: folders whose manifest has the size and checksum of every file. */
#include "base/sealed.h"

#include "base/numbers.h"
#include "os/folder.h"

#include <math.h>

#define EDITABLE_KEY "editable"

static bool fail_reading_back(const struct sealed_writer *writer, snug_error *error) {
    error->status = SNUG_FAILED;
    error_prepend(error, "%s did not read back as it was written: ", writer->path.text);
    return false;
}

bool sealed_begin(struct sealed_writer *writer, const char *path, snug_error *error) {
    return sealed_continue(writer, path, path_unfinished(path).text, NULL, error);
}

bool sealed_continue(struct sealed_writer *writer, const char *path, const char *draft, json_t *files,
                     snug_error *error) {
    *writer = (struct sealed_writer){path_format("%s", path), path_format("%s", draft),
                                     files ? json_incref(files) : json_object()};
    return (writer->files || FAIL_NO_MEMORY(error)) && (files || folder_remove(draft, error)) &&
           folder_create(draft, error);
}

void sealed_suspend(struct sealed_writer *writer) {
    json_decref(writer->files);
    writer->files = NULL;
}

void sealed_end(struct sealed_writer *writer) {
    if (writer->files) {
        folder_discard(writer->unfinished.text);
        sealed_suspend(writer);
    }
}

bool sealed_file_open(struct sealed_file *file, struct sealed_writer *writer, const char *name, snug_error *error) {
    *file = (struct sealed_file){.folder = writer, .checksum = checksum_create(error)};
    const struct path path = path_join(writer->unfinished.text, name);
    file->name_start = (int64_t)(strlen(path.text) - strlen(name));
    return file->checksum && (!strchr(name, '/') || folder_create(path_parent(path.text).text, error)) &&
           file_open(&file->file, path.text, FILE_CREATE, error);
}

bool sealed_file_write(struct sealed_file *file, const void *bytes, int64_t length, snug_error *error) {
    checksum_add(file->checksum, bytes, length);
    file->size += length;
    return file_write(&file->file, bytes, length, error);
}

bool sealed_file_finish(struct sealed_file *file, snug_error *error) {
    if (!file_sync(&file->file, error) ||
        (strchr(file->file.path + file->name_start, '/') && !folder_sync_parent(file->file.path, error))) {
        return false;
    }
    file_forget(&file->file);
    json_t *entry = json_pack("{sIss}", "bytes", (json_int_t)file->size, "xxh3", checksum_text(file->checksum).text);
    return json_put(file->folder->files, file->file.path + file->name_start, entry, error);
}

void sealed_file_close(struct sealed_file *file) {
    file_close(&file->file);
    checksum_free(file->checksum);
    file->checksum = NULL;
}

bool sealed_add(struct sealed_writer *writer, const char *name, const struct buffer *content, snug_error *error) {
    struct sealed_file file = {0};
    bool ok = buffer_check(content, error) && sealed_file_open(&file, writer, name, error) &&
              sealed_file_write(&file, content->data, content->length, error) && sealed_file_finish(&file, error);
    sealed_file_close(&file);
    return ok;
}

bool sealed_add_json(struct sealed_writer *writer, const char *name, json_t *json, snug_error *error) {
    struct buffer content = {0};
    json_append(&content, json, JSON_PAGE);
    buffer_print(&content, "\n");
    bool ok = sealed_add(writer, name, &content, error);
    buffer_free(&content);
    json_decref(json);
    return ok;
}

bool sealed_add_copy(struct sealed_writer *writer, const char *name, const struct file *from, snug_error *error) {
    struct sealed_file copy = {0};
    char chunk[64 * 1024];
    int64_t size = 0;
    bool ok = file_size(from, &size, error) && sealed_file_open(&copy, writer, name, error);
    for (int64_t at = 0; ok && at < size; at += sizeof chunk) {
        int64_t length = min64(sizeof chunk, size - at);
        ok = file_read_at(from, at, chunk, length, error) && sealed_file_write(&copy, chunk, length, error);
    }
    ok = ok && sealed_file_finish(&copy, error);
    sealed_file_close(&copy);
    return ok;
}

/* The last lines of a manifest, which hold the checksum of all `length` bytes before them. */
static struct label trailer_for(const char *bytes, int64_t length) {
    return format_label(",\n  \"xxh3\": \"%s\"\n}\n", hash_text(hash_bytes(bytes, length)).text);
}

static bool write_manifest(const char *folder, const struct sealed_format *format, json_t *content, json_t *files,
                           snug_error *error) {
    json_t *manifest = json_pack("{sssisssOsO}", "format", format->name, "version", format->version, "written_by",
                                 "snug " SNUG_VERSION, "content", content, "files", files);
    struct buffer text = {0};
    json_append(&text, manifest, JSON_INDENT(2));
    json_decref(manifest);
    if (!text.failed) {
        text.length -= (int64_t)strlen("\n}");
        buffer_print(&text, "%s", trailer_for(text.data, text.length).text);
    }
    bool ok = buffer_check(&text, error) &&
              file_replace(path_join(folder, MANIFEST_NAME).text, text.data, text.length, error);
    buffer_free(&text);
    return ok;
}

bool sealed_commit(struct sealed_writer *writer, const struct sealed_format *format, json_t *content,
                   snug_error *error) {
    json_t *manifest = NULL;
    if (!write_manifest(writer->unfinished.text, format, content, writer->files, error)) {
        return false;
    }
    if (sealed_open(writer->unfinished.text, format, &manifest, error) != SEALED_INTACT) {
        return fail_reading_back(writer, error);
    }
    json_decref(manifest);
    return folder_replace(writer->unfinished.text, writer->path.text, error);
}

static enum sealed_state damaged(const char *name, const char *fault, snug_error *error) {
    error_set(error, SNUG_FAILED, "%s %s.", name, fault);
    return SEALED_DAMAGED;
}

/* A name may have one folder before it, which must not be a link. */
static bool stays_inside(const char *folder, const char *name) {
    const char *slash = strchr(name, '/');
    return name[0] != '.' && (!slash || (slash > name && slash[1] != '.' && !strchr(slash + 1, '/') &&
                                         !path_is_link(path_parent(path_join(folder, name).text).text)));
}

/* Checks one file against its manifest entry: its size always, and its checksum while `read_budget` is positive. The
 * bytes that are read are subtracted from the budget. */
static enum sealed_state check_file(const char *folder, const char *name, const json_t *entry, int64_t *read_budget,
                                    snug_error *error) {
    struct path path = path_join(folder, name);
    if (!stays_inside(folder, name) || !path_is_regular(path.text)) {
        return damaged(name, "is missing", error);
    }
    struct file_stamp stamp;
    if (!path_stamp(path.text, &stamp, error)) {
        return SEALED_UNREADABLE;
    }
    if (stamp.size != json_integer_value(json_object_get(entry, "bytes"))) {
        return damaged(name, "has the wrong size", error);
    }
    if (*read_budget <= 0) {
        return SEALED_INTACT;
    }
    *read_budget -= stamp.size;
    struct file file = {0};
    int64_t size = 0;
    enum sealed_state state = SEALED_UNREADABLE;
    struct checksum *checksum = checksum_create(error);
    if (checksum && file_open(&file, path.text, FILE_READ, error)) {
        bool matches = checksum_add_file(checksum, &file, &size, error) &&
                       (json_text_is(entry, "xxh3", checksum_text(checksum).text) ||
                        FAIL(error, SNUG_FAILED, "%s fails its checksum.", name));
        state = matches ? SEALED_INTACT : SEALED_DAMAGED;
    }
    file_close(&file);
    checksum_free(checksum);
    return state;
}

/* sealed_commit reads back only the files that may not change, so this one is read back here. */
bool sealed_add_editable(struct sealed_writer *writer, const char *name, const struct buffer *content,
                         snug_error *error) {
    if (!sealed_add(writer, name, content, error)) {
        return false;
    }
    json_t *entry = json_object_get(writer->files, name);
    return (check_file(writer->unfinished.text, name, entry, &(int64_t){INT64_MAX}, error) == SEALED_INTACT ||
            fail_reading_back(writer, error)) &&
           json_put(entry, EDITABLE_KEY, json_true(), error);
}

enum sealed_state sealed_check_files(const char *path, json_t *files, int64_t read_budget, snug_error *error) {
    enum sealed_state state = SEALED_INTACT;
    const char *name = NULL;
    json_t *entry = NULL;
    json_object_foreach (files, name, entry) {
        if (state == SEALED_INTACT && !json_is_true(json_object_get(entry, EDITABLE_KEY))) {
            state = check_file(path, name, entry, &read_budget, error);
        }
    }
    return state;
}

static enum sealed_state read_manifest(const char *folder, json_t **manifest, snug_error *error) {
    struct path path = path_join(folder, MANIFEST_NAME);
    if (!folder_is_readable(folder)) {
        file_fail("read", folder, SNUG_INVALID, error);
        return SEALED_UNREADABLE;
    }
    if (!path_is_regular(path.text)) {
        return damaged(MANIFEST_NAME, "is missing", error);
    }
    struct buffer text = {0};
    enum sealed_state state = SEALED_UNREADABLE;
    if (file_load(path.text, INT32_MAX, &text, error)) {
        int64_t body = text.length - (int64_t)strlen(trailer_for("", 0).text);
        if (body < 0 || strcmp(text.data + body, trailer_for(text.data, body).text) != 0) {
            state = damaged(MANIFEST_NAME, "fails its checksum", error);
        } else {
            *manifest = json_parse_object(text.data, text.length, 0, path.text, error);
            state = *manifest ? SEALED_INTACT : SEALED_UNREADABLE;
        }
    }
    buffer_free(&text);
    return state;
}

/* The largest number that a manifest may hold. No real count comes near it, and sums of such numbers cannot
 * overflow. */
static const double MAX_MANIFEST_NUMBER = 0x1p50;

static bool has_sane_numbers(json_t *json) {
    bool is_sane = fabs(json_number_value(json)) <= MAX_MANIFEST_NUMBER;
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach (json, key, member) {
        is_sane = is_sane && has_sane_numbers(member);
    }
    return is_sane;
}

static bool check_format(const char *path, const json_t *manifest, const struct sealed_format *format,
                         snug_error *error) {
    json_int_t version = json_integer_value(json_object_get(manifest, "version"));
    if (!json_text_is(manifest, "format", format->name)) {
        return FAIL(error, SNUG_INVALID, "%s is a %s, not a %s.", path, json_text_or(manifest, "format", "?"),
                    format->name);
    }
    if (version > format->version) {
        return FAIL(error, SNUG_INVALID,
                    "%s is a %s of version %lld, from %s. This snug reads up to version %d; upgrade it.", path,
                    format->name, (long long)version, json_text_or(manifest, "written_by", "?"), format->version);
    }
    return has_sane_numbers(json_object_get(manifest, "content")) ||
           FAIL(error, SNUG_INVALID, "the manifest of %s holds a number that is too large to be true.", path);
}

enum sealed_state sealed_open_quickly(const char *path, const struct sealed_format *format, int64_t read_budget,
                                      json_t **manifest, snug_error *error) {
    *manifest = NULL;
    enum sealed_state state = read_manifest(path, manifest, error);
    if (state == SEALED_INTACT && format && !check_format(path, *manifest, format, error)) {
        state = SEALED_UNREADABLE;
    }
    if (state == SEALED_INTACT) {
        state = sealed_check_files(path, json_object_get(*manifest, "files"), read_budget, error);
    }
    if (state != SEALED_INTACT) {
        json_decref(*manifest);
        *manifest = NULL;
    }
    return state;
}

enum sealed_state sealed_open(const char *path, const struct sealed_format *format, json_t **manifest,
                              snug_error *error) {
    return sealed_open_quickly(path, format, INT64_MAX, manifest, error);
}

bool sealed_replace_content(const char *path, const struct sealed_format *format, json_t *content, snug_error *error) {
    json_t *manifest = NULL;
    bool ok = read_manifest(path, &manifest, error) == SEALED_INTACT &&
              write_manifest(path, format, content, json_object_get(manifest, "files"), error);
    json_decref(manifest);
    return ok;
}

/* Lists a folder's files, with those of each folder in it as FOLDER/NAME. An empty folder is listed itself. */
static bool list_two_levels(const char *path, struct names *names, snug_error *error) {
    struct names top = {0};
    bool ok = folder_list_with_hidden(path, &top, error);
    for (int64_t i = 0; ok && i < top.count; i++) {
        const struct path inner = path_join(path, top.items[i]);
        struct names below = {0};
        ok = (!path_is_folder(inner.text) || path_is_link(inner.text) ||
              folder_list_with_hidden(inner.text, &below, error)) &&
             (below.count > 0 || names_add(names, top.items[i], error));
        for (int64_t j = 0; ok && j < below.count; j++) {
            ok = names_add(names, path_join(top.items[i], below.items[j]).text, error);
        }
        names_free(&below);
    }
    names_free(&top);
    return ok;
}

bool sealed_find_changes(const char *path, int64_t max_read_bytes, bool *has_changes, snug_error *error) {
    json_t *manifest = NULL;
    struct names names = {0};
    snug_error finding;
    enum sealed_state state =
        path_is_link(path) || !path_is_folder(path) ? SEALED_DAMAGED : read_manifest(path, &manifest, &finding);
    if (state == SEALED_INTACT && !list_two_levels(path, &names, &finding)) {
        state = SEALED_UNREADABLE;
    }
    for (int64_t i = 0; state == SEALED_INTACT && i < names.count; i++) {
        const char *name = names.items[i];
        const json_t *entry = json_object_get(json_object_get(manifest, "files"), name);
        int64_t read_budget = json_integer_value(json_object_get(entry, "bytes")) <= max_read_bytes;
        state = strcmp(name, MANIFEST_NAME) == 0 ? SEALED_INTACT
                : !entry || path_is_link(path_join(path, name).text)
                    ? SEALED_DAMAGED
                    : check_file(path, name, entry, &read_budget, &finding);
    }
    names_free(&names);
    json_decref(manifest);
    *has_changes = state != SEALED_INTACT;
    if (state == SEALED_UNREADABLE && finding.status == SNUG_FAILED) {
        *error = finding;
        return false;
    }
    return true;
}

bool sealed_has_format(const char *path, const char *format, bool *matches, snug_error *error) {
    struct path manifest = path_join(path, MANIFEST_NAME);
    struct file file = {0};
    char head[64] = "";
    bool ok = !path_is_regular(manifest.text) || (file_open(&file, manifest.text, FILE_READ, error) &&
                                                  file_read(&file, head, sizeof head - 1, &(int64_t){0}, error));
    file_close(&file);
    *matches = strstr(head, format_label("\"format\": \"%s", format).text) != NULL;
    return ok || error->status == SNUG_INVALID;
}

bool sealed_peek(const char *path, json_t **manifest, snug_error *error) {
    *manifest = json_read_object(path_join(path, MANIFEST_NAME).text, 0, error);
    return *manifest || error->status == SNUG_INVALID;
}
