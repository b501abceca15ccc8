/* Tests that placeholders and tags come through translation, and the n-best lists and scores of snug translate. */
#include "infer/masking.h"
#include "support/pairs.h"

static struct path listed(const char *text) {
    struct path list = {{0}};
    for (struct placeholder found = placeholder_find(span_of(text), 0); found.end > found.start;
         found = placeholder_find(span_of(text), found.end)) {
        list = path_format("%s%.*s|", list.text, (int)(found.end - found.start), text + found.start);
    }
    return list;
}

TEST(placeholders_are_told_from_ordinary_signs) {
    assert_string_equal(
        listed("{0} {{ user.name }}, ${HOME} %{n} %1$s %.2f %(who)s \uFF5Fph_1\uFF60 <b></b><br/><a href=\"x y\">")
            .text,
        "{0}|{{ user.name }}|${HOME}|%{n}|%1$s|%.2f|%(who)s|\uFF5Fph_1\uFF60|<b>|</b>|<br/>|<a href=\"x y\">|");
    assert_string_equal(listed("%1 %S %NAME% %dx%d {2:yyyy/MM} {pr\u00E9nom} <img alt='a > b'/>").text,
                        "%1|%S|%NAME%|%d|%d|{2:yyyy/MM}|{pr\u00E9nom}|<img alt='a > b'/>|");
    assert_string_equal(
        listed("%50 %2,5 a%de%C3%A9 100% sure, 20%ige, 5%%d, a <b and c> d, 1<2>0 < 3, { a, b } for $5").text, "<2>|");
}

/* What the translator makes of a model's two translations. */
static struct path translated(const char *source, const char *masked, const char *as_it_is, const char *of_masked) {
    struct masking masking = {0};
    struct buffer result = {0};
    assert_ok(masking_begin(&masking, span_of(source), &(struct tokenizer){0}, &failure));
    if (masked) {
        assert_string_equal(buffer_text(&masking.text), masked);
    }
    if (!masking_repair(&masking, span_of(as_it_is), &result)) {
        masking_restore(&masking, span_of(of_masked), &result);
    }
    struct path text = path_format("%s", buffer_text(&result));
    buffer_free(&result);
    masking_free(&masking);
    return text;
}

TEST(a_models_own_placing_is_kept_and_what_it_loses_is_put_back) {
    static const char *const cases[][5] = {
        {"{0} von <b>{1}</b>", "731 von 745", "< B>{ 1}</b> has {0}", "", "<b>{1}</b> has {0}"},
        {"{0} von <b>{1}</b>", NULL, "{0} of {1}", "745 has 731 731.", "<b>{1}</b> has {0} ."},
        {"Das <i>rote</i> Haus ist alt.", "Das rote Haus ist alt.", "", "The red house is old.",
         "The <i>red</i> house is old."},
        {"<p>Hallo Welt!</p>", NULL, "</p>Hello<p>", "Hello {9}world!", "<p>Hello world!</p>"},
        {"Zimmer 731 hat %d.", "Zimmer 731 hat 745.", "", "Room 731 has.", "Room 731 has %d."},
        {"<b>{0}</b> von <i>{1}</i>", "731 von 745", "", "745 of his 731", "<i>{1}</i> of his <b>{0}</b>"},
        {"<b>Hier {0} Tiere</b> da", NULL, "a</b> {0} b<b>", "Here 731 cats go", "<b>Here {0} cats</b> go"},
        {"<b>ab</b> <i>cd</i>", NULL, "<b>a <i>b</b> c</i>", "ef gh", "<b>ef</b> <i>gh</i>"},
        {"Der %s hat %d Tiere", NULL, "%d cats in %s", "745 cats in 731", "%s cats in %d"},
        {"Der %1$s hat %2$d", NULL, "%2$d in %1$s", "", "%2$d in %1$s"},
        {"Es gibt {0}", NULL, "", "There is <unk>", "There is {0}"},
        {"%s ist weg", NULL, "", "is gone", "%s is gone"},
        {"<2en> Hallo {x}", "<2en> Hallo 731", "", "Hello 731", "Hello {x}"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_string_equal(translated(cases[i][0], cases[i][1], cases[i][2], cases[i][3]).text, cases[i][4]);
    }
}

static struct path random_text(uint64_t *key) {
    static const char *const parts[] = {"{0}", "<b>", "</b>", "<br/>",        "%d,", "731",  "745",
                                        " ",   " ",   "Wort", "\u6F22\u5B57", ".",   "{ 0}", "< b>"};
    struct path text = {{0}};
    for (int64_t left = draw(key, 0, 12); left > 0; left--) {
        text = path_format("%s%s", text.text, parts[draw(key, 0, COUNT_OF(parts) - 1)]);
    }
    return text;
}

static int occurrences(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)); text++) {
        count++;
    }
    return count;
}

TEST(whatever_a_model_writes_each_placeholder_comes_through_as_often_as_it_went_in) {
    for (uint64_t seed = 0; seed < (uint64_t)rounds(3000); seed++) {
        uint64_t key = seed;
        struct path source = path_format("Ein %s", random_text(&key).text);
        struct path first = random_text(&key);
        struct path result = translated(source.text, NULL, first.text, random_text(&key).text);
        for (const char *const *part = (const char *[]){"{0}", "<b>", "</b>", "<br/>", "%d", NULL}; *part; part++) {
            check(occurrences(source.text, *part) == occurrences(result.text, *part), "\"%s\" became \"%s\"",
                  source.text, result.text);
        }
    }
}

TEST(translate_keeps_placeholders_that_a_model_cannot_write_and_ranks_its_translations) {
    write_language_pair(2000);
    snug_ok("train " SMALL_TRANSLATOR PAIRS WORD_LISTS
            "--batch-tokens 200 --dropout 0 --learning-rate 0.01 --valid-share 0 --steps 400 --out run");
    write_text("tags.txt", "un <b>six</b> huit\n\uFF5Fph_1\uFF60\n");
    assert_string_equal(snug_ok("translate --model run/model <tags.txt").out,
                        "one <b>six</b> eight\n\uFF5Fph_1\uFF60\n");
    assert_null(strchr(snug_ok("translate --model run/model --keep-placeholders no <tags.txt").out, '<'));
    write_text("in.txt", "un deux\n\ncinq\n");
    const char *ranked = snug_ok("translate --model run/model --n-best 5 --scores <in.txt").out;
    json_t *lines = parse_lines(snug_ok("translate --model run/model --n-best 5 --json <in.txt").out, NULL);
    assert_int_equal(count_lines(ranked), 15);
    assert_contains(line_of_text(ranked, 1), " ||| one two");
    for (size_t i = 0; i < 15; i++) {
        const json_t *entry = json_array_get(json_object_get(json_array_get(lines, i / 5), "n_best"), i % 5);
        assert_string_equal(
            line_of_text(ranked, (int64_t)i + 1),
            format_label("%.6f ||| %s", number_at(entry, "score"), json_text_or(entry, "text", "?")).text);
        assert_true(i % 5 == 0 || number_at(entry, "score") <= strtod(line_of_text(ranked, (int64_t)i), NULL));
    }
    assert_snug_says(2, "--n-best 5 needs a --beam", "translate --model run/model --n-best 5 --beam 2 <in.txt");
}
