/* The layers between a stack and its outputs, as transformers' classes for masked language modelling and for sequence
 * classification have them. */
#include "models/stack.h"

#include <string.h>

struct label model_root(const struct tensor_names *names) {
    return format_label("%.*s", (int)strcspn(names->embedding, ".") + 1, names->embedding);
}

const char *classifier_name(const struct tensor_names *names) {
    return names->classifier ? names->classifier : "score";
}

static struct view head_dropout(const struct stack *stack, struct view x) {
    const struct model_config *config = stack->config;
    const double rate = config->head.has_own_dropout ? config->head.dropout : config->residual_dropout;
    return config->family->is_bidirectional ? build_dropout_add(stack->builder, x, (float)rate, NO_VIEW) : x;
}

struct view build_transform(const struct stack *stack, enum head_part part, struct view x) {
    struct builder *b = stack->builder;
    const struct model_config *config = stack->config;
    const struct tensor_names *names = config->family->names;
    const struct head_transform *transform =
        part == PART_TOKEN_TRANSFORM ? &names->token_transform : &names->label_transform;
    if (!transform->dense) {
        return x;
    }
    b->adds_new_weights = config->head.is_new[part];
    x = build_linear(b, transform->dense, transform->drops_input ? head_dropout(stack, x) : x, config->width,
                     (float)config->init_std, config->head.lacks_dense_bias ? LINEAR_PLAIN : LINEAR_BIASED);
    x = build_activation(b, x, transform->activation ? transform->activation : config->activation);
    x = build_stack_norm(stack, transform->norm, x, 0);
    b->adds_new_weights = false;
    return x;
}

/* Adam's steps do not depend on the size of a gradient. So scaling the layer's start and its rate trains it on numbers
 * of any size as on standardized ones, and the saved layer needs no further factor. */
static struct view build_classifier(const struct stack *stack, struct view x) {
    struct builder *b = stack->builder;
    const struct model_config *config = stack->config;
    const struct model_head *head = &config->head;
    const char *name = classifier_name(config->family->names);
    const bool has_bias = config->family->is_bidirectional;
    const double spread = head->label_spread > 0 ? hypot(head->label_spread, has_bias ? 0 : head->label_mean) : 1;
    /* A decoder's last hidden state is large, and has no bounded transform after it. */
    const double std = has_bias ? config->init_std : config->init_std / sqrt(config->width);
    x = head_dropout(stack, build_transform(stack, PART_LABEL_TRANSFORM, x));
    b->adds_new_weights = head->is_new[PART_CLASSIFIER];
    b->rate_factor = (float)((head->rate_factor > 0 ? head->rate_factor : 1) * spread);
    x = build_linear(b, name, x, head->labels, (float)(std * spread), has_bias ? LINEAR_BIASED : LINEAR_PLAIN);
    builder_fill_bias(b, name, (float)head->label_mean);
    return x;
}

void build_pooled(struct stack stack, const struct token_table *table) {
    const struct model_head *head = &stack.config->head;
    stack.is_pooled = true;
    stack.pooling = head->output == OUTPUT_EMBEDDING         ? head->pooling
                    : head->pools_labels_by_mean             ? POOL_MEAN
                    : stack.config->family->is_bidirectional ? POOL_FIRST
                                                             : POOL_LAST;
    struct view x = build_stack(stack, table, stack.builder->target);
    build_outputs(stack.builder, head->output == OUTPUT_LABELS ? build_classifier(&stack, x) : x, head_loss(head));
}
