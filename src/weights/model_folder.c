#include "weights/model_folder.h"

#include "base/folder.h"
#include "weights/adapter.h"

const struct sealed_format model_format = {"snug model", 1};

static const char *weights_name(const struct model_config *config) {
    return config->lora.rank > 0 ? ADAPTER_WEIGHTS_NAME : WEIGHTS_NAME;
}

struct path model_folder_weights(const char *folder, const struct model_config *config) {
    return path_join(folder, weights_name(config));
}

bool model_folder_has_others(const char *folder) {
    return path_is_link(folder) || folder_has_others(folder, is_model_file);
}

/* Without it, transformers would build GPT-2's own tokenizer class, with that one's special tokens and no length. */
static json_t *tokenizer_config_json(const struct model_description *description) {
    const char *end = *description->end_text ? description->end_text : NULL;
    // clang-format off
    return json_pack("{ss ss? ss? si sb}",
                     "tokenizer_class", "PreTrainedTokenizerFast",
                     "bos_token", end,
                     "eos_token", end,
                     "model_max_length", description->config->positions,
                     "clean_up_tokenization_spaces", false);
    // clang-format on
}

static json_t *token_json(const struct tokenizer *tokenizer, int32_t id) {
    struct span text = token_span(tokenizer, id >= 0 && id < tokenizer->token_count ? id : tokenizer->end_token);
    return json_stringn(text.text, (size_t)text.length);
}

/* CTranslate2 starts its decoder from the pad token, and must have an unknown one. */
static json_t *translator_tokenizer_config_json(const struct model_description *description) {
    const struct tokenizer *target = description->target;
    int32_t start = description->config->start_token;
    json_t *json = tokenizer_config_json(description);
    // clang-format off
    json_t *more = json_pack("{so so so s[ss]}",
                             "bos_token", token_json(target, start),
                             "pad_token", token_json(target, start),
                             "unk_token", token_json(target, target->unknown_token),
                             "model_input_names", "input_ids", "attention_mask");
    // clang-format on
    if (json_object_update_new(json, more) != 0) {
        json_decref(json);
        return NULL;
    }
    return json;
}

/* Without it, transformers would end every translation after 20 tokens. */
static json_t *generation_config_json(const struct model_description *description) {
    const struct model_config *config = description->config;
    return json_pack("{sisisisi}", "decoder_start_token_id", config->start_token, "pad_token_id", config->start_token,
                     "eos_token_id", description->end_token, "max_length", config->positions);
}

/* The origin's own, where it has one. */
static bool add_companion(struct sealed_writer *folder, const struct model_description *description, int index,
                          snug_error *error) {
    const char *name = companion_names[index];
    bool translates = description->config->family->has_encoder;
    if (description->origin->companions[index].length > 0) {
        return sealed_add(folder, name, &description->origin->companions[index], error);
    }
    if (index == COMPANION_TOKENIZER) {
        return sealed_add_json(
            folder, name, (translates ? translator_tokenizer_config_json : tokenizer_config_json)(description), error);
    }
    return index != COMPANION_GENERATION || !translates ||
           sealed_add_json(folder, name, generation_config_json(description), error);
}

bool model_folder_write(struct sealed_writer *folder, struct executor *executor,
                        const struct model_description *description, snug_error *error) {
    const struct model_config *config = description->config;
    bool ok = (config->lora.rank > 0
                   ? sealed_add_json(
                         folder, ADAPTER_CONFIG_NAME,
                         adapter_config_json(&executor->plan->program, config, description->origin->name.text), error)
                   : sealed_add_json(folder, CONFIG_NAME, model_config_json(config, description->end_token), error)) &&
              weights_save(executor, config, SET_WEIGHTS, folder, weights_name(config), error);
    for (int i = 0; ok && i < TOKENIZER_FILES; i++) {
        ok = !description->tokenizers[i].is_open ||
             sealed_add_copy(folder, tokenizer_file_names[i], &description->tokenizers[i], error);
    }
    for (int i = 0; ok && i < COMPANION_FILES; i++) {
        ok = add_companion(folder, description, i, error);
    }
    return ok;
}
