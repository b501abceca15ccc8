/* The inside of a segmenter, for the files of this folder. Its pieces are in a trie over characters, whose edges are
 * the entries of one hash table. In normalized text a space stands for U+2581, which saves two bytes. */
#pragma once

#include "base/utf8.h"
#include "data/tokenizer/sentencepiece/segmenter.h"

enum { METASPACE_CODE = 0x2581, NO_NODE = -1, NO_PIECE = -1, COMMON_CODES = 0xD800 };

/* A node is known by its index in the table. */
struct trie_node {
    int32_t parent; /* the parent's index + 1; 0 marks an empty slot */
    int32_t code;
    int32_t piece;     /* the piece that ends here, or NO_PIECE */
    float score;       /* -INFINITY without a piece */
    uint32_t children; /* the child_bit of each */
};

static inline uint32_t child_bit(int32_t code) {
    return UINT32_C(1) << (code & 31);
}

struct piece_token {
    int32_t id; /* the tokenizer's */
    float score;
    bool is_user_defined;
};

struct segmenter {
    struct buffer file;
    struct trie_node *nodes;
    int32_t root; /* also the size of the table */
    struct piece_token *pieces;
    struct charsmap charsmap;
    float unknown_score;
    uint8_t side; /* tells a tokenizer's two segmenters apart in the cache */
    bool is_bpe;
    bool falls_back_to_bytes;
    bool adds_dummy_prefix;
    bool removes_extra_spaces;
    bool has_user_pieces;
    bool has_words;                  /* no piece spans the start of a word, so each word can be cut by itself */
    bool starts_user_piece[256];     /* by byte */
    bool stays_before_ascii[256];    /* [b]: b is an ASCII character that normalization keeps if another one follows */
    bool always_stays[COMMON_CODES]; /* by code point: no rule and no piece of the user's starts with it */
};

/* The slot that holds the child of `node` by `code`, or else the empty slot where it would go. */
static inline int32_t trie_slot(const struct segmenter *segmenter, int32_t node, int32_t code) {
    uint64_t hash = ((uint64_t)node << 21 | (uint64_t)code) * UINT64_C(0x9E3779B97F4A7C15) >> 32;
    int32_t at = (int32_t)(hash * (uint64_t)segmenter->root >> 32);
    while (segmenter->nodes[at].parent &&
           (segmenter->nodes[at].parent != node + 1 || segmenter->nodes[at].code != code)) {
        at = at + 1 < segmenter->root ? at + 1 : 0;
    }
    return at;
}

static inline int32_t trie_child(const struct segmenter *segmenter, int32_t node, int32_t code) {
    int32_t slot = trie_slot(segmenter, node, code);
    return segmenter->nodes[slot].parent ? slot : NO_NODE;
}

static inline bool ends_user_piece(const struct segmenter *segmenter, int32_t node) {
    return segmenter->nodes[node].piece != NO_PIECE && segmenter->pieces[segmenter->nodes[node].piece].is_user_defined;
}

/* The characters from `start` on, which lead to `node`. */
struct match {
    int32_t start;
    int32_t node;
};

/* One character of a word. Where a piece of the result starts at it, `piece` and `next` describe that piece. */
struct symbol {
    int32_t code;
    int32_t piece; /* NO_PIECE for text that the model does not know */
    int32_t next;  /* the index of the character after the piece */
    int32_t previous;
    union {
        struct {
            float score;        /* of the best path to this character */
            float margin;       /* by how much that path beats the second best */
            struct match match; /* an entry of the list of open matches, which is not about this character */
        };
        struct {
            int32_t node;        /* of the symbol's text; NO_NODE if it can merge with nothing after it */
            int32_t merged_node; /* of the piece that it makes with the next symbol, or NO_NODE */
        };
    };
};

/* Cuts the `count` characters of a word by the unigram model. `symbols` has room for one more. `score` is that of the
 * text before the word. Returns the smallest margin by which a choice was made. */
float cut_by_unigram(const struct segmenter *segmenter, struct symbol *symbols, int32_t count, float score);
/* Cuts a word by BPE. `queue` has room for 2 x `count` entries. */
void cut_by_merging(const struct segmenter *segmenter, struct symbol *symbols, int32_t count, int64_t *queue);

/* Normalizes `text` into the scratch memory, after which WORD_KEY_BYTES more bytes may be read. */
enum { WORD_KEY_BYTES = 32 };
MUST_CHECK bool segmenter_normalize(const struct segmenter *segmenter, struct segmenter_scratch *work,
                                    struct span *text, snug_error *error);
