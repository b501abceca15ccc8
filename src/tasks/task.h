/* A task is what a model is trained to do, such as continuing text, translating or classifying. Each is one struct
 * task, in a file of its own. It says which records are read, how they become examples and batches, what the loss is,
 * and how the model is validated. The training loop calls the struct's functions, and never tests which task it has. */
#pragma once

#include "compiler/planner/plan.h"
#include "data/store/example_format.h"
#include "models/model.h"
#include "tasks/objective.h"
#include "tasks/scorer.h"

/* The facts about the model and the data that decide the task. */
struct task_clues {
    bool has_encoder;      /* the model has an encoder */
    bool has_targets;      /* the records are pairs or conversations, and not single texts */
    bool is_bidirectional; /* the model is only an encoder, such as BERT */
    bool has_labels;
    bool has_preferences;
    bool wants_embeddings;
};

/* The batch size of one update (optimizer step), in target tokens or in examples. One of the two is 0, and both are
 * until a default is set. */
struct batch_size {
    int64_t tokens;
    int64_t examples;
};

/* The options --batch-tokens and --batch-examples state these defaults in their help. */
enum { DEFAULT_BATCH_TOKENS = 1024, DEFAULT_BATCH_EXAMPLES = 16 };

/* The defaults of fine-tuning that depend on the task. 0 leaves the usual one. */
struct task_defaults {
    double rate_factor; /* multiplies the learning rate */
    int updates;        /* the data is repeated until a run has about this many updates, for up to `max_epochs` */
    int max_epochs;
    bool has_no_dropout;
    bool ranks_by_score; /* the best checkpoint is chosen by the task's score, and not by the loss */
};

struct task {
    const char *name;                       /* its value of --task */
    const char *purpose;                    /* says what a run learns, if that is not plain from its model */
    const char *data_name;                  /* what its token store holds, for messages */
    bool (*suits)(struct task_clues clues); /* whether to choose this task; NULL for the last one, the fallback */
    /* The names of a record's source and target fields, unless options name others. With NULL, the reader detects
     * them. */
    const char *default_fields[PIECE_TEXTS];
    struct example_format format;
    /* An update holds at least one sequence of the whole context, so --batch-tokens cannot be less than that. */
    bool batches_whole_contexts;
    /* Gives `batch` its default if it has no size, and fills in what the memory planner needs to know of an update: its
     * sequences and tokens, the tokens that are in the loss, and the data loader's memory. The caller has set the
     * context and the optimizer in `request`. */
    void (*plan_batch)(struct batch_size *batch, const struct model_config *model, bool is_pretrained,
                       struct plan_request *request);
    /* The line about the data that a run prints. `valid_targets` is 0 if the run does not validate. */
    struct path (*describe)(const struct store *store, const struct model_config *model, int64_t valid_targets);
    /* Adds validation examples to the scorer, until they have about `targets` tokens in the loss. NULL if the task
     * `translates`. */
    bool (*score_validation)(struct scorer *scorer, struct validation_stream *stream, int64_t targets,
                             snug_error *error);
    /* The task validates on pairs of texts, whose sources are translated by beam search, for BLEU and chrF. */
    bool translates;
    enum output_kind output; /* the head that the model needs */
    struct task_defaults defaults;

    /* Makes the example that the model is given of a window of text, with the random numbers of `key`. NULL if the
     * model is given the window. */
    void (*rewrite)(struct objective *objective, struct example *example, uint64_t key);

    /* The rest is for a task whose examples are bundles; see objective.h. */
    int min_sequences; /* of a bundle */
    int max_sequences;
    int scored_together; /* the bundles in a batch of validation */
    /* Fills in the outputs that the model should have for a bundle. It is NULL if the loss couples sequences. Each
     * update then looks ahead: it scores its batch first, which gives each sequence's gradient. */
    void (*want)(const struct objective *objective, const struct bundle *bundle, float *wanted);
    /* Adds the batch, whose outputs are known, to the objective's tally. Without `want`, it also sets the gradients. */
    bool (*score_batch)(struct objective *objective, snug_error *error);
    /* Turns the tally into the score, the text and the JSON of `figures`. */
    bool (*conclude)(const struct objective *objective, struct figures *figures, snug_error *error);
    bool has_reference; /* the loss compares with the starting weights; see references.h */
};

/* The first task that suits the model and the records. */
const struct task *task_choose(struct task_clues clues);
/* Whether a token store has the task's form: its index, its loss mask and its kind of bundles. */
bool task_reads_store(const struct task *task, const struct store *store);
/* The first task that reads a token store, for saying in a message what the store holds. */
const struct task *task_of_store(const struct store *store);

/* For tasks of bundles: their plan_batch, with a default of `examples`. */
void plan_bundles(const struct task *task, int64_t examples, struct batch_size *batch, const struct model_config *model,
                  struct plan_request *request);

/* For tasks: a default batch, in tokens, that grows with the model. */
static inline int64_t batch_tokens_for_width(const struct model_config *model) {
    return max64(DEFAULT_BATCH_TOKENS, 4 * (int64_t)model->width);
}
