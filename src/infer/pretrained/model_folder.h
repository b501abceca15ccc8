/* Writes a model folder in transformers' layout, or an adapter's folder in PEFT's. Checkpoints are such folders too. */
#pragma once

#include "data/tokenizer/tokenizers.h"
#include "infer/pretrained/trained.h"

/* The format's name and version in the manifest.json (base/sealed.h) of a finished or exported model. */
extern const struct sealed_format model_format;

/* The path of the file in `folder` that holds what a run trains: the LoRA adapters if it has any, or else all weights.
 */
struct path model_folder_weights(const char *folder, const struct model_config *config);

/* What a model folder holds besides the weights. */
struct model_description {
    const struct model_config *config;
    const struct file *tokenizers; /* TOKENIZER_FILES files, of which the open ones are copied */
    /* The model that training started from, after companions_complete (companions.h). For a model that is trained from
     * scratch it has only the companion files, and the content of config.json if --arch named one. */
    const struct trained_model *origin;
};

/* A run saves its weights in fp32. If those of `origin` have 16 bits, this notes their type in the origin's content of
 * config.json, from where it reaches the run's checkpoints and model. Call it before the first save. */
MUST_CHECK bool model_folder_note_base_type(struct trained_model *origin, snug_error *error);
/* Removes that note from a model's content of config.json, and returns its type; fp32 if there is no note. */
enum stored_type model_folder_take_base_type(struct trained_model *model);

/* Adds all of a model's files to a folder that is being written, with the weights in fp32. */
MUST_CHECK bool model_folder_write(struct sealed_writer *folder, const struct value_store *store,
                                   const struct model_description *description, snug_error *error);
/* Adds only config.json, and the modules of an embedding model, for weights of `type`. It keeps the keys of the
 * origin's file that snug does not use. */
MUST_CHECK bool model_folder_add_config(struct sealed_writer *folder, const struct model_config *config,
                                        const struct trained_model *origin, enum stored_type type, snug_error *error);
/* Adds only the origin's companion files, such as generation_config.json. */
MUST_CHECK bool model_folder_add_companions(struct sealed_writer *folder, const struct trained_model *origin,
                                            snug_error *error);
