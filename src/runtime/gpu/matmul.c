/* Launches the output head with its cross-entropy loss, and the other ops on logits. */
#include "runtime/gpu/gemm.h"

/* A larger output layer is converted in pieces, since a whole copy would undo what its narrow type saves. */
enum { MAX_WHOLE_HEAD = 1 << 25 };

/* The output head, which works on a chunk of rows at a time. Its logits stay in fp32, because those of published models
 * reach 100, where bf16 has steps of a half. */
struct head {
    struct gpu_call *call;
    struct product_scratch scratch;
    struct tensor logits;   /* [chunk rows, vocabulary] */
    struct tensor gradient; /* [chunk rows, vocabulary]: of the logits, in the type of the GEMMs' operands */
    /* The vocabulary is split at cuts[1], with cuts[0] = 0 and cuts[2] its size. cuBLAS keeps its fastest kernels for
     * sizes that are multiples of 8, which vocabularies seldom are, so the last few tokens get GEMMs of their own. */
    int64_t cuts[3];
};

/* The operands of a product logits (+)= x weight', and of its gradients. */
struct product {
    int x, dx, weight, dweight;
};

static const struct product table_product = {HEAD_X, HEAD_DX, HEAD_WEIGHT, HEAD_DWEIGHT};
static const struct product adapter_product = {HEAD_LOW_RANK, HEAD_DLOW_RANK, HEAD_LORA_B, HEAD_DLORA_B};

static bool is_in_int8(const struct head *head, struct product product) {
    return head->call->op->is_int8 && product.weight == HEAD_WEIGHT;
}

static void gemm_unless_empty(const struct head *head, struct product product, struct tensor a, struct tensor b,
                              struct tensor bias, struct tensor out) {
    if (out.data && a.columns > 0 && out.rows > 0 && out.columns > 0) {
        const struct tensor operands[OPERAND_COUNT] = {
            [FUSED_X] = a, [MATMUL_B] = b, [FUSED_BIAS] = bias, [FUSED_OUT] = out};
        gpu_multiply(head->call, &(struct op){OP_MATMUL, .is_int8 = is_in_int8(head, product)}, operands,
                     &head->scratch);
    }
}

static struct tensor accumulating(struct tensor tensor, bool accumulates) {
    tensor.accumulate |= accumulates;
    return tensor;
}

/* logits (+)= x weight' + bias, for the rows of x from `first` on. */
static void multiply(const struct head *head, struct product operands, struct tensor bias, int64_t first,
                     struct tensor logits) {
    const struct tensor *t = head->call->tensors;
    struct tensor x = slice_of_rows(t[operands.x], first, logits.rows);
    for (const int64_t *cut = head->cuts; cut < head->cuts + 2; cut++) {
        int64_t count = cut[1] - cut[0];
        gemm_unless_empty(head, operands, x, transposed(slice_of_rows(t[operands.weight], cut[0], count)),
                          slice_of_columns(bias, cut[0], count), slice_of_columns(logits, cut[0], count));
    }
}

/* dx = gradient weight and dweight += gradient' x, for the rows of x from `first` on. */
static void differentiate(const struct head *head, struct product operands, int64_t first, struct tensor gradient) {
    const struct tensor *t = head->call->tensors;
    for (const int64_t *cut = head->cuts; cut < head->cuts + 2; cut++) {
        int64_t count = cut[1] - cut[0];
        struct tensor part = slice_of_columns(gradient, cut[0], count);
        gemm_unless_empty(head, operands, part, slice_of_rows(t[operands.weight], cut[0], count), NO_TENSOR,
                          accumulating(slice_of_rows(t[operands.dx], first, gradient.rows),
                                       cut[0] > 0 || is_in_int8(head, operands)));
        gemm_unless_empty(head, operands, transposed(part), slice_of_rows(t[operands.x], first, gradient.rows),
                          NO_TENSOR, accumulating(slice_of_rows(t[operands.dweight], cut[0], count), first > 0));
    }
}

/* In int8 the targets' terms are added in fp32: to dx before its product, and to dweight after it. */
static void differentiate_in_int8(const struct head *head, int64_t first, struct tensor gradient) {
    struct gpu_call *call = head->call;
    const struct tensor *t = call->tensors;
    struct tensor x = slice_of_rows(t[HEAD_X], first, gradient.rows);
    struct tensor targets = slice_of_rows(t[HEAD_TARGETS], first, gradient.rows);
    struct tensor scaled = t[HEAD_DWEIGHT].data ? gpu_take_scratch(call, TYPE_F32, x.rows, x.columns) : NO_TENSOR;
    gpu_launch(call, (struct launch){{MODULE_INT8_CODES},
                                     "take_targets",
                                     MATRICES(gradient, targets, x, t[HEAD_WEIGHT],
                                              slice_of_rows(t[HEAD_DX], first, x.rows), scaled),
                                     .groups = {x.rows}});
    differentiate(head, table_product, first, gradient);
    if (scaled.data) {
        gpu_scatter_rows(call, scaled, targets, accumulating(t[HEAD_DWEIGHT], true), NO_TENSOR,
                         (struct scale_settings){1});
    }
}

/* Launches set_columns or take_columns, with a thread for each pack of the first matrix, if that is present. */
static void launch_on_columns(const struct gpu_call *call, const char *name, const struct tensor *matrices, int count) {
    if (matrices->data) {
        gpu_launch(call, (struct launch){{MODULE_LOGITS}, name, matrices, count, .over = matrices});
    }
}

void gpu_set_columns(struct gpu_call *call) {
    launch_on_columns(call, "set_columns", call->tensors, COLUMNS_OUT + 1);
}

/* For some rows of x [tokens, width] and a weight [vocabulary, width]: logits = x weight' + bias, their losses, and
 * then dx = dlogits weight and dweight += dlogits' x. ops.h describes trained rows and the adapter. */
static void run_head_chunk(const struct head *head, int64_t first, int64_t rows) {
    const struct tensor *t = head->call->tensors;
    struct tensor logits = slice_of_rows(head->logits, 0, rows);
    struct tensor gradient = slice_of_rows(head->gradient, 0, rows);
    multiply(head, table_product, t[HEAD_BIAS], first, logits);
    launch_on_columns(head->call, "set_columns",
                      MATRICES(slice_of_rows(t[HEAD_ROW_LOGITS], first, rows), t[HEAD_ROW_IDS], t[HEAD_BIAS], logits));
    multiply(head, adapter_product, NO_TENSOR, first, accumulating(logits, true));
    struct tensor matrices[] = {logits, slice_of_rows(t[HEAD_TARGETS], first, rows),
                                slice_of_rows(t[HEAD_LOSSES], first, rows), gradient,
                                slice_of_rows(t[HEAD_TARGET_WEIGHTS], first, rows)};
    struct loss_settings settings = {head->call->op->smoothing, head->call->state->loss_scale};
    int64_t groups = min64(rows, (int64_t)head->call->device->tuning.loss_groups_per_unit * head->call->device->units);
    gpu_launch(
        head->call,
        (struct launch){
            {MODULE_LOGITS}, "cross_entropy", matrices, COUNT_OF(matrices), &settings, sizeof settings, {groups}});
    if (t[HEAD_DBIAS].data) {
        gpu_add_rows(head->call, gradient, accumulating(t[HEAD_DBIAS], first > 0));
    }
    differentiate(head, adapter_product, first, gradient);
    launch_on_columns(head->call, "take_columns",
                      MATRICES(slice_of_rows(t[HEAD_DROW_LOGITS], first, rows), t[HEAD_ROW_IDS], gradient));
    if (gradient.data && is_in_int8(head, table_product)) {
        differentiate_in_int8(head, first, gradient);
    } else {
        differentiate(head, table_product, first, gradient);
    }
}

void gpu_head_loss(struct gpu_call *call) {
    const struct tensor *x = &call->tensors[HEAD_X];
    int64_t vocabulary = call->tensors[HEAD_WEIGHT].rows;
    int64_t chunk_rows = min64(call->op->chunk_rows, x->rows);
    bool is_cut = has_gemm_library(call->device) && type_is_half(x->type) && vocabulary % 8 != 0;
    struct head head = {call, .cuts = {0, is_cut ? vocabulary / TILE * TILE : 0, vocabulary}};
    head.scratch = gpu_take_product_scratch(call, x->type, call->tensors[HEAD_WEIGHT],
                                            slice_of_rows(call->tensors[HEAD_DX], 0, chunk_rows), MAX_WHOLE_HEAD);
    head.logits = gpu_take_scratch(call, TYPE_F32, chunk_rows, vocabulary);
    if (head_has_gradients(call->op)) {
        head.gradient = type_is_half(x->type) ? gpu_take_scratch(call, x->type, chunk_rows, vocabulary) : head.logits;
    }
    /* Each chunk reuses the scratch that the chunk before it took. */
    int64_t kept_bytes = call->scratch_taken;
    for (int64_t first = 0; first < x->rows; first += chunk_rows) {
        call->scratch_taken = kept_bytes;
        run_head_chunk(&head, first, min64(chunk_rows, x->rows - first));
    }
}

void gpu_best_tokens(struct gpu_call *call) {
    int64_t rows = call->tensors[BEST_LOGITS].rows;
    gpu_launch(call, (struct launch){{MODULE_LOGITS}, "best_tokens", call->tensors, BEST_SCORES + 1, .groups = {rows}});
}
