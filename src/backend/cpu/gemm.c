/* A task owns a block of c. For each slice of the depth it packs its own block of b, which then stays in the core's
 * second-level cache while strips of a stream past it. Nothing is shared, so a product has no barrier but its end.
 * Rows of a are read where they lie; only a transposed a is packed, a few strips at a time. */
#include "backend/cpu/gemm.h"

enum {
    /* Fixes the order of summation, so it must not follow the cache or the threads. */
    MOST_DEPTH = 256,
    MOST_BLOCK_FLOATS = 128 * 1024,
    PACKED_A_ROWS = 48,
    /* What a task pays for each column of b and each row of a that it fetches, in rows and columns of arithmetic. */
    B_COST = 32,
    A_COST = 16,
    /* Less arithmetic than this is not worth waking a thread for. */
    LEAST_SHARED_PRODUCTS = 32 * 1024,
};

struct job {
    const struct kernels *kernels;
    const struct tensor *a;
    const struct tensor *b;
    const struct tensor *c;
    const struct line *epilogue;
    int64_t k;
    int64_t depth;
    int64_t block_rows;
    int64_t block_columns;
    float *scratch;
};

static int64_t packed_b_floats(int64_t n, int64_t k) {
    return min64(MOST_BLOCK_FLOATS, round_up(n, PANEL_MULTIPLE) * min64(k, MOST_DEPTH));
}

/* Before a is packed, its room holds a panel of b on its way from another type. */
static int64_t thread_floats(int64_t n, int64_t k) {
    _Static_assert((int)PACKED_A_ROWS <= PANEL_MULTIPLE, "they share their room");
    return packed_b_floats(n, k) + PANEL_MULTIPLE * (min64(k, MOST_DEPTH) + 1);
}

int64_t gemm_scratch_bytes(int64_t n, int64_t k, int threads) {
    return threads * thread_floats(n, k) * FLOAT_BYTES;
}

/* A weight in 16 bits or fewer becomes floats only here, a panel at a time, in the cache. */
static void unpack_b(const struct job *job, struct range columns, struct range slice, float *packed) {
    const struct kernels *kernels = job->kernels;
    const struct tensor *b = job->b;
    float *panel = packed + packed_b_floats(job->c->columns, job->k);
    for (int64_t done = 0; done < columns.count; done += PANEL_MULTIPLE) {
        struct range part = {columns.first + done, min64(PANEL_MULTIPLE, columns.count - done)};
        struct range rows = b->transposed ? part : slice;
        struct range along = b->transposed ? slice : part;
        for (int64_t i = 0; i < rows.count; i++) {
            kernels->widen(panel + i * along.count, stored_row(b, rows.first + i), b->type, along.first, along.count);
        }
        (b->transposed ? kernels->pack_b_transposed : kernels->pack_b)(packed + done * slice.count, panel, along.count,
                                                                       slice.count, part.count);
    }
}

/* Points the product at a block of b, which is packed unless a single strip will read it. */
static void prepare_b(const struct job *job, struct product *product, struct range columns, int64_t first_k,
                      float *packed) {
    const struct kernels *kernels = job->kernels;
    const struct tensor *b = job->b;
    if (b->type == TYPE_F32 && !b->transposed && job->c->rows <= kernels->tile_rows &&
        columns.count % kernels->lanes == 0) {
        product->b = float_row(b, first_k) + columns.first;
        product->b_panel = kernels->tile_columns;
        product->b_step = b->stride;
        return;
    }
    if (b->type != TYPE_F32) {
        unpack_b(job, columns, (struct range){first_k, product->k}, packed);
    } else if (b->transposed) {
        kernels->pack_b_transposed(packed, float_row(b, columns.first) + first_k, b->stride, product->k, columns.count);
    } else {
        kernels->pack_b(packed, float_row(b, first_k) + columns.first, b->stride, product->k, columns.count);
    }
    product->b = packed;
    product->b_panel = product->k * kernels->tile_columns;
    product->b_step = kernels->tile_columns;
}

/* What follows the strip, or the strips packed together, that start `done` rows into a block. */
static struct lookahead next_of_a(const struct job *job, struct range rows, int64_t done, struct range slice) {
    const struct tensor *a = job->a;
    int64_t step = a->transposed ? PACKED_A_ROWS : job->kernels->tile_rows;
    struct range next = {rows.first + done + step, min64(step, rows.count - done - step)};
    if (next.count <= 0) {
        return (struct lookahead){0};
    }
    return a->transposed
               ? (struct lookahead){float_row(a, slice.first) + next.first, a->stride, slice.count, next.count}
               : (struct lookahead){float_row(a, next.first) + slice.first, a->stride, next.count, slice.count};
}

static void multiply_slice(const struct job *job, struct range rows, struct range columns, struct range slice,
                           float *scratch) {
    const struct kernels *kernels = job->kernels;
    const struct tensor *a = job->a;
    float *packed_a = scratch + packed_b_floats(job->c->columns, job->k);
    struct lookahead ahead = {0};
    struct product product = {
        .ahead = &ahead,
        .n = columns.count,
        .k = slice.count,
        .a_row = a->transposed ? 1 : a->stride,
        .a_step = a->transposed ? kernels->tile_rows : 1,
        .c_row = job->c->stride,
        .accumulate = job->c->accumulate || slice.first > 0,
    };
    prepare_b(job, &product, columns, slice.first, scratch);
    for (int64_t done = 0; done < rows.count; done += kernels->tile_rows) {
        int64_t row = rows.first + done;
        if (a->transposed && done % PACKED_A_ROWS == 0) {
            kernels->pack_a_transposed(packed_a, float_row(a, slice.first) + row, a->stride, slice.count,
                                       min64(PACKED_A_ROWS, rows.count - done));
        }
        if (!a->transposed || done % PACKED_A_ROWS == 0) {
            ahead = next_of_a(job, rows, done, slice);
        }
        product.m = min64(kernels->tile_rows, rows.count - done);
        product.a =
            a->transposed ? packed_a + done % PACKED_A_ROWS * (slice.count + 1) : float_row(a, row) + slice.first;
        product.c = float_row(job->c, row) + columns.first;
        kernels->product(&product);
        if (job->epilogue && slice.first + slice.count == job->k) {
            kernels->line(job->epilogue, (struct range){row, product.m}, columns);
        }
    }
}

static void multiply_block(const void *argument, int64_t task, int thread) {
    const struct job *job = argument;
    int64_t across = divide_up(job->c->columns, job->block_columns);
    struct range rows = piece(task / across, job->block_rows, job->c->rows);
    struct range columns = piece(task % across, job->block_columns, job->c->columns);
    float *scratch = job->scratch + thread * thread_floats(job->c->columns, job->k);
    for (int64_t slice = 0; slice * job->depth < job->k; slice++) {
        multiply_slice(job, rows, columns, piece(slice, job->depth, job->k), scratch);
    }
}

/* Picks the blocks with which the busiest thread finishes first, and returns how many there are. */
static int64_t choose_blocks(struct job *job, const struct cpu *cpu) {
    int64_t m = job->c->rows;
    int64_t n = job->c->columns;
    int64_t threads = m * n * job->k < LEAST_SHARED_PRODUCTS ? 1 : pool_threads(cpu->pool);
    int64_t step = job->kernels->tile_columns;
    int64_t cached_floats = min64(MOST_BLOCK_FLOATS, cpu->cache_bytes / 2 / FLOAT_BYTES);
    int64_t widest = min64(cached_floats / job->depth / step * step, round_up(n, step));
    int64_t least_cost = INT64_MAX;
    int64_t best_tasks = 0;
    for (int64_t columns = widest; columns > 0; columns -= step) {
        for (int64_t down = 1; down <= threads; down += 1 + down / 8) {
            int64_t rows = round_up(divide_up(m, down), job->kernels->tile_rows);
            int64_t tasks = divide_up(m, rows) * divide_up(n, columns);
            int64_t cost = divide_up(tasks, threads) * (rows * columns + B_COST * columns + A_COST * rows);
            if (cost < least_cost) {
                least_cost = cost;
                best_tasks = tasks;
                job->block_rows = rows;
                job->block_columns = columns;
            }
        }
    }
    return best_tasks;
}

void gemm(const struct cpu *cpu, const struct tensor *a, const struct tensor *b, const struct tensor *c,
          const struct line *epilogue, float *scratch) {
    int64_t k = a->transposed ? a->rows : a->columns;
    struct job job = {cpu->kernels, a, b, c, epilogue, k, .depth = even_part(k, MOST_DEPTH)};
    job.scratch = scratch;
    int64_t tasks = choose_blocks(&job, cpu);
    pool_run(cpu->pool, tasks, multiply_block, &job);
}
