/* Tests runs with several corpora: their entries in a run file, their mix, and their validation. */
#include "data/store/mix.h"
#include "os/folder.h"
#include "support/documents.h"
#include "support/pairs.h"

static struct batching batching_of(const struct stored_corpus *corpora, int count, int64_t context) {
    struct data_size size;
    assert_ok(mix_corpora(corpora, count, context, &size, &failure));
    return (struct batching){size.targets, context, 4, 7, size.pairs, .mix = size.mix};
}

TEST(each_corpus_gets_its_weight_and_is_gone_through_evenly) {
    const struct stored_corpus corpora[] = {{"a", 2, .size = {{600}, {60}, {300}}},
                                            {"b", 1, {{600}, {60}}, {{900}, {90}, {400}}},
                                            {"c", 0.5, {{1500}, {150}}, {{50}, {5}, {20}}}};
    const struct batching batching = batching_of(corpora, COUNT_OF(corpora), 16);
    int visits[155] = {0};
    assert_int_equal(batching.pairs, 60 + 30 + 15);
    for (int64_t example = 0; example < 3 * batching.pairs; example++) {
        visits[batching_pair(&batching, example)]++;
    }
    for (int i = 0; i < COUNT_OF(visits); i++) {
        assert_int_equal(visits[i], i < 60 ? 3 : i < 150 ? 1 : 9);
    }
}

TEST(windows_of_weighted_text_stay_in_their_corpus_and_cover_it) {
    const struct stored_corpus corpora[] = {{"a", 1, .size = {{100}}}, {"b", 1, {{100}}, {{201}}}};
    const struct batching batching = batching_of(corpora, COUNT_OF(corpora), 10);
    bool is_target[301] = {0};
    for (int64_t example = 0; example < 2 * batching.tokens / 10; example++) {
        struct window window = batching_window(&batching, example);
        assert_true(window.count == 10 && (window.first < 100) == (window.first + 10 < 100) && window.first + 10 < 301);
        memset(is_target + window.first + 1, true, 10);
    }
    for (int i = 0; i < COUNT_OF(is_target); i++) {
        assert_int_equal(is_target[i], i != 0 && i != 100);
    }
    assert_refused(mix_corpora(corpora, 2, 100, &(struct data_size){0}, &failure), SNUG_INVALID,
                   "a has only 100 tokens");
}

static const json_t *corpus_scores(const char *run, size_t index) {
    json_t *validations = metrics_of(run, "eval");
    return json_array_get(json_object_get(json_array_get(validations, json_array_size(validations) - 1), "corpora"),
                          index);
}

TEST(corpora_of_pairs_are_scored_apart_and_resume_exactly) {
    assert_ok(folder_create("files", &failure));
    write_pairs("files/a", 1, 300, 1, 7);
    write_pairs("files/b", 2, 12, 4, 7);
    write_pairs("files/c", 3, 9, 2, 3);
    write_repeated("files/d.csv", "fr,en\n", "un deux,one two\nsix,six\n", 20, "");
    write_text("files/mix.yml",
               "corpora:\n"
               "  - {name: main, source: a.src, target: a.tgt, valid-source: b.src, valid-target: b.tgt, weight: 3}\n"
               "  - data: d.csv\n    source-field: fr\n    target-field: en\n    prefix: 'huit '\n    valid-share: 0\n"
               "  - {valid-source: c.src, valid-target: c.tgt}\n");
#define MIXED                                                                                                          \
    "train files/mix.yml " SMALL_TRANSLATOR                                                                            \
    "--vocab-size 300 --batch-examples 16 --schedule constant --warmup 2 --eval-every 0 "
    assert_snug_says(0, "d: 40 examples, 25% of the mix, gone through 2.5 times", MIXED "--steps 30 --out whole");
    assert_contains(snug_ok("peek files/mix.yml --json").out, "{\"source\":\"huit un deux\",\"target\":\"one two\"}");
    for (size_t i = 0; i < 2; i++) {
        const char *name = i == 0 ? "b" : "c";
        json_t *alone = json_array_get(
            parse_lines(
                snug_ok("eval --model whole/model --source files/%s.src --target files/%s.tgt --json", name, name).out,
                NULL),
            0);
        assert_string_equal(json_text_or(corpus_scores("whole", i), "name", ""), i == 0 ? "main" : "c");
        assert_near(number_at(corpus_scores("whole", i), "loss"), number_at(alone, "loss"), 1e-5);
        assert_near(number_at(corpus_scores("whole", i), "chrf"), number_at(alone, "chrf"), 1e-5);
    }
    assert_near(number_at(json_array_get(metrics_of("whole", "eval"), 0), "loss"),
                number_at(corpus_scores("whole", 0), "loss"), 1e-6);
    snug_ok(MIXED "--steps 13 --out parts");
    assert_snug_says(2, "--corpora was", "train parts --corpora '{source: files/a.src, target: files/a.tgt}'");
    assert_ok(folder_remove("files", &failure));
    snug_ok("train parts --steps 30");
    assert_true(same_files("whole/checkpoints/step-000000030/model.safetensors",
                           "parts/checkpoints/step-000000030/model.safetensors"));
}

TEST(corpora_of_text_each_hold_out_their_own_share) {
    write_text("a.txt", make_prose(1, 30000, 200));
    write_text("b.txt", make_prose(2, 9000, 20));
    snug_ok("train " SMALL_MODEL " --corpora '{data: a.txt, valid-share: 0.1, weight: 1}' --corpora '{data: b.txt, "
            "weight: 3, valid-share: 0.3}' "
            "--documents line --steps 5 --out run");
    double mean = 0.25 * number_at(corpus_scores("run", 0), "loss") + 0.75 * number_at(corpus_scores("run", 1), "loss");
    assert_near(number_at(json_array_get(metrics_of("run", "eval"), 0), "loss"), mean, 1e-6);
    struct store store;
    struct stored_corpus corpora[MAX_CORPORA] = {0};
    assert_true(store_open(&store, "run/data", &failure) == SEALED_INTACT && store_corpora(&store, corpora) == 2);
    for (int i = 0; i < 2; i++) {
        const int64_t *tokens = corpora[i].size.tokens;
        assert_near((double)tokens[SUBSET_VALID] / (double)(tokens[SUBSET_TRAIN] + tokens[SUBSET_VALID]), i ? 0.3 : 0.1,
                    0.08);
    }
    store_close(&store);
}

TEST(a_pair_that_one_corpus_trains_on_is_not_held_out_of_another) {
    write_pairs("a", 1, 200, 5, 7);
    json_t *summary = json_array_get(
        parse_lines(snug_ok("prepare " SMALL_TRANSLATOR
                            "--vocab-size 300 --corpora '{source: a.src, target: a.tgt, valid-share: 0.5}' "
                            "--corpora '{source: a.src, target: a.tgt, valid-share: 0}' --out run --json")
                        .out,
                    NULL),
        0);
    assert_int_equal(number_at(json_object_get(summary, "pairs"), "valid"), 0);
}

TEST(chats_mix_with_pairs_and_not_with_text) {
    write_repeated(
        "a.jsonl", "",
        with_double_quotes("{'messages': [{'role': 'user', 'content': 'a'}, {'role': 'assistant', 'content': 'b'}]}\n"),
        9, "");
    write_repeated("b.csv", "q,a\n", "c,d\n", 9, "");
#define CHATS "train " SMALL_MODEL " --steps 2 --corpora '{data: a.jsonl, valid: a.jsonl}' "
    snug_ok(CHATS "--corpora '{data: b.csv, source-field: q, target-field: a, valid: b.csv}' --out run");
    assert_true(number_at(corpus_scores("run", 0), "loss") != number_at(corpus_scores("run", 1), "loss"));
    assert_snug_says(2, "a holds pairs or chats, and b holds single texts",
                     CHATS "--corpora '{data: b.csv, text-field: q}' --out other");
}

TEST(a_faulty_entry_is_refused_with_its_line) {
    static const char *const cases[][2] = {
        {"[a.txt]", "line 1: corpora takes a list of mappings"},
        {"\n- {data: a}\n- {data: b, wieght: 2}", "line 3: a corpus has no key wieght. Did you mean weight?"},
        {"[{data: a, weight: -1}]", "weight must be a number from 0"},
        {"[{data: a, steps: 1}]", "steps holds for the whole run"},
        {"[{data: a, data: b}]", "'data' twice"},
        {"[{name: a}]", "needs its files"},
        {"[{data: a, name: x}, {data: b, name: x}]", "two corpora are named x"},
        {"[{data: a}]\ndata: b", "give corpora or data, not both"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_text("run.yml", path_format("corpora: %s\n", cases[i][0]).text);
        assert_snug_says(2, cases[i][1], "prepare run.yml --out run");
    }
}
