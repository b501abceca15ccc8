/* Turns records into bundles (bundle.h) on the tokenizing threads of a record encoder. A task's example_format takes
 * its functions from here, and supplies only a bundle_maker. */
#pragma once

#include "data/store/batches.h"
#include "data/store/bundle.h"
#include "data/store/record_encoder.h"

/* Passes a record to a thread, with at most `text_limit` bytes of each text. */
MUST_CHECK bool bundle_send(struct record_encoder *encoder, enum subset subset, const struct document_piece *record,
                            int64_t text_limit, snug_error *error);
/* The fragment_appender and the example_unpacker of every format of bundles. The example's `sequence` is the whole
 * bundle, and its `targets` are the bundle's tokens. */
MUST_CHECK bool bundle_store(struct record_encoder *encoder, const struct fragment *fragment, const int32_t *ids,
                             snug_error *error);
struct example bundle_unpack(int32_t *ids, struct pair_place place, int32_t start_token);

/* The bytes of a text that are tokenized to fill a context. Only text that is nearly all white space needs more. */
static inline int64_t text_bytes_for_context(int64_t context) {
    return min64(example_text_limit(context), 4 * KIB + 32 * context);
}

/* Tokenizes a text, or two as a pair, as transformers does with truncation=True: with the tokenizer's special tokens,
 * and cut to the context. The result is the bundle's sequence `index`, and lies in `work->sequences[index]`. A text
 * without tokens gives an empty sequence. */
MUST_CHECK bool bundle_add_text(struct bundle_work *work, int index, struct span text, struct span second,
                                snug_error *error);
