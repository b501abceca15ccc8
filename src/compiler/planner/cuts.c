/* Finds out whether a plan gains from cutting large matrices into slices of rows, or long sequences into chunks of
 * tokens. Both cost time, so they are tried only where memory is short, and from the coarsest to the finest. */
#include "compiler/planner/search.h"

enum {
    MIN_SLICE_NUMBERS = 1 << 20,
    MIN_CHUNK_ROWS = 128,
    /* With overlap, the optimizer step has three slices in flight, each with a weight, a gradient and two moments.
     * Those may take a quarter of the budget. */
    BUDGET_PER_SLICE_NUMBER = 4 * 3 * 4 * (int)FLOAT_BYTES,
    REFINEMENT = 4, /* the factor from one size of a cut to the next */
};

/* A plan is short of memory if it waits for transfers for this share of its time, or is this many times as slow as with
 * unlimited memory, which is more than gradient checkpointing costs. */
static const double NOTABLE_WAITING = 0.08;
static const double NOTABLE_SLOWDOWN = 1.5;

static int64_t numbers_of(const struct program *program, int value) {
    return program->values[value].rows * program->values[value].columns;
}

/* The size of the largest matrix that slices can make smaller: the head, or a trained weight. */
static int64_t largest_numbers(const struct search *search) {
    const struct program *program = &search->compiler.built;
    int64_t largest = numbers_of(program, program->tables[TABLE_OUTPUT].weight.value);
    for (int i = 0; i < program->parameter_count; i++) {
        largest = max64(largest, numbers_of(program, program->parameters[i].gradient));
    }
    return largest;
}

/* Returns the cuts with these sizes, or the finest if those are coarser, and without any that would not halve what it
 * cuts. */
static struct cuts useful_cuts(const struct search *search, int64_t slice_numbers, int64_t chunk_rows) {
    slice_numbers = max64(slice_numbers, MIN_SLICE_NUMBERS);
    chunk_rows = max64(chunk_rows, MIN_CHUNK_ROWS);
    return (struct cuts){!search->has_failed && 2 * slice_numbers <= largest_numbers(search) ? slice_numbers : 0,
                         2 * chunk_rows <= search->request->context ? chunk_rows : 0};
}

struct cuts finest_cuts(const struct search *search) {
    return useful_cuts(search, 0, 0);
}

int64_t logit_columns(const struct search *search) {
    const struct program *program = &search->compiler.built;
    int64_t vocabulary = search->request->model.vocabulary;
    int64_t width = search->has_failed ? 1 : program->tables[TABLE_INPUT].weight.columns;
    return search->cuts.slice_numbers ? min64(vocabulary, search->cuts.slice_numbers / width) : vocabulary;
}

static bool is_short_of_memory(const struct search *search, double unlimited_seconds) {
    const struct candidate *best = &search->best;
    return !search->has_failed && (!best->fits || best->waiting_seconds > NOTABLE_WAITING * best->seconds ||
                                   best->seconds > NOTABLE_SLOWDOWN * unlimited_seconds);
}

/* Searches afresh with `cuts`, and keeps the result if it is clearly the best so far. */
static void try_with(struct search *search, struct cuts cuts, double unlimited_seconds) {
    const struct candidate before = search->best;
    search->best = (struct candidate){0};
    search->cuts = cuts;
    try_sizes(search, unlimited_seconds);
    search->best = beats(&search->best, &before, CLEARLY_FASTER) ? search->best : before;
    search->cuts = (struct cuts){0};
}

/* Tries slices, and then chunks: on top of the slices if those have helped, and otherwise alone and, if they help,
 * with slices again. Chunks save only activations, so they are not tried where those are small. */
static void try_combinations(struct search *search, struct cuts cuts, double unlimited_seconds) {
    const struct candidate *best = &search->best;
    if (cuts.slice_numbers && is_short_of_memory(search, unlimited_seconds)) {
        try_with(search, (struct cuts){cuts.slice_numbers}, unlimited_seconds);
    }
    if (!cuts.sequence_chunk_rows || !is_short_of_memory(search, unlimited_seconds) ||
        (best->fits && 4 * best->activation_bytes < search->device->budget_bytes)) {
        return;
    }
    bool slices_help = best->fits && best->strategy.sizes.slice_numbers;
    if (!slices_help) {
        try_with(search, (struct cuts){0, cuts.sequence_chunk_rows}, unlimited_seconds);
    }
    if (slices_help || (cuts.slice_numbers && (!best->fits || best->strategy.sizes.sequence_chunk_rows) &&
                        is_short_of_memory(search, unlimited_seconds))) {
        try_with(search, cuts, unlimited_seconds);
    }
}

void try_cuts(struct search *search, double unlimited_seconds) {
    const struct device *device = search->device;
    int64_t numbers = power_of_two_above(device->budget_bytes / BUDGET_PER_SLICE_NUMBER / 2);
    int64_t rows = power_of_two_above(min64(device->best_micro_batch_tokens / 4, search->request->context / 2) / 2);
    try_combinations(search, useful_cuts(search, numbers, rows), unlimited_seconds);
    while (!search->best.fits && (numbers > MIN_SLICE_NUMBERS || rows > MIN_CHUNK_ROWS)) {
        numbers /= REFINEMENT;
        rows /= REFINEMENT;
        try_combinations(search, useful_cuts(search, numbers, rows), unlimited_seconds);
    }
}
