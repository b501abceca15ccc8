/* Connects a model to the compiler, and packs it to be sent to other ranks. */
#include "models/model.h"

static void build(struct builder *builder, const void *definition) {
    const struct model_config *config = definition;
    builder->settings.types = &config->types;
    config->family->build(builder, config);
}

/* A pointer means nothing in another process, so the family is sent by its name. */
struct packed_model {
    struct model_config config;
    struct label model_type;
};

_Static_assert(sizeof(struct packed_model) <= PACKED_MODEL_BYTES, "a packed model fits its message");

static void pack(const void *definition, void *bytes) {
    const struct model_config *config = definition;
    *(struct packed_model *)bytes = (struct packed_model){*config, format_label("%s", config->family->model_type)};
}

struct model_source model_source(const struct model_config *config) {
    return (struct model_source){.definition = config,
                                 .build = build,
                                 .pack = pack,
                                 .has_encoder = config->family->has_encoder,
                                 .outputs = model_outputs(config),
                                 .vocabulary = config->vocabulary,
                                 .spare_choices = search_rules_spare_choices(&config->rules),
                                 .positions = config->positions,
                                 .lora = config->lora,
                                 .tuning = &config->tuning};
}

bool model_list_weights(const struct model_config *config, struct program *program, snug_error *error) {
    const struct model_source source = model_source(config);
    if (!program_init(program, 1, 1, error)) {
        return false;
    }
    model_build(program, &source,
                (struct build_settings){.kind = SEGMENT_EVALUATE, .repeats = 1, .longest = 1, .loss_chunk_rows = 1});
    return program_verify(program, error);
}

struct model_config model_config_untuned(const struct model_config *config) {
    struct model_config plain = *config;
    plain.lora = (struct lora){0};
    plain.tuning = (struct tuning_settings){0};
    return plain;
}

void model_unpack(void *bytes, struct model_source *source) {
    struct packed_model *packed = bytes;
    packed->config.family = family_find(packed->model_type.text, &(snug_error){0});
    packed->config.lora = source->lora;
    *source = model_source(&packed->config);
}
