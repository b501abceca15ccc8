/* The configuration of a training run: the user's options merged with the defaults, typed and checked. It is made once,
 * before the first update, and never changes. Each function takes the part that it needs. */
#pragma once

#include "infer/spec.h"
#include "train/schedule.h"

struct optimizer_spec {
    double learning_rate;     /* the peak of the schedule */
    double adamw_rate_factor; /* multiplies it for the weights that AdamW updates; 1 unless the optimizer is Muon */
    double beta1;
    double beta2;
    double weight_decay;
    double clip;          /* the largest norm of a gradient; 0 for no clipping */
    double dropout_after; /* the epochs that are trained without dropout */
    int64_t seed;
};

/* What the best checkpoint is chosen by. Checkpoints store these values, so their order must not change. */
enum metric { METRIC_NONE, METRIC_LOSS, METRIC_BLEU, METRIC_CHRF, METRIC_SCORE, METRIC_COUNT };

/* Which weights become the model of a finished run. */
enum model_choice {
    CHOOSE_LAST,
    CHOOSE_CLEARLY_BEST, /* the best checkpoint if it beats the last by more than a standard error */
    CHOOSE_BEST          /* the best checkpoint by any margin, even over a worse average or a diverged last step */
};

struct validation_spec {
    int64_t targets;   /* target tokens in the validation set; 0 if the run does not validate */
    int64_t every;     /* updates between validations; 0 for only at the end */
    double cost;       /* the time to validate on a token, as a multiple of the time to train on one */
    bool has_baseline; /* the starting weights are validated too, since they are a trained model's */
    enum metric metric;
    enum model_choice choice;
    int64_t patience; /* for early stopping: validations without an improvement; 0 for never */
    double min_improvement;
    struct search_spec search; /* beam search, for a task that translates */
};

struct checkpoint_spec {
    int64_t save_every; /* updates between checkpoints; 0 for only at the end, and negative to go by the clock */
    int64_t keep;       /* the newest checkpoints that are not deleted */
    int64_t average;    /* checkpoints whose mean becomes the model; 1 for no averaging */
    bool keeps_fewer;   /* --keep was lowered on resuming, so even a finished run has checkpoints to delete */
};

struct train_spec {
    struct optimizer_spec optimizer;
    struct schedule_spec schedule;
    struct validation_spec validation;
    struct checkpoint_spec checkpoints;
};
