/* A worker's start-up, and its handlers for the requests of requests.h. A handler returns false if the worker must end.
 */
#include "runtime/distributed/worker.h"

#include "base/memory.h"
#include "base/spill.h"
#include "os/system.h"
#include "runtime/check/check.h"
#include "runtime/fusions.h"

/* A clock that stands still while the worker waits for messages. */
static double busy_clock(const struct worker *worker) {
    return clock_seconds() - worker->endpoint->waited_seconds;
}

static bool device_is_ok(const struct worker *worker) {
    return worker->engine.executor.backend->failure.status == SNUG_OK;
}

static bool receive(struct worker *worker, void *to, size_t bytes) {
    return streams_read(&worker->streams, COORDINATOR, to, (int64_t)bytes);
}

/* Replies to the coordinator, unless the device has failed, which makes its results worthless. */
static bool reply(struct worker *worker, const void *from, size_t bytes) {
    return device_is_ok(worker) && streams_write(&worker->streams, COORDINATOR, from, (int64_t)bytes);
}

/* Shows the watchdog that the worker is alive, and returns whether the channel is shut down. */
static bool beat_and_check_shutdown(void *context) {
    struct worker *worker = context;
    worker->endpoint->heartbeat++;
    return worker->endpoint->channel->is_shut_down;
}

/* The engine calls this after each forward or backward op. After a request to stop, the worker skips the computing but
 * still sends and receives, so that no other worker is left waiting for it. */
static bool should_stop(void *context) {
    struct worker *worker = context;
    worker->engine.executor.only_messages = worker->endpoint->channel->stop_requested;
    return beat_and_check_shutdown(worker);
}

static bool add_example(struct worker *worker, struct example_header header) {
    struct example example = header.example;
    example.source.ids = worker->ids;
    example.sequence.ids = example.source.ids + example.source.count;
    example.answers.ids = example.sequence.ids + example.sequence.count;
    example.wanted.numbers = (const float *)(example.answers.ids + example.answers.count);
    const int64_t count = example.source.count + example.sequence.count + example.answers.count + example.wanted.count;
    return receive(worker, worker->ids, (size_t)count * sizeof *worker->ids) &&
           engine_add_example(&worker->engine, &example, header.number, &(snug_error){0});
}

static bool end_gradient(struct worker *worker, uint64_t contributors) {
    struct executor *executor = &worker->engine.executor;
    worker->exchange.contributors = contributors;
    if (!engine_flush_examples(&worker->engine)) {
        return false;
    }
    exchange_flush(&worker->exchange);
    executor_drain(executor);
    struct worker_report report = {.gradient_seconds = busy_clock(worker) - worker->gradient_began_at};
    executor_run(executor, SEGMENT_REDUCE, &(struct run_state){0});
    executor->only_messages = false;
    report.sums = engine_read_sums(&worker->engine);
    report.busy_seconds = worker->optimizer_seconds + busy_clock(worker) - worker->gradient_began_at;
    report.disk_seconds = spill_waited_seconds(executor->spill);
    worker->longest_seconds = fmax(worker->longest_seconds, report.busy_seconds);
    worker->optimizer_seconds = 0;
    return reply(worker, &report, sizeof report);
}

/* The optimizer's step sends the new weights without copying them first, so afterwards the worker waits until those
 * buffers may be reused. */
static bool run_segment(struct worker *worker, enum segment_kind kind) {
    struct run_state state;
    double began_at = busy_clock(worker);
    bool ok = receive(worker, &state, sizeof state) && executor_run(&worker->engine.executor, kind, &state);
    if (!ok || kind != SEGMENT_UPDATE) {
        return ok;
    }
    exchange_flush(&worker->exchange);
    worker->optimizer_seconds = busy_clock(worker) - began_at;
    return endpoint_await(worker->endpoint, INBOX_SENT, worker->endpoint->deferred_bytes) >= 0;
}

/* Writes a range of a value from the coordinator's stream, or reads it into the reply. A write to an input that this
 * worker's part of the program never uses is dropped. */
static bool copy_value(struct worker *worker, struct value_range range, bool writes) {
    const struct value_store *values = &worker->engine.executor.values;
    bool is_dropped = writes && !lifetime_is_used(worker->plan.placement.lifetimes[range.value]);
    bool ok = true;
    for (int64_t done = 0, bytes = 0; ok && done < range.bytes; done += bytes) {
        bytes = range.bytes - done;
        char *chunk = streams_next_chunk(&worker->streams, COORDINATOR, !writes, &bytes);
        if (chunk && !is_dropped) {
            values->copy(values->context, range.value, range.offset + done, chunk, bytes, writes);
        }
        ok = chunk && device_is_ok(worker);
    }
    return ok;
}

static void add_warning(snug_error *warnings, const char *text) {
    error_append(warnings, "%s%s", *warnings->message ? "\n" : "", text);
    warnings->status = SNUG_FAILED;
}

static bool drain(struct worker *worker) {
    const snug_error *of_backend = &worker->engine.executor.backend->warning;
    snug_error warnings = worker->check_warnings;
    executor_drain(&worker->engine.executor);
    if (of_backend->status != SNUG_OK) {
        add_warning(&warnings, of_backend->message);
    }
    return reply(worker, &warnings, sizeof warnings);
}

static bool handle(struct worker *worker, const struct worker_request *request) {
    switch (request->kind) {
    case REQUEST_BEGIN:
        worker->gradient_began_at = busy_clock(worker);
        engine_begin_gradient(&worker->engine, request->job);
        return true;
    case REQUEST_EXAMPLE:
        return add_example(worker, request->example);
    case REQUEST_END:
        return end_gradient(worker, request->contributors);
    case REQUEST_RUN:
        return run_segment(worker, request->segment);
    case REQUEST_DRAIN:
        return drain(worker);
    default:
        return copy_value(worker, request->range, request->kind == REQUEST_WRITE);
    }
}

static void keep_warning(void *context, const snug_event *event) {
    if (event->kind == SNUG_EVENT_WARNING) {
        add_warning(&((struct worker *)context)->check_warnings, event->text);
    }
}

static bool open_worker(struct worker *worker, snug_error *error) {
    struct device *device = &worker->cluster_device.device;
    const snug_observer heartbeat = {
        .on_event = keep_warning, .should_stop = beat_and_check_shutdown, .context = worker};
    if (worker->cpu_count > 1) {
        system_take_cores(worker->cpu_index, worker->cpu_count);
    }
    worker->streams.endpoint = worker->endpoint;
    worker->observer = (snug_observer){.should_stop = should_stop, .context = worker};
    worker->ids = memory_allocate(2 * (int64_t)worker->request.context + 1 + worker->request.model.outputs,
                                  sizeof *worker->ids, error);
    return worker->ids &&
           check_first_use(device, &worker->plan.program, worker->request.precision, &heartbeat, error) &&
           fusions_choose(device, &worker->plan.program, &heartbeat, error) &&
           engine_open(&worker->engine, &worker->plan, device, &worker->observer, error) &&
           streams_open(&worker->streams, COORDINATOR, REQUEST_STREAM_BYTES, REQUEST_STREAM_BYTES, error) &&
           exchange_open(&worker->exchange, &worker->engine.executor, &worker->streams, worker->request.partition,
                         error);
}

void *worker_run(void *argument) {
    struct worker *worker = argument;
    snug_error failure = {0};
    struct worker_request request;
    bool ok = open_worker(worker, &failure) && drain(worker);
    while (ok && !beat_and_check_shutdown(worker)) {
        ok = receive(worker, &request, sizeof request) && handle(worker, &request) && device_is_ok(worker);
    }
    /* Unless this worker has failed, the loop ended because the channel was shut down. */
    if (failure.status != SNUG_OK || !value_store_check(&worker->engine.executor.values, &failure)) {
        channel_fail(worker->endpoint->channel, failure.status, "%s%s%s", worker->rank_name.text,
                     *worker->rank_name.text ? ": " : "", failure.message);
    }
    streams_close(&worker->streams);
    exchange_close(&worker->exchange);
    engine_close(&worker->engine);
    memory_free(worker->ids);
    return NULL;
}
