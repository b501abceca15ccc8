/* The ops of a program. Each kind has an enum that numbers its operands, and one descriptor in ops.c that states their
 * shapes, the backward rule and the cost. */
#pragma once

#include "compiler/ir/work.h"

enum op_kind {
    OP_EMBED,
    OP_EMBED_BACKWARD,
    OP_NORM,
    OP_NORM_BACKWARD,
    OP_MATMUL,
    OP_POINTWISE,
    OP_GATE_BACKWARD,
    OP_CAST,
    OP_SUM_ROWS,
    OP_ROTATE,
    OP_ATTENTION,
    OP_ATTENTION_BACKWARD,
    OP_HEAD_LOSS,
    OP_MEAN_POOL,
    OP_MEAN_POOL_BACKWARD,
    OP_OUTPUT_LOSS,
    OP_LOG_SUM_EXP,
    OP_LOSS_GRADIENT,
    OP_SET_COLUMNS,
    OP_CACHE_APPEND,
    OP_BEST_TOKENS,
    OP_TOTAL,
    OP_ADAMW,
    OP_ADAFACTOR,
    OP_SGD,
    OP_MUON,
    OP_ORTHOGONALIZE,
    OP_SEND, /* the executor runs the ops from here on itself; back ends do not implement them */
    OP_RECEIVE,
    OP_GATHER,
    OP_NUMBER_ROWS,
    OP_FETCH,
    OP_STORE,
    OP_AWAIT,
    OP_KIND_COUNT
};

/* OP_EMBED: out[r] = scale table[ids[r]] + addend[r]. With an activation as its table, the op gathers rows.
 *
 * With trained rows, an id for which slots[id] is not negative reads rows[slots[id]] in place of the table, which is
 * then frozen. The backward op adds each gradient to table[ids[r]] or, with slots, to table[slots[ids[r]]] if any,
 * unless the id is that of `padding`. In both ops `first_row` is the id of the table's first row. */
enum { EMBED_TABLE, EMBED_IDS, EMBED_ADDEND, EMBED_OUT, EMBED_ROWS, EMBED_SLOTS };
enum { EMBED_BACKWARD_GRADIENT, EMBED_BACKWARD_IDS, EMBED_BACKWARD_TABLE, EMBED_BACKWARD_SLOTS };

/* OP_NORM: LayerNorm, or RMSNorm if `centres` is false. The statistics are [rows, 2]: each row's mean and the
 * reciprocal of its standard deviation. The result is multiplied by gain + gain_offset.
 *
 * If the gain is narrower than x, each head of that size is normalized by itself, as a row of its own, and the
 * statistics are [rows, 2 heads]. The other operands must then be whole values. */
enum { NORM_X, NORM_GAIN, NORM_BIAS, NORM_OUT, NORM_STATISTICS };
enum {
    NORM_BACKWARD_GRADIENT,
    NORM_BACKWARD_X,
    NORM_BACKWARD_GAIN,
    NORM_BACKWARD_STATISTICS,
    NORM_BACKWARD_ADDEND,
    NORM_BACKWARD_DX,
    NORM_BACKWARD_DGAIN,
    NORM_BACKWARD_DBIAS,
    NORM_BACKWARD_COPY /* of dx, in 16 bits */
};

/* OP_POINTWISE: out = dropout(activation(x + bias) * factor * scale) + addend, where every step is optional. `slope`
 * receives the activation's derivative for the backward pass. With `saves_gelu_input` it receives x + bias, and the
 * backward op, which has no activation, multiplies by the derivative of GELU at its `factor`.
 *
 * OP_MATMUL has the same operands and puts the product x b in place of x, which is how a pointwise op is fused into it
 * as an epilogue. A product in int8 or 16 bits may have a LoRA adapter's term fused into it too, and is then x b +
 * low_a low_b. The product for a weight's gradient may also sum one factor over the tokens, which gives the gradient of
 * the bias. OP_CAST converts `x` to the type of `out`. */
enum {
    FUSED_X,
    FUSED_BIAS,
    FUSED_FACTOR,
    FUSED_PLACES,
    FUSED_ADDEND,
    FUSED_OUT,
    FUSED_SLOPE,
    MATMUL_B,
    MATMUL_LOW_A,
    MATMUL_LOW_B,
    MATMUL_X_SUMS,
    MATMUL_B_SUMS
};

/* OP_GATE_BACKWARD: both gradients of a gated linear unit such as SwiGLU, which is the OP_POINTWISE
 * activation(gate) * up. It computes the activation again, so that only `gate` and `up` are kept for it. */
enum { GATE_GRADIENT, GATE_GATE, GATE_UP, GATE_DGATE, GATE_DUP };

/* OP_SUM_ROWS adds the rows of x into one row. OP_TOTAL adds all elements, or their squares, into one float or
 * double. */
enum { SUM_X, SUM_OUT };

/* OP_ROTATE: rotary position embeddings (RoPE). Elements i and i + size / 2 of each head rotate as a pair, by the angle
 * whose cosine is table[r, i] and whose sine is table[r, i + size / 2], where `size` is the table's width. The rest of
 * a wider head is copied. A scale of -1 rotates backwards. */
enum { ROTATE_X, ROTATE_TABLE, ROTATE_OUT };

/* OP_ATTENTION: attention within each span, which is one of the sequences that a batch packs end to end. The causal
 * mask is aligned at the end, so a span's last query sees all of its keys. If there are fewer KV heads, neighbouring
 * query heads share one. With a sliding window, a query sees only the last `window` keys up to and including its own,
 * or without the causal mask the `window` keys of which its own is the middle one.
 *
 * With ATTENTION_KEY_ROWS, key j of span s is row key_rows[s, j] of the KV cache, so the hypotheses of a beam share the
 * rows of their common prefix. A KV cache is a ring: its row numbers count modulo its rows. ATTENTION_BIAS adds
 * bias[query - key + longest - 1, head] to each score. ATTENTION_LOG_SUM saves the log-sum-exp of each query's scores,
 * from which the backward op recomputes the softmax. */
enum {
    ATTENTION_Q,
    ATTENTION_K,
    ATTENTION_V,
    ATTENTION_SPANS,
    ATTENTION_PLACES,
    ATTENTION_OUT,
    ATTENTION_LOG_SUM,
    ATTENTION_KEY_ROWS,
    ATTENTION_BIAS,
    ATTENTION_GRADIENT, /* only OP_ATTENTION_BACKWARD has the operands from here on */
    ATTENTION_DQ,
    ATTENTION_DK,
    ATTENTION_DV,
    ATTENTION_DBIAS
};

/* OP_HEAD_LOSS: each row's cross-entropy under softmax(x weight' + bias). If the gradient operands are present, the op
 * also writes the gradients of the scaled sum of the losses.
 *
 * With trained rows, the columns `row_ids` of x weight' are replaced by `row_logits`. A LoRA adapter then adds
 * low_rank lora_b' to all logits. `target_weights` multiply each row's gradient, and not its loss. */
enum {
    HEAD_X,
    HEAD_WEIGHT,
    HEAD_TARGETS,
    HEAD_LOSSES,
    HEAD_DX,
    HEAD_DWEIGHT,
    HEAD_BIAS,
    HEAD_DBIAS,
    HEAD_LOW_RANK,
    HEAD_DLOW_RANK,
    HEAD_LORA_B,
    HEAD_DLORA_B,
    HEAD_ROW_LOGITS,
    HEAD_DROW_LOGITS,
    HEAD_ROW_IDS,
    HEAD_TARGET_WEIGHTS
};

/* OP_MEAN_POOL: out[s] is the mean of the rows of x that are the queries of span s. The backward op takes the gradient
 * of `out` as its x, and writes that of x as its `out`. */
enum { POOL_X, POOL_SPANS, POOL_OUT };

/* OP_OUTPUT_LOSS: a loss for each row of x against the same row of `wanted`, and the gradient of the scaled sum of the
 * losses. compiler/ir/output_loss.h has the formulas. */
enum { OUTPUT_LOSS_X, OUTPUT_LOSS_WANTED, OUTPUT_LOSS_LOSSES, OUTPUT_LOSS_DX };
enum output_loss { LOSS_CROSS_ENTROPY, LOSS_BINARY, LOSS_SQUARED, LOSS_LINEAR };

/* The cross-entropy of a head that is cut into slices of the vocabulary. The logits are those of the ids from
 * `first_row` on. OP_LOG_SUM_EXP adds a slice to each row's statistics: its largest logit, the sum of
 * exp(logit - largest), and the expected logit under the smoothed target. It writes the losses over the slices so far.
 * OP_LOSS_GRADIENT writes the gradient of the scaled loss for a slice, from the statistics of all. */
enum { SLICED_LOGITS, SLICED_TARGETS, SLICED_STATISTICS, SLICED_OUT, SLICED_TARGET_WEIGHTS };
enum { STATISTIC_MAXIMUM, STATISTIC_SUM, STATISTIC_EXPECTED, STATISTIC_COLUMNS };

/* OP_SET_COLUMNS replaces the logits of trained rows when decoding: out[r, ids[j]] = x[r, j] + bias[ids[j]]. */
enum { COLUMNS_X, COLUMNS_IDS, COLUMNS_BIAS, COLUMNS_OUT };

/* OP_CACHE_APPEND writes keys or values into the KV cache: cache[slots[r] modulo its rows] = x[r]. */
enum { CACHE_X, CACHE_SLOTS, CACHE_OUT };

/* OP_BEST_TOKENS: the top-k tokens of each row, best first, and their log-probabilities. The lowest id wins a tie. The
 * op overwrites the logits. */
enum { BEST_LOGITS, BEST_IDS, BEST_SCORES };

/* The optimizer ops update one weight and its first and second moments. AdamW's moments are the gradient's mean and
 * mean square; 8-bit AdamW stores the signed square root of the mean and the fourth root of the mean square.
 * Adafactor's are the mean squares by row and by column. SGD with momentum has only a first moment. */
enum { UPDATE_GRADIENT, UPDATE_WEIGHT, UPDATE_FIRST, UPDATE_SECOND };

/* Muon takes three ops. OP_MUON updates the momentum, and writes Nesterov's direction with a Frobenius norm of 1.
 * OP_ORTHOGONALIZE brings the singular values of each of `matrices` directions, which lie one below the other, near to
 * one value, and overwrites its input. An OP_SGD with `is_muon_step` then moves the weight against the result. */
enum { MUON_GRADIENT, MUON_DIRECTION, MUON_MOMENTUM };
enum { ORTHOGONALIZE_X, ORTHOGONALIZE_OUT };
enum { MUON_ITERATIONS = 4 };

/* OP_SEND and OP_RECEIVE move a value between devices. An activation goes to or comes from `peer`. A gradient is sent
 * to the weight's owner (the device with its optimizer state), which receives the sum over all devices and sends the
 * updated weight back. */
enum { MESSAGE_VALUE };

/* OP_GATHER copies the rows in use of a table, which may be offloaded, to the device: out[r] = table[ids[r]], in the
 * table's type. OP_NUMBER_ROWS: out[i] = i for each i below `vocabulary`, and all other rows are -1. */
enum { GATHER_TABLE, GATHER_IDS, GATHER_OUT };
enum { NUMBERS_OUT };

/* Offloading: OP_FETCH starts an asynchronous copy from the far tier (host memory or disk) to the one nearer the
 * device, and OP_STORE starts one the other way. Both operands stay in use until the matching OP_AWAIT. */
enum { TRANSFER_FAR, TRANSFER_NEAR };

/* Any op may have a scratch buffer as its last operand. The planner asks the device for its size. */
enum { OPERAND_SCRATCH = 16, OPERAND_COUNT };

/* The columns of a token's place: the number of its example within the update, and its position in the example. Dropout
 * masks are keyed by place, so they do not depend on how examples are packed into micro-batches. */
enum { PLACE_EXAMPLE, PLACE_POSITION, PLACE_COLUMNS };
/* The columns of a span, which gives the rows of one sequence's queries and keys. */
enum { SPAN_FIRST_QUERY, SPAN_QUERIES, SPAN_FIRST_KEY, SPAN_KEYS, SPAN_COLUMNS };

/* Whether an op overwrites its output or adds to it. MERGE_ADD_ON_REPEAT overwrites in an update's first micro-batch
 * and adds in later ones. That is gradient accumulation without ever zeroing the gradients. */
enum merge { MERGE_OVERWRITE, MERGE_ADD, MERGE_ADD_ON_REPEAT };

/* An operand: all rows of a value, and a range of its columns. Value 0 means that the operand is absent. */
struct view {
    int value;
    int first; /* the first column */
    int columns;
    bool transposed; /* only the two factors of OP_MATMUL, and an embedding's table, may be */
    uint8_t merge;   /* an enum merge */
};

#define NO_VIEW ((struct view){0})

static inline struct view view_columns(struct view view, int first, int columns) {
    view.first += first;
    view.columns = columns;
    return view;
}

static inline struct view view_transposed(struct view view) {
    view.transposed = !view.transposed;
    return view;
}

enum activation {
    ACTIVATION_NONE,
    ACTIVATION_GELU_TANH,
    ACTIVATION_RELU,
    ACTIVATION_SILU,
    ACTIVATION_GELU,
    ACTIVATION_TANH
};

struct dropout {
    float rate;
    int site; /* numbers the dropout layer. The backward op has the same number, and so redraws the same mask */
};

/* Gradient accumulation runs the training ops several times in one update. An op takes part in every run, in every run
 * but the first, or only for the last micro-batch. */
enum op_condition { WHEN_ALWAYS, WHEN_REPEATED, WHEN_LAST };

struct op {
    enum op_kind kind;
    struct view operands[OPERAND_COUNT];
    enum activation activation;
    struct dropout dropout;
    float epsilon;     /* norm: added to the variance */
    float gain_offset; /* norm: added to the gain, which Gemma stores less 1 */
    bool centres;      /* norm: subtracts the mean, as LayerNorm does */
    float scale;       /* embed, rotate, attention (on the scores), and pointwise, where 0 means no scaling */
    bool is_causal;    /* attention */
    int heads;         /* attention, rotate */
    int window;        /* attention: the sliding window, in keys; 0 for none */
    int longest;       /* attention: the maximum number of keys in a span */
    int typical_keys;  /* attention: the number of keys in a span that the cost model assumes */
    int chunk_rows;    /* head: logits exist for this many rows at a time */
    float smoothing;   /* head: label smoothing */
    enum output_loss loss;
    int first_row;    /* on a slice of a matrix (passes/slices.c): the row of the matrix at which the slice starts */
    int padding;      /* embed: the id + 1 of a token whose embedding gets no gradient; 0 for none */
    int vocabulary;   /* on a slice of the logits: the columns of all slices together */
    bool is_int8;     /* matmul, and the head's products with its weight: the factors are rounded to 8-bit integers */
    bool allows_bf16; /* attention, orthogonalize: a CPU that is faster in bf16 rounds the factors of the products to it
                       */
    bool saves_gelu_input; /* matmul: see OP_POINTWISE */
    bool squares;          /* total: adds the squares of the elements */
    bool decays;           /* optimizers: applies weight decay */
    float rate_factor;     /* optimizers: multiplies the learning rate; 0 means 1 */
    bool is_muon_step;     /* SGD: its gradient is Muon's result, which is not scaled or clipped again */
    int matrices;          /* orthogonalize */
    int peer;              /* send, receive: the index of the device at the other end */
    /* A section is a sublayer, or a stretch of the model outside its blocks. Sections are numbered from 1, and negated
     * in the backward pass. When micro-batches are run as a group, the executor runs a section for each of them before
     * it starts the next section. Ops of section 0 are offloading transfers, which run once for the whole group. */
    int section;
    int block;      /* the first section of the op's transformer block; 0 outside the blocks */
    int subsection; /* counts the slices that cut a section. Each is run and offloaded as a section of its own */
    /* Neighbouring ops with the same `loop`, if that is not 0, run on `loop_rows` rows of the batch at a time
     * (passes/chunks.c). */
    int loop;
    int loop_rows;
    enum op_condition when;
    bool joins_next; /* a GPU may run the op in one launch with the next (passes/join.c) */
    /* transfers: a bit mask over enum rows_kind. The transfer is skipped if the batch lacks any of those kinds. */
    int needed_rows;
    struct work work; /* what the op costs on the device that it is planned for */
};

static inline bool op_is_transfer(const struct op *op) {
    return op->kind >= OP_FETCH;
}

static inline bool op_is_attention(const struct op *op) {
    return op->kind == OP_ATTENTION || op->kind == OP_ATTENTION_BACKWARD;
}

/* The factor of a product whose rows the op also sums, and the operand that gets the sums. */
struct bias_sums {
    int factor;
    int sums; /* 0 if the op sums nothing */
};

static inline struct bias_sums op_bias_sums(const struct op *op) {
    return op->kind != OP_MATMUL               ? (struct bias_sums){0}
           : op->operands[MATMUL_X_SUMS].value ? (struct bias_sums){FUSED_X, MATMUL_X_SUMS}
           : op->operands[MATMUL_B_SUMS].value ? (struct bias_sums){MATMUL_B, MATMUL_B_SUMS}
                                               : (struct bias_sums){0};
}

static inline bool op_is_message(const struct op *op) {
    return op->kind == OP_SEND || op->kind == OP_RECEIVE;
}

/* How an op uses an operand. */
enum access {
    ACCESS_READ = 1,
    ACCESS_WRITE = 2,
    ACCESS_OPTIONAL = 4,
    ACCESS_MERGES = 8,       /* the op obeys the view's `merge` */
    ACCESS_TRANSPOSES = 16,  /* the op obeys the view's `transposed` */
    ACCESS_MAY_BE_HALF = 32, /* mixed precision may store the operand in 16 bits */
    ACCESS_IS_HALF = 64      /* mixed precision must, since the operand is a factor of a matrix product */
};

struct operand_rule {
    const char *name;
    /* Two characters, for rows and columns, as in "rc" or "1c". A digit is a literal size. A letter stands for a size
     * that is the same in all of the op's operands. */
    const char *shape;
    int access;
};

struct program;
struct backward;

struct op_descriptor {
    const char *name;
    struct operand_rule operands[OPERAND_COUNT];
    /* Emits the ops that compute the gradients of the inputs. May change `op` to save what those ops need. */
    void (*backward)(struct backward *backward, struct op *op);
    /* The op's FLOPs are `flops` if that is set, and else `flops_per_element` for each element of operand 0. */
    double flops_per_element;
    double (*flops)(const struct program *program, const struct op *op);
    /* Memory traffic beyond one pass over each operand. Negative if the op touches only some rows of an operand. */
    struct amount (*extra_bytes)(const struct program *program, const struct op *op);
};

const struct op_descriptor *op_describe(enum op_kind kind);
/* Returns the ACCESS_READ and ACCESS_WRITE bits of an operand, or 0 if it is absent. An output that is added to is also
 * read. */
int op_access(const struct op *op, int operand);

/* The arithmetic and the memory traffic of an op, for a micro-batch that is filled to capacity. */
double op_flops(const struct program *program, const struct op *op);
struct amount op_bytes(const struct program *program, const struct op *op);
/* The size of an operand at capacity, in elements and in bytes. An absent operand has size 0. */
struct amount operand_elements(const struct program *program, const struct op *op, int operand);
struct amount operand_bytes(const struct program *program, const struct op *op, int operand);
/* Whether OP_HEAD_LOSS computes any gradient. */
bool head_has_gradients(const struct op *op);
/* For OP_HEAD_LOSS: how many products with its weight it computes (1 to 3), and how many logits in all of its chunks.
 */
int head_products(const struct op *op);
double head_logits(const struct program *program, const struct op *op);
/* The shorter side of each matrix of an OP_ORTHOGONALIZE. */
int64_t orthogonalized_side(const struct program *program, const struct op *op);
/* The FLOPs of OP_ORTHOGONALIZE's matrix products, if a product with a symmetric result, such as X X', costs
 * `symmetric_share` of a general one. runtime/muon.h explains the restart. */
double orthogonalize_flops(const struct program *program, const struct op *op, double symmetric_share, bool restarts);
