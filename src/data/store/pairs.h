/* Reads two streams of a token store (store.h): the index, which lists the training examples if they are pairs or
 * chats, and the validation pairs.
 *
 * For pairs, the training stream holds each source and then its target, which ends in EOS. Validation pairs are kept as
 * text, since BLEU is scored against the references as they were written. */
#pragma once

#include "data/store/batches.h"
#include "data/store/store.h"

/* The int32 fields of an index entry. The example's offset in the training stream takes two fields of 31 bits. */
enum {
    ENTRY_FIRST_LOW,
    ENTRY_FIRST_HIGH,
    ENTRY_SOURCE_TOKENS,
    ENTRY_TARGET_TOKENS,
    ENTRY_NUMBERS,
    ENTRY_LOW_BITS = 31
};

/* Bytes that UTF-8 never has. In the validation text, they end a pair, and separate its source and references. */
#define PAIR_END "\xFE"
#define PAIR_SEPARATOR "\xFF"

/* The number of indexed training examples; 0 for a store of text. */
static inline int64_t store_pair_count(const struct store *store) {
    return store->tokens[STREAM_INDEX] / ENTRY_NUMBERS;
}

/* The number of validation examples in a store with an index. */
int64_t store_validation_pairs(const struct store *store);
/* The tokens of one subset that count in the loss. */
int64_t store_target_tokens(const struct store *store, enum subset subset);

/* Reads an entry of the index. Fails if its source or target is empty, or if it does not fit `context`. */
MUST_CHECK bool store_find_pair(const struct store *store, int64_t index, int64_t context, struct pair_place *place,
                                snug_error *error);

/* Calls `handle` with `count` validation pairs, from number `skipped` on. Sets `input_failed` if reading the store
 * failed, as opposed to the handler. */
MUST_CHECK bool store_read_validation(const struct store *store, int64_t skipped, int64_t count, piece_handler *handle,
                                      void *context, bool *input_failed, snug_error *error);
