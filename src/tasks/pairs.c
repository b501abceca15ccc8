/* The sequence-to-sequence task, such as translation, for a model with an encoder. An example is a source and its
 * target, and all tokens of the target are in the loss. Validation translates the sources, and scores BLEU and chrF. */
#include "data/store/pairs.h"

#include "data/store/loader.h"
#include "data/template/enclosure.h"
#include "tasks/task.h"

/* The planner assumes this length of a sentence until the data is known. It affects only the predicted time. */
enum { TYPICAL_SENTENCE_TOKENS = 32 };
/* The plan has room for sources this many times as long as their targets, so that a whole update can fit in one
 * micro-batch. */
static const double SOURCE_ALLOWANCE = 1.5;

static bool suits(struct task_clues clues) {
    return clues.has_encoder;
}

static struct path explain_too_long(int64_t context) {
    return path_format(
        "every pair has a side of more than %s tokens or %s. Raise --context, or give one sentence to a pair.",
        format_count(context).text, format_bytes(MAX_SIDE_BYTES).text);
}

/* A validation pair is also stored as text, with all of its references. */
static bool encode_pair(struct record_encoder *encoder, enum subset subset, const struct document_piece *piece,
                        snug_error *error) {
    int count = 2 + piece->more_target_count;
    for (int i = 0; i < count; i++) {
        if (piece_text(piece, i).length > MAX_SIDE_BYTES) {
            return record_drop(encoder, DROP_TOO_LONG);
        }
    }
    bool ok = encoder_pool_add_pair(encoder->encoder_pool, (int)subset, piece->fields[0], piece->fields[1], error);
    for (int i = 0; ok && subset == SUBSET_VALID && i < count; i++) {
        ok = encoder_pool_add_bytes(encoder->encoder_pool, piece_text(piece, i), error) &&
             encoder_pool_add_bytes(encoder->encoder_pool, span_of(i + 1 < count ? PAIR_SEPARATOR : PAIR_END), error);
    }
    return ok;
}

/* `sides` points to two fragments: a source and its target. The ids of a validation pair are counted, but not
 * stored. */
static bool append_pair(struct record_encoder *encoder, const struct fragment *sides, const int32_t *ids,
                        snug_error *error) {
    const struct tokenizer *source = tokenizer_for(encoder->setup.tokenizers, LANGUAGE_SOURCE);
    struct counts *counts = encoder->setup.counts;
    const struct id_span source_ids = {ids, sides[0].id_count};
    const struct id_span target_ids = {ids + sides[0].id_count, sides[1].id_count};
    struct id_span opening = missing_start(token_list_span(&source->bos_ids), source_ids);
    struct id_span closing = missing_end(source_eos_ids(source), source_ids);
    struct id_span end = missing_end((struct id_span){&encoder->setup.tokenizers->target.eos_token, 1}, target_ids);
    const int32_t first = encoder->setup.tokenizers->first_target - 1;
    struct id_span start = missing_start((struct id_span){&first, first >= 0}, target_ids);
    int64_t given = opening.count + source_ids.count + closing.count;
    int64_t targets = start.count + target_ids.count + end.count;
    bool is_empty = sides[0].id_count == 0 || sides[1].id_count == 0;
    if (sides->subset == SUBSET_VALID) {
        return record_encoder_index(encoder, SUBSET_VALID, given, targets, 0, error);
    }
    if (is_empty || max64(given, targets) > encoder->setup.context) {
        counts->dropped[is_empty ? DROP_EMPTY : DROP_TOO_LONG]++;
        return true;
    }
    for (int64_t i = 0; i < sides[0].id_count + sides[1].id_count; i++) {
        enum language language = i < sides[0].id_count ? LANGUAGE_SOURCE : LANGUAGE_TARGET;
        counts->unknown_tokens[language] += ids[i] == tokenizer_for(encoder->setup.tokenizers, language)->unknown_token;
    }
    return record_encoder_index(encoder, SUBSET_TRAIN, given, targets, max64(given, targets), error) &&
           record_encoder_write(encoder, SUBSET_TRAIN, opening.ids, opening.count, error) &&
           record_encoder_write(encoder, SUBSET_TRAIN, source_ids.ids, source_ids.count, error) &&
           record_encoder_write(encoder, SUBSET_TRAIN, closing.ids, closing.count, error) &&
           record_encoder_write(encoder, SUBSET_TRAIN, start.ids, start.count, error) &&
           record_encoder_write(encoder, SUBSET_TRAIN, target_ids.ids, target_ids.count, error) &&
           record_encoder_write(encoder, SUBSET_TRAIN, end.ids, end.count, error);
}

static bool append_fragment(struct record_encoder *encoder, const struct fragment *fragment, const int32_t *ids,
                            snug_error *error) {
    return fragment->kind == FRAGMENT_BYTES
               ? record_encoder_write(encoder, STREAM_VALID_TEXT, ids, fragment->id_count, error)
               : fragment->kind == FRAGMENT_TARGET || append_pair(encoder, fragment, ids, error);
}

/* Inserts the decoder's start token before the target. */
static struct example unpack(int32_t *ids, struct pair_place place, int32_t start_token) {
    int32_t *target = ids + place.source_tokens;
    memmove(target + 1, target, (size_t)place.target_tokens * sizeof *ids);
    *target = start_token;
    return (struct example){.source = {ids, place.source_tokens},
                            .sequence = {target, place.target_tokens + 1},
                            .targets = place.target_tokens};
}

static void plan_batch(struct batch_size *batch, const struct model_config *model, bool is_pretrained,
                       struct plan_request *request) {
    int64_t context = request->context;
    if (!batch->tokens && !batch->examples) {
        *batch = is_pretrained ? (struct batch_size){.examples = DEFAULT_BATCH_EXAMPLES}
                               : (struct batch_size){.tokens = max64(batch_tokens_for_width(model), context)};
    }
    request->typical_length = (int)min64(TYPICAL_SENTENCE_TOKENS, context);
    request->tokens = batch->examples ? batch->examples * request->typical_length : batch->tokens;
    request->sequences = divide_up((int64_t)(SOURCE_ALLOWANCE * (double)request->tokens), context);
    request->host_bytes += PAIRS_PER_GROUP * loader_bytes_per_example(context, SIZE_OF_PAIR);
}

static struct path describe(const struct store *store, const struct model_config *model, int64_t valid_targets) {
    struct label vocabularies =
        model->source_vocabulary
            ? format_label("vocabularies of %s and %s", format_count(model->source_vocabulary).text,
                           format_count(model->vocabulary).text)
            : format_label("a vocabulary of %s", format_count(store->vocabulary).text);
    return path_format("%s pairs to train on and %s to validate on, with %s",
                       format_count(store_pair_count(store)).text,
                       format_count(valid_targets ? store_validation_pairs(store) : 0).text, vocabularies.text);
}

const struct task pairs_task = {
    .name = "pairs",
    .data_name = "pairs for a model with an encoder",
    .suits = suits,
    .default_fields = {"source", "target"},
    .format = {.is_indexed = true,
               .has_sources = true,
               .explain_too_long = explain_too_long,
               .encode = encode_pair,
               .append = append_fragment,
               .unpack = unpack},
    .batches_whole_contexts = true,
    .plan_batch = plan_batch,
    .describe = describe,
    .translates = true,
};
