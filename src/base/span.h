/* Views of bytes or token ids, like std::string_view: a pointer and a length. A view owns no memory, and need not end
 * in a NUL. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct span {
    const char *text;
    int64_t length;
};

struct id_span {
    const int32_t *ids;
    int64_t count;
};

struct float_span {
    const float *numbers;
    int64_t count;
};

/* The bytes or tokens from `start` up to, and without, `end`. */
struct text_range {
    int64_t start;
    int64_t end;
};

static inline struct id_span ids_from(struct id_span ids, int64_t start) {
    return (struct id_span){start < ids.count ? ids.ids + start : NULL, ids.count - start};
}

static inline struct span span_of(const char *text) {
    return (struct span){text, (int64_t)strlen(text)};
}

static inline struct span span_between(struct span span, int64_t start, int64_t end) {
    return (struct span){span.text + start, end - start};
}

static inline bool span_starts_with(struct span span, struct span start) {
    return span.length >= start.length &&
           (start.length == 0 || memcmp(span.text, start.text, (size_t)start.length) == 0);
}

static inline bool span_ends_with(struct span span, struct span end) {
    return span.length >= end.length &&
           span_starts_with(span_between(span, span.length - end.length, span.length), end);
}

/* The length of the longest start that two spans share. */
static inline int64_t span_common_length(struct span a, struct span b) {
    int64_t length = 0;
    while (length < a.length && length < b.length && a.text[length] == b.text[length]) {
        length++;
    }
    return length;
}

static inline bool spans_equal(struct span a, struct span b) {
    return a.length == b.length && span_starts_with(a, b);
}

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

static inline struct span span_after_byte_order_mark(struct span span) {
    struct span mark = span_of(BYTE_ORDER_MARK);
    return span_starts_with(span, mark) ? span_between(span, mark.length, span.length) : span;
}

/* The index of the first occurrence of `needle` at or after `from`, or the span's length if there is none. */
static inline int64_t span_find(struct span span, int64_t from, struct span needle) {
    const char *found = memmem(span.text + from, (size_t)(span.length - from), needle.text, (size_t)needle.length);
    return found ? found - span.text : span.length;
}
