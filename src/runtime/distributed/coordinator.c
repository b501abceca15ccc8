/* The coordinator: implements the engine's calls by sending requests to the workers. */
#include "runtime/distributed/coordinator.h"

#include "base/memory.h"
#include "base/observer.h"
#include "compiler/planner/load_balancer.h"
#include "compiler/planner/speed.h"
#include "os/system.h"

/* How one device spent the last update. */
struct device_load {
    double share; /* of the update's work */
    double idle_seconds;
    double idle_share; /* of the update's time */
};

struct coordinator {
    struct streams *streams;
    const struct parallel_plan *parallel;
    const struct program *program; /* the whole program, before partitioning */
    struct backend backend;        /* has no functions; it holds the first failure and the workers' warning */
    int count;                     /* of workers */
    uint64_t all;                  /* a bit for each worker */
    struct load_balancer shares;
    uint64_t contributors; /* a bit for each worker that got examples in this update */
    double began_at;
    struct device_load loads[MAX_PARTITIONS];
    /* A checkpoint reads weights in small pieces, and each would cost a round trip, so sequential reads are cached. */
    struct value_range cached;
    char *cache; /* READ_AHEAD_BYTES */
};

/* Copies the channel's failure, if it has one, to where the engine reports it. Returns whether all is still well. */
static bool check_channel(struct coordinator *coordinator) {
    return coordinator->backend.failure.status == SNUG_OK &&
           channel_check(coordinator->streams->endpoint->channel, &coordinator->backend.failure);
}

/* Writes the same bytes to each worker whose bit is set in `workers`. */
static void multicast(struct coordinator *coordinator, uint64_t workers, const void *from, int64_t bytes) {
    for (; workers; workers &= workers - 1) {
        if (!streams_write(coordinator->streams, __builtin_ctzll(workers), from, bytes)) {
            check_channel(coordinator);
        }
    }
}

/* Sends a request. Any request may change the weights, so it invalidates the cache. */
static void send_request(struct coordinator *coordinator, uint64_t workers, struct worker_request request) {
    coordinator->cached.bytes = 0;
    multicast(coordinator, workers, &request, sizeof request);
}

/* Reads a worker's reply. After a failure it fills `to` with NaN. */
static void receive(struct coordinator *coordinator, int worker, void *to, int64_t bytes) {
    if (!streams_read(coordinator->streams, worker, to, bytes)) {
        check_channel(coordinator);
        memset(to, 0xFF, (size_t)bytes);
    }
}

/* A barrier: waits for every worker's reply to REQUEST_DRAIN. Of their back ends' warnings, the last is kept. */
static void await_workers(struct coordinator *coordinator) {
    for (int worker = 0; worker < coordinator->count; worker++) {
        snug_error warning;
        receive(coordinator, worker, &warning, sizeof warning);
        if (coordinator->backend.failure.status == SNUG_OK && warning.status != SNUG_OK) {
            coordinator->backend.warning = warning;
        }
    }
}

/* The workers that a write of this value must reach, or the one worker that a read goes to. */
static uint64_t workers_of(const struct coordinator *coordinator, const struct value *value, bool writes) {
    const struct partitioning *partitioning = &coordinator->parallel->partitioning;
    if (!value->parameter) {
        return writes ? validating_partitions(partitioning) : partition_bit(partitioning->loss_partition);
    }
    const struct parameter *parameter = &coordinator->program->parameters[value->parameter - 1];
    return writes && value->role == ROLE_WEIGHT ? parameter->replicas : partition_bit(parameter->owner);
}

static void read_range(struct coordinator *coordinator, uint64_t worker_bit, struct value_range range, void *to) {
    send_request(coordinator, worker_bit, (struct worker_request){REQUEST_READ, .range = range});
    receive(coordinator, __builtin_ctzll(worker_bit), to, range.bytes);
}

/* The `copy` of the engine's value_store: forwards a read or a write to the workers that have the value. */
static void copy_value(void *context, int id, int64_t offset, void *memory, int64_t bytes, bool writes) {
    struct coordinator *coordinator = context;
    const struct value *value = &coordinator->program->values[id];
    struct value_range range = {.value = id, .offset = offset, .bytes = bytes};
    struct value_range *cached = &coordinator->cached;
    uint64_t workers = workers_of(coordinator, value, writes);
    if (writes) {
        send_request(coordinator, workers, (struct worker_request){REQUEST_WRITE, .range = range});
        multicast(coordinator, workers, memory, bytes);
    } else if (!value->parameter || bytes >= READ_AHEAD_BYTES) {
        read_range(coordinator, workers, range, memory);
    } else {
        int64_t cached_end = cached->offset + cached->bytes;
        bool is_sequential =
            cached->value == id && cached->bytes > 0 && offset >= cached->offset && offset <= cached_end;
        if (!is_sequential || offset + bytes > cached_end) {
            range.bytes = is_sequential ? min64(READ_AHEAD_BYTES, value_bytes(value) - offset) : bytes;
            read_range(coordinator, workers, range, coordinator->cache);
            *cached = range;
        }
        memcpy(memory, coordinator->cache + offset - cached->offset, (size_t)bytes);
    }
}

/* The executor's `remote`: every worker takes the optimizer's step, and only the validating ones run other segments. */
static void run_segment(void *context, enum segment_kind kind, const struct run_state *state) {
    struct coordinator *coordinator = context;
    uint64_t workers =
        kind == SEGMENT_UPDATE ? coordinator->all : validating_partitions(&coordinator->parallel->partitioning);
    send_request(coordinator, workers, (struct worker_request){REQUEST_RUN, .segment = kind});
    multicast(coordinator, workers, state, sizeof *state);
    streams_flush(coordinator->streams);
}

static void begin_gradient(struct engine *engine, struct gradient_job job) {
    struct coordinator *coordinator = engine->coordinator;
    coordinator->contributors = 0;
    coordinator->began_at = clock_seconds();
    send_request(coordinator, coordinator->all, (struct worker_request){REQUEST_BEGIN, .job = job});
}

/* Sends an example to every stage of a pipeline or, with data parallelism, to the worker that would finish it first. */
static bool add_example(struct engine *engine, const struct example *example, int64_t number) {
    struct coordinator *coordinator = engine->coordinator;
    int64_t sources = example->source.count;
    int64_t ids = example->sequence.count;
    struct example_header header = {number, *example};
    /* the planner counts an encoder-decoder example as the mean of its source and target lengths */
    int64_t tokens = sources > 0 ? (sources + ids) / 2 : example_inputs(example);
    uint64_t workers = coordinator->parallel->partitioning.is_pipeline
                           ? coordinator->all
                           : partition_bit(load_balancer_assign(&coordinator->shares, tokens));
    coordinator->contributors |= workers;
    send_request(coordinator, workers, (struct worker_request){REQUEST_EXAMPLE, .example = header});
    multicast(coordinator, workers, example->source.ids, sources * (int64_t)sizeof(int32_t));
    multicast(coordinator, workers, example->sequence.ids, ids * (int64_t)sizeof(int32_t));
    multicast(coordinator, workers, example->answers.ids, example->answers.count * (int64_t)sizeof(int32_t));
    multicast(coordinator, workers, example->wanted.numbers, example->wanted.count * FLOAT_BYTES);
    return may_continue(engine->observer, &(snug_error){0});
}

/* Notes each device's load for the progress line, and gives the measured speeds to the load balancer. */
static void record_loads(struct coordinator *coordinator, const struct worker_report *reports) {
    double seconds = clock_seconds() - coordinator->began_at;
    double gradient_seconds[MAX_PARTITIONS] = {0};
    int64_t tokens = 0;
    for (int i = 0; i < coordinator->count; i++) {
        gradient_seconds[i] = reports[i].gradient_seconds;
        tokens += coordinator->shares.speeds[i].tokens;
    }
    for (int i = 0; i < coordinator->count; i++) {
        double idle = fmax(seconds - reports[i].busy_seconds, 0);
        double share = tokens > 0 ? (double)coordinator->shares.speeds[i].tokens / (double)tokens
                                  : coordinator->parallel->workers[i].share;
        coordinator->loads[i] =
            (struct device_load){.share = share, .idle_seconds = idle, .idle_share = idle / seconds};
    }
    load_balancer_update(&coordinator->shares, gradient_seconds);
}

/* Whether the non-finite value that a later pipeline stage found arose before the `known` one of an earlier stage. A
 * NaN spreads forward through the stages and then back, so the first forward fault wins, or else the last backward
 * one. */
static bool arose_earlier(const struct fault *fault, const struct fault *known) {
    return fault->is_found && (!known->is_found || known->is_backward);
}

/* Adds up the workers' reports. After a request to stop they have skipped their work, so the sums must not be used. */
static bool end_gradient(struct engine *engine, bool is_whole, struct gradient_sums *sums) {
    struct coordinator *coordinator = engine->coordinator;
    struct worker_report reports[MAX_PARTITIONS] = {0};
    *sums = (struct gradient_sums){0};
    send_request(coordinator, coordinator->all,
                 (struct worker_request){REQUEST_END, .contributors = coordinator->contributors});
    for (int i = 0; i < coordinator->count; i++) {
        receive(coordinator, i, &reports[i], sizeof *reports);
        if (coordinator->backend.failure.status != SNUG_OK) {
            return false;
        }
        sums->loss += reports[i].sums.loss;
        sums->squared_norm += reports[i].sums.squared_norm;
        sums->fault = arose_earlier(&reports[i].sums.fault, &sums->fault) ? reports[i].sums.fault : sums->fault;
        engine->worker_disk_seconds = fmax(engine->worker_disk_seconds, reports[i].disk_seconds);
    }
    record_loads(coordinator, reports);
    return is_whole && may_continue(engine->observer, &(snug_error){0});
}

static void drain(struct engine *engine) {
    send_request(engine->coordinator, engine->coordinator->all, (struct worker_request){REQUEST_DRAIN});
    await_workers(engine->coordinator);
}

static void poll_failure(struct engine *engine) {
    check_channel(engine->coordinator);
}

static bool describe_update(const struct engine *engine, struct buffer *text, json_t *json, snug_error *error) {
    bool ok = json_put(json, "devices", json_array(), error);
    for (int i = 0; ok && i < engine->coordinator->count; i++) {
        const struct worker_plan *worker = &engine->coordinator->parallel->workers[i];
        const struct device_load *load = &engine->coordinator->loads[i];
        buffer_print(text, " | %s: %.0f%% of the work, %s, idle %.0f%%", worker->cluster_device->name.text,
                     100 * load->share, format_bytes((double)worker->plan.peak_bytes).text, 100 * load->idle_share);
        ok = json_array_append_new(json_object_get(json, "devices"),
                                   json_pack("{sssfsf}", "name", worker->cluster_device->name.text, "share",
                                             load->share, "idle_seconds", load->idle_seconds)) == 0 ||
             FAIL_NO_MEMORY(error);
    }
    return ok;
}

static void close_coordinator(struct engine *engine) {
    memory_unmap(engine->coordinator->cache, READ_AHEAD_BYTES);
    memory_free(engine->coordinator);
}

static bool fill_assignment(struct assignment *assignment, const struct run_plan *run_plan, snug_error *error) {
    const struct model_source *model = &run_plan->request.model;
    size_t filled = 0;
    *assignment = (struct assignment){.partitioning = run_plan->parallel->partitioning,
                                      .update_seconds = run_plan_speed(run_plan).update_seconds};
    model->pack(model->definition, assignment->model);
    for (int i = 0; i < assignment->partitioning.count; i++) {
        const struct worker_plan *worker = &run_plan->parallel->workers[i];
        assignment->workers[i] = (struct worker_assignment){worker->cluster_device->rank, worker->cluster_device->index,
                                                            worker->request, worker->plan.strategy};
    }
    for (int64_t i = 0; i < model->lora.targets.count; i++) {
        size_t bytes = strlen(model->lora.targets.items[i]) + 1;
        if (filled + bytes >= sizeof assignment->lora_targets) {
            return FAIL(error, SNUG_INVALID, "the adapter names too many target_modules for several devices.");
        }
        memcpy(assignment->lora_targets + filled, model->lora.targets.items[i], bytes);
        filled += bytes;
    }
    return true;
}

bool engine_open_distributed(struct engine *engine, struct ranks *ranks, const struct run_plan *run_plan,
                             snug_error *error) {
    static const struct engine_functions functions = {begin_gradient, add_example,     end_gradient,     drain,
                                                      poll_failure,   describe_update, close_coordinator};
    const struct parallel_plan *parallel = run_plan->parallel;
    report(&ranks->observer, SNUG_EVENT_PROGRESS, "Starting the devices");
    struct coordinator *coordinator = memory_allocate(1, sizeof *coordinator, error);
    *engine = (struct engine){0};
    if (!coordinator) {
        return false;
    }
    *engine = (struct engine){.functions = &functions, .coordinator = coordinator, .observer = &ranks->observer};
    *coordinator = (struct coordinator){.streams = &ranks->streams,
                                        .parallel = parallel,
                                        .program = &run_plan->plan.program,
                                        .count = parallel->partitioning.count,
                                        .all = all_partitions(&parallel->partitioning),
                                        .shares.count = parallel->partitioning.count};
    bool ok = fill_assignment(&ranks->assignment, run_plan, error) &&
              (coordinator->cache = memory_map(READ_AHEAD_BYTES, error));
    for (int i = 0; ok && i < coordinator->count; i++) {
        coordinator->shares.speeds[i].seconds_per_token = worker_seconds_per_token(&parallel->workers[i]);
        coordinator->shares.speeds[i].is_cold = device_is_gpu(&parallel->workers[i].cluster_device->device);
        ok = streams_open(coordinator->streams, i, REQUEST_STREAM_BYTES, REQUEST_STREAM_BYTES, error);
    }
    if (!ok || !ranks_start_workers(ranks, run_plan->cluster.devices, error)) {
        return false;
    }
    engine->executor =
        (struct executor){.plan = &run_plan->plan,
                          .backend = &coordinator->backend,
                          .values = {coordinator->program, copy_value, coordinator, &coordinator->backend.failure},
                          .remote = {run_segment, coordinator}};
    await_workers(coordinator);
    executor_warn(&engine->executor, engine->observer);
    return value_store_check(&engine->executor.values, error) && feed_open(&engine->feed, &engine->executor, error);
}
