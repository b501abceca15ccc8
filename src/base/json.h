/* Helpers around the Jansson JSON library, which report failures as a snug_error. */
#pragma once

#include "os/file.h"

#include <jansson.h>

/* Parses text that must hold a JSON object. `origin` names the text in messages; `flags` are Jansson's. */
MUST_CHECK json_t *json_parse_object(const char *text, int64_t length, size_t flags, const char *origin,
                                     snug_error *error);
MUST_CHECK json_t *json_read_object(const char *path, size_t flags, snug_error *error);

/* Serializes `json` onto the buffer. NULL, which a failed json_pack returns, marks the buffer as failed. */
void json_append(struct buffer *buffer, const json_t *json, size_t flags);

/* Appends `json` to a JSON Lines file, with one write for the whole line. */
MUST_CHECK bool json_append_line(struct file *file, const json_t *json, snug_error *error);

/* A JSON string for display, from text that may not be UTF-8, such as a path. If it is not, each non-ASCII byte becomes
 * '?'. */
json_t *json_lossy_string(const char *text);

/* Sets `object[key]` and takes ownership of `value`. Fails with "out of memory" if `object` or `value` is NULL. */
MUST_CHECK bool json_put(json_t *object, const char *key, json_t *value, snug_error *error);

/* A JSON number, or null if `value` is NaN or infinite, which JSON cannot express. */
json_t *json_finite_or_null(double value);
/* Jansson's flags for one compact line, and for an indented file. */
#define JSON_LINE_DIGITS 9
#define JSON_LINE (JSON_COMPACT | JSON_REAL_PRECISION(JSON_LINE_DIGITS))
#define JSON_PAGE (JSON_INDENT(2) | JSON_REAL_PRECISION(15))

/* The string under `key`, or `fallback` if it is missing or not a string. */
const char *json_text_or(const json_t *object, const char *key, const char *fallback);
bool json_text_is(const json_t *object, const char *key, const char *expected);
/* Whether `key` is missing from the object or is null. */
bool json_is_missing(const json_t *object, const char *key);
/* Whether `json` is an integer in [low, high], written as 3 or as 3.0. If so, `value` gets it. */
bool json_integer_within(const json_t *json, int64_t low, int64_t high, int64_t *value);
