/* The search for the fastest strategy that fits one device. It is greedy: it tries micro-batch sizes and loss chunks
 * (the tokens whose logits exist at one time) first, then gradient checkpointing and offloading (savings.c), and
 * then all of that again with matrices and sequences cut (cuts.c). Only the best candidate is placed, which means that
 * its values get addresses. */
#include "compiler/planner/search.h"

enum {
    MAX_PLACEMENTS = 6,
    MIN_SLICED_LOSS_CHUNK_ROWS = 128, /* the logits of a slice are small, so fewer rows would save little */
};

/* A plan within this factor of the time with unlimited memory ends the search. */
static const double NEGLIGIBLE_SLOWDOWN = 1.03;
/* The slowdown up to which a small micro-batch still counts as efficient, and a resumed run keeps its sizes. */
static const double WORTH_KEEPING = 1.1;

static int64_t max_sequences(const struct search *search) {
    const struct plan_request *request = search->request;
    return request->forced_sequences
               ? min64(request->forced_sequences, request->sequences)
               : clamp64(search->device->best_micro_batch_tokens / request->context, 1, request->sequences);
}

static int64_t min_sequences(const struct search *search) {
    return search->request->forced_sequences ? max_sequences(search) : 1;
}

/* Returns a strategy that saves no memory unless the user forces it to. The micro-batch is rounded down so that it cuts
 * the update into equal parts. */
static struct strategy plain_strategy(const struct search *search, int64_t sequences, int64_t chunk_rows) {
    const struct plan_request *request = search->request;
    sequences = request->forced_sequences ? sequences : even_chunk(request->sequences, sequences);
    struct strategy strategy = trial_strategy(request, sequences, chunk_rows, (struct recomputation){0});
    strategy.sizes.slice_numbers = search->cuts.slice_numbers;
    strategy.sizes.sequence_chunk_rows = search->cuts.sequence_chunk_rows;
    return strategy;
}

static struct strategy smallest_strategy(const struct search *search) {
    return plain_strategy(search, min_sequences(search),
                          search->cuts.slice_numbers ? MIN_SLICED_LOSS_CHUNK_ROWS : MIN_LOSS_CHUNK_ROWS);
}

static int64_t small_bytes(const struct search *search) {
    return search->device->budget_bytes / 3;
}

/* The loss chunk to start with: the device's best, or down to a quarter of that if its logits would take more than an
 * eighth of the budget. */
static int64_t initial_chunk_rows(const struct search *search) {
    const struct device *device = search->device;
    int64_t rows = device->best_loss_chunk_rows;
    while (4 * rows > device->best_loss_chunk_rows &&
           8 * rows * logit_columns(search) * FLOAT_BYTES > device->budget_bytes) {
        rows /= 2;
    }
    return rows;
}

/* Tries ways to save memory for several micro-batch sizes. Starts from the smallest efficient size, and then doubles
 * and halves it for as long as the result improves. */
static void try_micro_batches(struct search *search, enum overlap overlap, double unlimited_seconds) {
    int64_t chunk_rows = initial_chunk_rows(search);
    int64_t fewest = min_sequences(search);
    int64_t limit = max_sequences(search);
    int64_t first = fewest;
    while (2 * first <= limit &&
           evaluate(search, plain_strategy(search, first, chunk_rows)).seconds > WORTH_KEEPING * unlimited_seconds) {
        first *= 2;
    }
    for (int is_down = 0; is_down < 2; is_down++) {
        bool improves = true;
        for (int64_t n = is_down ? first / 2 : first; improves && n >= fewest && n <= limit;
             n = is_down ? n / 2 : 2 * n) {
            struct candidate before = search->best;
            struct strategy strategy = plain_strategy(search, n, chunk_rows);
            strategy.small_bytes = small_bytes(search);
            strategy.overlap = overlap;
            try_savings(search, evaluate(search, strategy), true);
            improves = beats(&search->best, &before, CLEARLY_FASTER) || (is_down && !search->best.fits);
        }
    }
}

/* Tries to fit without gradient checkpointing or offloading. For each size of loss chunk, a binary search finds the
 * largest micro-batch that fits. */
static void try_plain(struct search *search) {
    if (!evaluate(search, smallest_strategy(search)).fits) {
        return;
    }
    search->best = (struct candidate){0}; /* so that the largest chunk wins among equals */
    for (int64_t rows = search->device->best_loss_chunk_rows; rows >= MIN_LOSS_CHUNK_ROWS; rows /= 2) {
        struct candidate largest = {0};
        struct candidate before = search->best;
        for (int64_t low = min_sequences(search), high = max_sequences(search); low <= high;) {
            int64_t middle = (low + high + 1) / 2;
            struct candidate candidate = evaluate(search, plain_strategy(search, middle, rows));
            largest = candidate.fits ? candidate : largest;
            low = candidate.fits ? middle + 1 : low;
            high = candidate.fits ? high : middle - 1;
        }
        bool improves = beats(&largest, &before, CLEARLY_FASTER);
        search->best = improves ? largest : before;
        if (before.fits && !improves) {
            return;
        }
    }
}

/* Selective recomputation can cost less than a smaller micro-batch does. */
static void try_selective(struct search *search, double unlimited_seconds) {
    const struct candidate plain = search->best;
    const int64_t larger = min64(2 * plain.strategy.sizes.micro_batch_sequences, max_sequences(search));
    if (plain.fits && may_recompute(search) && unlimited_seconds < CLEARLY_FASTER * plain.seconds) {
        struct strategy strategy = plain_strategy(search, larger, initial_chunk_rows(search));
        strategy.recomputation.is_selective = true;
        const struct candidate selective = evaluate(search, strategy);
        search->best = beats(&selective, &plain, CLEARLY_FASTER) ? selective : plain;
    }
}

/* Returns the candidate with `search->cuts` that takes the least device memory, or `smallest` if that takes no more.
 * Stops at a candidate that has `enough` bytes to spare. Leaves the search's best as it is. */
static struct candidate smallest_candidate(struct search *search, struct candidate smallest, int64_t enough) {
    const struct candidate best = search->best;
    const struct strategy start = smallest_strategy(search);
    for (int offloads = 0; offloads <= may_offload(search); offloads++) {
        struct strategy strategy = offloads ? offloaded(search, start) : start;
        int last = may_recompute(search) ? (int)last_level(&strategy) : -1;
        strategy.overlap = OVERLAP_NONE;
        /* Level -1 recomputes only what the user has forced. */
        for (int level = -1; level <= last && smallest.spare[TIER_DEVICE] < enough; level++) {
            strategy.recomputation =
                level < 0 ? start.recomputation : recomputation_at((enum recompute_level)level, ALL_SECTIONS);
            struct candidate candidate = evaluate(search, strategy);
            smallest = candidate.spare[TIER_DEVICE] > smallest.spare[TIER_DEVICE] ? candidate : smallest;
        }
    }
    search->best = best;
    return smallest;
}

void try_sizes(struct search *search, double unlimited_seconds) {
    try_plain(search);
    try_selective(search, unlimited_seconds);
    if (search->best.fits && search->best.seconds <= NEGLIGIBLE_SLOWDOWN * unlimited_seconds) {
        return;
    }
    if (!search->best.fits &&
        smallest_candidate(search, (struct candidate){.spare = {INT64_MIN}}, 0).spare[TIER_DEVICE] < 0) {
        return;
    }
    try_micro_batches(search, OVERLAP_ALL, unlimited_seconds);
    /* The optimizer step of a large embedding may leave no memory for prefetching the next weight's state. */
    if (!search->best.fits && may_offload(search)) {
        try_micro_batches(search, OVERLAP_EXCEPT_UPDATE, unlimited_seconds);
    }
    /* As a last resort: the smallest sizes, with less and less overlap of transfers. */
    struct strategy strategy = smallest_strategy(search);
    for (; strategy.overlap <= (may_offload(search) ? OVERLAP_NONE : 0) && !search->best.fits; strategy.overlap++) {
        try_savings(search, evaluate(search, strategy), true);
    }
    if (search->best.fits) {
        int64_t chunk_rows = search->best.strategy.sizes.loss_chunk_rows;
        refine_offload(search, plain_strategy(search, min_sequences(search), chunk_rows).sizes);
    }
}

/* Whether the request has a resumed run's sizes, and the user has not forced another micro-batch. */
static bool is_resumed(const struct search *search) {
    int64_t sequences = search->request->resumed_sizes.micro_batch_sequences;
    return sequences > 0 && (!search->request->forced_sequences || sequences == max_sequences(search));
}

/* Finds the best candidate. A resumed run keeps its sizes, and so its exact results, unless others are 10% faster. */
static void choose(struct search *search, double unlimited_seconds) {
    struct candidate resumed = search->best = (struct candidate){0};
    if (is_resumed(search)) {
        struct strategy strategy = plain_strategy(search, 1, 1);
        strategy.sizes = search->request->resumed_sizes;
        strategy.small_bytes = small_bytes(search);
        for (; strategy.overlap <= OVERLAP_NONE && !search->best.fits; strategy.overlap++) {
            struct candidate start = evaluate(search, strategy);
            if (start.fits && strategy.sizes.group <= 1) {
                return;
            }
            try_savings(search, start, false);
            strategy.small_bytes = 0;
        }
        refine_offload(search, strategy.sizes);
        resumed = search->best;
        search->best = (struct candidate){0};
    }
    try_sizes(search, unlimited_seconds);
    /* A run that fits as it was recorded, without cuts, stays without. */
    if (!resumed.fits || resumed.strategy.sizes.slice_numbers || resumed.strategy.sizes.sequence_chunk_rows) {
        try_cuts(search, unlimited_seconds);
    }
    search->best = resumed.fits && !beats(&search->best, &resumed, 1 / WORTH_KEEPING) ? resumed : search->best;
}

/* Compiles a strategy in full, and returns whether it still fits in memory once its values are placed. */
static bool place(struct search *search, struct strategy strategy) {
    struct plan *plan = search->plan;
    search->has_failed = search->has_failed || !compiler_measure(&search->compiler, strategy, plan, search->error) ||
                         !compiler_place(&search->compiler, plan, search->error);
    return !search->has_failed && spare_bytes(search->device, plan, TIER_DEVICE) >= 0 &&
           spare_bytes(search->device, plan, TIER_HOST) >= 0 && !plan->placement.is_oversized;
}

/* Returns `strategy` with the largest capacity for beam search that still fits. */
static struct strategy with_beam_capacity(struct search *search, struct strategy strategy) {
    for (int64_t limit = MAX_HYPOTHESES; search->request->beam > 0 && limit > search->request->beam; limit /= 4) {
        struct strategy larger = strategy;
        larger.hypotheses = limit;
        if (evaluate(search, larger).fits) {
            return larger;
        }
        limit = min64(limit, search->plan->beam_capacity.hypotheses);
    }
    return strategy;
}

/* Chooses a strategy and places it. Fragmentation can make the placed plan too large, in which case more is offloaded
 * or, if that cannot help, the search is repeated with a margin. Returns whether a plan fits. */
static bool place_best(struct search *search, double unlimited_seconds) {
    bool searches = true;
    struct strategy strategy = {0};
    for (int attempt = 0; attempt < MAX_PLACEMENTS; attempt++) {
        if (searches) {
            choose(search, unlimited_seconds);
            if (!search->best.fits) {
                return false;
            }
            strategy = with_beam_capacity(search, search->best.strategy);
        }
        if (place(search, strategy)) {
            return true;
        }
        const int64_t shortfall[] = {-spare_bytes(search->device, search->plan, TIER_DEVICE),
                                     -spare_bytes(search->device, search->plan, TIER_HOST)};
        struct candidate measured = evaluate(search, strategy);
        searches = !strategy.offloads;
        for (enum tier tier = 0; tier < TIER_DISK; tier++) {
            if (shortfall[tier] > 0) {
                search->margins[tier] += measured.spare[tier] + shortfall[tier]; /* the fragmentation */
                searches |= shortfall[tier] > strategy.resident_bytes[tier];
                /* A step that is smaller than the values may offload none of them, so the least step grows from 1/4,096
                 * of what is resident to 1/16. */
                int64_t step = max64(shortfall[tier] << attempt, strategy.resident_bytes[tier] >> (12 - 2 * attempt));
                strategy.resident_bytes[tier] -= min64(step, strategy.resident_bytes[tier]);
            }
        }
    }
    return false;
}

/* Places the plan that takes the least device memory, for when none fits. That plan does not depend on the budget, so
 * the out-of-memory message can name its peak as a budget that is enough. */
static void place_smallest(struct search *search) {
    const struct cuts finest = finest_cuts(search);
    struct candidate smallest = {smallest_strategy(search), .spare = {INT64_MIN}};
    for (int slices = 0; slices <= (finest.slice_numbers > 0); slices++) {
        for (int chunks = 0; chunks <= (finest.sequence_chunk_rows > 0); chunks++) {
            search->cuts = (struct cuts){slices * finest.slice_numbers, chunks * finest.sequence_chunk_rows};
            smallest = smallest_candidate(search, smallest, INT64_MAX);
        }
    }
    place(search, smallest.strategy);
}

static void search_plan(struct search *search) {
    struct strategy unlimited = plain_strategy(search, max_sequences(search), search->device->best_loss_chunk_rows);
    unlimited.hypotheses = 0;
    struct candidate candidate = evaluate(search, unlimited);
    if (is_resumed(search)) {
        unlimited.sizes = search->request->resumed_sizes;
    }
    /* A resumed run's group of micro-batches is kept only if it still saves time, which `choose` finds out. */
    if (unlimited.sizes.group <= 1 && (is_resumed(search) ? evaluate(search, unlimited) : candidate).fits &&
        place(search, unlimited)) {
        return;
    }
    search->compiler.is_searching = true;
    if (!place_best(search, candidate.seconds)) {
        place_smallest(search);
        /* A tiny model can need less memory without any saving than the search itself takes. */
        if (!search->has_failed &&
            spare_bytes(search->device, search->plan, TIER_DEVICE) < candidate.spare[TIER_DEVICE] &&
            !device_is_gpu(search->device) && !is_resumed(search)) {
            search->compiler.is_searching = false;
            place(search, unlimited);
        }
    }
    search->plan->slowdown = search->has_failed ? 1 : typical_seconds(search, search->plan) / candidate.seconds;
}

bool plan_search(struct plan *plan, const struct plan_request *request, const struct device *device,
                 snug_error *error) {
    struct search search = {{request, device}, .request = request, .device = device, .plan = plan, .error = error};
    *plan = (struct plan){0};
    search_plan(&search);
    compiler_free(&search.compiler);
    if (!search.has_failed) {
        plan_apply_checking_mode(plan);
    }
    return !search.has_failed;
}
