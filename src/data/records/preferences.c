/* Reads a record of preference data: a prompt with a chosen and a rejected answer, in the layouts of TRL,
 * LLaMA-Factory and OpenAI. Three texts stay texts, so that a model without a chat template can learn from them. Any
 * other record becomes two chats. */
#include "base/utf8.h"
#include "data/readers/formats.h"
#include "data/records/chat_exchange.h"
#include "data/records/json_unpack.h"

/* TRL's implicit prompt is the start that both texts share. A space at its end goes with the answers. */
static void split_off_prompt(struct document_piece *piece) {
    const struct span chosen = piece->fields[1];
    int64_t length = span_common_length(chosen, piece->negative);
    length = length < chosen.length ? utf8_character_start(chosen.text, length) : length;
    length -= length > 0 && chosen.text[length - 1] == ' ';
    piece->fields[0] = span_between(chosen, 0, length);
    piece->fields[1] = span_from(chosen, length);
    piece->negative = span_from(piece->negative, length);
    piece->is_verbatim = true;
}

static bool has_prompt_field(const struct chat_reader *chats) {
    return chats->values[CHAT_PROMPT].kind || chats->values[CHAT_INSTRUCTION].kind ||
           chats->values[CHAT_QUESTION].kind || chats->values[CHAT_QUERY].kind;
}

static bool add_texts(struct reader *reader, const struct exchange *chosen, const struct json_found *rejected,
                      snug_error *error) {
    struct buffer *texts = reader->texts;
    struct document_piece piece = {
        .fields = {json_found_text(&chosen->prompt, &texts[0]), json_found_text(&chosen->completion, &texts[1])},
        .ends_document = true,
        .negative = json_found_text(rejected, &texts[THIRD_TEXT])};
    if (texts[0].failed || texts[1].failed || texts[THIRD_TEXT].failed || reader->chats.unpacked[0].failed) {
        return FAIL_NO_MEMORY(error);
    }
    if (reader_sees_damage(reader, piece.fields[0]) || reader_sees_damage(reader, piece.fields[1]) ||
        reader_sees_damage(reader, piece.negative)) {
        return reader_skip_damaged(reader, error);
    }
    if (span_is_blank(piece.fields[0])) {
        split_off_prompt(&piece);
    }
    if (span_is_blank(piece.fields[0]) && !has_prompt_field(&reader->chats)) {
        return FAIL(error, SNUG_INVALID,
                    "%s has a record with no prompt, and its two answers do not start alike. Name the prompts' field "
                    "'prompt'.",
                    reader->window->name);
    }
    return reader_add_piece(reader, &piece, error);
}

static bool add_chats(struct reader *reader, struct exchange chosen, const struct json_found *rejected,
                      snug_error *error) {
    struct chat_reader *chats = &reader->chats;
    struct buffer *first = &reader->texts[0];
    bool is_kept = false;
    bool ok = chats_write(reader, chosen, &is_kept, error);
    if (!ok || !is_kept) {
        return ok;
    }
    buffer_clear(first);
    buffer_append(first, chats->writer.json.text.data, chats->writer.json.text.length);
    chat_writer_begin(&chats->writer);
    return buffer_check(first, error) &&
           chats_write(reader, exchange_of_preference(chats, rejected), &is_kept, error) &&
           (!is_kept || reader_add_piece(reader,
                                         &(struct document_piece){.fields = {buffer_span(first)},
                                                                  .ends_document = true,
                                                                  .is_conversation = true,
                                                                  .negative = buffer_span(&chats->writer.json.text)},
                                         error));
}

bool preferences_add_record(struct reader *reader, snug_error *error) {
    struct chat_reader *chats = &reader->chats;
    const struct json_found *chosen = chats_value_among(chats, CHAT_CHOSEN, CHAT_PREFERRED_OUTPUT);
    const struct json_found *rejected = chats_value_among(chats, CHAT_REJECTED, CHAT_NON_PREFERRED_OUTPUT);
    if (json_found_is_empty(chosen) || json_found_is_empty(rejected)) {
        reader->counts->dropped[DROP_EMPTY]++;
        return true;
    }
    const struct exchange exchange = exchange_of_preference(chats, chosen);
    const bool are_texts =
        exchange.prompt.kind != JSON_KIND_CONTAINER && exchange.completion.kind != JSON_KIND_CONTAINER &&
        rejected->kind != JSON_KIND_CONTAINER && !chats->writer.state.fault &&
        (json_found_is_empty(&exchange.prompt) || !chats_have_any(chats, CHAT_SYSTEM, CHAT_TEMPLATE_KWARGS));
    return are_texts ? add_texts(reader, &exchange, rejected, error) : add_chats(reader, exchange, rejected, error);
}
