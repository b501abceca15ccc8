/* The tokenizer's model, BPE, Unigram or WordPiece, which turns one word from the pre-tokenizer into tokens. */
#pragma once

#include "data/tokenizer/tokenizer.h"

/* One thread's working memory for the model, which grows to fit the longest word. It starts zero-initialized. */
struct model_scratch {
    void *memory;
    int64_t capacity;
    int64_t lost_bytes; /* bytes dropped because neither a token nor an unknown token stands for them */
};

/* These three append a word's ids to `ids`, which must have room for one id per byte. */
MUST_CHECK bool bpe_encode(const struct tokenizer *tokenizer, struct model_scratch *work, struct span word,
                           struct token_list *ids, snug_error *error);
MUST_CHECK bool unigram_encode(const struct tokenizer *tokenizer, struct model_scratch *work, struct span word,
                               struct token_list *ids, snug_error *error);
MUST_CHECK bool wordpiece_encode(const struct tokenizer *tokenizer, struct model_scratch *work, struct span word,
                                 struct token_list *ids, snug_error *error);

/* Builds the table from a pair of tokens to its rank, once all merges have been added. */
MUST_CHECK bool bpe_index_merges(struct tokenizer *tokenizer, snug_error *error);

/* The tokenizers of Llama 2, Mistral and Gemma hand the model a whole text as one word, which no cache can serve. This
 * finds from the merges where such a text can be cut without changing its tokens, and sets `ends_word`. */
void bpe_find_word_ends(struct tokenizer *tokenizer);

/* Appends one token for each byte of `text`. Returns false, and appends nothing, if the vocabulary lacks any of
 * them. */
static inline bool append_byte_tokens(const struct tokenizer *tokenizer, struct span text, struct token_list *ids) {
    for (int64_t i = 0; i < text.length; i++) {
        ids->ids[ids->count + i] = tokenizer->byte_ids[(unsigned char)text.text[i]];
        if (ids->ids[ids->count + i] < 0) {
            return false;
        }
    }
    ids->count += text.length;
    return true;
}
