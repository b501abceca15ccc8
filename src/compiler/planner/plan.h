/* Compiles a run for one device: builds the program, places its values in memory, and searches for the fastest strategy
 * that fits the memory budget. A strategy is a choice of micro-batch size, gradient checkpointing, offloading, and cuts
 * of matrices and sequences. ir/program.h defines values, segments and sections. */
#pragma once

#include "compiler/ir/model_source.h"
#include "compiler/passes/partitioning.h"
#include "compiler/passes/passes.h"
#include "compiler/planner/cost.h"
#include "compiler/planner/placement.h"

enum plan_purpose { PLAN_TRAIN, PLAN_EVALUATE, PLAN_DECODE };

/* The most micro-batches that may pass through a section together, to share the fetching of offloaded weights. */
enum { MAX_GROUP = 32 };

/* The sizes that fix the order of summation, and with it the exact bits of a run's results. */
struct plan_sizes {
    int64_t micro_batch_sequences; /* an update accumulates its gradient over micro-batches of this many sequences */
    int64_t loss_chunk_rows;       /* tokens whose logits exist at one time */
    int64_t group;                 /* micro-batches that pass through a section together; 0 means 1 */
    int64_t slice_numbers;         /* large matrices are cut into slices of rows of about this size; 0 for no cut */
    int64_t sequence_chunk_rows;   /* tokens that pass through a feed-forward layer or a norm at once; 0 for all */
};

/* Whether to use gradient checkpointing, in the order of the choices of --recompute. */
enum recompute_rule { RECOMPUTE_AUTO, RECOMPUTE_NONE, RECOMPUTE_ALL };

/* The lengths of source-target pairs or of chats, once the data has been read. They change the predicted time and
 * nothing else. */
struct known_lengths {
    double mean;         /* tokens in one side of a pair, or in a prompt with its answer */
    double source_ratio; /* source tokens for each target token */
};

/* What to compile, and which choices the user has forced. */
struct plan_request {
    enum plan_purpose purpose;
    struct model_source model;
    int context; /* the maximum sequence length, in tokens */
    /* Sequences in an update. Where examples are packed by tokens, this and a micro-batch's size count units of
     * `context` tokens. */
    int64_t sequences;
    int64_t tokens;     /* the target tokens that an update is expected to have */
    int typical_length; /* expected tokens in one side of a pair; 0 if sequences fill the context */
    int beam;           /* the beam size, if the program includes beam search; else 0 */
    float label_smoothing;
    int64_t forced_sequences; /* sequences in a micro-batch; 0 lets the search choose */
    /* A resumed run's sizes, or zeros. They are kept unless `forced_sequences` differs or others are 10% faster. */
    struct plan_sizes resumed_sizes;
    int64_t host_bytes;              /* the caller's own buffers, which count against the budget */
    int64_t host_bytes_per_sequence; /* more of the caller's buffers, for each sequence of a micro-batch */
    bool masks_loss;                 /* only answers are in the loss, and examples are packed by tokens */
    double masked_share;             /* in masked language modelling, the share of `tokens` in the loss; else 0 */
    bool looks_ahead;                /* each update runs SEGMENT_FORWARD on its batch first, and weighs its gradients */
    int64_t prompt_tokens;           /* unscored tokens that an update is expected to have, besides `tokens` */
    int64_t preparation_bytes;       /* the peak of preparing the data, which is freed before the run starts */
    enum value_type precision;       /* the type of the inputs of matrix products: fp32, bf16, fp16 or int8 */
    enum value_type frozen;          /* the stored type of frozen linear layers */
    struct optimizer optimizer;
    enum recompute_rule recompute;
    bool forbids_offload;
    struct partition partition; /* with several devices: the partition to compile */
    int64_t max_hypotheses;     /* the most hypotheses that beam search may have at once; 0 for no limit */
    struct known_lengths lengths;
};

/* Whether a micro-batch is filled up to a number of tokens with any number of sequences, as pairs and chats are. */
static inline bool packs_by_tokens(const struct plan_request *request) {
    return request->model.has_encoder || request->model.outputs > 0 || request->masks_loss;
}

/* Which offloading transfers overlap with computing. Overlap costs device memory for the neighbouring sections'
 * values. */
enum overlap { OVERLAP_ALL, OVERLAP_EXCEPT_UPDATE, OVERLAP_NONE };

/* Everything that the search chooses. */
struct strategy {
    struct plan_sizes sizes;
    struct recomputation recomputation;
    bool offloads;
    int64_t resident_bytes[TIER_DISK]; /* bytes of offloadable values to keep on the device, and on the host */
    int64_t small_bytes;               /* a further allowance on the device for values too small to be worth moving */
    enum overlap overlap;
    int64_t hypotheses; /* the most hypotheses that beam search has at once; 0 for the default */
};

/* The capacity of the beam-search segment. All zero if the program has none. */
struct beam_capacity {
    int64_t hypotheses;
    int64_t cache_rows; /* rows of the KV cache */
    int choices;        /* the likeliest tokens that a step returns for each hypothesis */
};

/* A compiled run: the program, where each of its values is stored, and the memory that it takes. */
struct plan {
    struct program program;
    struct placement placement;
    struct strategy strategy;
    struct beam_capacity beam_capacity;
    struct exchange_sizes exchange;
    int recomputed_sublayers;
    int head_slices;         /* the slices of the vocabulary in which the head computes; 0 if it is whole */
    bool gathers_embeddings; /* only the rows in use of an offloaded embedding come to the device */
    int64_t peak_bytes;      /* on the device; for the CPU, that of the whole process */
    int64_t host_peak_bytes;
    bool fits;            /* if false, this is the smallest possible plan, or one that lacks only disk space */
    double slowdown;      /* its time divided by that of a plan with unlimited memory, by `typical_rates` */
    bool separate_values; /* the plan is in the checking mode; see plan_separate_values */
};

static inline int64_t plan_micro_batch_tokens(const struct plan *plan, const struct plan_request *request) {
    return plan->strategy.sizes.micro_batch_sequences * request->context;
}

/* Finds the fastest plan that fits the device's budgets. If none fits, the call still succeeds and `plan->fits` is
 * false. Call plan_free even after a failure. */
MUST_CHECK bool plan_search(struct plan *plan, const struct plan_request *request, const struct device *device,
                            snug_error *error);
/* Compiles the plan of a strategy that a search has already chosen. Call plan_free even after a failure. */
MUST_CHECK bool plan_compile(struct plan *plan, const struct plan_request *request, const struct device *device,
                             struct strategy strategy, snug_error *error);
/* Finishes a plan whose program was built by hand: gives each op its scratch buffer and cost estimate, verifies the
 * program, and places its values. */
MUST_CHECK bool plan_place(struct plan *plan, const struct device *device, snug_error *error);

/* Turns on the checking mode, which finds memory errors: every value gets an allocation of its own, and the executor
 * poisons a value while it is not live. */
void plan_separate_values(struct plan *plan);

/* The predicted cost of one update: forward, backward and the optimizer step. For evaluation or decoding, the cost of
 * that segment on the same number of sequences. */
struct cost plan_update_cost(const struct plan *plan, const struct plan_request *request, const struct device *device,
                             const struct device_rates *rates);

void plan_free(struct plan *plan);
