/* Chooses how a record is laid out, and deals with one that turns out broken or too long. */
#include "data/template/writer.h"

#include "base/memory.h"

void mark_example(struct token_list *ids, int64_t first, const struct text_range *ranges, int64_t count) {
    for (int64_t i = first; i < ids->count; i++) {
        ids->ids[i] <<= MARK_BITS;
    }
    for (const struct text_range *range = ranges; range < ranges + count; range++) {
        /* Nothing predicts the first token, so it is never in the loss. */
        for (int64_t i = max64(range->start, 1); i < range->end; i++) {
            ids->ids[first + i] |= MARK_SCORED;
        }
    }
    if (first < ids->count) {
        ids->ids[first] |= MARK_FIRST;
    }
}

int64_t count_scored(struct id_span marked) {
    int64_t count = 0;
    for (int64_t i = 0; i < marked.count; i++) {
        count += marked.ids[i] & MARK_SCORED;
    }
    return count;
}

bool examples_take(struct id_span *rest, struct token_list *example, snug_error *error) {
    bool shares = rest->ids[0] < 0;
    example->count = shares ? -rest->ids[0] : 0;
    for (int64_t i = 0; i < example->count; i++) {
        example->ids[i] &= ~MARK_SCORED;
    }
    int64_t end = 1;
    while (end < rest->count && rest->ids[end] >= 0 && !(rest->ids[end] & MARK_FIRST)) {
        end++;
    }
    bool ok = token_list_append(example, rest->ids + shares, end - shares, error);
    *rest = ids_from(*rest, end);
    return ok;
}

/* `error` has the fault of a broken record. The record is dropped if the user allows that, and else is an error. */
static bool drop_broken(struct example_writer *writer, struct record_place place, snug_error *error) {
    error_prepend(error, "%s: ", record_place_text(place).text);
    if (!writer->skips_broken) {
        error_append(error, "\nFix it, or drop such records with --bad-records skip.");
        return false;
    }
    writer->outcome = (struct record_outcome){.is_dropped = true, .reason = DROP_BROKEN};
    buffer_clear(&writer->fault);
    buffer_print(&writer->fault, "%s", error->message);
    return buffer_check(&writer->fault, error);
}

bool example_writer_add(struct example_writer *writer, struct encoder *encoder, const struct document_piece *record,
                        int64_t cut_answers, struct token_list *marked, snug_error *error) {
    int64_t first = marked->count;
    bool is_broken = false;
    writer->encoder = encoder;
    writer->marked = marked;
    writer->outcome = (struct record_outcome){.chats = {.cut = cut_answers > 0, .cut_answers = cut_answers}};
    bool ok = true;
    if (record->is_conversation) {
        ok = write_chat_examples(writer, record->fields[0], &is_broken, error);
    } else if (record->fields[0].length + record->fields[1].length > example_text_limit(writer->context)) {
        writer->outcome.chats.cut = true;
    } else if (layout_is_chat(writer->layout) && !record->is_verbatim) {
        conversation_of_pair(record->fields[0], &record->fields[1], &writer->text);
        ok = buffer_check(&writer->text, error) &&
             write_chat_examples(writer, buffer_span(&writer->text), &is_broken, error);
    } else {
        ok = write_plain_example(writer, record->fields[0], record->fields[1], error);
    }
    if (!ok) {
        marked->count = first;
        return is_broken && drop_broken(writer, record->place, error);
    }
    if (marked->count == first) {
        writer->outcome = (struct record_outcome){.is_dropped = true,
                                                  .reason = writer->outcome.chats.cut ? DROP_TOO_LONG : DROP_EMPTY};
    }
    return true;
}

void example_writer_free(struct example_writer *writer) {
    buffer_free(&writer->fault);
    buffer_free(&writer->text);
    token_list_free(&writer->prompt);
    chat_free(&writer->chat);
    jinja_output_free(&writer->whole);
    jinja_output_free(&writer->scratch[0]);
    jinja_output_free(&writer->scratch[1]);
    memory_free(writer->answers);
    memory_free(writer->ranges);
    *writer = (struct example_writer){0};
}

/* A record of the largest size is held as values and as three texts, and BPE takes up to 40 bytes for each byte of a
 * text past those that ENCODER_BYTES covers. */
int64_t example_writer_bytes(int64_t context) {
    return 8 * example_record_limit(context) + 40 * (example_text_limit(context) - ENCODER_TEXT_BYTES);
}
