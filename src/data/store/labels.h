/* The labels of a data set to classify. A first pass shows whether a record has one label, several, or a number to
 * predict, and finds their names. The second pass turns each record's labels into the numbers of a bundle (bundle.h).
 *
 * A label's number is its place among the sorted names. UNKNOWN_LABEL stands for one that training has not seen. A
 * number to predict is stored as the two halves of its float. */
#pragma once

#include "base/json.h"
#include "data/readers/reader.h"
#include "data/store/label_table.h"
#include "data/tokenizer/tokenizer.h"

/* The choices of --label-type, in their order. */
enum label_type { LABELS_AUTO, LABELS_SINGLE, LABELS_MULTI, LABELS_NUMBER };
extern const char *const label_type_names[LABELS_NUMBER + 1];

enum { UNKNOWN_LABEL = MAX_LABELS, NUMBER_HALVES = 2 };

/* To start, set `type` and zero the rest. */
struct labels {
    enum label_type type; /* labels_conclude replaces LABELS_AUTO */
    struct label_table table;
    json_t *names; /* by number, once they are concluded */
    /* From the first pass: */
    int64_t records;
    int64_t lists;     /* records whose labels are in brackets */
    int64_t bit_pairs; /* those that are two of 0 and 1, which may be labels or marks for two labels */
    int64_t gaps;      /* records with a word that may stand for a missing value */
    int64_t overflows; /* labels that the table did not take */
    int64_t numbers;   /* records with a number, and the mean and the summed squared deviations of those */
    double mean;
    double deviations;
    bool has_fraction;
    int64_t commas; /* numbers with a comma, and those in which it could separate thousands */
    int64_t doubtful_commas;
    /* From the second: */
    int64_t unknown_records;
    struct label first_unknown;
    struct buffer scratch[2];
};

/* Counts the labels of a training record. `stratum` gets the table's index of its rarest label so far, or -1. */
MUST_CHECK bool labels_survey(struct labels *labels, struct span cell, int32_t *stratum, snug_error *error);
/* Decides the type and numbers the labels. Fails with SNUG_INVALID if they cannot be learned. `field` is for that
 * message. */
MUST_CHECK bool labels_conclude(struct labels *labels, const char *field, snug_error *error);
/* Takes the labels of a trained model in place of a first pass: adds its next label. */
MUST_CHECK bool labels_add_known(struct labels *labels, const char *name, int32_t number, snug_error *error);
/* Appends the numbers of a record's labels. `is_labelled` is false if a number to predict is none. */
MUST_CHECK bool labels_encode(struct labels *labels, const struct document_piece *record, struct token_list *numbers,
                              bool *is_labelled, snug_error *error);
void labels_free(struct labels *labels);

static inline float label_number(struct id_span halves) {
    const uint32_t bits = (uint32_t)halves.ids[0] << 16 | (uint32_t)halves.ids[1];
    float number = 0;
    memcpy(&number, &bits, sizeof number);
    return number;
}
