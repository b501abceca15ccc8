/* The op cases, and the layers from which they are built; see cases.h. */
#include "runtime/check/cases.h"

#include "base/numbers.h"
#include "compiler/ir/attention.h"

#include <math.h>

static struct view project(struct builder *b, const char *name, struct view x, int columns) {
    return build_linear(b, name, x, columns, 1 / sqrtf((float)x.columns), LINEAR_BIASED | LINEAR_BY_INPUT);
}

static struct view attend(struct builder *b, struct view q, struct view k, struct view v, int heads, float rate) {
    return build_attention(b, (struct attention){q, k, v, heads, rate});
}

static struct view positions(struct builder *b, const struct op_case *test, struct view x) {
    return build_embed(b, build_matrix(b, "positions", b->settings.longest, test->width, 1), b->target.positions, 1, x);
}

static struct view norm(struct builder *b, const struct op_case *test, struct view x) {
    (void)test;
    return build_layer_norm(b, "norm", x, 1e-5F);
}

static struct view norm_without_bias(struct builder *b, const struct op_case *test, struct view x) {
    (void)test;
    return build_norm(b, "norm", x, (struct norm){1e-5F, .centres = true, .lacks_bias = true});
}

static struct view linear(struct builder *b, const struct op_case *test, struct view x) {
    return project(b, "linear", x, test->inner);
}

static struct view gelu(struct builder *b, const struct op_case *test, struct view x) {
    (void)test;
    return build_activation(b, x, ACTIVATION_GELU_TANH);
}

static struct view exact_gelu(struct builder *b, const struct op_case *test, struct view x) {
    return build_activation(b, project(b, "linear", x, test->inner), ACTIVATION_GELU);
}

static struct view dropout(struct builder *b, const struct op_case *test, struct view x) {
    return build_dropout_add(b, x, test->dropout, NO_VIEW);
}

static struct view residual_norm(struct builder *b, const struct op_case *test, struct view x) {
    return build_dropout_add(b, norm(b, test, x), test->dropout, x);
}

static struct view feed_forward(struct builder *b, const struct op_case *test, struct view x) {
    return build_dropout_add(b, project(b, "down", gelu(b, test, linear(b, test, x)), x.columns), test->dropout, x);
}

/* The matrix product has two readers, so the activation must not be fused into it. */
static struct view shared_product(struct builder *b, const struct op_case *test, struct view x) {
    struct view y = linear(b, test, x);
    return build_dropout_add(b, gelu(b, test, y), 0, y);
}

static struct view attention(struct builder *b, const struct op_case *test, struct view x) {
    int width = test->width;
    struct view qkv = project(b, "qkv", positions(b, test, x), 3 * width);
    return build_attention(b, (struct attention){view_columns(qkv, 0, width), view_columns(qkv, width, width),
                                                 view_columns(qkv, 2 * width, width), test->inner, test->dropout,
                                                 .window = test->window});
}

/* Two query heads of `inner` columns on one KV head, with a window and a scale of their own. */
static struct view windowed(struct builder *b, const struct op_case *test, struct view x) {
    struct attention parts = {.heads = 2, .dropout_rate = test->dropout, .scale = 0.11F, .window = test->window};
    x = positions(b, test, x);
    parts.q = project(b, "q", x, 2 * test->inner);
    parts.k = build_linear(b, "k", x, test->inner, 0.3F, LINEAR_PLAIN);
    parts.v = project(b, "v", x, test->inner);
    parts.is_bidirectional = test->is_bidirectional && b->settings.kind == SEGMENT_TRAIN;
    return build_attention(b, parts);
}

static float wave(const void *context, struct element at) {
    (void)context;
    return sinf((float)(at.row * at.columns + at.column));
}

static struct view scaled_and_constant(struct builder *b, const struct op_case *test, struct view x) {
    x = build_embed(b, build_matrix(b, "scaled", op_case_vocabulary(test), test->width, 1), b->target.tokens, 2.5F, x);
    x = build_add_positions(b, x, build_matrix(b, "shifted", b->settings.longest + 2, test->width, 1),
                            b->target.positions, 2);
    return build_embed(b, build_constant(b, "waves", b->settings.longest, test->width, (struct formula){wave}),
                       b->target.positions, 1, x);
}

static struct view relu_layer(struct builder *b, const struct op_case *test, struct view x) {
    struct view hidden = build_linear(b, "up", x, test->inner, 1 / sqrtf((float)x.columns), LINEAR_BIASED);
    hidden = build_dropout_add(b, build_activation(b, hidden, ACTIVATION_RELU), test->dropout, NO_VIEW);
    return build_linear(b, "down", hidden, x.columns, 1 / sqrtf((float)test->inner), LINEAR_PLAIN);
}

static struct view two_relu_layers(struct builder *b, const struct op_case *test, struct view x) {
    builder_scope(b, "first.");
    x = relu_layer(b, test, x);
    builder_scope(b, "%s", "");
    return relu_layer(b, test, x);
}

/* An encoder's self-attention, a decoder's, and two cross-attentions, so that the encoder's output has many readers. */
static struct view cross_attention(struct builder *b, const struct op_case *test, struct view x) {
    int width = test->width;
    struct view source = build_embed(b, build_matrix(b, "source", op_case_vocabulary(test), width, 1),
                                     build_source(b).tokens, 1, NO_VIEW);
    struct view memory =
        attend(b, project(b, "q", source, width), project(b, "k", source, width), source, test->inner, test->dropout);
    memory = build_dropout_add(b, memory, test->dropout, source);
    x = attention(b, test, x);
    x = attend(b, x, project(b, "key", memory, width), memory, test->inner, test->dropout);
    return attend(b, x, memory, project(b, "value", memory, width), test->inner, 0);
}

/* A gated feed-forward layer (SwiGLU) behind an RMSNorm. */
static struct view gated_layer(struct builder *b, const struct op_case *test, struct view x) {
    struct view normalised = build_rms_norm(b, "norm", x, 1e-6F);
    struct view gate = project(b, "gate", normalised, test->inner);
    struct view hidden = build_gated(b, gate, ACTIVATION_SILU, linear(b, test, normalised));
    hidden = build_scaled(b, build_dropout_add(b, hidden, test->dropout, NO_VIEW), 0.7F);
    return build_dropout_add(b, project(b, "down", hidden, x.columns), 0, x);
}

static struct view two_gated_layers(struct builder *b, const struct op_case *test, struct view x) {
    builder_scope(b, "first.");
    x = gated_layer(b, test, x);
    builder_scope(b, "%s", "");
    return gated_layer(b, test, x);
}

/* RoPE and grouped-query attention, with two KV heads. */
static struct view rotary(struct builder *b, const struct op_case *test, struct view x) {
    int size = test->width / test->inner;
    struct view rope_table =
        build_derived(b, "rope_table", TYPE_F32, b->settings.longest, size, (struct formula){wave});
    rope_table = build_embed(b, rope_table, b->target.positions, 1, NO_VIEW);
    struct view q = build_rotation(b, project(b, "q", x, test->width), rope_table, size);
    struct view k = build_rotation(b, project(b, "k", x, 2 * size), rope_table, size);
    return attend(b, q, k, project(b, "v", x, 2 * size), test->inner, test->dropout);
}

/* Joined projections for the gate and the values, a norm of each head with a gain of 1 + w, RoPE on two thirds of each
 * head, and a norm before the residual. `inner` is the head size. */
static struct view normed_heads(struct builder *b, const struct op_case *test, struct view x) {
    int size = test->inner;
    const struct norm by_head = {1e-6F, .gain_offset = 1, .head_size = size};
    struct view rope_table =
        build_derived(b, "rope_table", TYPE_F32, b->settings.longest, size / 3 * 2, (struct formula){wave});
    rope_table = build_embed(b, rope_table, b->target.positions, 1, NO_VIEW);
    struct view joined = project(b, "joined", x, 6 * size);
    struct view up = build_rotation(b, view_columns(joined, 3 * size, 3 * size), rope_table, size);
    struct view y = build_gated(b, view_columns(joined, 0, 3 * size), ACTIVATION_GELU_TANH, up);
    y = build_rotation(b, build_norm(b, "heads", project(b, "q", y, 3 * size), by_head), rope_table, size);
    y = build_norm(b, "after", project(b, "out", y, x.columns), (struct norm){1e-6F, .gain_offset = 1});
    return build_scaled_add(b, y, 0.3F, 0, x);
}

enum { BUCKETS = 13 };

static float bucket(const void *context, struct element at) {
    (void)context;
    return (float)(at.row % BUCKETS);
}

static struct view bias_by_distance(struct builder *b, int heads) {
    struct view buckets =
        build_derived(b, "buckets", TYPE_I32, 2 * b->settings.longest - 1, 1, (struct formula){bucket});
    return build_embed(b, build_matrix(b, "bias", BUCKETS, heads, 1), buckets, 1, NO_VIEW);
}

/* The encoder and the decoder each have two self-attentions that share a relative position bias, as in T5. So each
 * bias's gradient has two writers. */
static struct view relative_bias(struct builder *b, const struct op_case *test, struct view x) {
    struct view table = build_matrix(b, "source", op_case_vocabulary(test), test->width, 1);
    struct view sides[] = {build_embed(b, table, build_source(b).tokens, 1, NO_VIEW), x};
    for (int side = 0; side < 2; side++) {
        builder_scope(b, "%d.", side);
        struct view bias = bias_by_distance(b, test->inner);
        for (int layer = 0; layer < 2; layer++) {
            struct view q = build_scaled(b, project(b, "q", sides[side], test->width), 0.3F);
            sides[side] = build_attention(b, (struct attention){q, sides[side], sides[side], test->inner, test->dropout,
                                                                layer == 0 ? 1.0F : 0.0F, bias});
        }
    }
    return attend(b, sides[1], sides[0], sides[0], test->inner, 0);
}

/* A whole encoder and decoder, in which each attention has its own projections. So in mixed precision attention has
 * only 16-bit operands, as in a real model. */
static struct view encoder_decoder(struct builder *b, const struct op_case *test, struct view x) {
    int width = test->width;
    struct view table = build_matrix(b, "source", op_case_vocabulary(test), width, 1);
    struct view sides[] = {build_embed(b, table, build_source(b).tokens, 1, NO_VIEW), x};
    struct view bias = bias_by_distance(b, test->inner);
    for (int layer = 0; layer < 3; layer++) {
        builder_scope(b, "%d.", layer);
        struct view *own = &sides[layer > 0];
        struct view normalised = norm(b, test, *own);
        struct view seen = layer == 2 ? sides[0] : normalised;
        struct attention parts = {
            .heads = test->inner, .dropout_rate = test->dropout, .bias = layer < 2 ? bias : NO_VIEW};
        parts.window = test->window;
        parts.q = project(b, "q", normalised, width);
        parts.k = project(b, "k", seen, width);
        parts.v = project(b, "v", seen, width);
        *own = build_dropout_add(b, project(b, "out", build_attention(b, parts), width), test->dropout, *own);
    }
    return feed_forward(b, test, sides[1]);
}

static const struct lora on_up = {.targets = {(char *[]){"linear"}, 1}};
static const struct lora on_gate = {.targets = {(char *[]){"gate"}, 1}};
/* Adapters on both token tables and on one linear layer. */
static const struct lora on_tables = {.targets = {(char *[]){"table", "linear", "head"}, 3}, .dropout = 0.25};

/* Eleven trained rows, out of order and in several ranges. */
#define SOME_ROWS                                                                                                      \
    {                                                                                                                  \
        .rows = { 11, 3, {{13, 9}, {0, 1}, {4, 1}} }                                                                   \
    }
static const struct tuning_settings tied_rows = {.ties_rows = true, .tables = {SOME_ROWS, SOME_ROWS}};
static const struct tuning_settings own_rows = {.frozen = {"table\0head"}, .tables = {SOME_ROWS, SOME_ROWS}};
static const struct tuning_settings frozen_head = {.frozen = {"table\0head"}};
static const struct tuning_settings only_head = {.frozen = {"table\0linear"}};

static const struct weight_types in_bf16 = {.usual = TYPE_BF16, .are_published = true};
static const struct weight_types in_fp16 = {.usual = TYPE_F16, .are_published = true};
static const struct weight_types int8_tables = {.quantised_tables = TYPE_INT8};
static const struct weight_types nf4_tables = {.usual = TYPE_NF4, .are_published = true};

/* Each row starts with the name, the layers, the width, the sequences' lengths and `inner`. The sizes straddle the
 * CPU's vectors (8, 16), GEMM tiles (4 or 6 rows; 8, 16 or 64 columns), packed rows (48), query blocks (64), key tiles
 * (96) and slices of k (256). */
const struct op_case op_cases[] = {
    // clang-format off
    {"one token", NULL, 1, {1}},
    {"a tied head", NULL, 24, {9, 1, 30}, .tied = true},
    {"a head in uneven chunks", NULL, 40, {50, 27}, .vocabulary = 1031, .chunk_rows = 32},
    {"a head with label smoothing", NULL, 17, {21}, .vocabulary = 2500, .chunk_rows = 8, .smoothing = 0.1F},
    {"a head of several strides", NULL, 4, {3}, .vocabulary = 8300},
    {"a head with large logits", NULL, 16, {12}, .gain = 40},
    {"an embedding with an addend", positions, 33, {5, 17, 2}},
    {"a narrow norm", norm, 5, {3}},
    {"a LayerNorm without a bias", norm_without_bias, 12, {5}},
    {"a norm over several blocks", norm, 100, {70, 71}},
    {"a norm of several segments", residual_norm, 264, {25}},
    {"a norm of one row in each group", norm, 4104, {3}},
    {"a ragged norm of one row in each group", norm, 5127, {2}},
    {"a norm in a residual branch", residual_norm, 48, {40, 30}},
    {"a GEMM of one row", linear, 32, {1}, 80},
    {"a GEMM one tile high", linear, 400, {6}, 96},
    {"a GEMV with a long inner dimension", relu_layer, 6, {3}, 2100},
    {"a GEMM of one column", linear, 19, {11}, 1},
    {"a GEMM of whole tiles", linear, 64, {96}, 128},
    {"a GEMM with ragged edges", linear, 37, {50, 51}, 115},
    {"a GEMM over several slices of k", linear, 390, {29}, 403},
    {"a GEMM over many rows", linear, 20, {200, 215}, 27},
    {"a GEMM wider than a block", linear, 130, {14}, 1100},
    {"an activation alone", gelu, 45, {20}, .gain = 3},
    {"an activation far from zero", gelu, 16, {9}, .gain = 30},
    {"GELU without the tanh approximation", exact_gelu, 8, {13}, 21, .gain = 2, .is_brief = true},
    {"dropout alone", dropout, 70, {13, 22}, .dropout = 0.3F},
    {"dropout with a residual", residual_norm, 35, {13, 22}, .dropout = 0.5F},
    {"a fused feed-forward layer", feed_forward, 24, {31, 8}, 100},
    {"a fused feed-forward layer with dropout", feed_forward, 70, {25, 16}, 395, .dropout = 0.1F},
    {"bias gradients in splits", feed_forward, 8, {67}, 40, .is_brief = true},
    {"a GEMM whose result is read twice", shared_product, 12, {15}, 20},
    {"attention over one token", attention, 8, {1, 1}, 2},
    {"attention with odd heads", attention, 21, {17, 3, 33}, 3},
    {"attention with heads of 64", attention, 128, {64, 65}, 2},
    {"attention with a wide head", attention, 136, {20}, 1},
    {"attention over several tiles", attention, 24, {203}, 2},
    {"attention with sharp scores", attention, 32, {70}, 2, .gain = 3},
    {"attention with dropout", attention, 32, {130, 9}, 4, .dropout = 0.25F},
    {"a head with a bias, in chunks", NULL, 20, {30, 11}, .vocabulary = 131, .chunk_rows = 16, .head_bias = true},
    {"a scaled embedding and a constant one", scaled_and_constant, 21, {6, 19}},
    {"a ReLU layer with transposed weights", relu_layer, 24, {31, 8}, 70},
    {"the bias of an aligned, transposed weight", relu_layer, 16, {9}, 24, .is_brief = true},
    {"a rectified layer with dropout", relu_layer, 17, {20}, 33,
     .dropout = 0.2F, .optimizer = {OPTIMIZER_SGD, true}, .is_brief = true},
    {"sources of one token", cross_attention, 8, {3, 1}, 2, .sources = {1, 1}},
    {"sources shorter and longer than their targets", cross_attention, 21, {17, 3, 33}, 3,
     .sources = {5, 40, 32}, .head_bias = true},
    {"top-k over many tokens", cross_attention, 8, {4, 2}, 1, .vocabulary = 320, .sources = {2, 3}},
    {"sources over several tiles, with dropout", cross_attention, 16, {70, 9}, 2,
     .dropout = 0.2F, .sources = {130, 66}},
    {"a gated layer", gated_layer, 37, {50, 21}, 70},
    {"a gated layer with dropout", gated_layer, 16, {9}, 33,
     .dropout = 0.2F, .optimizer = {OPTIMIZER_ADAFACTOR}, .is_brief = true},
    {"rotary positions on small heads", rotary, 12, {7, 12}, 2},
    {"grouped queries over several tiles", rotary, 144, {110, 5}, 4, .dropout = 0.1F},
    {"a norm and a partial rotation of each head", normed_heads, 10, {7, 2}, 9, .is_brief = true},
    {"normalized heads over several blocks", normed_heads, 16, {50, 21}, 48},
    {"a relative position bias", relative_bias, 12, {9, 4}, 3, .sources = {3, 11}},
    {"a position bias over several tiles", relative_bias, 8, {100, 9}, 2, .dropout = 0.2F, .sources = {70, 101}},
    {"LoRA on a gated layer", gated_layer, 24, {20, 3}, 40, .rank = 3},
    {"LoRA on only the gate", gated_layer, 8, {5}, 16, .rank = 8, .lora = &on_gate},
    {"LoRA on only what is gated", gated_layer, 8, {5}, 16, .rank = 8, .lora = &on_up},
    {"aligned QLoRA on two gated layers", two_gated_layers, 16, {9}, 24, .rank = 8, .frozen = TYPE_NF4, .is_brief = true},
    {"LoRA on attention", rotary, 24, {17}, 4, .rank = 16},
    {"trained rows and adapters on tied tables", feed_forward, 10, {19, 8}, 12, .chunk_rows = 16, .tied = true,
     .rank = 3, .lora = &on_tables, .tuning = &tied_rows, .is_brief = true},
    {"adapters on large tables", NULL, 20, {70}, .vocabulary = 203, .rank = 17, .lora = &on_tables},
    {"trained rows of frozen tables, with a bias", cross_attention, 8, {21, 6}, 1,
     .vocabulary = 70, .chunk_rows = 8, .sources = {2, 3}, .head_bias = true, .tuning = &own_rows},
    {"a head in slices of the vocabulary", linear, 9, {11, 3}, 16, .vocabulary = 150, .smoothing = 0.1F,
     .head_bias = true, .tuning = &frozen_head, .slice_numbers = 1024, .is_brief = true},
    {"a head on frozen layers", linear, 9, {7}, 12, .tuning = &only_head},
    {"a small translator", encoder_decoder, 16, {9, 4}, 2,
     .dropout = 0.1F, .sources = {3, 11}, .head_bias = true, .is_brief = true},
    {"a translator with heads of 64", encoder_decoder, 64, {70, 5}, 1, .sources = {9, 66}},
    {"a translator with heads of 64 and dropout", encoder_decoder, 64, {66, 2}, 1, .dropout = 0.1F, .sources = {5, 1}},
    {"a small rotary layer", rotary, 64, {19}, 4, .vocabulary = 70, .optimizer = {OPTIMIZER_ADAMW8}, .is_brief = true},
    {"grouped heads of 64 over two tiles", rotary, 256, {66}, 4, .dropout = 0.1F},
    {"a head of 128", attention, 128, {67, 12}, 1},
    {"a head of 72 with dropout", attention, 72, {18}, 1, .dropout = 0.1F},
    {"a GEMM for the widest tiles", linear, 18, {131}, 262, .is_brief = true},
    {"a short window", windowed, 8, {12, 3}, 8, .window = 4, .is_brief = true},
    {"a window of one key", windowed, 8, {20}, 8, .window = 1},
    {"a window over tiles, with dropout", windowed, 8, {170, 9}, 8, .dropout = 0.2F, .window = 100},
    {"a window that wraps around its KV cache", windowed, 8, {290}, 8, .window = 21},
    {"a window with a position bias, in a beam", encoder_decoder, 16, {75, 4}, 2, .sources = {3, 5}, .window = 3},
    {"heads of 80 in a window", windowed, 8, {35}, 80, .window = 17},
    {"heads of 256 in a window", windowed, 8, {70, 2}, 256, .window = 9},
    {"heads of 136 with dropout", windowed, 8, {36}, 136, .dropout = 0.1F},
    {"a window on both sides, and the mean", windowed, 8, {12, 3}, 8, .window = 4, .is_bidirectional = true,
     .outputs = 5, .pooling = POOL_MEAN, .is_brief = true},
    {"a window on both sides over tiles", windowed, 8, {200, 70}, 32, .dropout = 0.2F, .window = 50, .is_bidirectional = true},
    {"an encoder's first token, and several labels", windowed, 8, {67, 1, 9}, 64, .is_bidirectional = true,
     .outputs = 300, .loss = LOSS_BINARY},
    {"the last token, and a number", linear, 8, {4, 7}, 9, .dropout = 0.1F, .outputs = 1, .pooling = POOL_LAST, .loss = LOSS_SQUARED},
    {"a wide mean, and a given gradient", linear, 8, {1, 40, 6}, 270, .outputs = 33, .pooling = POOL_MEAN, .loss = LOSS_LINEAR},
    {"weighted targets in chunks", linear, 9, {11, 20}, 16, .vocabulary = 150, .chunk_rows = 8, .weighs_targets = true},
    {"weighted targets in slices", linear, 9, {11, 3}, 16, .vocabulary = 150, .tuning = &frozen_head, .slice_numbers = 1024, .weighs_targets = true},
    {"decoding past a group of keys", attention, 8, {530}, 1},
    {"Adafactor on rows that no token reaches", linear, 37, {5}, 270,
     .vocabulary = 90, .optimizer = {OPTIMIZER_ADAFACTOR}},
    {"8-bit AdamW in ragged blocks", linear, 35, {6}, 131, .optimizer = {OPTIMIZER_ADAMW8}},
    {"SGD without momentum", linear, 9, {4}, 7, .optimizer = {OPTIMIZER_SGD}},
    {"Muon on batches of wide and tall matrices", two_relu_layers, 10, {12}, 23, .optimizer = {OPTIMIZER_MUON}, .is_brief = true},
    {"Muon over several panels", two_relu_layers, 135, {40}, 150, .optimizer = {OPTIMIZER_MUON}},
    {"Muon on LoRA adapters", linear, 12, {9}, 20, .rank = 1, .optimizer = {OPTIMIZER_MUON}},
    {"int8 weights under LoRA", gated_layer, 10, {7}, 70,
     .rank = 2, .frozen = TYPE_INT8, .types = &int8_tables, .is_brief = true},
    {"NF4 weights under LoRA", gated_layer, 10, {7}, 70, .rank = 2, .frozen = TYPE_NF4, .is_brief = true},
    {"transposed NF4 weights over several slices of k", relu_layer, 70, {9}, 275, .rank = 2, .frozen = TYPE_NF4},
    {"tied NF4 tables with trained rows and adapters", NULL, 70, {9}, .vocabulary = 75, .tied = true,
     .rank = 2, .types = &nf4_tables, .lora = &on_tables, .tuning = &tied_rows},
    {"bf16 weights under LoRA", gated_layer, 19, {7}, 70, .rank = 2, .types = &in_bf16, .is_brief = true},
    {"fp16 weights under LoRA", gated_layer, 19, {7}, 70, .rank = 2, .types = &in_fp16},
    {"transposed bf16 weights over several slices of k", relu_layer, 35, {5}, 261, .rank = 2, .types = &in_bf16},
    {"transposed fp16 weights and tied tables", relu_layer, 35, {9}, 67, .tied = true, .rank = 2, .types = &in_fp16},
    // clang-format on
};

const int op_case_count = COUNT_OF(op_cases);

/* The sizes straddle a rotated block (64), a GPU's tiles (64 and 128) and a slice of k (768). */
static const struct op_case int8_cases[] = {
    // clang-format off
    {"a GEMM of one row", linear, 96, {1}, 97},
    {"a fused feed-forward layer with dropout", feed_forward, 100, {25, 16}, 130, .dropout = 0.1F, .is_brief = true},
    {"a GEMM of wide tiles", linear, 130, {135}, 261},
    {"a GEMM over several slices of k", linear, 99, {9}, 830},
    {"a GEMM over many rows", linear, 96, {400, 385}, 96},
    {"a head with a bias, in chunks", NULL, 101, {30, 7}, .vocabulary = 211, .chunk_rows = 16, .head_bias = true, .is_brief = true},
    {"a tied head over several slices of k", NULL, 96, {21}, .vocabulary = 1601, .gain = 0.1F, .smoothing = 0.1F, .tied = true},
    {"a gated layer", gated_layer, 96, {19}, 104},
    {"weighted targets", NULL, 101, {9, 7}, .vocabulary = 211, .weighs_targets = true},
    {"int8 weights under LoRA", gated_layer, 100, {7}, 98,
     .vocabulary = 99, .rank = 2, .frozen = TYPE_INT8, .types = &int8_tables},
    {"NF4 weights under LoRA", gated_layer, 100, {7}, 98, .rank = 2, .frozen = TYPE_NF4, .is_brief = true},
    {"bf16 weights under LoRA", feed_forward, 99, {7}, 120, .vocabulary = 99, .rank = 2, .types = &in_bf16},
    {"tied NF4 tables with trained rows and adapters", NULL, 100, {9}, .vocabulary = 105, .gain = 0.1F, .tied = true,
     .rank = 2, .types = &nf4_tables, .lora = &on_tables, .tuning = &tied_rows},
    // clang-format on
};

struct case_list op_cases_in(enum value_type precision) {
    return precision == TYPE_INT8 ? (struct case_list){int8_cases, COUNT_OF(int8_cases)}
                                  : (struct case_list){op_cases, COUNT_OF(op_cases)};
}

struct op_case op_case_like_attention(const struct op *op) {
    bool is_biased = op->operands[ATTENTION_BIAS].value;
    return (struct op_case){"this model's attention",
                            is_biased ? encoder_decoder : attention,
                            op->operands[ATTENTION_Q].columns / op->heads,
                            {66, 2},
                            1,
                            op->dropout.rate > 0 ? 0.1F : 0,
                            .sources = {is_biased ? 5 : 0, is_biased ? 1 : 0},
                            .window = op->window ? 40 : 0};
}

struct op_case op_case_like_norm(const struct op *op) {
    return (struct op_case){"this model's norm", norm, op->operands[NORM_GAIN].columns, {3}};
}

int op_case_vocabulary(const struct op_case *test) {
    return test->vocabulary ? test->vocabulary : 23;
}

void op_case_build(const struct op_case *test, struct program *program, enum segment_kind kind, int longest,
                   enum value_type precision) {
    struct builder builder;
    int vocabulary = op_case_vocabulary(test);
    struct build_settings settings = {kind, 2, longest, test->chunk_rows ? test->chunk_rows : 512, test->smoothing};
    settings.choices = test->sources[0] ? 5 : 0;
    settings.cache_rows = test->sources[0] ? 2 * (int64_t)longest : 0;
    settings.lora = test->lora ? *test->lora : (struct lora){0};
    settings.lora.rank = test->rank;
    settings.lora.alpha = 1.5;
    settings.tuning = test->tuning;
    settings.precision = precision;
    settings.frozen = test->frozen;
    settings.types = test->types;
    settings.weighs_targets = test->weighs_targets;
    builder_begin(&builder, program, settings);
    struct token_table table =
        build_token_table(&builder, (struct table_spec){TABLE_INPUT, "table.weight", vocabulary, test->width,
                                                        test->gain ? test->gain : 1});
    struct view x = build_embed_tokens(&builder, &table, builder.target.tokens, 1);
    x = test->layers ? test->layers(&builder, test, x) : x;
    if (test->outputs > 0 && kind == SEGMENT_TRAIN) {
        x = build_activation(&builder,
                             project(&builder, "pooler", build_pooling(&builder, x, test->pooling), x.columns),
                             ACTIVATION_TANH);
        build_outputs(
            &builder,
            project(&builder, "classifier", build_dropout_add(&builder, x, test->dropout, NO_VIEW), test->outputs),
            test->loss);
    } else {
        struct token_table head =
            build_token_table(&builder, (struct table_spec){TABLE_OUTPUT, "head.weight", vocabulary, x.columns,
                                                            1 / sqrtf((float)x.columns), test->tied ? &table : NULL});
        build_head(&builder, x, &head, test->head_bias ? build_row(&builder, "bias", vocabulary) : NO_VIEW);
    }
    builder_end(&builder);
    slice_matrices(program, test->slice_numbers);
}
