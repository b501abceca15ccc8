/* The names of the fields of chat records, as OpenAI, TRL, LLaMA-Factory, Axolotl and ms-swift spell them. */
#include "data/records/chat_fields.h"

#include "base/utf8.h"
#include "data/readers/spans.h"

/* Sets of shapes. */
enum {
    MESSAGES = 1 << SHAPE_MESSAGES,
    COMPLETION = 1 << SHAPE_COMPLETION,
    ALPACA = 1 << SHAPE_ALPACA,
    PREFERENCE = 1 << SHAPE_PREFERENCE,
    RECOGNISED = MESSAGES | COMPLETION | ALPACA | PREFERENCE,
    ANY_CHAT = RECOGNISED | 1 << SHAPE_NAMED_MESSAGES | 1 << SHAPE_NAMED_PAIR,
    LABELLED = ANY_CHAT | 1 << SHAPE_PLAIN_PAIR,
};

static const struct {
    const char *name;
    int shapes;
} rows[CHAT_FIELD_COUNT] = {
    [CHAT_MESSAGES] = {"messages", MESSAGES | PREFERENCE},
    [CHAT_CONVERSATIONS] = {"conversations", MESSAGES | PREFERENCE},
    [CHAT_CONVERSATION] = {"conversation", MESSAGES | PREFERENCE},
    [CHAT_PROMPT] = {"prompt", COMPLETION | PREFERENCE},
    [CHAT_COMPLETION] = {"completion", COMPLETION},
    [CHAT_INSTRUCTION] = {"instruction", ALPACA | PREFERENCE},
    [CHAT_INPUT] = {"input", ALPACA | PREFERENCE},
    [CHAT_CONTEXT] = {"context", ALPACA | PREFERENCE},
    [CHAT_OUTPUT] = {"output", ALPACA},
    [CHAT_RESPONSE] = {"response", ALPACA},
    [CHAT_SYSTEM] = {"system", ANY_CHAT},
    [CHAT_SYSTEM_PROMPT] = {"system_prompt", ANY_CHAT},
    [CHAT_SYSTEM_MESSAGE] = {"system_message", ANY_CHAT},
    [CHAT_HISTORY] = {"history", PREFERENCE | COMPLETION | ALPACA | 1 << SHAPE_NAMED_PAIR},
    [CHAT_REASONING_CONTENT] = {"reasoning_content", RECOGNISED},
    [CHAT_REASONING] = {"reasoning", RECOGNISED},
    [CHAT_THINKING] = {"thinking", RECOGNISED},
    [CHAT_TOOLS] = {"tools", ANY_CHAT},
    [CHAT_FUNCTIONS] = {"functions", ANY_CHAT},
    [CHAT_DOCUMENTS] = {"documents", RECOGNISED | 1 << SHAPE_NAMED_MESSAGES},
    [CHAT_TEMPLATE_KWARGS] = {"chat_template_kwargs", ANY_CHAT},
    [CHAT_LABEL] = {"label", LABELLED},
    [CHAT_KTO_TAG] = {"kto_tag", LABELLED},
    [CHAT_TRAIN] = {"train", LABELLED},
    [CHAT_WEIGHT] = {"weight", LABELLED},
    [CHAT_CHOSEN] = {"chosen", PREFERENCE},
    [CHAT_CHOSEN_RESPONSE] = {"chosen_response", PREFERENCE},
    [CHAT_RESPONSE_CHOSEN] = {"response_chosen", PREFERENCE},
    [CHAT_PREFERRED_OUTPUT] = {"preferred_output", PREFERENCE},
    [CHAT_REJECTED] = {"rejected", PREFERENCE},
    [CHAT_REJECTED_RESPONSE] = {"rejected_response", PREFERENCE},
    [CHAT_RESPONSE_REJECTED] = {"response_rejected", PREFERENCE},
    [CHAT_REJECTED_MESSAGES] = {"rejected_messages", PREFERENCE},
    [CHAT_NON_PREFERRED_OUTPUT] = {"non_preferred_output", PREFERENCE},
    [CHAT_QUESTION] = {"question", PREFERENCE},
    [CHAT_QUERY] = {"query", PREFERENCE},
};

const char *chat_field_name(enum chat_field field) {
    return rows[field].name;
}

enum chat_field chat_field_named(struct span name) {
    enum chat_field field = 0;
    name = utf8_trimmed(name);
    while (field < CHAT_FIELD_COUNT && !span_is_word(name, rows[field].name)) {
        field++;
    }
    return field;
}

bool is_messages_name(struct span name) {
    return chat_field_named(name) <= CHAT_CONVERSATION;
}

bool chat_shape_uses(enum chat_shape shape, enum chat_field field) {
    return rows[field].shapes >> shape & 1;
}

enum truth truth_of(struct span text) {
    text = utf8_trimmed(text);
    bool has_fraction = text.length > 1 && (text.text[1] == '.' || text.text[1] == ',');
    if (has_fraction && span_strip_end(text, "0").length == 2) {
        text.length = 1;
    }
    return span_is_word(text, "true") || span_is_word(text, "1")    ? TRUTH_TRUE
           : span_is_word(text, "false") || span_is_word(text, "0") ? TRUTH_FALSE
                                                                    : TRUTH_NEITHER;
}
