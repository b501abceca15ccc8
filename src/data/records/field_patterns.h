/* Composes a record's texts from its fields, as --text-field, --source-field and --target-field say. A pattern is the
 * name of one field, or a text with field names in braces, such as "{instruction}\n\n{input}". */
#pragma once

#include "base/buffer.h"
#include "os/file.h"

/* A record gives one text, or a source and a target. It may also give a third text: a label, or a negative example.
 * Together they may use up to MAX_FIELDS_READ fields. */
enum { PIECE_TEXTS = 2, THIRD_TEXT = 2, RECORD_TEXTS = 3, MAX_FIELDS_READ = 8 };

struct field_patterns {
    const char *names[MAX_FIELDS_READ]; /* each text's fields in turn */
    int count;                          /* of `names` */
    int counts[RECORD_TEXTS];           /* how many of `names` each text uses */
    struct path forms[RECORD_TEXTS];    /* each pattern with a marker byte for each {field}; empty for a plain name */
    struct path copies[RECORD_TEXTS];   /* copies of the pattern strings, which `names` point into */
};

/* Parses the patterns. A NULL first pattern stands for one field whose name is still to be found. `patterns` points
 * into itself afterwards, and must not be copied. */
MUST_CHECK bool field_patterns_parse(struct field_patterns *patterns, const char *const texts[RECORD_TEXTS],
                                     snug_error *error);
/* The text that the field at this index of `names` belongs to. */
static inline int field_text_index(const struct field_patterns *patterns, int field) {
    return (field >= patterns->counts[0]) + (field >= patterns->counts[0] + patterns->counts[1]);
}

/* Whether any pattern names the field `name`, or a part of it. */
bool field_patterns_use(const struct field_patterns *patterns, struct span name);
/* Whether the field is one of several in its text, so that a record that lacks it still has a text. */
bool field_is_optional(const struct field_patterns *patterns, int field);
/* Composes a text from `values`, [count]. A paragraph of the pattern whose fields are all blank is left out, and
 * if all the text's fields are blank the result is empty. The result may point into `scratch`. */
struct span field_patterns_fill(const struct field_patterns *patterns, int text, const struct span *values,
                                struct buffer *scratch);
