/* Formats texts, pairs, chats and examples for snug peek. */
#include "app/peek/display.h"

#include "base/example.h"
#include "base/observer.h"
#include "base/utf8.h"
#include "data/readers/spans.h"
#include "data/records/conversation.h"

enum { SHOWN_BYTES = 400, SHOWN_JSON_BYTES = 64 * 1024, FLUSH_BYTES = 64 * 1024 };

struct display display_create(bool shows_all, const snug_observer *observer) {
    return (struct display){.observer = observer,
                            .text.limit = shows_all ? INT64_MAX : SHOWN_BYTES,
                            .json.limit = shows_all ? INT64_MAX : SHOWN_JSON_BYTES};
}

void display_free(struct display *display) {
    buffer_free(&display->text.output);
    buffer_free(&display->json.output);
    buffer_free(&display->scratch[0]);
    buffer_free(&display->scratch[1]);
}

bool display_flush(struct display *display, snug_error *error) {
    bool ok = buffer_check(&display->text.output, error) && buffer_check(&display->json.output, error) &&
              buffer_check(&display->scratch[0], error) && buffer_check(&display->scratch[1], error);
    if (ok) {
        report_event(display->observer, SNUG_EVENT_OUTPUT, buffer_text(&display->text.output),
                     buffer_text(&display->json.output));
    }
    buffer_clear(&display->text.output);
    buffer_clear(&display->json.output);
    return ok;
}

static void open_string(struct form *form, const char *label) {
    buffer_print(&form->output, "%s\"", label);
    form->room = form->limit;
}

static void append_within_limit(struct form *form, struct span text) {
    int64_t length = text.length <= form->room ? text.length : utf8_character_start(text.text, form->room);
    buffer_append_escaped(&form->output, text.text, length);
    form->is_cut |= length < text.length;
    form->room = length < text.length ? 0 : form->room - length;
}

static void close_line(struct form *form, const char *remark) {
    buffer_print(&form->output, "\"%s%s\n", form->is_cut ? "..." : "", remark);
    form->is_cut = false;
}

/* Appends JSON as it is, apart from the characters that a terminal would act on. */
static void append_json(struct buffer *output, struct span json) {
    for (int64_t at = 0, size = 0; at < json.length; at += size) {
        int32_t code = 0;
        size = utf8_decode(json.text + at, json.length - at, &code);
        if (code >= ' ' && code < 0x7F) {
            buffer_append(output, json.text + at, size);
        } else if (code >= 0x7F) {
            buffer_append_escaped(output, json.text + at, size);
        }
    }
}

/* Shows further keys, such as a message's tool calls, on a line of their own. `members` has a comma before each. */
static void show_members(struct display *display, struct span members) {
    struct form *text = &display->text;
    append_json(&display->json.output, members);
    if (members.length > 0 && !display->tokenizers) {
        int64_t end = members.length <= text->limit ? members.length : utf8_character_start(members.text, text->limit);
        buffer_print(&text->output, "%14s", "");
        append_json(&text->output, span_between(members, 1, end));
        buffer_print(&text->output, "%s\n", end < members.length ? "..." : "");
    }
}

static void show_message(struct display *display, const struct chat_message *message, bool is_first) {
    struct buffer *json = &display->json.output;
    bool is_untrained = message->role == CHAT_ROLE_ASSISTANT && !message->is_trained;
    if (!display->tokenizers) {
        struct label number = is_first ? format_label("%lld", (long long)display->number) : (struct label){{0}};
        open_string(&display->text,
                    format_label("%-3s %-9s ", number.text, span_excerpt(message->role_name, 20).text).text);
        append_within_limit(&display->text, message->text);
        close_line(&display->text, is_untrained ? "  (not trained)" : "");
    }
    buffer_print(json, "%s{\"role\":\"", is_first ? CONVERSATION_START : ",");
    append_json(json, message->role_name);
    buffer_print(json, "\"%s", message->content.length > 0 ? ",\"content\":" : "");
    if (span_has_prefix(message->content, "\"")) {
        open_string(&display->json, "");
        append_within_limit(&display->json, message->text);
        buffer_print(json, "\"");
    } else {
        append_json(json, message->content);
    }
    show_members(display, message->others);
    buffer_print(json, "%s}", is_untrained ? "," UNTRAINED_MARK : "");
}

static void show_conversation(struct display *display, struct span rest) {
    bool is_first = true;
    for (struct chat_message message; conversation_take(&rest, &message, &display->scratch[0]); is_first = false) {
        show_message(display, &message, is_first);
    }
    buffer_print(&display->json.output, "]");
    show_members(display, rest);
}

static void open_text(struct display *display, const char *label, const char *key) {
    if (!display->tokenizers) {
        open_string(&display->text, label);
    }
    open_string(&display->json, key);
    display->is_in_text = true;
}

static bool append_text(struct display *display, struct span text, snug_error *error) {
    for (int64_t at = 0, end = 0; at < text.length; at = end) {
        end = at + FLUSH_BYTES < text.length ? utf8_character_start(text.text, at + FLUSH_BYTES) : text.length;
        if (!display->tokenizers) {
            append_within_limit(&display->text, span_between(text, at, end));
        }
        append_within_limit(&display->json, span_between(text, at, end));
        if (display->json.output.length >= FLUSH_BYTES && !display_flush(display, error)) {
            return false;
        }
    }
    return true;
}

static void close_text(struct display *display) {
    if (!display->tokenizers) {
        close_line(&display->text, "");
    }
    buffer_print(&display->json.output, "\"");
    display->is_in_text = false;
}

static bool show_field(struct display *display, const char *label, const char *key, struct span text,
                       snug_error *error) {
    close_text(display);
    open_text(display, label, format_label(",\"%s\":", key).text);
    return append_text(display, text, error);
}

bool display_piece(struct display *display, const struct document_piece *piece, snug_error *error) {
    const bool is_preference = piece->negative.text && !display->has_pairs;
    if (piece->is_conversation) {
        show_conversation(display, piece->fields[0]);
        if (is_preference) {
            buffer_print(&display->text.output, display->tokenizers ? "" : "    rejected:\n");
            buffer_print(&display->json.output, ",\"rejected\":");
            show_conversation(display, piece->negative);
            buffer_print(&display->json.output, "}");
        }
        return true;
    }
    if (!display->is_in_text) {
        open_text(display, format_label("%-3lld ", (long long)display->number).text,
                  is_preference        ? "{\"prompt\":"
                  : display->has_pairs ? "{\"source\":"
                                       : "{\"text\":");
    }
    return append_text(display, piece->fields[0], error) &&
           (!(display->has_pairs || is_preference) ||
            show_field(display, " -> ", is_preference ? "chosen" : "target", piece->fields[1], error)) &&
           (!piece->negative.text ||
            show_field(display, "not ", is_preference ? "rejected" : "negative", piece->negative, error)) &&
           (!piece->label.text || show_field(display, " is ", "label", piece->label, error));
}

/* Leaves out the middle of a long text, since the end of a prompt and of an answer matter as much as their start. */
static void append_ends(struct form *form, struct span text) {
    if (text.length > form->limit) {
        buffer_append_escaped(&form->output, text.text, utf8_character_start(text.text, form->limit / 2));
        buffer_print(&form->output, "\"...\"");
        text = span_from(text, utf8_character_start(text.text, text.length - form->limit / 2));
    }
    buffer_append_escaped(&form->output, text.text, text.length);
}

/* Shows an example as the model reads it, with a line for each run of tokens that are in the loss or outside it. */
static void show_runs(struct display *display, struct id_span example) {
    struct buffer *bytes = &display->scratch[0];
    struct buffer *text = &display->scratch[1];
    bool is_joined = true;
    for (int64_t at = 0, start = 0; at < example.count; start = at) {
        int32_t is_scored = example.ids[start] & MARK_SCORED;
        const struct tokenizer *tokenizer =
            tokenizer_for(display->tokenizers, is_scored ? LANGUAGE_TARGET : LANGUAGE_SOURCE);
        struct label number = start == 0 ? format_label("%lld", (long long)display->number) : (struct label){{0}};
        is_joined |= display->has_encoder;
        buffer_clear(bytes);
        buffer_clear(text);
        for (; at < example.count && (example.ids[at] & MARK_SCORED) == is_scored; at++) {
            tokenizer_decode(tokenizer, example.ids[at] >> MARK_BITS, &is_joined, bytes);
        }
        utf8_move_complete(text, bytes, true);
        open_string(&display->text, format_label("%-3s %-8s", number.text, is_scored ? "trained" : "given").text);
        append_ends(&display->text, buffer_span(text));
        close_line(&display->text, "");
    }
}

bool display_end(struct display *display, struct id_span example, bool continues, snug_error *error) {
    struct buffer *json = &display->json.output;
    if (display->is_in_text) {
        close_text(display);
    }
    for (int is_mask = 0; display->tokenizers && is_mask < 2; is_mask++) {
        buffer_print(json, is_mask ? ",\"mask\":[" : ",\"ids\":[");
        for (int64_t i = 0; i < example.count; i++) {
            buffer_print(json, "%s%d", i > 0 ? "," : "",
                         is_mask ? example.ids[i] & MARK_SCORED : example.ids[i] >> MARK_BITS);
        }
        buffer_print(json, "]");
    }
    if (display->tokenizers) {
        show_runs(display, example);
    }
    buffer_print(json, "%s%s}\n", continues ? ",\"continues\":true" : "", display->json.is_cut ? ",\"cut\":true" : "");
    display->json.is_cut = false;
    return json->length < FLUSH_BYTES || display_flush(display, error);
}
