/* The tokens by which a multilingual model is told its languages. NLLB, M2M-100 and mBART have one in the source and
 * one at the start of the target. An OPUS-MT model with several target languages has that of the target in the source.
 */
#pragma once

#include "data/tokenizer/tokenizers.h"

enum language_style {
    STYLE_NONE,
    STYLE_NLLB,  /* deu_Latn */
    STYLE_MBART, /* de_DE */
    STYLE_M2M,   /* __de__ */
    STYLE_MARIAN /* >>deu<< */
};

enum language_style language_style_of(struct span token);
/* The code in a language's token, without the marks around it. */
struct label language_token_code(struct span token);
/* Whether `id` is an added token in one of the styles. */
bool is_language_token(const struct tokenizer *tokenizer, int32_t id);
/* The style in which a model with this tokenizer is told its languages. */
enum language_style tokenizer_language_style(const struct tokenizer *tokenizer);
/* The tokenizer class of transformers that lays texts out as this tokenizer does, or NULL if the plain class will do.
 */
const char *tokenizer_own_class(const struct tokenizer *tokenizer);

struct language_choice {
    const char *codes[LANGUAGES]; /* in any spelling of base/language_code.h; NULL for one that is not known */
    bool starts_targets;          /* a target begins with the BOS token, as a source does */
};

/* Makes the tokenizers lay sources and targets out for these languages. Fails if the model needs a language that is not
 * given, or has no token for one that is. A model without such tokens takes any codes. */
MUST_CHECK bool tokenizers_choose_languages(struct tokenizers *tokenizers, const struct language_choice *choice,
                                            snug_error *error);
