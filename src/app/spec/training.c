/* The defaults for a run's length, its warm-up and its validation, and the spec that holds them. */
#include "app/spec/training.h"

#include "app/spec/decoding.h"
#include "app/spec/optimizer.h"
#include "app/spec/sizing.h"
#include "compiler/planner/speed.h"
#include "train/checkpoint.h"

/* The rules for the default --epochs, --eval-every and --warmup, which the help of those options states. */
enum {
    TOKENS_PER_PARAMETER = 20, /* compute-optimal, by Hoffmann et al. (2022) */
    EVAL_EVERY_MULTIPLE = 50,
    MAX_WARMUP = 200,
    MAX_MUON_WARMUP = 20,
};
/* By default, validating takes at most this share of the time of training. */
static const double MAX_SHARE_VALIDATING = 0.057;
/* The time of a token in a forward pass, and in each hypothesis of a beam, as a share of the time to train on it. Both
 * include a margin. */
static const double FORWARD_COST = 0.4;
static const double SEARCH_COST = 0.5;
/* The FLOPs that a forward and a backward pass take for each parameter and token. */
enum { FLOPS_PER_PARAMETER = 6 };
/* In the order of the values of --best. */
enum { BEST_AUTO, BEST_NONE, BEST_LOSS };
/* The words of --schedule are `auto`, and then those of `enum schedule`. */
enum { SCHEDULE_AUTO, FIRST_SCHEDULE };

struct batching resolve_batching(const struct settings *settings, struct data_size size) {
    const snug_options *options = &settings->options;
    const struct plan_request *request = &settings->run_plan.request;
    return (struct batching){
        .tokens = size.targets,
        .context = request->context,
        .examples = size.pairs ? options->batch_examples.integer : request->sequences,
        .seed = options->seed.integer,
        .pairs = size.pairs,
        .max_tokens = options->batch_tokens.integer,
        .start_token = settings->config.start_token,
        .unpack = settings->task->format.unpack,
        .mix = size.mix,
    };
}

static struct schedule_spec resolve_length(struct settings *settings, const struct batching *batching) {
    snug_options *options = &settings->options;
    int64_t update_tokens = settings->run_plan.request.tokens;
    if (options->minutes.known || options->steps.known) {
        return (struct schedule_spec){.steps = options->steps.known ? options->steps.integer : -1,
                                      .seconds = 60 * options->minutes.real};
    }
    if (options->tokens.known) {
        return (struct schedule_spec){.steps = divide_up(options->tokens.integer, update_tokens),
                                      .tokens = options->tokens.integer};
    }
    double updates_per_epoch = (double)batching_updates_per_epoch(batching);
    double wanted = TOKENS_PER_PARAMETER * (double)program_parameter_total(&settings->run_plan.plan.program);
    int64_t pretraining_epochs = clamp64(llround(wanted / (double)update_tokens / updates_per_epoch), 1,
                                         settings->config.family->defaults.max_epochs);
    const struct task_defaults *defaults = &settings->task->defaults;
    double tuning_epochs =
        (double)clamp64(llround(defaults->updates / updates_per_epoch), 1, max64(defaults->max_epochs, 1));
    double epochs = option_default_real(&options->epochs, !options_pretrain(options)     ? tuning_epochs
                                                          : settings->default_epochs > 0 ? settings->default_epochs
                                                                                         : (double)pretraining_epochs);
    return (struct schedule_spec){.steps = max64(1, llround(epochs * updates_per_epoch)),
                                  .tokens =
                                      batching->examples ? 0 : max64(1, llround(epochs * (double)batching->tokens))};
}

double expected_tokens(const struct schedule_spec *schedule, const struct run_plan *run_plan) {
    return schedule->tokens > 0   ? (double)schedule->tokens
           : schedule->steps >= 0 ? (double)schedule->steps * (double)run_plan->request.tokens
                                  : schedule->seconds * run_plan_speed(run_plan).tokens_per_second;
}

struct schedule_spec resolve_schedule(struct settings *settings, struct data_size size) {
    snug_options *options = &settings->options;
    struct plan_request *request = &settings->run_plan.request;
    const struct batching batching = resolve_batching(settings, size);
    if (settings->task->format.bundle_kind) {
        request->tokens = batching_expected_tokens(&batching, 0);
        request->lengths =
            (struct known_lengths){(double)size.targets / (double)max64(size.pairs, 1) / settings->task->min_sequences};
    } else if (size.pairs) {
        bool has_sources = settings->task->format.has_sources;
        double unscored_per_target = (double)size.all_tokens / (double)size.targets - 1;
        request->tokens = batching_expected_tokens(&batching, 0);
        request->prompt_tokens = has_sources ? 0 : llround(unscored_per_target * (double)request->tokens);
        request->lengths = (struct known_lengths){(double)size.all_tokens / (has_sources ? 2 : 1) / (double)size.pairs,
                                                  has_sources ? unscored_per_target : 0};
    }
    if (options->early_decay.integer == ANSWER_AUTO) {
        bool is_open_ended = options_pretrain(options) && !options_give_length(options) && !options->patience.integer;
        options->early_decay.integer = is_open_ended ? ANSWER_YES : ANSWER_NO;
    }
    struct schedule_spec schedule = resolve_length(settings, &batching);
    /* After too short a warm-up, AdamW leaves a new model stuck at the unigram loss for a long time, so it gets a
     * longer one. Muon does not have that problem. */
    bool is_adamw = request->optimizer.kind == OPTIMIZER_ADAMW || request->optimizer.kind == OPTIMIZER_ADAMW8;
    bool is_muon = request->optimizer.kind == OPTIMIZER_MUON;
    /* Under the high weight decay of repeated data, the loss hardly falls while the rate is level. */
    bool decays_throughout = is_muon && options_pretrain(options) &&
                             expected_tokens(&schedule, &settings->run_plan) > FEW_EPOCHS * (double)batching.tokens;
    if (options->schedule.integer == SCHEDULE_AUTO) {
        options->schedule.integer = FIRST_SCHEDULE + (decays_throughout ? SCHEDULE_LINEAR : SCHEDULE_TRAPEZOID);
    }
    schedule.kind = (enum schedule)(options->schedule.integer - FIRST_SCHEDULE);
    schedule.decays_early = options->early_decay.integer == ANSWER_YES;
    schedule.warmup_divisor = options->arch.known && is_adamw ? 3 : 10;
    schedule.max_warmup = options->arch.known && is_muon ? MAX_MUON_WARMUP : MAX_WARMUP;
    schedule.warmup = options->warmup.known ? options->warmup.integer : -1;
    if (schedule.steps >= 0) {
        schedule.warmup = option_default_integer(&options->warmup, schedule_warmup(&schedule, schedule.steps));
    }
    return schedule;
}

/* The default --eval-every keeps validation to a small share of the time. Each new best is also saved, which on a fast
 * GPU takes longer than validating, so the interval grows to allow for that, but only up to an epoch, so that
 * overfitting is still seen. It uses typical hardware speeds and not measured ones, so that timing noise cannot change
 * which checkpoint becomes the model. */
static int64_t default_eval_every(const struct settings *settings, const struct batching *batching,
                                  double validated_tokens) {
    const struct run_plan *run_plan = &settings->run_plan;
    const struct device_rates *rates = &run_plan->device.typical_rates;
    const struct program *program = &run_plan->plan.program;
    double tokens = (double)run_plan->request.tokens;
    double update_seconds =
        FLOPS_PER_PARAMETER * (double)program_weight_total(program) * tokens / fmax(rates->flops, rates->half_flops);
    double save_seconds = (double)checkpoint_bytes(program, &settings->config) / TYPICAL_DISK_BYTES_PER_SECOND;
    double for_validating = validated_tokens / tokens / MAX_SHARE_VALIDATING;
    double for_saving =
        fmin(save_seconds / update_seconds / MAX_SHARE_VALIDATING, (double)batching_updates_per_epoch(batching));
    return round_up((int64_t)fmax(for_validating, for_saving) + 1, EVAL_EVERY_MULTIPLE);
}

static bool resolve_validation(struct validation_spec *spec, struct settings *settings, const struct batching *batching,
                               int64_t targets, snug_error *error) {
    snug_options *options = &settings->options;
    bool translates = settings->task->translates;
    int64_t best = options->best.integer;
    enum metric metric = best >= BEST_LOSS                         ? (enum metric)(best - BEST_LOSS + METRIC_LOSS)
                         : translates                              ? METRIC_BLEU
                         : settings->task->defaults.ranks_by_score ? METRIC_SCORE
                                                                   : METRIC_LOSS;
    double cost = FORWARD_COST + (translates ? SEARCH_COST * (double)(options->beam.integer + 1) : 0);
    /* Early stopping always ends on weights that are worse than the best, and that the schedule has not annealed. */
    bool wants_best = best >= BEST_LOSS || options->patience.integer > 0;
    *spec = (struct validation_spec){
        .targets = targets,
        .every = option_default_integer(&options->eval_every,
                                        default_eval_every(settings, batching, cost * (double)targets)),
        .cost = cost,
        .has_baseline = targets > 0 && options->model.known && !head_is_untrained(&settings->config.head),
        .metric = targets > 0 ? metric : METRIC_NONE,
        .choice = best == BEST_NONE ? CHOOSE_LAST
                  : wants_best      ? CHOOSE_BEST
                                    : CHOOSE_CLEARLY_BEST,
        .patience = options->patience.integer,
        .min_improvement = options->min_improvement.real,
        .search = resolve_search(options),
    };
    return (metric != METRIC_SCORE || settings->task->conclude ||
            FAIL(error, SNUG_INVALID, "--best score is for classifiers, embeddings and DPO.")) &&
           (metric == METRIC_LOSS || metric == METRIC_SCORE || translates ||
            FAIL(error, SNUG_INVALID, "%s is for a model with an encoder. For this one, give --best loss.",
                 metric_name(metric))) &&
           (targets > 0 || !wants_best ||
            FAIL(error, SNUG_INVALID, "--best and --patience need validation, and this run has none."));
}

bool resolve_train_spec(struct train_spec *spec, struct settings *settings, struct data_size size,
                        int64_t valid_targets, snug_error *error) {
    snug_options *options = &settings->options;
    const struct batching batching = resolve_batching(settings, size);
    resolve_weight_decay(options, batching_updates_per_epoch(&batching));
    *spec = (struct train_spec){
        .optimizer = resolve_optimizer_spec(options),
        .schedule = resolve_schedule(settings, size),
        .checkpoints = {.save_every = options->save_every.known ? options->save_every.integer : -1,
                        .keep = options->keep.integer,
                        .average = options->average.integer},
    };
    return resolve_validation(&spec->validation, settings, &batching, valid_targets, error);
}
