/* Parses OpenNMT's tokenization settings, and writes them as the normalizer, pre-tokenizer and decoder of a
 * tokenizer.json. */
#include "data/tokenizer/word_rules.h"

#include "base/name_index.h"
#include "base/numbers.h"
#include "base/yaml.h"
#include "data/tokenizer/sentencepiece/convert.h"

#define JOINER "\xEF\xBF\xAD" /* U+FFED, OpenNMT's mark for "no space here" */

static const char *const modes[] = {"space", "conservative", "aggressive", "char"};

/* Sets the mode to the index of `name` in `names`. False if `names` lacks it. */
static bool set_mode(struct word_rules *rules, const char *name, const char *const *names) {
    int index = name_index(name, names, COUNT_OF(modes));
    rules->mode = index < 0 ? rules->mode : (enum word_mode)index;
    return index >= 0;
}

/* The flag of `rules` that has this name, or NULL if there is none or it is not implemented in the rules' mode. */
static bool *flag_named(struct word_rules *rules, const char *name) {
    bool may_split_scripts = rules->mode != WORDS_CONSERVATIVE;
    return strcmp(name, "joiner_annotate") == 0                                ? &rules->joiner_annotate
           : strcmp(name, "segment_numbers") == 0                              ? &rules->segment_numbers
           : strcmp(name, "segment_alphabet_change") == 0 && may_split_scripts ? &rules->segment_alphabet_change
                                                                               : NULL;
}

struct label word_rules_text(const struct word_rules *rules) {
    if (rules->sentencepiece.text[0]) {
        return format_label("sentencepiece");
    }
    return format_label("%s%s%s%s", modes[rules->mode], rules->joiner_annotate ? ",joiner_annotate" : "",
                        rules->segment_numbers ? ",segment_numbers" : "",
                        rules->segment_alphabet_change ? ",segment_alphabet_change" : "");
}

/* Applies one key of a tokenizer's configuration, and returns its entry for `support` (see word_rules_from_yaml). */
static json_t *apply_key(struct word_rules *rules, const char *key, const json_t *value) {
    bool *chosen = flag_named(rules, key);
    if (chosen) {
        *chosen = yaml_is_true(value);
        return json_true();
    }
    if (strcmp(key, "mode") == 0) {
        return json_boolean(set_mode(rules, json_string_value(value), modes));
    }
    /* These keys have no effect: the thresholds matter only with a subword model, whose own key is reported as
     * unsupported, and a "joiner" that is the default changes nothing. */
    bool has_no_effect =
        strcmp(key, "bpe_vocab_threshold") == 0 || strcmp(key, "vocabulary_threshold") == 0 ||
        (strcmp(key, "joiner") == 0 && json_is_string(value) && strcmp(json_string_value(value), JOINER) == 0);
    return has_no_effect || yaml_is_off(value) ? json_null() : json_false();
}

/* The keys of a configuration that leaves all the cutting to a SentencePiece model, with their entries for `support`.
 * Sampling of other cuts is left out, since snug tokenizes its data once. */
static json_t *sentencepiece_key(const char *key, const json_t *value) {
    static const char *const applied[] = {"mode", "model", "sp_model_path", "spacer_annotate"};
    return name_index(key, applied, COUNT_OF(applied)) >= 0 ? json_true()
           : yaml_is_off(value)                             ? json_null()
                                                            : json_false();
}

/* The model that a configuration names, if it does not split words or mark joins by itself. Else NULL. */
static const char *sole_sentencepiece(const json_t *configuration) {
    const json_t *params =
        json_is_missing(configuration, "type") ? configuration : json_object_get(configuration, "params");
    if (json_text_is(configuration, "type", "SentencePieceTokenizer")) {
        return json_text_or(params, "model", NULL);
    }
    return json_text_is(params, "mode", "none") && !yaml_is_true(json_object_get(params, "joiner_annotate"))
               ? json_text_or(params, "sp_model_path", NULL)
               : NULL;
}

bool word_rules_from_yaml(struct word_rules *rules, json_t *configuration, json_t *support, snug_error *error) {
    /* The "type" of OpenNMT-tf 2, for each mode. */
    static const char *const types[] = {"SpaceTokenizer", "OpenNMTTokenizer", NULL, "CharacterTokenizer"};
    bool ok = true;
    const char *model = sole_sentencepiece(configuration);
    *rules = (struct word_rules){.mode = WORDS_CONSERVATIVE, .sentencepiece = path_format("%s", model ? model : "")};
    if (!json_is_missing(configuration, "type")) {
        ok = json_put(support, "type",
                      json_boolean(model || set_mode(rules, json_text_or(configuration, "type", NULL), types)), error);
        configuration = json_object_get(configuration, "params");
    }
    set_mode(rules, json_text_or(configuration, "mode", NULL), modes);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (configuration, key, value) {
        ok = ok && json_put(support, key, model ? sentencepiece_key(key, value) : apply_key(rules, key, value), error);
    }
    return ok;
}

static bool read_file(struct word_rules *rules, const char *path, snug_error *error) {
    json_t *configuration = yaml_read_mapping(path, error);
    json_t *support = json_object();
    bool ok = configuration && word_rules_from_yaml(rules, configuration, support, error);
    const char *key = NULL;
    json_t *fate = NULL;
    json_object_foreach (support, key, fate) {
        ok = ok && (!json_is_false(fate) || FAIL(error, SNUG_INVALID,
                                                 "%s: this %.60s is not supported. For subwords, leave out the "
                                                 "vocabulary files and the tokenization, and snug learns its own.",
                                                 path, key));
    }
    /* OpenNMT looks for the model from the working folder. */
    if (ok && rules->sentencepiece.text[0] && !path_exists(rules->sentencepiece.text) &&
        *rules->sentencepiece.text != '/') {
        rules->sentencepiece = path_join(path_parent(path).text, rules->sentencepiece.text);
    }
    json_decref(support);
    json_decref(configuration);
    return ok;
}

bool word_rules_read(struct word_rules *rules, const char *text, snug_error *error) {
    *rules = (struct word_rules){0};
    if (is_sentencepiece_file(text, span_of(""))) {
        rules->sentencepiece = path_format("%s", text);
        return true;
    }
    if (strpbrk(text, "/.")) {
        return read_file(rules, text, error);
    }
    for (const char *at = text; at == text || *at;) {
        struct label word = format_label("%.*s", (int)strcspn(at, ", "), at);
        bool *chosen = flag_named(rules, word.text);
        if (at == text ? !set_mode(rules, word.text, modes) : !chosen) {
            return FAIL(error, SNUG_INVALID,
                        "the tokenization '%.200s' is not a YAML file or a SentencePiece model, nor space, "
                        "conservative, aggressive or char, "
                        "followed by any of joiner_annotate, segment_numbers and (unless conservative) "
                        "segment_alphabet_change.",
                        text);
        }
        if (chosen) {
            *chosen = true;
        }
        at += strcspn(at, ", ");
        at += strspn(at, ", ");
    }
    return true;
}

/* Appends the pattern for a run of letters. With segment_alphabet_change, a run ends where its Unicode script does, and
 * all unlisted scripts count as one. */
static void append_letters(struct buffer *pattern, const struct word_rules *rules) {
    static const char *const scripts[] = {"Latin",      "Greek",    "Cyrillic", "Armenian", "Hebrew",   "Arabic",
                                          "Devanagari", "Bengali",  "Tamil",    "Thai",     "Georgian", "Hangul",
                                          "Ethiopic",   "Hiragana", "Katakana", "Han"};
    int count = rules->segment_alphabet_change ? COUNT_OF(scripts) : 0;
    for (int i = 0; i < count; i++) {
        buffer_print(pattern, "(?:(?=\\p{%s})\\p{L}\\p{M}*)++|", scripts[i]);
    }
    buffer_print(pattern, "(?:");
    for (int i = 0; i < count; i++) {
        buffer_print(pattern, "(?!\\p{%s})", scripts[i]);
    }
    buffer_print(pattern, "\\p{L}\\p{M}*)++|");
}

/* Appends a pattern that consumes a word and, by \K, matches the empty string at the word's end. */
static void append_word_end(struct buffer *pattern, const struct word_rules *rules) {
    buffer_print(pattern, "(?:");
    if (rules->mode == WORDS_CONSERVATIVE) {
        buffer_print(pattern, "[\\p{L}\\p{N}_](?:[\\p{L}\\p{N}\\p{M}_-]++|[.,](?=[\\p{L}\\p{N}]))*+|");
    } else if (rules->mode == WORDS_AGGRESSIVE) {
        append_letters(pattern, rules);
        buffer_print(pattern, "%s", rules->segment_numbers ? "" : "\\p{N}[\\p{N}\\p{M}]*+|");
    }
    /* The last alternatives: an OpenNMT placeholder in its double brackets, or any one character. */
    buffer_print(pattern, "\\x{FF5F}[^\\p{Z}\\x{FF5F}\\x{FF60}]*+\\x{FF60}|\\P{Z}\\p{M}*)\\K");
}

static void append_replace(struct buffer *json, const char *before, const char *kind, const char *pattern,
                           const char *content) {
    buffer_print(json, "%s\n    {\"type\": \"Replace\", \"pattern\": {\"%s\": ", before, kind);
    buffer_append_quoted(json, pattern, (int64_t)strlen(pattern));
    buffer_print(json, "}, \"content\": \"%s\"}", content);
}

/* Appends the normalizer's steps that put a space after each word. With joiner_annotate, a joiner marks each such space
 * that the text did not have. The joiner starts the next word, or ends the previous word where OpenNMT puts it
 * there. */
static void append_word_breaks(struct buffer *json, const struct word_rules *rules) {
    /* The characters, besides the joiner, that OpenNMT reserves, each with the character that it substitutes. */
    static const char *const reserved[][2] = {
        {"\\x{2581}", "_"}, {"\\x{FFE8}", "\\u2502"}, {"\\x{FF05}", "%"}, {"\\x{FF03}", "#"}, {"\\x{FF1A}", ":"}};
    struct buffer word_end = {0};
    append_word_end(&word_end, rules);
    append_replace(json, "", "String", JOINER, "\\u25A0");
    append_replace(json, ",", "Regex", "[\\x00-\\x1F\\x{FEFF}]", "");
    append_replace(json, ",", "Regex", buffer_text(&word_end), rules->joiner_annotate ? " " JOINER : " ");
    json->failed |= word_end.failed;
    buffer_free(&word_end);
    if (rules->joiner_annotate) {
        append_replace(json, ",", "Regex", " " JOINER "(?=\\p{Z}|\\z)", "");
    }
    if (rules->joiner_annotate && rules->mode != WORDS_CHAR) {
        append_replace(json, ",", "Regex",
                       rules->mode == WORDS_CONSERVATIVE ? " " JOINER "(?=[\\p{L}\\p{N}_])"
                                                         : " " JOINER "(?=\\p{L})|(?<![\\p{L}\\p{M}]) " JOINER
                                                           "(?=\\p{N})",
                       JOINER " ");
    }
    for (int i = 0; i < COUNT_OF(reserved); i++) {
        append_replace(json, ",", "Regex", reserved[i][0], reserved[i][1]);
    }
}

void word_rules_append_splitting(struct buffer *json, const struct word_rules *rules) {
    buffer_print(json, "  \"normalizer\": {\"type\": \"Sequence\", \"normalizers\": [");
    /* In "space" mode the text is already tokenized, so its joiners must be kept. */
    if (rules->mode != WORDS_SPACE) {
        append_word_breaks(json, rules);
    }
    buffer_print(json, "]},\n  \"pre_tokenizer\": {\"type\": \"Split\", \"pattern\": {\"Regex\": \"\\\\p{Z}+\"}, "
                       "\"behavior\": \"Removed\", \"invert\": false},\n");
}

void word_rules_append_decoder(struct buffer *json, const struct word_rules *rules) {
    if (rules->sentencepiece.text[0] || !rules->joiner_annotate) {
        buffer_print(json, "%s", rules->sentencepiece.text[0] ? SENTENCEPIECE_DECODER : "null");
        return;
    }
    buffer_print(json, "{\"type\": \"Sequence\", \"decoders\": [\n"
                       "    {\"type\": \"WordPiece\", \"prefix\": \"" JOINER
                       "\", \"cleanup\": false},\n    {\"type\": \"Fuse\"}");
    append_replace(json, ",", "String", JOINER " ", "");
    append_replace(json, ",", "String", JOINER, "");
    buffer_print(json, "]}");
}
