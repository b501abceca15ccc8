/* Parses and fills in patterns such as "{instruction}\n\n{input}". */
#include "data/records/field_patterns.h"

#include "base/utf8.h"
#include "data/readers/spans.h"
#include "data/records/fields.h"

/* Takes the place of each {field} in field_patterns.forms. Valid UTF-8 never contains this byte. */
#define FIELD_MARK "\xFF"

static bool add_name(struct field_patterns *patterns, int text, const char *name, snug_error *error) {
    if (patterns->count == MAX_FIELDS_READ) {
        return FAIL(error, SNUG_INVALID, "at most %d fields of a record can be read.", MAX_FIELDS_READ);
    }
    patterns->names[patterns->count++] = name;
    patterns->counts[text]++;
    return true;
}

/* Copies one character of a pattern, resolving \n, \t, \\, {{ and }}. Returns how many bytes of the pattern it took. */
static int copy_character(const char *at, char *to) {
    static const char letters[] = "nt\\";
    const char *letter = *at == '\\' && at[1] ? strchr(letters, at[1]) : NULL;
    *to = *(letter ? &"\n\t\\"[letter - letters] : at);
    return letter || ((*at == '{' || *at == '}') && at[1] == *at) ? 2 : 1;
}

static bool parse_pattern(struct field_patterns *patterns, int text, const char *pattern, snug_error *error) {
    struct span whole = span_of(pattern);
    if (whole.length >= PATH_MAX || utf8_valid_length(whole.text, whole.length) < whole.length) {
        return FAIL(error, SNUG_INVALID, "a pattern of fields must be UTF-8 of under %d bytes.", PATH_MAX);
    }
    patterns->copies[text] = path_format("%s", pattern);
    char *form = patterns->forms[text].text;
    for (char *at = patterns->copies[text].text; *at; form++) {
        if (*at != '{' || at[1] == '{') {
            at += copy_character(at, form);
            continue;
        }
        char *end = at + 1 + strcspn(at + 1, "{}");
        if (*end != '}' || end == at + 1) {
            return FAIL(error, SNUG_INVALID,
                        "'%.200s' has a brace that holds no field's name. Write {name}, or {{ for a brace itself.",
                        pattern);
        }
        *end = '\0';
        *form = *FIELD_MARK;
        if (!add_name(patterns, text, at + 1, error)) {
            return false;
        }
        at = end + 1;
    }
    return patterns->counts[text] > 0 || FAIL(error, SNUG_INVALID, "'%.200s' names no field.", pattern);
}

bool field_patterns_parse(struct field_patterns *patterns, const char *const texts[RECORD_TEXTS], snug_error *error) {
    *patterns = (struct field_patterns){0};
    bool ok = true;
    for (int text = 0; ok && text < RECORD_TEXTS; text++) {
        if (text > 0 && !texts[text]) {
            continue;
        }
        ok = texts[text] && strchr(texts[text], '{') ? parse_pattern(patterns, text, texts[text], error)
                                                     : add_name(patterns, text, texts[text], error);
    }
    return ok;
}

bool field_patterns_use(const struct field_patterns *patterns, struct span name) {
    bool found = false;
    for (int i = 0; i < patterns->count && patterns->names[i]; i++) {
        found |= field_path_after(patterns->names[i], name) != NULL;
    }
    return found;
}

bool field_is_optional(const struct field_patterns *patterns, int field) {
    return patterns->counts[field_text_index(patterns, field)] > 1;
}

struct span field_patterns_fill(const struct field_patterns *patterns, int text, const struct span *values,
                                struct buffer *scratch) {
    for (int earlier = 0; earlier < text; earlier++) {
        values += patterns->counts[earlier];
    }
    if (!patterns->forms[text].text[0]) {
        return *values;
    }
    bool has_value = false;
    buffer_clear(scratch);
    for (struct span form = span_of(patterns->forms[text].text); form.text;) {
        struct span paragraph = span_split_off(&form, "\n\n");
        int64_t start = scratch->length;
        bool is_kept = !span_has_byte(paragraph, *FIELD_MARK);
        while (paragraph.text) {
            struct span literal = span_split_off(&paragraph, FIELD_MARK);
            struct span value =
                paragraph.text ? *values++ : span_of("\n\n"); /* a blank line follows the last literal */
            buffer_append(scratch, literal.text, literal.length);
            buffer_append(scratch, value.text, value.length);
            is_kept |= !span_is_blank(value);
            has_value |= !span_is_blank(value);
        }
        scratch->length = is_kept ? scratch->length : start;
    }
    return (struct span){buffer_text(scratch), has_value && !scratch->failed ? scratch->length - 2 : 0};
}
