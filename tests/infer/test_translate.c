/* Tests snug translate, eval and score, with a model that has learned a small artificial language pair. */
#include "support/documents.h"
#include "support/pairs.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define TRAIN "train " SMALL_TRANSLATOR PAIRS "--batch-tokens 200 --dropout 0 --learning-rate 0.01 --eval-every 0 "
#define LEARN TRAIN "--steps 500 "

static void learn(void) {
    write_language_pair(2000);
    snug_ok(LEARN WORD_LISTS VALID_PAIRS "--out run");
}

static json_t *result_of(struct process process) {
    return json_array_get(parse_lines(process.out, NULL), 0);
}

TEST(every_kind_of_vocabulary_learns_to_translate) {
    write_language_pair(2000);
    const char *const kinds[] = {"--vocab-size 330", "--vocab-size 330 --tie-embeddings no",
                                 "--vocab-size 300 --vocabularies separate", WORD_LISTS "--tie-embeddings no"};
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        snug_ok(LEARN "%s --valid-share 0 --out run-%d", kinds[i], i);
        snug_ok("translate --model run-%d/model <b.src >out.txt", i);
        double bleu = number_at(result_of(snug_ok("score --hyp out.txt --ref b.tgt --json")), "bleu");
        check(bleu > 80, "%s gives a BLEU of %g", kinds[i], bleu);
    }
}

TEST(validation_eval_and_score_agree_on_the_raw_files) {
    write_language_pair(2000);
    write_text("b.src", path_format("%s\nun\nun inconnu, deux\n%s", read_file("b.src", NULL),
                                    "un deux six sept. un deux six sept. un deux six sept. un deux six sept. un deux "
                                    "six sept. un deux six sept. un\n")
                            .text);
    write_text("b.tgt", path_format("%sone\n\none unknown, two\none two six seven.\n", read_file("b.tgt", NULL)).text);
    write_pairs("c", 3, 34, 4, 7);
    snug_ok(TRAIN WORD_LISTS VALID_PAIRS "c.tgt --steps 150 --out run");
    snug_ok("translate --model run/model --source b.src >out.txt");
    assert_true(same_files("out.txt", "run/predictions/step-000000150.txt"));
    json_t *validation = json_array_get(metrics_of("run", "eval"), 0);
    struct process evaluated = snug_ok("eval --model run/model --source b.src --target b.tgt c.tgt --json");
    json_t *scored = result_of(snug_ok("score --ref b.tgt --ref c.tgt --json <out.txt"));
    assert_contains(evaluated.err, "3 pairs with an empty or an over-long side");
    assert_near(number_at(result_of(evaluated), "loss"), number_at(validation, "loss"), 1e-6);
    assert_true(number_at(scored, "bleu") > 1);
    for (const char *const *key = (const char *[]){"bleu", "chrf", "signature", NULL}; *key; key++) {
        assert_true(json_equal(json_object_get(validation, *key), json_object_get(scored, *key)));
        assert_true(json_equal(json_object_get(result_of(evaluated), *key), json_object_get(scored, *key)));
    }
    assert_contains(json_text_or(scored, "signature", ""), "nrefs:2|case:mixed|eff:no|tok:13a|smooth:exp|");
}

TEST(empty_damaged_and_very_long_lines_keep_their_place) {
    learn();
    write_repeated("in.txt", "\xC3\xA9\nun deux\r\n\n \t\nsix \xFF\n", "trois cinq six sept . ", 3000, "\nhuit");
    const char *const ways[] = {"<in.txt", "--source in.txt --beam 1"};
    for (int i = 0; i < COUNT_OF(ways); i++) {
        struct process process = snug_ok("translate --model run/model %s", ways[i]);
        assert_int_equal(count_lines(process.out), 7);
        assert_string_equal(line_of_text(process.out, 2), "one two");
        assert_string_equal(line_of_text(process.out, 3), "");
        assert_string_equal(line_of_text(process.out, 4), "");
        assert_true(strlen(line_of_text(process.out, 6)) > 2900 * strlen("three five six seven "));
        assert_string_equal(line_of_text(process.out, 7), "eight");
        assert_contains(process.err, "line 5: bytes that are not valid");
        assert_contains(process.err, "1 line was longer than the context");
    }
    assert_int_equal(json_array_size(parse_lines(snug_ok("translate --model run/model --json <in.txt").out, NULL)), 7);
    write_text("in.txt", "");
    assert_string_equal(snug_ok("translate --model run/model <in.txt").out, "");
}

TEST(a_translation_does_not_depend_on_its_batch_threads_or_memory) {
    write_language_pair(2000);
    snug_ok(TRAIN WORD_LISTS "--steps 60 --out run");
    write_pairs("c", 3, 400, 1, 12);
    const char *expected = snug_ok("translate --model run/model <c.src").out;
    const char *refusal = snug_expect(3, "translate --model run/model --memory 1M <c.src").err;
    long smallest = strtol(strstr(refusal, "--memory ") + strlen("--memory "), NULL, 10);
    assert_string_equal(snug_ok("translate --model run/model --threads 3 --memory %ldM <c.src", smallest).out,
                        expected);
    for (int line = 1; line <= 400; line += 133) {
        write_text("one.txt", line_of_text(read_file("c.src", NULL), line));
        assert_string_equal(line_of_text(snug_ok("translate --model run/model <one.txt").out, 1),
                            line_of_text(expected, line));
    }
}

TEST(a_line_is_answered_before_the_next_one_comes) {
    learn();
    assert_int_equal(mkfifo("pipe", 0600), 0);
    struct process process = snug_start("translate --model run/model <pipe >out.txt");
    int pipe = open("pipe", O_WRONLY);
    assert_int_equal(write(pipe, "un six\ntr", 9), 9);
    await_size(&process, "out.txt", 0);
    assert_string_equal(read_file("out.txt", NULL), "one six\n");
    assert_int_equal(write(pipe, "ois\n", 4), 4);
    close(pipe);
    assert_int_equal(snug_wait(process).status, 0);
    assert_string_equal(read_file("out.txt", NULL), "one six\nthree\n");
}

TEST(a_prefix_and_a_limit_are_obeyed_and_generate_answers_one_source) {
    learn();
    write_text("in.txt", "un deux trois\n\n");
    assert_string_equal(snug_ok("translate --model run/model --prefix 'sept ' <in.txt").out, "seven one two three\n\n");
    assert_string_equal(snug_ok("translate --model run/model --max-tokens 2 <in.txt").out, "one two\n\n");
    assert_string_equal(snug_ok("translate --model run/model --max-tokens 0 <in.txt").out, "\n\n");
    assert_string_equal(snug_ok("translate --model run/model --context 3 <in.txt").out, "one two three\n\n");
    assert_snug_says(2, "give a --prompt", "generate --model run/model");
    assert_string_equal(snug_ok("generate --model run/model --prompt 'un deux trois' --temperature 0").out,
                        "one two three\n");
    assert_int_equal(unlink("run/model/source_tokenizer.json"), 0);
    assert_snug_says(2, "needs its own source_tokenizer.json", "translate --model run/model <in.txt");
}

TEST(a_model_is_trained_further_from_where_it_was) {
    learn();
    snug_ok("train --model run/model " PAIRS VALID_PAIRS "--steps 0 --out again");
    assert_true(same_files("run/model/model.safetensors", "again/model/model.safetensors"));
    assert_true(same_files("run/model/config.json", "again/model/config.json"));
    assert_true(same_files("run/predictions/step-000000500.txt", "again/predictions/step-000000000.txt"));
}

/* Example 1 of Papineni et al. (2002), whose precisions of words and of pairs the paper gives as 17/18 and 10/17. Those
 * of three and four words are 7/16 and 4/15, and one reference has its length. */
TEST(bleu_is_that_of_its_papers_example) {
    write_text("hyp",
               "It is a guide to action which ensures that the military always obeys the commands of the party\n");
    write_text("1", "It is a guide to action that ensures that the military will forever heed Party commands\n");
    write_text("2", "It is the guiding principle which guarantees the military forces always being under the command "
                    "of the Party\n");
    write_text("3", "It is the practical guide for the army always to heed the directions of the party\n");
    assert_near(number_at(result_of(snug_ok("score --hyp hyp --ref 1 2 3 --json")), "bleu"),
                100 * pow(17.0 / 18 * 10 / 17 * 7 / 16 * 4 / 15, 0.25), 1e-6);
    write_text("two", "a\nb\n");
    assert_snug_says(2, "hyp has 1 line but two has 2", "score --hyp hyp --ref two");
}

TEST(chrf_weighs_recall_twice) {
    write_text("hyp", "a b\n");
    write_text("ref", "abc\n");
    double recall = (2.0 / 3 + 1.0 / 2) / 2; /* the mean over the two n-gram orders that both texts have */
    assert_near(number_at(result_of(snug_ok("score --hyp hyp --ref ref --json")), "chrf"),
                100 * 5 * recall / (4 + recall), 1e-6);
}

TEST(a_new_model_that_could_not_be_loaded_again_is_refused_before_it_trains) {
    write_language_pair(200);
    assert_snug_says(2, "whose pad_token has the id 1",
                     "train --arch nllb-200-600m --layers 1 --width 16 --heads 2 --vocab-size 300 " PAIRS "--steps 1");
    assert_false(path_exists("run/checkpoints/step-000000001"));
}
