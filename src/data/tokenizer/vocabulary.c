/* Reads the "model" of tokenizer.json: the vocabulary, and the merges or scores. */
#include "data/tokenizer/load.h"

#include "base/memory.h"
#include "base/utf8.h"
#include "data/tokenizer/alphabet.h"
#include "data/tokenizer/model.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

static const double UNKNOWN_PENALTY = 10;
enum { USUAL_WORD_CHARACTERS = 100 };

struct vocabulary_reader {
    struct tokenizer *tokenizer;
    struct buffer unescaped;
    struct buffer bytes; /* the bytes that the current token or merge stands for: see append_spelled */
};

/* The unescaped text of a JSON string, valid until the next call. Empty for any other value. */
static struct span text_of(struct vocabulary_reader *reader, const struct json_found *item) {
    struct span text = item->span;
    bool is_text = item->kind == JSON_KIND_STRING && json_unescape(&text, &reader->unescaped) == UNESCAPED;
    reader->bytes.failed |= reader->unescaped.failed;
    return is_text ? text : span_of("");
}

/* Parses a JSON number as its digits scaled by a power of ten; NaN if it is no number. This rounds twice, unlike strtod
 * but like the JSON reader of Hugging Face tokenizers. It matters because the last bit of a Unigram score can decide
 * between two orders of the same tokens. */
static double number_of(const struct json_found *item) {
    const char *at = item->span.text;
    if (item->kind != JSON_KIND_WORD || !isdigit((unsigned char)at[*at == '-'])) {
        return NAN;
    }
    double sign = *at == '-' ? -1 : 1;
    uint64_t digits = 0;
    double exponent = 0;
    bool in_fraction = false;
    for (at += sign < 0; isdigit((unsigned char)*at) || *at == '.'; at++) {
        bool fits = digits <= (UINT64_MAX - 9) / 10;
        in_fraction |= *at == '.';
        digits = *at != '.' && fits ? digits * 10 + (uint64_t)(*at - '0') : digits;
        exponent += *at == '.' ? 0 : !fits - in_fraction;
    }
    exponent += (*at | 0x20) == 'e' ? (double)strtol(at + 1, NULL, 10) : 0;
    return sign * (exponent < 0   ? (double)digits / pow(10, -exponent)
                   : exponent > 0 ? (double)digits * pow(10, exponent)
                                  : (double)digits);
}

/* Appends the bytes that a token's spelling (its text in tokenizer.json) stands for. A byte-level model spells bytes in
 * the alphabet of alphabet.h. There, a spelling with any other character is appended as it is, and the result is false,
 * since no text encodes to that token. */
static bool append_spelled(struct vocabulary_reader *reader, struct span spelling) {
    struct buffer *bytes = &reader->bytes;
    int64_t start = bytes->length;
    int64_t end = start;
    buffer_append(bytes, spelling.text, spelling.length);
    if (!reader->tokenizer->is_byte_level || bytes->failed) {
        return true;
    }
    for (int64_t at = 0; at < spelling.length;) {
        int32_t code = 0;
        at += utf8_decode(spelling.text + at, spelling.length - at, &code);
        if (alphabet_byte(code) < 0) {
            memcpy(bytes->data + start, spelling.text, (size_t)spelling.length);
            return false;
        }
        bytes->data[end++] = (char)alphabet_byte(code);
    }
    bytes->length = end;
    return true;
}

/* Reads the tokens that encoding can produce or, if `encodable` is false, those that it cannot. Adds the number of
 * tokens that it skipped to `others`. */
static bool read_bpe_tokens(struct vocabulary_reader *reader, struct span rest, bool encodable, int64_t *others,
                            snug_error *error) {
    struct json_found key;
    struct json_found value;
    bool ok = true;
    while (ok && json_take_item(&rest, &key) && json_take_item(&rest, &value)) {
        double id = number_of(&value);
        if (!(id >= 0 && id <= MAX_ID && id == floor(id))) {
            return FAIL(error, SNUG_INVALID, "the token \"%s\" has no id from 0 to %d.",
                        span_excerpt(key.span, 60).text, MAX_ID);
        }
        reader->bytes.length = 0;
        bool is_wanted = append_spelled(reader, text_of(reader, &key)) == encodable;
        *others += !is_wanted;
        ok = buffer_check(&reader->bytes, error) &&
             (!is_wanted || tokenizer_set_token(reader->tokenizer, (int32_t)id, buffer_span(&reader->bytes), error));
    }
    return ok;
}

/* Puts the bytes of a merge, "left right" or ["left", "right"], into `bytes`. Returns the length of its left token, or
 * -1 if no text can reach this merge. */
static int64_t join_merge(struct vocabulary_reader *reader, const struct json_found *merge) {
    struct span pair = json_inside(merge);
    struct json_found part = *merge;
    bool is_pair = merge->kind == JSON_KIND_CONTAINER && json_take_item(&pair, &part);
    struct span text = text_of(reader, &part);
    int64_t space = is_pair ? text.length : span_find(text, 0, span_of(" "));
    reader->bytes.length = 0;
    bool is_reachable = append_spelled(reader, span_between(text, 0, space));
    int64_t left_length = reader->bytes.length;
    text = span_between(text, min64(space + 1, text.length), text.length);
    if (is_pair && json_take_item(&pair, &part)) {
        text = text_of(reader, &part);
    }
    return append_spelled(reader, text) && is_reachable ? left_length : -1;
}

static bool read_merges(struct vocabulary_reader *reader, struct span rest, snug_error *error) {
    struct tokenizer *tokenizer = reader->tokenizer;
    struct json_found merge;
    bool ok = true;
    for (int64_t number = 1; ok && json_take_item(&rest, &merge); number++) {
        int64_t left = join_merge(reader, &merge);
        struct span joined = buffer_span(&reader->bytes);
        ok = buffer_check(&reader->bytes, error);
        if (ok && left >= 0) {
            struct merge_rule rule = {tokenizer_find(tokenizer, span_between(joined, 0, left)),
                                      tokenizer_find(tokenizer, span_between(joined, left, joined.length)),
                                      tokenizer_find(tokenizer, joined)};
            ok = rule.left >= 0 && rule.right >= 0 && rule.result >= 0
                     ? tokenizer_add_merge(tokenizer, rule, error)
                     : FAIL(error, SNUG_INVALID, "merge %s names a token that is not in the vocabulary.",
                            format_count(number).text);
        }
    }
    return ok && bpe_index_merges(tokenizer, error);
}

/* The first setting of the BPE model that is not implemented, or NULL. */
static const char *unsupported_setting(const json_t *settings) {
    return *json_text_or(settings, "continuing_subword_prefix", "")       ? "continuing_subword_prefix"
           : *json_text_or(settings, "end_of_word_suffix", "")            ? "end_of_word_suffix"
           : json_number_value(json_object_get(settings, "dropout")) != 0 ? "dropout"
                                                                          : NULL;
}

/* Reads a BPE model, or a WordLevel or WordPiece one, which has the same vocabulary and no merges. */
static bool read_bpe(struct vocabulary_reader *reader, const json_t *settings, const struct json_found *lists,
                     snug_error *error) {
    struct tokenizer *tokenizer = reader->tokenizer;
    int64_t others = 0;
    if (!tokenizer->max_word_characters && unsupported_setting(settings)) {
        return component_unsupported("setting", unsupported_setting(settings), error);
    }
    /* Tokens that no text encodes to are stored after indexing, so that a lookup never finds them. */
    if (!read_bpe_tokens(reader, json_inside(&lists[0]), true, &others, error) ||
        !tokenizer_index_tokens(tokenizer, error) ||
        (others > 0 && !read_bpe_tokens(reader, json_inside(&lists[0]), false, &others, error))) {
        return false;
    }
    reader->bytes.length = 0;
    append_spelled(reader, span_of(json_text_or(settings, "unk_token", "")));
    tokenizer->unknown_token = tokenizer_find(tokenizer, buffer_span(&reader->bytes));
    tokenizer->fuses_unknown = component_flag(settings, "fuse_unk");
    tokenizer->ignores_merges = component_flag(settings, "ignore_merges");
    return buffer_check(&reader->bytes, error) &&
           (!tokenizer->is_word_level && !tokenizer->max_word_characters
                ? read_merges(reader, json_inside(&lists[1]), error)
                : tokenizer->unknown_token >= 0 ||
                      FAIL(error, SNUG_INVALID, "the vocabulary does not hold its unk_token."));
}

static bool read_unigram(struct vocabulary_reader *reader, const json_t *settings, struct span rest,
                         snug_error *error) {
    struct tokenizer *tokenizer = reader->tokenizer;
    struct json_found entry;
    int64_t capacity = 0;
    bool ok = !tokenizer->is_byte_level || component_unsupported("model", "Unigram after ByteLevel", error);
    tokenizer->unknown_score = INFINITY;
    for (int32_t id = 0; ok && json_take_item(&rest, &entry); id++) {
        struct span inside = json_inside(&entry);
        struct json_found spelling;
        struct json_found score;
        json_take_item(&inside, &spelling);
        json_take_item(&inside, &score);
        struct span text = text_of(reader, &spelling);
        ok = ((spelling.kind == JSON_KIND_STRING && isfinite(number_of(&score)) && id <= MAX_ID) ||
              FAIL(error, SNUG_INVALID, "token %d is not a text and a score, or is one too many.", id)) &&
             buffer_check(&reader->bytes, error) && tokenizer_set_token(tokenizer, id, text, error) &&
             memory_reserve(&tokenizer->scores, &capacity, id + 1, sizeof(double), error);
        if (ok) {
            tokenizer->scores[id] = number_of(&score);
            tokenizer->unknown_score = fmin(tokenizer->unknown_score, tokenizer->scores[id] - UNKNOWN_PENALTY);
        }
    }
    int64_t unknown = -1;
    ok = ok && (json_is_missing(settings, "unk_id") ||
                json_integer_within(json_object_get(settings, "unk_id"), 0, tokenizer->token_count - 1, &unknown) ||
                FAIL(error, SNUG_INVALID, "the vocabulary does not hold its unk_id."));
    tokenizer->unknown_token = ok ? (int32_t)unknown : -1;
    return ok && tokenizer_index_tokens(tokenizer, error);
}

bool vocabulary_read(struct tokenizer *tokenizer, const json_t *settings, const struct json_found *lists,
                     snug_error *error) {
    /* Old files do not state the model's type, so it is inferred from their shape. */
    const char *implied = json_is_array(json_object_get(settings, "vocab"))       ? "Unigram"
                          : !json_is_missing(settings, "merges")                  ? "BPE"
                          : json_is_missing(settings, "max_input_chars_per_word") ? "with no type"
                                                                                  : "WordPiece";
    const char *type = json_text_or(settings, "type", implied);
    struct vocabulary_reader reader = {.tokenizer = tokenizer};
    tokenizer->is_byte_level = pre_tokenizer_is_byte_level(&tokenizer->pre_tokenizer);
    tokenizer->is_word_level = strcmp(type, "WordLevel") == 0;
    if (strcmp(type, "WordPiece") == 0 && !tokenizer->is_byte_level) {
        tokenizer->max_word_characters = USUAL_WORD_CHARACTERS;
        json_integer_within(json_object_get(settings, "max_input_chars_per_word"), 1, INT32_MAX,
                            &tokenizer->max_word_characters);
        tokenizer->continuation = format_label("%s", json_text_or(settings, "continuing_subword_prefix", "##"));
    }
    bool ok = strcmp(type, "BPE") == 0 || tokenizer->is_word_level || tokenizer->max_word_characters
                  ? read_bpe(&reader, settings, lists, error)
              : strcmp(type, "Unigram") == 0 ? read_unigram(&reader, settings, json_inside(&lists[0]), error)
                                             : component_unsupported("model", type, error);
    buffer_free(&reader.unescaped);
    buffer_free(&reader.bytes);
    ok = ok && (tokenizer->token_count > 0 || FAIL(error, SNUG_INVALID, "the vocabulary is empty."));
    bool falls_back = component_flag(settings, "byte_fallback");
    for (int byte = 0; ok && byte < COUNT_OF(tokenizer->byte_ids); byte++) {
        tokenizer->byte_ids[byte] = tokenizer->is_byte_level
                                        ? tokenizer_find(tokenizer, (struct span){&(char){(char)byte}, 1})
                                    : falls_back ? tokenizer_find(tokenizer, span_of(byte_token_text(byte).text))
                                                 : -1;
    }
    if (ok && !tokenizer->max_word_characters) {
        bpe_find_word_ends(tokenizer);
    }
    return ok;
}
