/* Cuts lines into parts that the model can translate, batches the parts for beam search, and joins the results. */
#include "infer/translator.h"

#include "base/utf8.h"
#include "data/readers/spans.h"
#include "infer/sentences.h"

int64_t translator_host_bytes(const struct model_config *config) {
    int64_t tokenizers = config->source_vocabulary ? 2 : 1;
    return tokenizer_kept_bytes(config->vocabulary + config->source_vocabulary) + tokenizers * (ENCODER_BYTES - MIB) +
           MIB;
}

/* Fails if the text that is added to every source (`fixed`, the given `affixes` and any chat template) has more than
 * `limit` tokens. */
static bool check_leaves_room(struct prompt_encoder *prompt, int affixes, const char *fixed, int64_t limit,
                              snug_error *error) {
    return prompt_encode(prompt, affixes, span_of(fixed), error) &&
           (prompt->text.length > 0 || !prompt->view->layout || prompt_encode(prompt, 0, span_of(" "), error)) &&
           (prompt->ids.count <= limit ||
            FAIL(error, SNUG_INVALID,
                 "--prefix or the layout of a chat takes too much of the context. Give a --context of %lld or more.",
                 3 * (long long)prompt->ids.count));
}

static bool asks_to_translate(const char *text) {
    return text && strstr(text, "ranslat");
}

/* Whether the model translates: by the pairs that it was trained on, or else by its family or by its prefix. */
static bool translates(const struct model_config *config, const struct search_spec *spec) {
    const struct input_format *input = &config->input;
    bool is_measured = config->family->has_encoder && input->has_targets;
    return (is_measured ? input->source_sentences > 0 : config->family->translates) ||
           asks_to_translate(spec->prefix) || asks_to_translate(input->prefix) ||
           asks_to_translate(input->source_field);
}

bool translator_open(struct translator *translator, const struct model_view *view, const struct search_spec *spec,
                     translation_handler *handle, void *handler_context, const snug_observer *observer,
                     snug_error *error) {
    int64_t context = spec->context ? spec->context : view->request->context;
    /* A prompt shares the context with its answer. */
    context -= view->layout ? context / 4 : 0;
    *translator = (struct translator){
        .observer = observer, .context = context, .handle = handle, .handler_context = handler_context};
    translator->keeps_placeholders = spec->placeholders == PLACEHOLDERS_AUTO ? translates(view->config, spec)
                                                                             : spec->placeholders == PLACEHOLDERS_KEPT;
    return search_open(&translator->search, view, spec, error) &&
           prompt_encoder_open(&translator->prompt, view, error) &&
           check_leaves_room(&translator->prompt, 0, spec->prefix ? spec->prefix : "", context / 2, error);
}

bool translator_add_affixes(struct translator *translator, snug_error *error) {
    translator->added_affixes = ALL_AFFIXES;
    return check_leaves_room(&translator->prompt, ALL_AFFIXES, "", translator->context - 1, error);
}

void translator_close(struct translator *translator) {
    search_close(&translator->search);
    prompt_encoder_close(&translator->prompt);
    buffer_free(&translator->bytes);
    buffer_free(&translator->decoded);
    buffer_free(&translator->text);
    buffer_free(&translator->kept);
    masking_free(&translator->masking);
    token_list_free(&translator->unmasked);
}

/* The text of one translation of a source of the last batch, in which line ends are spaces. */
static struct span detokenize(struct translator *translator, int64_t source, char withheld,
                              struct translated_part *part) {
    const struct model_view *view = translator->prompt.view;
    struct hypothesis hypothesis = search_result(&translator->search, source, part->rank);
    struct buffer *text = &translator->decoded;
    decode_ids(&view->tokenizers->target, hypothesis.ids, view, &translator->bytes);
    drop_withheld(withheld, &translator->bytes);
    buffer_clear(text);
    utf8_move_complete(text, &translator->bytes, true);
    for (char *at = text->data; at && at < text->data + text->length; at++) {
        *at = (char)(*at == '\n' || *at == '\r' || *at == '\0' ? ' ' : *at);
    }
    part->score = hypothesis.score;
    return buffer_span(text);
}

/* Makes `translator->text` a translation of a part, whose sources start at number `source` of the batch. */
static void compose(struct translator *translator, const struct line_part *part, int64_t source,
                    struct translated_part *result) {
    struct masking *masking = &translator->masking;
    struct buffer *text = &translator->text;
    struct span own = part->has_source ? detokenize(translator, source, part->withheld, result) : span_of("");
    buffer_clear(text);
    buffer_append(text, " ", translator->has_text && (own.length > 0 || part->kept_bytes > 0));
    if (part->kept_bytes == 0) {
        buffer_append(text, own.text, own.length);
    } else if (!masking->has_words) {
        buffer_append(text, masking->source.text, masking->source.length);
    } else if (!masking_repair(masking, own, text)) {
        masking_restore(
            masking, part->has_masked ? detokenize(translator, source + part->has_source, part->withheld, result) : own,
            text);
        translator->reordered_parts += masking->was_reordered && result->rank == 0;
    }
    result->text = buffer_span(text);
}

static bool begin_masking(struct translator *translator, struct span text, snug_error *error) {
    return masking_begin(&translator->masking, text,
                         tokenizer_for(translator->prompt.view->tokenizers, LANGUAGE_SOURCE), error);
}

bool translator_flush(struct translator *translator, snug_error *error) {
    bool ok = search_run(&translator->search, translator->observer, error);
    struct span kept = buffer_span(&translator->kept);
    int64_t source = 0;
    for (const struct line_part *part = translator->parts; ok && part < translator->parts + translator->part_count;
         part++) {
        bool has_text = translator->has_text;
        ok = begin_masking(translator, span_between(kept, 0, part->kept_bytes), error);
        for (int rank = 0; ok && rank < translator->search.spec->n_best; rank++) {
            struct translated_part result = {
                .is_searched = part->has_source || part->has_masked, .rank = rank, .ends_line = part->ends_line};
            compose(translator, part, source, &result);
            has_text |= result.text.length > 0;
            ok = buffer_check(&translator->bytes, error) && buffer_check(&translator->decoded, error) &&
                 buffer_check(&translator->text, error) &&
                 translator->handle(translator->handler_context, &result, error);
        }
        translator->has_text = has_text && !part->ends_line;
        kept = span_from(kept, part->kept_bytes);
        source += part->has_source + part->has_masked;
    }
    translator->part_count = 0;
    buffer_clear(&translator->kept);
    return ok;
}

/* Encodes a part of the current line with the line's affixes. A blank part gets no ids. */
static bool encode_part(struct translator *translator, struct span text, snug_error *error) {
    translator->prompt.ids.count = 0;
    return span_is_blank(text) || prompt_encode(&translator->prompt, translator->line_affixes, text, error);
}

/* Adds a part that has just been encoded, and may be empty, to the batch. A full batch is translated first. */
static bool queue(struct translator *translator, struct span text, snug_error *error) {
    struct masking *masking = &translator->masking;
    struct token_list *masked = &translator->prompt.ids;
    struct line_part part = {.withheld = translator->prompt.withheld};
    translator->unmasked.count = 0;
    if (!token_list_append(&translator->unmasked, masked->ids, masked->count, error) ||
        !begin_masking(translator, translator->keeps_placeholders ? text : span_of(""), error) ||
        !encode_part(translator,
                     masking->count > 0 && masking->has_words ? utf8_trimmed(buffer_span(&masking->text)) : span_of(""),
                     error)) {
        return false;
    }
    part.kept_bytes = masking->count > 0 ? text.length : 0;
    part.has_source = translator->unmasked.count > 0 && (masking->count == 0 || masking->has_words);
    part.has_masked = masked->count > 0 && masked->count <= translator->context;
    const int64_t lengths[] = {part.has_source ? translator->unmasked.count : 0, part.has_masked ? masked->count : 0};
    if ((translator->part_count == MAX_WAITING_PARTS ||
         !search_has_room(&translator->search, lengths, COUNT_OF(lengths))) &&
        !translator_flush(translator, error)) {
        return false;
    }
    /* If even an empty batch has no room for both, the masked source is the surer. */
    part.has_source &= search_has_room(&translator->search, lengths, COUNT_OF(lengths)) || !part.has_masked;
    if (part.has_source) {
        search_add(&translator->search, token_list_span(&translator->unmasked));
    }
    if (part.has_masked) {
        search_add(&translator->search, token_list_span(masked));
    }
    translator->parts[translator->part_count++] = part;
    buffer_append(&translator->kept, text.text, part.kept_bytes);
    return buffer_check(&translator->kept, error);
}

/* Queues `text` whole if it fits the context, and otherwise halves it until each part fits. */
static bool queue_halves(struct translator *translator, struct span text, snug_error *error) {
    text = utf8_trimmed(text);
    if (!encode_part(translator, text, error)) {
        return false;
    }
    int64_t middle = utf8_character_start(text.text, text.length / 2);
    int64_t space = middle - 1;
    while (space >= 0 && text.text[space] != ' ') {
        space--;
    }
    int32_t code = 0;
    int64_t cut = space >= 0                       ? space
                  : middle > 0 || text.length == 0 ? middle
                                                   : utf8_decode(text.text, text.length, &code);
    cut = translator->keeps_placeholders ? cut_outside_placeholders(text, cut) : cut;
    if (translator->prompt.ids.count <= translator->context || cut == text.length) {
        /* A single character cannot be halved, so its tokens are cut off. */
        translator->prompt.ids.count = min64(translator->prompt.ids.count, translator->context);
        return queue(translator, text, error);
    }
    return queue_halves(translator, span_between(text, 0, cut), error) &&
           queue_halves(translator, span_between(text, cut, text.length), error);
}

/* The most sentences that a part may have; 0 if the lengths of training do not count. */
static int64_t usual_sentences(const struct translator *translator) {
    const struct input_format *input = &translator->prompt.view->config->input;
    return input->keeps_lines_whole ? 0 : input->source_sentences;
}

/* Whether the part that was last encoded, with its number of sentences, is no longer than the sources of training were.
 */
static bool is_like_training(const struct translator *translator, int64_t sentences) {
    const struct input_format *input = &translator->prompt.view->config->input;
    return sentences <= usual_sentences(translator) &&
           translator->prompt.ids.count <= min64(input->source_tokens, translator->context);
}

/* Finds the length of the next part: one sentence, and as many more as keep it like the sources of training. */
static bool find_part(struct translator *translator, struct span text, int64_t *length, snug_error *error) {
    *length = sentence_length(text);
    for (int64_t sentences = 2; *length < text.length && sentences <= usual_sentences(translator); sentences++) {
        int64_t longer = *length + sentence_length(span_between(text, *length, text.length));
        if (!encode_part(translator, utf8_trimmed(span_between(text, 0, longer)), error)) {
            return false;
        }
        if (!is_like_training(translator, sentences)) {
            break;
        }
        *length = longer;
    }
    return true;
}

static bool queue_parts(struct translator *translator, struct span text, snug_error *error) {
    int64_t length = 0;
    do {
        text = span_between(text, length, text.length);
        if (!find_part(translator, text, &length, error)) {
            return false;
        }
        length = translator->keeps_placeholders ? cut_outside_placeholders(text, length) : length;
        if (!queue_halves(translator, span_between(text, 0, length), error)) {
            return false;
        }
    } while (length < text.length);
    return true;
}

bool translator_add(struct translator *translator, struct span text, bool ends_line, snug_error *error) {
    bool is_whole = ends_line && !translator->inside_line;
    if (!translator->inside_line) {
        translator->line_affixes = translator->added_affixes | affixes_strip(&translator->prompt.affixes, &text);
    }
    if (is_whole && !encode_part(translator, text, error)) {
        return false;
    }
    bool fits = is_whole && translator->prompt.ids.count <= translator->context;
    int64_t sentences = fits && usual_sentences(translator) > 0 ? sentence_count(text) : 1;
    bool stays_whole = fits && (sentences == 1 || is_like_training(translator, sentences));
    translator->long_lines += !fits && ends_line;
    translator->split_lines += fits && !stays_whole;
    translator->inside_line = !ends_line;
    if (!(stays_whole ? queue(translator, text, error) : queue_parts(translator, text, error))) {
        return false;
    }
    translator->parts[translator->part_count - 1].ends_line = ends_line;
    return true;
}
