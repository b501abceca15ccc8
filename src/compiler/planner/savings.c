/* Finds how much gradient checkpointing and offloading a plan needs in order to fit. Memory is nearly linear in both,
 * so a few candidates are enough. */
#include "compiler/planner/search.h"

enum { MAX_REFINEMENTS = 4 };

/* Finds about the least recomputation that fits, between a candidate `good` that fits and a candidate `bad` that
 * recomputes less and does not. Uses the method of false position, with the Illinois rule for faster convergence. */
static struct candidate interpolate_recomputation(struct search *search, struct candidate good, struct candidate bad) {
    for (int step = 0; step < MAX_REFINEMENTS && may_beat_best(search, bad); step++) {
        struct strategy strategy = good.strategy;
        double spare = (double)good.spare[TIER_DEVICE];
        double share = bad.spare[TIER_DEVICE] < 0 ? spare / (spare - (double)bad.spare[TIER_DEVICE]) : 0.5;
        int fewer = (int)(share * (strategy.recomputation.sections - bad.strategy.recomputation.sections));
        if (fewer == 0) {
            break;
        }
        strategy.recomputation.sections -= fewer;
        struct candidate candidate = evaluate(search, strategy);
        bad.spare[TIER_DEVICE] /= 2;
        *(candidate.fits ? &good : &bad) = candidate;
    }
    return good;
}

/* Returns the candidate that adds just enough recomputation to `start` to fit, trying selective recomputation, then
 * sublayers, and then whole blocks. If none fits, returns the last that was tried. */
static struct candidate recompute_to_fit(struct search *search, struct candidate start) {
    bool is_forced = start.strategy.recomputation.sections > 0;
    if (!start.fits && !is_forced && may_recompute(search) && may_beat_best(search, start)) {
        start.strategy.recomputation.is_selective = true;
        start = evaluate(search, start.strategy);
    }
    struct candidate all = start;
    for (enum recompute_level level = is_forced ? BY_BLOCK : BY_SUBLAYER;
         level <= last_level(&start.strategy) && !all.fits && may_recompute(search) && may_beat_best(search, all);
         level++) {
        if (level > BY_SUBLAYER && -all.spare[TIER_DEVICE] > all.activation_bytes) {
            break;
        }
        all.strategy.recomputation = recomputation_at(level, start.sections);
        all = evaluate(search, all.strategy);
        if (all.fits && !is_forced && level < BY_NESTED_BLOCKS) {
            return interpolate_recomputation(search, all, start);
        }
    }
    return all;
}

/* Uses a candidate's spare device and host memory to offload less. The result still fits, since keeping a value adds no
 * more than its own size to the peak. */
static struct candidate use_spare_memory(struct search *search, struct candidate candidate) {
    for (enum tier tier = 0; tier < TIER_DISK; tier++) {
        candidate.strategy.resident_bytes[tier] += candidate.spare[tier];
    }
    return candidate.fits ? evaluate(search, candidate.strategy) : candidate;
}

/* Bisects for the most that can stay on the device. That may be more than the spare memory: keeping a value adds less
 * than its size if the peak already included a temporary copy of it, as it does of an embedding in the optimizer
 * step. */
static void bisect_resident_bytes(struct search *search, struct strategy start) {
    for (enum overlap overlap = start.overlap; overlap <= max64(start.overlap, OVERLAP_EXCEPT_UPDATE); overlap++) {
        int64_t low = start.resident_bytes[TIER_DEVICE];
        int64_t high = search->device->budget_bytes - search->device->own.reserve_bytes;
        for (int step = 0; step < MAX_REFINEMENTS; step++) {
            struct strategy strategy = start;
            strategy.overlap = overlap;
            strategy.resident_bytes[TIER_DEVICE] = low + (high - low) / 2;
            struct candidate candidate = evaluate(search, strategy);
            *(candidate.fits ? &low : &high) = strategy.resident_bytes[TIER_DEVICE];
            if (!candidate.fits && !may_beat_best(search, candidate)) {
                return;
            }
        }
    }
}

/* Tries three variants: the best candidate, that candidate with the `smallest` sizes, and the latter with full
 * recomputation. */
void refine_offload(struct search *search, struct plan_sizes smallest) {
    const struct strategy start = search->best.strategy;
    for (int variant = 0; start.offloads && variant < 2 + may_recompute(search); variant++) {
        struct strategy strategy = start;
        strategy.sizes = variant > 0 ? smallest : start.sizes;
        strategy.recomputation.sections = variant == 2 ? ALL_SECTIONS : start.recomputation.sections;
        if (variant == 0 || start.sizes.group == 1) {
            bisect_resident_bytes(search, strategy);
        }
    }
    if (start.offloads) {
        use_spare_memory(search, search->best);
    }
}

/* Tries groups of micro-batches, from the largest down, so that each offloaded weight is fetched once for a group.
 * Everything is recomputed, so that a group keeps only the inputs of each sublayer. */
static void try_groups(struct search *search, struct strategy strategy) {
    int64_t count = divide_up(search->request->sequences, strategy.sizes.micro_batch_sequences);
    struct candidate last = {0};
    strategy.recomputation.sections = ALL_SECTIONS;
    for (int64_t limit = MAX_GROUP; limit > 0 && !search->has_failed; limit = strategy.sizes.group / 2) {
        strategy.sizes.group = even_chunk(count, limit);
        struct candidate candidate = use_spare_memory(search, evaluate(search, strategy));
        if (last.fits && !beats(&candidate, &last, CLEARLY_FASTER)) {
            return;
        }
        last = candidate;
    }
}

void try_savings(struct search *search, struct candidate start, bool may_group) {
    struct candidate recomputed = recompute_to_fit(search, start);
    if (start.fits || !may_offload(search) || !may_beat_best(search, start)) {
        return;
    }
    struct candidate all_offloaded = evaluate(search, offloaded(search, start.strategy));
    struct candidate spread = use_spare_memory(search, recompute_to_fit(search, all_offloaded));
    /* Checkpoints of whole blocks are half as large, so host memory may hold them where those of sublayers reach the
     * disk. */
    if (spread.fits && spread.uses_disk && device_is_gpu(search->device) &&
        spread.strategy.recomputation.sections > 0 && !spread.strategy.recomputation.by_block) {
        struct strategy by_block = all_offloaded.strategy;
        by_block.recomputation = recomputation_at(BY_BLOCK, all_offloaded.sections);
        use_spare_memory(search, evaluate(search, by_block));
    }
    if (may_recompute(search) && all_offloaded.trained_bytes < search->device->budget_bytes && !recomputed.fits) {
        struct strategy without_optimizer = all_offloaded.strategy;
        without_optimizer.resident_bytes[TIER_DEVICE] = all_offloaded.trained_bytes;
        without_optimizer.resident_bytes[TIER_HOST] += max64(all_offloaded.spare[TIER_HOST], 0);
        struct candidate whole = evaluate(search, without_optimizer);
        /* If offloading only the optimizer state nearly fits, offload a few gradients as well. */
        if (!recompute_to_fit(search, whole).fits && may_beat_best(search, whole) &&
            -4 * whole.spare[TIER_DEVICE] < all_offloaded.trained_bytes) {
            without_optimizer.resident_bytes[TIER_DEVICE] += min64(2 * whole.spare[TIER_DEVICE], 0);
            use_spare_memory(search, evaluate(search, without_optimizer));
        }
    }
    may_group &= !partition_is_stage(search->request->partition); /* a pipeline schedules its micro-batches itself */
    if (may_group && may_recompute(search) &&
        (recomputed.strategy.recomputation.is_nested || may_beat_best(search, recomputed))) {
        try_groups(search, all_offloaded.strategy);
    }
}
