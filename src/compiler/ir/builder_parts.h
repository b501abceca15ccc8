/* What the files that implement builder.h share: builder.c has the segments and the plain layers, parameters.c the
 * weights and linear layers, and token_tables.c the embeddings and the output layer. */
#pragma once

#include "compiler/ir/builder.h"

/* Appends `op` to the current section with `result` as its operand `output`, and returns `result`. */
struct view add_op(struct builder *builder, struct op *op, int output, struct view result);
/* Appends a pointwise op whose inputs are set, and returns its new output. */
struct view add_pointwise(struct builder *builder, struct op op);
/* Returns x weight + bias. `bias` may be NO_VIEW. */
struct view add_matmul(struct builder *builder, struct view x, struct view weight, struct view bias);
struct view add_activation(struct builder *builder, enum rows_kind rows, int columns);
struct view add_port(struct builder *builder, enum port port, struct value value);
struct view add_output(struct builder *builder, enum port port, enum rows_kind rows, int columns);
/* Returns an input port. The port is created on first use, so a segment has only the inputs that it reads. */
struct view port_view(struct builder *builder, enum port port);
/* Gives `op` the dropout of layer number `site`, if the segment is training's or its forward pass. */
void set_dropout(struct builder *builder, struct op *op, int places_operand, struct dropout dropout);
/* Like set_dropout, for the next dropout layer (site). Each layer gets a number that seeds its mask, even when its rate
 * is 0, so that changing one rate does not change the other layers' masks. */
void add_dropout(struct builder *builder, struct op *op, int places_operand, float rate);

static inline enum rows_kind rows_kind_of(const struct builder *builder, struct view view) {
    return builder->program->values[view.value].rows_kind;
}

/* Whether `view` has a row for each of the encoder's tokens. */
static inline bool is_of_source(const struct builder *builder, struct view view) {
    return rows_kind_of(builder, view) == ROWS_SOURCE_TOKENS;
}

static inline enum rows_kind scored_rows(const struct builder *builder) {
    return builder->settings.masks_loss ? ROWS_SCORED : ROWS_TOKENS;
}

/* Returns the weight with this whole name, and adds it to the program if it is new. The weight is frozen if the
 * settings say so, and an adapter's weight gets PEFT's prefix. */
struct view add_weight(struct builder *builder, const char *name, int rows, int columns, struct parameter parameter);
/* Like add_weight for "<scope><name><suffix>", but returns the adapter's trained copy if the module has one. */
struct view named_weight(struct builder *builder, const char *name, const char *suffix, int rows, int columns,
                         struct parameter parameter);
/* Returns the [1, columns] weight "<scope><name><suffix>", whose elements start as `fill`. */
struct view named_vector(struct builder *builder, const char *name, const char *suffix, int columns, float fill);
/* Whether an adapter has a trained copy of the module "<scope><name>". */
bool is_trained_whole(const struct builder *builder, const char *name);
/* Whether the module "<scope><name>" gets a LoRA adapter. `by_default` is the answer if there are no targets. */
bool is_adapted(const struct builder *builder, const char *name, bool by_default);
/* Returns the factor A [rank, columns] of a linear layer's adapter. */
struct view lora_factor_a(struct builder *builder, const char *name, int columns);
/* Returns scale dropout(x) A', [rows, rank], which is the first half of an adapter. */
struct view add_low_rank(struct builder *builder, struct view x, struct view a);
/* Returns low_rank B' + base, which is the second half. */
struct view add_adapted(struct builder *builder, struct view low_rank, struct view b, struct view base);
