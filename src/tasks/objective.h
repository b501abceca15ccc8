/* An objective is the working state of a task, in a run or in a command that uses a model.
 *
 * For a task of bundles (data/store/bundle.h) it holds a batch of them. It runs their sequences forward in as many
 * micro-batches as the plan needs, and keeps each sequence's output: a pooled model's vector, or the summed loss of a
 * decoder's answer. The task computes its loss and its scores from those outputs on the host. So a loss can couple all
 * sequences of a batch, such as by in-batch negatives, while the device holds only a micro-batch (Gao et al., 2021). */
#pragma once

#include "data/store/bundle.h"
#include "models/config.h"
#include "runtime/feed.h"
#include "tasks/references.h"

struct task;

/* The tokens of masked language modelling. */
struct mask_tokens {
    int32_t mask_token;
    int32_t opening; /* the tokens around a document, which are never hidden */
    int32_t closing;
    int64_t vocabulary;
};

/* A bundle of the batch. */
struct batch_item {
    int64_t offset;         /* in the batch's `numbers` */
    int64_t first_sequence; /* its row of the outputs */
    int64_t index;          /* its place among the references */
};

/* A running mean, with its standard error. */
struct mean {
    double sum;
    double square_sum;
    int64_t count;
};

/* A tally's first two means. A task numbers its others from OWN_MEANS. */
enum { MEAN_LOSS, MEAN_SCORE, OWN_MEANS, MAX_MEANS = 8 };

/* What a tally comes to. */
struct figures {
    double loss;
    double loss_error; /* standard errors */
    double score;      /* higher is better */
    double score_error;
    struct path text;
    json_t *json; /* the caller's object, which gains each figure under its name */
};

/* The caller sets the fields up to `references`, zeroes the rest, and calls objective_open. */
struct objective {
    const struct task *task;
    const struct model_config *config;
    const json_t *config_json; /* names a classifier's labels */
    struct feed *feed;
    const snug_observer *observer;
    int64_t context;
    double label_smoothing;
    double dpo_beta;
    struct id_span label_map; /* the model's number for each label of the bundles; empty if they are the same */
    struct mask_tokens mask_tokens;
    struct references *references; /* without them, the current weights are the reference */

    int32_t *window; /* [2, context], for a task's `rewrite` */
    /* The batch: */
    struct token_list numbers;
    struct batch_item *items;
    int64_t count;
    int64_t item_capacity;
    int64_t sequences;
    int64_t tokens;
    int64_t columns;  /* of a sequence's output */
    float *outputs;   /* [sequences, columns] */
    float *gradients; /* likewise: of the batch's summed loss, or the outputs that are wanted */
    int64_t capacities[2];
    /* The tally: */
    struct mean means[MAX_MEANS];
    int64_t *counts; /* the task's own; objective_reset frees them */
    json_t *details; /* the caller may set it to an object, which gains what a report shows */
};

/* Call objective_close whether or not this succeeds. */
MUST_CHECK bool objective_open(struct objective *objective, snug_error *error);
void objective_close(struct objective *objective);
/* The most host memory that an objective takes, for updates of `examples` bundles. */
int64_t objective_bytes(const struct task *task, const struct model_config *config, int64_t context, int64_t examples);
/* Fails if the tokenizer has no mask token. `path` names it in that message. */
MUST_CHECK bool mask_tokens_find(const struct tokenizer *tokenizer, struct mask_tokens *tokens, snug_error *error);

/* Empties the batch. */
void objective_clear(struct objective *objective);
/* Whether the sequences of the bundle with this header fit the context. */
bool objective_fits(const struct objective *objective, const int32_t *header);
/* Copies a bundle into the batch. It is checked, since a token store may come from anywhere. */
MUST_CHECK bool objective_add(struct objective *objective, struct id_span numbers, int64_t index, snug_error *error);
static inline struct bundle objective_bundle(const struct objective *objective, int64_t item) {
    return bundle_at(objective->numbers.ids + objective->items[item].offset);
}
static inline float *objective_row(const struct objective *objective, float *rows, int64_t item, int sequence) {
    return rows + (objective->items[item].first_sequence + sequence) * objective->columns;
}
/* A sequence of the batch as the engine takes it, with its row of `gradients`. */
struct example objective_example(const struct objective *objective, int64_t item, int sequence);
/* Sets the outputs of the batch. Fails with SNUG_STOPPED if the observer asks to stop. */
MUST_CHECK bool objective_run_forward(struct objective *objective, enum segment_kind kind, uint64_t dropout_key,
                                      snug_error *error);

/* Empties the batch and the tally. */
void objective_reset(struct objective *objective);
/* Adds the batch to the tally, and empties it. */
MUST_CHECK bool objective_score(struct objective *objective, snug_error *error);
/* Adds a bundle, and scores the batch once it is full. */
MUST_CHECK bool objective_add_to_score(struct objective *objective, struct id_span numbers, int64_t index,
                                       snug_error *error);
MUST_CHECK bool objective_conclude(const struct objective *objective, struct figures *figures, snug_error *error);

static inline void mean_add(struct mean *mean, double value) {
    *mean = (struct mean){mean->sum + value, mean->square_sum + value * value, mean->count + 1};
}
static inline double mean_of(struct mean mean) {
    return mean.sum / (double)mean.count;
}
double mean_variance(struct mean mean);
/* Sets a figure of `json`, which is null if it is not finite. */
static inline bool figure_put(struct figures *figures, const char *key, double value, snug_error *error) {
    return json_put(figures->json, key, json_finite_or_null(value), error);
}
