/* The CUDA driver, on the stand-in of tests/standins/cuda: how a run uses a card, what it says when it cannot, and
 * whether the stand-in catches planted faults. */
#include "base/format.h"
#include "os/folder.h"
#include "runtime/devices.h"
#include "support/budgets.h"
#include "support/gpus.h"
#include "support/multi_device.h"
#include "support/plans.h"

#define SHAPELESS                                                                                                      \
    "train --arch gpt-tiny --layers 1 --heads 2 --ffn 64 --context 16 --vocab-size 300 --batch-examples 4 "            \
    "--data a.txt --valid-share 0 --schedule constant --warmup 1 "
#define TRAIN SHAPELESS "--width 32 --precision fp32 "
#define TRAIN_IN_BF16 SHAPELESS "--width 32 --precision bf16 "
#define SIGNATURES "-std=c11 -fsyntax-only -I'" SNUG_SOURCE "/src' '" SNUG_SOURCE "/tests/conformance/signatures.c' "
#define CUDA_HEADERS "/usr/local/cuda/include"

/* The staging ring and cuBLAS allocate once when the card is described and once for the run. The arena is the fifth. */
enum { ALLOCATIONS = 5 };

/* Trains once, so that later runs skip the check of a card's first use. */
static void begin(void) {
    use_standin(86);
    write_text("a.txt", make_prose(1, 4000, 50));
    snug_ok(TRAIN "--steps 1 --out first");
}

static void use_fresh_checks(const char *name) {
    assert_ok(folder_create(path_join(name, "snug").text, &failure));
    program_expect(0, "cp", "-r '%s/snug/kernels' %s/snug", getenv("XDG_CACHE_HOME"), name);
    setenv("XDG_CACHE_HOME", name, 1);
}

static json_t *plan_of(const char *options) {
    return json_array_get(parse_lines(snug_ok("plan --json %s", options).out, NULL), 0);
}

static json_t *device_of(json_t *plan) {
    return json_array_get(json_object_get(plan, "devices"), 0);
}

TEST(the_loaded_functions_have_the_types_of_the_cuda_headers) {
    if (!path_exists(CUDA_HEADERS "/cublas_v2.h")) {
        skip_because("the CUDA toolkit's headers are not in " CUDA_HEADERS);
    }
    program_expect(0, "cc", SIGNATURES "-isystem " CUDA_HEADERS);
    struct process planted = program_expect(1, "cc", SIGNATURES "-isystem " CUDA_HEADERS " -DPLANTED");
    assert_contains(planted.err, "cuMemAlloc_v2");
}

TEST(the_loaded_functions_have_the_types_of_the_opencl_headers) {
    if (!path_exists("/usr/include/CL/cl.h") && gpu_reach() == REACH_BRIEF) {
        skip_because("OpenCL's headers are not installed; make test-gpu installs them");
    }
    program_expect(0, "cc", SIGNATURES "-DOF_OPENCL");
}

TEST(a_run_allocates_once_and_waits_only_at_the_end_of_an_update) {
    begin();
    double counts[2][3];
    for (int i = 0; i < 2; i++) {
        snug_ok(TRAIN "--steps %d --micro-batch-tokens 16 --save-every 0 --out run-%d", 2 + 3 * i, i);
        counts[i][0] = standin_count("allocations");
        counts[i][1] = standin_count("stalls");
        counts[i][2] = standin_count("leaked");
    }
    assert_near(counts[1][1] - counts[0][1], 3, 0);
    assert_near(counts[1][0], counts[0][0], 0);
    assert_true(getenv("SNUG_CHECK_MEMORY") || counts[0][0] == ALLOCATIONS);
    assert_near(counts[1][2], 0, 0);
}

TEST(the_plan_counts_the_launches_that_the_driver_sees) {
    static const char *const runs[] = {
#define NARROW "--layers 2 --width 32 --ffn 64 "
        NARROW "--arch gpt-tiny --optimizer adamw --precision bf16 --batch-examples 4",
        NARROW "--arch gpt-tiny --optimizer adamw8 --precision fp32 --batch-examples 2 --micro-batch-tokens 16",
        NARROW "--arch qwen2.5-0.5b --optimizer muon --precision bf16 --batch-examples 2",
        NARROW "--arch smollm2-135m --lora 8 --quantize nf4 --recompute all --precision fp16 --batch-examples 2",
        "--layers 1 --width 96 --ffn 64 --arch gpt-tiny --optimizer sgd --precision int8 --batch-examples 1",
    };
    use_standin(86);
    setenv("SNUG_FIRST_USE_CHECK", "0", 1);
    for (int i = 0; i < COUNT_OF(runs); i++) {
        const struct path options = path_format("%s --heads 2 --context 16 --vocab-size 300", runs[i]);
        snug_ok("bench %s --steps 2", options.text);
        double before = standin_count("launches");
        snug_ok("bench %s --steps 3", options.text);
        double launches = standin_count("launches") - before;
        assert_near(number_at(json_object_get(plan_of(options.text), "work"), "launches"), launches, 0);
    }
}

TEST(an_epilogue_that_cublaslt_declines_runs_as_a_kernel) {
    use_standin(86);
    program_expect(0, OP_CHECK, "cuda:0 bf16 brief");
    assert_true(standin_count("fused_products") > 0);
    setenv("STANDIN_REFUSE", "cublasLtMatmulAlgoGetHeuristic", 1);
    program_expect(0, OP_CHECK, "cuda:0 bf16 brief");
    assert_near(standin_count("fused_products"), 0, 0);
    assert_near(standin_count("leaked"), 0, 0);
}

TEST(a_fusion_that_is_slower_is_dropped_and_a_resumed_run_keeps_its_choice) {
#define TOO_SLOW "longer for GELU, so snug uses its own kernel"
    require_reach(REACH_COMMON);
    begin();
    snug_ok(TRAIN_IN_BF16 "--steps 1 --out fused");
    assert_true(standin_count("gelu_products") > 0);
    setenv("SNUG_FIRST_USE_CHECK", "0", 1);
    use_fresh_checks("cache");
    unsetenv("SNUG_MEASURE");
    setenv("STANDIN_SLOW_GELU", "300", 1);
    assert_snug_says(0, TOO_SLOW, TRAIN_IN_BF16 "--steps 1 --out parts");
    assert_null(strstr(snug_ok(TRAIN_IN_BF16 "--steps 2 --out whole").err, TOO_SLOW));
    assert_near(standin_count("gelu_products"), 0, 0);
    setenv("SNUG_MEASURE", "0", 1);
    snug_ok(TRAIN_IN_BF16 "--steps 2 --out parts");
    assert_near(standin_count("gelu_products"), 0, 0);
    assert_true(same_files("parts/model/model.safetensors", "whole/model/model.safetensors"));
}

TEST(checkpoints_move_between_the_cpu_and_cuda) {
    use_standin(86);
    check_checkpoints_move("cuda:0");
}

/* bf16 has 8 bits of precision, and the rounding errors of a loss's many terms average out. */
TEST(training_in_bf16_uses_tensor_cores_and_stays_near_fp32) {
    begin();
    snug_ok(TRAIN "--steps 10 --dropout 0.1 --device cpu --out wide");
    snug_ok(TRAIN_IN_BF16 "--steps 10 --dropout 0.1 --out narrow");
    assert_true(standin_count("tensor_products") > 0);
    for (size_t i = 0; i < 10; i++) {
        assert_near(number_at(json_array_get(metrics_of("narrow", "step"), i), "loss"),
                    number_at(json_array_get(metrics_of("wide", "step"), i), "loss"), 0x1p-8);
    }
}

TEST(the_plan_counts_card_and_host_apart_and_takes_what_the_card_has_free) {
    use_standin(86);
    setenv("STANDIN_FREE", "3100", 1); /* less 100 for the context */
    json_t *plan = plan_of("--arch gpt2 --context 256 --batch-tokens 16384 --offload none");
    assert_true(json_text_is(device_of(plan), "name", "cuda:0"));
    assert_near(number_at(device_of(plan), "budget_bytes"), 3000 * MIB, 0);
    assert_in_range(number_at(device_of(plan), "peak_bytes"), 16 * number_at(plan, "parameters"), 3000 * MIB);
    assert_in_range(number_at(plan, "micro_batch_tokens"), 256, 4096);
    assert_near(number_at(json_object_get(plan, "host"), "peak_bytes"),
                number_at(json_object_get(plan_of("--arch gpt2 --context 256 --layers 1"), "host"), "peak_bytes"),
                8 * MIB);
#define ADAPTERS "--arch qwen2.5-7b --lora 16 --context 512 --batch-tokens 512 --memory 100G"
    assert_true(number_at(device_of(plan_of(ADAPTERS " --precision bf16")), "peak_bytes") <
                number_at(device_of(plan_of(ADAPTERS " --precision fp32")), "peak_bytes"));
    assert_snug_says(3, "It fits with --host-memory", "plan --arch gpt-tiny --host-memory 100M");
    assert_snug_says(3, "It fits with --memory", "plan --arch gpt2 --context 256 --memory 1G --offload none");
    assert_snug_says(3, "The card has 4.0 GiB", "plan --arch gpt2-large --offload none");
}

TEST(what_the_card_has_no_room_for_goes_to_the_host_and_then_to_the_disk) {
    use_standin(86);
    for (int gibibytes = 4; gibibytes <= 64; gibibytes *= 16) {
        json_t *plan = plan_of(path_format("--arch gpt2-large --host-memory %dG", gibibytes).text);
        assert_in_range(number_at(json_object_get(plan, "host"), "peak_bytes"), 3 * GIB, gibibytes * GIB);
        assert_int_equal(number_at(json_object_get(plan, "disk"), "offloaded_bytes") > 0, gibibytes == 4);
    }
}

TEST(auto_trains_in_16_bits_where_there_are_tensor_cores) {
    static const struct {
        int generation;
        const char *name;
        const char *precision;
    } cards[] = {{86, "RTX 3090", "bf16"},
                 {75, "RTX 2060", "fp16"},
                 {75, "GTX 1660", "fp32"},
                 {60, "P100", "fp32"},
                 {61, "GTX 1080", "fp32"}};
    for (int i = 0; i < COUNT_OF(cards); i++) {
        use_standin(cards[i].generation);
        setenv("STANDIN_NAME", cards[i].name, 1);
        assert_true(json_text_is(plan_of("--arch gpt-tiny"), "precision", cards[i].precision));
        assert_int_equal(strstr(snug_ok("plan --arch gpt-tiny --precision fp16").err, "has no tensor cores") != NULL,
                         strcmp(cards[i].precision, "fp32") == 0);
    }
}

TEST(auto_takes_the_fastest_card_and_warns_of_one_that_it_cannot_use) {
    use_standin(86);
    setenv("STANDIN_CARD", "75 89 86", 1);
    assert_true(json_text_is(device_of(plan_of("--arch gpt-tiny")), "name", "cuda:1"));
    setenv("STANDIN_CARD", "80 86", 1);
    assert_true(json_text_is(device_of(plan_of("--arch gpt-tiny --precision bf16")), "name", "cuda:0"));
    setenv("STANDIN_FREE", "200", 1);
    assert_snug_says(0, "Using cpu", "plan --arch gpt-tiny");
    setenv("STANDIN_CARD", "", 1);
    assert_string_equal(snug_ok("plan --arch gpt-tiny").err, "");
    setenv("STANDIN_CARD", "86", 1);
    setenv("STANDIN_DRIVER", "11040", 1);
    struct process process = snug_ok("plan --arch gpt-tiny");
    assert_contains(process.err, "driver is too old");
    assert_contains(process.out, "Device   cpu");
}

/* The names of a plan's devices, with a space after each. */
static struct label planned_names(struct process process) {
    const json_t *devices = json_object_get(json_array_get(parse_lines(process.out, NULL), 0), "devices");
    struct label names = {{0}};
    for (size_t i = 0; i < json_array_size(devices); i++) {
        names = format_label("%s%s ", names.text, json_text_or(json_array_get(devices, i), "name", ""));
    }
    return names;
}

TEST(cards_are_chosen_by_number_or_all_together) {
#define PLAN_ON "plan --json --arch gpt-tiny --precision fp32 --batch-examples 64 --parallel data --device "
    assert_snug_says(2, "snug finds none", PLAN_ON "all");
    assert_snug_says(2, "snug finds none", PLAN_ON "0");
    use_standin(86);
    assert_string_equal(planned_names(snug_ok(PLAN_ON "all")).text, "cuda:0 ");
    setenv("STANDIN_CARD", "86 75 86", 1);
    assert_string_equal(planned_names(snug_ok(PLAN_ON "all")).text, "cuda:0 cuda:1 cuda:2 ");
    assert_string_equal(planned_names(snug_ok(PLAN_ON "2,0")).text, "cuda:2 cuda:0 ");
    assert_string_equal(planned_names(snug_ok(PLAN_ON "1")).text, "cuda:1 ");
    assert_snug_says(2, "there is no card 3: this machine has 3", PLAN_ON "0,3");
    assert_snug_says(2, "names cuda:0 twice", PLAN_ON "0,cuda:0");
    assert_snug_says(2, "has no all", PLAN_ON "all,cpu");
    assert_snug_says(2, "cannot be all", "generate --model absent --device all");

    setenv("STANDIN_CARD", "86 35 86", 1);
    struct process process = snug_ok(PLAN_ON "all");
    assert_string_equal(planned_names(process).text, "cuda:0 cuda:2 ");
    assert_contains(process.err, "--device all leaves cuda:1 out");
    setenv("STANDIN_CARD", "86", 1);
    process = program_expect(0, "env", "LD_LIBRARY_PATH='" SNUG_TOOLS "/opencl' '" SNUG_PROGRAM "' " PLAN_ON "all");
    assert_string_equal(planned_names(process).text, "cuda:0 opencl:0 ");
}

TEST(advice_on_overflow_names_bf16_only_where_every_card_has_it) {
    struct cluster_device devices[2] = {0};
    struct run_plan run = {.cluster = {.devices = devices, .count = 2}};
    use_standin(86);
    setenv("STANDIN_CARD", "86 75", 1);
    unsetenv("STANDIN_REPORT");
    assert_ok(device_find(&run.device, "0", &failure));
    devices[0].device = devices[1].device = run.device;
    assert_string_equal(run_plan_wider_precisions(&run), "bf16 or fp32");
    assert_ok(device_find(&devices[1].device, "1", &failure));
    assert_string_equal(run_plan_wider_precisions(&run), "fp32");
}

TEST(all_cards_train_even_if_there_is_only_one) {
    use_standin(86);
    setenv("SNUG_FIRST_USE_CHECK", "0", 1);
    snug_ok("bench --arch gpt-tiny --layers 1 --width 32 --heads 2 --context 8 --vocab-size 300 --precision fp32 "
            "--optimizer adamw --batch-examples 1 --steps 1 --device all");
    assert_true(standin_count("launches") > 0);
}

TEST(each_thing_that_is_missing_is_named_with_what_to_do) {
#define PLAN "plan --arch gpt2 --context 256 --device cuda:0"
    assert_snug_says(2, "NVIDIA's driver", PLAN);
    setenv("SNUG_CUDA_PATH", SNUG_TOOLS "/standin", 1);
    setenv("STANDIN_DRIVER", "11080", 1);
    assert_snug_says(2, "it has CUDA 11.8, and snug needs 12.\n      Install NVIDIA's driver, version 525", PLAN);
    unsetenv("STANDIN_DRIVER");
    setenv("STANDIN_CARD", "61", 1);
    assert_snug_says(2, "needs NVRTC and cuBLAS of CUDA 12.\n      Install them", PLAN);
    setenv("STANDIN_CARD", "35", 1);
    assert_snug_says(2, "Try --device opencl", PLAN);
    use_standin(75);
    assert_snug_says(2, "has no bf16", PLAN " --precision bf16");
    assert_snug_says(2, "there is no cuda:1", "plan --arch gpt2 --device cuda:1");
    setenv("STANDIN_FREE", "600", 1);
    assert_snug_says(3, "Only 500 MiB of the card's 4.0 GiB is free. Close other programs", PLAN " --offload none");
    setenv("STANDIN_FREE", "10", 1);
    assert_snug_says(3, "Close other programs", PLAN);
}

TEST(an_allocation_that_fails_ends_the_run_cleanly_whichever_it_is) {
    begin();
    for (int i = 1; i <= ALLOCATIONS; i++) {
        setenv("STANDIN_NO_ROOM", format_label("%d", i).text, 1);
        assert_snug_says(3, "Close other programs", TRAIN "--steps 1 --device cuda --out run");
        assert_near(standin_count("leaked"), 0, 0);
    }
}

TEST(a_card_that_is_lost_spoils_no_checkpoint) {
    begin();
    snug_ok(TRAIN "--steps 4 --save-every 1 --out whole");
    setenv("STANDIN_LOST", format_label("%d", (int)standin_count("launches") * 5 / 8).text, 1);
    assert_snug_says(1, "cuda:0 (Stand-in 0, sm_86) failed", TRAIN "--steps 4 --save-every 1 --out run");
    setenv("STANDIN_LOST", "5", 1);
    assert_snug_says(1, "failed", "eval --model whole/model --data a.txt");
    assert_snug_says(1, "failed", "generate --model whole/model --prompt ba");
    unsetenv("STANDIN_LOST");
    assert_snug_says(0, "Resuming from run/checkpoints/step-000000002", TRAIN "--steps 4 --save-every 1 --out run");
    assert_true(same_files("run/model/model.safetensors", "whole/model/model.safetensors"));
}

TEST(a_wrong_kernel_stops_the_first_run_before_it_writes_and_a_damaged_cache_is_made_again) {
    begin();
    struct names entries = {0};
    use_fresh_checks("cache");
    setenv("STANDIN_EDIT", "\tsqrt.approx|\trcp.approx", 1);
    assert_snug_says(1, "computes wrongly", TRAIN "--steps 1 --out run");
    assert_false(path_exists("run"));
    assert_contains(snug_expect(1, "doctor").out, "of the op adamw");
    unsetenv("STANDIN_EDIT");
    assert_snug_says(0, "first use of cuda:0", TRAIN "--steps 1 --out run");
    assert_null(strstr(snug_ok(TRAIN "--steps 2 --out run").err, "first use"));
    setenv("STANDIN_EDIT", "[37920]|[65536]", 1); /* only heads of 64 have that much shared memory */
    snug_ok(TRAIN_IN_BF16 "--steps 1 --out narrow");
    assert_snug_says(1, "failed", SHAPELESS "--steps 1 --precision bf16 --width 128 --out wide");
    assert_false(path_exists("wide"));
    unsetenv("STANDIN_EDIT");
    assert_ok(folder_list("cache/snug/checked", &entries, &failure));
    for (int64_t i = 0; i < entries.count; i++) {
        flip_bit(path_join("cache/snug/checked", entries.items[i]).text, 3);
    }
    names_free(&entries);
    assert_snug_says(0, "first use of cuda:0", TRAIN "--steps 3 --out run");
}

TEST(a_fast_variant_that_fails_its_check_gives_way_to_the_plain_one_for_good) {
#define NOTICE "failed its check with attention on tensor cores"
    require_reach(REACH_COMMON);
    begin();
    use_fresh_checks("cache");
    setenv("STANDIN_EDIT", "x4.trans.shared|x4.shared", 1);
    assert_snug_says(0, NOTICE, TRAIN_IN_BF16 "--steps 2 --out whole");
    snug_ok(TRAIN_IN_BF16 "--steps 1 --out parts");
    unsetenv("STANDIN_EDIT");
    assert_snug_says(0, NOTICE, TRAIN_IN_BF16 "--steps 2 --out parts");
    assert_near(standin_count("tensor_products"), 0, 0);
    assert_true(same_files("parts/model/model.safetensors", "whole/model/model.safetensors"));
    assert_snug_says(0, NOTICE, TRAIN_IN_BF16 "--steps 1 --device cpu,cuda --parallel data --out both");
}

TEST(the_stand_in_catches_each_kind_of_planted_fault) {
    static const char *const faults[][3] = {
        {"STANDIN_EDIT", "fma.rn|fma.rz", "an unknown opcode: fma.rz.f32"},
        {"STANDIN_EDIT", "smem[1024]|smem[16]", "an overrun of shared memory"},
        {"STANDIN_EDIT", "bar.sync \t0;\n\tld.shared|ld.shared", "shared memory"},
        {"STANDIN_EDIT", "smem[1024]|smem[65536]", "a limit: "},
        {"STANDIN_EDIT", ".maxntid 256|.maxntid 128", "a limit: "},
        {"STANDIN_EDIT", ".target sm_86|.target sm_90", "a limit: "},
        {"STANDIN_EDIT", "x4.trans.shared|x4.shared", "computes wrongly"},
        {"STANDIN_EDIT", "cp.async.wait_all;|", "without waiting for a copy"},
        {"STANDIN_SHORT", "2", "an overrun: "},
        {"STANDIN_DEAF", "1", "a missing wait: a stream"},
        {"STANDIN_DEAF", "2", "a missing wait: the host"},
    };
    use_standin(86);
    for (int i = 0; i < COUNT_OF(faults); i++) {
        setenv(faults[i][0], faults[i][1], 1);
        struct process process = program_expect(1, OP_CHECK, "cuda:0 bf16 brief");
        assert_contains(process.err, faults[i][2]);
        unsetenv(faults[i][0]);
    }
}

static void use_three_cards(void) {
    require_reach(REACH_COMMON);
    use_standin(61);
    setenv("STANDIN_CARD", "86 61 86", 1);
}

TEST(every_family_follows_one_device_on_unlike_cards) {
    static const struct lineup lineups[] = {{0, "cuda:0,cuda:1", 2}, {0, "cuda:0,cuda:1,cuda:2", 3}};
    use_three_cards();
    check_families_follow_one_device(lineups, COUNT_OF(lineups), gpu_reach() == REACH_ALL ? 1 : 3);
    assert_int_equal(standin_count("leaked"), 0);
}

TEST(cards_that_offload_follow_one_device) {
    use_three_cards();
    write_multi_device_data();
    snug_ok(MULTI_GPT "--steps 3 --device cpu --out alone");
    for (int pipes = 0; pipes < 2; pipes++) {
        const char *mode = pipes ? "pipeline" : "data";
        struct path options =
            path_format(MULTI_GPT "--steps 3 --precision fp32 --device cuda:0,cuda:2 --parallel %s", mode);
        json_t *minimum =
            json_object_get(plan_json(3, path_format("%s --memory 1", options.text + strlen("train")).text), "devices");
        assert_contains(snug_ok("%s --memory %.0f,%.0f --out %s", options.text,
                                number_at(json_array_get(minimum, 0), "peak_bytes"),
                                number_at(json_array_get(minimum, 1), "peak_bytes"), mode)
                            .out,
                        "is offloaded to the host");
        check_follows(mode, "alone", 1e-4);
    }
}

TEST(a_card_that_fails_or_hangs_ends_the_run_by_name_and_it_resumes_on_another) {
#define ON_TWO                                                                                                         \
    MULTI_GPT "--precision fp32 --steps 8 --save-every 1 --eval-every 0 --device cuda:0,cuda:2 --parallel "            \
              "pipeline "
    static const char *const faults[][2] = {{"STANDIN_LOST", "cuda:2 (Stand-in 2, sm_86) failed"},
                                            {"STANDIN_HUNG", "cuda:2 (Stand-in 2, sm_86) is lost"}};
    use_three_cards();
    write_multi_device_data();
    snug_ok(MULTI_GPT "--steps 8 --eval-every 0 --device cpu --out alone");
    snug_ok(ON_TWO "--timeout 60 --out checked");
    setenv("STANDIN_VICTIM", "2", 1);
    for (int i = 0; i < COUNT_OF(faults); i++) {
        setenv(faults[i][0], "300", 1);
        struct process process = snug_expect(1, ON_TWO "--timeout 1 --out %s", faults[i][0]);
        unsetenv(faults[i][0]);
        assert_contains(process.err, faults[i][1]);
        assert_contains(process.err, "The run resumes from");
        assert_snug_says(0, "Resuming from", MULTI_GPT "--steps 8 --eval-every 0 --device cpu --out %s", faults[i][0]);
        check_follows(faults[i][0], "alone", 1e-4);
    }
}

TEST(unlike_cards_get_shares_by_their_speed_and_one_type_for_all) {
    use_three_cards();
    json_t *plan =
        plan_json(0, "--arch gpt2 --context 256 --batch-examples 256 --device cuda:0,cuda:1 --parallel data");
    assert_string_equal(json_text_or(plan, "precision", ""), "fp16");
    assert_true(number_at(json_array_get(json_object_get(plan, "devices"), 0), "share") > 0.55);
    assert_snug_says(2, "cuda:1 (Stand-in 1, sm_61) has no bf16",
                     "plan --arch gpt2 --device cuda:0,cuda:1 --precision bf16");
    assert_snug_says(2, "names cuda:0 twice", "plan --arch gpt2 --device cuda:0,cuda");
}

TEST(ranks_of_one_machine_take_a_card_each_and_then_the_cpu) {
    use_three_cards();
    setenv("STANDIN_CARD", "61 86", 1);
    assert_snug_says(0, "Using cuda:1, the best of 2 cards", "plan --arch gpt2");
    const char *plan = lineup_expect(0, ((struct lineup){3, "auto"}), "plan --arch gpt-tiny --parallel data").out;
    assert_true(strstr(plan, "cuda:1 on rank 0") && strstr(plan, "cuda:0 on rank 1") && strstr(plan, "cpu on rank 2"));
    write_multi_device_data();
    snug_ok(MULTI_GPT "--steps 3 --device cpu --out alone");
    lineup_expect(0, ((struct lineup){2, "auto"}), MULTI_GPT "--steps 3 --precision fp32 --parallel data --out run");
    check_follows("run", "alone", 1e-4);
}

TEST(ranks_that_are_each_shown_their_own_card_have_all_of_it) {
#define SHOWN(card) "-n 1 env CUDA_VISIBLE_DEVICES=" card " " SNUG_PROGRAM " plan --arch gpt-tiny --parallel data "
    use_three_cards();
    setenv("STANDIN_CARD", "86", 1);
    const char *apart = snug_wait(mpirun_start(SHOWN("0") ": " SHOWN("1"))).out;
    const char *together = snug_wait(mpirun_start(SHOWN("0") ": " SHOWN("0"))).out;
    assert_true(strstr(apart, "cuda:0 on rank 1") && strstr(apart, "of 3.9 GiB") && strstr(together, "of 2.0 GiB"));
}

TEST(a_sliced_head_and_chunks_change_only_rounding) {
    struct device device;
    require_reach(REACH_COMMON);
    use_standin(86);
    assert_ok(device_find(&device, "cuda:0", &failure));
    check_sliced_head_with_extras(device, TYPE_BF16);
}
