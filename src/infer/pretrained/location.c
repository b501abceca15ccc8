/* Opens folders and repositories, and fetches or checks the files that snug reads in them. */
#include "infer/pretrained/location.h"

#include "base/name_index.h"
#include "base/numbers.h"
#include "data/template/sources.h"
#include "data/tokenizer/tokenizers.h"
#include "infer/pretrained/adapter_base.h"
#include "infer/pretrained/checkpoint_names.h"
#include "infer/pretrained/tokenizer_companions.h"
#include "models/formats/adapter.h"
#include "models/formats/pytorch.h"
#include "models/hub/confinement.h"
#include "os/folder.h"

static bool is_read_with_tokenizer(const char *name) {
    return is_tokenizer_file(name) || name_index(name, companion_names, COMPANION_FILES) >= 0 ||
           name_index(name, vocabulary_file_names, VOCABULARY_FILES) >= 0 || strcmp(name, CHAT_TEMPLATES_FOLDER) == 0;
}

static bool is_read_with_model(const char *name) {
    static const char *const names[] = {CONFIG_NAME, ADAPTER_CONFIG_NAME, ADAPTER_BASE_NAME, MANIFEST_NAME};
    return is_read_with_tokenizer(name) || name_index(name, names, COUNT_OF(names)) >= 0 ||
           path_has_suffix(name, ".safetensors") || path_has_suffix(name, PYTORCH_SUFFIX) ||
           path_has_suffix(name, INDEX_SUFFIX);
}

/* Checks that no file that snug will read is a link out of the folder. In a folder with snug's manifest that means
 * every file, since the manifest may name any of them. */
static bool check_is_confined(const char *folder, snug_error *error) {
    bool is_ours = false;
    return folder_check_confined(folder, is_read_with_model, error) &&
           sealed_has_format(folder, "snug ", &is_ours, error) &&
           (!is_ours || folder_check_confined(folder, NULL, error));
}

bool check_is_not_of_run(const char *name, snug_error *error) {
    bool is_run = folder_contains(name, RUN_LOCK_NAME) || folder_contains(name, RUN_MODEL_NAME);
    struct path bare = path_format("%.*s", (int)strlen(name) - path_has_suffix(name, "/"), name);
    struct path run = is_run ? bare : path_parent(bare.text);
    struct path model = path_join(run.text, RUN_MODEL_NAME);
    struct names steps = {0};
    if (!is_run && !folder_contains(run.text, RUN_LOCK_NAME)) {
        return true;
    }
    if (folder_contains(model.text, CONFIG_NAME) || folder_contains(model.text, ADAPTER_CONFIG_NAME)) {
        return FAIL(error, SNUG_INVALID, "%s is no model. Did you mean --model %s?", name, model.text);
    }
    bool ok = checkpoints_list(run.text, &steps, error) &&
              (steps.count == 0 ||
               FAIL(error, SNUG_INVALID,
                    "the run in %s has no finished model. snug train %s resumes it, and --model %s uses its newest "
                    "checkpoint.",
                    run.text, run.text, steps.items[steps.count - 1]));
    names_free(&steps);
    return ok;
}

bool location_is_remote(const struct location *location) {
    return location->repository.name.text[0];
}

static struct path commit_key(const struct location *location) {
    return path_format("%s@%s", location->asked.repository.text, location->asked.revision.text);
}

bool location_open(struct location *location, const char *name, json_t *commits, const snug_observer *observer,
                   snug_error *error) {
    *location = (struct location){.folder = path_format("%s", name), .asked = hub_name_split(name), .commits = commits};
    if (is_hub_name(name, name)) {
        return repository_open(&location->repository, name, json_text_or(commits, commit_key(location).text, NULL),
                               observer, error);
    }
    return path_is_folder(name)
               ? check_is_confined(name, error)
               : check_is_not_of_run(name, error) &&
                     FAIL(error, SNUG_INVALID,
                          "--model %s is not a folder. It names one that holds config.json and %s, or a "
                          "model on the hub as org/name or org/name@REVISION.",
                          name, WEIGHTS_NAME);
}

bool location_fetch_file(struct location *location, const char *name, enum file_need need, bool *found,
                         snug_error *error) {
    if (!location_is_remote(location)) {
        *found = folder_contains(location->folder.text, name);
        return true;
    }
    if (!repository_fetch(&location->repository, name, need, found, error)) {
        return false;
    }
    location->folder = repository_folder(&location->repository);
    return !*found || !location->commits ||
           json_put(location->commits, commit_key(location).text, json_string(location->repository.commit.text), error);
}

bool location_fetch(struct location *location, const char *name, bool *found, snug_error *error) {
    return location_fetch_file(location, name, FILE_REQUIRED, found, error);
}

/* The first lead file (vocabulary_files.h) that needs no request, or VOCABULARY_LEADS. */
static int lead_at_hand(const struct location *location) {
    int lead = 0;
    while (lead < VOCABULARY_LEADS && !folder_contains(location->folder.text, vocabulary_file_names[lead])) {
        lead++;
    }
    return lead;
}

/* For a model without a tokenizer.json. */
static bool fetch_vocabulary(struct location *location, enum file_need need, snug_error *error) {
    int lead = lead_at_hand(location) % VOCABULARY_LEADS;
    bool found = false;
    for (; !found && lead < VOCABULARY_LEADS; lead += !found) {
        if (!location_fetch_file(location, vocabulary_file_names[lead], need, &found, error)) {
            return false;
        }
    }
    return (lead != SOURCE_SPM || location_fetch(location, vocabulary_file_names[TARGET_SPM], &found, error)) &&
           (lead > FAIRSEQ_MODEL || location_fetch(location, vocabulary_file_names[VOCAB_JSON], &found, error)) &&
           (lead == VOCABULARY_LEADS || location_fetch(location, CONFIG_NAME, &found, error));
}

bool location_fetch_tokenizer(struct location *location, bool has_two, enum file_need need, snug_error *error) {
    bool found = false;
    bool ok = true;
    const enum file_need json_need = lead_at_hand(location) < VOCABULARY_LEADS ? FILE_OPTIONAL : need;
    for (int i = has_two ? 0 : LANGUAGES; ok && i < TOKENIZER_FILES; i++) {
        ok = location_fetch_file(location, tokenizer_file_names[i], i < LANGUAGES ? FILE_REQUIRED : json_need, &found,
                                 error);
    }
    ok = ok && (found || need == FILE_OPTIONAL || fetch_vocabulary(location, need, error));
    for (int i = 0; ok && i < COMPANION_FILES; i++) {
        ok = location_fetch_file(location, companion_names[i], FILE_OPTIONAL, &found, error);
    }
    /* transformers saves named templates only beside a chat_template.jinja, so other models save the request. */
    return ok && (!location_is_remote(location) || !folder_contains(location->folder.text, CHAT_TEMPLATE_NAME) ||
                  repository_fetch_folder(&location->repository, CHAT_TEMPLATES_FOLDER, ".jinja", error));
}

static bool fetch_shards(struct location *location, const char *index, snug_error *error) {
    struct names shards = {0};
    bool ok = safetensors_list(index, &shards, error);
    for (int64_t i = 0; ok && i < shards.count; i++) {
        bool found = false;
        ok = location_fetch(location, path_name(shards.items[i]), &found, error) &&
             (found ||
              FAIL(error, SNUG_INVALID, "%s names the shard %s, which is missing.", index, path_name(shards.items[i])));
    }
    names_free(&shards);
    return ok;
}

/* Weights that are at hand need no request. */
bool location_fetch_weights(struct location *location, const char *name, struct path *weights, snug_error *error) {
    int index = 0;
    while (index < WEIGHTS_NAMES && !folder_contains(location->folder.text, weights_names[index])) {
        index++;
    }
    bool found = index < WEIGHTS_NAMES;
    for (int next = 0; !found && next < WEIGHTS_NAMES; index = next++) {
        if (!location_fetch(location, weights_names[next], &found, error)) {
            return false;
        }
    }
    if (!found) {
        return FAIL(error, SNUG_INVALID, "%s has no %s and no %s.", name, weights_names[0], weights_names[2]);
    }
    *weights = path_join(location->folder.text, weights_names[index]);
    return !path_has_suffix(weights->text, INDEX_SUFFIX) || fetch_shards(location, weights->text, error);
}

void location_close(struct location *location, bool *has_used_network) {
    *has_used_network |= location->repository.has_used_network;
    repository_close(&location->repository);
}

static bool is_read_beside_tokenizer(const char *name) {
    return is_read_with_tokenizer(name) && strcmp(name, TOKENIZER_NAME) != 0 &&
           name_index(name, vocabulary_file_names, VOCABULARY_LEADS) < 0;
}

bool tokenizer_locate_pinned(const char *name, json_t *commits, struct path *path, bool *has_used_network,
                             const snug_observer *observer, snug_error *error) {
    if (!is_hub_name(name, name)) {
        *path = tokenizer_path(name);
        /* A tokenizer.json that the user names directly may be a link to anywhere. The files beside it may not. */
        return folder_check_confined(path_parent(path->text).text,
                                     path_is_folder(name) ? is_read_with_tokenizer : is_read_beside_tokenizer, error);
    }
    struct location location;
    bool ok = location_open(&location, name, commits, observer, error) &&
              location_fetch_tokenizer(&location, false, FILE_REQUIRED, error);
    *path = tokenizer_path(location.folder.text);
    ok = ok && (path_is_regular(path->text) ||
                FAIL(error, SNUG_INVALID, "%s has no " TOKENIZER_NAME " and no SentencePiece model.", name));
    location_close(&location, has_used_network);
    return ok;
}

bool tokenizer_locate(const char *name, struct path *path, bool *has_used_network, const snug_observer *observer,
                      snug_error *error) {
    return tokenizer_locate_pinned(name, NULL, path, has_used_network, observer, error);
}
