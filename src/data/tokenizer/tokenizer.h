/* A tokenizer, as Hugging Face's tokenizer.json describes it. Text passes through the added tokens, the normalizer, the
 * pre-tokenizer and the model (BPE, Unigram, WordPiece or WordLevel), in turn. The post-processor names the BOS and EOS
 * tokens, and the decoder turns tokens back into text.
 *
 * A tokenizer is constant once built, so threads share it. Each thread encodes through its own encoder (encoder.h). */
#pragma once

#include "data/tokenizer/added.h"
#include "data/tokenizer/decoder.h"
#include "data/tokenizer/normalizer.h"
#include "data/tokenizer/pre_tokenizer.h"
#include "os/file.h"

#define TOKENIZER_NAME "tokenizer.json"
#define BOS_TOKEN_TEXT "<|startoftext|>"
#define EOS_TOKEN_TEXT "<|endoftext|>"

enum { ID_BITS = 22, RANK_BITS = 20, MAX_ID = (1 << ID_BITS) - 1, MAX_MERGES = (1 << RANK_BITS) - 1 };

/* A growing array of token ids. A zero-initialized list is empty. */
struct token_list {
    int32_t *ids;
    int64_t count;
    int64_t capacity;
};

struct merge_rule {
    int32_t left;
    int32_t right;
    int32_t result;
};

/* A token's text, as a range of the tokenizer's `bytes`. An unused id has length 0. */
struct token {
    int32_t offset;
    int32_t length;
};

/* A zero-initialized tokenizer is empty. The id of a special token is -1 if the vocabulary has no such token. */
struct tokenizer {
    struct buffer bytes;
    struct token *tokens;
    int64_t token_count;
    int64_t token_capacity;
    int32_t *lookup; /* a hash table from the model's tokens to id + 1; 0 marks an empty slot */
    int64_t lookup_mask;
    int32_t longest_token;
    int32_t byte_ids[256]; /* each byte's token, in a byte-level model or one with byte fallback; else -1 */
    int32_t unknown_token;
    bool is_byte_level;
    bool is_word_level; /* the model is WordLevel: each word is one token, or unknown */

    /* For BPE. */
    struct merge_rule *merges; /* by rank: the earlier merge is applied first */
    int64_t merge_count;
    int64_t merge_capacity;
    uint64_t *ranks; /* a hash table whose entries pack a pair of ids and its rank + 1; 0 marks an empty slot */
    int64_t rank_mask;
    bool fuses_unknown;
    bool ignores_merges;      /* a word that is in the vocabulary is one token, whatever the merges say */
    bool is_learned_for_qwen; /* learned with Qwen2's pre-tokenizer, which the saved file must name */
    bool has_word_ends;       /* `ends_word` holds */
    bool ends_word[256];      /* [b]: no merge joins text that ends in the byte b to a METASPACE after it */

    /* For WordPiece. */
    struct label continuation;   /* what a token starts with if it does not start its word */
    int64_t max_word_characters; /* a longer word is unknown; 0 for the other models */

    /* For Unigram. */
    double *scores; /* [token_count]: log-probabilities; NULL for the other models */
    double unknown_score;

    /* For SentencePiece, in place of the normalizer, the pre-tokenizer and the model: the segmenter of all text, and
     * that of translations if they have another. Else NULL. */
    struct segmenter *segmenters[2];

    struct added_tokens added[2]; /* [0] are matched before normalizing, and [1] after */
    struct normalizer normalizer;
    struct pre_tokenizer pre_tokenizer;
    struct token_decoder decoder;
    struct token_list bos_ids;     /* what the post-processor puts before a text */
    struct token_list eos_ids;     /* what the post-processor puts after a text; if that is nothing, the EOS token */
    struct token_list between_ids; /* what the post-processor puts between the two texts of a pair */
    int64_t first_type_ids; /* how many of those have the first text's type; -1 if the second text has that type too */
    bool post_processor_adds_eos;
    int32_t start_token; /* starts the decoder's input in translation; the EOS token if there is no BOS */
    int32_t eos_token;
};

/* The path of a tokenizer's file, given either that file or its folder. It is a tokenizer.json or a SentencePiece
 * model, and whatever takes the one takes the other. */
struct path tokenizer_path(const char *path);
/* Loads a tokenizer.json, and refuses by name any component that is not implemented. Call tokenizer_free afterwards,
 * even on failure. */
MUST_CHECK bool tokenizer_load(struct tokenizer *tokenizer, const char *path, snug_error *error);
/* Like tokenizer_load, for a file's content, which a zero byte must follow. `origin` names the file in messages. */
MUST_CHECK bool tokenizer_parse(struct tokenizer *tokenizer, struct span text, const char *origin, snug_error *error);
/* Makes `id` the EOS token of a tokenizer whose post-processor adds none. */
MUST_CHECK bool tokenizer_set_eos(struct tokenizer *tokenizer, int32_t id, snug_error *error);
void tokenizer_free(struct tokenizer *tokenizer);
/* For a vocabulary of `tokens`: the peak memory of loading its tokenizer, and the memory that stays in use
 * afterwards. */
int64_t tokenizer_loading_bytes(int64_t tokens);
int64_t tokenizer_kept_bytes(int64_t tokens);

/* Whether the tokenizer normalizes and splits as transformers 5 does for every Qwen2 model, whatever that model's files
 * say. */
bool tokenizer_splits_as_qwen(const struct tokenizer *tokenizer);

/* To build a tokenizer: set or add the model's tokens and index them, and then add the merges and index those
 * (model.h). */
MUST_CHECK bool tokenizer_set_token(struct tokenizer *tokenizer, int32_t id, struct span text, snug_error *error);
/* Adds a token with the next free id. */
MUST_CHECK bool tokenizer_add_token(struct tokenizer *tokenizer, struct span text, snug_error *error);
/* The placeholder text, such as <unused-7>, for an id that no input can produce. */
struct label unused_token_text(int64_t id);
MUST_CHECK bool tokenizer_index_tokens(struct tokenizer *tokenizer, snug_error *error);
MUST_CHECK bool tokenizer_add_merge(struct tokenizer *tokenizer, struct merge_rule merge, snug_error *error);

/* The id of the model's token, or of the added token, that has this text; -1 if there is none. */
int32_t tokenizer_find(const struct tokenizer *tokenizer, struct span text);
int32_t tokenizer_find_added(const struct tokenizer *tokenizer, const char *text);
/* The added token that has this text, or NULL. */
const struct added_token *tokenizer_added_token(const struct tokenizer *tokenizer, const char *text);

/* The token that stands for unknown text in other programs, which want one even where any text has tokens. Else -1. */
static inline int32_t tokenizer_named_unknown(const struct tokenizer *tokenizer) {
    return tokenizer->unknown_token >= 0 ? tokenizer->unknown_token : tokenizer_find_added(tokenizer, "<unk>");
}

/* The token that hides another in masked language modelling, or -1. */
static inline int32_t tokenizer_mask_token(const struct tokenizer *tokenizer) {
    const int32_t id = tokenizer_find_added(tokenizer, "[MASK]");
    return id >= 0 ? id : tokenizer_find_added(tokenizer, "<mask>");
}

/* Whether the model works on characters, and has a token such as <0x0A> for each byte of any other character. */
bool tokenizer_has_byte_fallback(const struct tokenizer *tokenizer);

static inline struct span token_span(const struct tokenizer *tokenizer, int32_t id) {
    return (struct span){tokenizer->bytes.data + tokenizer->tokens[id].offset, tokenizer->tokens[id].length};
}

/* Appends the bytes that a token stands for, which need not be whole characters. `is_joined` starts as true, and
 * carries from token to token whether a space is suppressed. */
static inline void tokenizer_decode(const struct tokenizer *tokenizer, int32_t id, bool *is_joined,
                                    struct buffer *bytes) {
    token_decoder_append(&tokenizer->decoder, token_span(tokenizer, id), is_joined, bytes);
}

static inline struct id_span token_list_span(const struct token_list *list) {
    return (struct id_span){list->ids, list->count};
}

/* The ids to append to a translation's source. They are only those that tokenizer.json's post-processor adds, with no
 * fallback to the EOS token, so that snug and other programs encode a source alike. */
static inline struct id_span source_eos_ids(const struct tokenizer *tokenizer) {
    return (struct id_span){tokenizer->eos_ids.ids, tokenizer->post_processor_adds_eos ? tokenizer->eos_ids.count : 0};
}

MUST_CHECK bool token_list_append(struct token_list *list, const int32_t *ids, int64_t count, snug_error *error);
MUST_CHECK bool token_list_add(struct token_list *list, int32_t id, snug_error *error);
void token_list_free(struct token_list *list);
