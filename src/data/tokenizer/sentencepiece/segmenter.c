/* Encodes normalized text word by word, with a cache of recent words.
 *
 * SentencePiece sums a whole text's scores in single precision, so the text before a word can decide between two cuts
 * that nearly tie. Such words are not cached, and are cut from the sum so far. */
#include "data/tokenizer/sentencepiece/pieces.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "data/tokenizer/model.h"

#include <math.h>

/* The sum starts again below MIN_SUM, which takes several hundred words. Above it, rounding cannot make up SAFE_MARGIN.
 */
static const float MIN_SUM = -8192;
static const float SAFE_MARGIN = 0.03F;

enum { CACHE_BITS = 15, KEY_WORDS = WORD_KEY_BYTES / sizeof(uint64_t), CACHED_PIECES = 7, WORDS_AHEAD = 16 };

/* An entry of the direct-mapped cache. */
struct cached_cut {
    uint64_t key[KEY_WORDS]; /* the word's bytes, padded with zeros. The last byte has its length and the side */
    int32_t count;
    int32_t pieces[CACHED_PIECES];
};

_Static_assert(sizeof(struct cached_cut) << CACHE_BITS == SEGMENTER_CACHE_BYTES, "the cache fills its memory");

struct encoding {
    const struct tokenizer *tokenizer;
    const struct segmenter *segmenter;
    struct segmenter_scratch *work;
    struct token_list *ids;
    float sum;
};

static inline void add_piece(struct encoding *encoding, int32_t piece) {
    const struct piece_token *token = &encoding->segmenter->pieces[piece];
    encoding->ids->ids[encoding->ids->count++] = token->id;
    encoding->sum += token->score;
}

/* A run of unknown characters becomes its bytes, or one token. A vocabulary that is wider than the model may have it.
 */
static bool add_unknown(struct encoding *encoding, const struct symbol *symbols, int32_t count, int64_t more_ids,
                        snug_error *error) {
    const struct tokenizer *tokenizer = encoding->tokenizer;
    struct token_list *ids = encoding->ids;
    struct buffer text = {0};
    for (int32_t i = 0; i < count; i++) {
        utf8_append(&text, symbols[i].code);
        encoding->sum += encoding->segmenter->unknown_score;
    }
    bool ok = buffer_check(&text, error) &&
              memory_reserve(&ids->ids, &ids->capacity, ids->count + text.length + more_ids, sizeof(int32_t), error);
    if (ok && !(encoding->segmenter->falls_back_to_bytes && append_byte_tokens(tokenizer, buffer_span(&text), ids))) {
        int32_t id = tokenizer_find(tokenizer, buffer_span(&text));
        ids->ids[ids->count++] = id < 0 ? tokenizer->unknown_token : id;
    }
    buffer_free(&text);
    return ok;
}

/* Cuts a word that is not in the cache. `cut` gets its pieces, and has a count of 0 if they must not be cached. The
 * output keeps room for `more_ids`. */
static bool encode_new_word(struct encoding *encoding, struct span word, int64_t more_ids, struct cached_cut *cut,
                            snug_error *error) {
    struct segmenter_scratch *work = encoding->work;
    int64_t queued = encoding->segmenter->is_bpe ? 2 * word.length : 0;
    if (!memory_reserve(&work->memory, &work->capacity,
                        queued * (int64_t)sizeof(int64_t) + (word.length + 1) * (int64_t)sizeof(struct symbol), 1,
                        error)) {
        return false;
    }
    struct symbol *symbols = (struct symbol *)((int64_t *)work->memory + queued);
    int32_t count = 0;
    for (int64_t at = 0; at < word.length; count++) {
        int32_t code = 0;
        at += utf8_decode(word.text + at, word.length - at, &code);
        symbols[count].code = code == ' ' ? METASPACE_CODE : code;
    }
    bool is_certain = true;
    if (encoding->segmenter->is_bpe) {
        cut_by_merging(encoding->segmenter, symbols, count, work->memory);
    } else {
        is_certain = cut_by_unigram(encoding->segmenter, symbols, count, encoding->sum) > SAFE_MARGIN;
    }
    int32_t pieces = 0;
    for (int32_t at = 0, end = 0; at < count; at = end) {
        end = symbols[at].next;
        if (symbols[at].piece != NO_PIECE) {
            add_piece(encoding, symbols[at].piece);
            cut->pieces[pieces++ % CACHED_PIECES] = symbols[at].piece;
            continue;
        }
        while (end < count && symbols[end].piece == NO_PIECE) {
            end = symbols[end].next;
        }
        is_certain = false;
        if (!add_unknown(encoding, symbols + at, end - at, more_ids, error)) {
            return false;
        }
    }
    cut->count = is_certain && pieces <= CACHED_PIECES ? pieces : 0;
    return true;
}

/* A word that waits for its entry of the cache to arrive from memory. */
struct word {
    struct span text;
    struct cached_cut *entry; /* NULL for a word that is too long */
    uint64_t key[KEY_WORDS];
};

static void find_entry(const struct encoding *encoding, struct word *word) {
    static const uint64_t masks[2 * KEY_WORDS] = {UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX};
    const int64_t length = word->text.length;
    word->entry = NULL;
    if (length >= WORD_KEY_BYTES) {
        return;
    }
    uint64_t hash = 0;
    for (int i = 0; i < KEY_WORDS; i++) {
        uint64_t bytes = 0;
        uint64_t mask = 0;
        memcpy(&bytes, word->text.text + i * sizeof bytes, sizeof bytes);
        memcpy(&mask, (const char *)(masks + i) + WORD_KEY_BYTES - length, sizeof mask);
        word->key[i] =
            (bytes & mask) | (i + 1 < KEY_WORDS ? 0 : (uint64_t)(2 * length + encoding->segmenter->side) << 56);
        hash = (hash + word->key[i]) * UINT64_C(0x9E3779B97F4A7C15);
    }
    word->entry = (struct cached_cut *)encoding->work->cache + (hash >> (64 - CACHE_BITS));
    __builtin_prefetch(word->entry);
    __builtin_prefetch(&word->entry->pieces[CACHED_PIECES - 1]);
}

static bool encode_word(struct encoding *encoding, const struct word *word, int64_t more_ids, snug_error *error) {
    struct cached_cut *entry = word->entry;
    encoding->sum = encoding->sum < MIN_SUM ? 0 : encoding->sum;
    if (entry && memcmp(entry->key, word->key, WORD_KEY_BYTES) == 0) {
        for (int32_t i = 0; i < entry->count; i++) {
            add_piece(encoding, entry->pieces[i]);
        }
        return true;
    }
    struct cached_cut cut;
    bool ok = encode_new_word(encoding, word->text, more_ids, &cut, error);
    if (ok && entry && cut.count > 0) {
        memcpy(cut.key, word->key, WORD_KEY_BYTES);
        *entry = cut;
    }
    return ok;
}

/* A word is its spaces and the characters after them. */
static int64_t word_length(struct span text) {
    int64_t at = 0;
    while (at < text.length && text.text[at] == ' ') {
        at++;
    }
    const char *space = memchr(text.text + at, ' ', (size_t)(text.length - at));
    return space ? space - text.text : text.length;
}

bool segmenter_encode(const struct tokenizer *tokenizer, const struct segmenter *segmenter,
                      struct segmenter_scratch *work, struct span text, struct token_list *ids, snug_error *error) {
    struct encoding encoding = {tokenizer, segmenter, work, ids};
    bool ok = segmenter_normalize(segmenter, work, &text, error) &&
              memory_reserve(&ids->ids, &ids->capacity, ids->count + text.length, sizeof(int32_t), error);
    while (ok && text.length > 0) {
        struct word words[WORDS_AHEAD];
        const char *end = text.text + text.length;
        int count = 0;
        for (; count < WORDS_AHEAD && text.length > 0; count++) {
            words[count].text = span_between(text, 0, segmenter->has_words ? word_length(text) : text.length);
            text = span_between(text, words[count].text.length, text.length);
            find_entry(&encoding, &words[count]);
        }
        for (int i = 0; ok && i < count; i++) {
            ok = encode_word(&encoding, &words[i], end - words[i].text.text, error);
        }
    }
    return ok;
}

void segmenter_scratch_free(struct segmenter_scratch *work) {
    memory_free(work->text);
    memory_free(work->memory);
}
