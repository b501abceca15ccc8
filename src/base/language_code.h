/* Compares the codes of languages in the spellings that people and models use: de, de-DE, de_DE, deu and deu_Latn. */
#pragma once

#include "base/format.h"

/* How well one code answers to another. Each level implies those before it. */
enum language_match {
    MATCH_NONE,
    MATCH_LANGUAGE, /* both name one language, whatever their regions and scripts */
    MATCH_VARIANT,  /* they also have the same region or script */
    MATCH_EXACT     /* they differ only in case, or in - for _ */
};

enum language_match language_codes_match(const char *first, const char *second);
/* The language alone, in lower case, and by its two letters if it has such a code. */
struct label language_of_code(const char *code);
