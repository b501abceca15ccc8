/* A table of the distinct labels of a data set. Spellings that differ only in case or white space are one label, which
 * is named by the spelling of the majority. So are numbers of the same value, such as 1 and 1.0. */
#pragma once

#include "base/error.h"
#include "base/span.h"

enum { MAX_LABELS = 1 << 16, MAX_LABEL_BYTES = 200 };

struct label_entry {
    char *name;
    uint64_t key;
    int64_t records;
    int64_t votes; /* for `name`, in a majority vote among the spellings */
    bool has_variants;
    int32_t id; /* the caller's */
};

/* A zeroed table is empty. */
struct label_table {
    struct label_entry *entries;
    int64_t count;
    int64_t capacity;
    int32_t *slots; /* a hash table of entries' indexes + 1 */
};

/* The memory of a full table. */
#define LABEL_TABLE_BYTES                                                                                              \
    ((int64_t)MAX_LABELS * (int64_t)(sizeof(struct label_entry) + 2 * sizeof(int32_t) + MAX_LABEL_BYTES))

/* Reads a decimal number, whose fraction may follow a comma. */
bool label_is_number(struct span label, double *number);
/* The index of a label's entry, or -1. */
int32_t label_table_find(const struct label_table *table, struct span label);
/* Counts a label. `index` gets that of its entry, or -1 if the label is too long or the table is full. */
MUST_CHECK bool label_table_add(struct label_table *table, struct span label, int32_t *index, snug_error *error);
void label_table_free(struct label_table *table);
