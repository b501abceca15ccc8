/* The "Precompiled" normalizer, which comes from SentencePiece: a double-array trie that maps text to its
 * replacement. */
#pragma once

#include "base/buffer.h"
#include "base/span.h"

/* A zero-initialized charsmap replaces nothing. */
struct charsmap {
    struct buffer blob; /* the trie's size in bytes, its 32-bit units, and the NUL-terminated replacements */
    int64_t unit_count;
    bool keeps_ascii[128]; /* [c]: whether the map leaves the ASCII character c unchanged */
};

MUST_CHECK bool charsmap_read(struct charsmap *map, const char *base64, snug_error *error);
/* Like charsmap_read, for the bytes themselves. */
MUST_CHECK bool charsmap_load(struct charsmap *map, struct span bytes, snug_error *error);
/* The length of the longest prefix of `text` that the map replaces, as SentencePiece looks for it, or 0. `replacement`
 * is set only if there is one. */
int64_t charsmap_longest_match(const struct charsmap *map, struct span text, struct span *replacement);
/* Whether a key of the map starts with these bytes. */
bool charsmap_has_prefix(const struct charsmap *map, struct span prefix);
/* Appends the normalized form of `text` to `result`. */
void charsmap_apply(const struct charsmap *map, struct span text, struct buffer *result);
