/* Finds the fixed text of a field pattern, and adds it to or removes it from an input. */
#include "data/template/affixes.h"

#include "base/utf8.h"
#include "data/records/field_patterns.h"

/* Placeholders for the value of the pattern's first field, and for those of its other fields. Valid UTF-8 has neither
 * byte. */
#define FIRST_MARK "\xFE"
#define OTHER_MARK "\xFD"

static struct span fill_with_marks(const struct field_patterns *composition, const char *others,
                                   struct buffer *scratch) {
    struct span values[MAX_FIELDS_READ];
    for (int i = 0; i < MAX_FIELDS_READ; i++) {
        values[i] = span_of(i == 0 ? FIRST_MARK : others);
    }
    return field_patterns_fill(composition, 0, values, scratch);
}

/* Fills the pattern with placeholders, and takes the text before the first and after the last as affixes. */
static bool read_pattern(struct affixes *affixes, const char *pattern, snug_error *error) {
    struct field_patterns composition;
    struct buffer scratch = {0};
    if (!field_patterns_parse(&composition, (const char *const[RECORD_TEXTS]){pattern}, error)) {
        return false;
    }
    struct span text = fill_with_marks(&composition, OTHER_MARK, &scratch);
    int64_t first = span_find(text, 0, span_of(FIRST_MARK));
    if (span_find(text, first, span_of("\n\n")) < span_find(text, first, span_of(OTHER_MARK))) {
        text = fill_with_marks(&composition, "", &scratch);
    }
    int64_t end = text.length;
    while (end > 0 && text.text[end - 1] != *FIRST_MARK && text.text[end - 1] != *OTHER_MARK) {
        end--;
    }
    buffer_append(&affixes->texts[AFFIX_BEFORE], text.text, span_find(text, 0, span_of(FIRST_MARK)));
    buffer_append(&affixes->texts[AFFIX_AFTER], text.text + end, text.length - end);
    bool ok = buffer_check(&scratch, error);
    buffer_free(&scratch);
    return ok;
}

bool affixes_create(struct affixes *affixes, const char *prefix, const char *pattern, snug_error *error) {
    struct span start = span_of(prefix ? prefix : "");
    *affixes = (struct affixes){0};
    buffer_append(&affixes->texts[AFFIX_PREFIX], start.text, start.length);
    bool ok = (utf8_valid_length(start.text, start.length) == start.length ||
               FAIL(error, SNUG_INVALID, "--prefix is not valid UTF-8.")) &&
              (!pattern || read_pattern(affixes, pattern, error));
    for (int kind = 0; ok && kind < AFFIX_KINDS; kind++) {
        ok = buffer_check(&affixes->texts[kind], error);
    }
    return ok;
}

void affixes_free(struct affixes *affixes) {
    for (int kind = 0; kind < AFFIX_KINDS; kind++) {
        buffer_free(&affixes->texts[kind]);
    }
}

int affixes_strip(const struct affixes *affixes, struct span *text) {
    int found = 0;
    for (int kind = 0; kind < AFFIX_KINDS; kind++) {
        struct span fixed = buffer_span(&affixes->texts[kind]);
        int64_t rest = text->length - fixed.length;
        bool is_suffix = kind == AFFIX_AFTER;
        if (rest >= 0 && span_starts_with(span_between(*text, is_suffix ? rest : 0, text->length), fixed)) {
            *text = is_suffix ? span_between(*text, 0, rest) : span_between(*text, fixed.length, text->length);
            found |= 1 << kind;
        }
    }
    return found;
}

void affixes_apply(const struct affixes *affixes, int kinds, struct span text, struct buffer *result) {
    buffer_clear(result);
    for (int kind = 0; kind < AFFIX_KINDS; kind++) {
        buffer_append(result, text.text, kind == AFFIX_AFTER ? text.length : 0);
        buffer_append(result, buffer_text(&affixes->texts[kind]),
                      kinds & (1 << kind) ? affixes->texts[kind].length : 0);
    }
}

const char *pattern_from_first_field(const char *pattern) {
    const char *field = strchr(pattern, '{');
    while (field && field[1] == '{') {
        field = strchr(field + 2, '{');
    }
    return field ? field : pattern;
}
