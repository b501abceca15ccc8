/* Finds the training pairs that do a translation model no good: repeats of an earlier pair, targets that are copies of
 * their sources, and pairs whose lengths are far from the corpus's own ratio.
 *
 * Only translations are cleaned. In a corpus of corrections or summaries such pairs are as they should be. */
#pragma once

#include "base/json.h"
#include "data/readers/reader.h"
#include "data/store/holdout.h"
#include "data/template/affixes.h"

/* A store's list of flagged pairs, in the format of holdout.h. An entry's `start` is its flaw. */
#define FLAGGED_NAME "flagged.bin"

enum flaw { FLAW_REPEAT, FLAW_COPY, FLAW_LENGTH, FLAWS };
/* The words of --clean, and the keys of a store's summary. */
extern const char *const flaw_names[FLAWS];

/* Surveys the pairs of one corpus after another, in the first pass over the data. */
struct cleaner {
    struct spool hashes;   /* of each pair of the current corpus */
    struct spool measures; /* a struct measure for each */
    struct spool flagged;  /* the entries of FLAGGED_NAME */
    struct affixes affixes[PIECE_TEXTS];
    struct buffer letters[PIECE_TEXTS];
    int64_t first_block; /* of the current corpus */
};

/* Call cleaner_close afterwards. */
void cleaner_open(struct cleaner *cleaner, struct spool_set *spools);
MUST_CHECK bool cleaner_begin_corpus(struct cleaner *cleaner, const struct read_settings *reading, int64_t first_block,
                                     snug_error *error);
MUST_CHECK bool cleaner_add(struct cleaner *cleaner, const struct document_piece *pair, snug_error *error);
/* Flags the corpus's pairs. A pair with several flaws gets one that is in the mask `dropped`, if it can. */
void cleaner_end_corpus(struct cleaner *cleaner, int dropped);
void cleaner_close(struct cleaner *cleaner);
