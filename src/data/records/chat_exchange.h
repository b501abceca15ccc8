/* Finds the main part of the current chat record: its messages, or its prompt and the answer. */
#pragma once

#include "data/records/chats.h"

/* Each side is missing, text, or a container of messages. It may point into chats->unpacked. */
struct exchange {
    struct json_found prompt; /* its answers are not trained on */
    struct json_found completion;
};

/* For a file of a recognised shape. Each record is read in the shape that it has, so that a file may be a mix of data
 * sets. If the record is broken, chats->writer has the fault. */
struct exchange exchange_of_record(struct chat_reader *chats);
/* Likewise for the texts of the fields that the user has named. */
struct exchange exchange_of_named(struct chat_reader *chats, const struct document_piece *named);
/* The prompt of a record of preference data, with its chosen or its rejected `answer`. */
struct exchange exchange_of_preference(struct chat_reader *chats, const struct json_found *answer);

/* Writes the current record's chat to chats->writer, with `exchange` as its main part. If the chat is broken or has no
 * answer, the record is counted as dropped, and `is_kept` is false. */
MUST_CHECK bool chats_write(struct reader *reader, struct exchange exchange, bool *is_kept, snug_error *error);
/* chats_add_record for SHAPE_PREFERENCE. */
MUST_CHECK bool preferences_add_record(struct reader *reader, snug_error *error);

/* The first of the current record's fields from `first` to `last` that is not empty, or else `last`. */
static inline enum chat_field chats_first_filled(const struct chat_reader *chats, enum chat_field first,
                                                 enum chat_field last) {
    while (first < last && json_found_is_empty(&chats->values[first])) {
        first++;
    }
    return first;
}

static inline const struct json_found *chats_value_among(const struct chat_reader *chats, enum chat_field first,
                                                         enum chat_field last) {
    return &chats->values[chats_first_filled(chats, first, last)];
}

static inline bool chats_have_any(const struct chat_reader *chats, enum chat_field first, enum chat_field last) {
    return !json_found_is_empty(chats_value_among(chats, first, last));
}
