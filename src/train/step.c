#include "train/step.h"

#include "base/report.h"
#include "base/system.h"

enum { MOST_SKIPPED = 2 };

static bool supply_from_store(struct update *update, snug_error *error) {
    struct run *run = update->context;
    struct update_extent *extent = &update->result.extent;
    extent->first = run->record.examples;
    loader_seek(run->loader, extent->first);
    while (!batching_is_full(&run->batching, *extent)) {
        double before = clock_seconds();
        const struct example *example = loader_peek(run->loader, error);
        update->result.input_wait_seconds += clock_seconds() - before;
        if (!example) {
            run->input_failed = true;
            return false;
        }
        if (!batching_admits(&run->batching, *extent, example->targets)) {
            break;
        }
        if (!update_add(update, example)) {
            return false;
        }
        loader_advance(run->loader);
    }
    return true;
}

/* A checkpoint that no finite update has followed has the very weights that fail. It makes way, if there is another. */
static void leave_last_good_checkpoint(struct run *run, const struct fault *fault, snug_error *error) {
    struct found_checkpoint suspect = {0};
    struct names paths = {0};
    snug_error ignored;
    int64_t count = checkpoints_list(run->folder.path, &paths, &ignored) ? paths.count : 0;
    if (count > 1 && run->has_unproven_checkpoint && !fault->is_of_fp16 &&
        names_add(&suspect.damaged, paths.items[count - 1], &ignored) &&
        checkpoint_set_aside(&run->folder, &suspect, &ignored)) {
        error_append(error, "\nThe checkpoint of step %s has the weights that fail, and is moved to %s.",
                     format_count(run->saved_step).text, run_path(&run->folder, RUN_DAMAGED_NAME).text);
        count--;
    }
    if (count > 0) {
        error_append(error, "\nThe run resumes from %s. If it fails again, delete that, or choose another --out.",
                     paths.items[count - 1]);
    }
    names_free(&paths);
    found_checkpoint_free(&suspect);
}

static bool skip(struct run *run, const struct fault *fault, snug_error *error) {
    int64_t step = run->record.step;
    if (++run->skipped_in_a_row > MOST_SKIPPED) {
        int64_t first = step - MOST_SKIPPED;
        error_set(error, SNUG_FAILED,
                  "training diverged: updates %s to %s are not finite, and nothing of them was applied or saved.\n"
                  "The first bad tensor is %s.\n",
                  format_count(first).text, format_count(step).text, fault->place);
        fault_append_advice(error, fault, first > 1, run->settings.options.learning_rate.real);
        leave_last_good_checkpoint(run, fault, error);
        return false;
    }
    struct path text = path_format("update %s is not finite, and is skipped. The first bad tensor is %s.",
                                   format_count(step).text, fault->place);
    return metrics_add(&run->metrics,
                       json_pack("{sssIss}", "event", "skipped", "step", (json_int_t)step, "tensor", fault->place),
                       run->observer, SNUG_EVENT_WARNING, text.text, error);
}

bool run_step(struct run *run, double learning_rate, struct update_result *result, snug_error *error) {
    struct update update = {&run->feed,
                            &run->settings.options,
                            run->observer,
                            run->settings.planned.request.precision,
                            &run->record.loss_scale,
                            run->record.step + 1,
                            learning_rate,
                            batching_expected_tokens(&run->batching, run->record.examples),
                            supply_from_store,
                            run};
    if (!update_make(&update, error)) {
        return false;
    }
    *result = update.result;
    run->record.step++;
    run->record.examples += result->extent.examples;
    run->record.tokens += result->extent.tokens;
    if (result->fault.is_found) {
        return skip(run, &result->fault, error);
    }
    run->skipped_in_a_row = 0;
    return true;
}
