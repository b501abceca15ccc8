/* Training with --precision int8: which products it takes, what stays exact, and where it is refused. */
#include "support/pairs.h"
#include "support/plans.h"

#define TRAIN                                                                                                          \
    "train --arch gpt-tiny --layers 1 --width 96 --heads 2 --context 16 --vocab-size 300 --data a.txt "                \
    "--batch-examples 3 --dropout 0.1 --schedule constant --warmup 2 "

/* A random model whose matrices are wide enough for int8. */
static struct model_config wide_shape(uint64_t *key) {
    struct model_config config = random_shape(key);
    config.layers = (config.layers + 1) / 2;
    config.positions = config.positions % 20 + 4;
    config.width = config.heads * 8 * (int)(divide_up(MIN_INT8_SIDE, config.heads * INT64_C(8)) + draw(key, 0, 2));
    config.ffn += MIN_INT8_SIDE;
    return config;
}

static int count_int8(const struct program *program, enum segment_kind kind, int operand) {
    int count = 0;
    for (int i = program->segments[kind].first_op; i < program->segments[kind].end_op; i++) {
        count += program->ops[i].is_int8 && program->ops[i].operands[operand].value;
    }
    return count;
}

TEST(int8_follows_fp32_and_no_way_of_saving_memory_changes_a_bit) {
    struct device device = cpu_with(GIB);
    for (uint64_t seed = 0; seed < (uint64_t)rounds(12); seed++) {
        uint64_t key = seed;
        struct model_config config = wide_shape(&key);
        struct plan_request request = random_request(&key, &config);
        struct plan_sizes sizes =
            with_random_cuts(~key, (struct plan_sizes){draw(&key, 1, 3), draw(&key, 1, 200), draw(&key, 1, 3)});
        request.precision = TYPE_F32;
        struct plan wide = plan_by(&request, &device, (struct strategy){sizes});
        request.precision = TYPE_INT8;
        struct plan plain = plan_by(&request, &device, (struct strategy){sizes});
        struct plan saving = plan_by(&request, &device, random_strategy(&key, &request, sizes));
        struct outcome expected = two_updates(&wide, &request, &device);
        struct outcome actual = two_updates(&plain, &request, &device);
        assert_true(actual.totals.loss != expected.totals.loss);
        assert_near(actual.totals.loss / expected.totals.loss, 1, 0.01);
        assert_near(sqrt(actual.totals.squared_norm / expected.totals.squared_norm), 1, 0.05);
        assert_int_equal(
            count_int8(&plain.program, SEGMENT_EVALUATE, 0) + count_int8(&plain.program, SEGMENT_DECODE, 0), 0);
        check(same_outcomes(two_updates(&saving, &request, &device), actual), "seed %d differs", (int)seed);
        plan_separate_values(&saving);
        check(same_outcomes(two_updates(&saving, &request, &device), actual), "seed %d differs in the checking mode",
              (int)seed);
        plan_free(&wide);
        plan_free(&plain);
        plan_free(&saving);
    }
}

/* A block has seven linear layers. Under LoRA each has two products with its weight, but the first block needs no
 * gradient of its input from three of them. The head is one op. */
TEST(every_wide_product_is_in_int8_with_its_adapter_and_takes_no_more_memory) {
    enum { LAYERS = 30, LINEARS = 7 * LAYERS };
    struct device device = cpu_with(64 * GIB);
    struct model_config config = shape_named("smollm2-135m");
    for (int rank = 0; rank <= 16; rank += 16) {
        config.lora = (struct lora){rank, 32};
        struct plan_request request = {PLAN_TRAIN, model_source(&config), 256, 4};
        struct plan wide = plan_for(&request, &device);
        request.precision = TYPE_INT8;
        struct plan plan = plan_for(&request, &device);
        assert_int_equal(count_int8(&plan.program, SEGMENT_TRAIN, 0), 1 + (rank ? 2 * LINEARS - 3 : 3 * LINEARS));
        assert_int_equal(count_int8(&plan.program, SEGMENT_TRAIN, MATMUL_LOW_B), rank ? 2 * LINEARS - 3 : 0);
        assert_in_range(plan.peak_bytes, 0, wide.peak_bytes);
        plan_free(&wide);
        plan_free(&plan);
    }
}

TEST(an_int8_run_resumes_to_the_same_bytes_on_any_threads_and_generates_in_fp32) {
    write_text("a.txt", make_prose(1, 9000, 300));
    write_text("b.txt", make_prose(2, 900, 300));
    snug_ok(TRAIN "--valid b.txt --steps 6 --threads 1 --precision int8 --best none --out whole");
    snug_ok(TRAIN "--valid b.txt --steps 3 --threads 3 --precision int8 --best none --out parts");
    snug_ok("train parts --steps 6 --threads 2");
    snug_ok(TRAIN "--valid b.txt --steps 6 --threads 1 --precision fp32 --best none --out wide");
    assert_true(same_files("whole/model/model.safetensors", "parts/model/model.safetensors"));
    assert_false(same_files("whole/model/model.safetensors", "wide/model/model.safetensors"));
    struct process generated =
        snug_ok("generate --model parts/model --prompt a --temperature 0 --max-tokens 8 --precision int8");
    assert_contains(generated.err, "so this runs in fp32");
    assert_string_equal(generated.out,
                        snug_ok("generate --model parts/model --prompt a --temperature 0 --max-tokens 8").out);
}

TEST(int8_is_advised_on_a_card_without_tensor_cores_but_is_not_its_default) {
    const char *text = snug_ok("plan --arch gpt2 --layers 2 --hardware gtx-1080-ti").out;
    assert_contains(text, ", fp32\n");
    assert_contains(text, "with --precision int8");
    assert_null(strstr(snug_ok("plan --arch gpt2 --layers 2 --hardware gtx-1080-ti+i7-7700k").out, ", int8\n"));
    assert_null(strstr(snug_ok("plan --arch gpt2 --layers 2 --hardware gtx-980").out, "int8"));
    assert_contains(snug_ok("plan --arch gpt2 --layers 2 --precision int8 --hardware rtx-3090").out,
                    "with --precision bf16");
}

TEST(int8_says_where_it_gains_nothing) {
    assert_snug_says(0, "slower than fp32 on cuda:1 gtx-980",
                     "plan --arch gpt2 --layers 2 --precision int8 --hardware gtx-1080+gtx-980");
    assert_snug_says(0, "runs in fp32", "plan --arch gpt-tiny --width 32 --precision int8");
    assert_snug_says(0, "runs in fp32", "plan --arch gpt-tiny --width 32 --precision int8 --device cpu,cpu");
    assert_null(strstr(snug_ok("plan --arch gpt-tiny --width 32 --host i7-7700k").out, "int8"));
    assert_contains(snug_ok("plan --arch gpt2 --host i7-7700k --precision fp32").out, "with --precision int8");
    setenv("SNUG_CPU_ISA", "plain", 1);
    struct process asked = snug_ok("plan --arch gpt-tiny --precision int8");
    struct process unasked = snug_ok("plan --arch gpt-tiny");
    unsetenv("SNUG_CPU_ISA");
    assert_contains(asked.err, "slower than fp32");
    assert_null(strstr(unasked.out, "int8"));
}

static void assert_chooses(const char *precision, const char *options) {
    json_t *plan = json_array_get(parse_lines(snug_ok("plan --json %s", options).out, NULL), 0);
    check(json_text_is(plan, "precision", precision), "%s is not planned in %s", options, precision);
}

TEST(auto_takes_int8_on_a_cpu_for_the_models_on_which_it_is_level) {
    assert_chooses("int8", "--arch gpt-tiny --width 256 --host i7-7700k");
    assert_chooses("fp32", "--arch gpt-tiny --width 64 --host i7-7700k");
    assert_chooses("int8", "--arch gemma-3-270m --layers 2 --host i7-7700k");
    assert_chooses("fp32", "--arch gemma-3-270m --layers 2 --lora 8 --host i7-7700k");
    assert_chooses("int8", "--arch smollm2-135m --layers 2 --lora 8 --host i7-7700k");
    assert_chooses("int8", "--arch transformer-tiny --host i7-7700k");
    assert_chooses("fp32", "--arch flan-t5-small --layers 2 --lora 8 --host i7-7700k");
    assert_chooses(cpu_with(GIB).has_fine_int8 && cpu_with(GIB).int8_gain > 1 ? "int8" : "fp32",
                   "--arch flan-t5-small --layers 2 --lora 8");
    assert_chooses("fp32", "--arch gpt-tiny --width 256 --hardware gtx-1080");
    assert_contains(snug_ok("plan --arch gpt2 --host i7-7700k").out, "Compare  --precision fp32");
    setenv("SNUG_CPU_ISA", "plain", 1);
    assert_chooses("fp32", "--arch gpt-tiny --width 256");
    unsetenv("SNUG_CPU_ISA");
}

TEST(auto_resumes_a_run_in_the_precision_that_it_has_been_using) {
    if (!device_gains_by_int8((struct device[]){cpu_with(GIB)})) {
        skip_because("this processor has no instructions for int8");
    }
    const struct path wide = with_flags(TRAIN, "--width 256 --ffn 96 --valid-share 0");
    write_text("a.txt", make_prose(1, 9000, 300));
    assert_contains(snug_ok("%s --steps 2 --out chosen", wide.text).out, "context 16, int8");
    snug_ok("train chosen --steps 4");
    snug_ok("%s --steps 4 --precision int8 --out asked", wide.text);
    assert_true(same_files("chosen/model/model.safetensors", "asked/model/model.safetensors"));
    setenv("SNUG_CPU_ISA", "plain", 1);
    struct process moved = snug_ok("train chosen --steps 5");
    unsetenv("SNUG_CPU_ISA");
    assert_contains(moved.err, "precision from int8 to fp32");
    assert_contains(snug_ok("train chosen --steps 6").out, "context 16, fp32");
    snug_ok("train asked --steps 5 --precision fp32");
    assert_snug_says(0, "precision from fp32 to int8", "train asked --steps 6 --precision auto");
}

TEST(a_translation_in_int8_has_nearly_the_score_that_it_has_in_fp32) {
    write_text("a.txt", "one two three\nfour five\n");
    snug_ok("train --arch transformer-tiny --layers 1 --width 128 --heads 2 --source a.txt --target a.txt "
            "--valid-share 0 --steps 5 --out run");
    double scores[2];
    for (int is_int8 = 0; is_int8 < 2; is_int8++) {
        struct process translated = snug_ok("translate --model run/model --scores --max-tokens 4 --precision %s <a.txt",
                                            is_int8 ? "int8" : "fp32");
        assert_null(strstr(translated.err, "fp32"));
        scores[is_int8] = strtod(translated.out, NULL);
    }
    assert_true(scores[0] != scores[1]);
    assert_true(fabs(scores[1] / scores[0] - 1) < 0.03);
}
