/* A run's data is one or more corpora. Each has its own files and its own way of reading them, and its own validation
 * data. In a token store they lie one after the other, in each stream. */
#pragma once

#include "data/readers/fingerprint.h"
#include "data/readers/reader.h"

enum subset { SUBSET_TRAIN, SUBSET_VALID, SUBSET_COUNT };
enum { MAX_CORPORA = 64 };

/* The weight of every corpus, if none is given one. Each example is then trained on once in an epoch. */
#define WEIGHT_BY_SIZE (-1.0)

struct corpus {
    struct label name;
    double weight; /* its share of the training examples is in proportion to this */
    struct inputs inputs[SUBSET_COUNT];
    struct fingerprint fingerprints[SUBSET_COUNT]; /* to notice a file that changes while it is read */
    struct read_settings reading;
    double valid_share; /* the share of the training files to hold out; negative for the default */
};

/* An amount of data in each subset. It has no padding, so that it can be saved as a list of numbers. */
struct extent {
    int64_t tokens[SUBSET_COUNT];
    int64_t pairs[SUBSET_COUNT]; /* 0 for text */
    int64_t target_tokens[SUBSET_COUNT];
};
