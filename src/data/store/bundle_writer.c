/* Sends a record to a tokenizing thread as bytes, makes its bundle there, and writes the bundle when it comes back. */
#include "data/store/bundle_writer.h"

#include "base/utf8.h"
#include "data/readers/spans.h"
#include "data/store/labels.h"

/* What precedes a record's labels and texts on their way to a thread. */
struct sent_header {
    struct record_place place;
    int64_t lengths[RECORD_TEXTS];
    int64_t label_count;
    bool is_conversation;
    bool is_verbatim;
    bool is_cut;
    bool keeps_excerpt;
};

/* Shares `room` between the texts of a pair, as the strategy longest_first of the tokenizers library does. */
static void cut_pair(int64_t *lengths, int64_t room) {
    const int shorter = lengths[0] > lengths[1];
    if (lengths[0] + lengths[1] > room) {
        lengths[shorter] = min64(lengths[shorter], room / 2);
        lengths[!shorter] = room - lengths[shorter];
    }
}

bool bundle_add_text(struct bundle_work *work, int index, struct span text, struct span second, snug_error *error) {
    const struct tokenizer *tokenizer = encoder_tokenizer(work->encoder);
    const struct id_span opening = token_list_span(&tokenizer->bos_ids);
    const struct id_span between = {tokenizer->between_ids.ids, second.length > 0 ? tokenizer->between_ids.count : 0};
    const struct id_span closing = source_eos_ids(tokenizer);
    const int64_t room = work->writer->context - opening.count - between.count - closing.count;
    struct token_list *sequence = &work->sequences[index];
    struct token_list *ids = &work->scratch;
    int64_t lengths[PIECE_TEXTS] = {0};
    sequence->count = ids->count = 0;
    bool ok = room > 0 || FAIL(error, SNUG_INVALID, "--context leaves no room beside the tokenizer's special tokens.");
    for (int i = 0; ok && i < 1 + (second.length > 0); i++) {
        ok = encode(work->encoder, i == 0 ? text : second, ids, error);
        lengths[i] = ids->count - lengths[0];
        work->outcome.lost_bytes += encoder_lost_bytes(work->encoder);
    }
    if (!ok || ids->count == 0) {
        return ok;
    }
    const int32_t *second_ids = ids->ids + lengths[0];
    work->bundle.is_cut |= ids->count > room;
    cut_pair(lengths, room);
    if (lengths[1] > 0 && tokenizer->first_type_ids >= 0) {
        work->bundle.second_text = (int32_t)(opening.count + lengths[0] + tokenizer->first_type_ids);
    }
    ok = token_list_append(sequence, opening.ids, opening.count, error) &&
         token_list_append(sequence, ids->ids, lengths[0], error) &&
         token_list_append(sequence, between.ids, between.count, error) &&
         token_list_append(sequence, second_ids, lengths[1], error) &&
         token_list_append(sequence, closing.ids, closing.count, error);
    work->bundle.sequences[index] = token_list_span(sequence);
    return ok;
}

static struct id_span excerpt_of(const struct document_piece *record, int32_t *bytes) {
    const struct span parts[] = {record->fields[0], span_of(record->fields[1].length > 0 ? " | " : ""),
                                 record->fields[1]};
    int64_t count = 0;
    for (int i = 0; i < COUNT_OF(parts); i++) {
        const int64_t room = MAX_EXCERPT_BYTES - count;
        const int64_t length = parts[i].length <= room ? parts[i].length : utf8_character_start(parts[i].text, room);
        for (int64_t at = 0; at < length; at++) {
            bytes[count++] = (unsigned char)parts[i].text[at];
        }
    }
    return (struct id_span){bytes, count};
}

static bool make_on_thread(void *context, int thread, struct encoder *tokenizing, struct span bytes,
                           struct chunk *chunk, snug_error *error) {
    struct record_encoder *encoder = context;
    struct bundle_work *work = &encoder->bundle_work[thread];
    struct sent_header header;
    int32_t labels[MAX_BUNDLE_LABELS];
    int32_t excerpt[MAX_EXCERPT_BYTES];
    struct span texts[RECORD_TEXTS];
    memcpy(&header, bytes.text, sizeof header);
    memcpy(labels, bytes.text + sizeof header, (size_t)header.label_count * sizeof *labels);
    bytes = span_from(bytes, (int64_t)sizeof header + header.label_count * (int64_t)sizeof *labels);
    for (int i = 0; i < RECORD_TEXTS; bytes = span_from(bytes, header.lengths[i++])) {
        texts[i] = span_between(bytes, 0, header.lengths[i]);
    }
    const struct document_piece record = {.fields = {texts[0], texts[1]},
                                          .is_conversation = header.is_conversation,
                                          .place = header.place,
                                          .negative = texts[THIRD_TEXT],
                                          .is_verbatim = header.is_verbatim};
    work->encoder = tokenizing;
    work->writer = &encoder->writers[thread];
    work->outcome = (struct record_outcome){0};
    work->bundle = (struct bundle){.labels = {labels, header.label_count}, .is_cut = header.is_cut};
    work->bundle.excerpt = header.keeps_excerpt ? excerpt_of(&record, excerpt) : (struct id_span){0};
    return encoder->setup.make_bundle(work, &record, error) &&
           (work->outcome.is_dropped || bundle_append(&chunk->ids, &work->bundle, error)) &&
           record_note_outcome(chunk, &work->outcome, &work->writer->fault, error);
}

bool bundle_send(struct record_encoder *encoder, enum subset subset, const struct document_piece *record,
                 int64_t text_limit, snug_error *error) {
    const struct span texts[RECORD_TEXTS] = {record->fields[0], record->fields[1], record->negative};
    struct buffer *bytes = &encoder->texts[0];
    struct token_list *labels = &encoder->labels;
    struct sent_header header = {
        .place = record->place, .is_conversation = record->is_conversation, .is_verbatim = record->is_verbatim};
    bool is_labelled = true;
    labels->count = 0;
    if (encoder->setup.labels && record->label.text &&
        !labels_encode(encoder->setup.labels, record, labels, &is_labelled, error)) {
        return false;
    }
    if (!is_labelled) {
        return record_drop(encoder, DROP_UNLABELLED);
    }
    header.label_count = labels->count;
    header.keeps_excerpt = record->label.text && subset == SUBSET_VALID;
    for (int i = 0; i < RECORD_TEXTS; i++) {
        header.is_cut |= texts[i].length > text_limit;
        header.lengths[i] =
            texts[i].length > text_limit ? utf8_character_start(texts[i].text, text_limit) : texts[i].length;
    }
    buffer_clear(bytes);
    buffer_append(bytes, &header, sizeof header);
    buffer_append(bytes, labels->ids, labels->count * (int64_t)sizeof *labels->ids);
    for (int i = 0; i < RECORD_TEXTS; i++) {
        buffer_append(bytes, texts[i].text, header.lengths[i]);
    }
    return buffer_check(bytes, error) &&
           encoder_pool_add_record(encoder->encoder_pool, (int)subset, make_on_thread, buffer_span(bytes), error);
}

bool bundle_store(struct record_encoder *encoder, const struct fragment *fragment, const int32_t *ids,
                  snug_error *error) {
    if (fragment->id_count == 0) {
        return true;
    }
    const struct bundle bundle = bundle_at(ids);
    const int64_t tokens = bundle_tokens(&bundle);
    int64_t longest = 0;
    for (int i = 0; i < MAX_BUNDLE_SEQUENCES; i++) {
        longest = max64(longest, min64(bundle.sequences[i].count, encoder->setup.context));
    }
    encoder->setup.counts->cut_records += bundle.is_cut;
    return record_encoder_index(encoder, fragment->subset, fragment->id_count - tokens, tokens, longest, error) &&
           record_encoder_write(encoder, fragment->subset, ids, fragment->id_count, error);
}

struct example bundle_unpack(int32_t *ids, struct pair_place place,
                             int32_t start_token) { // NOLINT(readability-non-const-parameter)
    (void)start_token;
    return (struct example){.sequence = {ids, place.source_tokens + place.target_tokens},
                            .targets = place.target_tokens};
}
