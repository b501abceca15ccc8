/* Tells the user of the pairs that cleaning (cleaning.h) has flagged. */
#pragma once

#include "data/store/cleaning.h"
#include "data/store/corpus.h"

/* Counts a pair in `tally`, the object that a store's summary has under "cleaning", and keeps the first few of each
 * flaw as examples. */
MUST_CHECK bool flagged_count(json_t *tally, enum flaw flaw, bool is_dropped, const struct document_piece *pair,
                              snug_error *error);
/* Reports each flaw of `tally`, which may be NULL, with its examples. */
void flagged_report(const json_t *tally, const snug_observer *observer);
/* Reads the corpora of the store in `folder` again, and writes the flagged pairs to `path` as JSON Lines. */
MUST_CHECK bool flagged_write(const char *folder, const struct corpus *corpora, int count, int dropped,
                              const char *path, snug_error *error);
