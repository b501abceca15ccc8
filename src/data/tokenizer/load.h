/* The steps of loading tokenizer.json, for the files of this folder.
 *
 * The vocabulary and the merges are read straight from the file's text: parsing those two long lists into a Jansson
 * tree would take five times the memory and time. */
#pragma once

#include "data/records/json_scan.h"
#include "data/tokenizer/tokenizer.h"

/* Parses `text` with Jansson, but skips the content of the one or two arrays or objects that `scan->paths` names. They
 * are empty in the result, and `scan->found` gets their text. `flags` are Jansson's, and `origin` names the file in
 * messages. */
MUST_CHECK json_t *tokenizer_json_parse(struct span text, struct json_scan *scan, size_t flags, const char *origin,
                                        snug_error *error);

/* Reads the "model" of tokenizer.json. `settings` is its parsed object, and `lists` has the unparsed text of its
 * "vocab" and its "merges". The pre-tokenizer must be read first, since that says whether the tokens are byte-level. */
MUST_CHECK bool vocabulary_read(struct tokenizer *tokenizer, const json_t *settings, const struct json_found *lists,
                                snug_error *error);
