/* Goes through the batches that a run will draw, and scores those whose references are missing. They are packed and run
 * as the updates will be, so that the first update has a margin of exactly 0 in any precision. */
#include "train/reference_pass.h"

#include "base/memory.h"
#include "base/observer.h"
#include "data/store/pairs.h"
#include "runtime/dropout.h"

/* An order of batches that has every example of the run. */
struct order {
    struct batching batching;
    struct update_extent extent;
    int64_t updates;
};

/* A run that draws an epoch or more is covered by one pass over the whole store. */
static struct order order_of(const struct reference_pass *pass) {
    struct batching whole = *pass->batching;
    whole.mix.count = 0;
    whole.pairs = store_pair_count(pass->validator->store);
    const int64_t updates = batching_updates_per_epoch(&whole);
    return pass->updates < 0 || pass->updates >= updates
               ? (struct order){whole, {0}, updates}
               : (struct order){*pass->batching, {pass->first_example}, pass->updates};
}

static bool next_batch(struct order *order) {
    order->extent = (struct update_extent){order->extent.first + order->extent.examples};
    while (!batching_is_full(&order->batching, order->extent)) {
        order->extent.examples++;
    }
    return order->updates-- > 0;
}

/* Sets `is_missing` if an entry is, and otherwise leaves it. */
static bool check_entry(const struct reference_pass *pass, int64_t index, bool *is_missing, snug_error *error) {
    float losses[REFERENCE_LOSSES];
    bool found = false;
    bool ok = references_find(pass->validator->objective->references, index, losses, &found, error);
    *is_missing |= !found;
    return ok;
}

static bool check_batch(const struct reference_pass *pass, const struct order *order, bool *is_missing,
                        snug_error *error) {
    bool ok = true;
    for (int64_t i = 0; ok && !*is_missing && i < order->extent.examples; i++) {
        ok = check_entry(pass, batching_pair(&order->batching, order->extent.first + i), is_missing, error);
    }
    return ok;
}

static bool check_validation(const struct reference_pass *pass, bool *is_missing, snug_error *error) {
    const struct store *store = pass->validator->store;
    bool ok = true;
    for (int64_t i = 0; ok && !*is_missing && pass->validator->targets > 0 && i < store_validation_pairs(store); i++) {
        ok = check_entry(pass, store_pair_count(store) + i, is_missing, error);
    }
    return ok;
}

bool reference_pass_is_needed(const struct reference_pass *pass, bool *is_needed, snug_error *error) {
    *is_needed = false;
    bool ok = check_validation(pass, is_needed, error);
    for (struct order order = order_of(pass); ok && !*is_needed && next_batch(&order);) {
        ok = check_batch(pass, &order, is_needed, error);
    }
    return ok;
}

static bool score_batch(const struct reference_pass *pass, const struct order *order, int32_t *numbers,
                        snug_error *error) {
    struct objective *objective = pass->validator->objective;
    const struct store *store = pass->validator->store;
    bool ok = true;
    objective_reset(objective);
    for (int64_t i = 0; ok && i < order->extent.examples; i++) {
        const int64_t index = batching_pair(&order->batching, order->extent.first + i);
        struct pair_place place;
        ok = store_find_pair(store, index, objective->context, &place, error) &&
             store_read(store, SUBSET_TRAIN, place.first, place.source_tokens + place.target_tokens, numbers, error) &&
             objective_add(objective, (struct id_span){numbers, place.source_tokens + place.target_tokens}, index,
                           error);
    }
    return ok && objective_run_forward(objective, SEGMENT_FORWARD, NO_DROPOUT, error) &&
           objective->task->score_batch(objective, error);
}

bool reference_pass_run(const struct reference_pass *pass, snug_error *error) {
    struct objective *objective = pass->validator->objective;
    int32_t *numbers = memory_allocate(bundle_capacity(objective->context), sizeof *numbers, error);
    struct order order = order_of(pass);
    const int64_t batches = order.updates;
    bool lacks_validation = false;
    bool ok = numbers && check_validation(pass, &lacks_validation, error);
    objective->references->is_recording = true;
    while (ok && next_batch(&order)) {
        bool is_missing = false;
        report(objective->observer, SNUG_EVENT_PROGRESS, "Scoring with the reference model  %s of %s batches",
               format_count(batches - order.updates).text, format_count(batches).text);
        ok =
            check_batch(pass, &order, &is_missing, error) && (!is_missing || score_batch(pass, &order, numbers, error));
    }
    ok = ok && (!lacks_validation || validator_score_bundles(pass->validator, error)) &&
         file_sync(&objective->references->file, error);
    objective->references->is_recording = false;
    objective_reset(objective);
    memory_free(numbers);
    return ok;
}
