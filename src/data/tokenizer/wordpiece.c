/* Encodes a word by the WordPiece model: the longest token that fits comes first, and a word that cannot be finished so
 * is unknown as a whole. */
#include "data/tokenizer/model.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/utf8.h"

static int64_t count_characters(struct span word) {
    int64_t count = 0;
    for (int64_t i = 0; i < word.length; i++) {
        count += !utf8_is_continuation(word.text[i]);
    }
    return count;
}

/* Finds the longest token that `text` starts with, and that is longer than `least` bytes. Returns its length, or 0. */
static int64_t longest_start(const struct tokenizer *tokenizer, struct span text, int64_t least, int32_t *id) {
    for (int64_t end = min64(text.length, tokenizer->longest_token); end > least; end--) {
        if ((end == text.length || !utf8_is_continuation(text.text[end])) &&
            (*id = tokenizer_find(tokenizer, span_between(text, 0, end))) >= 0) {
            return end;
        }
    }
    return 0;
}

/* The word is copied behind room for the continuation mark, which is then written before each remainder in turn. */
bool wordpiece_encode(const struct tokenizer *tokenizer, struct model_scratch *work, struct span word,
                      struct token_list *ids, snug_error *error) {
    const struct span mark = span_of(tokenizer->continuation.text);
    const int64_t first = ids->count;
    bool is_known = count_characters(word) <= tokenizer->max_word_characters;
    if (is_known && !memory_reserve(&work->memory, &work->capacity, mark.length + word.length, 1, error)) {
        return false;
    }
    char *copy = is_known ? memcpy((char *)work->memory + mark.length, word.text, (size_t)word.length) : NULL;
    for (int64_t at = 0; is_known && at < word.length;) {
        const int64_t marked = at > 0 ? mark.length : 0;
        const struct span rest = {memcpy(copy + at - marked, mark.text, (size_t)marked), marked + word.length - at};
        const int64_t length = longest_start(tokenizer, rest, marked, &ids->ids[ids->count++]);
        is_known = length > 0;
        at += length - marked;
    }
    if (!is_known) {
        ids->count = first;
        ids->ids[ids->count++] = tokenizer->unknown_token;
    }
    return true;
}
