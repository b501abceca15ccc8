/* The compiler's intermediate representation. A program is a list of values and a list of ops in execution order. It
 * has no branches and does not depend on a device.
 *
 * A value is a matrix with a constant number of columns. Its number of rows is either fixed or follows the batch.
 * Memory is planned for a batch at full capacity, and a smaller batch uses the first rows. A segment is a range of ops
 * that the host runs with one call, such as the optimizer step. A section is a range within a segment, such as one
 * sublayer's forward pass (see struct op). With several devices, each runs a partition, which is its own version of the
 * program (passes/partitioning.h). */
#pragma once

#include "base/error.h"
#include "base/numbers.h"
#include "compiler/ir/ops.h"
#include "compiler/ir/tuning.h"

/* What a value has one row for. Tokens and sequences are the decoder's, source tokens and sources are the encoder's,
 * and scored tokens are the ones that count in the loss. */
enum rows_kind {
    ROWS_FIXED,
    ROWS_TOKENS,
    ROWS_SEQUENCES,
    ROWS_SOURCE_TOKENS,
    ROWS_SOURCES,
    ROWS_SCORED,
    ROWS_KIND_COUNT
};

/* TYPE_INT8 and TYPE_NF4 are quantized. Each of their rows is a whole number of blocks, and a block is one float scale
 * followed by the codes of BLOCK_NUMBERS numbers. */
enum value_type { TYPE_F32, TYPE_I32, TYPE_F64, TYPE_BYTE, TYPE_BF16, TYPE_F16, TYPE_INT8, TYPE_NF4 };
enum { BLOCK_NUMBERS = 64, INT8_BLOCK_BYTES = 4 + BLOCK_NUMBERS, NF4_BLOCK_BYTES = 4 + BLOCK_NUMBERS / 2 };

/* Where a value is stored. Ops compute only on values in TIER_DEVICE, and the other tiers are for offloading. When the
 * device is the CPU, main memory is TIER_DEVICE and TIER_HOST is unused. */
enum tier { TIER_DEVICE, TIER_HOST, TIER_DISK, TIER_COUNT };
/* Direct disk I/O requires offsets, addresses and sizes that are multiples of this many bytes. */
enum { DISK_ALIGNMENT = 4096 };

enum value_role {
    ROLE_WEIGHT,    /* lives for the whole run */
    ROLE_OPTIMIZER, /* optimizer state, which lives for the whole run */
    ROLE_CACHE,     /* the KV cache: lasts from one run of its segment to the next, until another segment runs */
    ROLE_GRADIENT,  /* a weight's gradient; the gradient of an activation is ROLE_ACTIVATION */
    ROLE_INPUT,     /* written by the host before the segment runs */
    ROLE_OUTPUT,    /* read by the host after the segment has run */
    ROLE_ACTIVATION,
    ROLE_SCRATCH, /* private to one op */
    ROLE_COUNT
};

struct value {
    enum value_role role;
    enum value_type type;
    enum rows_kind rows_kind;
    int64_t rows;
    int64_t columns;
    int parameter;     /* for a weight, gradient or moment, or a copy of one: 1 + its parameter's index; else 0 */
    int micro_batches; /* if above 1, the value holds this many matrices, one for each micro-batch in progress */
    enum tier tier;
    bool is_copy;       /* a short-lived copy of a value that is offloaded to a farther tier */
    bool is_checkpoint; /* an activation that gradient checkpointing keeps, to recompute others from */
    bool is_held;       /* kept for SEGMENT_BACKWARD while a pipeline stage runs other micro-batches forward */
    bool is_absent;     /* only other partitions store this value */
    /* A slice has no memory of its own: it is the rows from `first_row` on of the value `whole`, which is 0 for any
     * other value. A slice whose rows follow the batch moves along the whole with the chunks of a loop (struct op). */
    int whole;
    int first_row;
};

/* A parameter's shape in files: [rows, columns], [columns] or [1, columns]. Only FORM_MATRIX gets weight decay. */
enum parameter_form { FORM_MATRIX, FORM_VECTOR, FORM_ROW };

/* Which vocabulary indexes a weight, if any. Formats that store the source and target vocabularies as one need to
 * know. */
enum parameter_entries { ENTRIES_OTHER, ENTRIES_OF_TARGET, ENTRIES_OF_SOURCE };

enum { MAX_ALIASES = 2 };

/* The position of an element, and the shape of its matrix. */
struct element {
    int64_t row;
    int64_t column;
    int64_t rows;
    int64_t columns;
};

/* Computes a weight element by element, such as a table of sinusoidal positions. */
struct formula {
    float (*at)(const void *context, struct element element);
    const void *context; /* passed to `at`; outlives the program */
};

/* Where a parameter's values come from: the model's files, a LoRA adapter's file, some rows of a token table, or a
 * formula and no file. */
enum parameter_origin { ORIGIN_MODEL, ORIGIN_ADAPTER, ORIGIN_TABLE, ORIGIN_FORMULA };

/* A named weight, like torch.nn.Parameter. It is initialized to mean + init_std * N(0, 1), or by its formula if it has
 * one. */
struct parameter {
    char name[128];
    char base_name[96]; /* for an adapter's copy of one of the model's weights: that weight's name; else empty */
    const char *aliases[MAX_ALIASES]; /* further names under which files store the same weight */
    enum parameter_form form;
    enum parameter_entries entries;
    bool is_linear; /* the matrix of a linear layer, as opposed to an embedding */
    bool is_rows;   /* the trained rows of a token table, which no pattern freezes */
    bool is_frozen;
    bool is_new;       /* the files of a pretrained model lack it, as they do a new classifier */
    float rate_factor; /* multiplies its learning rate; 0 means 1 */
    float mean;
    float init_std;
    struct formula formula;
    enum parameter_origin origin;
    int value;                   /* the weight's index in `values` */
    int gradient;                /* the gradient's index in `values`; 0 if the weight is frozen */
    int moments[2];              /* the indices of the optimizer state in `values`; 0 where the optimizer has none */
    const char *moment_names[2]; /* suffixes of the name under which a checkpoint stores each moment */
    uint64_t replicas;           /* with several devices: a bit for each partition that has a copy of the weight */
    int owner;                   /* with several devices: the partition that has the optimizer state */
    int next_in_bucket;          /* 1 + the index of the next parameter in the same hash bucket; 0 for none */
};

/* The parameters of an embedding or an output layer. All but `weight` may be absent. In effect the table is `weight`,
 * with some of its rows replaced by `rows`, plus the product of the adapter's factors. */
struct token_table {
    const char *name;   /* as in struct table_spec */
    struct view weight; /* [vocabulary, width] */
    struct view rows;   /* [trained rows, width] */
    const struct token_rows *row_ids;
    struct view lora_a; /* an embedding's is [rank, vocabulary], and the output layer's [rank, width] */
    struct view lora_b; /* an embedding's is [width, rank], and the output layer's [vocabulary, rank] */
    struct view bias;   /* the output layer's, [1, vocabulary] */
    int padding;        /* as in struct table_spec */
};

enum segment_kind {
    SEGMENT_TRAIN,    /* the forward and backward pass of a micro-batch */
    SEGMENT_BACKWARD, /* the backward pass, where a pipeline stage runs it apart from the forward pass */
    SEGMENT_REDUCE,   /* with several devices: receives the summed gradients of the weights that this one owns */
    SEGMENT_UPDATE,   /* the optimizer step, which directly follows an update's last micro-batch */
    SEGMENT_EVALUATE,
    SEGMENT_FORWARD, /* training's forward pass alone, with its dropout and precision, for a loss that the host computes
                      */
    SEGMENT_DECODE,
    SEGMENT_COUNT
};

/* Ports are a segment's inputs and outputs: the values that the host writes before a run and reads after it. */
enum port {
    PORT_TOKENS,         /* [tokens, 1]: token ids */
    PORT_TARGETS,        /* [scored tokens, 1]: the ids to predict */
    PORT_SCORED,         /* [scored tokens, 1]: each scored token's row, if the loss is masked */
    PORT_TARGET_WEIGHTS, /* [scored tokens, 1]: a float that multiplies each token's gradient */
    PORT_WANTED,         /* [sequences, outputs]: the floats that OP_OUTPUT_LOSS compares each sequence's output with */
    PORT_TYPES,          /* [tokens, 1]: each token's type, which is 1 in the second text of a pair */
    PORT_SEQUENCE_PLACES, /* [sequences, PLACE_COLUMNS]: the place of each sequence's first token */
    PORT_PLACES,          /* [tokens, PLACE_COLUMNS]: each token's example number and position */
    PORT_ROPE_ROWS,       /* [tokens, 1]: each token's position, plus program.short_length in a longer sequence */
    PORT_SPANS,           /* [sequences, SPAN_COLUMNS]: the rows of each sequence's queries and keys */
    PORT_LAST,            /* [sequences, 1]: the row of each sequence's last token */
    PORT_SLOTS,           /* [tokens, 1]: the row of the KV cache that each token goes to */
    PORT_KEY_ROWS,        /* [sequences, longest]: the rows of the KV cache that each hypothesis attends to */
    PORT_SOURCE_TOKENS,   /* the PORT_SOURCE_ ports are the encoder's, and shaped like the decoder's */
    PORT_SOURCE_PLACES,
    PORT_SOURCE_SPANS,
    PORT_SOURCE_SLOTS,
    PORT_CROSS_SPANS, /* [sources, SPAN_COLUMNS]: cross-attention's decoder (query) and encoder (key) rows */
    /* The ports from here on are outputs. */
    /* losses [scored tokens or sequences, 1], logits [sequences, vocabulary], scores [sequences, choices] or a pooled
     * model's outputs [sequences, outputs] */
    PORT_RESULT,
    PORT_CHOICES, /* [sequences, choices]: the token ids that the scores in PORT_RESULT belong to */
    PORT_LOSS,    /* [1, 1]: the loss summed over the update, so the host need not wait for each micro-batch */
    PORT_SQUARES, /* [1, trained parameters]: the squared norm of each gradient, after the last micro-batch */
    PORT_COUNT
};

/* A range of ops that the host runs with one call. An op is skipped if the batch has no rows for it, so one decoding
 * segment runs the encoder when it is given sources, and a decoder step when it is given tokens. */
struct segment {
    int first_op;
    int end_op;
    int64_t repeats;       /* how often the segment may run in a row; above 1 for gradient accumulation */
    int ports[PORT_COUNT]; /* the value of each port; 0 for a port that the segment lacks */
    int64_t row_capacity[ROWS_KIND_COUNT];
    int group; /* micro-batches in one run; each section runs for all of them before the next starts. 0 means 1 */
    int depth; /* micro-batches in flight in a pipeline stage that has SEGMENT_BACKWARD; else 0 */
};

enum { NAME_BUCKETS = 1024 };

struct program {
    struct value *values; /* values[0] stands for "none" */
    struct op *ops;
    struct parameter *parameters;
    int value_count;
    int op_count;
    int parameter_count;
    int64_t value_capacity;
    int64_t op_capacity;
    int64_t parameter_capacity;
    int64_t row_capacity[ROWS_KIND_COUNT]; /* the batch capacity of the segment that is being built */
    struct segment segments[SEGMENT_COUNT];
    struct token_table tables[TABLE_USES]; /* TABLE_SOURCE's is empty if the encoder reads TABLE_INPUT's */
    int short_length; /* with LongRoPE: a longer sequence is rotated with other frequencies throughout; else 0 */
    /* The ops as they were before the last compiler pass. The next pass reuses the buffer, because faulting in fresh
     * pages takes longer than a pass does. */
    struct op *old_ops;
    int64_t old_op_capacity;
    int name_buckets[NAME_BUCKETS]; /* a hash table of the parameters by name: 1 + the index of each bucket's first */
    /* The first error of building or of a pass, so that models and passes need no error handling of their own. */
    snug_error failure;
};

MUST_CHECK bool program_init(struct program *program, int64_t tokens, int64_t sequences, snug_error *error);
/* Sets the batch capacity of the segments that are built next. The capacity for sources is that for sequences. */
void program_set_capacity(struct program *program, int64_t tokens, int64_t sequences, int64_t source_tokens);
/* Makes `copy` a deep copy of `program`. `copy` must be zeroed or a program, whose buffers are then reused. Call
 * program_free on it even after a failure. */
MUST_CHECK bool program_copy(struct program *copy, const struct program *program, snug_error *error);
void program_free(struct program *program);
/* Fails with the error that building or a pass left in the program, if there is one. */
MUST_CHECK bool program_check(const struct program *program, snug_error *error);

/* Adds a value and returns a view of all of it. If its rows follow the batch and `value.rows` is 0, the value gets the
 * current capacity. */
struct view program_add_value(struct program *program, struct value value);
/* Adds an activation with the shape and type of `like`. */
struct view program_add_like(struct program *program, struct view like);
/* Adds a slice of the value `whole`, and returns its index. */
int program_add_slice(struct program *program, int whole, int64_t first_row, int64_t rows);
void program_add_op(struct program *program, const struct op *op);
/* Starts a rewriting pass: removes the ops from `first_op` on and returns them, so that the pass can append new ones in
 * their place. The returned array is valid until the next call. Returns NULL if the program has failed. */
struct op *program_take_ops(struct program *program, int first_op);
/* Moves the bounds of the segments after a pass has added ops to SEGMENT_TRAIN, or removed some from it. */
void program_resize_training(struct program *program, int added);
/* Returns the index after the last op of the section that starts at `first_op`. */
int program_section_end(const struct program *program, const struct segment *segment, int first_op);
/* Returns the index after the last op of the loop that starts at `first_op`, or after that op if it is in no loop. */
int program_loop_end(const struct program *program, int first_op);
/* Returns the number of sections in the forward pass of the training segment. */
int program_section_count(const struct program *program);
/* Returns a view of all columns of a value. */
struct view program_view(const struct program *program, int value);
/* Returns the weight with the name of `parameter`. If the program has none, adds the parameter with `value` as its
 * weight. */
struct view program_name_weight(struct program *program, const struct parameter *parameter, struct value value);
/* Returns the parameter whose weight is `value`, or NULL if `value` is not a weight. */
struct parameter *program_parameter_of(const struct program *program, int value);

/* Counts the numbers in the trained weights. */
int64_t program_parameter_total(const struct program *program);
/* Counts the numbers in all weights, trained or frozen, except in those that a formula computes or that are saved
 * inside a token table. */
int64_t program_weight_total(const struct program *program);
/* Returns the largest number of elements that `port` has in any segment. */
int64_t port_elements(const struct program *program, enum port port);

/* The most floats that the host reads back after a forward pass: a loss for each target, or a pooled model's outputs.
 */
int64_t program_result_floats(const struct program *program);

/* Returns "fp32", "bf16", "fp16" or "int8". */
const char *precision_name(enum value_type type);

static inline bool type_is_half(enum value_type type) {
    return type == TYPE_BF16 || type == TYPE_F16;
}

static inline bool type_is_quantised(enum value_type type) {
    return type >= TYPE_INT8;
}

/* The size of one element. `type` must not be quantized. */
static inline int64_t type_bytes(enum value_type type) {
    return type <= TYPE_I32 ? 4 : type == TYPE_F64 ? 8 : type_is_half(type) ? 2 : 1;
}

static inline int64_t row_bytes(enum value_type type, int64_t columns) {
    return type_is_quantised(type)
               ? divide_up(columns, BLOCK_NUMBERS) * (type == TYPE_INT8 ? INT8_BLOCK_BYTES : NF4_BLOCK_BYTES)
               : columns * type_bytes(type);
}

/* The stride from one micro-batch's matrix in a value to the next. Each matrix is aligned like a value of its own, so
 * that grouping micro-batches does not change which paths the kernels take. */
static inline int64_t micro_batch_bytes(const struct value *value) {
    int64_t bytes = value->rows * row_bytes(value->type, value->columns);
    return value->micro_batches > 1 ? round_up(bytes, 256) : bytes;
}

static inline int64_t value_bytes(const struct value *value) {
    return micro_batch_bytes(value) * max64(value->micro_batches, 1);
}

static inline bool ops_share_section(const struct op *a, const struct op *b) {
    return a->section == b->section && a->subsection == b->subsection;
}

/* Whether an operand is the table of OP_GATHER, which is read in whatever tier it has. */
static inline bool op_gathers_from(const struct op *op, int operand) {
    return op->kind == OP_GATHER && operand == GATHER_TABLE;
}

/* The value whose memory holds value `id`: its whole if it is a slice, and otherwise itself. */
static inline int whole_of(const struct program *program, int id) {
    return program->values[id].whole ? program->values[id].whole : id;
}

static inline bool program_failed(const struct program *program) {
    return program->failure.status != SNUG_OK;
}

/* Whether a value keeps its memory for the whole run, as weights and optimizer state do. */
static inline bool value_is_persistent(const struct value *value) {
    return value->role <= ROLE_OPTIMIZER && !value->is_copy && !value->is_absent && !value->whole;
}

/* Whether a value is used within one section only, so that micro-batches that run the section one after another can
 * reuse one matrix. */
static inline bool value_is_local(const struct value *value) {
    return value->role >= ROLE_ACTIVATION && value->micro_batches <= 1 && !value->is_copy;
}

/* Whether an operand of an op in a loop over chunks is of no use to the next chunk. */
static inline bool value_is_of_one_chunk(const struct value *value) {
    return value->role == ROLE_SCRATCH || (value->rows_kind != ROWS_FIXED && !value->whole);
}

/* Whether an op may read a value that no op has written, because the host or an earlier run filled it. */
static inline bool value_is_given(const struct value *value) {
    return (value->role <= ROLE_CACHE || value->role == ROLE_INPUT) && !value->is_copy;
}

/* Checks that the program has not failed, that every op obeys its shape rule, and that nothing is read before it is
 * written. */
MUST_CHECK bool program_verify(const struct program *program, snug_error *error);
