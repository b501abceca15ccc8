/* Gathers a batch of bundles, and runs its sequences forward. */
#include "tasks/objective.h"

#include "base/memory.h"
#include "base/observer.h"
#include "data/store/labels.h"
#include "tasks/task.h"

/* What a task may allocate for each sequence while it scores a batch, and for each label in a tally. */
enum { WORKING_BYTES = 64 };

static int64_t columns_of(const struct model_config *config) {
    return max64(model_outputs(config), 1);
}

bool objective_open(struct objective *objective, snug_error *error) {
    objective->columns = columns_of(objective->config);
    return !objective->task->rewrite ||
           (objective->window = memory_allocate(2 * objective->context, sizeof(int32_t), error));
}

void objective_close(struct objective *objective) {
    memory_free(objective->window);
    token_list_free(&objective->numbers);
    memory_free(objective->items);
    memory_free(objective->outputs);
    memory_free(objective->gradients);
    memory_free(objective->counts);
    *objective = (struct objective){0};
}

int64_t objective_bytes(const struct task *task, const struct model_config *config, int64_t context, int64_t examples) {
    const int64_t numbers = bundle_capacity(context) - (MAX_BUNDLE_SEQUENCES - task->max_sequences) * context;
    const int64_t each = numbers * (int64_t)sizeof(int32_t) +
                         task->max_sequences * (2 * FLOAT_BYTES * columns_of(config) + WORKING_BYTES);
    return max64(examples, task->scored_together) * each + columns_of(config) * WORKING_BYTES;
}

bool mask_tokens_find(const struct tokenizer *tokenizer, struct mask_tokens *tokens, snug_error *error) {
    *tokens = (struct mask_tokens){tokenizer_mask_token(tokenizer),
                                   tokenizer->bos_ids.count > 0 ? tokenizer->bos_ids.ids[0] : -1, tokenizer->eos_token,
                                   tokenizer->token_count};
    return tokens->mask_token >= 0 ||
           FAIL(error, SNUG_INVALID,
                "the tokenizer has no token [MASK] or <mask>, which an encoder needs to learn from plain text. Give a "
                "published encoder's tokenizer with --tokenizer.");
}

void objective_clear(struct objective *objective) {
    objective->numbers.count = objective->count = objective->sequences = objective->tokens = 0;
}

static bool are_below(struct id_span numbers, int64_t limit) {
    bool found = true;
    for (int64_t i = 0; i < numbers.count; i++) {
        found &= numbers.ids[i] < limit;
    }
    return found;
}

static bool are_labels_valid(const struct objective *objective, struct id_span labels) {
    const struct model_head *head = &objective->config->head;
    const int64_t known = objective->label_map.count ? objective->label_map.count : head->labels;
    if (head->output != OUTPUT_LABELS || labels.count == 0) {
        return labels.count == 0;
    }
    if (head->problem == PROBLEM_REGRESSION) {
        return labels.count == NUMBER_HALVES && are_below(labels, UINT16_MAX + 1);
    }
    bool found = true;
    for (int64_t i = 0; i < labels.count; i++) {
        found &= labels.ids[i] < known || labels.ids[i] == UNKNOWN_LABEL;
    }
    return found;
}

bool objective_fits(const struct objective *objective, const int32_t *header) {
    return are_below((struct id_span){header, MAX_BUNDLE_SEQUENCES},
                     objective->context + objective->task->format.is_marked + 1);
}

static bool is_valid(const struct objective *objective, struct id_span numbers) {
    if (numbers.count < BUNDLE_HEADER || bundle_size(numbers.ids) != numbers.count ||
        !objective_fits(objective, numbers.ids)) {
        return false;
    }
    const struct task *task = objective->task;
    const struct bundle bundle = bundle_at(numbers.ids);
    const int count = bundle_sequence_count(&bundle);
    const bool is_marked = task->format.is_marked;
    bool found = count >= task->min_sequences && count <= task->max_sequences &&
                 bundle.excerpt.count <= MAX_EXCERPT_BYTES && are_labels_valid(objective, bundle.labels);
    for (int i = 0; i < count; i++) {
        const struct id_span ids = bundle.sequences[i];
        found &= ids.count > is_marked &&
                 are_below(ids, (int64_t)objective->config->vocabulary << (is_marked ? MARK_BITS : 0));
    }
    return found;
}

bool objective_add(struct objective *objective, struct id_span numbers, int64_t index, snug_error *error) {
    if (!is_valid(objective, numbers)) {
        return FAIL(error, SNUG_FAILED, "an example does not suit the model or its context. Prepare the data again.");
    }
    const struct bundle bundle = bundle_at(numbers.ids);
    const int64_t sequences = objective->sequences + bundle_sequence_count(&bundle);
    const struct batch_item item = {objective->numbers.count, objective->sequences, index};
    if (!memory_reserve(&objective->items, &objective->item_capacity, objective->count + 1, sizeof item, error) ||
        !memory_reserve(&objective->outputs, &objective->capacities[0], sequences * objective->columns, sizeof(float),
                        error) ||
        !memory_reserve(&objective->gradients, &objective->capacities[1], sequences * objective->columns, sizeof(float),
                        error) ||
        !token_list_append(&objective->numbers, numbers.ids, numbers.count, error)) {
        return false;
    }
    memset(objective->gradients + objective->sequences * objective->columns, 0,
           (size_t)((sequences - objective->sequences) * objective->columns) * sizeof(float));
    objective->items[objective->count++] = item;
    objective->sequences = sequences;
    objective->tokens += bundle_tokens(&bundle);
    if (objective->task->want) {
        objective->task->want(objective, &bundle,
                              objective_row(objective, objective->gradients, objective->count - 1, 0));
    }
    return true;
}

struct example objective_example(const struct objective *objective, int64_t item, int sequence) {
    const struct bundle bundle = objective_bundle(objective, item);
    const struct id_span ids = bundle.sequences[sequence];
    const float *gradient = objective_row(objective, objective->gradients, item, sequence);
    if (objective->task->format.is_marked) {
        return (struct example){
            .sequence = ids, .targets = count_scored(ids_from(ids, 1)), .is_marked = true, .weight = *gradient};
    }
    return (struct example){.sequence = ids,
                            .targets = ids.count,
                            .is_whole = true,
                            .second_text = bundle.second_text,
                            .wanted = {gradient, objective->columns}};
}

/* Runs the sequences in the feed, which are those from `first` to `end`. A decoder's row of the outputs holds the
 * number of its targets until then. */
static bool run_micro_batch(struct objective *objective, enum segment_kind kind, uint64_t dropout_key, int64_t first,
                            int64_t end, snug_error *error) {
    const int64_t rows = feed_run_forward(objective->feed, kind, &(struct run_state){.dropout_key = dropout_key});
    const float *results = objective->feed->results;
    for (int64_t i = first; objective->task->format.is_marked && i < end; i++) {
        double sum = 0;
        for (int64_t left = (int64_t)objective->outputs[i]; left > 0; left--) {
            sum += *results++;
        }
        objective->outputs[i] = (float)sum;
    }
    if (!objective->task->format.is_marked) {
        memcpy(objective->outputs + first * objective->columns, results,
               (size_t)(rows * objective->columns) * sizeof(float));
    }
    return value_store_check(&objective->feed->executor->values, error) && may_continue(objective->observer, error);
}

bool objective_run_forward(struct objective *objective, enum segment_kind kind, uint64_t dropout_key,
                           snug_error *error) {
    int64_t first = 0;
    int64_t number = 0;
    memset(objective->feed->rows, 0, sizeof objective->feed->rows); /* drops what an unfinished gradient has left */
    for (int64_t item = 0; item < objective->count; item++) {
        const struct bundle bundle = objective_bundle(objective, item);
        for (int i = 0; i < bundle_sequence_count(&bundle); i++, number++) {
            const struct example example = objective_example(objective, item, i);
            if (!feed_has_room(objective->feed, kind, example_inputs(&example), 0)) {
                if (!run_micro_batch(objective, kind, dropout_key, first, number, error)) {
                    return false;
                }
                first = number;
            }
            *objective_row(objective, objective->outputs, item, i) = (float)example.targets;
            feed_add_example(objective->feed, &example, number);
        }
    }
    return first == number || run_micro_batch(objective, kind, dropout_key, first, number, error);
}

void objective_reset(struct objective *objective) {
    objective_clear(objective);
    memset(objective->means, 0, sizeof objective->means);
    memory_free(objective->counts);
    objective->counts = NULL;
}

bool objective_score(struct objective *objective, snug_error *error) {
    bool ok =
        objective_run_forward(objective, SEGMENT_EVALUATE, 0, error) && objective->task->score_batch(objective, error);
    objective_clear(objective);
    return ok;
}

bool objective_add_to_score(struct objective *objective, struct id_span numbers, int64_t index, snug_error *error) {
    return objective_add(objective, numbers, index, error) &&
           (objective->count < objective->task->scored_together || objective_score(objective, error));
}

double mean_variance(struct mean mean) {
    return fmax(mean.square_sum / (double)mean.count - mean_of(mean) * mean_of(mean), 0);
}

static double standard_error(struct mean mean) {
    return mean.count > 1 ? sqrt(mean_variance(mean) / (double)(mean.count - 1)) : 0;
}

bool objective_conclude(const struct objective *objective, struct figures *figures, snug_error *error) {
    const struct mean *means = objective->means;
    *figures = (struct figures){mean_of(means[MEAN_LOSS]), standard_error(means[MEAN_LOSS]), mean_of(means[MEAN_SCORE]),
                                standard_error(means[MEAN_SCORE]), .json = figures->json};
    return objective->task->conclude(objective, figures, error);
}
