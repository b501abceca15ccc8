/* What BART shares with the encoder-decoders whose classes in transformers are derived from its: Marian, mBART, M2M-100
 * and Pegasus. */
#pragma once

#include "models/family.h"

#define BART_SIZES(activation_, ...)                                                                                   \
    SIZES(__VA_ARGS__), .activation = (activation_), .tied = true, .norm_epsilon = 1e-5, .embedding_dropout = 0.1,     \
                        .residual_dropout = 0.1
#define BART_DEFAULTS                                                                                                  \
    { .rate_times_width = 0.4, .beta2 = 0.98, .label_smoothing = 0.1, .max_epochs = 5 }
#define BART_LAYOUT                                                                                                    \
    .init_std = glorot_init_std, .qkv_bias = true, .out_bias = true, .mlp_bias = true, .has_ffn_dropout = true

#define HEAD_BIAS_NAME "final_logits_bias"
#define BART_TABLES                                                                                                    \
    .embedding = "model.shared.weight", .head = "lm_head.weight",                                                      \
    .source_embedding = "model.encoder.embed_tokens.weight", .target_embedding = "model.decoder.embed_tokens.weight"
/* A file may be of the model without its head, and may have a tied table under any one of its names. */
#define BART_PUBLISHED                                                                                                 \
    .published = {{"model.", ""},                                                                                      \
                  {"model.shared.", "model.decoder.embed_tokens."},                                                    \
                  {"model.shared.", "model.encoder.embed_tokens."},                                                    \
                  {"model.shared.", "decoder.embed_tokens."}},                                                         \
    .ignored_suffixes = {"shared.weight", ".embed_tokens.weight", ".embed_positions.weight",                           \
                         ".embed_positions.weights"}

/* `place` is the field for a sublayer's one norm: `norm` or `sum_norm`. */
#define BART_ATTENTION(module, place)                                                                                  \
    {                                                                                                                  \
        .place = module "_layer_norm", .q = module ".q_proj", .k = module ".k_proj", .v = module ".v_proj",            \
        .out = module ".out_proj"                                                                                      \
    }
#define BART_STACK(stack, place)                                                                                       \
    .positions = "model." stack ".embed_positions", .layers = "model." stack ".layers",                                \
    .attention = BART_ATTENTION("self_attn", place), .cross_attention = BART_ATTENTION("encoder_attn", place),         \
    .ffn = {.place = "final_layer_norm", .in = "fc1", .out = "fc2"}

extern const struct config_key bart_keys[];

matrix_initializer glorot_init_std;
/* Checks that the key decoder_<size>, whose default is `fallback`, equals the encoder's `value`. */
MUST_CHECK bool check_decoder_size(const json_t *json, const char *size, const char *alias, int value, int fallback,
                                   snug_error *error);
/* Refuses a decoder with other heads or feed-forward layers than its encoder. */
MUST_CHECK bool check_decoder_widths(const json_t *json, struct model_config *config, snug_error *error);
