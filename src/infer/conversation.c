/* Answers the last message of a conversation, and drops old turns to keep the conversation within the context. */
#include "infer/conversation.h"

#include "base/observer.h"
#include "data/tokenizer/encoder_pool.h"

/* One answer in the making. */
struct reply {
    struct conversation *conversation;
    struct generation_spec spec;
    json_t *chat; /* a copy of the conversation's chat, which replaces it once there is an answer */
    struct completion completion;
    int64_t prompt_tokens; /* as the answer began */
    int64_t cached_tokens; /* how many of `prompt_tokens` did not have to run */
    int64_t dropped_turns;
};

bool conversation_open(struct conversation *conversation, struct loaded_model *model, snug_error *error) {
    *conversation = (struct conversation){.chat = messages_create(error)};
    return conversation->chat && generator_open(&conversation->generator, model, error) &&
           prompt_encoder_open(&conversation->prompt, &model->view, error);
}

void conversation_close(struct conversation *conversation) {
    generator_close(&conversation->generator);
    prompt_encoder_close(&conversation->prompt);
    json_decref(conversation->chat);
    buffer_free(&conversation->json);
    *conversation = (struct conversation){0};
}

/* Takes ownership of `chat`, and fails if that is NULL. */
static bool replace_chat(json_t **place, json_t *chat) {
    if (chat) {
        json_decref(*place);
        *place = chat;
    }
    return chat != NULL;
}

bool conversation_replace(struct conversation *conversation, const char *json, snug_error *error) {
    return replace_chat(&conversation->chat, messages_parse(json, error));
}

const char *conversation_json(struct conversation *conversation, snug_error *error) {
    buffer_free(&conversation->json);
    json_append(&conversation->json, conversation->chat, JSON_COMPACT);
    return buffer_check(&conversation->json, error) ? conversation->json.data : NULL;
}

/* Tokenizes the chat without its first `turns` turns into the conversation's prompt. */
static bool encode_without(struct reply *answer, int64_t turns, snug_error *error) {
    json_t *chat = messages_without(answer->chat, turns, error);
    bool ok = chat && messages_encode(&answer->conversation->prompt, chat, answer->spec.system, error);
    json_decref(chat);
    return ok;
}

/* Drops the fewest turns that leave the room of generator_refill, or else all but the last turn, and tokenizes the
 * rest. The chat must have at least two turns. */
static bool drop_turns(struct reply *answer, snug_error *error) {
    int64_t room = generator_refill(&answer->conversation->generator) - answer->completion.ids.count;
    int64_t fewest = 1;
    int64_t most = messages_turns(answer->chat) - 1;
    while (fewest < most) {
        int64_t middle = (fewest + most) / 2;
        if (!encode_without(answer, middle, error)) {
            return false;
        }
        bool fits = answer->conversation->prompt.ids.count <= room;
        fewest = fits ? fewest : middle + 1;
        most = fits ? middle : most;
    }
    answer->dropped_turns += fewest;
    return replace_chat(&answer->chat, messages_without(answer->chat, fewest, error)) &&
           encode_without(answer, 0, error);
}

/* Makes the prompt and the answer so far what the model sees. */
static bool fill_window(struct reply *answer, snug_error *error) {
    struct generator *generator = &answer->conversation->generator;
    const struct token_list *sampled = &answer->completion.ids;
    return generator_set_sequence(generator, token_list_span(&answer->conversation->prompt.ids), error) &&
           token_list_append(&generator->sequence, sampled->ids, sampled->count, error);
}

static bool begin(struct reply *answer, const char *message, snug_error *error) {
    struct conversation *conversation = answer->conversation;
    const struct token_list *prompt = &conversation->prompt.ids;
    int64_t context = generator_context(&conversation->generator);
    if (message && !messages_add(answer->chat, "user", message, error)) {
        return false;
    }
    int64_t turns = messages_turns(answer->chat);
    if (turns == 0) {
        return FAIL(error, SNUG_INVALID, "the conversation has no message to answer.");
    }
    if (!encode_without(answer, 0, error) || (prompt->count > context && turns > 1 && !drop_turns(answer, error))) {
        return false;
    }
    if (prompt->count > context) {
        return FAIL(error, SNUG_INVALID,
                    "the message does not fit: with the chat template and any system message it has %s tokens, and the "
                    "context has %s. Shorten it, or raise --context.",
                    format_count(prompt->count).text, format_count(context).text);
    }
    int64_t lost_bytes = encoder_lost_bytes(conversation->prompt.encoders.of[LANGUAGE_SOURCE]);
    report_lost_bytes(answer->completion.observer, max64(lost_bytes - conversation->lost_bytes, 0));
    conversation->lost_bytes = lost_bytes;
    bool ok = fill_window(answer, error);
    answer->completion.number = turns - 1;
    answer->prompt_tokens = prompt->count;
    answer->cached_tokens = conversation->generator.cached;
    return ok;
}

/* An answer that fills the context goes on, for as long as there are earlier turns to drop. Being stopped is no failure
 * here. */
static bool sample(struct reply *answer, snug_error *error) {
    while (generator_sample(&answer->conversation->generator, &answer->spec, &answer->completion, error)) {
        if (answer->completion.finish != FINISH_CONTEXT_FULL || messages_turns(answer->chat) == 1) {
            return true;
        }
        if (!drop_turns(answer, error) || !fill_window(answer, error)) {
            return false;
        }
    }
    return answer->completion.finish == FINISH_STOPPED;
}

/* Adds the answer to the chat as it was streamed, which is without its zero bytes. */
static bool add_answer(struct reply *answer, snug_error *error) {
    struct span text = buffer_span(&answer->completion.text);
    struct buffer content = {0};
    for (int64_t at = 0; at < text.length; at += (int64_t)strlen(text.text + at) + 1) {
        buffer_print(&content, "%s", text.text + at);
    }
    bool ok = buffer_check(&content, error) && messages_add(answer->chat, "assistant", buffer_text(&content), error);
    buffer_free(&content);
    return ok;
}

/* The result's text is an empty line, since the answer has been streamed and lacks only its line end. */
static bool report_answer(const struct reply *answer, snug_error *error) {
    const struct completion *completion = &answer->completion;
    static const char *const reasons[] = {[FINISH_END_TOKEN] = "stop",
                                          [FINISH_MAX_TOKENS] = "length",
                                          [FINISH_CONTEXT_FULL] = "length",
                                          [FINISH_STOPPED] = "interrupted"};
    // clang-format off
    json_t *json = json_pack("{ss% sI sI sI sI ss}",
                             "text", buffer_text(&completion->text), (size_t)completion->text.length,
                             "tokens", (json_int_t)completion->ids.count,
                             "prompt_tokens", (json_int_t)answer->prompt_tokens,
                             "cached_tokens", (json_int_t)answer->cached_tokens,
                             "dropped_turns", (json_int_t)answer->dropped_turns,
                             "finish_reason", reasons[completion->finish]);
    // clang-format on
    return report_with_json(completion->observer, SNUG_EVENT_RESULT, "", json, error);
}

/* These notes follow the answer, so that they do not break into its text. */
static void note_limits(const struct reply *answer, bool has_default_length) {
    const struct completion *completion = &answer->completion;
    struct label context = format_count(generator_context(&answer->conversation->generator));
    if (answer->dropped_turns > 0) {
        report(completion->observer, SNUG_EVENT_NOTE,
               "The context of %s tokens was full, so the model no longer sees the oldest %s. A larger --context keeps "
               "more.",
               context.text,
               answer->dropped_turns == 1 ? "turn"
                                          : format_label("%s turns", format_count(answer->dropped_turns).text).text);
    }
    if (completion->finish == FINISH_CONTEXT_FULL) {
        report(completion->observer, SNUG_EVENT_NOTE,
               "The answer was cut off, since it fills the --context of %s tokens.", context.text);
    } else if (completion->finish == FINISH_MAX_TOKENS && has_default_length) {
        report(completion->observer, SNUG_EVENT_NOTE,
               "The answer was cut off after %s tokens. Raise --max-tokens for longer ones.",
               format_count(completion->ids.count).text);
    }
}

/* Reports a whole or a stopped answer, and makes it a part of the conversation. */
static bool end(struct reply *answer, bool has_default_length, snug_error *error) {
    if (!completion_end(&answer->completion, error)) {
        return false;
    }
    bool is_kept = answer->completion.finish != FINISH_STOPPED || answer->completion.text.length > 0;
    answer->dropped_turns = is_kept ? answer->dropped_turns : 0;
    if ((is_kept && !add_answer(answer, error)) || !report_answer(answer, error)) {
        return false;
    }
    note_limits(answer, has_default_length);
    return !is_kept || replace_chat(&answer->conversation->chat, json_incref(answer->chat));
}

bool conversation_answer(struct conversation *conversation, const char *message, const struct generation_spec *spec,
                         const snug_observer *observer, snug_error *error) {
    struct reply answer = {.conversation = conversation,
                           .spec = *spec,
                           .chat = messages_without(conversation->chat, 0, error),
                           .completion = {.observer = observer, .is_joined = true}};
    /* By default, an answer that never ends does not push the whole conversation out of the context. */
    bool has_default_length = spec->max_tokens < 0;
    answer.spec.max_tokens =
        has_default_length ? divide_up(generator_context(&conversation->generator), 2) : spec->max_tokens;
    bool ok = answer.chat && begin(&answer, message, error) && sample(&answer, error) &&
              end(&answer, has_default_length, error) &&
              (answer.completion.finish != FINISH_STOPPED || FAIL(error, SNUG_STOPPED, "stopped."));
    completion_free(&answer.completion);
    json_decref(answer.chat);
    return ok;
}
