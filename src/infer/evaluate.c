/* Evaluation: a model's loss on text, pairs or conversations, and its BLEU and chrF on pairs. The tokenizer's special
 * tokens go between two documents of text, and none are added to a single document. */
#include "base/event.h"
#include "data/template/enclosure.h"
#include "data/tokenizer/encoder_pool.h"
#include "infer/pair_scorer.h"

#include <math.h>

struct evaluation {
    struct loaded_model *model;
    const snug_observer *observer;
    struct scorer scorer;
    struct objective objective; /* for masked text */
    struct pair_scorer pairs;
    struct affixes affixes[LANGUAGES];         /* the prefix and patterns to put around sources and targets */
    struct buffer affixed[1 + MAX_REFERENCES]; /* the texts of the current pair, with their affixes */
    int64_t added_bytes;                       /* of the prefix that the reader puts before each source */
    struct encoder_pool *encoder_pool;
    bool after_document; /* the last ids that were scored ended a document */
    int64_t end_count;   /* how many of the tokenizer's end tokens that document lacks */
    int64_t lost_bytes;
    int64_t text_bytes; /* the UTF-8 bytes of the documents, less those of the first token, which nothing predicts */
    bool has_begun;     /* that token has been seen */
};

/* Scores ids one window at a time, so that progress is shown and a request to stop is met promptly. */
static bool score(struct evaluation *evaluation, const struct token_list *ids, int64_t first, int64_t count,
                  snug_error *error) {
    struct scorer *scorer = &evaluation->scorer;
    for (int64_t end = first + count; first < end; first += scorer->context) {
        int64_t scored_before = scorer->tokens;
        scorer_add_text(scorer, ids->ids + first, min64(scorer->context, end - first));
        if (scorer->tokens > scored_before) {
            report(evaluation->observer, SNUG_EVENT_PROGRESS, "%s tokens, loss %.4f so far",
                   format_count(scorer->tokens).text, scorer->loss_sum / (double)scorer->tokens);
        }
        if (!may_continue(evaluation->observer, error)) {
            return false;
        }
    }
    return true;
}

static bool discount_first_token(struct evaluation *evaluation, int32_t id, snug_error *error) {
    struct buffer text = {0};
    tokenizer_decode(&evaluation->model->tokenizers.target, id, &(bool){false}, &text);
    evaluation->text_bytes -= text.length;
    evaluation->has_begun = true;
    bool ok = buffer_check(&text, error);
    buffer_free(&text);
    return ok;
}

static bool score_chunk(void *context, const struct chunk *chunk, snug_error *error) {
    struct evaluation *evaluation = context;
    const struct tokenizer *tokenizer = &evaluation->model->tokenizers.target;
    bool ok =
        evaluation->has_begun || chunk->ids.count == 0 || discount_first_token(evaluation, chunk->ids.ids[0], error);
    for (int64_t i = 0, first = 0; ok && i < chunk->fragment_count; first += chunk->fragments[i++].id_count) {
        struct id_span text = {ids_from(token_list_span(&chunk->ids), first).ids, chunk->fragments[i].id_count};
        int64_t start_count = missing_start(token_list_span(&tokenizer->bos_ids), text).count;
        ok = (!evaluation->after_document || (score(evaluation, &tokenizer->eos_ids, 0, evaluation->end_count, error) &&
                                              score(evaluation, &tokenizer->bos_ids, 0, start_count, error))) &&
             score(evaluation, &chunk->ids, first, chunk->fragments[i].id_count, error);
        evaluation->end_count = missing_end(token_list_span(&tokenizer->eos_ids), text).count;
        evaluation->after_document = chunk->fragments[i].ends_document;
    }
    evaluation->lost_bytes += chunk->lost_bytes;
    return ok;
}

static bool add_piece(void *context, const struct document_piece *piece, snug_error *error) {
    struct evaluation *evaluation = context;
    evaluation->text_bytes += evaluation->scorer.objective ? 0 : piece->fields[0].length;
    return encoder_pool_add(evaluation->encoder_pool, 0, piece->fields[0], piece->ends_document, error);
}

/* Reports the loss over this many tokens, with the bits per byte of text, or BLEU and chrF if any pairs were
 * translated. */
static bool report_result(const struct evaluation *evaluation, double loss, int64_t tokens, snug_error *error) {
    const struct scores *scores = &evaluation->pairs.scores;
    if (tokens > 0 && !isfinite(loss)) {
        const struct run_plan *run_plan = &evaluation->model->run_plan;
        report(evaluation->observer, SNUG_EVENT_WARNING, "the loss is not finite. %s",
               run_plan->request.precision == TYPE_F16
                   ? format_label("Give --precision %s.", run_plan_wider_precisions(run_plan)).text
                   : "The model's training may have diverged.");
    }
    struct buffer text = {0};
    buffer_print(&text, "loss %.4f, perplexity %.5g, over %s tokens", loss, exp(loss), format_count(tokens).text);
    double bits_per_byte = loss * (double)tokens / M_LN2 / (double)max64(evaluation->text_bytes, 1);
    if (evaluation->text_bytes > 0) {
        buffer_print(&text, ", %.4f bits per byte", bits_per_byte);
    }
    if (scores->sentences > 0) {
        buffer_print(&text, "\nBLEU %.2f, chrF %.2f, over %s pair%s (%s)", scores_bleu(scores), scores_chrf(scores),
                     format_count(scores->sentences).text, plural(scores->sentences), scores_signature(scores).text);
    }
    json_t *json = json_pack("{sososI}", "loss", json_finite_or_null(loss), "perplexity",
                             json_finite_or_null(exp(loss)), "tokens", (json_int_t)tokens);
    bool ok =
        (evaluation->text_bytes <= 0 || json_put(json, "bits_per_byte", json_finite_or_null(bits_per_byte), error)) &&
        (scores->sentences == 0 || scores_put(scores, json, error));
    return report_and_free(evaluation->observer, SNUG_EVENT_RESULT, &text, json, ok, error);
}

/* An encoder predicts only the masked tokens, so it has no bits per byte. */
static bool open_masking(struct evaluation *evaluation, snug_error *error) {
    struct loaded_model *model = evaluation->model;
    if (!model->task) {
        return true;
    }
    evaluation->objective = loaded_model_objective(model, evaluation->observer);
    evaluation->scorer.objective = &evaluation->objective;
    evaluation->after_document = true; /* the first document gets its start token too */
    return objective_open(&evaluation->objective, error) &&
           mask_tokens_find(&model->tokenizers.target, &evaluation->objective.mask_tokens, error);
}

static bool evaluate_text(struct evaluation *evaluation, const struct inputs *inputs,
                          const struct read_settings *reading, snug_error *error) {
    const struct tokenizer *tokenizer = &evaluation->model->tokenizers.target;
    struct scorer *scorer = &evaluation->scorer;
    struct read_counts tally = {0};
    evaluation->encoder_pool = encoder_pool_create(tokenizer, tokenizer, 1, 0, score_chunk, evaluation, error);
    if (!evaluation->encoder_pool ||
        !scorer_open(scorer, evaluation->model->view.feed, evaluation->model->run_plan.request.context, error) ||
        !open_masking(evaluation, error) || !read_documents(inputs, reading, add_piece, evaluation, &tally, error) ||
        !encoder_pool_finish(evaluation->encoder_pool, error)) {
        return false;
    }
    warn_of_dropped(&tally, evaluation->observer);
    report_lost_bytes(evaluation->observer, evaluation->lost_bytes);
    double loss = 0;
    return scorer_finish(scorer, &loss, error) &&
           (scorer->tokens > 0 ||
            FAIL(error, SNUG_INVALID, "%s has fewer than two tokens, so there is nothing to predict.",
                 input_name(&inputs->items[0]))) &&
           report_result(evaluation, loss, scorer->tokens, error);
}

/* Sets the affixes: the fixed text that surrounded sources and targets in training. If the command gives a field
 * pattern such as "Q: {q}", the reader has added that text already. A plain field, or a line of parallel files, gets
 * the text of the model's pattern. */
static bool create_affixes(struct evaluation *evaluation, const struct inputs *inputs,
                           const struct read_settings *reading, snug_error *error) {
    const struct input_format *input = &evaluation->model->config.input;
    bool ok = true;
    for (enum language language = 0; ok && language < LANGUAGES; language++) {
        bool is_filled = inputs->columns == 0 && reading->fields[language] && strchr(reading->fields[language], '{');
        const char *pattern = language == LANGUAGE_SOURCE ? input->source_field : input->target_field;
        ok = affixes_create(&evaluation->affixes[language], language == LANGUAGE_SOURCE ? input->prefix : NULL,
                            is_filled ? NULL : pattern, error);
    }
    return ok;
}

static bool add_pair(void *context, const struct document_piece *piece, snug_error *error) {
    struct evaluation *evaluation = context;
    struct span texts[1 + MAX_REFERENCES];
    struct document_piece affixed = *piece;
    for (int i = 0; !piece->is_conversation && i < PIECE_TEXTS + piece->more_target_count; i++) {
        const struct affixes *affixes = &evaluation->affixes[i == 0 ? LANGUAGE_SOURCE : LANGUAGE_TARGET];
        struct span text = piece_text(piece, i);
        text = span_from(text, i == 0 && !span_is_blank(text) ? evaluation->added_bytes : 0);
        int kinds = span_is_blank(text) ? 0 : ALL_AFFIXES;
        kinds |= affixes_strip(affixes, &text);
        affixes_apply(affixes, kinds, text, &evaluation->affixed[i]);
        if (!buffer_check(&evaluation->affixed[i], error)) {
            return false;
        }
        *(i < PIECE_TEXTS ? &affixed.fields[i] : &texts[i]) = buffer_span(&evaluation->affixed[i]);
    }
    affixed.more_targets = texts + PIECE_TEXTS;
    return pair_scorer_add(&evaluation->pairs, &affixed, error);
}

static bool evaluate_pairs(struct evaluation *evaluation, const struct search_spec *spec, const struct inputs *inputs,
                           struct read_settings reading, snug_error *error) {
    struct pair_scorer *pairs = &evaluation->pairs;
    struct read_counts tally = {0};
    double loss = 0;
    bool translates = reading.conversations != CONVERSATIONS_EXPECTED;
    reading.keeps_blank = true;
    /* Only the reader can put the prefix into a pair that it makes a chat of. add_pair takes it off other pairs. */
    reading.prefix = reading.conversations == CONVERSATIONS_OF_PAIRS ? evaluation->model->config.input.prefix : NULL;
    evaluation->added_bytes = reading.prefix ? (int64_t)strlen(reading.prefix) : 0;
    if (!create_affixes(evaluation, inputs, &reading, error) ||
        !pair_scorer_open(pairs, &evaluation->model->view, spec, reading.observer, error)) {
        return false;
    }
    pairs->writer.skips_broken = reading.skips_broken;
    if (!read_documents(inputs, &reading, add_pair, evaluation, &tally, error) ||
        !pair_scorer_finish(pairs, &loss, error) || (tally.documents == 0 && !refuse_no_text(inputs, &tally, error))) {
        return false;
    }
    tally.dropped[DROP_BROKEN] += pairs->broken_records;
    warn_of_dropped(&tally, reading.observer);
    if (pairs->pairs_without_loss > 0) {
        report(reading.observer, SNUG_EVENT_WARNING, "%s %s%s %s not in the loss.",
               format_count(pairs->pairs_without_loss).text, translates ? "pair" : "conversation",
               plural(pairs->pairs_without_loss),
               translates ? "with an empty or an over-long side: translated, but" : "too long for the context, and");
    }
    return chat_counts_report(&pairs->chats, reading.observer, error) &&
           report_result(evaluation, loss, pairs->loss.tokens, error);
}

bool infer_evaluate(struct loaded_model *model, const struct search_spec *spec, const struct inputs *inputs,
                    const struct read_settings *reading, snug_error *error) {
    struct evaluation evaluation = {.model = model, .observer = reading->observer};
    bool ok = model->run_plan.request.beam > 0 ? evaluate_pairs(&evaluation, spec, inputs, *reading, error)
                                               : evaluate_text(&evaluation, inputs, reading, error);
    pair_scorer_close(&evaluation.pairs);
    for (int i = 0; i < COUNT_OF(evaluation.affixed); i++) {
        buffer_free(&evaluation.affixed[i]);
    }
    affixes_free(&evaluation.affixes[LANGUAGE_SOURCE]);
    affixes_free(&evaluation.affixes[LANGUAGE_TARGET]);
    scorer_close(&evaluation.scorer);
    objective_close(&evaluation.objective);
    encoder_pool_free(evaluation.encoder_pool);
    return ok;
}
