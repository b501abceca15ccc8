/* Beam search over a batch of sources, by the rules of transformers, so that the two give the same translations. A
 * decoder-only model takes each source as its prompt.
 *
 * At each step, the best 2 x beam continuations of a source's hypotheses are considered. A continuation that ends is
 * finished if it ranks among the first `beam`, and the best `beam` of the others go on. A source is done when `beam`
 * hypotheses are finished, and the best running one would not beat the worst of them if it ended now. No result depends
 * on what else is in the batch. The model's own rules (models/search_rules.h) apply to each step's likeliest tokens. */
#pragma once

#include "compiler/ir/attention.h"
#include "infer/inference.h"

/* The default limit on generated tokens, which the help of --max-tokens states. */
enum { DEFAULT_MAX_TOKENS = 200 };

/* The running hypotheses at one step. Hypothesis h of sentence s has the index s x beam + h. */
struct beams {
    float *scores; /* [hypotheses]: log-probabilities */
    int32_t *rows; /* [hypotheses, context]: the KV cache row of each token of a hypothesis */
};

/* A zeroed search is closed. */
struct search {
    const struct search_spec *spec;
    const struct model_config *config;
    struct feed feed;
    struct beam_capacity beam_capacity;
    struct kv_cache_limits limits;
    int64_t beam;
    int64_t context;
    struct sentence *sentences; /* the sources of the current batch */
    int64_t sentence_count;
    int64_t unended;           /* translations so far that were cut off at their limit */
    int64_t cache_rows;        /* the number of KV cache rows that the current batch uses */
    struct beams beams[2];     /* double-buffered: each step reads one and writes the other */
    int32_t *tokens;           /* [cache rows]: the token that each row holds */
    int32_t *parents;          /* [cache rows]: the row of the token before */
    int32_t *sequence;         /* [context]: scratch for the tokens of one hypothesis */
    struct finished *finished; /* [sentences, beam]: the best finished hypotheses, best first */
    float *choice_scores;      /* [hypotheses, choices]: log-probabilities of the top-k next tokens */
    int32_t *choice_ids;       /* [hypotheses, choices]: the ids of those tokens */
    int64_t *next_choices;     /* [beam]: how many of each hypothesis's choices have been taken */
};

/* The beam size and the context are those that the model was planned for. `spec` must outlast the search. Call
 * search_close whether or not this succeeds. */
MUST_CHECK bool search_open(struct search *search, const struct model_view *view, const struct search_spec *spec,
                            snug_error *error);
void search_close(struct search *search);

/* The default limit on the tokens of a translation, for a source of this length. */
int64_t search_translation_limit(int64_t source_tokens);
/* The default limit on generated tokens: search_translation_limit, but at least DEFAULT_MAX_TOKENS for a decoder-only
 * model. */
int64_t search_default_limit(int64_t source_tokens, bool has_encoder);

/* Whether the batch can take sources of these lengths, of which 0 stands for none. An empty batch can take any one
 * source that fits the context. */
bool search_has_room(const struct search *search, const int64_t *lengths, int count);
void search_add(struct search *search, struct id_span source);
/* Translates the batch, and begins a new one. */
MUST_CHECK bool search_run(struct search *search, const snug_observer *observer, snug_error *error);

struct hypothesis {
    struct id_span ids; /* without the end token; valid until the next call */
    double score;       /* the log-probability, divided by a power of the length */
};

/* The translation with this rank, from 0, of source number `index` in the last batch, to which no source may have been
 * added since. If the search has finished fewer, the last one serves for the rest. */
struct hypothesis search_result(struct search *search, int64_t index, int64_t rank);
