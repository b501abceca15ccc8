/* The corpora of a token store, and how an epoch mixes them.
 *
 * Without weights, an epoch has every example once. With them, it has every example of the first corpus once, and as
 * many of each other corpus as the weights ask for. Such a corpus is gone through at its own pace: a large one over
 * several epochs, and a small one several times in each. An example of text is a window of the context. */
#pragma once

#include "data/store/batches.h"
#include "data/store/store.h"

struct stored_corpus {
    const char *name; /* points into the store's manifest; empty if the store has only one */
    double weight;
    struct extent start; /* the corpora before it, together */
    struct extent size;
};

/* Fills `corpora`, which has room for MAX_CORPORA, and returns their number. */
int store_corpora(const struct store *store, struct stored_corpus *corpora);
/* The validation tokens of a corpus that count in the loss. */
int64_t corpus_validation_targets(const struct stored_corpus *corpus);
/* The corpus's share of what is trained on, up to a factor that all corpora have. */
double corpus_importance(const struct stored_corpus *corpus);

/* The data of one epoch. */
struct data_size {
    int64_t targets;    /* tokens in the loss */
    int64_t all_tokens; /* the targets, and the sources or prompts */
    int64_t pairs;      /* pairs or conversations; 0 for text */
    bool is_counted;    /* the figures are exact, and not estimated */
    struct mix mix;
};

/* The epoch that these corpora make. Fails for a weighted corpus of text that is shorter than the context. */
MUST_CHECK bool mix_corpora(const struct stored_corpus *corpora, int count, int64_t context, struct data_size *size,
                            snug_error *error);
/* The exact size of an epoch of an open store. */
MUST_CHECK bool store_data_size(const struct store *store, int64_t context, struct data_size *size, snug_error *error);
/* Says how often an epoch goes through each corpus, if there are several. */
void mix_report(const struct store *store, const struct data_size *size, int64_t context,
                const snug_observer *observer);
