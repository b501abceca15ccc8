/* Scans for placeholders. Each scanner takes the text from its first byte on, and gives its length or 0. */
#include "data/records/placeholders.h"

#include "base/numbers.h"

#include <ctype.h>

#define OPENNMT_OPEN "\xEF\xBD\x9F"
#define OPENNMT_CLOSE "\xEF\xBD\xA0"

static int byte_at(struct span text, int64_t at) {
    return at < text.length ? (unsigned char)text.text[at] : 0;
}

static bool is_among(struct span text, int64_t at, const char *bytes) {
    return byte_at(text, at) && strchr(bytes, byte_at(text, at));
}

static int64_t skip_among(struct span text, int64_t at, const char *bytes) {
    while (is_among(text, at, bytes)) {
        at++;
    }
    return at;
}

static int64_t skip_name(struct span text, int64_t at, const char *marks) {
    while (isalnum(byte_at(text, at)) || is_among(text, at, marks)) {
        at++;
    }
    return at;
}

/* Only double braces may have spaces inside. */
static int64_t braces_length(struct span text) {
    int64_t first = *text.text != '{';
    int64_t depth = min64(skip_among(text, first, "{") - first, 2);
    int64_t end = skip_name(text, first + depth, depth > 1 ? "_.:,-#!| " : "_.:,-#!");
    return depth > 0 && skip_among(text, end, "}") - end >= depth ? end + depth : 0;
}

/* A letter after it makes it a word, as in the German "20%ig". */
static int64_t format_length(struct span text) {
    int64_t at = byte_at(text, 1) == '(' ? skip_name(text, 2, "_") + 1 : 1;
    if (at > 1 && byte_at(text, at - 1) != ')') {
        return 0;
    }
    at = skip_among(text, skip_among(text, at, "0123456789$.-+#*"), "lhz");
    return is_among(text, at, "sdifuxXgec@") && !isalnum(byte_at(text, at + 1)) && byte_at(text, at + 1) < 0x80 ? at + 1
           : is_among(text, at, "sd@") && byte_at(text, at + 1) >= 0xE0                                         ? at + 1
                                                                                                                : 0;
}

/* Whatever follows a tag's name must have an attribute, which "a <b and c> d" lacks. */
static int64_t tag_length(struct span text) {
    int64_t name = 1 + (byte_at(text, 1) == '/');
    int64_t at = skip_name(text, name, "_:.-");
    if (!isalnum(byte_at(text, name))) {
        return 0;
    }
    int64_t plain_end = skip_among(text, at, " /");
    if (byte_at(text, plain_end) == '>') {
        return plain_end + 1;
    }
    bool has_attribute = false;
    bool is_spaced = byte_at(text, at) == ' ';
    for (; at < text.length && !is_among(text, at, "<>"); at++) {
        has_attribute |= text.text[at] == '=';
    }
    return is_spaced && has_attribute && byte_at(text, at) == '>' ? at + 1 : 0;
}

static int64_t opennmt_length(struct span text) {
    const struct span close = span_of(OPENNMT_CLOSE);
    int64_t end = span_starts_with(text, span_of(OPENNMT_OPEN)) ? span_find(text, 0, close) : text.length;
    return end < text.length ? end + close.length : 0;
}

struct placeholder placeholder_find(struct span text, int64_t from) {
    for (int64_t at = from; at < text.length; at++) {
        struct span rest = span_between(text, at, min64(text.length, at + MAX_PLACEHOLDER_BYTES));
        char first = text.text[at];
        int64_t length = first == '<'                   ? tag_length(rest)
                         : first == '{' || first == '$' ? braces_length(rest)
                         : first == '%'                 ? max64(braces_length(rest), format_length(rest))
                         : first == *OPENNMT_OPEN       ? opennmt_length(rest)
                                                        : 0;
        if (length > 0) {
            return (struct placeholder){at, at + length,
                                        first != '<'                   ? PLACEHOLDER_VALUE
                                        : rest.text[1] == '/'          ? PLACEHOLDER_CLOSING_TAG
                                        : rest.text[length - 2] == '/' ? PLACEHOLDER_EMPTY_TAG
                                                                       : PLACEHOLDER_OPENING_TAG};
        }
        at += first == '%' && byte_at(text, at + 1) == '%';
    }
    return (struct placeholder){text.length, text.length};
}
