/* The rules by which the records of OpenAI, ShareGPT, TRL and Alpaca give a prompt and what follows it. */
#include "data/records/chat_exchange.h"

#include "data/records/json_unpack.h"

#define NO_TEXT "this field has a list or an object, and no text"

/* A string that holds messages gives that list, and any other value stays as it is. */
static struct json_found unpack_messages(struct chat_reader *chats, const struct json_found *value, int side) {
    struct json_found list = json_found_unpack(value, &chats->unpacked[side]);
    return chat_first_role(&chats->writer, &list) != CHAT_ROLE_OTHER ? list : *value;
}

static struct exchange exchange_of_messages(struct chat_reader *chats, const struct json_found *value) {
    struct exchange exchange = {.completion = json_found_unpack(value, &chats->unpacked[1])};
    if (!json_found_is_array(&exchange.completion) && !json_found_is_empty(value)) {
        chat_writer_refuse(&chats->writer, "the conversation is not a list of messages", value->span);
    }
    return exchange;
}

static struct exchange exchange_of_pair(struct chat_reader *chats, const struct json_found *prompt,
                                        const struct json_found *completion) {
    struct exchange exchange = {unpack_messages(chats, prompt, 0), *completion};
    bool has_list = exchange.prompt.kind == JSON_KIND_CONTAINER;
    /* After a prompt that is text, a completion in a string is text too: it may well be JSON that has roles. */
    exchange.completion = has_list ? unpack_messages(chats, completion, 1) : *completion;
    enum chat_role first = chat_first_role(&chats->writer, &exchange.completion);
    if (json_found_is_empty(&exchange.prompt) && first != CHAT_ROLE_SYSTEM && first != CHAT_ROLE_USER) {
        return (struct exchange){0};
    }
    /* Preference data often has the prompt again at the start of each answer's messages. */
    bool starts_chat = first == CHAT_ROLE_SYSTEM || first == CHAT_ROLE_USER;
    if (starts_chat && (json_found_is_empty(&exchange.prompt) ||
                        chat_repeats_prompt(&chats->writer, &exchange.completion, &exchange.prompt))) {
        return (struct exchange){.completion = exchange.completion};
    }
    if (starts_chat && !has_list) {
        chat_writer_refuse(
            &chats->writer,
            "the answer is a whole chat that lacks the prompt. To read that chat alone, give its field as --text-field",
            span_of(""));
    }
    return exchange;
}

/* The instruction and the input are joined by a line end, as LLaMA-Factory joins them. */
static struct exchange exchange_of_alpaca(struct chat_reader *chats) {
    struct buffer *joined = &chats->unpacked[0];
    struct exchange exchange = {{JSON_KIND_STRING}, *chats_value_among(chats, CHAT_OUTPUT, CHAT_RESPONSE)};
    buffer_clear(joined);
    for (enum chat_field field = CHAT_INSTRUCTION; field <= CHAT_CONTEXT; field++) {
        const struct json_found *value = &chats->values[field];
        const char *line_end = joined->length == 0 ? "" : value->is_plain ? "\n" : "\\n";
        if (json_found_is_empty(value)) {
            continue;
        }
        if (value->kind == JSON_KIND_CONTAINER) {
            chat_writer_refuse(&chats->writer, NO_TEXT, span_of(chat_field_name(field)));
        }
        /* A format's values are either all plain or all escaped. */
        exchange.prompt.is_plain = value->is_plain;
        buffer_append(joined, line_end, (int64_t)strlen(line_end));
        buffer_append(joined, value->span.text, value->span.length);
    }
    if (exchange.completion.kind == JSON_KIND_CONTAINER && !json_found_is_empty(&exchange.completion)) {
        chat_writer_refuse(&chats->writer, NO_TEXT,
                           span_of(chat_field_name(chats_first_filled(chats, CHAT_OUTPUT, CHAT_RESPONSE))));
    }
    chats->writer.state.is_llama_factory = true;
    exchange.prompt.span = buffer_span(joined);
    return joined->length > 0 ? exchange : (struct exchange){0};
}

static bool has_key(const struct chat_reader *chats, enum chat_field first, enum chat_field last) {
    while (first < last && chats->values[first].kind == JSON_KIND_MISSING) {
        first++;
    }
    return chats->values[first].kind != JSON_KIND_MISSING;
}

struct exchange exchange_of_record(struct chat_reader *chats) {
    const struct json_found *values = chats->values;
    const struct json_found *messages =
        chats->shape == SHAPE_MESSAGES && chats_have_any(chats, chats->main, chats->main)
            ? &values[chats->main]
            : chats_value_among(chats, CHAT_MESSAGES, CHAT_CONVERSATION);
    const struct json_found *rejected = chats_value_among(chats, CHAT_REJECTED, CHAT_NON_PREFERRED_OUTPUT);
    bool has_completion = has_key(chats, CHAT_PROMPT, CHAT_PROMPT) && has_key(chats, CHAT_COMPLETION, CHAT_COMPLETION);
    bool has_output = has_key(chats, CHAT_INSTRUCTION, CHAT_INSTRUCTION) && has_key(chats, CHAT_OUTPUT, CHAT_RESPONSE);
    if (rejected->kind >= JSON_KIND_STRING && !json_found_is_empty(rejected) &&
        (rejected != &values[CHAT_REJECTED] || chats_have_any(chats, CHAT_CHOSEN, CHAT_CHOSEN))) {
        chat_writer_refuse(&chats->writer, "this record is preference data, with a rejected answer", span_of(""));
    } else if (!json_found_is_empty(messages) &&
               (chats->shape == SHAPE_MESSAGES || json_found_is_array(messages) || json_seems_packed(messages))) {
        return exchange_of_messages(chats, messages);
    } else if (has_completion && (!has_output || chats_have_any(chats, CHAT_COMPLETION, CHAT_COMPLETION))) {
        return exchange_of_pair(chats, &values[CHAT_PROMPT], &values[CHAT_COMPLETION]);
    } else if (has_output) {
        return exchange_of_alpaca(chats);
    } else if (!has_key(chats, CHAT_MESSAGES, CHAT_CONVERSATION)) {
        enum chat_field answer = chats->shape == SHAPE_ALPACA ? CHAT_OUTPUT : CHAT_COMPLETION;
        enum chat_field lacking = has_key(chats, chats->main, chats->main) ? answer : chats->main;
        chat_writer_refuse(&chats->writer, "this record lacks a field", span_of(chat_field_name(lacking)));
    }
    return (struct exchange){0};
}

struct exchange exchange_of_named(struct chat_reader *chats, const struct document_piece *named) {
    struct json_found sides[PIECE_TEXTS];
    for (int i = 0; i < PIECE_TEXTS; i++) {
        sides[i] = chats->is_container[i] ? (struct json_found){JSON_KIND_CONTAINER, named->fields[i]}
                                          : json_plain_string(named->fields[i]);
    }
    return chats->shape == SHAPE_NAMED_PAIR ? exchange_of_pair(chats, &sides[0], &sides[1])
                                            : exchange_of_messages(chats, &sides[0]);
}

/* OpenAI's preference data has the prompt as "input": {"messages": [...]}. */
static struct json_found messages_within(const struct json_found *object) {
    struct span rest = json_inside(object);
    for (struct json_found key, value; json_walk_member(&rest, &key, &value);) {
        if (is_messages_name(key.span)) {
            return value;
        }
    }
    return (struct json_found){JSON_KIND_MISSING, {""}};
}

/* A list of messages beside answers that are whole chats is only a copy of the chosen one. */
struct exchange exchange_of_preference(struct chat_reader *chats, const struct json_found *answer) {
    const struct json_found *values = chats->values;
    const struct json_found completion = unpack_messages(chats, answer, 1);
    const enum chat_role first = chat_first_role(&chats->writer, &completion);
    const bool is_whole = first == CHAT_ROLE_SYSTEM || first == CHAT_ROLE_USER;
    const struct json_found prompt = chats_have_any(chats, CHAT_PROMPT, CHAT_PROMPT) ? values[CHAT_PROMPT]
                                     : chats_have_any(chats, CHAT_QUESTION, CHAT_QUERY)
                                         ? *chats_value_among(chats, CHAT_QUESTION, CHAT_QUERY)
                                     : json_found_is_object(&values[CHAT_INPUT]) ? messages_within(&values[CHAT_INPUT])
                                     : chats_have_any(chats, CHAT_INSTRUCTION, CHAT_INPUT) || is_whole
                                         ? (struct json_found){JSON_KIND_MISSING, {""}}
                                         : *chats_value_among(chats, CHAT_MESSAGES, CHAT_CONVERSATION);
    if (json_found_is_empty(&prompt) && !is_whole) {
        return (struct exchange){exchange_of_alpaca(chats).prompt, completion};
    }
    return exchange_of_pair(chats, &prompt, &completion);
}
