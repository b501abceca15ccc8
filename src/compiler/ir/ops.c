/* The table of op descriptors, and the backward rules and cost formulas that it refers to. */
#include "compiler/ir/ops.h"

#include "compiler/ir/attention.h"
#include "compiler/ir/backward.h"

static double rows_of(const struct program *program, struct view view) {
    return (double)program->values[view.value].rows;
}

static double elements_of(const struct program *program, struct view view) {
    return rows_of(program, view) * view.columns;
}

static double bytes_of(const struct program *program, struct view view) {
    return rows_of(program, view) * (double)row_bytes(program->values[view.value].type, view.columns);
}

/* Wraps a count of elements or bytes as an amount, which scales with the batch if the rows of `view` do. */
static struct amount amount_like(const struct program *program, struct view view, double value) {
    return program->values[view.value].rows_kind == ROWS_FIXED ? amount_fixed(value) : amount_of_batch(value);
}

struct amount operand_elements(const struct program *program, const struct op *op, int operand) {
    return amount_like(program, op->operands[operand], elements_of(program, op->operands[operand]));
}

struct amount operand_bytes(const struct program *program, const struct op *op, int operand) {
    return amount_like(program, op->operands[operand], bytes_of(program, op->operands[operand]));
}

static void embed_backward(struct backward *backward, struct op *op) {
    struct view gradient = gradient_of(backward, op->operands[EMBED_OUT]);
    struct view read = op->operands[op->operands[EMBED_ROWS].value ? EMBED_ROWS : EMBED_TABLE];
    struct view table = gradient_target(backward, read);
    table.transposed = read.transposed;
    if (table.value) {
        backward_emit(backward, &(struct op){OP_EMBED_BACKWARD,
                                             {gradient, op->operands[EMBED_IDS], table, op->operands[EMBED_SLOTS]},
                                             .scale = op->scale,
                                             .first_row = op->first_row,
                                             .padding = op->padding});
    }
    gradient_add(backward, op->operands[EMBED_ADDEND], gradient);
}

/* An embedding reads only the rows that the ids name, and not the whole table. */
static struct amount embed_extra_bytes(const struct program *program, const struct op *op) {
    return amount_add(operand_bytes(program, op, EMBED_OUT), -1, operand_bytes(program, op, EMBED_TABLE));
}

/* The backward op reads and writes the rows that the ids name, and passes over the whole table only to clear it. */
static struct amount embed_backward_extra_bytes(const struct program *program, const struct op *op) {
    struct amount rows = amount_add((struct amount){0}, 2, operand_bytes(program, op, EMBED_BACKWARD_GRADIENT));
    static const double passes_saved[] = {[MERGE_OVERWRITE] = 0, [MERGE_ADD] = -2, [MERGE_ADD_ON_REPEAT] = -1};
    return amount_add(rows, passes_saved[op->operands[EMBED_BACKWARD_TABLE].merge],
                      operand_bytes(program, op, EMBED_BACKWARD_TABLE));
}

static void norm_backward(struct backward *backward, struct op *op) {
    struct view earlier = gradient_take(backward, op->operands[NORM_X]);
    backward_emit(backward, &(struct op){OP_NORM_BACKWARD,
                                         {[NORM_BACKWARD_GRADIENT] = gradient_of(backward, op->operands[NORM_OUT]),
                                          [NORM_BACKWARD_X] = op->operands[NORM_X],
                                          [NORM_BACKWARD_GAIN] = op->operands[NORM_GAIN],
                                          [NORM_BACKWARD_STATISTICS] = op->operands[NORM_STATISTICS],
                                          [NORM_BACKWARD_ADDEND] = earlier,
                                          [NORM_BACKWARD_DX] = gradient_target(backward, op->operands[NORM_X]),
                                          [NORM_BACKWARD_DGAIN] = gradient_target(backward, op->operands[NORM_GAIN]),
                                          [NORM_BACKWARD_DBIAS] = gradient_target(backward, op->operands[NORM_BIAS])},
                                         .gain_offset = op->gain_offset,
                                         .centres = op->centres});
}

static struct view target_if_wanted(struct backward *backward, struct view input) {
    return gradient_is_wanted(backward, input) ? gradient_target(backward, input) : NO_VIEW;
}

static void emit_product(struct backward *backward, struct view a, struct view b, struct view out) {
    if (out.value) {
        backward_emit(backward, &(struct op){OP_MATMUL, {[FUSED_X] = a, [MATMUL_B] = b, [FUSED_OUT] = out}});
    }
}

/* The rule for out = x b + bias; epilogues are fused only after the backward pass is derived. The gradient of x is
 * emitted last, so that the pointwise op that reads it can be fused into it. */
static void matmul_backward(struct backward *backward, struct op *op) {
    struct view gradient = gradient_of(backward, op->operands[FUSED_OUT]);
    struct view x = op->operands[FUSED_X];
    struct view b = op->operands[MATMUL_B];
    struct view bias_gradient = gradient_target(backward, op->operands[FUSED_BIAS]);
    if (bias_gradient.value) {
        backward_emit(backward, &(struct op){OP_SUM_ROWS, {[SUM_X] = gradient, [SUM_OUT] = bias_gradient}});
    }
    emit_product(backward, view_transposed(b.transposed ? gradient : x), b.transposed ? x : gradient,
                 gradient_target(backward, b));
    emit_product(backward, gradient, view_transposed(b), target_if_wanted(backward, x));
}

static double matmul_flops(const struct program *program, const struct op *op) {
    return 2 * (elements_of(program, op->operands[FUSED_X]) + elements_of(program, op->operands[MATMUL_LOW_A])) *
           op->operands[FUSED_OUT].columns;
}

/* An op with a FUSED_FACTOR operand is a gated linear unit here: the builder gives it no bias, scale or dropout. */
static void pointwise_backward(struct backward *backward, struct op *op) {
    struct view gradient = gradient_of(backward, op->operands[FUSED_OUT]);
    gradient_add(backward, op->operands[FUSED_ADDEND], gradient);
    if (op->operands[FUSED_FACTOR].value) {
        struct op gate = {
            OP_GATE_BACKWARD, {gradient, op->operands[FUSED_X], op->operands[FUSED_FACTOR]}, op->activation};
        gate.operands[GATE_DGATE] = target_if_wanted(backward, op->operands[FUSED_X]);
        gate.operands[GATE_DUP] = target_if_wanted(backward, op->operands[FUSED_FACTOR]);
        backward_emit(backward, &gate);
        return;
    }
    if (!gradient_is_wanted(backward, op->operands[FUSED_X])) {
        return;
    }
    if (op->activation == ACTIVATION_NONE && op->dropout.rate == 0 && op->scale == 0) {
        gradient_add(backward, op->operands[FUSED_X], gradient);
        return;
    }
    if (op->activation != ACTIVATION_NONE) {
        /* Saving the derivative takes no more memory than saving the input, and spares the backward pass an exp(). */
        op->operands[FUSED_SLOPE] = program_add_like(backward->program, op->operands[FUSED_OUT]);
    }
    backward_emit(backward, &(struct op){OP_POINTWISE,
                                         {[FUSED_X] = gradient,
                                          [FUSED_FACTOR] = op->operands[FUSED_SLOPE],
                                          [FUSED_PLACES] = op->operands[FUSED_PLACES],
                                          [FUSED_OUT] = gradient_target(backward, op->operands[FUSED_X])},
                                         .dropout = op->dropout,
                                         .scale = op->scale});
}

static void rotate_backward(struct backward *backward, struct op *op) {
    struct view gradient = gradient_of(backward, op->operands[ROTATE_OUT]);
    struct view dx = gradient_target(backward, op->operands[ROTATE_X]);
    backward_emit(
        backward,
        &(struct op){OP_ROTATE, {gradient, op->operands[ROTATE_TABLE], dx}, .scale = -op->scale, .heads = op->heads});
}

static void attention_backward(struct backward *backward, struct op *op) {
    struct op reverse = *op;
    reverse.kind = OP_ATTENTION_BACKWARD;
    reverse.operands[ATTENTION_GRADIENT] = gradient_of(backward, op->operands[ATTENTION_OUT]);
    reverse.operands[ATTENTION_DQ] = gradient_target(backward, op->operands[ATTENTION_Q]);
    reverse.operands[ATTENTION_DK] = gradient_target(backward, op->operands[ATTENTION_K]);
    reverse.operands[ATTENTION_DV] = gradient_target(backward, op->operands[ATTENTION_V]);
    if (gradient_is_wanted(backward, op->operands[ATTENTION_BIAS])) {
        reverse.operands[ATTENTION_DBIAS] = gradient_target(backward, op->operands[ATTENTION_BIAS]);
    }
    backward_emit(backward, &reverse);
}

/* Attention has two matrix products forward and five backward, each over the scores that the mask leaves. */
static double attention_flops(const struct program *program, const struct op *op) {
    double size = (double)op->operands[ATTENTION_Q].columns / op->heads;
    return (op->kind == OP_ATTENTION ? 4 : 10) * size * attention_scores(program, op, 1);
}

static const struct {
    int input;
    int gradient;
} head_gradients[] = {{HEAD_X, HEAD_DX},           {HEAD_WEIGHT, HEAD_DWEIGHT},
                      {HEAD_BIAS, HEAD_DBIAS},     {HEAD_LOW_RANK, HEAD_DLOW_RANK},
                      {HEAD_LORA_B, HEAD_DLORA_B}, {HEAD_ROW_LOGITS, HEAD_DROW_LOGITS}};

/* The logits never exist whole, so the forward op itself computes the gradients while it has each chunk of them. */
static void head_backward(struct backward *backward, struct op *op) {
    for (int i = 0; i < COUNT_OF(head_gradients); i++) {
        struct view input = op->operands[head_gradients[i].input];
        if (gradient_is_wanted(backward, input)) {
            op->operands[head_gradients[i].gradient] = gradient_target(backward, input);
        }
    }
    backward_commit(backward);
}

static void mean_pool_backward(struct backward *backward, struct op *op) {
    struct view gradient = gradient_of(backward, op->operands[POOL_OUT]);
    struct view dx = gradient_target(backward, op->operands[POOL_X]);
    backward_emit(backward, &(struct op){OP_MEAN_POOL_BACKWARD, {gradient, op->operands[POOL_SPANS], dx}});
}

static void output_loss_backward(struct backward *backward, struct op *op) {
    op->operands[OUTPUT_LOSS_DX] = gradient_target(backward, op->operands[OUTPUT_LOSS_X]);
    backward_commit(backward);
}

bool head_has_gradients(const struct op *op) {
    bool found = false;
    for (int i = 0; i < COUNT_OF(head_gradients); i++) {
        found |= op->operands[head_gradients[i].gradient].value != 0;
    }
    return found;
}

int head_products(const struct op *op) {
    return 1 + (op->operands[HEAD_DX].value != 0) + (op->operands[HEAD_DWEIGHT].value != 0);
}

double head_logits(const struct program *program, const struct op *op) {
    return rows_of(program, op->operands[HEAD_X]) * rows_of(program, op->operands[HEAD_WEIGHT]);
}

static double head_flops(const struct program *program, const struct op *op) {
    int ranks =
        op->operands[HEAD_LOW_RANK].columns + op->operands[HEAD_DLOW_RANK].columns + op->operands[HEAD_DLORA_B].columns;
    return 2 * head_logits(program, op) * (head_products(op) * op->operands[HEAD_X].columns + ranks);
}

/* Each of the head's matrix products reads or writes all logits once. For each chunk of rows it also reads the weight,
 * or writes the weight's gradient. */
static struct amount head_extra_bytes(const struct program *program, const struct op *op) {
    double later_chunks = (double)(divide_up((int64_t)rows_of(program, op->operands[HEAD_X]), op->chunk_rows) - 1);
    return amount_of_batch(head_products(op) * (head_logits(program, op) * FLOAT_BYTES +
                                                later_chunks * bytes_of(program, op->operands[HEAD_WEIGHT])));
}

/* Only the replaced columns are written, and none is read. */
static struct amount columns_extra_bytes(const struct program *program, const struct op *op) {
    return amount_add(operand_bytes(program, op, COLUMNS_X), -2, operand_bytes(program, op, COLUMNS_OUT));
}

static struct amount cache_extra_bytes(const struct program *program, const struct op *op) {
    return amount_add(operand_bytes(program, op, CACHE_X), -1, operand_bytes(program, op, CACHE_OUT));
}

static struct amount adafactor_extra_bytes(const struct program *program, const struct op *op) {
    return amount_fixed(3 * bytes_of(program, op->operands[UPDATE_GRADIENT]));
}

int64_t orthogonalized_side(const struct program *program, const struct op *op) {
    struct view x = op->operands[ORTHOGONALIZE_X];
    return min64(program->values[x.value].rows / op->matrices, x.columns);
}

/* Each pass has two products with X, and four of squares for each iteration, less three. */
double orthogonalize_flops(const struct program *program, const struct op *op, double symmetric_share, bool restarts) {
    double side = (double)orthogonalized_side(program, op);
    double elements = elements_of(program, op->operands[ORTHOGONALIZE_X]);
    double passes = 1 + restarts;
    double symmetric = passes * elements + (4 * MUON_ITERATIONS - 3 * passes) * op->matrices * side * side;
    return 2 * side * (symmetric_share * symmetric + passes * elements);
}

static double fewest_orthogonalize_flops(const struct program *program, const struct op *op) {
    return orthogonalize_flops(program, op, 0.5, false);
}

/* Muon finds its direction's norm in one pass, and normalizes the direction in another. */
static struct amount muon_extra_bytes(const struct program *program, const struct op *op) {
    return amount_fixed(3 * bytes_of(program, op->operands[MUON_GRADIENT]));
}

enum {
    /* Short names for the table below. */
    IN = ACCESS_READ,
    OUT = ACCESS_WRITE,
    IN_OUT = ACCESS_READ | ACCESS_WRITE,
    MAYBE_IN = ACCESS_READ | ACCESS_OPTIONAL,
    MAYBE_OUT = ACCESS_WRITE | ACCESS_OPTIONAL,
    SUM = ACCESS_WRITE | ACCESS_MERGES,
    MAYBE_SUM = SUM | ACCESS_OPTIONAL,
    HALF = ACCESS_MAY_BE_HALF,
    FACTOR = ACCESS_READ | HALF | ACCESS_IS_HALF,
    TRANSPOSABLE = ACCESS_TRANSPOSES
};

// clang-format off
#define EPILOGUE_OPERANDS                                                                                              \
    [FUSED_BIAS] = {"bias", "1n", MAYBE_IN}, [FUSED_FACTOR] = {"factor", "mn", MAYBE_IN | HALF},                         \
    [FUSED_PLACES] = {"places", "m2", MAYBE_IN}, [FUSED_ADDEND] = {"addend", "mn", MAYBE_IN | HALF},                     \
    [FUSED_SLOPE] = {"slope", "mn", MAYBE_OUT | HALF}

#define ATTENTION_INPUTS                                                                                               \
    {"q", "rc", IN | HALF}, {"k", "kd", IN | HALF}, {"v", "kd", IN | HALF}, {"spans", "s4", IN},                       \
    {"places", "r2", MAYBE_IN}

static const struct op_descriptor descriptors[OP_KIND_COUNT] = {
    [OP_EMBED] = {"embed",
        {{"table", "vc", IN | TRANSPOSABLE}, {"ids", "r1", IN}, {"addend", "rc", MAYBE_IN}, {"out", "rc", OUT},
         {"rows", "nc", MAYBE_IN}, {"slots", "v1", MAYBE_IN}},
        .backward = embed_backward, .extra_bytes = embed_extra_bytes},
    [OP_EMBED_BACKWARD] = {"embed-backward",
        {{"gradient", "rc", IN}, {"ids", "r1", IN}, {"table", "nc", SUM | TRANSPOSABLE},
         {"slots", "v1", MAYBE_IN}},
        .flops_per_element = 1, .extra_bytes = embed_backward_extra_bytes},
    [OP_NORM] = {"norm",
        {{"x", "rc", IN}, {"gain", "1g", IN}, {"bias", "1g", MAYBE_IN}, {"out", "rc", OUT | HALF},
         {"statistics", "rs", OUT}},
        .backward = norm_backward, .flops_per_element = 8},
    [OP_NORM_BACKWARD] = {"norm-backward",
        {{"gradient", "rc", IN | HALF}, {"x", "rc", IN}, {"gain", "1g", IN}, {"statistics", "rs", IN},
         {"addend", "rc", MAYBE_IN}, {"dx", "rc", OUT}, {"dgain", "1g", MAYBE_SUM}, {"dbias", "1g", MAYBE_SUM},
         {"copy", "rc", MAYBE_OUT | HALF}},
        .flops_per_element = 16},
    [OP_MATMUL] = {"matmul",
        {[FUSED_X] = {"a", "mk", FACTOR | TRANSPOSABLE}, [MATMUL_B] = {"b", "kn", FACTOR | TRANSPOSABLE},
         [MATMUL_LOW_A] = {"low-a", "mr", FACTOR | ACCESS_OPTIONAL},
         [MATMUL_LOW_B] = {"low-b", "rn", FACTOR | ACCESS_OPTIONAL | TRANSPOSABLE},
         [MATMUL_X_SUMS] = {"a-sums", "1m", MAYBE_SUM}, [MATMUL_B_SUMS] = {"b-sums", "1n", MAYBE_SUM},
         [FUSED_OUT] = {"out", "mn", SUM | HALF}, EPILOGUE_OPERANDS},
        .backward = matmul_backward, .flops = matmul_flops},
    [OP_POINTWISE] = {"pointwise",
        {[FUSED_X] = {"x", "mn", IN | HALF}, [FUSED_OUT] = {"out", "mn", OUT | HALF}, EPILOGUE_OPERANDS},
        .backward = pointwise_backward, .flops_per_element = 16},
    [OP_GATE_BACKWARD] = {"gate-backward",
        {{"gradient", "rc", IN | HALF}, {"gate", "rc", IN | HALF}, {"up", "rc", IN | HALF},
         {"dgate", "rc", MAYBE_OUT | HALF}, {"dup", "rc", MAYBE_OUT | HALF}},
        .flops_per_element = 20},
    [OP_CAST] = {"cast",
        {[FUSED_X] = {"x", "mn", IN}, [FUSED_OUT] = {"out", "mn", OUT | HALF}},
        .flops_per_element = 1},
    [OP_SUM_ROWS] = {"sum-rows",
        {{"x", "rc", IN | HALF}, {"out", "1c", SUM}},
        .flops_per_element = 1},
    [OP_ROTATE] = {"rotate",
        {{"x", "rc", IN | HALF}, {"rope-table", "rs", IN}, {"out", "rc", OUT | HALF}},
        .backward = rotate_backward, .flops_per_element = 3},
    [OP_ATTENTION] = {"attention",
        {ATTENTION_INPUTS, {"out", "rc", OUT | HALF}, {"log-sum", "rh", OUT}, {"key-rows", "sl", MAYBE_IN},
         {"bias", "bh", MAYBE_IN}},
        .backward = attention_backward, .flops = attention_flops},
    [OP_ATTENTION_BACKWARD] = {"attention-backward",
        {ATTENTION_INPUTS, {"out", "rc", IN | HALF}, {"log-sum", "rh", IN}, [ATTENTION_BIAS] = {"bias", "bh", MAYBE_IN},
         {"gradient", "rc", IN | HALF},
         {"dq", "rc", OUT | HALF}, {"dk", "kd", OUT | HALF}, {"dv", "kd", OUT | HALF}, {"dbias", "bh", MAYBE_OUT}},
        .flops = attention_flops},
    [OP_HEAD_LOSS] = {"head-loss",
        {{"x", "rc", FACTOR}, {"weight", "vc", FACTOR}, {"targets", "r1", IN}, {"losses", "r1", OUT},
         {"dx", "rc", MAYBE_OUT | HALF}, {"dweight", "vc", MAYBE_SUM},
         {"bias", "1v", MAYBE_IN}, {"dbias", "1v", MAYBE_SUM},
         {"low-rank", "rk", FACTOR | ACCESS_OPTIONAL}, {"dlow-rank", "rk", MAYBE_OUT | HALF},
         {"lora-b", "vk", FACTOR | ACCESS_OPTIONAL}, {"dlora-b", "vk", MAYBE_SUM},
         {"row-logits", "rn", MAYBE_IN}, {"drow-logits", "rn", MAYBE_OUT | HALF}, {"row-ids", "n1", MAYBE_IN},
         {"target-weights", "r1", MAYBE_IN}},
        .backward = head_backward, .flops = head_flops, .extra_bytes = head_extra_bytes},
    [OP_MEAN_POOL] = {"mean-pool",
        {{"x", "rc", IN}, {"spans", "s4", IN}, {"out", "sc", OUT}},
        .backward = mean_pool_backward, .flops_per_element = 1},
    [OP_MEAN_POOL_BACKWARD] = {"mean-pool-backward",
        {{"gradient", "sc", IN}, {"spans", "s4", IN}, {"dx", "rc", OUT}},
        .flops_per_element = 1},
    [OP_OUTPUT_LOSS] = {"output-loss",
        {{"x", "rc", IN}, {"wanted", "rc", IN}, {"losses", "r1", OUT}, {"dx", "rc", MAYBE_OUT}},
        .backward = output_loss_backward, .flops_per_element = 24},
    [OP_LOG_SUM_EXP] = {"log-sum-exp",
        {{"logits", "rv", IN}, {"targets", "r1", IN}, {"statistics", "r3", SUM}, {"losses", "r1", OUT}},
        .flops_per_element = 20},
    [OP_LOSS_GRADIENT] = {"loss-gradient",
        {{"logits", "rv", IN}, {"targets", "r1", IN}, {"statistics", "r3", IN}, {"gradient", "rv", OUT | HALF},
         {"target-weights", "r1", MAYBE_IN}},
        .flops_per_element = 24},
    [OP_SET_COLUMNS] = {"set-columns",
        {{"x", "rn", IN}, {"ids", "n1", IN}, {"bias", "1v", MAYBE_IN}, {"out", "rv", IN_OUT}},
        .flops_per_element = 1, .extra_bytes = columns_extra_bytes},
    [OP_CACHE_APPEND] = {"cache-append",
        {{"x", "rc", IN}, {"slots", "r1", IN}, {"cache", "kc", OUT}},
        .extra_bytes = cache_extra_bytes},
    [OP_BEST_TOKENS] = {"best-tokens",
        {{"logits", "rv", IN_OUT}, {"ids", "rk", OUT}, {"scores", "rk", OUT}},
        .flops_per_element = 16},
    [OP_TOTAL] = {"total",
        {{"x", "rc", IN}, {"out", "11", SUM}},
        .flops_per_element = 2},
    [OP_ADAMW] = {"adamw",
        {{"gradient", "rc", IN}, {"weight", "rc", IN_OUT}, {"mean", "rc", IN_OUT}, {"variance", "rc", IN_OUT}},
        .flops_per_element = 14},
    [OP_ADAFACTOR] = {"adafactor",
        {{"gradient", "rc", IN}, {"weight", "rc", IN_OUT}, {"rows", "1r", IN_OUT}, {"columns", "1c", IN_OUT}},
        .flops_per_element = 12, .extra_bytes = adafactor_extra_bytes},
    [OP_SGD] = {"sgd",
        {{"gradient", "rc", IN}, {"weight", "rc", IN_OUT}, {"momentum", "rc", IN_OUT | ACCESS_OPTIONAL}},
        .flops_per_element = 5},
    [OP_MUON] = {"muon",
        {{"gradient", "rc", IN}, {"direction", "rc", OUT}, {"momentum", "rc", IN_OUT}},
        .flops_per_element = 7, .extra_bytes = muon_extra_bytes},
    [OP_ORTHOGONALIZE] = {"orthogonalize",
        {{"x", "rc", IN_OUT}, {"out", "rc", OUT}},
        .flops = fewest_orthogonalize_flops},
    [OP_SEND] = {"send", {{"value", "rc", IN}}},
    [OP_RECEIVE] = {"receive", {{"value", "rc", OUT}}},
    [OP_GATHER] = {"gather", {{"table", "vc", IN}, {"ids", "r1", IN}, {"out", "rc", OUT}}},
    [OP_NUMBER_ROWS] = {"number-rows", {{"out", "r1", OUT}}},
    [OP_FETCH] = {"fetch", {{"far", "rc", IN}, {"near", "rc", OUT}}},
    [OP_STORE] = {"store", {{"far", "rc", OUT}, {"near", "rc", IN}}},
    [OP_AWAIT] = {"await", {{"far", "rc", IN}, {"near", "rc", IN}}},
};
// clang-format on

const struct op_descriptor *op_describe(enum op_kind kind) {
    return &descriptors[kind];
}

int op_access(const struct op *op, int operand) {
    if (!op->operands[operand].value) {
        return 0;
    }
    int access = operand == OPERAND_SCRATCH ? OUT : descriptors[op->kind].operands[operand].access & IN_OUT;
    return op->operands[operand].merge == MERGE_ADD ? IN_OUT : access;
}

double op_flops(const struct program *program, const struct op *op) {
    const struct op_descriptor *descriptor = &descriptors[op->kind];
    return descriptor->flops ? descriptor->flops(program, op)
                             : descriptor->flops_per_element * elements_of(program, op->operands[0]);
}

struct amount op_bytes(const struct program *program, const struct op *op) {
    const struct op_descriptor *descriptor = &descriptors[op->kind];
    struct amount bytes = descriptor->extra_bytes ? descriptor->extra_bytes(program, op) : (struct amount){0};
    for (int i = 0; i < OPERAND_SCRATCH; i++) {
        bool is_read_and_written = op_access(op, i) == IN_OUT || op->operands[i].merge == MERGE_ADD_ON_REPEAT;
        bytes = amount_add(bytes, is_read_and_written ? 2 : 1, operand_bytes(program, op, i));
    }
    return bytes;
}
