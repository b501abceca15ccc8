/* Cuts the head and its loss into slices of the vocabulary. The softmax needs all logits of a token, so the slices are
 * gone over twice: first for the log-sum-exp, and then for the gradients, with the logits computed again. ir/ops.h has
 * the formula of OP_HEAD_LOSS, with its trained rows and its adapter. */
#include "compiler/passes/slices.h"

/* The operands of OP_HEAD_LOSS that make up a product logits += x weight', and its gradients. */
struct product {
    int x, dx, weight, dweight;
};

enum { TABLE, ADAPTER, PRODUCTS };

static const struct product products[PRODUCTS] = {{HEAD_X, HEAD_DX, HEAD_WEIGHT, HEAD_DWEIGHT},
                                                  {HEAD_LOW_RANK, HEAD_DLOW_RANK, HEAD_LORA_B, HEAD_DLORA_B}};

/* A head that is being cut. */
struct head {
    struct slice_pass *pass;
    const struct op *op;
    struct slice slice;
    struct view statistics;
    struct view weights[PRODUCTS]; /* the current slice of each product's weight, in the type that the product reads */
    struct view dx[PRODUCTS];      /* each product's dx in fp32, which is summed over the slices */
};

static enum value_type type_of(const struct head *head, int operand) {
    return head->pass->program->values[head->op->operands[operand].value].type;
}

static void emit(const struct head *head, struct op op) {
    emit_part(head->pass, head->op, op);
}

/* Adds an activation with the rows of `like`. */
static struct view add_activation(const struct head *head, struct view like, enum value_type type, int columns) {
    struct program *program = head->pass->program;
    const struct value *rows = &program->values[like.value];
    return program_add_value(program, (struct value){ROLE_ACTIVATION, type, rows->rows_kind, rows->rows, columns});
}

/* Returns the current slice of a weight operand. If the operand is a 16-bit copy, only that slice is cast. */
static struct view weight_slice(const struct head *head, int operand) {
    const struct program *program = head->pass->program;
    struct view read = head->op->operands[operand];
    struct view stored = program_view(program, program->parameters[program->values[read.value].parameter - 1].value);
    struct view slice = view_slice(head->pass, stored, head->slice);
    if (read.value == stored.value) {
        return slice;
    }
    struct view copy = add_activation(head, slice, type_of(head, operand), stored.columns);
    emit(head, (struct op){OP_CAST, {[FUSED_X] = slice, [FUSED_OUT] = copy}});
    return copy;
}

/* A run of trained rows within the current slice. */
struct trained_run {
    int next_slot; /* among all trained rows: where the search for the next run starts */
    int slot;
    int column; /* in the slice's logits */
    int count;
};

/* Moves `run`, which starts zeroed, to the next run. Returns false if there is none. */
static bool next_trained_run(const struct head *head, struct trained_run *run) {
    const struct token_rows *rows = head->pass->program->tables[TABLE_OUTPUT].row_ids;
    const int slots = head->op->operands[HEAD_ROW_LOGITS].columns;
    for (run->count = 0; run->next_slot < slots; run->next_slot++) {
        int column = token_rows_at(rows, run->next_slot) - head->slice.first_row;
        bool is_inside = column >= 0 && column < head->slice.rows;
        if (run->count > 0 && (!is_inside || column != run->column + run->count)) {
            break;
        }
        if (is_inside && run->count++ == 0) {
            run->slot = run->next_slot;
            run->column = column;
        }
    }
    return run->count > 0;
}

/* Emits the logits of the current slice, and returns them. */
static struct view emit_logits(struct head *head) {
    const struct view *in = head->op->operands;
    const struct view bias = view_slice_columns(in[HEAD_BIAS], head->slice);
    for (int i = 0; i < PRODUCTS && in[products[i].weight].value; i++) {
        head->weights[i] = weight_slice(head, products[i].weight);
    }
    struct view logits = add_activation(head, in[HEAD_X], TYPE_F32, head->slice.rows);
    struct op product = {OP_MATMUL, {[FUSED_X] = in[HEAD_X], [FUSED_BIAS] = bias, [FUSED_OUT] = logits}};
    product.operands[MATMUL_B] = view_transposed(head->weights[TABLE]);
    product.is_int8 = head->op->is_int8;
    emit(head, product);
    for (struct trained_run run = {0}; next_trained_run(head, &run);) {
        emit(head, (struct op){OP_POINTWISE,
                               {[FUSED_X] = view_columns(in[HEAD_ROW_LOGITS], run.slot, run.count),
                                [FUSED_BIAS] = bias.value ? view_columns(bias, run.column, run.count) : NO_VIEW,
                                [FUSED_OUT] = view_columns(logits, run.column, run.count)}});
    }
    if (in[HEAD_LORA_B].value) {
        product = (struct op){OP_MATMUL, {[FUSED_X] = in[HEAD_LOW_RANK], [FUSED_OUT] = logits}};
        product.operands[MATMUL_B] = view_transposed(head->weights[ADAPTER]);
        product.operands[FUSED_OUT].merge = MERGE_ADD;
        emit(head, product);
    }
    return logits;
}

/* Emits OP_LOG_SUM_EXP or OP_LOSS_GRADIENT on the logits of the current slice. */
static void emit_loss(struct head *head, enum op_kind kind, struct view out) {
    const struct view *in = head->op->operands;
    struct op op = {kind, {emit_logits(head), in[HEAD_TARGETS], head->statistics, out}};
    op.operands[SLICED_STATISTICS].merge = kind == OP_LOG_SUM_EXP && head->slice.index ? MERGE_ADD : MERGE_OVERWRITE;
    op.operands[SLICED_TARGET_WEIGHTS] = kind == OP_LOSS_GRADIENT ? in[HEAD_TARGET_WEIGHTS] : NO_VIEW;
    op.smoothing = head->op->smoothing;
    op.first_row = head->slice.first_row;
    op.vocabulary = (int)head->pass->program->values[in[HEAD_WEIGHT].value].rows;
    emit(head, op);
}

/* Emits dx += gradient weight and dweight += gradient' x for the current slice. Neither is in int8, where the targets'
 * gradients would have to be taken out first. */
static void emit_product_gradients(const struct head *head, int which, struct view gradient) {
    const struct view *in = head->op->operands;
    struct view dx = head->dx[which];
    struct view dweight = view_slice(head->pass, in[products[which].dweight], head->slice);
    if (dx.value) {
        dx.merge = head->slice.index > 0 ? MERGE_ADD : MERGE_OVERWRITE;
        emit(head, (struct op){OP_MATMUL, {[FUSED_X] = gradient, [MATMUL_B] = head->weights[which], [FUSED_OUT] = dx}});
    }
    if (dweight.value) {
        struct view x = in[products[which].x];
        emit(head,
             (struct op){OP_MATMUL, {[FUSED_X] = view_transposed(gradient), [MATMUL_B] = x, [FUSED_OUT] = dweight}});
        emit_norm(head->pass, head->op, in[products[which].dweight], head->slice);
    }
}

/* Moves the columns of the trained rows out of `gradient`, and leaves zeros by subtracting them from themselves. */
static void take_trained_columns(const struct head *head, struct view gradient) {
    const struct view drow_logits = head->op->operands[HEAD_DROW_LOGITS];
    for (struct trained_run run = {0}; next_trained_run(head, &run);) {
        struct view columns = view_columns(gradient, run.column, run.count);
        struct view copy = add_activation(head, gradient, TYPE_F32, run.count);
        emit(head, (struct op){OP_POINTWISE, {[FUSED_X] = columns, [FUSED_OUT] = copy}});
        emit(head, (struct op){
                       OP_POINTWISE, {[FUSED_X] = columns, [FUSED_ADDEND] = copy, [FUSED_OUT] = columns}, .scale = -1});
        if (drow_logits.value) {
            struct view taken = view_columns(drow_logits, run.slot, run.count);
            emit(head, (struct op){OP_POINTWISE, {[FUSED_X] = copy, [FUSED_OUT] = taken}});
        }
    }
}

static void emit_gradients(struct head *head) {
    const struct view *in = head->op->operands;
    struct view gradient = add_activation(head, in[HEAD_X], type_of(head, HEAD_X), head->slice.rows);
    emit_loss(head, OP_LOSS_GRADIENT, gradient);
    if (in[HEAD_DBIAS].value) {
        emit(head, (struct op){OP_SUM_ROWS, {gradient, view_slice_columns(in[HEAD_DBIAS], head->slice)}});
    }
    emit_product_gradients(head, ADAPTER, gradient);
    take_trained_columns(head, gradient);
    emit_product_gradients(head, TABLE, gradient);
}

void slice_head(struct slice_pass *pass, const struct op *op) {
    const struct view *in = op->operands;
    struct head head = {pass, op};
    head.statistics = add_activation(&head, in[HEAD_X], TYPE_F32, STATISTIC_COLUMNS);
    while (next_slice(pass, in[HEAD_WEIGHT], &head.slice)) {
        emit_loss(&head, OP_LOG_SUM_EXP, in[HEAD_LOSSES]);
    }
    for (int i = 0; i < PRODUCTS; i++) {
        struct view dx = in[products[i].dx];
        head.dx[i] =
            type_is_half(type_of(&head, products[i].dx)) ? add_activation(&head, dx, TYPE_F32, dx.columns) : dx;
    }
    head.slice = (struct slice){0};
    while (head_has_gradients(op) && next_slice(pass, in[HEAD_WEIGHT], &head.slice)) {
        emit_gradients(&head);
    }
    for (int i = 0; i < PRODUCTS; i++) {
        if (head.dx[i].value != in[products[i].dx].value) {
            emit(&head, (struct op){OP_CAST, {[FUSED_X] = head.dx[i], [FUSED_OUT] = in[products[i].dx]}});
        }
    }
}
