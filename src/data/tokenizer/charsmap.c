/* Walks the double-array trie (Darts-clone format) of a precompiled charsmap. */
#include "data/tokenizer/charsmap.h"

#include "base/base64.h"
#include "base/utf8.h"

enum { UNIT_BYTES = 4, MAX_GRAPHEME_BYTES = 5, MAX_KEY_BYTES = 1024 };

/* Reads a 32-bit unit of the trie. Index -1 gives the size that precedes the trie, and an index past its end gives 0,
 * which matches nothing. */
static uint32_t unit_at(const struct charsmap *map, int64_t index) {
    uint32_t unit = 0;
    if (index < map->unit_count) {
        memcpy(&unit, map->blob.data + UNIT_BYTES * (index + 1), UNIT_BYTES);
    }
    return unit;
}

static uint32_t children_offset(uint32_t unit) {
    return unit >> 10 << (unit & 0x200 ? 8 : 0);
}

static struct span replacements(const struct charsmap *map) {
    return span_between((struct span){map->blob.data, map->blob.length}, UNIT_BYTES * (map->unit_count + 1),
                        map->blob.length);
}

/* Moves `node` on by one byte of a key. Returns the unit that was passed, or 0 if no key goes on with that byte. */
static inline uint32_t follow(const struct charsmap *map, uint32_t *node, char byte) {
    uint32_t unit = unit_at(map, *node ^ (unsigned char)byte);
    *node ^= (unsigned char)byte ^ children_offset(unit);
    return byte && (unit & 0x800000FF) == (unsigned char)byte ? unit : 0;
}

/* The replacement of the key that ends at `node`, to which `unit` has led, or NULL if no key ends there. */
static const char *replacement_at(const struct charsmap *map, uint32_t node, uint32_t unit) {
    if (!(unit & 0x100)) {
        return NULL;
    }
    struct span all = replacements(map);
    int64_t offset = unit_at(map, node) & INT32_MAX;
    return offset <= all.length && !utf8_is_continuation(all.text[offset]) ? all.text + offset : NULL;
}

/* The replacement for the shortest prefix of `key` that is in the trie, or NULL if no prefix is. */
static const char *replacement_of(const struct charsmap *map, struct span key) {
    uint32_t node = children_offset(unit_at(map, 0));
    const char *found = NULL;
    uint32_t unit = 0;
    for (int64_t i = 0; !found && i < key.length && (unit = follow(map, &node, key.text[i])); i++) {
        found = replacement_at(map, node, unit);
    }
    return found;
}

int64_t charsmap_longest_match(const struct charsmap *map, struct span text, struct span *replacement) {
    uint32_t node = children_offset(unit_at(map, 0));
    uint32_t unit = 0;
    int64_t length = 0;
    for (int64_t end = 1; end <= text.length && end <= MAX_KEY_BYTES && (unit = follow(map, &node, text.text[end - 1]));
         end++) {
        const char *found = replacement_at(map, node, unit);
        if (found && (end == text.length || !utf8_is_continuation(text.text[end]))) {
            *replacement = span_of(found);
            length = end;
        }
    }
    return length;
}

bool charsmap_has_prefix(const struct charsmap *map, struct span prefix) {
    uint32_t node = children_offset(unit_at(map, 0));
    int64_t at = 0;
    while (at < prefix.length && follow(map, &node, prefix.text[at])) {
        at++;
    }
    return at == prefix.length;
}

/* Checks the blob, unless `ok` says that it is damaged already. */
static bool check_blob(struct charsmap *map, bool ok, snug_error *error) {
    if (!buffer_check(&map->blob, error)) {
        return false;
    }
    if (ok && map->blob.length > 0) {
        map->unit_count = map->blob.length < UNIT_BYTES ? 0 : unit_at(map, -1) / UNIT_BYTES;
        ok = UNIT_BYTES * (map->unit_count + 1) <= map->blob.length &&
             utf8_valid_length(replacements(map).text, replacements(map).length) == replacements(map).length;
    }
    for (int code = 0; ok && code < 128; code++) {
        map->keeps_ascii[code] = !replacement_of(map, (struct span){&(char){(char)code}, 1});
    }
    return ok || FAIL(error, SNUG_INVALID, "the precompiled_charsmap is damaged.");
}

bool charsmap_read(struct charsmap *map, const char *base64, snug_error *error) {
    return check_blob(map, base64_decode(&map->blob, base64), error);
}

bool charsmap_load(struct charsmap *map, struct span bytes, snug_error *error) {
    buffer_append(&map->blob, bytes.text, bytes.length);
    return check_blob(map, true, error);
}

static int64_t grapheme_length(struct span text) {
    int32_t state = 0;
    int32_t previous = 0;
    int64_t at = utf8_decode(text.text, text.length, &previous);
    while (at < text.length) {
        int32_t code = 0;
        int size = utf8_decode(text.text + at, text.length - at, &code);
        if (utf8proc_grapheme_break_stateful(previous, code, &state)) {
            break;
        }
        previous = code;
        at += size;
    }
    return at;
}

/* Replaces a grapheme as Hugging Face tokenizers does, which differs a little from SentencePiece: a short grapheme is
 * replaced whole if any prefix of it is in the trie, and otherwise its characters are looked up one by one. */
static void replace_grapheme(const struct charsmap *map, struct span grapheme, struct buffer *result) {
    const char *whole = grapheme.length <= MAX_GRAPHEME_BYTES ? replacement_of(map, grapheme) : NULL;
    if (whole) {
        buffer_append(result, whole, (int64_t)strlen(whole));
        return;
    }
    for (int64_t at = 0, size = 0; at < grapheme.length; at += size) {
        size = utf8_decode(grapheme.text + at, grapheme.length - at, &(int32_t){0});
        struct span character = span_between(grapheme, at, at + size);
        const char *replaced = replacement_of(map, character);
        character = replaced ? span_of(replaced) : character;
        buffer_append(result, character.text, character.length);
    }
}

void charsmap_apply(const struct charsmap *map, struct span text, struct buffer *result) {
    const unsigned char *bytes = (const unsigned char *)text.text;
    for (int64_t at = 0; at < text.length;) {
        /* Fast path: two ASCII characters are separate graphemes unless they are CR and LF, so a run of ASCII that the
         * map leaves alone is copied. */
        int64_t start = at;
        while (at + 1 < text.length && (bytes[at] | bytes[at + 1]) < 128 && map->keeps_ascii[bytes[at]] &&
               bytes[at] != '\r') {
            at++;
        }
        buffer_append(result, text.text + start, at - start);
        int64_t length = grapheme_length(span_between(text, at, text.length));
        replace_grapheme(map, span_between(text, at, at + length), result);
        at += length;
    }
}
