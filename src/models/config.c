/* Checks of a model's configuration, the description of each layer, and the list of end tokens. */
#include "models/config.h"

#include "base/numbers.h"

static bool has_divisors(const struct rotary *rotary, int rotated) {
    return rotary->scaling != ROTARY_LONG || rotary->divisor_count == rotated / 2;
}

bool model_config_check(const struct model_config *config, snug_error *error) {
    if (!config->head_size && config->width % config->heads != 0) {
        return FAIL(error, SNUG_INVALID,
                    "a width of %d cannot be shared among %d heads. Make --width a multiple of --heads.", config->width,
                    config->heads);
    }
    if ((int64_t)config->heads * model_head_size(config) > MAX_FFN || config->heads % model_kv_heads(config) != 0) {
        return FAIL(error, SNUG_INVALID, "the heads are too wide, or are not a multiple of the key-value heads.");
    }
    int rotated = model_rotated_size(config);
    if (config->rotary.base > 0 && (rotated == 0 || rotated % 2 != 0)) {
        return FAIL(error, SNUG_INVALID, "rotary positions need heads of an even size, and these have %d%s.", rotated,
                    config->rotary_share > 0 ? " after partial_rotary_factor" : "");
    }
    return (has_divisors(&config->rotary, rotated) && has_divisors(&config->window_rotary, rotated)) ||
           FAIL(error, SNUG_INVALID,
                "short_factor and long_factor must each have %d numbers, for heads that rotate %d.", rotated / 2,
                rotated);
}

struct layer_description model_layer(const struct model_config *config, int layer) {
    int window = layer_pattern_has(&config->full_layers, layer) ? 0 : config->window;
    const struct rotary *rotary =
        window > 0 && config->window_rotary.base > 0 ? &config->window_rotary : &config->rotary;
    bool is_rotated = rotary->base > 0 && !layer_pattern_has(&config->unrotated_layers, layer);
    return (struct layer_description){window, is_rotated ? rotary : NULL};
}

bool model_has_window(const struct model_config *config) {
    bool found = false;
    for (int layer = 0; layer < config->layers; layer++) {
        found |= model_layer(config, layer).window > 0;
    }
    return found && config->window < config->positions;
}

void model_grow_vocabulary(struct model_config *config, int size) {
    if (size > config->vocabulary) {
        config->stored_vocabulary = model_stored_vocabulary(config);
        config->vocabulary = size;
    }
}

int model_default_context(const struct model_config *config) {
    const bool is_stated = config->head.output == OUTPUT_EMBEDDING && config->head.max_tokens > 0;
    return (int)min64(config->positions, is_stated ? config->head.max_tokens : MAX_DEFAULT_CONTEXT);
}

bool end_tokens_have(const struct end_tokens *ends, int id) {
    bool found = false;
    for (int i = 0; i < ends->count; i++) {
        found |= ends->ids[i] == id;
    }
    return found;
}

bool end_tokens_add(struct end_tokens *ends, int id, snug_error *error) {
    if (id < 0 || end_tokens_have(ends, id)) {
        return true;
    }
    if (ends->count == MAX_END_TOKENS) {
        return FAIL(error, SNUG_INVALID, "a model may have at most %d end tokens. Shorten eos_token_id.",
                    MAX_END_TOKENS);
    }
    ends->ids[ends->count++] = id;
    return true;
}
