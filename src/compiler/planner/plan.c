/* Compiles a request with a given strategy (see plan.h): builds the program, runs the passes, and adds up the
 * memory. */
#include "compiler/planner/compiler.h"

#include "base/spill.h"

#include <math.h>
#include <stdlib.h>

enum {
    PREFILL_TOKENS = 256, /* the most tokens of a prompt that one decoding call takes */
    /* A pooled model's micro-batch has room for a sequence, and for its outputs, in this many tokens. */
    TOKENS_PER_POOLED_SEQUENCE = 8,
    /* Beam search for an encoder-decoder is sized to take about the memory of a training micro-batch's activations. */
    TOKENS_PER_HYPOTHESIS = 8,
    CACHE_ROWS_PER_HYPOTHESIS = 64,
    /* A decoder-only model gets fewer hypotheses, since its KV cache also holds the prompts and its answers are
     * long. */
    DECODER_HYPOTHESES = 16,
    DECODER_CACHE_CONTEXTS = 2,
    /* The memory in which Jansson holds the safetensors header entries of a weight's two optimizer moments. */
    HEADER_BYTES_PER_PARAMETER = 2048,
    /* The planner's own memory, as a multiple of the size of the built program's ops. It holds that program, and a
     * longer, rewritten one both before and after a pass. */
    PLANNING_COPIES = 6,
    /* The same for a search, whose longest candidates recompute and offload everything, as measured. */
    SEARCHING_COPIES = 18,
    /* The most that a search takes in addition, for the ops on the slices of a large vocabulary's tables. */
    SLICING_BYTES = 6 << 20,
};

/* Returns the kind of rows that an op's work is in proportion to: that of its first operand whose rows follow the
 * batch. */
static enum rows_kind batch_rows_of(const struct program *program, const struct op *op) {
    enum rows_kind kind = ROWS_FIXED;
    for (int i = 0; i < OPERAND_SCRATCH && kind == ROWS_FIXED; i++) {
        kind = program->values[op->operands[i].value].rows_kind;
    }
    return kind;
}

/* Asks the device for the scratch size and cost estimate of each op that has none yet, or that a pass has resized.
 * Fails if the device lacks an op. */
static bool add_scratch_and_work(struct program *program, const struct device *device, snug_error *error) {
    for (int i = 0; i < program->op_count && !program_failed(program); i++) {
        if (program->ops[i].kind >= OP_SEND || program->ops[i].work.launches > 0) {
            continue;
        }
        int64_t bytes = device->scratch_bytes(device, program, &program->ops[i]);
        if (bytes < 0) {
            return FAIL(error, SNUG_INVALID, "this model needs the op %s, which %s lacks.",
                        op_describe(program->ops[i].kind)->name, device->name);
        }
        program->ops[i].work = device->work(device, program, &program->ops[i]);
        program->ops[i].work.rows_kind = (uint8_t)batch_rows_of(program, &program->ops[i]);
        struct value scratch = {ROLE_SCRATCH, TYPE_BYTE, ROWS_FIXED, bytes, 1};
        program->ops[i].operands[OPERAND_SCRATCH] = bytes > 0 ? program_add_value(program, scratch) : NO_VIEW;
    }
    return true;
}

static struct slab_rules slab_rules_for(const struct device *device, struct strategy strategy) {
    int64_t alignment = device_is_gpu(device) ? GPU_ALIGNMENT : strategy.offloads ? DISK_ALIGNMENT : HOST_ALIGNMENT;
    return (struct slab_rules){alignment, device->own.largest_slab_bytes};
}

bool plan_place(struct plan *plan, const struct device *device, snug_error *error) {
    struct slab_rules rules = slab_rules_for(device, plan->strategy);
    return add_scratch_and_work(&plan->program, device, error) && program_verify(&plan->program, error) &&
           placement_measure(&plan->placement, &plan->program, rules, error) &&
           placement_compute(&plan->placement, &plan->program, rules, error);
}

void plan_separate_values(struct plan *plan) {
    placement_separate(&plan->placement, &plan->program);
    plan->separate_values = true;
}

int64_t program_host_bytes(const struct program *program) {
    int64_t per_value = sizeof(struct value) + sizeof(struct lifetime) + sizeof(struct address) + 2 * sizeof(int64_t);
    int64_t staged = program_result_floats(program);
    for (enum port port = 0; port < PORT_RESULT; port++) {
        staged += port_elements(program, port);
    }
    if (port_elements(program, PORT_CHOICES) > 0) {
        /* Beam search also keeps its own input buffers, the hypotheses' tokens, two copies of their KV cache rows, and
         * the best finished translations. */
        staged += staged + 4 * port_elements(program, PORT_KEY_ROWS) + 2 * port_elements(program, PORT_CHOICES);
    }
    return program->op_count * (int64_t)sizeof(struct op) + program->value_count * per_value +
           program->parameter_count * ((int64_t)sizeof(struct parameter) + HEADER_BYTES_PER_PARAMETER) +
           staged * FLOAT_BYTES;
}

static struct beam_capacity beam_capacity_for(const struct plan_request *request, struct strategy strategy) {
    int64_t beam = request->beam;
    int64_t context = request->context;
    bool has_encoder = request->model.has_encoder;
    if (beam == 0) {
        return (struct beam_capacity){0};
    }
    int64_t preferred =
        has_encoder ? min64(strategy.sizes.micro_batch_sequences * context / TOKENS_PER_HYPOTHESIS, MAX_HYPOTHESES)
                    : DECODER_HYPOTHESES;
    preferred = request->max_hypotheses ? min64(preferred, request->max_hypotheses) : preferred;
    int64_t hypotheses =
        max64((strategy.hypotheses ? min64(strategy.hypotheses, preferred) : preferred) / beam, 1) * beam;
    int64_t rows =
        has_encoder ? hypotheses * min64(CACHE_ROWS_PER_HYPOTHESIS, context) : DECODER_CACHE_CONTEXTS * context;
    /* Each hypothesis returns 2 x beam tokens, so that `beam` can continue even if every hypothesis has the end token
     * among its best. */
    return (struct beam_capacity){hypotheses, max64(beam * context, rows),
                                  (int)min64(2 * beam + request->model.spare_choices, request->model.vocabulary)};
}

static int64_t sequence_capacity(const struct plan_request *request, int64_t micro_batch_sequences) {
    const int64_t tokens = micro_batch_sequences * request->context;
    return request->model.outputs > 0 ? max64(tokens / TOKENS_PER_POOLED_SEQUENCE, micro_batch_sequences)
           : packs_by_tokens(request) ? tokens
                                      : micro_batch_sequences;
}

/* Builds the segments that the request needs. A training program includes its validation, which therefore shares the
 * weights and cannot run out of memory later. */
static void build_segments(struct program *program, const struct plan_request *request, struct strategy strategy) {
    bool has_encoder = request->model.has_encoder;
    int64_t tokens = strategy.sizes.micro_batch_sequences * request->context;
    struct build_settings settings = {
        .kind = SEGMENT_TRAIN,
        .repeats = 1,
        .longest = request->context,
        .loss_chunk_rows = (int)strategy.sizes.loss_chunk_rows,
        .label_smoothing = request->label_smoothing,
        .typical_length = request->typical_length,
        .masks_loss = request->masks_loss || request->masked_share > 0,
        .weighs_targets = request->looks_ahead,
        .precision = request->precision,
        .frozen = request->frozen,
    };
    program_set_capacity(program, tokens, sequence_capacity(request, strategy.sizes.micro_batch_sequences), tokens);
    if (request->purpose == PLAN_TRAIN) {
        model_build(program, &request->model, settings);
        append_update(program, request->optimizer);
        allow_bf16_products(program, 0);
    }
    /* Validation does not use int8, so that its scores are those that any tool gets from the saved model. */
    settings.precision =
        request->purpose == PLAN_TRAIN && request->precision == TYPE_INT8 ? TYPE_F32 : request->precision;
    settings.kind = SEGMENT_EVALUATE;
    if (request->purpose != PLAN_DECODE) {
        model_build(program, &request->model, settings);
    }
    if (request->looks_ahead) {
        struct build_settings forward = settings;
        forward.kind = SEGMENT_FORWARD;
        forward.precision = request->precision;
        model_build(program, &request->model, forward);
        allow_bf16_products(program, program->segments[SEGMENT_FORWARD].first_op);
    }
    settings.kind = SEGMENT_DECODE;
    if (request->beam > 0) {
        struct beam_capacity beam = beam_capacity_for(request, strategy);
        settings.choices = beam.choices;
        settings.cache_rows = beam.cache_rows;
        program_set_capacity(program, has_encoder ? beam.hypotheses : max64(beam.hypotheses, request->context),
                             beam.hypotheses, tokens);
        model_build(program, &request->model, settings);
    } else if (request->purpose == PLAN_DECODE) {
        program_set_capacity(program, min64(tokens, PREFILL_TOKENS), 1, tokens);
        model_build(program, &request->model, settings);
    }
}

bool compiler_build(struct compiler *compiler, struct strategy strategy, snug_error *error) {
    const struct strategy *last = &compiler->built_for;
    if (last->sizes.micro_batch_sequences == strategy.sizes.micro_batch_sequences &&
        last->sizes.loss_chunk_rows == strategy.sizes.loss_chunk_rows && last->hypotheses == strategy.hypotheses) {
        return true;
    }
    compiler_free(compiler);
    if (!program_init(&compiler->built, 0, 0, error)) {
        return false;
    }
    build_segments(&compiler->built, compiler->request, strategy);
    compiler->built_for = strategy;
    return add_scratch_and_work(&compiler->built, compiler->device, error);
}

static void apply_passes(const struct compiler *compiler, struct plan *plan) {
    const struct plan_request *request = compiler->request;
    const struct strategy *strategy = &plan->strategy;
    struct program *program = &plan->program;
    int64_t runs = 1;
    if (request->purpose == PLAN_TRAIN) {
        runs = divide_up(request->sequences, strategy->sizes.micro_batch_sequences * strategy->sizes.group);
        /* With packing or with several devices, an update's number of micro-batches is known only at run time, so the
         * plan must allow for gradient accumulation. */
        program->segments[SEGMENT_TRAIN].repeats =
            max64(runs, packs_by_tokens(request) || request->partition.partitioning ? 2 : 1);
        if (request->partition.partitioning) {
            partition_program(program, request->partition);
        }
        if (request->optimizer.kind == OPTIMIZER_MUON && device_is_gpu(compiler->device)) {
            batch_muon(program, type_is_half(request->precision) ? request->precision : TYPE_F32);
        }
        plan->recomputed_sublayers = recompute(program, strategy->recomputation);
    }
    slice_matrices(program, strategy->sizes.slice_numbers);
    if (request->purpose == PLAN_TRAIN) {
        group_micro_batches(program, (int)strategy->sizes.group);
        if (partition_is_stage(request->partition)) {
            interleave_micro_batches(program, request->partition);
        }
    }
    if (strategy->offloads) {
        struct transfer_settings settings = {.has_host = device_is_gpu(compiler->device)};
        for (enum segment_kind kind = 0; kind < SEGMENT_COUNT; kind++) {
            settings.overlaps[kind] =
                strategy->overlap < (kind == SEGMENT_UPDATE ? OVERLAP_EXCEPT_UPDATE : OVERLAP_NONE);
        }
        choose_tiers(program, strategy, runs, compiler->device->own.largest_slab_bytes);
        gather_embeddings(program);
        add_transfers(program, settings);
    }
    if (strategy->sizes.slice_numbers > 0 || strategy->sizes.sequence_chunk_rows > 0) {
        chunk_sequences(program, strategy->sizes.sequence_chunk_rows);
    }
    if (compiler->device->max_joined_ops > 0) {
        join_launches(program, compiler->device->max_joined_ops,
                      !strategy->offloads && plan->recomputed_sublayers == 0);
        fuse_gradient_casts(program);
    }
}

static int64_t planning_bytes(const struct compiler *compiler) {
    const struct value *head = &compiler->built.values[compiler->built.tables[TABLE_OUTPUT].weight.value];
    int64_t op_bytes = (int64_t)sizeof(struct op) * compiler->built.op_count;
    return compiler->is_searching ? op_bytes * SEARCHING_COPIES + min64(head->rows * head->columns / 4, SLICING_BYTES)
                                  : op_bytes * PLANNING_COPIES;
}

/* Sets the plan's peak memory on the device and on the host, and whether it fits. */
static void compute_peaks(const struct compiler *compiler, struct plan *plan) {
    const struct plan_request *request = compiler->request;
    const struct device *device = compiler->device;
    const int64_t *bytes = plan->placement.bytes;
    const struct exchange_sizes *exchange = &plan->exchange;
    bool is_gpu = device_is_gpu(device);
    int64_t working_bytes = bytes[is_gpu ? TIER_HOST : TIER_DEVICE] + (bytes[TIER_DISK] > 0 ? SPILL_MEMORY_BYTES : 0) +
                            request->host_bytes + exchange->owned_bytes + exchange->mirror_bytes +
                            exchange->stream_bytes +
                            request->host_bytes_per_sequence * plan->strategy.sizes.micro_batch_sequences;
    plan->host_peak_bytes = device->reserve_bytes + program_host_bytes(&plan->program) +
                            max64(working_bytes, max64(request->preparation_bytes, planning_bytes(compiler)));
    plan->peak_bytes = is_gpu ? device->own.reserve_bytes + bytes[TIER_DEVICE] : plan->host_peak_bytes;
    plan->fits = plan->peak_bytes <= device->budget_bytes && plan->host_peak_bytes <= device_host_budget(device) &&
                 bytes[TIER_DISK] <= device->disk_budget_bytes && !plan->placement.is_oversized;
}

bool compiler_measure(struct compiler *compiler, struct strategy strategy, struct plan *plan, snug_error *error) {
    strategy.sizes.group = max64(strategy.sizes.group, 1);
    strategy.resident_bytes[TIER_HOST] *= device_is_gpu(compiler->device);
    placement_free(&plan->placement);
    *plan = (struct plan){.program = plan->program,
                          .strategy = strategy,
                          .beam_capacity = beam_capacity_for(compiler->request, strategy),
                          .slowdown = 1};
    if (!compiler_build(compiler, strategy, error) || !program_copy(&plan->program, &compiler->built, error)) {
        return false;
    }
    if (!program_failed(&plan->program)) {
        apply_passes(compiler, plan);
    }
    if (!add_scratch_and_work(&plan->program, compiler->device, error) || !program_check(&plan->program, error) ||
        !placement_measure(&plan->placement, &plan->program, slab_rules_for(compiler->device, strategy), error)) {
        return false;
    }
    plan->exchange = exchange_measure(&plan->program, compiler->request->partition, device_is_gpu(compiler->device));
    compute_peaks(compiler, plan);
    return true;
}

/* Records what the passes have made of the head and the embeddings, for the plan's description. */
static void note_cuts(struct plan *plan) {
    const struct program *program = &plan->program;
    for (int id = 1; id < program->value_count; id++) {
        const struct value *slice = &program->values[id];
        if (slice->whole && slice->whole == program->tables[TABLE_OUTPUT].weight.value && slice->first_row == 0) {
            plan->head_slices = (int)divide_up(program->values[slice->whole].rows, slice->rows);
        }
    }
    for (int i = 0; i < program->op_count; i++) {
        plan->gathers_embeddings |= program->ops[i].kind == OP_GATHER;
    }
}

bool compiler_place(const struct compiler *compiler, struct plan *plan, snug_error *error) {
    /* A fresh copy drops the spare capacity that the passes have left in the program. */
    struct program grown = plan->program;
    plan->program = (struct program){0};
    bool ok = program_copy(&plan->program, &grown, error);
    program_free(&grown);
    ok = ok && program_verify(&plan->program, error) &&
         placement_compute(&plan->placement, &plan->program, slab_rules_for(compiler->device, plan->strategy), error);
    if (ok) {
        compute_peaks(compiler, plan);
        note_cuts(plan);
    }
    return ok;
}

void plan_apply_checking_mode(struct plan *plan) {
    if (getenv("SNUG_CHECK_MEMORY")) {
        plan_separate_values(plan);
    }
}

bool plan_compile(struct plan *plan, const struct plan_request *request, const struct device *device,
                  struct strategy strategy, snug_error *error) {
    struct compiler compiler = {request, device};
    *plan = (struct plan){0};
    bool ok = compiler_measure(&compiler, strategy, plan, error) && compiler_place(&compiler, plan, error);
    compiler_free(&compiler);
    if (ok) {
        plan_apply_checking_mode(plan);
    }
    return ok;
}

void compiler_free(struct compiler *compiler) {
    program_free(&compiler->built);
    compiler->built_for = (struct strategy){0};
}

/* Returns how many micro-batches an update of `tokens` takes, and how full they are on average. */
static struct load update_load(const struct plan *plan, const struct plan_request *request, double tokens) {
    double capacity = (double)plan_micro_batch_tokens(plan, request);
    double sources = request->lengths.source_ratio > 0 ? request->lengths.source_ratio * tokens : tokens;
    struct load load = full_micro_batch();
    load.micro_batches = ceil(fmax(tokens, sources) / capacity);
    load.fill[ROWS_TOKENS] = load.fill[ROWS_SEQUENCES] = tokens / (load.micro_batches * capacity);
    load.fill[ROWS_SOURCE_TOKENS] = load.fill[ROWS_SOURCES] = sources / (load.micro_batches * capacity);
    load.fill[ROWS_SCORED] = (tokens - (double)request->prompt_tokens) / (load.micro_batches * capacity);
    load.fill[ROWS_SCORED] *= request->masked_share > 0 ? request->masked_share : 1;
    if (request->model.outputs > 0) {
        double length = request->lengths.mean > 0 ? request->lengths.mean : request->typical_length;
        load.fill[ROWS_SEQUENCES] *= fmin(TOKENS_PER_POOLED_SEQUENCE / fmax(length, 1), 1);
    }
    load.length_ratio = request->lengths.mean > 0 ? request->lengths.mean / request->typical_length : 1;
    return load;
}

struct cost plan_update_cost(const struct plan *plan, const struct plan_request *request, const struct device *device,
                             const struct device_rates *rates) {
    const struct program *program = &plan->program;
    double tokens = (double)(request->tokens > 0 ? request->tokens + request->prompt_tokens
                                                 : request->sequences * request->context);
    const struct load load = update_load(plan, request, tokens);
    const struct load once = full_micro_batch();
    struct cost cost = {0};
    static const enum segment_kind segments[] = {
        [PLAN_TRAIN] = SEGMENT_TRAIN, [PLAN_EVALUATE] = SEGMENT_EVALUATE, [PLAN_DECODE] = SEGMENT_DECODE};
    cost_add_segment(&cost, program, segments[request->purpose], &load, device, rates);
    cost_add_segment(&cost, program, SEGMENT_BACKWARD, &load, device, rates);
    cost_add_segment(&cost, program, SEGMENT_FORWARD, &load, device, rates);
    double before = cost.seconds;
    cost_add_segment(&cost, program, SEGMENT_REDUCE, &once, device, rates);
    cost_add_segment(&cost, program, SEGMENT_UPDATE, &once, device, rates);
    cost.updating_seconds = cost.seconds - before;
    cost_add_feeding(&cost, tokens, rates);
    return cost;
}

void plan_free(struct plan *plan) {
    program_free(&plan->program);
    placement_free(&plan->placement);
    *plan = (struct plan){0};
}
