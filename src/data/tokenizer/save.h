/* Writes tokenizer.json for the vocabularies that snug learns or converts. The JSON is printed directly, since a
 * Jansson tree would take twenty times the memory. */
#pragma once

#include "data/tokenizer/tokenizer.h"
#include "data/tokenizer/word_rules.h"

/* Appends a byte-level BPE tokenizer with the tokens of `vocabulary` and the merges of `learned`. The two differ only
 * if `vocabulary` is the union of a source's and a target's (tokenizers.h). A vocabulary whose BOS differs from its EOS
 * is for translation, and gets a post-processor that appends EOS to a source. */
void learned_append_json(struct buffer *json, const struct tokenizer *vocabulary, const struct tokenizer *learned);

/* Appends a tokenizer that splits text by the rules `encoding`, looks each part up in the indexed `vocabulary`, and
 * joins words by the rules `decoding`. */
MUST_CHECK bool word_list_append_json(struct buffer *json, const struct tokenizer *vocabulary,
                                      const struct word_rules *encoding, const struct word_rules *decoding,
                                      snug_error *error);
