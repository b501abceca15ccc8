/* snug train: opens the parts of a run in order, and hands them to the training loop. Every check that can reject the
 * command comes before anything on the disk has changed. */
#include "app/planning/forecast.h"
#include "app/run/data.h"
#include "app/run/description.h"
#include "app/run/identity.h"
#include "app/run/launch.h"
#include "app/run/preflight.h"
#include "app/run/recording.h"
#include "app/spec/classifier.h"
#include "app/spec/training.h"
#include "app/spec/vocabulary.h"
#include "base/memory.h"
#include "base/observer.h"
#include "data/store/label_summary.h"
#include "data/store/pairs.h"
#include "os/system.h"
#include "train/averaging.h"
#include "train/loop.h"
#include "train/reference_pass.h"
#include "train/retention.h"
#include "train/step.h"

/* Owns the parts of the run for as long as the command lasts. The struct is private to this file: other modules are
 * given only the parts that they need. */
struct run {
    const snug_observer *observer; /* &journal.observer, so that warnings are logged too */
    struct recording recording;
    struct settings settings;
    struct train_spec spec;
    struct run_folder folder;
    struct store store;
    struct tokenizers tokenizers; /* loaded only for an encoder-decoder task */
    struct batching batching;
    struct run_record record;
    struct checkpoints checkpoints;
    struct metrics metrics;
    struct journal journal;
    struct engine engine;
    struct loader *loader;
    struct references references;
    struct objective objective;
    struct validator validator;
};

static bool resolve(struct run *run, struct ranks *ranks, snug_error *error) {
    const snug_options *options = run->recording.options;
    bool ok = settings_resolve(&run->settings, options, ranks, true, NEED_WEIGHTS, run->observer, error);
    if (!ok && options->resumes && error->status == SNUG_INVALID) {
        error_append(error,
                     "\nThis command resumes the run in %s, whose " RUN_FILE_NAME
                     " gives the options that it omits. For a new run, choose another --out.",
                     option_text(&options->out));
    }
    return ok && run_plan_require_fit(&run->settings.run_plan, error);
}

/* Takes over the checkpoint's record, and plans again so that the run keeps its micro-batch if it can. */
static bool resume_from(struct run *run, const struct found_checkpoint *found, snug_error *error) {
    struct run_plan *run_plan = &run->settings.run_plan;
    if (!check_may_resume(run->recording.contents, &run->settings, &run->folder, found, error)) {
        return false;
    }
    run->record = found->record;
    json_incref(run->record.identity);
    run->checkpoints.saved_step = run->record.step;
    run->recording.saved_sizes = run_plan->request.resumed_sizes = run->record.sizes;
    fusions_restore(&run_plan->device, run->record.fusions);
    if (run->settings.options.minutes.known) {
        report(run->observer, SNUG_EVENT_NOTE, "The run has taken %s so far, which counts towards --minutes.",
               format_duration(run->record.seconds).text);
    }
    return run_plan_search(run_plan, error) && run_plan_require_fit(run_plan, error);
}

/* Opens the run's folder, its newest checkpoint and its token store (the tokenized data). A run that resumes may not
 * need its data files, so it lists them only once it has its checkpoint. */
static bool open_files(struct run *run, struct found_checkpoint *found, snug_error *error) {
    struct settings *settings = &run->settings;
    struct data data = {settings, &run->folder, &run->store};
    bool ok = (settings->options.resumes || data_list(&data, error)) && check_model_stays(settings, error) &&
              launch_check_device(&settings->run_plan, run->observer, error) &&
              run_folder_open(&run->folder, option_text(&settings->options.out), run->observer, error) &&
              checkpoint_find(&run->folder, found, error) && data_identify(&data, found->record.identity, error) &&
              identify_inputs(run->recording.contents, settings, data.recipe, &run->folder, error) &&
              (found->path.text[0] ? resume_from(run, found, error) : check_may_begin(&run->folder, found, error)) &&
              data_open(&data, settings->run_plan.plan.host_peak_bytes, error) &&
              check_store(&run->store, settings, found, error) &&
              json_put(run->recording.contents, "tokens", json_string(store_digest(&run->store)), error);
    data_close(&data);
    return ok;
}

static bool bind_vocabulary(struct run *run, snug_error *error) {
    struct model_config *config = &run->settings.config;
    const char *path = run->store.tokenizers[LANGUAGES].path;
    if (!run->settings.task->format.has_sources) {
        return check_vocabulary_fits(run->store.vocabulary, config, run->settings.vocab.tokenizer.text, error);
    }
    bool ok = tokenizers_load(&run->tokenizers, path, error) && bind_tokenizers(config, &run->tokenizers, path, error);
    config->start_token = run->settings.options.model.known ? config->start_token : run->tokenizers.target.start_token;
    return ok && description_bind_languages(&run->settings, &run->store, &run->tokenizers, error);
}

/* Resolves all that depends on the data. The spec does not change after this. */
static bool complete_spec(struct run *run, snug_error *error) {
    struct settings *settings = &run->settings;
    const snug_options *recorded = run->recording.recorded;
    struct data_size size;
    int64_t valid_targets = wants_validation(&settings->options) ? store_target_tokens(&run->store, SUBSET_VALID) : 0;
    if (!store_data_size(&run->store, settings->options.context.integer, &size, error)) {
        return false;
    }
    if (size.targets <= 0) {
        return FAIL(error, SNUG_INVALID, "%s does not say how many tokens its pairs have.", run->store.path.text);
    }
    if (settings->task->format.has_labels &&
        !(classifier_take_labels(settings, json_object_get(store_summary(&run->store), LABELS_KEY), error) &&
          run_plan_require_fit(&settings->run_plan, error))) {
        return false;
    }
    if (settings->task->purpose) {
        report(run->observer, SNUG_EVENT_NOTE, "Task     %s: %s", settings->task->name, settings->task->purpose);
    }
    report(run->observer, SNUG_EVENT_NOTE, "Data     %s",
           settings->task->describe(&run->store, &settings->config, valid_targets).text);
    mix_report(&run->store, &size, settings->options.context.integer, run->observer);
    if (!bind_vocabulary(run, error) || !description_complete(settings, &run->store, &run->tokenizers, error) ||
        !resolve_train_spec(&run->spec, settings, size, valid_targets, error)) {
        return false;
    }
    run->spec.checkpoints.keeps_fewer = recorded && run->spec.checkpoints.keep < recorded->keep.integer;
    run->batching = resolve_batching(settings, size);
    run->record.save_stride = averaging_stride(&run->spec, run->record.save_stride);
    run->record.early_decay = run->spec.schedule.decays_early ? run->record.early_decay : (struct early_decay){0};
    run->record.best.metric = run->spec.validation.metric;
    warn_of_doubtful_options(settings, &run->spec, &run->batching);
    return true;
}

/* Reports the plan, and opens the run's logs. A new run writes its run.yml at once, which marks the folder as a
 * run's. */
static bool announce(struct run *run, const struct found_checkpoint *found, snug_error *error) {
    int64_t steps = run->spec.schedule.steps;
    const struct forecast forecast = {steps < 0 ? UPDATES_UNKNOWN : max64(steps - run->record.step, 0)};
    bool ok = true;
    for (int64_t i = 0; ok && i < found->damaged.count; i++) {
        ok = checkpoint_set_aside(&run->folder, found->damaged.items[i], error);
    }
    return ok && forecast_report(&run->settings, &forecast, &run->recording.plan, error) &&
           (run->checkpoints.saved_step >= 0 || recording_write_all(&run->recording, error)) &&
           metrics_open(&run->metrics, &run->folder, run->record.step, error) &&
           journal_open(&run->journal, run_path(&run->folder, RUN_JOURNAL_NAME).text, error);
}

/* The loader starts first. A CPU device pins this thread to a core, and the loader's thread would inherit that. */
static bool open_devices(struct run *run, struct ranks *ranks, snug_error *error) {
    const struct run_plan *run_plan = &run->settings.run_plan;
    run->record.sizes = run_plan->plan.strategy.sizes;
    run->record.fusions = run_plan->parallel ? (struct fusion_choice){0} : fusions_chosen(&run_plan->device);
    memory_trim();
    run->loader = loader_create(&run->store, &run->batching,
                                run->batching.pairs ? PAIRS_PER_GROUP : run->record.sizes.micro_batch_sequences,
                                run->record.examples, error);
    return run->loader && launch_engine(&run->engine, ranks, run_plan, run->journal.outer, error);
}

static bool open_objective(struct run *run, snug_error *error) {
    const struct settings *settings = &run->settings;
    run->objective = settings_objective(settings, &run->engine.feed);
    run->objective.references = &run->references;
    run->validator = (struct validator){
        .spec = &run->spec.validation,
        .task = settings->task,
        .store = &run->store,
        .model = {&run->engine.feed, &settings->run_plan.request, &settings->config, &run->tokenizers},
        .folder = &run->folder,
        .objective = &run->objective,
        .targets = run->spec.validation.targets,
        .has_validated = run->metrics.validated_step >= 0};
    return objective_open(&run->objective, error);
}

/* The references depend on the data, the starting weights and their type. */
static bool open_references(struct run *run, const struct reference_pass *pass, bool *are_missing, snug_error *error) {
    const struct settings *settings = &run->settings;
    const struct path identity =
        path_format("%s %s %d", store_digest(&run->store), json_text_or(run->recording.contents, "model", ""),
                    (int)settings->options.quantize.integer);
    const bool is_original = !path_is_inside(
        settings->model.adapter.text[0] ? settings->model.adapter.text : settings->model.folder.text, run->folder.path);
    return references_open(&run->references, run_path(&run->folder, RUN_REFERENCES_NAME).text,
                           store_pair_count(&run->store) + store_validation_pairs(&run->store),
                           hash_bytes(identity.text, (int64_t)strlen(identity.text)), error) &&
           reference_pass_is_needed(pass, are_missing, error) &&
           (!*are_missing || is_original || run->record.step == 0 ||
            FAIL(error, SNUG_INVALID,
                 "the run needs more scores of the model that it began from. Name that model with --model."));
}

static bool load_weights(struct run *run, const char *checkpoint, snug_error *error) {
    const struct model_config *config = &run->settings.config;
    const struct trained_model *model = &run->settings.model;
    const int64_t steps = run->spec.schedule.steps;
    const struct reference_pass pass = {&run->validator, &run->batching, run->record.examples,
                                        steps < 0 ? steps : max64(steps - run->record.step, 0) + MAX_SKIPPED};
    int64_t seed = run->spec.optimizer.seed;
    bool resumes = checkpoint[0];
    bool lacks_references = false;
    if (resumes) {
        report(run->observer, SNUG_EVENT_NOTE, "Resuming from %s.", checkpoint);
    }
    if (run->settings.task->has_reference && !open_references(run, &pass, &lacks_references, error)) {
        return false;
    }
    const bool needs_start = !resumes || lacks_references;
    if (!model->weights.text[0] || (!needs_start && config->lora.rank == 0)) {
        weights_initialize(run->checkpoints.weights, seed, needs_start ? ORIGIN_MODEL : ORIGIN_FORMULA);
    } else if (!trained_model_load(model, run->checkpoints.weights, config, seed, run->observer, error)) {
        return false;
    }
    return (!lacks_references || reference_pass_run(&pass, error)) &&
           (!resumes || checkpoint_load(&run->checkpoints, checkpoint, error));
}

static bool start(struct run *run, struct ranks *ranks, snug_error *error) {
    struct found_checkpoint found = {0};
    run->checkpoints =
        (struct checkpoints){.folder = &run->folder,
                             .spec = &run->spec.checkpoints,
                             .model = {&run->settings.config, run->store.tokenizers, &run->settings.model},
                             .weights = &run->engine.executor.values,
                             .record = &run->record,
                             .saved_step = -1};
    run->recording.resolved = &run->settings.options;
    run->recording.validation = &run->spec.validation;
    run->recording.checkpoints = &run->checkpoints;
    bool ok = resolve(run, ranks, error) && warn_of_foreign_tokenizer(&run->settings, error) &&
              open_files(run, &found, error) && complete_spec(run, error) &&
              retention_mark_base(&run->checkpoints, error) && check_room(&run->settings, &run->checkpoints, error) &&
              announce(run, &found, error) && open_devices(run, ranks, error) && open_objective(run, error) &&
              load_weights(run, found.path.text, error);
    found_checkpoint_free(&found);
    return ok;
}

static bool run_loop(struct run *run, double command_began_at, snug_error *error) {
    const struct settings *settings = &run->settings;
    struct training training = {.spec = &run->spec,
                                .run_plan = &settings->run_plan,
                                .batching = &run->batching,
                                .engine = &run->engine,
                                .loader = run->loader,
                                .record = &run->record,
                                .checkpoints = &run->checkpoints,
                                .validator = &run->validator,
                                .metrics = &run->metrics,
                                .journal = &run->journal,
                                .observer = run->observer,
                                .hooks = {recording_write_all, recording_write_ending, &run->recording},
                                .started_at = command_began_at - run->record.seconds};
    return train_loop(&training, error);
}

static bool train(struct ranks *ranks, const void *options, const snug_observer *observer, snug_error *error) {
    double began_at = clock_seconds();
    struct run run = {.observer = &run.journal.observer, .record.loss_scale = {FIRST_LOSS_EXPONENT}};
    journal_begin(&run.journal, observer, &run.record.step);
    bool ok =
        recording_open(&run.recording, options, error) && start(&run, ranks, error) && run_loop(&run, began_at, error);
    /* If training has failed, that error is reported, and not one in writing the journal. */
    ok = journal_end(&run.journal, status_of(ok, error), error->message, ok ? error : &(snug_error){0}) && ok;
    buffer_free(&run.validator.sets_text);
    objective_close(&run.objective);
    references_close(&run.references);
    loader_free(run.loader);
    engine_close(&run.engine);
    metrics_close(&run.metrics);
    json_decref(run.record.identity);
    tokenizers_free(&run.tokenizers);
    store_close(&run.store);
    run_folder_close(&run.folder);
    settings_free(&run.settings);
    recording_close(&run.recording);
    return ok;
}

snug_status snug_train(const snug_options *options, const snug_observer *observer, snug_error *error) {
    static char *const default_out[] = {"run"};
    snug_options completed = *options;
    if (!options->out.known && options_name_data(options)) {
        completed.out = (struct option){.known = true, .texts = {(char **)default_out, 1}};
    }
    return launch(train, true, &completed, observer, error);
}
