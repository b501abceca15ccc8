/* Tests which translation pairs are flagged, dropped and written out. */
#include "data/store/join.h"
#include "support/documents.h"
#include "support/pairs.h"

#define PREPARE "prepare --arch transformer-tiny --vocab-size 300 --context 128 " PAIRS "--json "

static void append_pair(const char *source, const char *target) {
    write_repeated("a.src", read_file("a.src", NULL), source, 1, "\n");
    write_repeated("a.tgt", read_file("a.tgt", NULL), target, 1, "\n");
}

/* 200 sound pairs, two that are the same in both languages and may be so, and then six with flaws. */
static void write_noisy(void) {
    write_pairs("a", 1, 200, 9, 14);
    append_pair("Victor Hugo", "Victor Hugo");
    append_pair("1 2 3 4 5", "1 2 3 4 5");
    for (int i = 0; i < 3; i++) {
        append_pair(line_of_text(read_file("a.src", NULL), 7), line_of_text(read_file("a.tgt", NULL), 7));
    }
    append_pair("Un, deux, trois, quatre.", "un deux trois quatre");
    append_pair("un deux trois quatre cinq six sept huit un deux trois quatre", "one");
    append_pair("huit", "eight one two three four five six seven eight one two three");
}

static json_t *summary_of(const char *options) {
    return json_array_get(parse_lines(snug_ok(PREPARE "%s", options).out, NULL), 0);
}

static double trained_pairs(const char *options) {
    return number_at(json_object_get(summary_of(options), "pairs"), "train");
}

TEST(flawed_pairs_are_counted_shown_and_dropped_as_asked) {
    write_noisy();
    struct process process = snug_ok(PREPARE "--valid-share 0 --write-flagged flagged.jsonl --out run");
    assert_contains(process.err, "Kept 3 pairs repeating an earlier one");
    assert_contains(process.err, "Dropped 1 pair whose target is a copy of the source");
    assert_contains(process.err, "line 206: \"Un, deux, trois, quatre.\" -> \"un deux trois quatre\"");
    assert_contains(process.err, "Dropped 2 pairs far from");
    json_t *flagged = parse_lines(read_file("flagged.jsonl", NULL), NULL);
    assert_int_equal(json_array_size(flagged), 6);
    for (size_t i = 0; i < 6; i++) {
        assert_int_equal(number_at(json_array_get(flagged, i), "line"), 203 + i);
        assert_string_equal(json_text_or(json_array_get(flagged, i), "flaw", ""), i < 3   ? "repeats"
                                                                                  : i < 4 ? "copies"
                                                                                          : "lengths");
    }
    assert_snug_says(2, "flagged.jsonl is there already", PREPARE "--write-flagged flagged.jsonl --out run");
    assert_int_equal(trained_pairs("--valid-share 0 --write-flagged again.jsonl --out run"), 205);
    assert_true(same_files("flagged.jsonl", "again.jsonl"));
    assert_int_equal(trained_pairs("--valid-share 0 --prefix 'to English: ' --out run"), 205);
    assert_int_equal(trained_pairs("--valid-share 0 --clean none --out run"), 208);
    assert_int_equal(trained_pairs("--valid-share 0 --clean all --out run"), 202);
    assert_int_equal(trained_pairs("--valid-share 0 --clean repeats,copies --out run"), 204);
    assert_snug_says(2, "--clean must be", PREPARE "--clean duplicates --out run");
}

TEST(validation_is_never_cleaned) {
    write_noisy();
    json_t *summary = summary_of("--clean all --valid-source a.src --valid-target a.tgt --out run");
    assert_int_equal(number_at(json_object_get(summary, "pairs"), "valid"), 208);
}

TEST(corrections_and_labels_are_not_translations) {
    write_pairs("a", 1, 200, 9, 14);
    write_text("a.tgt", read_file("a.src", NULL));
    append_pair("un deux trois quatre cinq", "un deux trois cinq");
    assert_int_equal(trained_pairs("--valid-share 0 --clean all --out run"), 201);
    write_repeated("a.tgt", "", "yes\nno\n", 100, "it is hard to say, and would take many words\n");
    assert_int_equal(trained_pairs("--valid-share 0 --clean all --alignment trust --out run"), 201);
}

TEST(repeats_are_found_among_more_hashes_than_fit_in_memory) {
    enum { HASHES = 5000, DISTINCT = 3000 };
    struct spool_set spools = {.folder = "."};
    struct spool hashes = {&spools};
    struct spool answers = {&spools};
    for (uint64_t i = 0; i < HASHES; i++) {
        spool_put(&hashes, &(uint64_t){random_mix(i % DISTINCT + 1)}, sizeof(uint64_t));
    }
    join_hashes(&hashes, NULL, 64, &answers);
    spool_rewind(&answers);
    for (int i = 0; i < HASHES; i++) {
        bool is_repeat = false;
        assert_true(spool_get(&answers, &is_repeat, sizeof is_repeat) && is_repeat == (i >= DISTINCT));
    }
    spool_close(&hashes);
    spool_close(&answers);
}
