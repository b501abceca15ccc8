/* SentencePiece's normalization: the longest rule of the charsmap at each place, except in the user's own pieces, and
 * then the rules for spaces. */
#include "data/tokenizer/sentencepiece/pieces.h"

#include "base/memory.h"

struct normalizing {
    const struct segmenter *segmenter;
    char *end; /* of the output so far */
    bool skips_spaces;
};

/* The length of the longest piece of the user's that `text` starts with, or 0. */
static int64_t user_piece_length(const struct segmenter *segmenter, struct span text) {
    int64_t length = 0;
    int32_t node = segmenter->starts_user_piece[(unsigned char)*text.text] ? segmenter->root : NO_NODE;
    for (int64_t at = 0; node != NO_NODE && at < text.length;) {
        int32_t code = 0;
        at += utf8_decode(text.text + at, text.length - at, &code);
        node = trie_child(segmenter, node, code);
        length = node != NO_NODE && ends_user_piece(segmenter, node) ? at : length;
    }
    return length;
}

/* Copies the characters at the start of `text` that need no rule, but never the last, and returns their length. */
static int64_t copy_plain(struct normalizing *state, struct span text) {
    const unsigned char *bytes = (const unsigned char *)text.text;
    const bool *stays = state->segmenter->stays_before_ascii;
    const bool removes = state->segmenter->removes_extra_spaces;
    bool skips = state->skips_spaces;
    char *end = state->end;
    int64_t at = 0;
    while (at + 1 < text.length) {
        int32_t code = 0;
        int size = stays[bytes[at]] && bytes[at + 1] < 128 ? 0 : utf8_decode(text.text + at, text.length - at, &code);
        if (size > 0 &&
            ((uint32_t)code >= COMMON_CODES || !state->segmenter->always_stays[code] || at + 4 > text.length)) {
            break;
        }
        if (size > 1) {
            memcpy(end, bytes + at, 4);
            end += size;
            at += size;
            skips = false;
            continue;
        }
        bool is_space = bytes[at] == ' ';
        *end = (char)bytes[at++];
        end += !(is_space & skips);
        skips = is_space & removes;
    }
    state->end = end;
    state->skips_spaces = skips;
    return at;
}

/* A U+2581 in the text is written as a space too, but is not removed as one. */
static void append_part(struct normalizing *state, struct span part) {
    const struct span mark = span_of(METASPACE);
    int64_t at = 0;
    while (state->skips_spaces && at < part.length && part.text[at] == ' ') {
        at++;
    }
    if (at < part.length) {
        state->skips_spaces = state->segmenter->removes_extra_spaces && part.text[part.length - 1] == ' ';
    }
    while (at < part.length) {
        bool is_mark = part.text[at] == *mark.text && span_starts_with(span_between(part, at, part.length), mark);
        *state->end++ = (char)(is_mark ? ' ' : part.text[at]);
        at += is_mark ? mark.length : 1;
    }
}

/* Makes room for `length` more bytes. */
static bool reserve(struct normalizing *state, struct segmenter_scratch *work, int64_t length, snug_error *error) {
    int64_t used = work->text ? state->end - work->text : 0;
    bool ok = memory_reserve(&work->text, &work->text_capacity, used + length + WORD_KEY_BYTES, 1, error);
    state->end = ok ? work->text + used : NULL;
    return ok;
}

bool segmenter_normalize(const struct segmenter *segmenter, struct segmenter_scratch *work, struct span *text,
                         snug_error *error) {
    struct normalizing state = {segmenter, work->text, segmenter->removes_extra_spaces};
    struct span rest = *text;
    if (!reserve(&state, work, rest.length + 1, error)) {
        return false;
    }
    *state.end = ' ';
    state.end += segmenter->adds_dummy_prefix && rest.length > 0;
    while (rest.length > 0) {
        rest = span_between(rest, copy_plain(&state, rest), rest.length);
        struct span part = span_between(rest, 0, user_piece_length(segmenter, rest));
        int64_t length = part.length > 0 ? part.length : charsmap_longest_match(&segmenter->charsmap, rest, &part);
        if (length == 0) {
            length = part.length = utf8_decode(rest.text, rest.length, &(int32_t){0});
        }
        if (part.length > length && !reserve(&state, work, part.length + rest.length, error)) {
            return false;
        }
        append_part(&state, part);
        rest = span_between(rest, length, rest.length);
    }
    while (segmenter->removes_extra_spaces && state.end > work->text && state.end[-1] == ' ') {
        state.end--;
    }
    memset(state.end, 0, WORD_KEY_BYTES);
    *text = (struct span){work->text, state.end - work->text};
    return true;
}
