/* OpenNMT's word tokenization modes. They are written as patterns in a tokenizer.json, so that every program that reads
 * that format splits text in the same way. */
#pragma once

#include "base/format.h"
#include "base/json.h"

enum word_mode { WORDS_SPACE, WORDS_CONSERVATIVE, WORDS_AGGRESSIVE, WORDS_CHAR };

/* Zero-initialized rules split on spaces. */
struct word_rules {
    enum word_mode mode;
    bool joiner_annotate;
    bool segment_numbers;
    bool segment_alphabet_change;
    struct path sentencepiece; /* a model that cuts the text in place of all the above, or empty */
};

/* Parses rules from `text`: a mode and then flags, such as "aggressive,joiner_annotate", or the path of OpenNMT's YAML
 * file or of a SentencePiece model. */
MUST_CHECK bool word_rules_read(struct word_rules *rules, const char *text, snug_error *error);
/* The rules as a mode and flags, such as "aggressive,joiner_annotate". */
struct label word_rules_text(const struct word_rules *rules);

/* Reads rules from a tokenizer's configuration for OpenNMT-tf 1 or 2. Each key is entered in the object `support`: true
 * if it is applied, null if it has no effect, and false if it is not supported. */
MUST_CHECK bool word_rules_from_yaml(struct word_rules *rules, json_t *configuration, json_t *support,
                                     snug_error *error);

/* Append the "normalizer" and the "pre_tokenizer" as members of a JSON object, and the value of its "decoder". */
void word_rules_append_splitting(struct buffer *json, const struct word_rules *rules);
void word_rules_append_decoder(struct buffer *json, const struct word_rules *rules);
