/* Samples text from a loaded model, one token at a time. The generator knows which tokens the model's KV cache holds,
 * so a later prompt that starts with the same tokens does not run them again. */
#pragma once

#include "compiler/ir/attention.h"
#include "infer/inference.h"

/* A zeroed generator is closed. While it is open, nothing else may decode with its model. */
struct generator {
    struct loaded_model *model;
    struct token_list sequence; /* the tokens that the model sees: the prompt, and what has been sampled after it */
    int64_t cached;             /* how many of the sequence's first tokens are in the KV cache */
    int64_t most_cached; /* the highest `cached` since it was last 0, which decides what a sliding window has lost */
    bool is_long;        /* the cached keys have LongRoPE's frequencies for long sequences */
    struct kv_cache_limits limits;
    int64_t source_tokens; /* the length of the source, if an encoder has read one */
    float *logits;
    struct candidate *candidates;
};

/* Why sampling ended. */
enum finish { FINISH_END_TOKEN, FINISH_MAX_TOKENS, FINISH_CONTEXT_FULL, FINISH_STOPPED };

/* The text that is sampled after one prompt. The caller sets `observer`, `is_joined`, `withheld` and `number`, and
 * zeroes the rest.
 */
struct completion {
    const snug_observer *observer; /* gets the text as it grows, and may stop the sampling */
    bool is_joined;                /* the next token starts a text, so the tokenizer drops its leading space */
    char withheld;                 /* a space of the prompt that the first token may repeat (see prompt.h), or 0 */
    int64_t number;                /* completions with one seed and different numbers draw different random numbers */
    struct token_list ids;
    struct buffer text;
    struct buffer undecoded; /* the first bytes of a UTF-8 character, which a later token may finish */
    enum finish finish;
};

/* Call generator_close whether or not this succeeds. */
MUST_CHECK bool generator_open(struct generator *generator, struct loaded_model *model, snug_error *error);
void generator_close(struct generator *generator);

/* The most tokens that the model can see. */
static inline int64_t generator_context(const struct generator *generator) {
    return generator->model->run_plan.request.context;
}

/* How many tokens to keep when a text has outgrown the context. Positions are absolute, so the KV cache cannot slide
 * and must be recomputed. Dropping a quarter of the context at once makes that rare. */
static inline int64_t generator_refill(const struct generator *generator) {
    return generator_context(generator) - generator_context(generator) / 4;
}

/* Makes `ids`, which must not be empty, the sequence. The KV cache keeps the tokens that both sequences start with,
 * unless a sliding window has lost keys that the next token needs. */
MUST_CHECK bool generator_set_sequence(struct generator *generator, struct id_span ids, snug_error *error);
/* Drops all of the sequence but its last `count` tokens. */
void generator_keep_last(struct generator *generator, int64_t count);
/* Runs the model's encoder on the sequence, and then restarts the sequence with the decoder's start token, and the
 * forced first token if the model has one. */
MUST_CHECK bool generator_read_source(struct generator *generator, snug_error *error);

/* Adds tokens to the sequence and to `completion`, until one of the reasons of `enum finish`. With FINISH_STOPPED it
 * fails with SNUG_STOPPED. After FINISH_CONTEXT_FULL the caller may shorten the sequence and call again. */
MUST_CHECK bool generator_sample(struct generator *generator, const struct generation_spec *spec,
                                 struct completion *completion, snug_error *error);

/* Ends the text. A character that the last token left unfinished becomes U+FFFD. */
MUST_CHECK bool completion_end(struct completion *completion, snug_error *error);
void completion_free(struct completion *completion);
