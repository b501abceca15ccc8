/* Sends records to the tokenizing threads, and counts and writes what comes back. */
#include "data/store/record_encoder.h"

#include "base/observer.h"
#include "data/readers/spans.h"
#include "data/store/pairs.h"

enum { MAX_SHOWN_FAULTS = 10 };

/* What a record's texts are preceded by on their way to a thread. */
struct record_header {
    struct record_place place;
    int64_t first_length; /* of the record's first text, which the second follows */
    int64_t cut_answers;  /* that the conversation has lost, since it was too large */
    bool is_conversation;
};

/* What a thread reports of a record that was not simply kept. The text of a broken record's fault follows it. */
struct record_note {
    struct record_outcome outcome;
    int64_t fault_length;
};

bool record_drop(struct record_encoder *encoder, enum drop_reason reason) {
    encoder->tally.documents--;
    encoder->tally.dropped[reason]++;
    return true;
}

bool record_note_outcome(struct chunk *chunk, const struct record_outcome *outcome, const struct buffer *fault,
                         snug_error *error) {
    chunk->lost_bytes += outcome->lost_bytes;
    if (outcome->is_dropped || !chat_counts_are_zero(&outcome->chats)) {
        bool is_broken = outcome->is_dropped && outcome->reason == DROP_BROKEN;
        const struct record_note note = {*outcome, is_broken ? fault->length : 0};
        buffer_append(&chunk->notes, &note, sizeof note);
        buffer_append(&chunk->notes, buffer_text(fault), note.fault_length);
    }
    return buffer_check(&chunk->notes, error);
}

static bool lay_out_on_thread(void *context, int thread, struct encoder *tokenizing, struct span bytes,
                              struct chunk *chunk, snug_error *error) {
    struct example_writer *writer = &((struct record_encoder *)context)->writers[thread];
    struct record_header header;
    memcpy(&header, bytes.text, sizeof header);
    struct span texts = span_from(bytes, sizeof header);
    const struct document_piece record = {
        .fields = {span_between(texts, 0, header.first_length), span_from(texts, header.first_length)},
        .is_conversation = header.is_conversation,
        .place = header.place};
    return example_writer_add(writer, tokenizing, &record, header.cut_answers, &chunk->ids, error) &&
           record_note_outcome(chunk, &writer->outcome, &writer->fault, error);
}

bool record_encoder_lay_out(struct record_encoder *encoder, enum subset subset, const struct document_piece *record,
                            snug_error *error) {
    struct buffer *bytes = &encoder->texts[0];
    struct span first = record->fields[0];
    int64_t limit = example_record_limit(encoder->setup.context);
    int64_t cut_answers = 0;
    if (record->is_conversation && first.length > limit) {
        cut_answers = conversation_cut(first, limit, &encoder->texts[1]);
        first = buffer_span(&encoder->texts[1]);
    }
    if (first.length + record->fields[1].length > limit) {
        return record_drop(encoder, DROP_TOO_LONG);
    }
    const struct record_header header = {record->place, first.length, cut_answers, record->is_conversation};
    buffer_clear(bytes);
    buffer_append(bytes, &header, sizeof header);
    buffer_append(bytes, first.text, first.length);
    buffer_append(bytes, record->fields[1].text, record->fields[1].length);
    return buffer_check(&encoder->texts[1], error) && buffer_check(bytes, error) &&
           encoder_pool_add_record(encoder->encoder_pool, (int)subset, lay_out_on_thread, buffer_span(bytes), error);
}

static void count_notes(const struct record_encoding *setup, struct span notes) {
    struct counts *counts = setup->counts;
    for (struct record_note note; notes.length > 0; notes = span_from(notes, note.fault_length)) {
        memcpy(&note, notes.text, sizeof note);
        notes = span_from(notes, sizeof note);
        chat_counts_add(&counts->chats, &note.outcome.chats);
        counts->dropped[note.outcome.reason] += note.outcome.is_dropped;
        if (note.fault_length > 0 && counts->dropped[DROP_BROKEN] <= MAX_SHOWN_FAULTS) {
            report(setup->observer, SNUG_EVENT_WARNING, "skipped %.*s", (int)note.fault_length, notes.text);
        }
    }
}

static bool write_chunk(void *context, const struct chunk *chunk, snug_error *error) {
    struct record_encoder *encoder = context;
    const struct record_encoding *setup = &encoder->setup;
    const int32_t *ids = chunk->ids.ids ? chunk->ids.ids : &(int32_t){0};
    for (int64_t i = 0; i < chunk->fragment_count; i++) {
        if (!setup->append(encoder, &chunk->fragments[i], ids, error)) {
            return false;
        }
        ids += chunk->fragments[i].id_count;
    }
    setup->counts->lost_bytes += chunk->lost_bytes;
    count_notes(setup, buffer_span(&chunk->notes));
    return !setup->end_chunk || setup->end_chunk(setup->destination, error);
}

bool record_encoder_open(struct record_encoder *encoder, const struct record_encoding *setup, snug_error *error) {
    *encoder = (struct record_encoder){.setup = *setup};
    for (int i = 0; i < MAX_ENCODING_THREADS; i++) {
        encoder->writers[i] = (struct example_writer){
            .layout = setup->layout, .context = setup->context, .skips_broken = setup->skips_broken};
    }
    encoder->encoder_pool =
        encoder_pool_create(&setup->tokenizers->target, tokenizer_for(setup->tokenizers, LANGUAGE_SOURCE),
                            setup->threads, setup->skipped_chunks, write_chunk, encoder, error);
    return encoder->encoder_pool != NULL;
}

bool record_encoder_flush(struct record_encoder *encoder, snug_error *error) {
    return encoder_pool_finish(encoder->encoder_pool, error);
}

void record_encoder_close(struct record_encoder *encoder) {
    encoder_pool_free(encoder->encoder_pool);
    for (int i = 0; i < MAX_ENCODING_THREADS; i++) {
        example_writer_free(&encoder->writers[i]);
        token_list_free(&encoder->bundle_work[i].scratch);
        for (int j = 0; j < MAX_BUNDLE_SEQUENCES; j++) {
            token_list_free(&encoder->bundle_work[i].sequences[j]);
        }
    }
    token_list_free(&encoder->labels);
    token_list_free(&encoder->example);
    buffer_free(&encoder->texts[0]);
    buffer_free(&encoder->texts[1]);
    encoder->encoder_pool = NULL;
}

bool record_encoder_write(struct record_encoder *encoder, int stream, const int32_t *ids, int64_t count,
                          snug_error *error) {
    return encoder->setup.write(encoder->setup.destination, stream, ids, count, error);
}

bool record_encoder_index(struct record_encoder *encoder, int subset, int64_t given, int64_t targets, int64_t length,
                          snug_error *error) {
    struct counts *counts = encoder->setup.counts;
    int64_t first = counts->tokens[SUBSET_TRAIN];
    const int32_t entry[ENTRY_NUMBERS] = {
        [ENTRY_FIRST_LOW] = (int32_t)(first & INT32_MAX),
        [ENTRY_FIRST_HIGH] = (int32_t)(first >> ENTRY_LOW_BITS),
        [ENTRY_SOURCE_TOKENS] = (int32_t)given,
        [ENTRY_TARGET_TOKENS] = (int32_t)targets,
    };
    counts->pairs[subset]++;
    counts->tokens[subset] += given + targets;
    counts->target_tokens[subset] += targets;
    if (subset == SUBSET_VALID) {
        return true;
    }
    counts->current_length = length;
    counts_end_document(counts);
    return record_encoder_write(encoder, STREAM_INDEX, entry, ENTRY_NUMBERS, error);
}
