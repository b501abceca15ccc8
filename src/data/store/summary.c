/* Builds a store's summary as JSON, and turns the JSON into text and warnings. */
#include "data/store/summary.h"

#include "base/observer.h"
#include "data/store/flagged.h"
#include "data/store/label_summary.h"
#include "data/tokenizer/encoder_pool.h"

#include <math.h>

enum { OCTAVE_BINS = 16, UNKNOWN_WARNING_PERCENT = 8 };

/* The histogram's bin for a length. Lengths below 32 have a bin each, and every doubling after that has OCTAVE_BINS. */
static int bin_of(int64_t length) {
    int octave = 0;
    for (; length / 2 >= OCTAVE_BINS; length /= 2) {
        octave++;
    }
    return (int)min64((int64_t)octave * OCTAVE_BINS + length, LENGTH_BINS - 1);
}

static int64_t middle_of(int bin) {
    int octave = bin < 2 * OCTAVE_BINS ? 0 : bin / OCTAVE_BINS - 1;
    return ((2 * (int64_t)(bin - octave * OCTAVE_BINS) + 1) << octave) / 2;
}

void counts_end_document(struct counts *counts) {
    int64_t length = counts->current_length;
    counts->shortest = counts->longest == 0 ? length : min64(counts->shortest, length);
    counts->longest = max64(counts->longest, length);
    counts->lengths[bin_of(length)]++;
    counts->current_length = 0;
}

void counts_end_corpus(struct counts *counts) {
    struct extent *end = &counts->corpus_ends[counts->corpus_count++];
    memcpy(end->tokens, counts->tokens, sizeof end->tokens);
    memcpy(end->pairs, counts->pairs, sizeof end->pairs);
    memcpy(end->target_tokens, counts->target_tokens, sizeof end->target_tokens);
}

static json_t *subset_json(const struct extent *start, const struct extent *end, enum subset subset) {
    return json_pack("{sI sI sI}", "tokens", (json_int_t)(end->tokens[subset] - start->tokens[subset]), "examples",
                     (json_int_t)(end->pairs[subset] - start->pairs[subset]), "target_tokens",
                     (json_int_t)(end->target_tokens[subset] - start->target_tokens[subset]));
}

json_t *corpora_json(const struct corpus *corpora, const struct counts *counts) {
    json_t *list = json_array();
    for (int64_t i = 0; list && i < counts->corpus_count; i++) {
        const struct extent *end = &counts->corpus_ends[i];
        const struct extent *start = i > 0 ? end - 1 : &(struct extent){0};
        if (json_array_append_new(list, json_pack("{ss so so so}", "name", corpora[i].name.text, "weight",
                                                  corpora[i].weight < 0 ? json_null() : json_real(corpora[i].weight),
                                                  "train", subset_json(start, end, SUBSET_TRAIN), "valid",
                                                  subset_json(start, end, SUBSET_VALID))) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

/* The approximate length that `share` of the documents do not exceed. */
static json_int_t quantile(const struct counts *counts, double share) {
    int64_t documents = 0;
    for (int i = 0; i < LENGTH_BINS; i++) {
        documents += counts->lengths[i];
    }
    int bin = 0;
    for (int64_t seen = counts->lengths[0]; bin + 1 < LENGTH_BINS && (double)seen < share * (double)documents;) {
        seen += counts->lengths[++bin];
    }
    return clamp64(middle_of(bin), counts->shortest, counts->longest);
}

static json_t *pairs_json(const struct counts *counts) {
    int64_t source_tokens = counts->tokens[SUBSET_TRAIN] - counts->target_tokens[SUBSET_TRAIN];
    /* The share of unknown tokens leaves out each target's EOS. A completion may have no other token, so the divisor is
     * kept above 0. */
    int64_t words = max64(counts->target_tokens[SUBSET_TRAIN] - counts->pairs[SUBSET_TRAIN], 1);
    // clang-format off
    return json_pack("{sI sI sI sI sf sf}",
                     "train", (json_int_t)counts->pairs[SUBSET_TRAIN],
                     "valid", (json_int_t)counts->pairs[SUBSET_VALID],
                     "train_target_tokens", (json_int_t)counts->target_tokens[SUBSET_TRAIN],
                     "valid_target_tokens", (json_int_t)counts->target_tokens[SUBSET_VALID],
                     "unknown_source_share", (double)counts->unknown_tokens[0] / (double)source_tokens,
                     "unknown_target_share", (double)counts->unknown_tokens[1] / (double)words);
    // clang-format on
}

static json_t *chats_json(const struct counts *counts) {
    json_t *json = chat_counts_json(&counts->chats);
    if (counts->template_time && json_object_set_new(json, "template_time", json_integer(counts->template_time)) != 0) {
        json_decref(json);
        return NULL;
    }
    return json;
}

json_t *summary_json(const struct counts *counts, const struct read_counts *read, int64_t vocabulary,
                     double valid_share) {
    struct read_counts tally = *read;
    json_t *reasons = json_object();
    for (enum drop_reason reason = 0; reason < DROP_REASONS; reason++) {
        tally.documents -= counts->dropped[reason];
        tally.dropped[reason] += counts->dropped[reason];
        json_object_set_new(reasons, drop_reason_name(reason), json_integer(tally.dropped[reason]));
    }
    const struct valid_overlap *overlap = &counts->overlap;
    double trained_share = overlap->given > 0 ? (double)overlap->given_trained / (double)overlap->given : NAN;
    json_t *pairs = NULL;
    json_t *chats = NULL;
    if (json_object_size(reasons) < DROP_REASONS ||
        (counts->pairs[SUBSET_TRAIN] > 0 && !(pairs = pairs_json(counts))) ||
        ((!chat_counts_are_zero(&counts->chats) || counts->template_time) && !(chats = chats_json(counts)))) {
        json_decref(reasons);
        json_decref(pairs);
        return NULL;
    }
    // clang-format off
    return json_pack("{sI sI sI so sI sI sf so sI sI s{sI sI sI sI} so* so*}",
                     "documents", (json_int_t)tally.documents,
                     "tokens", (json_int_t)counts->tokens[SUBSET_TRAIN] + counts->tokens[SUBSET_VALID],
                     "dropped", (json_int_t)read_counts_dropped(&tally),
                     "dropped_as", reasons,
                     "bytes_without_token", (json_int_t)counts->lost_bytes,
                     "valid_tokens", (json_int_t)counts->tokens[SUBSET_VALID],
                     "valid_share", valid_share,
                     "valid_overlap", json_finite_or_null(trained_share),
                     "valid_bytes_left_out", (json_int_t)overlap->left_out,
                     "vocabulary", (json_int_t)vocabulary,
                     "lengths",
                         "shortest", (json_int_t)counts->shortest,
                         "median", quantile(counts, 0.5),
                         "p95", quantile(counts, 0.95),
                         "longest", (json_int_t)counts->longest,
                     "pairs", pairs,
                     "chats", chats);
    // clang-format on
}

static int64_t number_of(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

static struct read_counts tally_of(const json_t *summary) {
    struct read_counts tally = {.documents = number_of(summary, "documents")};
    for (enum drop_reason reason = 0; reason < DROP_REASONS; reason++) {
        tally.dropped[reason] = number_of(json_object_get(summary, "dropped_as"), drop_reason_name(reason));
    }
    return tally;
}

static double unknown_percent(const json_t *summary, const char *side) {
    return 100 * json_number_value(
                     json_object_get(json_object_get(summary, "pairs"), format_label("unknown_%s_share", side).text));
}

static struct label unknown_text(const json_t *summary) {
    return format_label("%.1f%% of the source's words and %.1f%% of the target's", unknown_percent(summary, "source"),
                        unknown_percent(summary, "target"));
}

double summary_overlap(const json_t *summary) {
    const json_t *overlap = json_object_get(summary, "valid_overlap");
    return json_is_number(overlap) ? json_number_value(overlap) : NAN;
}

struct label overlap_text(double overlap) {
    /* A tiny overlap is not rounded down to 0%, nor a nearly complete one up to 100%. */
    double percent = overlap > 0 && overlap < 1 ? fmin(fmax(100 * overlap, 0.1), 99.9) : 100 * overlap;
    return format_label("%g%% also trained on", round(10 * percent) / 10);
}

static struct label left_out_text(const json_t *summary) {
    return format_label("%s of the held-out text is also trained on, and is left out of validation",
                        format_bytes((double)number_of(summary, "valid_bytes_left_out")).text);
}

void summary_append_text(struct buffer *text, const json_t *summary, bool has_chats) {
    const json_t *lengths = json_object_get(summary, "lengths");
    struct read_counts tally = tally_of(summary);
    const json_t *pairs = json_object_get(summary, "pairs");
    int64_t examples = number_of(pairs, "train") + number_of(pairs, "valid");
    if (number_of(json_object_get(summary, "chats"), "split") > 0) {
        buffer_print(text, "Chats      %s, in %s examples\n", format_count(tally.documents).text,
                     format_count(examples).text);
    } else {
        buffer_print(text, "%-11s%s\n",
                     json_object_get(summary, "cut") ? "Records"
                     : has_chats                     ? "Chats"
                     : pairs                         ? "Pairs"
                                                     : "Documents",
                     format_count(tally.documents).text);
    }
    if (json_object_get(summary, LABELS_KEY)) {
        buffer_print(text, "Labels     %s\n", label_summary_text(json_object_get(summary, LABELS_KEY)).text);
    }
    buffer_print(text, "Tokens     %s, of which %s are for validation, from a vocabulary of %s\n",
                 format_count(number_of(summary, "tokens")).text, format_count(number_of(summary, "valid_tokens")).text,
                 format_count(number_of(summary, "vocabulary")).text);
    buffer_print(text, "Lengths    %s to %s tokens; half up to about %s, and 95%% up to about %s\n",
                 format_count(number_of(lengths, "shortest")).text, format_count(number_of(lengths, "longest")).text,
                 format_count(number_of(lengths, "median")).text, format_count(number_of(lengths, "p95")).text);
    if (unknown_percent(summary, "source") + unknown_percent(summary, "target") > 0) {
        buffer_print(text, "Unknown    %s\n", unknown_text(summary).text);
    }
    if (!isnan(summary_overlap(summary))) {
        buffer_print(text, "Overlap    of the validation data, %s\n", overlap_text(summary_overlap(summary)).text);
    } else if (number_of(summary, "valid_bytes_left_out") > 0) {
        buffer_print(text, "Overlap    %s\n", left_out_text(summary).text);
    }
    const json_t *corpora = json_object_get(summary, "corpora");
    for (size_t i = 0; i < json_array_size(corpora); i++) {
        const json_t *corpus = json_array_get(corpora, i);
        const char *unit = pairs ? "examples" : "tokens";
        buffer_print(text, "Corpus     %s: %s %s to train on and %s to validate on\n", json_text_or(corpus, "name", ""),
                     format_count(number_of(json_object_get(corpus, "train"), unit)).text, unit,
                     format_count(number_of(json_object_get(corpus, "valid"), unit)).text);
    }
    buffer_print(text, "Dropped    %s", describe_dropped(&tally).text);
}

void summary_report_losses(const json_t *summary, const snug_observer *observer) {
    flagged_report(json_object_get(summary, "cleaning"), observer);
    chat_counts_report_stored(json_object_get(summary, "chats"), observer);
    report_lost_bytes(observer, number_of(summary, "bytes_without_token"));
    label_summary_report(json_object_get(summary, LABELS_KEY), observer);
    report_cut_records(observer, number_of(summary, "cut"));
}

void report_cut_records(const snug_observer *observer, int64_t count) {
    if (count > 0) {
        report(observer, SNUG_EVENT_WARNING,
               "in %s record%s a text is longer than the context, and only its start is read.",
               format_count(count).text, plural(count));
    }
}

bool summary_add_bundles(json_t *summary, const struct counts *counts, snug_error *error) {
    const int64_t *tokens = counts->target_tokens;
    return json_put(summary, "tokens", json_integer(tokens[SUBSET_TRAIN] + tokens[SUBSET_VALID]), error) &&
           json_put(summary, "valid_tokens", json_integer(tokens[SUBSET_VALID]), error) &&
           json_put(summary, "cut", json_integer(counts->cut_records), error);
}

void summary_report_dropped(const json_t *summary, const snug_observer *observer) {
    struct read_counts tally = tally_of(summary);
    tally.dropped[DROP_CLEANED] = 0; /* those have their own report */
    warn_of_dropped(&tally, observer);
    if (tally.dropped[DROP_TOO_LONG] > tally.documents / 20) {
        report(observer, SNUG_EVENT_WARNING, "many examples are too long. A higher --context keeps more of them.");
    }
    if (fmax(unknown_percent(summary, "source"), unknown_percent(summary, "target")) > UNKNOWN_WARNING_PERCENT) {
        report(observer, SNUG_EVENT_WARNING,
               "%s are unknown, and the model can neither read nor write those. A published tokenizer may lack their "
               "characters. With vocabulary files, check that each side has its own, and the tokenization that it was "
               "made with.",
               unknown_text(summary).text);
    }
    if (number_of(summary, "valid_bytes_left_out") > 0) {
        report(observer, SNUG_EVENT_NOTE, "%s.", left_out_text(summary).text);
    }
    summary_report_losses(summary, observer);
}
