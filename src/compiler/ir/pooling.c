/* The end of a model that gives one output for a whole sequence, such as a classifier or an embedding model. */
#include "compiler/ir/builder_parts.h"

struct view build_pooling(struct builder *builder, struct view x, enum pooling pooling) {
    if (pooling == POOL_LAST) {
        return build_embed(builder, x, port_view(builder, PORT_LAST), 1, NO_VIEW);
    }
    struct view spans = port_view(builder, PORT_SPANS);
    if (pooling == POOL_FIRST) {
        return build_embed(builder, x, view_columns(spans, SPAN_FIRST_QUERY, 1), 1, NO_VIEW);
    }
    return add_op(builder, &(struct op){OP_MEAN_POOL, {x, spans}}, POOL_OUT,
                  add_activation(builder, ROWS_SEQUENCES, x.columns));
}

void build_outputs(struct builder *builder, struct view x, enum output_loss loss) {
    if (builder->settings.kind != SEGMENT_TRAIN) {
        add_op(builder, &(struct op){OP_POINTWISE, {[FUSED_X] = x}}, FUSED_OUT,
               add_output(builder, PORT_RESULT, ROWS_SEQUENCES, x.columns));
        return;
    }
    struct view wanted =
        add_port(builder, PORT_WANTED, (struct value){ROLE_INPUT, TYPE_F32, ROWS_SEQUENCES, .columns = x.columns});
    add_op(builder, &(struct op){OP_OUTPUT_LOSS, {x, wanted}, .loss = loss}, OUTPUT_LOSS_LOSSES,
           add_output(builder, PORT_RESULT, ROWS_SEQUENCES, 1));
}
