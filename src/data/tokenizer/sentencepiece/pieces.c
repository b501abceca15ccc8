/* Builds a segmenter from a SentencePiece model. */
#include "data/tokenizer/sentencepiece/pieces.h"

#include "base/base64.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "data/tokenizer/sentencepiece/model_file.h"

#include <float.h>
#include <math.h>

/* SentencePiece's scores for an unknown character, below the lowest piece's, and for each byte of a user's piece. */
static const float UNKNOWN_PENALTY = 10;
static const double USER_SCORE_PER_BYTE = 0.1;

static bool is_made_of_text(const struct piece *piece) {
    return piece->type == PIECE_NORMAL || piece->type == PIECE_USER_DEFINED;
}

/* Makes a trie of `size` slots, and counts those that it uses. */
static bool build_trie(struct segmenter *segmenter, const struct sentencepiece_model *model, int64_t size,
                       int64_t *used, snug_error *error) {
    memory_free(segmenter->nodes);
    segmenter->nodes = memory_allocate(size, sizeof(struct trie_node), error);
    segmenter->root = (int32_t)size;
    *used = 0;
    for (int64_t slot = 0; segmenter->nodes && slot < size; slot++) {
        segmenter->nodes[slot] = (struct trie_node){.piece = NO_PIECE, .score = -INFINITY};
    }
    for (int32_t index = 0; segmenter->nodes && index < model->count; index++) {
        struct span text = model->pieces[index].text;
        int32_t node = segmenter->root;
        for (int64_t at = 0; is_made_of_text(&model->pieces[index]) && at < text.length;) {
            int32_t code = 0;
            at += utf8_decode(text.text + at, text.length - at, &code);
            int32_t slot = trie_slot(segmenter, node, code);
            if (!segmenter->nodes[slot].parent) {
                segmenter->nodes[slot] = (struct trie_node){node + 1, code, NO_PIECE, -INFINITY};
                ++*used;
            }
            if (node != segmenter->root) {
                segmenter->nodes[node].children |= child_bit(code);
            }
            node = slot;
        }
        if (node != segmenter->root) {
            segmenter->nodes[node].piece = index;
            segmenter->nodes[node].score = segmenter->pieces[index].score;
        }
    }
    return segmenter->nodes != NULL;
}

static bool is_piece(const struct segmenter *segmenter, struct span text) {
    int32_t node = segmenter->root;
    for (int64_t at = 0; node != NO_NODE && at < text.length;) {
        int32_t code = 0;
        at += utf8_decode(text.text + at, text.length - at, &code);
        node = trie_child(segmenter, node, code);
    }
    return node != NO_NODE && segmenter->nodes[node].piece != NO_PIECE;
}

/* SentencePiece's BPE merges into unused pieces too, and takes them apart afterwards. */
static bool check_unused(const struct segmenter *segmenter, const struct piece *piece, snug_error *error) {
    struct span text = piece->text;
    for (int64_t at = 1; segmenter->is_bpe && piece->type == PIECE_UNUSED && at < text.length; at++) {
        if (!utf8_is_continuation(text.text[at]) && is_piece(segmenter, span_between(text, 0, at)) &&
            is_piece(segmenter, span_between(text, at, text.length))) {
            return FAIL(error, SNUG_INVALID,
                        "a BPE model of SentencePiece with a restricted vocabulary is not supported.");
        }
    }
    return true;
}

static bool spans_word_start(struct span text) {
    const struct span mark = span_of(METASPACE);
    while (span_starts_with(text, mark)) {
        text = span_between(text, mark.length, text.length);
    }
    return span_find(text, 0, mark) < text.length;
}

/* Takes in the pieces' ids and scores, and returns how many characters the pieces have. */
static int64_t read_pieces(struct segmenter *segmenter, const struct sentencepiece_model *model,
                           const struct tokenizer *tokenizer) {
    int64_t characters = 0;
    float lowest = FLT_MAX;
    segmenter->has_words = true;
    for (int64_t i = 0; i < model->count; i++) {
        const struct piece *piece = &model->pieces[i];
        int32_t id = tokenizer_find(tokenizer, piece->text);
        bool is_users = piece->type == PIECE_USER_DEFINED;
        float score =
            is_users && !model->is_bpe ? (float)(USER_SCORE_PER_BYTE * (double)(piece->text.length - 1)) : piece->score;
        segmenter->pieces[i] = (struct piece_token){id < 0 ? tokenizer->unknown_token : id, score, is_users};
        segmenter->starts_user_piece[(unsigned char)*piece->text.text] |= is_users;
        segmenter->has_user_pieces |= is_users;
        segmenter->has_words &= !is_made_of_text(piece) || !spans_word_start(piece->text);
        lowest = piece->type == PIECE_NORMAL ? fminf(lowest, score) : lowest;
        for (int64_t at = 0; at < piece->text.length; at++) {
            characters += !utf8_is_continuation(piece->text.text[at]);
        }
    }
    segmenter->unknown_score = lowest - UNKNOWN_PENALTY;
    return characters;
}

static void find_plain_characters(struct segmenter *segmenter) {
    for (int first = 1; first < 128; first++) {
        bool stays = segmenter->charsmap.keeps_ascii[first] && !segmenter->starts_user_piece[first];
        for (int second = 1; stays && second < 128; second++) {
            stays = !charsmap_has_prefix(&segmenter->charsmap, (struct span){(char[]){(char)first, (char)second}, 2});
        }
        segmenter->stays_before_ascii[first] = stays;
    }
    for (int32_t code = 1; code < COMMON_CODES; code++) {
        utf8proc_uint8_t bytes[4];
        const struct span character = {(const char *)bytes, utf8proc_encode_char(code, bytes)};
        segmenter->always_stays[code] = code != METASPACE_CODE && !segmenter->starts_user_piece[bytes[0]] &&
                                        !charsmap_has_prefix(&segmenter->charsmap, character);
    }
}

/* The trie is built twice, since only then is its size known. */
static bool build(struct segmenter *segmenter, const struct sentencepiece_model *model,
                  const struct tokenizer *tokenizer, snug_error *error) {
    segmenter->is_bpe = model->is_bpe;
    segmenter->falls_back_to_bytes = model->falls_back_to_bytes;
    segmenter->adds_dummy_prefix = model->adds_dummy_prefix;
    segmenter->removes_extra_spaces = model->removes_extra_spaces;
    segmenter->pieces = memory_allocate(model->count, sizeof(struct piece_token), error);
    if (!segmenter->pieces || !charsmap_load(&segmenter->charsmap, model->charsmap, error)) {
        return false;
    }
    int64_t nodes = read_pieces(segmenter, model, tokenizer);
    bool ok = build_trie(segmenter, model, nodes + nodes / 8 + 1, &nodes, error) &&
              build_trie(segmenter, model, 2 * nodes + 1, &nodes, error);
    for (int64_t i = 0; ok && i < model->count; i++) {
        ok = check_unused(segmenter, &model->pieces[i], error);
    }
    segmenter->has_words &= ok && is_piece(segmenter, span_of(METASPACE));
    find_plain_characters(segmenter);
    return ok;
}

bool segmenters_read(struct tokenizer *tokenizer, const json_t *normalizer, snug_error *error) {
    static const char *const sides[] = {"source", "target"};
    const json_t *models = json_object_get(normalizer, SENTENCEPIECE_KEY);
    bool ok =
        !models || tokenizer->unknown_token >= 0 || FAIL(error, SNUG_INVALID, "the vocabulary has no unknown token.");
    for (int i = 0; ok && i < COUNT_OF(sides) && !json_is_missing(models, sides[i]); i++) {
        struct segmenter *segmenter = tokenizer->segmenters[i] = memory_allocate(1, sizeof *segmenter, error);
        struct sentencepiece_model model = {0};
        ok = segmenter &&
             (base64_decode(&segmenter->file, json_text_or(models, sides[i], "")) ||
              FAIL(error, SNUG_INVALID, SENTENCEPIECE_KEY " is damaged.")) &&
             buffer_check(&segmenter->file, error) &&
             sentencepiece_model_parse(&model, buffer_span(&segmenter->file), error) &&
             build(segmenter, &model, tokenizer, error);
        if (ok) {
            segmenter->side = (uint8_t)i;
        }
        sentencepiece_model_free(&model);
    }
    return ok;
}

void segmenter_free(struct segmenter *segmenter) {
    if (segmenter) {
        buffer_free(&segmenter->file);
        buffer_free(&segmenter->charsmap.blob);
        memory_free(segmenter->nodes);
        memory_free(segmenter->pieces);
        memory_free(segmenter);
    }
}

struct span segmenter_file(const struct segmenter *segmenter) {
    return buffer_span(&segmenter->file);
}
