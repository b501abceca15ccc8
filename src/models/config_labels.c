/* Reads and writes the keys of config.json that describe a model's head; see config_labels.h. */
#include "models/config_labels.h"

#include "base/name_index.h"
#include "models/family.h"

#define EMBEDS_KEY "snug_embeds"
#define CLASSIFIER_SUFFIX "ForSequenceClassification"

enum { DEFAULT_LABELS = 2 };

static const char *const problem_types[PROBLEM_TYPES] = {"single_label_classification", "multi_label_classification",
                                                         "regression"};

/* The class without its head, such as Bert or GPT2. */
static struct label class_stem(const struct family *family) {
    const char *name = family->architecture;
    const char *end = strstr(name, "For") ? strstr(name, "For") : strstr(name, "LMHead");
    return format_label("%.*s", (int)(end - name), name);
}

struct label model_class_name(const struct model_config *config) {
    const enum output_kind output = config->head.output;
    return output == OUTPUT_TOKENS ? format_label("%s", config->family->architecture)
                                   : format_label("%s%s", class_stem(config->family).text,
                                                  output == OUTPUT_LABELS ? CLASSIFIER_SUFFIX : "Model");
}

void model_choose_output(struct model_config *config, enum output_kind output) {
    struct model_head *head = &config->head;
    if (head->output == output) {
        return;
    }
    head->output = output;
    head->labels = output == OUTPUT_LABELS ? DEFAULT_LABELS : 0;
    head->problem = PROBLEM_SINGLE_LABEL;
    head->is_new[PART_CLASSIFIER] = true;
    head->pooling = config->family->is_bidirectional ? POOL_MEAN : POOL_LAST;
    head->normalizes = true;
}

static bool read_labels(const json_t *json, struct model_head *head, snug_error *error) {
    const size_t named = json_object_size(json_object_get(json, "id2label"));
    const int problem = name_index(json_text_or(json, "problem_type", ""), problem_types, PROBLEM_TYPES);
    head->labels = named > 0 && named <= MAX_CLASSES ? (int)named : DEFAULT_LABELS;
    bool ok = config_integer(json, "num_labels", MAX_CLASSES, &head->labels, error);
    head->problem = problem >= 0        ? (enum problem_type)problem
                    : head->labels == 1 ? PROBLEM_REGRESSION
                                        : PROBLEM_SINGLE_LABEL;
    head->is_new[PART_CLASSIFIER] = false;
    return ok &&
           (named <= MAX_CLASSES || FAIL(error, SNUG_INVALID, "id2label has more than %d labels.", MAX_CLASSES)) &&
           (problem >= 0 || json_is_missing(json, "problem_type") ||
            FAIL(error, SNUG_INVALID, "problem_type must be %s, %s or %s.", problem_types[0], problem_types[1],
                 problem_types[2]));
}

/* A decoder's class without a head is still a language model if its output layer is tied, unless snug saved it as an
 * embedding model. */
bool head_read(const json_t *json, struct model_config *config, snug_error *error) {
    const char *name = json_string_value(json_array_get(json_object_get(json, "architectures"), 0));
    if (!name || config->family->has_encoder) {
        return true;
    }
    if (path_has_suffix(name, CLASSIFIER_SUFFIX)) {
        model_choose_output(config, OUTPUT_LABELS);
        return read_labels(json, &config->head, error);
    }
    if (path_has_suffix(name, "Model") && !strstr(name, "LMHead") &&
        (config->family->is_bidirectional || !config->tied || json_is_true(json_object_get(json, EMBEDS_KEY)))) {
        model_choose_output(config, OUTPUT_EMBEDDING);
    }
    return true;
}

bool labels_take_over(const json_t *own, json_t *json, struct model_config *config, snug_error *error) {
    static const char *const keys[] = {"id2label", "label2id", "num_labels"};
    model_choose_output(config, OUTPUT_LABELS);
    bool ok = read_labels(own, &config->head, error);
    for (int i = 0; ok && i < COUNT_OF(keys); i++) {
        json_object_del(json, keys[i]);
        ok =
            json_is_missing(own, keys[i]) || json_put(json, keys[i], json_incref(json_object_get(own, keys[i])), error);
    }
    config->head.is_new[PART_CLASSIFIER] = config->head.is_in_adapter = true;
    return ok;
}

bool head_write(const struct model_config *config, json_t *json, snug_error *error) {
    const struct model_head *head = &config->head;
    const char *before = json_string_value(json_array_get(json_object_get(json, "architectures"), 0));
    if (head->output != OUTPUT_LABELS && before && path_has_suffix(before, CLASSIFIER_SUFFIX)) {
        json_object_del(json, "id2label");
        json_object_del(json, "label2id");
        json_object_del(json, "problem_type");
    }
    json_object_del(json, EMBEDS_KEY);
    return (head->output != OUTPUT_EMBEDDING || config->family->is_bidirectional ||
            json_put(json, EMBEDS_KEY, json_true(), error)) &&
           json_put(json, "architectures", json_pack("[s]", model_class_name(config).text), error) &&
           (head->output != OUTPUT_LABELS ||
            json_put(json, "problem_type", json_string(problem_types[head->problem]), error));
}

const char *label_name(const json_t *json, int label, struct label *fallback) {
    *fallback = format_label("LABEL_%d", label);
    return json_text_or(json_object_get(json, "id2label"), format_label("%d", label).text, fallback->text);
}

bool labels_write(const json_t *names, json_t *json, snug_error *error) {
    bool ok = json_put(json, "id2label", json_object(), error) && json_put(json, "label2id", json_object(), error);
    json_object_del(json, "num_labels");
    json_object_del(json, "_num_labels");
    for (size_t i = 0; ok && i < json_array_size(names); i++) {
        json_t *name = json_array_get(names, i);
        ok = json_put(json_object_get(json, "id2label"), format_label("%zu", i).text, json_incref(name), error) &&
             json_put(json_object_get(json, "label2id"), json_string_value(name), json_integer((json_int_t)i), error);
    }
    return ok;
}
