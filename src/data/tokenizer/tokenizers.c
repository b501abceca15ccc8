/* Loads, copies and joins the one or two tokenizers of a model. */
#include "data/tokenizer/tokenizers.h"

#include "base/memory.h"
#include "base/name_index.h"
#include "data/tokenizer/config.h"

const char *const tokenizer_file_names[TOKENIZER_FILES] = {"source_tokenizer.json", "target_tokenizer.json",
                                                           TOKENIZER_NAME};

bool is_tokenizer_file(const char *name) {
    return name_index(name, tokenizer_file_names, TOKENIZER_FILES) >= 0;
}

/* The file of one language beside the tokenizer.json `path`. The path is empty if the model has only one tokenizer. */
static struct path side_tokenizer_path(const char *path, enum language language) {
    bool has_two = strcmp(path_name(path), TOKENIZER_NAME) == 0 &&
                   path_exists(path_beside(path, tokenizer_file_names[LANGUAGE_SOURCE]).text);
    return has_two ? path_beside(path, tokenizer_file_names[language]) : (struct path){{0}};
}

bool tokenizers_load(struct tokenizers *tokenizers, const char *path, snug_error *error) {
    struct path source = side_tokenizer_path(path, LANGUAGE_SOURCE);
    *tokenizers = (struct tokenizers){0};
    if (!source.text[0]) {
        return tokenizer_load(&tokenizers->target, path, error);
    }
    return tokenizer_load(&tokenizers->target, side_tokenizer_path(path, LANGUAGE_TARGET).text, error) &&
           tokenizer_load(&tokenizers->separate_source, source.text, error) && tokenizers_join(tokenizers, NULL, error);
}

bool tokenizers_join(struct tokenizers *tokenizers, struct tokenizer *joined, snug_error *error) {
    const struct tokenizer *source = &tokenizers->separate_source;
    const struct tokenizer *target = &tokenizers->target;
    tokenizers->source_ids = memory_allocate(source->token_count + target->token_count, sizeof(int32_t), error);
    bool ok = tokenizers->source_ids != NULL;
    if (joined) {
        *joined = (struct tokenizer){
            .unknown_token = target->unknown_token, .start_token = target->start_token, .eos_token = target->eos_token};
    }
    for (int32_t id = 0; ok && id < target->token_count; id++) {
        tokenizers->source_ids[tokenizers->union_count++] = tokenizer_find(source, token_span(target, id));
        ok = !joined || tokenizer_add_token(joined, token_span(target, id), error);
    }
    for (int32_t id = 0; ok && id < source->token_count; id++) {
        if (tokenizer_find(target, token_span(source, id)) < 0) {
            tokenizers->source_ids[tokenizers->union_count++] = id;
            ok = !joined || tokenizer_add_token(joined, token_span(source, id), error);
        }
    }
    return ok;
}

void tokenizers_free(struct tokenizers *tokenizers) {
    tokenizer_free(&tokenizers->target);
    tokenizer_free(&tokenizers->separate_source);
    memory_free(tokenizers->source_ids);
    *tokenizers = (struct tokenizers){0};
}

bool encoders_create(struct encoders *encoders, const struct tokenizer *source, const struct tokenizer *target,
                     snug_error *error) {
    struct encoder *first = encoders->of[LANGUAGE_SOURCE] = encoder_create(source, error);
    encoders->of[LANGUAGE_TARGET] = !first                  ? NULL
                                    : source != target      ? encoder_create(target, error)
                                    : target->segmenters[1] ? encoder_create_for_targets(first, error)
                                                            : first;
    return encoders->of[LANGUAGE_TARGET] != NULL;
}

void encoders_free(struct encoders *encoders) {
    if (encoders->of[LANGUAGE_SOURCE] != encoders->of[LANGUAGE_TARGET]) {
        encoder_free(encoders->of[LANGUAGE_SOURCE]);
    }
    encoder_free(encoders->of[LANGUAGE_TARGET]);
    *encoders = (struct encoders){0};
}

static bool copy_file(struct sealed_writer *folder, const char *name, const char *path, snug_error *error) {
    struct file file = {0};
    bool ok = !*path || (file_open(&file, path, FILE_READ, error) && sealed_add_copy(folder, name, &file, error));
    file_close(&file);
    return ok;
}

bool tokenizers_copy(struct sealed_writer *folder, const char *path, snug_error *error) {
    struct buffer text = {0};
    bool ok = tokenizer_text_read(path, &text, error) && sealed_add(folder, TOKENIZER_NAME, &text, error);
    buffer_free(&text);
    for (enum language language = 0; ok && language < LANGUAGES; language++) {
        ok = copy_file(folder, tokenizer_file_names[language], side_tokenizer_path(path, language).text, error);
    }
    return ok;
}
