/* Tests of `snug import`, which converts OpenNMT-tf configurations into run files. */
#include "base/format.h"
#include "support/pairs.h"

#define DATA                                                                                                           \
    "model_dir: run\n"                                                                                                 \
    "data: {train_features_file: a.src, train_labels_file: a.tgt, eval_features_file: b.src, eval_labels_file: "       \
    "b.tgt,\n"

static const char *imported(const char *configuration) {
    write_text("config.yml", configuration);
    return snug_ok("import config.yml --arch transformer-big").out;
}

static double value_in(const char *run_file, const char *option) {
    struct label start = format_label("\n%s: ", option);
    assert_contains(run_file, start.text);
    return strtod(strstr(run_file, start.text) + strlen(start.text), NULL);
}

TEST(an_imported_configuration_trains_with_its_own_vocabularies) {
    write_language_pair(100);
    write_text("cut.yml", "mode: aggressive\njoiner_annotate: true\n");
    write_text(
        "config.yml",
        DATA "  source_words_vocabulary: src.txt, target_words_vocabulary: tgt.txt, source_tokenizer_config: cut.yml}\n"
             "train: {batch_size: 30, train_steps: 4, save_checkpoints_steps: 2}\neval: {eval_delay: 0}\n");
    assert_snug_says(2, "snug import config.yml --arch", "train config.yml");
    assert_snug_says(0, "is read as data.source_tokenization", "import config.yml --arch transformer-base >snug.yml");
    assert_contains(read_file("snug.yml", NULL), "source-tokenization: \"aggressive,joiner_annotate\"");
    assert_snug_says(0, "vocabularies of 12 and 12", "train snug.yml --layers 1 --width 16");
    assert_int_equal(json_array_size(metrics_of("run", "eval")), 2);
    assert_snug_says(0, "Resuming from", "train run/run.yml");
    write_text("cut.yml", "mode: conservative\n");
    assert_snug_says(2, "--source-tokenization was", "train run/run.yml --source-tokenization cut.yml");
}

TEST(noams_constant_becomes_its_peak) {
    const char *run_file = imported("train: {train_steps: 10}\n");
    assert_near(value_in(run_file, "learning-rate"), 6.988e-4, 1e-7);
    assert_near(value_in(run_file, "warmup"), 8000, 0);
    run_file = imported("params: {learning_rate: 1.0, decay_type: noam_decay, decay_rate: 512, decay_steps: 2000, "
                        "decay_step_duration: 8}\n");
    assert_near(value_in(run_file, "learning-rate"), pow(512, -0.5) * pow(2000, -0.5), 1e-9);
    assert_near(value_in(run_file, "warmup"), 16000, 0);
}

TEST(an_update_is_the_batch_times_its_accumulation) {
    assert_near(value_in(imported("train: {train_steps: 10}\n"), "batch-tokens"), 8 * 3072, 0);
    assert_near(value_in(imported("train: {max_step: 10}\n"), "batch-tokens"), ceil(25000.0 / 3072) * 3072, 0);
    assert_near(value_in(imported("train: {batch_size: 0}\n"), "batch-tokens"), 25000, 0);
    assert_near(value_in(imported("train: {batch_size: 4_096, effective_batch_size: null}\n"), "batch-tokens"), 4096,
                0);
    assert_near(value_in(imported("params: {gradients_accum: 3}\ntrain: {batch_size: 100}\n"), "batch-tokens"), 300, 0);
    assert_near(value_in(imported("auto_config: false\ntrain: {batch_size: 100}\n"), "batch-examples"), 100, 0);
}

TEST(a_batch_that_is_multiplied_is_explained) {
    assert_contains(imported("train: {train_steps: 10, batch_size: 1000}\n"),
                    "# batch-tokens is 8,000 and not 1,000, since OpenNMT adds up 8 batches for each update, by "
                    "auto_config's gradients_accum.\nbatch-tokens: 8000");
    assert_contains(imported("train: {batch_size: 100, effective_batch_size: 250}\n"),
                    "is 300 and not 100, since OpenNMT adds up 3 batches for each update, by effective_batch_size.");
    assert_null(strstr(imported("auto_config: false\ntrain: {batch_size: 100}\n"), "adds up"));
}

TEST(a_batch_of_sentences_that_looks_like_tokens_is_warned_of_with_its_epochs) {
    write_language_pair(2048);
    write_text("config.yml", DATA
               "}\nparams: {gradients_accum: 1}\ntrain: {batch_size: 1024, batch_type: examples, train_steps: 9000}\n");
    assert_snug_says(0, "4,500 epochs of the 2,048 pairs of a.src", "import config.yml --arch transformer-big");
    write_text("later.yml", "train: {batch_size: 64}\n");
    struct process process = snug_ok("import config.yml later.yml --arch transformer-big");
    assert_near(value_in(process.out, "batch-examples"), 64, 0);
    assert_near(value_in(process.out, "steps"), 9000, 0);
    assert_null(strstr(process.err, "epochs"));
}

TEST(each_key_is_carried_over_or_reported) {
    const char *const fates[][2] = {
        {"params.beam_width", "carried over"},
        {"train.num_threads", "not needed"},
        {"params.coverage_penalty", "not supported"},
        {"params.replace_unknown_target", "not needed"},
        {"params.made_up.deeply", "not supported"},
        {"params.optimizer", "not supported"},
        {"params.learning_rate", "not supported"},
        {"data.source_tokenization.case_markup", "not supported"},
        {"eval.scorers", "not supported"},
    };
    const char *run_file = imported(
        "params: {beam_width: 5, coverage_penalty: 0.2, replace_unknown_target: false, made_up: {deeply: 1},\n"
        "  optimizer: SGD, learning_rate: 1.0}\ntrain: {num_threads: 4}\neval: {scorers: [bleu, ter]}\n"
        "data: {source_tokenization: {type: OpenNMTTokenizer, params: {mode: aggressive, case_markup: true}}}\n");
    json_t *keys = json_object_get(
        json_array_get(parse_lines(snug_ok("import config.yml --arch transformer-big --json").out, NULL), 0), "keys");
    for (int i = 0; i < COUNT_OF(fates); i++) {
        assert_contains(run_file, fates[i][0]);
        assert_string_equal(json_text_or(json_object_get(keys, fates[i][0]), "fate", ""), fates[i][1]);
    }
    assert_null(strstr(run_file, "learning-rate:"));
}

TEST(a_null_turns_a_default_off_and_only_adam_is_adam) {
    const char *run_file =
        imported("train: {max_step: null, maximum_features_length: null}\nparams: {optimizer: Adamax}\n");
    assert_null(strstr(run_file, "\nsteps:"));
    assert_null(strstr(run_file, "\ncontext:"));
    assert_contains(run_file, "params.optimizer: AdamW is used");
}

TEST(a_sentencepiece_model_is_used_and_a_bpe_model_gives_way_to_a_learned_vocabulary) {
    const char *run_file = imported(DATA " source_vocabulary: v.txt, target_vocabulary: v.txt, source_tokenization: "
                                         "{mode: none, sp_model_path: a.model}}\n");
    assert_contains(run_file, "source-tokenization: a.model");
    assert_contains(run_file, "source-vocabulary: v.txt");
    run_file = imported(DATA " source_vocabulary: v.txt, target_vocabulary: v.txt, source_tokenization: "
                             "{mode: aggressive, bpe_model_path: a.codes}}\n");
    assert_null(strstr(run_file, "source-vocabulary:"));
    assert_contains(run_file, "and no BPE model, so it learns subwords");
}

TEST(what_is_no_configuration_is_refused) {
    const char *const cases[][2] = {
        {"mode: aggressive\n", "configures a tokenizer"},
        {"save_model: run\ndata: {corpus_1: {path_src: a}}\n", "OpenNMT-py"},
        {"arch: gpt2\n", "is not a configuration of OpenNMT-tf"},
        {"train: {batch_size: many}\n", "train.batch_size must be a number"},
        {"train: {batch_size: [1]}\n", "must be a single value"},
        {"params: {beam_width: 0}\n", "params.beam_width cannot be carried over"},
        {"train:\n  a: 1\n b: 2\n", "line 3"},
        {"train: &a {again: *a}\n", "usual size"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_text("config.yml", cases[i][0]);
        assert_snug_says(2, cases[i][1], "import config.yml --arch transformer-big");
    }
    assert_snug_says(2, "give --arch", "import config.yml");
    assert_snug_says(2, "does not translate", "import config.yml --arch gpt2");
}
