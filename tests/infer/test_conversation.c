/* A conversation on a snug_model. The expected answers are plain continuations of the text that the template should
 * give, which share no KV cache. */
#include "app/spec/decoding.h"
#include "infer/conversation.h"
#include "support/chat_model.h"

enum { ANSWER_TOKENS = 6 };

struct heard {
    struct buffer streamed;
    json_t *result;
    struct path notes;
    int stop_after; /* pieces of text; 0 for never, and negative for at once */
    int pieces;
};

static void hear(void *context, const snug_event *event) {
    struct heard *heard = context;
    if (event->kind == SNUG_EVENT_TEXT) {
        buffer_print(&heard->streamed, "%s", event->text);
        heard->pieces++;
    } else if (event->kind == SNUG_EVENT_RESULT) {
        heard->result = scratch_json(json_loads(event->json, JSON_ALLOW_NUL, NULL));
    } else {
        heard->notes = path_format("%s%s\n", heard->notes.text, event->text);
    }
}

static bool has_heard_enough(void *context) {
    const struct heard *heard = context;
    return heard->stop_after != 0 && heard->pieces >= heard->stop_after;
}

/* The penalty keeps the answers from being one letter over and over. */
static snug_options *options_with(const char *command, const char *key, const char *value) {
    const char *const settings[][2] = {{"model", "run/model"}, {"temperature", "0"},          {"threads", "1"},
                                       {"max-tokens", "6"},    {"repetition-penalty", "1.2"}, {key, value}};
    snug_options *options = snug_options_create(command, &failure);
    for (int i = 0; i < COUNT_OF(settings); i++) {
        assert_ok(!settings[i][0] || snug_options_set(options, settings[i][0], settings[i][1], &failure) == SNUG_OK);
    }
    return options;
}

struct session {
    snug_options *options;
    snug_model *model;
};

static struct session start(const char *key, const char *value) {
    struct session session = {options_with("chat", key, value)};
    assert_ok((session.model = snug_model_load(session.options, NULL, &failure)) != NULL);
    return session;
}

static void finish(struct session session) {
    snug_model_free(session.model);
    snug_options_free(session.options);
}

struct reply {
    snug_status status;
    struct path text;
    struct path notes;
    const json_t *result;
};

static struct reply reply_of(snug_status status, struct heard *heard) {
    struct reply reply = {status, path_format("%s", buffer_text(&heard->streamed)), heard->notes, heard->result};
    buffer_free(&heard->streamed);
    return reply;
}

static struct reply say_and_stop(struct session session, const char *message, int stop_after) {
    struct heard heard = {.stop_after = stop_after};
    const snug_observer observer = {hear, has_heard_enough, &heard};
    return reply_of(snug_model_chat(session.model, session.options, message, &observer, &failure), &heard);
}

static struct reply say(struct session session, const char *message) {
    struct reply reply = say_and_stop(session, message, 0);
    assert_ok(reply.status == SNUG_OK);
    return reply;
}

static struct path continuation_of(const char *text) {
    struct heard heard = {0};
    snug_options *options = options_with("generate", "prompt", text);
    assert_ok(snug_generate(options, &(snug_observer){hear, NULL, &heard}, &failure) == SNUG_OK);
    snug_options_free(options);
    return reply_of(SNUG_OK, &heard).text;
}

static const json_t *messages_of(struct session session) {
    const char *text = snug_model_conversation(session.model, &failure);
    assert_ok(text != NULL);
    return json_object_get(scratch_json(json_loads(text, 0, NULL)), "messages");
}

static const char *content_at(struct session session, size_t index) {
    return json_text_or(json_array_get(messages_of(session), index), "content", "absent");
}

static const char *const questions[] = {"one", "and the second?", "three", "four and\nfive"};

TEST(each_answer_is_the_continuation_of_the_whole_history_and_earlier_tokens_stay_in_the_cache) {
    make_chat_model();
    struct session session = start("system", "Be brief.");
    struct path history = path_format("system:Be brief." END_TEXT);
    double known_tokens = 0;
    for (int i = 0; i < COUNT_OF(questions); i++) {
        history = path_format("%suser:%s" END_TEXT "assistant:", history.text, questions[i]);
        struct reply reply = say(session, questions[i]);
        assert_string_equal(reply.text.text, continuation_of(history.text).text);
        assert_int_equal(strlen(reply.text.text), ANSWER_TOKENS);
        assert_near(number_at(reply.result, "cached_tokens"), known_tokens, 0);
        /* The answer's last token was sampled, and has not run. */
        known_tokens = number_at(reply.result, "prompt_tokens") + ANSWER_TOKENS - 1;
        history = path_format("%s%s" END_TEXT, history.text, reply.text.text);
    }
    assert_int_equal(json_array_size(messages_of(session)), 2 * COUNT_OF(questions));
    finish(session);
}

TEST(a_template_that_rewrites_earlier_turns_is_followed) {
    make_chat_model();
    write_text("forgetful.jinja", TEMPLATE_WITH("('' if m.role == 'assistant' and not loop.last else m.content)"));
    struct session session = start("chat-template", "forgetful.jinja");
    struct path history = {""};
    double known_tokens = 0;
    for (int i = 0; i < COUNT_OF(questions); i++) {
        history = path_format("%suser:%s" END_TEXT "assistant:", history.text, questions[i]);
        struct reply reply = say(session, questions[i]);
        assert_string_equal(reply.text.text, continuation_of(history.text).text);
        assert_near(number_at(reply.result, "cached_tokens"), known_tokens, 0);
        known_tokens = number_at(reply.result, "prompt_tokens");
        history = path_format("%s" END_TEXT, history.text);
    }
    finish(session);
}

/* The logits show a stale row of the cache that the sampled text may hide. */
TEST(only_new_tokens_are_run_and_they_give_the_logits_of_a_fresh_run) {
    make_chat_model();
    snug_options *options = options_with("chat", "max-tokens", "1");
    snug_options resolved = *options;
    struct loaded_model model;
    struct conversation conversation;
    assert_ok(load_by_options(&model, &resolved, NULL, NULL, &failure) &&
              conversation_open(&conversation, &model, &failure));
    const struct generation_spec spec = resolve_generation(&resolved);
    assert_ok(conversation_answer(&conversation, questions[1], &spec, NULL, &failure));
    struct path first_turn = path_format("%s", conversation_json(&conversation, &failure));
    assert_ok(conversation_answer(&conversation, "a turn to take back", &spec, NULL, &failure));
    assert_ok(conversation_replace(&conversation, first_turn.text, &failure) &&
              conversation_answer(&conversation, "a two", &spec, NULL, &failure));
    assert_int_equal(model.engine.executor.group_rows[0][ROWS_TOKENS], strlen("wo") + 1 + strlen("assistant:"));
    float reused[CHAT_TOKENS];
    memcpy(reused, conversation.generator.logits, sizeof reused);
    conversation_close(&conversation);
    assert_ok(conversation_open(&conversation, &model, &failure) &&
              conversation_replace(&conversation, first_turn.text, &failure) &&
              conversation_answer(&conversation, "a two", &spec, NULL, &failure));
    for (int id = 0; id < CHAT_TOKENS; id++) {
        assert_near(reused[id], conversation.generator.logits[id], 1e-3);
    }
    conversation_close(&conversation);
    loaded_model_close(&model);
    snug_options_free(options);
}

/* A turn of one letter has 7 tokens for the question, and 17 for the answer. The system message has 9. */
TEST(a_full_context_drops_the_oldest_turns_and_keeps_the_system_message) {
    make_chat_model();
    struct session session = start("context", "100");
    assert_ok(snug_model_set_conversation(session.model, "{\"messages\":[{\"role\":\"system\",\"content\":\"S\"}]}",
                                          &failure) == SNUG_OK);
    assert_string_equal(say(session, "a").notes.text, "");
    assert_string_equal(say(session, "b").notes.text, "");
    struct path kept =
        path_format("system:S" END_TEXT "user:c" END_TEXT "assistant:%s" END_TEXT, say(session, "c").text.text);
    struct reply reply = say(session, "d and more"); /* 9 + 3 * 24 + 26 tokens, of which at most 75 may stay */
    assert_near(number_at(reply.result, "dropped_turns"), 2, 0);
    assert_contains(reply.notes.text, "no longer sees the oldest 2 turns");
    assert_string_equal(reply.text.text,
                        continuation_of(path_format("%suser:d and more" END_TEXT "assistant:", kept.text).text).text);
    assert_int_equal(json_array_size(messages_of(session)), 5);
    assert_string_equal(content_at(session, 0), "S");
    assert_string_equal(content_at(session, 1), "c");
    finish(session);
}

TEST(an_answer_that_fills_the_context_goes_on_while_there_is_a_turn_to_drop) {
    make_chat_model();
    struct session session = start("context", "44");
    say(session, "a");
    struct reply reply = say(session, "b"); /* The prompt has 41 tokens. */
    assert_near(number_at(reply.result, "prompt_tokens"), 41, 0);
    assert_near(number_at(reply.result, "dropped_turns"), 1, 0);
    assert_near(number_at(reply.result, "tokens"), ANSWER_TOKENS, 0);
    assert_ok(snug_options_set(session.options, "max-tokens", "auto", &failure) == SNUG_OK);
    reply = say(session, "c");
    assert_contains(reply.notes.text, "cut off after 22 tokens");
    assert_ok(snug_options_set(session.options, "max-tokens", "100", &failure) == SNUG_OK);
    reply = say(session, "d");
    assert_near(number_at(reply.result, "tokens"), 44 - 17 + 1, 0);
    assert_true(json_text_is(reply.result, "finish_reason", "length"));
    assert_contains(reply.notes.text, "fills the --context of 44 tokens");
    finish(session);
}

TEST(a_stopped_answer_is_kept_as_far_as_it_came_and_a_refused_message_changes_nothing) {
    make_chat_model();
    struct session session = start("context", "80");
    assert_int_equal(say_and_stop(session, "unanswered", -1).status, SNUG_STOPPED);
    struct reply stopped = say_and_stop(session, "one", 2);
    assert_int_equal(stopped.status, SNUG_STOPPED);
    assert_true(json_text_is(stopped.result, "finish_reason", "interrupted"));
    assert_int_equal(strlen(stopped.text.text), 2);
    assert_refused(say_and_stop(session, make_prose(1, 200, 9), 0).status == SNUG_OK, SNUG_INVALID, "raise --context");
    assert_refused(say_and_stop(session, "caf\xe9", 0).status == SNUG_OK, SNUG_INVALID, "not valid UTF-8");
    assert_int_equal(json_array_size(messages_of(session)), 2);
    struct path history =
        path_format("user:one" END_TEXT "assistant:%s" END_TEXT "user:two" END_TEXT "assistant:", stopped.text.text);
    assert_string_equal(say(session, "two").text.text, continuation_of(history.text).text);
    finish(session);
}

TEST(a_program_may_set_the_conversation_and_have_it_answered_as_it_stands) {
    make_chat_model();
    struct session session = start("system", "overridden");
    assert_refused(say_and_stop(session, NULL, 0).status == SNUG_OK, SNUG_INVALID, "no message to answer");
    static const char *const bad[][2] = {
        {"[]", "JSON object"}, {"{}", "no list of messages"}, {"{\"messages\":[{}]}", "message 1 of"}};
    for (int i = 0; i < COUNT_OF(bad); i++) {
        assert_refused(snug_model_set_conversation(session.model, bad[i][0], &failure) == SNUG_OK, SNUG_INVALID,
                       bad[i][1]);
    }
    const char *given =
        "{\"messages\":[{\"role\":\"system\",\"content\":\"S\"},{\"role\":\"user\",\"content\":\"U\"}]}";
    assert_ok(snug_model_set_conversation(session.model, given, &failure) == SNUG_OK);
    assert_string_equal(snug_model_conversation(session.model, &failure), given);
    struct reply reply = say(session, NULL);
    assert_near(number_at(reply.result, "prompt_tokens"), strlen("system:S.user:U.assistant:"), 0);
    assert_string_equal(content_at(session, 2),
                        continuation_of("system:S" END_TEXT "user:U" END_TEXT "assistant:").text);
    finish(session);
    snug_options *options = options_with("generate", NULL, NULL);
    snug_model *model = snug_model_load(options, NULL, &failure);
    assert_refused(snug_model_conversation(model, &failure), SNUG_INVALID, "Load it with options for chat");
    assert_ok(snug_options_set(options, "system", "S", &failure) == SNUG_OK);
    assert_refused(snug_model_generate(model, options, NULL, &failure) == SNUG_OK, SNUG_INVALID, "again with --chat");
    finish((struct session){options, model});
}
