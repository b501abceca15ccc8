/* Translates files line for line, and reports each translation as soon as its batch is done. */
#include "base/observer.h"
#include "data/readers/live.h"
#include "data/tokenizer/languages.h"
#include "infer/translator.h"

/* One of the translations of the current line. */
struct ranked_line {
    struct buffer text;
    double score; /* the sum over its parts */
    int64_t parts;
};

struct translation {
    struct translator translator;
    const struct search_spec *spec;
    struct buffer text;
    struct buffer json;
    bool inside_line;
    struct ranked_line lines[MAX_BEAM];
};

static bool emit(struct translation *translation, snug_error *error) {
    if (!buffer_check(&translation->text, error) || !buffer_check(&translation->json, error)) {
        return false;
    }
    report_event(translation->translator.observer, SNUG_EVENT_OUTPUT, buffer_text(&translation->text),
                 buffer_text(&translation->json));
    buffer_clear(&translation->text);
    buffer_clear(&translation->json);
    return true;
}

/* A line may be of any length, so each part is written as it comes. */
static bool write_part(void *context, const struct translated_part *part, snug_error *error) {
    struct translation *translation = context;
    buffer_print(&translation->text, "%s%s", part->text.text, part->ends_line ? "\n" : "");
    buffer_print(&translation->json, "%s", translation->inside_line ? "" : "{\"text\":\"");
    buffer_append_escaped(&translation->json, part->text.text, part->text.length);
    buffer_print(&translation->json, "%s", part->ends_line ? "\"}\n" : "");
    translation->inside_line = !part->ends_line;
    return emit(translation, error);
}

/* A line that was translated in parts has their mean score. */
static double score_of(const struct ranked_line *line) {
    return line->score / (double)max64(line->parts, 1);
}

static void append_members(struct buffer *json, const struct ranked_line *line) {
    buffer_print(json, "{\"text\":");
    buffer_append_quoted(json, buffer_text(&line->text), line->text.length);
    buffer_print(json, ",\"score\":%.6f", score_of(line));
    json->failed |= line->text.failed;
}

/* With scores or several translations, a line is written once it is whole. */
static bool collect_part(void *context, const struct translated_part *part, snug_error *error) {
    struct translation *translation = context;
    const struct search_spec *spec = translation->spec;
    struct ranked_line *lines = translation->lines;
    buffer_append(&lines[part->rank].text, part->text.text, part->text.length);
    lines[part->rank].score += part->score;
    lines[part->rank].parts += part->is_searched;
    if (!part->ends_line || part->rank + 1 < spec->n_best) {
        return true;
    }
    append_members(&translation->json, lines);
    for (int rank = 0; rank < spec->n_best; rank++) {
        if (spec->n_best > 1) {
            buffer_print(&translation->json, "%s", rank == 0 ? ",\"n_best\":[" : "},");
            append_members(&translation->json, &lines[rank]);
        }
        if (spec->shows_scores) {
            buffer_print(&translation->text, "%.6f ||| ", score_of(&lines[rank]));
        }
        buffer_print(&translation->text, "%s\n", buffer_text(&lines[rank].text));
        buffer_clear(&lines[rank].text);
        lines[rank] = (struct ranked_line){lines[rank].text};
    }
    buffer_print(&translation->json, "%s}\n", spec->n_best > 1 ? "}]" : "");
    return emit(translation, error);
}

static bool add_line(void *context, const struct document_piece *piece, snug_error *error) {
    return translator_add(context, piece->fields[0], piece->ends_document, error);
}

static bool flush_lines(void *context, snug_error *error) {
    return translator_flush(context, error);
}

bool infer_translate(struct loaded_model *model, const struct search_spec *spec, const struct names *files,
                     const char *encoding, const snug_observer *observer, snug_error *error) {
    struct translation translation = {.spec = spec};
    struct translator *translator = &translation.translator;
    struct live_settings reading = {
        "-", encoding, run_plan_spare_host_bytes(&model->run_plan), observer, add_line, flush_lines, translator};
    bool ok = translator_open(translator, &model->view, spec,
                              spec->n_best > 1 || spec->shows_scores ? collect_part : write_part, &translation,
                              observer, error) &&
              translator_add_affixes(translator, error);
    if (ok && tokenizer_language_style(&model->tokenizers.target) == STYLE_MARIAN &&
        !model->config.input.target_language && !model->config.input.prefix) {
        report(observer, SNUG_EVENT_WARNING,
               "this model translates into several languages. Give --target-language, unless each line starts with a "
               "tag such as >>fra<<.");
    }
    for (int64_t i = 0; ok && i < max64(files->count, 1); i++) {
        reading.path = files->count > 0 ? files->items[i] : reading.path;
        ok = read_live_lines(&reading, error) && translator_flush(translator, error);
    }
    if (ok && translator->long_lines > 0) {
        report(observer, SNUG_EVENT_WARNING, "%s line%s longer than the context of %s tokens, and translated in parts.",
               format_count(translator->long_lines).text, translator->long_lines == 1 ? " was" : "s were",
               format_count(translator->context).text);
    }
    if (ok && translator->split_lines > 0) {
        report(observer, SNUG_EVENT_NOTE,
               "%s line%s longer than the sources of training, and translated by sentences. With a --context, a line "
               "that fits it stays whole.",
               format_count(translator->split_lines).text, translator->split_lines == 1 ? " was" : "s were");
    }
    if (ok && translator->reordered_parts > 0) {
        report(observer, SNUG_EVENT_WARNING,
               "in %s translation%s the model changed the order of unnumbered placeholders. They are in the source's "
               "order, "
               "which a program needs, so their meaning may be wrong. Number them, as in %%1$s or {0}.",
               format_count(translator->reordered_parts).text, plural(translator->reordered_parts));
    }
    int64_t unended = ok && spec->max_tokens < 0 ? translator->search.unended : 0;
    if (unended > 0) {
        report(observer, SNUG_EVENT_WARNING,
               "%s translation%s had not ended at the limit of --max-tokens or the context.",
               format_count(unended).text, plural(unended));
    }
    for (int rank = 0; rank < spec->n_best; rank++) {
        buffer_free(&translation.lines[rank].text);
    }
    buffer_free(&translation.text);
    buffer_free(&translation.json);
    translator_close(&translation.translator);
    return ok;
}
