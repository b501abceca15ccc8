/* Recognises what a translation must keep as it is: the placeholders of programs, such as {0}, {{name}}, ${name} and
 * %1$s, those of OpenNMT in their double brackets, and tags, such as <b>, </b> and <a href="x">. */
#pragma once

#include "base/span.h"

enum { MAX_PLACEHOLDER_BYTES = 2000 };

enum placeholder_kind { PLACEHOLDER_VALUE, PLACEHOLDER_OPENING_TAG, PLACEHOLDER_CLOSING_TAG, PLACEHOLDER_EMPTY_TAG };

struct placeholder {
    int64_t start;
    int64_t end;
    enum placeholder_kind kind;
};

/* The first placeholder from `from` on. If there is none, it is empty and lies at the text's end. */
struct placeholder placeholder_find(struct span text, int64_t from);
