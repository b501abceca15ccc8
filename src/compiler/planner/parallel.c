/* Chooses among data parallelism, a pipeline and one device alone. Each worker's plan is found by a plan_search of its
 * own. */
#include "compiler/planner/parallel_search.h"

#include "base/memory.h"

#include <math.h>
#include <stdlib.h>

/* A slowdown up to this factor is not worth searching further. */
static const double NEGLIGIBLE_SLOWDOWN = 1.05;
/* A device that the user named is left out only if that speeds the run up by this factor, which is more than the cost
 * model's error. */
static const double WORTH_LEAVING_OUT = 1.1;
/* A candidate with fewer devices must also save this much time in each update. */
static const double MIN_SECONDS_GAINED = 0.005;
/* A pipeline is also tried without a device that has less than this share of the best one's memory or speed. */
static const double MUCH_WEAKER = 0.5;

int64_t device_usable_bytes(const struct device *device) {
    return max64(device->budget_bytes - (device_is_gpu(device) ? device->own.reserve_bytes : device->reserve_bytes), 1);
}

double whole_model_seconds(const struct parallel_search *search, const struct device *device, double *by_section) {
    const struct program *program = &search->whole.built;
    double total = 0;
    for (int i = 0; i < program->segments[SEGMENT_TRAIN].end_op; i++) {
        struct op op = program->ops[i];
        op.work = device->work(device, program, &op); /* the program was built for another device */
        double seconds = cost_op_seconds(&op, &device->rates);
        total += seconds;
        if (by_section) {
            by_section[abs(op.section)] += seconds;
        }
    }

    return total;
}

struct parallel_plan *parallel_create(struct parallel_search *search, uint64_t devices, bool is_pipeline) {
    int count = __builtin_popcountll(devices);
    size_t bytes = sizeof(struct parallel_plan) + (size_t)count * sizeof(struct worker_plan);
    struct parallel_plan *parallel = search->has_failed ? NULL : memory_allocate(1, bytes, search->error);
    search->has_failed = !parallel;
    uint64_t left = devices;
    for (int i = 0; parallel && i < count; i++, left &= left - 1) {
        struct worker_plan *worker = &parallel->workers[i];
        worker->cluster_device = &search->cluster->devices[__builtin_ctzll(left)];
        worker->device = device_with_host_share(search->cluster, devices, worker->cluster_device);
        /* The first worker on rank 0 counts the coordinator's memory in its plan. */
        bool has_coordinator = i == 0 && worker->cluster_device->rank == 0;
        worker->request = *search->request;
        worker->request.resumed_sizes = (struct plan_sizes){0};
        worker->request.partition = (struct partition){&parallel->partitioning, i};
        worker->request.host_bytes = 2 * REQUEST_STREAM_BYTES + (has_coordinator ? search->coordinator_bytes : 0);
        worker->request.host_bytes_per_sequence = 0;
        worker->request.preparation_bytes *= has_coordinator;
        parallel->partitioning.count = count;
        parallel->partitioning.is_pipeline = is_pipeline;
        parallel->partitioning.ownership[i] = (float)device_usable_bytes(&worker->device);
    }
    return parallel;
}

/* Plans a worker, keeps only the plan's strategy, memory totals and cost, and returns whether it fits. */
static bool search_worker(struct parallel_search *search, struct worker_plan *worker) {
    const struct device *device = &worker->device;
    struct plan *plan = &worker->plan;
    search->has_failed = search->has_failed || !plan_search(plan, &worker->request, device, search->error);
    if (!search->has_failed) {
        worker->cost = plan_update_cost(plan, &worker->request, device, &device->rates);
    }
    program_free(&plan->program);
    placement_free(&plan->placement);
    return plan->fits;
}

/* Plans all workers, and returns whether all fit. The stages of a pipeline run beam search together, so they are
 * planned again until all have capacity for the same number of hypotheses. */
static bool search_workers(struct parallel_search *search, struct parallel_plan *parallel) {
    const struct worker_plan *end = workers_end(parallel);
    bool fits = true;
    for (struct worker_plan *worker = parallel->workers; worker < end; worker++) {
        fits &= search_worker(search, worker);
    }
    for (bool agree = !parallel->partitioning.is_pipeline; fits && !agree;) {
        int64_t smallest = INT64_MAX;
        for (const struct worker_plan *worker = parallel->workers; worker < end; worker++) {
            smallest = min64(smallest, worker->plan.beam_capacity.hypotheses);
        }
        agree = true;
        for (struct worker_plan *worker = parallel->workers; worker < end; worker++) {
            if (worker->plan.beam_capacity.hypotheses > smallest) {
                worker->request.max_hypotheses = smallest;
                fits &= search_worker(search, worker);
                agree = false;
            }
        }
    }
    return fits;
}

/* Returns the set of devices that get a share of the work. */
static uint64_t working_devices(const struct parallel_plan *parallel, const struct cluster *cluster) {
    uint64_t devices = 0;
    for (const struct worker_plan *worker = parallel->workers; worker < workers_end(parallel); worker++) {
        devices |= worker->share > 0 ? partition_bit((int)(worker->cluster_device - cluster->devices)) : 0;
    }
    return devices;
}

static bool is_better(const struct parallel_search *search, const struct parallel_plan *parallel) {
    const struct parallel_plan *best = search->best;
    if (!best || !parallel->fits || !best->fits) {
        /* If nothing fits, a pipeline over all devices is kept for the message, since it needs the least memory. */
        return !best || parallel->fits ||
               (!best->fits && parallel->partitioning.is_pipeline &&
                parallel->partitioning.count == search->cluster->count);
    }
    bool has_fewer = parallel->partitioning.count < best->partitioning.count;
    bool idles_some = parallel->partitioning.count < __builtin_popcountll(working_devices(best, search->cluster));
    return (idles_some ? WORTH_LEAVING_OUT : 1) * parallel->seconds + (has_fewer ? MIN_SECONDS_GAINED : 0) <
           best->seconds;
}

double parallel_evaluate(struct parallel_search *search, struct parallel_plan *parallel, int64_t *shortfalls) {
    bool fits = parallel && search_workers(search, parallel);
    if (!parallel || search->has_failed) {
        memory_free(parallel);
        return INFINITY;
    }
    for (int i = 0; shortfalls && i < parallel->partitioning.count; i++) {
        shortfalls[i] = max64(parallel->workers[i].plan.peak_bytes - parallel->workers[i].device.budget_bytes, 0);
    }
    parallel->fits = parallel_fits_hosts(search, parallel) && fits;
    parallel_predict(parallel, search->request);
    double seconds = parallel->fits ? parallel->seconds : INFINITY;
    bool wins = is_better(search, parallel);
    memory_free(wins ? search->best : parallel);
    search->best = wins ? parallel : search->best;
    return seconds;
}

/* Sizes a worker's request for its share of an update. If the share fits in one micro-batch, the micro-batch gets up to
 * 50% spare capacity, since spilling into a small second one would be slow. */
static void set_share(struct worker_plan *worker, const struct plan_request *whole, double share) {
    struct plan_request *own = &worker->request;
    int64_t expected = (int64_t)ceil((double)whole->sequences * share - 1e-6);
    int64_t largest = min64(whole->sequences, worker->device.best_micro_batch_tokens / whole->context);
    own->sequences = max64(expected, min64(expected + expected / 2, largest));
    own->tokens = divide_up(whole->tokens * expected, whole->sequences);
    own->prompt_tokens = whole->prompt_tokens * expected / whole->sequences;
}

/* Evaluates data parallelism over `devices`. Each worker is planned for its predicted share of an update, and for at
 * least an equal share, since real speeds may differ. The optimizer state is divided in proportion to speed or, with
 * `by_memory`, to the memory that weights and gradients leave free. */
static double try_data_parallel(struct parallel_search *search, uint64_t devices, bool by_memory, int64_t *shortfalls) {
    const struct plan_request *request = search->request;
    struct parallel_plan *parallel = parallel_create(search, devices, false);
    double speeds[MAX_PARTITIONS] = {0};
    double sum = 0;
    int fastest = 0;
    for (int i = 0; parallel && i < parallel->partitioning.count; i++) {
        sum += speeds[i] = 1 / whole_model_seconds(search, &parallel->workers[i].device, NULL);
        fastest = speeds[i] > speeds[fastest] ? i : fastest;
    }
    for (int i = 0; parallel && i < parallel->partitioning.count; i++) {
        float *ownership = &parallel->partitioning.ownership[i];
        float held = (float)(2 * FLOAT_BYTES * program_parameter_total(&search->whole.built));
        *ownership = by_memory ? fmaxf(*ownership - held, 1) : (float)(speeds[i] / sum);
        parallel->partitioning.loss_partition = fastest;
        set_share(&parallel->workers[i], request, fmax(speeds[i] / sum, 1.0 / parallel->partitioning.count));
    }
    return parallel_evaluate(search, parallel, shortfalls);
}

static double slowdown_of(const struct parallel_plan *parallel) {
    double largest = 1;
    for (int i = 0; i < parallel->partitioning.count; i++) {
        largest = fmax(largest, parallel->workers[i].plan.slowdown);
    }
    return largest;
}

static bool best_is_at_full_speed(const struct parallel_search *search) {
    const struct parallel_plan *best = search->best;
    return best && best->fits && slowdown_of(best) <= NEGLIGIBLE_SLOWDOWN;
}

/* Whether an earlier device of the cluster runs this model at least as fast as device `index`, and has at least as much
 * memory. */
static bool is_dominated(const struct parallel_search *search, int index) {
    const struct cluster_device *devices = search->cluster->devices;
    const struct device *device = &devices[index].device;
    const double seconds = whole_model_seconds(search, device, NULL);
    bool found = false;
    for (const struct cluster_device *other = devices; !found && other < devices + index; other++) {
        found = other->device.budget_bytes >= device->budget_bytes &&
                whole_model_seconds(search, &other->device, NULL) <= seconds;
    }
    return found;
}

/* Returns `devices` without the one that is farthest below the others in memory or in speed. Returns the empty set if
 * none is much weaker than the others. */
static uint64_t without_weakest(const struct parallel_search *search, uint64_t devices) {
    double memories[MAX_PARTITIONS] = {0};
    double speeds[MAX_PARTITIONS] = {0};
    double top_memory = 0;
    double top_speed = 0;
    double weakest = MUCH_WEAKER;
    uint64_t rest = 0;
    for (uint64_t left = devices; left; left &= left - 1) {
        int i = __builtin_ctzll(left);
        const struct device *device = &search->cluster->devices[i].device;
        top_memory = fmax(top_memory, memories[i] = (double)device_usable_bytes(device));
        top_speed = fmax(top_speed, speeds[i] = 1 / whole_model_seconds(search, device, NULL));
    }
    for (uint64_t left = devices; left; left &= left - 1) {
        int i = __builtin_ctzll(left);
        double ratio = fmin(memories[i] / top_memory, speeds[i] / top_speed);
        rest = ratio < weakest ? devices & ~partition_bit(i) : rest;
        weakest = fmin(weakest, ratio);
    }
    return rest;
}

/* Evaluates the candidates that `rule` allows. Returns the time of an update on the best single device, or 0 if there
 * is none. */
static double try_all(struct parallel_search *search, enum parallel_rule rule) {
    const struct cluster *cluster = search->cluster;
    const uint64_t all = UINT64_MAX >> (MAX_PARTITIONS - cluster->count);
    int64_t shortfalls[MAX_PARTITIONS] = {0};
    if (rule != PARALLEL_PIPELINE) {
        try_data_parallel(search, all, false, shortfalls);
    }
    if (rule != PARALLEL_PIPELINE && !best_is_at_full_speed(search)) {
        try_data_parallel(search, all, true, shortfalls);
    }
    const struct parallel_plan *data = search->best;
    /* No pipeline is tried if data parallelism has enough memory and hardly waits for gradients and weights. */
    bool is_settled =
        best_is_at_full_speed(search) && NEGLIGIBLE_SLOWDOWN * (data->seconds - data->exchange_seconds) > data->seconds;
    search->fits_data_parallel = data && data->fits;
    for (uint64_t devices = all; rule != PARALLEL_DATA && !is_settled && __builtin_popcountll(devices) > 1;
         devices = rule == PARALLEL_AUTO ? without_weakest(search, devices) : 0) {
        try_pipelines(search, devices);
    }
    /* Data parallelism is tried again without the devices that got no work or were too small. */
    uint64_t useful = search->best && search->best->fits ? working_devices(search->best, cluster) : all;
    double fastest = INFINITY;
    for (int i = 0; i < cluster->count; i++) {
        useful &= shortfalls[i] > 0 ? ~partition_bit(i) : all;
    }
    if (rule == PARALLEL_AUTO && useful != all && __builtin_popcountll(useful) > 1) {
        try_data_parallel(search, useful, true, NULL);
    }
    for (int i = 0; rule == PARALLEL_AUTO && i < cluster->count; i++) {
        fastest =
            is_dominated(search, i) ? fastest : fmin(fastest, try_data_parallel(search, partition_bit(i), false, NULL));
    }
    return isfinite(fastest) ? fastest : 0;
}

/* Builds the unpartitioned program with the largest micro-batch that any worker may have, so that the coordinator's
 * memory is an upper bound. */
static bool build_whole(struct parallel_search *search) {
    const struct plan_request *request = search->request;
    const struct cluster *cluster = search->cluster;
    int64_t sequences = request->forced_sequences;
    for (int i = 0; !request->forced_sequences && i < cluster->count; i++) {
        sequences = max64(sequences, cluster->devices[i].device.best_micro_batch_tokens / request->context);
    }
    sequences = clamp64(sequences, 1, request->sequences);
    struct plan_sizes sizes = {sequences,
                               min64(sequences * request->context, cluster->devices->device.best_loss_chunk_rows)};
    if (!compiler_build(&search->whole, (struct strategy){sizes}, search->error) ||
        !program_verify(&search->whole.built, search->error)) {
        return false;
    }
    search->coordinator_bytes = request->host_bytes + request->host_bytes_per_sequence * sequences +
                                program_host_bytes(&search->whole.built) + READ_AHEAD_BYTES +
                                cluster->count * (2 * REQUEST_STREAM_BYTES + (int64_t)sizeof(struct worker_plan));
    return true;
}

/* Fills `whole` from the best candidate. The coordinator uses this program's input and output shapes for the worker
 * that computes the validation loss, so the program is built with that worker's sizes. */
static bool summarize(struct parallel_search *search, struct plan *whole) {
    const struct parallel_plan *parallel = search->best;
    const struct worker_plan *validating = &parallel->workers[parallel->partitioning.loss_partition];
    struct compiler compiler = {&validating->request, &validating->device};
    *whole = (struct plan){.strategy = validating->plan.strategy,
                           .beam_capacity = validating->plan.beam_capacity,
                           .host_peak_bytes = parallel->coordinator_host.peak_bytes,
                           .fits = parallel->fits,
                           .slowdown = slowdown_of(parallel)};
    for (const struct worker_plan *worker = parallel->workers; worker < workers_end(parallel); worker++) {
        whole->peak_bytes = max64(whole->peak_bytes, worker->plan.peak_bytes);
        whole->head_slices = (int)max64(whole->head_slices, worker->plan.head_slices);
        whole->gathers_embeddings |= worker->plan.gathers_embeddings;
        whole->recomputed_sublayers += worker->plan.recomputed_sublayers;
        whole->strategy.recomputation.is_selective |= worker->plan.strategy.recomputation.is_selective;
        whole->placement.bytes[TIER_HOST] +=
            worker->cluster_device->rank == 0 ? worker->plan.placement.bytes[TIER_HOST] : 0;
    }
    whole->placement.bytes[TIER_DISK] = parallel->coordinator_host.disk_bytes;
    bool ok = compiler_build(&compiler, whole->strategy, search->error) &&
              program_copy(&whole->program, &compiler.built, search->error);
    compiler_free(&compiler);
    if (ok) {
        partitioning_assign(&whole->program, &parallel->partitioning);
    }
    return ok && program_verify(&whole->program, search->error);
}

struct parallel_plan *parallel_plan_search(struct plan *whole, const struct plan_request *request,
                                           const struct cluster *cluster, enum parallel_rule rule, snug_error *error) {
    struct parallel_search search = {request, cluster, {request, &cluster->devices->device}, .error = error};
    *whole = (struct plan){0};
    search.has_failed = !build_whole(&search);
    double single_device_seconds = search.has_failed ? 0 : try_all(&search, rule);
    int sections = program_section_count(&search.whole.built);
    compiler_free(&search.whole);
    if (!search.has_failed && !search.best) {
        error_set(error, SNUG_INVALID,
                  "this model has %d sections, which are too few for a pipeline of %d devices. Give --parallel data.",
                  sections, cluster->count);
    }
    if (search.has_failed || !search.best || !summarize(&search, whole)) {
        memory_free(search.best);
        return NULL;
    }
    search.best->single_device_seconds = single_device_seconds;
    search.best->fits_data_parallel = search.fits_data_parallel;
    return search.best;
}
