/* Resolves the optimizer and its hyperparameters. */
#pragma once

#include "app/options/options.h"
#include "compiler/passes/passes.h"
#include "models/model.h"
#include "train/spec.h"

/* Resolves --optimizer auto. */
enum optimizer_kind choose_optimizer(snug_options *options);
/* Chooses the optimizer, gives its options their defaults, and sets the initialisation that suits it. */
MUST_CHECK bool resolve_optimizer(snug_options *options, struct model_config *config, double rate_factor,
                                  struct optimizer *optimizer, snug_error *error);
/* The weight decay of a new model under Muon is left to this later call, since it rises as the data shrinks. */
void resolve_weight_decay(snug_options *options, int64_t updates_per_epoch);
/* The hyperparameters, from options that have been resolved. */
struct optimizer_spec resolve_optimizer_spec(const snug_options *options);
