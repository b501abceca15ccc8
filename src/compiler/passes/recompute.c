/* Gradient checkpointing. A unit is what is recomputed at once: a sublayer, a transformer block, or a run of blocks.
 * The values that a unit's forward pass produces, and that only its own backward pass reads again, are recomputed in
 * the backward pass by copies of the forward ops. Dropout masks depend only on the dropout layer and on the token's
 * example and position, so the copies give identical results. Selective recomputation is the same pass, limited to the
 * values that cost no matrix product. */
#include "compiler/passes/passes.h"

#include "base/memory.h"

#include <math.h>
#include <stdlib.h>

/* What the pass knows about one value. */
struct trace {
    int unit;       /* the unit whose forward pass produces the value; 0 if that unit is not recomputed */
    bool escapes;   /* another unit reads the value, so it is kept */
    bool is_needed; /* the backward pass reads the value, or recomputes something from it */
    int recomputed; /* the value that replaces this one in the backward pass */
};

struct recompute_pass {
    struct program *program;
    struct recomputation settings;
    struct op *ops;       /* as they were before this pass */
    struct trace *traces; /* indexed by value */
    const int *runs;      /* indexed by op.block: the first block of its run, if units are runs of blocks; else NULL */
    bool is_selective;    /* this run of the pass recomputes only cheap values */
    int forward_end;      /* the end of the forward ops of the units that the backward pass has yet to reach */
};

/* Returns the number of the unit that op `index` is in, or 0 if that op is not recomputed. */
static int unit_of(const struct recompute_pass *pass, int index) {
    const struct op *op = &pass->ops[index];
    int unit = pass->runs ? pass->runs[op->block] : pass->settings.by_block ? op->block : abs(op->section);
    return op->block && unit <= pass->settings.sections ? unit : 0;
}

static bool is_recomputed(const struct recompute_pass *pass, struct view view) {
    return pass->traces[view.value].unit && !pass->traces[view.value].escapes;
}

static bool is_output(const struct op *op, int operand) {
    return op->operands[operand].value && op_access(op, operand) == ACCESS_WRITE;
}

/* The backward ops of a norm and of a gate keep their inputs anyway. */
static bool is_cheap(const struct op *op, int operand) {
    return op->kind == OP_NORM ? operand == NORM_OUT
                               : op->kind == OP_POINTWISE && op->operands[FUSED_FACTOR].value && operand == FUSED_OUT;
}

static void trace_values(struct recompute_pass *pass, const struct segment *train) {
    for (int i = train->first_op; i < train->end_op; i++) {
        const struct op *op = &pass->ops[i];
        int unit = unit_of(pass, i);
        for (int operand = 0; operand < OPERAND_COUNT; operand++) {
            struct trace *trace = &pass->traces[op->operands[operand].value];
            if (op->section > 0 && is_output(op, operand) && (!pass->is_selective || is_cheap(op, operand))) {
                trace->unit = unit;
            }
            trace->escapes |= trace->unit != unit;
        }
        pass->forward_end = op->section > 0 ? i + 1 : pass->forward_end;
    }
}

static void need_inputs(struct recompute_pass *pass, const struct op *op) {
    for (int i = 0; i < OPERAND_SCRATCH; i++) {
        pass->traces[op->operands[i].value].is_needed |= is_recomputed(pass, op->operands[i]);
    }
}

/* Whether a forward op must be repeated because one of its outputs is needed. */
static bool is_needed(const struct recompute_pass *pass, const struct op *op) {
    bool found = false;
    for (int i = 0; i < OPERAND_SCRATCH; i++) {
        found |= pass->traces[op->operands[i].value].is_needed && is_output(op, i);
    }
    return found;
}

/* Appends an op that reads the recomputed values in place of the originals. If it is a repeated forward op, it also
 * gets new outputs, and the activations that it reads from outside the unit become checkpoints. */
static void add_rewired(struct recompute_pass *pass, struct op op, int section) {
    for (int i = 0; i < OPERAND_COUNT; i++) {
        int id = op.operands[i].value;
        if (op.section > 0 && is_output(&op, i)) {
            op.operands[i].value = program_add_value(pass->program, pass->program->values[id]).value;
            pass->traces[id].recomputed = op.operands[i].value;
        } else if (is_recomputed(pass, op.operands[i])) {
            op.operands[i].value = pass->traces[id].recomputed;
        } else if (id && op.section > 0 && !pass->is_selective) {
            pass->program->values[id].is_checkpoint = pass->program->values[id].role == ROLE_ACTIVATION;
        }
    }
    op.section = section;
    program_add_op(pass->program, &op);
}

/* Appends the forward ops that a unit must repeat, and then its backward ops, which are those from `first` to before
 * `end`. All of them get the same `section`. */
static void add_unit(struct recompute_pass *pass, int first, int end) {
    int unit = unit_of(pass, first);
    while (unit_of(pass, pass->forward_end - 1) != unit) {
        pass->forward_end--;
    }
    for (int i = first; i < end; i++) {
        need_inputs(pass, &pass->ops[i]);
    }
    int forward = pass->forward_end;
    while (forward > 0 && unit_of(pass, forward - 1) == unit) {
        if (is_needed(pass, &pass->ops[--forward])) {
            need_inputs(pass, &pass->ops[forward]);
        }
    }
    for (; forward < pass->forward_end; forward++) {
        if (is_needed(pass, &pass->ops[forward])) {
            add_rewired(pass, pass->ops[forward], -unit);
        }
    }
    for (int i = first; i < end; i++) {
        add_rewired(pass, pass->ops[i], -unit);
    }
}

/* Appends the training segment with its recomputation, and returns the number of sublayers that are recomputed. */
static int rewrite_training(struct recompute_pass *pass, const struct segment *train) {
    int sublayers = 0;
    for (int i = train->first_op, end = 0; i < train->end_op; i = end) {
        struct op op = pass->ops[i];
        end = i + 1;
        if (op.section < 0 && unit_of(pass, i)) {
            while (end < train->end_op && unit_of(pass, end) == unit_of(pass, i)) {
                end++;
            }
            add_unit(pass, i, end);
            continue;
        }
        /* A library may round GELU in another way if it need not save the input. */
        if (op.activation != ACTIVATION_NONE && !op.saves_gelu_input && is_recomputed(pass, op.operands[FUSED_SLOPE])) {
            op.operands[FUSED_SLOPE] = NO_VIEW;
        }
        sublayers += unit_of(pass, i) && op.section != pass->ops[end].section;
        program_add_op(pass->program, &op);
    }
    return sublayers;
}

/* Runs the pass once, and returns the number of sublayers that are recomputed. */
static int recompute_units(struct recompute_pass pass) {
    struct program *program = pass.program;
    struct segment *train = &program->segments[SEGMENT_TRAIN];
    int count = program->op_count;
    int sublayers = 0;
    pass.traces = memory_allocate(program->value_count, sizeof *pass.traces, &program->failure);
    pass.ops = program_take_ops(program, 0);
    if (pass.traces && pass.ops) {
        trace_values(&pass, train);
        sublayers = rewrite_training(&pass, train);
        int added = program->op_count - train->end_op;
        for (int i = train->end_op; i < count; i++) {
            program_add_op(program, &pass.ops[i]);
        }
        program_resize_training(program, added);
    }
    memory_free(pass.traces);
    return sublayers;
}

static bool starts_block(const struct op *ops, const struct op *op) {
    return op->section > 0 && op->block && (op == ops || op[-1].block != op->block);
}

/* Makes the checkpoints of blocks into values that are recomputed, by a second pass over runs of neighbouring blocks.
 */
static void recompute_runs(struct program *program, struct recomputation settings) {
    const struct op *ops = program->ops;
    const struct op *end = ops + program->segments[SEGMENT_TRAIN].end_op;
    int *runs = memory_allocate(program_section_count(program) + 1, sizeof *runs, &program->failure);
    int blocks = 0;
    for (const struct op *op = ops; op < end; op++) {
        blocks += starts_block(ops, op);
    }
    int length = 0;
    for (const struct op *op = ops; runs && op < end; op++) {
        if (starts_block(ops, op)) {
            bool continues = op > ops && op[-1].block && length < (int)ceil(sqrt(blocks));
            runs[op->block] = continues ? runs[op[-1].block] : op->block;
            length = continues ? length + 1 : 1;
        }
    }
    if (runs) {
        recompute_units((struct recompute_pass){program, settings, .runs = runs});
    }
    memory_free(runs);
}

int recompute(struct program *program, struct recomputation settings) {
    if (program->segments[SEGMENT_TRAIN].end_op == 0) {
        return 0;
    }
    const bool leaves_sublayers = settings.sections < program_section_count(program);
    int sublayers = settings.sections > 0 ? recompute_units((struct recompute_pass){program, settings}) : 0;
    if (settings.is_nested && !program_failed(program)) {
        recompute_runs(program, settings);
    }
    if (settings.is_selective && leaves_sublayers && !program_failed(program)) {
        recompute_units((struct recompute_pass){program, {ALL_SECTIONS}, .is_selective = true});
    }
    return sublayers;
}
