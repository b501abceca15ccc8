/* Turns what a user or an adapter asks for into the tuning settings of one model (compiler/ir/tuning.h): the modules
 * that get LoRA adapters, the frozen weights, and the trained rows of the token tables. */
#pragma once

#include "models/model.h"

/* PEFT's name for all linear layers of the blocks. */
#define ALL_LINEAR "all-linear"

/* The modules of a model that can have an adapter, and a choice among them. A zeroed struct can be freed. */
struct module_choice {
    struct names names;   /* the linear layers of the blocks, and then the token tables */
    int64_t linear_count; /* how many of `names` are linear layers of the blocks */
    bool *is_chosen;      /* one flag for each name */
};

/* Lists the modules, with none chosen. Call module_choice_free whether or not this succeeds. */
MUST_CHECK bool module_choice_open(struct module_choice *choice, const struct model_config *config, snug_error *error);
void module_choice_free(struct module_choice *choice);
/* Sets the flag of each module that `target` names by PEFT's rule, or as ALL_LINEAR. Returns whether it names any. */
bool module_choice_set(struct module_choice *choice, const char *target, bool is_chosen);
/* The same for the modules whose whole name matches a regular expression. Fails if the expression is invalid. */
MUST_CHECK bool module_choice_set_matching(struct module_choice *choice, const char *expression, bool is_chosen,
                                           snug_error *error);
/* Appends a short list of targets that names exactly the chosen modules: a kind such as q_proj if all modules of that
 * kind are chosen, and otherwise whole names. */
MUST_CHECK bool module_choice_targets(const struct module_choice *choice, struct names *targets, snug_error *error);

/* Makes an adapter hold the classifier's output layer whole, as modules_to_save does, and the transform before it if
 * that is new or `with_pretrained_parts`. */
MUST_CHECK bool tuning_train_classifier(struct model_config *config, bool with_pretrained_parts, snug_error *error);
/* Fails if a pattern of `config->tuning.frozen` matches no weight, or if the patterns leave nothing to train. */
MUST_CHECK bool tuning_check_frozen(const struct model_config *config, snug_error *error);
/* Gives each frozen token table trained rows for the configuration's needed, fresh and added tokens. The adapters and
 * the frozen weights must be decided. */
MUST_CHECK bool tuning_add_needed_rows(struct model_config *config, snug_error *error);
