/* Labels as people write them, the split, and what a trained classifier says. */
#include "base/format.h"
#include "support/encoders.h"

#define LEARNING "--learning-rate 0.003 --dropout 0 --steps 150 --batch-examples 16 "

static void set_up(int records) {
    make_encoder("bert", "bert-base");
    write_tickets(records);
}

static void add_tickets(const char *lines) {
    struct buffer text = {0};
    buffer_print(&text, "%s%s", read_file("tickets.csv", NULL), lines);
    write_text("tickets.csv", text.data);
    buffer_free(&text);
}

static json_t *read_json(const char *path) {
    return scratch_json(json_read_object(path, 0, &failure));
}

static json_t *last_of(json_t *array) {
    return json_array_get(array, json_array_size(array) - 1);
}

static const char *label_names(const char *run) {
    json_t *names = json_object_get(read_json(path_format("%s/model/config.json", run).text), "id2label");
    struct path *text = scratch_memory(1, sizeof *text);
    for (int i = 0; i < (int)json_object_size(names); i++) {
        *text = path_format("%s%s/", text->text, json_text_or(names, format_label("%d", i).text, ""));
    }
    return text->text;
}

/* Of a validation's confusion matrix. */
static int64_t records_with_label(const json_t *details, const char *label) {
    int64_t count = 0;
    const char *predicted = NULL;
    json_t *cell = NULL;
    json_object_foreach (json_object_get(json_object_get(details, "confusion"), label), predicted, cell) {
        count += json_integer_value(cell);
    }
    return count;
}

static json_t *details_of_first_step(const char *run) {
    return read_json(path_format("%s/predictions/step-000000001.json", run).text);
}

TEST(a_classifier_learns_its_labels_and_answers_line_for_line) {
    set_up(200);
    snug_ok("train " CLASSIFY LEARNING "--out run");
    json_t *scores = last_of(parse_lines(snug_ok("eval --model run/model --data tickets.csv --json").out, NULL));
    assert_near(number_at(scores, "accuracy"), 1, 0);
    assert_near(number_at(scores, "macro_f1"), 1, 0);
    assert_near(number_at(scores, "majority_accuracy"), 0.5, 0);
    assert_near(number_at(scores, "majority_macro_f1"), 2 / 3.0 / 3, 1e-6);
    write_text("lines.txt", "four 7 five\r\n\nONE 12 six\nthree 2 eight");
    json_t *answers = parse_lines(snug_ok("classify --model run/model --json <lines.txt").out, NULL);
    assert_int_equal(json_array_size(answers), 4);
    assert_true(json_text_is(json_array_get(answers, 0), "label", "high"));
    assert_true(json_text_is(json_array_get(answers, 2), "label", "low"));
    assert_true(json_text_is(json_array_get(answers, 3), "label", "middle"));
}

TEST(a_decoder_that_was_trained_here_becomes_a_classifier) {
    write_models_and_records(200);
    snug_ok("train --model gpt/model --data tickets.csv --label-field team " LEARNING "--out run");
    assert_true(number_at(last_of(metrics_of("run", "eval")), "accuracy") > 0.9);
}

TEST(spellings_of_a_label_are_merged_and_empty_labels_are_left_out) {
    set_up(40);
    add_tickets("a,one one, LOW ,Leeds\nb,two two,Low,Leeds\nc,six six,,Leeds\nd,five five,  ,Leeds\n");
    const char *said = snug_ok("train " CLASSIFY "--steps 1 --valid-share 0 --out run 2>&1").out;
    assert_string_equal(label_names("run"), "high/low/middle/");
    assert_contains(said, "count as one, for 1 label, such as 'low'");
    assert_contains(said, "42 records to train on");
    assert_contains(said, "2 without a label");
}

TEST(a_label_that_only_validation_has_counts_as_a_mistake) {
    set_up(200);
    write_text("valid.csv", "text,team\none 999 five,low\ntwo 998 six,legal\n");
    assert_snug_says(0, "such as 'legal'", "train " CLASSIFY LEARNING "--valid valid.csv --out run");
    assert_string_equal(label_names("run"), "high/low/middle/");
    assert_near(number_at(last_of(metrics_of("run", "eval")), "accuracy"), 0.5, 0);
}

TEST(the_split_holds_out_the_same_share_of_each_label) {
    set_up(400);
    add_tickets("a,five five,rare,Leeds\n");
    for (int seed = 1; seed <= rounds(2); seed++) {
        struct label run = format_label("run%d", seed);
        snug_ok("train " CLASSIFY "--steps 1 --valid-share 0.2 --seed %d --out %s", seed, run.text);
        json_t *details = details_of_first_step(run.text);
        assert_in_range(records_with_label(details, "low"), 39, 41);
        assert_in_range(records_with_label(details, "middle"), 19, 21);
        assert_in_range(records_with_label(details, "high"), 19, 21);
        assert_int_equal(records_with_label(details, "rare"), 0);
    }
}

/* Each text has a label of its own, so a text on both sides of the split would show as a label that is partly held
 * out. */
TEST(no_repeated_text_is_on_both_sides_of_the_split) {
    enum { TEXTS = 40, COPIES = 10 };
    set_up(200);
    for (int i = 0; i < TEXTS * COPIES; i++) {
        add_tickets(path_format("r%d,eight %d,own%d,Leeds\n", i, i % TEXTS, i % TEXTS).text);
    }
    snug_ok("train " CLASSIFY "--steps 1 --valid-share 0.3 --out run");
    for (int i = 0; i < TEXTS; i++) {
        assert_int_equal(records_with_label(details_of_first_step("run"), format_label("own%d", i).text) % COPIES, 0);
    }
}

TEST(long_texts_are_cut_and_counted) {
    set_up(40);
    add_tickets("a,one 1234567890123456789012345678901234567890,low,Leeds\n");
    const char *said = snug_ok("train " CLASSIFY "--steps 1 --valid-share 0 --out run 2>&1").out;
    assert_contains(said, "41 records to train on");
    assert_contains(said, "in 1 record a text is longer than the context");
}

TEST(a_field_that_holds_no_labels_is_refused_with_those_that_would_serve) {
    static const char *const cases[][2] = {
        {"teem", "has no field 'teem'"}, {"office", "the same label in every record"}, {"id", "40 different values"}};
    set_up(40);
    for (int i = 0; i < COUNT_OF(cases) * 2; i++) {
        const char *said = snug_expect(2, "%s --model bert/model --data tickets.csv --text-field text --label-field %s",
                                       i % 2 ? "plan" : "train --out run", cases[i / 2][0])
                               .err;
        assert_contains(said, cases[i / 2][1]);
        assert_contains(said, "--label-field team             3 labels, one for each record\n");
    }
}

/* Writes a.jsonl, whose records take the three values of "y" in turn. */
static void write_labels(const char *const *values) {
    struct path records = {""};
    for (int record = 0; record < 12; record++) {
        records = path_format("%s{\"text\": \"one %d\", \"y\": %s}\n", records.text, record, values[record % 3]);
    }
    write_text("a.jsonl", records.text);
}

TEST(labels_that_can_be_read_in_two_ways_are_refused) {
    static const char *const cases[][4] = {{"\"a;b\"", "\"a\"", "\"c\"", "may be several labels or one."},
                                           {"\"1,7\"", "\"1\"", "\"7\"", "several labels or one number"},
                                           {"\"a\"", "\"b\"", "[]", "a list in only 4 of 12 records"},
                                           {"\"a\"", "\"b\"", "\"NA\"", "'NA' may be a label"},
                                           {"[0, 1]", "[1, 0]", "[1, 1]", "marks for two labels"}};
    make_encoder("bert", "bert-base");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_labels(cases[i]);
        assert_snug_says(2, cases[i][3], "plan --model bert/model --data a.jsonl --label-field y");
    }
}

TEST(no_guess_leaves_the_labels_or_the_text_unread) {
    set_up(40);
    assert_snug_says(2, "--label-field team", "plan --model bert/model --data tickets.csv");
    write_text("a.csv", "text,source,target,label\none,web,bot,a\ntwo,web,bot,b\nsix,web,bot,a\n");
    assert_contains(snug_ok("peek --data a.csv --label-field label --json").out, "six");
    write_text("b.csv", "a,b,score\none,two,0.5\ntwo,six,4.5\n");
    assert_snug_says(2, "--label-field score",
                     "plan --model bert/model --data b.csv --source-field a --target-field b");
}

TEST(integers_are_classes_and_decimals_are_numbers_and_lists_are_several_labels) {
    static const char *const cases[][6] = {
        {"10", "9", "2", "", "single_label_classification", "2/9/10/"},
        {"10", "9", "2", "--label-type number", "regression", "y/"},
        {"0.5", "9", "\"N/A\"", "", "regression", "y/"},
        {"\"a\"", "\"b\"", "\"#N/A\"", "", "single_label_classification", "a/b/"},
        {"[0, 0, 1, 1]", "[1, 0, 0, 0]", "[0, 0, 0, 0]", "", "multi_label_classification", "0/2/3/"},
        {"[\"b\", \"a\"]", "[]", "[\"c\"]", "", "multi_label_classification", "a/b/c/"},
        {"\"b; a\"", "\"a\"", "\"c\"", "--label-type multi", "multi_label_classification", "a/b/c/"}};
    make_encoder("bert", "bert-base");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_labels(cases[i]);
        snug_ok("train --model bert/model --data a.jsonl --label-field y --steps 1 %s --out run%d", cases[i][3], i);
        assert_string_equal(label_names(format_label("run%d", i).text), cases[i][5]);
        assert_true(
            json_text_is(read_json(path_format("run%d/model/config.json", i).text), "problem_type", cases[i][4]));
    }
}

TEST(labels_and_texts_stay_text_in_the_report_and_on_a_line) {
    make_encoder("bert", "bert-base");
    write_text("a.jsonl", "{\"text\": \"one <u>\", \"label\": \"<i>\\u001b[2J\"}\n"
                          "{\"text\": \"two <u>\", \"label\": \"<s>\\nx\"}\n"
                          "{\"text\": \"six <u>\", \"label\": \"<s>\\nx\"}\n");
    write_text("b.jsonl", "{\"text\": \"five <u>\", \"label\": \"<i>\\u001b[2J\"}\n"
                          "{\"text\": \"five <u>\", \"label\": \"<s>\\nx\"}\n");
    snug_ok("train --model bert/model --data a.jsonl --valid b.jsonl --steps 1 --out run");
    snug_ok("report run --out run/report.html");
    const char *page = read_file("run/report.html", NULL);
    assert_contains(page, "five &#60;u&#62;");
    assert_true(strstr(page, "&#60;i&#62;") && !strstr(page, "<u>") && !strstr(page, "<s>"));
    const char *lines = snug_ok("classify --model run/model <a.tgt").out;
    assert_true(count_lines(lines) == count_lines(read_file("a.tgt", NULL)) && !strchr(lines, '\033'));
}

TEST(a_prepared_store_trains_as_its_file_does) {
    set_up(60);
    snug_ok("prepare " CLASSIFY "--out prepared");
    snug_ok("train --model bert/model --data prepared --steps 3 --out a");
    snug_ok("train " CLASSIFY "--steps 3 --out b");
    assert_true(same_files("a/model/model.safetensors", "b/model/model.safetensors"));
    assert_string_equal(label_names("a"), "high/low/middle/");
}

TEST(corpora_with_fields_of_their_own_share_one_set_of_labels) {
    set_up(60);
    write_text("more.csv", "body,desk\nfive 1,Legal\nfive 2,LOW\nfive 3,Legal\nfive 4,low\n");
    write_text("run.yaml", "corpora:\n- {data: tickets.csv, label-field: team}\n"
                           "- {data: more.csv, text-field: body, label-field: desk}\n");
    snug_ok("train run.yaml --model bert/model --steps 1 --out run");
    assert_string_equal(label_names("run"), "Legal/high/low/middle/");
}
