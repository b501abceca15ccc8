/* Feeds an update from the data loader, and skips it or ends the run if it is not finite. */
#include "train/step.h"

#include "train/divergence.h"

static bool supply_from_loader(struct update *update, snug_error *error) {
    struct training *run = update->context;
    struct update_extent *extent = &update->result.extent;
    extent->first = run->record->examples;
    loader_seek(run->loader, extent->first);
    while (!batching_is_full(run->batching, *extent)) {
        double before = clock_seconds();
        const struct example *example = loader_peek(run->loader, error);
        update->result.input_wait_seconds += clock_seconds() - before;
        if (!example) {
            run->input_failed = true;
            return false;
        }
        if (!batching_admits(run->batching, *extent, example->targets)) {
            break;
        }
        const int64_t index = run->batching->pairs ? batching_pair(run->batching, extent->first + extent->examples) : 0;
        if (!update_add(update, example, index, error)) {
            return false;
        }
        loader_advance(run->loader);
    }
    return true;
}

static bool skip(struct training *run, const struct fault *fault, snug_error *error) {
    int64_t step = run->record->step;
    if (++run->skipped_in_a_row > MAX_SKIPPED) {
        error_set(error, SNUG_FAILED,
                  "training diverged: updates %s to %s are not finite, and nothing of them was applied or saved.\n"
                  "The first bad tensor is %s.\n",
                  format_count(step - MAX_SKIPPED).text, format_count(step).text, fault->place);
        divergence_fall_back(run, fault->is_fp16_overflow, error);
        return false;
    }
    struct path text = path_format("update %s is not finite, and is skipped. The first bad tensor is %s.",
                                   format_count(step).text, fault->place);
    return metrics_add(run->metrics,
                       json_pack("{sssIss}", "event", "skipped", "step", (json_int_t)step, "tensor", fault->place),
                       run->observer, SNUG_EVENT_WARNING, text.text, error);
}

bool step_make(struct training *run, double learning_rate, struct update_result *result, snug_error *error) {
    struct run_record *record = run->record;
    struct update update = {.engine = run->engine,
                            .optimizer = &run->spec->optimizer,
                            .observer = run->observer,
                            .precision = run->run_plan->request.precision,
                            .loss_scale = &record->loss_scale,
                            .step = record->step + 1,
                            .learning_rate = learning_rate,
                            .expected_terms = run->validator->task->format.bundle_kind
                                                  ? run->batching->examples
                                                  : batching_expected_tokens(run->batching, record->examples),
                            .objective = run->validator->objective,
                            .skips_dropout = training_epochs(run) < run->spec->optimizer.dropout_after,
                            .supply = supply_from_loader,
                            .context = run};
    if (!update_make(&update, error)) {
        return false;
    }
    *result = update.result;
    record->step++;
    record->examples += result->extent.examples;
    record->tokens += result->extent.tokens;
    if (result->fault.is_found) {
        return skip(run, &result->fault, error);
    }
    run->skipped_in_a_row = 0;
    run->has_updated = true;
    return true;
}
