/* Reads JSON records: JSON Lines, records indented over several lines each, or one array of records. */
#include "data/records/json_records.h"

#include "data/records/chat_sample.h"

struct records {
    struct reader *reader;
    bool is_array;    /* the records are the elements of an array, or of several arrays one after another */
    bool is_open;     /* the cursor is inside such an array's brackets */
    bool shares_line; /* the record at the cursor starts on the line where the previous record ended */
    struct json_selection selection;
    struct label found_path; /* the text field that was chosen automatically */
};

/* The field's name for a message. */
static const char *name_of(const struct json_selection *selection, int field) {
    const char *given = selection->reader->patterns.names[field];
    return given ? given : *selection->paths[field] ? selection->paths[field] : "the text";
}

/* Reports a record as broken because a field is missing or is a container, and lists the fields that it has. */
static bool skip_lacking(const struct json_selection *selection, int field, enum json_kind kind, snug_error *error) {
    struct reader *reader = selection->reader;
    struct fields fields = {0};
    snug_error list = {0};
    json_sample_value(selection->windows[field], &fields, NULL, 0);
    fields_append_list(&fields, &list);
    fields_free(&fields);
    bool ok = reader_skip_broken(reader, error, "this record has %s '%.200s'.%s",
                                 kind == JSON_KIND_MISSING ? "no field" : "a list or an object, and no text, as",
                                 name_of(selection, field), reader->settings->skips_broken ? "" : list.message);
    if (!ok) {
        error_append(error, "\nIf the other records are like it, choose from these fields with %s.",
                     reader->patterns.counts[1] > 0 ? "--source-field and --target-field" : "--text-field");
    }
    return ok;
}

bool json_add_record(const struct json_selection *selection, const struct json_found *values, snug_error *error) {
    struct reader *reader = selection->reader;
    struct span fields[MAX_FIELDS_READ] = {{0}};
    for (int i = 0; !chat_shape_is_recognised(reader->chats.shape) && i < reader->patterns.count; i++) {
        const struct json_found *found = &values[i];
        bool holds_messages = found->kind == JSON_KIND_CONTAINER && chats_take_container(reader, i);
        reader->chats.is_container[field_text_index(&reader->patterns, i)] = holds_messages;
        if (holds_messages) {
            fields[i] = found->span;
            continue;
        }
        if (found->kind == JSON_KIND_CONTAINER || (found->kind == JSON_KIND_MISSING && !selection->may_lack[i])) {
            return skip_lacking(selection, i, found->kind, error);
        }
        fields[i] = found->kind > JSON_KIND_NULL ? found->span : span_of("");
        enum unescaping result = json_unescape(&fields[i], &reader->scratch[i]);
        if (result == BAD_ESCAPE) {
            return reader_skip_broken(reader, error, "'%.200s' has a backslash that starts no escape.",
                                      name_of(selection, i));
        }
        if (result == UNESCAPED_WITH_LOSS) {
            reader_warn_of_surrogate(reader);
        }
    }
    return reader_add_record(reader, fields, error);
}

/* Whether the cursor is at an array of records. An array that is followed by another array is itself a record. */
static bool starts_array(const struct text_window *window) {
    struct json_scan scan = json_scan_of(window);
    return *scan.at == '[' &&
           (*json_after_gap(scan.at + 1) == '{' || !json_scan_value(&scan) || *json_after_gap(scan.at) != '[');
}

/* Samples the fields of the first records in the window. After an invalid record it goes on at the next line. Numbers
 * and booleans are sampled only if `takes_words`. */
static void sample_fields(const struct text_window *window, bool takes_words, struct fields *fields) {
    struct json_scan scan = json_scan_of(window);
    scan.prefix = takes_words ? "" : NULL;
    scan.fields = fields;
    for (int i = 0; i < SAMPLE_RECORDS && scan.at && scan.at < scan.end && *scan.at != ']'; i++) {
        const char *start = scan.at;
        const char *end = json_scan_value(&scan) ? scan.at : memchr(start, '\n', (size_t)(scan.end - start));
        scan.at = end ? json_after_gap(end) : NULL;
    }
    fields->failed |= scan.failed;
}

/* Fills in the selection from a sample of the records. `is_malformed` says that the first record is invalid JSON. */
static bool choose_paths(struct records *records, bool is_malformed, snug_error *error) {
    struct reader *reader = records->reader;
    struct fields fields = {0};
    struct fields all = {0};
    const char **paths = records->selection.paths;
    sample_fields(reader->window, false, &fields);
    sample_fields(reader->window, true, &all);
    all.failed |= fields.failed;
    for (int i = 0; i < reader->patterns.count; i++) {
        /* A path may start with a dot, as in jq. */
        const char *name = reader->patterns.names[i];
        paths[i] = name && *name == '.' && !fields_include(&fields, name) ? name + 1 : name;
        records->selection.windows[i] = reader->window;
        /* A field that no sampled record has is not optional, so that a misspelt name is noticed. */
        records->selection.may_lack[i] =
            field_text_index(&reader->patterns, i) == THIRD_TEXT
                ? fields_sight(&all, paths[i]).exists
                : field_is_optional(&reader->patterns, i) && fields_include(&fields, paths[i]);
    }
    if (!chats_recognise(reader, &all, error)) {
        paths[0] = NULL;
    } else if (chat_shape_is_recognised(reader->chats.shape)) {
        paths[0] = chat_field_name(reader->chats.main);
    } else if (!paths[0]) {
        /* If the first record is invalid, "text" is assumed, so that the error is about that record's syntax. */
        const struct field *field = fields_find_text(&fields, reader, error);
        bool defers = is_malformed && (fields.count == 0 || !reader->settings->skips_broken);
        records->found_path = field ? field->name : format_label("text");
        paths[0] = field || defers ? records->found_path.text : NULL;
    }
    if (paths[0]) {
        const struct fields *shown = reader->chats.shape == SHAPE_NONE ? &fields : &all;
        reader_explain(reader, "%s, %s", records->is_array ? "a JSON array" : "JSON records",
                       *paths[0] ? fields_describe_choice(shown, reader, paths[0]).text : "each a text");
    }
    fields_free(&fields);
    fields_free(&all);
    return paths[0] != NULL;
}

/* Skips an invalid record. The next record starts on the next line or, if records are indented over several lines, on
 * the next line that starts with a brace. */
static bool skip_to_next_record(struct text_window *window, snug_error *error) {
    bool is_indented = *window_text(window) == '{' && strchr("\r\n", window_text(window)[1]);
    do {
        if (!window_skip_line(window, error) || !window_fill(window, 1, error)) {
            return false;
        }
    } while (is_indented && window_length(window) > 0 && *window_text(window) != '{');
    return true;
}

/* Reports an invalid record. In an array, or among records that share a line, the next record cannot be found, so the
 * fault is an error even with --bad-records skip. */
static bool skip_malformed(struct records *records, const struct json_scan *scan, snug_error *error) {
    struct reader *reader = records->reader;
    struct span rest = {scan->at, (int64_t)strcspn(scan->at, "\r\n")};
    if (records->is_array || (records->shares_line && !span_is_blank(rest))) {
        return json_refuse_fault(reader->window, scan, error);
    }
    records->shares_line = false;
    return reader_skip_broken(reader, error, "%s", json_describe_fault(scan).text) &&
           skip_to_next_record(reader->window, error);
}

/* Reads the record or the array bracket at the cursor. At the file's first record it only chooses the fields, and the
 * next call reads that record. */
static bool read_record(struct records *records, snug_error *error) {
    struct text_window *window = records->reader->window;
    if (records->is_array && *window_text(window) == (records->is_open ? ']' : '[')) {
        records->is_open = !records->is_open;
        window->cursor++;
        return true;
    }
    struct json_scan scan;
    struct chat_reader *chats = &records->reader->chats;
    if (!json_scan_window(window, chat_shape_is_recognised(chats->shape) ? NULL : records->selection.paths, &scan,
                          error)) {
        return false;
    }
    if (!records->selection.paths[0]) {
        return choose_paths(records, scan.fault != NULL, error);
    }
    if (scan.fault) {
        return skip_malformed(records, &scan, error);
    }
    if (chats->shape != SHAPE_NONE) {
        chats_set_object(chats, (struct span){window_text(window), scan.at - window_text(window)});
    }
    bool ok = json_add_record(&records->selection, scan.found, error);
    window->cursor = scan.at - window->text;
    records->shares_line = scan.at[strspn(scan.at, " \t,")] == '{';
    return ok;
}

/* Whether the file may be a single object, as far as the text in the window shows. */
static bool may_be_one_object(const struct text_window *window) {
    struct json_scan scan = json_scan_of(window);
    return *scan.at == '{' &&
           (json_scan_value(&scan) ? json_after_gap(scan.at) == scan.end : scan.at == scan.end && !window->at_end);
}

bool read_json_records(struct reader *reader, snug_error *error) {
    struct text_window *window = reader->window;
    struct json_cursor cursor = {window};
    bool is_read = false;
    window_find_line_end(window);
    bool ok = json_skip_gap(&cursor, error) && (!may_be_one_object(window) || read_json_lists(reader, &is_read, error));
    if (!ok || is_read) {
        return ok;
    }
    reader->chats.shape = SHAPE_NONE;
    if (window_length(window) == 0) {
        reader_warn_once(reader, "the file is empty.");
    }
    struct records records = {.reader = reader, .is_array = starts_array(window), .selection.reader = reader};
    while (ok && window_length(window) > 0) {
        ok = read_record(&records, error) && json_skip_gap(&cursor, error);
    }
    return ok &&
           (!records.is_open || FAIL(error, SNUG_INVALID, "%s: the file ends inside its array, so it is cut short.",
                                     window_place(window).text));
}

bool looks_like_json(const struct text_window *window) {
    struct json_scan scan = json_scan_of(window);
    scan.at = json_after_gap(scan.at);
    scan.at = *scan.at == '[' ? json_after_gap(scan.at + 1) : scan.at;
    return *scan.at == '{' && *json_after_gap(scan.at + 1) == '"' &&
           (json_scan_value(&scan) || (scan.at == scan.end && !window->at_end));
}
