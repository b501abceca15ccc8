/* Trains embeddings on pairs or triples, with sentence-transformers' MultipleNegativesRankingLoss. Each anchor must
 * pick its positive out of all positives and negatives of the batch, the candidates, by their cosine similarity. */
#include "base/checksum.h"
#include "base/memory.h"
#include "data/store/bundle_writer.h"
#include "data/store/pairs.h"
#include "tasks/task.h"

enum { ANCHOR, POSITIVE, NEGATIVE };
enum { MEAN_RECALL_AT_1 = OWN_MEANS, MEAN_RECALL_AT_10 };
enum { DEFAULT_BATCH = 64, LANES = 16 };

/* Multiplies the similarities; it is one over the temperature. */
static const double SCALE = 20;
static const double MIN_NORM = 1e-12;

/* A sequence of the batch. */
struct text {
    uint64_t hash;
    uint64_t answers; /* for a positive, the hash of its anchor */
    double norm;
    double logit; /* for the current anchor; -INFINITY if the text does not compete */
    int role;
    bool is_repeat; /* an earlier candidate has the same tokens */
    bool is_answer; /* a record pairs these tokens with the current anchor's */
    int64_t first;  /* the first candidate with these tokens */
};

extern const struct task embed_task;

static bool suits(struct task_clues clues) {
    return clues.wants_embeddings || (clues.is_bidirectional && clues.has_targets);
}

static bool encode_record(struct record_encoder *encoder, enum subset subset, const struct document_piece *record,
                          snug_error *error) {
    return bundle_send(encoder, subset, record, text_bytes_for_context(encoder->setup.context), error);
}

static bool make_bundle(struct bundle_work *work, const struct document_piece *record, snug_error *error) {
    const struct span texts[] = {record->fields[0], record->fields[1], record->negative};
    bool ok = true;
    for (int i = 0; ok && i < COUNT_OF(texts); i++) {
        ok = bundle_add_text(work, i, texts[i], span_of(""), error);
    }
    work->outcome.is_dropped = bundle_sequence_count(&work->bundle) <= POSITIVE;
    return ok;
}

static void plan_batch(struct batch_size *batch, const struct model_config *model, bool is_pretrained,
                       struct plan_request *request) {
    (void)is_pretrained;
    plan_bundles(&embed_task, DEFAULT_BATCH, batch, model, request);
}

static struct path describe(const struct store *store, const struct model_config *model, int64_t valid_targets) {
    static const char *const poolings[] = {
        [POOL_FIRST] = "its first token", [POOL_MEAN] = "the mean of its tokens", [POOL_LAST] = "its last token"};
    return path_format("%s records to train on and %s to validate on; a text's vector is that of %s",
                       format_count(store_pair_count(store)).text,
                       format_count(valid_targets ? store_validation_pairs(store) : 0).text,
                       poolings[model->head.pooling]);
}

/* The separate sums let the compiler use vector instructions. */
static float dot(const float *a, const float *b, int64_t count) {
    float sums[LANES] = {0};
    float total = 0;
    int64_t at = 0;
    for (; at + LANES <= count; at += LANES) {
        for (int i = 0; i < LANES; i++) {
            sums[i] += a[at + i] * b[at + i];
        }
    }
    for (int i = 0; i < LANES; i++) {
        total += sums[i] + (at + i < count ? a[at + i] * b[at + i] : 0);
    }
    return total;
}

static void add_scaled(float *restrict sum, const float *restrict x, float factor, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        sum[i] += factor * x[i];
    }
}

/* Describes each sequence, and scales its vector to a length of 1. */
static void survey(struct objective *objective, struct text *texts) {
    struct text *text = texts;
    for (int64_t item = 0; item < objective->count; item++) {
        const struct bundle bundle = objective_bundle(objective, item);
        for (int role = 0; role < bundle_sequence_count(&bundle); role++, text++) {
            float *vector = objective_row(objective, objective->outputs, item, role);
            const struct id_span ids = bundle.sequences[role];
            *text = (struct text){.hash = hash_bytes(ids.ids, ids.count * (int64_t)sizeof *ids.ids),
                                  .role = role,
                                  .norm = fmax(sqrtf(dot(vector, vector, objective->columns)), MIN_NORM)};
            text->answers = role == POSITIVE ? text[-1].hash : 0;
            while (texts + text->first < text &&
                   (texts[text->first].role == ANCHOR || texts[text->first].hash != text->hash)) {
                text->first++;
            }
            text->is_repeat = texts + text->first < text;
            for (int64_t i = 0; i < objective->columns; i++) {
                vector[i] /= (float)text->norm;
            }
        }
    }
}

/* Sets the candidates' logits for the anchor in row `anchor`, and returns the log of their softmax's denominator. A
 * copy of the anchor, or a text that any record pairs with it, is no negative. */
static double compare(const struct objective *objective, struct text *texts, int64_t anchor) {
    const int64_t width = objective->columns;
    double sum = 0;
    for (struct text *text = texts; text < texts + objective->sequences; text++) {
        text->is_answer = false;
        texts[text->first].is_answer |= text->role == POSITIVE && text->answers == texts[anchor].hash;
    }
    for (int64_t i = 0; i < objective->sequences; i++) {
        const bool competes =
            i == anchor + POSITIVE ||
            (texts[i].role != ANCHOR && texts[i].hash != texts[anchor].hash && !texts[texts[i].first].is_answer);
        texts[i].logit = competes
                             ? SCALE * dot(objective->outputs + anchor * width, objective->outputs + i * width, width)
                             : -INFINITY;
        sum += exp(texts[i].logit);
    }
    return log(sum);
}

static void score_anchor(struct objective *objective, struct text *texts, int64_t anchor) {
    const int64_t width = objective->columns;
    const double log_sum = compare(objective, texts, anchor);
    const double own = texts[anchor + POSITIVE].logit;
    int64_t rank = 1;
    for (int64_t i = 0; i < objective->sequences; i++) {
        const float slope = (float)(SCALE * (exp(texts[i].logit - log_sum) - (i == anchor + POSITIVE)));
        if (i != anchor && slope != 0) {
            add_scaled(objective->gradients + anchor * width, objective->outputs + i * width, slope, width);
            add_scaled(objective->gradients + i * width, objective->outputs + anchor * width, slope, width);
        }
        rank += i != anchor + POSITIVE && !texts[i].is_repeat && !(texts[i].logit < own);
    }
    mean_add(&objective->means[MEAN_LOSS], log_sum - own);
    mean_add(&objective->means[MEAN_SCORE], 1 / (double)rank);
    mean_add(&objective->means[MEAN_RECALL_AT_1], rank == 1);
    mean_add(&objective->means[MEAN_RECALL_AT_10], rank <= 10);
}

static bool score_batch(struct objective *objective, snug_error *error) {
    const int64_t width = objective->columns;
    struct text *texts = memory_allocate(objective->sequences, sizeof *texts, error);
    if (!texts) {
        return false;
    }
    survey(objective, texts);
    for (int64_t item = 0; item < objective->count; item++) {
        score_anchor(objective, texts, objective->items[item].first_sequence);
    }
    /* The gradient of x / |x| is the part of the incoming one that is orthogonal to x, over |x|. */
    for (int64_t row = 0; row < objective->sequences; row++) {
        float *gradient = objective->gradients + row * width;
        add_scaled(gradient, objective->outputs + row * width, -dot(gradient, objective->outputs + row * width, width),
                   width);
        for (int64_t i = 0; i < width; i++) {
            gradient[i] /= (float)texts[row].norm;
        }
    }
    memory_free(texts);
    return true;
}

static bool conclude(const struct objective *objective, struct figures *figures, snug_error *error) {
    const double first = mean_of(objective->means[MEAN_RECALL_AT_1]);
    const double ten = mean_of(objective->means[MEAN_RECALL_AT_10]);
    figures->text = path_format("recall@1 %.1f%%  recall@10 %.1f%%  MRR %.4f", 100 * first, 100 * ten, figures->score);
    return figure_put(figures, "recall_at_1", first, error) && figure_put(figures, "recall_at_10", ten, error) &&
           figure_put(figures, "mrr", figures->score, error);
}

const struct task embed_task = {
    .name = "embed",
    .purpose = "give the two texts of a record similar vectors",
    .data_name = "pairs for embeddings",
    .suits = suits,
    .default_fields = {"source", "target"},
    .format = {.is_indexed = true,
               .bundle_kind = "embed",
               .make_bundle = make_bundle,
               .encode = encode_record,
               .append = bundle_store,
               .unpack = bundle_unpack},
    .plan_batch = plan_batch,
    .describe = describe,
    .output = OUTPUT_EMBEDDING,
    .defaults = {.rate_factor = 0.25, .updates = 300, .max_epochs = 3, .ranks_by_score = true},
    .min_sequences = POSITIVE + 1,
    .max_sequences = NEGATIVE + 1,
    .scored_together = 1024,
    .score_batch = score_batch,
    .conclude = conclude,
};
