/* Declares a model's weights as the tuning settings say, and builds linear layers with their LoRA adapters. */
#include "compiler/ir/builder_parts.h"

#include "base/format.h"
#include "compiler/ir/frozen.h"

#include <stdio.h>
#include <string.h>

bool is_trained_whole(const struct builder *builder, const char *name) {
    const struct name_patterns *whole = &builder->settings.tuning->whole;
    return builder->settings.lora.rank > 0 && whole->text[0] &&
           name_matches_any(format_label("%s%s", builder->scope, name).text, whole);
}

bool is_adapted(const struct builder *builder, const char *name, bool by_default) {
    const struct lora *lora = &builder->settings.lora;
    return lora->rank > 0 && !is_trained_whole(builder, name) &&
           (lora->targets.count > 0 ? module_is_listed(format_label("%s%s", builder->scope, name).text, &lora->targets)
                                    : by_default);
}

struct view add_weight(struct builder *builder, const char *name, int rows, int columns, struct parameter parameter) {
    parameter.is_frozen |= (parameter.origin == ORIGIN_MODEL && builder->settings.lora.rank > 0) ||
                           (!parameter.is_rows && name_matches_any(name, &builder->settings.tuning->frozen));
    parameter.is_new = builder->adds_new_weights;
    parameter.rate_factor = builder->rate_factor;
    snprintf(parameter.name, sizeof parameter.name, "%s%s", parameter.origin == ORIGIN_ADAPTER ? ADAPTER_PREFIX : "",
             name);
    return program_name_weight(builder->program, &parameter,
                               (struct value){ROLE_WEIGHT, TYPE_F32, ROWS_FIXED, rows, columns});
}

struct view named_weight(struct builder *builder, const char *name, const char *suffix, int rows, int columns,
                         struct parameter parameter) {
    struct label whole_name = format_label("%s%s%s", builder->scope, name, suffix);
    if (parameter.origin == ORIGIN_MODEL && is_trained_whole(builder, name)) {
        parameter.origin = ORIGIN_ADAPTER;
        snprintf(parameter.base_name, sizeof parameter.base_name, "%s",
                 builder->adds_new_weights ? "" : whole_name.text);
    }
    return add_weight(builder, whole_name.text, rows, columns, parameter);
}

static enum value_type frozen_type(const struct build_settings *settings, const struct parameter *parameter,
                                   enum value_type quantised) {
    const struct weight_types *types = settings->types;
    bool has_types = types && (types->are_published || settings->lora.rank > 0);
    enum value_type published = has_types ? weight_types_find(types, parameter) : TYPE_F32;
    if (parameter->origin == ORIGIN_ADAPTER) { /* a copy is saved with the adapter, so it must lose nothing */
        return type_is_quantised(published) ? TYPE_F32 : published;
    }
    return type_is_quantised(quantised) && !type_is_quantised(published) ? quantised : published;
}

struct view store_frozen(struct builder *builder, struct view weight, enum value_type quantised) {
    struct program *program = builder->program;
    const struct parameter *parameter = program_parameter_of(program, weight.value);
    bool trains = builder->settings.kind == SEGMENT_TRAIN || program->segments[SEGMENT_TRAIN].end_op > 0;
    if (parameter && (parameter->is_frozen || !trains)) {
        program->values[weight.value].type = frozen_type(&builder->settings, parameter, quantised);
    }
    return weight;
}

struct view named_vector(struct builder *builder, const char *name, const char *suffix, int columns, float fill) {
    return named_weight(builder, name, suffix, 1, columns, (struct parameter){.form = FORM_VECTOR, .mean = fill});
}

struct view build_matrix(struct builder *builder, const char *name, int rows, int columns, float init_std) {
    const struct parameter matrix = {.init_std = init_std};
    return store_frozen(builder, named_weight(builder, name, ".weight", rows, columns, matrix), TYPE_F32);
}

struct view build_constant(struct builder *builder, const char *name, int rows, int columns, struct formula formula) {
    const struct parameter constant = {.is_frozen = true, .formula = formula};
    return store_frozen(builder, named_weight(builder, name, ".weight", rows, columns, constant), TYPE_F32);
}

struct view build_derived(struct builder *builder, const char *name, enum value_type type, int rows, int columns,
                          struct formula formula) {
    struct view view =
        named_weight(builder, name, "", rows, columns,
                     (struct parameter){.is_frozen = true, .formula = formula, .origin = ORIGIN_FORMULA});
    builder->program->values[view.value].type = type;
    return view;
}

struct view build_row(struct builder *builder, const char *name, int columns) {
    return named_weight(builder, name, "", 1, columns, (struct parameter){.form = FORM_ROW});
}

struct view build_vector(struct builder *builder, const char *name, int columns) {
    return named_vector(builder, name, "", columns, 0);
}

void builder_describe(struct builder *builder, struct view weight, enum parameter_entries entries, const char *alias,
                      const char *second_alias) {
    struct parameter *parameter = program_parameter_of(builder->program, weight.value);
    if (parameter) {
        parameter->entries = entries;
        parameter->aliases[0] = alias;
        parameter->aliases[1] = second_alias;
    }
}

/* A is initialized with the variance that PEFT gives it. */
struct view lora_factor_a(struct builder *builder, const char *name, int columns) {
    struct parameter a = {.is_linear = true, .init_std = 1 / sqrtf(3 * (float)columns), .origin = ORIGIN_ADAPTER};
    return named_weight(builder, name, LORA_A_SUFFIX, builder->settings.lora.rank, columns, a);
}

/* The adapters' dropout layers have negative numbers, so that the model's own layers keep their masks. */
struct view add_low_rank(struct builder *builder, struct view x, struct view a) {
    const struct lora *lora = &builder->settings.lora;
    struct op op = {OP_POINTWISE, {[FUSED_X] = x}};
    set_dropout(builder, &op, FUSED_PLACES, (struct dropout){(float)lora->dropout, -++builder->adapter_sites});
    x = op.dropout.rate > 0 ? add_pointwise(builder, op) : x;
    return build_scaled(builder, add_matmul(builder, x, view_transposed(a), NO_VIEW), lora_scale(lora));
}

struct view add_adapted(struct builder *builder, struct view low_rank, struct view b, struct view base) {
    struct view change = add_matmul(builder, low_rank, view_transposed(b), NO_VIEW);
    return add_pointwise(builder, (struct op){OP_POINTWISE, {[FUSED_X] = change, [FUSED_ADDEND] = base}});
}

struct view build_linear(struct builder *builder, const char *name, struct view x, int columns, float init_std,
                         int form) {
    const struct parameter matrix = {.is_linear = true, .init_std = init_std};
    struct view weight = form & LINEAR_BY_INPUT
                             ? named_weight(builder, name, ".weight", x.columns, columns, matrix)
                             : view_transposed(named_weight(builder, name, ".weight", columns, x.columns, matrix));
    store_frozen(builder, weight, builder->settings.frozen);
    struct view bias = form & LINEAR_BIASED ? named_vector(builder, name, ".bias", columns, 0) : NO_VIEW;
    struct view y = add_matmul(builder, x, weight, bias);
    if (!is_adapted(builder, name, true)) {
        return y;
    }
    struct view a = lora_factor_a(builder, name, x.columns);
    struct view b = named_weight(builder, name, LORA_B_SUFFIX, columns, builder->settings.lora.rank,
                                 (struct parameter){.is_linear = true, .origin = ORIGIN_ADAPTER});
    return add_adapted(builder, add_low_rank(builder, x, a), b, y);
}

void builder_fill_bias(struct builder *builder, const char *name, float value) {
    const struct label bias = format_label("%s%s.bias", builder->scope, name);
    for (int i = 0; i < builder->program->parameter_count; i++) {
        struct parameter *parameter = &builder->program->parameters[i];
        parameter->mean = module_is_named(parameter->name, bias.text) ? value : parameter->mean;
    }
}
