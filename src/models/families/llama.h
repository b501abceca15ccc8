/* The tables of Llama that the families derived from it, such as Qwen2 and Mistral, share. llama.c defines them. */
#pragma once

#include "models/family.h"
#include "models/layer_keys.h"
#include "models/rotary_keys.h"

/* Starts the initialiser of a struct model_config with SwiGLU and grouped-query attention. */
#define LLAMA_SIZES(...) GATED_SIZES(ACTIVATION_SILU, __VA_ARGS__)
#define GATED_SIZES(activation_, vocabulary, positions, layers, width, heads, kv_heads_, ffn)                          \
    SIZES(vocabulary, positions, layers, width, heads, ffn), .kv_heads = (kv_heads_), .activation = (activation_),     \
                                                             .is_gated = true, .init_std = 0.02,                       \
                                                             .types.usual = TYPE_BF16

/* Starts the initialiser of a struct layer_layout. */
#define LLAMA_LAYOUT .positions = POSITIONS_ROTARY, .init_std = decoder_init_std, .uses_rms_norm = true

/* Starts the initialiser of a struct family. */
#define LLAMA_FAMILY                                                                                                   \
    .defaults = {.rate_times_width = 0.4, .beta2 = 0.95, .max_epochs = 8}, .base_keys = llama_base_keys,               \
    .build = build_single_stack, .freezes_padding = true

/* Parts of the initialisers of a struct tensor_names, its stack, and the stack's two sublayers. */
#define LLAMA_TABLES                                                                                                   \
    .embedding = "model.embed_tokens.weight", .head = "lm_head.weight", .ignored_suffixes = {".rotary_emb.inv_freq"}
#define LLAMA_STACK(model) .positions = model ".rotary_emb", .layers = model ".layers", .final_norm = model ".norm"
#define LLAMA_ATTENTION                                                                                                \
    .q = "self_attn.q_proj", .k = "self_attn.k_proj", .v = "self_attn.v_proj", .out = "self_attn.o_proj"
#define QK_NORMS .q_norm = "self_attn.q_norm", .k_norm = "self_attn.k_norm"
#define LLAMA_FFN .gate = "mlp.gate_proj", .up = "mlp.up_proj", .out = "mlp.down_proj"

/* Starts the initialiser of a struct gguf_layout. */
#define LLAMA_GGUF(name) .architecture = (name), .base_keys = llama_gguf_keys

extern const struct config_key llama_base_keys[];
extern const struct tensor_names llama_names;
extern const struct config_key llama_gguf_keys[];
extern const struct gguf_layout llama_gguf;
