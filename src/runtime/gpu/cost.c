/* The cost of each op on a GPU, in FLOPs, bytes and launches, from which the planner predicts time. */
#include "runtime/gpu/gemm.h"

#include "compiler/ir/attention.h"
#include "runtime/gpu/architectures.h"

/* The cost of one element, or of one attention score, in fp32 FLOPs. An exponential takes the time of eight. */
enum { EPILOGUE = 24, SOFTMAX = 20, DROPOUT = 16 };

/* Wave quantisation: a GEMM's last wave of tiles leaves each multiprocessor idle for half a tile, on average. A GEMM
 * whose inner dimension exceeds MAX_DEPTH is split along it (split-K), which bounds that loss. */
enum { IDLE_OUTPUTS_PER_UNIT = 128 * 64 / 2, MAX_DEPTH = 2048 };

/* The speed of attention without tensor cores, as a fraction of the speed of cuBLAS. */
static const double TILED_EFFICIENCY = 0.5;

/* The share of its peak that snug's own GEMM in int8 sustains, as a fraction of that share in fp32. A guess: it has not
 * been timed on a real card. */
static const double INT8_EFFICIENCY = 0.7;

static enum value_type type_of(const struct program *program, const struct op *op, int operand) {
    return program->values[op->operands[operand].value].type;
}

static double idle_flops(const struct device *device, int64_t depth) {
    return 2.0 * (double)min64(depth, MAX_DEPTH) * IDLE_OUTPUTS_PER_UNIT * device->units;
}

/* The traffic of the pass that converts the operand `weight` to the type of the operand `x`, if a GEMM needs that. */
static struct amount converted_bytes(const struct device *device, const struct program *program, const struct op *op,
                                     int x, int weight) {
    enum value_type precision = type_of(program, op, x);
    return !op->is_int8 && gpu_converts_weight(device, precision, type_of(program, op, weight))
               ? amount_add(operand_bytes(program, op, weight), (double)type_bytes(precision),
                            operand_elements(program, op, weight))
               : (struct amount){0};
}

/* The factors that a product in int8 quantizes, each as often as it is read. */
struct factors {
    struct amount numbers;
    struct amount bytes;
};

static void add_factor(struct factors *factors, const struct program *program, const struct op *op, int operand,
                       double uses) {
    factors->numbers = amount_add(factors->numbers, uses, operand_elements(program, op, operand));
    factors->bytes = amount_add(factors->bytes, uses, operand_bytes(program, op, operand));
}

/* Turns the work of products into that in int8, apart from `fp32_flops`. A pass first reads each factor and writes a
 * byte for each of its numbers. */
static void use_int8(struct work *work, const struct device *device, struct factors factors, struct amount fp32_flops) {
    work->product.flops = amount_add(fp32_flops, 1 / (INT8_EFFICIENCY * device->int8_gain),
                                     amount_add(work->product.flops, -1, fp32_flops));
    work->product.bytes = amount_add(work->product.bytes, 1, factors.numbers);
    work->pass.bytes = amount_add(amount_add(work->pass.bytes, 1, factors.bytes), 1, factors.numbers);
}

/* An adapter's product stays in fp32. */
static void use_int8_in_matmul(struct work *work, const struct device *device, const struct program *program,
                               const struct op *op) {
    struct factors factors = {0};
    add_factor(&factors, program, op, FUSED_X, 1);
    add_factor(&factors, program, op, MATMUL_B, 1);
    work->product.bytes = amount_add(work->product.bytes, -1, factors.bytes);
    use_int8(work, device, factors,
             amount_add((struct amount){0}, 2.0 * op->operands[MATMUL_LOW_A].columns,
                        operand_elements(program, op, FUSED_OUT)));
}

/* Each gradient's product quantizes the logits' gradient, and one of the forward product's factors again. */
static void use_int8_in_head(struct work *work, const struct device *device, const struct program *program,
                             const struct op *op) {
    const double logits = (head_products(op) - 1) * head_logits(program, op);
    const double chunks = (double)divide_up(program->values[op->operands[HEAD_X].value].rows, op->chunk_rows);
    struct factors factors = {amount_of_batch(logits), amount_of_batch(FLOAT_BYTES * logits)};
    add_factor(&factors, program, op, HEAD_X, 1 + (op->operands[HEAD_DWEIGHT].value != 0));
    add_factor(&factors, program, op, HEAD_WEIGHT, chunks * (1 + (op->operands[HEAD_DX].value != 0)));
    use_int8(work, device, factors, (struct amount){0});
}

/* An epilogue that the GEMM cannot take is a separate pass after it. An adapter's product writes the result once more,
 * and the base weight's reads it. A bias's gradient that the GEMM cannot sum takes a pass over that factor. */
static void add_matmul(struct work *work, const struct device *device, const struct program *program,
                       const struct op *op, const struct dry_run *dry_run) {
    const bool has_pass = dry_run->has_epilogue_pass;
    const struct bias_sums bias = op_bias_sums(op);
    struct view x = op->operands[FUSED_X];
    struct amount out_bytes = operand_bytes(program, op, FUSED_OUT);
    struct amount epilogue_bytes = {0};
    for (int i = FUSED_BIAS; has_pass && i <= FUSED_SLOPE; i++) {
        epilogue_bytes = amount_add(epilogue_bytes, i != FUSED_OUT, operand_bytes(program, op, i));
    }
    work->is_half = type_is_half(type_of(program, op, FUSED_X));
    work->product.flops = amount_of_batch(op_flops(program, op));
    work->product.flops.fixed = (float)idle_flops(device, x.transposed ? program->values[x.value].rows : x.columns);
    work->product.bytes = amount_add(op_bytes(program, op), -1, epilogue_bytes);
    work->pass.flops = amount_add(work->pass.flops, has_pass * EPILOGUE, operand_elements(program, op, FUSED_OUT));
    work->pass.bytes = amount_add(epilogue_bytes, 2 * has_pass + (op->operands[MATMUL_LOW_A].value != 0), out_bytes);
    work->pass.bytes = amount_add(work->pass.bytes, 1, converted_bytes(device, program, op, FUSED_X, MATMUL_B));
    work->pass.bytes = amount_add(work->pass.bytes, -dry_run->has_saved_product, out_bytes);
    work->pass.bytes =
        amount_add(work->pass.bytes, bias.sums && !dry_run->fusions, operand_bytes(program, op, bias.factor));
}

/* Between the output head's GEMMs, one pass reads the logits and writes their gradient. */
static void add_head(struct work *work, const struct device *device, const struct program *program,
                     const struct op *op) {
    enum value_type type = type_of(program, op, HEAD_X);
    double logits = head_logits(program, op);
    work->is_half = type_is_half(type);
    work->product = (struct phase){amount_of_batch(op_flops(program, op)), op_bytes(program, op)};
    work->pass = (struct phase){amount_of_batch(2 * SOFTMAX * logits),
                                amount_of_batch((double)(FLOAT_BYTES + type_bytes(type)) * logits)};
    int64_t products = head_products(op) * divide_up(program->values[op->operands[HEAD_X].value].rows, op->chunk_rows);
    work->pass.bytes.batch += (float)products * converted_bytes(device, program, op, HEAD_X, HEAD_WEIGHT).fixed;
}

/* The forward pass has two matrix products. The backward pass computes the scores and their gradients twice, and so has
 * seven. Without tensor cores, each further part of a wide head computes those again. */
static void add_attention(struct work *work, const struct device *device, const struct program *program,
                          const struct op *op) {
    bool is_backward = op->kind == OP_ATTENTION_BACKWARD;
    double scores = attention_scores(program, op, TILE);
    int size = op->operands[ATTENTION_Q].columns / op->heads;
    double parts = (double)divide_up(size, HEAD_PART);
    double repeats = work->is_half ? 1 : parts;
    double flops = 2 * (is_backward ? 3 + 4 * repeats : 1 + repeats) * scores * size;
    double share = work->is_half ? nvidia_architecture(device->generation)->attention_share : TILED_EFFICIENCY;
    work->product = (struct phase){amount_of_batch(flops / share), op_bytes(program, op)};
    work->pass.flops =
        amount_of_batch(parts * (1 + is_backward) * (SOFTMAX + (op->dropout.rate > 0 ? DROPOUT : 0)) * scores);
}

/* Each launch but the blends is a GEMM. A blend reads two squares and writes one. */
static void add_orthogonalize(struct work *work, const struct device *device, const struct program *program,
                              const struct op *op) {
    enum value_type type = type_of(program, op, ORTHOGONALIZE_X);
    int64_t side = orthogonalized_side(program, op);
    double idle = (work->launches - MUON_ITERATIONS) * idle_flops(device, side);
    work->is_half = type_is_half(type);
    work->product =
        (struct phase){amount_fixed(orthogonalize_flops(program, op, 1, work->is_half) + idle), op_bytes(program, op)};
    work->pass.bytes = amount_fixed(3.0 * MUON_ITERATIONS * op->matrices * (double)(side * side * type_bytes(type)));
}

struct work gpu_work(const struct device *device, const struct program *program, const struct op *op) {
    struct dry_run dry_run = gpu_dry_run(device, program, op);
    struct work work = {.launches = (int16_t)min64(dry_run.launches, INT16_MAX),
                        .is_half = dry_run.has_tensor_attention};
    if (op->kind == OP_MATMUL) {
        add_matmul(&work, device, program, op, &dry_run);
    } else if (op->kind == OP_HEAD_LOSS) {
        add_head(&work, device, program, op);
    } else if (op_is_attention(op)) {
        add_attention(&work, device, program, op);
    } else if (op->kind == OP_ORTHOGONALIZE) {
        add_orthogonalize(&work, device, program, op);
    } else {
        work.pass.flops =
            amount_add(work.pass.flops, op_describe(op->kind)->flops_per_element, operand_elements(program, op, 0));
        work.pass.bytes = op_bytes(program, op);
    }
    if (op->is_int8) {
        (op->kind == OP_HEAD_LOSS ? use_int8_in_head : use_int8_in_matmul)(&work, device, program, op);
    } else if (work.is_half && !op_is_attention(op)) {
        double share = nvidia_architecture(device->generation)->product_share;
        work.product.flops = amount_add((struct amount){0}, 1 / share, work.product.flops);
    }
    return work;
}
