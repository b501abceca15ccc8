/* Resolves a training command's options up to its plan, in order: the model and the task, the devices, the model's
 * shape, the weights that are trained, and the plan. Of the data it reads only a sample: the first record, to see
 * whether that is a chat, and for --arch auto enough to estimate its size. */
#include "app/spec/settings.h"

#include "app/run/resume.h"
#include "app/spec/added_tokens.h"
#include "app/spec/auto_arch.h"
#include "app/spec/layout.h"
#include "app/spec/reading.h"
#include "app/spec/request.h"
#include "app/spec/resources.h"
#include "app/spec/shape.h"
#include "app/spec/sizing.h"
#include "app/spec/task_choice.h"
#include "app/spec/trained_weights.h"
#include "app/spec/vocabulary.h"
#include "compiler/planner/speed.h"
#include "os/system.h"
#include "runtime/devices.h"
#include "runtime/hardware/machine.h"
#include "runtime/measure.h"
#include "train/run_folder.h"

/* Reads the pinned commits and the precision from the newest readable checkpoint in --out. A new run has none. */
static bool read_recorded_choices(struct settings *settings, snug_error *error) {
    json_t *identity = NULL;
    bool ok = resume_peek_identity(option_text(&settings->options.out), &identity, error);
    const json_t *contents = json_object_get(identity, "contents");
    json_t *recorded = json_object_get(contents, COMMITS_KEY);
    bool was_automatic = json_text_is(json_object_get(identity, "options"), "precision", "auto");
    settings->commits = json_is_object(recorded) ? json_incref(recorded) : json_object();
    settings->chosen_precision = format_label("%s", was_automatic ? json_text_or(contents, PRECISION_KEY, "fp32") : "");
    json_decref(identity);
    return ok && (settings->commits || FAIL_NO_MEMORY(error));
}

/* Lists the devices. With a single device in a single process, the cluster is left empty. */
static bool choose_devices(struct settings *settings, struct ranks *ranks, bool measures, snug_error *error) {
    struct run_plan *run_plan = &settings->run_plan;
    const struct resource_spec resources = resolve_resources(&settings->options);
    int64_t reserve_bytes = 0;
    for (int i = 0; i < corpus_count(&settings->corpora); i++) {
        const snug_options data = corpus_options(&settings->corpora, &settings->options, i);
        reserve_bytes = max64(reserve_bytes, bytes_kept_after_reading(&data));
    }
    reserve_bytes += (settings->has_used_network || settings->model.has_used_network ? HTTP_LASTING_BYTES : 0);
    run_plan->machine.cores = system_default_threads();
    if (!(resources.hardware || resources.host
              ? machine_describe(&run_plan->cluster, &run_plan->machine, &resources, reserve_bytes, error)
              : ranks_rendezvous(ranks, &run_plan->cluster, &resources, measures, reserve_bytes, settings->observer,
                                 error))) {
        return false;
    }
    const struct cluster_device *first = run_plan->cluster.devices;
    run_plan->device = first->device;
    if (run_plan->cluster.count == 1) {
        run_plan_free(run_plan);
    } else {
        run_plan->device.host_budget_bytes = first->host_budget_bytes;
        run_plan->device.budget_bytes =
            device_is_gpu(&first->device) ? first->device.budget_bytes : first->host_budget_bytes;
    }
    return true;
}

/* Measures this machine's disk if the plan offloads to it. With several devices its speed affects how the work is
 * divided, so the plan is then searched again. */
static bool measure_spill_disk(struct run_plan *run_plan, snug_error *error) {
    bool uses_disk =
        run_plan->plan.fits && run_plan->plan.placement.bytes[TIER_DISK] > 0 && !*run_plan->machine.hardware.text;
    double ratio = uses_disk ? measure_disk(run_plan->device.spill_folder) / TYPICAL_DISK_BYTES_PER_SECOND : 0;
    if (ratio == 0) {
        return true;
    }
    run_plan->device.has_measured_disk = true;
    run_plan->device.rates.disk_bytes *= ratio;
    for (int i = 0; i < run_plan->cluster.count && run_plan->cluster.devices[i].rank == 0; i++) {
        run_plan->cluster.devices[i].device.rates.disk_bytes *= ratio;
    }
    return !run_plan->parallel || run_plan_search(run_plan, error);
}

static bool check_names_model(const snug_options *options, snug_error *error) {
    if (options_leave_arch_open(options) && options->lora.known) {
        return FAIL(error, SNUG_INVALID, "--lora fine-tunes a pretrained model. Name it with --model.");
    }
    if (options->arch.known || options->model.known || options_name_data(options) || options_give_length(options)) {
        return true;
    }
    error_set(error, SNUG_INVALID, "say what to train on, such as --data corpus.txt. To fine-tune, add --model DIR.");
    if (options->out.known && path_exists(path_join(option_text(&options->out), RUN_FILE_NAME).text)) {
        error_append(error, "\nsnug train %s resumes the run that is there.", option_text(&options->out));
    }
    return false;
}

/* Opens the model's configuration, and resolves what does not depend on a new model's sizes: the task, and the
 * tokenizer if there is one already. */
static bool open_model(struct settings *settings, const snug_options *given, enum model_need need,
                       const snug_observer *observer, snug_error *error) {
    snug_options *options = &settings->options;
    *settings = (struct settings){.options = *given, .observer = observer};
    if (options->data.texts.count == 1) {
        settings->store = store_locate(option_text(&options->data));
    }
    json_t *manifest = NULL;
    /* What a corpus's records have shown is not in run.yml, and its files may be gone when the run resumes. */
    struct path store =
        options->resumes && options->corpora.known ? store_locate(option_text(&options->out)) : settings->store;
    bool ok = check_names_model(options, error) && corpus_list_open(&settings->corpora, options, error) &&
              resolve_cleaning(options, &settings->dropped_flaws, error) && read_recorded_choices(settings, error) &&
              (!options->tokenizer.known ||
               tokenizer_locate_pinned(option_text(&options->tokenizer), settings->commits, &settings->vocab.tokenizer,
                                       &settings->has_used_network, observer, error)) &&
              (!store.text[0] || sealed_peek(store.text, &manifest, error));
    const json_t *recipe = json_object_get(json_object_get(manifest, "content"), "recipe");
    if (options_leave_arch_open(options)) {
        auto_arch_choose_family(options, recipe);
    }
    const char *name = settings->run_plan.model_name =
        option_text(options->arch.known ? &options->arch : &options->model);
    settings->run_plan.is_new = options->arch.known;
    option_default_integer(&options->seed, 1);
    ok = ok &&
         (options->arch.known ? trained_model_open_arch(&settings->model, name, &settings->config, error)
                              : check_keeps_shape(options, error) &&
                                    trained_model_open_pinned(&settings->model, name, settings->commits, need,
                                                              &settings->config, observer, error)) &&
         resolve_task(settings, recipe, error) && (!options->arch.known || count_given_vocabularies(settings, error));
    json_decref(manifest);
    return ok;
}

/* The languages are checked once the tokenizer is used on data, which a plan can do without. */
static void choose_languages(struct settings *settings) {
    settings->vocab.chooses_languages = settings->config.family->has_encoder;
    settings->vocab.languages = (struct language_choice){
        {option_text(&settings->options.source_language), option_text(&settings->options.target_language)},
        settings->config.family->starts_targets};
}

static bool complete_model(struct settings *settings, enum model_need need, snug_error *error) {
    bool ok = (settings->options.arch.known ? resolve_new_shape(settings, error)
                                            : resolve_trained_shape(settings, need, error)) &&
              check_kind_of_data(&settings->options, settings->config.family->has_encoder,
                                 settings->run_plan.model_name, error) &&
              resolve_layout(settings, need, error) && resolve_added_tokens(settings, need, error);
    choose_languages(settings);
    return ok;
}

bool settings_resolve_data(struct settings *settings, const snug_options *options, enum model_need need,
                           const snug_observer *observer, snug_error *error) {
    return open_model(settings, options, need, observer, error) && complete_model(settings, need, error);
}

bool settings_resolve(struct settings *settings, const snug_options *options, struct ranks *ranks, bool measures,
                      enum model_need need, const snug_observer *observer, snug_error *error) {
    *settings = (struct settings){0};
    return options_require(options, COMMAND_TRAIN, error) && open_model(settings, options, need, observer, error) &&
           choose_devices(settings, ranks, measures, error) &&
           (options_leave_arch_open(options) ? auto_arch_choose_sizes : resolve_named_batch)(settings, error) &&
           complete_model(settings, need, error) && resolve_trained_weights(settings, need, error) &&
           resolve_plan(settings, error) && measure_spill_disk(&settings->run_plan, error) &&
           run_plan_size_host(&settings->run_plan, error);
}

void settings_free(struct settings *settings) {
    run_plan_free(&settings->run_plan);
    trained_model_free(&settings->model);
    chat_sources_free(&settings->chat);
    corpus_list_free(&settings->corpora);
    vocab_spec_free(&settings->vocab);
    names_free(&settings->input_texts);
    token_list_free(&settings->label_map);
    names_free(&settings->template_args);
    json_decref(settings->commits);
}

struct objective settings_objective(const struct settings *settings, struct feed *feed) {
    return (struct objective){.task = settings->task,
                              .config = &settings->config,
                              .config_json = settings->model.config_json,
                              .feed = feed,
                              .observer = settings->observer,
                              .context = settings->options.context.integer,
                              .label_smoothing = settings->options.label_smoothing.real,
                              .dpo_beta = settings->options.dpo_beta.real,
                              .label_map = token_list_span(&settings->label_map),
                              .mask_tokens = settings->mask_tokens};
}
