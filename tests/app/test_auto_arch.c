/* Tests --arch auto and the default recipe for a new model. Expected values follow the rules in docs/training.md. */
#include "base/format.h"
#include "os/folder.h"
#include "support/pairs.h"

static json_t *plan_of(const char *options) {
    return json_array_get(parse_lines(snug_ok("plan --json %s", options).out, NULL), 0);
}

static double parameters_for(const char *options) {
    return number_at(plan_of(options), "parameters");
}

static void assert_recorded(const char *run, const char *line) {
    assert_contains(read_file(path_join(run, "run.yml").text, NULL), path_format("\n%s\n", line).text);
}

static double recorded_number(const char *run, const char *option) {
    const char *line = strstr(read_file(path_join(run, "run.yml").text, NULL), format_label("\n%s: ", option).text);
    assert_non_null(line);
    return strtod(strchr(line, ':') + 1, NULL);
}

TEST(the_model_grows_with_the_length_and_large_ones_get_about_twenty_tokens_for_each_parameter) {
    double smaller = 0;
    for (int power = 0; power < 10; power++) {
        double tokens = 1e5 * pow(4, power);
        double parameters = parameters_for(format_label("--tokens %.0f --hardware rtx-4090", tokens).text);
        assert_true(parameters >= smaller);
        check(tokens < 1e8 || (tokens > 4 * parameters && tokens < 40 * parameters), "%g parameters for %g tokens",
              parameters, tokens);
        smaller = parameters;
    }
    assert_true(smaller > 1e9);
}

TEST(the_hardware_counts_only_under_a_deadline) {
    write_text("a.txt", make_prose(1, 3000000, 3000));
    for (const char *const *length = (const char *[]){"", "--epochs 3", "--steps 4000", "--tokens 9M", NULL}; *length;
         length++) {
        json_t *slow = plan_of(format_label("--data a.txt %s --host i7-2600k", *length).text);
        json_t *fast = plan_of(format_label("--data a.txt %s --hardware rtx-4090", *length).text);
        assert_near(number_at(slow, "parameters"), number_at(fast, "parameters"), 0);
        assert_near(number_at(slow, "batch_tokens"), number_at(fast, "batch_tokens"), 0);
    }
    assert_true(parameters_for("--minutes 60 --hardware rtx-4090") >
                4 * parameters_for("--minutes 60 --host i7-2600k"));
    assert_true(parameters_for("--minutes 600 --host i7-7700k") > parameters_for("--minutes 1 --host i7-7700k"));
}

TEST(little_data_keeps_the_model_small_however_long_the_run) {
    write_text("a.txt", make_prose(1, 100000, 3000));
    assert_true(parameters_for("--data a.txt --minutes 600 --hardware rtx-4090") < 1e6);
    assert_true(parameters_for("--minutes 600 --hardware rtx-4090") > 1e7);
}

TEST(a_shape_that_would_not_fit_in_memory_is_not_chosen_for_a_deadline) {
    json_t *plan = plan_of("--minutes 100000 --hardware rtx-4090 --memory 1G --offload none");
    assert_true(json_is_true(json_object_get(plan, "fits")));
}

TEST(the_data_alone_is_a_whole_command_and_the_run_says_what_it_chose) {
    write_text("a.txt", make_prose(1, 9000, 300));
    struct process process = snug_ok("train --data a.txt --steps 3");
    assert_contains(process.err,
                    "Shape    llama-tiny with 2 layers of width 64\n         chosen for training on about");
    assert_recorded("run", "arch: \"llama-tiny\"");
    assert_recorded("run", "optimizer: muon");
    assert_contains(read_file("run/model/config.json", NULL), "LlamaForCausalLM");
    snug_ok("generate --model run/model --max-tokens 3");
    snug_ok("export --model run/model --out model.gguf");
}

TEST(a_run_in_the_default_folder_is_not_read_as_data) {
    write_text("a.txt", make_prose(1, 9000, 300));
    assert_ok(folder_create("notes", &failure) && folder_move("a.txt", "notes/a.txt", &failure));
    snug_ok("train --data notes --steps 2");
    assert_snug_says(0, "Resuming from run/", "train --data notes --steps 3");
    write_text("b.txt", make_prose(2, 9000, 300));
    assert_snug_says(2, "choose another --out", "train --data b.txt --steps 3");
}

TEST(pairs_get_an_encoder_decoder_from_files_and_from_a_store) {
    write_language_pair(60);
    snug_ok("train " PAIRS "--steps 2 --valid-share 0");
    assert_recorded("run", "arch: \"transformer-tiny\"");
    snug_ok("translate --model run/model --max-tokens 3 <b.src");
    snug_ok("train --data run/data --steps 2 --out stored");
    assert_true(same_files("run/model/model.safetensors", "stored/model/model.safetensors"));
}

TEST(a_long_conversation_is_not_dropped_for_a_small_model) {
    write_text("a.jsonl",
               "{\"messages\":[{\"role\":\"user\",\"content\":\"a\"},{\"role\":\"assistant\",\"content\":\"b\"}]}\n");
    snug_ok("train --data a.jsonl --steps 1");
    assert_recorded("run", "context: 2048");
}

TEST(options_override_single_choices_and_the_rest_follow_them) {
    write_text("a.txt", make_prose(1, 9000, 300));
    snug_ok("train --data a.txt --steps 0 --width 200 --context 48 --tie-embeddings yes");
    assert_recorded("run", "heads: 4");
    assert_recorded("run", "ffn: 600");
    assert_recorded("run", "batch-tokens: 1008");
    assert_recorded("run", "tie-embeddings: yes");
    snug_ok("train --data a.txt --steps 1 --batch-tokens 16 --tokenizer run/data --out small");
    assert_recorded("small", "context: 16");
    assert_true(recorded_number("small", "vocab-size") <= recorded_number("run", "vocab-size"));
}

TEST(a_resumed_run_keeps_its_shape_and_its_recipe_for_any_new_length) {
#define CONSTANT "--data a.txt --schedule constant --warmup 0 "
    write_text("a.txt", make_prose(1, 60000, 300));
    snug_ok("train " CONSTANT "--steps 4 --out whole");
    snug_ok("train " CONSTANT "--steps 2");
    struct process resumed = snug_ok("train " CONSTANT "--arch auto --width auto --optimizer auto --steps 4");
    assert_null(strstr(resumed.err, "chosen for"));
    assert_true(same_files("run/model/model.safetensors", "whole/model/model.safetensors"));
    assert_near(parameters_for("run/run.yml --tokens 1B"), parameters_for("whole/run.yml"), 0);
}

TEST(muon_is_the_default_for_a_new_model_unless_an_option_comes_from_a_recipe_for_adamw) {
    static const char *const cases[][3] = {{SMALL_MODEL, "muon", "3"},
                                           {SMALL_MODEL " --weight-decay 0", "muon", "3"},
                                           {SMALL_MODEL " --learning-rate 0.001", "adamw", "1"},
                                           {SMALL_MODEL " --beta2 0.999", "adamw", "1"},
                                           {SMALL_MODEL " --optimizer muon --learning-rate 0.001", "muon", "3"},
                                           {"--model run-0/model", "adamw", "1"},
                                           {"--model run-0/model --optimizer muon", "muon", "1"}};
    write_text("a.txt", make_prose(1, 9000, 300));
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct label run = format_label("run-%d", i);
        snug_ok("train %s --data a.txt --valid-share 0 --steps 0 --out %s", cases[i][0], run.text);
        assert_recorded(run.text, format_label("optimizer: %s", cases[i][1]).text);
        assert_recorded(run.text, format_label("adamw-rate-factor: %s", cases[i][2]).text);
    }
}

TEST(a_named_architecture_gets_a_larger_batch_for_a_longer_run) {
    assert_near(number_at(plan_of("--arch gpt2 --tokens 1M"), "batch_tokens"), 4096, 0);
    assert_near(number_at(plan_of("--arch gpt2 --tokens 1B"), "batch_tokens"), 32768, 0);
    assert_near(number_at(plan_of("--arch gpt2 --tokens 1B --optimizer adamw"), "batch_tokens"), 4096, 0);
    assert_near(number_at(plan_of("--arch gpt2 --steps 1000000"), "batch_tokens"), 4096, 0);
    assert_near(number_at(plan_of("--arch gpt-tiny --context 2048 --tokens 10M"), "batch_tokens"), 4 * 2048, 0);
    assert_near(number_at(plan_of("--arch gpt-tiny --width 1024 --tokens 3M"), "batch_tokens"), 4 * 1024, 0);
}

TEST(regularisation_rises_as_the_data_shrinks) {
    write_text("small.txt", make_prose(1, 200000, 3000));
    write_text("large.txt", make_prose(1, 2000000, 3000));
    for (const char *const *name = (const char *[]){"small", "large", NULL}; *name; name++) {
        snug_ok("train --data %s.txt --out %s --steps 0 --valid-share 0", *name, *name);
        json_t *summary = json_array_get(parse_lines(snug_ok("prepare %s/run.yml --json", *name).out, NULL), 0);
        double updates_per_epoch = number_at(summary, "tokens") / recorded_number(*name, "batch-tokens");
        assert_near(recorded_number(*name, "weight-decay") * recorded_number(*name, "learning-rate") * 0.7 *
                        updates_per_epoch,
                    1, 0.06);
    }
    write_text("tiny.txt", make_prose(1, 3000, 300));
    snug_ok("train --data tiny.txt --epochs 2 --out few");
    snug_ok("train --data tiny.txt --epochs 9 --out many");
    assert_recorded("few", "dropout: 0");
    assert_recorded("few", "schedule: trapezoid");
    assert_recorded("many", "dropout: 0.1");
    assert_recorded("many", "schedule: linear");
}

TEST(a_model_far_too_large_for_its_data_is_told_to_fine_tune) {
#define REPEATS "train --data a.txt --epochs 150 --valid-share 0 --layers 1 --heads 1 --context 32 --vocab-size 300 "
    write_text("a.txt", make_prose(1, 2500, 300));
    assert_snug_says(0, "Fine-tune a pretrained model instead", REPEATS "--width 48");
    assert_null(strstr(snug_ok(REPEATS "--width 8 --out small").err, "far too large"));
    assert_snug_says(0, "far too large", "train --data a.txt --out default");
}
