/* Sequence classification, with transformers' losses: cross-entropy for one label, binary cross-entropy for several,
 * and the squared error for a number. A record has one text, or a pair that the model reads as one sequence. */
#include "data/store/bundle_writer.h"
#include "data/store/label_summary.h"
#include "data/store/pairs.h"
#include "tasks/label_scores.h"
#include "tasks/task.h"

_Static_assert((int)MAX_LABELS == (int)MAX_CLASSES, "a model takes any labels that a store has");

enum { DEFAULT_BATCH = 32 };

extern const struct task classify_task;

static bool suits(struct task_clues clues) {
    return clues.has_labels;
}

static bool encode_record(struct record_encoder *encoder, enum subset subset, const struct document_piece *record,
                          snug_error *error) {
    return bundle_send(encoder, subset, record, text_bytes_for_context(encoder->setup.context), error);
}

static bool make_bundle(struct bundle_work *work, const struct document_piece *record, snug_error *error) {
    bool ok = bundle_add_text(work, 0, record->fields[0], record->fields[1], error);
    work->outcome.is_dropped = bundle_sequence_count(&work->bundle) == 0;
    return ok;
}

static void plan_batch(struct batch_size *batch, const struct model_config *model, bool is_pretrained,
                       struct plan_request *request) {
    (void)is_pretrained;
    plan_bundles(&classify_task, DEFAULT_BATCH, batch, model, request);
}

static struct path describe(const struct store *store, const struct model_config *model, int64_t valid_targets) {
    (void)model;
    return path_format("%s records to train on and %s to validate on, with %s",
                       format_count(store_pair_count(store)).text,
                       format_count(valid_targets ? store_validation_pairs(store) : 0).text,
                       label_summary_text(json_object_get(store_summary(store), LABELS_KEY)).text);
}

/* `wanted` starts as zeros. */
static void want(const struct objective *objective, const struct bundle *bundle, float *wanted) {
    const enum problem_type problem = objective->config->head.problem;
    if (problem == PROBLEM_REGRESSION) {
        *wanted = bundle->labels.count > 0 ? label_number(bundle->labels) : 0;
        return;
    }
    for (int64_t i = 0; i < bundle->labels.count; i++) {
        const int32_t label = label_of_model(objective, bundle->labels.ids[i]);
        if (label != UNKNOWN_LABEL) {
            wanted[label] = 1;
        }
    }
    const double spread =
        objective->label_smoothing / (problem == PROBLEM_MULTI_LABEL ? 2 : (double)objective->columns);
    for (int64_t i = 0; objective->label_smoothing > 0 && i < objective->columns; i++) {
        wanted[i] = (float)((1 - objective->label_smoothing) * wanted[i] + spread);
    }
}

const struct task classify_task = {
    .name = "classify",
    .purpose = "predict each record's label",
    .data_name = "labelled texts",
    .suits = suits,
    .format = {.is_indexed = true,
               .bundle_kind = "classify",
               .make_bundle = make_bundle,
               .has_labels = true,
               .encode = encode_record,
               .append = bundle_store,
               .unpack = bundle_unpack},
    .plan_batch = plan_batch,
    .describe = describe,
    .output = OUTPUT_LABELS,
    .defaults = {.rate_factor = 0.5, .updates = 1500, .max_epochs = 10, .ranks_by_score = true},
    .min_sequences = 1,
    .max_sequences = 1,
    .scored_together = 512,
    .want = want,
    .score_batch = label_scores_add,
    .conclude = label_scores_conclude,
};
