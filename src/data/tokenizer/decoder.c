/* Reads the decoder's steps into one set of rules, and turns tokens into text by them. */
#include "data/tokenizer/decoder.h"

#include <stdlib.h>

struct label byte_token_text(int byte) {
    return format_label("<0x%02X>", byte);
}

/* A decoder for OpenNMT's joiners (marks for "no space here") is WordPiece, Fuse and two Replace steps: the first
 * removes a joiner with the space after it, and the second any joiner that is left. Returns whether `json` is the
 * Replace step that is due next. */
static bool removes_joiner(const struct token_decoder *decoder, const json_t *json) {
    const char *wanted = decoder->joins_at_end ? "" : " ";
    return decoder->joiner.text[0] && decoder->is_fused && json_text_is(json, "content", "") &&
           json_text_is(json_object_get(json, "pattern"), "String",
                        format_label("%s%s", decoder->joiner.text, wanted).text);
}

static bool read_step(void *target, const json_t *json, snug_error *error) {
    struct token_decoder *decoder = target;
    const char *type = json_text_or(json, "type", "with no type");
    const char *literal = json_text_or(json_object_get(json, "pattern"), "String", "");
    bool may_replace = !decoder->from.text[0] && !decoder->is_fused;
    if (strcmp(type, "ByteLevel") == 0 && decoder->is_byte_level) {
        return true; /* byte-level tokens are already stored as bytes */
    }
    if (strcmp(type, "ByteFallback") == 0) {
        decoder->has_byte_tokens = true;
    } else if (strcmp(type, "Fuse") == 0) {
        decoder->is_fused = true;
    } else if (strcmp(type, "WordPiece") == 0 && may_replace) {
        /* Its "cleanup" of the spaces before punctuation is not done. Only encoders have it, and they write no text. */
        decoder->joins_with_spaces = true;
        decoder->joiner = format_label("%s", json_text_or(json, "prefix", ""));
    } else if (strcmp(type, "Replace") == 0 && removes_joiner(decoder, json)) {
        decoder->joins_at_end = true;
    } else if (strcmp(type, "Metaspace") == 0 && may_replace) {
        decoder->from = format_label("%s", json_text_or(json, "replacement", ""));
        decoder->to = format_label(" ");
        decoder->drops_in_first = metaspace_prepend_scheme(json) != PREPEND_NEVER;
    } else if (strcmp(type, "Replace") == 0 && may_replace && *literal) {
        decoder->from = format_label("%s", literal);
        decoder->to = format_label("%s", json_text_or(json, "content", ""));
    } else if (strcmp(type, "Strip") == 0 && decoder->is_fused &&
               json_number_value(json_object_get(json, "stop")) == 0 &&
               json_integer_within(json_object_get(json, "start"), 0, 1, &decoder->strip_count)) {
        decoder->stripped = format_label("%s", json_text_or(json, "content", ""));
    } else {
        return component_unsupported("decoder", format_label("%.40s, as it stands here,", type).text, error);
    }
    return true;
}

bool token_decoder_read(struct token_decoder *decoder, const json_t *json, bool is_byte_level, snug_error *error) {
    *decoder = (struct token_decoder){.is_byte_level = is_byte_level,
                                      .joins_with_spaces = !is_byte_level && (!json || json_is_null(json))};
    return component_each(json, "decoders", read_step, decoder, error);
}

int byte_of_token(struct span token) {
    if (token.length != 6 || !span_starts_with(token, span_of("<0x"))) {
        return -1;
    }
    int byte = (int)strtol((char[]){token.text[3], token.text[4], '\0'}, NULL, 16);
    return spans_equal(token, span_of(byte_token_text(byte).text)) ? byte : -1;
}

/* Removes the joiners from both ends of `token`, and returns whether a space comes before the token. */
static bool strip_joiners(const struct token_decoder *decoder, struct span *token, bool *is_joined) {
    struct span joiner = span_of(decoder->joiner.text);
    bool was_joined = *is_joined;
    bool joins_left = joiner.length > 0 && (!was_joined || decoder->joins_at_end) && span_starts_with(*token, joiner);
    *token = span_between(*token, joins_left ? joiner.length : 0, token->length);
    *is_joined = decoder->joins_at_end && token->length >= joiner.length &&
                 spans_equal(span_between(*token, token->length - joiner.length, token->length), joiner);
    token->length -= *is_joined ? joiner.length : 0;
    return decoder->joins_with_spaces && !was_joined && !joins_left;
}

void token_decoder_append(const struct token_decoder *decoder, struct span token, bool *is_joined,
                          struct buffer *bytes) {
    bool is_first = *is_joined;
    bool has_space = strip_joiners(decoder, &token, is_joined);
    struct span from = span_of(decoder->from.text);
    struct span stripped = span_of(decoder->stripped.text);
    int byte = decoder->has_byte_tokens ? byte_of_token(token) : -1;
    int64_t start = bytes->length;
    buffer_append(bytes, " ", has_space);
    if (byte >= 0) {
        buffer_append(bytes, &(uint8_t){(uint8_t)byte}, 1);
    }
    for (int64_t at = 0; byte < 0 && at < token.length;) {
        int64_t found = from.length > 0 ? span_find(token, at, from) : token.length;
        buffer_append(bytes, token.text + at, found - at);
        if (found < token.length && !(is_first && decoder->drops_in_first)) {
            buffer_print(bytes, "%s", decoder->to.text);
        }
        at = found + from.length;
    }
    struct span added = span_between(buffer_span(bytes), start, bytes->length);
    if (is_first && decoder->strip_count > 0 && !bytes->failed && span_starts_with(added, stripped)) {
        bytes->length -= stripped.length;
        memmove(bytes->data + start, added.text + stripped.length, (size_t)(added.length - stripped.length) + 1);
    }
}
