/* The settings of PEFT's LoraConfig that snug reads, refuses and writes. */
#include "models/formats/adapter.h"

#include "base/numbers.h"
#include "models/hub/name.h"
#include "models/tensor_names.h"
#include "models/tuning.h"
#include "os/folder.h"

bool adapter_refuse(const char *setting, snug_error *error) {
    return FAIL(error, SNUG_INVALID, "%s is not supported. Merge the adapter in PEFT, and use the merged model.",
                setting);
}

static bool check_is_supported(const json_t *json, snug_error *error) {
    // clang-format off
    static const char *const keys[] = {
        "use_dora", "use_qalora", "use_bdlora", "lora_bias", "rank_pattern", "alpha_pattern", "layers_to_transform",
        "layer_replication", "target_parameters", "alora_invocation_tokens", "arrow_config", "kasa_config",
        "monteclora_config", "velora_config"};
    // clang-format on
    for (int i = 0; i < COUNT_OF(keys); i++) {
        const json_t *value = json_object_get(json, keys[i]);
        if (json_is_true(value) || json_is_number(value) || json_is_string(value) ||
            json_array_size(value) + json_object_size(value) > 0) {
            return adapter_refuse(keys[i], error);
        }
    }
    /* Other initialisations, such as PiSSA, also change the base model's weights. */
    const char *start = json_text_or(json, "init_lora_weights", "gaussian");
    if (strcmp(start, "gaussian") != 0 && strcmp(start, "eva") != 0 && strcmp(start, "orthogonal") != 0) {
        return adapter_refuse(format_label("init_lora_weights '%.40s'", start).text, error);
    }
    return json_text_is(json, "peft_type", "LORA") ||
           FAIL(error, SNUG_INVALID, "of PEFT's adapters, only LoRA is supported.");
}

/* Reads the base model's name. As in transformers, the revision is ignored if the base is a folder. */
static bool read_base(const json_t *json, struct path *base, snug_error *error) {
    const char *name = json_text_or(json, "base_model_name_or_path", "");
    const char *revision = json_text_or(json, "revision", "");
    bool has_revision = *revision && has_hub_form(name) && !folder_contains(name, CONFIG_NAME);
    *base =
        has_revision ? path_format("%s@%s", hub_name_split(name).repository.text, revision) : path_format("%s", name);
    if (has_revision && !has_hub_form(base->text)) {
        return FAIL(error, SNUG_INVALID, "revision must be a branch, a tag or a commit, not '%.60s'.", revision);
    }
    return *name || FAIL(error, SNUG_INVALID, "base_model_name_or_path names no model.");
}

static bool read_dropout(const json_t *json, double *dropout, snug_error *error) {
    const json_t *value = json_object_get(json, "lora_dropout");
    *dropout = json_number_value(value);
    return json_is_missing(json, "lora_dropout") || (json_is_number(value) && *dropout >= 0 && (float)*dropout < 1) ||
           FAIL(error, SNUG_INVALID, "lora_dropout must be a number that is at least 0 and below 1.");
}

bool adapter_config_read(const char *path, struct lora *lora, struct path *base, snug_error *error) {
    json_t *json = json_read_object(path, JSON_DECODE_INT_AS_REAL, error);
    if (!json) {
        return false;
    }
    /* PEFT's default rank and alpha are both 8. */
    *lora =
        (struct lora){.rank = 8, .alpha = 8, .is_rank_stabilised = json_is_true(json_object_get(json, "use_rslora"))};
    bool ok = check_is_supported(json, error) && config_integer(json, "r", MAX_WIDTH, &lora->rank, error) &&
              config_positive(json, "lora_alpha", &lora->alpha, error) && read_dropout(json, &lora->dropout, error) &&
              read_base(json, base, error);
    if (!ok) {
        error_prepend(error, "%s: ", path);
    }
    json_decref(json);
    return ok;
}

/* Appends `item` to `list` and returns the list. If either is NULL or appending fails, both are released. */
static json_t *appended(json_t *list, json_t *item) {
    if (json_array_append_new(list, item) != 0) {
        json_decref(list);
        return NULL;
    }
    return list;
}

static const char *task_type(const struct model_config *config) {
    return config->head.output == OUTPUT_LABELS      ? "SEQ_CLS"
           : config->head.output == OUTPUT_EMBEDDING ? "FEATURE_EXTRACTION"
           : config->family->has_encoder             ? "SEQ_2_SEQ_LM"
           : config->family->is_bidirectional        ? NULL
                                                     : "CAUSAL_LM";
}

static json_t *targets_json(const struct model_config *config) {
    const struct names *targets = &config->lora.targets;
    const struct label root = model_root(config->family->names);
    const struct renaming rootless = {config->head.output == OUTPUT_EMBEDDING ? root.text : NULL, ""};
    json_t *list = targets->count > 0 ? json_array() : json_string(ALL_LINEAR);
    for (int64_t i = 0; i < targets->count; i++) {
        list = appended(list, json_string(tensor_renamed(targets->items[i], rootless).text));
    }
    return list;
}

static json_t *whole_json(const struct name_patterns *whole) {
    json_t *list = whole->text[0] ? json_array() : json_null();
    EACH_PATTERN(name, whole) {
        list = appended(list, json_string(name));
    }
    return list;
}

static json_t *ids_json(const struct token_rows *rows) {
    json_t *list = json_array();
    for (int i = 0; i < rows->count; i++) {
        list = appended(list, json_integer(token_rows_at(rows, i)));
    }
    return list;
}

/* Makes trainable_token_indices: a list for tied rows, and otherwise a list for each module that has rows. */
static json_t *rows_json(const struct program *program, const struct tuning_settings *tuning) {
    json_t *lists = json_null();
    for (int use = 0; lists && use < TUNED_TABLES; use++) {
        const struct table_tuning *table = &tuning->tables[use];
        if (table->rows.count == 0 || table->folds_rows) {
            continue;
        }
        if (tuning->ties_rows) {
            return ids_json(&table->rows);
        }
        lists = json_is_null(lists) ? json_object() : lists;
        if (json_object_set_new(lists, module_of(program->tables[use].name).text, ids_json(&table->rows)) != 0) {
            json_decref(lists);
            lists = NULL;
        }
    }
    return lists;
}

/* Adds a setting unless it has PEFT's default, since an older PEFT may not know its key. */
static json_t *with_setting(json_t *json, const char *key, json_t *value) {
    if (!json_is_null(value) && !json_is_false(value) && json_object_set_new(json, key, value) != 0) {
        json_decref(json);
        return NULL;
    }
    return json;
}

json_t *adapter_config_json(const struct program *program, const struct model_config *config, const char *base) {
    const struct lora *lora = &config->lora;
    bool is_whole = lora->alpha <= INT32_MAX && lora->alpha == (int)lora->alpha;
    bool is_on_hub = has_hub_form(base);
    struct hub_name name = hub_name_split(base);
    // clang-format off
    json_t *json = json_pack("{ss ss? so ss* si so sf sb so sb ss sb}",
                             "peft_type", "LORA",
                             "task_type", task_type(config),
                             "base_model_name_or_path", json_lossy_string(is_on_hub ? name.repository.text : base),
                             "revision", is_on_hub ? name.revision.text : NULL,
                             "r", lora->rank,
                             "lora_alpha", is_whole ? json_integer((int)lora->alpha) : json_real(lora->alpha),
                             "lora_dropout", lora->dropout,
                             "use_rslora", lora->is_rank_stabilised,
                             "target_modules", targets_json(config),
                             "fan_in_fan_out", config->family->layout.uses_conv1d,
                             "bias", "none",
                             "inference_mode", true);
    // clang-format on
    struct label foreign = foreign_modules_pattern(config->family->names);
    json = with_setting(json, "exclude_modules", foreign.text[0] ? json_string(foreign.text) : json_null());
    json = with_setting(json, "modules_to_save", whole_json(&config->tuning.whole));
    json = with_setting(json, "ensure_weight_tying", json_boolean(config->tuning.ties_copies));
    return with_setting(json, "trainable_token_indices", rows_json(program, &config->tuning));
}
