/* Recognises the tokens of languages, and finds the one that a user's code means. */
#include "data/tokenizer/languages.h"

#include "base/language_code.h"
#include "base/names.h"
#include "base/numbers.h"

#include <ctype.h>

enum { MAX_CODE_BYTES = 24, SUGGESTED_CODES = 5 };

/* In `shape`, a stands for a small letter and A for a capital. */
static bool has_shape(struct span token, const char *shape) {
    bool matches = token.length == (int64_t)strlen(shape);
    for (int64_t i = 0; matches && i < token.length; i++) {
        unsigned char byte = (unsigned char)token.text[i];
        matches = shape[i] == 'a' ? islower(byte) : shape[i] == 'A' ? isupper(byte) : token.text[i] == shape[i];
    }
    return matches;
}

enum language_style language_style_of(struct span token) {
    bool is_tag = token.length > 4 && token.length < MAX_CODE_BYTES && span_starts_with(token, span_of(">>")) &&
                  span_ends_with(token, span_of("<<"));
    return has_shape(token, "aaa_Aaaa")                                ? STYLE_NLLB
           : has_shape(token, "aa_AA")                                 ? STYLE_MBART
           : has_shape(token, "__aa__") || has_shape(token, "__aaa__") ? STYLE_M2M
           : is_tag                                                    ? STYLE_MARIAN
                                                                       : STYLE_NONE;
}

struct label language_token_code(struct span token) {
    enum language_style style = language_style_of(token);
    int mark = style == STYLE_M2M || style == STYLE_MARIAN ? 2 : 0;
    return format_label("%.*s", (int)token.length - 2 * mark, token.text + mark);
}

bool is_language_token(const struct tokenizer *tokenizer, int32_t id) {
    struct span text = id >= 0 && id < tokenizer->token_count ? token_span(tokenizer, id) : span_of("");
    return language_style_of(text) != STYLE_NONE &&
           tokenizer_find_added(tokenizer, format_label("%.*s", (int)text.length, text.text).text) == id;
}

/* Where the template around a source has a language, or NULL. */
static int32_t *language_slot(const struct tokenizer *tokenizer) {
    int32_t *first = tokenizer->bos_ids.count > 0 ? tokenizer->bos_ids.ids : NULL;
    int32_t *last = tokenizer->eos_ids.count > 1 ? tokenizer->eos_ids.ids + tokenizer->eos_ids.count - 1 : NULL;
    return first && is_language_token(tokenizer, *first) ? first
           : last && is_language_token(tokenizer, *last) ? last
                                                         : NULL;
}

/* Lists the added tokens of one style. `index` starts at 0, and -1 is returned after the last. */
static int32_t next_language(const struct tokenizer *tokenizer, enum language_style style, int64_t *index) {
    const struct added_tokens *added = tokenizer->added;
    while (*index < added[0].count + added[1].count) {
        int64_t at = (*index)++;
        int32_t id = at < added[0].count ? added[0].items[at].id : added[1].items[at - added[0].count].id;
        if (language_style_of(token_span(tokenizer, id)) == style) {
            return id;
        }
    }
    return -1;
}

enum language_style tokenizer_language_style(const struct tokenizer *tokenizer) {
    const int32_t *slot = language_slot(tokenizer);
    return slot ? language_style_of(token_span(tokenizer, *slot))
           : tokenizer->segmenters[1] && next_language(tokenizer, STYLE_MARIAN, &(int64_t){0}) >= 0 ? STYLE_MARIAN
                                                                                                    : STYLE_NONE;
}

const char *tokenizer_own_class(const struct tokenizer *tokenizer) {
    enum language_style style = tokenizer_language_style(tokenizer);
    return tokenizer->segmenters[1] ? "MarianTokenizer"
           : style == STYLE_M2M     ? "M2M100Tokenizer"
           : style == STYLE_NLLB    ? "NllbTokenizer"
           : style == STYLE_MBART   ? (tokenizer->bos_ids.count > 0 ? "MBart50Tokenizer" : "MBartTokenizer")
                                    : NULL;
}

static struct label code_of(const struct tokenizer *tokenizer, int32_t id) {
    return language_token_code(token_span(tokenizer, id));
}

/* How far a token is from what the user wrote: by the whole code, or by the language alone. The same language is
 * nearest, and then one whose code starts a name such as German or Finnish. */
static int distance_to(const char *wanted, const char *code) {
    struct label language = format_label("%.*s", (int)strcspn(code, "_"), code);
    struct label start = format_label("%.3s", wanted);
    return language_codes_match(wanted, code) ? -2
           : language_codes_match(start.text, code)
               ? -1
               : (int)min64(name_distance(wanted, code), name_distance(wanted, language.text));
}

static void append_nearest(const struct tokenizer *tokenizer, enum language_style style, const char *wanted,
                           bool is_ambiguous, snug_error *error) {
    int listed = 0;
    for (int distance = -2; distance < (is_ambiguous ? -1 : 2 * MAX_CODE_BYTES) && listed < SUGGESTED_CODES;
         distance++) {
        int64_t index = 0;
        for (int32_t id = 0; listed < SUGGESTED_CODES && (id = next_language(tokenizer, style, &index)) >= 0;) {
            if (distance_to(wanted, code_of(tokenizer, id).text) == distance) {
                error_append(error, "%s%s", listed++ > 0 ? ", " : " ", code_of(tokenizer, id).text);
            }
        }
    }
    error_append(error, ".");
}

static bool find_language(struct tokenizers *tokenizers, enum language_style style, enum language side,
                          const char *given, snug_error *error) {
    const struct tokenizer *tokenizer = &tokenizers->target;
    int32_t *found = &tokenizers->languages[side];
    const char *option = side == LANGUAGE_SOURCE ? "--source-language" : "--target-language";
    struct label wanted = language_token_code(span_of(format_label("%.*s", MAX_CODE_BYTES, given ? given : "en").text));
    enum language_match best = MATCH_NONE;
    int ties = 0;
    int64_t index = 0;
    for (int32_t id = 0; given && (id = next_language(tokenizer, style, &index)) >= 0;) {
        enum language_match match = language_codes_match(wanted.text, code_of(tokenizer, id).text);
        ties = match > best ? 1 : ties + (match == best);
        *found = match > best ? id + 1 : *found;
        best = match > best ? match : best;
    }
    if (best != MATCH_NONE && ties == 1) {
        tokenizers->codes[side] = code_of(tokenizer, *found - 1);
        return true;
    }
    if (!given) {
        error_set(error, SNUG_INVALID, "this model has several languages, so give %s, with a code such as", option);
    } else {
        error_set(error, SNUG_INVALID,
                  best == MATCH_NONE ? "the model has no %s %s. Its nearest codes are" : "%s %s could mean any of",
                  option, wanted.text);
    }
    append_nearest(tokenizer, style, wanted.text, best != MATCH_NONE, error);
    return false;
}

/* OPUS-MT's tag may also start each line, so it need not be given. */
static bool choose_tag(struct tokenizers *tokenizers, const char *code, snug_error *error) {
    struct tokenizer *tokenizer = &tokenizers->target;
    tokenizer->bos_ids.count = 0;
    return !code || (find_language(tokenizers, STYLE_MARIAN, LANGUAGE_TARGET, code, error) &&
                     token_list_add(&tokenizer->bos_ids, tokenizers->languages[LANGUAGE_TARGET] - 1, error));
}

bool tokenizers_choose_languages(struct tokenizers *tokenizers, const struct language_choice *choice,
                                 snug_error *error) {
    struct tokenizer *tokenizer = &tokenizers->target;
    enum language_style style = tokenizer_language_style(tokenizer);
    if (style == STYLE_NONE) {
        tokenizers->first_target =
            choice->starts_targets && tokenizer->bos_ids.count > 0 ? tokenizer->bos_ids.ids[0] + 1 : 0;
        return true;
    }
    if (style == STYLE_MARIAN) {
        return choose_tag(tokenizers, choice->codes[LANGUAGE_TARGET], error);
    }
    for (enum language side = 0; side < LANGUAGES; side++) {
        if (!find_language(tokenizers, style, side, choice->codes[side], error)) {
            return false;
        }
    }
    *language_slot(tokenizer) = tokenizers->languages[LANGUAGE_SOURCE] - 1;
    bool starts_decoder = style == STYLE_MBART && tokenizer->bos_ids.count == 0;
    *(starts_decoder ? &tokenizers->decoder_start : &tokenizers->first_target) = tokenizers->languages[LANGUAGE_TARGET];
    return true;
}
