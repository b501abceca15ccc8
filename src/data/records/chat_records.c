/* Makes one chat (conversation.h) of a record's fields: its system prompt, history, messages or prompt and answer,
 * reasoning, tools and labels. */
#include "data/records/chats.h"

#include "data/readers/formats.h"
#include "data/records/chat_exchange.h"
#include "data/records/json_unpack.h"

bool chats_take_container(const struct reader *reader, int field) {
    const int text = field_text_index(&reader->patterns, field);
    return (text == THIRD_TEXT ? reader->settings->label_field != NULL
                               : reader->settings->conversations >= CONVERSATIONS_EXPECTED) &&
           !reader->patterns.forms[text].text[0];
}

void chats_set_object(struct chat_reader *chats, struct span object) {
    struct span rest = *object.text == '{' ? span_from(object, 1) : span_of("");
    memset(chats->values, 0, sizeof chats->values);
    for (struct json_found key, value; json_walk_member(&rest, &key, &value);) {
        enum chat_field field = chat_field_named(key.span);
        if (field < CHAT_FIELD_COUNT && chats->reads[field] && !chats->values[field].is_exact) {
            value.is_exact = spans_equal(key.span, span_of(chat_field_name(field)));
            chats->values[field] = value;
        }
    }
}

static bool is_marked_bad(const struct chat_reader *chats) {
    bool is_bad = false;
    for (enum chat_field field = CHAT_LABEL; field <= CHAT_WEIGHT; field++) {
        const struct json_found *mark = &chats->values[field];
        is_bad |= mark->kind > JSON_KIND_NULL && truth_of(mark->span) == TRUTH_FALSE;
    }
    return is_bad;
}

/* Puts --prefix before a prompt that is text. */
static void add_prefix(struct reader *reader, struct exchange *exchange) {
    const char *prefix = reader->settings->prefix;
    if (!prefix || !*prefix || json_found_is_empty(&exchange->completion)) {
        return;
    }
    if (exchange->prompt.kind != JSON_KIND_STRING) {
        chat_writer_refuse(&reader->chats.writer, "the prompt is messages, which take no --prefix", span_of(""));
        return;
    }
    exchange->prompt = json_plain_string(reader_prefixed(reader, exchange->prompt.span));
}

/* The value of a field that must be a container, or else is not read. It may point into chats->scratch. */
static struct json_found container_of(struct reader *reader, enum chat_field field) {
    struct chat_reader *chats = &reader->chats;
    struct json_found value = json_found_unpack(&chats->values[field], &chats->scratch);
    if (json_seems_packed(&value) && field != CHAT_HISTORY && field != CHAT_DOCUMENTS) {
        chat_writer_refuse(&chats->writer, "this field is not valid JSON", span_of(chat_field_name(field)));
    } else if (value.kind == JSON_KIND_STRING && !json_found_is_empty(&value) &&
               !word_is_among(value.span, " null none nan ")) {
        reader_warn_once(reader, format_label("'%s' is not read where it is no JSON.", chat_field_name(field)).text);
    }
    return value.kind == JSON_KIND_CONTAINER ? value : (struct json_found){JSON_KIND_MISSING, {""}};
}

/* As in LLaMA-Factory, a chat's own system message goes before the record's. */
static void write_system(struct reader *reader, const struct json_found *opening) {
    struct chat_reader *chats = &reader->chats;
    enum chat_field field = chats_first_filled(chats, CHAT_SYSTEM, CHAT_SYSTEM_MESSAGE);
    const struct json_found *system = &chats->values[field];
    if (json_found_is_empty(system) || system->kind == JSON_KIND_WORD) {
        return;
    }
    if (chat_first_role(&chats->writer, opening) != CHAT_ROLE_SYSTEM) {
        chat_write_text(&chats->writer, CHAT_ROLE_SYSTEM, system);
    } else if (!reader->has_warned) {
        reader_warn_once(reader, format_label("'%s' is not read where a chat has a system message of its own.",
                                              chat_field_name(field))
                                     .text);
    }
}

/* The history is pairs of a question and its answer, or messages. Its answers are trained on, as in LLaMA-Factory. */
static void write_history(struct reader *reader) {
    struct chat_writer *writer = &reader->chats.writer;
    struct json_found history = container_of(reader, CHAT_HISTORY);
    struct span rest = json_inside(&history);
    if (chat_first_role(writer, &history) != CHAT_ROLE_OTHER) {
        chat_write_messages(writer, &history);
        return;
    }
    for (struct json_found pair, question, answer, more; json_walk(&rest, &pair);) {
        if (pair.kind != JSON_KIND_CONTAINER && reader->chats.shape == SHAPE_NAMED_PAIR) {
            reader_warn_once(reader, "'history' is not read where it has no [question, answer] pairs.");
            return;
        }
        struct span turns = json_found_is_array(&pair) ? json_inside(&pair) : span_of("");
        if (!json_walk(&turns, &question) || !json_walk(&turns, &answer) || json_walk(&turns, &more)) {
            chat_writer_refuse(writer, "'history' is not a list of [question, answer] pairs", history.span);
            return;
        }
        chat_write_text(writer, CHAT_ROLE_USER, &question);
        chat_write_text(writer, CHAT_ROLE_ASSISTANT, &answer);
    }
}

static void write_side(struct chat_writer *writer, const struct json_found *side, enum chat_role role) {
    writer->state.is_prompt = role == CHAT_ROLE_USER;
    if (side->kind == JSON_KIND_CONTAINER) {
        chat_write_messages(writer, side);
    } else if (!json_found_is_empty(side)) {
        chat_write_text(writer, role, side);
    }
}

/* Some data sets have a switch or a level of effort under the name "reasoning". */
static void write_reasoning(struct chat_reader *chats) {
    const struct json_found *reasoning = chats_value_among(chats, CHAT_REASONING_CONTENT, CHAT_THINKING);
    if (reasoning->kind == JSON_KIND_STRING && !json_found_is_empty(reasoning) &&
        !word_is_among(reasoning->span, " on off true false yes no none null nan minimal low medium high 0 1 ")) {
        chat_write_reasoning(&chats->writer, chat_field_name((enum chat_field)(reasoning - chats->values)), reasoning);
    }
}

/* Writes a list under `key`. With `wraps`, the items are functions that are wrapped as OpenAI's API has them. */
static void write_list(struct chat_writer *writer, const char *key, const struct json_found *list, bool wraps) {
    struct span rest = json_items(list);
    if (json_found_is_empty(list)) {
        return;
    }
    json_copy_begin(&writer->json, key);
    for (struct json_found item; json_walk(&rest, &item);) {
        item = json_found_unpack(&item, &writer->item);
        wraps ? chat_write_function(writer, &item) : json_copy_value(&writer->json, &item);
    }
    json_copy_end(&writer->json, "]");
}

static void write_variables(struct reader *reader) {
    struct chat_writer *writer = &reader->chats.writer;
    struct json_found tools = container_of(reader, CHAT_TOOLS);
    bool are_functions = json_found_is_empty(&tools);
    tools = are_functions ? container_of(reader, CHAT_FUNCTIONS) : tools;
    write_list(writer, "\"tools\":[", &tools, are_functions || writer->state.is_llama_factory);
    struct json_found documents = container_of(reader, CHAT_DOCUMENTS);
    write_list(writer, "\"documents\":[", &documents, false);
    struct json_found arguments = container_of(reader, CHAT_TEMPLATE_KWARGS);
    if (json_found_is_empty(&arguments)) {
        return;
    }
    if (!json_found_is_object(&arguments)) {
        chat_writer_refuse(writer, "'chat_template_kwargs' is not an object", arguments.span);
    }
    json_copy_begin(&writer->json, "\"chat_template_kwargs\":");
    json_copy_value(&writer->json, &arguments);
}

static void write_chat(struct reader *reader, const struct exchange *exchange) {
    struct chat_writer *writer = &reader->chats.writer;
    bool has_prompt = !json_found_is_empty(&exchange->prompt);
    if (json_found_is_empty(&exchange->completion)) {
        return;
    }
    write_system(reader, has_prompt ? &exchange->prompt : &exchange->completion);
    if (has_prompt) {
        write_history(reader);
    }
    write_side(writer, &exchange->prompt, CHAT_ROLE_USER);
    write_side(writer, &exchange->completion, CHAT_ROLE_ASSISTANT);
    write_reasoning(&reader->chats);
    json_copy_end(&writer->json, "]");
    write_variables(reader);
    json_copy_end(&writer->json, "}");
}

static bool has_failed(const struct reader *reader) {
    const struct chat_reader *chats = &reader->chats;
    bool failed = chat_writer_has_failed(&chats->writer) || chats->scratch.failed || chats->unpacked[0].failed ||
                  chats->unpacked[1].failed || reader->prefixed.failed;
    for (enum chat_field field = 0; field < CHAT_FIELD_COUNT; field++) {
        failed |= chats->cells[field].failed;
    }
    return failed;
}

/* Sets `is_kept` if the chat that has been written is to be passed on, and otherwise says why it is dropped. */
static bool check_written(struct reader *reader, bool *is_kept, snug_error *error) {
    const struct chat_writer *writer = &reader->chats.writer;
    const struct chat_state *state = &writer->state;
    if (reader_sees_damage(reader, buffer_span(&writer->json.text))) {
        return reader_skip_damaged(reader, error);
    }
    if (state->fault) {
        return reader_skip_broken(reader, error, "%s%s%s", state->fault, *state->culprit.text ? ": " : ".",
                                  state->culprit.text);
    }
    if (writer->json.fault) {
        return reader_skip_broken(reader, error, "%s", writer->json.fault);
    }
    if (!state->has_assistant && *state->odd_role.text) {
        return reader_skip_broken(reader, error,
                                  "no message has the role 'assistant', and snug does not know the role '%s'.",
                                  state->odd_role.text);
    }
    if (*state->odd_role.text && !reader->has_warned) {
        reader_warn_once(reader, path_format("the role '%s' is left to the chat template, and is not trained on.",
                                             state->odd_role.text)
                                     .text);
    }
    if (writer->json.has_loss) {
        reader_warn_of_surrogate(reader);
    }
    if (!state->has_answer) {
        reader->counts->dropped[state->has_bad_answer ? DROP_MARKED_BAD : DROP_EMPTY]++;
        return true;
    }
    *is_kept = true;
    return true;
}

bool chats_write(struct reader *reader, struct exchange exchange, bool *is_kept, snug_error *error) {
    *is_kept = false;
    add_prefix(reader, &exchange);
    write_chat(reader, &exchange);
    return has_failed(reader) ? FAIL_NO_MEMORY(error) : check_written(reader, is_kept, error);
}

bool chats_add_record(struct reader *reader, const struct document_piece *named, snug_error *error) {
    struct chat_reader *chats = &reader->chats;
    chat_writer_begin(&chats->writer);
    if (is_marked_bad(chats)) {
        reader->counts->dropped[DROP_MARKED_BAD]++;
        return true;
    }
    if (chats->shape == SHAPE_PREFERENCE) {
        return preferences_add_record(reader, error);
    }
    if (named && chats->shape == SHAPE_PLAIN_PAIR) {
        return reader_add_piece(reader, named, error);
    }
    struct exchange exchange = named ? exchange_of_named(chats, named) : exchange_of_record(chats);
    /* Two texts with nothing else stay a pair, which snug eval can also translate and score. */
    bool stays_pair = named && !reader->has_conversations && exchange.prompt.is_plain && exchange.completion.is_plain &&
                      !chats_have_any(chats, CHAT_SYSTEM, CHAT_TEMPLATE_KWARGS);
    if (stays_pair) {
        return has_failed(reader) ? FAIL_NO_MEMORY(error) : reader_add_piece(reader, named, error);
    }
    bool is_kept = false;
    return chats_write(reader, exchange, &is_kept, error) &&
           (!is_kept || reader_add_piece(reader,
                                         &(struct document_piece){.fields = {buffer_span(&chats->writer.json.text)},
                                                                  .ends_document = true,
                                                                  .is_conversation = true},
                                         error));
}

void chat_reader_free(struct chat_reader *chats) {
    for (enum chat_field field = 0; field < CHAT_FIELD_COUNT; field++) {
        buffer_free(&chats->cells[field]);
    }
    for (int i = 0; i < PIECE_TEXTS; i++) {
        buffer_free(&chats->unpacked[i]);
    }
    buffer_free(&chats->scratch);
    chat_writer_free(&chats->writer);
}
