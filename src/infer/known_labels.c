/* Puts the names of a classifier's labels into a table of labels. */
#include "infer/known_labels.h"

#include "models/config_labels.h"

bool known_labels_read(struct labels *labels, const struct model_config *config, const json_t *config_json,
                       snug_error *error) {
    static const enum label_type types[] = {[PROBLEM_SINGLE_LABEL] = LABELS_SINGLE,
                                            [PROBLEM_MULTI_LABEL] = LABELS_MULTI,
                                            [PROBLEM_REGRESSION] = LABELS_NUMBER};
    bool ok = true;
    labels->type = types[config->head.problem];
    for (int i = 0; ok && i < config->head.labels; i++) {
        struct label fallback;
        const char *name = label_name(config_json, i, &fallback);
        ok = labels_add_known(labels, name, i, error) &&
             (strcmp(name, fallback.text) != 0 || labels_add_known(labels, format_label("%d", i).text, i, error));
    }
    return ok;
}
