/* Lists a model's tokens, and names its special ones, for CTranslate2. */
#include "app/export/ct2_vocabulary.h"

#include "base/utf8.h"
#include "data/tokenizer/alphabet.h"
#include "data/tokenizer/languages.h"
#include "models/config_json.h"

/* A row of the embedding that has no token gets a placeholder. */
static void append_token(struct buffer *json, const struct tokenizer *tokenizer, int32_t id) {
    struct buffer spelling = {0};
    struct span text = id < tokenizer->token_count ? token_span(tokenizer, id) : span_of("");
    bool is_spelled = tokenizer->is_byte_level && tokenizer_find(tokenizer, text) == id;
    if (text.length == 0) {
        buffer_print(&spelling, "%s", unused_token_text(id).text);
    }
    buffer_append(&spelling, text.text, is_spelled ? 0 : text.length);
    for (int64_t at = 0; is_spelled && at < text.length; at++) {
        utf8_append(&spelling, alphabet_code((unsigned char)text.text[at]));
    }
    buffer_append_quoted(json, buffer_text(&spelling), spelling.length);
    json->failed |= spelling.failed;
    buffer_free(&spelling);
}

static void append_member(struct buffer *json, const char *key, const struct tokenizer *tokenizer, int32_t id) {
    buffer_print(json, "  \"%s\": ", key);
    if (id >= 0) {
        append_token(json, tokenizer, id);
    }
    buffer_print(json, "%s,\n", id >= 0 ? "" : "null");
}

/* mBART's decoder starts from the target's language, so one that is not set for a language leaves that to its caller.
 */
static void append_config(struct buffer *json, const struct model_config *config, const struct tokenizer *tokenizer) {
    bool leaves_start = tokenizer_language_style(tokenizer) == STYLE_MBART && tokenizer->bos_ids.count == 0 &&
                        !is_language_token(tokenizer, config->start_token);
    int32_t end = config->ends.count > 0 ? config->ends.ids[0] : tokenizer->eos_token;
    buffer_print(json, "{\n  \"add_source_bos\": false,\n  \"add_source_eos\": false,\n");
    append_member(json, "bos_token", tokenizer, config->begin_token ? config->begin_token - 1 : config->start_token);
    append_member(json, "decoder_start_token", tokenizer, leaves_start ? -1 : config->start_token);
    append_member(json, "eos_token", tokenizer, end);
    append_member(json, "unk_token", tokenizer,
                  tokenizer_named_unknown(tokenizer) >= 0 ? tokenizer_named_unknown(tokenizer) : end);
    buffer_print(json, "  \"layer_norm_epsilon\": %s\n}\n", format_real(config->norm_epsilon).text);
}

/* A model with two vocabularies is saved with their union, which its tokenizer.json has. */
bool ct2_add_vocabulary(struct sealed_writer *folder, const struct exporter *exporter, snug_error *error) {
    const struct model_config *config = &exporter->merged.config;
    const bool has_two = tokenizers_are_two(&exporter->tokenizers);
    struct tokenizer joined = {0};
    const struct tokenizer *tokenizer = has_two ? &joined : &exporter->tokenizers.target;
    struct buffer settings = {0};
    struct buffer tokens = {0};
    bool ok = !has_two || tokenizer_load(&joined, exporter->tokenizer_path.text, error);
    for (int32_t id = 0; ok && id < (has_two ? config->joined.count : config->vocabulary); id++) {
        buffer_print(&tokens, "%s\n  ", id > 0 ? "," : "[");
        append_token(&tokens, tokenizer, id);
    }
    buffer_print(&tokens, "\n]\n");
    if (ok) {
        append_config(&settings, config, tokenizer);
    }
    ok = ok && sealed_add(folder, CONFIG_NAME, &settings, error) &&
         sealed_add(folder, "shared_vocabulary.json", &tokens, error);
    buffer_free(&tokens);
    buffer_free(&settings);
    tokenizer_free(&joined);
    return ok;
}
