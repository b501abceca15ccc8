/* Tests of pre-tokenizing, learning a vocabulary, encoding and loading tokenizer.json. tests/conformance compares each
 * component with Hugging Face tokenizers. */
#include "data/tokenizer/encoder_pool.h"
#include "data/tokenizer/gpt2_pattern.h"
#include "data/tokenizer/save.h"
#include "data/tokenizer/trainer.h"
#include "support/testing.h"

/* Learns a vocabulary from `text`, saves it as tokenizer.json, and returns the tokenizer loaded from that file. */
static struct tokenizer train_on(const char *text, int64_t vocabulary) {
    struct word_counts words;
    struct tokenizer tokenizer;
    struct buffer json = {0};
    assert_ok(word_counts_create(&words, trainer_word_capacity(vocabulary, 18), &failure));
    word_counts_add_text(&words, span_of(text));
    assert_ok(tokenizer_train(&tokenizer, &words, vocabulary, false, &failure));
    word_counts_free(&words);
    learned_append_json(&json, &tokenizer, &tokenizer);
    write_text("tokenizer.json", json.data);
    buffer_free(&json);
    tokenizer_free(&tokenizer);
    assert_ok(tokenizer_load(&tokenizer, "tokenizer.json", &failure));
    return tokenizer;
}

static int64_t lost_bytes;

static struct token_list ids_of(const struct tokenizer *tokenizer, const char *text) {
    struct token_list ids = {0};
    struct encoder *encoder = encoder_create(tokenizer, &failure);
    assert_ok(encoder && encode(encoder, span_of(text), &ids, &failure));
    lost_bytes = encoder_lost_bytes(encoder);
    encoder_free(encoder);
    return ids;
}

/* The tokens of a text, each followed by `separator`. If `separator` is empty, the text that the tokens decode to. */
static char *tokens_of(const struct tokenizer *tokenizer, const char *text, const char *separator) {
    struct token_list ids = ids_of(tokenizer, text);
    struct buffer joined = {0};
    bool is_joined = true;
    for (int64_t i = 0; i < ids.count; i++) {
        struct span token = token_span(tokenizer, ids.ids[i]);
        if (*separator) {
            buffer_print(&joined, "%.*s%s", (int)token.length, token.text, separator);
        } else {
            tokenizer_decode(tokenizer, ids.ids[i], &is_joined, &joined);
        }
    }
    char *copy = memcpy(scratch_memory(joined.length + 1, 1), buffer_text(&joined), (size_t)joined.length);
    token_list_free(&ids);
    buffer_free(&joined);
    return copy;
}

TEST(words_are_split_as_gpt2s_pattern_says) {
    static const char *const cases[] = {
        "I|'ve| 12|,|000| o|'|clock|'|S|",         "a|  | b|\n|\n|c|  |", " '|s| ...|\t|x|",
        "a|\u00A0|b|\u3000| \u4E2D\u6587|\u00BD|", "e|\u0301\u180E|x|",
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char text[64] = "";
        int64_t length = 0;
        for (const char *at = cases[i]; *at; at++) {
            text[length] = *at;
            length += *at != '|';
        }
        struct buffer words = {0};
        for (int64_t at = 0, size = 0; at < length; at += size) {
            size = gpt2_word_length(text + at, length - at);
            buffer_print(&words, "%.*s|", (int)size, text + at);
        }
        assert_string_equal(words.data, cases[i]);
        buffer_free(&words);
    }
}

TEST(the_most_frequent_pair_merges_first_and_runs_merge_from_the_left) {
    /* Worked by hand: aa occurs 4 times. Then ab and aa+a occur twice each, and ab has the lower ids. Then comes aa+ab,
     * and after that no pair occurs twice. */
    struct tokenizer tokenizer = train_on("aaabdaaabac", 1000);
    assert_int_equal(tokenizer.token_count, 256 + 3 + 1);
    assert_string_equal(tokens_of(&tokenizer, "aaabdaaabac aaaaa ab", "|"), "aaab|d|aaab|a|c| |aa|aa|a| |ab|");
    assert_string_equal(tokens_of(&tokenizer, "a<|endoftext|><|end", "/"), "a/<|endoftext|>/</|/e/n/d/");
    assert_int_equal(tokenizer.eos_token, 259);
    tokenizer_free(&tokenizer);
}

TEST(the_quick_way_to_a_words_end_agrees_with_the_general_one) {
    struct span text = span_of(make_unicode(1, 100000));
    struct span prose = span_of(make_prose(1, 100000, 5000));
    for (int64_t at = 0; at < 99000; at++) {
        if ((text.text[at] & 0xC0) != 0x80) {
            assert_int_equal(gpt2_word_length(text.text + at, text.length - at),
                             gpt2_word_length_general(text.text + at, text.length - at));
        }
        assert_int_equal(gpt2_word_length(prose.text + at, prose.length - at),
                         gpt2_word_length_general(prose.text + at, prose.length - at));
    }
}

TEST(any_text_comes_back_from_its_tokens) {
    for (uint64_t seed = 0; seed < (uint64_t)rounds(3); seed++) {
        struct tokenizer tokenizer = train_on(make_unicode(seed, 60000), 1200);
        const char *text = make_unicode(seed + 1000, 30000);
        assert_int_equal(tokenizer.token_count, 1200);
        assert_string_equal(tokens_of(&tokenizer, text, ""), text);
        tokenizer_free(&tokenizer);
    }
}

TEST(a_frequent_word_is_learned_however_many_rare_ones_crowd_the_table) {
    struct buffer text = {0};
    uint64_t key = 1;
    for (int word = 0; word < 200000; word++) {
        buffer_print(&text, " %s", word > 100000 && word % 100 == 0 ? "latecomer " : "");
        for (int letter = 0; letter < 12; letter++) {
            buffer_print(&text, "%c", (int)draw(&key, 'a', 'z'));
        }
    }
    struct tokenizer tokenizer = train_on(text.data, 9000);
    assert_string_equal(tokens_of(&tokenizer, " latecomer", "|"), " latecomer|");
    /* Random letters also fill the trainer's table of pairs, which must not lead to two tokens with the same text. */
    scratch_json(json_load_file("tokenizer.json", JSON_REJECT_DUPLICATES, NULL));
    tokenizer_free(&tokenizer);
    buffer_free(&text);
}

static bool load_with(struct tokenizer *tokenizer, const char *merges, const char *rest) {
    write_text(
        "t.json",
        path_format("{\"model\": {\"type\": \"BPE\", \"vocab\": {\"a\": 0, \"b\": 1, \"ab\": 5}, \"merges\": %s},"
                    "\"pre_tokenizer\": {\"type\": \"ByteLevel\"} %s}",
                    merges, rest)
            .text);
    bool ok = tokenizer_load(tokenizer, "t.json", &failure);
    if (!ok) {
        tokenizer_free(tokenizer);
    }
    return ok;
}

TEST(merges_are_read_as_strings_or_as_pairs) {
    const char *const spellings[] = {"[\"a b\"]", "[[\"a\", \"b\"]]"};
    for (int i = 0; i < COUNT_OF(spellings); i++) {
        struct tokenizer tokenizer;
        assert_ok(load_with(&tokenizer, spellings[i], ""));
        assert_string_equal(tokens_of(&tokenizer, "abba c c", "|"), "ab|b|a|");
        assert_int_equal(lost_bytes, 4);
        tokenizer_free(&tokenizer);
    }
}

TEST(a_component_that_is_not_implemented_is_refused_by_name) {
    static const char *const cases[][3] = {
        {"[]", ", \"normalizer\": {\"type\": \"Other\"}", "normalizer Other"},
        {"[]", ", \"normalizer\": {\"type\": \"Precompiled\", \"precompiled_charsmap\": \"/////w==\"}", "damaged"},
        {"[]", ", \"pre_tokenizer\": {\"type\": \"UnicodeScripts\"}", "pre_tokenizer UnicodeScripts"},
        {"[]", ", \"pre_tokenizer\": {\"type\": \"Split\", \"pattern\": {\"Regex\": \"[a&&b]\"}}", "set inside a set"},
        {"[]", ", \"model\": {\"type\": \"Other\"}", "model Other"},
        {"[]", ", \"decoder\": {\"type\": \"CTC\"}", "decoder CTC"},
        {"[]", ", \"post_processor\": {\"type\": \"Other\"}", "post_processor Other"},
        {"[], \"dropout\": 0.1", "", "setting dropout"},
        {"[]", ", \"added_tokens\": [{\"id\": 1e15, \"content\": \"<m>\"}]", "has no id"},
        {"[\"b a\"]", "", "merge 1"},
        {"[7]", "", "merge 1"},
        {"[", "", "t.json, line 1"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct tokenizer tokenizer;
        assert_refused(load_with(&tokenizer, cases[i][0], cases[i][1]), SNUG_INVALID, cases[i][2]);
    }
}

static const char UNIGRAM[] =
    "\"pre_tokenizer\": {\"type\": \"Metaspace\", \"replacement\": \"_\"}, \"decoder\": {\"type\": \"Metaspace\", "
    "\"replacement\": \"_\"},"
    "\"normalizer\": {\"type\": \"Sequence\", \"normalizers\": [{\"type\": \"NFKC\"}, {\"type\": \"Lowercase\"}]},"
    "\"added_tokens\": [{\"id\": 7, \"content\": \"<m>\", \"lstrip\": true}],"
    "\"model\": {\"unk_id\": 0, \"vocab\": [[\"?\", 0], [\"_\", -1], [\"a\", -2], [\"b\", -2], [\"ab\", -3], [\"_a\", "
    "-2.5], [\"_ab\", -5]]}";

TEST(unigram_takes_the_best_sum_and_fuses_what_is_unknown) {
    struct tokenizer tokenizer;
    assert_ok(load_with(&tokenizer, "[]", path_format(", %s", UNIGRAM).text));
    /* By hand: _ ab scores -4, _a b -4.5, and _ab -5. */
    assert_string_equal(tokens_of(&tokenizer, "A\uFF42 axyb  <m>", "|"), "_|ab|_a|?|b|<m>|");
    assert_string_equal(tokens_of(&tokenizer, "ab a", ""), "ab a");
    tokenizer_free(&tokenizer);
}

TEST(a_file_with_any_byte_changed_is_refused_or_can_be_used) {
    struct tokenizer tokenizer;
    struct path unigram = path_format(", %s", UNIGRAM);
    const char *const rests[] = {"", unigram.text};
    for (int i = 0; i < COUNT_OF(rests); i++) {
        assert_ok(load_with(&tokenizer, "[[\"a\", \"b\"]]", rests[i]));
        tokenizer_free(&tokenizer);
        int64_t length = 0;
        char *text = read_file("t.json", &length);
        uint64_t key = 1;
        for (int round = 0; round < rounds(600); round++) {
            int64_t at = draw(&key, 0, length - 1);
            char kept = text[at];
            text[at] = "\"[]{},: 09-e\\a"[draw(&key, 0, 13)];
            write_text("t.json", text);
            text[at] = kept;
            if (tokenizer_load(&tokenizer, "t.json", &failure)) {
                assert_in_range(strlen(tokens_of(&tokenizer, "ab <m> b\u00E9a", "")), 0, 100);
            } else {
                assert_int_equal(failure.status, SNUG_INVALID);
            }
            tokenizer_free(&tokenizer);
        }
    }
}

static bool gather(void *ids, const struct chunk *chunk, snug_error *error) {
    return token_list_append(ids, chunk->ids.ids, chunk->ids.count, error);
}

static void assert_cuts_change_nothing(const struct tokenizer *tokenizer, const char *text, uint64_t key) {
    struct token_list whole = ids_of(tokenizer, text);
    struct token_list parts = {0};
    struct encoder_pool *encoder_pool =
        encoder_pool_create(tokenizer, tokenizer, (int)draw(&key, 1, 4), 0, gather, &parts, &failure);
    struct span all = span_of(text);
    assert_ok(encoder_pool);
    for (int64_t at = 0, end = 0; at < all.length; at = end) {
        end = min64(all.length, at + draw(&key, 1, 50000));
        assert_ok(encoder_pool_add(encoder_pool, 0, span_between(all, at, end), end == all.length, &failure));
    }
    assert_ok(encoder_pool_finish(encoder_pool, &failure));
    assert_int_equal(parts.count, whole.count);
    assert_true(memcmp(parts.ids, whole.ids, (size_t)whole.count * sizeof(int32_t)) == 0);
    encoder_pool_free(encoder_pool);
    token_list_free(&parts);
    token_list_free(&whole);
}

TEST(where_a_long_text_is_cut_has_no_effect_on_its_ids) {
    struct tokenizer tokenizers[3] = {train_on(make_unicode(1, 60000), 1200)};
    assert_ok(load_with(&tokenizers[1], "[]", path_format(", %s", UNIGRAM).text));
    /* The third tokenizer prepends to the whole text, and merges across spaces. */
    assert_ok(load_with(&tokenizers[2], "[]",
                        ", \"pre_tokenizer\": null, \"normalizer\": {\"type\": \"Prepend\", \"prepend\": \"a\"}, "
                        "\"model\": {\"unk_token\": \"?\","
                        "\"vocab\": {\"?\": 0, \"a\": 1, \" \": 2, \"a \": 3}, \"merges\": [[\"a\", \" \"]]}"));
    for (uint64_t seed = 0; seed < (uint64_t)rounds(2); seed++) {
        char *unspaced = make_unicode(seed + 100, 200000);
        for (char *at = unspaced; (at = strpbrk(at, " \n"));) {
            *at = ',';
        }
        for (int i = 0; i < COUNT_OF(tokenizers); i++) {
            assert_cuts_change_nothing(&tokenizers[i], make_unicode(seed, 300000), seed);
            assert_cuts_change_nothing(&tokenizers[i], make_prose(seed, 300000, 50), seed);
            assert_cuts_change_nothing(&tokenizers[i], unspaced, seed);
        }
    }
    for (int i = 0; i < COUNT_OF(tokenizers); i++) {
        tokenizer_free(&tokenizers[i]);
    }
}
