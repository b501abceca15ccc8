/* Reads the pre-tokenizer's steps. Every kind but ByteLevel and Metaspace becomes a split by a pattern. */
#include "data/tokenizer/pre_tokenizer.h"

#include "base/name_index.h"
#include "base/numbers.h"

/* These classes and \p{L} make up the \w of Rust's regex crate, which Hugging Face's Whitespace step uses in place of
 * Oniguruma's. */
#define WORD_CHARACTERS "\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}\\x{200C}\\x{200D}"
#define PUNCTUATION "\\p{P}$+<=>^`|~"
/* The numeric characters of Rust's standard library, which Hugging Face's Digits step uses. They follow Unicode 17. */
#define DIGITS "[\\p{N}\\x{11DE0}-\\x{11DE9}\\x{16FF4}-\\x{16FF6}]"

static bool read_behavior(struct pre_tokenizer_step *step, const json_t *json, snug_error *error) {
    static const char *const names[] = {"Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"};
    const char *name = json_text_or(json, "behavior", "Isolated");
    int index = name_index(name, names, COUNT_OF(names));
    step->rule = (enum delimiter_behavior)max64(index, 0);
    return index >= 0 || component_unsupported("behavior", name, error);
}

/* Each of these patterns matches all of any text, so dropping what lies between its matches, as the tokenizers of
 * Granite 4, OLMo and Phi-4 do, is the same as isolating the matches. */
static enum known_words recognize_split(const struct pre_tokenizer_step *step, const json_t *pattern) {
    static const char *const patterns[] = {
        [WORDS_OF_OTHERS] = "",
        [WORDS_OF_QWEN] = QWEN_PATTERN,
        [WORDS_OF_LLAMA3] = WORDS_PATTERN("\\p{N}{1,3}"),
        [WORDS_OF_TEKKEN] = TEKKEN_PATTERN,
        [WORDS_OF_O200K] = CASED_PATTERN(CONTRACTIONS "?", "\\p{N}{1,3}"),
    };
    int index = name_index(json_text_or(pattern, "Regex", ""), patterns, COUNT_OF(patterns));
    bool isolates = step->rule == DELIMITER_ISOLATED || (step->rule == DELIMITER_REMOVED && step->is_inverted);
    return isolates && index >= 0 ? (enum known_words)index : WORDS_OF_OTHERS;
}

static bool read_pattern_step(struct pre_tokenizer_step *step, const json_t *json, snug_error *error) {
    const char *type = json_text_or(json, "type", "with no type");
    *step = (struct pre_tokenizer_step){.kind = STEP_PATTERN, .is_inverted = component_flag(json, "invert")};
    if (strcmp(type, "Split") == 0) {
        step->pattern = read_behavior(step, json, error) ? pattern_read(json_object_get(json, "pattern"), error) : NULL;
        step->isolates = recognize_split(step, json_object_get(json, "pattern"));
    } else if (strcmp(type, "Punctuation") == 0) {
        step->pattern = read_behavior(step, json, error) ? pattern_compile("[" PUNCTUATION "]", error) : NULL;
    } else if (strcmp(type, "BertPreTokenizer") == 0) {
        step->is_inverted = true;
        step->pattern = pattern_compile("[^\\s" PUNCTUATION "]+|[" PUNCTUATION "]", error);
    } else if (strcmp(type, "Digits") == 0) {
        step->rule = component_flag(json, "individual_digits") ? DELIMITER_ISOLATED : DELIMITER_CONTIGUOUS;
        step->pattern = pattern_compile(DIGITS, error);
        step->isolates = step->rule == DELIMITER_ISOLATED ? SINGLE_DIGITS : WORDS_OF_OTHERS;
    } else if (strcmp(type, "WhitespaceSplit") == 0) {
        step->pattern = pattern_compile("\\s+", error);
    } else if (strcmp(type, "Whitespace") == 0) {
        step->is_inverted = true;
        step->pattern = pattern_compile("[\\p{L}" WORD_CHARACTERS "]+|[^\\s\\p{L}" WORD_CHARACTERS "]+", error);
    } else if (strcmp(type, "CharDelimiterSplit") == 0) {
        step->pattern = pattern_of_literal(json_text_or(json, "delimiter", " "), error);
    } else {
        return component_unsupported("pre_tokenizer", type, error);
    }
    return step->pattern != NULL;
}

static bool read_step(void *target, const json_t *json, snug_error *error) {
    struct pre_tokenizer *pre_tokenizer = target;
    if (pre_tokenizer_is_byte_level(pre_tokenizer)) {
        return component_unsupported("pre_tokenizer", "after ByteLevel", error);
    }
    if (!component_check_room(pre_tokenizer->count, "pre_tokenizer", error)) {
        return false;
    }
    struct pre_tokenizer_step *step = &pre_tokenizer->steps[pre_tokenizer->count++];
    if (json_text_is(json, "type", "ByteLevel")) {
        step->kind = STEP_BYTE_LEVEL;
        step->cuts = !json_is_false(json_object_get(json, "use_regex"));
        step->prepend_scheme = component_flag(json, "add_prefix_space") ? PREPEND_ALWAYS : PREPEND_NEVER;
        step->space = format_label(" ");
        return true;
    }
    if (json_text_is(json, "type", "Metaspace")) {
        const char *space = json_text_or(json, "replacement", "");
        step->kind = STEP_METASPACE;
        step->cuts = !json_is_false(json_object_get(json, "split"));
        step->prepend_scheme = metaspace_prepend_scheme(json);
        step->space = format_label("%s", space);
        return (*space && strlen(space) <= 4) ||
               FAIL(error, SNUG_INVALID, "the replacement of Metaspace is not one character.");
    }
    return read_pattern_step(step, json, error);
}

bool pre_tokenizer_read(struct pre_tokenizer *pre_tokenizer, const json_t *json, snug_error *error) {
    return component_each(json, "pretokenizers", read_step, pre_tokenizer, error);
}

void pre_tokenizer_free(struct pre_tokenizer *pre_tokenizer) {
    for (int i = 0; i < pre_tokenizer->count; i++) {
        pcre2_code_free(pre_tokenizer->steps[i].pattern);
    }
}
