/* The configuration of one model: its sizes, its hyperparameters and its special tokens. It is plain data, which is
 * copied by value and sent to the other processes of a run. config_json.h reads and writes it as transformers'
 * config.json. */
#pragma once

#include "models/head.h"
#include "models/search_rules.h"

/* These limits are above any model in use, and low enough that no size in a plan overflows. */
enum {
    MAX_LAYERS = 256,
    MAX_WIDTH = 1 << 16,
    MAX_FFN = 1 << 18,
    MAX_CONTEXT = 1 << 20,
    MAX_VOCABULARY = 1 << 22,
    MAX_BEAM = 256,
    MAX_LENGTH_PENALTY = 10,
    MAX_END_TOKENS = 32,
    MAX_LONG_ROPE_PAIRS = 128,
};

/* transformers supports one vocabulary per model, so a model with separate source and target vocabularies is saved with
 * their union: the target's tokens, followed by the tokens that only the source has. */
struct joined_vocabulary {
    int64_t count;
    const int32_t *source_rows; /* [count]: each token's row in the source embedding, or -1 if the source lacks it */
    int32_t source_unknown;     /* the source row of the unknown token; tokens that the source lacks get a copy of it */
};

enum rotary_scaling { ROTARY_PLAIN, ROTARY_LINEAR, ROTARY_LLAMA3, ROTARY_YARN, ROTARY_LONG };

/* The settings of rotary positions (RoPE). A scaling lowers the low frequencies, so that the model takes a longer
 * context than it was pretrained with. The fields after `scaling` are not used by ROTARY_PLAIN. */
struct rotary {
    double base; /* rope_theta; 0 in a model without RoPE */
    enum rotary_scaling scaling;
    double factor;
    double original_positions; /* the context length of pretraining */
    double low_rotations;      /* a frequency with fewer rotations in the original context is divided by `factor` */
    double high_rotations;     /* a frequency with more rotations in the original context is not scaled */
    double amplitude;          /* the attention_factor of YaRN and LongRoPE, which multiplies the sines and cosines */
    /* LongRoPE's divisor of each frequency: for sequences within the original context, and for longer ones. */
    float divisors[2][MAX_LONG_ROPE_PAIRS];
    int divisor_count;
};

/* A set of layers, as a pattern that repeats, so that it still holds if --layers changes their number. */
struct layer_pattern {
    int length; /* 0 for the empty set */
    bool has[MAX_LAYERS];
};

/* Initializes the pattern that has the last of every `period` layers. */
#define EVERY(period)                                                                                                  \
    {                                                                                                                  \
        (period), {                                                                                                    \
            [(period)-1] = true                                                                                        \
        }                                                                                                              \
    }

static inline bool layer_pattern_has(const struct layer_pattern *pattern, int layer) {
    return pattern->length > 0 && pattern->has[layer % pattern->length];
}

/* The end-of-sequence (EOS) tokens, at any of which generation stops. */
struct end_tokens {
    int ids[MAX_END_TOKENS];
    int count;
};

/* How the records of the data were formatted as the model's input in training, so that evaluating and generating format
 * their input in the same way. All zeros means that the format is unknown. The strings are borrowed, and NULL where the
 * option was not set. */
struct input_format {
    const char *prefix;
    const char *source_field;
    const char *target_field;
    const char *text_field;
    const char *label_field;
    const char *negative_field;
    const char *source_language; /* these two are kept in tokenizer_config.json */
    const char *target_language;
    const char *template_args; /* the chat template's variables, as a JSON object */
    bool has_targets;          /* the data were pairs or conversations, rather than plain texts */
    bool is_chat;
    bool joins_answers; /* a plain prompt was tokenized with its answer, which may have taken its last space */
    int context;
    /* The 99th percentiles of the training sources' lengths, in tokens and in sentences. A longer source is split at
     * sentence ends for translation. Both are 0 if sources must not be split. */
    int source_tokens;
    int source_sentences;
    bool keeps_lines_whole; /* the user has given a context, so only a source that exceeds it is split */
    int target_tokens; /* the longest target, if targets exceeded the default length limit of beam search; else 0 */
};

/* What an adapter's file holds of the token tables. A run that trains the adapter further may have more. */
struct adapter_contents {
    int vocabulary;
    int rows[TUNED_TABLES];       /* how many trained rows */
    bool has_table[TUNED_TABLES]; /* the whole table, trained or frozen */
};

struct model_config {
    const struct family *family;
    int vocabulary; /* rows of the output layer; with two vocabularies, the size of the target's */
    int positions;  /* max_position_embeddings */
    int layers;
    int width; /* hidden_size */
    int heads;
    int kv_heads;  /* for grouped-query attention; 0 means `heads` */
    int head_size; /* head_dim; 0 means width / heads */
    int ffn;       /* intermediate_size */
    enum activation activation;
    bool is_gated;       /* the feed-forward layers are gated, as in SwiGLU */
    bool attention_bias; /* adds biases to attention's four projections, in a family that has none by default */
    bool mlp_bias;       /* adds biases to the feed-forward layers, in a family that has none by default */
    bool tied;           /* the output layer shares the embedding's weights */
    bool claims_tying;   /* config.json says `tied`, but the weights differ. PEFT goes by config.json */
    double embedding_dropout;
    double attention_dropout;
    double residual_dropout;
    double ffn_dropout; /* between the two feed-forward matrices, in a family that has dropout there */
    double norm_epsilon;
    double init_std;     /* initializer_range */
    bool inits_for_muon; /* a new decoder's weights start at a scale that suits Muon, and not at `init_std` */
    struct rotary rotary;
    double rotary_share;  /* partial_rotary_factor, the share of each head that RoPE rotates; 0 means all */
    int token_types;      /* type_vocab_size; 0 in a model without token types */
    bool lacks_norm_bias; /* its LayerNorms have no bias */
    int distance_buckets; /* T5's relative_attention_num_buckets */
    int max_distance;     /* T5's relative_attention_max_distance */
    float fp16_headroom;  /* in fp16, a gated layer's activations are divided by this against overflow; 0 for none */

    /* What differs from layer to layer; see model_layer. */
    int window;                            /* sliding_window, in tokens; 0 for none */
    struct layer_pattern full_layers;      /* the layers that do not have the window */
    struct layer_pattern unrotated_layers; /* the layers that do not have RoPE */
    struct rotary window_rotary;           /* RoPE in layers with the window; a base of 0 means `rotary` */

    /* Constant factors. Each is 0 if the model does not set it. */
    double embedding_scale; /* multiplies the token embeddings */
    double attention_scale; /* multiplies attention's scores, in place of 1 / sqrt(head size) */
    double residual_scale;  /* multiplies each sublayer's output */
    double logit_divisor;

    /* Encoder-decoders only. */
    int decoder_layers;              /* 0 means `layers` */
    int source_vocabulary;           /* 0 if the source shares the target's vocabulary */
    struct joined_vocabulary joined; /* with two vocabularies, set once the tokenizers are loaded */
    bool scales_output;              /* the last hidden state is divided by sqrt(width) before the output layer */
    bool scales_embedding;           /* scale_embedding: the token embeddings are multiplied by sqrt(width) */
    bool lacks_head_bias;            /* the family has an output bias, but this model's files do not */
    struct search_rules rules;
    int start_token; /* decoder_start_token_id */
    int beam;        /* the beam size that the model was validated with; 0 if unknown */
    double length_penalty;

    int begin_token;     /* bos_token_id + 1, or 0 if there is none */
    int pad_token;       /* pad_token_id + 1, or 0 if there is none */
    bool states_padding; /* pad_token_id came from config.json, and not only from the files beside it */
    struct end_tokens ends;

    /* For fine-tuning with tokens that the model has not learned. */
    int stored_vocabulary;         /* the rows in the base model's files, if `vocabulary` has changed since; else 0 */
    struct token_rows needed_rows; /* trained even if the rest of the embedding and the output layer is frozen */
    struct token_rows fresh_rows;  /* stored rows that loading replaces by the mean row, as it fills the added ones */

    struct model_head head;
    struct weight_types types;
    struct input_format input;
    struct lora lora;
    struct tuning_settings tuning;
    struct adapter_contents opened; /* of the adapter that --model names; zeros if it names none */
};

static inline int model_head_size(const struct model_config *config) {
    return config->head_size ? config->head_size : config->width / config->heads;
}

static inline int model_kv_heads(const struct model_config *config) {
    return config->kv_heads ? config->kv_heads : config->heads;
}

static inline int model_decoder_layers(const struct model_config *config) {
    return config->decoder_layers ? config->decoder_layers : config->layers;
}

/* The numbers that a pooled model gives for each sequence; 0 for a model with a head for tokens. */
static inline int model_outputs(const struct model_config *config) {
    return config->head.output == OUTPUT_LABELS      ? config->head.labels
           : config->head.output == OUTPUT_EMBEDDING ? config->width
                                                     : 0;
}

/* How many elements of each head RoPE rotates. */
static inline int model_rotated_size(const struct model_config *config) {
    return config->rotary_share > 0 ? (int)(model_head_size(config) * config->rotary_share) : model_head_size(config);
}

/* What the attention of one layer is like. */
struct layer_description {
    int window;                  /* 0 for none */
    const struct rotary *rotary; /* points into the configuration; NULL if the layer does not have RoPE */
};

struct layer_description model_layer(const struct model_config *config, int layer);
/* Whether some layer has a window that is shorter than the model's positions. */
bool model_has_window(const struct model_config *config);

/* Fails if the sizes do not fit together, as when the heads do not divide the width. */
MUST_CHECK bool model_config_check(const struct model_config *config, snug_error *error);
/* Raises the vocabulary to `size` rows, if it has fewer. The added rows start as the mean of the stored rows, and are
 * always trained. */
void model_grow_vocabulary(struct model_config *config, int size);
/* The rows of the token tables in the files of the model, or of an adapter's base model. */
static inline int model_stored_vocabulary(const struct model_config *config) {
    return config->stored_vocabulary ? config->stored_vocabulary : config->vocabulary;
}
/* The help of --context states this number. */
enum { MAX_DEFAULT_CONTEXT = 2048 };

/* The context length of a run that has no --context. */
int model_default_context(const struct model_config *config);

bool end_tokens_have(const struct end_tokens *ends, int id);
/* Adds an end token, unless `id` is negative or is there already. Fails if the list is full. */
MUST_CHECK bool end_tokens_add(struct end_tokens *ends, int id, snug_error *error);
