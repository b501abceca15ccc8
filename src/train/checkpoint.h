/* Checkpoints. Each is a sealed folder (written atomically, with checksums: see base/sealed.h) that holds a model and
 * the optimizer's state. The run's progress is in the folder's manifest.json. */
#pragma once

#include "base/names.h"
#include "infer/pretrained/checkpoint_names.h"
#include "infer/pretrained/model_folder.h"
#include "runtime/fusions.h"
#include "train/early_decay.h"
#include "train/run_folder.h"
#include "train/update.h"

extern const struct sealed_format checkpoint_format;

/* All that resuming needs besides the tensors. The order of the data and the dropout masks follow from it. */
struct run_record {
    int64_t step;            /* updates made */
    int64_t examples;        /* examples in those updates */
    int64_t tokens;          /* target tokens in those updates */
    double seconds;          /* the run's wall-clock time, summed across resumes */
    struct plan_sizes sizes; /* the micro-batch sizes, which a resumed run keeps if it can */
    struct fusion_choice fusions;
    struct loss_scale loss_scale;
    double alarming_loss; /* a loss above this means divergence; 0 until the first update has set it */
    int64_t stable_step;  /* the newest checkpoint after which the loss was still normal; 0 for none */
    int64_t save_stride;  /* updates between periodic checkpoints, which alone are averaged; 0 for none */
    struct best_state best;
    struct early_decay early_decay;
    json_t *identity; /* the run's options and the checksums of its inputs: see app/run/resume.h */
};

/* The checkpoints of a run in progress, and what they are written from. Every pointer is borrowed. */
struct checkpoints {
    const struct run_folder *folder;
    const struct checkpoint_spec *spec;
    struct model_description model;
    const struct value_store *weights;
    struct run_record *record;
    int64_t saved_step; /* the step of the newest checkpoint; -1 for none */
};

/* The newest intact checkpoint of a run. A zeroed struct means that there is none. */
struct found_checkpoint {
    struct path path;
    struct run_record record;
    struct names damaged; /* the paths of newer checkpoints that were skipped as damaged */
};

struct path checkpoint_path(const struct run_folder *folder, int64_t step);
/* The size of the tensors in one checkpoint. */
int64_t checkpoint_bytes(const struct program *program, const struct model_config *config);

/* Looks for the checkpoint to resume from. It warns of each damaged one, and changes nothing on the disk. */
MUST_CHECK bool checkpoint_find(const struct run_folder *folder, struct found_checkpoint *found, snug_error *error);
void found_checkpoint_free(struct found_checkpoint *found);
/* Moves a checkpoint into the run's folder "damaged", where a person can still look at it. */
MUST_CHECK bool checkpoint_set_aside(const struct run_folder *folder, const char *path, snug_error *error);
/* Reads the weights and the optimizer's state. */
MUST_CHECK bool checkpoint_load(const struct checkpoints *checkpoints, const char *path, snug_error *error);
/* Saves the current step. If that step has its checkpoint already, only the record in it is replaced. */
MUST_CHECK bool checkpoint_save(struct checkpoints *checkpoints, snug_error *error);

/* Verifies only the weights of a checkpoint, which are usable as a model even if its other files are damaged. */
enum sealed_state checkpoint_check_weights(const char *path, const struct model_config *config, snug_error *error);
/* Reads which checkpoints were the best when this one was saved. `best` is zeroed if the manifest is damaged. */
MUST_CHECK bool checkpoint_read_best(const char *path, struct best_state *best, snug_error *error);
