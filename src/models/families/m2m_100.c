/* M2M-100 (Fan et al., 2021) and NLLB (NLLB Team, 2022): pre-norm, with sinusoidal positions and no output bias. */
#include "models/families/bart.h"

/* Positions count from the id after the padding token's. */
enum { PADDING_ID = 1 };

#define M2M(...)                                                                                                       \
    BART_SIZES(ACTIVATION_RELU, __VA_ARGS__), .attention_dropout = 0.1, .scales_embedding = true,                      \
                                              .pad_token = PADDING_ID + 1

/* M2M(vocabulary, positions, layers, width, heads, ffn) */
static const struct named_shape shapes[] = {
    {"m2m100-418m", CONFIG(M2M(128112, 1024, 12, 1024, 16, 4096))},
    {"nllb-200-600m", CONFIG(M2M(256206, 1024, 12, 1024, 16, 4096))},
    {"nllb-200-1.3b", CONFIG(M2M(256206, 1024, 24, 1024, 16, 8192))},
    {"nllb-200-3.3b", CONFIG(M2M(256206, 1024, 24, 2048, 16, 8192))},
    {0},
};

static bool check_positions(const json_t *json, struct model_config *config, snug_error *error) {
    const json_t *padding = json_object_get(json, "pad_token_id");
    return (!padding || json_number_value(padding) == PADDING_ID ||
            FAIL(error, SNUG_INVALID, "pad_token_id is supported only when it is %d.", PADDING_ID)) &&
           (config->width % 2 == 0 || FAIL(error, SNUG_INVALID, "d_model must be even."));
}

static const struct config_key keys[] = {{"pad_token_id", .read = check_positions}, {0}};

static const struct tensor_names names = {
    BART_TABLES,
    .encoder = {BART_STACK("encoder", norm), .final_norm = "model.encoder.layer_norm"},
    .decoder = {BART_STACK("decoder", norm), .final_norm = "model.decoder.layer_norm"},
    BART_PUBLISHED,
};

const struct family m2m_100_family = {
    .model_type = "m2m_100",
    .architecture = "M2M100ForConditionalGeneration",
    .shapes = shapes,
    .defaults = BART_DEFAULTS,
    .class_defaults = CONFIG(M2M(128112, 1024, 12, 1024, 16, 4096), .decoder_layers = 12, .start_token = 2),
    .base_keys = bart_keys,
    .keys = keys,
    .build = build_encoder_decoder,
    .layout = {.positions = POSITIONS_SINUSOIDAL, .position_offset = PADDING_ID + 1, BART_LAYOUT},
    .names = &names,
    .has_encoder = true,
    .translates = true,
    .takes_any_length = true,
    .fixed_pad_token = PADDING_ID + 1,
    .freezes_padding = true,
};
