/* The files with which sentence-transformers describes an embedding model beyond its transformer: modules.json, the
 * pooling's config.json and sentence_bert_config.json. */
#pragma once

#include "base/sealed.h"
#include "infer/pretrained/location.h"

#define MODULES_NAME "modules.json"

/* If the location has modules.json, makes `config` an embedding model as those files say. Fails for a module that snug
 * does not compute. */
MUST_CHECK bool sentence_modules_read(struct location *location, struct model_config *config, snug_error *error);
/* Adds the files to a saved embedding model, in the form that every version of the library reads. */
MUST_CHECK bool sentence_modules_add(struct sealed_writer *folder, const struct model_config *config,
                                     snug_error *error);
