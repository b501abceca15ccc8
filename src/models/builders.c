/* The two builders that all families share: a decoder or an encoder alone, and an encoder-decoder. Each declares the
 * embedding and the output layer, and leaves what lies between them to stack.c. */
#include "models/stack.h"

/* For Muon: an embedding that is not tied starts large, so that the layers' first outputs do not drown it. An output
 * layer that is not tied starts small, so that the first predictions are near uniform. */
static const float UNTIED_EMBEDDING_STD = 0.2F;
static const float UNTIED_HEAD_GAIN = 0.1F;

float decoder_init_std(const struct model_config *config, enum matrix_role role, int rows, int columns) {
    (void)rows;
    bool is_input = role == MATRIX_EMBEDDING || role == MATRIX_POSITIONS;
    float std = (float)config->init_std;
    if (config->inits_for_muon) {
        /* The variance of PyTorch's linear layers is a third of 1 / fan-in. */
        std = is_input && !config->tied ? UNTIED_EMBEDDING_STD
                                        : (role == MATRIX_HEAD ? UNTIED_HEAD_GAIN : 1) / sqrtf(3 * (float)columns);
    }
    /* Each layer adds to the residual stream twice. The division keeps the stream's variance the same at any depth. */
    return std / (role == MATRIX_RESIDUAL ? sqrtf(2 * (float)config->layers) : 1);
}

static struct token_table table(struct builder *b, const struct model_config *config, struct table_spec spec) {
    enum matrix_role role = spec.use == TABLE_OUTPUT ? MATRIX_HEAD : MATRIX_EMBEDDING;
    /* No other model is given its padding token. */
    bool starts_with_padding = config->family->has_encoder && config->start_token + 1 == config->pad_token;
    spec.padding = (config->family->freezes_padding && starts_with_padding) || config->family->is_bidirectional
                       ? config->pad_token
                       : 0;
    spec.width = config->width;
    spec.init_std = config->family->layout.init_std(config, role, spec.rows, spec.width);
    return build_token_table(b, spec);
}

static struct token_table head_table(struct builder *b, const struct model_config *config,
                                     const struct token_table *embedding) {
    return table(b, config,
                 (struct table_spec){TABLE_OUTPUT, config->family->names->head, config->vocabulary,
                                     .tied = config->tied ? embedding : NULL});
}

void build_single_stack(struct builder *b, const struct model_config *config) {
    const struct family *family = config->family;
    bool is_last = family->layout.declares_head_last;
    struct token_table embedding =
        table(b, config, (struct table_spec){TABLE_INPUT, family->names->embedding, config->vocabulary});
    const struct stack stack = {.builder = b, .config = config};
    if (config->head.output != OUTPUT_TOKENS) {
        build_pooled(stack, &embedding);
        return;
    }
    struct token_table head = is_last ? (struct token_table){0} : head_table(b, config, &embedding);
    struct view x = build_transform(&stack, PART_TOKEN_TRANSFORM, build_stack(stack, &embedding, b->target));
    head = is_last ? head_table(b, config, &embedding) : head;
    b->adds_new_weights = config->head.is_new[PART_TOKEN_TRANSFORM];
    const char *bias = config->lacks_head_bias ? NULL : family->names->head_bias;
    /* An output layer that divides its logits has no bias, so scaling its input scales the logits. */
    build_head(b, config->logit_divisor > 0 ? build_scaled(b, x, (float)(1 / config->logit_divisor)) : x, &head,
               bias ? build_vector(b, bias, config->vocabulary) : NO_VIEW);
}

void build_encoder_decoder(struct builder *b, const struct model_config *config) {
    const struct tensor_names *names = config->family->names;
    int rows = config->vocabulary;
    bool has_own_tables = names->source_embedding && (!config->tied || config->source_vocabulary);
    struct token_table target = table(
        b, config, (struct table_spec){TABLE_INPUT, has_own_tables ? names->target_embedding : names->embedding, rows});
    struct token_table source = target;
    struct token_table head = head_table(b, config, &target);
    struct view bias = names->head_bias && !config->lacks_head_bias ? build_row(b, names->head_bias, rows) : NO_VIEW;
    if (has_own_tables) {
        source = table(b, config,
                       (struct table_spec){TABLE_SOURCE, names->source_embedding,
                                           config->source_vocabulary ? config->source_vocabulary : rows});
        builder_describe(b, source.weight, ENTRIES_OF_SOURCE, NULL, NULL);
        builder_describe(b, head.weight, ENTRIES_OF_TARGET, NULL, NULL);
        builder_describe(b, bias, ENTRIES_OF_TARGET, NULL, NULL);
        /* transformers ties all three tables or none, and expects the shared table in the file even if it ties none. */
        builder_describe(b, target.weight, ENTRIES_OF_TARGET, names->embedding, config->tied ? names->head : NULL);
    } else if (config->family->layout.tying_implies_scaling && config->tied && !config->scales_output) {
        /* transformers 4 would scale this model's output, so it is saved as untied, with a copy of the embedding. */
        builder_describe(b, target.weight, ENTRIES_OTHER, names->head, NULL);
    }
    struct view memory =
        build_stack((struct stack){.builder = b, .config = config, .is_encoder = true}, &source, build_source(b));
    struct view x = build_stack((struct stack){.builder = b, .config = config, .memory = memory}, &target, b->target);
    build_head(b, config->scales_output ? build_scaled(b, x, 1 / sqrtf((float)config->width)) : x, &head, bias);
}
