/* Reads the settings of PEFT's LoraConfig that name modules, and so mean something only beside the base model:
 * target_modules, exclude_modules, modules_to_save, trainable_token_indices and ensure_weight_tying. */
#include "models/formats/adapter.h"

#include "models/formats/adapter_tables.h"
#include "models/tuning.h"
#include "os/folder.h"

/* Applies a key that is a list of names or one regular expression. As in PEFT, a name need not match any module. */
static bool choose(struct module_choice *choice, const json_t *json, const char *key, bool is_chosen,
                   snug_error *error) {
    const json_t *value = json_object_get(json, key);
    const char *text = json_string_value(value);
    if (text && strcmp(text, ALL_LINEAR) != 0) {
        return module_choice_set_matching(choice, text, is_chosen, error);
    }
    for (size_t i = 0; i < (text ? 1 : json_array_size(value)); i++) {
        const char *name = text ? text : json_string_value(json_array_get(value, i));
        if (!name) {
            return FAIL(error, SNUG_INVALID, "%s holds more than names.", key);
        }
        module_choice_set(choice, name, is_chosen);
    }
    return true;
}

static bool read_targets(const json_t *json, struct model_config *config, snug_error *error) {
    struct module_choice choice;
    bool ok = module_choice_open(&choice, config, error) && choose(&choice, json, "target_modules", true, error) &&
              choose(&choice, json, "exclude_modules", false, error) &&
              module_choice_targets(&choice, &config->lora.targets, error) &&
              (config->lora.targets.count > 0 ||
               FAIL(error, SNUG_INVALID, "target_modules names no layer of the base model that can have an adapter."));
    module_choice_free(&choice);
    return ok;
}

/* PEFT applies ensure_weight_tying only to token tables that have one of two names. */
static bool is_tied_by_peft(const char *module) {
    return module_is_named(module, "embed_tokens") || module_is_named(module, "lm_head");
}

static bool read_whole(const json_t *json, struct model_config *config, snug_error *error) {
    const json_t *modules = json_object_get(json, "modules_to_save");
    struct tuning_settings *tuning = &config->tuning;
    struct label embedding = module_of(config->family->names->embedding);
    bool ensures_tying = config->tied && json_is_true(json_object_get(json, "ensure_weight_tying"));
    bool ok = json_is_array(modules) || json_is_missing(json, "modules_to_save") ||
              FAIL(error, SNUG_INVALID, "modules_to_save must be a list of names.");
    for (size_t i = 0; ok && i < json_array_size(modules); i++) {
        const char *name = json_string_value(json_array_get(modules, i));
        ok = name && *name ? name_matches_any(name, &tuning->whole) || name_patterns_add(&tuning->whole, name, error)
                           : FAIL(error, SNUG_INVALID, "modules_to_save holds more than names.");
        tuning->ties_copies |= ok && ensures_tying && is_tied_by_peft(name);
    }
    if (ok && tuning->ties_copies && !name_matches_any(embedding.text, &tuning->whole)) {
        ok = name_patterns_add(&tuning->whole, embedding.text, error);
    }
    for (int64_t i = 0; ok && ensures_tying && i < config->lora.targets.count; i++) {
        ok = tuning->ties_copies || !is_tied_by_peft(config->lora.targets.items[i]) ||
             adapter_refuse("ensure_weight_tying with a token table in target_modules", error);
    }
    bool copies_embedding = name_matches_any(embedding.text, &tuning->whole) ||
                            name_matches_any("model.encoder.embed_tokens", &tuning->whole) ||
                            name_matches_any("model.decoder.embed_tokens", &tuning->whole);
    return ok && (!config->family->has_encoder || !copies_embedding ||
                  adapter_refuse("modules_to_save with the embedding of an encoder-decoder", error));
}

static bool read_indices(const json_t *indices, struct token_rows *rows, snug_error *error) {
    bool ok = (json_is_array(indices) && rows->count == 0) ||
              FAIL(error, SNUG_INVALID, "trainable_token_indices must have one list of ids for each token table.");
    for (size_t i = 0; ok && i < json_array_size(indices); i++) {
        int64_t id = 0;
        ok = json_integer_within(json_array_get(indices, i), 0, MAX_VOCABULARY - 1, &id) &&
                     token_rows_find(rows, (int)id) < 0
                 ? token_rows_add(rows, (int)id, error)
                 : FAIL(error, SNUG_INVALID, "entry %zu of trainable_token_indices is no token id, or repeats one.", i);
    }
    return ok;
}

/* A plain list is for the embedding. PEFT gives a tied output layer the embedding's rows, unless it has other ones. */
static bool read_rows(const json_t *json, struct model_config *config, snug_error *error) {
    const struct tensor_names *names = config->family->names;
    const struct label modules[TUNED_TABLES] = {module_of(names->embedding), module_of(names->head)};
    struct token_rows *input = &config->tuning.tables[TABLE_INPUT].rows;
    struct token_rows *output = &config->tuning.tables[TABLE_OUTPUT].rows;
    json_t *indices = json_object_get(json, "trainable_token_indices");
    bool ok = json_is_missing(json, "trainable_token_indices") || json_is_object(indices) ||
              read_indices(indices, input, error);
    const char *key = NULL;
    json_t *list = NULL;
    json_object_foreach (indices, key, list) {
        bool is_input = module_is_named(modules[TABLE_INPUT].text, key);
        ok = ok && (is_input || module_is_named(modules[TABLE_OUTPUT].text, key)
                        ? read_indices(list, is_input ? input : output, error)
                        : adapter_refuse(format_label("trainable_token_indices for %.60s", key).text, error));
    }
    if (config->tied && input->count > 0 && (output->count == 0 || memcmp(input, output, sizeof *input) == 0)) {
        *output = *input;
        config->tuning.ties_rows = true;
    }
    for (int use = 0; ok && use < TUNED_TABLES; use++) {
        ok = config->tuning.tables[use].rows.count == 0 ||
             !name_matches_any(modules[use].text, &config->tuning.whole) ||
             adapter_refuse("trainable_token_indices for a token table that is in modules_to_save", error);
    }
    ok = ok && (!config->claims_tying || input->count == 0 ||
                adapter_refuse("trainable_token_indices for a base model that is tied only by its config.json", error));
    bool has_one_table = config->tied && !names->source_embedding;
    return ok && (!config->family->has_encoder || input->count + output->count == 0 ||
                  (has_one_table && config->tuning.ties_rows) ||
                  adapter_refuse("trainable_token_indices for this encoder-decoder", error));
}

/* PEFT saves the biases that it trains under the base model's names, which an adapter here has no place for. */
static bool check_bias(const json_t *json, const struct program *program, snug_error *error) {
    bool has_bias = false;
    for (int i = 0; i < program->parameter_count; i++) {
        has_bias |= path_has_suffix(program->parameters[i].name, ".bias");
    }
    const char *trained = json_text_or(json, "bias", "none");
    return !has_bias || strcmp(trained, "none") == 0 ||
           adapter_refuse(format_label("bias '%.40s'", trained).text, error);
}

bool adapter_bind(const char *folder, struct model_config *config, snug_error *error) {
    struct path path = path_join(folder, ADAPTER_CONFIG_NAME);
    struct path weights = path_join(folder, ADAPTER_WEIGHTS_NAME);
    struct safetensors file = {0};
    struct program program = {0};
    bool has_weights = path_exists(weights.text);
    json_t *json = json_read_object(path.text, JSON_DECODE_INT_AS_REAL, error);
    bool ok = json && (!has_weights || safetensors_open(&file, weights.text, error));
    if (ok &&
        !((config->head.output != OUTPUT_LABELS || tuning_train_classifier(config, false, error)) &&
          read_targets(json, config, error) && read_whole(json, config, error) && read_rows(json, config, error) &&
          model_list_weights(config, &program, error) && check_bias(json, &program, error) &&
          adapter_read_contents(has_weights ? &file : NULL, &program, config, error))) {
        error_prepend(error, "%s: ", path.text);
        ok = false;
    }
    program_free(&program);
    safetensors_close(&file);
    json_decref(json);
    return ok;
}
