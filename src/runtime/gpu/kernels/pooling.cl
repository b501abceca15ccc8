/* The end of a pooled model: the mean of each sequence's tokens, and the loss on its outputs. */

/* out[sequences, width] = the mean of each span's rows of x[tokens, width], with a thread for each pack of `out`. */
KERNEL(GROUP_THREADS) mean_pool(MATRIX(x), MATRIX(spans), MATRIX(out)) {
    OPEN3(x, spans, out);
    struct coord at = thread_coord(out);
    if (at.row < out.rows) {
        int first = *integer_at(spans, at.row, SPAN_FIRST_QUERY);
        int count = *integer_at(spans, at.row, SPAN_QUERIES);
        float sum[PACK] = {0};
        for (int row = first; row < first + count; row++) {
            add_from(sum, PACK, x, row, at.column);
        }
        EACH (i, PACK) {
            sum[i] /= count;
        }
        store(sum, PACK, out, at.row, at.column);
    }
}

/* Gives each row of dx[tokens, width] its share of gradient[sequences, width], with a thread for each pack of that. */
KERNEL(GROUP_THREADS) mean_pool_backward(MATRIX(gradient), MATRIX(spans), MATRIX(dx)) {
    OPEN3(gradient, spans, dx);
    struct coord at = thread_coord(gradient);
    if (at.row < gradient.rows) {
        int first = *integer_at(spans, at.row, SPAN_FIRST_QUERY);
        int count = *integer_at(spans, at.row, SPAN_QUERIES);
        float share[PACK];
        load(share, PACK, gradient, at.row, at.column);
        EACH (i, PACK) {
            share[i] /= count;
        }
        for (int row = first; row < first + count; row++) {
            store(share, PACK, dx, row, at.column);
        }
    }
}

/* The formulas of compiler/ir/output_loss.h on x[sequences, outputs], with a group for each row. */
KERNEL(GROUP_THREADS)
output_loss(MATRIX(x), MATRIX(wanted), MATRIX(losses), MATRIX(dx), struct output_loss_settings settings) {
    SHARED float smem[GROUP_THREADS];
    OPEN4(x, wanted, losses, dx);
    int row = GROUP(0);
    float largest = -3e38f;
    float sum = 0;
    float loss = 0;
    for (int i = THREAD; i < x.columns; i += GROUP_THREADS) {
        largest = fmax(largest, *float_at(x, row, i));
    }
    largest = group_max(largest, smem);
    for (int i = THREAD; i < x.columns; i += GROUP_THREADS) {
        sum += exponential(*float_at(x, row, i) - largest);
    }
    float log_sum = largest + logarithm(group_sum(sum, smem));
    float share = settings.kind == LOSS_BINARY || settings.kind == LOSS_SQUARED ? 1.0f / x.columns : 1;
    for (int i = THREAD; i < x.columns; i += GROUP_THREADS) {
        float own = *float_at(x, row, i);
        float target = *float_at(wanted, row, i);
        float slope = target;
        if (settings.kind == LOSS_CROSS_ENTROPY) {
            loss += target * (log_sum - own);
            slope = exponential(own - log_sum) - target;
        } else if (settings.kind == LOSS_BINARY) {
            loss += fmax(own, 0.0f) + logarithm(1 + exponential(-fabs(own))) - target * own;
            slope = 1 / (1 + exponential(-own)) - target;
        } else if (settings.kind == LOSS_SQUARED) {
            loss += (own - target) * (own - target);
            slope = 2 * (own - target);
        } else {
            loss += target * own;
        }
        if (is_present(dx)) {
            *float_at(dx, row, i) = settings.scale * share * slope;
        }
    }
    loss = group_sum(loss, smem);
    if (THREAD == 0) {
        *float_at(losses, row, 0) = share * loss;
    }
}
