/* The text of a plan. The lines about micro-batches, memory, offloading and speed are written by the same code for one
 * device and for several. */
#include "compiler/planner/speed.h"

#include <math.h>

enum { BAR_WIDTH = 60, MAX_FASTER_SHOWN = 2 };

/* A bottleneck other than the main one is mentioned if it takes at least this share of the time. */
static const double WORTH_NAMING = 0.15;

/* The categories that the peak memory is broken down into. "other" is the process's own memory, and gaps in the
 * arena. */
static const struct {
    const char *name;
    enum value_role role;
    char mark; /* stands for the category in the bar */
} categories[] = {
    {"weights", ROLE_WEIGHT, 'w'},         {"optimizer", ROLE_OPTIMIZER, 'o'}, {"gradients", ROLE_GRADIENT, 'g'},
    {"activations", ROLE_ACTIVATION, 'a'}, {"scratch", ROLE_SCRATCH, 's'},     {"other", ROLE_COUNT, '+'},
};

static int64_t category_bytes(const struct plan *plan, int category) {
    if (categories[category].role != ROLE_COUNT) {
        const int64_t *bytes = plan->placement.peak_bytes_by_role;
        return bytes[categories[category].role] +
               (categories[category].role == ROLE_ACTIVATION ? bytes[ROLE_CACHE] : 0);
    }
    int64_t rest = plan->peak_bytes;
    for (int i = 0; i < category; i++) {
        rest -= category_bytes(plan, i);
    }
    return rest;
}

static const char *fit_remark(int64_t bytes, int64_t budget) {
    return bytes <= budget ? "" : ": does not fit";
}

/* "3.1 GiB of 4.0 GiB", or only "3.1 GiB" if the budget is unlimited. */
static struct label format_use(int64_t bytes, int64_t budget) {
    const struct label used = format_bytes((double)bytes);
    return is_unlimited(budget) ? used : format_label("%s of %s", used.text, format_bytes((double)budget).text);
}

struct label suggestion_text(const struct suggestion *suggestion) {
    bool has_speed = suggestion->tokens_per_second > 0;
    return format_label("%s (%s%s%s%s)", suggestion->options.text, suggestion->is_upgrade ? "host " : "",
                        format_bytes((double)suggestion->peak_bytes).text, has_speed ? ", " : "",
                        has_speed ? format_rate(suggestion->tokens_per_second).text : "");
}

struct label run_plan_memory_text(const struct run_plan *run) {
    const struct parallel_plan *parallel = run->parallel;
    int64_t bytes = parallel ? 0 : run->plan.peak_bytes;
    int64_t budget = parallel ? 0 : run->device.budget_bytes;
    for (int i = 0; parallel && i < parallel->partitioning.count; i++) {
        bytes += parallel->workers[i].plan.peak_bytes;
        budget += parallel->workers[i].device.budget_bytes;
    }
    bool has_several = parallel && parallel->partitioning.count > 1;
    return format_label("%s%s", format_use(bytes, budget).text,
                        !has_several                         ? ""
                        : parallel->partitioning.is_pipeline ? ", pooled"
                                                             : ", copied");
}

const char *run_plan_wider_precisions(const struct run_plan *run) {
    bool has_bf16 = true;
    for (int i = 0; i < run_plan_device_count(run); i++) {
        has_bf16 &= run_plan_device(run, i)->has_bf16;
    }
    return has_bf16 ? "bf16 or fp32" : "fp32";
}

struct label run_plan_fit_text(const struct run_plan *run, bool is_brief) {
    const struct plan *plan = &run->plan;
    const struct plan_sizes *sizes = &plan->strategy.sizes;
    const bool has_disk = plan->placement.bytes[TIER_DISK] > 0;
    const char *means[4];
    int count = 0;
    if (run->parallel && run->parallel->partitioning.is_pipeline) {
        means[count++] = "a pipeline";
    }
    if (plan->recomputed_sublayers > 0 || plan->strategy.recomputation.is_selective) {
        means[count++] = "recomputing";
    }
    if (sizes->slice_numbers > 0 || sizes->sequence_chunk_rows > 0) {
        means[count++] = "tiling";
    }
    if (has_disk || plan->placement.bytes[TIER_HOST] > 0) {
        means[count++] = is_brief && has_disk ? "using the disk" : "offloading";
    }
    if (!plan->fits || count == 0) {
        return format_label("%s", !plan->fits ? "no" : is_brief ? "yes" : "yes, as it is");
    }
    struct label text = format_label("%sby %s", is_brief ? "" : "yes, ", means[is_brief ? count - 1 : 0]);
    for (int i = 1; !is_brief && i < count; i++) {
        text = format_label("%s%s%s", text.text, i + 1 < count ? ", " : " and ", means[i]);
    }
    return text;
}

/* Draws the categories as a bar. The full width stands for the budget, or for the peak if that is larger or the budget
 * is unlimited. */
static void append_bar(struct buffer *text, const struct plan *plan, int64_t budget) {
    double whole = (double)(is_unlimited(budget) ? plan->peak_bytes : max64(plan->peak_bytes, budget));
    char bar[BAR_WIDTH + 1] = {0};
    int64_t bytes = 0;
    int at = 0;
    memset(bar, '.', BAR_WIDTH);
    for (int category = 0; category < COUNT_OF(categories); category++) {
        bytes += category_bytes(plan, category);
        for (; at < min64(llround(BAR_WIDTH * (double)bytes / whole), BAR_WIDTH); at++) {
            bar[at] = categories[category].mark;
        }
    }
    buffer_print(text, "         [%s]\n", bar);
}

/* Ends the line about micro-batches, and says whether they are grouped, how much is recomputed, and what is cut. */
static void append_savings_text(struct buffer *text, const struct plan *plan) {
    if (plan->strategy.sizes.group > 1) {
        buffer_print(text, ", %s at a time through each layer", format_count(plan->strategy.sizes.group).text);
    }
    if (plan->recomputed_sublayers > 0) {
        buffer_print(text, "\n         the backward pass recomputes %d sublayer%s%s", plan->recomputed_sublayers,
                     plural(plan->recomputed_sublayers),
                     plan->strategy.recomputation.is_nested  ? ", by whole blocks and most of them twice"
                     : plan->strategy.recomputation.by_block ? ", by whole blocks"
                                                             : "");
    } else if (plan->strategy.recomputation.is_selective) {
        buffer_print(text, "\n         the backward pass recomputes norms and gated activations");
    }
    if (plan->strategy.sizes.sequence_chunk_rows > 0) {
        buffer_print(text, "\n         feed-forward layers, projections and norms run in chunks of %s tokens",
                     format_count(plan->strategy.sizes.sequence_chunk_rows).text);
    }
    if (plan->head_slices > 0) {
        buffer_print(text, "\n         the vocabulary is cut into %d slices", plan->head_slices);
    } else if (plan->strategy.sizes.slice_numbers > 0) {
        buffer_print(text, "\n         large matrices are cut into slices of rows");
    }
    if (plan->gathers_embeddings) {
        buffer_print(text, "\n         the embedding is offloaded, and only its rows in use are fetched");
    }
    buffer_print(text, "\n");
}

static void append_memory_text(struct buffer *text, const char *heading, const struct plan *plan,
                               const struct device *device) {
    buffer_print(text, "%s%s%s\n", heading, format_use(plan->peak_bytes, device->budget_bytes).text,
                 fit_remark(plan->peak_bytes, device->budget_bytes));
    append_bar(text, plan, device->budget_bytes);
    for (int category = 0; category < COUNT_OF(categories); category++) {
        buffer_print(text, "%s%s %s%s", category % 3 == 0 ? "         " : " ", categories[category].name,
                     format_bytes((double)category_bytes(plan, category)).text, category % 3 == 2 ? "\n" : ",");
    }
}

static void append_offload_text(struct buffer *text, const struct plan *plan, const struct device *device,
                                const struct cost *cost, bool is_worker) {
    const int64_t *bytes = plan->placement.bytes;
    if (bytes[TIER_HOST] > 0) {
        buffer_print(text, "         %s is offloaded %s; an update moves %s\n",
                     format_bytes((double)bytes[TIER_HOST]).text, is_worker ? "to the host" : "there",
                     format_bytes(cost->read_bytes[TIER_HOST] + cost->written_bytes[TIER_HOST]).text);
    }
    if (bytes[TIER_DISK] > 0) {
        buffer_print(text, "%-9s%s is offloaded to %s%s; an update reads %s and writes %s\n", is_worker ? "" : "Disk",
                     format_bytes((double)bytes[TIER_DISK]).text,
                     strcmp(device->spill_folder, ".") == 0 ? "this folder" : device->spill_folder,
                     fit_remark(bytes[TIER_DISK], device->disk_budget_bytes),
                     format_bytes(cost->read_bytes[TIER_DISK]).text, format_bytes(cost->written_bytes[TIER_DISK]).text);
    }
}

static void append_host_text(struct buffer *text, const struct run_plan *run, int64_t bytes, int64_t budget,
                             const char *where) {
    buffer_print(text, "Host     at most %s%s%s%s\n", format_use(bytes, budget).text,
                 run->machine.assumes_memory ? " (assumed; see --host-memory)" : "", where, fit_remark(bytes, budget));
}

static void append_single_text(struct buffer *text, const struct run_plan *run, const struct cost *cost) {
    const struct plan *plan = &run->plan;
    const struct label batch = format_count(run->request.tokens);
    const struct label micro_batch = format_count(plan_micro_batch_tokens(plan, &run->request));
    int64_t count = divide_up(run->request.sequences, plan->strategy.sizes.micro_batch_sequences);
    buffer_print(text, "Device   %s (%s)\n", run->device.name, run->device.detail);
    if (packs_by_tokens(&run->request)) {
        buffer_print(text, "Update   about %s target tokens, in micro-batches of up to %s", batch.text,
                     micro_batch.text);
    } else {
        buffer_print(text, "Update   %s tokens, in %s micro-batch%s of %s", batch.text, format_count(count).text,
                     count == 1 ? "" : "es", micro_batch.text);
    }
    append_savings_text(text, plan);
    append_memory_text(text, "Memory   ", plan, &run->device);
    if (device_is_gpu(&run->device)) {
        append_host_text(text, run, plan->host_peak_bytes, run->device.host_budget_bytes, "");
    } else if (run->machine.assumes_memory && !run->has_stated_memory) {
        buffer_print(text, "         the machine's memory is assumed; see --host-memory\n");
    }
    append_offload_text(text, plan, &run->device, cost, false);
}

static void append_worker_text(struct buffer *text, const struct run_plan *run, const struct worker_plan *worker) {
    const struct partition partition = worker->request.partition;
    const struct program *whole = &run->plan.program;
    buffer_print(text, ": %.0f%% of the work, idle %.0f%% of the time\n         ", 100 * worker->share,
                 100 * worker_idle_share(run->parallel, worker));
    if (partition_is_stage(partition)) {
        buffer_print(text, "sections %d to %d of %d, in ", partition.partitioning->first_sections[partition.index],
                     partition_last_section(whole, partition), program_section_count(whole));
    }
    buffer_print(text, "micro-batches of up to %s", format_count(worker_micro_batch_tokens(worker)).text);
    append_savings_text(text, &worker->plan);
    append_memory_text(text, "         memory ", &worker->plan, &worker->device);
    append_offload_text(text, &worker->plan, &worker->device, &worker->cost, true);
}

static void append_parallel_text(struct buffer *text, const struct run_plan *run) {
    const struct parallel_plan *parallel = run->parallel;
    const struct host_use *host = &parallel->fullest_host;
    const char *why_alone = parallel->fits_data_parallel ? "on one device, since more would be no faster"
                                                         : "on one device, since others are too small to help";
    buffer_print(text, "Update   %s%s tokens, %s\n", packs_by_tokens(&run->request) ? "about " : "",
                 format_count(run->request.tokens).text,
                 parallel->partitioning.count == 1 ? why_alone
                 : parallel->partitioning.is_pipeline
                     ? "through a pipeline: each device has some of the layers, so their memory is pooled"
                     : "shared out: the model is copied to each device, so their memory is not pooled");
    for (int i = 0; i < run->cluster.count; i++) {
        const struct cluster_device *listed = &run->cluster.devices[i];
        const struct worker_plan *worker = parallel_worker_on(parallel, listed);
        buffer_print(text, "Device   %s (%s)%s", listed->name.text, listed->device.detail,
                     worker ? "" : ": not used\n");
        if (worker) {
            append_worker_text(text, run, worker);
        }
    }
    append_host_text(text, run, host->peak_bytes, host->budget_bytes,
                     run->cluster.ranks > 1 ? format_label(" on rank %d, the fullest", host->rank).text : "");
}

static void append_limit_text(struct buffer *text, const struct run_plan *run, const struct speed *speed) {
    buffer_print(text, "\n         limited by %s", limit_name(speed->limit));
    if (speed->limit == LIMIT_INPUT) {
        buffer_print(text, ": a core of the host cannot start kernels as fast as the card ends them");
        return;
    }
    buffer_print(text, " for %s of the time", format_share(speed->shares[speed->limit]).text);
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        if (limit != speed->limit && speed->shares[limit] >= WORTH_NAMING) {
            buffer_print(text, ", by %s for %s", limit_name(limit), format_share(speed->shares[limit]).text);
        }
    }
    if (run->plan.placement.bytes[TIER_DISK] > 0) {
        buffer_print(text, ", with %s %s MB/s",
                     run->device.has_measured_disk ? "this disk's" : "a disk like a SATA SSD, of",
                     format_rough(run->device.rates.disk_bytes / 1e6).text);
    }
}

static void append_speed_text(struct buffer *text, const struct run_plan *run, const struct speed *speed) {
    const struct parallel_plan *parallel = run->parallel;
    const struct machine *machine = &run->machine;
    buffer_print(text, "Speed    about %s tokens/s (%s), %s", format_rough(speed->tokens_per_second).text,
                 format_speed_range(speed).text, basis_text(speed->basis));
    append_limit_text(text, run, speed);
    buffer_print(text, "\n         feeding takes %s of %s %d core%s", format_share(speed->feeding_share).text,
                 *machine->host.text       ? format_label("the %s's", machine->host.text).text
                 : *machine->hardware.text ? "a host's"
                                           : "this machine's",
                 machine->cores, plural(machine->cores));
    if (parallel && parallel->partitioning.count > 1 && parallel->fits && parallel->single_device_seconds > 0) {
        buffer_print(text, "\n         %.2g times that of the best device alone",
                     parallel->single_device_seconds / parallel->seconds);
    } else if (parallel && parallel->partitioning.count == 1 && parallel->fits_data_parallel) {
        buffer_print(text, "\n         a larger --batch-tokens would give the devices more to do between exchanges");
    }
    if (machine->shares_lanes) {
        buffer_print(text,
                     "\n         the cards share the host's PCIe lanes, used or not; plan for one to see it with all");
    }
}

/* " on weights in NF4": the stored type of the frozen linear layers, unless that is fp32. */
static struct label frozen_type_text(const struct program *program) {
    for (const struct parameter *p = program->parameters; p < program->parameters + program->parameter_count; p++) {
        enum value_type type = program->values[p->value].type;
        if (p->is_linear && type != TYPE_F32) {
            return format_label(" on weights in %s", type == TYPE_INT8  ? "int8"
                                                     : type == TYPE_NF4 ? "NF4"
                                                                        : precision_name(type));
        }
    }
    return (struct label){0};
}

/* Says what is trained, unless that is the whole model. */
static void append_trained_text(struct buffer *text, const struct run_plan *run) {
    const struct program *program = &run->plan.program;
    const struct plan_request *request = &run->request;
    int64_t trained = program_parameter_total(program);
    if (trained == program_weight_total(program)) {
        return;
    }
    buffer_print(text, "         %s of them are trained", format_count(trained).text);
    if (request->model.lora.rank > 0) {
        buffer_print(text, ", in adapters of rank %d%s", request->model.lora.rank, frozen_type_text(program).text);
        buffer_print(text, "%s", request->model.tuning->whole.text[0] ? " and in modules_to_save" : "");
    }
    int64_t rows = max64(program->values[program->tables[TABLE_INPUT].rows.value].rows,
                         program->values[program->tables[TABLE_OUTPUT].rows.value].rows);
    if (rows > 0) {
        buffer_print(text, ", %s the rows of %s token%s", request->model.lora.rank > 0 ? "and in" : "including",
                     format_count(rows).text, plural(rows));
    }
    buffer_print(text, "%s\n", request->model.lora.rank > 0 ? "" : ", and the rest are frozen");
}

/* What a plan that fits by offloading needs besides the device: ", with 9.5 GiB of host memory". */
static struct label offloading_text(const struct plan *plan) {
    const bool has_host = plan->fits && plan->placement.bytes[TIER_HOST] > 0;
    const bool has_disk = plan->fits && plan->placement.bytes[TIER_DISK] > 0;
    const struct label host = format_label("%s of host memory", format_bytes((double)plan->host_peak_bytes).text);
    const struct label disk = format_label("%s of disk", format_bytes((double)plan->placement.bytes[TIER_DISK]).text);
    return format_label("%s%s%s%s", has_host || has_disk ? ", with " : "", has_host ? host.text : "",
                        has_host && has_disk ? " and " : "", has_disk ? disk.text : "");
}

void run_plan_append_text(struct buffer *text, const struct run_plan *run) {
    const struct plan *plan = &run->plan;
    const struct plan_request *request = &run->request;
    buffer_print(text, "Model    %s: %s parameters, context %s, %s\n", run->model_name,
                 format_count(program_weight_total(&plan->program)).text, format_count(request->context).text,
                 precision_name(request->precision));
    append_trained_text(text, run);
    buffer_print(text, "Fits     %s%s\n", run_plan_fit_text(run, false).text, offloading_text(plan).text);
    const struct speed speed = run_plan_speed(run);
    if (run->parallel) {
        append_parallel_text(text, run);
    } else {
        append_single_text(text, run, &speed.cost);
    }
    append_speed_text(text, run, &speed);
    for (int i = 0; plan->fits && i < min64(run->suggestion_count, MAX_FASTER_SHOWN); i++) {
        buffer_print(text, "\n%-9swith %s", i == 0 ? "Faster" : "", suggestion_text(&run->suggestions[i]).text);
    }
    if (plan->fits && run->suggestion_count == 0 && *run->machine.hardware.text) {
        buffer_print(text, "\nFaster   no other setting would be more than 10%% faster");
    }
    if (*run->other_precision.options.text) {
        buffer_print(text, "\nCompare  %s", suggestion_text(&run->other_precision).text);
    }
}
