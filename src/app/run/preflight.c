/* Refuses or warns of a run that would lose work, run out of disk, or not do what its options seem to say. */
#include "app/run/preflight.h"

#include "app/spec/training.h"
#include "base/observer.h"
#include "compiler/planner/speed.h"
#include "data/store/pairs.h"
#include "os/system.h"

bool check_may_begin(const struct run_folder *folder, const struct found_checkpoint *found, snug_error *error) {
    struct path model = run_path(folder, RUN_MODEL_NAME);
    if (found->damaged.count > 1) {
        return FAIL(
            error, SNUG_FAILED,
            "all %s checkpoints in %s are damaged, which points to the disk. Restore one from a backup, or start "
            "again with another --out.",
            format_count(found->damaged.count).text, folder->path);
    }
    if (found->damaged.count == 1) {
        report(folder->observer, SNUG_EVENT_WARNING,
               "there is no earlier checkpoint, so the run starts from its beginning.");
        return !path_exists(model.text) || run_folder_set_aside(folder, RUN_MODEL_NAME, "would be replaced", error);
    }
    return !path_exists(model.text) ||
           FAIL(error, SNUG_INVALID,
                "%s holds a model but no checkpoint to resume from, and a new run would replace the model. Choose "
                "another --out; to train the model further, add --model %s.",
                folder->path, model.text);
}

bool check_store(const struct store *store, const struct settings *settings, const struct found_checkpoint *found,
                 snug_error *error) {
    const json_t *saved = json_object_get(found->record.identity, "contents");
    if (saved && !json_text_is(saved, "tokens", store_digest(store))) {
        return FAIL(error, SNUG_INVALID,
                    "--data gives other tokens than %s was trained on. Restore %s from a backup, or start a new run "
                    "from that checkpoint with --model and another --out.",
                    found->path.text, store->path.text);
    }
    if (store->eos_token < 0 && !store->bundle_kind &&
        json_integer_value(json_object_get(store_summary(store), "documents")) > 1) {
        report(settings->observer, SNUG_EVENT_WARNING,
               "the tokenizer has no end token, so nothing separates the documents.");
    }
    if (wants_validation(&settings->options) && store_target_tokens(store, SUBSET_VALID) == 0) {
        report(settings->observer, SNUG_EVENT_WARNING,
               settings->store.text[0] ? "the store has no text to validate on."
                                       : "the text is too short or too repetitive to hold some out, so there is no "
                                         "validation. Give --valid FILE, or --valid-source and --valid-target.");
    }
    summary_report_dropped(store_summary(store), settings->observer);
    return true;
}

/* A run that is given only a trial's length, or that hardly repeats its data, is not warned. */
static void warn_of_little_data(const struct settings *settings, const struct train_spec *spec,
                                const struct batching *batching) {
    enum { MAX_PARAMETERS_PER_TOKEN = 20, MIN_WARNED_TOKENS = 100000, MAX_USEFUL_EPOCHS = 100 };
    double parameters = (double)program_parameter_total(&settings->run_plan.plan.program);
    double run_tokens = expected_tokens(&spec->schedule, &settings->run_plan);
    const snug_options *options = &settings->options;
    bool is_trial = run_tokens <= MIN_WARNED_TOKENS &&
                    (options->steps.given || options->tokens.given || options->epochs.given || options->minutes.given);
    if (!options_pretrain(options) || options->resumes || is_trial) {
        return;
    }
    if (options->minutes.known && run_tokens > MAX_USEFUL_EPOCHS * (double)batching->tokens) {
        report(settings->observer, SNUG_EVENT_WARNING,
               "--minutes gives about %s epochs, and so many do not make a better model. Leave it out, and snug "
               "chooses the length.",
               format_rough(run_tokens / (double)batching->tokens).text);
    }
    if (run_tokens > 2 * (double)batching->tokens && parameters > MAX_PARAMETERS_PER_TOKEN * (double)batching->tokens) {
        report(
            settings->observer, SNUG_EVENT_WARNING,
            "a new model of %s parameters is far too large for %s tokens of data, and will learn little but to repeat "
            "them. Fine-tune a pretrained model instead, with --model%s.",
            format_rough(parameters).text, format_count(batching->tokens).text,
            settings->task->format.has_sources ? " google/flan-t5-small" : " HuggingFaceTB/SmolLM2-135M --lora 16");
    }
}

void warn_of_doubtful_options(const struct settings *settings, const struct train_spec *spec,
                              const struct batching *batching) {
    double epochs = (double)spec->schedule.steps / (double)batching_updates_per_epoch(batching);
    if (batching->pairs && batching->examples >= TOKEN_LIKE_BATCH && epochs > 100) {
        report(settings->observer, SNUG_EVENT_WARNING,
               "--batch-examples counts pairs, so this run has about %s epochs. If tokens were meant, give "
               "--batch-tokens.",
               format_count((int64_t)epochs).text);
    }
    warn_of_little_data(settings, spec, batching);
    if (spec->schedule.kind == SCHEDULE_NOAM && spec->optimizer.learning_rate > 0.1) {
        report(settings->observer, SNUG_EVENT_WARNING,
               "--learning-rate is the highest rate. OpenNMT's constant is that times the square root of width x "
               "warm-up.");
    }
}

bool check_room(const struct settings *settings, const struct checkpoints *checkpoints, snug_error *error) {
    int64_t peak = settings->run_plan.plan.host_peak_bytes;
    int64_t free_memory = system_free_memory("");
    if (peak > free_memory) {
        report(settings->observer, SNUG_EVENT_WARNING,
               "the plan takes %s, but only %s is free. Lower --memory if the run is slow or gets killed.",
               format_bytes((double)peak).text, format_bytes((double)free_memory).text);
    }
    double model = (double)weights_file_bytes(&settings->run_plan.plan.program, &settings->config, SET_WEIGHTS);
    double checkpoint = (double)checkpoint_bytes(&settings->run_plan.plan.program, &settings->config);
    int64_t spilled = settings->options.spill_dir.known ? 0 : settings->run_plan.plan.placement.bytes[TIER_DISK];
    double free_disk = (double)max64(folder_free_bytes(checkpoints->folder->path) - spilled, 0);
    if (checkpoints->saved_step < 0 && free_disk < checkpoint + model) {
        return FAIL(error, SNUG_FAILED,
                    "%s has %s free%s, and one checkpoint and the model take %s. Make room, or choose another --out.",
                    checkpoints->folder->path, format_bytes(free_disk).text, spilled ? " beside what is offloaded" : "",
                    format_bytes(checkpoint + model).text);
    }
    double at_peak = checkpoint * (double)(max64(checkpoints->spec->keep, checkpoints->spec->average) + 1 +
                                           (checkpoints->record->best.metric != METRIC_NONE)) +
                     model;
    if (checkpoints->saved_step < 0 && free_disk < at_peak) {
        report(settings->observer, SNUG_EVENT_WARNING,
               "%s has %s free, and checkpoints can take %s. Make room, or lower --keep.", checkpoints->folder->path,
               format_bytes(free_disk).text, format_bytes(at_peak).text);
    }
    return true;
}
