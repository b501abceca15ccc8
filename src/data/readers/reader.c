/* Picks the parser for each input, and does what all parsers share: counting, messages, progress, and passing documents
 * to the caller's callback. */
#include "data/readers/formats.h"

#include "base/observer.h"
#include "base/utf8.h"
#include "base/varargs.h"
#include "data/readers/signatures.h"
#include "os/system.h"

enum { MAX_NOTES = 5, MAX_WARNINGS = 10 };
static const double SECONDS_BETWEEN_REPORTS = 0.5;

const char *drop_reason_name(enum drop_reason reason) {
    static const char *const names[] = {"empty",      "broken",    "repeated_header", "too_long",   "footer",
                                        "marked_bad", "one_sided", "cleaned",         "unlabelled", "same_answers"};
    return names[reason];
}

int64_t read_counts_dropped(const struct read_counts *counts) {
    int64_t total = 0;
    for (enum drop_reason reason = 0; reason < DROP_REASONS; reason++) {
        total += counts->dropped[reason];
    }
    return total;
}

struct label describe_dropped(const struct read_counts *counts) {
    static const char *const phrases[] = {"empty",
                                          "broken",
                                          "repeating the header",
                                          "too long",
                                          "in a footer",
                                          "marked as bad",
                                          "lacking a language",
                                          "cleaned out",
                                          "without a label",
                                          "with equal answers"};
    struct label reasons = {{0}};
    for (enum drop_reason reason = 0; reason < DROP_REASONS; reason++) {
        if (counts->dropped[reason] > 0) {
            reasons = format_label("%s%s%s %s", reasons.text, reasons.text[0] ? ", " : "",
                                   format_count(counts->dropped[reason]).text, phrases[reason]);
        }
    }
    return reasons.text[0] ? format_label("%s (%s)", format_count(read_counts_dropped(counts)).text, reasons.text)
                           : format_label("none");
}

void warn_of_dropped(const struct read_counts *counts, const snug_observer *observer) {
    if (read_counts_dropped(counts) > 0) {
        report(observer, SNUG_EVENT_WARNING, "records dropped: %s.", describe_dropped(counts).text);
    }
}

bool refuse_no_text(const struct inputs *inputs, const struct read_counts *counts, snug_error *error) {
    error_set(error, SNUG_INVALID, "there is no text in %s%s.", input_name(&inputs->items[0]),
              inputs->count > 1 ? ", nor in the other files" : "");
    if (read_counts_dropped(counts) > 1 || counts->dropped[DROP_BROKEN] + counts->dropped[DROP_MARKED_BAD] > 0) {
        error_append(error, " Dropped: %s.", describe_dropped(counts).text);
    }
    return false;
}

struct path record_place_text(struct record_place place) {
    return place.number == 0
               ? path_format("%s", place.file ? place.file : "a record")
               : path_format("%s, %s %s", place.file, place.is_row ? "row" : "line", format_count(place.number).text);
}

static struct record_place current_place(struct reader *reader) {
    return (struct record_place){.file = reader->window->name,
                                 .number = reader->row ? reader->row : window_line(reader->window),
                                 .is_row = reader->row != 0};
}

/* The current record's place for a message: its file, and its line or row. */
static struct path place(struct reader *reader) {
    return record_place_text(current_place(reader));
}

static void warn(struct reader *reader, const char *where, const char *text) {
    if (!reader->settings->is_repeat && reader->warnings < MAX_WARNINGS) {
        report(reader->settings->observer, SNUG_EVENT_WARNING, "%s: %s%s", where, text,
               ++reader->warnings == MAX_WARNINGS ? "\nFurther warnings about the data are not shown." : "");
    }
}

void reader_warn(struct reader *reader, const char *text) {
    warn(reader, place(reader).text, text);
}

void reader_warn_once(struct reader *reader, const char *text) {
    if (!reader->has_warned) {
        reader_warn(reader, text);
    }
    reader->has_warned = true;
}

void reader_warn_of_surrogate(struct reader *reader) {
    reader_warn_once(reader, "half of a surrogate pair is read as U+FFFD, here and in later records.");
}

void reader_explain(struct reader *reader, const char *format, ...) {
    if (!reader->settings->explains || reader->notes++ >= MAX_NOTES) {
        return;
    }
    char text[1024];
    FORMAT_VARARGS(text, sizeof text, format);
    const char *compression = stream_compression(reader->window->stream);
    const char *encoding = reader->window->decoder.name.text;
    report(reader->settings->observer, SNUG_EVENT_NOTE, "%s: %s%s%s%s%s.", reader->window->name,
           compression ? compression : "", compression ? ", " : "", encoding, *encoding ? ", " : "", text);
}

bool reader_skip_broken(struct reader *reader, snug_error *error, const char *format, ...) {
    char fault[1536];
    FORMAT_VARARGS(fault, sizeof fault, format);
    if (!reader->settings->skips_broken) {
        /* A wrong encoding can break a record: in Shift JIS, a character's second byte may look like a backslash or a
         * '|'. */
        bool is_encoding = strstr(fault, "--encoding") != NULL;
        bool may_be_encoding = reader->window->decoder.has_damage && !is_encoding;
        return FAIL(error, SNUG_INVALID, "%s: %s%s%s\n%s it, or drop such records with --bad-records skip.",
                    place(reader).text, fault, may_be_encoding ? "\nThe file also has " : "",
                    may_be_encoding ? decoder_describe_damage(&reader->window->decoder).text : "",
                    is_encoding ? "If the encoding is right, this record is damaged. Fix" : "Fix");
    }
    if (reader->counts->dropped[DROP_BROKEN]++ < MAX_WARNINGS) {
        warn(reader, path_format("skipped %s", place(reader).text).text, fault);
    }
    return true;
}

bool reader_skip_damaged(struct reader *reader, snug_error *error) {
    return reader->row
               ? reader_skip_broken(reader, error, "bytes that are not valid UTF-8.")
               : reader_skip_broken(reader, error, "%s", decoder_describe_damage(&reader->window->decoder).text);
}

bool reader_sees_damage(const struct reader *reader, struct span span) {
    return reader->window->decoder.has_damage && span_has_byte(span, DAMAGE_MARK);
}

struct span reader_prefixed(struct reader *reader, struct span text) {
    buffer_clear(&reader->prefixed);
    buffer_print(&reader->prefixed, "%s", reader->settings->prefix);
    buffer_append(&reader->prefixed, text.text, text.length);
    return buffer_span(&reader->prefixed);
}

bool reader_add_piece(struct reader *reader, const struct document_piece *piece, snug_error *error) {
    struct document_piece completed = *piece;
    reader->counts->documents += piece->ends_document;
    if (piece->is_conversation || piece->fields[1].text || piece->label.text) {
        completed.place = current_place(reader);
    }
    if (reader->settings->prefix && !piece->is_conversation && !span_is_blank(piece->fields[0])) {
        completed.fields[0] = reader_prefixed(reader, piece->fields[0]);
    }
    return buffer_check(&reader->prefixed, error) && reader->handle(reader->context, &completed, error);
}

/* Adds a record that has a third text. A blank negative leaves a pair. */
static bool add_with_third(struct reader *reader, const struct span *fields, struct document_piece *piece,
                           snug_error *error) {
    const struct span third = field_patterns_fill(&reader->patterns, THIRD_TEXT, fields, &reader->texts[THIRD_TEXT]);
    if (reader_sees_damage(reader, third)) {
        return reader_skip_damaged(reader, error);
    }
    /* These are how pandas and databases write a missing value. */
    if (reader->settings->label_field &&
        (span_is_blank(third) || word_is_among(utf8_trimmed(third), " nan null <na> "))) {
        reader->counts->dropped[DROP_UNLABELLED]++;
        return buffer_check(&reader->texts[THIRD_TEXT], error);
    }
    *(reader->settings->label_field ? &piece->label : &piece->negative) =
        span_is_blank(third) ? (struct span){0} : third;
    return buffer_check(&reader->texts[THIRD_TEXT], error) && reader_add_piece(reader, piece, error);
}

bool reader_add_record(struct reader *reader, const struct span *fields, snug_error *error) {
    struct document_piece piece = {.ends_document = true};
    if (chat_shape_is_recognised(reader->chats.shape)) {
        return chats_add_record(reader, NULL, error);
    }
    for (int i = 0; i < reader->patterns.count; i++) {
        if (reader->scratch[i].failed) {
            return FAIL_NO_MEMORY(error);
        }
    }
    for (int i = 0; i < PIECE_TEXTS && reader->patterns.counts[i] > 0; i++) {
        piece.fields[i] = field_patterns_fill(&reader->patterns, i, fields, &reader->texts[i]);
        if (span_is_blank(piece.fields[i])) {
            reader->counts->dropped[DROP_EMPTY]++;
            return buffer_check(&reader->texts[i], error);
        }
        if (reader_sees_damage(reader, piece.fields[i])) {
            return reader_skip_damaged(reader, error);
        }
    }
    if (reader->patterns.counts[THIRD_TEXT] > 0) {
        return add_with_third(reader, fields, &piece, error);
    }
    return reader->chats.shape != SHAPE_NONE ? chats_add_record(reader, &piece, error)
                                             : reader_add_piece(reader, &piece, error);
}

bool reader_progress(struct reader *reader, int64_t position, snug_error *error) {
    const struct read_settings *settings = reader->settings;
    double now = clock_seconds();
    if (settings->position) {
        *settings->position = reader->finished_bytes + position;
    }
    if (settings->activity && now - reader->reported_at >= SECONDS_BETWEEN_REPORTS) {
        double done = (double)max64(reader->finished_bytes + position, 1);
        double total = (double)reader->total_bytes;
        struct label rest = format_label(" of %s  %s left", format_bytes(total).text,
                                         format_duration((now - reader->started_at) * (total - done) / done).text);
        reader->reported_at = now;
        report(settings->observer, SNUG_EVENT_PROGRESS, "%s  %s document%s  %s%s", settings->activity,
               format_count(reader->counts->documents).text, plural(reader->counts->documents), format_bytes(done).text,
               total > 0 ? rest.text : "");
    }
    return may_continue(settings->observer, error);
}

static bool report_progress(void *context, snug_error *error) {
    struct reader *reader = context;
    return reader_progress(reader, stream_position(reader->window->stream), error);
}

static bool read_text_format(struct reader *reader, enum data_format format, snug_error *error) {
    const char *name = reader->window->name;
    bool is_table = false;
    if (format == FORMAT_TMX || (format == FORMAT_AUTO && looks_like_tmx(window_from(reader->window, 0)))) {
        return read_tmx(reader, error);
    }
    if (format == FORMAT_JSON || (format == FORMAT_AUTO && looks_like_json(reader->window))) {
        return read_json_records(reader, error);
    }
    if (format == FORMAT_AUTO && !looks_like_table(reader, &is_table, error)) {
        return false;
    }
    if (is_table || format == FORMAT_CSV || format == FORMAT_TSV) {
        return read_table(reader, format == FORMAT_TSV ? '\t' : ',', error);
    }
    if (reader->has_conversations) {
        return FAIL(error, SNUG_INVALID, "%s is plain text, and --chat takes records with messages, or pairs.", name);
    }
    if (reader->patterns.count > 1 || reader->patterns.forms[0].text[0]) {
        return FAIL(error, SNUG_INVALID,
                    "%s is plain text, which has no fields. If it is not, give --data-format. Aligned lines go after "
                    "--source and --target.",
                    name);
    }
    if (format == FORMAT_AUTO && reader->settings->fields[0]) {
        warn(reader, name, "read as plain text, which has no --text-field. If it is not, give --data-format.");
    }
    return read_plain_text(reader, error);
}

static bool read_file(struct reader *reader, const struct input *input, snug_error *error) {
    const struct read_settings *settings = reader->settings;
    struct text_window *window = reader->window;
    enum data_format format = settings->format ? settings->format : format_by_name(input->path);
    reader->input = input;
    reader->has_warned = false;
    reader->has_conversations = settings->conversations == CONVERSATIONS_EXPECTED;
    reader->chats.shape = SHAPE_NONE;
    reader->row = 0;
    struct stream *stream = input_open(input, &reader->archive, settings->spare_bytes, settings->observer, error);
    bool ok = window_open_stream(window, stream, input_name(input), error) &&
              (format != FORMAT_PARQUET || check_is_no_markup(window->name, window->decoder.pending, error));
    window->takes_markup = settings->format == FORMAT_TEXT || kind_by_name(input->path, input->bytes) == KIND_CODE;
    if (ok && (format == FORMAT_PARQUET || starts_as_parquet(window->decoder.pending))) {
        ok = read_parquet(reader, error);
    } else if (ok) {
        bool may_be_tmx = format == FORMAT_TMX || (format == FORMAT_AUTO && looks_like_tmx(window->decoder.pending));
        struct label declared = may_be_tmx && strcmp(settings->encoding, "auto") == 0
                                    ? xml_declared_encoding(window->decoder.pending)
                                    : (struct label){{0}};
        ok = window_start_text(window, *declared.text ? declared.text : settings->encoding, report_progress, reader,
                               error) &&
             read_text_format(reader, format, error);
    }
    reader->finished_bytes += input->bytes;
    window_close(window);
    return ok;
}

int64_t reader_library_bytes(const struct inputs *inputs, enum data_format format) {
    /* The data segments of DuckDB's libraries, which cannot be unloaded, as measured. */
    const int64_t parquet_bytes = 6 * MIB;
    bool has_parquet = false;
    bool has_zip = inputs->has_opened_zip;
    for (const struct input *input = inputs->items; input < inputs->items + inputs->count; input++) {
        has_parquet |= (format ? format : format_by_name(input->path)) == FORMAT_PARQUET;
        has_zip |= path_has_suffix(input->path, ".zip");
    }
    return (has_parquet ? parquet_bytes : 0) + (has_zip ? LIBZIP_RESIDENT_BYTES : 0);
}

bool read_documents(const struct inputs *inputs, const struct read_settings *settings, piece_handler *handle,
                    void *context, struct read_counts *counts, snug_error *error) {
    struct text_window window;
    struct reader reader = {settings, handle, context, counts, .total_bytes = inputs_bytes(inputs), .window = &window};
    const struct span prefix = span_of(settings->prefix ? settings->prefix : "");
    if (utf8_valid_length(prefix.text, prefix.length) < prefix.length) {
        return FAIL(error, SNUG_INVALID, "--prefix is not valid UTF-8.");
    }
    const char *const fields[RECORD_TEXTS] = {settings->fields[0], settings->fields[1],
                                              settings->label_field ? settings->label_field : settings->negative_field};
    bool ok = field_patterns_parse(&reader.patterns, fields, error);
    if (ok && !settings->is_repeat) {
        left_out_report(&inputs->left_out, settings->observer, NULL);
    }
    reader.started_at = reader.reported_at = clock_seconds();
    ok = ok && (inputs->columns == 0 || read_aligned(&reader, inputs, error));
    for (int64_t i = 0; ok && inputs->columns == 0 && i < inputs->count; i++) {
        ok = read_file(&reader, &inputs->items[i], error);
    }
    if (ok && reader.notes > MAX_NOTES) {
        report(settings->observer, SNUG_EVENT_NOTE, "And %s more file%s.", format_count(reader.notes - MAX_NOTES).text,
               plural(reader.notes - MAX_NOTES));
    }
    for (int i = 0; i < MAX_FIELDS_READ; i++) {
        buffer_free(&reader.scratch[i]);
    }
    for (int i = 0; i < RECORD_TEXTS; i++) {
        buffer_free(&reader.texts[i]);
    }
    buffer_free(&reader.prefixed);
    chat_reader_free(&reader.chats);
    archive_close(reader.archive);
    return ok;
}
