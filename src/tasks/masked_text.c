/* Masked language modelling, the task that encoders such as BERT were pretrained on. The text is stored and cut into
 * windows as for text.c. Each time that a window is used, some of its tokens are hidden, and only those are in the
 * loss.
 */
#include "base/random.h"
#include "tasks/text.h"

/* BERT's shares, which transformers' DataCollatorForLanguageModeling has too. Of the tokens in the loss, those that are
 * neither masked nor replaced stay as they are. */
static const double PREDICTED_SHARE = 0.15;
static const double MASKED_SHARE = 0.8;
static const double REPLACED_SHARE = 0.1;

static bool suits(struct task_clues clues) {
    return clues.is_bidirectional;
}

static void plan_batch(struct batch_size *batch, const struct model_config *model, bool is_pretrained,
                       struct plan_request *request) {
    text_plan_batch(batch, model, is_pretrained, request);
    request->masked_share = PREDICTED_SHARE;
    request->host_bytes += 2 * scorer_bytes(request->context);
}

static void hide(const struct mask_tokens *tokens, uint64_t bits, int32_t *id, int32_t *answer) {
    const double draw = random_uniform(random_at(bits, 0));
    *answer = *id;
    *id = draw < MASKED_SHARE                    ? tokens->mask_token
          : draw < MASKED_SHARE + REPLACED_SHARE ? (int32_t)(random_at(bits, 1) % (uint64_t)tokens->vocabulary)
                                                 : *id;
}

/* A window's last id is the first of the next, and is left to that. Every window has a token in the loss. */
static void rewrite(struct objective *objective, struct example *example, uint64_t key) {
    const struct mask_tokens *tokens = &objective->mask_tokens;
    const int64_t count = example->sequence.count - 1;
    int32_t *ids = objective->window;
    int32_t *answers = ids + objective->context;
    bool has_answer = false;
    for (int64_t i = 0; i < count; i++) {
        const uint64_t bits = random_at(key, (uint64_t)i);
        ids[i] = example->sequence.ids[i];
        answers[i] = NO_ANSWER;
        if (random_uniform(bits) < PREDICTED_SHARE && ids[i] != tokens->opening && ids[i] != tokens->closing) {
            hide(tokens, bits, &ids[i], &answers[i]);
            has_answer = true;
        }
    }
    if (!has_answer) {
        const uint64_t at = random_mix(key) % (uint64_t)count;
        hide(tokens, key, &ids[at], &answers[at]);
    }
    *example =
        (struct example){.sequence = {ids, count}, .targets = count, .is_whole = true, .answers = {answers, count}};
}

const struct task masked_text_task = {
    .name = "text",
    .purpose = "predict masked tokens, as in the encoder's pretraining",
    .data_name = "single texts",
    .suits = suits,
    .format = {.encode = text_encode, .append = text_append},
    .batches_whole_contexts = true,
    .plan_batch = plan_batch,
    .describe = text_describe,
    .score_validation = text_score_validation,
    .defaults = {.rate_factor = 0.5},
    .rewrite = rewrite,
};
