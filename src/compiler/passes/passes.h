/* The passes that rewrite or extend a program for one device. Like the builder, a pass returns no error and leaves any
 * failure in the program. ir/program.h defines segments, sections and tiers. */
#pragma once

#include "compiler/ir/program.h"

/* In the ops from `first_op` on, fuses each pointwise op into the matrix product before it as an epilogue, if nothing
 * else reads the product. */
void fuse_epilogues(struct program *program, int first_op);

/* Applies mixed precision to the ops from `first_op` on. An activation is stored in the type `half` if all of its uses
 * allow that, and any other factor of a matrix product is cast to `half`. Weights, their gradients, the residual stream
 * and normalization statistics stay in fp32. */
void mix_precision(struct program *program, int first_op, enum value_type half);

/* In the ops from `first_op` on, fuses the second product of each LoRA adapter into the product that it is added to.
 * With `only_int8`, that must be a product in int8. */
void fuse_adapters(struct program *program, int first_op, bool only_int8);

/* In the ops from `first_op` on, makes the product for a weight's gradient also compute the gradient of its bias. */
void fuse_bias_gradients(struct program *program, int first_op);

/* In the ops from `first_op` on, makes a GELU between two products save its input and not its slope. A GPU's library
 * can then run it as an epilogue in both directions. */
void save_gelu_inputs(struct program *program, int first_op);

/* A narrower matrix, such as a LoRA adapter, gains no time in int8, and its sums are too short to average out the
 * rounding. */
enum { MIN_INT8_SIDE = 96 };

/* Makes the products with wide weights, and with their gradients, run in 8-bit integers in the ops from `first_op` on.
 */
void use_int8_products(struct program *program, int first_op);
bool has_int8_products(const struct program *program);
/* If a program has int8 products, lets its attention and Muon multiply in bf16, which rounds less than int8. That
 * holds for the ops from `first_op` on. */
void allow_bf16_products(struct program *program, int first_op);

/* The optimizers, in the order of the choices of --optimizer after `auto`. */
enum optimizer_kind { OPTIMIZER_ADAMW, OPTIMIZER_ADAFACTOR, OPTIMIZER_ADAMW8, OPTIMIZER_SGD, OPTIMIZER_MUON };

struct optimizer {
    enum optimizer_kind kind;
    bool has_momentum; /* for SGD */
};

/* Adds the gradient norms to SEGMENT_TRAIN, and appends the optimizer step as SEGMENT_UPDATE. Call it directly after
 * SEGMENT_TRAIN is built. */
void append_update(struct program *program, struct optimizer optimizer);

/* The passes below take a finished program, and run in this order. None changes a result by more than rounding. */

/* For a GPU, which one small matrix cannot fill: orthogonalizes Muon's directions of equal shape together, stored in
 * `type`. The batches depend only on the weights that the program updates, so no strategy changes a bit of them. */
void batch_muon(struct program *program, enum value_type type);

enum { ALL_SECTIONS = INT32_MAX };

/* How much gradient checkpointing to do. */
struct recomputation {
    int sections;  /* recompute the sublayers or blocks that begin in sections 1 to this number */
    bool by_block; /* checkpoint whole blocks, not sublayers, which keeps less and recomputes more */
    /* With `by_block` and all sections: the forward pass keeps the input of only every k-th of n blocks, where k is
     * about the square root of n, and the others are recomputed too (Chen et al., 2016). Not for offloading. */
    bool is_nested;
    /* All other sublayers keep the results of their products, and recompute only their norms and gated activations. */
    bool is_selective;
};

/* Gradient checkpointing: the backward pass recomputes the activations inside the chosen sublayers or blocks, so that
 * the forward pass need not keep them. Returns the number of sublayers that are recomputed. */
int recompute(struct program *program, struct recomputation settings);

/* Cuts the token tables and their gradients, and the optimizer step of any matrix, into slices of rows that have about
 * `numbers` numbers each. With 0, cuts nothing. Call chunk_sequences later, for the head's loss chunks. */
void slice_matrices(struct program *program, int64_t numbers);

/* Makes SEGMENT_TRAIN run each section for `group` micro-batches before it starts the next, so that an offloaded weight
 * is fetched once for the whole group. This changes the order of summation of a tied weight's gradient. */
void group_micro_batches(struct program *program, int group);

/* Makes each embedding whose table is offloaded gather the rows that it needs, in place of fetching the table. */
void gather_embeddings(struct program *program);

struct transfer_settings {
    bool has_host;                /* the device is a GPU, which reaches the disk through host memory */
    bool overlaps[SEGMENT_COUNT]; /* whether a segment's transfers run while the neighbouring section computes */
};

/* Offloading: wherever an op uses a value whose tier is not the device, gives the op a copy on the device, and adds the
 * ops that fetch and store the copy. */
void add_transfers(struct program *program, struct transfer_settings settings);

/* Makes the ops that treat each token by itself run on `chunk_rows` tokens at a time, or on an op's own `loop_rows` if
 * those are fewer. 0 stands for no limit. This changes the order of summation of the weights' gradients. */
void chunk_sequences(struct program *program, int64_t chunk_rows);

/* For a GPU: brings the casts of weights, the gradient norms and the optimizer's steps together, and lets up to
 * `max_ops` of a kind share a launch. With `keeps_activations`, which says that nothing is recomputed or offloaded, the
 * ops may leave their sections. */
void join_launches(struct program *program, int max_ops, bool keeps_activations);

/* For a GPU, after join_launches: where a norm's backward pass is directly followed by the cast of its result, makes it
 * write the 16-bit copy itself. */
void fuse_gradient_casts(struct program *program);
