/* A family is one model_type of transformers, such as gpt2 or llama. It is a set of tables in one file of families/,
 * and one line in families/list.h. Other code reads a family's fields, and never tests which family it has. */
#pragma once

#include "base/format.h"
#include "models/config_keys.h"
#include "models/layout.h"

/* A published or suggested size, which --arch selects by name. The lookup fills in `config.family`. */
struct named_shape {
    const char *name;
    const struct model_config *config;
};

/* A constant configuration. It is large, so tables point to it, and only the one in use is paged in. */
#define CONFIG(...) (&(const struct model_config){__VA_ARGS__})

/* The six sizes of every model, for the initialiser of a struct model_config. */
#define SIZES(vocabulary_, positions_, layers_, width_, heads_, ffn_)                                                  \
    .vocabulary = (vocabulary_), .positions = (positions_), .layers = (layers_), .width = (width_), .heads = (heads_), \
    .ffn = (ffn_)

/* Hyperparameters with which a family trains well from scratch. The help of the matching options states them. */
struct training_defaults {
    double rate_times_width; /* the peak learning rate is this divided by the model's width */
    double beta2;
    double label_smoothing;
    int max_epochs;
};

/* What llama.cpp can do for some of its architectures, and not for others. */
enum gguf_ability {
    GGUF_ANY_HEAD_SIZE = 1, /* a head size other than width / heads */
    GGUF_BIASES = 2,        /* those of attention_bias and mlp_bias */
    GGUF_LLAMA3_ROPE = 4,
    GGUF_LONG_ROPE = 8,
    GGUF_WINDOWS = 16,
    GGUF_TIED_HEAD = 32 /* without it, a tied output layer is stored as a copy of the embedding */
};

/* How llama.cpp stores a family in a GGUF file. A tensor's name there follows from its role in struct tensor_names. */
struct gguf_layout {
    const char *architecture;
    /* Metadata beyond the sizes that every model has, without "<architecture>.": related families', and then its own.
     */
    const struct config_key *base_keys;
    const struct config_key *keys;
    int abilities;         /* a combination of enum gguf_ability */
    bool interleaves_rope; /* llama.cpp rotates adjacent pairs of a head's elements, rather than its two halves */
    bool splits_gate_up;   /* a joined gate and up projection is stored as two tensors */
    /* The factor that llama.cpp puts on attention's scores, if no key can set it. The queries' norm makes up for a
     * difference. */
    double (*fixed_attention_scale)(const struct model_config *config);
};

struct family {
    const char *model_type;
    const char *architecture; /* the class that "architectures" names in config.json */
    /* For a model of several parts, of which snug runs only the text: the model_type of that part alone, as which
     * snug saves it. Its keys are under text_config. Else NULL. */
    const char *text_type;
    const struct named_shape *shapes; /* ends with a NULL name; may be NULL */
    struct training_defaults defaults;

    /* What transformers assumes for the keys that a config.json lacks. An `ffn` of 0 means four times the width. */
    const struct model_config *class_defaults;
    const struct config_key *base_keys; /* keys of config.json that related families share; may be NULL */
    const struct config_key *keys;      /* the family's own keys, which follow or replace `base_keys` */

    void (*build)(struct builder *builder, const struct model_config *config);
    struct layer_layout layout;
    const struct tensor_names *names;
    const struct gguf_layout *gguf; /* NULL if snug cannot export the family to GGUF */

    bool has_encoder;      /* and a decoder that attends to it */
    bool is_bidirectional; /* it is an encoder alone, such as BERT */
    bool translates;       /* its models are made for translation, and not for any task */
    bool pads_with_start;  /* its start token also serves as its padding and its BOS token */
    bool starts_targets;   /* a target begins with the BOS token, as a source does */
    bool takes_two_vocabularies;
    bool has_two_segmenters; /* sources and targets share their tokens, but are cut into them by two SentencePiece
                                models */
    bool takes_any_length;   /* the context may be longer than the model's `positions` */
    int fixed_pad_token;     /* the id + 1 of the padding token, if transformers counts positions from it */
    bool freezes_padding;    /* transformers gives the embedding of pad_token_id no gradient */
    bool tunes_in_int8;      /* bench/int8_quality.py shows that a published model fine-tunes in int8 as in fp32 */
    bool classifies_in_int8; /* bench/classifying.py shows the same for a classifier's accuracy */
    /* transformers 5 uses Qwen2's pre-tokenizer for this family, whatever its tokenizer.json says. */
    bool splits_as_qwen;
    /* With splits_as_qwen: a model that was trained with another pre-tokenizer is exported as this family instead. That
     * family must compute the same once `attention_bias` is set and attention's output projections get biases of
     * zero. */
    const struct family *exported_as;
};

#define FAMILY(name) extern const struct family name##_family;
#include "models/families/list.h"
#undef FAMILY

/* Returns NULL, with an error that lists the families, if snug has none of this model_type. */
const struct family *family_find(const char *model_type, snug_error *error);

/* Lists the names that --arch takes, and returns NULL after the last. */
const char *model_arch_name(int index);
/* Sets `config` to the named shape. Returns false if no family has a shape of this name. */
bool model_find_shape(const char *name, struct model_config *config);

static inline bool model_writes_text(const struct model_config *config) {
    return config->head.output == OUTPUT_TOKENS && !config->family->is_bidirectional;
}
