/* The model card: the README.md whose metadata the Hugging Face hub reads, and which tells people what a model is, how
 * it was trained and how to load it. */
#pragma once

#include "infer/pretrained/model_history.h"

enum card_kind { CARD_MODEL, CARD_ADAPTER, CARD_OLLAMA, CARD_CT2 };

struct model_card {
    enum card_kind kind;
    const struct model_config *config;
    const struct trained_model *origin; /* what was trained or exported; the card inherits its licence */
    const json_t *history;              /* see model_history.h. It may come from anyone's manifest */
    const char *exported_as;            /* the type of an export's weights, such as "bf16"; NULL for a run's model */
    bool is_quantized;
    bool is_chat;
};

/* Adds the card to a folder that is being written, as a file that may be edited. */
MUST_CHECK bool model_card_add(struct sealed_writer *folder, const struct model_card *card, snug_error *error);
