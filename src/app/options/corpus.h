/* An entry of --corpora: a YAML mapping of a name, a weight, and the options that say which files to read and how. */
#pragma once

#include "app/options/options.h"

/* A zeroed entry is empty. */
struct corpus_entry {
    struct label name; /* empty if it has none */
    double weight;     /* negative if it has none */
    snug_options *options;
};

/* Call snug_options_free on the entry's options whether or not this succeeds. */
MUST_CHECK bool corpus_entry_parse(struct corpus_entry *entry, const char *text, snug_error *error);
/* Checks an entry, and adds it to `texts` in a form that means the same from any working directory. */
MUST_CHECK bool corpus_entry_add(struct names *texts, const char *text, snug_error *error);
/* Appends an entry as a mapping on one line. Without `has_paths`, the options that name files are left out. */
void corpus_entry_append(struct buffer *text, const struct corpus_entry *entry, bool has_paths);
