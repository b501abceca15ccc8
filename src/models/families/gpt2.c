/* GPT-2 (Radford et al., 2019): a decoder with LayerNorm, learned positions, GELU, and biases everywhere. */
#include "models/family.h"

#define GPT2(dropout)                                                                                                  \
    .activation = ACTIVATION_GELU_TANH, .tied = true, .norm_epsilon = 1e-5, .init_std = 0.02,                          \
    .embedding_dropout = (dropout), .attention_dropout = (dropout), .residual_dropout = (dropout)

/* SIZES(vocabulary, positions, layers, width, heads, ffn) */
static const struct named_shape shapes[] = {
    {"gpt-tiny", CONFIG(SIZES(2048, 128, 4, 128, 4, 512), GPT2(0.0))},
    {"gpt2", CONFIG(SIZES(50257, 1024, 12, 768, 12, 3072), GPT2(0.1))},
    {"gpt2-medium", CONFIG(SIZES(50257, 1024, 24, 1024, 16, 4096), GPT2(0.1))},
    {"gpt2-large", CONFIG(SIZES(50257, 1024, 36, 1280, 20, 5120), GPT2(0.1))},
    {"gpt2-xl", CONFIG(SIZES(50257, 1024, 48, 1600, 25, 6400), GPT2(0.1))},
    {0},
};

/* llama.cpp's converter reads the number of positions from n_ctx, which transformers ignores. */
static bool write_n_ctx(const struct model_config *config, json_t *json, snug_error *error) {
    return json_put(json, "n_ctx", json_integer(config->positions), error);
}

static const struct config_key keys[] = {
    {"vocab_size", INTEGER_KEY(vocabulary, MAX_VOCABULARY)},
    {"n_positions", INTEGER_KEY(positions, MAX_CONTEXT), .alias = "max_position_embeddings", .write = write_n_ctx},
    {"n_layer", INTEGER_KEY(layers, MAX_LAYERS), .alias = "num_hidden_layers"},
    {"n_embd", INTEGER_KEY(width, MAX_WIDTH), .alias = "hidden_size"},
    {"n_head", INTEGER_KEY(heads, MAX_WIDTH), .alias = "num_attention_heads"},
    {"n_inner", INTEGER_KEY(ffn, MAX_FFN)},
    {"embd_pdrop", FRACTION_KEY(embedding_dropout)},
    {"attn_pdrop", FRACTION_KEY(attention_dropout)},
    {"resid_pdrop", FRACTION_KEY(residual_dropout)},
    {"layer_norm_epsilon", FRACTION_KEY(norm_epsilon)},
    {"initializer_range", FRACTION_KEY(init_std)},
    {"tie_word_embeddings", BOOLEAN_KEY(tied)},
    {"scale_attn_weights", KEY_ONLY_TRUE},
    {"scale_attn_by_inverse_layer_idx", KEY_ONLY_FALSE},
    {"add_cross_attention", KEY_ONLY_FALSE},
    {"activation_function", KEY_ONLY_ACTIVATION, .text = "gelu_new"},
    {0},
};

static const struct tensor_names names = {
    .embedding = "transformer.wte.weight",
    .head = "lm_head.weight",
    .decoder = {.positions = "transformer.wpe",
                .layers = "transformer.h",
                .attention = {.norm = "ln_1", .qkv = "attn.c_attn", .out = "attn.c_proj"},
                .ffn = {.norm = "ln_2", .in = "mlp.c_fc", .out = "mlp.c_proj"},
                .final_norm = "transformer.ln_f"},
    .published = {{"transformer.", ""}},
    .ignored_suffixes = {".attn.bias", ".attn.masked_bias"},
};

static const struct config_key gguf_keys[] = {{"attention.layer_norm_epsilon", FRACTION_KEY(norm_epsilon)}, {0}};

const struct family gpt2_family = {
    .model_type = "gpt2",
    .architecture = "GPT2LMHeadModel",
    .shapes = shapes,
    .defaults = {.rate_times_width = 0.4, .beta2 = 0.95, .max_epochs = 8},
    .class_defaults = CONFIG(SIZES(50257, 1024, 12, 768, 12, 0), GPT2(0.1)),
    .keys = keys,
    .build = build_single_stack,
    .layout = {.positions = POSITIONS_LEARNED,
               .init_std = decoder_init_std,
               .qkv_bias = true,
               .out_bias = true,
               .mlp_bias = true,
               .uses_conv1d = true,
               .declares_head_last = true},
    .names = &names,
    .gguf = &(const struct gguf_layout){.architecture = "gpt2", .keys = gguf_keys, .abilities = GGUF_TIED_HEAD},
};
