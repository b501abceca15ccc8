/* Checks each message of a record, and copies it with the standard names of its role, content and calls. */
#include "data/records/chat_writer.h"

#include "base/utf8.h"
#include "data/readers/spans.h"
#include "data/records/chat_message_keys.h"
#include "data/records/json_unpack.h"

enum { CULPRIT_BYTES = 40 };

#define NO_CULPRIT span_of("")

void chat_writer_begin(struct chat_writer *writer) {
    writer->state = (struct chat_state){0};
    writer->json = (struct json_copy){.text = writer->json.text};
    buffer_clear(&writer->json.text);
    json_copy_end(&writer->json, CONVERSATION_START);
}

void chat_writer_refuse(struct chat_writer *writer, const char *fault, struct span culprit) {
    if (!writer->state.fault) {
        writer->state.fault = fault;
        writer->state.culprit = span_excerpt(culprit, CULPRIT_BYTES);
    }
}

bool chat_writer_has_failed(const struct chat_writer *writer) {
    return writer->json.text.failed || writer->item.failed || writer->calls.failed || writer->scratch.failed;
}

void chat_writer_free(struct chat_writer *writer) {
    buffer_free(&writer->json.text);
    buffer_free(&writer->item);
    buffer_free(&writer->calls);
    buffer_free(&writer->scratch);
}

/* The value of an object's `name`. Missing if there is none. */
static struct json_found member_of(const struct json_found *object, const char *name) {
    struct span rest = json_inside(object);
    for (struct json_found key, value; json_found_is_object(object) && json_walk_member(&rest, &key, &value);) {
        if (spans_equal(key.span, span_of(name))) {
            return value;
        }
    }
    return (struct json_found){JSON_KIND_MISSING, {""}};
}

void chat_write_function(struct chat_writer *writer, const struct json_found *function) {
    bool is_bare = json_found_is_object(function) && member_of(function, "function").kind == JSON_KIND_MISSING;
    if (is_bare) {
        json_copy_begin(&writer->json, "{\"type\":\"function\",\"function\":");
    }
    json_copy_value(&writer->json, function);
    json_copy_end(&writer->json, is_bare ? "}" : "");
}

/* Writes one part of a content. Returns whether it has any text. */
static bool write_part(struct chat_writer *writer, const struct json_found *part, enum chat_role role) {
    struct message_keys marks;
    struct json_found type = member_of(part, "type");
    struct json_found text = part->kind == JSON_KIND_STRING ? *part : member_of(part, "text");
    bool is_reasoning = spans_equal(type.span, span_of("thinking"));
    bool is_standard = is_reasoning || spans_equal(type.span, span_of("text"));
    bool is_text = is_standard || type.kind <= JSON_KIND_NULL || word_is_among(type.span, " input_text output_text ");
    message_keys_read(&marks, part, &writer->scratch);
    if (!is_text || (!is_reasoning && text.kind != JSON_KIND_STRING)) {
        chat_writer_refuse(writer, "a message has a part that is not text, and snug trains on text alone", type.span);
    } else if (role == CHAT_ROLE_ASSISTANT && (marks.is_marked_bad || marks.odd_mark.length > 0)) {
        chat_writer_refuse(writer, "a part of an answer has a weight of its own, and snug trains on whole answers",
                           NO_CULPRIT);
    } else if (is_standard) {
        json_copy_value(&writer->json, part);
    } else {
        json_copy_begin(&writer->json, "{\"type\":\"text\",\"text\":");
        json_copy_value(&writer->json, &text);
        json_copy_end(&writer->json, "}");
    }
    return !json_found_is_empty(&text);
}

/* Whether the list in a tool's message is content parts, and not the tool's result as data. */
static bool has_parts(const struct json_found *list) {
    struct span rest = json_inside(list);
    struct json_found first;
    return json_walk(&rest, &first) &&
           word_is_among(member_of(&first, "type").span,
                         " text input_text output_text image image_url input_image audio input_audio video ");
}

/* Writes the key "content", if the message has any. Returns whether the content has any text. */
static bool write_content(struct chat_writer *writer, const struct json_found *content, enum chat_role role) {
    bool is_result = role == CHAT_ROLE_TOOL || role == CHAT_ROLE_OTHER;
    if (content->kind <= JSON_KIND_NULL && role != CHAT_ROLE_ASSISTANT && !is_result) {
        chat_writer_refuse(writer, "a message that is no answer has no content", span_of(chat_role_name(role)));
    } else if (json_found_is_object(content) && !is_result) {
        chat_writer_refuse(writer, "a message has an object, and no text, as its content", content->span);
    }
    if (content->kind == JSON_KIND_MISSING) {
        return false;
    }
    json_copy_begin(&writer->json, "\"content\":");
    if (!json_found_is_array(content) || (is_result && !has_parts(content))) {
        /* A number is text here, as it is in any text field. */
        struct json_found value = content->kind == JSON_KIND_WORD ? json_plain_string(content->span) : *content;
        json_copy_value(&writer->json, &value);
        return !json_found_is_empty(content);
    }
    bool has_text = false;
    struct span rest = json_inside(content);
    json_copy_begin(&writer->json, "[");
    for (struct json_found part; json_walk(&rest, &part);) {
        has_text |= write_part(writer, &part, role);
    }
    json_copy_end(&writer->json, "]");
    return has_text;
}

/* Writes the key "tool_calls", unless `value` is null or a blank string. `are_bare` says that the calls are not yet
 * wrapped as OpenAI's API has them. Returns whether there is any call. */
static bool write_calls(struct chat_writer *writer, const struct json_found *value, bool are_bare) {
    struct json_found calls = json_found_unpack(value, &writer->calls);
    if (calls.kind != JSON_KIND_CONTAINER) {
        if (!json_found_is_empty(&calls) && !span_is_word(calls.span, "null")) {
            chat_writer_refuse(writer, "a call of a tool is not JSON", calls.span);
        }
        return false;
    }
    if (json_found_is_empty(&calls) && (are_bare || json_found_is_object(&calls))) {
        return false;
    }
    struct span rest = json_items(&calls);
    json_copy_begin(&writer->json, "\"tool_calls\":[");
    for (struct json_found call; json_walk(&rest, &call);) {
        if (!json_found_is_object(&call)) {
            chat_writer_refuse(writer, "a call of a tool is not an object", call.span);
        }
        are_bare ? chat_write_function(writer, &call) : json_copy_value(&writer->json, &call);
    }
    json_copy_end(&writer->json, "]");
    return !json_found_is_empty(&calls);
}

/* If `text` starts with the tag `open` and has the tag `close`, moves `text` past both and returns what they enclose.
 * Otherwise the result is empty. */
static struct span take_tagged(struct span *text, const char *open, const char *close) {
    struct span rest = utf8_trimmed(*text);
    if (!span_has_prefix(rest, open) || !span_has_text(rest, close)) {
        return span_of("");
    }
    *text = span_from(rest, (int64_t)strlen(open));
    return utf8_trimmed(span_split_off(text, close));
}

/* Writes the content and the calls of LLaMA-Factory's function_call turn, whose value is the JSON of one call or of a
 * list of calls, perhaps after reasoning. Returns whether there is any call. */
static bool write_call_turn(struct chat_writer *writer, struct message_keys *message) {
    struct span text = json_found_text(&message->content, &writer->scratch);
    struct json_found reasoning = json_plain_string(take_tagged(&text, "<think>", "</think>"));
    struct span rest = text;
    struct span tagged = take_tagged(&rest, "<tool_call>", "</tool_call>");
    struct json_found calls = json_plain_string(span_is_blank(rest) ? tagged : text);
    json_copy_begin(&writer->json, "\"content\":\"\"");
    if (reasoning.span.length > 0) {
        json_copy_begin(&writer->json, "\"reasoning_content\":");
        json_copy_value(&writer->json, &reasoning);
        message->has_reasoning = true;
    }
    return write_calls(writer, message->content.kind == JSON_KIND_CONTAINER ? &message->content : &calls, true);
}

/* Writes the keys after the content in the order of the record. Returns whether they have any call. */
static bool write_others(struct chat_writer *writer, const struct message_keys *message) {
    bool has_calls = false;
    bool takes_older_call = json_found_is_empty(&message->calls) && !json_found_is_empty(&message->function_call);
    const struct json_found *calls = takes_older_call ? &message->function_call : &message->calls;
    struct span rest = message->members;
    for (struct json_found key, value; json_walk_member(&rest, &key, &value);) {
        if (value.span.text == calls->span.text && !message->is_call_turn) {
            has_calls = write_calls(writer, calls, takes_older_call);
        } else if (message_passes_on(message, &key, &value, &writer->scratch)) {
            json_copy_member(&writer->json, &key, &value);
        }
    }
    return has_calls;
}

static void write_message(struct chat_writer *writer, struct message_keys *message) {
    struct chat_state *state = &writer->state;
    struct json_found role = json_plain_string(span_of(chat_role_name(message->role)));
    bool is_answer = message->role == CHAT_ROLE_ASSISTANT;
    state->last_start = writer->json.text.length;
    json_copy_begin(&writer->json, "{\"role\":");
    json_copy_value(&writer->json, message->role == CHAT_ROLE_OTHER ? &message->role_name : &role);
    bool is_filled = message->is_call_turn ? write_call_turn(writer, message)
                                           : write_content(writer, &message->content, message->role);
    is_filled |= message->has_others && write_others(writer, message);
    bool is_trained = is_answer && !message->is_marked_bad && !state->is_prompt;
    if (is_answer && !is_trained) {
        json_copy_begin(&writer->json, UNTRAINED_MARK);
    }
    json_copy_end(&writer->json, "}");
    if (is_answer && !state->is_prompt && message->odd_mark.length > 0) {
        chat_writer_refuse(writer,
                           "snug trains on a whole answer or on none of it, so this mark must be 0, 1, true or false, "
                           "and a mask true or false",
                           message->odd_mark);
    }
    if (message->role == CHAT_ROLE_OTHER && !word_is_among(message->role_name.span, " ipython environment ")) {
        state->odd_role = span_excerpt(message->role_name.span, CULPRIT_BYTES);
    }
    state->has_assistant |= is_answer;
    state->has_answer |= is_trained && is_filled;
    state->has_bad_answer |= is_answer && is_filled && message->is_marked_bad && !state->is_prompt;
    state->is_llama_factory |= message->is_sharegpt;
    state->lacks_reasoning = is_trained && !message->has_reasoning;
}

void chat_write_text(struct chat_writer *writer, enum chat_role role, const struct json_found *content) {
    write_message(writer, &(struct message_keys){.role = role, .content = *content});
}

/* Takes the next message from `rest`, the items of a list. */
static bool take_message(struct chat_writer *writer, struct span *rest, struct message_keys *message) {
    struct json_found item;
    if (!json_walk(rest, &item)) {
        return false;
    }
    item = json_found_unpack(&item, &writer->item);
    message_keys_read(message, &item, &writer->scratch);
    return true;
}

void chat_write_messages(struct chat_writer *writer, const struct json_found *list) {
    struct span rest = json_items(list);
    for (struct message_keys message; !writer->state.fault && take_message(writer, &rest, &message);) {
        if (message.role_name.kind != JSON_KIND_STRING || json_found_is_empty(&message.role_name)) {
            chat_writer_refuse(writer, "a message is not an object with a role and a content", message.members);
        } else {
            write_message(writer, &message);
        }
    }
}

void chat_write_reasoning(struct chat_writer *writer, const char *key, const struct json_found *reasoning) {
    struct buffer *text = &writer->json.text;
    if (writer->state.lacks_reasoning && !text->failed &&
        !span_has_text(span_from(buffer_span(text), writer->state.last_start), "/think>")) {
        text->length--;
        json_copy_begin(&writer->json, format_label("\"%s\":", key).text);
        json_copy_value(&writer->json, reasoning);
        json_copy_end(&writer->json, "}");
    }
}

enum chat_role chat_first_role(struct chat_writer *writer, const struct json_found *list) {
    struct span rest = json_items(list);
    struct message_keys message = {.role = CHAT_ROLE_OTHER};
    take_message(writer, &rest, &message);
    return message.role;
}

/* A string's text without white space at its ends, or any other content as JSON. */
static struct span text_to_compare(const struct json_found *content, struct buffer *scratch) {
    return content->kind == JSON_KIND_STRING ? utf8_trimmed(json_found_text(content, scratch)) : content->span;
}

static void keep_text(struct chat_writer *writer, const struct json_found *content, struct buffer *kept) {
    struct span text = text_to_compare(content, &writer->scratch);
    buffer_clear(kept);
    buffer_append(kept, text.text, text.length);
}

bool chat_repeats_prompt(struct chat_writer *writer, const struct json_found *list, const struct json_found *prompt) {
    struct span rest = json_items(list);
    struct span asked = json_items(prompt);
    struct buffer kept = {0};
    struct message_keys message;
    bool is_text = prompt->kind != JSON_KIND_CONTAINER;
    bool repeats = !is_text;
    while (repeats && take_message(writer, &asked, &message)) {
        keep_text(writer, &message.content, &kept);
        repeats = take_message(writer, &rest, &message) &&
                  spans_equal(buffer_span(&kept), text_to_compare(&message.content, &writer->scratch));
    }
    keep_text(writer, prompt, &kept);
    while (is_text && !repeats && take_message(writer, &rest, &message)) {
        repeats = spans_equal(buffer_span(&kept), text_to_compare(&message.content, &writer->scratch));
    }
    writer->scratch.failed |= kept.failed;
    buffer_free(&kept);
    return repeats;
}
