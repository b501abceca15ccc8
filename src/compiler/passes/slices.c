/* Cuts large matrices by rows, so that no weight, gradient or optimizer state need be on the device whole. An op on
 * such a matrix becomes one op for each slice, in a subsection of its own, and offloading then moves slices. The head
 * with its loss is cut in slice_head.c. */
#include "compiler/passes/slices.h"

#include "base/memory.h"

#include <string.h>

enum {
    MAX_TABLE_SLICES = 64,
    /* Only the optimizer step cuts a linear layer. With this many slices it needs less than the backward pass. */
    MAX_LINEAR_SLICES = 4,
    ROW_MULTIPLE = 64, /* a GEMM's tile */
};

/* Returns the least multiple of `rows` after which a row of the parameter's weight, gradient and optimizer state starts
 * at an offset that direct disk I/O can reach. */
static int64_t aligned_rows(const struct program *program, int value, int64_t rows) {
    const struct parameter *parameter = program_parameter_of(program, value);
    const int ids[] = {value, parameter->gradient, parameter->moments[0], parameter->moments[1]};
    for (const int *id = ids; id < ids + COUNT_OF(ids); id++) {
        while (rows * row_bytes(program->values[*id].type, program->values[value].columns) % DISK_ALIGNMENT != 0) {
            rows *= 2;
        }
    }
    return rows;
}

/* Returns the rows in each slice of a parameter, or 0 if it is not cut. The head's adapter is cut with the head. */
static int slice_rows(const struct slice_pass *pass, struct view view) {
    const struct program *program = pass->program;
    const struct token_table *head = &program->tables[TABLE_OUTPUT];
    if (!program->values[view.value].parameter) {
        return 0;
    }
    const struct parameter *parameter = &program->parameters[program->values[view.value].parameter - 1];
    const struct value *weight = &program->values[parameter->value];
    int64_t multiple = aligned_rows(program, parameter->value, ROW_MULTIPLE);
    if (parameter->value == head->weight.value && head->lora_b.value) {
        multiple = aligned_rows(program, head->lora_b.value, multiple);
    }
    int64_t count = min64(divide_up(weight->rows * weight->columns, pass->numbers),
                          parameter->is_linear ? MAX_LINEAR_SLICES : MAX_TABLE_SLICES);
    int64_t rows = round_up(divide_up(weight->rows, count), multiple);
    return rows < weight->rows ? (int)rows : 0;
}

bool next_slice(struct slice_pass *pass, struct view matrix, struct slice *slice) {
    slice->index += slice->rows > 0;
    slice->first_row += slice->rows;
    slice->rows = (int)min64(slice_rows(pass, matrix), pass->program->values[matrix.value].rows - slice->first_row);
    pass->subsection++;
    return slice->rows > 0 && !program_failed(pass->program);
}

struct view view_slice(struct slice_pass *pass, struct view view, struct slice slice) {
    struct cut *cut = &pass->cuts[view.value];
    if (view.value && !cut->first_slice) {
        int64_t total = pass->program->values[view.value].rows;
        cut->first_slice = pass->program->value_count;
        for (int64_t first = 0; first < total; first += slice.rows) {
            program_add_slice(pass->program, view.value, first, min64(slice.rows, total - first));
        }
    }
    view.value = !view.value || program_failed(pass->program) ? 0 : cut->first_slice + slice.index;
    return view;
}

void emit_part(struct slice_pass *pass, const struct op *whole, struct op op) {
    op.section = whole->section;
    op.block = whole->block;
    op.when = whole->when;
    op.subsection = pass->subsection;
    op.loop_rows = whole->chunk_rows;
    op.work = (struct work){0};
    program_add_op(pass->program, &op);
}

void emit_norm(struct slice_pass *pass, const struct op *writer, struct view gradient, struct slice slice) {
    const struct cut *cut = &pass->cuts[gradient.value];
    if (cut->norm && cut->last_writer == writer) {
        struct op norm = *cut->norm;
        norm.operands[SUM_X] = view_slice(pass, norm.operands[SUM_X], slice);
        norm.operands[SUM_OUT].merge = slice.index > 0 ? MERGE_ADD : MERGE_OVERWRITE;
        emit_part(pass, cut->norm, norm);
    }
}

/* Each slice of the gradient takes the tokens that fall into it. */
static void slice_embedding_gradient(struct slice_pass *pass, const struct op *whole) {
    struct view gradient = whole->operands[EMBED_BACKWARD_TABLE];
    for (struct slice slice = {0}; next_slice(pass, gradient, &slice);) {
        struct op op = *whole;
        op.operands[EMBED_BACKWARD_TABLE] = view_slice(pass, gradient, slice);
        op.first_row += slice.first_row;
        emit_part(pass, whole, op);
        emit_norm(pass, whole, gradient, slice);
    }
}

/* The head when decoding, which returns its logits. */
static void slice_logits(struct slice_pass *pass, const struct op *whole) {
    for (struct slice slice = {0}; next_slice(pass, whole->operands[MATMUL_B], &slice);) {
        struct op op = *whole;
        op.operands[MATMUL_B] = view_slice(pass, op.operands[MATMUL_B], slice);
        op.operands[FUSED_BIAS] = view_slice_columns(op.operands[FUSED_BIAS], slice);
        op.operands[FUSED_OUT] = view_slice_columns(op.operands[FUSED_OUT], slice);
        emit_part(pass, whole, op);
    }
}

static void slice_update(struct slice_pass *pass, const struct op *whole) {
    for (struct slice slice = {0}; next_slice(pass, whole->operands[UPDATE_WEIGHT], &slice);) {
        struct op op = *whole;
        for (int i = UPDATE_GRADIENT; i <= UPDATE_SECOND; i++) {
            op.operands[i] = view_slice(pass, op.operands[i], slice);
        }
        op.first_row = slice.first_row;
        emit_part(pass, whole, op);
    }
}

typedef void slicer(struct slice_pass *pass, const struct op *whole);

/* Returns the function that cuts an op, or NULL if the op stays whole. Adafactor and Muon need a whole matrix. */
static slicer *slicer_of(const struct slice_pass *pass, const struct op *op) {
    const struct view *in = op->operands;
    switch (op->kind) {
    case OP_HEAD_LOSS:
        return slice_rows(pass, in[HEAD_WEIGHT]) && !pass->cuts[in[HEAD_DWEIGHT].value].is_blocked &&
                       !pass->cuts[in[HEAD_DLORA_B].value].is_blocked
                   ? slice_head
                   : NULL;
    case OP_EMBED_BACKWARD:
        return slice_rows(pass, in[EMBED_BACKWARD_TABLE]) && !in[EMBED_BACKWARD_TABLE].transposed &&
                       !in[EMBED_BACKWARD_SLOTS].value && !pass->cuts[in[EMBED_BACKWARD_TABLE].value].is_blocked
                   ? slice_embedding_gradient
                   : NULL;
    case OP_MATMUL:
        return in[MATMUL_B].value == pass->program->tables[TABLE_OUTPUT].weight.value && slice_rows(pass, in[MATMUL_B])
                   ? slice_logits
                   : NULL;
    case OP_ADAMW:
    case OP_SGD:
        return !op->is_muon_step && slice_rows(pass, in[UPDATE_WEIGHT]) &&
                       !pass->cuts[in[UPDATE_WEIGHT].value].is_blocked
                   ? slice_update
                   : NULL;
    default:
        return NULL;
    }
}

/* Finds the matrices that some op of a segment needs whole, such as a gradient that is sent to another device. No op
 * may write slices of those, because the transfers of a slice and of the whole would not wait for each other. */
static void survey(struct slice_pass *pass, const struct op *ops, const struct op *end) {
    for (const struct op *op = ops; op < end; op++) {
        bool is_norm = op->kind == OP_TOTAL && op->squares;
        bool is_whole = !is_norm && !slicer_of(pass, op);
        for (int i = 0; i < OPERAND_SCRATCH; i++) {
            struct cut *cut = &pass->cuts[op->operands[i].value];
            cut->is_blocked |= is_whole && op->operands[i].value;
            cut->last_writer = op_access(op, i) & ACCESS_WRITE ? op : cut->last_writer;
        }
        pass->cuts[op->operands[SUM_X].value].norm = is_norm ? op : pass->cuts[op->operands[SUM_X].value].norm;
    }
    for (const struct op *op = ops; op < end; op++) {
        if (slicer_of(pass, op) == slice_head) {
            pass->cuts[op->operands[HEAD_WEIGHT].value].is_dropped = true;
            pass->cuts[op->operands[HEAD_LORA_B].value].is_dropped = true;
        }
    }
}

/* Whether the slices of another op have taken over the work of `op`. */
static bool is_absorbed(const struct slice_pass *pass, const struct op *op) {
    const struct cut *read = &pass->cuts[op->operands[SUM_X].value];
    return (op->kind == OP_CAST && pass->cuts[op->operands[FUSED_OUT].value].is_dropped) ||
           (op == read->norm && read->first_slice);
}

static void slice_segment(struct slice_pass *pass, struct segment *segment, struct op *ops) {
    struct op *end = ops + segment->end_op - segment->first_op;
    survey(pass, ops, end);
    segment->first_op = pass->program->op_count;
    for (struct op *op = ops; op < end; op++) {
        slicer *slice = slicer_of(pass, op);
        op->subsection = pass->subsection;
        if (slice) {
            slice(pass, op);
        } else if (!is_absorbed(pass, op)) {
            program_add_op(pass->program, op);
        }
    }
    segment->end_op = pass->program->op_count;
}

void slice_matrices(struct program *program, int64_t numbers) {
    const int value_count = program->value_count;
    struct slice_pass pass = {program, numbers};
    pass.cuts = numbers > 0 ? memory_allocate(value_count, sizeof *pass.cuts, &program->failure) : NULL;
    struct op *ops = pass.cuts ? program_take_ops(program, 0) : NULL;
    for (struct segment *segment = program->segments; ops && segment < program->segments + SEGMENT_COUNT; segment++) {
        if (segment->end_op > 0) {
            memset(pass.cuts, 0, (size_t)value_count * sizeof *pass.cuts);
            slice_segment(&pass, segment, ops + segment->first_op);
        }
    }
    memory_free(pass.cuts);
}
