/* ModernBERT (Warner et al., 2024): a pre-norm encoder with RoPE, GeGLU and no biases. Two layers of three attend
 * within a window, and have their own RoPE base. */
#include "models/families/bert.h"
#include "models/layer_keys.h"
#include "models/rotary_keys.h"

#define PERIOD_KEY "global_attn_every_n_layers"

/* MODERNBERT(layers, width, heads, ffn) */
#define MODERNBERT(...)                                                                                                \
    SIZES(50368, 8192, __VA_ARGS__), .activation = ACTIVATION_GELU, .is_gated = true, .tied = true, .init_std = 0.02,  \
                                     .norm_epsilon = 1e-5, .lacks_norm_bias = true, .window = 128,                     \
                                     .full_layers = {3, {true}}, .rotary.base = 16e4, .window_rotary.base = 1e4,       \
                                     .pad_token = 50284, .head.has_own_dropout = true, .head.lacks_dense_bias = true

static const struct named_shape shapes[] = {
    {"modernbert-base", CONFIG(MODERNBERT(22, 768, 12, 1152), .head.pools_labels_by_mean = true)},
    {"modernbert-large", CONFIG(MODERNBERT(28, 1024, 16, 2624), .head.pools_labels_by_mean = true)},
    {0},
};

/* The first layer of each period has full attention. */
static bool read_period(const json_t *json, struct model_config *config, snug_error *error) {
    return config_integer(json, PERIOD_KEY, MAX_LAYERS, &config->full_layers.length, error);
}

static bool check_window(const json_t *json, struct model_config *config, snug_error *error) {
    (void)json;
    return config->window > 1 || FAIL(error, SNUG_INVALID, "local_attention must be at least 2.");
}

static bool read_pooling(const json_t *json, struct model_config *config, snug_error *error) {
    const char *pooling = json_text_or(json, "classifier_pooling", "cls");
    config->head.pools_labels_by_mean = strcmp(pooling, "mean") == 0;
    return config->head.pools_labels_by_mean || strcmp(pooling, "cls") == 0 ||
           FAIL(error, SNUG_INVALID, "classifier_pooling must be cls or mean.");
}

static bool write_pooling(const struct model_config *config, json_t *json, snug_error *error) {
    return json_put(json, "classifier_pooling", json_string(config->head.pools_labels_by_mean ? "mean" : "cls"), error);
}

/* Here rope_scaling is for both types of layer, and rope_theta for neither. */
static bool check_older_rope(const json_t *json, struct model_config *config, snug_error *error) {
    (void)config;
    return config_requires_empty(json, "rope_scaling", error) && config_requires_empty(json, "rope_theta", error);
}

static bool write_rope(const struct model_config *config, json_t *json, snug_error *error) {
    bool ok = rotary_write_by_type(config, json, error);
    json_object_del(json, "rope_theta");
    json_object_del(json, "rope_scaling");
    return ok;
}

static const struct config_key keys[] = {
    {"vocab_size", INTEGER_KEY(vocabulary, MAX_VOCABULARY)},
    {"max_position_embeddings", INTEGER_KEY(positions, MAX_CONTEXT)},
    {"num_hidden_layers", INTEGER_KEY(layers, MAX_LAYERS)},
    {"hidden_size", INTEGER_KEY(width, MAX_WIDTH)},
    {"num_attention_heads", INTEGER_KEY(heads, MAX_WIDTH)},
    {"intermediate_size", INTEGER_KEY(ffn, MAX_FFN)},
    {"hidden_activation", KEY_ACTIVATION},
    {"embedding_dropout", FRACTION_KEY(embedding_dropout)},
    {"attention_dropout", FRACTION_KEY(attention_dropout)},
    {"mlp_dropout", FRACTION_KEY(ffn_dropout)},
    {"classifier_dropout", FRACTION_KEY(head.dropout)},
    {"norm_eps", FRACTION_KEY(norm_epsilon)},
    {"initializer_range", FRACTION_KEY(init_std)},
    {"attention_bias", BOOLEAN_KEY(attention_bias)},
    {"mlp_bias", BOOLEAN_KEY(mlp_bias)},
    {"norm_bias", BOOLEAN_KEY(lacks_norm_bias), .is_negated = true},
    {"decoder_bias", BOOLEAN_KEY(lacks_head_bias), .is_negated = true},
    {"classifier_bias", BOOLEAN_KEY(head.lacks_dense_bias), .is_negated = true},
    {"classifier_activation", KEY_ONLY_ACTIVATION, .text = "gelu"},
    {"classifier_pooling", .read = read_pooling, .write = write_pooling},
    {"tie_word_embeddings", KEY_ONLY_TRUE},
    {"local_attention", INTEGER_KEY(window, INT32_MAX), .read = check_window},
    {PERIOD_KEY, .read = read_period},
    LAYER_TYPES_KEY,
    {"rope_scaling", .read = check_older_rope},
    {"global_rope_theta", POSITIVE_KEY(rotary.base)},
    {"local_rope_theta", POSITIVE_KEY(window_rotary.base)},
    {"rope_parameters", .read = rotary_read_by_type, .write = write_rope},
    {0},
};

#define TRANSFORM                                                                                                      \
    { "head.dense", ACTIVATION_GELU, "head.norm" }

static const struct tensor_names names = {
    .embedding = "model.embeddings.tok_embeddings.weight",
    .head = "decoder.weight",
    .head_bias = "decoder.bias",
    .decoder = {.positions = "model.rotary_emb",
                .embedding_norm = "model.embeddings.norm",
                .layers = "model.layers",
                .attention = {.norm = "attn_norm", .qkv = "attn.Wqkv", .out = "attn.Wo"},
                .ffn = {.norm = "mlp_norm", .gate_up = "mlp.Wi", .out = "mlp.Wo"},
                .final_norm = "model.final_norm"},
    .token_transform = TRANSFORM,
    .label_transform = TRANSFORM,
    .classifier = "classifier",
};

const struct family modernbert_family = {
    ENCODER_FAMILY,
    .model_type = "modernbert",
    .architecture = "ModernBertForMaskedLM",
    .shapes = shapes,
    .class_defaults = CONFIG(MODERNBERT(22, 768, 12, 1152)),
    .keys = keys,
    .layout = {.positions = POSITIONS_ROTARY,
               .init_std = decoder_init_std,
               .attention_output_dropout = DROPS_AS_ATTENTION,
               .skips_first_norm = true,
               .has_ffn_dropout = true},
    .names = &names,
};
