/* BART (Lewis et al., 2020): a post-norm encoder-decoder with learned positions, GELU, and a norm of the embeddings.
 * mBART (Liu et al., 2020) is pre-norm. */
#include "models/families/bart.h"

#define BART(...) BART_SIZES(ACTIVATION_GELU, __VA_ARGS__)

/* BART(vocabulary, positions, layers, width, heads, ffn) */
static const struct named_shape bart_shapes[] = {
    {"bart-base", CONFIG(BART(50265, 1024, 6, 768, 12, 3072), .attention_dropout = 0.1, .ffn_dropout = 0.1)},
    {"bart-large", CONFIG(BART(50265, 1024, 12, 1024, 16, 4096), .attention_dropout = 0.1, .ffn_dropout = 0.1)},
    {0},
};

static const struct named_shape mbart_shapes[] = {
    {"mbart-large-50", CONFIG(BART(250054, 1024, 12, 1024, 16, 4096), .scales_embedding = true)},
    {0},
};

bool check_decoder_size(const json_t *json, const char *size, const char *alias, int value, int fallback,
                        snug_error *error) {
    struct label encoders =
        alias && !json_is_missing(json, alias) ? format_label("%s", alias) : format_label("encoder_%s", size);
    return config_integer(json, format_label("decoder_%s", size).text, MAX_FFN, &fallback, error) &&
           (fallback == value || FAIL(error, SNUG_INVALID, "%s and decoder_%s must be equal.", encoders.text, size));
}

bool check_decoder_widths(const json_t *json, struct model_config *config, snug_error *error) {
    const struct model_config *defaults = config->family->class_defaults;
    return check_decoder_size(json, "attention_heads", "num_attention_heads", config->heads, defaults->heads, error) &&
           check_decoder_size(json, "ffn_dim", NULL, config->ffn, defaults->ffn, error);
}

static bool write_decoder_widths(const struct model_config *config, json_t *json, snug_error *error) {
    return config_put_all(
        json, json_pack("{sisi}", "decoder_attention_heads", config->heads, "decoder_ffn_dim", config->ffn), error);
}

/* CTranslate2's converter needs these two keys. transformers ignores them. */
static bool write_norms(const struct model_config *config, json_t *json, snug_error *error) {
    const struct stack_names *names = &config->family->names->encoder;
    return config_put_all(json,
                          json_pack("{sbsb}", "normalize_before", names->ffn.norm != NULL, "normalize_embedding",
                                    names->embedding_norm != NULL),
                          error);
}

/* LayerDrop only regularizes training, and M2M-100 is published with it. So its keys are kept, and have no effect. */
const struct config_key bart_keys[] = {
    {"is_encoder_decoder", KEY_CONSTANT, .text = "true"},
    {"vocab_size", INTEGER_KEY(vocabulary, MAX_VOCABULARY)},
    {"tie_word_embeddings", BOOLEAN_KEY(tied)},
    {"decoder_start_token_id", FIELD_KEY(KEY_TOKEN, start_token)},
    {"max_position_embeddings", INTEGER_KEY(positions, MAX_CONTEXT)},
    {"d_model", INTEGER_KEY(width, MAX_WIDTH), .alias = "hidden_size"},
    {"encoder_layers", INTEGER_KEY(layers, MAX_LAYERS), .alias = "num_hidden_layers"},
    {"decoder_layers", INTEGER_KEY(decoder_layers, MAX_LAYERS)},
    {"encoder_attention_heads", INTEGER_KEY(heads, MAX_WIDTH), .alias = "num_attention_heads"},
    {"encoder_ffn_dim", INTEGER_KEY(ffn, MAX_FFN)},
    {"decoder_ffn_dim", .read = check_decoder_widths, .write = write_decoder_widths},
    {"activation_function", KEY_ACTIVATION},
    {"scale_embedding", BOOLEAN_KEY(scales_embedding)},
    {"dropout", FRACTION_KEY(embedding_dropout)},
    {"dropout", FRACTION_KEY(residual_dropout)},
    {"attention_dropout", FRACTION_KEY(attention_dropout)},
    {"activation_dropout", FRACTION_KEY(ffn_dropout)},
    {"normalize_before", .write = write_norms},
    {0},
};

static const struct tensor_names bart_names = {
    BART_TABLES,
    .head_bias = HEAD_BIAS_NAME,
    .encoder = {BART_STACK("encoder", sum_norm), .embedding_norm = "model.encoder.layernorm_embedding"},
    .decoder = {BART_STACK("decoder", sum_norm), .embedding_norm = "model.decoder.layernorm_embedding"},
    BART_PUBLISHED,
};

#define MBART_STACK(stack)                                                                                             \
    {                                                                                                                  \
        BART_STACK(stack, norm), .embedding_norm = "model." stack ".layernorm_embedding",                              \
                                 .final_norm = "model." stack ".layer_norm"                                            \
    }

static const struct tensor_names mbart_names = {
    BART_TABLES,    .head_bias = HEAD_BIAS_NAME, .encoder = MBART_STACK("encoder"), .decoder = MBART_STACK("decoder"),
    BART_PUBLISHED,
};

static const struct model_config class_defaults = {BART(50265, 1024, 12, 1024, 16, 4096), .decoder_layers = 12,
                                                   .start_token = 2};

const struct family bart_family = {
    .model_type = "bart",
    .architecture = "BartForConditionalGeneration",
    .shapes = bart_shapes,
    .defaults = BART_DEFAULTS,
    .class_defaults = &class_defaults,
    .keys = bart_keys,
    .build = build_encoder_decoder,
    .layout = {.positions = POSITIONS_LEARNED, .position_offset = 2, BART_LAYOUT},
    .names = &bart_names,
    .starts_targets = true,
    .has_encoder = true,
    .freezes_padding = true,
};

const struct family mbart_family = {
    .model_type = "mbart",
    .architecture = "MBartForConditionalGeneration",
    .shapes = mbart_shapes,
    .defaults = BART_DEFAULTS,
    .class_defaults = &class_defaults,
    .keys = bart_keys,
    .build = build_encoder_decoder,
    .layout = {.positions = POSITIONS_LEARNED, .position_offset = 2, BART_LAYOUT},
    .names = &mbart_names,
    .has_encoder = true,
    .translates = true,
    .freezes_padding = true,
};
