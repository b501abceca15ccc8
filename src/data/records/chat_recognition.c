/* Decides from a sample of a file's fields whether its records are chats, in which shape, and which fields are read. */
#include "data/records/chat_sample.h"

static bool refuse_preferences(const struct reader *reader, const struct fields *fields, snug_error *error) {
    return FAIL(error, SNUG_INVALID,
                "%s is preference data, with a better answer and a worse one in '%s'. %s. To read the better answers "
                "alone, give %s.",
                reader->window->name, chat_field_name(fields_find_rejected(fields)),
                fields_find_chosen(fields) < CHAT_FIELD_COUNT
                    ? "Only --task dpo trains on that, with a decoder as its --model"
                    : "For DPO, the better answer needs a field of its own, named 'chosen'",
                fields_options_for_chosen(fields).text);
}

static bool refuse_chats(const struct reader *reader, enum chat_shape shape, snug_error *error) {
    return FAIL(error, SNUG_INVALID,
                "%s holds conversations. To train on or evaluate them, give --chat, and no other kind of data. To read "
                "one field as text, give --text-field.%s",
                reader->window->name,
                shape == SHAPE_MESSAGES ? "" : " For plain pairs, give --source-field and --target-field.");
}

/* Whether the records have a text of their own, which is read unless --chat is given. */
static bool has_own_text(const struct fields *fields, enum chat_shape shape) {
    const struct field *text = shape == SHAPE_MESSAGES ? NULL : fields_choose_text(fields);
    return fields_include(fields, "text") || (text && field_has_text_name(text));
}

static bool recognise_unnamed(struct reader *reader, const struct fields *fields, snug_error *error) {
    struct chat_reader *chats = &reader->chats;
    bool is_required = reader->settings->conversations == CONVERSATIONS_EXPECTED;
    enum chat_shape shape = fields_find_shape(fields);
    if (reader->settings->takes_preferences && fields_find_chosen(fields) < CHAT_FIELD_COUNT) {
        chats->shape = SHAPE_PREFERENCE;
        chats->main = fields_find_chosen(fields);
        return true;
    }
    if (fields_find_rejected(fields) < CHAT_FIELD_COUNT) {
        return refuse_preferences(reader, fields, error);
    }
    if (reader->settings->takes_preferences && is_required && fields->count > 0) {
        error_set(error, SNUG_INVALID, "%s has no fields 'chosen' and 'rejected', which DPO needs.",
                  reader->window->name);
        return fields_append_list(fields, error);
    }
    if (!is_required && (shape == SHAPE_NONE || has_own_text(fields, shape))) {
        return true;
    }
    if (shape == SHAPE_NONE && fields->count > 0 && !fields_have(fields, CHAT_MESSAGES)) {
        error_set(error, SNUG_INVALID,
                  "%s has no field 'messages', nor other fields of a chat. Name the messages with --text-field, or a "
                  "prompt and its answer with --source-field and --target-field.",
                  reader->window->name);
        return fields_append_list(fields, error);
    }
    chats->shape = shape == SHAPE_NONE ? SHAPE_MESSAGES : shape;
    chats->main = shape == SHAPE_MESSAGES     ? fields_find_messages(fields)
                  : shape == SHAPE_COMPLETION ? CHAT_PROMPT
                  : shape == SHAPE_ALPACA     ? CHAT_INSTRUCTION
                                              : CHAT_MESSAGES;
    return reader->settings->conversations != CONVERSATIONS_REFUSED || refuse_chats(reader, shape, error);
}

/* Whether the user's target field is that of TRL's records, which may have KTO's label. */
static bool names_completion(const struct field_patterns *patterns) {
    return patterns->counts[1] == 1 && patterns->counts[THIRD_TEXT] == 0 && !patterns->forms[1].text[0] &&
           field_name_matches(span_of(patterns->names[patterns->count - 1]), chat_field_name(CHAT_COMPLETION));
}

static bool has_source_and_target(const struct fields *fields) {
    return fields_include(fields, "source") && fields_include(fields, "target");
}

static bool recognise_named(struct reader *reader, const struct fields *fields, snug_error *error) {
    const struct field_patterns *patterns = &reader->patterns;
    enum conversation_rule rule = reader->settings->conversations;
    bool has_pairs = patterns->counts[1] > 0;
    bool has_defaults =
        has_pairs && strcmp(patterns->names[0], "source") == 0 && strcmp(patterns->names[1], "target") == 0;
    if (has_defaults && !has_source_and_target(fields)) {
        if (fields_find_rejected(fields) < CHAT_FIELD_COUNT) {
            return refuse_preferences(reader, fields, error);
        }
        if (fields_find_shape(fields) != SHAPE_NONE) {
            error_set(
                error, SNUG_INVALID,
                "%s holds conversations, and no 'source' and 'target'. They need a decoder, and no "
                "options for pairs. To read two of their fields as a pair, give --source-field and --target-field.",
                reader->window->name);
            return fields_append_list(fields, error);
        }
    }
    bool takes_chats = rule == CONVERSATIONS_EXPECTED || rule == CONVERSATIONS_OF_PAIRS;
    for (int i = 0; !takes_chats && i < patterns->count; i++) {
        struct sighting seen = fields_sight(fields, patterns->names[i]);
        if (seen.holds_messages && seen.is_nested && !fields_include(fields, patterns->names[i])) {
            return FAIL(error, SNUG_INVALID, "%s has messages, and no text, in '%.200s'. To read them, add --chat.",
                        reader->window->name, patterns->names[i]);
        }
    }
    reader->chats.shape = takes_chats                  ? (has_pairs ? SHAPE_NAMED_PAIR : SHAPE_NAMED_MESSAGES)
                          : names_completion(patterns) ? SHAPE_PLAIN_PAIR
                                                       : SHAPE_NONE;
    return true;
}

/* Whether false or 0 in this field marks a bad answer. A label can also be a class, as in {"output": "negative",
 * "label": 0}, or beside fields that the user has named. */
static bool is_mark(const struct reader *reader, const struct fields *fields, enum chat_field field) {
    enum chat_shape shape = reader->chats.shape;
    struct sighting seen = fields_sight_field(fields, field);
    if (field == CHAT_KTO_TAG || (shape == SHAPE_NAMED_PAIR && !names_completion(&reader->patterns))) {
        return field == CHAT_KTO_TAG;
    }
    return field != CHAT_LABEL ||
           (!seen.has_non_boolean && !(shape == SHAPE_ALPACA && seen.has_values && !seen.has_letters));
}

/* Whether the records have more than a prompt and an answer, each of them text. */
static bool is_more_than_pairs(const struct reader *reader, const struct fields *fields) {
    bool found = false;
    for (enum chat_field field = 0; field < CHAT_LABEL; field++) {
        struct sighting seen = fields_sight_field(fields, field);
        bool is_used = reader->chats.reads[field] && chat_shape_uses(reader->chats.shape, field);
        found |= is_used && (field >= CHAT_SYSTEM ? seen.has_values : seen.holds_messages);
    }
    for (int i = 0; i < reader->patterns.count && reader->patterns.names[i]; i++) {
        struct sighting seen = fields_sight(fields, reader->patterns.names[i]);
        found |= seen.holds_messages && (seen.is_nested || i == 0);
    }
    return found;
}

/* Tells a caller who asks what the file holds, and which options would read it as plain pairs. */
static void report_finding(const struct reader *reader, const struct fields *fields, struct chat_finding *finding) {
    static const char *const alpaca_sources[] = {"instruction", "{instruction}\\n\\n{input}",
                                                 "{instruction}\\n\\n{context}",
                                                 "{instruction}\\n\\n{input}\\n\\n{context}"};
    static const char *const others[] = {"prompt", "completion", "output", "response"};
    enum chat_shape shape = reader->chats.shape;
    *finding = (struct chat_finding){.shape = shape, .has_source = has_source_and_target(fields)};
    bool loses = shape == SHAPE_MESSAGES || shape == SHAPE_PREFERENCE || is_more_than_pairs(reader, fields);
    /* Of plain pairs, only a prompt and a completion have their marks read. */
    for (enum chat_field mark = CHAT_LABEL; shape == SHAPE_ALPACA && mark <= CHAT_WEIGHT; mark++) {
        loses |= reader->chats.reads[mark] && fields_have(fields, mark);
    }
    if (loses) {
        return;
    }
    int inputs = fields_have(fields, CHAT_INPUT) + 2 * fields_have(fields, CHAT_CONTEXT);
    finding->pair_fields[0] = shape == SHAPE_ALPACA ? &alpaca_sources[inputs] : &others[0];
    finding->pair_fields[1] = &others[shape != SHAPE_ALPACA ? 1 : fields_have(fields, CHAT_OUTPUT) ? 2 : 3];
}

bool chats_recognise(struct reader *reader, const struct fields *fields, snug_error *error) {
    struct chat_reader *chats = &reader->chats;
    chats->shape = SHAPE_NONE;
    memset(chats->values, 0, sizeof chats->values);
    memset(chats->is_container, 0, sizeof chats->is_container);
    if (fields->failed) {
        return FAIL_NO_MEMORY(error);
    }
    for (int64_t i = 0; reader->settings->sample && i < fields->count; i++) {
        fields_append(reader->settings->sample, &fields->items[i]);
    }
    if (reader->settings->sample) {
        return reader->settings->sample->failed ? FAIL_NO_MEMORY(error) : FAIL(error, SNUG_STOPPED, "enough.");
    }
    if (!(reader->patterns.names[0] ? recognise_named : recognise_unnamed)(reader, fields, error)) {
        return false;
    }
    bool is_recognised = chat_shape_is_recognised(chats->shape);
    for (enum chat_field field = 0; field < CHAT_FIELD_COUNT; field++) {
        chats->reads[field] = (is_recognised || chat_shape_uses(chats->shape, field)) &&
                              !field_patterns_use(&reader->patterns, span_of(chat_field_name(field))) &&
                              (field < CHAT_LABEL || field > CHAT_WEIGHT || is_mark(reader, fields, field));
    }
    reader->has_conversations = is_recognised || chats->shape == SHAPE_NAMED_MESSAGES ||
                                (chats->shape == SHAPE_NAMED_PAIR && is_more_than_pairs(reader, fields));
    if (is_recognised && reader->settings->finding) {
        report_finding(reader, fields, reader->settings->finding);
    }
    return true;
}
