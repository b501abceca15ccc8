/* Loads the tokenizers and the layout that a recipe of examples names. */
#include "data/store/example_recipe.h"

bool example_recipe_load(const struct example_recipe *recipe, const char *made, int64_t now,
                         struct tokenizers *tokenizers, struct chat_layout *layout, snug_error *error) {
    return vocab_load(recipe->vocab, made, tokenizers, error) &&
           (!recipe->format->is_marked || chat_layout_open(layout, recipe->chat, &tokenizers->target, now, error)) &&
           (!recipe->format->has_sources || tokenizers->target.eos_token >= 0 ||
            FAIL(error, SNUG_INVALID, "%s has no end token, without which a translation could not end.",
                 *recipe->vocab->tokenizer.text ? recipe->vocab->tokenizer.text : made));
}

int64_t example_recipe_thread_bytes(const struct example_recipe *recipe) {
    return ENCODING_BYTES_PER_THREAD + (recipe->vocab->is_separate ? ENCODER_BYTES : 0) +
           (recipe->format->is_marked || recipe->format->bundle_kind ? example_writer_bytes(recipe->context) : 0);
}
