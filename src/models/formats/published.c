/* Checks the tensors of a published model against its configuration, and records their types; see published.h. */
#include "models/formats/published.h"

#include "base/memory.h"
#include "compiler/ir/value_store.h"
#include "models/formats/bitsandbytes.h"
#include "models/formats/file_tensors.h"

enum value_type tensor_value_type(struct stored_tensor tensor, struct tensor_shape shape) {
    static const enum value_type types[] = {
        [STORED_F32] = TYPE_F32, [STORED_F16] = TYPE_F16, [STORED_BF16] = TYPE_BF16};
    if (tensor.nf4.block_numbers) {
        return nf4_fits_blocks(tensor, shape) ? TYPE_NF4 : TYPE_F32;
    }
    return types[tensor.type];
}

/* A model with too many exceptions is held in fp32, which is exact for every type. */
static void widen_all(struct weight_types *types) {
    *types = (struct weight_types){.are_published = types->are_published};
}

/* Gives the linear layers that bitsandbytes was told to skip the model's usual type. */
static bool note_skipped_layers(const json_t *json, struct model_config *config, snug_error *error) {
    struct program program = {0};
    bool ok = model_list_weights(config, &program, error);
    bool has_room = true;
    for (int i = 0; ok && has_room && i < program.parameter_count; i++) {
        const struct parameter *parameter = &program.parameters[i];
        has_room = !parameter->is_linear || !bitsandbytes_skips(json, parameter->name) ||
                   weight_types_set(&config->types, parameter, config->types.usual);
    }
    if (!has_room) {
        widen_all(&config->types);
    }
    program_free(&program);
    return ok;
}

bool published_read_config(const json_t *json, struct model_config *config, snug_error *error) {
    enum stored_type type = stored_type_named(json_text_or(json, "dtype", json_text_or(json, "torch_dtype", "")));
    config->types = (struct weight_types){tensor_value_type((struct stored_tensor){type}, (struct tensor_shape){0}),
                                          .has_nf4_layers = is_quantised_model(json)};
    if (!config->types.has_nf4_layers) {
        return true;
    }
    return bitsandbytes_check_config(json, error) &&
           (!config->family->layout.uses_conv1d ||
            FAIL(error, SNUG_INVALID, "quantization_config is not supported for %s. Use the original model.",
                 config->family->model_type)) &&
           note_skipped_layers(json, config, error);
}

static bool compare_head(const struct safetensors *file, struct model_config *config, snug_error *error) {
    const struct family *family = config->family;
    const struct tensor_shape shape = {2, config->vocabulary, config->width};
    struct stored_tensor tensors[2];
    float staging[2][PIECE_FLOATS];
    bool ok = safetensors_find(file, stored_name(file, family, family->names->head), shape, &tensors[0], error) &&
              safetensors_find(file, stored_name(file, family, family->names->embedding), shape, &tensors[1], error);
    for (int64_t first = 0; ok && config->tied && first < shape.rows * shape.columns; first += PIECE_FLOATS) {
        int64_t count = min64(PIECE_FLOATS, shape.rows * shape.columns - first);
        ok = safetensors_read(tensors[0], first, count, staging[0], error) &&
             safetensors_read(tensors[1], first, count, staging[1], error);
        for (int64_t i = 0; ok && i < count; i++) {
            config->tied &= staging[0][i] == staging[1][i];
        }
    }
    config->claims_tying = !config->tied;
    return ok;
}

/* A model's parameters, and the type in which a file holds each. */
struct survey {
    struct program program;
    struct found {
        bool is_matrix; /* the file holds the parameter, and it is one of the model's matrices or a copy of one */
        enum value_type type;
    } * found;
};

static bool find_types(struct survey *survey, struct safetensors *file, const struct model_config *config,
                       enum weight_set set, snug_error *error) {
    const struct tensor_walk start = {&survey->program, config, set};
    bool ok = true;
    for (struct tensor_walk walk = start; ok && tensor_walk_next(&walk);) {
        struct file_tensor *wanted = &walk.tensor;
        const struct parameter *parameter = wanted->parameter;
        struct stored_tensor tensor;
        if (wanted->is_copy) {
            continue;
        }
        /* The size of a joined vocabulary is known only with its tokenizers, so loading checks that. */
        ok = (!wanted->joined || safetensors_shape(file, wanted->name, &wanted->shape, error)) &&
             find_tensor(file, &walk, &tensor, error);
        if (ok && parameter->form == FORM_MATRIX && (set == SET_BASE || parameter->base_name[0])) {
            survey->found[parameter - survey->program.parameters] =
                (struct found){true, tensor_value_type(tensor, wanted->shape)};
        }
    }
    return ok && check_nothing_left(file, start, error);
}

/* Chooses the rule that leaves the fewest exceptions. */
static void choose_usual_types(const struct survey *survey, struct weight_types *types) {
    int counts[TYPE_NF4 + 1] = {0};
    int other_linear = 0;
    for (int i = 0; i < survey->program.parameter_count; i++) {
        const struct found *found = &survey->found[i];
        counts[found->type] += found->is_matrix;
        other_linear += found->is_matrix && survey->program.parameters[i].is_linear && found->type != TYPE_NF4;
    }
    *types = (struct weight_types){.has_nf4_layers = counts[TYPE_NF4] > other_linear, .are_published = true};
    for (enum value_type type = TYPE_BF16; type <= TYPE_F16; type++) {
        types->usual = counts[type] > counts[types->usual] ? type : types->usual;
    }
}

/* Two copies of a tied table are known by one name, so a second pass finds out whether they disagree. */
static void note_exceptions(const struct survey *survey, struct weight_types *types) {
    int count = survey->program.parameter_count;
    for (int turn = 0; turn < 2 * count; turn++) {
        const struct found *found = &survey->found[turn % count];
        if (found->is_matrix && !weight_types_set(types, &survey->program.parameters[turn % count], found->type)) {
            widen_all(types);
            return;
        }
    }
}

static bool survey_set(struct safetensors *file, struct model_config *config, enum weight_set set, snug_error *error) {
    struct survey survey = {0};
    bool ok = model_list_weights(config, &survey.program, error) &&
              (survey.found = memory_allocate(survey.program.parameter_count, sizeof *survey.found, error)) &&
              find_types(&survey, file, config, set, error);
    if (ok && set == SET_BASE) {
        choose_usual_types(&survey, &config->types);
    }
    if (ok) {
        note_exceptions(&survey, &config->types);
    }
    memory_free(survey.found);
    program_free(&survey.program);
    return ok;
}

/* Notes which of the layers that its family's heads have the file lacks. */
static void survey_heads(const struct safetensors *file, struct model_config *config) {
    const struct tensor_names *names = config->family->names;
    const char *const transforms[] = {
        [PART_TOKEN_TRANSFORM] = names->token_transform.dense, [PART_LABEL_TRANSFORM] = names->label_transform.dense};
    for (int part = 0; part < COUNT_OF(transforms); part++) {
        config->head.is_new[part] =
            transforms[part] &&
            !safetensors_has(file, stored_name(file, config->family, format_label("%s.weight", transforms[part]).text));
    }
    if (config->family->has_encoder) {
        config->lacks_head_bias = names->head_bias && !safetensors_has(file, names->head_bias);
    }
}

bool published_survey_model(const char *path, struct model_config *config, snug_error *error) {
    struct safetensors file;
    bool ok = safetensors_open(&file, path, error);
    if (ok) {
        survey_heads(&file, config);
    }
    ok = ok &&
         (!config->tied || config->source_vocabulary ||
          !safetensors_has(&file, stored_name(&file, config->family, config->family->names->head)) ||
          compare_head(&file, config, error)) &&
         survey_set(&file, config, SET_BASE, error);
    safetensors_close(&file);
    return ok;
}

bool published_survey_adapter(const char *path, struct model_config *config, snug_error *error) {
    struct safetensors file;
    bool ok = safetensors_open(&file, path, error) && survey_set(&file, config, SET_ADAPTER, error);
    safetensors_close(&file);
    return ok;
}
