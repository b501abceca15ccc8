/* Finds the fields of records to classify or to embed, where the options do not name them. */
#pragma once

#include "app/options/options.h"
#include "models/config.h"

/* Owns the names that the options are given. It must stay at its address. */
struct found_fields {
    struct label names[3];
    char *texts[3];
    int count;
};

/* Sets --task to classify or embed, if the options imply that or, for an encoder or a pooled model, the fields of
 * `data` do. For those tasks it then names all fields. `data` is the options of the first corpus. `config` is NULL if
 * there is no model, and otherwise says which fields the model was trained on. */
MUST_CHECK bool resolve_pooled_fields(snug_options *options, const snug_options *data,
                                      const struct model_config *config, struct found_fields *found, snug_error *error);

static inline bool options_pool(const snug_options *options) {
    return options->task.integer == TASK_CLASSIFY || options->task.integer == TASK_EMBED;
}
