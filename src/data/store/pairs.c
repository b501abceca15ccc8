/* Reads a token store's index and its validation pairs, and checks both, since a store may come from anywhere. */
#include "data/store/pairs.h"

#include "base/utf8.h"
#include "data/store/bundle.h"

static int64_t summary_figure(const struct store *store, const char *key) {
    return json_integer_value(json_object_get(json_object_get(store_summary(store), "pairs"), key));
}

int64_t store_validation_pairs(const struct store *store) {
    return summary_figure(store, "valid");
}

int64_t store_target_tokens(const struct store *store, enum subset subset) {
    if (store_pair_count(store) > 0) {
        return summary_figure(store, subset == SUBSET_TRAIN ? "train_target_tokens" : "valid_target_tokens");
    }
    /* Training reads its stream as a ring. In validation, nothing predicts the first token. */
    return max64(store->tokens[subset] - (subset == SUBSET_VALID), 0);
}

static bool refuse_damage(const struct store *store, snug_error *error) {
    return FAIL(error, SNUG_FAILED, "%s holds a malformed pair. Delete it, so that it is prepared again.",
                store->path.text);
}

bool store_find_pair(const struct store *store, int64_t index, int64_t context, struct pair_place *place,
                     snug_error *error) {
    int32_t entry[ENTRY_NUMBERS];
    if (!store_read(store, STREAM_INDEX, index * ENTRY_NUMBERS, ENTRY_NUMBERS, entry, error)) {
        return false;
    }
    *place = (struct pair_place){(int64_t)entry[ENTRY_FIRST_HIGH] << ENTRY_LOW_BITS | entry[ENTRY_FIRST_LOW],
                                 entry[ENTRY_SOURCE_TOKENS], entry[ENTRY_TARGET_TOKENS]};
    const int64_t size = place->source_tokens + place->target_tokens;
    const bool fits =
        store->bundle_kind
            ? size <= bundle_capacity(context)
            : (store->is_marked ? size - 1 : max64(place->source_tokens, place->target_tokens)) <= context;
    return (min64(place->source_tokens, place->target_tokens) > 0 && fits) || refuse_damage(store, error);
}

/* Splits a stored pair into its source and references, which `texts` gets. Returns false if it is malformed. */
static bool split_pair(struct span record, struct span *texts, struct document_piece *piece) {
    int count = 0;
    while (record.text) {
        struct span text = span_split_off(&record, PAIR_SEPARATOR);
        if (count > MAX_REFERENCES || utf8_valid_length(text.text, text.length) < text.length) {
            return false;
        }
        texts[count++] = text;
    }
    *piece = (struct document_piece){{texts[0], texts[1]}, true, texts + 2, count - 2};
    return count >= 2;
}

bool store_read_validation(const struct store *store, int64_t skipped, int64_t count, piece_handler *handle,
                           void *context, bool *input_failed, snug_error *error) {
    struct buffer record = {0};
    int32_t bytes[PAGE_ID_BYTES];
    bool ok = true;
    for (int64_t first = 0; ok && count > 0 && first < store->tokens[STREAM_VALID_TEXT]; first += PAGE_ID_BYTES) {
        int64_t length = min64(PAGE_ID_BYTES, store->tokens[STREAM_VALID_TEXT] - first);
        ok = store_read(store, STREAM_VALID_TEXT, first, length, bytes, error);
        *input_failed = !ok;
        for (int64_t i = 0; ok && count > 0 && i < length; i++) {
            if (skipped > 0) {
                skipped -= (char)bytes[i] == *PAIR_END;
                continue;
            }
            if ((char)bytes[i] != *PAIR_END) {
                buffer_append(&record, &(char){(char)bytes[i]}, 1);
                continue;
            }
            struct span texts[1 + MAX_REFERENCES] = {0};
            struct document_piece piece;
            ok = buffer_check(&record, error) &&
                 (split_pair(buffer_span(&record), texts, &piece) || refuse_damage(store, error));
            *input_failed = !ok;
            ok = ok && handle(context, &piece, error);
            buffer_clear(&record);
            count--;
        }
    }
    buffer_free(&record);
    return ok;
}
