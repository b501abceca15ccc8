/* Chooses a run's task, from --task, the model, and the first records or the prepared store. */
#pragma once

#include "app/spec/settings.h"

/* Sets `settings->task`, names the fields that it reads, and gives the model the task's head. `recipe` is that of the
 * token store that --data names, or NULL. */
MUST_CHECK bool resolve_task(struct settings *settings, const json_t *recipe, snug_error *error);
/* The task that resolved options stand for, with this model. */
const struct task *task_of_options(const snug_options *options, const struct model_config *config, bool has_answers);
