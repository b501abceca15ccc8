/* Shuffles examples by a keyed permutation, so that no order is stored and a resumed run needs only a number. */
#include "data/store/batches.h"

#include "base/numbers.h"
#include "base/random.h"

static int64_t examples_per_epoch(const struct batching *batching) {
    return batching->pairs ? batching->pairs : divide_up(batching->tokens, batching->context);
}

/* The place of an example in the shuffled order of its epoch. */
static int64_t shuffled(const struct batching *batching, int64_t example) {
    int64_t count = examples_per_epoch(batching);
    return random_permute(random_key(batching->seed, RANDOM_SHUFFLE, (uint64_t)(example / count)), example % count,
                          count);
}

/* An example of a weighted corpus. */
struct draw {
    const struct mixed_corpus *corpus;
    int64_t items; /* the corpus's examples */
    int64_t item;
    uint64_t key; /* of the pass through the corpus that the example is in */
};

static struct draw draw_from_mix(const struct batching *batching, int64_t example) {
    const struct mixed_corpus *corpus = batching->mix.parts;
    int64_t slot = shuffled(batching, example);
    while (slot >= corpus->draws) {
        slot -= corpus++->draws;
    }
    int64_t number = example / examples_per_epoch(batching) * corpus->draws + slot;
    int64_t items = batching->pairs ? corpus->size : divide_up(corpus->size - 1, batching->context);
    uint64_t key = random_at(random_key(batching->seed, RANDOM_MIX, (uint64_t)(corpus - batching->mix.parts)),
                             (uint64_t)(number / items));
    return (struct draw){corpus, items, random_permute(key, number % items, items), key};
}

/* The windows of a weighted corpus are all whole and stay inside it, so those at its two ends overlap their neighbours.
 */
static struct window mixed_window(const struct batching *batching, int64_t example) {
    const struct draw draw = draw_from_mix(batching, example);
    const int64_t targets = draw.corpus->size - 1;
    int64_t shift = (int64_t)(random_mix(draw.key) % (uint64_t)(draw.items * batching->context - targets + 1));
    return (struct window){draw.corpus->first +
                               clamp64(draw.item * batching->context - shift, 0, targets - batching->context),
                           batching->context};
}

struct window batching_window(const struct batching *batching, int64_t example) {
    if (batching->mix.count > 0) {
        return mixed_window(batching, example);
    }
    uint64_t epoch = (uint64_t)(example / examples_per_epoch(batching));
    int64_t rotation = (int64_t)(random_key(batching->seed, RANDOM_ROTATION, epoch) % (uint64_t)batching->tokens);
    int64_t whole_windows = batching->tokens / batching->context;
    /* The one short window comes last, so that every update but an epoch's last has the same size. */
    int64_t slot = example % examples_per_epoch(batching);
    if (slot < whole_windows) {
        slot = random_permute(random_key(batching->seed, RANDOM_SHUFFLE, epoch), slot, whole_windows);
    }
    int64_t offset = slot * batching->context;
    return (struct window){(rotation + offset) % batching->tokens, min64(batching->context, batching->tokens - offset)};
}

int64_t batching_pair(const struct batching *batching, int64_t example) {
    if (batching->mix.count == 0) {
        return shuffled(batching, example);
    }
    const struct draw draw = draw_from_mix(batching, example);
    return draw.corpus->first + draw.item;
}

bool batching_is_full(const struct batching *batching, struct update_extent extent) {
    return extent.examples > 0 && (extent.examples == batching->examples ||
                                   (extent.first + extent.examples) % examples_per_epoch(batching) == 0);
}

bool batching_admits(const struct batching *batching, struct update_extent extent, int64_t tokens) {
    return batching->examples > 0 || extent.examples == 0 || extent.tokens + tokens <= batching->max_tokens;
}

static int64_t mean_update_tokens(const struct batching *batching) {
    /* The example that no longer fits into an update leaves about half of its length unused. */
    double length = (double)batching->tokens / (double)batching->pairs;
    double tokens =
        batching->examples ? (double)batching->examples * length : (double)batching->max_tokens - length / 2;
    return clamp64((int64_t)tokens, 1, batching->tokens);
}

int64_t batching_expected_tokens(const struct batching *batching, int64_t first_example) {
    int64_t done = first_example % examples_per_epoch(batching) * batching->context;
    return batching->pairs ? mean_update_tokens(batching)
                           : min64(batching->examples * batching->context, batching->tokens - done);
}

int64_t batching_updates_per_epoch(const struct batching *batching) {
    return batching->examples ? divide_up(examples_per_epoch(batching), batching->examples)
                              : divide_up(batching->tokens, mean_update_tokens(batching));
}
