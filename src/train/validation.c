/* Validation: the loss on the task's validation examples, or their translation by beam search with BLEU and chrF. */
#include "train/validation.h"

#include "base/memory.h"
#include "base/observer.h"
#include "data/store/mix.h"
#include "data/store/pairs.h"
#include "infer/pair_scorer.h"

/* The share of each corpus's validation data that is scored. */
static double share_of(const struct validator *validator) {
    return (double)validator->targets / (double)validator->spec->targets;
}

static bool validate_loss(struct validator *validator, const struct stored_corpus *corpus, struct validation *result,
                          snug_error *error) {
    struct validation_stream stream = {validator->store, validator->folder->observer,
                                       corpus->start.tokens[SUBSET_VALID], corpus->size.tokens[SUBSET_VALID]};
    int64_t targets = max64(1, llround(share_of(validator) * (double)corpus_validation_targets(corpus)));
    struct scorer scorer;
    bool ok = scorer_open(&scorer, validator->model.feed, validator->model.request->context, error);
    scorer.objective = validator->objective;
    ok = ok && validator->task->score_validation(&scorer, &stream, targets, error) &&
         scorer_finish(&scorer, &result->loss, error);
    validator->input_failed = stream.has_failed;
    result->loss_error = scorer_standard_error(&scorer);
    scorer_close(&scorer);
    return ok;
}

/* Scores the bundles of a corpus, until they have `tokens`. */
static bool score_bundles(struct validator *validator, const struct stored_corpus *corpus, int64_t tokens,
                          snug_error *error) {
    struct objective *objective = validator->objective;
    const int64_t capacity = bundle_capacity(objective->context);
    const int64_t end = corpus->start.tokens[SUBSET_VALID] + corpus->size.tokens[SUBSET_VALID];
    const int64_t count = store_pair_count(validator->store) + store_validation_pairs(validator->store);
    int64_t index = store_pair_count(validator->store) + corpus->start.pairs[SUBSET_VALID];
    int32_t *numbers = memory_allocate(capacity, sizeof *numbers, error);
    bool ok = numbers != NULL;
    objective_reset(objective);
    for (int64_t at = corpus->start.tokens[SUBSET_VALID], size = 0; ok && at < end && index < count && tokens > 0;
         at += size, index++) {
        ok = store_read(validator->store, SUBSET_VALID, at, BUNDLE_HEADER, numbers, error);
        size = bundle_size(numbers);
        /* A store that several runs share may hold examples that are longer than this run's context. */
        ok = ok && (size > capacity || store_read(validator->store, SUBSET_VALID, at, size, numbers, error));
        validator->input_failed = !ok;
        if (ok && size <= capacity && objective_fits(objective, numbers)) {
            const struct bundle bundle = bundle_at(numbers);
            tokens -= bundle_tokens(&bundle);
            ok = objective_add_to_score(objective, (struct id_span){numbers, size}, index, error);
        }
    }
    memory_free(numbers);
    return ok && objective_score(objective, error);
}

bool validator_score_bundles(struct validator *validator, snug_error *error) {
    struct stored_corpus corpora[MAX_CORPORA];
    const int count = store_corpora(validator->store, corpora);
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        ok = score_bundles(validator, &corpora[i], INT64_MAX, error);
    }
    return ok;
}

static bool validate_bundles(struct validator *validator, const struct stored_corpus *corpus, struct validation *result,
                             json_t *json, snug_error *error) {
    struct figures figures = {.json = json};
    const int64_t tokens = max64(1, llround(share_of(validator) * (double)corpus_validation_targets(corpus)));
    bool ok =
        score_bundles(validator, corpus, tokens, error) && objective_conclude(validator->objective, &figures, error);
    objective_reset(validator->objective);
    *result = (struct validation){
        figures.loss, NAN, NAN, figures.loss_error, .score = figures.score, .score_error = figures.score_error};
    validator->figures_text = figures.text;
    return ok;
}

static bool validate_translations(struct validator *validator, const struct stored_corpus *corpus,
                                  struct file *predictions, struct validation *result, json_t *json,
                                  snug_error *error) {
    int64_t pairs = (int64_t)ceil(share_of(validator) * (double)corpus->size.pairs[SUBSET_VALID]);
    struct pair_scorer scorer;
    bool ok =
        pair_scorer_open(&scorer, &validator->model, &validator->spec->search, validator->folder->observer, error);
    scorer.predictions = predictions;
    scorer.expected_pairs = pairs;
    ok = ok &&
         store_read_validation(validator->store, corpus->start.pairs[SUBSET_VALID], pairs, pair_scorer_add, &scorer,
                               &validator->input_failed, error) &&
         pair_scorer_finish(&scorer, &result->loss, error) && scores_put(&scorer.scores, json, error);
    if (ok && scorer.pairs_without_loss > 0 && !validator->has_validated) {
        report(
            validator->folder->observer, SNUG_EVENT_WARNING,
            "%s of the %s validation pairs have an empty or an over-long side, and are translated but not in the loss.",
            format_count(scorer.pairs_without_loss).text, format_count(pairs).text);
    }
    result->bleu = scores_bleu(&scorer.scores);
    result->chrf = scores_chrf(&scorer.scores);
    result->loss_error = scorer_standard_error(&scorer.loss);
    result->bleu_error = scores_bleu_error(&scorer.scores);
    pair_scorer_close(&scorer);
    return ok;
}

static struct path scores_text(const struct validator *validator, struct validation validation) {
    struct label scores = format_label("  BLEU %.2f  chrF %.2f", validation.bleu, validation.chrf);
    return validator->task->conclude ? path_format("loss %.4f  %s", validation.loss, validator->figures_text.text)
                                     : path_format("loss %.4f  perplexity %.5g%s", validation.loss,
                                                   exp(validation.loss), isnan(validation.bleu) ? "" : scores.text);
}

/* Gives each corpus that has validation data its share of the mean. One that is not trained on has none, unless all are
 * so. */
static void weigh(const struct stored_corpus *corpora, int count, double *shares) {
    double total = 0;
    for (int is_even = 0; is_even < 2 && total == 0; is_even++) {
        for (int i = 0; i < count; i++) {
            total += shares[i] = corpus_validation_targets(&corpora[i]) == 0 ? 0
                                 : is_even                                   ? 1
                                                                             : corpus_importance(&corpora[i]);
        }
    }
    for (int i = 0; i < count; i++) {
        shares[i] /= total;
    }
}

static bool note_set(struct validator *validator, const char *name, struct validation scores, json_t *sets,
                     snug_error *error) {
    json_t *json = json_pack("{so so}", "name", json_lossy_string(name), "loss", json_finite_or_null(scores.loss));
    buffer_print(&validator->sets_text, "\n  %-12s %s", name, scores_text(validator, scores).text);
    return (json_array_append_new(sets, json) == 0 || FAIL_NO_MEMORY(error)) &&
           buffer_check(&validator->sets_text, error) &&
           (isnan(scores.score) || json_put(json, "score", json_real(scores.score), error)) &&
           (isnan(scores.bleu) || (json_put(json, "bleu", json_real(scores.bleu), error) &&
                                   json_put(json, "chrf", json_real(scores.chrf), error)));
}

/* `scores` gets the keys that follow the loss. */
static bool validate_corpora(struct validator *validator, struct file *predictions, struct validation *mean,
                             json_t *scores, snug_error *error) {
    struct stored_corpus corpora[MAX_CORPORA];
    double shares[MAX_CORPORA] = {0};
    const int count = store_corpora(validator->store, corpora);
    json_t *sets = json_array();
    bool ok = true;
    weigh(corpora, count, shares);
    buffer_clear(&validator->sets_text);
    *mean = (struct validation){0};
    for (int i = 0; ok && i < count; i++) {
        struct validation own = NO_VALIDATION;
        ok = corpus_validation_targets(&corpora[i]) == 0 ||
             ((predictions ? validate_translations(validator, &corpora[i], predictions, &own, scores, error)
               : validator->task->conclude ? validate_bundles(validator, &corpora[i], &own, scores, error)
                                           : validate_loss(validator, &corpora[i], &own, error)) &&
              (count == 1 || note_set(validator, corpora[i].name, own, sets, error)));
        if (shares[i] > 0) {
            *mean = (struct validation){mean->loss + shares[i] * own.loss,
                                        mean->bleu + shares[i] * own.bleu,
                                        mean->chrf + shares[i] * own.chrf,
                                        hypot(mean->loss_error, shares[i] * own.loss_error),
                                        hypot(mean->bleu_error, shares[i] * own.bleu_error),
                                        mean->score + shares[i] * own.score,
                                        hypot(mean->score_error, shares[i] * own.score_error)};
        }
    }
    if (count > 1 && validator->task->conclude) {
        json_object_clear(scores);
        validator->figures_text = path_format("%s %.4f", head_score_name(&validator->model.config->head), mean->score);
    }
    ok = ok && (count == 1 || ((!predictions || (json_put(scores, "bleu", json_real(mean->bleu), error) &&
                                                 json_put(scores, "chrf", json_real(mean->chrf), error))) &&
                               json_put(scores, "corpora", json_incref(sets), error)));
    json_decref(sets);
    return ok;
}

static bool validate_into_file(struct validator *validator, const char *name, struct validation *result, json_t *scores,
                               snug_error *error) {
    struct path folder = run_path(validator->folder, RUN_PREDICTIONS_NAME);
    struct path path = path_format("%s/%s.txt", folder.text, name);
    struct file file = {0};
    bool ok = folder_create(folder.text, error) &&
              file_open(&file, path_unfinished(path.text).text, FILE_CREATE, error) &&
              validate_corpora(validator, &file, result, scores, error) && file_sync(&file, error) &&
              folder_move(file.path, path.text, error);
    if (!ok && file.is_open) {
        folder_discard(file.path);
    }
    file_close(&file);
    return ok;
}

static bool validate_with_details(struct validator *validator, const char *name, struct validation *result,
                                  json_t *scores, snug_error *error) {
    struct path folder = run_path(validator->folder, RUN_PREDICTIONS_NAME);
    struct buffer text = {0};
    json_t *details = validator->objective->details = json_object();
    bool ok = (details || FAIL_NO_MEMORY(error)) && validate_corpora(validator, NULL, result, scores, error);
    validator->objective->details = NULL;
    if (ok && json_object_size(details) > 0) {
        json_append(&text, details, JSON_LINE);
        buffer_print(&text, "\n");
        ok = buffer_check(&text, error) && folder_create(folder.text, error) &&
             file_replace(path_format("%s/%s.json", folder.text, name).text, text.data, text.length, error);
    }
    buffer_free(&text);
    json_decref(details);
    return ok;
}

struct label validation_overlap_text(const struct validator *validator) {
    double overlap = summary_overlap(store_summary(validator->store));
    return isnan(overlap) ? (struct label){{0}} : format_label(" (%s)", overlap_text(overlap).text);
}

bool validation_put_overlap(const struct validator *validator, json_t *json, snug_error *error) {
    double overlap = summary_overlap(store_summary(validator->store));
    return isnan(overlap) || json_put(json, "overlap", json_real(overlap), error);
}

bool validator_run(struct validator *validator, const char *name, struct validation *result, json_t *json,
                   snug_error *error) {
    json_t *scores = json_object();
    *result = NO_VALIDATION;
    bool ok =
        (validator->task->translates ? validate_into_file(validator, name, result, scores, error)
                                     : validate_with_details(validator, name, result, scores, error)) &&
        json_put(json, "loss", json_finite_or_null(result->loss), error) &&
        (validator->task->conclude ? json_put(json, "score", json_finite_or_null(result->score), error)
                                   : json_put(json, "perplexity", json_finite_or_null(exp(result->loss)), error)) &&
        (json_object_update(json, scores) == 0 || FAIL_NO_MEMORY(error)) &&
        validation_put_overlap(validator, json, error);
    validator->has_validated |= ok;
    json_decref(scores);
    return ok;
}

struct path validation_text(const struct validator *validator, struct validation validation) {
    struct label overlap = validation_overlap_text(validator);
    return path_format(
        "validation %s%s%s%s", scores_text(validator, validation).text, buffer_text(&validator->sets_text),
        validator->sets_text.length > 0 && *overlap.text ? "\n  the validation files together" : "", overlap.text);
}
