/* The table of op cases, which tests and snug doctor run on every back end. A case is a tiny model: an embedding, the
 * layers under test, and an output head. So all its inputs are weights, and its backward pass is derived and fused as
 * in a real run. */
#pragma once

#include "compiler/ir/builder.h"
#include "compiler/passes/passes.h"

struct op_case {
    const char *name;
    /* the layers under test; may be NULL */
    struct view (*layers)(struct builder *builder, const struct op_case *test, struct view x);
    int width;
    int lengths[4]; /* of up to four sequences */
    int inner;      /* the output width of a linear layer, or the number of attention heads */
    float dropout;
    float gain;      /* the standard deviation of the embedding; 0 means 1 */
    int vocabulary;  /* 0 for the default of op_case_vocabulary */
    int chunk_rows;  /* the rows whose logits the output head computes at once; 0 for 512 */
    float smoothing; /* label smoothing */
    bool tied;       /* the head shares the embedding's weight */
    int sources[4];  /* the length of each sequence's source, for an encoder-decoder */
    bool head_bias;
    int window;                           /* of attention; 0 for none */
    int rank;                             /* of LoRA adapters; 0 for none */
    enum value_type frozen;               /* the type of the weights under the adapters */
    const struct weight_types *types;     /* the types of frozen matrices; NULL for fp32 */
    const struct lora *lora;              /* the adapters' targets and dropout; NULL for all linear layers and none */
    const struct tuning_settings *tuning; /* frozen weights and trained rows; may be NULL */
    struct optimizer optimizer;
    int slice_numbers;     /* cuts the head, which must be frozen, into slices of about this size; 0 for no cut */
    bool is_bidirectional; /* its attention has no causal mask in training */
    /* In training, a pooled case ends in this many outputs for each sequence, in place of the head. */
    int outputs;
    enum pooling pooling;
    enum output_loss loss;
    bool weighs_targets; /* each sequence's gradient has the factor op_case_weight */
    bool is_brief;       /* the case is in the quick check: a few small cases that together use every op */
};

extern const struct op_case op_cases[];
extern const int op_case_count;

struct case_list {
    const struct op_case *cases;
    int count;
};

/* The cases that check a precision. Those of int8 have layers that are wide enough for it. */
struct case_list op_cases_in(enum value_type precision);

/* Cases that run the same kernels as an op of a model. */
struct op_case op_case_like_attention(const struct op *op);
struct op_case op_case_like_norm(const struct op *op);
static inline float op_case_weight(int sequence) {
    return 0.75F - 1.25F * (float)sequence;
}
int op_case_vocabulary(const struct op_case *test);
/* Appends a case's ops for training or for decoding to a program. `longest` is the most tokens in one sequence. */
void op_case_build(const struct op_case *test, struct program *program, enum segment_kind kind, int longest,
                   enum value_type precision);
