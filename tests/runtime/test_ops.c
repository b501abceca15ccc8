/* Every op case on every instruction set of the CPU, against the double-precision reference. Gradients are checked
 * against the reference's finite differences. */
#include "runtime/check/case_run.h"
#include "runtime/check/check.h"
#include "runtime/cpu/cpu.h"
#include "support/reference.h"
#include "support/testing.h"

static const double TOLERANCE = 2e-5; /* of the largest value in a tensor, or of a gradient's norm */

/* Muon's iteration magnifies the rounding error in a direction that the gradient lacks up to 140 times. */
static const double MUON_TOLERANCE = 1e-3;

/* An op case on the CPU, and the reference that runs the same program. */
struct match {
    struct case_run run;
    struct reference reference;
    const struct program *program;
    const char *name;
};

static double *fetch(struct match *match, int id) {
    double *numbers = scratch_memory(case_run_elements(&match->run, id), sizeof(double));
    case_run_read(&match->run, id, numbers);
    return numbers;
}

static void begin(struct match *match, struct case_settings settings, struct device device, int threads) {
    device.threads = threads;
    assert_ok(case_run_build(&match->run, settings, &failure) && case_run_open(&match->run, &device, NULL, &failure));
    match->program = &match->run.plan.program;
    match->reference = reference_create(match->program);
    match->name = settings.test->name;
}

static void copy_to_reference(struct match *match, enum value_role role) {
    for (int id = 1; id < match->program->value_count; id++) {
        if (match->program->values[id].role == role) {
            case_run_read(&match->run, id, match->reference.values[id]);
        }
    }
}

static bool is_spoiled(const struct match *match, int value) {
    const struct op *last = &match->program->ops[match->program->op_count - 1];
    return last->kind == OP_BEST_TOKENS && last->operands[BEST_LOGITS].value == value;
}

static void compare_outputs(struct match *match, const struct op *op) {
    const int first_gradient = op->kind == OP_HEAD_LOSS     ? HEAD_DX
                               : op->kind == OP_OUTPUT_LOSS ? OUTPUT_LOSS_DX
                                                            : OPERAND_SCRATCH;
    for (int operand = 0; operand < first_gradient; operand++) {
        if (!(op_access(op, operand) & ACCESS_WRITE) || is_spoiled(match, op->operands[operand].value)) {
            continue;
        }
        int id = op->operands[operand].value;
        int64_t count = case_run_elements(&match->run, id);
        const double *actual = fetch(match, id);
        const double *expected = match->reference.values[id];
        double tolerance = match->program->values[id].type == TYPE_INT8       ? 1.0 / LARGEST_INT8
                           : op->kind == OP_ORTHOGONALIZE || op->is_muon_step ? MUON_TOLERANCE
                                                                              : TOLERANCE;
        double largest = 0;
        for (int64_t i = 0; i < count; i++) {
            largest = fmax(largest, fabs(expected[i]));
        }
        for (int64_t i = 0; i < count; i++) {
            check(fabs(actual[i] - expected[i]) <= tolerance * largest, "%s: %s's %s[%d] is %g, not %g", match->name,
                  op_describe(op->kind)->name, op_describe(op->kind)->operands[operand].name, (int)i, actual[i],
                  expected[i]);
        }
    }
}

static bool ends_loss(const struct op *op) {
    return op->kind == OP_HEAD_LOSS || op->kind == OP_OUTPUT_LOSS ||
           (op->kind == OP_LOG_SUM_EXP && op->first_row + op->operands[SLICED_LOGITS].columns == op->vocabulary);
}

/* Runs the reference over a segment, or up to its loss, and returns the end of what it ran. */
static int run_reference(struct match *match, enum segment_kind kind) {
    const struct program *program = match->program;
    for (int i = program->segments[kind].first_op;; i++) {
        reference_run(&match->reference, &program->ops[i]);
        if (ends_loss(&program->ops[i]) || i + 1 == program->segments[kind].end_op) {
            return i + 1;
        }
    }
}

/* The reference's scaled loss with a weight moved along a direction. */
static double loss_along(struct match *match, int weight, const float *direction, double distance) {
    double *values = match->reference.values[weight];
    for (int64_t i = 0; i < case_run_elements(&match->run, weight); i++) {
        values[i] += distance * direction[i];
    }
    run_reference(match, SEGMENT_TRAIN);
    case_run_read(&match->run, weight, values);
    int losses = match->program->segments[SEGMENT_TRAIN].ports[PORT_RESULT];
    int weights = match->program->segments[SEGMENT_TRAIN].ports[PORT_TARGET_WEIGHTS];
    double loss = 0;
    for (int64_t i = 0; i < case_run_elements(&match->run, losses); i++) {
        loss += match->reference.values[losses][i] * (weights ? match->reference.values[weights][i] : 1);
    }
    return loss * match->reference.state.loss_scale;
}

/* Compares a gradient's dot product with a random direction, which an error in any element changes, with the finite
 * difference of the loss along that direction. The gradient is the sum of `repeats` equal micro-batches. */
static void compare_gradient(struct match *match, const struct parameter *parameter, int repeats) {
    const double step = 1e-6;
    int64_t count = case_run_elements(&match->run, parameter->value);
    const double *gradient = fetch(match, parameter->gradient);
    float *direction = scratch_memory(count, sizeof(float));
    random_normal(1000 + (uint64_t)repeats, 0, count, 1, direction);
    double slope = 0;
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        slope += gradient[i] * direction[i] / repeats;
        squares += pow(gradient[i] / repeats, 2);
    }
    double expected =
        (loss_along(match, parameter->value, direction, step) - loss_along(match, parameter->value, direction, -step)) /
        (2 * step);
    check(fabs(slope - expected) <= TOLERANCE * sqrt(squares) + 5e-6, "%s: the slope along %s is %.9g, not %.9g",
          match->name, parameter->name, slope, expected);
}

static void compare_backward(struct match *match) {
    copy_to_reference(match, ROLE_GRADIENT);
    const struct op *ops = match->program->ops;
    const struct op *measure = NULL; /* the last total of squares; all such totals add into one value */
    for (const struct op *op = ops; op < ops + match->program->segments[SEGMENT_TRAIN].end_op; op++) {
        if (op->kind == OP_TOTAL) {
            reference_run(&match->reference, op);
            measure = op->squares ? op : measure;
        }
    }
    check(measure, "no gradient is measured");
    compare_outputs(match, measure);
    compare_outputs(match, ops + match->program->segments[SEGMENT_TRAIN].end_op - 1);
    for (int i = 0; i < match->program->parameter_count; i++) {
        if (!match->program->parameters[i].is_frozen) {
            compare_gradient(match, &match->program->parameters[i], 1 + match->reference.state.is_repeat);
        }
    }
}

static void check_against_reference(const struct device *device, const struct op_case *test, enum segment_kind kind) {
    struct match match;
    begin(&match, (struct case_settings){test, kind}, *device, 2);
    while (case_run_advance(&match.run, &kind)) {
        match.reference.state = match.run.state;
        copy_to_reference(&match, kind == SEGMENT_UPDATE ? ROLE_GRADIENT : ROLE_INPUT);
        copy_to_reference(&match, ROLE_WEIGHT);
        copy_to_reference(&match, ROLE_OPTIMIZER);
        executor_run(&match.run.executor, kind, &match.run.state);
        int end_op = run_reference(&match, kind);
        for (int i = match.program->segments[kind].first_op; i < end_op; i++) {
            compare_outputs(&match, &match.program->ops[i]);
        }
        if (kind == SEGMENT_TRAIN) {
            compare_backward(&match);
        }
    }
    case_run_close(&match.run);
}

static void check_threads_and_capacity(const struct device *device, const struct op_case *test) {
    struct match matches[2];
    enum segment_kind kinds[] = {SEGMENT_TRAIN, SEGMENT_TRAIN};
    for (int i = 0; i < 2; i++) {
        begin(&matches[i], (struct case_settings){test, kinds[i], .spare_rows = 7 * i}, *device, i == 0 ? 1 : 5);
        assert_true(case_run_advance(&matches[i].run, &kinds[i]));
    }
    for (int i = 0; i < 2; i++) {
        do {
            executor_run(&matches[i].run.executor, kinds[i], &matches[i].run.state);
        } while (kinds[i] != SEGMENT_UPDATE && case_run_advance(&matches[i].run, &kinds[i]));
    }
    assert_int_equal(kinds[0], SEGMENT_UPDATE);
    for (int i = 0; i < matches[0].program->parameter_count; i++) {
        const struct parameter *parameter = &matches[0].program->parameters[i];
        const int ids[] = {parameter->gradient, parameter->value};
        for (const int *id = ids; !parameter->is_frozen && id < ids + COUNT_OF(ids); id++) {
            assert_memory_equal(fetch(&matches[0], *id), fetch(&matches[1], *id),
                                (size_t)case_run_elements(&matches[0].run, *id) * sizeof(double));
        }
    }
    case_run_close(&matches[1].run);
    case_run_close(&matches[0].run);
}

static void check_every_case(const struct device *device) {
    for (int i = 0; i < op_case_count; i++) {
        check_against_reference(device, &op_cases[i], SEGMENT_TRAIN);
        check_against_reference(device, &op_cases[i], SEGMENT_DECODE);
        check_threads_and_capacity(device, &op_cases[i]);
    }
    assert_ok(check_cases(device, TYPE_BF16, op_cases_in(TYPE_BF16), device->rates.half_flops == 0 && rounds(1) == 1,
                          NULL, &failure));
    assert_ok(check_cases(device, TYPE_F16, op_cases_in(TYPE_F16), rounds(1) == 1, NULL, &failure));
}

static void check_instruction_set(const char *name) {
    struct device device;
    setenv("SNUG_CPU_ISA", name, 1);
    if (!cpu_describe(&device, 1, GIB, &failure)) {
        skip_because(path_format("this processor lacks %s", name).text);
    }
    assert_contains(device.detail, name);
    check_every_case(&device);
}

TEST(plain_c_passes_every_case) {
    check_instruction_set("plain");
}

TEST(avx2_passes_every_case) {
    check_instruction_set("avx2");
}

TEST(avx512_passes_every_case) {
    check_instruction_set("avx512");
}

TEST(avx512_with_products_of_bf16_passes_every_case) {
    check_instruction_set("avx512-bf16");
}

TEST(neon_passes_every_case) {
    check_instruction_set("neon");
}

static struct backend *open_emulated(const struct device *device, snug_error *error) {
    extern const struct kernels emulated_kernels;
    struct backend *backend = cpu_open(device, error);
    if (backend) {
        ((struct cpu *)backend)->kernels = &emulated_kernels;
    }
    return backend;
}

TEST(sixteen_emulated_lanes_pass_every_case_on_any_processor) {
    struct device device;
    unsetenv("SNUG_CPU_ISA");
    assert_ok(cpu_describe(&device, 1, GIB, &failure));
    device.open = open_emulated;
    device.rates.half_flops = device.rates.flops;
    check_every_case(&device);
}

static struct device with_bf16_products(void) {
    struct device device;
    unsetenv("SNUG_CPU_ISA");
    assert_ok(cpu_describe(&device, 2, GIB, &failure));
    device.open = device_multiplies_bf16(&device) ? device.open : open_emulated;
    return device;
}

/* Returns the squared distance between a value in two runs, and adds its squared length in the first to `squares`. */
static double squared_distance(struct match matches[2], int id, double *squares) {
    const double *expected = fetch(&matches[0], id);
    const double *actual = fetch(&matches[1], id);
    double sum = 0;
    for (int64_t i = 0; i < case_run_elements(&matches[0].run, id); i++) {
        sum += pow(actual[i] - expected[i], 2);
        *squares += pow(expected[i], 2);
    }
    return sum;
}

/* A rounding to bf16 is off by 0.2% on average. A gradient passes through several, and scores enter an exponential. */
TEST(attention_in_bf16_gives_the_gradients_of_fp32_within_its_rounding) {
    const struct device device = with_bf16_products();
    int rounded_cases = 0;
    for (const struct op_case *test = op_cases; test < op_cases + op_case_count; test++) {
        struct match matches[2];
        for (int rounds = 0; rounds < 2; rounds++) {
            enum segment_kind kind = SEGMENT_TRAIN;
            begin(&matches[rounds], (struct case_settings){test, kind}, device, 2);
            struct program *program = &matches[rounds].run.plan.program;
            for (struct op *op = program->ops; op < program->ops + program->op_count; op++) {
                op->allows_bf16 = rounds && op_is_attention(op);
            }
            assert_true(case_run_advance(&matches[rounds].run, &kind));
            executor_run(&matches[rounds].run.executor, kind, &matches[rounds].run.state);
        }
        double errors = 0;
        double squares = 0;
        for (int i = 0; i < matches[0].program->parameter_count; i++) {
            const struct parameter *parameter = &matches[0].program->parameters[i];
            errors += parameter->is_frozen ? 0 : squared_distance(matches, parameter->gradient, &squares);
        }
        check(sqrt(errors) <= 0.03 * sqrt(squares), "%s is off by %g", test->name, sqrt(errors / squares));
        rounded_cases += errors > 0;
        case_run_close(&matches[1].run);
        case_run_close(&matches[0].run);
    }
    assert_true(rounded_cases > 10);
}

/* Orthogonalizes a direction whose singular values fall like 1 / i. */
static float *muon_step(const struct cpu *cpu, int64_t rows, int64_t columns, bool allows_bf16) {
    struct tensor tensors[OPERAND_COUNT] = {[OPERAND_SCRATCH] = {scratch_memory(4 * MIB, 1)}};
    for (int i = ORTHOGONALIZE_X; i <= ORTHOGONALIZE_OUT; i++) {
        tensors[i] = (struct tensor){scratch_memory(rows * columns, sizeof(float)), rows, columns, columns};
    }
    float *x = tensors[ORTHOGONALIZE_X].data;
    random_normal(1, 0, rows * columns, 1, x);
    for (int64_t i = 0; i < rows * columns; i++) {
        x[i] /= (float)(1 + (rows <= columns ? i % columns : i / columns));
    }
    cpu->kernels->add(x, NULL, x, 1 / sqrtf(cpu->kernels->dot(x, x, rows * columns)), rows * columns);
    const struct op op = {OP_ORTHOGONALIZE, .allows_bf16 = allows_bf16, .matrices = 1};
    cpu_orthogonalize(&(struct call){cpu, cpu->kernels, &op, tensors});
    return tensors[ORTHOGONALIZE_OUT].data;
}

/* On such a gradient PyTorch's iteration in bf16 is 1% off. Without its restart, snug's would be about 20% off. */
TEST(muon_in_bf16_takes_the_step_of_fp32_within_a_few_percent) {
    const int64_t shapes[][2] = {{97, 97}, {101, 250}, {203, 96}};
    struct device device = with_bf16_products();
    struct backend *backend = device.open(&device, &failure);
    assert_ok(backend);
    for (int shape = 0; shape < COUNT_OF(shapes); shape++) {
        const float *expected = muon_step((struct cpu *)backend, shapes[shape][0], shapes[shape][1], false);
        const float *actual = muon_step((struct cpu *)backend, shapes[shape][0], shapes[shape][1], true);
        double errors = 0;
        double squares = 0;
        for (int64_t i = 0; i < shapes[shape][0] * shapes[shape][1]; i++) {
            errors += pow(actual[i] - expected[i], 2);
            squares += pow(expected[i], 2);
        }
        check(errors > 0 && sqrt(errors / squares) < 0.03, "shape %d is off by %g", shape, sqrt(errors / squares));
    }
    backend->functions->close(backend);
}

TEST(in_an_incidental_batch_a_row_has_the_same_bits_alone_as_among_others) {
    enum { ROWS = 9, SIDE = 304 };
    struct device device;
    unsetenv("SNUG_CPU_ISA");
    assert_ok(cpu_describe(&device, 1, GIB, &failure));
    struct backend *backend = cpu_open(&device, &failure);
    assert_ok(backend);
    const struct cpu *cpu = (const struct cpu *)backend;
    float *numbers = scratch_memory((int64_t)SIDE * SIDE, sizeof(float));
    float *outs[] = {scratch_memory(SIDE, sizeof(float)), scratch_memory((int64_t)ROWS * SIDE, sizeof(float))};
    struct tensor tensors[OPERAND_SCRATCH + 1] = {[OPERAND_SCRATCH] = {scratch_memory(MIB, 1)}};
    random_normal(1, 0, (int64_t)SIDE * SIDE, 1, numbers);
    for (int is_transposed = 0; is_transposed < 2; is_transposed++) {
        for (int i = 0; i < 2; i++) {
            tensors[FUSED_X] = (struct tensor){numbers, i ? ROWS : 1, SIDE, SIDE};
            tensors[MATMUL_B] = (struct tensor){numbers, SIDE, SIDE, SIDE, is_transposed};
            tensors[FUSED_OUT] = (struct tensor){outs[i], i ? ROWS : 1, SIDE, SIDE};
            cpu_matmul(&(struct call){cpu, cpu->kernels, &(struct op){OP_MATMUL}, tensors,
                                      &(struct run_state){.is_batch_incidental = true}});
        }
        assert_true(outs[0][0] != 0);
        assert_memory_equal(outs[0], outs[1], SIDE * sizeof(float));
    }
    backend->functions->close(backend);
}

TEST(even_the_brief_cases_reach_every_op) {
    bool reached[OP_KIND_COUNT] = {0};
    for (int i = 0; i < op_case_count; i++) {
        struct program program;
        assert_ok(program_init(&program, 8, 1, &failure));
        op_case_build(&op_cases[i], &program, SEGMENT_TRAIN, 8, TYPE_BF16);
        append_update(&program, op_cases[i].optimizer);
        op_case_build(&op_cases[i], &program, SEGMENT_DECODE, 8, TYPE_F32);
        for (int op = 0; op < program.op_count; op++) {
            reached[program.ops[op].kind] |= op_cases[i].is_brief;
        }
        program_free(&program);
    }
    for (enum op_kind kind = 0; kind < OP_SEND; kind++) {
        check(reached[kind], "no brief case has the op %s", op_describe(kind)->name);
    }
}
