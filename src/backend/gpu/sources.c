#include "backend/gpu/sources.h"

#include "base/numbers.h"

/* The build makes these of the files with the same names. */
extern const char dialect_source[], settings_source[], arguments_source[], reduce_source[], matrix_source[],
    blocks_source[], adafactor_source[], muon_source[], stages_source[], rows_source[], norm_source[], logits_source[],
    optimizer_source[], tiles_source[], product_source[], attention_source[], attention_rows_source[],
    attention_tiled_source[], tensor_source[], attention_tensor_source[];

static const char *const units[UNIT_COUNT][4] = {
    [UNIT_ROWS] = {stages_source, blocks_source, rows_source},
    [UNIT_NORM] = {norm_source},
    [UNIT_LOGITS] = {logits_source},
    [UNIT_OPTIMIZER] = {blocks_source, optimizer_source, adafactor_source, muon_source},
    [UNIT_PRODUCT] = {stages_source, blocks_source, tiles_source, product_source},
    [UNIT_ATTENTION_ROWS] = {stages_source, attention_source, attention_rows_source},
    [UNIT_ATTENTION_TILED] = {stages_source, attention_source, tiles_source, attention_tiled_source},
    [UNIT_ATTENTION_TENSOR] = {stages_source, attention_source, tensor_source, attention_tensor_source},
};

#define NAMED(constant)                                                                                                \
    { #constant, constant }

static const struct {
    const char *name;
    int value;
} constants[] = {
    NAMED(PLACE_EXAMPLE),   NAMED(PLACE_POSITION), NAMED(SPAN_FIRST_QUERY), NAMED(SPAN_QUERIES),
    NAMED(SPAN_FIRST_KEY),  NAMED(SPAN_KEYS),      NAMED(ACTIVATION_NONE),  NAMED(ACTIVATION_RELU),
    NAMED(ACTIVATION_SILU), NAMED(BLOCK_NUMBERS),  NAMED(INT8_BLOCK_BYTES), NAMED(NF4_BLOCK_BYTES),
};

void module_append_source(struct buffer *source, struct module_key key) {
    buffer_print(source, "#define USES_HALVES %d\n#define USES_BF16 %d\n", type_is_half(key.half),
                 key.half == TYPE_BF16);
    if (key.unit == UNIT_ATTENTION_TENSOR) {
        buffer_print(source, "#define HEAD %d\n#define IS_BIASED %d\n#define DROPS %d\n", key.size, key.is_biased,
                     key.drops);
    } else {
        buffer_print(source, "#define BREADTH %d\n", key.size);
    }
    for (int i = 0; i < COUNT_OF(constants); i++) {
        buffer_print(source, "#define %s %d\n", constants[i].name, constants[i].value);
    }
    buffer_print(source, "%s%s%s%s%s", dialect_source, settings_source, arguments_source, reduce_source, matrix_source);
    for (int i = 0; i < COUNT_OF(units[key.unit]) && units[key.unit][i]; i++) {
        buffer_print(source, "%s", units[key.unit][i]);
    }
}
