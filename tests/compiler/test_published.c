/* Tests the cost model against the published runs of llm.c and LLMQ, and that the GPU efficiencies are the best fit to
 * those runs. */
#include "app/spec/settings.h"
#include "compiler/planner/speed.h"
#include "runtime/hardware/machine.h"
#include "support/process.h"

#define RUNS_PATH SNUG_SOURCE "/../shared/hardware/published-runs.tsv"

enum { ID, GPU, GPU_COUNT, FRAMEWORK, MODEL, PRECISION, MICRO_BATCH = 7, CONTEXT, SPEED, BATCH, FLAGS = 14, COLUMNS };
enum { MAX_RUNS = 16, EXPECTED_RUNS = 11, CONSTANTS = 2 };

static const double MAX_MEDIAN_ERROR = 0.15;
static const double MAX_ERROR = 0.35;

struct published {
    const char *cells[COLUMNS];
    const char *arch;
    struct card_peaks peaks;
    snug_options *options;
    struct settings settings;
};

struct runs {
    struct published items[MAX_RUNS];
    int count;
};

static double figure(const struct published *run, int column) {
    return strtod(run->cells[column], NULL);
}

static const char *arch_of(const char *model) {
    static const char *const names[][2] = {{"GPT-2 124M", "gpt2"},           {"GPT-2 350M", "gpt2-medium"},
                                           {"GPT-2 1558M", "gpt2-xl"},       {"Qwen2.5-0.5B", "qwen2.5-0.5b"},
                                           {"Qwen2.5-1.5B", "qwen2.5-1.5b"}, {"Qwen2.5-3B", "qwen2.5-3b"},
                                           {"Qwen2.5-7B", "qwen2.5-7b"},     {"Qwen2.5-14B", "qwen2.5-14b"}};
    for (int i = 0; i < COUNT_OF(names); i++) {
        if (strncmp(model, names[i][0], strlen(names[i][0])) == 0) {
            return names[i][1];
        }
    }
    fail_at(__FILE__, __LINE__, "no shape for %s", model);
}

/* Whether snug can model a published run. It has no fp8, no TF32 and no attention that stores its scores, and on a
 * Radeon it uses its own matrix kernels. The L40S is left out because LLMQ's authors find it far below its
 * specification. */
static bool is_comparable(const char *const *cells) {
    return strncmp(cells[FRAMEWORK], "llm", 3) == 0 && strcmp(cells[PRECISION], "bf16") == 0 &&
           strstr(cells[FLAGS], "cudnn-flash") && strcmp(cells[GPU], "L40S") != 0;
}

static struct runs *read_runs(void) {
    if (!path_exists(RUNS_PATH)) {
        skip_because("the table of published runs is not there");
    }
    struct runs *runs = scratch_memory(1, sizeof *runs);
    char *text = read_file(RUNS_PATH, NULL);
    for (char *line = NULL; (line = strsep(&text, "\n")) && *line;) {
        struct published *run = &runs->items[runs->count];
        for (int i = 0; i < COLUMNS; i++) {
            run->cells[i] = line ? strsep(&line, "\t") : "";
        }
        if (is_comparable(run->cells)) {
            run->arch = arch_of(run->cells[MODEL]);
            assert_true(++runs->count < MAX_RUNS);
        }
    }
    assert_int_equal(runs->count, EXPECTED_RUNS);
    return runs;
}

/* Plans a published run with its own micro-batch and gradient checkpointing, and one GPU's share of the batch. Those
 * trainers keep less state and have faster links than snug assumes, so nothing is offloaded or exchanged here. */
static void plan_as_run(struct published *run, const struct catalogue *catalogue) {
    const struct label batch = format_label("%.0f", figure(run, BATCH) / figure(run, GPU_COUNT));
    const char *const words[][2] = {
        {"arch", run->arch},   {"hardware", run->cells[GPU]}, {"context", run->cells[CONTEXT]},
        {"precision", "bf16"}, {"batch-tokens", batch.text},  {"dropout", "0"},
        {"offload", "none"},   {"recompute", "none"},         {"optimizer", "adamw"}};
    assert_ok(run->options = snug_options_create("plan", &failure));
    for (int i = 0; i < COUNT_OF(words); i++) {
        assert_ok(snug_options_set(run->options, words[i][0], words[i][1], &failure) == SNUG_OK);
    }
    assert_ok(settings_resolve(&run->settings, run->options, NULL, false, NEED_CONFIGURATION, NULL, &failure));
    struct run_plan *run_plan = &run->settings.run_plan;
    bool by_block = strstr(run->cells[FLAGS], "recompute-block");
    const struct strategy strategy = {
        {(int64_t)figure(run, MICRO_BATCH), run_plan->device.best_loss_chunk_rows},
        {by_block || strstr(run->cells[FLAGS], "recompute-ffn") ? ALL_SECTIONS : 0, by_block}};
    plan_free(&run_plan->plan);
    run_plan->device.unused_fusions = ALL_FUSIONS; /* as in those trainers */
    assert_ok(plan_compile(&run_plan->plan, &run_plan->request, &run_plan->device, strategy, &failure));
    run->peaks = card_peaks_of(catalogue_find(catalogue, run->cells[GPU], &failure));
}

/* Returns the predicted throughput of a run over the published one. */
static double ratio_with(struct published *run, struct efficiency efficiency) {
    struct run_plan *run_plan = &run->settings.run_plan;
    cuda_specify(&run_plan->device, run_plan->device.generation, run->peaks, efficiency);
    return run_plan_speed(run_plan).tokens_per_second * figure(run, GPU_COUNT) / figure(run, SPEED);
}

static double squared_error(struct runs *runs, const char *left_out, const double *constants) {
    double sum = 0;
    for (struct published *run = runs->items; run < runs->items + runs->count; run++) {
        if (strcmp(run->cells[GPU], left_out) != 0) {
            sum += pow(log(ratio_with(run, (struct efficiency){constants[0], constants[1]})), 2);
        }
    }
    return sum;
}

/* Fits the efficiencies to all runs but those on the GPU `left_out`, by coordinate descent on the squared logarithms of
 * the ratios. Only the first efficiency may exceed 1, as a boosted clock allows. */
static struct efficiency fit_without(struct runs *runs, const char *left_out) {
    static const double upper_bounds[CONSTANTS] = {1.15, 1};
    double constants[CONSTANTS] = {0.8, 0.8};
    double smallest = squared_error(runs, left_out, constants);
    for (int hundredths = 4; hundredths > 0;) {
        double before = smallest;
        for (int move = 0; move < 2 * CONSTANTS; move++) {
            double tried[CONSTANTS];
            memcpy(tried, constants, sizeof tried);
            tried[move / 2] = fmin(tried[move / 2] + (move % 2 ? -0.01 : 0.01) * hundredths, upper_bounds[move / 2]);
            double sum = squared_error(runs, left_out, tried);
            memcpy(constants, tried, sum < smallest ? sizeof tried : 0);
            smallest = fmin(smallest, sum);
        }
        hundredths /= smallest < before ? 1 : 2;
    }
    return (struct efficiency){constants[0], constants[1]};
}

static void check_errors(const struct runs *runs, const double *ratios) {
    double median = INFINITY;
    double worst = 0;
    for (int i = 0; i < runs->count; i++) {
        int no_larger = 0;
        for (int j = 0; j < runs->count; j++) {
            no_larger += fabs(ratios[j] - 1) <= fabs(ratios[i] - 1);
        }
        median = 2 * no_larger > runs->count ? fmin(median, fabs(ratios[i] - 1)) : median;
        worst = fmax(worst, fabs(ratios[i] - 1));
        fprintf(stderr, "%-22s %+.1f%%\n", runs->items[i].cells[ID], 100 * (ratios[i] - 1));
    }
    fprintf(stderr, "median error %.1f%%, worst %.1f%%\n", 100 * median, 100 * worst);
    assert_true(median <= MAX_MEDIAN_ERROR && worst <= MAX_ERROR);
}

TEST(each_card_is_predicted_by_constants_that_were_fitted_without_it) {
    struct runs *runs = read_runs();
    struct catalogue catalogue;
    double ratios[MAX_RUNS] = {0};
    assert_ok(catalogue_load(&catalogue, &failure));
    for (int i = 0; i < runs->count; i++) {
        plan_as_run(&runs->items[i], &catalogue);
    }
    catalogue_free(&catalogue);
    for (int i = 0; i < runs->count; i++) {
        ratios[i] = ratio_with(&runs->items[i], fit_without(runs, runs->items[i].cells[GPU]));
    }
    const struct efficiency fitted = fit_without(runs, "");
    fprintf(stderr, "fitted to all: %.2f, %.2f\n", fitted.halved_tensor, fitted.full_tensor);
    for (int i = 0; i < runs->count; i++) {
        settings_free(&runs->items[i].settings);
        snug_options_free(runs->items[i].options);
    }
    check_errors(runs, ratios);
    assert_near(fitted_efficiency.halved_tensor, fitted.halved_tensor, 0.015);
    assert_near(fitted_efficiency.full_tensor, fitted.full_tensor, 0.015);
}

/* None of the published runs used a disk, so the host gets more memory than a plan would assume. */
TEST(snug_s_own_plans_for_those_runs_come_near_them_too) {
    if (rounds(1) == 1) {
        skip_because("it is slow; make check-full runs it");
    }
    const struct runs *runs = read_runs();
    double ratios[MAX_RUNS] = {0};
    for (int i = 0; i < runs->count; i++) {
        const struct published *run = &runs->items[i];
        struct process process =
            snug_ok("plan --json --arch %s --hardware '%sx%s' --context %s --batch-tokens %s --dropout 0 "
                    "--optimizer adamw --host-memory 1024G",
                    run->arch, run->cells[GPU_COUNT], run->cells[GPU], run->cells[CONTEXT], run->cells[BATCH]);
        ratios[i] =
            number_at(json_array_get(parse_lines(process.out, NULL), 0), "tokens_per_second") / figure(run, SPEED);
    }
    check_errors(runs, ratios);
}
