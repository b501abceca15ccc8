/* The internals of plan_search. Each candidate is the real program, with its peak memory computed but no addresses
 * assigned, so there is no separate model of memory that could disagree with the compiler. */
#pragma once

#include "compiler/planner/compiler.h"

/* A candidate is clearly faster than another if it takes less than this share of the other's time. */
#define CLEARLY_FASTER 0.995

/* A strategy, and what compiling it showed. */
struct candidate {
    struct strategy strategy;
    bool fits; /* the plan is within the memory budgets of the device and the host */
    bool uses_disk;
    bool lacks_disk;          /* it offloads more than the disk has space for */
    int64_t spare[TIER_DISK]; /* unused bytes of the budget on the device and the host; negative if it is exceeded */
    int64_t trained_bytes;    /* all weights and gradients of this device, wherever they are stored */
    int64_t activation_bytes; /* the activations that are live at the moment of peak memory */
    int sections;             /* the number of sections (see struct op) in the forward pass */
    double seconds;           /* the time of an update, at the typical rates */
    double waiting_seconds;   /* the part of that time in which the device waits for transfers */
};

/* The sizes by which matrices and sequences are cut, as in struct plan_sizes. */
struct cuts {
    int64_t slice_numbers;
    int64_t sequence_chunk_rows;
};

struct search {
    struct compiler compiler;
    const struct plan_request *request;
    const struct device *device;
    int64_t margins[TIER_DISK]; /* bytes held back because earlier attempts lost that much to fragmentation */
    struct plan *plan;          /* the candidate that was compiled last */
    struct candidate best;
    struct cuts cuts; /* of the strategies that are being tried */
    snug_error *error;
    bool has_failed;
};

/* The time of an update at the device's typical rates, which unlike measured rates are the same in every run. */
double typical_seconds(const struct search *search, const struct plan *plan);
/* The part of the device's or the host's budget that a plan leaves unused. Negative if the plan exceeds the budget. */
int64_t spare_bytes(const struct device *device, const struct plan *plan, enum tier tier);
/* Whether `a` fits and is better than `b`: `b` does not fit, or only `b` lacks disk space, or `a` takes less than
 * `ratio` of the time of `b`. */
bool beats(const struct candidate *a, const struct candidate *b, double ratio);
/* Whether a candidate would clearly beat the best so far if it fitted. If not, making it fit is not worth trying. */
bool may_beat_best(const struct search *search, struct candidate candidate);
/* Compiles and measures a strategy, and stores the candidate in `search->best` if it is better. */
struct candidate evaluate(struct search *search, struct strategy strategy);

/* The ways to recompute everything, from the fastest to the smallest: by sublayers, by blocks, and by nested runs of
 * blocks. Offloading makes the last pointless. */
enum recompute_level { BY_SUBLAYER, BY_BLOCK, BY_NESTED_BLOCKS };

static inline struct recomputation recomputation_at(enum recompute_level level, int sections) {
    return (struct recomputation){sections, level >= BY_BLOCK, level == BY_NESTED_BLOCKS, .is_selective = true};
}

static inline enum recompute_level last_level(const struct strategy *strategy) {
    return strategy->offloads ? BY_BLOCK : BY_NESTED_BLOCKS;
}

bool may_recompute(const struct search *search);
bool may_offload(const struct search *search);
/* Returns `strategy` with everything offloaded that can be, to the disk if there is one, and else to host memory. */
struct strategy offloaded(const struct search *search, struct strategy strategy);

/* Tries micro-batch sizes, gradient checkpointing and offloading with `search->cuts`. */
void try_sizes(struct search *search, double unlimited_seconds);
/* If the best candidate does not fit or is slow, tries to cut large matrices and long sequences. */
void try_cuts(struct search *search, double unlimited_seconds);
/* The finest cuts that are ever tried. Either is 0 if it would cut nothing. */
struct cuts finest_cuts(const struct search *search);
/* The columns of the logits that exist at once under `search->cuts`. */
int64_t logit_columns(const struct search *search);
/* Tries gradient checkpointing and offloading with the sizes of `start`, and with `may_group` also running
 * micro-batches in groups that share each fetch of a weight. */
void try_savings(struct search *search, struct candidate start, bool may_group);
/* If the best candidate offloads, tries to keep more on the device, with its own sizes and with `smallest`. */
void refine_offload(struct search *search, struct plan_sizes smallest);
