/* RoBERTa (Liu et al., 2019) and XLM-RoBERTa (Conneau et al., 2020): BERT with other heads, whose positions start after
 * the id of the padding token. MPNet (Song et al., 2020) adds T5's bias for distances, and has no token types. */
#include "models/families/bert.h"

enum { PAD_ID = 1, FIRST_POSITION = PAD_ID + 1 };

/* ROBERTA(vocabulary, positions, layers, width, heads, ffn) */
#define ROBERTA(...) BERT_SIZES(__VA_ARGS__), .pad_token = PAD_ID + 1
#define PUBLISHED(vocabulary, ...) ROBERTA(vocabulary, 512, __VA_ARGS__), .norm_epsilon = 1e-5
#define DISTANCES .distance_buckets = 32, .max_distance = 128

static const struct named_shape shapes[] = {
    {"roberta-base", CONFIG(PUBLISHED(50265, 12, 768, 12, 3072), .token_types = 1)},
    {"roberta-large", CONFIG(PUBLISHED(50265, 24, 1024, 16, 4096), .token_types = 1)},
    {0},
};

static const struct named_shape xlm_shapes[] = {
    {"xlm-roberta-base", CONFIG(PUBLISHED(250002, 12, 768, 12, 3072), .token_types = 1)},
    {"xlm-roberta-large", CONFIG(PUBLISHED(250002, 24, 1024, 16, 4096), .token_types = 1)},
    {0},
};

static const struct named_shape mpnet_shapes[] = {
    {"mpnet-base", CONFIG(PUBLISHED(30527, 12, 768, 12, 3072), DISTANCES)}, {0}};

/* max_position_embeddings counts the rows before the first position too. */
static bool read_positions(const json_t *json, struct model_config *config, snug_error *error) {
    config->positions -= FIRST_POSITION;
    return (config->positions > 0 ||
            FAIL(error, SNUG_INVALID, "max_position_embeddings must be above %d.", FIRST_POSITION)) &&
           (json_is_missing(json, "pad_token_id") ||
            json_number_value(json_object_get(json, "pad_token_id")) == PAD_ID ||
            FAIL(error, SNUG_INVALID, "pad_token_id is supported only when it is %d.", PAD_ID));
}

static bool write_positions(const struct model_config *config, json_t *json, snug_error *error) {
    return json_put(json, "max_position_embeddings", json_integer(config->positions + FIRST_POSITION), error);
}

#define POSITIONS_KEY                                                                                                  \
    { "max_position_embeddings", INTEGER_KEY(positions, MAX_CONTEXT), .read = read_positions, .write = write_positions }

static const struct config_key keys[] = {POSITIONS_KEY, {0}};

/* transformers sorts distances into 32 buckets, whatever the size of their table. */
static bool check_buckets(const json_t *json, struct model_config *config, snug_error *error) {
    (void)json;
    return config->distance_buckets == config->family->class_defaults->distance_buckets ||
           FAIL(error, SNUG_INVALID, "relative_attention_num_buckets is supported only when it is 32.");
}

static const struct config_key mpnet_keys[] = {
    POSITIONS_KEY,
    {"relative_attention_num_buckets", INTEGER_KEY(distance_buckets, MAX_WIDTH), .read = check_buckets},
    {"type_vocab_size"},
    {"classifier_dropout"},
    {0},
};

#define HEADS                                                                                                          \
    .head = "lm_head.decoder.weight", .head_bias = "lm_head.bias",                                                     \
    .token_transform = {"lm_head.dense", ACTIVATION_GELU, "lm_head.layer_norm"},                                       \
    .label_transform = {"classifier.dense", ACTIVATION_TANH, .drops_input = true}, .classifier = "classifier.out_proj"

static const struct tensor_names names = {
    BERT_TABLES("roberta"),
    HEADS,
    .decoder = {BERT_STACK("roberta"), BERT_LAYERS("roberta"), BERT_ATTENTION,
                .token_types = "roberta.embeddings.token_type_embeddings"},
};

static const struct tensor_names mpnet_names = {
    BERT_TABLES("mpnet"),
    HEADS,
    .decoder = {BERT_STACK("mpnet"), BERT_LAYERS("mpnet"), .relative_bias = "mpnet.encoder.relative_attention_bias",
                .attention = {.q = "attention.attn.q",
                              .k = "attention.attn.k",
                              .v = "attention.attn.v",
                              .out = "attention.attn.o",
                              .sum_norm = "attention.LayerNorm"}},
};

#define ROBERTA_FAMILY                                                                                                 \
    ENCODER_FAMILY, .base_keys = bert_keys, .layout = {BERT_LAYOUT, .position_offset = FIRST_POSITION},                \
                    .fixed_pad_token = PAD_ID + 1
#define CLASS_DEFAULTS(vocabulary, ...)                                                                                \
    CONFIG(ROBERTA(vocabulary, 512, 12, 768, 12, 3072), .norm_epsilon = 1e-12, __VA_ARGS__)

const struct family roberta_family = {
    ROBERTA_FAMILY,
    .model_type = "roberta",
    .architecture = "RobertaForMaskedLM",
    .shapes = shapes,
    .class_defaults = CLASS_DEFAULTS(50265, .token_types = 2),
    .keys = keys,
    .names = &names,
};

const struct family xlm_roberta_family = {
    ROBERTA_FAMILY,
    .model_type = "xlm-roberta",
    .architecture = "XLMRobertaForMaskedLM",
    .shapes = xlm_shapes,
    .class_defaults = CLASS_DEFAULTS(30522, .token_types = 2),
    .keys = keys,
    .names = &names,
};

const struct family mpnet_family = {
    ROBERTA_FAMILY,
    .model_type = "mpnet",
    .architecture = "MPNetForMaskedLM",
    .shapes = mpnet_shapes,
    .class_defaults = CLASS_DEFAULTS(30527, DISTANCES),
    .keys = mpnet_keys,
    .names = &mpnet_names,
};
