/* The CPU's kernels: a table of functions that know nothing of threads, allocation or ops.
 *
 * The kernels are written once, in kernels/, over a small vector type, and compiled for each instruction set (isa_*.c).
 * With a vector of one lane, that source is plain C. */
#pragma once

#include "compiler/ir/program.h"
#include "runtime/dropout.h"

enum {
    PACKED_A_ROWS = 48,  /* rows of a that are packed together; a multiple of every table's tile_rows */
    PANEL_MULTIPLE = 64, /* a multiple of every table's tile_columns */
    QUERY_BLOCK = 64,    /* queries that attention takes together */
    CACHE_LINE_BYTES = 64,
    CACHE_LINE_FLOATS = CACHE_LINE_BYTES / FLOAT_BYTES,
    PEAK_ACCUMULATORS = 12, /* independent sums, enough to hide the latency of a fused multiply-add */
};

/* Rows that will be read soon. The microkernel prefetches them one cache line at a time while it computes. */
struct prefetch {
    const char *row;
    int64_t stride; /* bytes from one row to the next */
    int64_t rows;
    int64_t length;  /* bytes in a row */
    int64_t fetched; /* bytes of the current row that are already prefetched */
};

/* A microkernel's arguments: c[m, n] (+)= a[m, k] b[k, n], summed in the order of k. b is read in whole vectors, so its
 * rows must be padded. */
struct gemm_args {
    int64_t m;
    int64_t n;
    int64_t k;
    const float *a; /* a[i, p] is at i * a_row + p * a_step */
    int64_t a_row;
    int64_t a_step;
    const float *b; /* b[p, j] is at j / tile_columns * b_panel + p * b_step + j % tile_columns */
    int64_t b_panel;
    int64_t b_step;
    float *c;
    int64_t c_row;
    bool accumulate;
    struct prefetch *ahead; /* NULL if the operands, c included, are all in the cache */
    int64_t b_ahead;        /* without `ahead`: the distance in floats at which b is prefetched; 0 for a few rows */
};

struct matrix {
    float *data;
    int64_t stride;
};

/* Copies from[rows, columns], and pads each row with zeros to `padded` columns. */
typedef void copy_function(struct matrix to, const float *from, int64_t stride, int64_t rows, int64_t columns,
                           int64_t padded);

/* The GEMM microkernel for one type of operands. It keeps a tile of c in registers while it sums over k. */
struct microkernel {
    int k_per_element; /* numbers in each 32-bit element: one float, or two bf16 that are neighbours in k */
    void (*gemm)(const struct gemm_args *args);
    /* Runs only the microkernel's multiply-adds, on PEAK_ACCUMULATORS vectors a step, to measure the peak FLOPs. */
    float (*peak_loop)(int64_t steps);
    /* Round floats into elements, where k runs along the rows or down the columns. A row has whole elements. Both
     * can work in place. */
    copy_function *copy_along;
    copy_function *copy_down;
};

/* A matrix in fp32, bf16 or fp16. */
struct stored_block {
    const void *data;
    int64_t stride;
    enum value_type type;
};

/* A matrix of any stored type. If that is quantized, it starts with a block. */
struct stored_rows {
    const void *data;
    int64_t rows;
    int64_t columns;
    int64_t row_bytes;
    enum value_type type;
};

/* The element-wise work of OP_POINTWISE, which is also fused into a GEMM:
 *     out = dropout(activation(x + bias) * factor * scale) + addend
 * Matrices are [rows, columns]. A step whose data is NULL is skipped. `x` may be `out`. */
struct epilogue {
    struct matrix x;
    const float *bias; /* [columns] */
    enum activation activation;
    bool saves_gelu_input; /* as in struct op */
    struct matrix slope;   /* output: the activation's derivative, saved for the backward pass */
    struct matrix factor;  /* multiplied element by element: a gate, or in the backward pass a saved slope */
    float scale;           /* 0 for no scaling */
    struct dropout_mask mask;
    const int32_t *places; /* [rows, 2]: each token's example and position, which seed its dropout mask */
    struct matrix addend;
    struct matrix out;
};

struct range {
    int64_t first;
    int64_t count;
};

/* One row of a norm's backward pass. Every array but `statistics` is [count]. */
struct norm_backward_row {
    const float *gradient;
    const float *x;
    const float *gain;
    const float *statistics; /* [2]: the mean, and 1 / standard deviation */
    const float *addend;     /* a gradient to add to dx; may be NULL */
    float *dx;
    float *dgain;      /* accumulated */
    float *dbias;      /* accumulated */
    float gain_offset; /* is added to the gain */
    bool centres;      /* LayerNorm, and not RMSNorm */
};

/* A block of attention scores. They are stored transposed, so that each lane is a query and a sum over keys needs no
 * reduction across lanes. */
struct score_block {
    float *scores; /* [keys, QUERY_BLOCK] */
    struct range keys;
    int64_t queries;
    int64_t diagonal; /* the causal mask: query i sees the keys up to diagonal + i */
    int64_t window;   /* of those keys, the query sees only the last `window` */
    float scale;
    struct dropout_mask mask;
    uint32_t row_keys[2][QUERY_BLOCK]; /* the low and high halves of each query's dropout key */
    float log_sums[QUERY_BLOCK];       /* each query's log-sum-exp */
    float deltas[QUERY_BLOCK];         /* backward: the dot product of each query's output and its gradient */
};

/* One query of one head, as in decoding, with keys and values that are read in place. */
struct single_query {
    const float *q;          /* [size] */
    struct matrix k;         /* [any, size] */
    struct matrix v;         /* [any, size] */
    const int32_t *key_rows; /* [keys]: each key's row in k and v; NULL for rows 0 to keys - 1 */
    int64_t keys;
    int64_t size;
    float scale;
    float *scores; /* [keys]: on entry the position bias divided by `scale`, or zeros; overwritten */
    float *out;    /* [size] */
};

struct kernels {
    int lanes;
    int tile_rows; /* the shape of the microkernel's tile of c */
    int tile_columns;

    struct microkernel fp32;
    struct microkernel bf16; /* all NULL if the processor cannot multiply bf16 */
    /* Pack b[depth, columns], stored as it is or transposed, into panels of [depth, tile_columns], padded with zeros.
     * b is fp32, or of a 16-bit type that is widened on the way. */
    void (*pack_b)(float *panels, struct stored_block b, int64_t depth, int64_t columns);
    void (*pack_b_transposed)(float *panels, struct stored_block b, int64_t depth, int64_t columns);
    /* Packs a, stored transposed as [depth, rows], into panels of [depth + 1, tile_rows]; the extra row is padding. */
    void (*pack_a_transposed)(float *panels, const float *a, int64_t stride, int64_t depth, int64_t rows);
    /* Transposes from[rows, columns] into to[columns, rows], and pads each row of `to` with zeros to whole vectors. */
    void (*transpose)(struct matrix to, const float *from, int64_t stride, int64_t rows, int64_t columns);
    copy_function *copy;

    void (*epilogue)(const struct epilogue *epilogue, struct range rows, struct range columns);
    /* out = a + scale b, where `a` may be NULL. */
    void (*add)(float *out, const float *a, const float *b, float scale, int64_t count);
    float (*dot)(const float *a, const float *b, int64_t count);
    /* sums[b.rows] += b a, and sums[b.columns] += a b. A 16-bit b gives the bits that its fp32 copy would. */
    void (*add_dots)(float *sums, const float *a, struct stored_rows b);
    void (*add_multiples)(float *sums, const float *a, struct stored_rows b);
    /* Normalises one row: LayerNorm if it `centres`, else RMSNorm. `bias` may be NULL. statistics[2] gets the mean and
     * 1 / standard deviation. */
    void (*norm)(float *out, float *statistics, const float *x, const float *gain, const float *bias, int64_t count,
                 float epsilon, float gain_offset, bool centres);
    /* One row of OP_GATE_BACKWARD. `rows` is indexed by its operands, and has NULL for an absent one. */
    void (*gate_backward)(enum activation activation, float *const *rows, int64_t count);
    /* RoPE on one head x[2 * half], with rope_table[2 * half] holding cosines and then sines. A direction of -1 rotates
     * backwards. */
    void (*rotate)(float *out, const float *x, const float *rope_table, int64_t half, float direction);
    void (*norm_backward)(const struct norm_backward_row *row, int64_t count);

    /* Turns the scores of a block, which must have all its keys, into probabilities after dropout, and sets
     * log_sums. */
    void (*softmax)(struct score_block *block);
    /* For any range of keys: recomputes the probabilities after dropout from the scores and log_sums, and turns
     * gradients[keys, QUERY_BLOCK] of the probabilities into gradients of the scores. */
    void (*softmax_backward)(const struct score_block *block, float *gradients);
    /* Computes attention for one query, and returns the log-sum-exp of its scores. */
    float (*attend)(const struct single_query *query);
    /* Returns the loss of one row of logits. With a non-zero scale, replaces the logits by the gradient of scale *
     * loss. */
    float (*cross_entropy)(float *logits, int64_t count, int64_t target, float smoothing, float scale);

    /* Converts `count` numbers of a 16-bit or quantised row to fp32, from number `first` on. */
    void (*widen)(float *to, const void *row, enum value_type type, int64_t first, int64_t count);
    void (*narrow)(uint16_t *to, enum value_type type, const float *from, int64_t count);
    /* Interleaves two rows into pairs of bf16. The rows are bf16, or floats that are exact in bf16. NULL for `second`
     * stands for zeros. */
    void (*interleave)(float *pairs, const void *first, const void *second, enum value_type type, int64_t count);

    void (*adamw)(float *weight, float *mean, float *variance, const float *gradient, int64_t count,
                  const struct update_factors *factors);
    /* AdamW on one row with 8-bit moments. `index`, the row's offset in the weight, seeds the stochastic rounding. */
    void (*adamw8)(float *weight, uint8_t *mean, uint8_t *variance, const float *gradient, int64_t count,
                   uint32_t index, const struct update_factors *factors);
    /* x = decay * x + step * gradient * factors, element by element. `factors` may be NULL. */
    void (*decay_and_add)(float *x, float decay, float step, const float *gradient, const float *factors,
                          int64_t count);
    /* sums += x * x, element by element. */
    void (*add_squares)(float *sums, const float *x, int64_t count);
    /* Returns the sum of (x * factors)^2. */
    float (*weighted_squares)(const float *x, const float *factors, int64_t count);
};

extern const struct kernels plain_kernels, avx2_kernels, avx512_kernels, avx512_bf16_kernels, neon_kernels;

static inline const struct microkernel *microkernel_for(const struct kernels *kernels, enum value_type type) {
    return type == TYPE_BF16 && kernels->bf16.gemm ? &kernels->bf16 : &kernels->fp32;
}
