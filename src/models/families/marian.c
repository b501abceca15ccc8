/* Marian's Transformer, which the OPUS-MT models have (Tiedemann and Thottingal, 2020): post-norm, with sinusoidal
 * positions. Its decoder starts from the padding token, whose embedding is zero. */
#include "models/families/bart.h"

/* BART_SIZES(activation, vocabulary, positions, layers, width, heads, ffn) */
static const struct named_shape shapes[] = {
    {"opus-mt", CONFIG(BART_SIZES(ACTIVATION_SILU, 58101, 512, 6, 512, 8, 2048), .scales_embedding = true)},
    {"opus-mt-big", CONFIG(BART_SIZES(ACTIVATION_RELU, 58101, 1024, 6, 1024, 16, 4096), .scales_embedding = true)},
    {0},
};

static bool check_vocabularies(const json_t *json, struct model_config *config, snug_error *error) {
    int size = config->vocabulary;
    return config_integer(json, "decoder_vocab_size", MAX_VOCABULARY, &size, error) &&
           (size == config->vocabulary ||
            FAIL(error, SNUG_INVALID, "vocab_size and decoder_vocab_size must be equal."));
}

static bool write_vocabularies(const struct model_config *config, json_t *json, snug_error *error) {
    return json_put(json, "decoder_vocab_size", json_integer(config->vocabulary), error);
}

static const struct config_key keys[] = {
    {"share_encoder_decoder_embeddings", KEY_ONLY_TRUE},
    {"decoder_vocab_size", .read = check_vocabularies, .write = write_vocabularies},
    {0},
};

static const struct tensor_names names = {
    BART_TABLES,
    .head_bias = HEAD_BIAS_NAME,
    .encoder = {BART_STACK("encoder", sum_norm)},
    .decoder = {BART_STACK("decoder", sum_norm)},
    BART_PUBLISHED,
};

const struct family marian_family = {
    .model_type = "marian",
    .architecture = "MarianMTModel",
    .shapes = shapes,
    .defaults = BART_DEFAULTS,
    .class_defaults = CONFIG(BART_SIZES(ACTIVATION_GELU, 58101, 1024, 12, 1024, 16, 4096), .decoder_layers = 12,
                             .start_token = 58100),
    .base_keys = bart_keys,
    .keys = keys,
    .build = build_encoder_decoder,
    .layout = {.positions = POSITIONS_SINUSOIDAL, .has_papers_sinusoids = true, BART_LAYOUT},
    .names = &names,
    .has_encoder = true,
    .translates = true,
    .has_two_segmenters = true,
    .freezes_padding = true,
};
