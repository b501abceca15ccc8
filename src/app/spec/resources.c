/* Resolves the options for devices, memory and precision into a resource_spec. */
#include "app/spec/resources.h"

#include "models/family.h"

#include <string.h>

/* The narrowest model that bench/int8_quality.py trains. */
enum { MIN_AUTO_INT8_WIDTH = 96 };

struct resource_spec resolve_resources(const snug_options *options) {
    static const enum value_type precisions[] = {
        [PRECISION_BF16] = TYPE_BF16, [PRECISION_FP16] = TYPE_F16, [PRECISION_INT8] = TYPE_INT8};
    static const enum value_type frozen_types[] = {[QUANTIZE_INT8] = TYPE_INT8, [QUANTIZE_NF4] = TYPE_NF4};
    bool trains = options->command == COMMAND_TRAIN;
    bool ignores_int8 =
        (options->command & (COMMAND_GENERATE | COMMAND_CHAT)) && options->precision.integer == PRECISION_INT8;
    /* Training offloads into its own folder. Other commands write nowhere unless they are told to. */
    const char *own_folder = !trains ? NULL : options->out.known ? option_text(&options->out) : ".";
    struct resource_spec resources = {
        .purpose = trains                                                                     ? PLAN_TRAIN
                   : options->command & (COMMAND_GENERATE | COMMAND_CHAT | COMMAND_TRANSLATE) ? PLAN_DECODE
                                                                                              : PLAN_EVALUATE,
        .devices = options->device.known ? option_text(&options->device) : "auto",
        .threads = (int)options->threads.integer,
        .memory_count = options->memory.known ? max64(options->memory.texts.count, 1) : 0,
        .host_memory = options->host_memory.integer,
        .spill_folder = options->spill_dir.known ? option_text(&options->spill_dir) : own_folder,
        .has_named_spill_folder = options->spill_dir.known,
        .chooses_precision = trains && options->precision.integer == PRECISION_AUTO,
        .ignores_int8 = ignores_int8,
        .precision = ignores_int8 ? TYPE_F32 : precisions[options->precision.integer],
        .frozen_type = frozen_types[options->quantize.integer],
        .recompute = (enum recompute_rule)options->recompute.integer,
        .forbids_offload = options->offload.integer == OFFLOAD_NONE,
        .parallel = (enum parallel_rule)options->parallel.integer,
        .micro_batch_tokens = options->micro_batch_tokens.integer,
        .timeout = options->timeout.real,
        .hardware = option_text(&options->hardware),
        .host = option_text(&options->host),
    };
    for (int i = 0; i < min64(resources.memory_count, MAX_PARTITIONS); i++) {
        resources.memory[i] = option_size_at(&options->memory, i);
    }
    return resources;
}

enum int8_rule resolve_int8_rule(const snug_options *options, const struct model_config *config, const char *chosen) {
    if (strcmp(chosen, "fp32") == 0 || strcmp(chosen, "int8") == 0) {
        return strcmp(chosen, "int8") == 0 ? INT8_ALWAYS : INT8_NEVER;
    }
    /* Pretraining leaves each family with outliers of its own, which a new model does not have yet. */
    const bool has_lora = config->lora.rank > 0;
    const bool is_pretrained = options->model.known || has_lora;
    const bool classifies = config->head.output == OUTPUT_LABELS;
    const bool is_tested = classifies ? config->family->classifies_in_int8
                                      : config->head.output == OUTPUT_TOKENS && config->family->tunes_in_int8;
    if (config->width < MIN_AUTO_INT8_WIDTH || (is_pretrained && !is_tested)) {
        return INT8_NEVER;
    }
    return !is_pretrained || classifies || (has_lora && !config->family->has_encoder) ? INT8_ALWAYS : INT8_IF_FINE;
}

bool resolve_quantised_tables(snug_options *options, enum value_type *type, snug_error *error) {
    static const enum value_type types[] = {[EMBEDDINGS_INT8] = TYPE_INT8, [EMBEDDINGS_NF4] = TYPE_NF4};
    int64_t *choice = &options->quantize_embeddings.integer;
    if (options->quantize.integer == QUANTIZE_NONE) {
        *type = TYPE_INT8; /* for a plan's advice to add --quantize */
        return *choice <= EMBEDDINGS_NONE ||
               FAIL(error, SNUG_INVALID, "--quantize-embeddings is a setting of --quantize: add --quantize nf4.");
    }
    *choice = *choice == EMBEDDINGS_AUTO ? EMBEDDINGS_INT8 : *choice;
    *type = types[*choice];
    return true;
}
