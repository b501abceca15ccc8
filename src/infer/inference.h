/* A trained model that is loaded on a device. Its memory is planned and its weights are read once, and it then serves
 * any number of calls to generate, translate or evaluate. Each call reports its results to the observer (the caller's
 * event callback). */
#pragma once

#include "compiler/planner/explain.h"
#include "data/readers/reader.h"
#include "data/template/layout.h"
#include "data/tokenizer/tokenizers.h"
#include "infer/pretrained/companions.h"
#include "infer/spec.h"
#include "runtime/engine.h"
#include "tasks/task.h"

/* What decoding and scoring need of a model, borrowed from a loaded_model or from a training run. */
struct model_view {
    struct feed *feed;
    const struct plan_request *request;
    const struct model_config *config;
    const struct tokenizers *tokenizers;
    const struct chat_layout *layout; /* the prompt format of a decoder-only model that answers prompts; else NULL */
};

/* A zeroed model is closed. An open one must stay at its address. */
struct loaded_model {
    struct trained_model files;
    struct model_config config;
    struct generation_config generation;
    struct path tokenizer_path;        /* the tokenizer.json that the model uses */
    struct label languages[LANGUAGES]; /* owns the codes that `config.input` starts with */
    struct tokenizers tokenizers;
    struct chat_sources chat;
    struct chat_layout layout;
    struct run_plan run_plan;
    struct engine engine;
    struct model_view view;
    const struct task *task; /* as in its inference_spec */
};

/* Finds the model that `name` stands for, and reads its configuration. `name` must outlast the model. `tokenizer` names
 * a tokenizer to use in place of the model's own, or is NULL. Call loaded_model_close whether or not this succeeds. */
MUST_CHECK bool loaded_model_open(struct loaded_model *model, const char *name, const char *tokenizer,
                                  const snug_observer *observer, snug_error *error);
/* Plans the memory of an open model, allocates it on the device, and reads the tokenizer and the weights. */
MUST_CHECK bool loaded_model_load(struct loaded_model *model, const struct inference_spec *spec,
                                  const snug_observer *observer, snug_error *error);
void loaded_model_close(struct loaded_model *model);

/* Continues or answers a prompt by sampling. The model must have been loaded for decoding without a beam. */
MUST_CHECK bool infer_generate(struct loaded_model *model, const struct generation_spec *spec,
                               const snug_observer *observer, snug_error *error);
/* Translates each line of the files, or of standard input if there are none. The model must have been loaded for
 * decoding with a beam. */
MUST_CHECK bool infer_translate(struct loaded_model *model, const struct search_spec *spec, const struct names *files,
                                const char *encoding, const snug_observer *observer, snug_error *error);
/* Computes the loss on the data, and BLEU and chrF if they are pairs. The model must have been loaded for evaluation.
 */
MUST_CHECK bool infer_evaluate(struct loaded_model *model, const struct search_spec *spec, const struct inputs *inputs,
                               const struct read_settings *reading, snug_error *error);

/* For a pooled model: scores the labels or the retrieval of the data. */
MUST_CHECK bool infer_evaluate_pooled(struct loaded_model *model, const struct inputs *inputs,
                                      const struct read_settings *reading, snug_error *error);
/* For a pooled model: gives the labels or the vector of each line of the files, or of standard input. */
MUST_CHECK bool infer_pool_lines(struct loaded_model *model, const struct names *files, const char *encoding,
                                 const snug_observer *observer, snug_error *error);
/* The objective of the model's task, not yet open. */
struct objective loaded_model_objective(struct loaded_model *model, const snug_observer *observer);

/* The checks that follow serve training and export too. `model`, `tokenizer` and `path` are names for messages. */
MUST_CHECK bool check_context_fits(int64_t context, const struct model_config *config, const char *model,
                                   snug_error *error);
MUST_CHECK bool check_vocabulary_fits(int64_t tokens, const struct model_config *config, const char *tokenizer,
                                      snug_error *error);
/* Checks that the tokenizers suit the model. With separate source and target tokenizers, it also sets `config->joined`,
 * the union of the two vocabularies with which the model is saved. */
MUST_CHECK bool bind_tokenizers(struct model_config *config, const struct tokenizers *tokenizers, const char *path,
                                snug_error *error);
/* Lays an encoder-decoder's sources and targets out for the languages of `config->input`, and makes its decoder begin
 * with the target's. The input format then has the codes as the model spells them. */
MUST_CHECK bool bind_languages(struct model_config *config, struct tokenizers *tokenizers, snug_error *error);
