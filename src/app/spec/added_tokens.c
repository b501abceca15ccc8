/* Lists the tokens to add, gives them ids, and makes room for them in the model. */
#include "app/spec/added_tokens.h"

#include "app/spec/needed_rows.h"
#include "app/spec/stored_tokens.h"
#include "base/memory.h"
#include "base/name_index.h"
#include "base/observer.h"
#include "base/utf8.h"
#include "data/tokenizer/additions.h"
#include "data/tokenizer/trainer.h"
#include "infer/inference.h"

/* docs/tokenizers.md states these limits. */
enum { MAX_ADDED_TOKENS = 10000, MAX_ADDED_BYTES = 80, CHATML_TOKENS = 2 };

static bool add_once(struct names *added, const char *text, snug_error *error) {
    return !*text || name_index(text, (const char *const *)added->items, (int)added->count) >= 0 ||
           names_add(added, text, error);
}

static bool read_option(struct names *added, const char *list, snug_error *error) {
    struct names texts = {0};
    bool ok = !list || names_split(list, &texts, error);
    ok = ok && (texts.count <= MAX_ADDED_TOKENS ||
                FAIL(error, SNUG_INVALID,
                     "--add-tokens has %s tokens, and the limit is %s. For so many, give a larger --tokenizer.",
                     format_count(texts.count).text, format_count(MAX_ADDED_TOKENS).text));
    for (int64_t i = 0; ok && i < texts.count; i++) {
        struct span text = span_of(texts.items[i]);
        ok = text.length <= MAX_ADDED_BYTES && utf8_valid_length(text.text, text.length) == text.length
                 ? add_once(added, text.text, error)
                 : FAIL(error, SNUG_INVALID,
                        "token %d of --add-tokens is not UTF-8 text of at most %d bytes. Separate tokens by commas.",
                        (int)i + 1, MAX_ADDED_BYTES);
    }
    names_free(&texts);
    return ok;
}

static bool list_tokens(struct settings *settings, snug_error *error) {
    struct vocab_spec *vocab = &settings->vocab;
    bool ok = read_option(&vocab->added, option_text(&settings->options.add_tokens), error) &&
              (settings->store.text[0] ? stored_tokens_adopt(settings, error)
                                       : !settings->chat.is_builtin || (add_once(&vocab->added, CHATML_START, error) &&
                                                                        add_once(&vocab->added, CHATML_END, error)));
    return ok && (vocab->added.count == 0 || (!vocab->is_separate && !vocab->word_lists[0]) ||
                  FAIL(error, SNUG_INVALID,
                       "--add-tokens needs one vocabulary of subwords. With vocabulary files, add the words to them."));
}

/* A vocabulary that snug learns keeps its size, and has fewer merges. */
static bool check_room_in_learned(const struct vocab_spec *vocab, snug_error *error) {
    int64_t smallest = MIN_VOCABULARY + vocab->is_for_pairs + vocab->added.count;
    return vocab->word_capacity == 0 || vocab->sizes[LANGUAGE_TARGET] >= smallest ||
           FAIL(error, SNUG_INVALID, "--vocab-size must be at least %s: every byte, and the special and added tokens.",
                format_count(smallest).text);
}

/* Whether each of the tokenizer's ids from `first` on is an added token. */
static bool ends_in_added_tokens(const struct tokenizer *tokenizer, int64_t first) {
    int64_t count = 0;
    for (const struct added_tokens *added = tokenizer->added; added < tokenizer->added + 2; added++) {
        for (int64_t i = 0; i < added->count; i++) {
            count += added->items[i].id >= first;
        }
    }
    return count >= tokenizer->token_count - first;
}

/* A --model grows for added tokens, wherever they come from. A tokenizer with more ordinary tokens than the model has
 * rows belongs to another model, and training refuses it. An --arch grows unless --vocab-size is given. */
static bool make_room(struct settings *settings, const struct tokenizer *tokenizer, snug_error *error) {
    struct model_config *config = &settings->config;
    snug_options *options = &settings->options;
    int tokens = (int)tokenizer->token_count;
    if (!options->arch.known) {
        model_grow_vocabulary(config, ends_in_added_tokens(tokenizer, config->vocabulary) ? tokens : 0);
        settings->vocab.sizes[LANGUAGE_TARGET] = config->vocabulary;
        return true;
    }
    settings->vocab.sizes[LANGUAGE_TARGET] = tokens;
    if (tokens > config->vocabulary && !options->vocab_size.given) {
        options->vocab_size.integer = config->vocabulary = tokens;
    }
    return check_vocabulary_fits(tokens, config, "the tokenizer, with its added tokens,", error);
}

static bool choose_end_token(struct settings *settings, struct tokenizer *tokenizer, snug_error *error) {
    struct model_config config = settings->config;
    struct generation_config generation = {0};
    int32_t own = tokenizer->eos_token;
    bool ok = !settings->options.model.known ||
              (generation_config_read(&generation, &settings->model, &config, error) &&
               generation_config_choose_eos(&generation, &config, settings->vocab.tokenizer.text, tokenizer, error));
    settings->vocab.end_token = tokenizer->eos_token == own ? 0 : tokenizer->eos_token + 1;
    generation_config_free(&generation);
    return ok;
}

/* Loads the given tokenizer, and then again if it lacks some of the tokens. `first_new` gets its size without them. */
static bool load_extended(struct vocab_spec *vocab, struct tokenizers *tokenizers, int32_t *first_new,
                          snug_error *error) {
    if (!vocab_load(vocab, NULL, tokenizers, error) ||
        !(vocab->additions = additions_create(&tokenizers->target, &vocab->added, error))) {
        return false;
    }
    *first_new = (int32_t)tokenizers->target.token_count;
    if (json_array_size(vocab->additions) == 0) {
        return true;
    }
    tokenizers_free(tokenizers);
    return vocab_load(vocab, NULL, tokenizers, error);
}

/* A plan does without a tokenizer that is not downloaded or is invalid, and assumes that every token is new. */
static bool assume_new_tokens(struct settings *settings, snug_error *error) {
    int count = (int)settings->vocab.added.count + (settings->options.chat.integer ? CHATML_TOKENS : 0);
    model_grow_vocabulary(&settings->config, settings->config.vocabulary + count);
    settings->vocab.sizes[LANGUAGE_TARGET] = settings->config.vocabulary;
    return needed_rows_assume(settings, error);
}

/* Sets `count` to the size of the --model's own tokenizer, if --tokenizer replaces it. That tokenizer may be broken,
 * which is a reason to give another. */
static bool count_own_tokens(const struct settings *settings, int32_t *count, snug_error *error) {
    struct tokenizer own = {0};
    bool is_replaced = settings->options.tokenizer.known;
    bool is_loaded = is_replaced && tokenizer_load(&own, trained_model_tokenizer(&settings->model).text, error);
    *count = is_loaded ? (int32_t)own.token_count : INT32_MAX;
    tokenizer_free(&own);
    return is_loaded || !is_replaced || error->status == SNUG_INVALID;
}

static bool extend_given(struct settings *settings, enum model_need need, snug_error *error) {
    struct tokenizers tokenizers = {0};
    struct token_origins origins = {0};
    bool finds_rows = need != NEED_TOKENIZER && settings->options.model.known &&
                      (model_writes_text(&settings->config) || settings->vocab.added.count > 0);
    bool ok = (!finds_rows || count_own_tokens(settings, &origins.first_foreign, error)) &&
              load_extended(&settings->vocab, &tokenizers, &origins.first_new, error);
    if (!ok && need == NEED_CONFIGURATION && error->status == SNUG_INVALID && tokenizers.target.token_count == 0) {
        ok = assume_new_tokens(settings, error);
    } else {
        ok = ok && make_room(settings, &tokenizers.target, error) &&
             choose_end_token(settings, &tokenizers.target, error) &&
             (!finds_rows || needed_rows_find(settings, &tokenizers.target, origins, need, error));
    }
    tokenizers_free(&tokenizers);
    memory_trim();
    return ok;
}

bool resolve_added_tokens(struct settings *settings, enum model_need need, snug_error *error) {
    const struct vocab_spec *vocab = &settings->vocab;
    if (!list_tokens(settings, error) || !check_room_in_learned(vocab, error)) {
        return false;
    }
    if (settings->chat.is_builtin && !settings->options.chat_template.known && !settings->store.text[0] &&
        need >= NEED_TOKENIZER) {
        report(settings->observer, SNUG_EVENT_NOTE,
               "The model has no chat template, so it gets ChatML, with the tokens " CHATML_START " and " CHATML_END
               ".");
    }
    return !vocab->tokenizer.text[0] || vocab->is_separate ||
           (settings->options.arch.known && vocab->added.count == 0) || extend_given(settings, need, error);
}
