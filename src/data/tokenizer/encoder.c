/* Runs text through the added tokens, the normalizer, the pre-tokenizer and the model, with a cache of recent words. */
#include "data/tokenizer/encoder.h"

#include "base/memory.h"
#include "data/tokenizer/gpt2_pattern.h"
#include "data/tokenizer/model.h"
#include "data/tokenizer/sentencepiece/segmenter.h"

enum { CACHE_BITS = 16, KEY_BYTES = 16, CACHED_IDS = 4, COUNT_SHIFT = 24 };

/* An entry of the direct-mapped cache from short words to their ids. A new word evicts the word that had its slot. */
struct cached_word {
    uint64_t key[2];         /* the word's bytes, padded with zeros, and its length in the last byte */
    int32_t ids[CACHED_IDS]; /* the last also holds the number of ids, from bit COUNT_SHIFT on */
};

struct encoder {
    const struct tokenizer *tokenizer;
    const struct segmenter *segmenter; /* NULL unless the tokenizer is SentencePiece's */
    struct cached_word *cache;         /* a segmenter lays this memory out in its own way */
    bool borrows_cache;
    struct segmenter_scratch segmenter_scratch;
    struct normalizer_scratch scratch;
    struct model_scratch model_scratch;
    struct buffer rewritten[MAX_STEPS]; /* by pre-tokenizer step: the output of mark_spaces */
    struct token_list *ids;             /* the output of the current call of encode */
    snug_error *error;
};

_Static_assert(sizeof(struct cached_word) << CACHE_BITS == SEGMENTER_CACHE_BYTES, "both caches take the same memory");

/* With a `lender`, the encoder is for the second segmenter of that one's tokenizer. */
static struct encoder *create(const struct tokenizer *tokenizer, const struct encoder *lender, snug_error *error) {
    struct encoder *encoder = memory_allocate(1, sizeof *encoder, error);
    if (!encoder) {
        return NULL;
    }
    encoder->tokenizer = tokenizer;
    encoder->segmenter = tokenizer->segmenters[lender != NULL];
    encoder->borrows_cache = lender != NULL;
    encoder->cache = lender ? lender->cache : memory_map(sizeof(struct cached_word) << CACHE_BITS, error);
    encoder->segmenter_scratch.cache = encoder->cache;
    if (encoder->cache && normalizer_scratch_create(&encoder->scratch, error)) {
        return encoder;
    }
    encoder_free(encoder);
    return NULL;
}

struct encoder *encoder_create(const struct tokenizer *tokenizer, snug_error *error) {
    return create(tokenizer, NULL, error);
}

struct encoder *encoder_create_for_targets(const struct encoder *of_sources, snug_error *error) {
    return create(of_sources->tokenizer, of_sources, error);
}

void encoder_free(struct encoder *encoder) {
    if (!encoder) {
        return;
    }
    for (int i = 0; i < MAX_STEPS; i++) {
        buffer_free(&encoder->rewritten[i]);
    }
    normalizer_scratch_free(&encoder->scratch);
    memory_free(encoder->model_scratch.memory);
    segmenter_scratch_free(&encoder->segmenter_scratch);
    memory_unmap(encoder->borrows_cache ? NULL : encoder->cache, sizeof(struct cached_word) << CACHE_BITS);
    memory_free(encoder);
}

const struct tokenizer *encoder_tokenizer(const struct encoder *encoder) {
    return encoder->tokenizer;
}

int64_t encoder_lost_bytes(const struct encoder *encoder) {
    return encoder->model_scratch.lost_bytes;
}

/* Encodes a word by the tokenizer's model, and caches the ids if there are at most CACHED_IDS. `cached` already has the
 * word's key, or is NULL for a word that is too long to cache. */
static bool encode_new_word(struct encoder *encoder, struct span word, struct cached_word *cached) {
    const struct tokenizer *tokenizer = encoder->tokenizer;
    struct token_list *ids = encoder->ids;
    if (tokenizer->is_word_level) {
        int32_t id = tokenizer_find(tokenizer, word);
        ids->ids[ids->count++] = id < 0 ? tokenizer->unknown_token : id;
        return true;
    }
    int64_t first = ids->count;
    int64_t lost = encoder->model_scratch.lost_bytes;
    bool ok =
        (tokenizer->scores                ? unigram_encode
         : tokenizer->max_word_characters ? wordpiece_encode
                                          : bpe_encode)(tokenizer, &encoder->model_scratch, word, ids, encoder->error);
    int64_t count = ids->count - first;
    if (cached && ok && count <= CACHED_IDS && lost == encoder->model_scratch.lost_bytes) {
        memset(cached->ids, 0, sizeof cached->ids);
        memcpy(cached->ids, ids->ids + first, (size_t)count * sizeof(int32_t));
        cached->ids[CACHED_IDS - 1] |= (int32_t)count << COUNT_SHIFT;
    } else if (cached) {
        cached->key[1] = 0;
    }
    return ok;
}

/* Appends the ids of one word, from the cache if possible. `readable` bytes may be read from the word's start. The
 * output must have room for the word's ids plus CACHED_IDS. */
static inline bool encode_word(struct encoder *encoder, struct span word, int64_t readable) {
    static const uint8_t mask_source[2 * KEY_BYTES] = {255, 255, 255, 255, 255, 255, 255, 255,
                                                       255, 255, 255, 255, 255, 255, 255, 255};
    if (word.length >= KEY_BYTES || encoder->tokenizer->is_word_level) {
        return encode_new_word(encoder, word, NULL);
    }
    uint64_t key[2] = {0};
    uint64_t mask[2];
    if (readable >= KEY_BYTES) {
        memcpy(key, word.text, KEY_BYTES);
    } else {
        memcpy(key, word.text, (size_t)word.length);
    }
    memcpy(mask, mask_source + KEY_BYTES - word.length, KEY_BYTES);
    uint64_t low = key[0] & mask[0];
    uint64_t high = (key[1] & mask[1]) | (uint64_t)word.length << 56;
    uint64_t hash = (low * UINT64_C(0x9E3779B97F4A7C15) + high) * UINT64_C(0xBF58476D1CE4E5B9);
    struct cached_word *cached = &encoder->cache[hash >> (64 - CACHE_BITS)];
    if (cached->key[0] != low || cached->key[1] != high) {
        cached->key[0] = low;
        cached->key[1] = high;
        return encode_new_word(encoder, word, cached);
    }
    int32_t *ids = encoder->ids->ids + encoder->ids->count;
    memcpy(ids, cached->ids, sizeof cached->ids);
    ids[CACHED_IDS - 1] = cached->ids[CACHED_IDS - 1] & MAX_ID;
    encoder->ids->count += cached->ids[CACHED_IDS - 1] >> COUNT_SHIFT;
    return true;
}

static bool reserve_ids(struct encoder *encoder, struct span text) {
    struct token_list *ids = encoder->ids;
    return memory_reserve(&ids->ids, &ids->capacity, ids->count + text.length + CACHED_IDS, sizeof(int32_t),
                          encoder->error);
}

static bool encode_gpt2_words(struct encoder *encoder, struct span text) {
    bool ok = reserve_ids(encoder, text);
    for (int64_t at = 0, length = 0; ok && at < text.length; at += length) {
        length = gpt2_word_length(text.text + at, text.length - at);
        ok = encode_word(encoder, (struct span){text.text + at, length}, text.length - at);
    }
    return ok;
}

/* The offset of the next METASPACE after `at` that no merge joins to the text before it, or else the text's length. */
static int64_t next_word(const struct tokenizer *tokenizer, struct span text, int64_t at) {
    const struct span mark = span_of(METASPACE);
    for (at++; at + mark.length <= text.length; at++) {
        if (text.text[at] == *mark.text && memcmp(text.text + at, mark.text, (size_t)mark.length) == 0 &&
            tokenizer->ends_word[(unsigned char)text.text[at - 1]]) {
            return at;
        }
    }
    return text.length;
}

/* Encodes a piece that the pre-tokenizer has finished with, word by word if the model allows that. */
static bool encode_piece(struct encoder *encoder, struct span text) {
    bool ok = reserve_ids(encoder, text);
    for (int64_t at = 0, end = 0; ok && at < text.length; at = end) {
        end = encoder->tokenizer->has_word_ends ? next_word(encoder->tokenizer, text, at) : text.length;
        ok = encode_word(encoder, span_between(text, at, end), text.length - at);
    }
    return ok;
}

/* Runs the pre-tokenizer from step `index` on, and encodes the words that result. `is_first` says that `text` starts
 * the whole input. */
static bool split(struct encoder *encoder, int index, struct span text, bool is_first);

/* Whether two adjacent ranges, each a match or a gap, belong to the same piece. */
static bool is_joined(enum delimiter_behavior rule, bool first_matched, bool second_matched) {
    return (rule == DELIMITER_WITH_PREVIOUS && !first_matched && second_matched) ||
           (rule == DELIMITER_WITH_NEXT && first_matched && !second_matched) ||
           (rule == DELIMITER_CONTIGUOUS && first_matched == second_matched);
}

/* Runs a step that splits by a pattern. The text is a series of matches and the gaps between them, and the step's
 * behavior says which of those are joined into one piece or dropped. */
static bool split_by_pattern(struct encoder *encoder, int index, struct span text, bool is_first) {
    const struct pre_tokenizer_step *step = &encoder->tokenizer->pre_tokenizer.steps[index];
    struct matches matches = {.pattern = step->pattern, .data = encoder->scratch.match, .text = text};
    int64_t piece = 0;
    bool last_matched = false;
    bool ok = matches_next(&matches, encoder->error);
    for (int64_t at = 0; ok;) {
        bool in_match = matches.found && at == matches.start;
        bool matched = in_match != step->is_inverted;
        if (at == text.length || !is_joined(step->rule, last_matched, matched)) {
            bool is_removed = step->rule == DELIMITER_REMOVED && last_matched;
            ok = is_removed || split(encoder, index + 1, span_between(text, piece, at), is_first && piece == 0);
            piece = at;
        }
        if (at == text.length) {
            break;
        }
        last_matched = matched;
        at = in_match ? matches.end : matches.start;
        ok = ok && (!in_match || matches_next(&matches, encoder->error));
    }
    return ok;
}

/* Rewrites `text` for a Metaspace or ByteLevel step: prepends the step's space mark if the scheme asks for it, and
 * replaces every space by the mark. */
static bool mark_spaces(struct encoder *encoder, int index, struct span *text, bool is_first) {
    const struct pre_tokenizer_step *step = &encoder->tokenizer->pre_tokenizer.steps[index];
    struct buffer *marked = &encoder->rewritten[index];
    struct span space = span_of(step->space.text);
    bool prepends = step->prepend_scheme == PREPEND_ALWAYS || (step->prepend_scheme == PREPEND_FIRST && is_first);
    marked->length = 0;
    if (prepends && *text->text != ' ' && !span_starts_with(*text, space)) {
        buffer_append(marked, space.text, space.length);
    } else if (step->kind == STEP_BYTE_LEVEL) {
        return true;
    }
    for (int64_t at = 0, found = 0; at < text->length; at = found + 1) {
        found = span_find(*text, at, span_of(" "));
        buffer_append(marked, text->text + at, found - at);
        buffer_append(marked, space.text, found < text->length ? space.length : 0);
    }
    *text = buffer_span(marked);
    return buffer_check(marked, encoder->error);
}

static bool split(struct encoder *encoder, int index, struct span text, bool is_first) {
    const struct pre_tokenizer *pre_tokenizer = &encoder->tokenizer->pre_tokenizer;
    if (text.length == 0) {
        return true;
    }
    if (index == pre_tokenizer->count) {
        return encode_piece(encoder, text);
    }
    const struct pre_tokenizer_step *step = &pre_tokenizer->steps[index];
    if (step->kind == STEP_PATTERN) {
        return split_by_pattern(encoder, index, text, is_first);
    }
    bool ok = mark_spaces(encoder, index, &text, is_first);
    if (step->cuts && step->kind == STEP_BYTE_LEVEL) {
        return ok && encode_gpt2_words(encoder, text);
    }
    for (int64_t at = 0, end = 0; ok && at < text.length; at = end) {
        end = step->cuts ? span_find(text, at + 1, span_of(step->space.text)) : text.length;
        ok = split(encoder, index + 1, span_between(text, at, end), is_first && at == 0);
    }
    return ok;
}

static bool encode_around_added(struct encoder *encoder, struct span text, bool is_normalized, bool is_first);

/* Encodes text that has none of the added tokens that are matched before normalizing. */
static bool encode_raw(struct encoder *encoder, struct span text, bool is_first) {
    if (encoder->segmenter) {
        return segmenter_encode(encoder->tokenizer, encoder->segmenter, &encoder->segmenter_scratch, text, encoder->ids,
                                encoder->error);
    }
    return normalize(&encoder->tokenizer->normalizer, &encoder->scratch, &text, encoder->error) &&
           encode_around_added(encoder, text, true, is_first);
}

/* Encodes the added tokens in `text`, and passes the text between them on. It runs twice: on the raw text, and then,
 * with `is_normalized`, on each normalized part. */
static bool encode_around_added(struct encoder *encoder, struct span text, bool is_normalized, bool is_first) {
    const struct tokenizer *tokenizer = encoder->tokenizer;
    bool ok = true;
    for (int64_t at = 0; ok && at < text.length;) {
        struct added_match match = added_tokens_find(&tokenizer->added[is_normalized], text, at);
        struct span before = span_between(text, at, match.start);
        ok = is_normalized ? split(encoder, 0, before, is_first && at == 0) : encode_raw(encoder, before, at == 0);
        ok = ok && (match.id < 0 || token_list_add(encoder->ids, match.id, encoder->error));
        at = match.end;
    }
    return ok;
}

static void begin(struct encoder *encoder, struct token_list *ids, snug_error *error) {
    encoder->ids = ids;
    encoder->error = error;
    encoder->model_scratch.lost_bytes = 0;
}

bool encode(struct encoder *encoder, struct span text, struct token_list *ids, snug_error *error) {
    begin(encoder, ids, error);
    return encode_around_added(encoder, text, false, true);
}

bool encode_between_added(struct encoder *encoder, struct span text, bool is_first, struct token_list *ids,
                          snug_error *error) {
    begin(encoder, ids, error);
    return encode_raw(encoder, text, is_first);
}
