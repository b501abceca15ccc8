/* Resolves the options of generate, chat, translate and eval into specs, and loads their model. */
#pragma once

#include "app/options/options.h"
#include "app/spec/pooled_fields.h"
#include "infer/inference.h"

/* For training: defaults --beam and --length-penalty to the model's values, and then stores the values in effect in
 * `config`. */
void resolve_search_defaults(snug_options *options, struct model_config *config);
/* Gives the options of search and sampling that are omitted or "auto" the values of an open model. */
MUST_CHECK bool resolve_decoding_defaults(snug_options *options, const struct loaded_model *model, snug_error *error);

/* The specs of beam search and of sampling. Each borrows its texts from `options`. */
struct search_spec resolve_search(const snug_options *options);
struct generation_spec resolve_generation(const snug_options *options);

/* Loads the model that `options` name, for their command. `options` must be a shallow copy, and gets the model's
 * defaults. Call loaded_model_close whether or not this succeeds. */
MUST_CHECK bool load_by_options(struct loaded_model *model, snug_options *options, struct found_fields *found,
                                const snug_observer *observer, snug_error *error);
