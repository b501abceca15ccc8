/* Scores a classifier or an embedding model on a data set, as a run's validation does. */
#include "base/event.h"
#include "data/store/label_summary.h"
#include "infer/inference.h"
#include "infer/known_labels.h"

struct evaluation {
    struct objective objective;
    struct labels labels;
    struct counts counts;
    struct record_encoder encoder;
};

static bool score_bundle(void *context, int stream, const int32_t *ids, int64_t count, snug_error *error) {
    struct evaluation *evaluation = context;
    (void)stream;
    return objective_add_to_score(&evaluation->objective, (struct id_span){ids, count}, 0, error);
}

static bool add_record(void *context, const struct document_piece *piece, snug_error *error) {
    struct evaluation *evaluation = context;
    return evaluation->objective.task->format.encode(&evaluation->encoder, SUBSET_VALID, piece, error);
}

static bool report_data(const struct evaluation *evaluation, struct read_counts tally, snug_error *error) {
    const struct labels *labels = &evaluation->labels;
    const struct objective *objective = &evaluation->objective;
    for (enum drop_reason reason = 0; reason < DROP_REASONS; reason++) {
        tally.dropped[reason] += evaluation->counts.dropped[reason] + evaluation->encoder.tally.dropped[reason];
    }
    warn_of_dropped(&tally, objective->observer);
    report_cut_records(objective->observer, evaluation->counts.cut_records);
    report_lost_bytes(objective->observer, evaluation->counts.lost_bytes);
    if (labels->unknown_records > 0 && labels->unknown_records == evaluation->counts.pairs[SUBSET_VALID]) {
        return FAIL(error, SNUG_INVALID, "the data has labels such as '%s', and the model has others, such as '%.60s'.",
                    labels->first_unknown.text, labels->table.count ? labels->table.entries->name : "");
    }
    label_report_unknown(objective->observer, labels->unknown_records, labels->first_unknown.text);
    return true;
}

static bool report_result(const struct evaluation *evaluation, snug_error *error) {
    const int64_t records = evaluation->counts.pairs[SUBSET_VALID];
    struct figures figures = {.json = json_object()};
    struct buffer text = {0};
    bool ok = objective_conclude(&evaluation->objective, &figures, error) &&
              figure_put(&figures, "loss", figures.loss, error) &&
              json_put(figures.json, "records", json_integer(records), error);
    buffer_print(&text, "%s\nloss %.4f, over %s record%s", figures.text.text, figures.loss, format_count(records).text,
                 plural(records));
    return report_and_free(evaluation->objective.observer, SNUG_EVENT_RESULT, &text, figures.json, ok, error);
}

bool infer_evaluate_pooled(struct loaded_model *model, const struct inputs *inputs, const struct read_settings *reading,
                           snug_error *error) {
    const struct example_format *format = &model->task->format;
    struct evaluation evaluation = {loaded_model_objective(model, reading->observer)};
    struct read_counts tally = {0};
    struct read_settings prefixed = *reading;
    const struct record_encoding setup = {.append = format->append,
                                          .make_bundle = format->make_bundle,
                                          .labels = &evaluation.labels,
                                          .tokenizers = &model->tokenizers,
                                          .context = evaluation.objective.context,
                                          .observer = reading->observer,
                                          .threads = 1,
                                          .counts = &evaluation.counts,
                                          .write = score_bundle,
                                          .destination = &evaluation};
    prefixed.activity = "Scoring";
    prefixed.prefix = model->config.input.prefix;
    bool ok = objective_open(&evaluation.objective, error) &&
              known_labels_read(&evaluation.labels, &model->config, model->files.config_json, error) &&
              record_encoder_open(&evaluation.encoder, &setup, error) &&
              read_documents(inputs, &prefixed, add_record, &evaluation, &tally, error) &&
              record_encoder_flush(&evaluation.encoder, error) && objective_score(&evaluation.objective, error) &&
              report_data(&evaluation, tally, error) &&
              (evaluation.counts.pairs[SUBSET_VALID] > 0 || refuse_no_text(inputs, &tally, error)) &&
              report_result(&evaluation, error);
    record_encoder_close(&evaluation.encoder);
    labels_free(&evaluation.labels);
    objective_close(&evaluation.objective);
    return ok;
}
