/* Prints the JSON of the tokenizers that snug makes. A token store's checksums cover these exact bytes, so the
 * formatting must not change. */
#include "data/tokenizer/save.h"

#include "base/utf8.h"
#include "data/tokenizer/alphabet.h"
#include "data/tokenizer/sentencepiece/convert.h"

#define BYTE_LEVEL_WITH(cuts)                                                                                          \
    "{\"type\": \"ByteLevel\", \"add_prefix_space\": false, \"trim_offsets\": false, \"use_regex\": " cuts "}"
#define BYTE_LEVEL BYTE_LEVEL_WITH("true")

/* Starts entry `index` of a JSON list with one byte-level token or, if `second` is not negative, with two and a space
 * between them. Bytes are spelled in the alphabet of alphabet.h. */
static void append_entry(struct buffer *json, const struct tokenizer *tokenizer, int64_t index, int32_t first,
                         int32_t second) {
    struct buffer spelling = {0};
    for (int i = 0; i <= (second >= 0); i++) {
        struct span bytes = token_span(tokenizer, i ? second : first);
        buffer_append(&spelling, " ", i);
        for (int64_t at = 0; at < bytes.length; at++) {
            utf8_append(&spelling, alphabet_code((unsigned char)bytes.text[at]));
        }
    }
    buffer_print(json, "%s\n      ", index > 0 ? "," : "");
    buffer_append_quoted(json, spelling.data, spelling.length);
    json->failed |= spelling.failed;
    buffer_free(&spelling);
}

static void append_quoted_token(struct buffer *json, const struct tokenizer *vocabulary, int32_t id) {
    buffer_append_quoted(json, token_span(vocabulary, id).text, token_span(vocabulary, id).length);
}

/* Starts the file, up to and including its "added_tokens": BOS, if it differs from EOS, and EOS. */
static void append_special_tokens(struct buffer *json, const struct tokenizer *vocabulary) {
    const int32_t ids[] = {vocabulary->start_token, vocabulary->eos_token};
    buffer_print(json,
                 "{\n  \"version\": \"1.0\",\n  \"truncation\": null,\n  \"padding\": null,\n  \"added_tokens\": [\n");
    for (int i = ids[0] == ids[1]; i < 2; i++) {
        buffer_print(json, "    {\"id\": %d, \"content\": ", ids[i]);
        append_quoted_token(json, vocabulary, ids[i]);
        buffer_print(json,
                     ", \"single_word\": false, \"lstrip\": false, \"rstrip\": false, \"normalized\": false, "
                     "\"special\": true}%s\n",
                     i == 0 ? "," : "");
    }
    buffer_print(json, "  ],\n");
}

#define SEQUENCE(name) "{\"Sequence\": {\"id\": \"" name "\", \"type_id\": 0}}, "
#define END_PART "{\"SpecialToken\": {\"id\": \"" EOS_TOKEN_TEXT "\", \"type_id\": 0}}"

static void append_post_processor(struct buffer *json, const struct tokenizer *vocabulary) {
    if (vocabulary->start_token == vocabulary->eos_token) {
        buffer_print(json, BYTE_LEVEL);
        return;
    }
    buffer_print(json,
                 "{\"type\": \"TemplateProcessing\",\n    \"single\": [" SEQUENCE("A") END_PART
                 "],\n"
                 "    \"pair\": [" SEQUENCE("A") SEQUENCE("B") END_PART
                 "],\n"
                 "    \"special_tokens\": {\"" EOS_TOKEN_TEXT "\": {\"id\": \"" EOS_TOKEN_TEXT "\", \"ids\": [%d], "
                 "\"tokens\": [\"" EOS_TOKEN_TEXT "\"]}}}",
                 vocabulary->eos_token);
}

static void append_pre_tokenizer(struct buffer *json, const struct tokenizer *learned) {
    if (!learned->is_learned_for_qwen) {
        buffer_print(json, "  \"normalizer\": null,\n  \"pre_tokenizer\": " BYTE_LEVEL);
        return;
    }
    buffer_print(json, "  \"normalizer\": {\"type\": \"NFC\"},\n"
                       "  \"pre_tokenizer\": {\"type\": \"Sequence\", \"pretokenizers\": [\n"
                       "    {\"type\": \"Split\", \"pattern\": {\"Regex\": ");
    buffer_append_quoted(json, QWEN_PATTERN, (int64_t)strlen(QWEN_PATTERN));
    buffer_print(json, "}, \"behavior\": \"Isolated\", \"invert\": false},\n    " BYTE_LEVEL_WITH("false") "]}");
}

void learned_append_json(struct buffer *json, const struct tokenizer *vocabulary, const struct tokenizer *learned) {
    append_special_tokens(json, vocabulary);
    append_pre_tokenizer(json, learned);
    buffer_print(json, ",\n  \"post_processor\": ");
    append_post_processor(json, vocabulary);
    buffer_print(json, ",\n  \"decoder\": " BYTE_LEVEL ",\n"
                       "  \"model\": {\n    \"type\": \"BPE\",\n    \"dropout\": null,\n    \"unk_token\": null,\n"
                       "    \"continuing_subword_prefix\": null,\n    \"end_of_word_suffix\": null,\n"
                       "    \"fuse_unk\": false,\n    \"byte_fallback\": false,\n    \"vocab\": {");
    for (int32_t id = 0; id < vocabulary->token_count; id++) {
        append_entry(json, vocabulary, id, id, -1);
        buffer_print(json, ": %d", id);
    }
    buffer_print(json, "\n    },\n    \"merges\": [");
    for (int64_t i = 0; i < learned->merge_count; i++) {
        append_entry(json, learned, i, learned->merges[i].left, learned->merges[i].right);
    }
    buffer_print(json, "\n    ]\n  }\n}\n");
}

static bool append_for_sentencepiece(struct buffer *json, const struct tokenizer *vocabulary, const char *path,
                                     const struct word_rules *decoding, snug_error *error) {
    struct sentencepiece_file file;
    struct buffer decoder = {0};
    word_rules_append_decoder(&decoder, decoding);
    bool ok = sentencepiece_file_load(&file, path, error) && buffer_check(&decoder, error);
    if (ok) {
        sentencepiece_append_json(json, &(struct sentencepiece_conversion){
                                            .source = &file.model,
                                            .vocabulary = vocabulary,
                                            .special = {(int32_t[]){vocabulary->start_token, vocabulary->eos_token}, 2},
                                            .decoder = decoder.data});
    }
    buffer_free(&decoder);
    sentencepiece_file_free(&file);
    return ok;
}

bool word_list_append_json(struct buffer *json, const struct tokenizer *vocabulary, const struct word_rules *encoding,
                           const struct word_rules *decoding, snug_error *error) {
    if (encoding->sentencepiece.text[0]) {
        return append_for_sentencepiece(json, vocabulary, encoding->sentencepiece.text, decoding, error);
    }
    append_special_tokens(json, vocabulary);
    word_rules_append_splitting(json, encoding);
    buffer_print(json, "  \"decoder\": ");
    word_rules_append_decoder(json, decoding);
    buffer_print(json,
                 ",\n  \"post_processor\": null,\n  \"model\": {\n    \"type\": \"WordLevel\",\n    \"unk_token\": ");
    append_quoted_token(json, vocabulary, vocabulary->unknown_token);
    buffer_print(json, ",\n    \"vocab\": {");
    for (int32_t id = 0; id < vocabulary->token_count; id++) {
        buffer_print(json, "%s\n      ", id > 0 ? "," : "");
        append_quoted_token(json, vocabulary, id);
        buffer_print(json, ": %d", id);
    }
    buffer_print(json, "\n    }\n  }\n}\n");
    return buffer_check(json, error);
}
