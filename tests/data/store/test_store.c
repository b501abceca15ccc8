/* Tests the token store: its files, its validation split, the sample that its tokenizer is trained on, and its batches.
 */
#include "data/store/loader.h"
#include "data/store/sample.h"
#include "data/tokenizer/tokenizer.h"
#include "support/documents.h"
#include "support/process.h"

static struct store prepared(const char *options) {
    struct store store;
    snug_ok("prepare --data a.txt --out run %s", options);
    assert_ok(store_open(&store, "run/data", &failure) == SEALED_INTACT);
    return store;
}

/* Decodes one subset of a store, with a line end for each end token. */
static char *text_of(struct store *store, enum subset subset) {
    struct tokenizer tokenizer;
    struct buffer text = {0};
    int32_t *ids = scratch_memory(store->tokens[subset], sizeof *ids);
    assert_ok(tokenizer_load(&tokenizer, store->tokenizers[LANGUAGES].path, &failure));
    assert_ok(store_read(store, subset, 0, store->tokens[subset], ids, &failure));
    for (int64_t i = 0; i < store->tokens[subset]; i++) {
        struct span token = ids[i] == store->eos_token ? span_of("\n") : token_span(&tokenizer, ids[i]);
        buffer_append(&text, token.text, token.length);
    }
    char *copy = memcpy(scratch_memory(text.length + 1, 1), buffer_text(&text), (size_t)text.length);
    buffer_free(&text);
    tokenizer_free(&tokenizer);
    return copy;
}

static char *side_of(const char *options, enum subset subset) {
    struct store store = prepared(options);
    char *text = text_of(&store, subset);
    store_close(&store);
    return text;
}

TEST(a_store_holds_the_whole_text_across_pages_and_shards_and_reads_as_a_ring) {
    const char *text = make_prose(1, 5000000, 2000);
    write_text("a.txt", text);
    struct store store = prepared("--documents line --valid-share 0 --vocab-size 257");
    assert_int_equal(store.shard_counts[SUBSET_TRAIN], 3);
    assert_true(strcmp(text_of(&store, SUBSET_TRAIN), text) == 0);
    int32_t first[2];
    int32_t wrapped[3];
    assert_ok(store_read(&store, SUBSET_TRAIN, 0, 2, first, &failure) &&
              store_read(&store, SUBSET_TRAIN, store.tokens[SUBSET_TRAIN] - 1, 3, wrapped, &failure));
    assert_true(wrapped[0] == store.eos_token && wrapped[1] == first[0] && wrapped[2] == first[1]);
    store_close(&store);
}

TEST(ids_beyond_16_bits_are_stored_whole_inside_the_tokenizers_template) {
    write_repeated("a.txt", "", "ab\nba\n", 1000, "");
    write_repeated("expected.txt", "", "^ab\n^ba\n", 1000, "");
    write_text(
        "t.json",
        "{\"model\": {\"type\": \"BPE\", \"vocab\": {\"a\": 65536, \"b\": 0, \"^\": 2, \"$\": 1}, \"merges\": []}, "
        "\"post_processor\": {\"type\": \"BertProcessing\", \"cls\": [\"^\", 2], \"sep\": [\"$\", 1]}}");
    assert_string_equal(side_of("--documents line --valid-share 0 --tokenizer t.json", SUBSET_TRAIN),
                        read_file("expected.txt", NULL));
}

static void write_numbered_lines(int first, int end, int distinct) {
    struct buffer text = {0};
    for (int line = first; line < end; line++) {
        buffer_print(&text, "<this is line %06d of many>\n", line % distinct);
    }
    write_text("a.txt", text.data);
    buffer_free(&text);
}

TEST(the_split_holds_out_its_share_and_no_document_is_on_both_sides) {
    write_numbered_lines(0, 8000, 4000);
    const char *train = side_of("--documents line --valid-share 0.2", SUBSET_TRAIN);
    char *valid = side_of("--documents line --valid-share 0.2", SUBSET_VALID);
    assert_int_equal(strlen(train) + strlen(valid), size_or_zero("a.txt"));
    assert_near((double)strlen(valid) / (double)size_or_zero("a.txt"), 0.2, 0.02);
    assert_string_not_equal(side_of("--documents line --valid-share 0.2 --seed 2", SUBSET_VALID), valid);
    for (const char *line = strtok(valid, "\n"); line; line = strtok(NULL, "\n")) {
        assert_null(strstr(train, line));
    }
}

TEST(adding_data_moves_nothing_between_the_sides) {
    write_numbered_lines(5000, 20000, INT32_MAX);
    const char *lines = side_of("--documents line", SUBSET_VALID);
    char *blocks = side_of("--valid-share 0.2", SUBSET_VALID);
    write_numbered_lines(0, 30000, INT32_MAX);
    assert_contains(side_of("--documents line", SUBSET_VALID), lines);
    /* A long text is held out in whole lines. Only a block that the new text touches may differ. */
    assert_true(strlen(blocks) > 10000 && *blocks == '<' && strstr(blocks, ">\n\n"));
    blocks[strlen(blocks) - 1] = '\0';
    assert_contains(side_of("--valid-share 0.2", SUBSET_VALID), blocks);
}

TEST(the_default_share_is_halved_until_validation_is_small) {
    struct split_survey survey = {-1};
    for (int i = 0; i < 100000; i++) {
        split_survey_add(&survey, (i + 0.5) / 100000, 1000);
    }
    assert_near(split_survey_share(&survey), 0.05 / 16, 0); /* of 100 MB: 312 KB, and twice that is over 400 */
}

TEST(a_text_is_never_held_out_whole) {
    for (int i = 0; i < 8; i++) {
        struct label text = format_label("only line %d\n", i);
        write_text("a.txt", text.text);
        assert_string_equal(side_of("--documents line --valid-share 0.9", SUBSET_TRAIN), text.text);
    }
}

TEST(the_sample_is_bounded_and_even_and_has_no_validation_text) {
    const char *const parts[] = {" first", " second", " third", " held"};
    struct sample sample;
    struct word_counts words;
    assert_ok(sample_open(&sample, "sample", 1, 1, &failure) && word_counts_create(&words, 1000, &failure));
    sample.wanted_bytes = 60000;
    for (int i = 0; i < 1000000; i++) {
        assert_ok(sample_offer(&sample, span_of(parts[i / 250000]), true, i / 250000, &failure));
    }
    struct holdout holdout;
    write_bytes(SPLIT_NAME, &(struct holdout_entry){.block = 3}, sizeof(struct holdout_entry));
    assert_ok(holdout_open(&holdout, ".", SPLIT_NAME, &failure) &&
              sample_count_words(&sample, &holdout, &words, NULL, &failure));
    holdout_close(&holdout);
    assert_int_equal(words.word_count, 3);
    for (int i = 0; i < 3; i++) {
        assert_near(words.words[i].count, 2500, 200); /* a hundredth of each, within four standard deviations */
    }
    word_counts_free(&words);
    sample_close(&sample);
    assert_false(path_exists("sample"));
}

TEST(the_loader_gives_the_windows_in_order_from_any_start) {
    write_text("a.txt", make_prose(1, 20000, 300));
    struct store store = prepared("");
    const struct batching batching = {store.tokens[SUBSET_TRAIN], 50, 7, 1};
    struct loader *loader = loader_create(&store, &batching, 3, 5, &failure);
    assert_ok(loader);
    for (int64_t number = 5; number < 3 * divide_up(batching.tokens, batching.context); number++) {
        const struct example *example = loader_peek(loader, &failure);
        struct window window = batching_window(&batching, number);
        int32_t ids[51];
        assert_ok(example && store_read(&store, SUBSET_TRAIN, window.first, window.count + 1, ids, &failure));
        assert_int_equal(example->sequence.count, window.count + 1);
        assert_memory_equal(example->sequence.ids, ids, (size_t)(window.count + 1) * sizeof *ids);
        loader_advance(loader);
    }
    loader_free(loader);
    store_close(&store);
}

TEST(every_token_is_a_target_once_in_each_epoch) {
    for (uint64_t seed = 0; seed < (uint64_t)rounds(100); seed++) {
        uint64_t key = seed;
        struct batching batching = {.tokens = draw(&key, 1, 3000), .seed = (int64_t)seed};
        batching.context = draw(&key, 1, 64);
        batching.examples = draw(&key, 1, 9);
        int64_t updates = batching_updates_per_epoch(&batching);
        int *visits = scratch_memory(batching.tokens, sizeof(int));
        struct update_extent extent = {2 * divide_up(batching.tokens, batching.context)};
        for (int64_t update = 2 * updates; update < 3 * updates; update++) {
            int64_t targets = 0;
            extent = (struct update_extent){extent.first + extent.examples};
            for (; !batching_is_full(&batching, extent); extent.examples++) {
                struct window window = batching_window(&batching, extent.first + extent.examples);
                assert_in_range(window.count, 1, batching.context);
                for (int64_t i = 1; i <= window.count; i++, targets++) {
                    visits[(window.first + i) % batching.tokens]++;
                }
            }
            assert_int_equal(targets, batching_expected_tokens(&batching, extent.first));
        }
        for (int64_t i = 0; i < batching.tokens; i++) {
            assert_int_equal(visits[i], 1);
        }
    }
}

TEST(epochs_and_seeds_give_different_windows) {
    struct batching batching = {1000000, 100, 10, 1};
    int64_t first = batching_window(&batching, 0).first;
    assert_int_not_equal(batching_window(&batching, 1).first, first + 100);
    assert_int_not_equal(batching_window(&batching, 10000).first % 100, first % 100);
    batching.seed = 2;
    assert_int_not_equal(batching_window(&batching, 0).first, first);
}
