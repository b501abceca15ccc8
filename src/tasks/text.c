/* The task of language modelling, for pretraining or for fine-tuning on plain text. All documents form one stream of
 * tokens, which is cut into windows of the context. Every token is in the loss. */
#include "tasks/text.h"

#include "data/store/loader.h"
#include "data/template/enclosure.h"

enum { MIN_DEFAULT_SEQUENCES = 4 };

/* A document that has no text at all gets no end token either. */
bool text_encode(struct record_encoder *encoder, enum subset subset, const struct document_piece *piece,
                 snug_error *error) {
    bool has_text = encoder->document_has_text || piece->fields[0].length > 0;
    encoder->document_has_text = has_text && !piece->ends_document;
    return !has_text ||
           encoder_pool_add(encoder->encoder_pool, (int)subset, piece->fields[0], piece->ends_document, error);
}

/* Puts the tokenizer's own tokens, such as BOS and EOS, around each document that lacks them. */
bool text_append(struct record_encoder *encoder, const struct fragment *fragment, const int32_t *ids,
                 snug_error *error) {
    const struct tokenizer *tokenizer = &encoder->setup.tokenizers->target;
    const struct id_span text = {ids, fragment->id_count};
    const struct id_span opening = missing_start(token_list_span(&tokenizer->bos_ids), text);
    const struct id_span closing = missing_end(token_list_span(&tokenizer->eos_ids), text);
    struct counts *counts = encoder->setup.counts;
    int64_t opening_count = fragment->opens ? opening.count : 0;
    int64_t closing_count = fragment->closes ? closing.count : 0;
    counts->tokens[fragment->subset] += opening_count + fragment->id_count + closing_count;
    counts->current_length += fragment->id_count;
    if (fragment->ends_document) {
        counts_end_document(counts);
    }
    return record_encoder_write(encoder, fragment->subset, opening.ids, opening_count, error) &&
           record_encoder_write(encoder, fragment->subset, ids, fragment->id_count, error) &&
           record_encoder_write(encoder, fragment->subset, closing.ids, closing_count, error);
}

/* Muon's optimizer step costs about as much as the forward and backward pass over hidden_size tokens, so a wide model
 * gets a larger batch. With LoRA the step costs next to nothing. */
void text_plan_batch(struct batch_size *batch, const struct model_config *model, bool is_pretrained,
                     struct plan_request *request) {
    (void)is_pretrained;
    int64_t context = request->context;
    if (!batch->tokens && !batch->examples) {
        bool has_costly_step = request->optimizer.kind == OPTIMIZER_MUON && model->lora.rank == 0;
        int64_t tokens = has_costly_step ? batch_tokens_for_width(model) : DEFAULT_BATCH_TOKENS;
        batch->tokens = max64(tokens / context, MIN_DEFAULT_SEQUENCES) * context;
    }
    request->sequences = batch->examples ? batch->examples : batch->tokens / context;
    request->tokens = request->sequences * context;
    request->host_bytes += scorer_bytes(context);
    request->host_bytes_per_sequence = loader_bytes_per_example(context, SIZE_OF_WINDOW);
}

struct path text_describe(const struct store *store, const struct model_config *model, int64_t valid_targets) {
    (void)model;
    return path_format("%s tokens to train on and %s to validate on, from a vocabulary of %s",
                       format_count(store->tokens[SUBSET_TRAIN]).text,
                       format_count(valid_targets ? store->tokens[SUBSET_VALID] : 0).text,
                       format_count(store->vocabulary).text);
}

bool text_score_validation(struct scorer *scorer, struct validation_stream *stream, int64_t targets,
                           snug_error *error) {
    for (int64_t first = 0; first <= targets; first += VALIDATION_PIECE) {
        if (!validation_stream_read(stream, first, error)) {
            return false;
        }
        scorer_add_text(scorer, stream->ids, min64(VALIDATION_PIECE, targets + 1 - first));
    }
    return true;
}

const struct task text_task = {
    .name = "text",
    .data_name = "single texts",
    .format = {.encode = text_encode, .append = text_append},
    .batches_whole_contexts = true,
    .plan_batch = text_plan_batch,
    .describe = text_describe,
    .score_validation = text_score_validation,
};
