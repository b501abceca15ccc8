/* Decoding, validating and trimming UTF-8 text. */
#pragma once

#include "base/buffer.h"

#include <utf8proc.h>

static inline bool utf8_is_continuation(char byte) {
    return ((unsigned char)byte & 0xC0) == 0x80;
}

enum { UTF8_MAX_BYTES = 4 };

/* Decodes the character at `text` into `code`, and returns its length. An invalid byte has length 1 and the code -1. */
static inline int utf8_decode(const char *text, int64_t length, int32_t *code) {
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0];
    if (bytes[0] < 0x80) {
        return 1;
    }
    if (length > 1 && bytes[0] >= 0xC2 && utf8_is_continuation(text[1])) {
        *code = (bytes[0] & 0x1F) << 6 | (bytes[1] & 0x3F);
        if (bytes[0] < 0xE0) {
            return 2;
        }
        if (length > 2 && utf8_is_continuation(text[2])) {
            *code = (*code & 0x3FF) << 6 | (bytes[2] & 0x3F);
            if (bytes[0] < 0xF0 && *code >= 0x800 && *code >> 11 != 0xD800 >> 11) {
                return 3;
            }
            if (length > 3 && bytes[0] >> 4 == 0xF && utf8_is_continuation(text[3])) {
                *code = *code << 6 | (bytes[3] & 0x3F);
                if (*code >= 0x10000 && *code <= 0x10FFFF) {
                    return 4;
                }
            }
        }
    }
    *code = -1;
    return 1;
}

static inline int64_t utf8_character_start(const char *text, int64_t at) {
    while (at > 0 && utf8_is_continuation(text[at])) {
        at--;
    }
    return at;
}

/* The code point of the character that ends just before offset `at`, which must be above 0. */
static inline int32_t utf8_code_before(const char *text, int64_t at) {
    int64_t start = utf8_character_start(text, at - 1);
    int32_t code = 0;
    utf8_decode(text + start, at - start, &code);
    return code;
}

void utf8_append(struct buffer *text, int32_t code);

/* Whether a code point has Unicode's White_Space property. */
bool unicode_is_space(int32_t code);

/* How many bytes of white space the text starts with, and ends with. */
int64_t utf8_leading_space(const char *text, int64_t length);
int64_t utf8_trailing_space(const char *text, int64_t length);

/* The length of the longest prefix that is ASCII, and of the longest that is valid UTF-8. */
int64_t ascii_length(const char *text, int64_t length);
int64_t utf8_valid_length(const char *text, int64_t length);

/* For decoding a stream: moves the complete characters of `bytes` to `text`, with U+FFFD for each malformed one. An
 * incomplete last character stays in `bytes`, unless `is_end`. */
void utf8_move_complete(struct buffer *text, struct buffer *bytes, bool is_end);

static inline struct span utf8_trimmed(struct span text) {
    text = span_between(text, utf8_leading_space(text.text, text.length), text.length);
    return span_between(text, 0, text.length - utf8_trailing_space(text.text, text.length));
}
