/* Counter-based random numbers. Each number is a pure function of a key and a counter, so there is no generator state
 * to checkpoint, and the order of drawing does not matter. */
#pragma once

#include <stdint.h>

/* Gives each use of the seed an independent stream. Never change the values: stored runs need them to resume
 * exactly. */
enum random_stream {
    RANDOM_WEIGHTS = 1,
    RANDOM_DROPOUT = 2,
    RANDOM_SHUFFLE = 3,
    RANDOM_ROTATION = 4,
    RANDOM_SPLIT = 5,
    RANDOM_SAMPLING = 6,
    RANDOM_VOCABULARY = 7,
    RANDOM_MIX = 8,
    RANDOM_MASKING = 9
};

/* The SplitMix64 finaliser. */
static inline uint64_t random_mix(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94D049BB133111EB);
    return bits ^ (bits >> 31);
}

/* The 64 random bits at index `counter` in the sequence of `key`. The result can serve as a key, so calls nest. */
static inline uint64_t random_at(uint64_t key, uint64_t counter) {
    return random_mix(key + (counter + 1) * UINT64_C(0x9E3779B97F4A7C15));
}

static inline uint64_t random_key(int64_t seed, enum random_stream stream, uint64_t counter) {
    return random_at(random_at(random_mix((uint64_t)seed), stream), counter);
}

/* Converts random bits to a uniform number in [0, 1). */
static inline double random_uniform(uint64_t bits) {
    return (double)(bits >> 11) * 0x1p-53;
}

/* Writes `count` elements, from index `first` on, of the endless sequence of N(0, std^2) numbers that `key` selects.
 * `first` must be even. */
void random_normal(uint64_t key, int64_t first, int64_t count, float std, float *out);

/* The image of `index` under the random permutation of [0, count) that `key` selects. It needs no table in memory. */
int64_t random_permute(uint64_t key, int64_t index, int64_t count);
