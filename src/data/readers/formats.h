/* The interface between reader.c and the parser of each format. A parser takes text from reader->window, and hands
 * records, warnings and errors back through the reader_* functions, which know the current file and line. */
#pragma once

#include "data/readers/reader.h"
#include "data/readers/text_window.h"
#include "data/records/chats.h"

/* How many of a file's first records are sampled to find its fields and layout. */
enum { SAMPLE_RECORDS = 64 };

/* The state of one call of read_documents. */
struct reader {
    const struct read_settings *settings;
    piece_handler *handle;
    void *context;
    struct read_counts *counts;
    struct field_patterns patterns;
    struct label found_field; /* the text field that was chosen for an earlier file */
    int64_t total_bytes;      /* the size of all input files together; 0 if that is unknown */
    int64_t finished_bytes;   /* the size of the files that have been read to their end */
    double started_at;
    double reported_at;
    int notes;
    int warnings;
    struct buffer scratch[MAX_FIELDS_READ]; /* for the unescaped value of each field */
    struct buffer texts[RECORD_TEXTS];      /* for texts that are composed of several fields */
    struct buffer prefixed;                 /* for a source text with its prefix */
    struct chat_reader chats;
    struct archive *archive; /* the archive that was last read from, kept open for its other members */

    /* The current file. */
    const struct input *input; /* NULL for aligned files */
    struct text_window *window;
    bool has_warned;
    bool has_conversations; /* every record gives a chat */
    int64_t row;            /* if not 0, messages name this row in place of a line */
};

/* Composes a record's texts from `fields`, [patterns.count], and passes them to the `handle` callback, or drops the
 * record if a text is blank. Fails if a scratch buffer ran out of memory. The window's cursor must still be at the
 * record, so that messages name its line. */
MUST_CHECK bool reader_add_record(struct reader *reader, const struct span *fields, snug_error *error);
/* `text` with the user's --prefix before it, in reader->prefixed. */
struct span reader_prefixed(struct reader *reader, struct span text);
/* Passes a piece (see reader.h) to the `handle` callback, with the user's --prefix before its first text, unless it is
 * a chat. */
MUST_CHECK bool reader_add_piece(struct reader *reader, const struct document_piece *piece, snug_error *error);
/* Reports that the record at the cursor is broken. With --bad-records skip it counts the record and returns true, and
 * otherwise it fails with the message. */
MUST_CHECK PRINTF_LIKE(3) bool reader_skip_broken(struct reader *reader, snug_error *error, const char *format, ...);
/* Whether `span`, a part of the current file's text, contains a DAMAGE_MARK: an invalid byte (see encoding.h). */
bool reader_sees_damage(const struct reader *reader, struct span span);
/* reader_skip_broken for a record with bytes that are invalid in the file's encoding. */
MUST_CHECK bool reader_skip_damaged(struct reader *reader, snug_error *error);
/* Warns about the record at the cursor. */
void reader_warn(struct reader *reader, const char *text);
/* Like reader_warn, but only the first such warning for each file is shown. */
void reader_warn_once(struct reader *reader, const char *text);
void reader_warn_of_surrogate(struct reader *reader);
/* Reports a note on how the current file was understood, if the settings ask for such notes. */
PRINTF_LIKE(2) void reader_explain(struct reader *reader, const char *format, ...);
/* Reports progress, given the bytes read of the current file. Fails if the user has asked to stop. */
MUST_CHECK bool reader_progress(struct reader *reader, int64_t position, snug_error *error);

/* The parsers. Each reads the current file to its end, except that read_aligned opens and reads all the inputs. */
MUST_CHECK bool read_aligned(struct reader *reader, const struct inputs *inputs, snug_error *error);
MUST_CHECK bool read_plain_text(struct reader *reader, snug_error *error);
MUST_CHECK bool read_table(struct reader *reader, char default_separator, snug_error *error);
MUST_CHECK bool read_json_records(struct reader *reader, snug_error *error);
MUST_CHECK bool read_tmx(struct reader *reader, snug_error *error);
MUST_CHECK bool read_parquet(struct reader *reader, snug_error *error);

/* Whether a file whose name gives no format starts like a table, or like JSON records. */
MUST_CHECK bool looks_like_table(struct reader *reader, bool *found, snug_error *error);
bool looks_like_json(const struct text_window *window);
bool looks_like_tmx(struct span head);
/* The encoding that the first bytes of an XML file without a byte order mark show or declare. Empty for UTF-8. */
struct label xml_declared_encoding(struct span head);
