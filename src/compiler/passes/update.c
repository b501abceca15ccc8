/* Adds the gradient norms and the optimizer step to a program, with the optimizer's state as values. */
#include "compiler/passes/passes.h"

#include "base/memory.h"

/* 8-bit AdamW keeps the moments of smaller weights in fp32: they take little memory, and norms and biases are sensitive
 * to rounding. */
enum { MIN_QUANTIZED_NUMBERS = 4096 };

/* Computes each gradient's squared norm right after the last op that writes the gradient, so that an offloaded gradient
 * need not be fetched again for clipping. */
static void add_gradient_norms(struct program *program) {
    struct segment *train = &program->segments[SEGMENT_TRAIN];
    int count = train->end_op - train->first_op;
    int *last_writers = memory_allocate(program->parameter_count + 1, sizeof(int), &program->failure);
    struct op *ops = program_take_ops(program, train->first_op);
    int trained = 0;
    for (int i = 0; ops && last_writers && i < count; i++) {
        for (const struct view *view = ops[i].operands; view < ops[i].operands + OPERAND_COUNT; view++) {
            const struct value *value = &program->values[view->value];
            last_writers[value->role == ROLE_GRADIENT ? value->parameter : 0] = i;
            trained += value->role == ROLE_GRADIENT && view->merge == MERGE_ADD_ON_REPEAT && view->first == 0;
        }
    }
    struct view squares = program_add_value(program, (struct value){ROLE_OUTPUT, TYPE_F32, ROWS_FIXED, 1, trained});
    for (int i = 0, column = 0; ops && last_writers && i < count; i++) {
        program_add_op(program, &ops[i]);
        for (const struct view *view = ops[i].operands; view < ops[i].operands + OPERAND_COUNT; view++) {
            const struct value *value = &program->values[view->value];
            if (value->role == ROLE_GRADIENT && last_writers[value->parameter] == i) {
                struct op total = {OP_TOTAL, .squares = true, .section = ops[i].section, .block = ops[i].block,
                                   .when = WHEN_LAST};
                total.operands[SUM_X] = program_view(program, view->value);
                total.operands[SUM_OUT] = view_columns(squares, column++, 1);
                program_add_op(program, &total);
            }
        }
    }
    train->ports[PORT_SQUARES] = squares.value;
    train->end_op = program->op_count;
    memory_free(last_writers);
}

static void add_moment(struct program *program, struct op *op, int which, const char *name, struct value shape) {
    shape.role = ROLE_OPTIMIZER;
    shape.parameter = program->values[op->operands[UPDATE_GRADIENT].value].parameter;
    struct parameter *parameter = &program->parameters[shape.parameter - 1];
    op->operands[UPDATE_FIRST + which] = program_add_value(program, shape);
    parameter->moments[which] = op->operands[UPDATE_FIRST + which].value;
    parameter->moment_names[which] = name;
}

/* Adds Muon's first two ops, and makes `op` its step. */
static void add_muon(struct program *program, struct op *op, struct value shape) {
    const struct value temporary = {ROLE_ACTIVATION, TYPE_F32, ROWS_FIXED, shape.rows, shape.columns};
    const struct view direction = program_add_value(program, temporary);
    const struct view result = program_add_value(program, temporary);
    struct op muon = {OP_MUON, {op->operands[UPDATE_GRADIENT], direction}, .section = op->section};
    add_moment(program, &muon, 0, ".momentum_buffer", shape);
    program_add_op(program, &muon);
    program_add_op(program, &(struct op){OP_ORTHOGONALIZE, {direction, result}, .matrices = 1, .section = op->section});
    op->kind = OP_SGD;
    op->is_muon_step = true;
    op->operands[UPDATE_GRADIENT] = result;
}

/* Chooses the op kind that updates a weight, and adds its optimizer state under PyTorch's names. */
static void add_moments(struct program *program, struct op *op, struct optimizer optimizer) {
    struct value shape = program->values[op->operands[UPDATE_WEIGHT].value];
    if (optimizer.kind == OPTIMIZER_ADAFACTOR) {
        op->kind = OP_ADAFACTOR;
        add_moment(program, op, 0, ".exp_avg_sq_row", (struct value){.rows = 1, .columns = shape.rows});
        add_moment(program, op, 1, ".exp_avg_sq_col", (struct value){.rows = 1, .columns = shape.columns});
    } else if (optimizer.kind == OPTIMIZER_MUON && program->parameters[shape.parameter - 1].is_linear) {
        add_muon(program, op, shape);
    } else if (optimizer.kind == OPTIMIZER_SGD) {
        op->kind = OP_SGD;
        if (optimizer.has_momentum) {
            add_moment(program, op, 0, ".momentum_buffer", shape);
        }
    } else {
        bool is_quantized = optimizer.kind == OPTIMIZER_ADAMW8 && op->decays &&
                            shape.rows * shape.columns >= MIN_QUANTIZED_NUMBERS &&
                            row_bytes(TYPE_INT8, shape.columns) < row_bytes(TYPE_F32, shape.columns);
        shape.type = is_quantized ? TYPE_INT8 : TYPE_F32;
        add_moment(program, op, 0, is_quantized ? ".exp_avg_8bit" : ".exp_avg", shape);
        add_moment(program, op, 1, is_quantized ? ".exp_avg_sq_8bit" : ".exp_avg_sq", shape);
    }
}

void append_update(struct program *program, struct optimizer optimizer) {
    add_gradient_norms(program);
    int first_op = program->op_count;
    int section = 1;
    for (int i = 0; i < program->parameter_count && !program_failed(program); i++) {
        const struct parameter *parameter = &program->parameters[i];
        if (!parameter->is_frozen) {
            struct op op = {OP_ADAMW,
                            {program_view(program, parameter->gradient), program_view(program, parameter->value)},
                            .decays = parameter->form == FORM_MATRIX,
                            .rate_factor = parameter->rate_factor};
            section += op.decays;
            op.section = section;
            add_moments(program, &op, optimizer);
            program_add_op(program, &op);
        }
    }
    program->segments[SEGMENT_UPDATE] = (struct segment){first_op, program->op_count, .repeats = 1};
}
