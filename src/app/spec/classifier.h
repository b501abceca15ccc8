/* Fits a classifier's output layer to the labels of its data. A run is planned before its data is read, so it is
 * planned again once the labels are known. */
#pragma once

#include "app/spec/settings.h"

/* `labels` is as in a store's summary (data/store/label_summary.h). A model keeps its own output layer if that has all
 * of the labels. */
MUST_CHECK bool classifier_take_labels(struct settings *settings, const json_t *labels, snug_error *error);
/* For a plan: takes the labels of the store or the files that the options name. It does nothing for another task, or
 * without such data. */
MUST_CHECK bool classifier_read_labels(struct settings *settings, snug_error *error);
