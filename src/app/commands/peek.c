/* snug peek: shows the records as training would read them. Given a model or a tokenizer, it shows the examples that
 * they become, with the tokens that are in the loss. */
#include "app/peek/display.h"
#include "app/spec/reading.h"
#include "app/spec/settings.h"
#include "base/observer.h"
#include "data/store/preview.h"

/* The ids of a long text are shown in lists of about MAX_HELD_IDS, so that memory does not grow with the text. */
enum { SHOWN_DOCUMENTS = 5, MAX_HELD_IDS = 1 << 18 };

struct peeking {
    struct display display;
    struct preview preview; /* closed unless there is a model or a tokenizer */
    bool shows_all;
    const struct document_piece *piece; /* the current one */
    bool is_shown;                      /* it has given an example */
    bool is_in_document;
    int64_t shown; /* records that were not dropped */
    bool has_enough;
};

/* Shows the current record with one of its examples. */
static bool show_example(void *context, struct id_span example, snug_error *error) {
    struct peeking *peeking = context;
    peeking->shown += !peeking->is_shown;
    peeking->is_shown = true;
    return display_piece(&peeking->display, peeking->piece, error) &&
           display_end(&peeking->display, example, false, error);
}

static bool show_record(struct peeking *peeking, const struct document_piece *piece, snug_error *error) {
    struct display *display = &peeking->display;
    struct token_list *marked = &peeking->preview.marked;
    if (!display_piece(display, piece, error)) {
        return false;
    }
    /* Once a long document has been cut off, the rest of it is not worth reading. */
    peeking->has_enough = !piece->ends_document && display->json.is_cut;
    bool is_last = piece->ends_document || peeking->has_enough;
    if (!is_last && marked->count < MAX_HELD_IDS) {
        return true;
    }
    struct id_span ids = token_list_span(marked);
    marked->count = 0;
    peeking->shown += is_last;
    return display_end(display, ids, !is_last, error);
}

static bool show_piece(void *context, const struct document_piece *piece, snug_error *error) {
    struct peeking *peeking = context;
    const struct example_format *format = peeking->preview.format;
    peeking->display.number += !peeking->is_in_document;
    peeking->is_in_document = !piece->ends_document;
    peeking->piece = piece;
    peeking->is_shown = false;
    bool ok = (!format || preview_add(&peeking->preview, piece, error)) &&
              ((format && format->is_indexed) || show_record(peeking, piece, error));
    peeking->has_enough |= ok && !peeking->shows_all && peeking->shown == SHOWN_DOCUMENTS;
    return ok && (peeking->shows_all || display_flush(&peeking->display, error)) &&
           (!peeking->has_enough || FAIL(error, SNUG_STOPPED, "enough."));
}

/* Adds the records that the model's layout has dropped to those that the reader has, and reports the outcome. */
static bool report_totals(const struct peeking *peeking, struct read_counts tally, snug_error *error) {
    const struct preview *preview = &peeking->preview;
    const snug_observer *observer = peeking->display.observer;
    for (enum drop_reason reason = 0; reason < DROP_REASONS; reason++) {
        int64_t dropped = preview->counts.dropped[reason] + preview->encoder.tally.dropped[reason];
        tally.dropped[reason] += dropped;
        tally.documents -= dropped;
    }
    if (!chat_counts_report(&preview->counts.chats, observer, error)) {
        return false;
    }
    report_lost_bytes(observer, preview->counts.lost_bytes);
    if (peeking->has_enough) {
        warn_of_dropped(&tally, preview->format ? observer : NULL);
        report(observer, SNUG_EVENT_NOTE, "That is the start of the data. --all shows all of it.");
    } else {
        report(observer, SNUG_EVENT_NOTE, "%s document%s. Dropped: %s.", format_count(tally.documents).text,
               plural(tally.documents), describe_dropped(&tally).text);
    }
    return peeking->shown > 0 || FAIL(error, SNUG_INVALID, "no record gives an example to train on.%s",
                                      tally.dropped[DROP_TOO_LONG] > 0 ? " Raise --context." : "");
}

static bool peek(struct peeking *peeking, const snug_options *options, struct read_settings *reading,
                 int64_t needed_bytes, snug_error *error) {
    struct inputs inputs = {0};
    struct read_counts tally = {0};
    reading->explains = true;
    peeking->display.has_pairs = reading->fields[1] != NULL;
    needed_bytes += (options->source.known ? 2 : 1) * (int64_t)READER_BYTES + 2 * MIB;
    bool ok = spare_memory(options, needed_bytes, &reading->spare_bytes, error) &&
              inputs_of_data(&inputs, options, error) &&
              (read_documents(&inputs, reading, show_piece, peeking, &tally, error) || peeking->has_enough);
    snug_error later;
    ok = display_flush(&peeking->display, ok ? error : &later) && ok &&
         (peeking->display.number > 0 || refuse_no_text(&inputs, &tally, error)) &&
         report_totals(peeking, tally, error);
    inputs_free(&inputs);
    return ok;
}

static bool peek_records(struct peeking *peeking, snug_options options, snug_error *error) {
    if (options.chat_template.known || options.template_args.known || options.add_tokens.known ||
        options.context.known) {
        return FAIL(error, SNUG_INVALID,
                    "--chat-template, --template-args, --add-tokens and --context shape the examples of a model. Give "
                    "--model or --tokenizer too.");
    }
    const snug_options data = options;
    struct found_fields found = {0};
    options.chat.integer |= options.task.integer == TASK_CHAT;
    if (!resolve_pooled_fields(&options, &data, NULL, &found, error) ||
        (options.chat.given && !resolve_kind_of_data(&options, false, NULL, error))) {
        return false;
    }
    struct read_settings reading = reading_of(&options, 0, peeking->display.observer);
    reading.conversations = reading.conversations ? reading.conversations : CONVERSATIONS_FOUND;
    reading.takes_preferences |= reading.conversations == CONVERSATIONS_FOUND;
    return peek(peeking, &options, &reading, 0, error);
}

/* A --tokenizer with no --model is taken for that of a decoder-only model, with the usual context. */
static bool peek_examples(struct peeking *peeking, snug_options options, snug_error *error) {
    const snug_observer *observer = peeking->display.observer;
    struct settings settings;
    char *any_decoder = "gpt-tiny";
    if (!options.model.known) {
        options.arch = (struct option){.known = true, .texts = {&any_decoder, 1}};
        option_default_integer(&options.context, MAX_DEFAULT_CONTEXT);
    }
    bool ok = settings_resolve_data(&settings, &options, NEED_TOKENIZER, observer, error);
    if (ok) {
        const struct example_recipe recipe = settings_example_recipe(&settings);
        struct read_settings reading = reading_for_task(&settings.options, settings.task, 0, observer);
        int64_t bytes = tokenizer_kept_bytes(vocab_total_size(recipe.vocab)) + example_recipe_thread_bytes(&recipe);
        peeking->display.tokenizers = &peeking->preview.tokenizers;
        peeking->display.has_encoder = recipe.format->has_sources;
        ok = preview_open(&peeking->preview, &recipe, &reading, error);
        peeking->preview.take = show_example;
        peeking->preview.context = peeking;
        ok = ok && peek(peeking, &settings.options, &reading, bytes, error);
    }
    preview_close(&peeking->preview);
    settings_free(&settings);
    return ok;
}

static bool peek_corpus(const snug_options *options, const snug_observer *observer, snug_error *error) {
    struct peeking peeking = {.display = display_create(options->all.integer, observer),
                              .shows_all = options->all.integer};
    bool ok =
        (options->source_field.known == options->target_field.known ||
         FAIL(error, SNUG_INVALID, "a pair needs both --source-field and --target-field.")) &&
        (options->model.known || options->tokenizer.known ? peek_examples : peek_records)(&peeking, *options, error);
    display_free(&peeking.display);
    return ok;
}

snug_status snug_peek(const snug_options *options, const snug_observer *observer, snug_error *error) {
    snug_options common = *options;
    struct corpus_list list = {0};
    bool ok = options_require(options, COMMAND_PEEK, error) && corpus_list_open(&list, &common, error);
    for (int i = 0; ok && i < corpus_count(&list); i++) {
        const snug_options own = corpus_options(&list, &common, i);
        bool is_trained = list.count == 0 || list.entries[i].weight != 0;
        if (list.count > 0 && is_trained) {
            report(observer, SNUG_EVENT_NOTE, "The corpus %s:", list.entries[i].name.text);
        }
        ok = !is_trained || peek_corpus(&own, observer, error);
    }
    corpus_list_free(&list);
    return status_of(ok, error);
}
