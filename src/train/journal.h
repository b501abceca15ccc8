/* journal.jsonl: what a person was told while a run went on, kept for whoever reads about it later. Unlike the
 * metrics, it is never cut back. */
#pragma once

#include "base/json.h"

struct journal {
    snug_observer observer; /* passes all on, and notes the warnings */
    const snug_observer *outer;
    const int64_t *step;
    struct buffer unwritten;
    struct file file;
    int64_t noted_peak_bytes;
};

/* Lines wait in memory until the file is open, so a run that is refused leaves none. `step` is read for each. */
void journal_begin(struct journal *journal, const snug_observer *outer, const int64_t *step);
MUST_CHECK bool journal_open(struct journal *journal, const char *path, snug_error *error);
/* Adds the peak of this process, if it has grown. */
void journal_note_memory(struct journal *journal, int64_t planned_bytes);
MUST_CHECK bool journal_flush(struct journal *journal, snug_error *error);
/* Writes how the command ended, unless it has done so, and closes the file. */
MUST_CHECK bool journal_end(struct journal *journal, snug_status status, const char *message, snug_error *error);
