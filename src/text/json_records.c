/* JSON records: one array of them, or one after another, on a line each or on several. */
#include "text/json_scan.h"

#include <string.h>

struct records {
    struct reader *reader;
    bool is_array; /* the cursor is inside its brackets */
    bool is_closed;
    bool shares_line; /* the record at the cursor does, with the one before */
    const char *paths[MOST_FIELDS_READ];
    bool may_lack[MOST_FIELDS_READ]; /* only if the sample has it, so that a misspelt name is noticed */
    struct label found_path;
};

enum outcome { RECORD_WHOLE, RECORD_MALFORMED, RECORD_TOO_LONG };

/* Space, commas, and the BOMs of files that were joined. */
static int64_t gap_length(const char *text) {
    const char *at = text;
    while (json_is_space(*at) || *at == ',' || (*at == '\xEF' && strncmp(at, BYTE_ORDER_MARK, 3) == 0)) {
        at += *at == '\xEF' ? 3 : 1;
    }
    return at - text;
}

static bool skip_gap(struct source *source, snug_error *error) {
    do {
        if (!source_fill(source, 1, error)) {
            return false;
        }
        source->cursor += gap_length(source_text(source));
    } while (source_length(source) == 0 && !source->at_end);
    return true;
}

static struct json_scan scan_of(const struct source *source, int64_t offset) {
    return (struct json_scan){source_text(source) + offset, source->text + source->end};
}

/* Scans the record at the cursor, and reads on as far as that takes. */
static bool scan_record(struct records *records, struct json_scan *scan, enum outcome *outcome, snug_error *error) {
    struct source *source = &records->reader->source;
    for (bool grown = true; grown;) {
        *scan = scan_of(source, 0);
        memcpy(scan->paths, records->paths, sizeof scan->paths);
        *outcome = json_scan_value(scan) ? RECORD_WHOLE : RECORD_MALFORMED;
        if (scan->failed) {
            return FAIL_NO_MEMORY(error);
        }
        if (scan->at < scan->end || source->at_end) {
            return true;
        }
        if (!source_grow(source, &grown, error)) {
            return false;
        }
    }
    *outcome = RECORD_TOO_LONG;
    return true;
}

/* An array that has another after it on the next line is itself a record. */
static bool starts_array(const struct source *source) {
    struct json_scan scan = scan_of(source, 0);
    const char *first = scan.at + 1 + gap_length(scan.at + 1);
    return *scan.at == '[' && (*first == '{' || !json_scan_value(&scan) || scan.at[gap_length(scan.at)] != '[');
}

static void sample_fields(const struct records *records, struct fields *fields) {
    const struct source *source = &records->reader->source;
    struct json_scan scan = scan_of(source, 0);
    for (int i = 0; i < SAMPLE_RECORDS && scan.at && scan.at < scan.end && *scan.at != ']'; i++) {
        const char *start = scan.at;
        scan.fields = fields;
        if (!json_scan_value(&scan)) {
            scan.at = memchr(start, '\n', (size_t)(scan.end - start));
        }
        scan.at = scan.at ? scan.at + gap_length(scan.at) : NULL;
    }
    fields->failed |= scan.failed;
}

/* The key of a list of objects in a file's only record, which is then a wrapper around the real ones. Else empty. */
static struct label wrapped_list(const struct records *records) {
    const struct source *source = &records->reader->source;
    struct json_scan scan = scan_of(source, 0);
    scan.paths[0] = "";
    scan.paths[1] = "text";
    if (records->is_array || *scan.at != '{' || !json_scan_value(&scan) || scan.at + gap_length(scan.at) < scan.end ||
        scan.found[1].kind == JSON_KIND_STRING) {
        return (struct label){{0}};
    }
    struct span members = json_inside(&scan.found[0]);
    for (struct json_found key, value; json_take_item(&members, &key) && json_take_item(&members, &value);) {
        struct span items = json_inside(&value);
        struct json_found first;
        struct json_found second;
        if (*value.span.text == '[' && !field_name_is_of_conversation(key.span) && json_take_item(&items, &first) &&
            json_take_item(&items, &second) && first.kind == JSON_KIND_CONTAINER &&
            second.kind == JSON_KIND_CONTAINER) {
            return span_excerpt(key.span, 60);
        }
    }
    return (struct label){{0}};
}

static bool check_not_wrapped(const struct records *records, snug_error *error) {
    struct reader *reader = records->reader;
    struct label key = wrapped_list(records);
    struct path advice =
        path_format("the file is one record, with a list in '%s'. If that holds the records, unwrap them: "
                    "jq -c '.%s[]' FILE | snug ... --data -",
                    key.text, key.text);
    if (key.text[0] && reader->reading->fields[0]) {
        reader_warn_once(reader, advice.text);
    }
    return !key.text[0] || reader->reading->fields[0] ||
           FAIL(error, SNUG_INVALID, "%s: %s\nOr give --text-field, to read it as one document.", reader->name,
                advice.text);
}

static bool choose_paths(struct records *records, bool is_malformed, snug_error *error) {
    struct reader *reader = records->reader;
    struct fields fields = {0};
    memcpy(records->paths, reader->composition.names, sizeof records->paths);
    sample_fields(records, &fields);
    for (int i = 0; i < reader->field_count; i++) {
        records->may_lack[i] =
            composition_can_spare(&reader->composition, i) && fields_include(&fields, records->paths[i]);
    }
    if (!fields_find_conversations(&fields, reader, &records->paths[0], error)) {
        records->paths[0] = NULL;
    } else if (!records->paths[0]) {
        /* The fault of a first record is the better message. */
        const struct field *field = fields_find_text(&fields, reader, error);
        bool defers = is_malformed && (fields.count == 0 || !reader->reading->skips_broken);
        records->found_path = field ? field->name : format_label("text");
        records->paths[0] = field || defers ? records->found_path.text : NULL;
    }
    if (records->paths[0]) {
        reader_explain(reader, "%s, %s", records->is_array ? "a JSON array" : "JSON records",
                       *records->paths[0] ? fields_describe_choice(&fields, reader, records->paths[0]).text
                                          : "each a text");
    }
    fields_free(&fields);
    return records->paths[0] != NULL;
}

static bool skip_lacking(struct records *records, int field, enum json_kind kind, snug_error *error) {
    struct reader *reader = records->reader;
    struct fields fields = {0};
    struct json_scan scan = scan_of(&reader->source, 0);
    snug_error list = {0};
    scan.fields = &fields;
    json_scan_value(&scan);
    fields_append_list(&fields, &list);
    fields_free(&fields);
    bool ok = reader_skip_broken(reader, error, "this record has %s '%.200s'.%s",
                                 kind == JSON_KIND_MISSING ? "no field" : "a list or an object, and no text, as",
                                 records->paths[field], reader->reading->skips_broken ? "" : list.message);
    if (!ok) {
        error_append(error, "\nIf the other records are like it, choose from these fields with %s.",
                     reader->composition.counts[1] > 0 ? "--source-field and --target-field" : "--text-field");
    }
    return ok;
}

static bool add_record(struct records *records, const struct json_scan *scan, snug_error *error) {
    struct reader *reader = records->reader;
    struct span fields[MOST_FIELDS_READ] = {{0}};
    for (int i = 0; i < reader->field_count; i++) {
        const struct json_found *found = &scan->found[i];
        if (found->kind == JSON_KIND_CONTAINER && reader->has_conversations) {
            return reader_add_record(reader, &found->span, error);
        }
        if (found->kind == JSON_KIND_MISSING && records->may_lack[i]) {
            continue;
        }
        if (found->kind == JSON_KIND_MISSING || found->kind == JSON_KIND_CONTAINER) {
            return skip_lacking(records, i, found->kind, error);
        }
        fields[i] = (struct span){found->span.text, found->kind == JSON_KIND_NULL ? 0 : found->span.length};
        enum unescaping result = json_unescape(&fields[i], &reader->scratch[i]);
        if (result == BAD_ESCAPE) {
            return reader_skip_broken(reader, error, "'%.200s' has a backslash that starts no escape.",
                                      records->paths[i]);
        }
        if (result == UNESCAPED_WITH_LOSS) {
            reader_warn_once(reader, "half of a surrogate pair is read as U+FFFD, here and in later records.");
        }
        if (!buffer_check(&reader->scratch[i], error)) {
            return false;
        }
    }
    return reader_add_record(reader, fields, error);
}

/* The next record starts the next line or, if this one is indented over several, the next that starts with a brace. */
static bool skip_to_next_record(struct source *source, snug_error *error) {
    bool is_indented = *source_text(source) == '{' && strchr("\r\n", source_text(source)[1]);
    do {
        if (!source_skip_line(source, error) || !source_fill(source, 1, error)) {
            return false;
        }
    } while (is_indented && source_length(source) > 0 && *source_text(source) != '{');
    return true;
}

/* In an array, or among records that share a line, there is no telling where the next one starts. */
static bool skip_malformed(struct records *records, const struct json_scan *scan, enum outcome outcome,
                           snug_error *error) {
    struct reader *reader = records->reader;
    struct source *source = &reader->source;
    struct span rest = {scan->at, (int64_t)strcspn(scan->at, "\r\n")};
    struct path fault =
        path_format("not valid JSON: %s%s%s", scan->fault, rest.length > 0 ? ": " : ".", span_excerpt(rest, 40).text);
    if (outcome == RECORD_TOO_LONG) {
        fault = path_format("a record longer than the limit of %s.", format_bytes(MOST_RECORD_BYTES).text);
    } else if (scan->at == scan->end) {
        fault = path_format("the file ends inside this record.");
    }
    if (!records->is_array && (!records->shares_line || span_is_blank(rest))) {
        return reader_skip_broken(reader, error, "%s", fault.text) && skip_to_next_record(source, error);
    }
    source->cursor = outcome == RECORD_MALFORMED && scan->at < scan->end ? scan->at - source->text : source->cursor;
    return FAIL(error, SNUG_INVALID, "%s, line %s: %s\nMend it: the next record cannot be found after such a fault.",
                reader->name, format_count(source_line(source)).text, fault.text);
}

static bool read_record(struct records *records, snug_error *error) {
    struct source *source = &records->reader->source;
    char first = *source_text(source);
    if (records->is_array && first == (records->is_closed ? '[' : ']')) {
        records->is_closed = !records->is_closed;
        source->cursor++;
        return true;
    }
    struct json_scan scan;
    enum outcome outcome = RECORD_WHOLE;
    if (!scan_record(records, &scan, &outcome, error)) {
        return false;
    }
    if (!records->paths[0]) {
        return check_not_wrapped(records, error) && choose_paths(records, outcome != RECORD_WHOLE, error);
    }
    if (outcome != RECORD_WHOLE) {
        bool skipped = skip_malformed(records, &scan, outcome, error);
        records->shares_line = false;
        return skipped;
    }
    bool ok = add_record(records, &scan, error);
    source->cursor = scan.at - source->text;
    records->shares_line = scan.at[strspn(scan.at, " \t,")] == '{';
    return ok;
}

bool read_json_records(struct reader *reader, snug_error *error) {
    struct source *source = &reader->source;
    source_find_line_end(source);
    bool ok = skip_gap(source, error);
    if (ok && source_length(source) == 0) {
        reader_warn_once(reader, "the file is empty.");
    }
    struct records records = {reader, ok && starts_array(source), true};
    while (ok && source_length(source) > 0) {
        ok = read_record(&records, error) && skip_gap(source, error);
    }
    return ok && (records.is_closed ||
                  FAIL(error, SNUG_INVALID, "%s, line %s: the file ends inside its array, so it is cut short.",
                       reader->name, format_count(source_line(source)).text));
}

bool looks_like_json(const struct source *source) {
    struct json_scan scan = scan_of(source, gap_length(source_text(source)));
    if (*scan.at == '[') {
        scan.at += 1 + gap_length(scan.at + 1);
    }
    return *scan.at == '{' && scan.at[1 + gap_length(scan.at + 1)] == '"' &&
           (json_scan_value(&scan) || (scan.at == scan.end && !source->at_end));
}
