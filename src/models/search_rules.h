/* What an encoder-decoder's generation_config.json asks of beam search, with the meanings that transformers gives it.
 */
#pragma once

#include "base/json.h"
#include "base/span.h"

/* The room for the ids of bad_words_ids and suppress_tokens, with one more for each sequence. */
enum { MAX_BANNED_IDS = 256 };

/* The values of early_stopping: false, true and "never". */
enum stopping_rule { STOP_IF_UNLIKELY_TO_IMPROVE, STOP_WHEN_BEAM_IS_FULL, STOP_IF_UNABLE_TO_IMPROVE };

/* Zeros ask for nothing. Lengths count the generated tokens, with the end token. */
struct search_rules {
    int first_token; /* forced_bos_token_id + 1 */
    int last_token;  /* forced_eos_token_id + 1, which ends a translation that reaches its limit */
    int min_length;  /* no end token comes before this many others */
    int max_length;
    int no_repeat_ngram;
    double repetition_penalty;
    enum stopping_rule stopping;
    bool renormalizes; /* the probability of banned tokens is shared among the others */
    int banned_count;
    int32_t banned[MAX_BANNED_IDS]; /* sequences that must not be generated, each followed by -1 */
};

/* The keys that search_rules_read and the defaults of beam search come from. Ends with NULL. */
extern const char *const search_keys[];

/* Reads the content of generation_config.json, or of an older model's config.json. A failure names the key. */
MUST_CHECK bool search_rules_read(struct search_rules *rules, const json_t *json, int vocabulary, snug_error *error);
/* The first key of `json` that changes what transformers generates and that snug does not obey, or NULL. */
const char *search_rules_ignored_key(const json_t *json);

/* How many of a step's likeliest tokens the rules may take away or mark down, as far as a search allows for. */
int search_rules_spare_choices(const struct search_rules *rules);
/* Whether the rules forbid `token` after `sequence`, which begins with the decoder's start token. */
bool search_rules_forbid(const struct search_rules *rules, struct id_span sequence, int32_t token, bool is_end);
/* The token's log-probability after the repetition penalty. */
float search_rules_penalize(const struct search_rules *rules, struct id_span sequence, int32_t token, float score);
