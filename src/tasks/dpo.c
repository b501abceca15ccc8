/* Direct preference optimization (Rafailov et al., 2023), with the sigmoid loss of TRL's DPOTrainer. An answer's reward
 * is beta times the log-probability that it has gained over the reference, and the loss is -log sigmoid(margin), where
 * the margin is the chosen answer's reward less the rejected one's. */
#include "compiler/ir/output_loss.h"
#include "data/store/bundle_writer.h"
#include "data/store/pairs.h"
#include "tasks/task.h"

enum { CHOSEN, REJECTED, ANSWERS };
enum { MEAN_MARGIN = OWN_MEANS };

extern const struct task dpo_task;

static bool suits(struct task_clues clues) {
    return clues.has_preferences;
}

static struct path explain_too_long(int64_t context) {
    return path_format("every prompt has more than %s tokens with one of its answers. Raise --context.",
                       format_count(context).text);
}

static bool encode_record(struct record_encoder *encoder, enum subset subset, const struct document_piece *record,
                          snug_error *error) {
    const int64_t limit = example_record_limit(encoder->setup.context);
    return max64(record->fields[0].length + record->fields[1].length, record->negative.length) > limit
               ? record_drop(encoder, DROP_TOO_LONG)
               : bundle_send(encoder, subset, record, limit, error);
}

/* Lays out the record with one of its answers. A template may give an example for each turn, of which the last has the
 * answer. */
static bool lay_out(struct bundle_work *work, struct document_piece record, int answer, snug_error *error) {
    record.fields[!record.is_conversation] =
        answer == CHOSEN ? record.fields[!record.is_conversation] : record.negative;
    work->scratch.count = 0;
    bool ok = example_writer_add(work->writer, work->encoder, &record, 0, &work->scratch, error);
    const struct record_outcome *outcome = &work->writer->outcome;
    work->outcome = (struct record_outcome){outcome->is_dropped || outcome->chats.cut,
                                            outcome->is_dropped ? outcome->reason : DROP_TOO_LONG,
                                            work->outcome.lost_bytes + outcome->lost_bytes};
    for (struct id_span rest = token_list_span(&work->scratch); ok && rest.count > 0;) {
        ok = examples_take(&rest, &work->sequences[answer], error);
    }
    work->bundle.sequences[answer] = token_list_span(&work->sequences[answer]);
    return ok;
}

/* The tokens that both sequences start with cancel out of the margin, so they are not scored. */
static bool make_bundle(struct bundle_work *work, const struct document_piece *record, snug_error *error) {
    struct token_list *sequences = work->sequences;
    if (record->is_conversation && !layout_is_chat(work->writer->layout)) {
        return FAIL(error, SNUG_INVALID, "%s is a chat, which needs a chat template. Give --chat.",
                    record_place_text(record->place).text);
    }
    bool ok =
        lay_out(work, *record, CHOSEN, error) && (work->outcome.is_dropped || lay_out(work, *record, REJECTED, error));
    if (!ok || work->outcome.is_dropped) {
        return ok;
    }
    for (int64_t i = 0; i < min64(sequences[CHOSEN].count, sequences[REJECTED].count) &&
                        sequences[CHOSEN].ids[i] >> MARK_BITS == sequences[REJECTED].ids[i] >> MARK_BITS;
         i++) {
        sequences[CHOSEN].ids[i] &= ~MARK_SCORED;
        sequences[REJECTED].ids[i] &= ~MARK_SCORED;
    }
    work->outcome.is_dropped = count_scored(token_list_span(&sequences[CHOSEN])) == 0 ||
                               count_scored(token_list_span(&sequences[REJECTED])) == 0;
    work->outcome.reason = DROP_SAME_ANSWERS;
    return true;
}

static void plan_batch(struct batch_size *batch, const struct model_config *model, bool is_pretrained,
                       struct plan_request *request) {
    (void)is_pretrained;
    plan_bundles(&dpo_task, DEFAULT_BATCH_EXAMPLES, batch, model, request);
}

static struct path describe(const struct store *store, const struct model_config *model, int64_t valid_targets) {
    (void)model;
    return path_format("%s preferences to train on and %s to validate on", format_count(store_pair_count(store)).text,
                       format_count(valid_targets ? store_validation_pairs(store) : 0).text);
}

/* A sequence's output is its summed loss, the negative of its log-probability. */
static bool score_batch(struct objective *objective, snug_error *error) {
    const double beta = objective->dpo_beta;
    for (int64_t i = 0; i < objective->count; i++) {
        const float *losses = objective_row(objective, objective->outputs, i, 0);
        float *gradients = objective_row(objective, objective->gradients, i, 0);
        float reference[ANSWERS] = {losses[CHOSEN], losses[REJECTED]};
        if (objective->references &&
            !references_get(objective->references, objective->items[i].index, losses, reference, error)) {
            return false;
        }
        const double margin =
            beta * (((double)reference[CHOSEN] - losses[CHOSEN]) - ((double)reference[REJECTED] - losses[REJECTED]));
        gradients[CHOSEN] = (float)(beta * sigmoid(-margin));
        gradients[REJECTED] = -gradients[CHOSEN];
        mean_add(&objective->means[MEAN_LOSS], softplus(-margin));
        mean_add(&objective->means[MEAN_SCORE], margin > 0);
        mean_add(&objective->means[MEAN_MARGIN], margin);
    }
    return true;
}

static bool conclude(const struct objective *objective, struct figures *figures, snug_error *error) {
    const double margin = mean_of(objective->means[MEAN_MARGIN]);
    figures->text = path_format("reward accuracy %.1f%%  margin %.4f", 100 * figures->score, margin);
    return figure_put(figures, "reward_accuracy", figures->score, error) &&
           figure_put(figures, "reward_margin", margin, error);
}

const struct task dpo_task = {
    .name = "dpo",
    .purpose = "prefer the chosen answers to the rejected ones",
    .data_name = "preferences",
    .suits = suits,
    .format = {.is_indexed = true,
               .is_marked = true,
               .bundle_kind = "dpo",
               .make_bundle = make_bundle,
               .explain_too_long = explain_too_long,
               .encode = encode_record,
               .append = bundle_store,
               .unpack = bundle_unpack},
    .plan_batch = plan_batch,
    .describe = describe,
    .defaults = {.rate_factor = 0.05, .has_no_dropout = true},
    .min_sequences = ANSWERS,
    .max_sequences = ANSWERS,
    .scored_together = 64,
    .score_batch = score_batch,
    .conclude = conclude,
    .has_reference = true,
};
