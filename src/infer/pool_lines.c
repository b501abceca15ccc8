/* Classifies or embeds files line for line, and reports the results of each batch as soon as it is done. */
#include "base/observer.h"
#include "base/utf8.h"
#include "compiler/ir/output_loss.h"
#include "data/readers/live.h"
#include "data/readers/spans.h"
#include "data/store/bundle_writer.h"
#include "infer/inference.h"
#include "models/config_labels.h"
#include "tasks/label_scores.h"

struct pooling_run {
    struct loaded_model *model;
    struct objective objective;
    struct example_writer writer;
    struct bundle_work work;
    struct token_list numbers;
    struct buffer line; /* the start of the current line */
    struct buffer text;
    struct buffer json;
    struct buffer scores;
    int64_t cut_lines;
};

static void append_name(struct pooling_run *run, int32_t label, const char *separator) {
    struct label fallback;
    const struct span name = span_of(label_name(run->objective.config_json, label, &fallback));
    buffer_print(&run->text, "%s", separator);
    buffer_append_escaped(&run->text, name.text, name.length);
    buffer_print(&run->json, "%s", separator);
    buffer_append_quoted(&run->json, name.text, name.length);
}

/* A line has every label whose probability is above a half. */
static void append_labels(struct pooling_run *run, const float *logits) {
    buffer_clear(&run->scores);
    buffer_print(&run->json, "{\"label\":[");
    for (int32_t i = 0; i < run->objective.columns; i++) {
        if (logits[i] > 0) {
            const char *separator = run->scores.length > 0 ? "," : "";
            append_name(run, i, separator);
            buffer_print(&run->scores, "%s%.6g", separator, sigmoid(logits[i]));
        }
    }
    buffer_print(&run->text, "\t%s\n", buffer_text(&run->scores));
    buffer_print(&run->json, "],\"score\":[%s]}\n", buffer_text(&run->scores));
}

static void append_label(struct pooling_run *run, const float *logits) {
    double score = *logits;
    const int32_t label = run->model->config.head.problem == PROBLEM_REGRESSION
                              ? 0
                              : label_predicted(logits, run->objective.columns, &score);
    buffer_print(&run->json, "{\"label\":");
    append_name(run, label, "");
    buffer_print(&run->text, "\t%.6g\n", score);
    buffer_print(&run->json, ",\"score\":%.7g}\n", score);
}

static void append_vector(struct pooling_run *run, const float *vector) {
    double squares = 0;
    for (int64_t i = 0; i < run->objective.columns; i++) {
        squares += (double)vector[i] * vector[i];
    }
    const double factor = run->model->config.head.normalizes && squares > 0 ? 1 / sqrt(squares) : 1;
    buffer_clear(&run->scores);
    for (int64_t i = 0; i < run->objective.columns; i++) {
        buffer_print(&run->scores, i > 0 ? ",%.7g" : "%.7g", factor * vector[i]);
    }
    buffer_print(&run->text, "%s\n", buffer_text(&run->scores));
    buffer_print(&run->json, "{\"embedding\":[%s]}\n", buffer_text(&run->scores));
}

static bool check_finite(const struct pooling_run *run, const float *outputs, snug_error *error) {
    bool is_finite = true;
    for (int64_t i = 0; i < run->objective.columns; i++) {
        is_finite &= isfinite(outputs[i]) != 0;
    }
    return is_finite || FAIL(error, SNUG_FAILED, "the model's output is not finite. %s",
                             run->model->run_plan.request.precision == TYPE_F16 ? "Give --precision fp32."
                                                                                : "Its training may have diverged.");
}

static bool flush(void *context, snug_error *error) {
    struct pooling_run *run = context;
    const struct model_head *head = &run->model->config.head;
    bool ok = objective_run_forward(&run->objective, SEGMENT_EVALUATE, 0, error);
    for (int64_t i = 0; ok && i < run->objective.count; i++) {
        const float *outputs = objective_row(&run->objective, run->objective.outputs, i, 0);
        buffer_clear(&run->text);
        buffer_clear(&run->json);
        (head->output == OUTPUT_EMBEDDING       ? append_vector
         : head->problem == PROBLEM_MULTI_LABEL ? append_labels
                                                : append_label)(run, outputs);
        ok = check_finite(run, outputs, error) && buffer_check(&run->scores, error) &&
             buffer_check(&run->text, error) && buffer_check(&run->json, error);
        report_event(ok ? run->objective.observer : NULL, SNUG_EVENT_OUTPUT, buffer_text(&run->text),
                     buffer_text(&run->json));
    }
    objective_clear(&run->objective);
    return ok;
}

/* A line without tokens gets the special tokens alone, or else the end token, so that it has a result too. */
static bool fill_empty(struct bundle_work *work, snug_error *error) {
    const struct tokenizer *tokenizer = encoder_tokenizer(work->encoder);
    struct token_list *ids = &work->sequences[0];
    bool ok = token_list_append(ids, tokenizer->bos_ids.ids, tokenizer->bos_ids.count, error) &&
              token_list_append(ids, source_eos_ids(tokenizer).ids, source_eos_ids(tokenizer).count, error) &&
              (ids->count > 0 || token_list_add(ids, (int32_t)max64(tokenizer->eos_token, 0), error));
    work->bundle.sequences[0] = token_list_span(ids);
    return ok;
}

/* A tab separates the texts of a pair, unless the model is known to take single texts. */
static bool add_line(struct pooling_run *run, snug_error *error) {
    const struct model_config *config = &run->model->config;
    struct bundle_work *work = &run->work;
    struct span second = buffer_span(&run->line);
    const bool takes_pairs = config->head.output == OUTPUT_LABELS && !config->input.text_field;
    const struct span text = takes_pairs ? span_split_off(&second, "\t") : second;
    run->numbers.count = 0;
    bool ok = buffer_check(&run->line, error) &&
              bundle_add_text(work, 0, text, takes_pairs && second.text ? second : span_of(""), error) &&
              (work->sequences[0].count > 0 || fill_empty(work, error)) &&
              bundle_append(&run->numbers, &work->bundle, error) &&
              objective_add(&run->objective, token_list_span(&run->numbers), 0, error);
    run->cut_lines += work->bundle.is_cut;
    work->bundle = (struct bundle){0};
    return ok && (run->objective.count < run->objective.task->scored_together || flush(run, error));
}

static void begin_line(struct pooling_run *run) {
    const char *prefix = run->model->config.input.prefix;
    buffer_clear(&run->line);
    buffer_print(&run->line, "%s", prefix ? prefix : "");
}

static bool add_piece(void *context, const struct document_piece *piece, snug_error *error) {
    struct pooling_run *run = context;
    const struct span text = piece->fields[0];
    const int64_t room = max64(PIECE_TEXTS * text_bytes_for_context(run->objective.context) - run->line.length, 0);
    buffer_append(&run->line, text.text, text.length <= room ? text.length : utf8_character_start(text.text, room));
    if (!piece->ends_document) {
        return true;
    }
    bool ok = add_line(run, error);
    begin_line(run);
    return ok;
}

bool infer_pool_lines(struct loaded_model *model, const struct names *files, const char *encoding,
                      const snug_observer *observer, snug_error *error) {
    struct task single = *model->task; /* its bundles have one text */
    struct pooling_run run = {
        model, loaded_model_objective(model, observer), {.context = model->run_plan.request.context}};
    struct live_settings reading = {"-",   encoding, run_plan_spare_host_bytes(&model->run_plan), observer, add_piece,
                                    flush, &run};
    single.min_sequences = 1;
    run.objective.task = &single;
    run.work.writer = &run.writer;
    begin_line(&run);
    bool ok =
        objective_open(&run.objective, error) && (run.work.encoder = encoder_create(&model->tokenizers.target, error));
    for (int64_t i = 0; ok && i < max64(files->count, 1); i++) {
        reading.path = files->count > 0 ? files->items[i] : reading.path;
        ok = read_live_lines(&reading, error) && flush(&run, error);
    }
    report_cut_records(ok ? observer : NULL, run.cut_lines);
    encoder_free(run.work.encoder);
    token_list_free(&run.work.sequences[0]);
    token_list_free(&run.work.scratch);
    token_list_free(&run.numbers);
    buffer_free(&run.line);
    buffer_free(&run.text);
    buffer_free(&run.json);
    buffer_free(&run.scores);
    objective_close(&run.objective);
    return ok;
}
