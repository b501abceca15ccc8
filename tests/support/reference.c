/* The formula of each op, in double precision; see reference.h. */
#include "support/reference.h"

#include "runtime/dropout.h"
#include "support/testing.h"

/* One op that the reference is running. */
struct step {
    const struct reference *reference;
    const struct op *op;
};

struct reference reference_create(const struct program *program) {
    struct reference reference = {program, scratch_memory(program->value_count, sizeof(double *))};
    for (int i = 0; i < program->value_count; i++) {
        const struct value *value = &program->values[i];
        reference.values[i] =
            value->whole && value->role == ROLE_ACTIVATION
                ? reference.values[value->whole] + value->first_row * value->columns
                : scratch_memory(value->role == ROLE_SCRATCH ? 0 : value->rows * value->columns, sizeof(double));
    }
    return reference;
}

static const struct value *value_of(struct step step, int operand) {
    return &step.reference->program->values[step.op->operands[operand].value];
}

static int64_t rows(struct step step, int operand) {
    const struct value *value = value_of(step, operand);
    return value->rows_kind == ROWS_FIXED ? value->rows : step.reference->state.rows[value->rows_kind];
}

static int64_t columns(struct step step, int operand) {
    return step.op->operands[operand].columns;
}

static double *at(struct step step, int operand, int64_t row, int64_t column) {
    struct view view = step.op->operands[operand];
    int64_t stride = value_of(step, operand)->columns;
    return step.reference->values[view.value] + view.first +
           (view.transposed ? column * stride + row : row * stride + column);
}

static double at_or(struct step step, int operand, int64_t row, int64_t column, double absent) {
    return step.op->operands[operand].value ? *at(step, operand, row, column) : absent;
}

static double dropout(struct step step, int places, int64_t row, int64_t group, int64_t column) {
    double rate = step.op->dropout.rate;
    if (rate == 0) {
        return 1;
    }
    const int32_t place[] = {(int32_t)*at(step, places, row, 0), (int32_t)*at(step, places, row, 1)};
    uint64_t site_key = dropout_mask(step.op->dropout, step.reference->state.dropout_key).site_key;
    return dropout_bits(dropout_row_key(site_key, place, group), (uint32_t)column) < floor(rate * 0x1p31)
               ? 0
               : 1 / (1 - rate);
}

static void embed(struct step step) {
    for (int64_t r = 0; r < rows(step, EMBED_OUT); r++) {
        int64_t id = (int64_t)*at(step, EMBED_IDS, r, 0) - step.op->first_row;
        int64_t slot = (int64_t)at_or(step, EMBED_SLOTS, id, 0, -1);
        for (int64_t c = 0; c < columns(step, EMBED_OUT); c++) {
            double entry = slot >= 0 ? *at(step, EMBED_ROWS, slot, c) : *at(step, EMBED_TABLE, id, c);
            *at(step, EMBED_OUT, r, c) = step.op->scale * entry + at_or(step, EMBED_ADDEND, r, c, 0);
        }
    }
}

static void norm(struct step step) {
    int64_t count = columns(step, NORM_GAIN);
    int64_t heads = columns(step, NORM_X) / count;
    for (int64_t i = 0; i < rows(step, NORM_X) * heads; i++) {
        const double *x = at(step, NORM_X, i / heads, i % heads * count);
        double *out = at(step, NORM_OUT, i / heads, i % heads * count);
        double *statistics = at(step, NORM_STATISTICS, i / heads, i % heads * 2);
        double mean = 0;
        double variance = 0;
        for (int64_t c = 0; step.op->centres && c < count; c++) {
            mean += x[c] / (double)count;
        }
        for (int64_t c = 0; c < count; c++) {
            variance += pow(x[c] - mean, 2) / (double)count;
        }
        double scale = 1 / sqrt(variance + step.op->epsilon);
        for (int64_t c = 0; c < count; c++) {
            out[c] = (x[c] - mean) * scale * (step.op->gain_offset + *at(step, NORM_GAIN, 0, c)) +
                     at_or(step, NORM_BIAS, 0, c, 0);
        }
        statistics[0] = mean;
        statistics[1] = scale;
    }
}

static double gelu(double x) {
    return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

static double activate(struct step step, double x) {
    return step.op->activation == ACTIVATION_GELU_TANH ? gelu(x)
           : step.op->activation == ACTIVATION_GELU    ? x / 2 * (1 + erf(x / M_SQRT2))
           : step.op->activation == ACTIVATION_RELU    ? fmax(x, 0)
           : step.op->activation == ACTIVATION_TANH    ? tanh(x)
           : step.op->activation == ACTIVATION_SILU    ? x / (1 + exp(-x))
                                                       : x;
}

static double dot(const double *a, const double *b, int64_t b_stride, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += a[i] * b[i * b_stride];
    }
    return sum;
}

/* One element of x b. It ignores a transposed x, which only the backward pass has. */
static double product(struct step step, int64_t row, int64_t column) {
    int64_t b_stride = step.op->operands[MATMUL_B].transposed ? 1 : value_of(step, MATMUL_B)->columns;
    return dot(at(step, FUSED_X, row, 0), at(step, MATMUL_B, 0, column), b_stride, columns(step, FUSED_X));
}

static void pointwise(struct step step) {
    for (int64_t r = 0; r < rows(step, FUSED_OUT); r++) {
        for (int64_t c = 0; c < columns(step, FUSED_OUT); c++) {
            double x = step.op->kind == OP_MATMUL ? product(step, r, c) : *at(step, FUSED_X, r, c);
            x += at_or(step, FUSED_BIAS, 0, c, 0);
            if (step.op->operands[FUSED_SLOPE].value) {
                *at(step, FUSED_SLOPE, r, c) = (activate(step, x + 1e-6) - activate(step, x - 1e-6)) / 2e-6;
            }
            x = activate(step, x) * (step.op->scale == 0 ? 1 : step.op->scale);
            x *= at_or(step, FUSED_FACTOR, r, c, 1) * dropout(step, FUSED_PLACES, r, 0, c);
            *at(step, FUSED_OUT, r, c) = x + at_or(step, FUSED_ADDEND, r, c, 0);
        }
    }
}

/* RoPE as a product of complex numbers, whose real and imaginary parts are the two halves of a head. */
static void rotate(struct step step) {
    int64_t half = columns(step, ROTATE_TABLE) / 2;
    int64_t size = columns(step, ROTATE_X) / step.op->heads;
    for (int64_t r = 0; r < rows(step, ROTATE_X); r++) {
        const double *x = at(step, ROTATE_X, r, 0);
        const double *table = at(step, ROTATE_TABLE, r, 0);
        for (int64_t c = 0; c < columns(step, ROTATE_X); c++) {
            int64_t i = c % size;
            *at(step, ROTATE_OUT, r, c) = i < half       ? x[c] * table[i] - x[c + half] * table[half + i]
                                          : i < 2 * half ? x[c] * table[i - half] + x[c - half] * table[i]
                                                         : x[c];
        }
    }
}

static double log_sum_exp(const double *x, int64_t count) {
    double maximum = -INFINITY;
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        maximum = fmax(maximum, x[i]);
    }
    for (int64_t i = 0; i < count; i++) {
        sum += exp(x[i] - maximum);
    }
    return maximum + log(sum);
}

static int64_t key_row(struct step step, int64_t span, int64_t key) {
    return (int64_t)at_or(step, ATTENTION_KEY_ROWS, span, key,
                          *at(step, ATTENTION_SPANS, span, SPAN_FIRST_KEY) + (double)key) %
           rows(step, ATTENTION_K);
}

static void attend(struct step step, int64_t row, int64_t head, int64_t span, int64_t keys, double *scores) {
    int64_t size = columns(step, ATTENTION_Q) / step.op->heads;
    int64_t shared = head / (columns(step, ATTENTION_Q) / columns(step, ATTENTION_K)) * size;
    const double *extent = at(step, ATTENTION_SPANS, span, 0);
    int64_t position = row - (int64_t)(extent[SPAN_FIRST_QUERY] + extent[SPAN_QUERIES] - extent[SPAN_KEYS]);
    int64_t first = step.op->window ? max64(keys - step.op->window, 0) : 0;
    if (step.op->window && !step.op->is_causal) {
        first = max64(position - step.op->window / 2, 0);
        keys = min64(keys, position + step.op->window / 2 + 1);
    }
    for (int64_t key = first; key < keys; key++) {
        scores[key] = step.op->scale * dot(at(step, ATTENTION_Q, row, head * size),
                                           at(step, ATTENTION_K, key_row(step, span, key), shared), 1, size) +
                      at_or(step, ATTENTION_BIAS, position - key + step.op->longest - 1, head, 0);
    }
    double log_sum = log_sum_exp(scores + first, keys - first);
    for (int64_t key = first; key < keys; key++) {
        scores[key] = exp(scores[key] - log_sum) * dropout(step, ATTENTION_PLACES, row, head, key);
    }
    double *out = memset(at(step, ATTENTION_OUT, row, head * size), 0, (size_t)size * sizeof(double));
    for (int64_t key = first; key < keys; key++) {
        const double *value = at(step, ATTENTION_V, key_row(step, span, key), shared);
        for (int64_t c = 0; c < size; c++) {
            out[c] += scores[key] * value[c];
        }
    }
    *at(step, ATTENTION_LOG_SUM, row, head) = log_sum;
}

static void attention(struct step step) {
    double *scores = scratch_memory(step.op->longest, sizeof(double));
    for (int64_t s = 0; s < rows(step, ATTENTION_SPANS) && rows(step, ATTENTION_Q) > 0; s++) {
        const double *span = at(step, ATTENTION_SPANS, s, 0);
        for (int64_t query = 0; query < (int64_t)span[SPAN_QUERIES]; query++) {
            int64_t visible =
                (int64_t)span[SPAN_KEYS] - (step.op->is_causal ? (int64_t)span[SPAN_QUERIES] - query - 1 : 0);
            for (int64_t head = 0; head < step.op->heads; head++) {
                attend(step, (int64_t)span[SPAN_FIRST_QUERY] + query, head, s, visible, scores);
            }
        }
    }
}

static void head_loss(struct step step) {
    int64_t classes = rows(step, HEAD_WEIGHT);
    double smoothing = step.op->smoothing;
    double *logits = scratch_memory(classes, sizeof(double));
    for (int64_t r = 0; r < rows(step, HEAD_X); r++) {
        for (int64_t v = 0; v < classes; v++) {
            logits[v] = dot(at(step, HEAD_X, r, 0), at(step, HEAD_WEIGHT, v, 0), 1, columns(step, HEAD_X));
        }
        for (int64_t j = 0; j < columns(step, HEAD_ROW_LOGITS); j++) {
            logits[(int64_t)*at(step, HEAD_ROW_IDS, j, 0)] = *at(step, HEAD_ROW_LOGITS, r, j);
        }
        for (int64_t v = 0; v < classes; v++) {
            logits[v] += at_or(step, HEAD_BIAS, 0, v, 0);
            for (int64_t k = 0; k < columns(step, HEAD_LOW_RANK); k++) {
                logits[v] += *at(step, HEAD_LOW_RANK, r, k) * *at(step, HEAD_LORA_B, v, k);
            }
        }
        double log_sum = log_sum_exp(logits, classes);
        double loss = 0;
        for (int64_t v = 0; v < classes; v++) {
            double wanted =
                smoothing / (double)classes + (v == (int64_t)*at(step, HEAD_TARGETS, r, 0) ? 1 - smoothing : 0);
            loss -= wanted * (logits[v] - log_sum);
        }
        *at(step, HEAD_LOSSES, r, 0) = loss;
    }
}

/* Adds the logits of a slice to the statistics one by one. */
static void sliced_log_sum_exp(struct step step) {
    double smoothing = step.op->smoothing;
    for (int64_t r = 0; r < rows(step, SLICED_LOGITS); r++) {
        double *kept = at(step, SLICED_STATISTICS, r, 0);
        for (int64_t v = 0, id = step.op->first_row; v < columns(step, SLICED_LOGITS); v++, id++) {
            double logit = *at(step, SLICED_LOGITS, r, v);
            double maximum = id ? fmax(kept[STATISTIC_MAXIMUM], logit) : logit;
            double wanted =
                smoothing / step.op->vocabulary + (id == (int64_t)*at(step, SLICED_TARGETS, r, 0)) * (1 - smoothing);
            kept[STATISTIC_SUM] =
                (id ? kept[STATISTIC_SUM] * exp(kept[STATISTIC_MAXIMUM] - maximum) : 0) + exp(logit - maximum);
            kept[STATISTIC_EXPECTED] = (id ? kept[STATISTIC_EXPECTED] : 0) + wanted * logit;
            kept[STATISTIC_MAXIMUM] = maximum;
        }
        *at(step, SLICED_OUT, r, 0) = kept[STATISTIC_MAXIMUM] + log(kept[STATISTIC_SUM]) - kept[STATISTIC_EXPECTED];
    }
}

static void mean_pool(struct step step) {
    for (int64_t s = 0; s < rows(step, POOL_SPANS); s++) {
        const double *span = at(step, POOL_SPANS, s, 0);
        for (int64_t c = 0; c < columns(step, POOL_X); c++) {
            *at(step, POOL_OUT, s, c) = 0;
            for (int64_t r = 0; r < (int64_t)span[SPAN_QUERIES]; r++) {
                *at(step, POOL_OUT, s, c) +=
                    *at(step, POOL_X, (int64_t)span[SPAN_FIRST_QUERY] + r, c) / span[SPAN_QUERIES];
            }
        }
    }
}

static void loss_of_outputs(struct step step) {
    const int64_t count = columns(step, OUTPUT_LOSS_X);
    const enum output_loss kind = step.op->loss;
    for (int64_t r = 0; r < rows(step, OUTPUT_LOSS_X); r++) {
        const double *x = at(step, OUTPUT_LOSS_X, r, 0);
        const double *y = at(step, OUTPUT_LOSS_WANTED, r, 0);
        double loss = 0;
        for (int64_t c = 0; c < count; c++) {
            const double p = 1 / (1 + exp(-x[c]));
            loss += kind == LOSS_CROSS_ENTROPY ? -y[c] * (x[c] - log_sum_exp(x, count))
                    : kind == LOSS_BINARY      ? -(y[c] * log(p) + (1 - y[c]) * log(1 - p)) / (double)count
                    : kind == LOSS_SQUARED     ? pow(x[c] - y[c], 2) / (double)count
                                               : x[c] * y[c];
        }
        *at(step, OUTPUT_LOSS_LOSSES, r, 0) = loss;
    }
}

static void set_columns(struct step step) {
    for (int64_t r = 0; r < rows(step, COLUMNS_X); r++) {
        for (int64_t j = 0; j < columns(step, COLUMNS_X); j++) {
            int64_t id = (int64_t)*at(step, COLUMNS_IDS, j, 0);
            *at(step, COLUMNS_OUT, r, id) = *at(step, COLUMNS_X, r, j) + at_or(step, COLUMNS_BIAS, 0, id, 0);
        }
    }
}

static void cache_append(struct step step) {
    for (int64_t r = 0; r < rows(step, CACHE_X); r++) {
        memcpy(at(step, CACHE_OUT, (int64_t)*at(step, CACHE_SLOTS, r, 0) % rows(step, CACHE_OUT), 0),
               at(step, CACHE_X, r, 0), (size_t)columns(step, CACHE_X) * sizeof(double));
    }
}

/* A token's rank is the number of likelier tokens. */
static void best_tokens(struct step step) {
    int64_t classes = columns(step, BEST_LOGITS);
    for (int64_t r = 0; r < rows(step, BEST_LOGITS); r++) {
        const double *logits = at(step, BEST_LOGITS, r, 0);
        for (int64_t v = 0; v < classes; v++) {
            int64_t rank = 0;
            for (int64_t other = 0; other < classes; other++) {
                rank += logits[other] > logits[v];
            }
            if (rank < columns(step, BEST_IDS)) {
                *at(step, BEST_IDS, r, rank) = (double)v;
                *at(step, BEST_SCORES, r, rank) = logits[v] - log_sum_exp(logits, classes);
            }
        }
    }
}

static void total(struct step step) {
    const double *x = at(step, SUM_X, 0, 0);
    const double one = 1;
    enum merge merge = step.op->operands[SUM_OUT].merge;
    bool adds = merge == MERGE_ADD || (merge == MERGE_ADD_ON_REPEAT && step.reference->state.is_repeat);
    *at(step, SUM_OUT, 0, 0) =
        (adds ? *at(step, SUM_OUT, 0, 0) : 0) +
        dot(x, step.op->squares ? x : &one, step.op->squares, rows(step, SUM_X) * columns(step, SUM_X));
}

/* Algorithm 2 of Loshchilov and Hutter (2019). Moments in 8 bits are held as roots, and are not rounded here. */
static void adamw(struct step step) {
    const struct update_settings *s = &step.reference->state.update;
    bool has_roots = value_of(step, UPDATE_FIRST)->type == TYPE_INT8;
    for (int64_t i = 0; i < rows(step, UPDATE_WEIGHT) * columns(step, UPDATE_WEIGHT); i++) {
        double g = *at(step, UPDATE_GRADIENT, 0, i) * s->gradient_scale;
        double *w = at(step, UPDATE_WEIGHT, 0, i);
        double *first = at(step, UPDATE_FIRST, 0, i);
        double *second = at(step, UPDATE_SECOND, 0, i);
        double m = s->beta1 * (has_roots ? *first * fabs(*first) : *first) + (1 - s->beta1) * g;
        double v = s->beta2 * pow(*second, has_roots ? 4 : 1) + (1 - s->beta2) * g * g;
        double m_hat = m / (1 - pow(s->beta1, (double)s->step));
        double v_hat = v / (1 - pow(s->beta2, (double)s->step));
        *w -= s->adamw_rate * m_hat / (sqrt(v_hat) + 1e-8) +
              (step.op->decays ? s->learning_rate * s->weight_decay * *w : 0);
        *first = has_roots ? copysign(sqrt(fabs(m)), m) : m;
        *second = pow(v, has_roots ? 0.25 : 1);
    }
}

static void sgd(struct step step) {
    const struct update_settings *s = &step.reference->state.update;
    for (int64_t i = 0; i < rows(step, UPDATE_WEIGHT) * columns(step, UPDATE_WEIGHT); i++) {
        double direction = s->beta1 * at_or(step, UPDATE_FIRST, 0, i, 0) +
                           *at(step, UPDATE_GRADIENT, 0, i) * (step.op->is_muon_step ? 1 : s->gradient_scale);
        double *w = at(step, UPDATE_WEIGHT, 0, i);
        *w -= s->learning_rate * (direction + (step.op->decays ? s->weight_decay * *w : 0));
        if (step.op->operands[UPDATE_FIRST].value) {
            *at(step, UPDATE_FIRST, 0, i) = direction;
        }
    }
}

/* Algorithm 4 of Shazeer and Stern (2018), with means for its sums and a given learning rate. */
static void adafactor(struct step step) {
    const struct update_settings *s = &step.reference->state.update;
    const int64_t n = rows(step, UPDATE_WEIGHT);
    const int64_t m = columns(step, UPDATE_WEIGHT);
    const double beta = 1 - pow((double)s->step, -0.8);
    double *r = at(step, UPDATE_FIRST, 0, 0);
    double *c = at(step, UPDATE_SECOND, 0, 0);
    double *u = scratch_memory(n * m, sizeof(double));
    double mean = 0;
    for (int64_t i = 0; i < n * m; i++) {
        u[i] = *at(step, UPDATE_GRADIENT, 0, i) * s->gradient_scale;
        r[i / m] = (i % m == 0 ? beta : 1) * r[i / m] + (1 - beta) * (u[i] * u[i] + 1e-30) / (double)m;
        c[i % m] = (i / m == 0 ? beta : 1) * c[i % m] + (1 - beta) * (u[i] * u[i] + 1e-30) / (double)n;
    }
    for (int64_t i = 0; i < n; i++) {
        mean += r[i] / (double)n;
    }
    for (int64_t i = 0; i < n * m; i++) {
        u[i] /= sqrt(r[i / m] * c[i % m] / mean);
    }
    double divisor = fmax(1, sqrt(dot(u, u, 1, n * m) / (double)(n * m)));
    for (int64_t i = 0; i < n * m; i++) {
        double *w = at(step, UPDATE_WEIGHT, 0, i);
        *w -= s->learning_rate * (u[i] / divisor + (step.op->decays ? s->weight_decay * *w : 0));
    }
}

/* X = a X + b (X X') X + c (X X')^2 X, for an X of [n, m]. */
static void iterate_newton_schulz(double *x, int64_t n, int64_t m) {
    double *gram = scratch_memory(n * n, sizeof(double));
    double *once = scratch_memory(n * m, sizeof(double));
    for (int64_t i = 0; i < n * n; i++) {
        gram[i] = dot(x + i / n * m, x + i % n * m, 1, m);
    }
    for (int64_t i = 0; i < n * m; i++) {
        once[i] = dot(gram + i / m * n, x + i % m, m, n);
    }
    for (int64_t i = 0; i < n * m; i++) {
        x[i] = 3.4445 * x[i] - 4.775 * once[i] + 2.0315 * dot(gram + i / m * n, once + i % m, m, n);
    }
}

/* Jordan et al. (2024). */
static void muon(struct step step) {
    const struct update_settings *s = &step.reference->state.update;
    const int64_t count = rows(step, MUON_GRADIENT) * columns(step, MUON_GRADIENT);
    double *x = at(step, MUON_DIRECTION, 0, 0);
    for (int64_t i = 0; i < count; i++) {
        double g = *at(step, MUON_GRADIENT, 0, i) * s->gradient_scale;
        double *momentum = at(step, MUON_MOMENTUM, 0, i);
        *momentum = s->beta1 * *momentum + (1 - s->beta1) * g;
        x[i] = s->beta1 * *momentum + (1 - s->beta1) * g;
    }
    double norm = fmax(sqrt(dot(x, x, 1, count)), 1e-7);
    for (int64_t i = 0; i < count; i++) {
        x[i] /= norm;
    }
}

/* With the scale of Liu et al. (2025). */
static void orthogonalize(struct step step) {
    const int64_t n = rows(step, ORTHOGONALIZE_X) / step.op->matrices;
    const int64_t m = columns(step, ORTHOGONALIZE_X);
    for (int matrix = 0; matrix < step.op->matrices; matrix++) {
        double *x = memcpy(at(step, ORTHOGONALIZE_OUT, matrix * n, 0), at(step, ORTHOGONALIZE_X, matrix * n, 0),
                           (size_t)(n * m) * sizeof *x);
        for (int i = 0; i < MUON_ITERATIONS; i++) {
            iterate_newton_schulz(x, n, m);
        }
        for (int64_t i = 0; i < n * m; i++) {
            x[i] *= 0.2 * sqrt(fmax((double)n, (double)m));
        }
    }
}

void reference_run(const struct reference *reference, const struct op *op) {
    static void (*const formulas[OP_KIND_COUNT])(struct step) = {
        [OP_EMBED] = embed,
        [OP_NORM] = norm,
        [OP_MATMUL] = pointwise,
        [OP_POINTWISE] = pointwise,
        [OP_ROTATE] = rotate,
        [OP_ATTENTION] = attention,
        [OP_HEAD_LOSS] = head_loss,
        [OP_MEAN_POOL] = mean_pool,
        [OP_OUTPUT_LOSS] = loss_of_outputs,
        [OP_LOG_SUM_EXP] = sliced_log_sum_exp,
        [OP_SET_COLUMNS] = set_columns,
        [OP_CACHE_APPEND] = cache_append,
        [OP_BEST_TOKENS] = best_tokens,
        [OP_TOTAL] = total,
        [OP_ADAMW] = adamw,
        [OP_ADAFACTOR] = adafactor,
        [OP_SGD] = sgd,
        [OP_MUON] = muon,
        [OP_ORTHOGONALIZE] = orthogonalize,
    };
    check(formulas[op->kind], "%s has no reference", op_describe(op->kind)->name);
    formulas[op->kind]((struct step){reference, op});
}
