/* A tokenizer's table of tokens, with lookup by text, and lists of token ids. */
#include "data/tokenizer/tokenizer.h"

#include "base/checksum.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "data/tokenizer/sentencepiece/folders.h"
#include "data/tokenizer/sentencepiece/segmenter.h"
#include "os/folder.h"

struct path tokenizer_path(const char *path) {
    if (!path_is_folder(path)) {
        return path_format("%s", path);
    }
    for (int i = 0; i < VOCABULARY_LEADS && !folder_contains(path, TOKENIZER_NAME); i++) {
        if (folder_contains(path, vocabulary_file_names[i])) {
            return path_join(path, vocabulary_file_names[i]);
        }
    }
    return path_join(path, TOKENIZER_NAME);
}

bool tokenizer_set_token(struct tokenizer *tokenizer, int32_t id, struct span text, snug_error *error) {
    if (!memory_reserve(&tokenizer->tokens, &tokenizer->token_capacity, id + 1, sizeof(struct token), error)) {
        return false;
    }
    while (tokenizer->token_count <= id) {
        tokenizer->tokens[tokenizer->token_count++] = (struct token){0};
    }
    tokenizer->tokens[id] = (struct token){(int32_t)tokenizer->bytes.length, (int32_t)text.length};
    buffer_append(&tokenizer->bytes, text.text, text.length);
    return buffer_check(&tokenizer->bytes, error);
}

bool tokenizer_add_token(struct tokenizer *tokenizer, struct span text, snug_error *error) {
    return tokenizer_set_token(tokenizer, (int32_t)tokenizer->token_count, text, error);
}

struct label unused_token_text(int64_t id) {
    return format_label("<unused-%lld>", (long long)id);
}

/* The slot of the lookup table that holds a token, or else the empty slot where the token would go. */
static int32_t *lookup_slot(const struct tokenizer *tokenizer, struct span text) {
    for (uint64_t at = hash_bytes(text.text, text.length);; at++) {
        int32_t *slot = &tokenizer->lookup[at & (uint64_t)tokenizer->lookup_mask];
        if (*slot == 0 || spans_equal(token_span(tokenizer, *slot - 1), text)) {
            return slot;
        }
    }
}

bool tokenizer_index_tokens(struct tokenizer *tokenizer, snug_error *error) {
    tokenizer->lookup_mask = power_of_two_above(2 * tokenizer->token_count) - 1;
    tokenizer->lookup = memory_allocate(tokenizer->lookup_mask + 1, sizeof(int32_t), error);
    for (int32_t id = 0; tokenizer->lookup && id < tokenizer->token_count; id++) {
        if (tokenizer->tokens[id].length > 0) {
            *lookup_slot(tokenizer, token_span(tokenizer, id)) = id + 1;
            tokenizer->longest_token = (int32_t)max64(tokenizer->longest_token, tokenizer->tokens[id].length);
        }
    }
    return tokenizer->lookup != NULL;
}

int32_t tokenizer_find(const struct tokenizer *tokenizer, struct span text) {
    return text.length > tokenizer->longest_token ? -1 : *lookup_slot(tokenizer, text) - 1;
}

bool tokenizer_add_merge(struct tokenizer *tokenizer, struct merge_rule merge, snug_error *error) {
    if (!memory_reserve(&tokenizer->merges, &tokenizer->merge_capacity, tokenizer->merge_count + 1, sizeof merge,
                        error)) {
        return false;
    }
    tokenizer->merges[tokenizer->merge_count++] = merge;
    return true;
}

void tokenizer_free(struct tokenizer *tokenizer) {
    token_list_free(&tokenizer->bos_ids);
    token_list_free(&tokenizer->eos_ids);
    token_list_free(&tokenizer->between_ids);
    pre_tokenizer_free(&tokenizer->pre_tokenizer);
    normalizer_free(&tokenizer->normalizer);
    added_tokens_free(&tokenizer->added[0]);
    added_tokens_free(&tokenizer->added[1]);
    segmenter_free(tokenizer->segmenters[0]);
    segmenter_free(tokenizer->segmenters[1]);
    memory_free(tokenizer->scores);
    memory_free(tokenizer->ranks);
    memory_free(tokenizer->merges);
    memory_free(tokenizer->lookup);
    memory_free(tokenizer->tokens);
    buffer_free(&tokenizer->bytes);
    *tokenizer = (struct tokenizer){0};
}

bool tokenizer_splits_as_qwen(const struct tokenizer *tokenizer) {
    const struct pre_tokenizer_step *steps = tokenizer->pre_tokenizer.steps;
    return tokenizer->normalizer.count > 0 && normalizer_only_composes(&tokenizer->normalizer) &&
           tokenizer->pre_tokenizer.count == 2 && steps[0].isolates == WORDS_OF_QWEN &&
           steps[1].kind == STEP_BYTE_LEVEL && !steps[1].cuts;
}

/* Both estimates are for the largest kind of published file: indented JSON, with two merges per token. */
int64_t tokenizer_loading_bytes(int64_t tokens) {
    return tokenizer_kept_bytes(tokens) + tokens * 150 + MIB;
}

int64_t tokenizer_kept_bytes(int64_t tokens) {
    return tokens * 140 + MIB;
}

bool token_list_append(struct token_list *list, const int32_t *ids, int64_t count, snug_error *error) {
    if (!memory_reserve(&list->ids, &list->capacity, list->count + count, sizeof *ids, error)) {
        return false;
    }
    for (int64_t i = 0; i < count; i++) {
        list->ids[list->count++] = ids[i];
    }
    return true;
}

bool token_list_add(struct token_list *list, int32_t id, snug_error *error) {
    return token_list_append(list, &id, 1, error);
}

void token_list_free(struct token_list *list) {
    memory_free(list->ids);
    *list = (struct token_list){0};
}

const struct added_token *tokenizer_added_token(const struct tokenizer *tokenizer, const char *text) {
    struct span wanted = span_of(text);
    for (const struct added_tokens *added = tokenizer->added; added < tokenizer->added + 2; added++) {
        for (int64_t i = 0; i < added->count; i++) {
            if (spans_equal(token_span(tokenizer, added->items[i].id), wanted)) {
                return &added->items[i];
            }
        }
    }
    return NULL;
}

int32_t tokenizer_find_added(const struct tokenizer *tokenizer, const char *text) {
    const struct added_token *token = tokenizer_added_token(tokenizer, text);
    return token ? token->id : -1;
}

bool tokenizer_has_byte_fallback(const struct tokenizer *tokenizer) {
    bool found = !tokenizer->is_byte_level;
    for (int byte = 0; byte < COUNT_OF(tokenizer->byte_ids); byte++) {
        found &= tokenizer->byte_ids[byte] >= 0;
    }
    return found;
}
