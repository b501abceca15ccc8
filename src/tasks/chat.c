/* Supervised fine-tuning of a decoder-only model, on conversations or on pairs of a prompt and its answer. A record is
 * laid out by the model's chat template if it is a chat (data/template/writer.h). Only the answers are in the loss. */
#include "data/store/loader.h"
#include "data/store/pairs.h"
#include "tasks/task.h"

/* The planner assumes this length of an example, half of it prompt, until the data is known. */
enum { TYPICAL_EXAMPLE_TOKENS = 128 };

static bool suits(struct task_clues clues) {
    return clues.has_targets;
}

static struct path explain_too_long(int64_t context) {
    return path_format("every example has more than %s tokens or %s. Raise --context.", format_count(context).text,
                       format_bytes((double)example_text_limit(context)).text);
}

/* A fragment has the examples of one record, which may be several or none. */
static bool append_examples(struct record_encoder *encoder, const struct fragment *fragment, const int32_t *ids,
                            snug_error *error) {
    struct token_list *example = &encoder->example;
    bool ok = true;
    for (struct id_span rest = {ids, fragment->id_count}; ok && rest.count > 0;) {
        ok = examples_take(&rest, example, error);
        int64_t targets = count_scored(token_list_span(example));
        ok = ok &&
             record_encoder_index(encoder, fragment->subset, example->count - targets, targets, example->count - 1,
                                  error) &&
             record_encoder_write(encoder, fragment->subset, example->ids, example->count, error);
    }
    return ok;
}

static struct example unpack(int32_t *ids, struct pair_place place, int32_t start_token) {
    (void)start_token;
    return (struct example){.sequence = {ids, place.source_tokens + place.target_tokens},
                            .targets = place.target_tokens,
                            .is_marked = true};
}

static void plan_batch(struct batch_size *batch, const struct model_config *model, bool is_pretrained,
                       struct plan_request *request) {
    (void)model;
    (void)is_pretrained;
    int64_t context = request->context;
    batch->examples = batch->tokens || batch->examples ? batch->examples : DEFAULT_BATCH_EXAMPLES;
    request->masks_loss = true;
    request->typical_length = (int)min64(TYPICAL_EXAMPLE_TOKENS, context);
    request->tokens = batch->tokens ? batch->tokens : divide_up(batch->examples * request->typical_length, 2);
    request->prompt_tokens = request->tokens;
    request->sequences = divide_up(request->tokens + request->prompt_tokens, context);
    request->host_bytes += scorer_bytes(context) + PAIRS_PER_GROUP * loader_bytes_per_example(context, SIZE_OF_PAIR);
}

static struct path describe(const struct store *store, const struct model_config *model, int64_t valid_targets) {
    (void)model;
    return path_format(
        "%s examples to train on and %s to validate on; %s of their %s tokens are in answers",
        format_count(store_pair_count(store)).text,
        format_count(valid_targets ? store_validation_pairs(store) : 0).text,
        format_count(store_target_tokens(store, SUBSET_TRAIN) + store_target_tokens(store, SUBSET_VALID)).text,
        format_count(store->tokens[SUBSET_TRAIN] + store->tokens[SUBSET_VALID]).text);
}

/* An example ends at the next id with MARK_FIRST. Reading wraps around at the stream's end, so a mark follows
 * the last example too. */
static bool score_validation(struct scorer *scorer, struct validation_stream *stream, int64_t targets,
                             snug_error *error) {
    struct id_span example = {scorer->window, 0};
    for (int64_t at = 0; targets > 0 && at <= stream->tokens; at++) {
        if (at % VALIDATION_PIECE == 0 && !validation_stream_read(stream, at, error)) {
            return false;
        }
        int32_t id = stream->ids[at % VALIDATION_PIECE];
        if (example.count > 0 && (id & MARK_FIRST)) {
            /* A store that several runs share may hold examples that are longer than this run's context. */
            if (example.count <= scorer->context + 1) {
                targets -= count_scored(example);
                scorer_add(scorer, &(struct example){.sequence = example, .is_marked = true});
            }
            example.count = 0;
        }
        scorer->window[min64(example.count++, scorer->context)] = id;
    }
    return true;
}

const struct task chat_task = {
    .name = "chat",
    .data_name = "answers for a decoder",
    .suits = suits,
    .format = {.is_indexed = true,
               .is_marked = true,
               .explain_too_long = explain_too_long,
               .encode = record_encoder_lay_out,
               .append = append_examples,
               .unpack = unpack},
    .plan_batch = plan_batch,
    .describe = describe,
    .score_validation = score_validation,
};
