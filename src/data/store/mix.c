/* Reads the corpora from a store's summary, and works out how many examples an epoch draws from each. */
#include "data/store/mix.h"

#include "base/observer.h"
#include "data/store/pairs.h"

#include <math.h>

/* A corpus that an epoch goes through this often is learned by heart. */
enum { MANY_PASSES = 20 };
static const double MAX_DRAWS = 1e13;

static int64_t figure_of(const json_t *corpus, enum subset subset, const char *key) {
    const json_t *figure = json_object_get(json_object_get(corpus, subset == SUBSET_TRAIN ? "train" : "valid"), key);
    return clamp64(json_integer_value(figure), 0, (int64_t)MAX_DRAWS);
}

int store_corpora(const struct store *store, struct stored_corpus *corpora) {
    const json_t *list = json_object_get(store_summary(store), "corpora");
    int count = (int)min64((int64_t)json_array_size(list), MAX_CORPORA);
    struct extent total = {0};
    for (int i = 0; i < count; i++) {
        const json_t *json = json_array_get(list, (size_t)i);
        struct stored_corpus *corpus = &corpora[i];
        *corpus = (struct stored_corpus){
            json_text_or(json, "name", ""),
            json_is_missing(json, "weight") ? WEIGHT_BY_SIZE : json_number_value(json_object_get(json, "weight")),
            total};
        for (enum subset subset = 0; subset < SUBSET_COUNT; subset++) {
            total.tokens[subset] += corpus->size.tokens[subset] = figure_of(json, subset, "tokens");
            total.pairs[subset] += corpus->size.pairs[subset] = figure_of(json, subset, "examples");
            total.target_tokens[subset] += corpus->size.target_tokens[subset] =
                figure_of(json, subset, "target_tokens");
        }
    }
    /* A list that does not add up is not used, since a store may come from anywhere. */
    if (count > 0 && total.tokens[SUBSET_TRAIN] == store->tokens[SUBSET_TRAIN] &&
        total.pairs[SUBSET_TRAIN] == store_pair_count(store)) {
        return count;
    }
    bool has_pairs = store_pair_count(store) > 0;
    *corpora = (struct stored_corpus){"", WEIGHT_BY_SIZE,
                                      .size = {{store->tokens[SUBSET_TRAIN], store->tokens[SUBSET_VALID]},
                                               {store_pair_count(store), store_validation_pairs(store)},
                                               {has_pairs * store_target_tokens(store, SUBSET_TRAIN),
                                                has_pairs * store_target_tokens(store, SUBSET_VALID)}}};
    return 1;
}

/* In the validation of text, nothing predicts the first token. */
int64_t corpus_validation_targets(const struct stored_corpus *corpus) {
    return corpus->size.pairs[SUBSET_VALID] > 0 ? corpus->size.target_tokens[SUBSET_VALID]
                                                : max64(corpus->size.tokens[SUBSET_VALID] - 1, 0);
}

static int64_t targets_of(const struct extent *size) {
    return size->pairs[SUBSET_TRAIN] > 0 ? size->target_tokens[SUBSET_TRAIN] : size->tokens[SUBSET_TRAIN];
}

double corpus_importance(const struct stored_corpus *corpus) {
    return corpus->weight >= 0 ? corpus->weight : (double)targets_of(&corpus->size);
}

static int64_t examples_of(const struct extent *size, int64_t context) {
    return size->pairs[SUBSET_TRAIN] > 0 ? size->pairs[SUBSET_TRAIN]
                                         : divide_up(size->tokens[SUBSET_TRAIN] - 1, context);
}

bool mix_corpora(const struct stored_corpus *corpora, int count, int64_t context, struct data_size *size,
                 snug_error *error) {
    double draws_per_weight = 0;
    *size = (struct data_size){0};
    for (const struct stored_corpus *corpus = corpora; corpus < corpora + count; corpus++) {
        const int64_t pairs = corpus->size.pairs[SUBSET_TRAIN];
        const int64_t tokens = corpus->size.tokens[SUBSET_TRAIN];
        if (corpus->weight < 0) {
            size->targets += targets_of(&corpus->size);
            size->all_tokens += tokens;
            size->pairs += pairs;
        }
        if (!(corpus->weight > 0)) {
            continue;
        }
        if (pairs == 0 && tokens <= context) {
            return FAIL(error, SNUG_INVALID,
                        "the corpus %s has only %s tokens, too few for a weight. Lower --context below that, or join "
                        "it to another.",
                        corpus->name, format_count(tokens).text);
        }
        const double examples = (double)examples_of(&corpus->size, context);
        draws_per_weight = draws_per_weight > 0 ? draws_per_weight : examples / corpus->weight;
        const double draws = fmax(1, round(draws_per_weight * corpus->weight));
        if (draws * (double)context > MAX_DRAWS * MAX_CORPORA) {
            return FAIL(error, SNUG_INVALID, "the weight of the corpus %s is too far above that of the first.",
                        corpus->name);
        }
        size->mix.parts[size->mix.count++] =
            (struct mixed_corpus){pairs ? corpus->start.pairs[SUBSET_TRAIN] : corpus->start.tokens[SUBSET_TRAIN],
                                  pairs ? pairs : tokens, (int64_t)draws};
        size->targets += llround(draws * (pairs ? (double)targets_of(&corpus->size) / examples : (double)context));
        size->all_tokens += llround(draws * (pairs ? (double)tokens / examples : (double)context));
        size->pairs += pairs ? (int64_t)draws : 0;
    }
    return true;
}

bool store_data_size(const struct store *store, int64_t context, struct data_size *size, snug_error *error) {
    struct stored_corpus corpora[MAX_CORPORA];
    bool ok = mix_corpora(corpora, store_corpora(store, corpora), context, size, error);
    size->is_counted = true;
    return ok;
}

void mix_report(const struct store *store, const struct data_size *size, int64_t context,
                const snug_observer *observer) {
    struct stored_corpus corpora[MAX_CORPORA];
    const int count = store_corpora(store, corpora);
    const struct mixed_corpus *part = size->mix.parts;
    const double total = (double)(size->pairs ? size->pairs : divide_up(size->targets, context));
    for (const struct stored_corpus *corpus = corpora; count > 1 && corpus < corpora + count; corpus++) {
        const double examples = (double)examples_of(&corpus->size, context);
        const double draws = corpus->weight > 0 ? (double)part++->draws : examples;
        if (corpus->weight != 0) {
            report(
                observer, SNUG_EVENT_NOTE, "Corpus   %s: %s %s, %.3g%% of the mix, gone through %.3g times in an epoch",
                corpus->name,
                format_count(size->pairs ? corpus->size.pairs[SUBSET_TRAIN] : corpus->size.tokens[SUBSET_TRAIN]).text,
                size->pairs ? "examples" : "tokens", 100 * draws / total, draws / examples);
        }
        if (draws > MANY_PASSES * examples) {
            report(observer, SNUG_EVENT_WARNING,
                   "an epoch is one pass over the first corpus, which repeats %s so often that it will be learned by "
                   "heart. "
                   "List it first, or lower its weight.",
                   corpus->name);
        }
    }
}
