/* The fields that data sets of chats have, and the shapes in which those fields make a chat. */
#pragma once

#include "base/span.h"

/* How the records of a file give chats. */
enum chat_shape {
    SHAPE_NONE,
    /* The shapes that are recognised with no option. */
    SHAPE_MESSAGES,   /* a list of messages: OpenAI's format, or ShareGPT's */
    SHAPE_COMPLETION, /* TRL's prompt and completion, each a string or messages */
    SHAPE_ALPACA,     /* an instruction, perhaps an input, and an output */
    SHAPE_PREFERENCE, /* a prompt in any of those forms, with a chosen and a rejected answer */
    /* The shapes whose main fields the user has named. */
    SHAPE_NAMED_MESSAGES, /* --chat and --text-field */
    SHAPE_NAMED_PAIR,     /* --chat, --source-field and --target-field */
    SHAPE_PLAIN_PAIR,     /* a prompt and a completion that stay a pair, but may have a KTO label */
};

static inline bool chat_shape_is_recognised(enum chat_shape shape) {
    return shape >= SHAPE_MESSAGES && shape <= SHAPE_PREFERENCE;
}

/* One for each name. Names that mean the same thing are neighbours, in the order in which they are preferred.
 * The code relies on this order where it speaks of the fields from one to another. */
enum chat_field {
    CHAT_MESSAGES,
    CHAT_CONVERSATIONS,
    CHAT_CONVERSATION,
    CHAT_PROMPT,
    CHAT_COMPLETION,
    CHAT_INSTRUCTION,
    CHAT_INPUT,
    CHAT_CONTEXT,
    CHAT_OUTPUT,
    CHAT_RESPONSE,
    CHAT_SYSTEM,
    CHAT_SYSTEM_PROMPT,
    CHAT_SYSTEM_MESSAGE,
    CHAT_HISTORY,
    CHAT_REASONING_CONTENT,
    CHAT_REASONING,
    CHAT_THINKING,
    CHAT_TOOLS,
    CHAT_FUNCTIONS,
    CHAT_DOCUMENTS,
    CHAT_TEMPLATE_KWARGS,
    CHAT_LABEL,
    CHAT_KTO_TAG,
    CHAT_TRAIN,
    CHAT_WEIGHT,
    CHAT_CHOSEN,
    CHAT_CHOSEN_RESPONSE,
    CHAT_RESPONSE_CHOSEN,
    CHAT_PREFERRED_OUTPUT,
    CHAT_REJECTED,
    CHAT_REJECTED_RESPONSE,
    CHAT_RESPONSE_REJECTED,
    CHAT_REJECTED_MESSAGES,
    CHAT_NON_PREFERRED_OUTPUT,
    CHAT_QUESTION,
    CHAT_QUERY,
    CHAT_FIELD_COUNT,
};

const char *chat_field_name(enum chat_field field);
/* The field with this name, apart from case and surrounding spaces. CHAT_FIELD_COUNT if there is none. */
enum chat_field chat_field_named(struct span name);
/* Whether data sets commonly give a chat's list of messages this name, as with "messages". */
bool is_messages_name(struct span name);
/* Whether records of this shape use the field. */
bool chat_shape_uses(enum chat_shape shape, enum chat_field field);

/* What a mark such as "train" or "label" says: true or 1, false or 0, or something else. */
enum truth { TRUTH_NEITHER, TRUTH_FALSE, TRUTH_TRUE };
enum truth truth_of(struct span text);
