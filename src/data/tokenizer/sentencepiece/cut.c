/* The two algorithms by which SentencePiece cuts a word into pieces. */
#include "data/tokenizer/sentencepiece/pieces.h"

#include "base/heap.h"

#include <math.h>

/* Unigram: a Viterbi search in single precision. Of equal paths, the one that was found first wins. */

/* The best path to a character so far, and the score of the second best. */
struct path_end {
    float best;
    float second;
    int32_t start;
    int32_t piece;
};

static inline void offer(struct path_end *end, int32_t start, int32_t piece, float score) {
    const int32_t wins = -(score > end->best);
    const float loser = score < end->best ? score : end->best;
    end->second = loser > end->second ? loser : end->second;
    end->best = score > end->best ? score : end->best;
    end->start ^= (end->start ^ start) & wins;
    end->piece ^= (end->piece ^ piece) & wins;
}

/* Takes each of the `open` matches one character further, and finds the best path to `end`. Their lookups do not depend
 * on each other, so the processor overlaps them. Returns how many matches go on. */
static int32_t advance(const struct segmenter *segmenter, struct symbol *symbols, int32_t open, int32_t end) {
    const int32_t code = symbols[end - 1].code;
    const uint32_t next_bit = child_bit(symbols[end].code);
    struct path_end path = {-INFINITY, -INFINITY, end - 1, NO_PIECE};
    int32_t kept = 0;
    int32_t node = NO_NODE;
    symbols[open].match = (struct match){end - 1, segmenter->root};
    for (int32_t i = 0; i <= open; i++) {
        const struct match match = symbols[i].match;
        node = trie_slot(segmenter, match.node, code);
        const struct trie_node *found = &segmenter->nodes[node];
        offer(&path, match.start, found->piece, found->score + symbols[match.start].score);
        symbols[kept].match = (struct match){match.start, node};
        kept += (found->children & next_bit) != 0;
    }
    if (segmenter->nodes[node].piece == NO_PIECE) {
        offer(&path, end - 1, NO_PIECE, segmenter->unknown_score + symbols[end - 1].score);
    }
    symbols[end].score = path.best;
    symbols[end].margin = path.best - path.second;
    symbols[end].previous = path.start;
    symbols[end].next = path.piece; /* until the path is reversed */
    return kept;
}

float cut_by_unigram(const struct segmenter *segmenter, struct symbol *symbols, int32_t count, float score) {
    symbols[0].score = score;
    symbols[0].next = NO_PIECE;
    symbols[count].code = 0;
    for (int32_t end = 1, open = 0; end <= count; end++) {
        open = advance(segmenter, symbols, open, end);
    }
    float margin = INFINITY;
    for (int32_t end = count, piece = symbols[end].next; end > 0; end = symbols[end].previous) {
        struct symbol *first = &symbols[symbols[end].previous];
        margin = symbols[end].margin < margin ? symbols[end].margin : margin;
        first->piece = piece;
        piece = first->next;
        first->next = end;
    }
    return margin;
}

/* BPE: of all neighbours, those that make the piece with the highest score merge first, and the leftmost among equals.
 * A piece of the user's is taken whole, and merges with nothing. */

struct merging {
    const struct segmenter *segmenter;
    struct symbol *symbols;
    int32_t count;
    struct heap queue; /* the candidate merges, each the rank of its score << 32 | position */
};

/* A number that falls as the score rises. */
static int64_t rank_of(float score) {
    int32_t bits = 0;
    memcpy(&bits, &score, sizeof bits);
    return bits < 0 ? bits & INT32_MAX : -(int64_t)bits;
}

static bool is_frozen(const struct merging *merging, const struct symbol *symbol) {
    return symbol->piece != NO_PIECE && merging->segmenter->pieces[symbol->piece].is_user_defined;
}

static void queue_pair(struct merging *merging, int32_t position) {
    const struct segmenter *segmenter = merging->segmenter;
    struct symbol *left = &merging->symbols[position];
    const struct symbol *right = &merging->symbols[left->next];
    int32_t node = left->next < merging->count && !is_frozen(merging, right) ? left->node : NO_NODE;
    for (int32_t at = left->next; node != NO_NODE && at < right->next; at++) {
        node = trie_child(segmenter, node, merging->symbols[at].code);
    }
    left->merged_node = node != NO_NODE && segmenter->nodes[node].piece != NO_PIECE ? node : NO_NODE;
    if (left->merged_node != NO_NODE) {
        heap_push(&merging->queue, rank_of(segmenter->nodes[node].score) * (INT64_C(1) << 32) + position);
    }
}

/* Makes the symbol at `position` one character, or the longest piece of the user's that starts there. */
static void start_symbol(const struct merging *merging, int32_t position, int32_t previous) {
    const struct segmenter *segmenter = merging->segmenter;
    struct symbol *symbol = &merging->symbols[position];
    int32_t node = symbol->node = trie_child(segmenter, segmenter->root, symbol->code);
    symbol->piece = node == NO_NODE ? NO_PIECE : segmenter->nodes[node].piece;
    symbol->previous = previous;
    symbol->next = position + 1;
    bool may_be_users = symbol->code >= 128 || segmenter->starts_user_piece[symbol->code];
    for (int32_t end = position + 1; may_be_users && segmenter->has_user_pieces && node != NO_NODE; end++) {
        if (ends_user_piece(segmenter, node)) {
            symbol->piece = segmenter->nodes[node].piece;
            symbol->node = NO_NODE;
            symbol->next = end;
        }
        node = end < merging->count ? trie_child(segmenter, node, merging->symbols[end].code) : NO_NODE;
    }
}

void cut_by_merging(const struct segmenter *segmenter, struct symbol *symbols, int32_t count, int64_t *queue) {
    struct merging merging = {segmenter, symbols, count, {queue}};
    for (int32_t at = 0, previous = -1; at < count; previous = at, at = symbols[at].next) {
        start_symbol(&merging, at, previous);
    }
    for (int32_t at = 0; at < count; at = symbols[at].next) {
        queue_pair(&merging, at);
    }
    while (merging.queue.count > 0) {
        int64_t entry = heap_pop(&merging.queue);
        int32_t position = (int32_t)(entry & INT32_MAX);
        struct symbol *left = &symbols[position];
        if (left->merged_node == NO_NODE || rank_of(segmenter->nodes[left->merged_node].score) != entry >> 32) {
            continue; /* the entry is stale, since one of its symbols has been merged */
        }
        left->node = left->merged_node;
        left->piece = segmenter->nodes[left->node].piece;
        symbols[left->next].merged_node = NO_NODE;
        left->next = symbols[left->next].next;
        symbols[left->next].previous = position;
        if (left->previous >= 0) {
            queue_pair(&merging, left->previous);
        }
        queue_pair(&merging, position);
    }
}
