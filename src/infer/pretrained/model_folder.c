/* Puts together the files of a saved model. */
#include "infer/pretrained/model_folder.h"

#include "infer/pretrained/adapter_base.h"
#include "infer/pretrained/sentence_modules.h"
#include "models/formats/adapter.h"
#include "models/formats/precision.h"

#define BASE_DTYPE_KEY "snug_base_dtype"

const struct sealed_format model_format = {"snug model", 1};

static const char *weights_name(const struct model_config *config) {
    return config->lora.rank > 0 ? ADAPTER_WEIGHTS_NAME : WEIGHTS_NAME;
}

struct path model_folder_weights(const char *folder, const struct model_config *config) {
    return path_join(folder, weights_name(config));
}

/* An fp32 origin may be a fine-tuned model itself, whose note then stays. A model that is trained from scratch has no
 * base, even if its config.json is copied from a model that has one. */
bool model_folder_note_base_type(struct trained_model *origin, snug_error *error) {
    enum stored_type type = STORED_F32;
    if (!origin->weights.text[0]) {
        json_object_del(origin->config_json, BASE_DTYPE_KEY);
        return true;
    }
    return precision_of_file(origin->weights.text, &type, error) &&
           (type == STORED_F32 ||
            json_put(origin->config_json, BASE_DTYPE_KEY, json_string(stored_type_torch_name(type)), error));
}

enum stored_type model_folder_take_base_type(struct trained_model *model) {
    enum stored_type type = stored_type_named(json_text_or(model->config_json, BASE_DTYPE_KEY, ""));
    json_object_del(model->config_json, BASE_DTYPE_KEY);
    return type;
}

bool model_folder_add_config(struct sealed_writer *folder, const struct model_config *config,
                             const struct trained_model *origin, enum stored_type type, snug_error *error) {
    json_t *json = model_config_json(config, origin->config_json, stored_type_torch_name(type), error);
    return json && sealed_add_json(folder, CONFIG_NAME, json, error) &&
           (config->head.output != OUTPUT_EMBEDDING || sentence_modules_add(folder, config, error));
}

/* PEFT has no place for the names of labels, or for a pooling. */
static bool add_head_of_adapter(struct sealed_writer *folder, const struct model_config *config,
                                const struct trained_model *origin, snug_error *error) {
    if (config->head.output != OUTPUT_LABELS) {
        return config->head.output != OUTPUT_EMBEDDING || sentence_modules_add(folder, config, error);
    }
    json_t *json = model_config_json(config, origin->config_json, stored_type_torch_name(STORED_F32), error);
    return json && sealed_add_json(folder, CLASSIFIER_CONFIG_NAME, json, error);
}

bool model_folder_add_companions(struct sealed_writer *folder, const struct trained_model *origin, snug_error *error) {
    bool ok = true;
    for (int i = 0; ok && i < COMPANION_FILES; i++) {
        ok = origin->companions[i].length == 0 || sealed_add(folder, companion_names[i], &origin->companions[i], error);
    }
    for (int i = 0; ok && i < VOCABULARY_FILES; i++) {
        const struct buffer *file = &origin->sentencepiece_files[i];
        ok = file->length == 0 || sealed_add(folder, vocabulary_file_names[i], file, error);
    }
    return ok;
}

bool model_folder_write(struct sealed_writer *folder, const struct value_store *store,
                        const struct model_description *description, snug_error *error) {
    const struct model_config *config = description->config;
    const struct trained_model *origin = description->origin;
    bool ok = (config->lora.rank > 0
                   ? sealed_add_json(folder, ADAPTER_CONFIG_NAME,
                                     adapter_config_json(store->program, config, origin->name.text), error) &&
                         adapter_base_write(folder, origin, error) && add_head_of_adapter(folder, config, origin, error)
                   : model_folder_add_config(folder, config, origin, STORED_F32, error)) &&
              weights_save(store, config, SET_WEIGHTS, folder, weights_name(config), error);
    for (int i = 0; ok && i < TOKENIZER_FILES; i++) {
        ok = !description->tokenizers[i].is_open ||
             sealed_add_copy(folder, tokenizer_file_names[i], &description->tokenizers[i], error);
    }
    return ok && model_folder_add_companions(folder, origin, error);
}
