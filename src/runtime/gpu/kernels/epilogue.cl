/* The epilogue, which is the element-wise work of OP_POINTWISE and of a GEMM's last step, and the dropout mask as
 * runtime/dropout.h defines it. */

/* SplitMix64, as in base/random.h. */
INLINE uint64_t random_at(uint64_t key, uint64_t counter) {
    uint64_t bits = key + (counter + 1) * 0x9E3779B97F4A7C15UL;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9UL;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBUL;
    return bits ^ bits >> 31;
}

/* The dropout key of one row. places[rows, 2] holds each token's example and position. */
INLINE uint64_t dropout_key(struct dropout_mask mask, struct matrix places, int row, int head) {
    uint64_t example = (uint32_t)*integer_at(places, row, PLACE_EXAMPLE);
    uint64_t position = (uint32_t)*integer_at(places, row, PLACE_POSITION);
    return random_at(random_at(mask.site_key, example << 32 | position), head);
}

/* 1 / (1 - rate) for an element that dropout keeps, and otherwise 0. */
INLINE float dropout_factor(struct dropout_mask mask, uint64_t key, int column) {
    uint32_t bits = (uint32_t)column * DROPOUT_STEP + (uint32_t)key;
    bits = (bits ^ bits >> 16) * DROPOUT_FIRST_MULTIPLIER;
    bits = (bits ^ bits >> 15 ^ (uint32_t)(key >> 32)) * DROPOUT_SECOND_MULTIPLIER;
    return (bits ^ bits >> 16) >> 1 < mask.threshold ? 0 : mask.scale;
}

/* Returns the activation of x, and sets `slope` to its derivative. GELU's tanh approximation and SiLU are both x
 * sigmoid(u), where u = x (linear + cubic x^2). */
INLINE float activate(int activation, float x, float *slope) {
    if (activation == ACTIVATION_RELU) {
        *slope = x > 0 ? 1 : 0;
        return x < 0 ? 0 : x;
    }
    if (activation == ACTIVATION_TANH) {
        float y = 2 / (1 + exponential(-2 * x)) - 1;
        *slope = 1 - y * y;
        return y;
    }
    if (activation == ACTIVATION_GELU) {
        const float c[5] = NORMAL_TAIL_TERMS;
        float density = exponential(-0.5f * x * x) * NORMAL_DENSITY_AT_ZERO;
        float t = 1 / (1 + NORMAL_TAIL_SCALE * fabs(x));
        float tail = density * t * (c[0] + t * (c[1] + t * (c[2] + t * (c[3] + t * c[4]))));
        float below = x < 0 ? tail : 1 - tail;
        *slope = below + x * density;
        return x * below;
    }
    float linear = activation == ACTIVATION_SILU ? 1 : 1.59576912f;
    float cubic = activation == ACTIVATION_SILU ? 0 : 0.044715f * linear;
    float sigmoid = 1 / (1 + exponential(-x * (linear + cubic * x * x)));
    *slope = sigmoid + x * sigmoid * (1 - sigmoid) * (linear + 3 * cubic * x * x);
    return x * sigmoid;
}

/* `bias` is [1, columns] and `places` [rows, 2]; the others are [rows, columns]. `slope` gets the activation's
 * derivative, for the backward pass. All but `out` may be absent. */
struct epilogue {
    struct matrix bias, factor, places, addend, out, slope;
    struct epilogue_settings settings;
};

#define EPILOGUE_ARGUMENTS                                                                                             \
    MATRIX(bias), MATRIX(factor), MATRIX(places), MATRIX(addend), MATRIX(out), MATRIX(slope),                          \
        struct epilogue_settings settings

#define OPEN_EPILOGUE(name)                                                                                            \
    OPEN6(bias, factor, places, addend, out, slope);                                                                   \
    const struct epilogue name = {bias, factor, places, addend, out, slope, settings}

/* out = dropout(activation(x + bias) * factor * scale) + addend, for x[count]. The row must exist. */
INLINE void apply_epilogue(const struct epilogue *epilogue, float *x, int count, int row, int column) {
    const struct epilogue_settings settings = epilogue->settings;
    const bool saves_input = USES_HALVES && settings.saves_gelu_input;
    float other[PACK];
    if (is_present(epilogue->bias)) {
        add_from(x, count, epilogue->bias, 0, column);
    }
    if (settings.activation != ACTIVATION_NONE) {
        EACH (i, count) {
            const float input = x[i];
            x[i] = activate(settings.activation, input, &other[i]);
            other[i] = saves_input ? input : other[i];
        }
        if (is_present(epilogue->slope)) {
            store(other, count, epilogue->slope, row, column);
        }
    }
    if (is_present(epilogue->factor)) {
        load(other, count, epilogue->factor, row, column);
        if (saves_input) {
            EACH (i, count) {
                activate(ACTIVATION_GELU_TANH, other[i], &other[i]);
            }
        }
        EACH (i, count) {
            x[i] *= other[i];
        }
    }
    EACH (i, count) {
        x[i] *= settings.scale == 0 ? 1 : settings.scale;
    }
    if (settings.mask.threshold) {
        uint64_t key = dropout_key(settings.mask, epilogue->places, row, 0);
        EACH (i, count) {
            x[i] *= dropout_factor(settings.mask, key, column + i);
        }
    }
    if (is_present(epilogue->addend)) {
        add_from(x, count, epilogue->addend, row, column);
    }
    merge(x, count, epilogue->out, row, column);
}
