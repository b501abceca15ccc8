/* The JSON of a plan. Its field names are a released interface. A function that returns JSON returns NULL if memory
 * runs out, which json_pack passes on. */
#include "compiler/planner/speed.h"

/* Appends `item` to `list` and returns the list. On failure, frees both. */
static json_t *appended(json_t *list, json_t *item) {
    if (json_array_append_new(list, item) != 0) {
        json_decref(list);
        return NULL;
    }
    return list;
}

/* Lists the suggestions that are command-line options, and leaves out hardware and memory upgrades. */
static json_t *suggestions_json(const struct run_plan *run) {
    json_t *list = json_array();
    for (const struct suggestion *s = run->suggestions; s < run->suggestions + run->suggestion_count; s++) {
        if (!s->is_upgrade) {
            list = appended(list, json_pack("{ss sI sf}", "options", s->options.text, "peak_bytes",
                                            (json_int_t)s->peak_bytes, "tokens_per_second", s->tokens_per_second));
        }
    }
    return list;
}

static json_t *devices_json(const struct run_plan *run) {
    if (!run->parallel) {
        return json_pack("[{ss sI sI sf}]", "name", run->device.name, "peak_bytes", (json_int_t)run->plan.peak_bytes,
                         "budget_bytes", (json_int_t)run->device.budget_bytes, "share", 1.0);
    }
    json_t *list = json_array();
    for (int i = 0; i < run->cluster.count; i++) {
        const struct cluster_device *listed = &run->cluster.devices[i];
        const struct worker_plan *worker = parallel_worker_on(run->parallel, listed);
        // clang-format off
        json_t *json = json_pack("{ss sI sI sf sf sI si}",
                                 "name", listed->name.text,
                                 "peak_bytes", (json_int_t)(worker ? worker->plan.peak_bytes : 0),
                                 "budget_bytes", (json_int_t)(worker ? &worker->device : &listed->device)->budget_bytes,
                                 "share", worker ? worker->share : 0.0,
                                 "idle_share", worker_idle_share(run->parallel, worker),
                                 "micro_batch_tokens", (json_int_t)(worker ? worker_micro_batch_tokens(worker) : 0),
                                 "rank", listed->rank);
        // clang-format on
        list = appended(list, json);
    }
    return list;
}

static const char *parallelism_name(const struct parallel_plan *parallel) {
    bool is_parallel = parallel && parallel->partitioning.count > 1;
    return !is_parallel ? "none" : parallel->partitioning.is_pipeline ? "pipeline" : "data";
}

json_t *run_plan_json(const struct run_plan *run, snug_error *error) {
    const struct plan *plan = &run->plan;
    const struct speed speed = run_plan_speed(run);
    const struct cost *work = run->parallel ? &run->parallel->workers->cost : &speed.cost;
    // clang-format off
    json_t *json = json_pack("{sb sI sI ss sI sI sI sI sI si sb sb sb si s{sI sI sf} s{sI sI} ss so s{sI sf sI sI} sf s[ff] ss ss so}",
                             "fits", plan->fits,
                             "parameters", (json_int_t)program_weight_total(&plan->program),
                             "trained_parameters", (json_int_t)program_parameter_total(&plan->program),
                             "precision", precision_name(run->request.precision),
                             "batch_tokens", (json_int_t)run->request.tokens,
                             "micro_batch_tokens", (json_int_t)plan_micro_batch_tokens(plan, &run->request),
                             "micro_batches_in_group", (json_int_t)plan->strategy.sizes.group,
                             "loss_chunk_tokens", (json_int_t)plan->strategy.sizes.loss_chunk_rows,
                             "sequence_chunk_tokens", (json_int_t)plan->strategy.sizes.sequence_chunk_rows,
                             "vocabulary_slices", plan->head_slices,
                             "gathers_embeddings", plan->gathers_embeddings,
                             "recomputes_twice", plan->strategy.recomputation.is_nested,
                             "recomputes_selectively", plan->strategy.recomputation.is_selective,
                             "recomputed_sublayers", plan->recomputed_sublayers,
                             "host",
                                 "peak_bytes", (json_int_t)plan->host_peak_bytes,
                                 "offloaded_bytes", (json_int_t)plan->placement.bytes[TIER_HOST],
                                 "feeding_share", to_two_digits(speed.feeding_share),
                             "disk",
                                 "offloaded_bytes", (json_int_t)plan->placement.bytes[TIER_DISK],
                                 "written_bytes_per_update", (json_int_t)speed.cost.written_bytes[TIER_DISK],
                             "parallel", parallelism_name(run->parallel),
                             "devices", devices_json(run),
                             "work",
                                 "launches", (json_int_t)work->launches,
                                 "flops", work->flops,
                                 "product_bytes", (json_int_t)work->product_bytes,
                                 "other_bytes", (json_int_t)work->other_bytes,
                             "tokens_per_second", to_two_digits(speed.tokens_per_second),
                             "tokens_per_second_range", to_two_digits(speed.low * speed.tokens_per_second),
                                                        to_two_digits(speed.high * speed.tokens_per_second),
                             "basis", basis_name(speed.basis),
                             "bottleneck", limit_name(speed.limit),
                             "suggestions", suggestions_json(run));
    // clang-format on
    if (!json) {
        FAIL_NO_MEMORY(error);
    }
    return json;
}
