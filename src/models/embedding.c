/* The input of an encoder or a decoder: token embeddings, and the four ways of encoding positions. */
#include "models/stack.h"

#include "base/numbers.h"
#include "models/rotary.h"

#include <stdlib.h>

/* A row has all sines and then all cosines. */
float sinusoid(const void *layout, struct element at) {
    const struct layer_layout *form = layout;
    int64_t half = (at.columns + 1) / 2;
    double steps = form->has_papers_sinusoids ? (double)at.columns / 2 : fmax((double)half - 1, 1);
    double angle = (double)(at.row + form->position_offset) * exp(-(double)(at.column % half) * log(10000) / steps);
    return (float)(at.column < half ? sin(angle) : cos(angle));
}

float model_embedding_scale(const struct model_config *config) {
    return config->family->layout.scales_embedding || config->scales_embedding ? sqrtf((float)config->width)
           : config->embedding_scale > 0                                       ? (float)config->embedding_scale
                                                                               : 1;
}

/* T5's bucket for a distance. The first half of the buckets hold one distance each, and the rest grow by a constant
 * ratio. This computes in fp32, as transformers does, so that a distance on a boundary falls into the same bucket. */
static int bucket_of(int64_t distance, int buckets, int max_distance) {
    int exact = buckets / 2;
    if (distance < exact) {
        return (int)distance;
    }
    float share = logf((float)distance / (float)exact) / (float)log((double)max_distance / exact);
    return (int)min64(exact + (int64_t)(share * (float)(buckets - exact)), buckets - 1);
}

/* Row r of a table of buckets is for a query that comes r - rows / 2 positions after its key. */
static float decoder_bucket(const void *context, struct element at) {
    const struct model_config *config = context;
    return (float)bucket_of(max64(at.row - at.rows / 2, 0), config->distance_buckets, config->max_distance);
}

/* An encoder attends in both directions, so each direction gets half of the buckets. */
static float encoder_bucket(const void *context, struct element at) {
    const struct model_config *config = context;
    int half = config->distance_buckets / 2;
    int64_t after = at.row - at.rows / 2;
    return (float)((after < 0 ? half : 0) + bucket_of(llabs(after), half, config->max_distance));
}

static struct view trained_table(const struct stack *stack, const char *name, int rows, int columns) {
    float init_std = stack->config->family->layout.init_std(stack->config, MATRIX_POSITIONS, rows, columns);
    return build_matrix(stack->builder, name, rows, columns, init_std);
}

/* Returns [distances, heads]. */
static struct view relative_bias(const struct stack *stack, const char *name) {
    struct builder *b = stack->builder;
    const struct model_config *config = stack->config;
    const bool looks_both_ways = stack->is_encoder || config->family->is_bidirectional;
    struct view by_bucket = trained_table(stack, name, config->distance_buckets, config->heads);
    struct view buckets = build_derived(b, name, TYPE_I32, 2 * b->settings.longest - 1, 1,
                                        (struct formula){looks_both_ways ? encoder_bucket : decoder_bucket, config});
    return build_embed(b, by_bucket, buckets, 1, NO_VIEW);
}

/* Returns the cosines and sines of each token's position, [tokens, rotated size], or NO_VIEW if no layer needs them. */
static struct view rope_table(const struct stack *stack, const char *name, const struct rotary *rotary,
                              struct text_input text) {
    struct builder *b = stack->builder;
    bool is_used = false;
    for (int layer = 0; layer < stack->config->layers; layer++) {
        is_used |= model_layer(stack->config, layer).rotary == rotary;
    }
    if (!is_used) {
        return NO_VIEW;
    }
    bool has_two_parts = rotary->scaling == ROTARY_LONG && b->settings.longest > rotary->original_positions;
    int short_length = has_two_parts ? (int)rotary->original_positions : 0;
    struct view angles = build_derived(b, name, TYPE_F32, short_length + b->settings.longest,
                                       model_rotated_size(stack->config), (struct formula){rope_table_entry, rotary});
    return build_embed(b, angles, has_two_parts ? build_rope_rows(b, short_length) : text.positions, 1, NO_VIEW);
}

struct view build_embedding(struct stack *stack, const struct token_table *table, struct text_input text) {
    struct builder *b = stack->builder;
    const struct model_config *config = stack->config;
    const struct layer_layout *layout = &config->family->layout;
    const char *name = stack_names(stack)->positions;
    struct view added = NO_VIEW; /* [positions, width] */
    const struct formula waves = {sinusoid, layout};
    const int offset = layout->positions == POSITIONS_LEARNED ? layout->position_offset : 0;
    if (layout->positions == POSITIONS_LEARNED) {
        added = trained_table(stack, name, b->settings.positions + offset, config->width);
    } else if (layout->positions == POSITIONS_SINUSOIDAL) {
        added = layout->stores_sinusoids ? build_constant(b, name, b->settings.positions, config->width, waves)
                                         : build_derived(b, name, TYPE_F32, b->settings.longest, config->width, waves);
    } else if (layout->positions == POSITIONS_ROTARY) {
        stack->rope_table = rope_table(stack, name, &config->rotary, text);
        stack->window_rope_table =
            rope_table(stack, format_label("%s.window", name).text, &config->window_rotary, text);
    }
    const char *bias_name = layout->positions == POSITIONS_RELATIVE ? name : stack_names(stack)->relative_bias;
    stack->relative_bias = bias_name ? relative_bias(stack, bias_name) : NO_VIEW;
    struct view x = build_embed_tokens(b, table, text.tokens, model_embedding_scale(config));
    if (stack_names(stack)->token_types) {
        struct view types = trained_table(stack, stack_names(stack)->token_types, config->token_types, config->width);
        x = build_embed(b, types, build_token_types(b), 1, x);
    }
    x = added.value ? build_add_positions(b, x, added, text.positions, offset) : x;
    x = build_stack_norm(stack, stack_names(stack)->embedding_norm, x, 0);
    return build_dropout_add(b, x, (float)config->embedding_dropout, NO_VIEW);
}
