/* The engine of one device, and the calls that are the same for every engine. */
#include "runtime/engine.h"

#include "base/observer.h"
#include "base/spill.h"

/* The executor's hook after each forward or backward op: checks the op's results if a diagnosis is wanted, and polls
 * the observer. */
static bool after_op(void *context, const struct op *op, const struct run_state *state) {
    struct engine *engine = context;
    if (engine->diagnosis.executor && !op_is_message(op)) {
        diagnosis_inspect(&engine->diagnosis, op, state);
    }
    return may_continue(engine->observer, &(snug_error){0});
}

static void begin_gradient(struct engine *engine, struct gradient_job job) {
    engine->state = (struct run_state){.dropout_key = job.dropout_key, .loss_scale = job.loss_scale};
    engine->diagnosis = (struct diagnosis){.executor = job.diagnoses ? &engine->executor : NULL};
    engine->examples = 0;
    memset(engine->feed.rows, 0, sizeof engine->feed.rows); /* drops what an unfinished gradient has left */
}

/* Runs the forward and backward passes on the examples in the feed. Returns false if the observer stopped it. */
static bool run_micro_batch(struct engine *engine, bool has_more) {
    engine->executor.after_op = (struct op_hook){after_op, engine};
    bool is_whole = feed_train(&engine->feed, &engine->state, has_more);
    engine->executor.after_op = (struct op_hook){0};
    return is_whole;
}

static bool add_example(struct engine *engine, const struct example *example, int64_t number) {
    if (!feed_has_room(&engine->feed, SEGMENT_TRAIN, example_inputs(example), example->source.count) &&
        !run_micro_batch(engine, true)) {
        return false;
    }
    feed_add_example(&engine->feed, example, number);
    engine->examples++;
    return true;
}

bool engine_flush_examples(struct engine *engine) {
    return engine->examples == 0 || run_micro_batch(engine, false);
}

struct gradient_sums engine_read_sums(struct engine *engine) {
    struct gradient_totals totals = feed_read_totals(&engine->feed);
    return (struct gradient_sums){engine->examples > 0 ? totals.loss : 0, totals.squared_norm, engine->diagnosis.fault};
}

static bool end_gradient(struct engine *engine, bool is_whole, struct gradient_sums *sums) {
    if (!is_whole || !engine_flush_examples(engine)) {
        return false;
    }
    *sums = engine_read_sums(engine);
    return true;
}

static void drain(struct engine *engine) {
    executor_drain(&engine->executor);
}

bool engine_open(struct engine *engine, const struct plan *plan, const struct device *device,
                 const snug_observer *observer, snug_error *error) {
    static const struct engine_functions functions = {begin_gradient, add_example, end_gradient, drain};
    *engine = (struct engine){.functions = &functions, .observer = observer};
    bool ok =
        executor_open(&engine->executor, plan, device, error) && feed_open(&engine->feed, &engine->executor, error);
    executor_warn(&engine->executor, observer);
    return ok;
}

void engine_close(struct engine *engine) {
    feed_close(&engine->feed);
    executor_close(&engine->executor);
    if (engine->functions && engine->functions->close) {
        engine->functions->close(engine);
    }
    *engine = (struct engine){0};
}

bool engine_check(struct engine *engine, snug_error *error) {
    if (engine->functions->poll) {
        engine->functions->poll(engine);
    }
    return value_store_check(&engine->executor.values, error);
}

void engine_begin_gradient(struct engine *engine, struct gradient_job job) {
    engine->functions->begin_gradient(engine, job);
}

bool engine_add_example(struct engine *engine, const struct example *example, int64_t number, snug_error *error) {
    return engine->functions->add_example(engine, example, number) || FAIL(error, SNUG_STOPPED, "stopped.");
}

bool engine_end_gradient(struct engine *engine, bool is_whole, struct gradient_sums *sums, snug_error *error) {
    bool has_ended = engine->functions->end_gradient(engine, is_whole, sums);
    return engine_check(engine, error) && is_whole && (has_ended || FAIL(error, SNUG_STOPPED, "stopped."));
}

bool engine_apply(struct engine *engine, struct update_settings settings, snug_error *error) {
    executor_run(&engine->executor, SEGMENT_UPDATE, &(struct run_state){.update = settings});
    return engine_check(engine, error);
}

void engine_drain(struct engine *engine) {
    engine->functions->drain(engine);
}

double engine_disk_seconds(const struct engine *engine) {
    return fmax(spill_waited_seconds(engine->executor.spill), engine->worker_disk_seconds);
}

bool engine_describe_update(const struct engine *engine, struct buffer *text, json_t *json, snug_error *error) {
    return (!engine->functions->describe_update || engine->functions->describe_update(engine, text, json, error)) &&
           buffer_check(text, error);
}
