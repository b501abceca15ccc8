/* What snug promises of every run holds for classifiers, embeddings, masked text and preferences. */
#include "base/format.h"
#include "support/budgets.h"
#include "support/encoders.h"
#include "support/gpus.h"
#include "support/multi_device.h"

#define UPDATES "--batch-examples 7 --learning-rate 0.002 --schedule constant --warmup 2 --best none --valid-share 0.1 "

#define TASKS encoder_and_preference_tasks

static json_t *last_of(json_t *array) {
    return json_array_get(array, json_array_size(array) - 1);
}

/* The second run stops in its first epoch and in its second. */
TEST(a_resumed_run_gives_the_same_bytes) {
    write_models_and_records(30);
    for (int i = 0; i < COUNT_OF(TASKS); i++) {
        const char *lora = i % 2 ? "--lora 2" : "";
        const char *file = i % 2 ? "adapter_model.safetensors" : "model.safetensors";
        snug_ok("train %s " UPDATES "%s --steps 9 --out whole%d", TASKS[i], lora, i);
        snug_ok("train %s " UPDATES "%s --steps 2 --out parts%d", TASKS[i], lora, i);
        snug_ok("train parts%d --steps 6 --threads 1", i);
        snug_ok("train parts%d --steps 9", i);
        assert_true(
            same_files(path_format("whole%d/model/%s", i, file).text, path_format("parts%d/model/%s", i, file).text));
    }
}

TEST(several_devices_and_small_micro_batches_follow_one_device) {
    static const char *const variants[] = {"--device cpu,cpu --parallel data", "--device cpu,cpu --parallel pipeline",
                                           "--micro-batch-tokens 24 --recompute all"};
    write_models_and_records(30);
    for (int i = 0; i < COUNT_OF(TASKS); i++) {
        struct label alone = format_label("alone%d", i);
        snug_ok("train %s " UPDATES "--steps 6 --out %s", TASKS[i], alone.text);
        for (int variant = 0; variant < COUNT_OF(variants); variant++) {
            struct label run = format_label("run%d-%d", i, variant);
            snug_ok("train %s " UPDATES "--steps 6 %s --out %s", TASKS[i], variants[variant], run.text);
            check_follows(run.text, alone.text, 1e-4);
        }
    }
}

TEST(ranks_follow_one_device) {
    require_reach(REACH_COMMON);
    write_models_and_records(30);
    for (int i = 0; i < COUNT_OF(TASKS); i++) {
        snug_ok("train %s " UPDATES "--steps 6 --out alone%d", TASKS[i], i);
        lineup_expect(0, ((struct lineup){2, "cpu"}), "train %s " UPDATES "--steps 6 --out run%d", TASKS[i], i);
        check_follows(format_label("run%d", i).text, format_label("alone%d", i).text, 1e-4);
    }
}

TEST(the_plan_is_the_one_that_the_run_takes) {
    write_models_and_records(30);
    for (int i = 0; i < COUNT_OF(TASKS); i++) {
        json_t *run = parse_lines(snug_ok("train %s --steps 1 --json --out run%d", TASKS[i], i).out, NULL);
        assert_int_equal(device_figure(plan_json(0, path_format("%s --steps 1", TASKS[i]).text), "peak_bytes"),
                         device_figure(json_array_get(run, 0), "peak_bytes"));
    }
}

TEST(dpo_starts_at_ln_2_and_learns_to_prefer_the_chosen_answers) {
    write_models_and_records(60);
    snug_ok("train " DPO UPDATES "--steps 30 --out run");
    assert_near(number_at(json_array_get(metrics_of("run", "step"), 0), "loss"), log(2), 1e-6);
    assert_near(number_at(last_of(metrics_of("run", "eval")), "reward_accuracy"), 1, 0);
    assert_true(number_at(last_of(metrics_of("run", "eval")), "reward_margin") > 0.1);
}

TEST(a_prompt_is_never_left_out_of_a_preference) {
    write_text("a.jsonl", "{\"query\": \"Why?\", \"chosen\": \"Because.\", \"rejected\": \"No.\"}\n");
    write_text("b.jsonl", "{\"ask\": \"Why?\", \"chosen\": \"Because.\", \"rejected\": \"No.\"}\n");
    assert_contains(snug_ok("peek --data a.jsonl --json").out, "Why?");
    assert_snug_says(2, "a record with no prompt", "peek --data b.jsonl");
}

TEST(damaged_or_missing_reference_scores_change_no_result) {
    write_models_and_records(30);
    snug_ok("train " DPO UPDATES "--steps 6 --out whole");
    snug_ok("train " DPO UPDATES "--steps 2 --out flipped");
    copy_folder("flipped", "removed");
    flip_bit("flipped/references.bin", size_or_zero("flipped/references.bin") / 2);
    assert_int_equal(remove("removed/references.bin"), 0);
    snug_ok("train flipped --steps 6");
    snug_ok("train removed --steps 6");
    assert_true(same_files("whole/model/model.safetensors", "flipped/model/model.safetensors"));
    assert_true(same_files("whole/model/model.safetensors", "removed/model/model.safetensors"));
}

/* With no rival, each anchor's softmax is over its own positive alone. */
TEST(copies_of_a_positive_are_not_negatives) {
    make_encoder("bert", "bert-base");
    write_text("a.csv", "anchor,positive\none,six\ntwo,six\nthree,SIX\nfour,six\n");
    snug_ok("train --model bert/model --data a.csv --steps 1 --valid-share 0 --out run");
    assert_near(number_at(json_array_get(metrics_of("run", "step"), 0), "loss"), 0, 1e-6);
}

TEST(an_embedding_model_learns_to_retrieve_and_prints_a_vector_for_each_line) {
    write_models_and_records(100);
    snug_ok("train " EMBED "--steps 60 --learning-rate 0.003 --batch-examples 32 --out run");
    json_t *scores = last_of(parse_lines(snug_ok("eval --model run/model --data triples.jsonl --json").out, NULL));
    assert_true(number_at(scores, "recall_at_10") > 0.95 && number_at(scores, "mrr") > 0.7);
    json_t *vectors = parse_lines(snug_ok("embed --model run/model --json <a.tgt").out, NULL);
    assert_int_equal(json_array_size(vectors), count_lines(read_file("a.tgt", NULL)));
    assert_int_equal(json_array_size(json_object_get(last_of(vectors), "embedding")), 32);
}
