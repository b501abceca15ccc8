/* The layers in which a model is written, like torch.nn. Each build_ function appends ops to a program and returns a
 * view of the result.
 *
 * One model function serves training, evaluation and decoding with a KV cache: the builder knows which of those
 * segments (program.h) it is making, and the model does not. */
#pragma once

#include "compiler/ir/weight_types.h"

/* What a segment is built for. */
struct build_settings {
    enum segment_kind kind;
    int64_t repeats;     /* how often the segment may run in a row */
    int longest;         /* the maximum sequence length, in tokens */
    int loss_chunk_rows; /* tokens whose logits exist at one time */
    float label_smoothing;
    int typical_length; /* the sequence length that the cost model assumes; 0 to assume `longest` */
    /* For beam search. Both are 0 when one sequence is decoded and the host samples from its logits. */
    int choices;        /* how many of the likeliest tokens to return for each hypothesis */
    int64_t cache_rows; /* rows of the KV cache, which all hypotheses share */
    struct lora lora;
    const struct tuning_settings *tuning; /* outlives the program; NULL for the settings of a zeroed struct */
    bool masks_loss;                  /* only some tokens are in the loss, and the head is computed for those alone */
    bool weighs_targets;              /* each token's gradient has a factor of its own */
    enum value_type precision;        /* the type of the inputs of matrix products: fp32, bf16, fp16 or int8 */
    enum value_type frozen;           /* int8 or NF4 to quantize frozen linear layers, as QLoRA does; else fp32 */
    const struct weight_types *types; /* the types that frozen matrices keep; NULL for fp32 */
    int positions;                    /* rows of the position embedding */
};

/* A batch of sequences, packed end to end without padding. */
struct text_input {
    struct view tokens;    /* [tokens, 1]: token ids */
    struct view positions; /* [tokens, 1]: each token's position in its sequence */
};

struct builder {
    struct program *program;
    struct build_settings settings;
    struct segment segment;   /* the segment that is being built */
    struct text_input target; /* the decoder's input */
    int dropout_sites;        /* dropout layers so far; each layer's number seeds its mask */
    int adapter_sites;        /* the same for the dropout layers of LoRA adapters */
    int section;              /* the current section and block, which each new op gets; see struct op */
    int block;
    /* The flags of the weights that follow; see struct parameter. */
    bool adds_new_weights;
    float rate_factor;
    char scope[64]; /* the prefix of weight names, such as "model.layers.3." */
};

/* Starts a new segment at the end of `program`. */
void builder_begin(struct builder *builder, struct program *program, struct build_settings settings);
/* Finishes the segment: derives the backward pass if it is for training, fuses epilogues, applies mixed precision, and
 * records the segment in the program. */
void builder_end(struct builder *builder);

/* A transformer block is one or more sublayers, each of which adds to the residual stream. Blocks and sublayers are the
 * units of gradient checkpointing. */
enum section_kind { SECTION_BLOCK, SECTION_SUBLAYER, SECTION_OUTSIDE };

/* Starts a new section, the range of ops that gradient checkpointing, offloading and pipelines treat as a unit. The
 * layers that follow are the first sublayer of a new block (SECTION_BLOCK), the current block's next sublayer
 * (SECTION_SUBLAYER), or in no block, as the embedding and the head are (SECTION_OUTSIDE). */
void builder_enter(struct builder *builder, enum section_kind kind);

/* Sets the prefix of the names of the weights that follow. */
PRINTF_LIKE(2) void builder_scope(struct builder *builder, const char *format, ...);

/* Returns the [rows, columns] weight "<scope><name>.weight". The same name gives the same weight in every segment,
 * which is also how weights are tied. */
struct view build_matrix(struct builder *builder, const char *name, int rows, int columns, float init_std);

/* Returns the frozen weight "<scope><name>.weight", which a formula initializes and model files store. */
struct view build_constant(struct builder *builder, const char *name, int rows, int columns, struct formula formula);
/* Returns the frozen weight "<scope><name>", which a formula computes and no file stores, like a non-persistent buffer
 * in PyTorch. */
struct view build_derived(struct builder *builder, const char *name, enum value_type type, int rows, int columns,
                          struct formula formula);
/* Returns the [1, columns] weight "<scope><name>", which is initialized to zero. */
struct view build_row(struct builder *builder, const char *name, int columns);
/* Returns the vector "<scope><name>", which is initialized to zero. */
struct view build_vector(struct builder *builder, const char *name, int columns);
/* Records how model files store `weight`: which vocabulary indexes it, and up to two further names for it. Each alias
 * is NULL or a string that outlives the program. */
void builder_describe(struct builder *builder, struct view weight, enum parameter_entries entries, const char *alias,
                      const char *second_alias);

/* Returns [tokens, 1]: each token's position, plus `short_length` if its sequence is longer than that. These are the
 * rows of a LongRoPE table, which has other angles for long sequences. */
struct view build_rope_rows(struct builder *builder, int short_length);
/* Returns [tokens, 1]: each token's type. */
struct view build_token_types(struct builder *builder);
/* Returns the encoder's input. */
struct text_input build_source(struct builder *builder);

/* An embedding or an output layer, [rows, width]. */
struct table_spec {
    enum table_use use;
    const char *name; /* of the tensor if it is not tied, with ".weight" and no scope. It outlives the program */
    int rows;
    int width;
    float init_std;
    const struct token_table *tied; /* the table whose weight this one shares, or NULL */
    int padding;                    /* the id + 1 of a token that gets no gradient as an input; 0 for none */
};

/* Declares a token table with the trained rows and the adapter that the settings give it. */
struct token_table build_token_table(struct builder *builder, struct table_spec spec);
/* Returns scale table[ids], [tokens, width], for the ids of tokens. */
struct view build_embed_tokens(struct builder *builder, const struct token_table *table, struct view ids, float scale);
/* Returns scale table[ids] + addend, with table [entries, width] and ids [rows, 1]. `addend` may be NO_VIEW. */
struct view build_embed(struct builder *builder, struct view table, struct view ids, float scale, struct view addend);
/* Returns x + table[positions + offset]. */
struct view build_add_positions(struct builder *builder, struct view x, struct view table, struct view positions,
                                int offset);

/* The settings of a norm. With only `epsilon`, it is RMSNorm over whole rows. */
struct norm {
    float epsilon;
    bool centres;      /* LayerNorm, which subtracts the mean */
    bool lacks_bias;   /* a LayerNorm without the bias */
    float gain_offset; /* the gain is the weight plus this */
    int head_size; /* if not 0, each head is normalized by itself, and all share one gain. x must be a whole value */
};

struct view build_norm(struct builder *builder, const char *name, struct view x, struct norm norm);
struct view build_layer_norm(struct builder *builder, const char *name, struct view x, float epsilon);
struct view build_rms_norm(struct builder *builder, const char *name, struct view x, float epsilon);

/* Flags of a linear layer. Its weight is stored as [out, in], or with LINEAR_BY_INPUT as [in, out] like GPT-2's
 * Conv1D. */
enum linear_form { LINEAR_PLAIN = 0, LINEAR_BIASED = 1, LINEAR_BY_INPUT = 2 };

/* A linear layer from x [rows, in] to [rows, columns], with a LoRA adapter if the settings target `name`. `form` is a
 * combination of the flags of enum linear_form. */
struct view build_linear(struct builder *builder, const char *name, struct view x, int columns, float init_std,
                         int form);
/* Makes the bias of the linear layer `name`, which has been built in the present scope, start at `value` and not 0. */
void builder_fill_bias(struct builder *builder, const char *name, float value);
struct view build_scaled(struct builder *builder, struct view x, float scale);
/* Whether activations are stored in fp16, which overflows above 65,504. */
bool builder_is_in_fp16(const struct builder *builder);
/* Returns activation(gate) * up, a gated linear unit. */
struct view build_gated(struct builder *builder, struct view gate, enum activation activation, struct view up);
/* Applies rotary position embeddings (RoPE) to x [tokens, heads * head_size]. If a row of `rope_table` is shorter than
 * a head, only that many of each head's elements rotate. */
struct view build_rotation(struct builder *builder, struct view x, struct view rope_table, int head_size);
struct view build_activation(struct builder *builder, struct view x, enum activation activation);
/* Returns dropout(x) + residual. `residual` may be NO_VIEW. */
struct view build_dropout_add(struct builder *builder, struct view x, float rate, struct view residual);
/* Returns dropout(scale x) + residual as one op, so that the scaled x is never stored. A scale of 0 means no
 * scaling. */
struct view build_scaled_add(struct builder *builder, struct view x, float scale, float rate, struct view residual);

/* Ends the model with its language-model head. The segment's result is the cross-entropy of each scored token or, when
 * decoding, the logits of each sequence's last token. `bias` may be NO_VIEW. */
void build_head(struct builder *builder, struct view x, const struct token_table *table, struct view bias);

/* How a sequence's tokens give one row: its first token's, their mean, or its last token's. */
enum pooling { POOL_FIRST, POOL_MEAN, POOL_LAST };

/* Returns [sequences, width] for x [tokens, width]. */
struct view build_pooling(struct builder *builder, struct view x, enum pooling pooling);
/* Ends a pooled model with its outputs x [sequences, outputs]. The segment's result is each sequence's loss in
 * training, and otherwise x itself. */
void build_outputs(struct builder *builder, struct view x, enum output_loss loss);
