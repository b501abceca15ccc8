/* The Transformer (Vaswani et al., 2017) as OpenNMT has it: a pre-norm encoder-decoder with sinusoidal positions and
 * ReLU. In transformers, Pegasus has this form, so the model is saved with Pegasus's keys and tensor names. */
#include "models/families/bart.h"

#define TRANSFORMER(dropout, inner_dropout)                                                                            \
    .activation = ACTIVATION_RELU, .tied = true, .norm_epsilon = 1e-5, .embedding_dropout = (dropout),                 \
    .residual_dropout = (dropout), .attention_dropout = (inner_dropout), .ffn_dropout = (inner_dropout)

/* SIZES(vocabulary, positions, layers, width, heads, ffn) */
static const struct named_shape shapes[] = {
    {"transformer-tiny", CONFIG(SIZES(8000, 256, 3, 256, 4, 1024), TRANSFORMER(0.1, 0.0))},
    {"transformer-base", CONFIG(SIZES(32000, 256, 6, 512, 8, 2048), TRANSFORMER(0.1, 0.1))},
    {"transformer-big", CONFIG(SIZES(32000, 256, 6, 1024, 16, 4096), TRANSFORMER(0.3, 0.1))},
    {0},
};

/* Linear layers start from a fraction of Glorot's standard deviation, and the embeddings and the output layer from a
 * fraction of 1 / sqrt(width). Smaller weights learn faster under Adam, and these fractions were the best on Multi30k's
 * validation set. */
float glorot_init_std(const struct model_config *config, enum matrix_role role, int rows, int columns) {
    if (role == MATRIX_EMBEDDING || role == MATRIX_HEAD) {
        return 0.4F / sqrtf((float)config->width);
    }
    return (role == MATRIX_RESIDUAL ? 0.18F : 0.6F) * sqrtf(2 / (float)(rows + columns));
}

/* Refuses a Pegasus whose decoder has other sizes than its encoder, or that is not OpenNMT's Transformer. */
static bool check_form(const json_t *json, struct model_config *config, snug_error *error) {
    return check_decoder_size(json, "layers", "num_hidden_layers", config->layers,
                              config->family->class_defaults->layers, error) &&
           check_decoder_widths(json, config, error) &&
           ((json_is_true(json_object_get(json, "scale_embedding")) &&
             json_text_is(json, "activation_function", "relu")) ||
            FAIL(error, SNUG_INVALID, "pegasus is supported with scale_embedding true and activation_function relu."));
}

static bool write_form(const struct model_config *config, json_t *json, snug_error *error) {
    return config_put_all(json,
                          json_pack("{si si si sb ss}", "decoder_layers", config->layers, "decoder_attention_heads",
                                    config->heads, "decoder_ffn_dim", config->ffn, "scale_embedding", true,
                                    "activation_function", "relu"),
                          error);
}

/* transformers sees a model with two vocabularies as an untied model of their union. The snug_ keys, which only such a
 * model has, record the real sizes and tying. */
static bool write_vocabularies(const struct model_config *config, json_t *json, snug_error *error) {
    if (!config->source_vocabulary) {
        json_object_del(json, "snug_target_vocab_size");
        json_object_del(json, "snug_tied_head");
        return true;
    }
    return json_put(json, "vocab_size", json_integer(config->joined.count), error) &&
           json_put(json, "tie_word_embeddings", json_false(), error);
}

static const struct config_key keys[] = {
    {"is_encoder_decoder", KEY_CONSTANT, .text = "true"},
    {"vocab_size", INTEGER_KEY(vocabulary, MAX_VOCABULARY)},
    {"tie_word_embeddings", BOOLEAN_KEY(tied)},
    {"snug_tied_head", BOOLEAN_KEY(tied), .only_sets = true},
    {"snug_target_vocab_size", INTEGER_KEY(vocabulary, MAX_VOCABULARY)},
    {"snug_source_vocab_size", INTEGER_KEY(source_vocabulary, MAX_VOCABULARY), .write = write_vocabularies},
    {"decoder_start_token_id", FIELD_KEY(KEY_TOKEN, start_token)},
    {"max_position_embeddings", INTEGER_KEY(positions, MAX_CONTEXT)},
    {"d_model", INTEGER_KEY(width, MAX_WIDTH), .alias = "hidden_size"},
    {"encoder_layers", INTEGER_KEY(layers, MAX_LAYERS), .alias = "num_hidden_layers"},
    {"encoder_attention_heads", INTEGER_KEY(heads, MAX_WIDTH), .alias = "num_attention_heads"},
    {"encoder_ffn_dim", INTEGER_KEY(ffn, MAX_FFN)},
    {"encoder_layerdrop", KEY_ONLY_EMPTY},
    {"decoder_layerdrop", KEY_ONLY_EMPTY},
    {"dropout", FRACTION_KEY(embedding_dropout)},
    {"dropout", FRACTION_KEY(residual_dropout)},
    {"attention_dropout", FRACTION_KEY(attention_dropout)},
    {"activation_dropout", FRACTION_KEY(ffn_dropout)},
    {"decoder_layers", .read = check_form, .write = write_form},
    {"forced_eos_token_id", KEY_CONSTANT, .text = "null"},
    /* CTranslate2's converter needs the next two keys. */
    {"normalize_before", KEY_CONSTANT, .text = "true"},
    {"normalize_embedding", KEY_CONSTANT, .text = "false"},
    {0},
};

static const struct tensor_names names = {
    BART_TABLES,
    .head_bias = HEAD_BIAS_NAME,
    .encoder = {BART_STACK("encoder", norm), .final_norm = "model.encoder.layer_norm"},
    .decoder = {BART_STACK("decoder", norm), .final_norm = "model.decoder.layer_norm"},
};

const struct family transformer_family = {
    .model_type = "pegasus",
    .architecture = "PegasusForConditionalGeneration",
    .shapes = shapes,
    .defaults = {.rate_times_width = 0.4, .beta2 = 0.98, .label_smoothing = 0.1, .max_epochs = 5},
    .class_defaults = CONFIG(SIZES(50265, 1024, 12, 1024, 16, 4096), TRANSFORMER(0.1, 0.0)),
    .keys = keys,
    .build = build_encoder_decoder,
    .layout = {.positions = POSITIONS_SINUSOIDAL,
               .position_offset = 1,
               .stores_sinusoids = true,
               .init_std = glorot_init_std,
               .qkv_bias = true,
               .out_bias = true,
               .mlp_bias = true,
               .scales_embedding = true,
               .has_ffn_dropout = true},
    .names = &names,
    .has_encoder = true,
    .translates = true,
    .pads_with_start = true,
    .takes_two_vocabularies = true,
};
