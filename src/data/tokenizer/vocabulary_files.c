/* Names the files, and converts a vocab.txt, which has a WordPiece token on each line. */
#include "data/tokenizer/vocabulary_files.h"

#include "base/escape.h"
#include "base/numbers.h"
#include "data/readers/spans.h"
#include "data/tokenizer/config.h"

const char *const vocabulary_file_names[VOCABULARY_FILES] = {
    "source.spm", "sentencepiece.bpe.model", "spiece.model", "vocab.txt", "target.spm", "vocab.json"};

enum { UNKNOWN, OPENING, CLOSING, REQUIRED_TOKENS };
static const char *const special_tokens[][2] = {{"unk_token", "[UNK]"},
                                                {"cls_token", "[CLS]"},
                                                {"sep_token", "[SEP]"},
                                                {"pad_token", "[PAD]"},
                                                {"mask_token", "[MASK]"}};

static bool read_lines(const char *path, struct span rest, json_t *vocab, snug_error *error) {
    bool ok = is_utf8(rest) || FAIL(error, SNUG_INVALID, "%s is not in UTF-8.", path);
    for (json_int_t id = 0; ok && rest.length > 0; id++) {
        struct span token = span_split_off(&rest, "\n");
        token.length -= span_ends_with(token, span_of("\r"));
        ok = token.length == 0 ||
             json_object_setn_new(vocab, token.text, (size_t)token.length, json_integer(id)) == 0 ||
             FAIL_NO_MEMORY(error);
    }
    return ok;
}

static bool list_special(const char *path, const json_t *config, const json_t *vocab, json_t *added,
                         snug_error *error) {
    bool ok = true;
    for (int i = 0; ok && i < COUNT_OF(special_tokens); i++) {
        const struct label named = tokenizer_config_token(config, special_tokens[i][0]);
        const char *text = *named.text ? named.text : special_tokens[i][1];
        json_t *id = json_object_get(vocab, text);
        ok = id ? json_array_append_new(added, json_pack("{sO ss sb sb sb sb sb}", "id", id, "content", text,
                                                         "single_word", false, "lstrip", false, "rstrip", false,
                                                         "normalized", false, "special", true)) == 0 ||
                      FAIL_NO_MEMORY(error)
                : i >= REQUIRED_TOKENS ||
                      FAIL(error, SNUG_INVALID, "%s lacks the token %s, so it is no vocabulary of BERT.", path, text);
    }
    return ok;
}

static json_t *field_of(const json_t *added, size_t token, const char *key) {
    return json_object_get(json_array_get(added, token), key);
}

/* The normalizer has the class's defaults, which overrides.c then changes as the configuration says. */
static json_t *assemble(json_t *vocab, json_t *added) {
    // clang-format off
    return json_pack("{ss sO s{ss sb sb sn sb} s{ss} s{ss s[OO] s[OO]} s{ss ss sb} s{ss sO ss si sO}}",
                     "version", "1.0",
                     "added_tokens", added,
                     "normalizer", "type", "BertNormalizer", "clean_text", true, "handle_chinese_chars", true,
                                   "strip_accents", "lowercase", true,
                     "pre_tokenizer", "type", "BertPreTokenizer",
                     "post_processor", "type", "BertProcessing",
                                       "sep", field_of(added, CLOSING, "content"), field_of(added, CLOSING, "id"),
                                       "cls", field_of(added, OPENING, "content"), field_of(added, OPENING, "id"),
                     "decoder", "type", "WordPiece", "prefix", "##", "cleanup", true,
                     "model", "type", "WordPiece", "unk_token", field_of(added, UNKNOWN, "content"),
                              "continuing_subword_prefix", "##", "max_input_chars_per_word", 100, "vocab", vocab);
    // clang-format on
}

bool vocab_txt_convert(const char *path, const json_t *config, struct buffer *text, snug_error *error) {
    if (!json_is_missing(config, "tokenizer_class") && !tokenizer_config_has_class(config, "BertTokenizer") &&
        !tokenizer_config_has_class(config, "DistilBertTokenizer")) {
        return FAIL(error, SNUG_INVALID, "%s is for %.60s, which snug cannot follow without a tokenizer.json.", path,
                    json_text_or(config, "tokenizer_class", "another class"));
    }
    json_t *vocab = json_object();
    json_t *added = json_array();
    bool ok = ((vocab && added) || FAIL_NO_MEMORY(error)) &&
              read_lines(path, span_after_byte_order_mark(buffer_span(text)), vocab, error) &&
              list_special(path, config, vocab, added, error);
    json_t *json = ok ? assemble(vocab, added) : NULL;
    if (ok) {
        buffer_clear(text);
        json_append(text, json, JSON_INDENT(2));
    }
    json_decref(json);
    json_decref(added);
    json_decref(vocab);
    return ok && buffer_check(text, error);
}
