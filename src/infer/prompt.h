/* Turns a prompt or a source into the ids that a model was trained to take, and the model's ids back into bytes. */
#pragma once

#include "data/template/affixes.h"
#include "infer/inference.h"

/* A zeroed encoder is closed. */
struct prompt_encoder {
    const struct model_view *view;
    struct encoders encoders;
    struct affixes affixes; /* the fixed text around each source in training */
    struct buffer text;     /* the last prompt, with its affixes */
    struct buffer scratch;
    struct jinja_output rendered; /* the last prompt as the model's chat template lays it out, if it has one */
    char withheld;                /* a space that ends the last prompt and is left for the model to write, or 0 */
    struct token_list ids;        /* the ids of the last prompt */
};

/* Call prompt_encoder_close whether or not this succeeds. */
MUST_CHECK bool prompt_encoder_open(struct prompt_encoder *prompt, const struct model_view *view, snug_error *error);
void prompt_encoder_close(struct prompt_encoder *prompt);

/* Tokenizes `text` into `prompt->ids`. It adds the affixes of the mask `affixes` (data/template/affixes.h), and the
 * model's chat template or its special tokens. For a model with an encoder, a text with no tokens gives no ids. */
MUST_CHECK bool prompt_encode(struct prompt_encoder *prompt, int affixes, struct span text, snug_error *error);
/* Tokenizes a conversation in JSON (data/records/conversation.h) into `prompt->ids`: the text of the model's chat
 * template, with the generation prompt. */
MUST_CHECK bool prompt_encode_chat(struct prompt_encoder *prompt, struct span conversation, snug_error *error);
/* Removes from the start of an answer the space that was `withheld` from its prompt, since the user has written it. */
void drop_withheld(char withheld, struct buffer *answer);

/* Whether an encoder-decoder's token only lays its output out, as those of the start, of padding and of languages do.
 */
bool is_layout_token(const struct model_view *view, int32_t id);
/* Replaces `bytes` by what `ids` stand for. It leaves out ids that the tokenizer lacks, and the layout tokens of
 * `view`, which may be NULL. */
void decode_ids(const struct tokenizer *tokenizer, struct id_span ids, const struct model_view *view,
                struct buffer *bytes);
