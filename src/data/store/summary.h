/* The summary of a token store: how much data it holds, and what was dropped. */
#pragma once

#include "base/json.h"
#include "data/readers/reader.h"
#include "data/store/split.h"
#include "data/template/counts.h"

enum { LENGTH_BINS = 512 };

/* The running totals while a store is written. It has no padding, so that the struct can be saved as a list of
 * numbers. */
struct counts {
    int64_t tokens[SUBSET_COUNT];
    int64_t lost_bytes;
    int64_t current_length; /* the tokens so far of the unfinished document */
    int64_t shortest;
    int64_t longest;
    int64_t lengths[LENGTH_BINS]; /* a histogram of the documents' lengths, with 16 bins per doubling */
    /* The next fields are for pairs, whose length in the histogram is that of the longer side. */
    int64_t pairs[SUBSET_COUNT];
    int64_t target_tokens[SUBSET_COUNT];
    int64_t unknown_tokens[2];     /* in the training sources, and in the training targets */
    int64_t dropped[DROP_REASONS]; /* examples that were dropped after tokenizing */
    int64_t cut_records;           /* bundles in which a text has lost its end */
    struct valid_overlap overlap;
    struct chat_counts chats;
    int64_t template_time; /* the local time that a chat template saw, if it asks for the date; else 0 */
    int64_t corpus_count;  /* that have ended */
    struct extent corpus_ends[MAX_CORPORA]; /* the totals at the end of each */
};

/* Ends the current document: adds `current_length` to the statistics of lengths, and resets it to 0. */
void counts_end_document(struct counts *counts);

void counts_end_corpus(struct counts *counts);
/* The list that the summary of several corpora has under "corpora". NULL if memory runs out. */
json_t *corpora_json(const struct corpus *corpora, const struct counts *counts);

/* The object that `snug prepare --json` prints. NULL if memory runs out. */
json_t *summary_json(const struct counts *counts, const struct read_counts *read, int64_t vocabulary,
                     double valid_share);
/* Completes the summary of a store of bundles, whose streams have more numbers than tokens. */
MUST_CHECK bool summary_add_bundles(json_t *summary, const struct counts *counts, snug_error *error);
void summary_append_text(struct buffer *text, const json_t *summary, bool has_chats);
/* The share of the validation files that also occurs in training. NaN if there were no such files, or if the share was
 * not measured. */
double summary_overlap(const json_t *summary);
/* Describes an overlap, such as "12.5% also trained on". */
struct label overlap_text(double overlap);
/* Reports the pairs that cleaning flagged, text that has no token, and the parts of chats that were left out. */
void summary_report_losses(const json_t *summary, const snug_observer *observer);
/* As summary_report_losses, and also warns of dropped records and unknown tokens. */
void summary_report_dropped(const json_t *summary, const snug_observer *observer);
/* Warns of the records that were cut to the context, if there were any. */
void report_cut_records(const snug_observer *observer, int64_t count);
