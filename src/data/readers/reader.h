/* Reads documents from files of any supported format. The text arrives as UTF-8, in pieces passed to a callback, so
 * that memory use does not depend on the size of the files. */
#pragma once

#include "base/numbers.h"
#include "data/readers/inputs.h"
#include "data/records/chat_fields.h"
#include "data/records/field_patterns.h"

/* The choices of --header and of --documents, in their order. */
enum header_rule { HEADER_AUTO, HEADER_YES, HEADER_NO };
enum document_rule { DOCUMENT_PER_FILE, DOCUMENT_PER_PARAGRAPH, DOCUMENT_PER_LINE };

/* What is done with records that are chats (see chat_fields.h). */
enum conversation_rule {
    CONVERSATIONS_REFUSED,
    CONVERSATIONS_FOUND,    /* they are read as chats, and other records as text */
    CONVERSATIONS_EXPECTED, /* all records must be chats */
    CONVERSATIONS_OF_PAIRS, /* a pair becomes a chat if a field holds messages, or if it has a system prompt or tools */
};

/* What a file was recognised as. */
struct chat_finding {
    enum chat_shape shape;
    bool has_source; /* the records also have the default fields of pairs, "source" and "target" */
    /* Where the field patterns are kept that read the records as plain pairs; NULL if those would lose something. */
    const char *const *pair_fields[PIECE_TEXTS];
    struct label languages[PIECE_TEXTS]; /* of the sources and targets that a TMX file is read as */
};

enum {
    MAX_REFERENCES = 16,            /* target files that can be aligned with one source file */
    READER_BYTES = 2 * 1024 * 1024, /* the memory that reading takes, besides what it uses of `spare_bytes` */
};

struct read_settings {
    enum data_format format;
    enum document_rule rule;
    const char *encoding;
    /* Field patterns (see field_patterns.h): none to find the text field automatically, one for a text, or two for a
     * source and a target. */
    const char *fields[PIECE_TEXTS];
    /* At most one of these is set, and only if the first text's field is named. */
    const char *label_field;
    const char *negative_field;
    const char *languages[PIECE_TEXTS]; /* the sides of a TMX file; NULL for one that the file is to decide */
    enum header_rule header;
    bool skips_broken;     /* a broken record is counted and dropped, instead of being an error */
    bool trusts_alignment; /* aligned files are not checked for shifted lines */
    bool keeps_blank;      /* blank lines of aligned files are not dropped */
    int64_t spare_bytes;   /* memory for long records, decompression and Parquet */
    const snug_observer *observer;
    const char *activity; /* the label of progress reports, such as "Reading"; NULL for no reports */
    bool explains;        /* report how each file was understood */
    bool is_repeat;       /* the files have been read before, so warnings and alignment checks are skipped */
    const char *prefix;   /* is put before each source text; may be NULL */
    enum conversation_rule conversations;
    bool takes_preferences; /* records with a chosen and a rejected answer are read, and not refused */
    /* If not NULL, gets the fields of the first file's first records, and reading then fails with SNUG_STOPPED. */
    struct fields *sample;
    struct chat_finding *finding; /* if not NULL, is filled in when a file is recognised as chats or TMX */
    int64_t *position;            /* if not NULL, is kept at roughly the number of bytes read so far from all files */
};

/* Where a record is, for a message. */
struct record_place {
    const char *file; /* is valid as long as the inputs */
    int64_t number;   /* of the line or row, from 1; 0 if it is not known */
    bool is_row;
};

/* "a.jsonl, line 12". */
struct path record_place_text(struct record_place place);

/* A document, or a part of one. A record, a line or a paragraph is normally one piece. A long plain text comes in
 * blocks of whole lines, and its last piece may be empty. The spans are valid only during the callback. */
struct document_piece {
    struct span fields[PIECE_TEXTS]; /* the text, or a source and a target */
    bool ends_document;
    const struct span *more_targets; /* [more_target_count], from further aligned target files */
    int more_target_count;
    bool is_conversation;      /* fields[0] is a chat as JSON; see conversation.h */
    struct record_place place; /* for a chat or a pair */
    struct span label;         /* a list of labels is JSON */
    /* A text that does not match the source, or the rejected answer of a preference, whose chosen answer is the target.
     * If the preference is a chat, this is the same chat with the rejected answer. */
    struct span negative;
    bool is_verbatim; /* the source and the target are parts of one text, which no chat template lays out */
};

/* Text `index` of a piece: 0 is the source, 1 is the target, and higher ones are the further targets. */
static inline struct span piece_text(const struct document_piece *piece, int index) {
    return index < PIECE_TEXTS ? piece->fields[index] : piece->more_targets[index - PIECE_TEXTS];
}

typedef bool piece_handler(void *context, const struct document_piece *piece, snug_error *error);

enum drop_reason {
    DROP_EMPTY,
    DROP_BROKEN,
    DROP_HEADER,
    DROP_TOO_LONG,
    DROP_FOOTER,
    DROP_MARKED_BAD,
    DROP_ONE_SIDED,
    DROP_CLEANED,
    DROP_UNLABELLED,
    DROP_SAME_ANSWERS,
    DROP_REASONS
};

/* How many documents were read, and how many records were dropped for each reason. */
struct read_counts {
    int64_t documents;
    int64_t dropped[DROP_REASONS];
};

/* Passes every piece of every input to `handle`, and stops if `handle` fails. Adds to `counts`. */
MUST_CHECK bool read_documents(const struct inputs *inputs, const struct read_settings *settings, piece_handler *handle,
                               void *context, struct read_counts *counts, snug_error *error);

/* The memory that libraries loaded for these files (DuckDB, libzip) still hold after the files have been read. */
int64_t reader_library_bytes(const struct inputs *inputs, enum data_format format);

/* The reason's key in JSON output. */
const char *drop_reason_name(enum drop_reason reason);
/* The number of records dropped for any reason. */
int64_t read_counts_dropped(const struct read_counts *counts);
/* The dropped records for a message: "3 (2 empty, 1 broken)", or "none". */
struct label describe_dropped(const struct read_counts *counts);
/* Reports a warning if any record was dropped. */
void warn_of_dropped(const struct read_counts *counts, const snug_observer *observer);
/* Fails with the message that the files gave no document. */
bool refuse_no_text(const struct inputs *inputs, const struct read_counts *counts, snug_error *error);
