/* Gives a command its corpora: those of --corpora, or the one that the other data options describe. */
#pragma once

#include "app/options/corpus.h"

/* A zeroed list has only the corpus of the command's own options. */
struct corpus_list {
    struct corpus_entry *entries;
    snug_options *resolved; /* shallow copies of the entries' options, with what their first records have shown */
    int count;
};

/* Parses --corpora, names each corpus and gives it a weight. Call corpus_list_free whether or not this succeeds. */
MUST_CHECK bool corpus_list_open(struct corpus_list *list, snug_options *options, snug_error *error);
void corpus_list_free(struct corpus_list *list);

static inline int corpus_count(const struct corpus_list *list) {
    return list->count > 0 ? list->count : 1;
}

/* A shallow copy of the command's options, in which those of one corpus have taken their places. The command's
 * validation files are those of the first corpus. */
snug_options corpus_options(const struct corpus_list *list, const snug_options *options, int index);

/* Decides the kind of each corpus as resolve_kind_of_data does (reading.h), and fails if they need different tasks. */
MUST_CHECK bool resolve_kind_of_corpora(struct corpus_list *list, snug_options *options, bool has_encoder,
                                        const char *tokenizer, snug_error *error);
/* A checksum of all that the entries say but their files. */
MUST_CHECK bool corpus_list_checksum(const struct corpus_list *list, struct label *checksum, snug_error *error);
/* The flaws that --clean drops, as a mask (data/store/cleaning.h). */
MUST_CHECK bool resolve_cleaning(const snug_options *options, int *dropped, snug_error *error);
