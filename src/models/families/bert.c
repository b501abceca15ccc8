/* BERT (Devlin et al., 2019), which MiniLM and E5 also are: a post-norm encoder with learned positions, token types and
 * GELU. DistilBERT (Sanh et al., 2019) has no token types. */
#include "models/families/bert.h"

#define BERT(...) BERT_SIZES(30522, 512, __VA_ARGS__), .norm_epsilon = 1e-12, .pad_token = 1

/* BERT(layers, width, heads, ffn) */
static const struct named_shape shapes[] = {
    {"minilm-l6", CONFIG(BERT(6, 384, 12, 1536), .token_types = 2)},
    {"minilm-l12", CONFIG(BERT(12, 384, 12, 1536), .token_types = 2)},
    {"bert-base", CONFIG(BERT(12, 768, 12, 3072), .token_types = 2)},
    {"bert-large", CONFIG(BERT(24, 1024, 16, 4096), .token_types = 2)},
    {0},
};

static const struct model_config distilbert = {BERT(6, 768, 12, 3072),
                                               .head = {.has_own_dropout = true, .dropout = 0.2}};
static const struct named_shape distilbert_shapes[] = {{"distilbert-base", &distilbert}, {0}};

float bert_init_std(const struct model_config *config, enum matrix_role role, int rows, int columns) {
    (void)role;
    (void)rows;
    (void)columns;
    return (float)config->init_std;
}

bool read_classifier_dropout(const json_t *json, struct model_config *config, snug_error *error) {
    static const struct config_key key[] = {{"classifier_dropout", FRACTION_KEY(head.dropout)}, {0}};
    config->head.has_own_dropout |= !json_is_missing(json, key->name);
    return config_keys_read(key, json, config, error);
}

static bool check_positions(const json_t *json, struct model_config *config, snug_error *error) {
    (void)config;
    return strcmp(json_text_or(json, "position_embedding_type", "absolute"), "absolute") == 0 ||
           FAIL(error, SNUG_INVALID, "position_embedding_type is supported only when it is absolute.");
}

const struct config_key bert_keys[] = {
    {"vocab_size", INTEGER_KEY(vocabulary, MAX_VOCABULARY)},
    {"max_position_embeddings", INTEGER_KEY(positions, MAX_CONTEXT)},
    {"num_hidden_layers", INTEGER_KEY(layers, MAX_LAYERS)},
    {"hidden_size", INTEGER_KEY(width, MAX_WIDTH)},
    {"num_attention_heads", INTEGER_KEY(heads, MAX_WIDTH)},
    {"intermediate_size", INTEGER_KEY(ffn, MAX_FFN)},
    {"type_vocab_size", INTEGER_KEY(token_types, MAX_WIDTH)},
    {"hidden_act", KEY_ACTIVATION},
    {"hidden_dropout_prob", FRACTION_KEY(embedding_dropout)},
    {"hidden_dropout_prob", FRACTION_KEY(residual_dropout)},
    {"attention_probs_dropout_prob", FRACTION_KEY(attention_dropout)},
    {"classifier_dropout", .read = read_classifier_dropout},
    {"layer_norm_eps", FRACTION_KEY(norm_epsilon)},
    {"initializer_range", FRACTION_KEY(init_std)},
    {"position_embedding_type", .read = check_positions},
    {"tie_word_embeddings", KEY_ONLY_TRUE},
    {"is_decoder", KEY_ONLY_FALSE},
    {"add_cross_attention", KEY_ONLY_FALSE},
    {0},
};

static const struct tensor_names names = {
    BERT_TABLES("bert"),
    .head = "cls.predictions.decoder.weight",
    .head_bias = "cls.predictions.bias",
    .decoder = {BERT_STACK("bert"), BERT_LAYERS("bert"), BERT_ATTENTION,
                .token_types = "bert.embeddings.token_type_embeddings"},
    .token_transform = {"cls.predictions.transform.dense", .norm = "cls.predictions.transform.LayerNorm"},
    .label_transform = {"bert.pooler.dense", ACTIVATION_TANH},
    .classifier = "classifier",
};

const struct family bert_family = {
    ENCODER_FAMILY,
    .model_type = "bert",
    .architecture = "BertForMaskedLM",
    .shapes = shapes,
    .class_defaults = CONFIG(BERT(12, 768, 12, 3072), .token_types = 2),
    .keys = bert_keys,
    .layout = {BERT_LAYOUT},
    .names = &names,
    .classifies_in_int8 = true,
};

/* sinusoidal_pos_embds only says how a new table of positions starts, so it is kept and has no effect. */
static const struct config_key distilbert_keys[] = {
    {"vocab_size", INTEGER_KEY(vocabulary, MAX_VOCABULARY)},
    {"max_position_embeddings", INTEGER_KEY(positions, MAX_CONTEXT)},
    {"n_layers", INTEGER_KEY(layers, MAX_LAYERS), .alias = "num_hidden_layers"},
    {"dim", INTEGER_KEY(width, MAX_WIDTH), .alias = "hidden_size"},
    {"n_heads", INTEGER_KEY(heads, MAX_WIDTH), .alias = "num_attention_heads"},
    {"hidden_dim", INTEGER_KEY(ffn, MAX_FFN)},
    {"activation", KEY_ACTIVATION},
    {"dropout", FRACTION_KEY(embedding_dropout)},
    {"dropout", FRACTION_KEY(residual_dropout)},
    {"attention_dropout", FRACTION_KEY(attention_dropout)},
    {"seq_classif_dropout", FRACTION_KEY(head.dropout)},
    {"initializer_range", FRACTION_KEY(init_std)},
    {"tie_word_embeddings", KEY_ONLY_TRUE},
    {0},
};

static const struct tensor_names distilbert_names = {
    BERT_TABLES("distilbert"),
    .head = "vocab_projector.weight",
    .head_bias = "vocab_projector.bias",
    .decoder = {BERT_STACK("distilbert"), .layers = "distilbert.transformer.layer",
                .attention = {.q = "attention.q_lin",
                              .k = "attention.k_lin",
                              .v = "attention.v_lin",
                              .out = "attention.out_lin",
                              .sum_norm = "sa_layer_norm"},
                .ffn = {.in = "ffn.lin1", .out = "ffn.lin2", .sum_norm = "output_layer_norm"}},
    .token_transform = {"vocab_transform", .norm = "vocab_layer_norm"},
    .label_transform = {"pre_classifier", ACTIVATION_RELU},
    .classifier = "classifier",
};

const struct family distilbert_family = {
    ENCODER_FAMILY,
    .model_type = "distilbert",
    .architecture = "DistilBertForMaskedLM",
    .shapes = distilbert_shapes,
    .class_defaults = &distilbert,
    .keys = distilbert_keys,
    .layout = {BERT_LAYOUT, .attention_output_dropout = DROPS_NOTHING},
    .names = &distilbert_names,
};
