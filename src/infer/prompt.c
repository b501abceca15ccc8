/* Encodes prompts and sources for generation, translation and scoring alike. */
#include "infer/prompt.h"

#include "data/template/enclosure.h"
#include "data/template/plain_pairs.h"
#include "data/tokenizer/languages.h"

bool prompt_encoder_open(struct prompt_encoder *prompt, const struct model_view *view, snug_error *error) {
    const struct tokenizers *tokenizers = view->tokenizers;
    *prompt = (struct prompt_encoder){.view = view};
    return encoders_create(&prompt->encoders, tokenizer_for(tokenizers, LANGUAGE_SOURCE), &tokenizers->target, error) &&
           affixes_create(&prompt->affixes, view->config->input.prefix, view->config->input.source_field, error);
}

void prompt_encoder_close(struct prompt_encoder *prompt) {
    encoders_free(&prompt->encoders);
    affixes_free(&prompt->affixes);
    buffer_free(&prompt->text);
    buffer_free(&prompt->scratch);
    jinja_output_free(&prompt->rendered);
    token_list_free(&prompt->ids);
}

bool prompt_encode_chat(struct prompt_encoder *prompt, struct span conversation, snug_error *error) {
    prompt->ids.count = 0;
    return layout_render(prompt->view->layout, conversation, true, &prompt->rendered, error) &&
           encode(prompt->encoders.of[LANGUAGE_SOURCE], buffer_span(&prompt->rendered.text), &prompt->ids, error);
}

static bool encode_source(struct prompt_encoder *prompt, snug_error *error) {
    const struct tokenizer *tokenizer = tokenizer_for(prompt->view->tokenizers, LANGUAGE_SOURCE);
    struct token_list *ids = &prompt->ids;
    if (!encode_with_start(prompt->encoders.of[LANGUAGE_SOURCE], buffer_span(&prompt->text), ids, error)) {
        return false;
    }
    struct id_span closing = missing_end(source_eos_ids(tokenizer), token_list_span(ids));
    ids->count = ids->count > tokenizer->bos_ids.count ? ids->count : 0;
    return ids->count == 0 || token_list_append(ids, closing.ids, closing.count, error);
}

bool prompt_encode(struct prompt_encoder *prompt, int affixes, struct span text, snug_error *error) {
    const struct model_view *view = prompt->view;
    struct encoder *encoder = prompt->encoders.of[LANGUAGE_SOURCE];
    prompt->ids.count = 0;
    affixes_apply(&prompt->affixes, affixes, text, &prompt->text);
    text = buffer_span(&prompt->text);
    if (!buffer_check(&prompt->text, error)) {
        return false;
    }
    if (view->config->family->has_encoder) {
        return encode_source(prompt, error);
    }
    if (view->layout && layout_is_chat(view->layout)) {
        conversation_of_pair(text, NULL, &prompt->scratch);
        return buffer_check(&prompt->scratch, error) &&
               prompt_encode_chat(prompt, buffer_span(&prompt->scratch), error);
    }
    int64_t withheld = 0;
    bool ok = view->config->input.joins_answers
                  ? encode_plain_prompt(encoder, text, &prompt->scratch, &prompt->ids, &withheld, error)
                  : encode_with_start(encoder, text, &prompt->ids, error);
    prompt->withheld = (char)(withheld == 1 ? text.text[text.length - 1] : '\0');
    return ok;
}

void drop_withheld(char withheld, struct buffer *answer) {
    if (withheld && *buffer_text(answer) == withheld) {
        buffer_drop_front(answer, 1);
    }
}

bool is_layout_token(const struct model_view *view, int32_t id) {
    const struct model_config *config = view->config;
    const struct tokenizers *tokenizers = view->tokenizers;
    return config->family->has_encoder &&
           (id == config->start_token || id + 1 == config->pad_token || id + 1 == config->begin_token ||
            id + 1 == tokenizers->first_target ||
            (tokenizers->languages[LANGUAGE_TARGET] && is_language_token(&tokenizers->target, id)));
}

void decode_ids(const struct tokenizer *tokenizer, struct id_span ids, const struct model_view *view,
                struct buffer *bytes) {
    bool is_joined = true;
    buffer_clear(bytes);
    for (int64_t i = 0; i < ids.count; i++) {
        if (ids.ids[i] < tokenizer->token_count && !(view && is_layout_token(view, ids.ids[i]))) {
            tokenizer_decode(tokenizer, ids.ids[i], &is_joined, bytes);
        }
    }
}
