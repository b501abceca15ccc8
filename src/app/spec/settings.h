/* The settings of a training command, as they are resolved from its options: the task, the model and the plan. Only
 * src/app uses them. Lower layers get the typed specs that spec/training.h makes of them. */
#pragma once

#include "app/options/options.h"
#include "app/spec/corpora.h"
#include "app/spec/languages.h"
#include "app/spec/pooled_fields.h"
#include "compiler/planner/explain.h"
#include "data/store/example_recipe.h"
#include "infer/pretrained/trained.h"
#include "runtime/distributed/ranks.h"
#include "tasks/task.h"

/* The key under which a token store's recipe (see app/run/recipe.h) has the checksum of the chat template's layout. */
#define LAYOUT_KEY "layout"
/* And that under which a store of bundles has the name of its task. */
#define TASK_KEY "task"
/* A checkpoint records the commits of the Hugging Face repositories that its run began with, under this key in the
 * "contents" of its identity (see app/run/resume.h). The run therefore resumes with the same model and tokenizer even
 * after a branch has moved. */
#define COMMITS_KEY "commits"

struct settings {
    snug_options options; /* a shallow copy, which gets each default as it is resolved, and is recorded in run.yml */
    const snug_observer *observer;
    const struct task *task;
    struct trained_model model; /* the files of a --model */
    json_t *commits;            /* the commits of the hub's repositories that the run is pinned to: see COMMITS_KEY */
    struct label chosen_precision; /* what --precision auto came to in the run that is resumed; else empty */
    struct model_config config;
    struct names template_args; /* owns the value of that option if it is the model's */
    struct names input_texts;   /* owns the texts that `config.input` points to */
    struct path store;          /* the output of snug prepare that --data names; empty if it names files */
    struct found_fields found_fields;
    bool has_trained_labels;        /* the --model is a classifier already */
    struct token_list label_map;    /* the model's number for each label of the store; empty if they are the same */
    struct mask_tokens mask_tokens; /* for masked language modelling, once the tokenizer is known */
    struct model_languages languages;
    struct corpus_list corpora;
    int dropped_flaws; /* what --clean says */
    struct vocab_spec vocab;
    struct chat_sources chat; /* how prompts and answers are laid out; empty for other data */
    bool has_used_network;    /* to fetch the --tokenizer */
    double default_epochs;    /* the length that --arch auto has chosen the shape for, if none is given; else 0 */
    struct run_plan run_plan;
};

/* Resolves everything that does not depend on the data, and searches for the plan. It succeeds even if the plan does
 * not fit in memory. `need` says which files of a --model are fetched, `ranks` is NULL for a single process, and
 * `measures` says whether the devices' speeds are measured. Call settings_free whether or not this succeeds. */
MUST_CHECK bool settings_resolve(struct settings *settings, const snug_options *options, struct ranks *ranks,
                                 bool measures, enum model_need need, const snug_observer *observer, snug_error *error);
/* The first half of settings_resolve: the model, the task, the tokenizer and the layout, with no plan. It takes the
 * options of snug peek too. */
MUST_CHECK bool settings_resolve_data(struct settings *settings, const snug_options *options, enum model_need need,
                                      const snug_observer *observer, snug_error *error);
/* The objective of the run's task, not yet open. */
struct objective settings_objective(const struct settings *settings, struct feed *feed);
void settings_free(struct settings *settings);

static inline struct example_recipe settings_example_recipe(const struct settings *settings) {
    return (struct example_recipe){&settings->task->format, &settings->vocab, &settings->chat,
                                   settings->options.context.integer};
}
