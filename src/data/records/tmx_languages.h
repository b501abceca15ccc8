/* Decides which languages of a TMX file are read as which fields. The fields "source" and "target" stand for
 * --source-language and --target-language, and any other field is named by a language's code. */
#pragma once

#include "base/language_code.h"
#include "data/readers/formats.h"

enum { MAX_LISTED_LANGUAGES = 32 };

struct tmx_languages {
    struct label seen[MAX_LISTED_LANGUAGES]; /* at the start of the file */
    int seen_count;
    struct label wanted[MAX_FIELDS_READ];
    /* What a language must reach to serve a field. If the file has the very region that is wanted, no other will do. */
    enum language_match needed[MAX_FIELDS_READ];
};

/* Looks at the start of the reader's current file, and fails if that leaves a language open. */
MUST_CHECK bool tmx_languages_choose(struct tmx_languages *languages, struct reader *reader, snug_error *error);
/* The languages at the start of the file, for a message: "en-US, de-DE". */
struct path tmx_languages_list(const struct tmx_languages *languages);
