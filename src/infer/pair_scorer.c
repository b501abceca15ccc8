/* Scores pairs as they arrive. Each pair's references wait in a queue until its translation comes back. */
#include "infer/pair_scorer.h"

#include "base/observer.h"
#include "data/store/pairs.h"
#include "data/template/enclosure.h"

static bool score_translation(void *context, const struct translated_part *part, snug_error *error) {
    struct pair_scorer *scorer = context;
    struct buffer *hypothesis = &scorer->hypothesis;
    buffer_append(hypothesis, part->text.text, part->text.length);
    if (!part->ends_line) {
        return true;
    }
    struct span references[MAX_REFERENCES];
    struct span waiting = span_from(buffer_span(&scorer->references), scorer->scored_bytes);
    struct span record = span_split_off(&waiting, PAIR_END);
    int count = 0;
    scorer->scored_bytes += record.length + 1;
    while (record.text && count < MAX_REFERENCES) {
        references[count++] = span_split_off(&record, PAIR_SEPARATOR);
    }
    bool ok = scores_add(&scorer->scores, buffer_span(hypothesis), references, count, error);
    buffer_append(hypothesis, "\n", 1);
    ok = ok && buffer_check(hypothesis, error) &&
         (!scorer->predictions || file_write(scorer->predictions, hypothesis->data, hypothesis->length, error));
    buffer_clear(hypothesis);
    return ok;
}

bool pair_scorer_open(struct pair_scorer *scorer, const struct model_view *view, const struct search_spec *spec,
                      const snug_observer *observer, snug_error *error) {
    *scorer = (struct pair_scorer){.scores.tokenizer.kind = spec->bleu_tokenization,
                                   .writer = {.layout = view->layout, .context = view->request->context}};
    return scorer_open(&scorer->loss, view->feed, view->request->context, error) &&
           translator_open(&scorer->translator, view, spec, score_translation, scorer, observer, error);
}

/* For a decoder-only model: scores the examples that training would make of the record. */
static bool score_answers(struct pair_scorer *scorer, const struct document_piece *piece, snug_error *error) {
    struct example_writer *writer = &scorer->writer;
    if (!example_writer_add(writer, scorer->translator.prompt.encoders.of[LANGUAGE_TARGET], piece, 0, &scorer->target,
                            error)) {
        return false;
    }
    bool is_broken = writer->outcome.is_dropped && writer->outcome.reason == DROP_BROKEN;
    scorer->broken_records += is_broken;
    scorer->pairs_without_loss += writer->outcome.is_dropped && !is_broken;
    chat_counts_add(&scorer->chats, &writer->outcome.chats);
    for (struct id_span rest = token_list_span(&scorer->target); rest.count > 0;) {
        if (!examples_take(&rest, &scorer->example, error)) {
            return false;
        }
        scorer_add(&scorer->loss, &(struct example){.sequence = token_list_span(&scorer->example), .is_marked = true});
    }
    return true;
}

/* For a model with an encoder: scores the pair, unless the source has no tokens or either side is too long. */
static bool score_pair(struct pair_scorer *scorer, const struct document_piece *piece, snug_error *error) {
    struct prompt_encoder *prompt = &scorer->translator.prompt;
    struct token_list *target = &scorer->target;
    const int32_t starts[] = {prompt->view->config->start_token, prompt->view->tokenizers->first_target - 1};
    if (!prompt_encode(prompt, 0, piece->fields[0], error) ||
        !token_list_append(target, starts, 1 + (starts[1] >= 0), error) ||
        !encode(prompt->encoders.of[LANGUAGE_TARGET], piece->fields[1], target, error)) {
        return false;
    }
    struct id_span end = missing_end((struct id_span){&prompt->view->tokenizers->target.eos_token, 1},
                                     ids_from(token_list_span(target), 1));
    if (!token_list_append(target, end.ids, end.count, error)) {
        return false;
    }
    if (prompt->ids.count > 0 && max64(prompt->ids.count, target->count - 1) <= scorer->translator.context) {
        scorer_add(&scorer->loss, &(struct example){token_list_span(&prompt->ids), token_list_span(target)});
    } else {
        scorer->pairs_without_loss++;
    }
    return true;
}

bool pair_scorer_add(void *context, const struct document_piece *piece, snug_error *error) {
    struct pair_scorer *scorer = context;
    struct buffer *references = &scorer->references;
    bool has_sides = piece->is_conversation || (!span_is_blank(piece->fields[0]) && !span_is_blank(piece->fields[1]));
    scorer->target.count = 0;
    scorer->pairs_without_loss += !has_sides;
    if (has_sides && !(scorer->writer.layout ? score_answers : score_pair)(scorer, piece, error)) {
        return false;
    }
    if (piece->is_conversation) {
        return true;
    }
    if (scorer->scored_bytes > 0) {
        buffer_drop_front(references, scorer->scored_bytes);
        scorer->scored_bytes = 0;
    }
    for (int i = 0; i <= piece->more_target_count; i++) {
        buffer_append(references, piece_text(piece, 1 + i).text, piece_text(piece, 1 + i).length);
        buffer_append(references, i < piece->more_target_count ? PAIR_SEPARATOR : PAIR_END, 1);
    }
    bool ok = buffer_check(references, error) && translator_add(&scorer->translator, piece->fields[0], true, error);
    if (scorer->expected_pairs > 0 && scorer->scored_bytes > 0) {
        report(scorer->translator.observer, SNUG_EVENT_PROGRESS, "Validating  %s of %s pairs translated",
               format_count(scorer->scores.sentences).text, format_count(scorer->expected_pairs).text);
    }
    return ok;
}

bool pair_scorer_finish(struct pair_scorer *scorer, double *loss, snug_error *error) {
    return scorer_finish(&scorer->loss, loss, error) && translator_flush(&scorer->translator, error);
}

void pair_scorer_close(struct pair_scorer *scorer) {
    scorer_close(&scorer->loss);
    translator_close(&scorer->translator);
    example_writer_free(&scorer->writer);
    scores_free(&scorer->scores);
    token_list_free(&scorer->target);
    token_list_free(&scorer->example);
    buffer_free(&scorer->references);
    buffer_free(&scorer->hypothesis);
}
