/* Kernels that pass along rows: activations, the epilogue, LayerNorm and RMSNorm, and RoPE. An activation returns its
 * value, and puts its derivative in `slope`. */
#pragma once

#include "runtime/cpu/kernels/stored.h"

/* GELU's tanh approximation: x (1 + tanh u) / 2 = x sigmoid(2u), with u = sqrt(2 / pi) (x + 0.044715 x^3). */
INLINE vec gelu_tanh(vec x, vec *slope) {
    const float linear = (float)(M_SQRT2 * M_2_SQRTPI);
    const float cubic = 0.044715F * linear;
    vec square = x * x;
    vec sigmoid = 1.0F / (1.0F + exponential(x * multiply_add(square, splat(-cubic), splat(-linear))));
    vec y = x * sigmoid;
    *slope = multiply_add(y * (1.0F - sigmoid), multiply_add(square, splat(3 * cubic), splat(linear)), sigmoid);
    return y;
}

/* GELU is x times the normal distribution function. */
INLINE vec gelu(vec x, vec *slope) {
    const float terms[] = NORMAL_TAIL_TERMS;
    vec density = exponential(x * x * -0.5F) * NORMAL_DENSITY_AT_ZERO;
    vec t = 1.0F / multiply_add(magnitude(x), splat(NORMAL_TAIL_SCALE), splat(1));
    vec series = splat(0);
    UNROLL
    for (int i = COUNT_OF(terms) - 1; i >= 0; i--) {
        series = (series + terms[i]) * t;
    }
    vec tail = density * series;
    vec below = select_less(load_bits(&x), splat_bits(0), tail, 1.0F - tail);
    *slope = multiply_add(x, density, below);
    return x * below;
}

/* ReLU. The comparison is of integers: a positive float's bits are a positive integer. */
INLINE vec relu(vec x, vec *slope) {
    *slope = select_less(splat_bits(0), load_bits(&x), splat(1), splat(0));
    return vec_max(splat(0), x);
}

INLINE vec silu(vec x, vec *slope) {
    vec sigmoid = 1.0F / (1.0F + exponential(-x));
    vec y = x * sigmoid;
    *slope = multiply_add(y, 1.0F - sigmoid, sigmoid);
    return y;
}

INLINE vec hyperbolic_tangent(vec x, vec *slope) {
    vec y = 2.0F / (1.0F + exponential(x * -2.0F)) - 1.0F;
    *slope = 1.0F - y * y;
    return y;
}

INLINE vec activate(enum activation activation, vec x, vec *slope) {
    return activation == ACTIVATION_RELU   ? relu(x, slope)
           : activation == ACTIVATION_SILU ? silu(x, slope)
           : activation == ACTIVATION_GELU ? gelu(x, slope)
           : activation == ACTIVATION_TANH ? hyperbolic_tangent(x, slope)
                                           : gelu_tanh(x, slope);
}

INLINE float *row_of(struct matrix matrix, int64_t row) {
    return matrix.data ? matrix.data + row * matrix.stride : NULL;
}

static void apply_epilogue(const struct epilogue *epilogue, struct range rows, struct range columns) {
    const float *bias = epilogue->bias;
    const enum activation activation = epilogue->activation;
    const bool saves_input = epilogue->saves_gelu_input;
    const struct dropout_mask mask = epilogue->mask;
    const float scale = epilogue->scale;
    const int64_t end = columns.first + columns.count;
    for (int64_t row = rows.first; row < rows.first + rows.count; row++) {
        const float *x = epilogue->x.data + row * epilogue->x.stride;
        const float *factor = row_of(epilogue->factor, row);
        const float *addend = row_of(epilogue->addend, row);
        float *slopes = row_of(epilogue->slope, row);
        float *out = epilogue->out.data + row * epilogue->out.stride;
        uint64_t key = mask.threshold ? dropout_row_key(mask.site_key, epilogue->places + row * PLACE_COLUMNS, 0) : 0;
        for (int64_t i = columns.first; i < end; i += LANES) {
            int64_t live = end - i;
            vec y = load(x + i, live);
            if (bias) {
                y += load(bias + i, live);
            }
            if (activation != ACTIVATION_NONE) {
                vec slope;
                vec input = y;
                y = activate(activation, input, &slope);
                if (slopes) {
                    store(slopes + i, saves_input ? input : slope, live);
                }
            }
            if (factor) {
                vec by = load(factor + i, live);
                if (saves_input) {
                    gelu_tanh(by, &by);
                }
                y *= by;
            }
            if (scale != 0) {
                y *= scale;
            }
            if (mask.threshold) {
                y *= dropout_factor(mask, splat_bits((uint32_t)key), splat_bits((uint32_t)(key >> 32)),
                                    lane_numbers() + (uint32_t)i);
            }
            if (addend) {
                y += load(addend + i, live);
            }
            store(out + i, y, live);
        }
    }
}

static void gate_backward(enum activation activation, float *const *rows, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        vec slope;
        vec gradient = load(rows[GATE_GRADIENT] + i, count - i);
        vec activated = activate(activation, load(rows[GATE_GATE] + i, count - i), &slope);
        if (rows[GATE_DGATE]) {
            store(rows[GATE_DGATE] + i, gradient * load(rows[GATE_UP] + i, count - i) * slope, count - i);
        }
        if (rows[GATE_DUP]) {
            store(rows[GATE_DUP] + i, gradient * activated, count - i);
        }
    }
}

static void add(float *out, const float *a, const float *b, float scale, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        vec scaled = load(b + i, count - i) * scale;
        store(out + i, a ? load(a + i, count - i) + scaled : scaled, count - i);
    }
}

static float dot(const float *a, const float *b, int64_t count) {
    return dot_stored(TYPE_F32, a, b, count, 0);
}

static void norm(float *out, float *statistics, const float *x, const float *gain, const float *bias, int64_t count,
                 float epsilon, float gain_offset, bool centres) {
    vec sum = splat(0);
    for (int64_t i = 0; centres && i < count; i += LANES) {
        sum += load(x + i, count - i);
    }
    float mean = sum_lanes(sum) / (float)count;
    vec squares = splat(0);
    for (int64_t i = 0; i < count; i += LANES) {
        vec centred = fill_dead_lanes(load(x + i, count - i) - mean, count - i, 0);
        squares = multiply_add(centred, centred, squares);
    }
    float scale = 1 / sqrtf(sum_lanes(squares) / (float)count + epsilon);
    for (int64_t i = 0; i < count; i += LANES) {
        int64_t live = count - i;
        store(out + i,
              multiply_add((load(x + i, live) - mean) * scale, load(gain + i, live) + gain_offset,
                           bias ? load(bias + i, live) : splat(0)),
              live);
    }
    statistics[0] = mean;
    statistics[1] = scale;
}

/* With z the normalised input and g = gradient * gain: dx = scale * (g - mean(g) - z * mean(g z)) + addend. RMSNorm has
 * no mean(g). The row also adds to dgain and dbias. */
static void norm_backward(const struct norm_backward_row *operands, int64_t count) {
    const struct norm_backward_row row = *operands;
    const float mean = row.statistics[0];
    const float scale = row.statistics[1];
    vec sum_g = splat(0);
    vec sum_gz = splat(0);
    for (int64_t i = 0; i < count; i += LANES) {
        int64_t live = count - i;
        vec gradient = load(row.gradient + i, live);
        vec z = (load(row.x + i, live) - mean) * scale;
        vec g = gradient * (load(row.gain + i, live) + row.gain_offset);
        sum_g += g;
        sum_gz = multiply_add(g, z, sum_gz);
        store(row.dgain + i, multiply_add(gradient, z, load(row.dgain + i, live)), live);
        store(row.dbias + i, gradient + load(row.dbias + i, live), live);
    }
    float mean_g = row.centres ? sum_lanes(sum_g) / (float)count : 0;
    float mean_gz = sum_lanes(sum_gz) / (float)count;
    for (int64_t i = 0; i < count; i += LANES) {
        int64_t live = count - i;
        vec z = (load(row.x + i, live) - mean) * scale;
        vec dx = (load(row.gradient + i, live) * (load(row.gain + i, live) + row.gain_offset) - mean_g - z * mean_gz) *
                 scale;
        store(row.dx + i, row.addend ? dx + load(row.addend + i, live) : dx, live);
    }
}

static void rotate(float *out, const float *x, const float *rope_table, int64_t half, float direction) {
    for (int64_t i = 0; i < half; i += LANES) {
        int64_t live = half - i;
        vec first = load(x + i, live);
        vec second = load(x + half + i, live);
        vec cosine = load(rope_table + i, live);
        vec sine = load(rope_table + half + i, live) * direction;
        store(out + i, first * cosine - second * sine, live);
        store(out + half + i, second * cosine + first * sine, live);
    }
}
