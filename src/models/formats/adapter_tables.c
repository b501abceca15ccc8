/* Finds the token tables among an adapter's tensors, and the size of the vocabulary that they were saved with. */
#include "models/formats/adapter_tables.h"

#include "base/numbers.h"
#include "models/family.h"

/* The endings of a table's name. In a module of modules_to_save, the last two are the trained copy. */
static const char *const table_suffixes[] = {LORA_BASE_SUFFIX, ROWS_BASE_SUFFIX, ".original_module.weight", ".weight",
                                             ".modules_to_save.weight"};
enum { FROZEN_SUFFIXES = 3 };

static struct path adapter_name(const char *table, const char *suffix) {
    return path_format(ADAPTER_PREFIX "%s%s", module_of(table).text, suffix);
}

static bool is_whole(const struct model_config *config, const char *table) {
    return name_matches_any(module_of(table).text, &config->tuning.whole);
}

struct path adapter_frozen_table(const struct safetensors *file, const struct program *program,
                                 const struct model_config *config, enum table_use use) {
    const char *const tables[] = {program->tables[use].name,
                                  program->tables[use == TABLE_OUTPUT ? TABLE_INPUT : TABLE_OUTPUT].name};
    for (int i = 0; i < (config->tied ? 2 : 1) && tables[i]; i++) {
        for (int suffix = 0; suffix < FROZEN_SUFFIXES + !is_whole(config, tables[i]); suffix++) {
            struct path name = adapter_name(tables[i], table_suffixes[suffix]);
            if (safetensors_has(file, name.text)) {
                return name;
            }
        }
    }
    return (struct path){0};
}

bool adapter_may_repeat(const struct model_config *config, const char *name) {
    const struct tensor_names *names = config->family->names;
    const char *const tables[] = {names->embedding, names->head, names->source_embedding, names->target_embedding};
    bool found = config->tuning.ties_rows && strcmp(name, adapter_name(names->head, ROWS_SUFFIX).text) == 0;
    for (int i = 0; i < COUNT_OF(tables); i++) {
        for (int suffix = 0; tables[i] && suffix < COUNT_OF(table_suffixes); suffix++) {
            found |= strcmp(name, adapter_name(tables[i], table_suffixes[suffix]).text) == 0;
        }
    }
    return found;
}

/* One dimension of a tensor, or 0 if the file lacks the tensor or no vocabulary has that size. */
static int tokens_along(const struct safetensors *file, const char *name, size_t dimension) {
    int64_t size = 0;
    const json_t *shape = json_object_get(json_object_get(file->header, name), "shape");
    return json_integer_within(json_array_get(shape, dimension), 1, MAX_VOCABULARY, &size) ? (int)size : 0;
}

/* Notes whether the file holds a table, and returns the size of the vocabulary if a tensor of that table shows it. */
static int read_table(const struct safetensors *file, const struct program *program, struct model_config *config,
                      enum table_use use) {
    const struct token_table *table = &program->tables[use];
    const struct parameter *weight = program_parameter_of(program, table->weight.value);
    const struct parameter *factor =
        program_parameter_of(program, (use == TABLE_OUTPUT ? table->lora_b : table->lora_a).value);
    if (!weight) {
        return 0;
    }
    if (weight->origin == ORIGIN_ADAPTER) {
        config->opened.has_table[use] = true;
        return file ? tokens_along(file, weight->name, 0) : 0;
    }
    if (!file) {
        return 0;
    }
    struct path frozen = adapter_frozen_table(file, program, config, use);
    config->opened.has_table[use] = config->tuning.tables[use].is_in_adapter = frozen.text[0];
    return frozen.text[0] ? tokens_along(file, frozen.text, 0)
           : factor       ? tokens_along(file, factor->name, use == TABLE_INPUT)
                          : 0;
}

/* PEFT would fill such rows at random, so no program can tell what the adapter was trained with. */
static bool check_has_added_rows(const struct model_config *config, const struct program *program, snug_error *error) {
    for (int use = 0; use < TUNED_TABLES && program->tables[use].weight.value; use++) {
        for (int id = model_stored_vocabulary(config); !config->opened.has_table[use] && id < config->vocabulary;
             id++) {
            if (token_rows_find(&config->tuning.tables[use].rows, id) < 0) {
                return FAIL(error, SNUG_INVALID,
                            "the adapter has %s tokens and its base model %s, but neither has row %d of %s. Save the "
                            "adapter in PEFT with save_embedding_layers=True.",
                            format_count(config->vocabulary).text, format_count(model_stored_vocabulary(config)).text,
                            id, module_of(program->tables[use].name).text);
            }
        }
    }
    return true;
}

bool adapter_read_contents(const struct safetensors *file, const struct program *program, struct model_config *config,
                           snug_error *error) {
    int vocabulary = 0;
    int last_row = 0;
    for (int use = 0; use < TUNED_TABLES; use++) {
        const struct token_rows *rows = &config->tuning.tables[use].rows;
        int shown = read_table(file, program, config, use);
        vocabulary = (int)max64(vocabulary, shown);
        config->opened.rows[use] = rows->count;
        for (int i = 0; i < rows->range_count; i++) {
            last_row = (int)max64(last_row, rows->ranges[i].first + rows->ranges[i].count - 1);
        }
    }
    if (config->source_vocabulary && (vocabulary > 0 || config->opened.has_table[TABLE_OUTPUT])) {
        return FAIL(error, SNUG_INVALID, "an adapter cannot hold the token tables of a model with two vocabularies.");
    }
    if (vocabulary > 0 && last_row >= vocabulary) {
        return FAIL(error, SNUG_INVALID, "trainable_token_indices has %d, but the adapter's tables have %d rows.",
                    last_row, vocabulary);
    }
    vocabulary = vocabulary ? vocabulary : (int)max64(config->vocabulary, last_row + 1);
    config->stored_vocabulary = vocabulary == config->vocabulary ? 0 : config->vocabulary;
    config->vocabulary = config->opened.vocabulary = vocabulary;
    return !file || check_has_added_rows(config, program, error);
}
