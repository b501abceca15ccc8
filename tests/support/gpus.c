/* Sets up the stand-in for CUDA, and compares training on a GPU with training on the CPU; see gpus.h. */
#include "support/gpus.h"

#include "base/format.h"
#include "os/folder.h"
#include "runtime/devices.h"
#include "support/encoders.h"
#include "support/plans.h"

#define TINY "--layers 1 --width 32 --context 24 --vocab-size 300 "
#define SCHEDULE "--dropout 0.1 --batch-examples 3 --learning-rate 0.003 --schedule constant --warmup 2 "
#define UPDATES "--precision fp32 " SCHEDULE

static const double TOLERANCE = 1e-4;

enum reach gpu_reach(void) {
    const char *word = getenv("SNUG_TEST_GPUS");
    return !word || !*word ? REACH_BRIEF : strcmp(word, "all") == 0 ? REACH_ALL : REACH_COMMON;
}

void require_reach(enum reach reach) {
    if (gpu_reach() < reach) {
        skip_because(reach == REACH_ALL ? "it is slow; make check-full runs it" : "it is slow; make test-gpu runs it");
    }
}

void use_standin(int generation) {
    /* Look for the stand-in first, then for the toolkit's NVRTC, and then for the NVRTC that make test-gpu installs. */
    setenv("SNUG_CUDA_PATH",
           SNUG_TOOLS "/standin:/usr/local/cuda/lib64:" SNUG_SOURCE "/build/nvrtc/nvidia/cuda_nvrtc/lib", 1);
    setenv("STANDIN_CARD", format_label("%d", generation).text, 1);
    setenv("STANDIN_REPORT", "standin.json", 1);
    struct process process = snug("plan --arch gpt-tiny --device cuda");
    if (strstr(process.err, "needs NVRTC") && gpu_reach() == REACH_BRIEF) {
        skip_because(path_format("no NVRTC here compiles for sm_%d; make test-gpu installs one", generation).text);
    }
    expect_status(process, 0, __FILE__, __LINE__);
}

double standin_count(const char *name) {
    return number_at(json_array_get(parse_lines(read_file("standin.json", NULL), NULL), 0), name);
}

static void compare_losses(const char *run, const char *expected_run, const char *event, size_t count) {
    json_t *actual = metrics_of(run, event);
    json_t *expected = metrics_of(expected_run, event);
    assert_true(json_array_size(actual) == count && json_array_size(expected) == count);
    double largest = 0;
    for (size_t i = 0; i < count; i++) {
        double loss = number_at(json_array_get(expected, i), "loss");
        largest = fmax(largest, fabs(number_at(json_array_get(actual, i), "loss") - loss));
        assert_near(number_at(json_array_get(actual, i), "loss"), loss, TOLERANCE);
    }
    fprintf(stderr, "%s: each %s's loss is within %.1e of the CPU's\n", run, event, largest);
}

static void check_follows_the_cpu(const char *device, const char *run, const char *options, int steps) {
    struct label on_cpu = format_label("%s-cpu", run);
    snug_ok("train %s " UPDATES "--steps %d --eval-every 20 --device cpu --out %s", options, steps, on_cpu.text);
    snug_ok("train %s " UPDATES "--steps %d --eval-every 20 --device %s --out %s", options, steps, device, run);
    compare_losses(run, on_cpu.text, "step", (size_t)steps);
    compare_losses(run, on_cpu.text, "eval", json_array_size(metrics_of(on_cpu.text, "eval")));
    const char *const decodings[] = {"generate --prompt ba --temperature 0", "translate --beam 3 <b.src"};
    for (int i = 0; i < COUNT_OF(decodings); i++) {
        assert_string_equal(snug_ok("%s --max-tokens 5 --model %s/model --device %s", decodings[i], run, device).out,
                            snug_ok("%s --max-tokens 5 --model %s/model --device cpu", decodings[i], run).out);
    }
}

static void check_task_follows_the_cpu(const char *device, const char *run, const char *options) {
    struct label on_cpu = format_label("%s-cpu", run);
    snug_ok("train %s " UPDATES "--steps 3 --valid-share 0.1 --device cpu --out %s", options, on_cpu.text);
    snug_ok("train %s " UPDATES "--steps 3 --valid-share 0.1 --device %s --out %s", options, device, run);
    compare_losses(run, on_cpu.text, "step", 3);
    compare_losses(run, on_cpu.text, "eval", json_array_size(metrics_of(on_cpu.text, "eval")));
}

void check_tasks_follow_the_cpu(const char *device) {
    static const char *const encoders[] = {"modernbert-base", "mpnet-base", "roberta-base", "distilbert-base"};
    write_models_and_records(30);
    for (int i = 0; i < COUNT_OF(encoder_and_preference_tasks); i++) {
        check_task_follows_the_cpu(device, format_label("task%d", i).text, encoder_and_preference_tasks[i]);
    }
    for (int i = 0; gpu_reach() == REACH_ALL && i < COUNT_OF(encoders); i++) {
        make_encoder(encoders[i], encoders[i]);
        check_task_follows_the_cpu(
            device, format_label("encoder%d", i).text,
            path_format("--model %s/model --data tickets.csv --label-field team", encoders[i]).text);
    }
}

void check_families_follow_the_cpu(const char *device) {
    static const char *const runs[][2] = {
        {"gpt2", "--arch gpt-tiny --heads 2 " TINY "--data a.src --valid b.src"},
        {"transformer", "--arch transformer-tiny --heads 2 --beam 2 " TINY PAIRS VALID_PAIRS},
        {"t5", "--arch flan-t5-small --heads 2 --beam 2 " TINY PAIRS VALID_PAIRS},
        {"llama", "--arch qwen2.5-0.5b --heads 4 " TINY PAIRS VALID_PAIRS},
        {"adapter", "--model llama-cpu/model --lora 2 --data a.src --valid b.src"},
    };
    /* The keys of a config.json. The windows, and LongRoPE's short length, are shorter than some examples. */
    static const char *const recent[][2] = {
        {"gemma3_text", "\"head_dim\": 8, \"sliding_window\": 5, \"sliding_window_pattern\": 2"},
        {"phi3", "\"partial_rotary_factor\": 0.25, \"sliding_window\": 5, \"original_max_position_embeddings\": 9, "
                 "\"rope_scaling\": {\"type\": \"longrope\", \"short_factor\": [1, 2], \"long_factor\": [3, 5]}"},
        {"qwen3", "\"head_dim\": 8"},
        {"mistral", "\"sliding_window\": 5"},
        {"smollm3", "\"no_rope_layer_interval\": 2"},
        {"granite", "\"attention_multiplier\": 0.1, \"residual_multiplier\": 0.3, \"logits_scaling\": 2"},
        {"granitemoehybrid", "\"layer_types\": [\"attention\", \"attention\"], \"num_local_experts\": 0, "
                             "\"shared_intermediate_size\": 40, \"embedding_multiplier\": 12"},
        {"olmo2", "\"attention_bias\": true"},
        {"olmo3", "\"sliding_window\": 5"},
    };
    write_pairs("a", 1, 80, 2, 5);
    write_pairs("b", 2, 3, 2, 4);
    for (int i = 0; i < COUNT_OF(runs); i++) {
        check_follows_the_cpu(device, runs[i][0], runs[i][1], 20);
    }
    static const char *const translators[] = {"bart-base", "opus-mt", "mbart-large-50", "mt5-small"};
    for (int i = 0; i < (gpu_reach() == REACH_ALL ? COUNT_OF(translators) : 1); i++) {
        check_follows_the_cpu(device, translators[i],
                              path_format("--arch %s --heads 2 --beam 2 " TINY PAIRS VALID_PAIRS, translators[i]).text,
                              4);
    }
    if (gpu_reach() == REACH_ALL) {
        write_text("tokenizer.json", read_file("opus-mt/data/tokenizer.json", NULL));
        write_text("tokenizer_config.json", "{\"pad_token\": \"\\\"\", \"added_tokens_decoder\": "
                                            "{\"1\": {\"content\": \"\\\"\", \"special\": true}}}");
        check_follows_the_cpu(
            device, "nllb",
            "--arch nllb-200-600m --tokenizer tokenizer.json --heads 2 --beam 2 " TINY PAIRS VALID_PAIRS, 4);
    }
    for (int i = 0; i < (gpu_reach() == REACH_ALL ? COUNT_OF(recent) : 1); i++) {
        write_text("arch.json", path_format("{\"model_type\": \"%s\", \"num_hidden_layers\": 2, \"hidden_size\": 32, "
                                            "\"intermediate_size\": 40, \"num_attention_heads\": 2, "
                                            "\"num_key_value_heads\": 1, %s}",
                                            recent[i][0], recent[i][1])
                                    .text);
        check_follows_the_cpu(device, recent[i][0], "--arch arch.json --context 24 --vocab-size 300 " PAIRS VALID_PAIRS,
                              4);
    }
}

void check_checkpoints_move(const char *device) {
#define RUN "train --arch gpt-tiny --heads 2 " TINY UPDATES "--data a.txt --valid-share 0 --micro-batch-tokens 48 "
    write_text("a.txt", make_prose(1, 4000, 50));
    snug_ok(RUN "--steps 6 --device cpu --out stays");
    snug_ok(RUN "--steps 2 --device cpu --out moves");
    assert_snug_says(0, "Resuming from", RUN "--steps 4 --device %s --out moves", device);
    assert_snug_says(0, "Resuming from", RUN "--steps 6 --device cpu --out moves");
    compare_losses("moves", "stays", "step", 6);
    snug_ok(RUN "--steps 3 --device %s --out whole", device);
    snug_ok(RUN "--steps 1 --device %s --out halves", device);
    snug_ok(RUN "--steps 3 --device %s --out halves", device);
    assert_true(same_files("whole/model/model.safetensors", "halves/model/model.safetensors"));
}

void check_offload_changes_no_bit(const char *device) {
    struct device found;
    assert_ok(device_find(&found, device, &failure));
    check_strategies_change_no_bit(found, gpu_reach() == REACH_ALL ? 12 : 3, gpu_reach() < REACH_ALL);
}

void check_training_in_fp16(const char *device) {
#define GATED "train --arch flan-t5-small --heads 2 --beam 1 " TINY PAIRS VALID_PAIRS SCHEDULE "--steps 20 "
    write_pairs("a", 1, 80, 2, 5);
    write_pairs("b", 2, 3, 2, 4);
    snug_ok(GATED "--device cpu --out wide");
    assert_snug_says(0, "saves memory but no time", GATED "--precision fp16 --device %s --out narrow", device);
    json_t *wide = metrics_of("wide", "step");
    json_t *narrow = metrics_of("narrow", "step");
    for (size_t i = 0; i < 20; i++) {
        assert_near(number_at(json_array_get(narrow, i), "loss") / number_at(json_array_get(wide, i), "loss"), 1,
                    0.002);
    }
    assert_true(number_at(json_array_get(narrow, 19), "loss") < number_at(json_array_get(narrow, 0), "loss") - 1);
}

static double first_gradient_norm(const char *options, const char *precision, const char *device) {
    struct label run = format_label("%s-%s", precision, strcmp(device, "cpu") == 0 ? "cpu" : "card");
    assert_ok(!path_exists(run.text) || folder_remove(run.text, &failure));
    snug_ok("train %s --precision %s --device %s --out %s", options, precision, device, run.text);
    return number_at(json_array_get(metrics_of(run.text, "step"), 0), "grad_norm");
}

void check_int8_follows_the_cpu(const char *device) {
#define WIDE_ENOUGH                                                                                                    \
    "--layers 1 --width 96 --heads 2 --context 16 --vocab-size 300 --batch-examples 2 --data a.txt --valid-share 0 "   \
    "--optimizer sgd --steps 1 "
    static const char *const runs[] = {WIDE_ENOUGH "--arch gpt-tiny --ffn 800",
                                       WIDE_ENOUGH "--arch llama-tiny --ffn 100"};
    write_text("a.txt", make_prose(1, 9000, 300));
    setenv("SNUG_CPU_ISA", "plain", 1); /* which has 127 levels on any processor */
    for (int i = 0; i < COUNT_OF(runs); i++) {
        double expected = first_gradient_norm(runs[i], "int8", "cpu");
        double rounding = fabs(first_gradient_norm(runs[i], "fp32", "cpu") - expected);
        double actual = first_gradient_norm(runs[i], "int8", device);
        fprintf(stderr, "%.1e from the CPU's int8, which is %.1e from fp32\n", fabs(actual - expected), rounding);
        assert_near(actual, expected, rounding / 5);
    }
}
