/* The search for the fastest strategy that fits. Every candidate is the real program, measured but not placed.
 *
 * Memory is nearly linear in each choice, so a few candidates settle how much to recompute or to keep. */
#include "plan/compiler.h"

#include <math.h>
#include <stdlib.h>

enum { LEAST_LOSS_CHUNK_ROWS = 16, MOST_REFINEMENTS = 4, MOST_PLACEMENTS = 6 };

/* Ratios of time. Among equals, the first and simplest candidate wins. */
static const double FASTER = 0.9999;
static const double CLEARLY_FASTER = 0.995;
static const double AS_GOOD_AS_AMPLE = 1.03;
static const double WORTH_KEEPING = 1.1; /* an efficient micro-batch, or a resumed run's order of summation */

struct verdict {
    struct strategy strategy;
    bool fits; /* in memory */
    bool lacks_disk;
    int64_t spare[TIER_DISK]; /* negative for what is lacking */
    int64_t trained_bytes;    /* of weights and gradients on the device */
    int64_t activation_bytes; /* at the peak */
    int stages;
    double seconds;
};

struct search {
    struct compiler compiler;
    const struct plan_request *request;
    const struct device *device;
    int64_t margins[TIER_DISK]; /* for the gaps that placing has been seen to leave */
    struct plan *plan;          /* the last candidate */
    struct verdict best;
    snug_error *error;
    bool has_failed;
};

static double seconds_of(const struct search *search, const struct plan *plan) {
    return plan_update_cost(plan, search->request, search->device, &search->device->typical_rates).seconds;
}

static int64_t spare_in(const struct device *device, const struct plan *plan, enum tier tier) {
    return tier == TIER_DEVICE     ? device->budget_bytes - plan->peak_bytes
           : device_is_gpu(device) ? device->host_budget_bytes - plan->host_peak_bytes
                                   : 0;
}

static bool beats(const struct verdict *a, const struct verdict *b, double ratio) {
    return a->fits && (!b->fits || (a->lacks_disk == b->lacks_disk ? a->seconds < ratio * b->seconds : b->lacks_disk));
}

static bool may_beat_best(const struct search *search, struct verdict verdict) {
    verdict.fits = true;
    verdict.lacks_disk = false;
    return !search->has_failed && beats(&verdict, &search->best, CLEARLY_FASTER);
}

static struct verdict weigh(struct search *search, struct strategy strategy) {
    struct verdict verdict = {strategy};
    struct plan *plan = search->plan;
    search->has_failed = search->has_failed || !compiler_sketch(&search->compiler, strategy, plan, search->error);
    if (!search->has_failed) {
        const struct program *program = &plan->program;
        verdict.fits = !plan->placement.is_oversized;
        for (enum tier tier = 0; tier < TIER_DISK; tier++) {
            verdict.spare[tier] = spare_in(search->device, plan, tier) - search->margins[tier];
            verdict.fits &= verdict.spare[tier] >= 0;
        }
        for (const struct value *value = program->values; value < program->values + program->value_count; value++) {
            bool is_trained = (value->role == ROLE_WEIGHT || value->role == ROLE_GRADIENT) && !value->is_copy;
            verdict.trained_bytes += is_trained ? round_up(value_bytes(value), DISK_ALIGNMENT) : 0;
        }
        for (int i = 0; i < program->segments[SEGMENT_TRAIN].end_op; i++) {
            verdict.stages = (int)max64(verdict.stages, program->ops[i].stage);
        }
        verdict.activation_bytes = plan->placement.peak_bytes_by_role[ROLE_ACTIVATION];
        verdict.lacks_disk = plan->placement.bytes[TIER_DISK] > search->device->disk_budget_bytes;
        verdict.seconds = seconds_of(search, plan);
        search->best = beats(&verdict, &search->best, FASTER) ? verdict : search->best;
    }
    return verdict;
}

static int64_t most_sequences(const struct search *search) {
    const struct plan_request *request = search->request;
    return request->forced_sequences
               ? min64(request->forced_sequences, request->sequences)
               : clamp64(search->device->best_micro_batch_tokens / request->context, 1, request->sequences);
}

static int64_t fewest_sequences(const struct search *search) {
    return search->request->forced_sequences ? most_sequences(search) : 1;
}

/* With the split nearest to the wanted one that cuts the update and the micro-batch into equal parts. While candidates
 * are weighed, translating has its least room. */
static struct strategy plain(const struct search *search, int64_t sequences, int64_t chunk_rows) {
    const struct plan_request *request = search->request;
    sequences = request->forced_sequences ? sequences : even_part(request->sequences, sequences);
    return (struct strategy){{sequences, even_part(sequences * request->context, chunk_rows), 1},
                             {request->recompute == RECOMPUTE_ALL ? INT32_MAX : 0},
                             .hypotheses = 1};
}

static bool may_recompute(const struct search *search) {
    return search->request->purpose == PLAN_TRAIN && search->request->recompute != RECOMPUTE_NONE;
}

static bool may_offload(const struct search *search) {
    return !search->request->forbids_offload && (search->device->spill_folder || device_is_gpu(search->device));
}

static int64_t small_bytes(const struct search *search) {
    return search->device->budget_bytes / 3;
}

/* All that can go does, as far as it can. */
static struct strategy offloaded(const struct search *search, struct strategy strategy) {
    strategy.offloads = true;
    strategy.kept_bytes[TIER_HOST] = search->device->spill_folder ? 0 : INT64_MAX / 4;
    return strategy;
}

/* One choice that is a number, with a candidate at which it fits and one at which it does not. */
struct bracket {
    struct strategy (*set)(const struct search *search, struct strategy strategy, int64_t number);
    struct verdict good;
    int64_t good_at;
    struct verdict bad;
    int64_t bad_at;
};

/* The method of false position, with the Illinois rule against creeping. */
static struct verdict close_in(struct search *search, struct bracket b) {
    for (int step = 0; step < MOST_REFINEMENTS && may_beat_best(search, b.bad); step++) {
        double good = (double)b.good.spare[TIER_DEVICE];
        double bad = (double)b.bad.spare[TIER_DEVICE];
        int64_t at = b.good_at + (int64_t)((bad < 0 ? good / (good - bad) : 0.5) * (double)(b.bad_at - b.good_at));
        if (at == b.good_at) {
            break;
        }
        struct verdict verdict = weigh(search, b.set(search, b.good.strategy, at));
        b.bad.spare[TIER_DEVICE] /= 2;
        *(verdict.fits ? &b.good : &b.bad) = verdict;
        *(verdict.fits ? &b.good_at : &b.bad_at) = at;
    }
    return b.good;
}

static struct strategy with_stages(const struct search *search, struct strategy strategy, int64_t stages) {
    (void)search;
    strategy.recomputation.stages = (int)stages;
    return strategy;
}

/* From a candidate that may not fit, to the one with the least recomputation that does, if any. */
static struct verdict recompute_least(struct search *search, struct verdict start) {
    struct verdict all = start;
    bool is_forced = start.strategy.recomputation.stages > 0;
    for (int by_block = is_forced; by_block < 2 && !all.fits && may_recompute(search) && may_beat_best(search, all);
         by_block++) {
        if (by_block && -all.spare[TIER_DEVICE] > all.activation_bytes) {
            break;
        }
        all.strategy.recomputation = (struct recomputation){start.stages, by_block};
        all = weigh(search, all.strategy);
        if (all.fits && !is_forced) {
            return close_in(search, (struct bracket){with_stages, all, start.stages, start, 0});
        }
    }
    return all;
}

/* What is kept adds no more than its own size. */
static struct verdict keep_most(struct search *search, struct verdict verdict) {
    for (enum tier tier = 0; tier < TIER_DISK; tier++) {
        verdict.strategy.kept_bytes[tier] += verdict.spare[tier];
    }
    return verdict.fits ? weigh(search, verdict.strategy) : verdict;
}

/* It adds less if it was the one whose copy made the peak, as an embedding's does in the update. */
static void keep_more(struct search *search, struct strategy start) {
    for (enum overlap overlap = start.overlap; overlap <= max64(start.overlap, OVERLAP_BUT_UPDATE); overlap++) {
        int64_t low = start.kept_bytes[TIER_DEVICE];
        int64_t high = search->device->budget_bytes - search->device->own.reserve_bytes;
        for (int step = 0; step < MOST_REFINEMENTS; step++) {
            struct strategy strategy = start;
            strategy.overlap = overlap;
            strategy.kept_bytes[TIER_DEVICE] = low + (high - low) / 2;
            struct verdict verdict = weigh(search, strategy);
            *(verdict.fits ? &low : &high) = strategy.kept_bytes[TIER_DEVICE];
            if (!verdict.fits && !may_beat_best(search, verdict)) {
                return;
            }
        }
    }
}

/* A smaller micro-batch, or recomputation, may leave room to keep nearly all. */
static void refine_offload(struct search *search, struct plan_split smallest) {
    const struct strategy start = search->best.strategy;
    for (int variant = 0; start.offloads && variant < 2 + may_recompute(search); variant++) {
        struct strategy strategy = start;
        strategy.split = variant > 0 ? smallest : start.split;
        strategy.recomputation.stages = variant == 2 ? INT32_MAX : start.recomputation.stages;
        if (variant == 0 || start.split.group == 1) {
            keep_more(search, strategy);
        }
    }
    if (start.offloads) {
        keep_most(search, search->best);
    }
}

/* Everything is recomputed, so that a group keeps only the inputs of its stages. */
static void try_groups(struct search *search, struct strategy strategy) {
    int64_t count = divide_up(search->request->sequences, strategy.split.micro_batch_sequences);
    struct verdict last = {0};
    strategy.recomputation.stages = INT32_MAX;
    for (int64_t most = MOST_GROUP; most > 0 && !search->has_failed; most = strategy.split.group / 2) {
        strategy.split.group = even_part(count, most);
        struct verdict verdict = keep_most(search, weigh(search, strategy));
        if (last.fits && !beats(&verdict, &last, CLEARLY_FASTER)) {
            return;
        }
        last = verdict;
    }
}

static void try_split(struct search *search, struct verdict start, bool may_group) {
    struct verdict recomputed = recompute_least(search, start);
    if (start.fits || !may_offload(search) || !may_beat_best(search, start)) {
        return;
    }
    struct verdict bare = weigh(search, offloaded(search, start.strategy));
    keep_most(search, recompute_least(search, bare));
    if (may_recompute(search) && bare.trained_bytes < search->device->budget_bytes && !recomputed.fits) {
        struct strategy without_optimizer = bare.strategy;
        without_optimizer.kept_bytes[TIER_DEVICE] = bare.trained_bytes;
        without_optimizer.kept_bytes[TIER_HOST] += max64(bare.spare[TIER_HOST], 0);
        recompute_least(search, weigh(search, without_optimizer));
    }
    if (may_group && may_recompute(search) && may_beat_best(search, recomputed)) {
        try_groups(search, bare.strategy);
    }
}

/* The loss's chunk is cut only if its logits would take much of the memory, and at first not far. */
static int64_t modest_chunk_rows(const struct search *search) {
    const struct device *device = search->device;
    int64_t rows = device->best_loss_chunk_rows;
    while (4 * rows > device->best_loss_chunk_rows &&
           8 * rows * search->request->model->vocabulary * FLOAT_BYTES > device->budget_bytes) {
        rows /= 2;
    }
    return rows;
}

/* Starts from the smallest micro-batch that is efficient, and goes on in each direction for as long as that pays. */
static void try_micro_batches(struct search *search, int64_t chunk_rows, double ample_seconds) {
    int64_t fewest = fewest_sequences(search);
    int64_t most = most_sequences(search);
    int64_t first = fewest;
    while (2 * first <= most &&
           weigh(search, plain(search, first, chunk_rows)).seconds > WORTH_KEEPING * ample_seconds) {
        first *= 2;
    }
    for (int is_down = 0; is_down < 2; is_down++) {
        bool pays = true;
        for (int64_t n = is_down ? first / 2 : first; pays && n >= fewest && n <= most; n = is_down ? n / 2 : 2 * n) {
            struct verdict before = search->best;
            struct strategy strategy = plain(search, n, chunk_rows);
            strategy.small_bytes = small_bytes(search);
            try_split(search, weigh(search, strategy), true);
            pays = beats(&search->best, &before, CLEARLY_FASTER) || (is_down && !search->best.fits);
        }
    }
}

/* Nothing is recomputed or offloaded: the micro-batch is traded against the loss's chunk. */
static void try_plain(struct search *search) {
    int64_t fewest = fewest_sequences(search);
    if (!weigh(search, plain(search, fewest, LEAST_LOSS_CHUNK_ROWS)).fits) {
        return;
    }
    search->best = (struct verdict){0}; /* among equals, the largest chunk is to win */
    for (int64_t rows = search->device->best_loss_chunk_rows; rows >= LEAST_LOSS_CHUNK_ROWS; rows /= 2) {
        struct verdict largest = {0};
        struct verdict before = search->best;
        for (int64_t low = fewest, high = most_sequences(search); low <= high;) {
            int64_t middle = (low + high + 1) / 2;
            struct verdict verdict = weigh(search, plain(search, middle, rows));
            largest = verdict.fits ? verdict : largest;
            low = verdict.fits ? middle + 1 : low;
            high = verdict.fits ? high : middle - 1;
        }
        search->best = beats(&largest, &before, CLEARLY_FASTER) ? largest : before;
        if (before.fits && !beats(&largest, &before, CLEARLY_FASTER)) {
            return;
        }
    }
}

static void try_all(struct search *search, double ample_seconds) {
    try_plain(search);
    if (search->best.fits && search->best.seconds <= AS_GOOD_AS_AMPLE * ample_seconds) {
        return;
    }
    try_micro_batches(search, modest_chunk_rows(search), ample_seconds);
    /* The last resorts. */
    for (enum overlap overlap = 0; overlap <= (may_offload(search) ? OVERLAP_NONE : 0) && !search->best.fits;
         overlap++) {
        struct strategy strategy = plain(search, fewest_sequences(search), LEAST_LOSS_CHUNK_ROWS);
        strategy.overlap = overlap;
        try_split(search, weigh(search, strategy), true);
    }
    if (search->best.fits) {
        refine_offload(search,
                       plain(search, fewest_sequences(search), search->best.strategy.split.loss_chunk_rows).split);
    }
}

static bool has_earlier_split(const struct search *search) {
    int64_t earlier = search->request->earlier.micro_batch_sequences;
    return earlier > 0 && (!search->request->forced_sequences || earlier == most_sequences(search));
}

static void choose(struct search *search, double ample_seconds) {
    struct verdict earlier = search->best = (struct verdict){0};
    if (has_earlier_split(search)) {
        struct strategy strategy = plain(search, 1, 1);
        strategy.split = search->request->earlier;
        strategy.small_bytes = small_bytes(search);
        for (; strategy.overlap <= OVERLAP_NONE && !search->best.fits; strategy.overlap++) {
            struct verdict start = weigh(search, strategy);
            if (start.fits && strategy.split.group <= 1) {
                return;
            }
            try_split(search, start, false);
            strategy.small_bytes = 0;
        }
        refine_offload(search, strategy.split);
        earlier = search->best;
        search->best = (struct verdict){0};
    }
    try_all(search, ample_seconds);
    search->best = earlier.fits && !beats(&search->best, &earlier, 1 / WORTH_KEEPING) ? earlier : search->best;
}

static bool place(struct search *search, struct strategy strategy) {
    struct plan *plan = search->plan;
    search->has_failed = search->has_failed || !compiler_sketch(&search->compiler, strategy, plan, search->error) ||
                         !compiler_finish(&search->compiler, plan, search->error);
    return !search->has_failed && spare_in(search->device, plan, TIER_DEVICE) >= 0 &&
           spare_in(search->device, plan, TIER_HOST) >= 0 && !plan->placement.is_oversized;
}

/* Translating gets the largest room that adds nothing to what is lacking. */
static struct strategy with_room(struct search *search, struct strategy strategy) {
    for (int64_t most = 256; search->request->beam > 0 && most > search->request->beam; most /= 4) {
        struct strategy roomy = strategy;
        roomy.hypotheses = most;
        if (weigh(search, roomy).fits) {
            return roomy;
        }
        most = min64(most, search->plan->room.hypotheses);
    }
    return strategy;
}

/* Gaps make a placement larger than its sketch. Less is then kept, or else the search is made again with a margin. */
static bool place_best(struct search *search, double ample_seconds) {
    bool searches = true;
    struct strategy strategy = {0};
    for (int attempt = 0; attempt < MOST_PLACEMENTS; attempt++) {
        if (searches) {
            choose(search, ample_seconds);
            if (!search->best.fits) {
                return false;
            }
            strategy = with_room(search, search->best.strategy);
        }
        if (place(search, strategy)) {
            return true;
        }
        const int64_t lacking[] = {-spare_in(search->device, search->plan, TIER_DEVICE),
                                   -spare_in(search->device, search->plan, TIER_HOST)};
        struct verdict sketch = weigh(search, strategy);
        searches = !strategy.offloads;
        for (enum tier tier = 0; tier < TIER_DISK; tier++) {
            if (lacking[tier] > 0) {
                search->margins[tier] += sketch.spare[tier] + lacking[tier]; /* now the gaps' size */
                searches |= lacking[tier] > strategy.kept_bytes[tier];
                strategy.kept_bytes[tier] -= min64(lacking[tier] << attempt, strategy.kept_bytes[tier]);
            }
        }
    }
    return false;
}

/* The one that takes the least of the device. It does not depend on the budget, so the budget that it names is enough.
 */
static void place_least(struct search *search) {
    const struct strategy start = plain(search, fewest_sequences(search), LEAST_LOSS_CHUNK_ROWS);
    struct verdict least = {start, .spare = {INT64_MIN}};
    for (int offloads = 0; offloads <= may_offload(search); offloads++) {
        for (int level = 0; level < (may_recompute(search) ? 3 : 1); level++) {
            struct strategy strategy = offloads ? offloaded(search, start) : start;
            strategy.overlap = OVERLAP_NONE;
            strategy.recomputation = level ? (struct recomputation){INT32_MAX, level == 2} : start.recomputation;
            struct verdict verdict = weigh(search, strategy);
            least = verdict.spare[TIER_DEVICE] > least.spare[TIER_DEVICE] ? verdict : least;
        }
    }
    place(search, least.strategy);
}

static void search_plan(struct search *search) {
    struct strategy ample = plain(search, most_sequences(search), search->device->best_loss_chunk_rows);
    ample.hypotheses = 0;
    if (has_earlier_split(search) && search->request->earlier.group <= 1) {
        ample.split = search->request->earlier;
    }
    struct verdict verdict = weigh(search, ample);
    bool is_resumed_group = has_earlier_split(search) && search->request->earlier.group > 1;
    if (verdict.fits && !is_resumed_group && place(search, ample)) {
        return;
    }
    if (!place_best(search, verdict.seconds)) {
        place_least(search);
    }
    search->plan->slowdown = search->has_failed ? 1 : seconds_of(search, search->plan) / verdict.seconds;
}

bool plan_search(struct plan *plan, const struct plan_request *request, const struct device *device,
                 snug_error *error) {
    struct search search = {{request, device}, request, device, .plan = plan, .error = error};
    *plan = (struct plan){0};
    search_plan(&search);
    compiler_free(&search.compiler);
    if (!search.has_failed && getenv("SNUG_CHECK_MEMORY")) {
        plan_separate_values(plan);
    }
    return !search.has_failed;
}
