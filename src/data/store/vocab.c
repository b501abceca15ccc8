/* Copies, converts or trains the tokenizers of a token store, adds tokens to them, and writes their files. */
#include "data/store/vocab.h"

#include "base/memory.h"
#include "base/observer.h"
#include "data/records/conversation.h"
#include "data/tokenizer/additions.h"
#include "data/tokenizer/config.h"
#include "data/tokenizer/save.h"
#include "data/tokenizer/trainer.h"
#include "data/tokenizer/word_list.h"

void vocab_spec_free(struct vocab_spec *vocab) {
    names_free(&vocab->added);
    json_decref(vocab->additions);
    vocab->additions = NULL;
}

/* Reads the spec's tokenizer.json into an empty buffer, with its overrides and its additions. */
static bool read_text(const struct vocab_spec *vocab, struct buffer *text, snug_error *error) {
    return tokenizer_text_read(vocab->tokenizer.text, text, error) && additions_insert(vocab->additions, text, error);
}

bool vocab_load(const struct vocab_spec *vocab, const char *made, struct tokenizers *tokenizers, snug_error *error) {
    const char *path = vocab->tokenizer.text[0] ? vocab->tokenizer.text : made;
    struct buffer text = {0};
    *tokenizers = (struct tokenizers){0};
    bool ok =
        json_array_size(vocab->additions) == 0
            ? tokenizers_load(tokenizers, path, error)
            : read_text(vocab, &text, error) && tokenizer_parse(&tokenizers->target, buffer_span(&text), path, error);
    buffer_free(&text);
    memory_trim();
    return ok && (!vocab->end_token || tokenizer_set_eos(&tokenizers->target, vocab->end_token - 1, error)) &&
           (!vocab->chooses_languages || tokenizers_choose_languages(tokenizers, &vocab->languages, error));
}

bool vocab_compare(const struct vocab_spec *vocab, const char *path, bool *is_same, snug_error *error) {
    struct buffer texts[2] = {{0}};
    bool ok = read_text(vocab, &texts[0], error) && tokenizer_text_read(path, &texts[1], error);
    *is_same = ok && spans_equal(buffer_span(&texts[0]), buffer_span(&texts[1]));
    buffer_free(&texts[0]);
    buffer_free(&texts[1]);
    return ok;
}

static bool copy_given(const struct vocab_spec *vocab, struct sealed_writer *folder, snug_error *error) {
    struct buffer text = {0};
    bool ok = json_array_size(vocab->additions) == 0
                  ? tokenizers_copy(folder, vocab->tokenizer.text, error)
                  : read_text(vocab, &text, error) && sealed_add(folder, TOKENIZER_NAME, &text, error);
    buffer_free(&text);
    return ok;
}

/* Adds the spec's tokens to the text of a tokenizer.json that snug has made. */
static bool add_to_made(const struct vocab_spec *vocab, struct buffer *json, snug_error *error) {
    struct tokenizer made = {0};
    json_t *additions = NULL;
    bool ok = vocab->added.count == 0 ||
              (buffer_check(json, error) && tokenizer_parse(&made, buffer_span(json), TOKENIZER_NAME, error) &&
               (additions = additions_create(&made, &vocab->added, error)) && additions_insert(additions, json, error));
    json_decref(additions);
    tokenizer_free(&made);
    return ok;
}

/* Writes a tokenizer.json that has the tokens of `vocabulary`, encodes by the rules of the language `encoded`, and
 * decodes by those of `decoded`. */
static bool write_file(const struct vocab_builder *builder, const char *name, const struct tokenizer *vocabulary,
                       const struct tokenizers *made, enum language encoded, enum language decoded, snug_error *error) {
    const struct vocab_spec *vocab = builder->vocab;
    struct buffer json = {0};
    if (vocab->word_capacity > 0) {
        learned_append_json(&json, vocabulary, tokenizer_for(made, encoded));
    }
    bool ok = (vocab->word_capacity > 0 ||
               word_list_append_json(&json, vocabulary, &vocab->rules[encoded], &vocab->rules[decoded], error)) &&
              add_to_made(vocab, &json, error) && sealed_add(builder->folder, name, &json, error);
    buffer_free(&json);
    return ok;
}

static bool write_files(const struct vocab_builder *builder, struct tokenizers *made, snug_error *error) {
    struct tokenizer joined = {0};
    bool are_two = tokenizers_are_two(made);
    bool ok = (!are_two || (tokenizers_join(made, &joined, error) && tokenizer_index_tokens(&joined, error))) &&
              write_file(builder, TOKENIZER_NAME, are_two ? &joined : &made->target, made, LANGUAGE_SOURCE,
                         LANGUAGE_TARGET, error);
    tokenizer_free(&joined);
    for (enum language language = 0; ok && are_two && language < LANGUAGES; language++) {
        ok = write_file(builder, tokenizer_file_names[language], tokenizer_for(made, language), made, language,
                        language, error);
    }
    return ok;
}

static bool convert_word_lists(const struct vocab_builder *builder, snug_error *error) {
    const struct vocab_spec *vocab = builder->vocab;
    struct tokenizers made = {0};
    bool ok =
        word_list_load(&made.target, vocab->word_lists[LANGUAGE_TARGET], error) &&
        (!vocab->is_separate || word_list_load(&made.separate_source, vocab->word_lists[LANGUAGE_SOURCE], error)) &&
        write_files(builder, &made, error);
    tokenizers_free(&made);
    return ok;
}

bool vocab_builder_begin(struct vocab_builder *builder, const struct vocab_spec *vocab, struct sealed_writer *folder,
                         int64_t seed, snug_error *error) {
    *builder = (struct vocab_builder){vocab, folder};
    if (vocab->word_capacity == 0) {
        return vocab->tokenizer.text[0] ? copy_given(vocab, folder, error) : convert_word_lists(builder, error);
    }
    bool ok = true;
    for (enum language language = vocab->is_separate ? LANGUAGE_SOURCE : LANGUAGE_TARGET; ok && language < LANGUAGES;
         language++) {
        ok = sample_open(&builder->samples[language],
                         path_format("%s/sample-%d", folder->unfinished.text, (int)language).text, seed,
                         vocab->sizes[language], error);
    }
    return ok;
}

bool vocab_builder_offer(struct vocab_builder *builder, const struct document_piece *piece, int64_t block,
                         snug_error *error) {
    const struct vocab_spec *vocab = builder->vocab;
    struct sample *target = &builder->samples[LANGUAGE_TARGET];
    if (vocab->word_capacity > 0 && piece->is_conversation) {
        struct buffer *texts = &builder->chat_texts;
        buffer_clear(texts);
        conversation_append_texts(piece->fields[0], texts);
        return buffer_check(texts, error) && sample_offer(target, buffer_span(texts), true, block, error);
    }
    return vocab->word_capacity == 0 ||
           (sample_offer(vocab->is_separate ? &builder->samples[LANGUAGE_SOURCE] : target, piece->fields[0],
                         piece->ends_document, block, error) &&
            (!piece->fields[1].text || sample_offer(target, piece->fields[1], true, block, error)));
}

static bool learn(struct vocab_builder *builder, enum language language, struct tokenizer *learned,
                  const snug_observer *observer, snug_error *error) {
    const struct vocab_spec *vocab = builder->vocab;
    struct word_counts words;
    struct holdout holdout = {0};
    if (builder->samples[language].seen_bytes > 8 * MIB) {
        report(observer, SNUG_EVENT_PROGRESS, "Learning a vocabulary of %s", format_count(vocab->sizes[language]).text);
    }
    bool ok = word_counts_create(&words, vocab->word_capacity, error) &&
              (!vocab->splits_as_qwen || word_counts_split_as_qwen(&words, error)) &&
              holdout_open(&holdout, builder->folder->unfinished.text, SPLIT_NAME, error) &&
              sample_count_words(&builder->samples[language], &holdout, &words, observer, error) &&
              tokenizer_train(learned, &words, vocab->sizes[language] - vocab->added.count, vocab->is_for_pairs, error);
    word_counts_free(&words);
    holdout_close(&holdout);
    return ok && (!vocab->is_separate || tokenizer_index_tokens(learned, error));
}

bool vocab_builder_finish(struct vocab_builder *builder, const snug_observer *observer, snug_error *error) {
    struct tokenizers made = {0};
    bool ok =
        builder->vocab->word_capacity == 0 ||
        (learn(builder, LANGUAGE_TARGET, &made.target, observer, error) &&
         (!builder->vocab->is_separate || learn(builder, LANGUAGE_SOURCE, &made.separate_source, observer, error)) &&
         write_files(builder, &made, error));
    tokenizers_free(&made);
    return ok;
}

void vocab_builder_close(struct vocab_builder *builder) {
    for (enum language language = 0; language < LANGUAGES; language++) {
        sample_close(&builder->samples[language]);
    }
    buffer_free(&builder->chat_texts);
}
