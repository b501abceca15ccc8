/* Where to cut a pipeline. A cut follows the devices' speeds as far as their memory lets it, and what fits is found by
 * sketching the real part. */
#include "plan/teaming.h"

#include "base/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ATTEMPTS = 3 };

/* What a part may do in order to fit. */
enum thrift { THRIFT_NONE, THRIFT_RECOMPUTE, THRIFT_UTMOST, THRIFT_COUNT };

struct cutting {
    struct teaming *teaming;
    uint64_t seats;
    int count;
    int stages;
    double *before;          /* [count, stages + 2]: each device's time for the stages before one */
    struct team_plan *probe; /* whose cut is changed for each sketch */
    struct compiler compiler;
    struct plan sketch;
    int64_t sequences;
    enum thrift thrift;
    int64_t margins[MOST_PARTS]; /* for the gaps that placing has been seen to leave */
    int firsts[MOST_PARTS + 1];  /* the cut, and the end */
    bool is_cramped;             /* memory has moved it */
};

static const double *times_of(const struct cutting *c, int part) {
    return c->before + (int64_t)part * (c->stages + 2);
}

static struct team_plan *create(struct cutting *c, bool may_offload) {
    struct team_plan *team = team_create(c->teaming, c->seats, true);
    for (int i = 0; team && i < c->count; i++) {
        team->members[i].request.forced_sequences = c->sequences;
        team->members[i].request.forbids_offload |= !may_offload;
        team->division.first_stages[i] = c->firsts[i];
        team->division.scorer = i;
        team->division.most_in_flight = (int)min64(divide_up(c->teaming->request->sequences, c->sequences), c->count);
    }
    return team;
}

static bool sketch_fits(struct cutting *c, int part, struct recomputation recomputation, int64_t chunk_rows) {
    struct teaming *teaming = c->teaming;
    enum recompute_rule rule = teaming->request->recompute;
    recomputation.stages = rule == RECOMPUTE_AUTO ? recomputation.stages : rule == RECOMPUTE_ALL ? INT32_MAX : 0;
    struct strategy strategy = {{c->sequences, even_part(c->sequences * teaming->request->context, chunk_rows), 1},
                                recomputation,
                                .hypotheses = 1};
    teaming->has_failed = teaming->has_failed || !compiler_sketch(&c->compiler, strategy, &c->sketch, teaming->error);
    return !teaming->has_failed && c->sketch.fits &&
           c->sketch.peak_bytes + c->margins[part] <= c->compiler.device->budget_bytes;
}

/* Whether a part can have the stages from `first` to before `end`. The other parts make way. */
static bool holds(struct cutting *c, int part, int first, int end) {
    struct member_plan *member = &c->probe->members[part];
    int64_t modest_rows = member->device.best_loss_chunk_rows / 4;
    for (int i = 1; i < c->count; i++) {
        c->probe->division.first_stages[i] = i == part       ? first
                                             : i == part + 1 ? end
                                             : i < part      ? (int)min64(c->firsts[i], first - (part - i))
                                                             : (int)max64(c->firsts[i], end + (i - part - 1));
    }
    if (c->compiler.request != &member->request) {
        compiler_free(&c->compiler);
        c->compiler = (struct compiler){&member->request, &member->device};
    }
    if (c->thrift != THRIFT_UTMOST) {
        return sketch_fits(c, part, (struct recomputation){c->thrift == THRIFT_NONE ? 0 : INT32_MAX}, modest_rows);
    }
    return sketch_fits(c, part, (struct recomputation){INT32_MAX, true}, LEAST_LOSS_CHUNK_ROWS) ||
           sketch_fits(c, part, (struct recomputation){INT32_MAX}, LEAST_LOSS_CHUNK_ROWS) ||
           sketch_fits(c, part, (struct recomputation){0}, LEAST_LOSS_CHUNK_ROWS);
}

/* The end with which a part takes as long as the later ones would together with the rest. */
static int balanced_end(const struct cutting *c, int part, int first) {
    int last_end = c->stages + 1 - (c->count - part - 1);
    int best = last_end;
    double least = INFINITY;
    for (int end = first + 1; part + 1 < c->count && end <= last_end; end++) {
        double later_speed = 0;
        for (int later = part + 1; later < c->count; later++) {
            later_speed += 1 / (times_of(c, later)[c->stages + 1] - times_of(c, later)[end]);
        }
        double seconds = fmax(times_of(c, part)[end] - times_of(c, part)[first], 1 / later_speed);
        best = seconds < least ? end : best;
        least = fmin(least, seconds);
    }
    return best;
}

static void balance(struct cutting *c) {
    c->firsts[0] = 1;
    for (int part = 0; part < c->count; part++) {
        c->firsts[part + 1] = balanced_end(c, part, c->firsts[part]);
    }
}

/* From the back: the earliest stage at which each part can begin, with the later ones as full as they can be. */
static bool find_earliest(struct cutting *c, int *earliest) {
    earliest[c->count] = c->stages + 1;
    for (int part = c->count - 1; part >= 0; part--) {
        int end = earliest[part + 1];
        int low = part + 1;
        int high = part == 0 ? 1 : end - 1;
        if (!holds(c, part, high, end)) {
            return false;
        }
        while (low < high) {
            int middle = (low + high) / 2;
            bool fits = holds(c, part, middle, end);
            low = fits ? low : middle + 1;
            high = fits ? middle : high;
        }
        earliest[part] = high;
    }
    return true;
}

static bool cut(struct cutting *c) {
    int earliest[MOST_PARTS + 1] = {0};
    balance(c);
    c->is_cramped = false;
    for (int part = 0; part < c->count && !c->is_cramped; part++) {
        c->is_cramped = !holds(c, part, c->firsts[part], c->firsts[part + 1]);
    }
    if (!c->is_cramped || !find_earliest(c, earliest)) {
        return !c->is_cramped;
    }
    for (int part = 0; part + 1 < c->count; part++) {
        int first = c->firsts[part];
        int low = (int)max64(earliest[part + 1], first + 1);
        int high = (int)max64(balanced_end(c, part, first), low);
        while (low < high) {
            int middle = (low + high + 1) / 2;
            bool fits = holds(c, part, first, middle);
            low = fits ? middle : low;
            high = fits ? high : middle - 1;
        }
        c->firsts[part + 1] = low;
    }
    return true;
}

/* Returns its time. */
static double try_cut(struct cutting *c) {
    double seconds = INFINITY;
    memset(c->margins, 0, sizeof c->margins);
    for (int attempt = 0; attempt < MOST_ATTEMPTS && isinf(seconds) && cut(c); attempt++) {
        int64_t lacking[MOST_PARTS] = {0};
        seconds = team_weigh(c->teaming, create(c, false), lacking);
        for (int part = 0; part < c->count; part++) {
            if (lacking[part] > 0 && holds(c, part, c->firsts[part], c->firsts[part + 1])) {
                c->margins[part] = c->compiler.device->budget_bytes - c->sketch.peak_bytes + 1;
            }
        }
    }
    return seconds;
}

static double try_micro_batch(struct cutting *c) {
    double best = INFINITY;
    compiler_free(&c->compiler);
    c->compiler.request = NULL;
    memory_free(c->probe);
    balance(c);
    c->probe = create(c, false);
    c->is_cramped = true;
    for (c->thrift = 0; c->probe && c->thrift < THRIFT_COUNT && c->is_cramped; c->thrift++) {
        best = fmin(best, try_cut(c));
    }
    return best;
}

/* For what does not fit whole: each device gets weights in proportion to its memory, and offloads the rest. */
static void try_offloading(struct cutting *c) {
    const struct program *program = &c->teaming->whole.built;
    memset(c->before, 0, (size_t)c->count * (size_t)(c->stages + 2) * sizeof *c->before);
    for (int part = 0; part < c->count; part++) {
        double *before = c->before + (int64_t)part * (c->stages + 2);
        double usable = (double)device_usable_bytes(&c->probe->members[part].device);
        for (const struct op *op = program->ops; op->stage > 0; op++) {
            for (const struct view *view = op->operands; view < op->operands + OPERAND_SCRATCH; view++) {
                const struct value *value = &program->values[view->value];
                before[op->stage + 1] += value->role == ROLE_WEIGHT ? (double)value_bytes(value) / usable : 0;
            }
        }
        for (int stage = 1; stage <= c->stages; stage++) {
            before[stage + 1] += before[stage];
        }
    }
    balance(c);
    team_weigh(c->teaming, create(c, true), NULL);
}

void try_pipelines(struct teaming *teaming, uint64_t seats) {
    const struct plan_request *request = teaming->request;
    struct cutting c = {teaming, seats, __builtin_popcountll(seats), program_stage_count(&teaming->whole.built)};
    if (teaming->has_failed || c.stages < c.count) {
        return;
    }
    c.before = memory_allocate((int64_t)c.count * (c.stages + 2), sizeof *c.before, teaming->error);
    teaming->has_failed = !c.before;
    for (int part = 0; c.before && part < c.count; part++, seats &= seats - 1) {
        teaming_seconds(teaming, &teaming->fleet->seats[__builtin_ctzll(seats)].device,
                        c.before + (int64_t)part * (c.stages + 2));
    }
    /* Small micro-batches leave the least idle time, and large ones the least overhead. */
    int64_t most = teaming->whole.built_for.split.micro_batch_sequences;
    int64_t fewest = request->forced_sequences ? most : 1;
    double best = INFINITY;
    for (c.sequences = fewest; c.before && c.sequences <= most; c.sequences *= 2) {
        double seconds = try_micro_batch(&c);
        if (!(seconds < best)) {
            break;
        }
        best = seconds;
    }
    if (c.before && c.probe && isinf(best)) {
        c.sequences = fewest;
        try_offloading(&c);
    }
    compiler_free(&c.compiler);
    plan_free(&c.sketch);
    memory_free(c.probe);
    memory_free(c.before);
}
