/* Where the tokenizers of a token store come from. They are copied, converted from OpenNMT's vocabulary files, or
 * trained on a sample of the data, and a run may add tokens to them. */
#pragma once

#include "base/sealed.h"
#include "data/readers/reader.h"
#include "data/store/sample.h"
#include "data/tokenizer/languages.h"
#include "data/tokenizer/word_rules.h"

struct vocab_spec {
    struct path tokenizer;             /* a tokenizer.json to copy, or empty */
    const char *word_lists[LANGUAGES]; /* OpenNMT's vocabulary files to convert, or NULL */
    struct word_rules rules[LANGUAGES];
    bool is_for_pairs;        /* the task is translation, so a trained vocabulary gets a decoder start token */
    bool is_separate;         /* sources and targets have a vocabulary each */
    bool splits_as_qwen;      /* a trained tokenizer pre-tokenizes by Qwen2's pattern, not GPT-2's */
    int64_t sizes[LANGUAGES]; /* the size of each vocabulary, whether it is trained or given */
    int64_t word_capacity;    /* bytes in the table of word counts that training uses; 0 if nothing is trained */
    struct names added; /* the distinct texts that must be added tokens. A trained vocabulary leaves room for them */
    json_t *additions;  /* the entries for those of them that `tokenizer` lacks (tokenizer/additions.h); may be NULL */
    int32_t end_token;  /* the id + 1 of the token that ends a text in place of the tokenizer's own EOS; else 0 */
    bool chooses_languages; /* `languages` has been resolved, and applies */
    struct language_choice languages;
};

void vocab_spec_free(struct vocab_spec *vocab);
/* Loads the tokenizers, with the added tokens and the end token. If the spec names no tokenizer, they come from `made`,
 * the tokenizer.json that a vocab_builder has written. Call tokenizers_free afterwards, even on failure. */
MUST_CHECK bool vocab_load(const struct vocab_spec *vocab, const char *made, struct tokenizers *tokenizers,
                           snug_error *error);
/* Sets `is_same` to whether the tokenizer.json `path` is the spec's tokenizer, with its additions. */
MUST_CHECK bool vocab_compare(const struct vocab_spec *vocab, const char *path, bool *is_same, snug_error *error);

/* The state of making the tokenizers. A zeroed struct is closed. */
struct vocab_builder {
    const struct vocab_spec *vocab;
    struct sealed_writer *folder;
    struct sample samples[LANGUAGES];
    struct buffer chat_texts; /* scratch space */
};

/* Writes the tokenizer files into `folder`, unless they have to be trained first. */
MUST_CHECK bool vocab_builder_begin(struct vocab_builder *builder, const struct vocab_spec *vocab,
                                    struct sealed_writer *folder, int64_t seed, snug_error *error);
/* Offers a block of the data to the sample that the tokenizers are trained on. */
MUST_CHECK bool vocab_builder_offer(struct vocab_builder *builder, const struct document_piece *piece, int64_t block,
                                    snug_error *error);
/* Trains and writes the tokenizers, unless vocab_builder_begin has written given ones. Blocks that are held out for
 * validation are not used. */
MUST_CHECK bool vocab_builder_finish(struct vocab_builder *builder, const snug_observer *observer, snug_error *error);
void vocab_builder_close(struct vocab_builder *builder);

/* The number of tokens in the one or two vocabularies together. */
static inline int64_t vocab_total_size(const struct vocab_spec *vocab) {
    return vocab->sizes[LANGUAGE_TARGET] + (vocab->is_separate ? vocab->sizes[LANGUAGE_SOURCE] : 0);
}
