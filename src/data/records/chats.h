/* Reads records as chats, in any file format. A parser first calls chats_recognise with its sample of fields. Then, if
 * the file has a shape, it sets the record's chat fields in reader->chats before each call of reader_add_record, which
 * passes the record on to chats_add_record. */
#pragma once

#include "data/readers/reader.h"
#include "data/records/chat_fields.h"
#include "data/records/chat_writer.h"

struct fields;
struct reader;

/* A zero-initialised chat_reader reads no chats. */
struct chat_reader {
    /* The current file. */
    enum chat_shape shape;
    enum chat_field main;         /* for a recognised shape: the field of the messages, the prompt or the instruction */
    bool reads[CHAT_FIELD_COUNT]; /* the fields that the parser passes on, if the file has them */

    /* The current record. */
    struct json_found values[CHAT_FIELD_COUNT];
    bool is_container[RECORD_TEXTS];       /* a field that the user named is a list or an object, given as JSON */
    struct buffer cells[CHAT_FIELD_COUNT]; /* for a parser that has to rewrite a value */
    struct buffer unpacked[PIECE_TEXTS];   /* for the prompt and the completion, if they were saved as strings */
    struct buffer scratch;                 /* for any other field that is unpacked, or joined to another */
    struct chat_writer writer;
};

/* Sets reader->chats.shape from a sample of the file's fields, numbers and booleans included, and from the settings.
 * Fails for preference data and for chats where the settings refuse them, or for none where they are required. */
MUST_CHECK bool chats_recognise(struct reader *reader, const struct fields *fields, snug_error *error);
/* What the explanation of a file says of its chats after their main fields: ", with 'tools'; not read: 'notes'". */
struct path chats_describe_extras(const struct reader *reader, const struct fields *fields);

/* Whether a field that the user named may be a list or an object, which then holds messages or labels. */
bool chats_take_container(const struct reader *reader, int field);
/* Sets the values of the current record from the members of a scanned JSON value, if that is an object. */
void chats_set_object(struct chat_reader *chats, struct span object);
/* Passes the current record to the callback, or drops it. `named` has the texts of the fields that the user named, and
 * is NULL for a recognised shape. */
MUST_CHECK bool chats_add_record(struct reader *reader, const struct document_piece *named, snug_error *error);
void chat_reader_free(struct chat_reader *chats);
