/* Tests of gradient checkpointing and offloading, and of the search that chooses between them to fit a budget. */
#include "support/plans.h"

TEST(recomputation_and_offload_change_no_bit) {
    check_strategies_change_no_bit(cpu_with(GIB), rounds(20), false);
}

TEST(a_group_changes_no_bit_unless_two_sections_share_a_weight) {
    struct model_config config = shape_named("gpt-tiny");
    config.tied = false;
    struct device device = cpu_with(GIB);
    const struct plan_request request = {PLAN_TRAIN, model_source(&config), 16, 7};
    struct plan single = plan_by(&request, &device, (struct strategy){{1, 16, 1}});
    struct plan grouped = plan_by(&request, &device, (struct strategy){{1, 16, 3}, {ALL_SECTIONS}, true});
    assert_true(same_outcomes(two_updates(&single, &request, &device), two_updates(&grouped, &request, &device)));
    plan_free(&single);
    plan_free(&grouped);
}

static struct cost cost_of(const struct plan_request *request, struct strategy strategy) {
    struct device device = cpu_with(GIB);
    struct plan plan = plan_by(request, &device, strategy);
    struct cost cost = plan_update_cost(&plan, request, &device, &device.typical_rates);
    plan_free(&plan);
    return cost;
}

/* A GPT-2 block has 12 width^2 weights. No gradient needs the result of the feed-forward layer's output projection,
 * which has 4. When sublayers are checkpointed, none needs that of attention's output projection either, which has
 * 1. */
TEST(recomputation_repeats_only_the_products_whose_results_are_needed) {
    struct model_config config = shape_named("gpt2-large");
    const struct plan_request request = {PLAN_TRAIN, model_source(&config), 8, 1};
    const double per_square = 2.0 * 8 * 36 * 1280 * 1280;
    double plain = cost_of(&request, (struct strategy){{1, 8}}).flops;
    assert_near((cost_of(&request, (struct strategy){{1, 8}, {ALL_SECTIONS}}).flops - plain) / per_square, 7, 0.02);
    assert_near((cost_of(&request, (struct strategy){{1, 8}, {ALL_SECTIONS, true}}).flops - plain) / per_square, 8,
                0.02);
    assert_near((cost_of(&request, (struct strategy){{1, 8}, {1 + 36}}).flops - plain) / per_square, 3.5, 0.02);
}

/* A Llama block no longer keeps the results of its two norms and of its gate. The last block's are back at the peak. */
TEST(selective_recomputation_drops_norms_and_gates_and_repeats_no_product) {
    struct model_config config = shape_named("smollm2-135m");
    struct device device = cpu_with(GIB);
    const struct plan_request request = {PLAN_TRAIN, model_source(&config), 256, 2};
    const struct strategy selective = {{1, 1}, {.is_selective = true}};
    struct plan plain = plan_by(&request, &device, (struct strategy){{1, 1}});
    struct plan smaller = plan_by(&request, &device, selective);
    int64_t saved =
        plain.placement.peak_bytes_by_role[ROLE_ACTIVATION] - smaller.placement.peak_bytes_by_role[ROLE_ACTIVATION];
    assert_near((double)saved / (256 * 4 * (2 * 576 + 1536)), 29.5, 0.5);
    assert_near(cost_of(&request, selective).flops / cost_of(&request, (struct strategy){{1, 1}}).flops, 1, 0.002);
    plan_free(&plain);
    plan_free(&smaller);
}

/* Of 36 blocks' inputs, the peak has those of the 6 runs, and 5 more within one run. */
TEST(nested_recomputation_keeps_about_twice_the_square_root_of_the_checkpoints) {
    struct model_config config = shape_named("gpt2-large");
    struct device device = cpu_with(GIB);
    const struct plan_request request = {PLAN_TRAIN, model_source(&config), 256, 2};
    struct plan blocks = plan_by(&request, &device, (struct strategy){{1, 1}, {ALL_SECTIONS, true}});
    struct plan nested = plan_by(&request, &device, (struct strategy){{1, 1}, {ALL_SECTIONS, true, true}});
    int64_t saved =
        blocks.placement.peak_bytes_by_role[ROLE_ACTIVATION] - nested.placement.peak_bytes_by_role[ROLE_ACTIVATION];
    assert_near((double)saved / (256 * 1280 * 4), 36 - 11, 0.1);
    plan_free(&blocks);
    plan_free(&nested);
}

TEST(an_update_writes_the_state_once_and_the_gradients_once_for_each_group) {
    struct model_config config = shape_named("gpt2-large");
    config.tied = false;
    const struct plan_request request = {PLAN_TRAIN, model_source(&config), 8, 12};
    const double weight_bytes = 4 * (774030080.0 + 50257 * 1280);
    for (int64_t group = 1; group <= 12; group *= 2) {
        struct cost cost = cost_of(&request, (struct strategy){{1, 8, group}, .offloads = true});
        assert_near(cost.written_bytes[TIER_DISK] / weight_bytes, 3 + divide_up(12, group), 0.03);
    }
}

TEST(transfers_that_are_started_ahead_take_less_time_and_more_memory) {
    struct model_config config = shape_named("gpt2-large");
    struct device device = cpu_with(GIB);
    config.vocabulary = 100;
    const struct plan_request request = {PLAN_TRAIN, model_source(&config), 1024, 8};
    struct strategy strategy = {{1, 512, 8}, {ALL_SECTIONS}, true};
    double resident = cost_of(&request, (struct strategy){strategy.sizes, strategy.recomputation}).seconds;
    double waits[2];
    int64_t peaks[2];
    for (int i = 0; i < 2; i++) {
        strategy.overlap = i ? OVERLAP_NONE : OVERLAP_ALL;
        struct plan plan = plan_by(&request, &device, strategy);
        peaks[i] = plan.peak_bytes;
        waits[i] = cost_of(&request, strategy).seconds - resident;
        plan_free(&plan);
    }
    struct cost cost = cost_of(&request, strategy);
    assert_near(waits[1] * TYPICAL_DISK_BYTES_PER_SECOND / (cost.read_bytes[TIER_DISK] + cost.written_bytes[TIER_DISK]),
                1, 0.1);
    assert_true(waits[0] < 0.7 * waits[1] && peaks[0] > peaks[1]);
}

static double seconds_of(const struct plan *plan, const struct plan_request *request, const struct device *device) {
    return plan_update_cost(plan, request, device, &device->typical_rates).seconds;
}

/* Returns the time of the fastest of 60 random strategies that fit. */
static double best_of_many(const struct plan_request *request, const struct device *device, uint64_t *key) {
    double best = INFINITY;
    for (int i = 0; i < 60; i++) {
        struct strategy strategy =
            random_strategy(key, request, (struct plan_sizes){draw(key, 1, 4), 256, draw(key, 1, 2) * draw(key, 1, 4)});
        strategy.resident_bytes[TIER_DEVICE] = draw(key, 0, device->budget_bytes);
        strategy.hypotheses = 1;
        struct plan plan = plan_by(request, device, strategy);
        best = plan.fits ? fmin(best, seconds_of(&plan, request, device)) : best;
        plan_free(&plan);
    }
    return best;
}

TEST(every_budget_from_the_stated_minimum_up_is_met_and_no_random_strategy_is_much_faster) {
    static const char *const names[] = {"gpt2", "flan-t5-base", "smollm2-135m", "transformer-big"};
    for (uint64_t seed = 0; seed < (uint64_t)rounds(4); seed++) {
        uint64_t key = seed;
        struct model_config config = shape_named(names[seed % COUNT_OF(names)]);
        config.layers = (int)draw(&key, 3, 6);
        config.lora.rank = draw(&key, 0, 2) ? 0 : 8;
        const struct plan_request request = {PLAN_TRAIN, model_source(&config), 256, 8 * draw(&key, 1, 4),
                                             .beam = 4 * config.family->has_encoder};
        struct device device = cpu_with(1024 * GIB);
        struct plan unlimited = plan_for(&request, &device);
        device.budget_bytes = 1;
        struct plan smallest = plan_for(&request, &device);
        assert_true(!smallest.fits && unlimited.slowdown == 1 && unlimited.recomputed_sublayers == 0);
        for (int eighths = 0; eighths < 8; eighths += 1 + eighths) {
            device.budget_bytes = smallest.peak_bytes + (unlimited.peak_bytes - smallest.peak_bytes) * eighths / 8;
            struct plan plan = plan_for(&request, &device);
            double ratio = seconds_of(&plan, &request, &device) / best_of_many(&request, &device, &key);
            check(plan.fits && plan.peak_bytes <= device.budget_bytes && ratio < 1.1, "seed %d at %d eighths: %.3f",
                  (int)seed, eighths, ratio);
            plan_free(&plan);
        }
        plan_free(&smallest);
        plan_free(&unlimited);
    }
}

TEST(the_search_keeps_to_what_it_is_allowed) {
    struct model_config config = shape_named("gpt2");
    struct device device = cpu_with(2100 * MIB);
    struct plan_request request = {PLAN_TRAIN, model_source(&config), 1024, 4, .forbids_offload = true};
    struct plan recomputed = plan_for(&request, &device);
    assert_true(recomputed.fits && recomputed.recomputed_sublayers > 0 && recomputed.placement.bytes[TIER_DISK] == 0);
    request.recompute = RECOMPUTE_NONE;
    struct plan neither = plan_for(&request, &device);
    assert_false(neither.fits);
    request.forbids_offload = false;
    struct plan offloaded = plan_for(&request, &device);
    assert_true(offloaded.fits && offloaded.recomputed_sublayers == 0 && offloaded.placement.bytes[TIER_DISK] > 0);
    device.disk_budget_bytes = MIB;
    struct plan without_disk = plan_for(&request, &device);
    assert_true(!without_disk.fits && without_disk.peak_bytes <= device.budget_bytes);
    request.recompute = RECOMPUTE_ALL;
    device.budget_bytes = 100 * GIB;
    struct plan forced = plan_for(&request, &device);
    assert_int_equal(forced.recomputed_sublayers, 24);
    struct plan *plans[] = {&recomputed, &neither, &offloaded, &without_disk, &forced};
    for (int i = 0; i < COUNT_OF(plans); i++) {
        plan_free(plans[i]);
    }
}

/* Whether a resumed run's plan under `budget` keeps the run's earlier sizes. */
static bool keeps_sizes(struct plan_request request, int64_t budget) {
    struct device device = cpu_with(budget);
    struct plan plan = plan_for(&request, &device);
    bool is_kept = memcmp(&plan.strategy.sizes, &request.resumed_sizes, sizeof request.resumed_sizes) == 0;
    assert_true(plan.fits);
    plan_free(&plan);
    return is_kept;
}

TEST(a_resumed_run_keeps_its_sizes_unless_they_are_overruled_or_have_become_slow) {
    struct model_config config = shape_named("gpt2");
    struct plan_request request = {PLAN_TRAIN, model_source(&config), 256, 32, .resumed_sizes = {6, 307, 1}};
    struct device device = cpu_with(100 * GIB);
    struct plan unlimited = plan_for(&request, &device);
    assert_true(keeps_sizes(request, unlimited.peak_bytes) && keeps_sizes(request, unlimited.peak_bytes - 100 * MIB));
    assert_false(keeps_sizes(request, 700 * MIB));
    request.forced_sequences = 5;
    assert_false(keeps_sizes(request, 100 * GIB));
    plan_free(&unlimited);
    request.forced_sequences = 0;
    for (device.budget_bytes = 700 * MIB; device.budget_bytes < 3 * GIB; device.budget_bytes += 300 * MIB) {
        request.resumed_sizes = (struct plan_sizes){0};
        struct plan first = plan_for(&request, &device);
        request.resumed_sizes = first.strategy.sizes;
        assert_true(keeps_sizes(request, device.budget_bytes));
        plan_free(&first);
    }
}
