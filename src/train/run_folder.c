#include "train/run_folder.h"

#include "base/folder.h"
#include "base/numbers.h"
#include "base/report.h"
#include "corpus/draft.h"
#include "options/options.h"

#include <string.h>

/* What a run replaces or writes into. The folder for TensorBoard only gains files, so it may be shared. */
static const char *const own_names[] = {RUN_FILE_NAME,   RUN_PLAN_NAME,        RUN_METRICS_NAME,     RUN_CHANGES_NAME,
                                        RUN_INPUTS_NAME, RUN_DATA_NAME,        RUN_CHECKPOINTS_NAME, RUN_DAMAGED_NAME,
                                        RUN_MODEL_NAME,  RUN_PREDICTIONS_NAME, RUN_JOURNAL_NAME};

static bool has_our_run_file(const struct run_folder *folder) {
    struct buffer content = {0};
    snug_error ignored;
    bool ours = file_load(run_path(folder, RUN_FILE_NAME).text, MIB, &content, &ignored) &&
                strncmp(buffer_text(&content), RUN_FILE_HEADING, strlen(RUN_FILE_HEADING)) == 0;
    buffer_free(&content);
    return ours;
}

static bool check_is_ours(const struct run_folder *folder, snug_error *error) {
    if (path_exists(run_path(folder, RUN_LOCK_NAME).text) || has_our_run_file(folder)) {
        return true;
    }
    for (int i = 0; i < COUNT_OF(own_names); i++) {
        if (path_exists(run_path(folder, own_names[i]).text)) {
            return FAIL(error, SNUG_INVALID,
                        "%s is not from a run of snug, and training would replace it. Choose "
                        "another --out.",
                        run_path(folder, own_names[i]).text);
        }
    }
    return true;
}

bool run_folder_open(struct run_folder *folder, const char *path, snug_error *error) {
    *folder = (struct run_folder){.path = path};
    bool taken = false;
    if (!check_is_ours(folder, error) || !folder_create(path, error) ||
        !file_open(&folder->lock, run_path(folder, RUN_LOCK_NAME).text, FILE_UPDATE, error) ||
        !file_try_lock(&folder->lock, &taken, error)) {
        return false;
    }
    if (!taken) {
        return FAIL(error, SNUG_INVALID,
                    "%s is in use by another snug process. Let that one finish, or choose another "
                    "--out.",
                    path);
    }
    folder->is_locked = true;
    return folder_remove_unfinished(path, error) &&
           folder_remove_unfinished(run_path(folder, RUN_PREDICTIONS_NAME).text, error) &&
           folder_remove_unfinished(run_path(folder, RUN_CHECKPOINTS_NAME).text, error);
}

void run_folder_close(struct run_folder *folder) {
    /* The lock marks the folder as a run's, so a start that came to nothing takes it away again. */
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

bool run_folder_set_model_aside(const struct run_folder *folder, const char *reason, const snug_observer *observer,
                                snug_error *error) {
    struct path model = run_path(folder, RUN_MODEL_NAME);
    struct path aside = path_format("%s-earlier", model.text);
    for (int number = 2; path_exists(aside.text) || path_is_link(aside.text); number++) {
        aside = path_format("%s-earlier-%d", model.text, number);
    }
    report(observer, SNUG_EVENT_WARNING, "%s %s, so it is kept as %s.", model.text, reason, aside.text);
    return folder_move(model.text, aside.text, error);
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
