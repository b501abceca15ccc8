/* Cross-entropy and top-k over logits[rows, vocabulary], with a group for each row, and the kernels that
 * replace the logits of trained rows. */

struct row_summary {
    float maximum;
    float sum; /* of exp(logit - maximum) */
    float mean;
};

/* A thread has this many loads of four logits in flight, so that a few groups can keep a card's memory busy. */
#define LOGIT_LOADS 8
#define LOGIT_STEP (4 * GROUP_THREADS)

INLINE void load_logits(float (*x)[4], struct matrix logits, int row, int column) {
    EACH (i, LOGIT_LOADS) {
        load(x[i], 4, known_fp32(logits), row, column + i * LOGIT_STEP);
    }
}

/* An online softmax, which finds the maximum and the sum in one pass. */
INLINE struct row_summary summarise(struct matrix logits, int row, LOCAL float *smem) {
    float maximum = -3e38f;
    float sum = 0;
    float plain_sum = 0;
    for (int column = THREAD * 4; column < logits.columns; column += LOGIT_LOADS * LOGIT_STEP) {
        float x[LOGIT_LOADS][4];
        float earlier = maximum;
        load_logits(x, logits, row, column);
        EACH (i, 4 * LOGIT_LOADS) {
            plain_sum += x[i / 4][i % 4];
            x[i / 4][i % 4] = i / 4 * LOGIT_STEP + i % 4 < logits.columns - column ? x[i / 4][i % 4] : -INFINITY;
            maximum = fmax(maximum, x[i / 4][i % 4]);
        }
        sum *= exponential(earlier - maximum);
        EACH (i, 4 * LOGIT_LOADS) {
            sum += exponential(x[i / 4][i % 4] - maximum);
        }
    }
    struct row_summary summary;
    summary.maximum = group_max(maximum, smem);
    summary.sum = group_sum(sum * exponential(maximum - summary.maximum), smem);
    summary.mean = group_sum(plain_sum, smem) / logits.columns;
    return summary;
}

/* Writes a row of the gradient of the loss. It starts at the row's end, which is likeliest to be in the cache still. */
INLINE void write_gradient(struct matrix gradient, struct matrix logits, int row, int target,
                           struct row_summary summary, struct loss_settings settings) {
    const int step = LOGIT_LOADS * LOGIT_STEP;
    const float inverse = 1 / summary.sum;
    const float uniform = settings.smoothing / logits.columns;
    for (int column = (logits.columns - 1) / step * step + THREAD * 4; column >= 0; column -= step) {
        float x[LOGIT_LOADS][4];
        load_logits(x, logits, row, column);
        EACH (quad, LOGIT_LOADS) {
            EACH (i, 4) {
                float expected =
                    quad * LOGIT_STEP + i == target - column ? uniform + (1 - settings.smoothing) : uniform;
                x[quad][i] = (exponential(x[quad][i] - summary.maximum) * inverse - expected) * settings.scale;
            }
            store(x[quad], 4, gradient, row, column + quad * LOGIT_STEP);
        }
    }
}

/* The settings for one row, whose gradient weights[rows, 1] multiply if they are present. */
INLINE struct loss_settings weighted(struct loss_settings settings, struct matrix weights, int row) {
    settings.scale *= is_present(weights) ? *float_at(weights, row, 0) : 1;
    return settings;
}

/* Writes losses[rows, 1] for targets[rows, 1] and, if it is present, gradient[rows, vocabulary], which may be the
 * logits themselves. With label smoothing the target class has 1 - smoothing, and all classes share `smoothing`. A
 * group takes several rows in turn, so that fewer rows compete for the cache. */
KERNEL(GROUP_THREADS)
cross_entropy(MATRIX(logits), MATRIX(targets), MATRIX(losses), MATRIX(gradient), MATRIX(weights),
              struct loss_settings settings) {
    SHARED float smem[GROUP_THREADS];
    OPEN5(logits, targets, losses, gradient, weights);
    for (int row = GROUP(0); row < logits.rows; row += GROUPS(0)) {
        int target = *integer_at(targets, row, 0);
        float target_logit = *float_at(logits, row, target);
        struct row_summary summary = summarise(logits, row, smem);
        if (THREAD == 0) {
            float expected = (1 - settings.smoothing) * target_logit + settings.smoothing * summary.mean;
            *float_at(losses, row, 0) = logarithm(summary.sum) + (summary.maximum - expected);
        }
        if (is_present(gradient)) {
            write_gradient(gradient, logits, row, target, summary, weighted(settings, weights, row));
        }
    }
}

/* out[r, ids[j]] = x[r, j] + bias[ids[j]], for x[rows, trained rows], with a thread for each pack of x. */
KERNEL(GROUP_THREADS) set_columns(MATRIX(x), MATRIX(ids), MATRIX(bias), MATRIX(out)) {
    OPEN4(x, ids, bias, out);
    struct coord at = thread_coord(x);
    for (int j = at.column; at.row < x.rows && j < min(at.column + PACK, x.columns); j++) {
        int id = *integer_at(ids, j, 0);
        *float_at(out, at.row, id) = *float_at(x, at.row, j) + (is_present(bias) ? *float_at(bias, 0, id) : 0);
    }
}

/* The backward pass of set_columns: moves gradient[r, ids[j]] to taken[r, j], and leaves zero in its place. */
KERNEL(GROUP_THREADS) take_columns(MATRIX(taken), MATRIX(ids), MATRIX(gradient)) {
    OPEN3(taken, ids, gradient);
    struct coord at = thread_coord(taken);
    for (int j = at.column; at.row < taken.rows && j < min(at.column + PACK, taken.columns); j++) {
        struct matrix element = submatrix(gradient, at.row, 1, *integer_at(ids, j, 0), 1);
        float x[4];
        load(x, 4, element, 0, 0);
        store(x, 4, submatrix(taken, at.row, 1, j, 1), 0, 0);
        x[0] = 0;
        store(x, 4, element, 0, 0);
    }
}

/* Top-k: writes ids[rows, k] and their log-probabilities, scores[rows, k]. Each of k passes finds the best token that
 * ranks after the last one found. An id fits a float exactly, so a float reduction can pick the lowest. */
KERNEL(GROUP_THREADS) best_tokens(MATRIX(logits), MATRIX(ids), MATRIX(scores)) {
    SHARED float smem[GROUP_THREADS];
    OPEN3(logits, ids, scores);
    int row = GROUP(0);
    struct row_summary summary = summarise(logits, row, smem);
    float last = INFINITY;
    int last_id = -1;
    for (int rank = 0; rank < ids.columns; rank++) {
        float best = -INFINITY;
        int best_id = logits.columns - 1;
        for (int column = THREAD * PACK; column < logits.columns; column += GROUP_THREADS * PACK) {
            float x[PACK];
            load(x, PACK, logits, row, column);
            EACH (i, PACK) {
                bool is_candidate =
                    column + i < logits.columns && (x[i] < last || (x[i] == last && column + i > last_id));
                best_id = is_candidate && x[i] > best ? column + i : best_id;
                best = is_candidate ? fmax(best, x[i]) : best;
            }
        }
        last = group_max(best, smem);
        last_id = -(int)group_max((float)-(best == last ? best_id : logits.columns - 1), smem);
        if (THREAD == 0) {
            *integer_at(ids, row, rank) = last_id;
            *float_at(scores, row, rank) = last - summary.maximum - logarithm(summary.sum);
        }
    }
}
