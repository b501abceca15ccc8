/* Provides a run's token store, which is its tokenized data on disk: the store that --data names, the run's own if it
 * is up to date, or a newly prepared one. Listing, identifying and opening are separate steps, so that a command can be
 * refused before anything on the disk has changed. */
#pragma once

#include "app/spec/settings.h"
#include "data/store/prepare.h"
#include "train/run_folder.h"

/* To start, set the first three fields and zero the rest. */
struct data {
    const struct settings *settings;
    const struct run_folder *folder; /* data_list does not need it to be open */
    struct store *store;             /* the caller's, which the steps below open */
    struct corpus *corpora;
    int corpus_count;
    json_t *recipe; /* all that the store's content depends on: see recipe.h */
    bool is_listed;
    bool has_store; /* the store to train on is open already */
};

/* Lists the training and validation files. */
MUST_CHECK bool data_list(struct data *data, snug_error *error);
/* Works out the recipe, listing the files first if need be. It also opens the store if there is no question of
 * preparing one: if --data names a store, or if the run resumes and still has the store that it trained on. `identity`
 * is that of the checkpoint to resume from (see resume.h), or NULL. */
MUST_CHECK bool data_identify(struct data *data, const json_t *identity, snug_error *error);
/* Opens the store, and prepares it first if need be. Preparing uses as many threads as fit within `planned_bytes`. It
 * also writes the file of --write-flagged. */
MUST_CHECK bool data_open(struct data *data, int64_t planned_bytes, snug_error *error);
void data_close(struct data *data);
