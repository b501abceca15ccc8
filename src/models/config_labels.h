/* The keys of config.json that say which head a model has, and what a classifier's labels are called. */
#pragma once

#include "base/json.h"
#include "models/config.h"

/* Sets `config->head` from "architectures", "id2label" and "problem_type". */
MUST_CHECK bool head_read(const json_t *json, struct model_config *config, snug_error *error);
/* Gives a base model, whose config.json has the content `json`, the labels that an adapter's `own` config.json has. */
MUST_CHECK bool labels_take_over(const json_t *own, json_t *json, struct model_config *config, snug_error *error);
/* Writes "architectures" and "problem_type". A model that is no classifier loses its labels. */
MUST_CHECK bool head_write(const struct model_config *config, json_t *json, snug_error *error);

/* The name of a label in the content of a config.json, as transformers has it. It may point into `fallback`. */
const char *label_name(const json_t *json, int label, struct label *fallback);
/* Sets "id2label" and "label2id" to a list of names. */
MUST_CHECK bool labels_write(const json_t *names, json_t *json, snug_error *error);

/* The class of transformers that has the model's head, such as BertForSequenceClassification. */
struct label model_class_name(const struct model_config *config);
/* Gives the model another kind of head. A classifier then has two labels, until the data is known. */
void model_choose_output(struct model_config *config, enum output_kind output);
