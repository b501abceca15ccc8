/* Opens what --model names: a pretrained model, or a LoRA adapter with its base model, in a folder or on the Hugging
 * Face hub. Files on the hub are downloaded only when they are needed. */
#pragma once

#include "data/tokenizer/sentencepiece/folders.h"
#include "models/formats/weights.h"
#include "models/hub/hub.h"

#define WEIGHTS_NAME "model.safetensors"
/* The config.json of a classifier's adapter, which names its labels. Beside the adapter, transformers would take the
 * folder for a whole model. */
#define LABELS_FOLDER "labels"
#define CLASSIFIER_CONFIG_NAME LABELS_FOLDER "/" CONFIG_NAME

/* The names that a model's weights or their index may have, in the order in which they are looked for. */
enum { WEIGHTS_NAMES = 4 };
extern const char *const weights_names[WEIGHTS_NAMES];

/* Companion files: the small files that other programs read beside the tokenizer. A fine-tuned model inherits them. */
enum { COMPANION_TOKENIZER, COMPANION_GENERATION, COMPANION_SPECIAL_TOKENS, COMPANION_CHAT_TEMPLATE, COMPANION_FILES };
extern const char *const companion_names[COMPANION_FILES];

/* With an adapter, "the model" is its base model. A zeroed struct is empty, and can be freed. */
struct trained_model {
    struct path name;       /* the model's absolute path, or org/name@COMMIT */
    struct path folder;     /* where the model's files are */
    struct path adapter;    /* the adapter's folder; empty if there is no adapter */
    struct path weights;    /* the model's safetensors file or index; set only with NEED_WEIGHTS */
    struct label seal;      /* the weights file's checksum from manifest.json; empty unless snug saved the model */
    struct label base_seal; /* the model's `seal` when snug trained the adapter, from the adapter's manifest */
    struct label checksum;  /* a checksum of the weights' values; empty until adapter_base_identify sets it */
    json_t *config_json;    /* the content of config.json, whose unused keys a saved model keeps; may be NULL */
    struct buffer companions[COMPANION_FILES];
    struct buffer sentencepiece_files[VOCABULARY_FILES]; /* to be saved with the model; most are empty */
    struct names lora_targets; /* owns the strings that the configuration's `lora.targets` points to */
    bool has_used_network;
    bool has_read_modules; /* of sentence-transformers */
};

/* Which files a caller needs. Each value includes the ones before it. */
enum model_need { NEED_CONFIGURATION, NEED_TOKENIZER, NEED_WEIGHTS };

/* Finds a model's files and reads its configuration. If the weights are present, they are checked against the
 * configuration, and decide their own types and whether the output layer is tied to the embedding. With NEED_WEIGHTS,
 * an adapter refuses any base model but the one that it was trained on. Call trained_model_free whether or not this
 * succeeds.
 *
 * `commits` pins the hub's repositories for a run. It maps "org/name@revision" to the commit that the run uses, and
 * gains an entry for each repository that it lacks. It may be NULL. */
MUST_CHECK bool trained_model_open_pinned(struct trained_model *model, const char *name, json_t *commits,
                                          enum model_need need, struct model_config *config,
                                          const snug_observer *observer, snug_error *error);
/* trained_model_open_pinned with no pinned commits. */
MUST_CHECK bool trained_model_open(struct trained_model *model, const char *name, enum model_need need,
                                   struct model_config *config, const snug_observer *observer, snug_error *error);
/* Reads the configuration that --arch names, for a new model. If that is a config.json, the empty `model` keeps the
 * file's content, so that the new model is saved with the keys that snug does not use. */
MUST_CHECK bool trained_model_open_arch(struct trained_model *model, const char *arch, struct model_config *config,
                                        snug_error *error);
/* Makes `config` that of an embedding model, which pools as the model's files for sentence-transformers say, if it has
 * any. */
MUST_CHECK bool trained_model_use_for_embedding(struct trained_model *model, struct model_config *config,
                                                const snug_observer *observer, snug_error *error);
/* Sets `weights` to the model's weights file or index, or to an empty path if any of those files is not at hand. */
MUST_CHECK bool trained_model_find_weights(const struct trained_model *model, struct path *weights, snug_error *error);
/* The path of the adapter's tokenizer if it has one, and otherwise of the model's. */
struct path trained_model_tokenizer(const struct trained_model *model);
/* Reads the companion files that lie beside the file `tokenizer` into memory, because their folder may be a checkpoint
 * that the run will delete. */
MUST_CHECK bool trained_model_read_companions(struct trained_model *model, const char *tokenizer, snug_error *error);
/* The model's name and `seal`, as the manifest of an adapter records its base model. */
json_t *trained_model_base_json(const struct trained_model *model);
/* Warns if a model or an adapter that snug saved does not match the checksums in its manifest. */
void trained_model_warn_if_changed(const struct trained_model *model, const snug_observer *observer);
/* Loads the model's weights and the adapter's into `store`. New adapters are initialised from `seed`, and
 * the rows of new tokens from the stored rows. */
MUST_CHECK bool trained_model_load(const struct trained_model *model, const struct value_store *store,
                                   const struct model_config *config, int64_t seed, const snug_observer *observer,
                                   snug_error *error);
void trained_model_free(struct trained_model *model);

/* Finds a tokenizer.json from its path, its folder or a name on the hub. `commits` is as in trained_model_open_pinned.
 */
MUST_CHECK bool tokenizer_locate_pinned(const char *name, json_t *commits, struct path *path, bool *has_used_network,
                                        const snug_observer *observer, snug_error *error);
/* tokenizer_locate_pinned with no pinned commits. */
MUST_CHECK bool tokenizer_locate(const char *name, struct path *path, bool *has_used_network,
                                 const snug_observer *observer, snug_error *error);
