/* T5 (Raffel et al., 2020) and Flan-T5: an encoder-decoder with RMSNorm and no biases, whose positions are a learned
 * bias on attention's scores. Flan-T5 and mT5 (Xue et al., 2021) have gated feed-forward layers and an untied output
 * layer. */
#include "models/family.h"

#define T5_SIZES(...) T5_FORM(32128, __VA_ARGS__)
#define MT5_SIZES(...) T5_FORM(250112, __VA_ARGS__), FLAN
#define T5_FORM(vocabulary, layers, width, heads, ffn)                                                                 \
    SIZES(vocabulary, 512, layers, width, heads, ffn),                                                                 \
        .head_size = 64, .norm_epsilon = 1e-6, .distance_buckets = 32, .max_distance = 128, .fp16_headroom = 64,       \
        .embedding_dropout = 0.1, .attention_dropout = 0.1, .residual_dropout = 0.1, .ffn_dropout = 0.1
#define ORIGINAL .activation = ACTIVATION_RELU, .tied = true, .scales_output = true
#define FLAN .activation = ACTIVATION_GELU_TANH, .is_gated = true

/* T5_SIZES(layers, width, heads, ffn) */
static const struct named_shape shapes[] = {
    {"t5-small", CONFIG(T5_SIZES(6, 512, 8, 2048), ORIGINAL)},
    {"flan-t5-small", CONFIG(T5_SIZES(8, 512, 6, 1024), FLAN)},
    {"flan-t5-base", CONFIG(T5_SIZES(12, 768, 12, 2048), FLAN)},
    {"flan-t5-large", CONFIG(T5_SIZES(24, 1024, 16, 2816), FLAN)},
    {"flan-t5-xl", CONFIG(T5_SIZES(24, 2048, 32, 5120), FLAN)},
    {"flan-t5-xxl", CONFIG(T5_SIZES(24, 4096, 64, 10240), FLAN)},
    {0},
};

static const struct named_shape mt5_shapes[] = {
    {"mt5-small", CONFIG(MT5_SIZES(8, 512, 6, 1024))},
    {"mt5-base", CONFIG(MT5_SIZES(12, 768, 12, 2048))},
    {"mt5-large", CONFIG(MT5_SIZES(24, 1024, 16, 2816))},
    {0},
};

/* T5 does not scale attention's scores, so its queries start smaller instead. The output layer, or the embedding if it
 * is tied, starts small unless the last hidden state is scaled down. */
static float init_std(const struct model_config *config, enum matrix_role role, int rows, int columns) {
    (void)rows;
    float small = 1 / sqrtf((float)config->width);
    if (role == MATRIX_EMBEDDING || role == MATRIX_HEAD) {
        return (role == MATRIX_HEAD || config->tied) && !config->scales_output ? small : 1;
    }
    float gain = role == MATRIX_QUERY ? 1 / sqrtf((float)model_head_size(config)) : 1;
    return role == MATRIX_POSITIONS ? small : gain / sqrtf((float)columns);
}

/* transformers builds from dense_act_fn and is_gated_act, and takes their defaults from feed_forward_proj. */
static bool read_feed_forward(const json_t *json, struct model_config *config, snug_error *error) {
    const char *name = json_text_or(json, "feed_forward_proj", config->is_gated ? "gated-gelu" : "relu");
    bool says_gated = span_starts_with(span_of(name), span_of("gated-"));
    const char *implied = strcmp(name, "gated-gelu") == 0 ? "gelu_new" : name + (says_gated ? strlen("gated-") : 0);
    const char *stated = json_text_or(json, "dense_act_fn", NULL);
    config->is_gated =
        json_is_missing(json, "is_gated_act") ? says_gated : json_is_true(json_object_get(json, "is_gated_act"));
    config->activation = activation_find(stated ? stated : implied);
    return (config->activation != ACTIVATION_NONE && config->activation != ACTIVATION_GELU) ||
           FAIL(error, SNUG_INVALID, "%s \"%.60s\" is not supported. These are: gelu_new, relu, silu.",
                stated ? "dense_act_fn" : "feed_forward_proj", stated ? stated : implied);
}

static bool write_feed_forward(const struct model_config *config, json_t *json, snug_error *error) {
    static const char *const names[][2] = {[ACTIVATION_GELU_TANH] = {"gelu_new", "gated-gelu"},
                                           [ACTIVATION_RELU] = {"relu", "gated-relu"},
                                           [ACTIVATION_SILU] = {"silu", "gated-silu"}};
    return json_put(json, "feed_forward_proj", json_string(names[config->activation][config->is_gated]), error);
}

static bool check_buckets(const json_t *json, struct model_config *config, snug_error *error) {
    (void)json;
    return (config->distance_buckets >= 4 && config->max_distance > config->distance_buckets / 2) ||
           FAIL(error, SNUG_INVALID,
                "relative attention needs at least 4 buckets, and a greatest distance above half of them.");
}

/* transformers 4 takes tie_word_embeddings to mean that the output is scaled, too. A tied model with an unscaled output
 * is therefore saved as untied, and snug_tied_head records the truth. */
static bool write_tying(const struct model_config *config, json_t *json, snug_error *error) {
    return json_put(json, "tie_word_embeddings", json_boolean(config->tied && config->scales_output), error);
}

static const struct config_key keys[] = {
    {"is_encoder_decoder", KEY_CONSTANT, .text = "true"},
    {"vocab_size", INTEGER_KEY(vocabulary, MAX_VOCABULARY)},
    {"n_positions", INTEGER_KEY(positions, MAX_CONTEXT)},
    /* num_decoder_layers defaults to num_layers, but not to its alias num_hidden_layers. */
    {"num_layers", INTEGER_KEY(decoder_layers, MAX_LAYERS)},
    {"num_layers", INTEGER_KEY(layers, MAX_LAYERS), .alias = "num_hidden_layers"},
    {"num_decoder_layers", INTEGER_KEY(decoder_layers, MAX_LAYERS)},
    {"d_model", INTEGER_KEY(width, MAX_WIDTH), .alias = "hidden_size"},
    {"num_heads", INTEGER_KEY(heads, MAX_WIDTH), .alias = "num_attention_heads"},
    {"d_kv", INTEGER_KEY(head_size, MAX_WIDTH), .alias = "head_dim"},
    {"d_ff", INTEGER_KEY(ffn, MAX_FFN)},
    {"relative_attention_num_buckets", INTEGER_KEY(distance_buckets, MAX_WIDTH)},
    {"relative_attention_max_distance", INTEGER_KEY(max_distance, MAX_CONTEXT), .read = check_buckets},
    {"feed_forward_proj", .read = read_feed_forward, .write = write_feed_forward},
    {"dense_act_fn", KEY_DROPPED},
    {"is_gated_act", KEY_DROPPED},
    {"dropout_rate", FRACTION_KEY(embedding_dropout)},
    {"dropout_rate", FRACTION_KEY(attention_dropout)},
    {"dropout_rate", FRACTION_KEY(ffn_dropout)},
    {"dropout_rate", FRACTION_KEY(residual_dropout)},
    {"layer_norm_epsilon", FRACTION_KEY(norm_epsilon)},
    /* transformers 5 writes tie_word_embeddings as true for every T5, and puts the scaling in scale_decoder_outputs.
     * weights_check_tying then finds out from the weights whether the output layer is the embedding. */
    {"tie_word_embeddings", BOOLEAN_KEY(scales_output)},
    {"tie_word_embeddings", BOOLEAN_KEY(tied), .write = write_tying},
    {"snug_tied_head", BOOLEAN_KEY(tied), .only_sets = true},
    {"scale_decoder_outputs", BOOLEAN_KEY(scales_output)},
    {"decoder_start_token_id", FIELD_KEY(KEY_TOKEN, start_token)},
    {0},
};

/* mT5 never scales its output. */
static const struct config_key mt5_keys[] = {
    {"tie_word_embeddings", BOOLEAN_KEY(tied), .write = write_tying},
    {"snug_tied_head", BOOLEAN_KEY(tied), .only_sets = true},
    {"scale_decoder_outputs"},
    {0},
};

#define ATTENTION(sublayer, module)                                                                                    \
    {                                                                                                                  \
        .norm = sublayer ".layer_norm", .q = sublayer "." module ".q", .k = sublayer "." module ".k",                  \
        .v = sublayer "." module ".v", .out = sublayer "." module ".o"                                                 \
    }
#define FFN(sublayer)                                                                                                  \
    {                                                                                                                  \
        .norm = sublayer ".layer_norm", .in = sublayer ".DenseReluDense.wi", .gate = sublayer ".DenseReluDense.wi_0",  \
        .up = sublayer ".DenseReluDense.wi_1", .out = sublayer ".DenseReluDense.wo"                                    \
    }

static const struct tensor_names names = {
    .embedding = "shared.weight",
    .head = "lm_head.weight",
    .encoder = {.positions = "encoder.block.0.layer.0.SelfAttention.relative_attention_bias",
                .layers = "encoder.block",
                .attention = ATTENTION("layer.0", "SelfAttention"),
                .ffn = FFN("layer.1"),
                .final_norm = "encoder.final_layer_norm"},
    .decoder = {.positions = "decoder.block.0.layer.0.SelfAttention.relative_attention_bias",
                .layers = "decoder.block",
                .attention = ATTENTION("layer.0", "SelfAttention"),
                .cross_attention = ATTENTION("layer.1", "EncDecAttention"),
                .ffn = FFN("layer.2"),
                .final_norm = "decoder.final_layer_norm"},
    .ignored_suffixes = {".embed_tokens.weight", "EncDecAttention.relative_attention_bias.weight"},
};

#define T5_FAMILY                                                                                                      \
    .defaults = {.rate_times_width = 0.4, .beta2 = 0.98, .max_epochs = 5}, .build = build_encoder_decoder,             \
    .layout = {.positions = POSITIONS_RELATIVE,                                                                        \
               .init_std = init_std,                                                                                   \
               .uses_rms_norm = true,                                                                                  \
               .has_unscaled_scores = true,                                                                            \
               .has_ffn_dropout = true,                                                                                \
               .has_final_dropout = true,                                                                              \
               .tying_implies_scaling = true,                                                                          \
               .resizing_ties = true},                                                                                 \
    .names = &names, .has_encoder = true, .pads_with_start = true, .takes_any_length = true

const struct family t5_family = {
    .model_type = "t5",
    .architecture = "T5ForConditionalGeneration",
    .tunes_in_int8 = true,
    .shapes = shapes,
    .class_defaults = CONFIG(T5_SIZES(6, 512, 8, 2048), ORIGINAL, .decoder_layers = 6),
    .keys = keys,
    T5_FAMILY,
};

const struct family mt5_family = {
    .model_type = "mt5",
    .architecture = "MT5ForConditionalGeneration",
    .shapes = mt5_shapes,
    .class_defaults = CONFIG(MT5_SIZES(8, 512, 6, 1024), .tied = true, .decoder_layers = 8),
    .base_keys = keys,
    .keys = mt5_keys,
    T5_FAMILY,
};
