/* Matches field names, samples fields, and chooses the field that holds the text. */
#include "data/records/fields.h"

#include "base/checksum.h"
#include "base/memory.h"
#include "base/utf8.h"

#include <ctype.h>
#include <strings.h>

enum { MAX_FIELDS = 1000, MAX_LISTED = 12, EXAMPLE_BYTES = 48 };

static int32_t take_lower_case(struct span *span) {
    int32_t code = 0;
    int size = utf8_decode(span->text, span->length, &code);
    *span = (struct span){span->text + size, span->length - size};
    return code < 0x80 ? (code >= 'A' && code <= 'Z' ? code | 0x20 : code) : utf8proc_tolower(code);
}

static bool names_match(struct span a, struct span b) {
    a = utf8_trimmed(a);
    b = utf8_trimmed(b);
    while (a.length > 0 && b.length > 0) {
        if (take_lower_case(&a) != take_lower_case(&b)) {
            return false;
        }
    }
    return a.length == b.length;
}

bool field_name_matches(struct span name, const char *wanted) {
    return names_match(name, span_of(wanted));
}

const char *field_path_after(const char *path, struct span key) {
    /* The key may contain dots, so every dot of the path is tried as the key's end. */
    for (const char *next = path; *next;) {
        const char *end = next + strcspn(next, ".");
        next = end + (*end == '.');
        if (names_match(key, (struct span){path, end - path})) {
            return next;
        }
    }
    return NULL;
}

const char *field_path_index(const char *path) {
    const char *dot = strchr(path, '.');
    while (dot && !isdigit((unsigned char)dot[1])) {
        dot = strchr(dot + 1, '.');
    }
    return dot;
}

bool field_name_is_among(struct span name, const char *names) {
    bool found = false;
    for (struct span rest = span_of(names); rest.text && !found;) {
        found = names_match(name, span_split_off(&rest, " "));
    }
    return found;
}

bool is_text_field_name(struct span name) {
    return field_name_is_among(name, "text content body document sentence review article tweet");
}

struct field *fields_append(struct fields *fields, const struct field *field) {
    snug_error ignored;
    fields->failed |= !memory_reserve(&fields->items, &fields->capacity, fields->count + 1, sizeof *field, &ignored);
    return fields->failed ? NULL : memcpy(&fields->items[fields->count++], field, sizeof *field);
}

struct field *fields_find_or_add(struct fields *fields, const char *name, int64_t column) {
    for (struct field *field = fields->items; field < fields->items + fields->count; field++) {
        if (field->column == column && strcasecmp(field->name.text, name) == 0) {
            /* If records spell a name in different cases, as "Text" and "text", the lower-case spelling is kept. */
            field->name = strcmp(name, field->name.text) > 0 ? format_label("%s", name) : field->name;
            return field;
        }
    }
    struct field field = {.name = format_label("%s", name), .column = column};
    return fields->count == MAX_FIELDS ? NULL : fields_append(fields, &field);
}

void field_add_value(struct field *field, struct span value) {
    if (!field || span_is_blank(value)) {
        return;
    }
    uint64_t hash = hash_bytes(value.text, value.length);
    if (field->stats.values == 0) {
        field->example = span_excerpt(value, EXAMPLE_BYTES);
        field->first_hash = hash;
    }
    field->varies |= hash != field->first_hash;
    field->has_non_boolean |= truth_of(value) == TRUTH_NEITHER;
    text_stats_add(&field->stats, value);
}

void fields_free(struct fields *fields) {
    memory_free(fields->items);
    *fields = (struct fields){0};
}

static bool is_named(const struct field *field, const char *name) {
    return field_name_matches(span_of(field_own_name(field)), name);
}

bool fields_include(const struct fields *fields, const char *name) {
    bool found = false;
    for (int64_t i = 0; i < fields->count; i++) {
        found |= is_named(&fields->items[i], name);
    }
    return found;
}

bool field_is_prose(const struct field *field) {
    return stats_are_prose(field->stats);
}

bool field_has_text_name(const struct field *field) {
    return is_text_field_name(span_of(field_own_name(field)));
}

static bool is_text_by_name_and_content(const struct field *field) {
    return field_has_text_name(field) && stats_are_text(field->stats);
}

bool field_may_be_text(const struct field *field) {
    return field_has_text_name(field) || field_is_prose(field);
}

/* The field that passes `test` (any field, if that is NULL), if exactly one does. A field inside a list, such as one
 * turn of a chat, is never returned, since it is hardly all the text that is wanted. */
static const struct field *only_field(const struct fields *fields, bool (*test)(const struct field *)) {
    const struct field *found = NULL;
    int64_t count = 0;
    for (const struct field *field = fields->items; field < fields->items + fields->count; field++) {
        found = !test || test(field) ? field : found;
        count += found == field;
    }
    return count == 1 && (!field_path_index(field_own_name(found)) || strchr(field_own_name(found), ' ')) ? found
                                                                                                          : NULL;
}

/* The field with exactly this name or, failing that, with this name apart from case. NULL unless there is just one. */
static const struct field *only_named(const struct fields *fields, const char *name) {
    const struct field *found[2] = {NULL, NULL};
    int64_t counts[2] = {0, 0};
    for (const struct field *field = fields->items; field < fields->items + fields->count; field++) {
        if (is_named(field, name)) {
            bool is_exact = strcmp(field_own_name(field), name) == 0;
            found[is_exact] = field;
            counts[is_exact]++;
        }
    }
    return counts[counts[1] > 0] == 1 ? found[counts[1] > 0] : NULL;
}

/* Whether `field` has the same value in every record while `other` varies. Such a field is a licence or the name of a
 * corpus, and not the text. */
static bool is_constant_beside(const struct field *field, const struct field *other) {
    return field->stats.values > 1 && !field->varies && other->varies;
}

/* Whether the values suggest that `other` is the text, although `named` has a name such as "body" or "text". The name
 * "text" takes the most evidence to overrule. */
static bool is_in_doubt(const struct field *named, const struct field *other) {
    const struct text_stats own = named->stats;
    if (field_is_prose(other) && is_constant_beside(named, other)) {
        return true;
    }
    if (is_named(named, "text")) {
        return own.values > 0 && !stats_are_text(own) && field_is_prose(other) && !is_constant_beside(other, named);
    }
    if (stats_are_text(own)) {
        bool is_short =
            stats_mean_words(own) < SENTENCE_WORDS && stats_mean_words(other->stats) > 2 * stats_mean_words(own);
        return field_is_prose(other) && (is_short || 2 * own.extensions > own.values);
    }
    return field_is_prose(other) || (stats_are_identifiers(own) && !stats_are_identifiers(other->stats));
}

/* The one field of prose, if there is just one. NULL if a field such as "answer" shows that the prose is only a
 * question, or if the prose is the same in every record while another field varies. */
static const struct field *only_prose(const struct fields *fields) {
    const struct field *prose = only_field(fields, field_is_prose);
    for (const struct field *other = fields->items; prose && other < fields->items + fields->count; other++) {
        bool is_answer = field_name_is_among(span_of(field_own_name(other)), "output answer response completion");
        prose = (is_answer && fields->count > 1) || is_constant_beside(prose, other) ? NULL : prose;
    }
    return prose;
}

const struct field *fields_choose_text(const struct fields *fields) {
    const struct field *prose = only_prose(fields);
    const struct field *named = only_named(fields, "text");
    named = named ? named : only_field(fields, field_has_text_name);
    named = named ? named : only_field(fields, is_text_by_name_and_content);
    if (!named) {
        return prose ? prose : only_field(fields, NULL);
    }
    for (const struct field *other = fields->items; other < fields->items + fields->count; other++) {
        if (other != named && is_in_doubt(named, other)) {
            /* The named field gives way to prose only if it holds identifiers in several records and is not called
             * "text". In any other doubt the user is asked. */
            bool gives_way = !is_named(named, "text") && named->stats.values > 1 && stats_are_identifiers(named->stats);
            return gives_way && prose && prose->varies ? prose : NULL;
        }
    }
    return named;
}

/* Keeps the field that was chosen for an earlier file, if this file has it. Returns NULL if that would lose this file's
 * own text, under a name such as "text". */
static const struct field *choose_text_after(const struct fields *fields, const char *earlier_name) {
    const struct field *earlier = *earlier_name ? only_named(fields, earlier_name) : NULL;
    const struct field *own = fields_choose_text(fields);
    return !earlier ? own : own && own != earlier && is_text_by_name_and_content(own) ? NULL : earlier;
}

bool fields_ask_for_text(const struct fields *fields, const struct reader *reader, snug_error *error) {
    error_set(error, SNUG_INVALID, "%s: say which field holds the text, with --text-field NAME.", reader->window->name);
    fields_append_list(fields, error);
    error_append(error, fields->count > 1
                            ? "\nFor pairs, give --source-field and --target-field, and --chat for a chat model."
                            : "");
    return false;
}

static bool are_single_messages(const struct fields *fields) {
    bool has_role = false;
    for (const struct field *field = fields->items; field < fields->items + fields->count; field++) {
        has_role |= field->varies && field_name_is_among(span_of(field_own_name(field)), "role from") &&
                    field_name_is_among(span_of(field->example.text), "system user human");
    }
    return has_role;
}

const struct field *fields_find_text(const struct fields *fields, struct reader *reader, snug_error *error) {
    if (fields->failed) {
        FAIL_NO_MEMORY(error);
        return NULL;
    }
    if (are_single_messages(fields)) {
        error_set(error, SNUG_INVALID,
                  "%s has single messages of chats, with a role each. Give each chat one record, as in "
                  "{\"messages\": [...]}; for a list on each line, jq -c '{messages: .}' does that. To train on the "
                  "messages as plain text, give --text-field.",
                  reader->window->name);
        return NULL;
    }
    const struct field *found = choose_text_after(fields, reader->found_field.text);
    if (!found) {
        fields_ask_for_text(fields, reader, error);
    } else if (!isdigit((unsigned char)*field_own_name(found))) {
        reader->found_field = format_label("%s", field_own_name(found));
    }
    return found;
}

bool fields_append_list(const struct fields *fields, snug_error *error) {
    int width = 0;
    for (int64_t i = 0; i < min64(fields->count, MAX_LISTED); i++) {
        width = (int)max64(width, (int64_t)strlen(fields->items[i].name.text));
    }
    error_append(error, fields->count > 0 ? " Its fields:" : " No field holds text.");
    for (int64_t i = 0; i < min64(fields->count, MAX_LISTED); i++) {
        error_append(error, "\n  %-*s  %s", width, fields->items[i].name.text, fields->items[i].example.text);
    }
    for (int64_t i = MAX_LISTED; i < fields->count; i++) {
        error_append(error, "%s%s", i == MAX_LISTED ? "\n  and " : ", ", fields->items[i].name.text);
    }
    return false;
}

bool fields_refuse_unknown(const struct fields *fields, const struct reader *reader, const char *name,
                           snug_error *error) {
    error_set(error, SNUG_INVALID, "%s has no field '%.200s'.", reader->window->name, name);
    return fields_append_list(fields, error);
}

struct path fields_describe_choice(const struct fields *fields, const struct reader *reader, const char *first) {
    const struct field_patterns *patterns = &reader->patterns;
    const char *what = patterns->counts[1] > 0 ? "source" : reader->has_conversations ? "conversations" : "text";
    struct path text = path_format("%s from '%s'", what, first);
    for (int i = 1; i < reader->patterns.count; i++) {
        const int index = field_text_index(patterns, i);
        const char *joint = index == field_text_index(patterns, i - 1) ? ", "
                            : index < THIRD_TEXT                       ? " and target from "
                            : reader->settings->label_field            ? " and labels from "
                                                                       : " and negatives from ";
        text = path_format("%s%s'%s'", text.text, joint, patterns->names[i]);
    }
    for (int64_t i = 0; reader->chats.shape == SHAPE_NONE && fields->count > 1 && i < min64(fields->count, MAX_LISTED);
         i++) {
        const char *after = i + 1 == fields->count ? ")" : i + 1 == MAX_LISTED ? ", ...)" : ", ";
        text = path_format("%s%s%s%s", text.text, i == 0 ? " (of " : "", fields->items[i].name.text, after);
    }
    return path_format("%s%s", text.text, chats_describe_extras(reader, fields).text);
}
