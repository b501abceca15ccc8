/* Checks the patterns of frozen weights against a model, and decides how the rows of needed tokens are trained. */
#include "models/tuning.h"

#include "models/tensor_names.h"

static bool matches_a_weight(const struct program *program, const char *pattern) {
    const char *head = program->tables[TABLE_OUTPUT].name;
    bool found = head && name_matches(head, pattern); /* a tied layer is no parameter */
    for (int i = 0; !found && i < program->parameter_count; i++) {
        const struct parameter *parameter = &program->parameters[i];
        found =
            parameter->origin <= ORIGIN_ADAPTER &&
            name_matches(parameter->name + (parameter->origin == ORIGIN_ADAPTER ? strlen(ADAPTER_PREFIX) : 0), pattern);
    }
    return found;
}

static const char *first_linear_name(const struct program *program) {
    const struct parameter *parameter = program->parameters;
    while (!parameter->is_linear) {
        parameter++;
    }
    return parameter->base_name[0] ? parameter->base_name : parameter->name;
}

/* PEFT takes the top module of a head, such as `classifier` of classifier.out_proj, and BERT's `pooler`. */
static bool add_whole(struct model_config *config, const char *module, snug_error *error) {
    const struct label root = model_root(config->family->names);
    const struct label rootless = tensor_renamed(module, (struct renaming){root.text, ""});
    const struct label top = format_label("%.*s", (int)strcspn(rootless.text, "."), rootless.text);
    return name_matches_any(module, &config->tuning.whole) || name_patterns_add(&config->tuning.whole, top.text, error);
}

bool tuning_train_classifier(struct model_config *config, bool with_pretrained_parts, snug_error *error) {
    const struct tensor_names *names = config->family->names;
    const char *transform = names->label_transform.dense;
    return add_whole(config, classifier_name(names), error) &&
           (!transform || !(with_pretrained_parts || config->head.is_new[PART_LABEL_TRANSFORM]) ||
            add_whole(config, transform, error));
}

bool tuning_check_frozen(const struct model_config *config, snug_error *error) {
    struct program program = {0};
    bool ok = model_list_weights(config, &program, error);
    EACH_PATTERN(pattern, &config->tuning.frozen) {
        ok = ok && (matches_a_weight(&program, pattern) ||
                    FAIL(error, SNUG_INVALID,
                         "--freeze '%.100s' matches no weight. This model's weights have names such as %s and %s. A "
                         "pattern is one or more whole parts of a name, and may have the wildcards *, ? and [0-9].",
                         pattern, program.tables[TABLE_INPUT].name, first_linear_name(&program)));
    }
    ok = ok && (program_parameter_total(&program) > 0 ||
                FAIL(error, SNUG_INVALID, "--freeze leaves no weight to train. Give it a narrower pattern."));
    program_free(&program);
    return ok;
}

/* Lists the ids in ascending order, so that the list does not depend on why each row is needed. */
static bool list_needed(const struct model_config *config, struct token_rows *needed, snug_error *error) {
    int first_added = config->opened.vocabulary ? config->opened.vocabulary : model_stored_vocabulary(config);
    bool ok = true;
    for (int id = 0; ok && id < config->vocabulary; id++) {
        bool is_needed = id >= first_added || token_rows_find(&config->needed_rows, id) >= 0 ||
                         token_rows_find(&config->fresh_rows, id) >= 0;
        ok = !is_needed || token_rows_add(needed, id, error);
    }
    return ok;
}

static bool is_frozen(const struct program *program, enum table_use use) {
    const struct parameter *parameter = program_parameter_of(program, program->tables[use].weight.value);
    return parameter && parameter->is_frozen;
}

/* Whether PEFT's trainable_token_indices can express new rows. PEFT refuses them on a table that has a LoRA adapter,
 * ties them even where the tables are no longer tied, and finds an encoder-decoder's tables under several names. */
static bool peft_has_rows(const struct model_config *config, const struct token_table *tables) {
    return config->lora.rank > 0 && !config->family->has_encoder && !tables[TABLE_INPUT].lora_a.value &&
           !tables[TABLE_OUTPUT].lora_a.value &&
           (config->tied || config->claims_tying) ==
               (tables[TABLE_INPUT].weight.value == tables[TABLE_OUTPUT].weight.value);
}

static bool add_rows(struct model_config *config, const struct program *program, const struct token_rows *needed,
                     snug_error *error) {
    struct tuning_settings *tuning = &config->tuning;
    const struct token_table *tables = program->tables;
    bool is_shared = tables[TABLE_INPUT].weight.value == tables[TABLE_OUTPUT].weight.value;
    if (is_shared && tables[TABLE_INPUT].rows.value != tables[TABLE_OUTPUT].rows.value) {
        return FAIL(error, SNUG_INVALID,
                    "this adapter's trainable_token_indices differ between the embedding and its tied output layer, so "
                    "it cannot learn further tokens. Merge it with snug export, and fine-tune the merged model.");
    }
    if (tables[TABLE_SOURCE].weight.value &&
        (config->source_vocabulary || is_frozen(program, TABLE_SOURCE) != is_frozen(program, TABLE_INPUT))) {
        return FAIL(error, SNUG_INVALID,
                    "this model has separate source and target embeddings, and cannot learn new tokens while one is "
                    "frozen. Leave out --lora and --freeze.");
    }
    bool ok = true;
    for (int use = 0; use < TUNED_TABLES; use++) {
        struct table_tuning *table = &tuning->tables[use];
        if (is_frozen(program, use) && table->rows.count == 0) {
            table->folds_rows = !peft_has_rows(config, tables);
            table->is_in_adapter |= table->folds_rows && config->lora.rank > 0;
        }
        for (int i = 0; ok && is_frozen(program, use) && i < needed->count; i++) {
            ok = token_rows_add(&table->rows, token_rows_at(needed, i), error);
        }
    }
    tuning->ties_rows = is_shared;
    return ok;
}

/* PEFT resizes the base model to an adapter's tokenizer. Where that ties an untied output layer, only a copy in
 * modules_to_save keeps the layer's own weights. */
static bool keep_head_untied(struct model_config *config, snug_error *error) {
    struct label head = module_of(config->family->names->head);
    bool would_tie = config->lora.rank > 0 && config->head.output == OUTPUT_TOKENS &&
                     (config->family->layout.resizing_ties || config->claims_tying) && !config->tied &&
                     config->vocabulary > model_stored_vocabulary(config);
    if (!would_tie || name_matches_any(head.text, &config->tuning.whole)) {
        return true;
    }
    return module_is_listed(head.text, &config->lora.targets)
               ? FAIL(error, SNUG_INVALID,
                      "PEFT could not load an adapter on this model's %s together with a larger vocabulary. Leave that "
                      "layer out of --lora-targets, or add fewer tokens.",
                      head.text)
               : name_patterns_add(&config->tuning.whole, head.text, error);
}

bool tuning_add_needed_rows(struct model_config *config, snug_error *error) {
    struct token_rows needed = {0};
    if (!list_needed(config, &needed, error)) {
        return false;
    }
    if (needed.count == 0) {
        return true;
    }
    struct program program = {0};
    bool ok = keep_head_untied(config, error) && model_list_weights(config, &program, error);
    bool has_frozen_table = false;
    for (int use = 0; ok && use < TABLE_USES; use++) {
        has_frozen_table |= is_frozen(&program, use);
    }
    ok = ok && (!has_frozen_table || add_rows(config, &program, &needed, error));
    program_free(&program);
    return ok;
}
