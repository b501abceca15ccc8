/* Opens a model or an adapter with its base model, and loads their weights. location.c fetches the files. */
#include "infer/pretrained/trained.h"

#include "base/numbers.h"
#include "base/observer.h"
#include "data/template/sources.h"
#include "data/tokenizer/config.h"
#include "data/tokenizer/tokenizers.h"
#include "infer/pretrained/adapter_base.h"
#include "infer/pretrained/companions.h"
#include "infer/pretrained/location.h"
#include "infer/pretrained/model_history.h"
#include "infer/pretrained/sentence_modules.h"
#include "infer/pretrained/tokenizer_companions.h"
#include "models/config_labels.h"
#include "models/formats/adapter.h"
#include "models/formats/published.h"
#include "models/formats/table_rows.h"
#include "os/folder.h"

const char *const companion_names[COMPANION_FILES] = {TOKENIZER_CONFIG_NAME, "generation_config.json",
                                                      SPECIAL_TOKENS_NAME, CHAT_TEMPLATE_NAME};

const char *const weights_names[WEIGHTS_NAMES] = {WEIGHTS_NAME, (WEIGHTS_NAME INDEX_SUFFIX), "pytorch_model.bin",
                                                  ("pytorch_model.bin" INDEX_SUFFIX)};

/* Reads the string manifest[keys[0]][keys[1]][keys[2]] of a folder. `text` is empty if there is no such string. */
static bool read_manifest_entry(const char *folder, const char *const *keys, struct label *text, snug_error *error) {
    json_t *manifest = NULL;
    snug_error failure; /* sealed_peek may fill it in even when it succeeds */
    if (!sealed_peek(folder, &manifest, &failure)) {
        *error = failure;
        return false;
    }
    *text = format_label("%s", json_text_or(json_object_get(json_object_get(manifest, keys[0]), keys[1]), keys[2], ""));
    json_decref(manifest);
    return true;
}

static bool has_adapters_tokenizer(const struct trained_model *model) {
    return model->adapter.text[0] && path_exists(tokenizer_path(model->adapter.text).text);
}

static bool read_types(const struct trained_model *model, const char *path, struct model_config *config,
                       snug_error *error) {
    if (!published_read_config(model->config_json, config, error)) {
        error_prepend(error, "%s: ", path);
        return false;
    }
    return true;
}

bool trained_model_find_weights(const struct trained_model *model, struct path *weights, snug_error *error) {
    int index = 0;
    while (index + 1 < WEIGHTS_NAMES && !folder_contains(model->folder.text, weights_names[index])) {
        index++;
    }
    const struct path path = path_join(model->folder.text, weights_names[index]);
    struct names shards = {0};
    bool is_whole = path_exists(path.text);
    bool ok = !is_whole || safetensors_list(path.text, &shards, error);
    for (int64_t i = 0; i < shards.count; i++) {
        is_whole &= path_exists(shards.items[i]);
    }
    names_free(&shards);
    *weights = is_whole ? path : (struct path){{0}};
    return ok;
}

/* Surveys the weights if they are at hand. A command that does not need them may find none, or only some shards. */
static bool survey_weights(const struct trained_model *model, struct model_config *config, snug_error *error) {
    struct path weights = model->weights;
    config->types.are_published = true;
    return (weights.text[0] || trained_model_find_weights(model, &weights, error)) &&
           (!weights.text[0] || published_survey_model(weights.text, config, error));
}

static bool open_base(struct trained_model *model, struct location *location, const char *name, enum model_need need,
                      struct model_config *config, snug_error *error) {
    bool found = false;
    if (!location_fetch(location, CONFIG_NAME, &found, error)) {
        return false;
    }
    if (!found && folder_contains(location->folder.text, ADAPTER_WEIGHTS_NAME)) {
        return FAIL(error, SNUG_INVALID, "%s has an adapter's weights, but no " ADAPTER_CONFIG_NAME ".", name);
    }
    if (!found && location_is_remote(location)) {
        return FAIL(error, SNUG_INVALID,
                    "%s is no folder, and %s has no config.json under that name, so it is no model of transformers.",
                    name, location->repository.environment.endpoint.text);
    }
    if (!found && !check_is_not_of_run(name, error)) {
        return false;
    }
    model->folder = location->folder;
    model->name = location_is_remote(location)
                      ? path_format("%s@%s", location->asked.repository.text, location->repository.commit.text)
                      : path_absolute(name);
    enum file_need tokenizer_need = has_adapters_tokenizer(model) ? FILE_OPTIONAL : FILE_REQUIRED;
    struct path config_path = path_join(model->folder.text, CONFIG_NAME);
    if (!read_manifest_entry(model->folder.text, (const char *[]){"files", WEIGHTS_NAME, "xxh3"}, &model->seal,
                             error) ||
        !model_config_load(config_path.text, config, &model->config_json, error) ||
        !read_types(model, config_path.text, config, error) ||
        (need >= NEED_TOKENIZER &&
         !location_fetch_tokenizer(location, config->source_vocabulary > 0, tokenizer_need, error)) ||
        (need < NEED_TOKENIZER && config->family->has_encoder &&
         !location_fetch_file(location, companion_names[COMPANION_GENERATION], FILE_OPTIONAL, &found, error)) ||
        (need == NEED_WEIGHTS && !location_fetch_weights(location, name, &model->weights, error))) {
        return false;
    }
    /* The model card has the licence. It is asked for only beside other requests, so a cached model needs none. */
    if (need == NEED_WEIGHTS && location->repository.has_used_network &&
        !location_fetch_file(location, CARD_NAME, FILE_OPTIONAL, &found, error)) {
        return false;
    }
    return survey_weights(model, config, error);
}

/* An adapter's files say which head it was trained with. */
static bool read_adapters_head(struct trained_model *model, struct location *location, struct model_config *config,
                               const snug_observer *observer, snug_error *error) {
    json_t *json =
        json_read_object(path_join(model->adapter.text, ADAPTER_CONFIG_NAME).text, JSON_DECODE_INT_AS_REAL, error);
    const bool classifies = json_text_is(json, "task_type", "SEQ_CLS");
    const bool embeds = json_text_is(json, "task_type", "FEATURE_EXTRACTION");
    bool has_labels = false;
    bool ok = json &&
              (!classifies || location_fetch_file(location, CLASSIFIER_CONFIG_NAME, FILE_OPTIONAL, &has_labels, error));
    json_decref(json);
    if (ok && has_labels) {
        json = json_read_object(path_join(model->adapter.text, CLASSIFIER_CONFIG_NAME).text, 0, error);
        ok = json && labels_take_over(json, model->config_json, config, error);
        json_decref(json);
    } else if (ok && classifies && config->head.output != OUTPUT_LABELS) {
        return FAIL(error, SNUG_INVALID,
                    "%s is a classifier's adapter, but does not say what its labels are. Save them in its "
                    "subfolder " LABELS_FOLDER ", with model.config.save_pretrained.",
                    model->adapter.text);
    } else if (ok && embeds) {
        ok = trained_model_use_for_embedding(model, config, observer, error) &&
             sentence_modules_read(location, config, error);
    }
    return ok;
}

bool trained_model_use_for_embedding(struct trained_model *model, struct model_config *config,
                                     const snug_observer *observer, snug_error *error) {
    struct location location;
    const bool has_modules_read = model->has_read_modules;
    model->has_read_modules = true;
    model_choose_output(config, OUTPUT_EMBEDDING);
    if (has_modules_read || !model->name.text[0]) {
        return true;
    }
    bool ok = location_open(&location, model->name.text, NULL, observer, error) &&
              sentence_modules_read(&location, config, error);
    location_close(&location, &model->has_used_network);
    return ok;
}

static bool open_adapter(struct trained_model *model, struct location *location, enum model_need need,
                         struct lora *lora, struct path *base, snug_error *error) {
    bool found = true;
    model->adapter = location->folder;
    if (!adapter_config_read(path_join(location->folder.text, ADAPTER_CONFIG_NAME).text, lora, base, error) ||
        !read_manifest_entry(location->folder.text, (const char *[]){"content", "base", "xxh3"}, &model->base_seal,
                             error) ||
        (need >= NEED_TOKENIZER && !location_fetch_tokenizer(location, false, FILE_OPTIONAL, error)) ||
        (need == NEED_WEIGHTS && !location_fetch_file(location, ADAPTER_BASE_NAME, FILE_OPTIONAL, &found, error)) ||
        (need == NEED_WEIGHTS && !location_fetch(location, ADAPTER_WEIGHTS_NAME, &found, error))) {
        return false;
    }
    if (!found) {
        return FAIL(error, SNUG_INVALID, "%s has no " ADAPTER_WEIGHTS_NAME ".%s", model->adapter.text,
                    folder_contains(model->adapter.text, "adapter_model.bin")
                        ? " Save the adapter with safe_serialization=True."
                        : "");
    }
    return true;
}

static bool try_base(struct trained_model *model, const char *base, json_t *commits, enum model_need need,
                     struct model_config *config, const snug_observer *observer, snug_error *error) {
    struct location location;
    model->checksum = (struct label){{0}};
    model->weights = (struct path){{0}};
    bool ok = location_open(&location, base, commits, observer, error) &&
              open_base(model, &location, base, need, config, error);
    location_close(&location, &model->has_used_network);
    if (!ok && error->status == SNUG_INVALID) {
        error_append(
            error,
            "\nThe adapter %s names that base by base_model_name_or_path and revision in its " ADAPTER_CONFIG_NAME ".",
            model->adapter.text);
    }
    return ok && (need < NEED_WEIGHTS || adapter_base_check(model, config->family, observer, error));
}

/* Opens the first candidate folder that holds the adapter's base model. If none does, the error is about the first. */
static bool open_adapters_base(struct trained_model *model, const char *base, json_t *commits, enum model_need need,
                               struct model_config *config, const snug_observer *observer, snug_error *error) {
    if (is_hub_name(base, base)) {
        return try_base(model, base, commits, need, config, observer, error);
    }
    struct names folders = {0};
    bool keeps_looking =
        adapter_base_list_folders(model, base, &folders, error) &&
        (folders.count > 0 ||
         FAIL(error, SNUG_INVALID,
              "%s is an adapter to %s, which is not there. Set base_model_name_or_path in its " ADAPTER_CONFIG_NAME ".",
              model->adapter.text, base));
    bool found = false;
    for (int64_t i = 0; keeps_looking && !found && i < folders.count; i++) {
        snug_error failure = {0};
        found = try_base(model, folders.items[i], commits, need, config, observer, &failure);
        keeps_looking = found || failure.status == SNUG_INVALID;
        *error = !found && (i == 0 || !keeps_looking) ? failure : *error;
    }
    names_free(&folders);
    return found;
}

/* To save a request, a repository on the hub that has a config.json is not checked for an adapter. */
static bool find_adapter(struct location *location, bool *is_adapter, snug_error *error) {
    bool has_config = false;
    enum file_need need =
        repository_has_cached(&location->repository, ADAPTER_CONFIG_NAME) ? FILE_OPTIONAL : FILE_REQUIRED;
    return location_fetch_file(location, CONFIG_NAME, need, &has_config, error) &&
           ((has_config && location_is_remote(location)) ||
            location_fetch(location, ADAPTER_CONFIG_NAME, is_adapter, error));
}

bool trained_model_open_pinned(struct trained_model *model, const char *name, json_t *commits, enum model_need need,
                               struct model_config *config, const snug_observer *observer, snug_error *error) {
    struct location location;
    struct lora lora = {0};
    struct path base;
    bool is_adapter = false;
    *model = (struct trained_model){0};
    bool ok = location_open(&location, name, commits, observer, error) && find_adapter(&location, &is_adapter, error) &&
              (is_adapter ? open_adapter(model, &location, need, &lora, &base, error)
                          : open_base(model, &location, name, need, config, error));
    ok = ok && (!is_adapter || open_adapters_base(model, base.text, commits, need, config, observer, error));
    config->lora = lora;
    ok = ok && (!is_adapter || (read_adapters_head(model, &location, config, observer, error) &&
                                adapter_bind(model->adapter.text, config, error)));
    location_close(&location, &model->has_used_network);
    model->lora_targets = config->lora.targets;
    ok = ok && (!config->family->has_encoder || generation_config_read_rules(model, config, observer, error));
    struct path weights = path_join(model->adapter.text, ADAPTER_WEIGHTS_NAME);
    return ok && (!is_adapter || !path_exists(weights.text) || published_survey_adapter(weights.text, config, error));
}

bool trained_model_open(struct trained_model *model, const char *name, enum model_need need,
                        struct model_config *config, const snug_observer *observer, snug_error *error) {
    return trained_model_open_pinned(model, name, NULL, need, config, observer, error);
}

/* A new model has its own tokenizer, so the token ids in the file are not kept. */
bool trained_model_open_arch(struct trained_model *model, const char *arch, struct model_config *config,
                             snug_error *error) {
    bool ok = model_config_load_arch(arch, config, &model->config_json, error) &&
              (!model->config_json || read_types(model, arch, config, error));
    const char *key = NULL;
    json_t *value = NULL;
    void *next = NULL;
    json_object_foreach_safe(model->config_json, next, key, value) {
        if (path_has_suffix(key, "_token_id") || path_has_suffix(key, "_ids") ||
            path_has_suffix(key, "suppress_tokens")) {
            json_object_del(model->config_json, key);
        }
    }
    return ok;
}

struct path trained_model_tokenizer(const struct trained_model *model) {
    const char *folder = has_adapters_tokenizer(model) ? model->adapter.text : model->folder.text;
    return path_is_folder(folder) ? tokenizer_path(folder) : path_join(folder, TOKENIZER_NAME);
}

bool trained_model_read_companions(struct trained_model *model, const char *tokenizer, snug_error *error) {
    struct path beside = path_parent(tokenizer);
    bool ok = true;
    for (int i = 0; ok && i < COMPANION_FILES; i++) {
        /* An adapter that PEFT saved with its tokenizer has no generation_config.json, so the base model's is used. */
        bool takes_base = i == COMPANION_GENERATION && strcmp(tokenizer, trained_model_tokenizer(model).text) == 0 &&
                          !folder_contains(beside.text, companion_names[i]);
        struct path path = path_join(takes_base ? model->folder.text : beside.text, companion_names[i]);
        ok = !path_exists(path.text) || file_load(path.text, 16 * MIB, &model->companions[i], error);
    }
    return ok && companions_read_named_templates(model, tokenizer, error);
}

json_t *trained_model_base_json(const struct trained_model *model) {
    struct path name = has_hub_form(model->name.text) ? hub_name_split(model->name.text).repository : model->name;
    return json_pack("{soss}", "name", json_lossy_string(name.text), "xxh3", model->seal.text);
}

/* Warns if a folder no longer matches its manifest. That is no error, because people edit their models' files. */
static void warn_of_folder(const char *folder, const snug_observer *observer) {
    json_t *manifest = NULL;
    snug_error fault;
    bool is_ours = false;
    if (*folder && sealed_has_format(folder, "snug ", &is_ours, &fault) && is_ours &&
        sealed_open(folder, NULL, &manifest, &fault) == SEALED_DAMAGED) {
        report(observer, SNUG_EVENT_WARNING, "%s is not as it was saved: %s If that is your own change, delete its %s.",
               folder, fault.message, MANIFEST_NAME);
    }
    json_decref(manifest);
}

void trained_model_warn_if_changed(const struct trained_model *model, const snug_observer *observer) {
    warn_of_folder(model->folder.text, observer);
    warn_of_folder(model->adapter.text, observer);
}

bool trained_model_load(const struct trained_model *model, const struct value_store *store,
                        const struct model_config *config, int64_t seed, const snug_observer *observer,
                        snug_error *error) {
    trained_model_warn_if_changed(model, observer);
    weights_initialize(store, seed, ORIGIN_ADAPTER);
    return weights_load(store, config, SET_BASE, model->weights.text, error) &&
           (!model->adapter.text[0] ||
            weights_load(store, config, SET_ADAPTER, path_join(model->adapter.text, ADAPTER_WEIGHTS_NAME).text,
                         error)) &&
           table_rows_initialize(store, config, error);
}

void trained_model_free(struct trained_model *model) {
    names_free(&model->lora_targets);
    json_decref(model->config_json);
    for (int i = 0; i < COMPANION_FILES; i++) {
        buffer_free(&model->companions[i]);
    }
    for (int i = 0; i < VOCABULARY_FILES; i++) {
        buffer_free(&model->sentencepiece_files[i]);
    }
}
