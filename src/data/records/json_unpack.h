/* Reads a list or an object that was saved as a string: as JSON, or as Python prints it, which is how pandas and the
 * datasets library write nested values to CSV. */
#pragma once

#include "base/buffer.h"
#include "data/records/json_walk.h"

/* The text of a string or a word, with its escapes resolved. It may point into `scratch`. Empty for other values. */
struct span json_found_text(const struct json_found *value, struct buffer *scratch);
/* Whether the value is a string that starts with a bracket or a brace. */
bool json_seems_packed(const struct json_found *value);
/* If `value` is a string that holds one container, returns that container, which points into `unpacked`. Otherwise
 * returns `value`. If memory runs out, `unpacked` has failed. */
struct json_found json_found_unpack(const struct json_found *value, struct buffer *unpacked);
