/* LayerNorm and RMSNorm, which read each row once and keep it in registers.
 *
 * A row is cut into segments of NORM_SEGMENT columns, of which a warp's threads take four each. Each warp has
 * NORM_SLOTS slots for a segment, and a group works on as many whole rows at once as its slots hold. A module with more
 * than MIN_NORM_SLOTS is for rows of which a group holds only one. */

#define IS_ONE_ROW (NORM_SLOTS > MIN_NORM_SLOTS)
#define SEGMENTS (MIN_NORM_SLOTS * GROUP_WARPS)
#define SEGMENT_OF(slot) ((slot)*GROUP_WARPS + WARP)

/* Where this thread's slots are. An unused slot is outside the matrix. */
struct slots {
    int row_segments;
    int rows;
    float inverse_width;
    int row[NORM_SLOTS]; /* counted from the group's first */
    int column[NORM_SLOTS];
};

INLINE struct slots slots_for(int columns) {
    RECOMPUTE_FROM(columns);
    struct slots slots = {(columns + NORM_SEGMENT - 1) / NORM_SEGMENT};
    const int inverse = 0xFFFFu / slots.row_segments + 1; /* in 16 bits of fraction, exact for such small numbers */
    slots.rows = IS_ONE_ROW ? 1 : SEGMENTS * inverse >> 16;
    slots.inverse_width = 1.0f / columns;
    EACH (slot, NORM_SLOTS) {
        int row = IS_ONE_ROW ? 0 : SEGMENT_OF(slot) * inverse >> 16;
        int segment = SEGMENT_OF(slot) - row * slots.row_segments;
        slots.row[slot] = min(row, slots.rows - 1);
        slots.column[slot] = (row < slots.rows ? segment : slots.row_segments) * NORM_SEGMENT + LANE * 4;
    }
    return slots;
}

/* Shared memory for up to two sums along each row. */
struct row_sums {
    float lanes[2 * SEGMENTS][WARP_THREADS + 1];
    float segments[2 * SEGMENTS];
    float rows[2 * SEGMENTS];
};

/* Replaces each of terms[count, NORM_SLOTS] by its sum over the slot's row. */
INLINE void sum_along_rows(float (*terms)[NORM_SLOTS], int count, struct slots slots, LOCAL struct row_sums *space) {
    EACH (which, count) {
        EACH (slot, MIN_NORM_SLOTS) {
            float sum = terms[which][slot];
            EACH (later, (NORM_SLOTS - 1 - slot) / MIN_NORM_SLOTS) {
                sum += terms[which][slot + (later + 1) * MIN_NORM_SLOTS];
            }
            space->lanes[which * SEGMENTS + SEGMENT_OF(slot)][LANE] = sum;
        }
    }
    BARRIER();
    if (THREAD < count * SEGMENTS) {
        float sums[4] = {0};
        NO_UNROLL
        for (int lane = 0; lane < WARP_THREADS; lane += 8) {
            EACH (i, 8) {
                sums[i % 4] += space->lanes[THREAD][lane + i];
            }
        }
        space->segments[THREAD] = sums[0] + sums[1] + (sums[2] + sums[3]);
    }
    BARRIER();
    if (THREAD < count * SEGMENTS && THREAD % SEGMENTS < slots.rows) {
        int length = min(slots.row_segments, SEGMENTS);
        int first = THREAD / SEGMENTS * SEGMENTS + THREAD % SEGMENTS * length;
        float sum = 0;
        PARTLY_UNROLL
        for (int segment = first; segment < first + length; segment++) {
            sum += space->segments[segment];
        }
        space->rows[THREAD] = sum;
    }
    BARRIER();
    EACH (i, count * NORM_SLOTS) {
        terms[i / NORM_SLOTS][i % NORM_SLOTS] = space->rows[i / NORM_SLOTS * SEGMENTS + slots.row[i % NORM_SLOTS]];
    }
}

/* out = (x - mean) / deviation * gain + bias, where RMSNorm takes the mean as 0. x and out are [rows, width], and gain
 * and bias [1, width]. statistics[rows, 2] gets the mean and 1 / deviation. */
KERNEL(GROUP_THREADS)
normalise(MATRIX(x), MATRIX(gain), MATRIX(bias), MATRIX(out), MATRIX(statistics), struct norm_settings settings) {
    SHARED struct row_sums space;
    OPEN5(x, gain, bias, out, statistics);
    const struct slots slots = slots_for(x.columns);
    const int first = GROUP(0) * slots.rows;
    float z[NORM_SLOTS][4];
    float sums[1][NORM_SLOTS];
    float means[NORM_SLOTS];
    EACH (slot, NORM_SLOTS) {
        load(z[slot], 4, known_fp32(x), first + slots.row[slot], slots.column[slot]);
    }
    if (settings.centres) {
        EACH (slot, NORM_SLOTS) {
            sums[0][slot] = z[slot][0] + z[slot][1] + (z[slot][2] + z[slot][3]);
        }
        sum_along_rows(sums, 1, slots, &space);
    }
    EACH (slot, NORM_SLOTS) {
        means[slot] = settings.centres ? sums[0][slot] * slots.inverse_width : 0;
        sums[0][slot] = 0;
        EACH (i, 4) {
            z[slot][i] = slots.column[slot] + (IS_REGULAR ? 0 : i) < x.columns ? z[slot][i] - means[slot] : 0;
            sums[0][slot] += z[slot][i] * z[slot][i];
        }
    }
    sum_along_rows(sums, 1, slots, &space);
    EACH (slot, NORM_SLOTS) {
        const int row = first + slots.row[slot];
        float scale = rsqrt(sums[0][slot] * slots.inverse_width + settings.epsilon);
        float gains[4], biases[4];
        load(gains, 4, known_fp32(gain), 0, slots.column[slot]);
        load(biases, 4, known_fp32(bias), 0, slots.column[slot]);
        EACH (i, 4) {
            z[slot][i] = z[slot][i] * scale * (gains[i] + settings.gain_offset) + biases[i];
        }
        store(z[slot], 4, out, row, slots.column[slot]);
        if (slots.column[slot] == 0 && row < x.rows) {
            *float_at(statistics, row, 0) = means[slot];
            *float_at(statistics, row, 1) = scale;
        }
    }
}

/* Shared memory for four numbers in each slot of each thread. */
typedef LOCAL float4 (*slot_space)[WARP_THREADS];

INLINE void put_slot(slot_space space, int slot, const float *four) {
    space[SEGMENT_OF(slot)][LANE] = quad_of(four[0], four[1], four[2], four[3]);
}

/* Adds sums[NORM_SLOTS, 4] over the group's rows, into the group's row of `out`. */
INLINE void put_column_sums(float (*sums)[4], struct slots slots, struct matrix out, slot_space space) {
    EACH (slot, IS_ONE_ROW ? 0 : NORM_SLOTS) {
        put_slot(space, slot, sums[slot]);
    }
    BARRIER();
    EACH (slot, NORM_SLOTS) {
        if (SEGMENT_OF(slot) < slots.row_segments) {
            NO_UNROLL
            for (int row = 1; row < slots.rows; row++) {
                float other[4];
                spread(other, space[SEGMENT_OF(slot) + row * slots.row_segments][LANE]);
                EACH (i, 4) {
                    sums[slot][i] += other[i];
                }
            }
            merge(sums[slot], 4, known_fp32(out), GROUP(0), slots.column[slot]);
        }
    }
    BARRIER();
}

/* The operands of OP_NORM_BACKWARD. All are [rows, width], but for gain[1, width] and statistics[rows, 2]. */
struct norm_operands {
    struct matrix gradient, x, gain, statistics, addend, dx, copy;
    struct norm_settings settings;
};

/* Writes the gradient of a norm's input for the group's rows from `first` on, and adds their terms to dgain and dbias.
 * With `parks_dgain`, dgain is in `dgain_space` between calls, which frees the registers for a second group on a
 * multiprocessor. With z the normalised input and g = gradient * gain: dx = scale * (g - mean(g) - z * mean(g z)) +
 * addend */
INLINE void differentiate_rows(const struct norm_operands *n, struct slots slots, int first, float (*dgain)[4],
                               float (*dbias)[4], bool parks_dgain, slot_space dgain_space,
                               LOCAL struct row_sums *space) {
    struct fetched gradients[NORM_SLOTS];
    float z[NORM_SLOTS][4], g[NORM_SLOTS][4], addends[NORM_SLOTS][4];
    float means[NORM_SLOTS], scales[NORM_SLOTS];
    float sums[2][NORM_SLOTS] = {{0}};
    EACH (slot, NORM_SLOTS) {
        const int row = first + slots.row[slot];
        gradients[slot] = fetch(4, n->gradient, row, slots.column[slot]);
        load(z[slot], 4, n->x, row, slots.column[slot]);
        means[slot] = *float_at(n->statistics, min(row, n->x.rows - 1), 0);
        scales[slot] = *float_at(n->statistics, min(row, n->x.rows - 1), 1);
    }
    EACH (slot, NORM_SLOTS) {
        float gains[4];
        load(gains, 4, n->gain, 0, slots.column[slot]);
        decode(g[slot], 4, n->gradient, gradients[slot]);
        if (parks_dgain) {
            spread(dgain[slot], dgain_space[SEGMENT_OF(slot)][LANE]);
        }
        EACH (i, 4) {
            z[slot][i] = (z[slot][i] - means[slot]) * scales[slot];
            dgain[slot][i] += g[slot][i] * z[slot][i];
            dbias[slot][i] += g[slot][i];
            g[slot][i] *= gains[i] + n->settings.gain_offset;
            sums[0][slot] += g[slot][i];
            sums[1][slot] += g[slot][i] * z[slot][i];
        }
        if (parks_dgain) {
            put_slot(dgain_space, slot, dgain[slot]);
        }
    }
    BARRIER(); /* keeps the loads below from starting earlier, when there are no registers for them */
    EACH (slot, NORM_SLOTS) {
        load(addends[slot], 4, n->addend, first + slots.row[slot], slots.column[slot]);
    }
    sum_along_rows(sums, 2, slots, space);
    RECOMPUTE_FROM(first);
    EACH (slot, NORM_SLOTS) {
        float mean_g = n->settings.centres ? sums[0][slot] * slots.inverse_width : 0;
        float mean_gz = sums[1][slot] * slots.inverse_width;
        EACH (i, 4) {
            g[slot][i] = (g[slot][i] - mean_g - z[slot][i] * mean_gz) * scales[slot] + addends[slot][i];
        }
        store(g[slot], 4, n->dx, first + slots.row[slot], slots.column[slot]);
        store(g[slot], 4, n->copy, first + slots.row[slot], slots.column[slot]);
    }
}

#define NORM_BACKWARD_ARGUMENTS                                                                                        \
    MATRIX(gradient), MATRIX(x), MATRIX(gain), MATRIX(statistics), MATRIX(addend), MATRIX(dx), MATRIX(dgain),          \
        MATRIX(dbias), MATRIX(copy), struct norm_settings settings

#define OPEN_NORM_BACKWARD(n)                                                                                          \
    const struct norm_operands n = {OPENED(gradient),                                                                  \
                                    known_fp32(OPENED(x)),                                                             \
                                    known_fp32(OPENED(gain)),                                                          \
                                    OPENED(statistics),                                                                \
                                    known_fp32(OPENED(addend)),                                                        \
                                    known_fp32(OPENED(dx)),                                                            \
                                    OPENED(copy),                                                                      \
                                    settings};                                                                         \
    const struct slots slots = slots_for(n.x.columns);                                                                 \
    float gain_sums[NORM_SLOTS][4] = {{0}};                                                                            \
    float bias_sums[NORM_SLOTS][4] = {{0}}

/* For a norm whose gain and bias are frozen. Its name must not be the start of the next kernel's, or Oclgrind adds that
 * kernel's local memory to this one's. */
KERNEL(GROUP_THREADS) frozen_norm_backward(NORM_BACKWARD_ARGUMENTS) {
    SHARED struct row_sums space;
    OPEN_NORM_BACKWARD(n);
    differentiate_rows(&n, slots, GROUP(0) * slots.rows, gain_sums, bias_sums, false, 0, &space);
}

/* Each group takes many rows, and writes its row of dgain[groups, width] and dbias[groups, width]. */
BOUNDED_KERNEL(GROUP_THREADS, IS_REGULAR && !IS_ONE_ROW ? 2 : 1) norm_backward_sums(NORM_BACKWARD_ARGUMENTS) {
    SHARED struct row_sums space;
    SHARED float4 column_space[SEGMENTS][WARP_THREADS];
    OPEN_NORM_BACKWARD(n);
    EACH (slot, IS_ONE_ROW ? 0 : NORM_SLOTS) {
        put_slot(column_space, slot, gain_sums[slot]);
    }
    for (int first = GROUP(0) * slots.rows; first < n.x.rows; first += GROUPS(0) * slots.rows) {
        differentiate_rows(&n, slots_for(n.x.columns), first, gain_sums, bias_sums, !IS_ONE_ROW, column_space, &space);
    }
    EACH (slot, IS_ONE_ROW ? 0 : NORM_SLOTS) {
        spread(gain_sums[slot], column_space[SEGMENT_OF(slot)][LANE]);
    }
    put_column_sums(gain_sums, slots_for(n.x.columns), OPENED(dgain), column_space);
    put_column_sums(bias_sums, slots_for(n.x.columns), OPENED(dbias), column_space);
}
