/* Builds one encoder or decoder stack from a family's layout. The builders in builders.c put stacks together. */
#pragma once

#include "models/family.h"

struct stack {
    struct builder *builder;
    const struct model_config *config;
    bool is_encoder;
    struct view memory; /* the encoder's output, [source tokens, width], for cross-attention; may be absent */
    struct layer_description layer; /* the layer that is being built */
    bool is_pooled;                 /* the stack returns a row for each sequence, by `pooling` */
    enum pooling pooling;
    /* build_embedding sets those of these that some layer needs. */
    struct view rope_table;        /* [tokens, rotated size] */
    struct view window_rope_table; /* the same for config->window_rotary */
    struct view relative_bias;     /* [distances, heads] */
};

static inline const struct stack_names *stack_names(const struct stack *stack) {
    const struct tensor_names *names = stack->config->family->names;
    return stack->is_encoder ? &names->encoder : &names->decoder;
}

/* Looks the tokens up in `table`, [vocabulary, width], and encodes their positions. Returns [tokens, width]. */
struct view build_embedding(struct stack *stack, const struct token_table *table, struct text_input text);
/* Builds the embedding, the layers and the final norm. Returns the last hidden state, [tokens or sequences, width]. */
struct view build_stack(struct stack stack, const struct token_table *table, struct text_input text);
/* Returns x itself if `name` is NULL, as for a norm that the family lacks. `head_size` is 0 for a norm of whole rows.
 */
struct view build_stack_norm(const struct stack *stack, const char *name, struct view x, int head_size);

/* In heads.c. Returns x itself if the family has no such transform. */
struct view build_transform(const struct stack *stack, enum head_part part, struct view x);
/* Builds the stack, and ends the model with the labels' logits or with the embedding. */
void build_pooled(struct stack stack, const struct token_table *table);
