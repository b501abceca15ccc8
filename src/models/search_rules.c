/* Reads and applies the rules of search_rules.h. */
#include "models/search_rules.h"

#include "base/numbers.h"
#include "models/config.h"

/* Rules that depend on the tokens so far can touch any number of choices, but seldom many of the likeliest. */
enum { SPARE_CHOICES_FOR_HISTORY = 16, MAX_SPARE_CHOICES = 48 };

const char *const search_keys[] = {
    "num_beams",       "length_penalty",     "early_stopping",       "min_length",          "min_new_tokens",
    "max_length",      "max_new_tokens",     "no_repeat_ngram_size", "repetition_penalty",  "bad_words_ids",
    "suppress_tokens", "renormalize_logits", "forced_bos_token_id",  "forced_eos_token_id", NULL};

/* Sets `value` to the key's number plus `shift`, unless the key is missing. */
static bool read_number(const json_t *json, const char *key, int max, int shift, int *value, snug_error *error) {
    const json_t *number = json_object_get(json, key);
    int64_t whole = 0;
    if (json_is_missing(json, key)) {
        return true;
    }
    if (!json_integer_within(json_is_array(number) ? json_array_get(number, 0) : number, 0, max, &whole)) {
        return FAIL(error, SNUG_INVALID, "%s must be a whole number from 0 to %d.", key, max);
    }
    *value = (int)max64(whole + shift, 0);
    return true;
}

/* Each item of the list `key` is an id or a list of ids. */
static bool read_banned(struct search_rules *rules, const json_t *json, const char *key, int vocabulary,
                        snug_error *error) {
    const json_t *list = json_object_get(json, key);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        const size_t length = json_is_array(item) ? json_array_size(item) : 1;
        if (rules->banned_count + length >= MAX_BANNED_IDS) {
            return FAIL(error, SNUG_INVALID, "bad_words_ids and suppress_tokens may have %d ids and lists in all.",
                        MAX_BANNED_IDS);
        }
        for (size_t j = 0; j < length; j++) {
            int64_t id = 0;
            if (!json_integer_within(json_is_array(item) ? json_array_get(item, j) : item, 0, vocabulary - 1, &id)) {
                return FAIL(error, SNUG_INVALID, "%s must list ids from 0 to %d.", key, vocabulary - 1);
            }
            rules->banned[rules->banned_count++] = (int32_t)id;
        }
        rules->banned[rules->banned_count] = -1;
        rules->banned_count += length > 0;
    }
    return true;
}

/* min_length and max_length count the start token too. */
bool search_rules_read(struct search_rules *rules, const json_t *json, int vocabulary, snug_error *error) {
    const double penalty = json_number_value(json_object_get(json, "repetition_penalty"));
    *rules =
        (struct search_rules){.repetition_penalty = penalty == 1 ? 0 : penalty,
                              .stopping = json_is_true(json_object_get(json, "early_stopping")) ? STOP_WHEN_BEAM_IS_FULL
                                          : json_text_is(json, "early_stopping", "never") ? STOP_IF_UNABLE_TO_IMPROVE
                                                                                          : STOP_IF_UNLIKELY_TO_IMPROVE,
                              .renormalizes = json_is_true(json_object_get(json, "renormalize_logits"))};
    return read_number(json, "forced_bos_token_id", vocabulary - 1, 1, &rules->first_token, error) &&
           read_number(json, "forced_eos_token_id", vocabulary - 1, 1, &rules->last_token, error) &&
           read_number(json, "min_length", MAX_CONTEXT, -1, &rules->min_length, error) &&
           read_number(json, "min_new_tokens", MAX_CONTEXT, 0, &rules->min_length, error) &&
           read_number(json, "max_length", INT32_MAX, -1, &rules->max_length, error) &&
           read_number(json, "max_new_tokens", INT32_MAX, 0, &rules->max_length, error) &&
           read_number(json, "no_repeat_ngram_size", MAX_CONTEXT, 0, &rules->no_repeat_ngram, error) &&
           read_banned(rules, json, "bad_words_ids", vocabulary, error) &&
           read_banned(rules, json, "suppress_tokens", vocabulary, error) &&
           (penalty > 0 || json_is_missing(json, "repetition_penalty") ||
            FAIL(error, SNUG_INVALID, "repetition_penalty must be a number above 0."));
}

const char *search_rules_ignored_key(const json_t *json) {
    static const struct {
        const char *name;
        double neutral;
    } keys[] = {{"do_sample"},        {"begin_suppress_tokens"},         {"sequence_bias"},
                {"force_words_ids"},  {"encoder_no_repeat_ngram_size"},  {"exponential_decay_length_penalty"},
                {"penalty_alpha"},    {"encoder_repetition_penalty", 1}, {"num_beam_groups", 1},
                {"guidance_scale", 1}};
    for (int i = 0; i < COUNT_OF(keys); i++) {
        const json_t *value = json_object_get(json, keys[i].name);
        if (json_is_true(value) || json_array_size(value) > 0 ||
            (json_is_number(value) && json_number_value(value) != keys[i].neutral)) {
            return keys[i].name;
        }
    }
    return NULL;
}

int search_rules_spare_choices(const struct search_rules *rules) {
    int count = (rules->min_length > 0) +
                (rules->no_repeat_ngram > 0 || rules->repetition_penalty > 0 ? SPARE_CHOICES_FOR_HISTORY : 0);
    for (int i = 0; i < rules->banned_count; i++) {
        count += rules->banned[i] < 0;
    }
    return (int)min64(count, MAX_SPARE_CHOICES);
}

/* Whether `token` after `sequence` would complete the `length` ids of `words`. */
static bool completes(struct id_span sequence, int32_t token, const int32_t *words, int64_t length) {
    return words[length - 1] == token && length - 1 <= sequence.count &&
           memcmp(words, sequence.ids + sequence.count - (length - 1), (size_t)(length - 1) * sizeof *words) == 0;
}

bool search_rules_forbid(const struct search_rules *rules, struct id_span sequence, int32_t token, bool is_end) {
    bool is_forbidden = is_end && sequence.count <= rules->min_length;
    for (int first = 0, end = 0; end < rules->banned_count; end++) {
        if (rules->banned[end] < 0) {
            is_forbidden |=
                (!is_end || end - first > 1) && completes(sequence, token, rules->banned + first, end - first);
            first = end + 1;
        }
    }
    for (int64_t first = 0; rules->no_repeat_ngram > 0 && first + rules->no_repeat_ngram <= sequence.count; first++) {
        is_forbidden |= completes(sequence, token, sequence.ids + first, rules->no_repeat_ngram);
    }
    return is_forbidden;
}

float search_rules_penalize(const struct search_rules *rules, struct id_span sequence, int32_t token, float score) {
    for (int64_t i = 0; rules->repetition_penalty > 0 && i < sequence.count; i++) {
        if (sequence.ids[i] == token) {
            return score * (float)rules->repetition_penalty;
        }
    }
    return score;
}
