/* Cross-entropy over one slice of the vocabulary, logits[rows, tokens of the slice], with a group for each row. The
 * slices share statistics[rows, 3]: the largest logit, the sum of exp(logit - largest), and the expected logit. */

/* Adds a slice to the statistics, and writes losses[rows, 1], which are right after the last slice. */
KERNEL(GROUP_THREADS)
log_sum_exp(MATRIX(logits), MATRIX(targets), MATRIX(statistics), MATRIX(losses), struct slice_settings settings) {
    SHARED float smem[GROUP_THREADS];
    OPEN4(logits, targets, statistics, losses);
    int row = GROUP(0);
    struct row_summary summary = summarise(logits, row, smem);
    if (THREAD == 0) {
        GLOBAL float *kept = float_at(statistics, row, 0);
        int target = *integer_at(targets, row, 0) - settings.first;
        float smoothing = settings.loss.smoothing;
        float maximum = summary.maximum;
        float sum = summary.sum;
        float expected = smoothing * summary.mean * logits.columns / settings.vocabulary;
        if (target >= 0 && target < logits.columns) {
            expected += (1 - smoothing) * *float_at(logits, row, target);
        }
        if (settings.first > 0) {
            maximum = fmax(maximum, kept[0]);
            sum = sum * exponential(summary.maximum - maximum) + kept[1] * exponential(kept[0] - maximum);
            expected += kept[2];
        }
        kept[0] = maximum;
        kept[1] = sum;
        kept[2] = expected;
        *float_at(losses, row, 0) = logarithm(sum) + (maximum - expected);
    }
}

/* Writes the gradient of a slice of the logits, from the statistics of all slices. */
KERNEL(GROUP_THREADS)
loss_gradient(MATRIX(logits), MATRIX(targets), MATRIX(statistics), MATRIX(gradient), MATRIX(weights),
              struct slice_settings settings) {
    OPEN5(logits, targets, statistics, gradient, weights);
    int row = GROUP(0);
    float scale = weighted(settings.loss, weights, row).scale;
    int target = *integer_at(targets, row, 0) - settings.first;
    float maximum = *float_at(statistics, row, 0);
    float inverse = 1 / *float_at(statistics, row, 1);
    float uniform = settings.loss.smoothing / settings.vocabulary;
    for (int column = THREAD * PACK; column < gradient.columns; column += GROUP_THREADS * PACK) {
        float x[PACK];
        load(x, PACK, logits, row, column);
        EACH (i, PACK) {
            float target_probability = uniform + (column + i == target ? 1 - settings.loss.smoothing : 0);
            x[i] = (exponential(x[i] - maximum) * inverse - target_probability) * scale;
        }
        store(x, PACK, gradient, row, column);
    }
}
