/* Each generation of NVIDIA's cards: NVRTC compiles the kernels without spills, and their results on the stand-in agree
 * with the CPU's. */
#include "runtime/cuda/toolkit.h"
#include "runtime/gpu/arguments.h"
#include "runtime/gpu/sources.h"
#include "support/gpus.h"

static void check_no_spills(const struct toolkit *toolkit, struct module_key key) {
    struct buffer source = {0};
    struct compiled compiled;
    assert_ok(module_append_source(&source, key, &failure));
    assert_ok(toolkit_compile(toolkit, buffer_text(&source), &compiled, &failure));
    const char *log = buffer_text(&compiled.log);
    assert_contains(log, " bytes stack frame");
    for (const char *at = log; (at = strstr(at, " bytes stack frame")); at++) {
        const char *clean = " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads";
        check(strncmp(at - 2, clean, strlen(clean)) == 0, "in %s, with size %d, bias %d and dropout %d:\n%s",
              precision_name(key.half), key.size, key.is_biased, key.drops, log);
    }
    compiled_free(&compiled);
    buffer_free(&source);
}

/* Compiles every module that an op can ask for under CUDA. */
static void check_all_modules(int generation, enum value_type type) {
    static const struct module_key plain[] = {{MODULE_ROWS},
                                              {MODULE_ROWS, .is_regular = true},
                                              {MODULE_NORM, MIN_NORM_SLOTS},
                                              {MODULE_NORM, MIN_NORM_SLOTS, .is_regular = true},
                                              {MODULE_NORM, 2 * MIN_NORM_SLOTS, .is_regular = true},
                                              {MODULE_SUMS},
                                              {MODULE_SUMS, .is_regular = true},
                                              {MODULE_LOGITS},
                                              {MODULE_OPTIMIZER},
                                              {MODULE_JOINT, MAX_JOINT_ITEMS},
                                              {MODULE_INT8_CODES},
                                              {MODULE_INT8_GEMM, 1},
                                              {MODULE_INT8_GEMM, 2},
                                              {MODULE_ATTENTION_ROWS},
                                              {MODULE_ATTENTION_TILED, 1},
                                              {MODULE_ATTENTION_TILED, 2}};
    struct toolkit toolkit;
    assert_ok(toolkit_find(&toolkit, generation, 13000, &failure));
    assert_int_equal(toolkit.target, generation);
    for (int i = 0; i < COUNT_OF(plain); i++) {
        check_no_spills(&toolkit, (struct module_key){plain[i].kind, plain[i].size, .is_regular = plain[i].is_regular,
                                                      .half = type});
    }
    static const int sizes[] = {32, 64, 96, 128, 256};
    for (int i = 0; i < COUNT_OF(sizes) && type_is_half(type) && generation >= 75; i++) {
        for (int form = 0; form < (sizes[i] <= 64 ? 4 : 2); form++) {
            check_no_spills(&toolkit,
                            (struct module_key){MODULE_ATTENTION_TENSOR, sizes[i], form / 2, form % 2, .half = type});
        }
    }
}

static void check_card(int generation, enum reach reach) {
    const enum value_type types[] = {TYPE_F32, TYPE_F16, TYPE_BF16};
    require_reach(reach);
    use_standin(generation);
    for (int i = 0; i < (generation >= 80 ? 3 : 2); i++) {
        check_all_modules(generation, types[i]);
        program_expect(0, OP_CHECK, "cuda:0 %s all", precision_name(types[i]));
        assert_int_equal(standin_count("tensor_products") > 0, generation >= 75 && type_is_half(types[i]));
        assert_near(standin_count("leaked"), 0, 0);
    }
    /* The rest uses no tensor cores, so below REACH_ALL a card without them stands for all. */
    if (generation < 75 || gpu_reach() == REACH_ALL) {
        program_expect(0, OP_CHECK, "cuda:0 int8 all");
        check_families_follow_the_cpu("cuda:0");
        check_checkpoints_move("cuda:0");
    }
}

TEST(every_task_follows_the_cpu_on_a_card) {
    require_reach(REACH_ALL);
    use_standin(86);
    check_tasks_follow_the_cpu("cuda:0");
}

TEST(sm_52_passes_the_cases_without_spills_and_follows_the_cpu) {
    check_card(52, REACH_ALL);
}

TEST(sm_60_passes_the_cases_without_spills_and_follows_the_cpu) {
    check_card(60, REACH_ALL);
}

TEST(sm_61_passes_the_cases_without_spills_and_follows_the_cpu) {
    check_card(61, REACH_COMMON);
}

TEST(sm_75_passes_the_cases_without_spills_and_follows_the_cpu) {
    check_card(75, REACH_ALL);
}

TEST(sm_86_passes_the_cases_without_spills_and_follows_the_cpu) {
    check_card(86, REACH_COMMON);
}

TEST(sm_89_passes_the_cases_without_spills_and_follows_the_cpu) {
    check_card(89, REACH_ALL);
}

TEST(sm_90_passes_the_cases_without_spills_and_follows_the_cpu) {
    check_card(90, REACH_ALL);
}

TEST(sm_120_passes_the_cases_without_spills_and_follows_the_cpu) {
    check_card(120, REACH_ALL);
}

TEST(a_tiny_model_trains_in_fp16_on_a_p100) {
    require_reach(REACH_ALL);
    use_standin(60);
    check_training_in_fp16("cuda:0");
}

TEST(int8_on_a_gtx_10_card_rounds_as_on_the_cpu) {
    require_reach(REACH_COMMON);
    use_standin(61);
    check_int8_follows_the_cpu("cuda:0");
}

TEST(recomputation_and_offload_change_no_bit_and_wait_for_their_transfers) {
    require_reach(REACH_COMMON);
    use_standin(86);
    check_offload_changes_no_bit("cuda:0");
}
