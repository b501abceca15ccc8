/* Unescapes a string, rewrites it as JSON if it is a Python literal, and scans it. */
#include "data/records/json_unpack.h"

#include "base/utf8.h"
#include "data/records/json_copy.h"
#include "data/records/json_scan.h"

#include <ctype.h>
#include <stdlib.h>

struct span json_found_text(const struct json_found *value, struct buffer *scratch) {
    struct span text = value->kind == JSON_KIND_STRING || value->kind == JSON_KIND_WORD ? value->span : span_of("");
    if (!value->is_plain) {
        json_unescape(&text, scratch);
    }
    return text;
}

bool json_seems_packed(const struct json_found *value) {
    int64_t at = 0;
    while (at < value->span.length && (json_is_space(value->span.text[at]) ||
                                       (!value->is_plain && span_has_prefix(span_from(value->span, at), "\\n")))) {
        at += value->span.text[at] == '\\' ? 2 : 1;
    }
    return value->kind == JSON_KIND_STRING && at < value->span.length &&
           (value->span.text[at] == '[' || value->span.text[at] == '{');
}

/* Appends Python's escape at `at` as JSON has it, and returns its length. */
static int convert_escape(const char *at, struct buffer *json) {
    enum { WIDE_DIGITS = 8, MAX_CODE = 0x10FFFF };
    if (at[1] == 'U' && strspn(at + 2, DIGITS "abcdefABCDEF") >= WIDE_DIGITS) {
        long code = strtol(format_label("%.*s", WIDE_DIGITS, at + 2).text, NULL, 16);
        if (code > UINT16_MAX && code <= MAX_CODE) {
            utf8_append(json, (int32_t)code);
            return 2 + WIDE_DIGITS;
        }
    }
    struct span form = at[1] == 'x' ? span_of("\\u00") : at[1] == '\'' ? span_of("'") : (struct span){at, 1 + !!at[1]};
    buffer_append(json, form.text, form.length);
    return at[1] ? 2 : 1;
}

/* Appends the Python string whose opening quote is at `at`, and returns the position after it. */
static const char *convert_string(const char *at, struct json_copy *json) {
    char quote = *at++;
    json_copy_begin(json, "\"");
    while (*at && *at != quote) {
        int64_t length = (int64_t)strcspn(at, quote == '"' ? "\\\"" : "\\\"'");
        buffer_append(&json->text, at, length);
        at += length;
        if (*at == '\\') {
            at += convert_escape(at, &json->text);
        } else if (*at && *at != quote) {
            json_copy_end(json, "\\\"");
            at++;
        }
    }
    json_copy_end(json, *at ? "\"" : "");
    return at + (*at != '\0');
}

/* Rewrites a Python literal as JSON, which the caller must still scan. NumPy puts no commas between the items of an
 * array, and calls a nested array array([...], dtype=object). */
static void convert_literal(const char *at, struct json_copy *json) {
    while (*at) {
        int64_t length = (int64_t)strcspn(at, " \t\r\n,:()[]{}'\"");
        struct span word = {at, length};
        if (*at == '\'' || *at == '"') {
            at = convert_string(at, json);
        } else if (spans_equal(word, span_of("array")) && at[length] == '(') {
            at += length + 1;
        } else if (span_has_prefix(word, "dtype=")) {
            at += length + (at[length] == ')');
        } else if (length > 0) {
            json_copy_begin(json, "");
            word = spans_equal(word, span_of("None")) ? span_of("null") : word;
            buffer_append(&json->text, word.text, word.length);
            at += length;
        } else {
            char mark[2] = {(char)(*at == '(' ? '[' : *at == ')' ? ']' : *at == ',' || json_is_space(*at) ? 0 : *at)};
            (*mark == '[' || *mark == '{' ? json_copy_begin : json_copy_end)(json, mark);
            at++;
        }
    }
}

/* Whether the buffer holds one container and nothing else. If so, sets `container`. */
static bool scan_whole(const struct buffer *json, struct json_found *container) {
    struct json_scan scan = {buffer_text(json), buffer_text(json) + json->length, {""}};
    bool found = !json->failed && json_scan_value(&scan) && span_is_blank((struct span){scan.at, scan.end - scan.at});
    *container = found ? scan.found[0] : *container;
    return found;
}

struct json_found json_found_unpack(const struct json_found *value, struct buffer *unpacked) {
    struct json_found result = *value;
    struct span text = value->span;
    if (!json_seems_packed(value) || (!value->is_plain && json_unescape(&text, unpacked) == BAD_ESCAPE)) {
        return result;
    }
    if (text.text == value->span.text) {
        /* The scanner needs a zero byte after the text. */
        buffer_clear(unpacked);
        buffer_append(unpacked, text.text, text.length);
    }
    const char *start = buffer_text(unpacked);
    if (!scan_whole(unpacked, &result) && start[strcspn(start, "'\"")] == '\'' &&
        (int64_t)strlen(start) == unpacked->length) {
        struct json_copy json = {.text.failed = unpacked->failed};
        convert_literal(start, &json);
        buffer_free(unpacked);
        *unpacked = json.text;
        scan_whole(unpacked, &result);
    }
    return result;
}
