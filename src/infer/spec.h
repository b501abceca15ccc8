/* The settings that say how a trained model is loaded, and how it decodes. */
#pragma once

#include "infer/bleu_words.h"
#include "infer/sampler.h"
#include "runtime/resources.h"

/* The values of --keep-placeholders. */
enum placeholder_rule { PLACEHOLDERS_AUTO, PLACEHOLDERS_KEPT, PLACEHOLDERS_IGNORED };

/* How sources are translated by beam search, and how the translations are scored. */
struct search_spec {
    int beam;
    int n_best; /* how many translations of each source are wanted, from 1 to `beam` */
    bool shows_scores;
    enum placeholder_rule placeholders;
    double length_penalty;
    int64_t max_tokens; /* the limit on a translation; negative for a limit that follows the source's length */
    int64_t context;    /* the longest source, in tokens; 0 for the context that the model was loaded with */
    const char *prefix; /* the --prefix that the command gave, or NULL */
    enum bleu_tokenization bleu_tokenization;
};

struct generation_spec {
    const char *prompt; /* a conversation does not use it */
    const char *system; /* the system message for a chat template, or NULL */
    int64_t max_tokens; /* in a conversation, negative for a limit that follows the context */
    struct sampling sampling;
    int64_t seed;
};

struct inference_spec {
    struct resource_spec resources; /* its `purpose` says whether the model will evaluate or decode */
    int64_t context;                /* 0 for the model's default */
    int beam;                       /* 0 if the model will not search */
    bool answers;                   /* the model is decoder-only, and answers prompts instead of continuing text */
    bool is_chat;                   /* its prompts are laid out by its chat template */
    const struct task *task;        /* for a pooled model, or for masked text; else NULL */
    const char *chat_template;      /* --chat-template, or NULL for the model's own */
    const char *template_args;      /* the template's variables as a JSON object, or NULL */
};
