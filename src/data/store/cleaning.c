/* Measures each pair as it is read, and judges the pairs once the whole corpus is known. */
#include "data/store/cleaning.h"

#include "base/checksum.h"
#include "base/random.h"
#include "base/utf8.h"
#include "data/store/join.h"

#include <math.h>

const char *const flaw_names[FLAWS] = {"repeats", "copies", "lengths"};

/* A shorter text that is the same in both languages may be a name or a term. */
enum { MIN_COPIED_WORDS = 4, MIN_COPIED_BYTES = 40 };
/* A smaller corpus does not show its own ratio. */
enum { MIN_PAIRS = 50 };
enum { WORD_SET_BITS = 2048, BINS = 1024 };

/* A pair's lengths are off if they differ by this factor from the corpus's ratio, and also by this many standard
 * deviations. As in Gale and Church (1993), the deviation grows with the root of the length. */
static const double MIN_OFF_FACTOR = 1.5;
static const double MIN_OFF_DEVIATIONS = 4.5;
static const double DEVIATIONS_PER_MEDIAN = 1.4826;
static const double MIN_DEVIATION = 0.5;
/* In translations, the ratio is at most MAX_RATIO either way, MIN_SHARE_NEAR of the pairs are within NEAR_FACTOR of it,
 * and under MAX_SHARE_SIMILAR of the targets have mostly their sources' words. */
static const double MAX_RATIO = 4;
static const double NEAR_FACTOR = 1.6;
static const double MIN_SHARE_NEAR = 0.65;
static const double MAX_SHARE_SIMILAR = 0.4;

struct measure {
    int32_t bytes[PIECE_TEXTS]; /* of the words, with one byte between two */
    int16_t is_copy;
    int16_t is_similar;
};

void cleaner_open(struct cleaner *cleaner, struct spool_set *spools) {
    *cleaner = (struct cleaner){.hashes.spools = spools, .measures.spools = spools, .flagged.spools = spools};
}

bool cleaner_begin_corpus(struct cleaner *cleaner, const struct read_settings *reading, int64_t first_block,
                          snug_error *error) {
    bool ok = true;
    cleaner->first_block = first_block;
    for (int side = 0; ok && side < PIECE_TEXTS; side++) {
        affixes_free(&cleaner->affixes[side]);
        ok = affixes_create(&cleaner->affixes[side], side == 0 ? reading->prefix : NULL, reading->fields[side], error);
    }
    return ok;
}

/* Sets `words` to the text's words in lower case, each followed by a space. Returns how many have a letter. */
static int64_t reduce_to_words(struct span text, struct buffer *words) {
    int64_t count = 0;
    bool has_letter = false;
    buffer_clear(words);
    buffer_append(words, text.text, text.length);
    buffer_append(words, " ", 1);
    int64_t end = 0;
    for (int64_t at = 0, size = 0; !words->failed && at < words->length; at += size) {
        int32_t code = 0;
        size = utf8_decode(words->data + at, words->length - at, &code);
        bool is_letter = code < 128 ? (uint32_t)((code | 0x20) - 'a') < 26
                                    : utf8proc_category(code) >= UTF8PROC_CATEGORY_LU &&
                                          utf8proc_category(code) <= UTF8PROC_CATEGORY_ME;
        if (is_letter || (code >= '0' && code <= '9')) {
            for (int64_t i = 0; i < size; i++) {
                words->data[end++] = (char)(words->data[at + i] | (code < 128 ? 0x20 : 0));
            }
            has_letter |= is_letter;
        } else if (end > 0 && words->data[end - 1] != ' ') {
            words->data[end++] = ' ';
            count += has_letter;
            has_letter = false;
        }
    }
    words->length = end;
    return count;
}

static bool shares_most_words(struct span source, struct span target) {
    uint64_t seen[WORD_SET_BITS / 64] = {0};
    int64_t margin = 0;
    for (int side = 0; side < PIECE_TEXTS; side++) {
        struct span words = side == 0 ? source : target;
        uint32_t hash = 0;
        for (int64_t at = 0; at < words.length; at++) {
            hash = (hash + (unsigned char)words.text[at]) * UINT32_C(0x9E3779B1);
            if (words.text[at] == ' ') {
                uint32_t bit = hash >> 21;
                margin += side == 0 ? 0 : seen[bit / 64] >> bit % 64 & 1 ? 1 : -1;
                seen[bit / 64] |= (uint64_t)(side == 0) << bit % 64;
                hash = 0;
            }
        }
    }
    return margin > 0;
}

bool cleaner_add(struct cleaner *cleaner, const struct document_piece *pair, snug_error *error) {
    struct measure measure = {0};
    uint64_t hash = 0;
    int64_t words = 0;
    for (int side = 0; side < PIECE_TEXTS; side++) {
        struct span text = utf8_trimmed(pair->fields[side]);
        hash = random_at(hash, hash_bytes(text.text, text.length));
        text = pair->fields[side];
        affixes_strip(&cleaner->affixes[side], &text);
        words = reduce_to_words(text, &cleaner->letters[side]);
        measure.bytes[side] = (int32_t)min64(cleaner->letters[side].length, INT32_MAX - 1) + 1;
    }
    struct span source = buffer_span(&cleaner->letters[0]);
    struct span target = buffer_span(&cleaner->letters[1]);
    measure.is_copy = (int16_t)(spans_equal(source, target) &&
                                (words >= MIN_COPIED_WORDS || (words > 0 && target.length >= MIN_COPIED_BYTES)));
    measure.is_similar = (int16_t)shares_most_words(source, target);
    spool_put(&cleaner->hashes, &hash, sizeof hash);
    spool_put(&cleaner->measures, &measure, sizeof measure);
    return buffer_check(&cleaner->letters[0], error) && buffer_check(&cleaner->letters[1], error);
}

/* What is usual in a corpus. Medians are used, since the flawed pairs would distort means. */
struct norm {
    double log_ratio;
    double deviation;
    bool is_translation;
};

static double log_ratio_of(const struct measure *measure) {
    return log((double)measure->bytes[1] / measure->bytes[0]);
}

/* The difference of the lengths, on a common scale, over the root of their mean. */
static double offset_of(const struct measure *measure, double log_ratio) {
    double source = measure->bytes[0] * exp(log_ratio / 2);
    double target = measure->bytes[1] * exp(-log_ratio / 2);
    return fabs(target - source) / sqrt((source + target) / 2);
}

/* A histogram from `low` to `high`. */
struct histogram {
    double low;
    double high;
    int64_t count;
    int64_t bins[BINS];
};

static void histogram_add(struct histogram *histogram, double value) {
    histogram
        ->bins[clamp64((int64_t)((value - histogram->low) / (histogram->high - histogram->low) * BINS), 0, BINS - 1)]++;
    histogram->count++;
}

static double histogram_median(const struct histogram *histogram) {
    int bin = 0;
    for (int64_t seen = histogram->bins[0]; 2 * seen < histogram->count;) {
        seen += histogram->bins[++bin];
    }
    return histogram->low + (bin + 0.5) / BINS * (histogram->high - histogram->low);
}

static struct norm find_norm(struct spool *measures) {
    struct histogram ratios = {-3, 3};
    struct histogram offsets = {0, 16};
    struct measure measure;
    int64_t pairs = 0;
    double similar = 0;
    double near = 0;
    for (spool_rewind(measures); spool_get(measures, &measure, sizeof measure); pairs++) {
        similar += measure.is_similar;
        if (!measure.is_copy) {
            histogram_add(&ratios, log_ratio_of(&measure));
        }
    }
    double log_ratio = histogram_median(&ratios);
    for (spool_rewind(measures); spool_get(measures, &measure, sizeof measure);) {
        if (!measure.is_copy) {
            histogram_add(&offsets, offset_of(&measure, log_ratio));
            near += fabs(log_ratio_of(&measure) - log_ratio) <= log(NEAR_FACTOR);
        }
    }
    return (struct norm){log_ratio, fmax(DEVIATIONS_PER_MEDIAN * histogram_median(&offsets), MIN_DEVIATION),
                         pairs >= MIN_PAIRS && fabs(log_ratio) <= log(MAX_RATIO) &&
                             near >= MIN_SHARE_NEAR * (double)offsets.count &&
                             similar < MAX_SHARE_SIMILAR * (double)pairs};
}

void cleaner_end_corpus(struct cleaner *cleaner, int dropped) {
    const struct norm norm = find_norm(&cleaner->measures);
    struct spool repeats = {.spools = cleaner->hashes.spools};
    if (norm.is_translation) {
        join_hashes(&cleaner->hashes, NULL, JOIN_CAPACITY, &repeats);
    }
    spool_rewind(&repeats);
    spool_rewind(&cleaner->measures);
    struct measure measure;
    bool is_repeat = false;
    for (int64_t block = cleaner->first_block;
         spool_get(&repeats, &is_repeat, sizeof is_repeat) && spool_get(&cleaner->measures, &measure, sizeof measure);
         block++) {
        bool is_off = !measure.is_copy && fabs(log_ratio_of(&measure) - norm.log_ratio) > log(MIN_OFF_FACTOR) &&
                      offset_of(&measure, norm.log_ratio) > MIN_OFF_DEVIATIONS * norm.deviation;
        int flaws = is_repeat << FLAW_REPEAT | measure.is_copy << FLAW_COPY | is_off << FLAW_LENGTH;
        flaws = flaws & dropped ? flaws & dropped : flaws;
        if (flaws) {
            const struct holdout_entry entry = {block, flaws >> FLAW_LENGTH ? FLAW_LENGTH
                                                       : flaws >> FLAW_COPY ? FLAW_COPY
                                                                            : FLAW_REPEAT};
            spool_put(&cleaner->flagged, &entry, sizeof entry);
        }
    }
    spool_close(&repeats);
    spool_close(&cleaner->hashes);
    spool_close(&cleaner->measures);
}

void cleaner_close(struct cleaner *cleaner) {
    spool_close(&cleaner->hashes);
    spool_close(&cleaner->measures);
    spool_close(&cleaner->flagged);
    for (int side = 0; side < PIECE_TEXTS; side++) {
        affixes_free(&cleaner->affixes[side]);
        buffer_free(&cleaner->letters[side]);
    }
}
