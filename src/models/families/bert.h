/* What the families that descend from BERT share. */
#pragma once

#include "models/family.h"

/* BERT_SIZES(vocabulary, positions, layers, width, heads, ffn) */
#define BERT_SIZES(...)                                                                                                \
    SIZES(__VA_ARGS__), .activation = ACTIVATION_GELU, .tied = true, .init_std = 0.02, .embedding_dropout = 0.1,       \
                        .attention_dropout = 0.1, .residual_dropout = 0.1

/* The fields of a struct family and of a struct layer_layout. */
#define ENCODER_FAMILY                                                                                                 \
    .defaults = {.rate_times_width = 0.1, .beta2 = 0.98, .max_epochs = 20}, .build = build_single_stack,               \
    .is_bidirectional = true
#define BERT_LAYOUT                                                                                                    \
    .positions = POSITIONS_LEARNED, .init_std = bert_init_std, .qkv_bias = true, .out_bias = true, .mlp_bias = true

/* The fields of a struct tensor_names and of a struct stack_names, for a model whose tensors start with `root`. */
#define BERT_TABLES(root)                                                                                              \
    .embedding = root ".embeddings.word_embeddings.weight", .ignored_suffixes = {".position_ids", ".token_type_ids"}
#define BERT_STACK(root)                                                                                               \
    .positions = root ".embeddings.position_embeddings", .embedding_norm = root ".embeddings.LayerNorm"
#define BERT_LAYERS(root)                                                                                              \
    .layers = root ".encoder.layer",                                                                                   \
    .ffn = {.in = "intermediate.dense", .out = "output.dense", .sum_norm = "output.LayerNorm"}
#define BERT_ATTENTION                                                                                                 \
    .attention = {.q = "attention.self.query",                                                                         \
                  .k = "attention.self.key",                                                                           \
                  .v = "attention.self.value",                                                                         \
                  .out = "attention.output.dense",                                                                     \
                  .sum_norm = "attention.output.LayerNorm"}

/* Every matrix starts at initializer_range. */
matrix_initializer bert_init_std;

extern const struct config_key bert_keys[];
/* For the row of classifier_dropout, where null stands for the rate of the layers. */
MUST_CHECK bool read_classifier_dropout(const json_t *json, struct model_config *config, snug_error *error);
