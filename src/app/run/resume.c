/* Compares a command's options with those that a checkpoint recorded, and logs the changes that are allowed. */
#include "app/run/resume.h"

#include "base/observer.h"
#include "base/utf8.h"
#include "infer/pretrained/checkpoint_names.h"

#include <inttypes.h>

bool options_differ(const struct option_row *row, const snug_options *a, const snug_options *b, bool *differs,
                    snug_error *error) {
    json_t *values[] = {option_json(row, option_of(a, row)), option_json(row, option_of(b, row))};
    bool ok = (values[0] && values[1]) || FAIL_NO_MEMORY(error);
    *differs = !json_equal(values[0], values[1]);
    json_decref(values[0]);
    json_decref(values[1]);
    return ok;
}

json_t *identity_create(const snug_options *options, json_t *contents, snug_error *error) {
    json_t *identity = json_pack("{s{}s[]sO}", "options", "given", "contents", contents);
    bool ok = identity || FAIL_NO_MEMORY(error);
    EACH_OPTION(row, COMMAND_TRAIN) {
        const struct option *option = option_of(options, row);
        if (ok && row->resume != RESUME_IGNORED) {
            ok = json_put(json_object_get(identity, "options"), row->name, option_json(row, option), error) &&
                 (!option->given ||
                  json_array_append_new(json_object_get(identity, "given"), json_string(row->name)) == 0 ||
                  FAIL_NO_MEMORY(error));
        }
    }
    if (!ok) {
        json_decref(identity);
    }
    return ok ? identity : NULL;
}

bool resume_peek_identity(const char *out, json_t **identity, snug_error *error) {
    struct names paths = {0};
    json_t *manifest = NULL;
    bool ok = !out || !path_is_folder(out) || checkpoints_list(out, &paths, error);
    for (int64_t i = paths.count - 1; ok && !manifest && i >= 0; i--) {
        ok = sealed_peek(paths.items[i], &manifest, error);
    }
    *identity = json_incref(json_object_get(json_object_get(manifest, "content"), "identity"));
    json_decref(manifest);
    names_free(&paths);
    return ok;
}

/* The entry `name` of an identity's "options" or "contents", as messages show it. */
static const char *entry_of(const json_t *identity, const char *section, const char *name) {
    const char *text = json_text_or(json_object_get(identity, section), name, "null");
    return strcmp(text, "null") == 0 ? "not set" : text;
}

static bool is_set(const json_t *identity, const char *name) {
    return strcmp(entry_of(identity, "options", name), "not set") != 0;
}

static bool differs(const json_t *saved, const json_t *current, const char *section, const char *name) {
    return strcmp(entry_of(saved, section, name), entry_of(current, section, name)) != 0;
}

/* Whether the checkpoint was written by a release that lacked this option, and the option now has the value that
 * such a run had. */
static bool is_new_default(const json_t *saved, const json_t *current, const struct option_row *row) {
    const json_t *given = json_object_get(current, "given");
    bool is_given = false;
    for (size_t i = 0; i < json_array_size(given); i++) {
        is_given |= strcmp(json_string_value(json_array_get(given, i)), row->name) == 0;
    }
    const char *by_default = row->earlier_value   ? row->earlier_value
                             : row->default_value ? row->default_value
                                                  : "not set";
    return json_is_missing(json_object_get(saved, "options"), row->name) &&
           (!is_given || strcmp(entry_of(current, "options", row->name), by_default) == 0);
}

enum { SHOWN_BYTES = 200 };

/* Appends how an option has changed. The checksums of --source and --target are recorded under "data", and those of
 * their validation files under "valid". */
static void append_difference(const json_t *saved, const json_t *current, const char *name, snug_error *error) {
    static const char *const aligned[][3] = {{"data", "source", "target"}, {"valid", "valid-source", "valid-target"}};
    const char *const *names = (const char *const[]){name, name, name};
    for (int i = 0; i < COUNT_OF(aligned); i++) {
        names = strcmp(name, aligned[i][0]) == 0 ? aligned[i] : names;
    }
    for (int i = 0; i < COUNT_OF(aligned[0]); i++) {
        if (differs(saved, current, "options", names[i])) {
            const char *before = entry_of(saved, "options", names[i]);
            const char *now = entry_of(current, "options", names[i]);
            int64_t same = 0;
            while (before[same] == now[same]) {
                same++;
            }
            int64_t from = same < SHOWN_BYTES / 2 ? 0 : utf8_character_start(now, same - SHOWN_BYTES / 4);
            error_append(error, "\n  --%s was %s%.*s and is now %s%.*s", names[i], from ? "..." : "", SHOWN_BYTES,
                         before + from, from ? "..." : "", SHOWN_BYTES, now + from);
            return;
        }
    }
    name = is_set(current, "corpora") && names[1] != name ? "corpora" : name;
    bool is_aligned = names[1] != name && is_set(current, names[1]);
    error_append(error, "\n  --%s: the content has changed",
                 is_aligned ? format_label("%s or --%s", names[1], names[2]).text : name);
}

bool resume_check(const struct run_folder *folder, const char *checkpoint, const json_t *saved, const json_t *current,
                  snug_error *error) {
    bool same = true;
    EACH_OPTION(row, ANY_COMMAND) {
        const char *section = row->resume == RESUME_SAME_CONTENT ? "contents" : "options";
        if (row->resume > RESUME_SAME_CONTENT || !differs(saved, current, section, row->name) ||
            is_new_default(saved, current, row)) {
            continue;
        }
        if (same) {
            error_set(error, SNUG_INVALID, "the run in %s cannot be resumed with these changes:", folder->path);
        }
        same = false;
        append_difference(saved, current, row->name, error);
    }
    if (!same) {
        error_append(error, "\nsnug train %s resumes it with its own options. For a new run, choose another --out.",
                     folder->path);
    }
    if (differs(saved, current, "contents", "data")) {
        error_append(error, "\nTo go on with the data as it was, give its token store: --data %s",
                     run_path(folder, RUN_DATA_NAME).text);
    }
    if (differs(saved, current, "contents", "model") && is_set(saved, "lora")) {
        error_append(
            error,
            "\nIts adapter needs the base that it began with. Give --model the folder or org/name@COMMIT where "
            "that is now. If another run moved it to " RUN_MODEL_NAME EARLIER_SUFFIX
            ", the checkpoint finds it: --model %s",
            checkpoint);
    } else if (differs(saved, current, "contents", "model") &&
               json_object_get(json_object_get(saved, "contents"), "model")) {
        error_append(error, "\nThe checkpoint can stand in for the model: --model %s", checkpoint);
    }
    return same;
}

struct changes {
    json_t *json;
    struct buffer text;
};

static void note_change(struct changes *changes, const char *name, const char *from, const char *to) {
    if (strcmp(from, to) != 0) {
        buffer_print(&changes->text, "%s%s from %s to %s", changes->text.length ? ", " : "Changed: ", name, from, to);
        changes->text.failed |=
            json_object_set_new(changes->json, name, json_pack("{ssss}", "from", from, "to", to)) != 0;
    }
}

/* An optional size, as in ", groups of 4", or nothing if the size is below 2. */
static struct label size_text(const char *what, int64_t size) {
    return size > 1 ? format_label(", %s of %" PRId64, what, size) : (struct label){0};
}

static struct label sizes_text(struct plan_sizes sizes) {
    return format_label("%" PRId64 " sequence%s (loss in %" PRId64 " rows%s%s%s)", sizes.micro_batch_sequences,
                        plural(sizes.micro_batch_sequences), sizes.loss_chunk_rows,
                        size_text("groups", sizes.group).text, size_text("slices", sizes.slice_numbers).text,
                        size_text("chunks", sizes.sequence_chunk_rows).text);
}

bool resume_record_changes(const struct run_folder *folder, const struct run_record *saved,
                           const struct run_record *current, snug_error *error) {
    struct changes changes = {json_object()};
    EACH_OPTION(row, ANY_COMMAND) {
        if (row->resume > RESUME_SAME_CONTENT && row->resume != RESUME_IGNORED &&
            !is_new_default(saved->identity, current->identity, row)) {
            /* The precision can change while its option stays `auto`. */
            bool is_resolved = strcmp(row->name, PRECISION_KEY) == 0 &&
                               !json_is_missing(json_object_get(saved->identity, "contents"), PRECISION_KEY) &&
                               differs(saved->identity, current->identity, "contents", PRECISION_KEY);
            const char *section = is_resolved ? "contents" : "options";
            note_change(&changes, row->name, entry_of(saved->identity, section, row->name),
                        entry_of(current->identity, section, row->name));
        }
    }
    note_change(&changes, "micro-batch", sizes_text(saved->sizes).text, sizes_text(current->sizes).text);
    json_t *line = json_pack("{sssIso}", "event", "resume", "step", (json_int_t)saved->step, "changes", changes.json);
    struct file file = {0};
    bool ok = buffer_check(&changes.text, error);
    if (ok && changes.text.length > 0) {
        report(folder->observer, SNUG_EVENT_NOTE, "%s.", changes.text.data);
        ok = file_open(&file, run_path(folder, RUN_CHANGES_NAME).text, FILE_UPDATE, error) &&
             json_append_line(&file, line, error) && file_sync(&file, error);
    }
    file_close(&file);
    buffer_free(&changes.text);
    json_decref(line);
    return ok;
}
