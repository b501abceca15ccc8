/* Keeps a classifier's output layer or replaces it, and plans for the result. */
#include "app/spec/classifier.h"

#include "app/spec/reading.h"
#include "base/observer.h"
#include "compiler/planner/speed.h"
#include "data/store/label_fields.h"
#include "data/store/label_summary.h"
#include "infer/known_labels.h"
#include "models/config_labels.h"
#include "models/tuning.h"
#include "os/system.h"
#include "runtime/devices.h"

/* The rate of a new output layer on an encoder. It starts from nothing, and its input is bounded. */
static const double NEW_HEAD_RATE = 0.003;

/* Sets the label map if the model has all of `names`, and otherwise leaves it empty. */
static bool map_labels(struct settings *settings, const json_t *names, snug_error *error) {
    struct labels known = {0};
    struct token_list *map = &settings->label_map;
    bool ok = known_labels_read(&known, &settings->config, settings->model.config_json, error);
    for (size_t i = 0; ok && i < json_array_size(names); i++) {
        const int32_t index = label_table_find(&known.table, span_of(json_string_value(json_array_get(names, i))));
        ok = index < 0 || token_list_add(map, known.table.entries[index].id, error);
    }
    map->count = map->count == (int64_t)json_array_size(names) ? map->count : 0;
    labels_free(&known);
    return ok;
}

static bool replace_head(struct settings *settings, enum problem_type problem, json_t *names, snug_error *error) {
    struct model_head *head = &settings->config.head;
    struct trained_model *model = &settings->model;
    if (settings->has_trained_labels && model->adapter.text[0]) {
        return FAIL(error, SNUG_INVALID,
                    "%s is an adapter for other labels. Merge it with snug export, and fine-tune the merged model.",
                    settings->run_plan.model_name);
    }
    if (settings->has_trained_labels) {
        report(settings->observer, SNUG_EVENT_NOTE, "%s has other labels than the data, so it gets a new output layer.",
               settings->run_plan.model_name);
    }
    head->is_new[PART_CLASSIFIER] = true;
    head->problem = problem;
    head->labels = (int)json_array_size(names);
    model->config_json = model->config_json ? model->config_json : json_object();
    return labels_write(names, model->config_json, error);
}

bool classifier_take_labels(struct settings *settings, const json_t *labels, snug_error *error) {
    struct model_head *head = &settings->config.head;
    struct run_plan *run_plan = &settings->run_plan;
    const int64_t planned_bytes =
        objective_bytes(settings->task, &settings->config, run_plan->request.context, run_plan->batch_examples);
    const enum label_type type = label_summary_type(labels);
    const enum problem_type problem = type == LABELS_NUMBER  ? PROBLEM_REGRESSION
                                      : type == LABELS_MULTI ? PROBLEM_MULTI_LABEL
                                                             : PROBLEM_SINGLE_LABEL;
    const char *field = settings->options.label_field.known ? option_text(&settings->options.label_field) : "score";
    json_t *names = type == LABELS_NUMBER ? json_pack("[o]", json_lossy_string(field))
                                          : json_incref(json_object_get(labels, "names"));
    const bool may_keep = settings->has_trained_labels && head->problem == problem;
    bool ok = (type != LABELS_AUTO ||
               FAIL(error, SNUG_INVALID, "the token store does not say what its labels are. Prepare it again.")) &&
              (names || FAIL_NO_MEMORY(error)) &&
              (!may_keep || type == LABELS_NUMBER || map_labels(settings, names, error));
    const bool keeps = may_keep && (type == LABELS_NUMBER ? head->labels == 1 : settings->label_map.count > 0);
    ok = ok && (keeps || replace_head(settings, problem, names, error));
    json_decref(names);
    const double rate = settings->options.learning_rate.real;
    const bool is_fast = !keeps && settings->config.family->is_bidirectional && rate > 0;
    head->rate_factor = option_default_real(&settings->options.head_rate_factor,
                                            is_fast ? fmax(to_two_digits(NEW_HEAD_RATE / rate), 1) : 1);
    head->label_mean = json_number_value(json_object_get(labels, "mean"));
    head->label_spread = json_number_value(json_object_get(labels, "spread"));
    run_plan->request.host_bytes +=
        objective_bytes(settings->task, &settings->config, run_plan->request.context, run_plan->batch_examples) -
        planned_bytes;
    run_plan->request.model = model_source(&settings->config);
    return ok && run_plan_search(run_plan, error) && run_plan_size_host(run_plan, error);
}

static bool survey_corpora(const struct settings *settings, struct labels *labels, snug_error *error) {
    bool ok = true;
    for (int i = 0; ok && i < corpus_count(&settings->corpora); i++) {
        const snug_options options = corpus_options(&settings->corpora, &settings->options, i);
        struct inputs inputs = {0};
        struct read_settings reading = reading_of(&options, system_free_memory("") / 2, settings->observer);
        reading.activity = "Reading the labels";
        ok = !options.data.known || (inputs_of_data(&inputs, &options, error) &&
                                     (inputs_bytes(&inputs) == 0 || labels_read(labels, &inputs, reading, error)));
        if (ok && i + 1 == corpus_count(&settings->corpora) && labels->records > 0 &&
            !labels_conclude(labels, reading.label_field, error)) {
            ok = error->status == SNUG_INVALID && labels_suggest_fields(&inputs, reading, error);
        }
        inputs_free(&inputs);
    }
    return ok;
}

bool classifier_read_labels(struct settings *settings, snug_error *error) {
    const struct path store = settings->options.resumes && !settings->store.text[0]
                                  ? store_locate(option_text(&settings->options.out))
                                  : settings->store;
    struct labels labels = {.type = (enum label_type)settings->options.label_type.integer};
    json_t *json = NULL;
    if (!settings->task->format.has_labels) {
        return true;
    }
    bool ok =
        store.text[0]
            ? sealed_peek(store.text, &json, error) &&
                  classifier_take_labels(
                      settings,
                      json_object_get(json_object_get(json_object_get(json, "content"), "summary"), LABELS_KEY), error)
            : survey_corpora(settings, &labels, error) &&
                  (labels.records == 0 || (((json = label_summary_json(&labels)) || FAIL_NO_MEMORY(error)) &&
                                           classifier_take_labels(settings, json, error)));
    json_decref(json);
    labels_free(&labels);
    return ok;
}
