/* The split of the data into a training and a validation subset.
 *
 * Each block (a record, or a part of a long text: see hash_log.h) draws a random number from its hash and the seed, and
 * is held out if that is below the validation share, the fraction of the data to validate on. So duplicates fall into
 * the same subset, and adding data moves few blocks. The blocks of a small document draw one number together, and so do
 * chats with the same first question. Held-out text that also occurs in training is then dropped from validation. */
#pragma once

#include "base/sealed.h"
#include "data/store/corpus.h"
#include "data/store/hash_log.h"

/* A split_survey measures this many candidate shares, each half of the one before. */
enum { MAX_HALVINGS = 48 };

/* The totals of one pass over the blocks, from which the share to hold out is chosen. */
struct split_survey {
    double share;   /* the share that was asked for; negative for the default */
    bool has_pairs; /* the data is translation pairs, which are slow to validate, so the default holds out less */
    int64_t bytes;
    int64_t held_out[MAX_HALVINGS]; /* [i]: the bytes that share / 2^i would hold out */
};

/* Counts a block of `bytes` whose random number, in [0, 1), is `random_number`. */
void split_survey_add(struct split_survey *survey, double random_number, int64_t bytes);
/* The share to use. The default share is halved until the validation set is small enough. Returns 0 if the share would
 * hold out most of the data. */
double split_survey_share(const struct split_survey *survey);

/* How much validation data also occurs in training, in bytes of text or in examples. All fields are int64_t, so that
 * the struct can be saved as a list of numbers. */
struct valid_overlap {
    int64_t given;         /* the size of the validation files */
    int64_t given_trained; /* the part of the validation files that is trained on; it is still scored */
    int64_t left_out;      /* the held-out text that was dropped because it is trained on */
};

/* The training blocks of one corpus. */
struct split_part {
    int64_t end; /* the number of the block after its last */
    int64_t bytes;
    double share;        /* in: the share asked for, or negative for the default; out: the share used */
    int64_t whole_bytes; /* out: the size of the largest document that stays whole */
};

struct split {
    int64_t seed;
    struct split_part parts[MAX_CORPORA];
    int part_count;
    bool has_pairs;
    struct valid_overlap overlap;
};

/* Assigns each block of the log to a subset, and writes the result (see holdout.h) to `folder`. */
MUST_CHECK bool split_decide(struct split *split, struct hash_log *hash_log, struct sealed_writer *folder,
                             snug_error *error);
