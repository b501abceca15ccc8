/* Draws random models and strategies, and runs their plans on the executor. */
#include "support/plans.h"

#include "models/tuning.h"

#include "base/checksum.h"
#include "compiler/planner/compiler.h"
#include "models/formats/weights.h"

struct model_config shape_named(const char *name) {
    struct model_config config;
    assert_ok(model_config_for_arch(name, &config, &failure));
    return config;
}

/* One time in two: freezes the token tables and perhaps the first layer, and trains two rows of the tables. */
static void draw_tuning(uint64_t key, struct model_config *config) {
    static char *targets[] = {"lm_head", "wte", "embed_tokens", "q_proj", "c_fc", "q"};
    if (draw(&key, 0, 1)) {
        return;
    }
    config->tuning.frozen = draw(&key, 0, 1) ? (struct name_patterns){"wte\0shared\0embed_tokens\0lm_head"}
                                             : (struct name_patterns){"wte\0shared\0embed_tokens\0layers.0\0h.0"};
    config->lora.targets = (struct names){targets, draw(&key, 0, 1)              ? 0
                                                   : config->family->has_encoder ? 1
                                                                                 : COUNT_OF(targets)};
    config->lora.dropout = 0.1 * (double)draw(&key, 0, 1);
    assert_ok(token_rows_add(&config->needed_rows, 0, &failure) &&
              token_rows_add(&config->needed_rows, config->vocabulary - 1, &failure) &&
              tuning_add_needed_rows(config, &failure));
}

struct model_config random_shape(uint64_t *key) {
    static const char *const names[] = {"gpt-tiny",     "transformer-tiny", "flan-t5-small", "t5-small",
                                        "qwen2.5-0.5b", "gemma-3-270m",     "phi-4-mini",    "olmo-2-1b",
                                        "opus-mt",      "mbart-large-50"};
    struct model_config config = shape_named(names[draw(key, 0, COUNT_OF(names) - 1)]);
    config.layers = (int)draw(key, 1, 4);
    config.heads = (int)draw(key, 1, 4);
    config.width = config.heads * 2 * (int)draw(key, 1, 12);
    config.head_size = 0;
    config.rotary_share *= model_head_size(&config) % 8 == 0; /* RoPE rotates pairs */
    config.kv_heads = config.kv_heads ? 1 : 0;
    config.lora = (struct lora){draw(key, 0, 3) ? 0 : 3, 6};
    config.ffn = (int)draw(key, 1, 200);
    config.vocabulary = (int)draw(key, 2, 900);
    config.positions = (int)draw(key, 1, 90);
    config.tied = draw(key, 0, 1);
    config.attention_dropout = 0.1 * (double)draw(key, 0, 1);
    config.embedding_dropout = 0.1 * (double)draw(key, 0, 1);
    config.residual_dropout = 0.1 * (double)draw(key, 0, 1);
    config.ffn_dropout = 0.1 * (double)draw(key, 0, 1);
    config.window = config.window ? (int)draw(key, 2, 40) : 0;
    config.types.quantised_tables = draw(key, 0, 1) ? TYPE_INT8 : TYPE_F32;
    draw_tuning(~*key, &config);
    return config;
}

struct device cpu_with(int64_t budget) {
    struct device device;
    assert_ok(cpu_describe(&device, 2, budget, &failure));
    device.spill_folder = ".";
    device.disk_budget_bytes = INT64_MAX;
    return device;
}

struct plan plan_for(const struct plan_request *request, const struct device *device) {
    struct plan plan;
    assert_ok(plan_search(&plan, request, device, &failure));
    return plan;
}

struct plan plan_by(const struct plan_request *request, const struct device *device, struct strategy strategy) {
    struct compiler compiler = {request, device};
    struct plan plan = {0};
    assert_ok(compiler_measure(&compiler, strategy, &plan, &failure) && compiler_place(&compiler, &plan, &failure));
    compiler_free(&compiler);
    return plan;
}

struct plan_request random_request(uint64_t *key, const struct model_config *config) {
    static const enum value_type precisions[] = {TYPE_F32, TYPE_F32, TYPE_BF16, TYPE_F16};
    static const enum value_type frozen[] = {TYPE_F32, TYPE_INT8, TYPE_NF4};
    struct plan_request request = {PLAN_TRAIN, model_source(config),   config->positions, draw(key, 1, 7),
                                   .beam = 2,  .label_smoothing = 0.1F};
    request.precision = precisions[draw(key, 0, 3)];
    request.frozen = frozen[config->lora.rank ? draw(key, 0, 2) : 0];
    request.optimizer.kind = (enum optimizer_kind)draw(key, 0, OPTIMIZER_MUON);
    request.optimizer.has_momentum = draw(key, 0, 1);
    return request;
}

struct plan_sizes with_random_cuts(uint64_t key, struct plan_sizes sizes) {
    sizes.slice_numbers = (draw(&key, 0, 2) == 0) * draw(&key, 1, 4000);
    sizes.sequence_chunk_rows = (draw(&key, 0, 2) == 0) * draw(&key, 5, 80);
    return sizes;
}

struct strategy random_strategy(uint64_t *key, const struct plan_request *request, struct plan_sizes sizes) {
    struct strategy strategy = {sizes};
    strategy.recomputation.sections =
        (int)draw(key, 0, 6 * (int64_t)((const struct model_config *)request->model.definition)->layers);
    strategy.recomputation.by_block = draw(key, 0, 1);
    strategy.recomputation.is_selective = draw(&(uint64_t){*key + 1}, 0, 1);
    strategy.offloads = draw(key, 0, 3);
    for (enum tier tier = 0; tier < TIER_DISK; tier++) {
        strategy.resident_bytes[tier] =
            draw(key, 0, 1)
                ? 0
                : draw(key, 0, 200 * KIB * ((const struct model_config *)request->model.definition)->layers);
    }
    if (!strategy.offloads && strategy.recomputation.by_block) {
        strategy.recomputation = (struct recomputation){ALL_SECTIONS, .by_block = true, .is_nested = true};
    }
    strategy.overlap = (enum overlap)max64(draw(key, -2, OVERLAP_NONE), 0);
    return strategy;
}

static void add_example(struct feed *feed, const struct plan_request *request, uint64_t *key, int64_t example) {
    int32_t *tokens = scratch_memory(request->context + 1, sizeof *tokens);
    for (int i = 0; i <= request->context; i++) {
        tokens[i] = (int32_t)draw(key, 0, request->model.vocabulary - 1);
    }
    struct id_span source = {tokens + 1, request->model.has_encoder ? draw(key, 1, request->context) : 0};
    struct id_span sequence = {tokens, 1 + draw(key, 1, request->context)};
    feed_add_example(feed, &(struct example){.source = source, .sequence = sequence}, example);
}

static uint64_t hash_state(struct executor *executor) {
    const struct program *program = &executor->plan->program;
    uint64_t hash = 0;
    for (int id = 1; id < program->value_count; id++) {
        if (value_is_persistent(&program->values[id])) {
            int64_t bytes = value_bytes(&program->values[id]);
            char *content = scratch_memory(bytes, 1);
            value_read(&executor->values, id, 0, content, bytes);
            hash = random_at(hash, hash_bytes(content, bytes));
        }
    }
    return hash;
}

struct outcome two_updates(const struct plan *plan, const struct plan_request *request, const struct device *device) {
    struct executor executor;
    struct feed feed;
    struct outcome outcome = {0};
    uint64_t key = 0;
    assert_ok(executor_open(&executor, plan, device, &failure) && feed_open(&feed, &executor, &failure));
    for (int i = 0; i < plan->program.parameter_count; i++) { /* an adapter's copies too, which a run would load */
        weights_initialize_one(&executor.values, &plan->program.parameters[i], 3);
    }
    for (int64_t step = 1; step <= 2; step++) {
        struct run_state state = {
            .dropout_key = key + 1, .loss_scale = 0.01F, .update = {1e-4, 0.9, 0.95, 0.1, step, 1}};
        for (int64_t example = 0; example < request->sequences; example++) {
            bool has_more = example + 1 < request->sequences;
            add_example(&feed, request, &key, example);
            if (!has_more || !feed_has_room(&feed, SEGMENT_TRAIN, request->context,
                                            request->model.has_encoder ? request->context : 0)) {
                feed_train(&feed, &state, has_more);
            }
        }
        outcome.totals = feed_read_totals(&feed);
        executor_run(&executor, SEGMENT_UPDATE, &state);
    }
    add_example(&feed, request, &key, 0);
    outcome.validation_loss = feed_run_loss(&feed, SEGMENT_EVALUATE, &(struct run_state){0});
    outcome.state = hash_state(&executor);
    assert_ok(value_store_check(&executor.values, &failure));
    feed_close(&feed);
    executor_close(&executor);
    return outcome;
}

bool same_outcomes(struct outcome a, struct outcome b) {
    return a.totals.loss == b.totals.loss && a.totals.squared_norm == b.totals.squared_norm &&
           a.validation_loss == b.validation_loss && a.state == b.state;
}

void check_strategies_change_no_bit(struct device device, int seeds, bool in_fp32) {
    int64_t offloaded[TIER_COUNT] = {0};
    device.spill_folder = ".";
    for (uint64_t seed = 0; seed < (uint64_t)seeds; seed++) {
        uint64_t key = seed;
        struct model_config config = random_shape(&key);
        config.positions = device_is_gpu(&device) ? config.positions % 8 + 1 : config.positions;
        struct plan_request request = random_request(&key, &config);
        request.precision = in_fp32 ? TYPE_F32 : request.precision;
        struct plan_sizes sizes = {draw(&key, 1, 3), draw(&key, 1, 200), draw(&key, 1, 3)};
        sizes = with_random_cuts(~key, sizes);
        struct plan plain = plan_by(&request, &device, (struct strategy){sizes});
        struct plan other = plan_by(&request, &device, random_strategy(&key, &request, sizes));
        struct outcome expected = two_updates(&plain, &request, &device);
        check(same_outcomes(two_updates(&other, &request, &device), expected), "seed %d differs", (int)seed);
        plan_separate_values(&other);
        check(device_is_gpu(&device) || same_outcomes(two_updates(&other, &request, &device), expected),
              "seed %d differs in the checking mode", (int)seed);
        for (enum tier tier = 0; tier < TIER_COUNT; tier++) {
            offloaded[tier] += other.placement.bytes[tier];
        }
        plan_free(&plain);
        plan_free(&other);
    }
    assert_true(offloaded[TIER_DISK] > 0 && (offloaded[TIER_HOST] > 0) == device_is_gpu(&device));
}

/* Checks that the plan of `strategy` and the plain one without its cuts give the same losses and gradient norm to
 * within rounding. Returns the number of slices of the head. */
static int compare_with_whole(const struct plan_request *request, const struct device *device, struct strategy strategy,
                              int seed) {
    const struct plan_sizes sizes = strategy.sizes;
    struct plan whole =
        plan_by(request, device, (struct strategy){{sizes.micro_batch_sequences, sizes.loss_chunk_rows, sizes.group}});
    struct plan cut = plan_by(request, device, strategy);
    struct outcome expected = two_updates(&whole, request, device);
    struct outcome actual = two_updates(&cut, request, device);
    double error = fmax(fmax(fabs(actual.totals.loss / expected.totals.loss - 1),
                             fabs(actual.validation_loss / expected.validation_loss - 1)),
                        fabs(sqrt(actual.totals.squared_norm / expected.totals.squared_norm) - 1));
    check(error < (request->precision == TYPE_F32 ? 1e-5 : 1e-2), "seed %d differs by %g", seed, error);
    int slices = cut.head_slices;
    plan_free(&whole);
    plan_free(&cut);
    return slices;
}

void check_sliced_head_with_extras(struct device device, enum value_type precision) {
    static char *targets[] = {"lm_head", "embed_tokens", "q_proj"};
    struct model_config config = shape_named("qwen2.5-0.5b");
    config.layers = config.heads = config.kv_heads = 1;
    config.width = config.head_size = config.ffn = 32;
    config.vocabulary = 150;
    config.lora = (struct lora){16, 16, .targets = {targets, COUNT_OF(targets)}};
    /* Most tokens are trained rows, in runs that cross the slices of 64. */
    for (int id = 0; id < config.vocabulary; id++) {
        assert_ok(id % 50 < 10 || token_rows_add(&config.needed_rows, id, &failure));
    }
    assert_ok(tuning_add_needed_rows(&config, &failure));
    const struct plan_request request = {PLAN_TRAIN, model_source(&config),   6,
                                         2,          .label_smoothing = 0.1F, .precision = precision};
    device.spill_folder = ".";
    assert_int_equal(compare_with_whole(&request, &device, (struct strategy){{2, 12, 1, 2048, 5}, .offloads = true}, 0),
                     3);
}

void check_cuts_change_only_rounding(struct device device, int seeds, bool in_fp32) {
    int sliced_heads = 0;
    device.spill_folder = ".";
    for (uint64_t seed = 0; seed < (uint64_t)seeds; seed++) {
        uint64_t key = seed;
        struct model_config config = random_shape(&key);
        config.positions = device_is_gpu(&device) ? config.positions % 8 + 4 : config.positions;
        struct plan_request request = random_request(&key, &config);
        request.precision = in_fp32 ? TYPE_F32 : request.precision;
        request.masks_loss = !config.family->has_encoder && draw(&key, 0, 1);
        struct plan_sizes sizes = {draw(&key, 1, 3), draw(&key, 1, 200), draw(&key, 1, 3)};
        sizes.slice_numbers = draw(&key, 1, 4000);
        sizes.sequence_chunk_rows = draw(&key, 2, config.positions + 2);
        sliced_heads += compare_with_whole(&request, &device, random_strategy(&key, &request, sizes), (int)seed) > 0;
    }
    assert_true(sliced_heads > 0);
}
