/* What a sample of a file's fields (fields.h), numbers and booleans included, shows of chats. */
#pragma once

#include "data/records/fields.h"

/* What the sample shows of one field at the top of the records, with all that is nested in it. */
struct sighting {
    bool exists;
    bool has_values;
    bool is_nested;       /* it is a list or an object */
    bool holds_messages;  /* as a list, as one message, or in a string */
    bool seems_list;      /* it is a string that starts like a list of objects */
    bool opens_chat;      /* its first message is a user's or the system's */
    bool has_non_boolean; /* a value is not true, false, 0 or 1 */
    bool has_letters;
};

struct sighting fields_sight(const struct fields *fields, const char *name);
struct sighting fields_sight_field(const struct fields *fields, enum chat_field field);
bool fields_have(const struct fields *fields, enum chat_field field);

/* One of the shapes that are recognised with no option, or SHAPE_NONE. */
enum chat_shape fields_find_shape(const struct fields *fields);
/* The field that holds lists of messages, or CHAT_FIELD_COUNT. */
enum chat_field fields_find_messages(const struct fields *fields);
/* The field that holds the worse answers of preference data, or CHAT_FIELD_COUNT. */
enum chat_field fields_find_rejected(const struct fields *fields);
/* Likewise for the better answers. */
enum chat_field fields_find_chosen(const struct fields *fields);
/* The options that train on the better answers of preference data. */
struct label fields_options_for_chosen(const struct fields *fields);
/* Whether the fields are those of a chat or of preference data. `named`, which may be NULL, is another field that may
 * hold the messages. */
bool fields_are_chat(const struct fields *fields, const char *named);
