/* Sums over rows, which are the gradients of biases and gains. */

/* Adds the warps' sum[PACK] in order, into this group's row of `out`. */
INLINE void sum_warps(float *sum, struct matrix out, int column, LOCAL float (*smem)[GROUP_THREADS]) {
    EACH (i, PACK) {
        smem[i][THREAD] = sum[i];
    }
    BARRIER();
    if (WARP == 0) {
        for (int warp = 1; warp < GROUP_WARPS; warp++) {
            EACH (i, PACK) {
                sum[i] += smem[i][warp * WARP_THREADS + LANE];
            }
        }
        merge(sum, PACK, out, GROUP(1), column);
    }
    BARRIER();
}

/* The rows that a warp fetches at once. */
#define ROWS_IN_FLIGHT (IS_REGULAR ? 4 : 1)

/* The rows of x are split among the groups of the grid's second axis, and each writes its row of sums[splits, width].
 */
BOUNDED_KERNEL(GROUP_THREADS, 2) sum_rows(MATRIX(x), MATRIX(sums)) {
    SHARED float smem[PACK][GROUP_THREADS];
    OPEN2(x, sums);
    const int column = (GROUP(0) * WARP_THREADS + LANE) * PACK;
    const int step = GROUPS(1) * GROUP_WARPS;
    float sum[PACK] = {0};
    for (int first = GROUP(1) * GROUP_WARPS + WARP; first < x.rows; first += ROWS_IN_FLIGHT * step) {
        struct fetched inputs[ROWS_IN_FLIGHT];
        EACH (next, ROWS_IN_FLIGHT) {
            inputs[next] = fetch(PACK, x, first + next * step, column);
        }
        EACH (next, ROWS_IN_FLIGHT) {
            float values[PACK];
            decode(values, PACK, x, inputs[next]);
            EACH (i, PACK) {
                sum[i] += values[i];
            }
        }
    }
    sum_warps(sum, known_fp32(sums), column, smem);
}

/* out[1, width] (+)= the sum of partials[splits, width], for the first pair or the second as the grid's second axis
 * says. There are few groups, so each thread has several loads in flight. */
KERNEL(GROUP_THREADS) add_partials(MATRIX(first), MATRIX(second), MATRIX(first_out), MATRIX(second_out)) {
    enum { ACROSS = PARTIAL_COLUMNS / 4, DOWN = GROUP_THREADS / ACROSS, LOADS = 8 };
    SHARED float smem[DOWN][PARTIAL_COLUMNS];
    const struct matrix partials = GROUP(1) == 0 ? OPENED(first) : OPENED(second);
    const struct matrix out = GROUP(1) == 0 ? OPENED(first_out) : OPENED(second_out);
    int column = GROUP(0) * PARTIAL_COLUMNS + THREAD % ACROSS * 4;
    float sum[4] = {0};
    for (int row = THREAD / ACROSS; row < partials.rows; row += LOADS * DOWN) {
        float x[LOADS][4];
        EACH (i, LOADS) {
            load(x[i], 4, partials, row + i * DOWN, column);
        }
        EACH (i, 4 * LOADS) {
            sum[i % 4] += x[i / 4][i % 4];
        }
    }
    EACH (i, 4) {
        smem[THREAD / ACROSS][THREAD % ACROSS * 4 + i] = sum[i];
    }
    BARRIER();
    column = GROUP(0) * PARTIAL_COLUMNS + THREAD;
    if (THREAD < PARTIAL_COLUMNS && column < out.columns) {
        float total = 0;
        EACH (i, DOWN) {
            total += smem[i][THREAD];
        }
        *float_at(out, 0, column) = out.flags & ACCUMULATES ? *float_at(out, 0, column) + total : total;
    }
}
