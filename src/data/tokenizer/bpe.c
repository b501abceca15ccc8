/* Encodes a word by byte-pair encoding (BPE): of all adjacent tokens, the pair with the lowest rank is merged first,
 * and the leftmost among equals. */
#include "data/tokenizer/model.h"

#include "base/heap.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/utf8.h"

/* A token of the word, in a linked list. A merged token keeps the array position of its left part. */
struct symbol {
    int32_t id;
    int32_t previous;
    int32_t next;
    int32_t rank; /* the rank of this token paired with the next, from 1; 0 if they do not merge */
};

struct merger {
    const struct tokenizer *tokenizer;
    struct symbol *symbols;
    struct heap queue; /* the candidate merges, each rank << 32 | position */
};

static uint64_t pair_key(int32_t left, int32_t right) {
    return ((uint64_t)left << ID_BITS | (uint64_t)right) << RANK_BITS;
}

/* The slot of the rank table that holds a pair, or else the empty slot where the pair would go. */
static uint64_t *rank_slot(const struct tokenizer *tokenizer, uint64_t key) {
    for (uint64_t at = (key >> RANK_BITS) * UINT64_C(0x9E3779B97F4A7C15) >> 40;; at++) {
        uint64_t *slot = &tokenizer->ranks[at & (uint64_t)tokenizer->rank_mask];
        if (*slot == 0 || (*slot ^ key) <= MAX_MERGES) {
            return slot;
        }
    }
}

bool bpe_index_merges(struct tokenizer *tokenizer, snug_error *error) {
    if (tokenizer->merge_count > MAX_MERGES) {
        return FAIL(error, SNUG_INVALID, "it has more than %d merges.", MAX_MERGES);
    }
    tokenizer->rank_mask = power_of_two_above(2 * tokenizer->merge_count) - 1;
    tokenizer->ranks = memory_allocate(tokenizer->rank_mask + 1, sizeof(uint64_t), error);
    for (int64_t i = 0; tokenizer->ranks && i < tokenizer->merge_count; i++) {
        uint64_t key = pair_key(tokenizer->merges[i].left, tokenizer->merges[i].right);
        *rank_slot(tokenizer, key) = key | (uint64_t)(i + 1);
    }
    return tokenizer->ranks != NULL;
}

void bpe_find_word_ends(struct tokenizer *tokenizer) {
    /* A token's text shows what it covers only if every character has tokens, and no merge takes in a byte's token. */
    bool is_safe = tokenizer->merge_count > 0 && !tokenizer->ignores_merges && tokenizer_has_byte_fallback(tokenizer) &&
                   tokenizer_find(tokenizer, span_of(METASPACE)) >= 0;
    memset(tokenizer->ends_word, true, sizeof tokenizer->ends_word);
    for (int64_t i = 0; is_safe && i < tokenizer->merge_count; i++) {
        struct span left = token_span(tokenizer, tokenizer->merges[i].left);
        struct span right = token_span(tokenizer, tokenizer->merges[i].right);
        is_safe = byte_of_token(left) < 0 && byte_of_token(right) < 0;
        if (span_starts_with(right, span_of(METASPACE))) {
            tokenizer->ends_word[(unsigned char)left.text[left.length - 1]] = false;
        }
    }
    tokenizer->has_word_ends = is_safe;
}

/* Looks up the rank of the pair that starts at `position`, and queues the pair if it can merge. */
static void rank_pair(struct merger *merger, int32_t position) {
    struct symbol *symbol = &merger->symbols[position];
    symbol->rank = 0;
    if (symbol->next >= 0) {
        uint64_t key = pair_key(symbol->id, merger->symbols[symbol->next].id);
        symbol->rank = (int32_t)(*rank_slot(merger->tokenizer, key) & MAX_MERGES);
    }
    if (symbol->rank > 0) {
        heap_push(&merger->queue, (int64_t)symbol->rank << 32 | position);
    }
}

/* Merges `count` ids in place, and returns how many are left. */
static int32_t merge_all(struct merger *merger, int32_t *ids, int32_t count) {
    struct symbol *symbols = merger->symbols;
    for (int32_t position = count - 1; position >= 0; position--) {
        symbols[position] = (struct symbol){ids[position], position - 1, position + 1 < count ? position + 1 : -1};
        rank_pair(merger, position);
    }
    while (merger->queue.count > 0) {
        int64_t entry = heap_pop(&merger->queue);
        int32_t position = (int32_t)(entry & INT32_MAX);
        struct symbol *left = &symbols[position];
        if (left->rank != entry >> 32) {
            continue; /* the entry is stale, since one of its tokens has been merged */
        }
        struct symbol *right = &symbols[left->next];
        left->id = merger->tokenizer->merges[left->rank - 1].result;
        left->next = right->next;
        right->rank = 0;
        if (left->next >= 0) {
            symbols[left->next].previous = position;
        }
        if (left->previous >= 0) {
            rank_pair(merger, left->previous);
        }
        rank_pair(merger, position);
    }
    int32_t left = 0;
    for (int32_t at = count > 0 ? 0 : -1; at >= 0; at = symbols[at].next) {
        ids[left++] = symbols[at].id;
    }
    return left;
}

/* Appends the word's tokens before any merge: one for each byte or character, with byte fallback or the unknown token
 * for a character that the vocabulary lacks. */
static void append_symbols(const struct tokenizer *tokenizer, struct model_scratch *work, struct span word,
                           struct token_list *ids) {
    bool after_unknown = false;
    for (int64_t at = 0, size = 1; at < word.length; at += size) {
        size = tokenizer->is_byte_level ? 1 : utf8_decode(word.text + at, word.length - at, &(int32_t){0});
        struct span character = span_between(word, at, at + size);
        int32_t id = tokenizer->is_byte_level ? -1 : tokenizer_find(tokenizer, character);
        bool is_known = id >= 0 || append_byte_tokens(tokenizer, character, ids);
        if (!is_known) {
            id = after_unknown && tokenizer->fuses_unknown ? -1 : tokenizer->unknown_token;
            work->lost_bytes += tokenizer->unknown_token < 0 ? size : 0;
        }
        if (id >= 0) {
            ids->ids[ids->count++] = id;
        }
        after_unknown = !is_known;
    }
}

bool bpe_encode(const struct tokenizer *tokenizer, struct model_scratch *work, struct span word, struct token_list *ids,
                snug_error *error) {
    int32_t whole = tokenizer->ignores_merges ? tokenizer_find(tokenizer, word) : -1;
    if (whole >= 0) {
        ids->ids[ids->count++] = whole;
        return true;
    }
    int64_t first = ids->count;
    append_symbols(tokenizer, work, word, ids);
    int64_t count = ids->count - first;
    /* The queue starts with under `count` entries, and each merge removes one and adds at most two, so 2 x count is
     * enough. */
    if (!memory_reserve(&work->memory, &work->capacity,
                        (count + 1) * (int64_t)(sizeof(struct symbol) + 2 * sizeof(int64_t)), 1, error)) {
        return false;
    }
    struct merger merger = {tokenizer, work->memory, {(int64_t *)((struct symbol *)work->memory + count)}};
    ids->count = first + merge_all(&merger, ids->ids + first, (int32_t)count);
    return true;
}
