/* The ops that move or add up rows: embedding and its gradient, column sums, the KV cache, pointwise ops and RoPE. */
#include "runtime/cpu/cpu.h"

#include <string.h>

/* A task that takes only some columns of each row defeats the hardware prefetcher, so it prefetches this far ahead. */
enum { PREFETCH_FLOATS = 1024 };

/* The position of a token's row among the trained rows, or -1 if the row is not trained. */
static int32_t slot_of(const struct tensor *slots, int32_t id) {
    return slots->data ? *integer_row(slots, id) : -1;
}

/* Embeds one token from a table that is stored in 16 bits or fewer. */
static void embed_widened(const struct call *call, int32_t id, const float *addend, float *out) {
    enum { PIECE = 1024 };
    const struct tensor *table = &call->tensors[EMBED_TABLE];
    float entry[PIECE];
    for (int64_t first = 0; first < table->columns; first += PIECE) {
        int64_t count = min64(PIECE, table->columns - first);
        call->kernels->widen(entry, stored_row(table, id), table->type, first, count);
        call->kernels->add(out + first, addend ? addend + first : NULL, entry, call->op->scale, count);
    }
}

static void embed_row(const void *job, int64_t row) {
    const struct call *call = job;
    const struct tensor *t = call->tensors;
    const struct tensor *table = &t[EMBED_TABLE];
    float *out = float_row(&t[EMBED_OUT], row);
    const float *addend = t[EMBED_ADDEND].data ? float_row(&t[EMBED_ADDEND], row) : NULL;
    int32_t id = *integer_row(&t[EMBED_IDS], row) - call->op->first_row;
    int32_t slot = slot_of(&t[EMBED_SLOTS], id);
    if (slot < 0 && table->type != TYPE_F32) {
        embed_widened(call, id, addend, out);
        return;
    }
    if (slot >= 0 || !table->transposed) {
        const float *entry = slot >= 0 ? float_row(&t[EMBED_ROWS], slot) : float_row(table, id);
        call->kernels->add(out, addend, entry, call->op->scale, t[EMBED_OUT].columns);
        return;
    }
    for (int64_t i = 0; i < table->rows; i++) {
        out[i] = call->op->scale * float_row(table, i)[id] + (addend ? addend[i] : 0);
    }
}

void cpu_embed(const struct call *call) {
    parallel_rows(call->cpu, &call->tensors[EMBED_OUT], embed_row, call);
}

/* A scatter-add, out[ids[r]] += scale * x[r], for every row r of x. `out` is cleared first unless it accumulates. */
struct scatter {
    const struct kernels *kernels;
    const struct tensor *x;   /* [rows, columns] */
    const struct tensor *out; /* [any, columns]; may be transposed */
    float scale;
    const struct tensor *ids;   /* [rows, 1]; NULL adds every row to row 0 */
    const struct tensor *slots; /* [vocabulary, 1]: maps an id to its row of `out`, or to -1 for none; may be NULL */
    int first_id;               /* the id of row 0 of `out`, which may be a slice of a table */
    int padding;                /* as in struct op */
};

static int32_t target_of(const struct scatter *s, int64_t row) {
    int32_t id = s->ids ? *integer_row(s->ids, row) : 0;
    int32_t target = s->slots && s->slots->data ? slot_of(s->slots, id) : id - s->first_id;
    return id + 1 != s->padding && (s->out->transposed || target < s->out->rows) ? target : -1;
}

static void scatter_columns(const void *job, struct range columns) {
    const struct scatter *s = job;
    for (int64_t row = 0; !s->out->accumulate && row < s->out->rows; row++) {
        memset(float_row(s->out, row) + columns.first, 0, (size_t)columns.count * sizeof(float));
    }
    const int64_t ahead = divide_up(PREFETCH_FLOATS, columns.count);
    const int64_t first_byte = row_bytes(s->x->type, columns.first);
    const int64_t bytes = row_bytes(s->x->type, columns.count);
    for (int64_t row = 0; row < s->x->rows; row++) {
        for (int64_t i = 0; row + ahead < s->x->rows && i < bytes; i += CACHE_LINE_BYTES) {
            __builtin_prefetch((const char *)stored_row(s->x, row + ahead) + first_byte + i);
        }
        const void *x = (const char *)stored_row(s->x, row) + first_byte;
        int32_t target = target_of(s, row);
        float *sum = target >= 0 ? float_row(s->out, target) + columns.first : NULL;
        if (sum && s->x->type == TYPE_F32) {
            s->kernels->add(sum, sum, x, s->scale, columns.count);
        } else if (sum) {
            s->kernels->add_multiples(sum, &s->scale, (struct stored_rows){x, 1, columns.count, .type = s->x->type});
        }
    }
}

/* Adds one column of x to a transposed `out`, which stores that column as a row. */
static void scatter_transposed(const void *job, int64_t column) {
    const struct scatter *s = job;
    float *sums = float_row(s->out, column);
    if (!s->out->accumulate) {
        memset(sums, 0, (size_t)s->out->columns * sizeof *sums);
    }
    for (int64_t row = 0; row < s->x->rows; row++) {
        int32_t target = target_of(s, row);
        if (target >= 0) {
            sums[target] += s->scale * float_row(s->x, row)[column];
        }
    }
}

/* Threads split the columns, in whole cache lines, so that each column is summed in the order of the rows. */
static void scatter_add(const struct cpu *cpu, const struct scatter *s) {
    int64_t columns = round_up(divide_up(s->x->columns, pool_threads(cpu->pool)), CACHE_LINE_FLOATS);
    if (s->out->transposed) {
        parallel_rows(cpu, s->out, scatter_transposed, s);
    } else {
        parallel_ranges(cpu, s->x->columns, columns, scatter_columns, s);
    }
}

void cpu_embed_backward(const struct call *call) {
    const struct tensor *t = call->tensors;
    scatter_add(call->cpu, &(struct scatter){call->kernels, &t[EMBED_BACKWARD_GRADIENT], &t[EMBED_BACKWARD_TABLE],
                                             call->op->scale, &t[EMBED_BACKWARD_IDS], &t[EMBED_BACKWARD_SLOTS],
                                             call->op->first_row, call->op->padding});
}

void cpu_add_rows(const struct cpu *cpu, const struct tensor *x, const struct tensor *sum) {
    scatter_add(cpu, &(struct scatter){cpu->kernels, x, sum, .scale = 1});
}

void cpu_sum_rows(const struct call *call) {
    cpu_add_rows(call->cpu, &call->tensors[SUM_X], &call->tensors[SUM_OUT]);
}

void cpu_cache_append(const struct call *call) {
    const struct tensor *x = &call->tensors[CACHE_X];
    const struct tensor *cache = &call->tensors[CACHE_OUT];
    for (int64_t row = 0; row < x->rows; row++) {
        float *slot = float_row(cache, *integer_row(&call->tensors[CACHE_SLOTS], row) % cache->rows);
        memcpy(slot, float_row(x, row), (size_t)x->columns * sizeof(float));
    }
}

static struct matrix matrix_of(const struct call *call, int operand) {
    return (struct matrix){call->tensors[operand].data, call->tensors[operand].stride};
}

struct epilogue epilogue_of(const struct call *call) {
    return (struct epilogue){
        .x = matrix_of(call, FUSED_X),
        .bias = call->tensors[FUSED_BIAS].data,
        .activation = call->op->activation,
        .saves_gelu_input = call->op->saves_gelu_input,
        .slope = matrix_of(call, FUSED_SLOPE),
        .factor = matrix_of(call, FUSED_FACTOR),
        .scale = call->op->scale,
        .mask = dropout_mask(call->op->dropout, call->state->dropout_key),
        .places = call->tensors[FUSED_PLACES].data,
        .addend = matrix_of(call, FUSED_ADDEND),
        .out = matrix_of(call, FUSED_OUT),
    };
}

static void pointwise_rows(const void *job, struct range rows) {
    const struct call *call = job;
    struct epilogue epilogue = epilogue_of(call);
    call->kernels->epilogue(&epilogue, rows, (struct range){0, call->tensors[FUSED_OUT].columns});
}

void cpu_pointwise(const struct call *call) {
    const struct tensor *out = &call->tensors[FUSED_OUT];
    parallel_ranges(call->cpu, out->rows, rows_per_task(out), pointwise_rows, call);
}

static void gate_backward_row(const void *job, int64_t row) {
    const struct call *call = job;
    float *rows[GATE_DUP + 1];
    for (int i = 0; i < COUNT_OF(rows); i++) {
        rows[i] = call->tensors[i].data ? float_row(&call->tensors[i], row) : NULL;
    }
    call->kernels->gate_backward(call->op->activation, rows, call->tensors[GATE_GATE].columns);
}

void cpu_gate_backward(const struct call *call) {
    parallel_rows(call->cpu, &call->tensors[GATE_GATE], gate_backward_row, call);
}

static void rotate_row(const void *job, int64_t row) {
    const struct call *call = job;
    const struct tensor *rope_table = &call->tensors[ROTATE_TABLE]; /* [rows, rotated]: cosines, then sines */
    const float *x = float_row(&call->tensors[ROTATE_X], row);      /* [heads * head size] */
    float *out = float_row(&call->tensors[ROTATE_OUT], row);
    int64_t size = call->tensors[ROTATE_X].columns / call->op->heads;
    int64_t rotated = rope_table->columns;
    for (int64_t first = 0; first < call->op->heads * size; first += size) {
        call->kernels->rotate(out + first, x + first, float_row(rope_table, row), rotated / 2, call->op->scale);
        memcpy(out + first + rotated, x + first + rotated, (size_t)(size - rotated) * sizeof *x);
    }
}

void cpu_rotate(const struct call *call) {
    parallel_rows(call->cpu, &call->tensors[ROTATE_OUT], rotate_row, call);
}
