/* Samples the lengths of a token store's examples. */
#include "infer/lengths.h"

#include "base/memory.h"
#include "base/utf8.h"
#include "data/store/pairs.h"
#include "infer/prompt.h"
#include "infer/search.h"
#include "infer/sentences.h"

#include <stdlib.h>

/* One pair in RARE_ONE_IN may be longer than what counts as typical. */
enum { SAMPLED_PAIRS = 1000, RARE_ONE_IN = 100 };
/* Bounds that tell translations from summaries, labels and answers. In translations, the ratio of target bytes to
 * source bytes is within MAX_LENGTH_RATIO either way, and at least MIN_SHARE_WITHIN_SPREAD of the pairs are within a
 * factor of MAX_RATIO_SPREAD of that overall ratio. */
static const double MAX_LENGTH_RATIO = 4;
static const double MAX_RATIO_SPREAD = 1.6;
static const double MIN_SHARE_WITHIN_SPREAD = 0.75;

struct length_sample {
    int64_t count;
    int32_t source_tokens[SAMPLED_PAIRS];
    int32_t source_sentences[SAMPLED_PAIRS];
    double bytes[LANGUAGES][SAMPLED_PAIRS];
    int64_t longest_target;
    int64_t targets_over_limit;
    struct affixes affixes;
    int32_t *ids; /* room for one pair */
    struct buffer decoded;
    struct buffer text;
};

static struct span detokenize(struct length_sample *sample, const struct tokenizer *tokenizer, struct id_span ids) {
    decode_ids(tokenizer, ids, NULL, &sample->decoded);
    buffer_clear(&sample->text);
    utf8_move_complete(&sample->text, &sample->decoded, true);
    return buffer_span(&sample->text);
}

/* Adds the tokens, sentences and bytes of the pair at `place` to the sample. */
static bool measure_texts(struct length_sample *sample, const struct store *store, const struct tokenizers *tokenizers,
                          struct pair_place place, snug_error *error) {
    const struct tokenizer *tokenizer = tokenizer_for(tokenizers, LANGUAGE_SOURCE);
    int64_t opening = min64(tokenizer->bos_ids.count, place.source_tokens);
    int64_t inside = place.source_tokens - opening - source_eos_ids(tokenizer).count;
    if (!store_read(store, SUBSET_TRAIN, place.first, place.source_tokens + place.target_tokens, sample->ids, error)) {
        return false;
    }
    struct span source = detokenize(sample, tokenizer, (struct id_span){sample->ids + opening, inside});
    affixes_strip(&sample->affixes, &source);
    sample->source_tokens[sample->count] = (int32_t)place.source_tokens;
    sample->source_sentences[sample->count] = (int32_t)sentence_count(source);
    sample->bytes[LANGUAGE_SOURCE][sample->count] = (double)source.length;
    bool ok = buffer_check(&sample->decoded, error) && buffer_check(&sample->text, error);
    struct id_span target = ids_from((struct id_span){sample->ids + place.source_tokens, place.target_tokens - 1},
                                     tokenizers->first_target > 0);
    sample->bytes[LANGUAGE_TARGET][sample->count] = (double)detokenize(sample, &tokenizers->target, target).length;
    return ok && buffer_check(&sample->decoded, error) && buffer_check(&sample->text, error);
}

/* Whether the pairs look like translations, by the bounds above. Only then may a long source be cut into parts. */
static bool targets_follow_sources(const struct length_sample *sample) {
    double totals[LANGUAGES] = {1, 1};
    for (int64_t i = 0; i < sample->count; i++) {
        totals[LANGUAGE_SOURCE] += sample->bytes[LANGUAGE_SOURCE][i];
        totals[LANGUAGE_TARGET] += sample->bytes[LANGUAGE_TARGET][i];
    }
    double ratio = totals[LANGUAGE_TARGET] / totals[LANGUAGE_SOURCE];
    double within = 0;
    for (int64_t i = 0; i < sample->count; i++) {
        double expected = ratio * sample->bytes[LANGUAGE_SOURCE][i];
        double actual = sample->bytes[LANGUAGE_TARGET][i];
        within += actual <= MAX_RATIO_SPREAD * expected && expected <= MAX_RATIO_SPREAD * actual;
    }
    return ratio <= MAX_LENGTH_RATIO && ratio >= 1 / MAX_LENGTH_RATIO &&
           within >= MIN_SHARE_WITHIN_SPREAD * (double)sample->count;
}

static int compare_lengths(const void *first, const void *second) {
    return *(const int32_t *)first - *(const int32_t *)second;
}

/* Sorts the lengths, and returns their 99th percentile (see RARE_ONE_IN). */
static int typical_maximum(int32_t *lengths, int64_t count) {
    qsort(lengths, (size_t)count, sizeof *lengths, compare_lengths);
    return lengths[count - 1 - count / RARE_ONE_IN];
}

bool measure_lengths(const struct store *store, const struct tokenizers *tokenizers, bool has_encoder,
                     struct input_format *input, snug_error *error) {
    int64_t pairs = store_pair_count(store);
    int64_t count = min64(pairs, SAMPLED_PAIRS);
    struct length_sample sample = {.ids = memory_allocate(2 * (int64_t)input->context, sizeof(int32_t), error)};
    bool ok = sample.ids && affixes_create(&sample.affixes, input->prefix, input->source_field, error);
    for (; ok && sample.count < count; sample.count++) {
        struct pair_place place = {0};
        ok = store_find_pair(store, sample.count * pairs / count, input->context, &place, error) &&
             (!has_encoder || measure_texts(&sample, store, tokenizers, place, error));
        sample.longest_target = max64(sample.longest_target, place.target_tokens);
        sample.targets_over_limit += place.target_tokens > search_default_limit(place.source_tokens, has_encoder);
    }
    if (ok && has_encoder && targets_follow_sources(&sample)) {
        input->source_tokens = typical_maximum(sample.source_tokens, count);
        input->source_sentences = typical_maximum(sample.source_sentences, count);
    }
    input->target_tokens = sample.targets_over_limit > count / RARE_ONE_IN ? (int)sample.longest_target : 0;
    buffer_free(&sample.text);
    buffer_free(&sample.decoded);
    affixes_free(&sample.affixes);
    memory_free(sample.ids);
    return ok;
}
