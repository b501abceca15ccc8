/* What the code above this folder needs of a model: its configuration, its family, its config.json, and the form in
 * which the compiler takes it. */
#pragma once

#include "compiler/ir/model_source.h"
#include "models/config_json.h"
#include "models/config_labels.h"
#include "models/family.h"

/* Wraps a configuration for the compiler. `config` must outlive every program that is built from the result. */
struct model_source model_source(const struct model_config *config);
/* Builds the program for a single token, which is useful only for its parameters and token tables. `config` must
 * outlive it. Call program_free whether or not this succeeds. */
MUST_CHECK bool model_list_weights(const struct model_config *config, struct program *program, snug_error *error);
/* Returns the configuration without adapters, frozen weights or trained rows. */
struct model_config model_config_untuned(const struct model_config *config);
/* Restores a model that another rank has packed and sent. */
model_unpacker model_unpack;
