/* The layers of a stack: attention and feed-forward sublayers, as a family's layout describes them.
 *
 * The order of the builder's calls numbers the parameters and the dropout layers. Changing that order for an existing
 * family changes its files and its dropout masks, so that stored runs would no longer resume exactly. */
#include "models/stack.h"

#include "compiler/ir/attention.h"

struct view build_stack_norm(const struct stack *stack, const char *name, struct view x, int head_size) {
    const struct layer_layout *layout = &stack->config->family->layout;
    const struct norm settings = {(float)stack->config->norm_epsilon, .centres = !layout->uses_rms_norm,
                                  .lacks_bias = stack->config->lacks_norm_bias, .gain_offset = layout->has_offset_gains,
                                  .head_size = head_size};
    return name ? build_norm(stack->builder, name, x, settings) : x;
}

static struct view linear(const struct stack *stack, const char *name, enum matrix_role role, struct view x,
                          int columns, bool has_bias) {
    const struct layer_layout *layout = &stack->config->family->layout;
    return build_linear(stack->builder, name, x, columns, layout->init_std(stack->config, role, columns, x.columns),
                        (has_bias ? LINEAR_BIASED : LINEAR_PLAIN) | (layout->uses_conv1d ? LINEAR_BY_INPUT : 0));
}

/* Gives queries or keys their norm and RoPE, if the layer has those. */
static struct view norm_and_rotate(const struct stack *stack, const char *norm_name, struct view x) {
    const struct model_config *config = stack->config;
    int head_size = model_head_size(config);
    struct view table = stack->layer.rotary == &config->rotary ? stack->rope_table : stack->window_rope_table;
    x = build_stack_norm(stack, norm_name, x, config->family->layout.normalizes_all_heads ? 0 : head_size);
    return stack->layer.rotary ? build_rotation(stack->builder, x, table, head_size) : x;
}

/* With RoPE, equal biases on the queries and the keys give a score that is highest for the token itself and falls with
 * the distance. A new model that starts so attends to its neighbours at once, and learns to copy from its context far
 * sooner. */
static void start_attending_nearby(const struct stack *stack, const struct attention_names *names) {
    const float highest_score = 8;
    float bias = sqrtf(highest_score / sqrtf((float)model_head_size(stack->config)));
    builder_fill_bias(stack->builder, names->q, bias);
    builder_fill_bias(stack->builder, names->k, bias);
}

/* Adds `scale` times a sublayer's output to the residual stream x. A scale of 0 means no scaling. */
static struct view add_to_residual(const struct stack *stack, const char *post_norm, struct view out, float scale,
                                   double dropout, struct view x) {
    const struct model_config *config = stack->config;
    if (post_norm) {
        out = build_stack_norm(stack, post_norm, scale > 0 ? build_scaled(stack->builder, out, scale) : out, 0);
        scale = 0;
    }
    if (config->residual_scale > 0) {
        scale = (scale > 0 ? scale : 1) * (float)config->residual_scale;
    }
    return build_scaled_add(stack->builder, out, scale, (float)dropout, x);
}

static double attention_output_dropout(const struct model_config *config) {
    const enum output_dropout kind = config->family->layout.attention_output_dropout;
    return kind == DROPS_AS_RESIDUAL    ? config->residual_dropout
           : kind == DROPS_AS_ATTENTION ? config->attention_dropout
                                        : 0;
}

/* x and the result: [tokens, width]
 *
 * If one token stands for each sequence, the last layer needs only that token's row from here on. */
static struct view attention(const struct stack *stack, struct view x, int layer, bool is_cross) {
    const struct model_config *config = stack->config;
    const struct layer_layout *layout = &config->family->layout;
    const struct attention_names *names =
        is_cross ? &stack_names(stack)->cross_attention : &stack_names(stack)->attention;
    int q_size = config->heads * model_head_size(config);
    int kv_size = model_kv_heads(config) * model_head_size(config);
    bool has_bias = layout->qkv_bias || config->attention_bias;
    struct attention inputs = {.heads = config->heads,
                               .dropout_rate = (float)config->attention_dropout,
                               .scale = layout->has_unscaled_scores ? 1 : (float)config->attention_scale,
                               .window = stack->layer.window,
                               .is_bidirectional = config->family->is_bidirectional,
                               .bias = is_cross ? NO_VIEW : stack->relative_bias};

    builder_enter(stack->builder, is_cross ? SECTION_SUBLAYER : SECTION_BLOCK);
    struct view normed = build_stack_norm(stack, layer == 0 && layout->skips_first_norm ? NULL : names->norm, x, 0);
    if (names->qkv) {
        struct view qkv = linear(stack, names->qkv, MATRIX_INNER, normed, q_size + 2 * kv_size, has_bias);
        inputs.q = norm_and_rotate(stack, NULL, view_columns(qkv, 0, q_size));
        inputs.k = norm_and_rotate(stack, NULL, view_columns(qkv, q_size, kv_size));
        inputs.v = view_columns(qkv, q_size + kv_size, kv_size);
    } else {
        struct view attended = is_cross ? stack->memory : normed;
        inputs.q =
            norm_and_rotate(stack, names->q_norm, linear(stack, names->q, MATRIX_QUERY, normed, q_size, has_bias));
        inputs.k =
            norm_and_rotate(stack, names->k_norm, linear(stack, names->k, MATRIX_INNER, attended, kv_size, has_bias));
        inputs.v = linear(stack, names->v, MATRIX_INNER, attended, kv_size, has_bias);
        if (config->inits_for_muon && has_bias && stack->layer.rotary) {
            start_attending_nearby(stack, names);
        }
    }
    struct view mixed = build_attention(stack->builder, inputs); /* [tokens, q_size] */
    if (stack->is_pooled && stack->pooling != POOL_MEAN && layer + 1 == config->layers) {
        x = build_pooling(stack->builder, x, stack->pooling);
        mixed = build_pooling(stack->builder, mixed, stack->pooling);
    }
    mixed =
        linear(stack, names->out, MATRIX_RESIDUAL, mixed, config->width, layout->out_bias || config->attention_bias);
    return build_stack_norm(stack, names->sum_norm,
                            add_to_residual(stack, names->post_norm, mixed, 0, attention_output_dropout(config), x), 0);
}

/* x and the result: [tokens, width]
 *
 * A model that was pretrained in bf16 can overflow fp16 here: Flan-T5-small's output reaches 200,000. So in fp16 the
 * `up` projection is divided by fp16_headroom, and the output is multiplied by it once it is in fp32. */
static struct view feed_forward(const struct stack *stack, struct view x) {
    struct builder *b = stack->builder;
    const struct model_config *config = stack->config;
    const struct ffn_names *names = &stack_names(stack)->ffn;
    bool has_bias = config->family->layout.mlp_bias || config->mlp_bias;
    float headroom = config->is_gated && builder_is_in_fp16(b) ? config->fp16_headroom : 0;

    builder_enter(b, SECTION_SUBLAYER);
    struct view normed = build_stack_norm(stack, names->norm, x, 0);
    const char *first = names->gate_up ? names->gate_up : config->is_gated ? names->gate : names->in;
    struct view projected =
        linear(stack, first, MATRIX_INNER, normed, (names->gate_up ? 2 : 1) * config->ffn, has_bias);
    struct view hidden = view_columns(projected, 0, config->ffn); /* [tokens, ffn] */
    if (config->is_gated) {
        struct view up = names->gate_up ? view_columns(projected, config->ffn, config->ffn)
                                        : linear(stack, names->up, MATRIX_INNER, normed, config->ffn, has_bias);
        hidden = build_gated(b, hidden, config->activation, headroom > 0 ? build_scaled(b, up, 1 / headroom) : up);
    } else {
        hidden = build_activation(b, hidden, config->activation);
    }
    if (config->family->layout.has_ffn_dropout) {
        hidden = build_dropout_add(b, hidden, (float)config->ffn_dropout, NO_VIEW);
    }
    struct view out = linear(stack, names->out, MATRIX_RESIDUAL, hidden, config->width, has_bias);
    return build_stack_norm(stack, names->sum_norm,
                            add_to_residual(stack, names->post_norm, out, headroom, config->residual_dropout, x), 0);
}

struct view build_stack(struct stack stack, const struct token_table *table, struct text_input text) {
    struct builder *b = stack.builder;
    const struct model_config *config = stack.config;
    struct view x = build_embedding(&stack, table, text);
    for (int layer = 0; layer < (stack.is_encoder ? config->layers : model_decoder_layers(config)); layer++) {
        builder_scope(b, "%s.%d.", stack_names(&stack)->layers, layer);
        stack.layer = model_layer(config, layer);
        x = attention(&stack, x, layer, false);
        x = stack.memory.value ? attention(&stack, x, layer, true) : x;
        x = feed_forward(&stack, x);
    }
    builder_enter(b, SECTION_OUTSIDE);
    builder_scope(b, "%s", "");
    x = build_stack_norm(&stack, stack_names(&stack)->final_norm, x, 0);
    x = stack.is_pooled && stack.pooling == POOL_MEAN ? build_pooling(b, x, POOL_MEAN) : x;
    return config->family->layout.has_final_dropout ? build_dropout_add(b, x, (float)config->residual_dropout, NO_VIEW)
                                                    : x;
}
