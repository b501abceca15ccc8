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
    int64_t end = first + depth;
    while (byte_at(text, end = skip_name(text, end, depth > 1 ? "_.:,-#!/| " : "_.:,-#!/")) >= 0x80) {
        end++;
    }
    return depth > 0 && skip_among(text, end, "}") - end >= depth ? end + depth : 0;
}

/* Windows' %NAME%, and the %1 of Qt, which has one digit, unlike the Turkish "%50". */
static int64_t percent_name_length(struct span text) {
    int64_t end = skip_among(text, 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_");
    bool goes_on = isalnum(byte_at(text, 2)) || (is_among(text, 2, ".,") && isdigit(byte_at(text, 3)));
    return end > 3 && byte_at(text, end) == '%' ? end + 1 : is_among(text, 1, "123456789") && !goes_on ? 2 : 0;
}

/* After a number, a following letter makes it a word, as in the German "20%ig". In "%de" it is an escape of a URL. */
static int64_t format_length(struct span text, bool follows_number) {
    int64_t at = byte_at(text, 1) == '(' ? skip_name(text, 2, "_") + 1 : 1;
    if (at > 1 && byte_at(text, at - 1) != ')') {
        return 0;
    }
    at = skip_among(text, skip_among(text, at, "0123456789$.-+#*"), "lhz");
    const int next = byte_at(text, at + 1);
    bool ends_word = !isalnum(next) && next < 0x80;
    bool has_unit = is_among(text, at, "sd@") && (next >= 0xE0 || (!follows_number && !isxdigit(next)));
    return (is_among(text, at, "sSdifuxXgec@") && ends_word) || has_unit ? at + 1 : 0;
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
        if (text.text[at - 1] == '=' && is_among(text, at, "\"'")) {
            int64_t closing = span_find(text, at + 1, span_between(text, at, at + 1));
            at = closing < text.length ? closing : at;
        }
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
                         : first == '%'                 ? max64(max64(braces_length(rest), percent_name_length(rest)),
                                                                format_length(rest, at > 0 && isdigit(byte_at(text, at - 1))))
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
