/* The description from which build_single_stack and build_encoder_decoder make a model's program: what kinds of layers
 * a family has, and what its tensors are called. Sizes, and choices that vary within a family, are in struct
 * model_config.
 *
 * A stack is an embedding, layers and a final norm. A layer has self-attention, cross-attention if there is an encoder
 * to attend to, and a feed-forward sublayer. A sublayer computes
 * sum_norm(x + dropout(scale post_norm(sublayer(norm(x))))), with those norms that the family has a name for. */
#pragma once

#include "models/config.h"

enum position_kind {
    POSITIONS_LEARNED,    /* a trained table is added to the embeddings */
    POSITIONS_SINUSOIDAL, /* a fixed table is added to the embeddings */
    POSITIONS_ROTARY,     /* RoPE rotates the queries and keys */
    POSITIONS_RELATIVE,   /* as in T5, a trained bias for each bucket of distances is added to attention's scores */
};

/* What a matrix does in the model, which decides how it is initialised. */
enum matrix_role {
    MATRIX_EMBEDDING,
    MATRIX_POSITIONS,
    MATRIX_HEAD,
    MATRIX_QUERY,
    MATRIX_RESIDUAL, /* the last projection of a sublayer, which adds to the residual stream */
    MATRIX_INNER,    /* any other projection */
};

/* Gives the standard deviation of the initial weights of a [rows, columns] matrix. A linear layer's is [out, in]. */
typedef float matrix_initializer(const struct model_config *config, enum matrix_role role, int rows, int columns);
/* GPT-2's scheme: config->init_std, divided by sqrt(2 layers) for the projections into the residual stream. With
 * config->inits_for_muon, a scheme for Muon. */
matrix_initializer decoder_init_std;

/* Which rate the dropout after attention's output projection has. */
enum output_dropout { DROPS_AS_RESIDUAL, DROPS_AS_ATTENTION, DROPS_NOTHING };

struct layer_layout {
    enum position_kind positions;
    int position_offset; /* the first token has this position in a learned or sinusoidal table */
    matrix_initializer *init_std;
    enum output_dropout attention_output_dropout;
    bool skips_first_norm;      /* the first layer's attention has no norm, since the embedding has one */
    bool stores_sinusoids;      /* model files hold the sinusoidal table */
    bool has_papers_sinusoids;  /* their frequencies fall as in Vaswani et al., and do not reach 1 / 10,000 */
    bool uses_rms_norm;         /* rather than LayerNorm */
    bool has_offset_gains;      /* a norm multiplies by 1 + weight */
    bool normalizes_all_heads;  /* the queries' and keys' norms span all heads, and not each head by itself */
    bool qkv_bias;              /* the query, key and value projections always have biases */
    bool out_bias;              /* attention's output projection always has a bias */
    bool mlp_bias;              /* the feed-forward projections always have biases */
    bool uses_conv1d;           /* linear weights are stored as [in, out], as by transformers' Conv1D */
    bool scales_embedding;      /* token embeddings are multiplied by sqrt(width) */
    bool has_unscaled_scores;   /* attention's scores are not divided by sqrt(head size) */
    bool has_ffn_dropout;       /* there is dropout between the feed-forward matrices */
    bool has_final_dropout;     /* there is dropout after a stack's final norm */
    bool declares_head_last;    /* an untied output layer is the last parameter, rather than the second */
    bool tying_implies_scaling; /* transformers 4 applies `scales_output` exactly when the embedding is tied */
    bool resizing_ties;         /* transformers 5 ties the output layer to the embedding when it resizes them */
};

/* The next three structs name modules as transformers does, without ".weight" or ".bias". */
struct attention_names {
    const char *norm;
    const char *qkv; /* one fused projection; NULL if `q`, `k` and `v` are separate */
    const char *q;
    const char *k;
    const char *v;
    const char *q_norm; /* this and the next: NULL, or the norms of separate queries and keys before RoPE */
    const char *k_norm;
    const char *out;
    const char *post_norm;
    const char *sum_norm;
};

struct ffn_names {
    const char *norm;
    const char *in;   /* the first projection of an ungated layer */
    const char *gate; /* a gated layer computes out(activation(gate x) * up x) */
    const char *up;
    const char *gate_up; /* one fused projection, with the gate first; NULL if the two are separate */
    const char *out;
    const char *post_norm;
    const char *sum_norm;
};

struct stack_names {
    const char *positions;     /* the table of positions */
    const char *relative_bias; /* a bias for each bucket of distances, in a family that also has a table of positions */
    const char *token_types;
    const char *embedding_norm;
    const char *layers; /* the list of layers: a sublayer's tensors are "<layers>.<index>.<name>.weight" */
    struct attention_names attention;
    struct attention_names cross_attention;
    struct ffn_names ffn;
    const char *final_norm;
};

/* An encoder's layers before an output layer: norm(activation(dense(x))). */
struct head_transform {
    const char *dense;
    enum activation activation; /* ACTIVATION_NONE for that of the feed-forward layers */
    const char *norm;
    bool drops_input;
};

/* Replaces one start of a name by another. Both are NULL for none. */
struct renaming {
    const char *from;
    const char *to;
};

enum { MAX_RENAMINGS = 4 };

struct tensor_names {
    /* These five are the full names of tensors. */
    const char *embedding;
    const char *head;
    const char *head_bias;        /* NULL if the output layer has no bias */
    const char *source_embedding; /* this and the next: NULL unless encoder and decoder can embed separately */
    const char *target_embedding;
    struct stack_names encoder;
    struct stack_names decoder; /* or the one stack of an encoder-only model */
    /* These three are an encoder-only model's. Any decoder's classifier is a layer `score` without a bias. */
    struct head_transform token_transform;
    struct head_transform label_transform;
    const char *classifier;
    struct renaming published[MAX_RENAMINGS]; /* other names under which a model's files may hold its tensors */
    struct renaming saved;                    /* the names in a model that snug saves, if they are not the modules' */
    const char *ignored_suffixes[5]; /* name endings of buffers and duplicates that loading skips; ends with NULL */
    /* A part of the names of all modules that snug does not run, such as a vision tower's. Loading skips their tensors,
     * and an adapter leaves them out. Ends with NULL. */
    const char *foreign_modules[3];
};

/* One element of a family's sinusoidal table, whose row 0 is for the first token. `layout` is its layer_layout. */
float sinusoid(const void *layout, struct element at);
/* The factor on the token embeddings. */
float model_embedding_scale(const struct model_config *config);

/* The start of the names of the stack's tensors, such as "bert.", which a model without a head leaves out. */
struct label model_root(const struct tensor_names *names);
/* The classifier's output layer. */
const char *classifier_name(const struct tensor_names *names);

/* The two shared builders, one of which is a family's `build`. */
void build_single_stack(struct builder *b, const struct model_config *config);
void build_encoder_decoder(struct builder *b, const struct model_config *config);
