/* The order of the training examples, and which of them make up each update (optimizer step).
 *
 * Examples are numbered on through all epochs, and the example that a number stands for depends only on the seed. Every
 * token is a target exactly once in each epoch, and no update spans two epochs. An epoch of text cuts the token stream,
 * whose end wraps around to its start, into windows from a random starting point, and shuffles the windows. Pairs and
 * chats are listed in an index, which each epoch shuffles. Weighted corpora are mixed as mix.h says. */
#pragma once

#include "base/example.h"
#include "data/store/corpus.h"

/* Where a pair or a chat lies in the training stream, as the store's index (pairs.h) gives it. For a chat, the "source"
 * is the tokens outside the loss. */
struct pair_place {
    int64_t first;
    int64_t source_tokens;
    int64_t target_tokens;
};

/* Makes an example of the `ids` that were read from `place`. It may rearrange the ids, whose array has room for one
 * more. */
typedef struct example example_unpacker(int32_t *ids, struct pair_place place, int32_t start_token);

/* A weighted corpus: its range of the index, or of the stream of text, and how many examples it gives to an epoch. */
struct mixed_corpus {
    int64_t first;
    int64_t size;
    int64_t draws;
};

struct mix {
    int count; /* 0 if the corpora have no weights */
    struct mixed_corpus parts[MAX_CORPORA];
};

struct batching {
    int64_t tokens; /* target tokens in an epoch */
    int64_t context;
    int64_t examples; /* examples in a full update; 0 if `max_tokens` decides */
    int64_t seed;
    /* The rest is for indexed examples, and zero for text. */
    int64_t pairs;       /* examples in an epoch */
    int64_t max_tokens;  /* the limit on an update's target tokens, if `examples` is 0 */
    int32_t start_token; /* the first input of the decoder, in a model with an encoder */
    example_unpacker *unpack;
    struct mix mix;
};

/* The ids `first` to `first + count` of the stream, both included. Each but the last predicts the next. */
struct window {
    int64_t first;
    int64_t count;
};

/* The window of text, or the entry of the index, that an example's number stands for. */
struct window batching_window(const struct batching *batching, int64_t example);
int64_t batching_pair(const struct batching *batching, int64_t example);

/* The examples that an update has taken so far. */
struct update_extent {
    int64_t first; /* the number of its first example */
    int64_t examples;
    int64_t tokens; /* its target tokens */
};

/* Whether the update is complete, however short the next example is. */
bool batching_is_full(const struct batching *batching, struct update_extent extent);
/* Whether an update that is not full has room for an example with `tokens` targets. */
bool batching_admits(const struct batching *batching, struct update_extent extent, int64_t tokens);

/* The updates in an epoch: exact if an update is a fixed number of examples, and otherwise an estimate. */
int64_t batching_updates_per_epoch(const struct batching *batching);
/* The target tokens of the update that starts at `first_example`: exact for text, and otherwise the mean. */
int64_t batching_expected_tokens(const struct batching *batching, int64_t first_example);
