/* The size of the training data in tokens, found without preparing it. */
#pragma once

#include "data/store/example_recipe.h"
#include "data/store/mix.h"

/* Reads the exact size from the token store at `path`. */
MUST_CHECK bool estimate_store(const char *path, int64_t context, struct data_size *size, snug_error *error);
/* Estimates the size from the start of the files: with the tokenizer if it exists yet, and otherwise from the size of
 * the vocabulary. It reorders `inputs`. */
MUST_CHECK bool estimate_files(struct inputs *inputs, const struct read_settings *reading,
                               const struct example_recipe *recipe, struct data_size *size, snug_error *error);
