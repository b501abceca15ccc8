/* The default peak learning rate, which follows the model's width. docs/training.md has the rules and their sources,
 * and the help of --learning-rate states them. */
#pragma once

#include "compiler/passes/passes.h"
#include "models/model.h"

/* `is_new` says that the model is trained from scratch. The result has two significant digits. */
double default_learning_rate(const struct model_config *config, enum optimizer_kind optimizer, bool is_new,
                             double factor);
