/* The folder of a run (--out): the names of its files, and the lock that lets only one process use it at a time. */
#pragma once

#include "base/buffer.h"
#include "os/file.h"
#include "os/folder.h"

#define RUN_FILE_NAME "run.yml"
#define RUN_FILE_HEADING "# Written by snug: every option of this run.\n"
#define RUN_PLAN_NAME "plan.json"
#define RUN_METRICS_NAME "metrics.jsonl"
#define RUN_JOURNAL_NAME "journal.jsonl"
#define RUN_TENSORBOARD_NAME "tensorboard"
#define RUN_CHANGES_NAME "changes.jsonl"
#define RUN_INPUTS_NAME "inputs.json"
#define RUN_DAMAGED_NAME "damaged"
#define RUN_REFERENCES_NAME "references.bin"
#define RUN_PREDICTIONS_NAME "predictions"

/* A zeroed run_folder is closed. */
struct run_folder {
    const char *path;
    const snug_observer *observer; /* gets the notes and warnings about the run's files */
    struct file lock;
    bool is_locked;
};

/* Creates and locks the folder, and deletes the temporary files of a killed run. It refuses a folder in which a run
 * would overwrite files that snug did not write, and a new folder inside another run's model or checkpoints. */
MUST_CHECK bool run_folder_open(struct run_folder *folder, const char *path, const snug_observer *observer,
                                snug_error *error);
void run_folder_close(struct run_folder *folder);

/* Renames a file or folder of the run to NAME-earlier, with a warning that gives the reason. */
MUST_CHECK bool run_folder_set_aside(const struct run_folder *folder, const char *name, const char *reason,
                                     snug_error *error);
/* Replaces run.yml by `text`. A run.yml that snug did not write is set aside first. */
MUST_CHECK bool run_folder_write_run_file(const struct run_folder *folder, const struct buffer *text,
                                          snug_error *error);

/* Fails if `input` lies where the run at `path` would replace it. An input may be one of its checkpoints. */
MUST_CHECK bool run_folder_check_input(const char *path, const char *input, snug_error *error);

static inline struct path run_path(const struct run_folder *folder, const char *name) {
    return path_join(folder->path, name);
}
