/* Opens the files of a model for export, and finds the type that is the model's own. */
#include "app/export/exporter.h"

#include "data/template/sources.h"
#include "infer/inference.h"
#include "infer/pretrained/model_folder.h"
#include "infer/pretrained/sentence_modules.h"
#include "models/formats/precision.h"
#include "os/folder.h"

static bool find_own_type(struct exporter *exporter, snug_error *error) {
    enum stored_type stored = STORED_F32;
    if (!precision_of_file(exporter->model.weights.text, &stored, error)) {
        return false;
    }
    enum stored_type of_base = model_folder_take_base_type(&exporter->model);
    exporter->own_type = stored == STORED_F32 ? of_base : stored;
    exporter->is_off_grid =
        exporter->own_type != STORED_F32 && (stored == STORED_F32 || exporter->model.adapter.text[0]);
    return true;
}

static bool read_templates(struct exporter *exporter, const struct input_format *input, snug_error *error) {
    bool ok = chat_templates_read(exporter->tokenizer_path.text, &exporter->templates, error) &&
              special_tokens_read(exporter->tokenizer_path.text, &exporter->special_tokens, error);
    exporter->is_chat =
        json_object_get(exporter->templates, DEFAULT_TEMPLATE) && (input->is_chat || !input->has_targets);
    return ok;
}

bool exporter_open(struct exporter *exporter, const char *name, const snug_observer *observer, snug_error *error) {
    struct trained_model *model = &exporter->model;
    struct model_config config;
    if (!trained_model_open(model, name, NEED_WEIGHTS, &config, observer, error)) {
        return false;
    }
    trained_model_warn_if_changed(model, observer);
    exporter->tokenizer_path = trained_model_tokenizer(model);
    const char *path = exporter->tokenizer_path.text;
    const struct tokenizer *target = &exporter->tokenizers.target;
    const bool embeds = config.head.output == OUTPUT_EMBEDDING ||
                        (config.family->is_bidirectional && config.head.output == OUTPUT_TOKENS &&
                         folder_contains(model->folder.text, MODULES_NAME));
    return (!embeds || trained_model_use_for_embedding(model, &config, observer, error)) &&
           generation_config_read(&exporter->generation, model, &config, error) &&
           trained_model_read_companions(model, path, error) && tokenizers_load(&exporter->tokenizers, path, error) &&
           bind_tokenizers(&config, &exporter->tokenizers, path, error) &&
           generation_config_bind(&exporter->generation, target, &config, error) &&
           companions_complete(model, &config, target, -1, error) && read_templates(exporter, &config.input, error) &&
           merged_open(&exporter->merged, &config, model->weights.text,
                       model->adapter.text[0] ? model_folder_weights(model->adapter.text, &config).text : NULL,
                       observer, error) &&
           find_own_type(exporter, error);
}

bool exporter_probe_template(struct exporter *exporter, snug_error *error) {
    return !exporter->is_chat || (turn_layout_find(&exporter->turns, exporter, error) &&
                                  end_tokens_add(&exporter->merged.config.ends, exporter->turns.end_token, error));
}

void exporter_close(struct exporter *exporter) {
    merged_close(&exporter->merged);
    turn_layout_free(&exporter->turns);
    json_decref(exporter->templates);
    json_decref(exporter->special_tokens);
    tokenizers_free(&exporter->tokenizers);
    generation_config_free(&exporter->generation);
    trained_model_free(&exporter->model);
}
