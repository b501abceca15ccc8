/* Element-wise kernels, and kernels that gather or scatter rows. All but gemv and link_rows have a thread for each
 * pack. */

/* out[rows, columns] = epilogue(x[rows, columns]). With an empty epilogue it converts between types. */
KERNEL(GROUP_THREADS) pointwise(MATRIX(x), EPILOGUE_ARGUMENTS) {
    OPEN(x);
    OPEN_EPILOGUE(epilogue);
    struct coord at = thread_coord(out);
    float values[PACK];
    if (at.row < out.rows) {
        load(values, PACK, x, at.row, at.column);
        apply_epilogue(&epilogue, values, PACK, at.row, at.column);
    }
}

/* The gradients of activation(gate) * up, either of which may be absent. All matrices are [rows, columns]. */
KERNEL(GROUP_THREADS)
gate_backward(MATRIX(gradient), MATRIX(gate), MATRIX(up), MATRIX(dgate), MATRIX(dup),
              struct epilogue_settings settings) {
    OPEN5(gradient, gate, up, dgate, dup);
    struct coord at = thread_coord(gate);
    float g[PACK], x[PACK], u[PACK];
    load(g, PACK, gradient, at.row, at.column);
    load(x, PACK, gate, at.row, at.column);
    load(u, PACK, up, at.row, at.column);
    EACH (i, PACK) {
        float slope;
        float activated = activate(settings.activation, x[i], &slope);
        x[i] = g[i] * u[i] * slope;
        u[i] = g[i] * activated;
    }
    store(x, PACK, dgate, at.row, at.column);
    store(u, PACK, dup, at.row, at.column);
}

INLINE void clear_pack(struct matrix out) {
    struct coord at = thread_coord(out);
    float values[PACK] = {0};
    store(values, PACK, out, at.row, at.column);
}

KERNEL(GROUP_THREADS) clear(MATRIX(out)) {
    clear_pack(OPENED(out));
}

/* out[rows, columns] = weight[rows, columns], which is quantised or has the module's 16-bit type. */
KERNEL(GROUP_THREADS) widen(MATRIX(out), MATRIX(weight)) {
    OPEN_LEVELS(levels);
    OPEN2(out, weight);
    struct coord at = thread_coord(out);
    float values[PACK];
    load_weight(values, PACK, weight, at.row, at.column, levels);
    store(values, PACK, out, at.row, at.column);
}

/* Like widen, where `out` has the module's 16-bit type and `weight` has the other. */
KERNEL(GROUP_THREADS) convert_halves(MATRIX(out), MATRIX(weight)) {
    OPEN2(out, weight);
    struct coord at = thread_coord(out);
    float values[PACK];
    if (at.row < out.rows) {
        GLOBAL uint16_t *row = (GLOBAL uint16_t *)address(weight, at.row, 0);
        EACH (i, PACK) {
            uint32_t bits = row[min(at.column + i, weight.columns - 1)];
            values[i] = USES_BF16 ? from_f16(bits) : float_of(bits << 16);
        }
        store(values, PACK, out, at.row, at.column);
    }
}

/* out[rows, n] (+)= x[rows, k] weight[n, k]', in fp32 and for a weight of any type, with a warp for each result. */
KERNEL(GROUP_THREADS) gemv(MATRIX(x), MATRIX(weight), MATRIX(out)) {
    SHARED float smem[GROUP_THREADS];
    OPEN_LEVELS(levels);
    OPEN3(x, weight, out);
    int row = GROUP(1);
    int result = GROUP(0) * GROUP_WARPS + WARP;
    float sum = 0;
    for (int column = LANE * PACK; column < x.columns; column += WARP_THREADS * PACK) {
        float inputs[PACK], weights[PACK];
        load(inputs, PACK, x, row, column);
        load_weight(weights, PACK, weight, result, column, levels);
        EACH (i, PACK) {
            sum += inputs[i] * weights[i];
        }
    }
    sum = warp_sum(sum, smem);
    if (LANE == 0 && result < out.columns) {
        GLOBAL float *to = float_at(out, row, result);
        *to = out.flags & ACCUMULATES ? *to + sum : sum;
    }
}

/* The row of a token among the trained rows, or -1 if its row is not trained. */
INLINE int slot_of(struct matrix slots, int id) {
    return is_present(slots) ? *integer_at(slots, id, 0) : -1;
}

/* out[tokens, width] = scale * table[ids[tokens, 1]] + addend[tokens, width], for a table of [vocabulary, width] that
 * may be stored transposed. A token that has a slot reads rows[slot] instead. */
KERNEL(GROUP_THREADS)
embed(MATRIX(table), MATRIX(ids), MATRIX(addend), MATRIX(out), MATRIX(rows), MATRIX(slots),
      struct scale_settings settings) {
    OPEN_LEVELS(levels);
    OPEN6(table, ids, addend, out, rows, slots);
    struct coord at = thread_coord(out);
    float values[PACK];
    if (at.row < out.rows) {
        int id = *integer_at(ids, at.row, 0) - settings.first_row;
        int slot = slot_of(slots, id);
        if (slot >= 0) {
            load(values, PACK, rows, slot, at.column);
        } else if (table.flags & IS_TRANSPOSED) {
            EACH (i, PACK) {
                values[i] = *float_at(table, min(at.column + i, table.rows - 1), id);
            }
        } else {
            load_weight(values, PACK, table, id, at.column, levels);
        }
        EACH (i, PACK) {
            values[i] *= settings.scale;
        }
        add_from(values, PACK, addend, at.row, at.column);
        store(values, PACK, out, at.row, at.column);
    }
}

/* Chains the rows of ids[tokens, 1] that have equal ids, with a warp for each row. links[tokens, 2] gets the previous
 * such row, or -1, and the next, or `tokens`. Scattering along the chains needs no atomics, so its order is fixed. The
 * kernel also clears the table, if it is given one. */
KERNEL(GROUP_THREADS) link_rows(MATRIX(ids), MATRIX(links), MATRIX(table)) {
    SHARED float smem[GROUP_THREADS];
    OPEN3(ids, links, table);
    if (is_present(table)) {
        clear_pack(table);
    }
    if (GROUP(0) * GROUP_WARPS >= ids.rows) {
        return;
    }
    int row = min(GROUP(0) * GROUP_WARPS + WARP, ids.rows - 1);
    int id = *integer_at(ids, row, 0);
    int before = -1;
    int after = ids.rows;
    PARTLY_UNROLL
    for (int other = LANE; other < ids.rows; other += WARP_THREADS) {
        bool is_same = *integer_at(ids, other, 0) == id;
        before = is_same && other < row ? other : before;
        after = is_same && other > row ? min(after, other) : after;
    }
    before = (int)warp_max((float)before, smem);
    after = -(int)warp_max((float)-after, smem);
    if (LANE == 0 && row == GROUP(0) * GROUP_WARPS + WARP) {
        *integer_at(links, row, 0) = before;
        *integer_at(links, row, 1) = after;
    }
}

/* The embedding's gradient: table[ids[r]] (+)= scale * gradient[r], for a gradient of [tokens, width]. The threads of
 * each chain's first row add up the whole chain. With slots, `table` has only the trained rows. */
KERNEL(GROUP_THREADS)
scatter_rows(MATRIX(gradient), MATRIX(ids), MATRIX(links), MATRIX(table), MATRIX(slots),
             struct scale_settings settings) {
    OPEN5(gradient, ids, links, table, slots);
    struct coord at = thread_coord(gradient);
    if (at.row >= gradient.rows || *integer_at(links, at.row, 0) >= 0) {
        return;
    }
    int id = *integer_at(ids, at.row, 0);
    int target = is_present(slots) ? slot_of(slots, id) : id - settings.first_row;
    if (target < 0 || id + 1 == settings.padding || (target >= table.rows && !(table.flags & IS_TRANSPOSED))) {
        return;
    }
    float sum[PACK] = {0};
    for (int row = at.row; row < gradient.rows; row = *integer_at(links, row, 1)) {
        add_from(sum, PACK, gradient, row, at.column);
    }
    EACH (i, PACK) {
        sum[i] *= settings.scale;
    }
    if (table.flags & IS_TRANSPOSED) {
        EACH (i, PACK) {
            if (at.column + i < table.rows) {
                *float_at(table, at.column + i, target) += sum[i]; /* a table that does not accumulate is cleared */
            }
        }
    } else {
        merge(sum, PACK, table, target, at.column);
    }
}

/* Writes x[tokens, width] to the KV cache: cache[slots[r]] = x[r]. */
KERNEL(GROUP_THREADS) cache_append(MATRIX(x), MATRIX(slots), MATRIX(cache)) {
    OPEN3(x, slots, cache);
    struct coord at = thread_coord(x);
    float values[PACK];
    if (at.row < x.rows) {
        load(values, PACK, x, at.row, at.column);
        store(values, PACK, cache, *integer_at(slots, at.row, 0) % cache.rows, at.column);
    }
}

/* RoPE on x[tokens, heads * head size], with rope_table[tokens, head size] holding cosines and then sines. A thread
 * rotates a pack of a head's first half with the matching pack of its second half. The threads also copy what follows
 * the rotated part of a head. */
KERNEL(GROUP_THREADS) rotate_heads(MATRIX(x), MATRIX(rope_table), MATRIX(out), struct rotate_settings settings) {
    OPEN3(x, rope_table, out);
    int size = rope_table.columns / 2;
    int heads = x.columns / settings.head_size;
    struct coord at = thread_coord(submatrix(rope_table, 0, 0, 0, size));
    int row = at.row / heads;
    int first = at.row % heads * settings.head_size;
    float front[PACK], back[PACK], cosine[PACK], sine[PACK];
    struct fetched fronts = fetch(PACK, submatrix(x, 0, x.rows, first, size), row, at.column);
    struct fetched backs = fetch(PACK, submatrix(x, 0, x.rows, first + size, size), row, at.column);
    load(cosine, PACK, submatrix(known_fp32(rope_table), 0, x.rows, 0, size), row, at.column);
    load(sine, PACK, submatrix(known_fp32(rope_table), 0, x.rows, size, size), row, at.column);
    decode(front, PACK, x, fronts);
    decode(back, PACK, x, backs);
    EACH (i, PACK) {
        float rotated = front[i] * cosine[i] - back[i] * sine[i] * settings.direction;
        back[i] = back[i] * cosine[i] + front[i] * sine[i] * settings.direction;
        front[i] = rotated;
    }
    store(front, PACK, submatrix(out, 0, x.rows, first, size), row, at.column);
    store(back, PACK, submatrix(out, 0, x.rows, first + size, size), row, at.column);
    int rest = settings.head_size - 2 * size;
    for (int column = at.column; column < rest; column += (size + PACK - 1) / PACK * PACK) {
        load(front, PACK, submatrix(x, 0, x.rows, first + 2 * size, rest), row, column);
        store(front, PACK, submatrix(out, 0, x.rows, first + 2 * size, rest), row, column);
    }
}
