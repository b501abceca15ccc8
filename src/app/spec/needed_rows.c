/* Decides which rows are trained, from what the model's files say of each token and from its weights. */
#include "app/spec/needed_rows.h"

#include "app/run/resume.h"
#include "base/observer.h"
#include "data/readers/spans.h"
#include "models/formats/safetensors.h"
#include "models/formats/untrained_rows.h"
#include "os/folder.h"

#define NEEDED_KEY "needed rows"
#define FRESH_KEY "fresh rows"

enum { ASSUMED_TEMPLATE_TOKENS = 64, NAMED_IN_NOTE = 8 };

static bool record_rows(json_t *contents, const char *key, const struct token_rows *rows, snug_error *error) {
    bool ok = rows->count == 0 || json_put(contents, key, json_array(), error);
    for (int i = 0; ok && i < rows->count; i++) {
        ok = json_array_append_new(json_object_get(contents, key), json_integer(token_rows_at(rows, i))) == 0 ||
             FAIL_NO_MEMORY(error);
    }
    return ok;
}

bool needed_rows_record(json_t *contents, const struct model_config *config, snug_error *error) {
    return record_rows(contents, NEEDED_KEY, &config->needed_rows, error) &&
           record_rows(contents, FRESH_KEY, &config->fresh_rows, error);
}

/* An id beyond the vocabulary is skipped: the run had another model, for which it is refused later. */
static bool restore_rows(const json_t *ids, int vocabulary, struct token_rows *rows, snug_error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(ids); i++) {
        int64_t id = 0;
        ok = !json_integer_within(json_array_get(ids, i), 0, vocabulary - 1, &id) ||
             token_rows_add(rows, (int)id, error);
    }
    return ok;
}

bool needed_rows_assume(struct settings *settings, snug_error *error) {
    int64_t count = settings->options.chat.integer ? ASSUMED_TEMPLATE_TOKENS : 0;
    bool ok = true;
    for (int id = 0; ok && id < min64(count, model_stored_vocabulary(&settings->config)); id++) {
        ok = token_rows_add(&settings->config.needed_rows, id, error);
    }
    return ok;
}

/* Lists the rows that are likely to be untrained, to compare others with: those of the bytes that UTF-8 never has, of
 * the added tokens, and those that no token has. The model's start and end tokens are left out, since a new end token
 * begins as a copy of one. */
static bool list_reserved(const struct tokenizer *tokenizer, const struct token_uses *uses, int rows,
                          struct token_list *reserved, snug_error *error) {
    static const int impossible_bytes[] = {0xC0, 0xC1, 0xF5, 0xFF};
    bool ok = true;
    for (int i = 0; ok && i < COUNT_OF(impossible_bytes); i++) {
        int32_t id = tokenizer->byte_ids[impossible_bytes[i]];
        ok = id < 0 || id >= rows || token_list_add(reserved, id, error);
    }
    for (int32_t id = 0; ok && id < rows; id++) {
        bool is_reserved =
            id >= tokenizer->token_count || (uses->of[id] & (TOKEN_IS_ADDED | TOKEN_IS_BASIC)) == TOKEN_IS_ADDED;
        ok = !is_reserved || token_list_add(reserved, id, error);
    }
    return ok;
}

static bool freezes_weights(const struct settings *settings) {
    return settings->options.lora.known || settings->config.lora.rank > 0 || settings->options.freeze.known;
}

/* Decides one row. Without a `judge`, only the start and end of plain text count as learned. An end token that the
 * model's files never name starts anew whatever its row looks like, since after a short pretraining an unused row is
 * still mostly its random start. A chat model's rows never start anew: tuning may have moved them very little, and yet
 * the model relies on them. */
static bool decide(struct settings *settings, const struct token_uses *uses, struct row_judge *judge, int32_t id,
                   snug_error *error) {
    struct model_config *config = &settings->config;
    int use = uses->of[id];
    enum row_state state = use & TOKEN_IS_BASIC && !uses->has_chats ? ROW_TRAINED : ROW_IN_DOUBT;
    if (judge && !(use & TOKEN_IS_NEW) && !row_judge_examine(judge, id, &state, error)) {
        return false;
    }
    bool is_unknown = !(use & TOKEN_IS_KNOWN);
    bool is_unlearned = state == ROW_UNTRAINED || (is_unknown && use & TOKEN_ENDS_ANSWERS);
    bool is_fresh = use & TOKEN_IS_NEW || (is_unlearned && !uses->is_chat_model);
    bool is_needed = is_fresh || is_unknown || state != ROW_TRAINED || use & TOKEN_IS_ASKED_FOR;
    return (!is_needed || !freezes_weights(settings) || token_rows_add(&config->needed_rows, id, error)) &&
           (!is_fresh || token_rows_add(&config->fresh_rows, id, error));
}

static bool find_rows(struct settings *settings, const struct tokenizer *tokenizer, struct token_origins origins,
                      snug_error *error) {
    struct model_config *config = &settings->config;
    struct token_uses uses;
    struct token_list reserved = {0};
    struct row_judge judge = {0};
    struct path weights = {{0}};
    bool ok = token_uses_find(&uses, settings, tokenizer, origins, error) &&
              (!model_writes_text(config) || trained_model_find_weights(&settings->model, &weights, error)) &&
              list_reserved(tokenizer, &uses, model_stored_vocabulary(config), &reserved, error) &&
              (!*weights.text || row_judge_open(&judge, weights.text, config, token_list_span(&reserved), error));
    for (int32_t id = 0; ok && id < min64(tokenizer->token_count, model_stored_vocabulary(config)); id++) {
        ok = !(uses.of[id] & TOKEN_IS_USED) || decide(settings, &uses, *weights.text ? &judge : NULL, id, error);
    }
    row_judge_close(&judge);
    token_list_free(&reserved);
    token_uses_free(&uses);
    return ok;
}

/* Names the rows, if anything is done for them that is not done for all. */
static bool note_rows(const struct settings *settings, const struct tokenizer *tokenizer, snug_error *error) {
    const struct model_config *config = &settings->config;
    bool freezes = freezes_weights(settings);
    const struct token_rows *rows = freezes ? &config->needed_rows : &config->fresh_rows;
    struct buffer list = {0};
    int64_t count = 0;
    for (int32_t id = 0; id < min64(tokenizer->token_count, config->vocabulary); id++) {
        bool is_held = token_rows_find(&config->tuning.tables[TABLE_OUTPUT].rows, id) >= 0; /* by an opened adapter */
        bool is_added = id >= max64(model_stored_vocabulary(config), config->opened.vocabulary);
        if (!is_held && (is_added || token_rows_find(rows, id) >= 0) && ++count <= NAMED_IN_NOTE) {
            buffer_print(&list, "%s%s", count > 1 ? ", " : "", span_excerpt(token_span(tokenizer, id), 40).text);
        }
    }
    if (count > NAMED_IN_NOTE) {
        buffer_print(&list, " and %s more", format_count(count - NAMED_IN_NOTE).text);
    }
    bool ok = buffer_check(&list, error);
    if (ok && count > 0) {
        report(settings->observer, SNUG_EVENT_NOTE, "Tokens   %s: new to the model, with embeddings that %s.",
               list.data, freezes ? "are trained too" : "are learned from the start");
    }
    buffer_free(&list);
    return ok;
}

bool needed_rows_find(struct settings *settings, const struct tokenizer *tokenizer, struct token_origins origins,
                      enum model_need need, snug_error *error) {
    struct model_config *config = &settings->config;
    json_t *identity = NULL;
    bool ok = resume_peek_identity(option_text(&settings->options.out), &identity, error);
    const json_t *saved = json_object_get(identity, "contents");
    ok = ok &&
         (saved ? restore_rows(json_object_get(saved, NEEDED_KEY), config->vocabulary, &config->needed_rows, error) &&
                      restore_rows(json_object_get(saved, FRESH_KEY), config->vocabulary, &config->fresh_rows, error)
                : find_rows(settings, tokenizer, origins, error) &&
                      (need < NEED_WEIGHTS || note_rows(settings, tokenizer, error)));
    json_decref(identity);
    return ok;
}
