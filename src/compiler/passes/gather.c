/* Lets an embedding read an offloaded table without fetching it. The rows of the batch's tokens are gathered into a
 * small table on the device, which the embedding then reads in order. */
#include "compiler/passes/passes.h"

static bool is_gathered(const struct program *program, const struct op *op) {
    const struct value *table = &program->values[op->operands[EMBED_TABLE].value];
    return op->kind == OP_EMBED && op->first_row == 0 && table->role == ROLE_WEIGHT && table->tier != TIER_DEVICE &&
           !op->operands[EMBED_TABLE].transposed && table->rows > program->values[op->operands[EMBED_IDS].value].rows;
}

/* Appends `op`, which the executor runs for `embed`, and returns its output: a row like those of `like` for each
 * token. */
static struct view add_for(struct program *program, const struct op *embed, struct op op, int output,
                           struct view like) {
    const struct value *ids = &program->values[embed->operands[EMBED_IDS].value];
    op.operands[output] = program_add_value(program, (struct value){ROLE_ACTIVATION, program->values[like.value].type,
                                                                    ids->rows_kind, ids->rows, like.columns});
    op.section = embed->section;
    op.subsection = embed->subsection;
    op.block = embed->block;
    program_add_op(program, &op);
    return op.operands[output];
}

static void add_gathered(struct program *program, struct op embed) {
    struct view *in = embed.operands;
    in[EMBED_TABLE] =
        add_for(program, &embed, (struct op){OP_GATHER, {in[EMBED_TABLE], in[EMBED_IDS]}}, GATHER_OUT, in[EMBED_TABLE]);
    if (in[EMBED_SLOTS].value) {
        in[EMBED_SLOTS] = add_for(program, &embed, (struct op){OP_GATHER, {in[EMBED_SLOTS], in[EMBED_IDS]}}, GATHER_OUT,
                                  in[EMBED_SLOTS]);
    }
    struct op numbering = {OP_NUMBER_ROWS, .vocabulary = (int)program->values[in[EMBED_IDS].value].rows};
    in[EMBED_IDS] = add_for(program, &embed, numbering, NUMBERS_OUT, in[EMBED_IDS]);
    program_add_op(program, &embed);
}

void gather_embeddings(struct program *program) {
    const struct op *ops = program_take_ops(program, 0);
    for (struct segment *segment = program->segments; ops && segment < program->segments + SEGMENT_COUNT; segment++) {
        int first_op = program->op_count;
        for (const struct op *op = ops + segment->first_op; op < ops + segment->end_op; op++) {
            if (is_gathered(program, op)) {
                add_gathered(program, *op);
            } else {
                program_add_op(program, op);
            }
        }
        if (segment->end_op > 0) {
            segment->first_op = first_op;
            segment->end_op = program->op_count;
        }
    }
}
