/* Reads generation_config.json, and brings that file up to date for saving. */
#include "infer/pretrained/companions.h"

#include "base/observer.h"
#include "data/tokenizer/config.h"
#include "infer/pretrained/tokenizer_companions.h"
#include "os/folder.h"

/* The member of generation_config.json that holds the input format, and its keys. */
#define INPUT_KEY "snug_input"
static const struct config_key input_keys[] = {
    {"has_targets", BOOLEAN_KEY(input.has_targets)},
    {"chat", BOOLEAN_KEY(input.is_chat)},
    {"joins_answers", BOOLEAN_KEY(input.joins_answers)},
    {"prefix", FIELD_KEY(KEY_TEXT, input.prefix)},
    {"source_field", FIELD_KEY(KEY_TEXT, input.source_field)},
    {"target_field", FIELD_KEY(KEY_TEXT, input.target_field)},
    {"text_field", FIELD_KEY(KEY_TEXT, input.text_field)},
    {"label_field", FIELD_KEY(KEY_TEXT, input.label_field)},
    {"negative_field", FIELD_KEY(KEY_TEXT, input.negative_field)},
    {"template_args", FIELD_KEY(KEY_TEXT, input.template_args)},
    {"context", INTEGER_KEY(input.context, MAX_CONTEXT)},
    {"source_tokens", INTEGER_KEY(input.source_tokens, MAX_CONTEXT)},
    {"source_sentences", INTEGER_KEY(input.source_sentences, MAX_CONTEXT)},
    {"target_tokens", INTEGER_KEY(input.target_tokens, MAX_CONTEXT)},
    {0},
};

/* The adapter's generation_config.json, or else the model's. It may not exist. */
static struct path generation_path(const struct trained_model *model) {
    const char *name = companion_names[COMPANION_GENERATION];
    bool is_adapters = model->adapter.text[0] && folder_contains(model->adapter.text, name);
    return path_join(is_adapters ? model->adapter.text : model->folder.text, name);
}

/* The beam size that a model was validated with in snug comes before num_beams. */
static bool read_search(const json_t *json, struct model_config *config, snug_error *error) {
    const json_t *penalty = json_object_get(json, "length_penalty");
    struct search_rules *rules = &config->rules;
    int64_t start = 0;
    if (!config->beam) {
        config->length_penalty =
            json_is_number(penalty) ? fmin(fmax(0, json_number_value(penalty)), MAX_LENGTH_PENALTY) : 1;
    }
    if (json_integer_within(json_object_get(json, "decoder_start_token_id"), 0, config->vocabulary - 1, &start)) {
        config->start_token = (int)start;
    }
    bool ok = (config->beam || config_integer(json, "num_beams", MAX_BEAM, &config->beam, error)) &&
              search_rules_read(rules, json, config->vocabulary, error);
    /* Such a length only repeats the model's own limit. */
    rules->max_length = rules->max_length + 1 == config->positions && !rules->last_token ? 0 : rules->max_length;
    return ok;
}

bool generation_config_read_rules(const struct trained_model *model, struct model_config *config,
                                  const snug_observer *observer, snug_error *error) {
    struct path path = generation_path(model);
    bool has_file = path_exists(path.text);
    json_t *json = has_file ? json_read_object(path.text, 0, error) : json_incref(model->config_json);
    path = has_file ? path : path_join(model->folder.text, CONFIG_NAME);
    bool ok = json && read_search(json, config, error);
    if (json && !ok) {
        error_prepend(error, "%s: ", path.text);
    }
    if (ok && search_rules_ignored_key(json)) {
        report(observer, SNUG_EVENT_WARNING, "%s sets %s, which beam search in snug does not obey.", path.text,
               search_rules_ignored_key(json));
    }
    json_decref(json);
    return ok;
}

/* As in transformers, the end tokens of generation_config.json replace those of config.json. The exception is a folder
 * of snug's first release, known by its lack of INPUT_KEY: that release copied the base model's file unchanged, so the
 * file may lack the end token that was trained. */
bool generation_config_read(struct generation_config *generation, const struct trained_model *model,
                            struct model_config *config, snug_error *error) {
    const char *outermost = model->adapter.text[0] ? model->adapter.text : model->folder.text;
    struct path path = generation_path(model);
    struct end_tokens of_config = config->ends;
    bool is_ours = false;
    *generation = (struct generation_config){0};
    if (!path_exists(path.text)) {
        return true;
    }
    generation->json = json_read_object(path.text, 0, error);
    if (!generation->json || !sealed_has_format(outermost, "snug ", &is_ours, error)) {
        return false;
    }
    config->ends.count = 0;
    config->input = (struct input_format){0};
    if (!model_read_generation(generation->json, config, error) ||
        !config_keys_read(input_keys, json_object_get(generation->json, INPUT_KEY), config, error)) {
        error_prepend(error, "%s: ", path.text);
        return false;
    }
    generation->lists_every_end = config->ends.count > 0 && (!is_ours || !json_is_missing(generation->json, INPUT_KEY));
    bool ok = true;
    for (int i = 0; ok && !generation->lists_every_end && i < of_config.count; i++) {
        ok = end_tokens_add(&config->ends, of_config.ids[i], error);
    }
    return ok;
}

bool generation_config_choose_eos(const struct generation_config *generation, const struct model_config *config,
                                  const char *path, struct tokenizer *tokenizer, snug_error *error) {
    if (config->family->has_encoder || tokenizer->post_processor_adds_eos ||
        end_tokens_have(&config->ends, tokenizer->eos_token) || (generation->json && !generation->lists_every_end)) {
        return true;
    }
    json_t *json = NULL;
    bool ok = tokenizer_config_read(path, &json, error);
    int32_t named = tokenizer_find_added(tokenizer, tokenizer_config_token(json, "eos_token").text);
    json_decref(json);
    return ok && (!end_tokens_have(&config->ends, named) || tokenizer_set_eos(tokenizer, named, error));
}

bool generation_config_bind(const struct generation_config *generation, const struct tokenizer *tokenizer,
                            struct model_config *config, snug_error *error) {
    return generation->lists_every_end || end_tokens_add(&config->ends, tokenizer->eos_token, error);
}

void generation_config_free(struct generation_config *generation) {
    json_decref(generation->json);
    *generation = (struct generation_config){0};
}

json_t *companion_parse(const struct trained_model *model, int index, snug_error *error) {
    struct span text = model->companions[index].length > 0 ? buffer_span(&model->companions[index]) : span_of("{}");
    /* model_max_length often has 31 digits, for "no limit". */
    bool has_huge_integers = index == COMPANION_TOKENIZER;
    json_t *json = json_parse_object(text.text, text.length, has_huge_integers ? JSON_DECODE_INT_AS_REAL : 0,
                                     companion_names[index], error);
    if (json && has_huge_integers && !config_restore_integers(json, error)) {
        json_decref(json);
        return NULL;
    }
    return json;
}

bool companion_replace(struct trained_model *model, int index, const json_t *json, snug_error *error) {
    struct buffer *text = &model->companions[index];
    buffer_clear(text);
    json_append(text, json, JSON_PAGE);
    buffer_print(text, "\n");
    return buffer_check(text, error);
}

bool json_put_unless_set(json_t *json, const char *key, json_t *value, snug_error *error) {
    if (json_is_missing(json, key) || !value) {
        return json_put(json, key, value, error);
    }
    json_decref(value);
    return true;
}

/* Updates the content of generation_config.json. With _from_model_config, transformers would drop snug's keys. Without
 * a maximum length, it would end a translation after 20 tokens. */
static bool put_generation(json_t *json, const struct model_config *config, snug_error *error) {
    json_object_del(json, "_from_model_config");
    json_object_del(json, INPUT_KEY);
    bool has_length = !json_is_missing(json, "max_new_tokens");
    return model_write_generation(config, json, error) &&
           (!config->family->has_encoder ||
            (json_put(json, "decoder_start_token_id", json_integer(config->start_token), error) &&
             (!config->rules.first_token ||
              json_put(json, "forced_bos_token_id", json_integer(config->rules.first_token - 1), error)) &&
             (has_length || json_put_unless_set(json, "max_length", json_integer(config->positions), error)))) &&
           json_put(json, INPUT_KEY, json_object(), error) &&
           config_keys_write(input_keys, config, json_object_get(json, INPUT_KEY), error);
}

/* An older model has its rules for beam search in config.json, where transformers ignores them once there is a
 * generation_config.json. */
static bool move_search_keys(const struct trained_model *model, json_t *json, snug_error *error) {
    bool is_new = model->folder.text[0] && json_object_size(json) == 0;
    bool ok = true;
    for (const char *const *key = search_keys; ok && *key; key++) {
        if (!json_is_missing(model->config_json, *key)) {
            ok = !is_new || json_put(json, *key, json_incref(json_object_get(model->config_json, *key)), error);
            json_object_del(model->config_json, *key);
        }
    }
    return ok;
}

/* Puts `first` before the other end tokens, for programs that read only one. */
static bool order_ends(struct end_tokens *ends, int first, snug_error *error) {
    const struct end_tokens others = *ends;
    ends->count = 0;
    bool ok = end_tokens_add(ends, first, error);
    for (int i = 0; ok && i < others.count; i++) {
        ok = end_tokens_add(ends, others.ids[i], error);
    }
    return ok;
}

bool companions_complete(struct trained_model *model, struct model_config *config, const struct tokenizer *tokenizer,
                         int32_t trained_end, snug_error *error) {
    json_t *json = companion_parse(model, COMPANION_GENERATION, error);
    trained_end = model_writes_text(config) ? trained_end : -1;
    struct model_config merged = *config; /* a copy, so that the file's beam size does not replace the run's */
    bool ok = json && (!config->family->has_encoder || move_search_keys(model, json, error)) &&
              model_read_generation(json, &merged, error) && order_ends(&merged.ends, trained_end, error);
    config->ends = merged.ends;
    config->pad_token = merged.pad_token;
    ok = ok && tokenizer_companions_complete(model, config, tokenizer, trained_end, error) &&
         put_generation(json, config, error) && companion_replace(model, COMPANION_GENERATION, json, error);
    json_decref(json);
    return ok;
}
