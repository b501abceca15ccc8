/* Looks for the fields of chats and of preference data in a sample of a file's fields. */
#include "data/records/chat_sample.h"

/* Whether the start of a value, in JSON or in Python's notation, shows a key that messages have. */
static bool starts_as_message(const char *text) {
    const char *brace = text + strspn(text, "[ ");
    const char *key = brace + (*brace == '{') + strspn(brace + (*brace == '{'), " \\\"'");
    return *brace == '{' &&
           word_is_among((struct span){key, (int64_t)strcspn(key, "\\\"'")}, " role content from value ");
}

/* What follows `name` in the path of a sampled field: "0.role" for messages.0.role. NULL if the field is another. */
static const char *path_within(const struct field *field, const char *name) {
    return field_path_after(field_own_name(field), span_of(name));
}

struct sighting fields_sight(const struct fields *fields, const char *name) {
    struct sighting seen = {0};
    for (const struct field *field = fields->items; field < fields->items + fields->count; field++) {
        const char *rest = path_within(field, name);
        const char *example = field->example.text;
        if (!rest) {
            continue;
        }
        bool is_role = field_name_is_among(span_of(rest), "0.role 0.from role from");
        seen.exists = true;
        seen.has_values |= field->stats.values > 0 && strcmp(example, "[]") != 0;
        seen.is_nested |= *rest != '\0';
        seen.holds_messages |= is_role || ((!*rest || strcmp(rest, "0") == 0) && starts_as_message(example));
        seen.seems_list |= !*rest && *example == '[' && example[1 + strspn(example + 1, " ")] == '{';
        seen.opens_chat |= is_role && word_is_among(span_of(example), " user human system ");
        seen.has_non_boolean |= field->has_non_boolean;
        seen.has_letters |= field->stats.letter_bytes > 0;
    }
    return seen;
}

struct sighting fields_sight_field(const struct fields *fields, enum chat_field field) {
    return fields_sight(fields, chat_field_name(field));
}

/* The first of the fields from `first` to `last` that the sample has, or CHAT_FIELD_COUNT. */
static enum chat_field first_seen(const struct fields *fields, enum chat_field first, enum chat_field last) {
    while (first <= last && !fields_sight_field(fields, first).exists) {
        first++;
    }
    return first <= last ? first : CHAT_FIELD_COUNT;
}

bool fields_have(const struct fields *fields, enum chat_field field) {
    return fields_sight_field(fields, field).exists;
}

enum chat_field fields_find_messages(const struct fields *fields) {
    for (enum chat_field field = CHAT_MESSAGES; field <= CHAT_CONVERSATION; field++) {
        struct sighting seen = fields_sight_field(fields, field);
        if (seen.holds_messages || seen.seems_list) {
            return field;
        }
    }
    return CHAT_FIELD_COUNT;
}

static bool is_text_or_messages(const struct fields *fields, enum chat_field field) {
    struct sighting seen = fields_sight_field(fields, field);
    return seen.exists && (!seen.is_nested || seen.holds_messages);
}

enum chat_shape fields_find_shape(const struct fields *fields) {
    if (fields_find_messages(fields) < CHAT_FIELD_COUNT) {
        return SHAPE_MESSAGES;
    }
    if (is_text_or_messages(fields, CHAT_PROMPT) && is_text_or_messages(fields, CHAT_COMPLETION)) {
        return SHAPE_COMPLETION;
    }
    bool has_output = first_seen(fields, CHAT_OUTPUT, CHAT_RESPONSE) < CHAT_FIELD_COUNT;
    return has_output && is_text_or_messages(fields, CHAT_INSTRUCTION) ? SHAPE_ALPACA : SHAPE_NONE;
}

/* "rejected" alone may be a flag of any data set, and without a prompt it may be a count. */
enum chat_field fields_find_rejected(const struct fields *fields) {
    bool has_prompt =
        fields_have(fields, CHAT_PROMPT) || fields_have(fields, CHAT_INSTRUCTION) || fields_have(fields, CHAT_QUESTION);
    for (enum chat_field field = fields_have(fields, CHAT_CHOSEN) ? CHAT_REJECTED : CHAT_REJECTED_RESPONSE;
         field <= CHAT_NON_PREFERRED_OUTPUT; field++) {
        struct sighting seen = fields_sight_field(fields, field);
        if (has_prompt ? seen.has_values : seen.has_non_boolean && seen.has_letters) {
            return field;
        }
    }
    return CHAT_FIELD_COUNT;
}

enum chat_field fields_find_chosen(const struct fields *fields) {
    return fields_find_rejected(fields) < CHAT_FIELD_COUNT ? first_seen(fields, CHAT_CHOSEN, CHAT_PREFERRED_OUTPUT)
                                                           : CHAT_FIELD_COUNT;
}

bool fields_are_chat(const struct fields *fields, const char *named) {
    return fields_find_shape(fields) != SHAPE_NONE || fields_find_rejected(fields) < CHAT_FIELD_COUNT ||
           (named && fields_sight(fields, named).holds_messages);
}

struct label fields_options_for_chosen(const struct fields *fields) {
    static const char *const prompts[] = {"prompt",      "messages", "conversations", "conversation", "input.messages",
                                          "instruction", "question", "input",         "text"};
    enum chat_field chosen = first_seen(fields, CHAT_CHOSEN, CHAT_PREFERRED_OUTPUT);
    if (chosen == CHAT_FIELD_COUNT && fields_find_messages(fields) < CHAT_FIELD_COUNT) {
        return format_label("--chat --text-field %s", chat_field_name(fields_find_messages(fields)));
    }
    chosen = chosen < CHAT_FIELD_COUNT ? chosen : first_seen(fields, CHAT_OUTPUT, CHAT_RESPONSE);
    const char *answer = chat_field_name(chosen < CHAT_FIELD_COUNT ? chosen : CHAT_COMPLETION);
    struct sighting seen = fields_sight(fields, answer);
    for (int i = 0; !seen.opens_chat && i < COUNT_OF(prompts); i++) {
        if (fields_sight(fields, prompts[i]).exists) {
            bool has_input = strcmp(prompts[i], "instruction") == 0 && fields_have(fields, CHAT_INPUT);
            return format_label("--chat --source-field %s --target-field %s",
                                has_input ? "'{instruction}\\n\\n{input}'" : prompts[i], answer);
        }
    }
    return format_label("%s--text-field %s", seen.holds_messages ? "--chat " : "", answer);
}
