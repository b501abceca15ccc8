/* The files that stand for a tokenizer.json in the folder of an older model. */
#pragma once

#include "base/json.h"

/* A folder without a tokenizer.json is known by one of the first VOCABULARY_LEADS. */
enum {
    SOURCE_SPM,
    FAIRSEQ_MODEL,
    SPIECE_MODEL,
    VOCAB_TXT,
    VOCABULARY_LEADS,
    TARGET_SPM = VOCABULARY_LEADS,
    VOCAB_JSON,
    VOCABULARY_FILES
};
extern const char *const vocabulary_file_names[VOCABULARY_FILES];

/* Replaces `text`, the content of BERT's vocab.txt at `path`, by the tokenizer.json that BertTokenizer builds from it.
 * `config` is the tokenizer_config.json beside it, and may be NULL. */
MUST_CHECK bool vocab_txt_convert(const char *path, const json_t *config, struct buffer *text, snug_error *error);
