/* A model's tokenizers: either one for all text, or one for the source and one for the target.
 *
 * With two, each has its own file and its own ids. The tokenizer.json beside them is for other programs, which expect
 * one vocabulary. It holds their union (the target's tokens, and then the source's other tokens), encodes as the
 * source's tokenizer does, and decodes as the target's does. */
#pragma once

#include "base/sealed.h"
#include "data/tokenizer/encoder.h"

enum language { LANGUAGE_SOURCE, LANGUAGE_TARGET, LANGUAGES };

/* The names of the tokenizer files: one for each language, and then tokenizer.json. */
enum { TOKENIZER_FILES = LANGUAGES + 1 };
extern const char *const tokenizer_file_names[TOKENIZER_FILES];

/* Zero-initialized tokenizers are empty. */
struct tokenizers {
    struct tokenizer target;          /* the target's tokenizer, or the only one */
    struct tokenizer separate_source; /* the source's tokenizer; empty if it is the target's */
    int32_t *source_ids;              /* [union_count]: the source's id for each token of the union, or -1 */
    int64_t union_count;
    /* Set by tokenizers_choose_languages (languages.h). Each is an id + 1, or 0 for none. */
    int32_t languages[LANGUAGES];  /* the tokens of the two languages */
    int32_t first_target;          /* the token that every target begins with */
    int32_t decoder_start;         /* the token that starts the decoder, in place of the model's own */
    struct label codes[LANGUAGES]; /* the codes in the tokens of `languages` */
};

static inline bool tokenizers_are_two(const struct tokenizers *tokenizers) {
    return tokenizers->separate_source.token_count > 0;
}

static inline const struct tokenizer *tokenizer_for(const struct tokenizers *tokenizers, enum language language) {
    return language == LANGUAGE_SOURCE && tokenizers_are_two(tokenizers) ? &tokenizers->separate_source
                                                                         : &tokenizers->target;
}

bool is_tokenizer_file(const char *name);
/* Loads the tokenizer.json `path`, or the source's and target's tokenizers if they lie beside it. Call tokenizers_free
 * afterwards, even on failure. */
MUST_CHECK bool tokenizers_load(struct tokenizers *tokenizers, const char *path, snug_error *error);
/* Copies the tokenizer.json `path`, with its overrides (see config.h), into `folder`. The source's and target's
 * tokenizers are copied too if they lie beside it. */
MUST_CHECK bool tokenizers_copy(struct sealed_writer *folder, const char *path, snug_error *error);
/* Computes `source_ids` for two tokenizers whose tokens are indexed. `joined` gets the tokens of their union, and may
 * be NULL. */
MUST_CHECK bool tokenizers_join(struct tokenizers *tokenizers, struct tokenizer *joined, snug_error *error);
void tokenizers_free(struct tokenizers *tokenizers);

/* One thread's encoder for each language. Both are the same encoder if both languages are encoded alike. */
struct encoders {
    struct encoder *of[LANGUAGES];
};

MUST_CHECK bool encoders_create(struct encoders *encoders, const struct tokenizer *source,
                                const struct tokenizer *target, snug_error *error);
void encoders_free(struct encoders *encoders);
