/* Opens and locks a run's folder, and keeps a run from overwriting files that are not its own. */
#include "train/run_folder.h"

#include "base/name_index.h"
#include "base/numbers.h"
#include "base/observer.h"
#include "data/store/draft.h"
#include "infer/pretrained/checkpoint_names.h"

/* The entries that a run replaces or writes into. TensorBoard's folder is not among them, since it only gains files. */
static const char *const own_names[] = {RUN_FILE_NAME,        RUN_PLAN_NAME,    RUN_METRICS_NAME,
                                        RUN_CHANGES_NAME,     RUN_INPUTS_NAME,  RUN_DATA_NAME,
                                        RUN_CHECKPOINTS_NAME, RUN_DAMAGED_NAME, RUN_MODEL_NAME,
                                        RUN_PREDICTIONS_NAME, RUN_JOURNAL_NAME, RUN_REFERENCES_NAME};

/* Finds out whether snug wrote the folder's run.yml. It fails only on an I/O error. */
static bool check_run_file(const struct run_folder *folder, bool *is_ours, snug_error *error) {
    struct buffer content = {0};
    struct path path = run_path(folder, RUN_FILE_NAME);
    bool ok =
        !path_is_regular(path.text) || file_load(path.text, MIB, &content, error) || error->status == SNUG_INVALID;
    *is_ours = span_has_prefix(buffer_span(&content), RUN_FILE_HEADING);
    buffer_free(&content);
    return ok;
}

/* Whether snug makes an entry of this name in a run folder. */
static bool is_own_name(const char *name) {
    return name_index(name, own_names, COUNT_OF(own_names)) >= 0 || strcmp(name, RUN_TENSORBOARD_NAME) == 0 ||
           span_has_prefix(span_of(name), RUN_MODEL_NAME EARLIER_SUFFIX);
}

/* Whether a leftover temporary file of this name is a run's: the unfinished form of one of own_names, of a copy of
 * piped input, of a checkpoint or of a predictions file. */
static bool is_own_unfinished(const char *name) {
    static const char *const starts[] = {"data-", "valid-", "step-", "best.", "average."};
    bool found = false;
    for (int i = 0; i < COUNT_OF(own_names); i++) {
        found |= span_has_prefix(span_of(name), format_label("%s.", own_names[i]).text);
    }
    for (int i = 0; i < COUNT_OF(starts); i++) {
        found |= span_has_prefix(span_of(name), starts[i]);
    }
    return found;
}

/* The subfolder of some run, such as its model or its checkpoints, that `path` is or lies in. Empty if there is none.
 */
static struct path run_subfolder_around(const char *path) {
    for (struct path at = path_absolute(path); strlen(at.text) > 1 && at.text[0] == '/';) {
        struct path parent = path_absolute(path_parent(at.text).text);
        if (is_own_name(path_name(at.text)) &&
            (folder_contains(parent.text, RUN_LOCK_NAME) ||
             (folder_contains(parent.text, RUN_FILE_NAME) && folder_contains(parent.text, RUN_METRICS_NAME)))) {
            return at;
        }
        at = parent;
    }
    return (struct path){{0}};
}

/* Fails if a new run would overwrite something in the folder. A folder with a lock file but no run is one that snug
 * prepare has used, so only the tokenized data and inputs.json count as snug's. */
static bool check_may_own(const struct run_folder *folder, snug_error *error) {
    struct names checkpoints = {0};
    bool has_run_file = false;
    bool is_locked = folder_contains(folder->path, RUN_LOCK_NAME);
    bool ok = check_run_file(folder, &has_run_file, error) &&
              (!is_locked || checkpoints_list(folder->path, &checkpoints, error));
    bool has_begun = has_run_file || checkpoints.count > 0;
    names_free(&checkpoints);
    if (!ok || has_begun) {
        return ok;
    }
    struct path around = run_subfolder_around(folder->path);
    if (around.text[0]) {
        return FAIL(error, SNUG_INVALID,
                    "--out %s is inside %s, which belongs to another run and may be replaced by it. Choose an --out "
                    "beside that run.",
                    folder->path, around.text);
    }
    for (int i = 0; i < COUNT_OF(own_names); i++) {
        struct path own = run_path(folder, own_names[i]);
        bool is_prepared =
            is_locked && (strcmp(own_names[i], RUN_DATA_NAME) == 0 || strcmp(own_names[i], RUN_INPUTS_NAME) == 0);
        if (!is_prepared && (path_exists(own.text) || path_is_link(own.text))) {
            return FAIL(error, SNUG_INVALID,
                        "%s is not from a run of snug, and training would replace it. Choose another --out.", own.text);
        }
    }
    return true;
}

bool run_folder_open(struct run_folder *folder, const char *path, const snug_observer *observer, snug_error *error) {
    *folder = (struct run_folder){.path = path, .observer = observer};
    bool taken = false;
    if (!check_may_own(folder, error) || !folder_create(path, error) ||
        !file_open(&folder->lock, run_path(folder, RUN_LOCK_NAME).text, FILE_UPDATE, error) ||
        !file_try_lock(&folder->lock, &taken, error)) {
        return false;
    }
    if (!taken) {
        return FAIL(error, SNUG_INVALID,
                    "%s is in use by another snug process. Let that one finish, or choose another --out.", path);
    }
    folder->is_locked = true;
    return folder_remove_unfinished(path, is_own_unfinished, error) &&
           folder_remove_unfinished(run_path(folder, RUN_PREDICTIONS_NAME).text, is_own_unfinished, error) &&
           folder_remove_unfinished(run_path(folder, RUN_CHECKPOINTS_NAME).text, is_own_unfinished, error);
}

void run_folder_close(struct run_folder *folder) {
    /* The lock file marks a folder as a run's, so it is deleted again if the command wrote nothing else. */
    bool is_used = !folder->is_locked || path_exists(draft_path(run_path(folder, RUN_DATA_NAME).text).text);
    for (int i = 0; !is_used && i < COUNT_OF(own_names); i++) {
        is_used = path_exists(run_path(folder, own_names[i]).text) && strcmp(own_names[i], RUN_INPUTS_NAME) != 0;
    }
    if (!is_used) {
        folder_discard(run_path(folder, RUN_INPUTS_NAME).text);
        folder_discard(run_path(folder, RUN_LOCK_NAME).text);
    }
    file_close(&folder->lock);
}

bool run_folder_set_aside(const struct run_folder *folder, const char *name, const char *reason, snug_error *error) {
    struct path path = run_path(folder, name);
    struct path aside = folder_unused_name(path_format("%s" EARLIER_SUFFIX, path.text).text);
    report(folder->observer, SNUG_EVENT_WARNING, "%s %s, so it is kept as %s.", path.text, reason, aside.text);
    return folder_move(path.text, aside.text, error);
}

bool run_folder_write_run_file(const struct run_folder *folder, const struct buffer *text, snug_error *error) {
    struct path path = run_path(folder, RUN_FILE_NAME);
    bool is_ours = false;
    return buffer_check(text, error) && check_run_file(folder, &is_ours, error) &&
           (is_ours || !path_exists(path.text) ||
            run_folder_set_aside(folder, RUN_FILE_NAME, "was not written by snug", error)) &&
           file_replace(path.text, text->data, text->length, error);
}

bool run_folder_check_input(const char *path, const char *input, snug_error *error) {
    for (int i = 0; i < COUNT_OF(own_names); i++) {
        struct path own = path_join(path, own_names[i]);
        if (path_is_inside(input, own.text) && strcmp(own_names[i], RUN_CHECKPOINTS_NAME) != 0) {
            return FAIL(error, SNUG_INVALID, "%s is an input, but training would replace %s. Choose another --out.",
                        input, own.text);
        }
    }
    return true;
}
