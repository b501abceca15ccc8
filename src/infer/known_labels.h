/* The labels of a trained classifier, for reading data with them. */
#pragma once

#include "data/store/labels.h"
#include "models/config.h"

/* Fills `labels`, which must be zeroed, from the content of the model's config.json. A label without a name of its own,
 * such as LABEL_3, also goes by its number. */
MUST_CHECK bool known_labels_read(struct labels *labels, const struct model_config *config, const json_t *config_json,
                                  snug_error *error);
