/* Turns the layers of builder.h into ops, and finishes a segment (program.h) by adding its backward pass, fusion and
 * mixed precision. */
#include "compiler/ir/model_source.h"

#include "base/varargs.h"
#include "compiler/ir/backward.h"
#include "compiler/ir/builder_parts.h"
#include "compiler/passes/passes.h"

#include <string.h>

struct view add_op(struct builder *builder, struct op *op, int output, struct view result) {
    op->operands[output] = result;
    op->section = builder->section;
    op->block = builder->block;
    program_add_op(builder->program, op);
    return result;
}

struct view add_port(struct builder *builder, enum port port, struct value value) {
    struct view view = program_add_value(builder->program, value);
    builder->segment.ports[port] = view.value;
    return view;
}

struct view port_view(struct builder *builder, enum port port) {
    const struct {
        enum rows_kind rows;
        int columns;
    } shapes[PORT_RESULT] = {
        [PORT_TOKENS] = {ROWS_TOKENS, 1},
        [PORT_TARGETS] = {scored_rows(builder), 1},
        [PORT_SCORED] = {ROWS_SCORED, 1},
        [PORT_TARGET_WEIGHTS] = {scored_rows(builder), 1},
        [PORT_TYPES] = {ROWS_TOKENS, 1},
        [PORT_SEQUENCE_PLACES] = {ROWS_SEQUENCES, PLACE_COLUMNS},
        [PORT_PLACES] = {ROWS_TOKENS, PLACE_COLUMNS},
        [PORT_ROPE_ROWS] = {ROWS_TOKENS, 1},
        [PORT_SPANS] = {ROWS_SEQUENCES, SPAN_COLUMNS},
        [PORT_LAST] = {ROWS_SEQUENCES, 1},
        [PORT_SLOTS] = {ROWS_TOKENS, 1},
        [PORT_KEY_ROWS] = {ROWS_SEQUENCES, builder->settings.longest},
        [PORT_SOURCE_TOKENS] = {ROWS_SOURCE_TOKENS, 1},
        [PORT_SOURCE_PLACES] = {ROWS_SOURCE_TOKENS, PLACE_COLUMNS},
        [PORT_SOURCE_SPANS] = {ROWS_SOURCES, SPAN_COLUMNS},
        [PORT_SOURCE_SLOTS] = {ROWS_SOURCE_TOKENS, 1},
        [PORT_CROSS_SPANS] = {ROWS_SOURCES, SPAN_COLUMNS},
    };
    if (builder->segment.ports[port]) {
        return program_view(builder->program, builder->segment.ports[port]);
    }
    struct value input = {ROLE_INPUT, port == PORT_TARGET_WEIGHTS ? TYPE_F32 : TYPE_I32, shapes[port].rows,
                          .columns = shapes[port].columns};
    return add_port(builder, port, input);
}

struct view add_output(struct builder *builder, enum port port, enum rows_kind rows, int columns) {
    enum value_type type = port == PORT_RESULT ? TYPE_F32 : TYPE_I32;
    return add_port(builder, port, (struct value){ROLE_OUTPUT, type, rows, .columns = columns});
}

struct view add_activation(struct builder *builder, enum rows_kind rows, int columns) {
    return program_add_value(builder->program, (struct value){ROLE_ACTIVATION, TYPE_F32, rows, .columns = columns});
}

static struct text_input text_input(struct builder *builder, enum port tokens, enum port places) {
    struct view ids = port_view(builder, tokens);
    return (struct text_input){ids, view_columns(port_view(builder, places), PLACE_POSITION, 1)};
}

void builder_begin(struct builder *builder, struct program *program, struct build_settings settings) {
    static const struct tuning_settings untuned;
    settings.tuning = settings.tuning ? settings.tuning : &untuned;
    /* Decoding is bound by reading the weights, and casting them at each step would only add to the reading. */
    settings.precision =
        settings.kind == SEGMENT_DECODE && type_is_half(settings.precision) ? TYPE_F32 : settings.precision;
    *builder = (struct builder){program, settings, {.first_op = program->op_count, .repeats = settings.repeats}};
    memcpy(builder->segment.row_capacity, program->row_capacity, sizeof program->row_capacity);
    builder->target = text_input(builder, PORT_TOKENS, PORT_PLACES);
    builder_enter(builder, SECTION_OUTSIDE);
}

void builder_enter(struct builder *builder, enum section_kind kind) {
    builder->section++;
    builder->block = kind == SECTION_BLOCK ? builder->section : kind == SECTION_SUBLAYER ? builder->block : 0;
}

bool builder_is_in_fp16(const struct builder *builder) {
    return builder->settings.precision == TYPE_F16;
}

struct view build_rope_rows(struct builder *builder, int short_length) {
    builder->program->short_length = short_length;
    return port_view(builder, PORT_ROPE_ROWS);
}

struct view build_token_types(struct builder *builder) {
    return port_view(builder, PORT_TYPES);
}

struct text_input build_source(struct builder *builder) {
    return text_input(builder, PORT_SOURCE_TOKENS, PORT_SOURCE_PLACES);
}

/* Accumulates the tokens' losses on the device, so that the host reads one number for each update. */
static void sum_losses(struct builder *builder) {
    struct view losses = program_view(builder->program, builder->segment.ports[PORT_RESULT]);
    struct view total = add_port(builder, PORT_LOSS, (struct value){ROLE_OUTPUT, TYPE_F64, ROWS_FIXED, 1, 1});
    total.merge = MERGE_ADD_ON_REPEAT;
    builder->section = -1; /* the last section of the backward pass */
    add_op(builder, &(struct op){OP_TOTAL, {[SUM_X] = losses}}, SUM_OUT, total);
}

void builder_end(struct builder *builder) {
    if (builder->settings.kind == SEGMENT_TRAIN) {
        backward_derive(builder->program, builder->segment.first_op);
        sum_losses(builder);
    }
    fuse_epilogues(builder->program, builder->segment.first_op);
    if (type_is_half(builder->settings.precision)) {
        fuse_adapters(builder->program, builder->segment.first_op, false);
        fuse_epilogues(builder->program, builder->segment.first_op);
        fuse_bias_gradients(builder->program, builder->segment.first_op);
        save_gelu_inputs(builder->program, builder->segment.first_op);
        mix_precision(builder->program, builder->segment.first_op, builder->settings.precision);
    }
    if (builder->settings.precision == TYPE_INT8) {
        use_int8_products(builder->program, builder->segment.first_op);
    }
    builder->segment.end_op = builder->program->op_count;
    builder->program->segments[builder->settings.kind] = builder->segment;
}

void builder_scope(struct builder *builder, const char *format, ...) {
    FORMAT_VARARGS(builder->scope, sizeof builder->scope, format);
}

struct view build_norm(struct builder *builder, const char *name, struct view x, struct norm norm) {
    int size = norm.head_size ? norm.head_size : x.columns;
    struct op op = {
        OP_NORM, {[NORM_X] = x}, .epsilon = norm.epsilon, .gain_offset = norm.gain_offset, .centres = norm.centres};
    op.operands[NORM_GAIN] = named_vector(builder, name, ".weight", size, 1 - norm.gain_offset);
    op.operands[NORM_BIAS] = norm.centres && !norm.lacks_bias ? named_vector(builder, name, ".bias", size, 0) : NO_VIEW;
    struct view out = program_add_like(builder->program, x);
    op.operands[NORM_STATISTICS] = add_activation(builder, rows_kind_of(builder, x), 2 * (x.columns / size));
    return add_op(builder, &op, NORM_OUT, out);
}

struct view build_layer_norm(struct builder *builder, const char *name, struct view x, float epsilon) {
    return build_norm(builder, name, x, (struct norm){epsilon, .centres = true});
}

struct view build_rms_norm(struct builder *builder, const char *name, struct view x, float epsilon) {
    return build_norm(builder, name, x, (struct norm){epsilon});
}

/* The number of columns of a matrix, as an op sees it. */
static int columns_of(const struct builder *builder, struct view view) {
    return view.transposed ? (int)builder->program->values[view.value].rows : view.columns;
}

static struct view add_embed(struct builder *builder, struct op *op) {
    const struct value *rows = &builder->program->values[op->operands[EMBED_IDS].value];
    struct value out = {ROLE_ACTIVATION, TYPE_F32, rows->rows_kind, rows->rows,
                        columns_of(builder, op->operands[EMBED_TABLE])};
    return add_op(builder, op, EMBED_OUT, program_add_value(builder->program, out));
}

struct view build_embed(struct builder *builder, struct view table, struct view ids, float scale, struct view addend) {
    return add_embed(builder, &(struct op){OP_EMBED, {table, ids, addend}, .scale = scale});
}

struct view build_add_positions(struct builder *builder, struct view x, struct view table, struct view positions,
                                int offset) {
    return add_embed(builder, &(struct op){OP_EMBED, {table, positions, x}, .scale = 1, .first_row = -offset});
}

struct view add_matmul(struct builder *builder, struct view x, struct view weight, struct view bias) {
    struct op op = {OP_MATMUL, {[FUSED_X] = x, [MATMUL_B] = weight, [FUSED_BIAS] = bias}};
    struct view out = add_activation(builder, rows_kind_of(builder, x), columns_of(builder, weight));
    return add_op(builder, &op, FUSED_OUT, out);
}

struct view add_pointwise(struct builder *builder, struct op op) {
    return add_op(builder, &op, FUSED_OUT, program_add_like(builder->program, op.operands[FUSED_X]));
}

struct view build_scaled(struct builder *builder, struct view x, float scale) {
    return add_pointwise(builder, (struct op){OP_POINTWISE, {[FUSED_X] = x}, .scale = scale});
}

struct view build_gated(struct builder *builder, struct view gate, enum activation activation, struct view up) {
    return add_pointwise(builder, (struct op){OP_POINTWISE, {[FUSED_X] = gate, [FUSED_FACTOR] = up}, activation});
}

struct view build_rotation(struct builder *builder, struct view x, struct view rope_table, int head_size) {
    struct op op = {
        OP_ROTATE, {[ROTATE_X] = x, [ROTATE_TABLE] = rope_table}, .scale = 1, .heads = x.columns / head_size};
    return add_op(builder, &op, ROTATE_OUT, program_add_like(builder->program, x));
}

struct view build_activation(struct builder *builder, struct view x, enum activation activation) {
    return add_pointwise(builder, (struct op){OP_POINTWISE, {[FUSED_X] = x}, .activation = activation});
}

void set_dropout(struct builder *builder, struct op *op, int places_operand, struct dropout dropout) {
    static const enum port places[ROWS_KIND_COUNT] = {[ROWS_TOKENS] = PORT_PLACES,
                                                      [ROWS_SEQUENCES] = PORT_SEQUENCE_PLACES,
                                                      [ROWS_SOURCE_TOKENS] = PORT_SOURCE_PLACES};
    const enum segment_kind kind = builder->settings.kind;
    if ((kind == SEGMENT_TRAIN || kind == SEGMENT_FORWARD) && dropout.rate > 0) {
        op->dropout = dropout;
        op->operands[places_operand] = port_view(builder, places[rows_kind_of(builder, op->operands[0])]);
    }
}

void add_dropout(struct builder *builder, struct op *op, int places_operand, float rate) {
    set_dropout(builder, op, places_operand, (struct dropout){rate, builder->dropout_sites++});
}

struct view build_dropout_add(struct builder *builder, struct view x, float rate, struct view residual) {
    struct op op = {OP_POINTWISE, {[FUSED_X] = x, [FUSED_ADDEND] = residual}};
    add_dropout(builder, &op, FUSED_PLACES, rate);
    return op.dropout.rate == 0 && !residual.value ? x : add_pointwise(builder, op);
}

struct view build_scaled_add(struct builder *builder, struct view x, float scale, float rate, struct view residual) {
    struct op op = {OP_POINTWISE, {[FUSED_X] = x, [FUSED_ADDEND] = residual}, .scale = scale};
    add_dropout(builder, &op, FUSED_PLACES, rate);
    return add_pointwise(builder, op);
}

void model_build(struct program *program, const struct model_source *model, struct build_settings settings) {
    struct builder builder;
    settings.lora = model->lora;
    settings.tuning = model->tuning;
    settings.positions = model->positions;
    builder_begin(&builder, program, settings);
    model->build(&builder, model->definition);
    builder_end(&builder);
}
