/* snug bench: times the updates of a plan on random weights and tokens, so it needs no data and no download. */
#include "app/planning/forecast.h"
#include "app/planning/profile.h"
#include "app/run/launch.h"
#include "app/spec/classifier.h"
#include "app/spec/optimizer.h"
#include "base/event.h"
#include "base/memory.h"
#include "base/random.h"
#include "compiler/planner/speed.h"
#include "os/system.h"
#include "train/update.h"

/* How long snug bench runs without --steps or --minutes. The command's help states it. */
static const double DEFAULT_SECONDS = 10;

struct bench {
    struct settings settings;
    struct engine engine;
    struct objective objective;
    int32_t *ids; /* [bundle_capacity] */
    struct loss_scale loss_scale;
    int64_t updates;
    /* Over the updates that are timed: */
    int64_t tokens;
    double seconds;
    struct profile profile;
};

/* Makes an example of random token ids. Sentence pairs and chats get the lengths that the plan has assumed for them.
 * With a loss mask, the ids carry it in their low bits: see base/example.h. */
static struct example make_example(const struct bench *bench, uint64_t key) {
    const struct plan_request *request = &bench->settings.run_plan.request;
    const struct model_config *model = &bench->settings.config;
    int64_t length = request->typical_length ? request->typical_length : request->context;
    int64_t vocabulary =
        model->source_vocabulary ? min64(model->source_vocabulary, model->vocabulary) : model->vocabulary;
    int64_t targets = request->masks_loss ? divide_up(length, 2) : length;
    for (int64_t i = 0; i <= length; i++) {
        int32_t id = (int32_t)(random_at(key, (uint64_t)i) % (uint64_t)vocabulary);
        bench->ids[i] = request->masks_loss ? id << MARK_BITS | (i > length - targets ? MARK_SCORED : 0) : id;
    }
    return (struct example){
        {bench->ids, model->family->has_encoder ? length : 0}, {bench->ids, length + 1}, targets, request->masks_loss};
}

/* A bundle has no labels, and its sequences are cut from one run of random ids. */
static struct example make_bundle(const struct bench *bench, uint64_t key) {
    const struct task *task = bench->settings.task;
    const int64_t length = bench->settings.run_plan.request.typical_length + task->format.is_marked;
    const int64_t tokens = task->min_sequences * length;
    for (int i = 0; i < BUNDLE_HEADER; i++) {
        bench->ids[i] = i < task->min_sequences ? (int32_t)length : 0;
    }
    for (int64_t i = 0; i < tokens; i++) {
        const int32_t id = (int32_t)(random_at(key, (uint64_t)i) % (uint64_t)bench->settings.config.vocabulary);
        bench->ids[BUNDLE_HEADER + i] = task->format.is_marked ? id << MARK_BITS | MARK_SCORED : id;
    }
    return (struct example){.sequence = {bench->ids, BUNDLE_HEADER + tokens},
                            .targets = tokens - (task->format.is_marked ? task->min_sequences : 0)};
}

static bool supply_at_random(struct update *update, snug_error *error) {
    const struct bench *bench = update->context;
    const struct update_extent *extent = &update->result.extent;
    bool ok = may_continue(update->observer, error);
    while (ok && extent->tokens < bench->settings.run_plan.request.tokens) {
        struct example example = (bench->settings.task->format.bundle_kind ? make_bundle : make_example)(
            bench, random_at((uint64_t)update->step, (uint64_t)extent->examples));
        ok = update_add(update, &example, 0, error);
    }
    return ok;
}

/* Makes and times an update. The first one compiles kernels and finds the loss scale, so it counts only if no other
 * follows. */
static bool time_update(struct bench *bench, const snug_observer *observer, snug_error *error) {
    const struct run_plan *run_plan = &bench->settings.run_plan;
    const snug_options *options = &bench->settings.options;
    const struct optimizer_spec optimizer = resolve_optimizer_spec(options);
    struct update update = {.engine = &bench->engine,
                            .optimizer = &optimizer,
                            .observer = observer,
                            .precision = run_plan->request.precision,
                            .loss_scale = &bench->loss_scale,
                            .step = ++bench->updates,
                            .learning_rate = optimizer.learning_rate,
                            .expected_terms = bench->settings.task->format.bundle_kind ? run_plan->batch_examples
                                                                                       : run_plan->request.tokens,
                            .objective = &bench->objective,
                            .supply = supply_at_random,
                            .context = bench};
    if (options->profile.integer && bench->updates <= 2) {
        profile_begin(&bench->profile, &bench->engine.executor, run_plan);
    }
    double before = clock_seconds();
    if (!update_make(&update, error)) {
        return false;
    }
    engine_drain(&bench->engine);
    double seconds = (clock_seconds() - before) / (1 + update.result.redone);
    if (update.result.fault.is_found) {
        return FAIL(error, SNUG_FAILED, "update %s is not finite. The first bad tensor is %s.",
                    format_count(bench->updates).text, update.result.fault.place);
    }
    bench->tokens = (bench->updates > 2 ? bench->tokens : 0) + update.result.extent.tokens;
    bench->seconds = (bench->updates > 2 ? bench->seconds : 0) + seconds;
    if (options->profile.integer) {
        profile_end_update(&bench->profile, seconds * (1 + update.result.redone));
    }
    struct buffer text = {0};
    json_t *json = json_pack("{sssIsfsIsf}", "event", "step", "step", (json_int_t)bench->updates, "loss",
                             update.result.loss, "tokens", (json_int_t)update.result.extent.tokens, "seconds", seconds);
    buffer_print(&text, "update %s  loss %.4f  %s", format_count(bench->updates).text, update.result.loss,
                 format_rate((double)update.result.extent.tokens / seconds).text);
    bool ok = engine_check(&bench->engine, error) && engine_describe_update(&bench->engine, &text, json, error);
    return report_and_free(observer, SNUG_EVENT_PROGRESS, &text, json, ok, error);
}

static bool report_result(const struct bench *bench, const snug_observer *observer, snug_error *error) {
    const struct run_plan *run_plan = &bench->settings.run_plan;
    double rate = (double)bench->tokens / bench->seconds;
    double predicted = to_two_digits(run_plan_speed(run_plan).tokens_per_second);
    int64_t peak = system_peak_bytes();
    struct path text =
        path_format("Measured %s over %s update%s, against the plan's %s\n"
                    "         a peak of %s on the host, against the plan's %s",
                    format_rate(rate).text, format_count(max64(bench->updates - 1, 1)).text,
                    plural(max64(bench->updates - 1, 1)), format_rate(predicted).text, format_bytes((double)peak).text,
                    format_bytes((double)run_plan->plan.host_peak_bytes).text);
    // clang-format off
    return report_with_json(observer, SNUG_EVENT_RESULT, text.text,
                       json_pack("{ss sI sf sf sI sI}",
                                 "event", "bench",
                                 "updates", (json_int_t)bench->updates,
                                 "tokens_per_second", rate,
                                 "predicted_tokens_per_second", predicted,
                                 "host_peak_bytes", (json_int_t)peak,
                                 "predicted_host_peak_bytes", (json_int_t)run_plan->plan.host_peak_bytes),
                       error);
    // clang-format on
}

static bool run_bench(struct bench *bench, struct ranks *ranks, const snug_observer *observer, snug_error *error) {
    const struct run_plan *run_plan = &bench->settings.run_plan;
    const struct option *steps = &bench->settings.options.steps;
    memory_trim();
    bench->ids = memory_allocate(bundle_capacity(run_plan->request.context), sizeof *bench->ids, error);
    bench->objective = settings_objective(&bench->settings, &bench->engine.feed);
    bench->objective.mask_tokens.vocabulary = bench->settings.config.vocabulary;
    if (!bench->ids || !objective_open(&bench->objective, error) ||
        !launch_engine(&bench->engine, ranks, run_plan, observer, error)) {
        return false;
    }
    report(observer, SNUG_EVENT_PROGRESS, "Making random weights");
    for (int i = 0; i < run_plan->plan.program.parameter_count; i++) {
        if (!may_continue(observer, error)) {
            return false;
        }
        weights_initialize_fast(&bench->engine.executor.values, &run_plan->plan.program.parameters[i]);
    }
    const struct option *minutes = &bench->settings.options.minutes;
    double seconds = minutes->known ? 60 * minutes->real : DEFAULT_SECONDS;
    double began_at = clock_seconds();
    do {
        if (!time_update(bench, observer, error)) {
            return false;
        }
    } while (steps->known ? bench->updates < steps->integer : clock_seconds() - began_at < seconds);
    return (!bench->settings.options.profile.integer || profile_report(&bench->profile, observer, error)) &&
           report_result(bench, observer, error);
}

static bool measure(struct ranks *ranks, const void *context, const snug_observer *observer, snug_error *error) {
    const snug_options *options = context;
    struct bench bench = {.loss_scale = {FIRST_LOSS_EXPONENT}};
    struct run_plan *run_plan = &bench.settings.run_plan;
    bool ok =
        settings_resolve(&bench.settings, options, ranks, true, NEED_CONFIGURATION, observer, error) &&
        classifier_read_labels(&bench.settings, error) && run_plan_require_fit(run_plan, error) &&
        (!run_plan->parallel || !options->profile.integer ||
         FAIL(error, SNUG_INVALID, "--profile times the ops of one device. Name one --device, and use no mpirun.")) &&
        forecast_report(&bench.settings, &(struct forecast){UPDATES_UNTIMED}, NULL, error) &&
        launch_check_device(run_plan, observer, error) && run_bench(&bench, ranks, observer, error);
    memory_free(bench.ids);
    objective_close(&bench.objective);
    engine_close(&bench.engine);
    settings_free(&bench.settings);
    return ok;
}

snug_status snug_bench(const snug_options *options, const snug_observer *observer, snug_error *error) {
    return launch(measure, false, options, observer, error);
}
