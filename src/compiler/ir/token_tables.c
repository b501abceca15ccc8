/* The two ends of a language model: the embedding and the output layer, with their trained rows and LoRA adapters. The
 * parts and their names are PEFT's, and so is what stays tied: an adapter or a trained copy belongs to one use of a
 * tied table, unless the tuning settings tie it too. */
#include "compiler/ir/builder_parts.h"

#include "base/format.h"
#include "compiler/ir/frozen.h"

#include <stdio.h>

static const struct table_tuning *tuning_of(const struct builder *builder, enum table_use use) {
    return &builder->settings.tuning->tables[tuned_as(use)];
}

/* Declares the table itself: the model's own weight, or a copy that an adapter holds, trained or frozen. */
static struct view declare_weight(struct builder *builder, const struct table_spec *spec, const char *module) {
    const struct table_tuning *tuning = tuning_of(builder, spec->use);
    const char *base_name = spec->tied ? spec->tied->name : spec->name;
    struct parameter parameter = {.init_std = spec->init_std};
    bool is_whole = is_trained_whole(builder, module);
    if (!is_whole && !tuning->is_in_adapter) {
        return add_weight(builder, base_name, spec->rows, spec->width, parameter);
    }
    const char *suffix = is_adapted(builder, module, false)              ? LORA_BASE_SUFFIX
                         : tuning->rows.count > 0 && !tuning->folds_rows ? ROWS_BASE_SUFFIX
                                                                         : ".weight";
    parameter.origin = ORIGIN_ADAPTER;
    parameter.is_frozen = !is_whole;
    snprintf(parameter.base_name, sizeof parameter.base_name, "%s", base_name);
    return named_weight(builder, module, suffix, spec->rows, spec->width, parameter);
}

/* Returns the weight of a table that may be tied to an earlier one. Freezing either use freezes the shared weight. */
static struct view table_weight(struct builder *builder, const struct table_spec *spec, const char *module) {
    const struct tuning_settings *tuning = builder->settings.tuning;
    bool has_copy = spec->tied && is_trained_whole(builder, module_of(spec->tied->name).text);
    if (!spec->tied || (has_copy ? !tuning->ties_copies : is_trained_whole(builder, module))) {
        return declare_weight(builder, spec, module);
    }
    struct parameter *shared = program_parameter_of(builder->program, spec->tied->weight.value);
    if (shared) {
        shared->is_frozen |= name_matches_any(spec->name, &tuning->frozen);
        shared->aliases[0] = has_copy ? spec->name : shared->aliases[0]; /* PEFT wants a tied copy under both names */
    }
    return spec->tied->weight;
}

static struct view trained_rows(struct builder *builder, const struct table_spec *spec, const char *module) {
    const struct table_tuning *tuning = tuning_of(builder, spec->use);
    if (spec->tied && builder->settings.tuning->ties_rows) {
        return spec->tied->rows;
    }
    struct parameter rows = {.is_rows = true, .origin = tuning->folds_rows ? ORIGIN_TABLE : ORIGIN_ADAPTER};
    return tuning->rows.count == 0 ? NO_VIEW
                                   : named_weight(builder, module, tuning->folds_rows ? ".trained_rows" : ROWS_SUFFIX,
                                                  tuning->rows.count, spec->width, rows);
}

/* An output layer in NF4 ruins the loss, so it gets int8. It is declared after an embedding that it is tied to, and so
 * decides for both. */
static enum value_type quantised_type(const struct build_settings *settings, enum table_use use) {
    enum value_type type =
        settings->types && type_is_quantised(settings->frozen) ? settings->types->quantised_tables : TYPE_F32;
    return type == TYPE_NF4 && use == TABLE_OUTPUT ? TYPE_INT8 : type;
}

struct token_table build_token_table(struct builder *builder, struct table_spec spec) {
    struct label module = module_of(spec.name);
    struct token_table table = {
        .name = spec.name, .row_ids = &tuning_of(builder, spec.use)->rows, .padding = spec.padding};
    struct parameter zeros = {.origin = ORIGIN_ADAPTER};
    int rank = builder->settings.lora.rank;
    table.weight =
        store_frozen(builder, table_weight(builder, &spec, module.text), quantised_type(&builder->settings, spec.use));
    table.rows = trained_rows(builder, &spec, module.text);
    if (is_adapted(builder, module.text, false) && spec.use == TABLE_OUTPUT) {
        table.lora_a = lora_factor_a(builder, module.text, spec.width);
        table.lora_b = named_weight(builder, module.text, LORA_B_SUFFIX, spec.rows, rank, zeros);
    } else if (is_adapted(builder, module.text, false)) {
        table.lora_a = named_weight(builder, module.text, EMBEDDING_A_SUFFIX, rank, spec.rows, zeros);
        table.lora_b = named_weight(builder, module.text, EMBEDDING_B_SUFFIX, spec.width, rank,
                                    (struct parameter){.init_std = 1, .origin = ORIGIN_ADAPTER});
    }
    builder->program->tables[spec.use] = table;
    return table;
}

static int vocabulary_of(const struct builder *builder, const struct token_table *table) {
    return (int)builder->program->values[table->weight.value].rows;
}

static float slot_of_token(const void *rows, struct element at) {
    return (float)token_rows_find(rows, (int)at.row);
}

static float token_of_slot(const void *rows, struct element at) {
    return (float)token_rows_at(rows, (int)at.row);
}

struct view build_embed_tokens(struct builder *builder, const struct token_table *table, struct view ids, float scale) {
    struct op op = {
        OP_EMBED, {[EMBED_TABLE] = table->weight, [EMBED_IDS] = ids}, .scale = scale, .padding = table->padding};
    if (table->rows.value) {
        op.operands[EMBED_ROWS] = table->rows;
        op.operands[EMBED_SLOTS] =
            build_derived(builder, format_label("%s.slots", table->name).text, TYPE_I32, vocabulary_of(builder, table),
                          1, (struct formula){slot_of_token, table->row_ids});
    }
    enum rows_kind rows = builder->program->values[ids.value].rows_kind;
    struct view x = add_op(builder, &op, EMBED_OUT, add_activation(builder, rows, table->weight.columns));
    if (!table->lora_a.value) {
        return x;
    }
    struct view low_rank = build_embed(builder, view_transposed(table->lora_a), ids,
                                       scale * lora_scale(&builder->settings.lora), NO_VIEW); /* [tokens, rank] */
    return add_adapted(builder, low_rank, table->lora_b, x);
}

/* What the logits are computed from, with a row for each token whose logits are wanted. */
struct head_inputs {
    struct view x;          /* [rows, width] */
    struct view low_rank;   /* [rows, rank]; absent without an adapter */
    struct view row_logits; /* [rows, trained rows]; this and the next are absent without trained rows */
    struct view row_ids;    /* [trained rows, 1] */
};

/* `wanted` lists the rows of x whose logits are needed, or is NO_VIEW for all. The adapter reads x before that
 * selection, because a dropout mask is keyed by the places of all tokens. */
static struct head_inputs head_inputs(struct builder *builder, struct view x, const struct token_table *table,
                                      struct view wanted) {
    struct head_inputs inputs = {.x = wanted.value ? build_embed(builder, x, wanted, 1, NO_VIEW) : x};
    if (table->lora_a.value) {
        struct view low_rank = add_low_rank(builder, x, table->lora_a);
        inputs.low_rank = wanted.value ? build_embed(builder, low_rank, wanted, 1, NO_VIEW) : low_rank;
    }
    if (table->rows.value) {
        inputs.row_logits = add_matmul(builder, inputs.x, view_transposed(table->rows), NO_VIEW);
        inputs.row_ids = build_derived(builder, format_label("%s.ids", table->name).text, TYPE_I32,
                                       table->row_ids->count, 1, (struct formula){token_of_slot, table->row_ids});
    }
    return inputs;
}

/* The head for decoding: the logits of each sequence's last token, or for beam search only the likeliest tokens. */
static void build_logits(struct builder *builder, struct view x, const struct token_table *table, struct view bias) {
    int vocabulary = vocabulary_of(builder, table);
    int choices = builder->settings.choices;
    struct head_inputs inputs = head_inputs(builder, x, table, port_view(builder, PORT_LAST));
    struct view logits = choices ? add_activation(builder, ROWS_SEQUENCES, vocabulary)
                                 : add_output(builder, PORT_RESULT, ROWS_SEQUENCES, vocabulary);
    struct view base = inputs.low_rank.value ? add_activation(builder, ROWS_SEQUENCES, vocabulary) : logits;
    struct op op = {OP_MATMUL,
                    {[FUSED_X] = inputs.x, [MATMUL_B] = view_transposed(table->weight), [FUSED_BIAS] = bias}};
    add_op(builder, &op, FUSED_OUT, base);
    if (inputs.row_logits.value) {
        add_op(builder, &(struct op){OP_SET_COLUMNS, {inputs.row_logits, inputs.row_ids, bias}}, COLUMNS_OUT, base);
    }
    if (inputs.low_rank.value) {
        op = (struct op){
            OP_MATMUL,
            {[FUSED_X] = inputs.low_rank, [MATMUL_B] = view_transposed(table->lora_b), [FUSED_ADDEND] = base}};
        add_op(builder, &op, FUSED_OUT, logits);
    }
    if (choices) {
        struct op best = {OP_BEST_TOKENS, {[BEST_LOGITS] = logits}};
        best.operands[BEST_IDS] = add_output(builder, PORT_CHOICES, ROWS_SEQUENCES, choices);
        add_op(builder, &best, BEST_SCORES, add_output(builder, PORT_RESULT, ROWS_SEQUENCES, choices));
    }
}

void build_head(struct builder *builder, struct view x, const struct token_table *table, struct view bias) {
    const struct build_settings *settings = &builder->settings;
    builder->program->tables[TABLE_OUTPUT].bias = bias;
    if (settings->kind == SEGMENT_DECODE) {
        build_logits(builder, x, table, bias);
        return;
    }
    struct head_inputs inputs =
        head_inputs(builder, x, table, settings->masks_loss ? port_view(builder, PORT_SCORED) : NO_VIEW);
    struct op op = {OP_HEAD_LOSS,
                    {[HEAD_X] = inputs.x,
                     [HEAD_WEIGHT] = table->weight,
                     [HEAD_BIAS] = bias,
                     [HEAD_LOW_RANK] = inputs.low_rank,
                     [HEAD_LORA_B] = table->lora_b,
                     [HEAD_ROW_LOGITS] = inputs.row_logits,
                     [HEAD_ROW_IDS] = inputs.row_ids},
                    .chunk_rows = settings->loss_chunk_rows};
    op.smoothing = settings->kind == SEGMENT_TRAIN ? settings->label_smoothing : 0;
    op.operands[HEAD_TARGETS] = port_view(builder, PORT_TARGETS);
    if (settings->weighs_targets && settings->kind == SEGMENT_TRAIN) {
        op.operands[HEAD_TARGET_WEIGHTS] = port_view(builder, PORT_TARGET_WEIGHTS);
    }
    add_op(builder, &op, HEAD_LOSSES, add_output(builder, PORT_RESULT, scored_rows(builder), 1));
}
