/* Decides a model's vocabularies: given by a tokenizer or by OpenNMT's files, or to be trained on the data. */
#include "app/spec/vocabulary.h"

#include "base/memory.h"
#include "base/observer.h"
#include "data/tokenizer/trainer.h"
#include "data/tokenizer/word_list.h"
#include "infer/inference.h"

/* In the order of the values of --vocabularies. */
enum { VOCABULARIES_AUTO, VOCABULARIES_JOINT, VOCABULARIES_SEPARATE };

static bool names_word_lists(const snug_options *options) {
    return options->source_vocabulary.known || options->target_vocabulary.known || options->source_tokenization.known ||
           options->target_tokenization.known;
}

static bool count_tokenizers(struct vocab_spec *vocab, snug_error *error) {
    struct tokenizers tokenizers;
    bool ok = tokenizers_load(&tokenizers, vocab->tokenizer.text, error);
    vocab->is_separate = tokenizers_are_two(&tokenizers);
    for (enum language language = 0; language < LANGUAGES; language++) {
        vocab->sizes[language] = tokenizer_for(&tokenizers, language)->token_count;
    }
    tokenizers_free(&tokenizers);
    return ok;
}

static bool count_word_lists(struct vocab_spec *vocab, const snug_options *options, snug_error *error) {
    const struct option *lists[] = {&options->source_vocabulary, &options->target_vocabulary};
    const struct option *rules[] = {&options->source_tokenization, &options->target_tokenization};
    if (vocab->tokenizer.text[0]) {
        return FAIL(error, SNUG_INVALID,
                    "vocabulary files and their tokenization stand in place of a tokenizer, and this run has %s.",
                    vocab->tokenizer.text);
    }
    if (!lists[0]->known || !lists[1]->known) {
        return FAIL(
            error, SNUG_INVALID,
            "give both --source-vocabulary and --target-vocabulary, which may be one file. Or give neither, and no "
            "tokenization, so that snug learns subwords.");
    }
    vocab->word_lists[LANGUAGE_SOURCE] = option_text(lists[LANGUAGE_SOURCE]);
    vocab->word_lists[LANGUAGE_TARGET] = option_text(lists[LANGUAGE_TARGET]);
    bool ok = true;
    for (enum language language = 0; ok && language < LANGUAGES; language++) {
        struct tokenizer list = {0};
        ok = word_list_load(&list, vocab->word_lists[language], error) &&
             (!rules[language]->known || word_rules_read(&vocab->rules[language], option_text(rules[language]), error));
        vocab->sizes[language] = list.token_count;
        tokenizer_free(&list);
    }
    vocab->is_separate =
        options->vocabularies.integer == VOCABULARIES_SEPARATE ||
        strcmp(path_absolute(vocab->word_lists[0]).text, path_absolute(vocab->word_lists[1]).text) != 0 ||
        strcmp(word_rules_text(&vocab->rules[0]).text, word_rules_text(&vocab->rules[1]).text) != 0 ||
        strcmp(vocab->rules[0].sentencepiece.text, vocab->rules[1].sentencepiece.text) != 0;
    return ok;
}

static bool plan_vocabulary_training(struct settings *settings, snug_error *error) {
    struct vocab_spec *vocab = &settings->vocab;
    int64_t size = option_default_integer(&settings->options.vocab_size, settings->config.vocabulary);
    int smallest = MIN_VOCABULARY + vocab->is_for_pairs;
    vocab->is_separate = settings->options.vocabularies.integer == VOCABULARIES_SEPARATE;
    vocab->sizes[LANGUAGE_SOURCE] = size;
    vocab->sizes[LANGUAGE_TARGET] = size;
    vocab->splits_as_qwen = settings->config.family->splits_as_qwen;
    /* A plan with --arch and --lora stands for a published model, whose tokenizer is only loaded. */
    vocab->word_capacity = settings->options.lora.known ? 0 : trainer_word_capacity(size, settings->config.width);
    return size >= smallest ||
           FAIL(error, SNUG_INVALID, "--vocab-size must be at least %d: every byte, and the special tokens.", smallest);
}

static bool check_choices_hold(const struct settings *settings, snug_error *error) {
    const struct vocab_spec *vocab = &settings->vocab;
    const snug_options *options = &settings->options;
    int64_t wanted = options->vocabularies.integer;
    if (vocab->is_separate && !settings->config.family->takes_two_vocabularies) {
        return FAIL(error, SNUG_INVALID,
                    "%s has one vocabulary. Two are for a model that translates, from --arch transformer-tiny to -big.",
                    settings->run_plan.model_name);
    }
    if (wanted != VOCABULARIES_AUTO && (wanted == VOCABULARIES_SEPARATE) != vocab->is_separate) {
        return FAIL(error, SNUG_INVALID,
                    "--vocabularies cannot be obeyed: the tokenizer or the vocabulary files make %s.",
                    vocab->is_separate ? "two" : "one");
    }
    bool is_fixed = vocab->is_separate || vocab->word_lists[0];
    return !is_fixed || options->vocab_size.integer == vocab->sizes[LANGUAGE_TARGET] ||
           FAIL(error, SNUG_INVALID, "these vocabularies have their own sizes, so leave out --vocab-size.");
}

bool count_given_vocabularies(struct settings *settings, snug_error *error) {
    const snug_options *options = &settings->options;
    struct vocab_spec *vocab = &settings->vocab;
    if (settings->store.text[0] && !vocab->tokenizer.text[0]) {
        vocab->tokenizer = tokenizer_path(settings->store.text);
    }
    if (names_word_lists(options) && !vocab->is_for_pairs) {
        return FAIL(error, SNUG_INVALID,
                    "vocabulary files are for a model that translates, such as --arch transformer-base.");
    }
    bool ok = names_word_lists(options) ? count_word_lists(vocab, options, error)
                                        : !vocab->tokenizer.text[0] || count_tokenizers(vocab, error);
    memory_trim();
    return ok;
}

bool resolve_new_vocabularies(struct settings *settings, snug_error *error) {
    snug_options *options = &settings->options;
    struct model_config *config = &settings->config;
    struct vocab_spec *vocab = &settings->vocab;
    bool ok = vocabulary_is_given(vocab) || plan_vocabulary_training(settings, error);
    /* A model that translates gets no spare embedding rows, since CTranslate2 needs a token for each row. */
    int64_t tokens = vocab->sizes[LANGUAGE_TARGET];
    config->vocabulary = (int)option_default_integer(&options->vocab_size,
                                                     vocab->is_for_pairs ? tokens : max64(config->vocabulary, tokens));
    config->source_vocabulary = vocab->is_separate ? (int)vocab->sizes[LANGUAGE_SOURCE] : 0;
    config->tied =
        options->tie_embeddings.integer == ANSWER_AUTO ? config->tied : options->tie_embeddings.integer == ANSWER_YES;
    return ok && check_choices_hold(settings, error) &&
           check_vocabulary_fits(tokens, config, vocab->tokenizer.text, error);
}

bool resolve_trained_vocabularies(struct settings *settings, snug_error *error) {
    const snug_options *options = &settings->options;
    const struct model_config *config = &settings->config;
    struct vocab_spec *vocab = &settings->vocab;
    if (!vocab->tokenizer.text[0]) {
        vocab->tokenizer = trained_model_tokenizer(&settings->model);
    }
    vocab->is_separate = config->source_vocabulary > 0;
    vocab->sizes[LANGUAGE_SOURCE] = config->source_vocabulary;
    vocab->sizes[LANGUAGE_TARGET] = config->vocabulary;
    return (!names_word_lists(options) && options->vocabularies.integer == VOCABULARIES_AUTO &&
            options->tie_embeddings.integer == ANSWER_AUTO) ||
           FAIL(error, SNUG_INVALID,
                "vocabulary files, --vocabularies and --tie-embeddings go with an --arch. A --model keeps its own.");
}

enum { SAMPLED_TOKENS = 64, SAMPLE_STEP = 5 };

/* Hashes the texts of some ids that lie past the special tokens and the bytes, but that even a small vocabulary has. An
 * id that the tokenizer lacks gets 0. */
static bool sample_tokens(const char *path, uint64_t *hashes, snug_error *error) {
    struct tokenizer tokenizer;
    bool ok = tokenizer_load(&tokenizer, path, error);
    for (int32_t i = 0, id = 270; i < SAMPLED_TOKENS; i++, id += SAMPLE_STEP) {
        struct span text = ok && id < tokenizer.token_count ? token_span(&tokenizer, id) : span_of("");
        hashes[i] = text.length > 0 ? hash_bytes(text.text, text.length) : 0;
    }
    tokenizer_free(&tokenizer);
    memory_trim();
    return ok;
}

bool warn_of_foreign_tokenizer(const struct settings *settings, snug_error *error) {
    struct path own = trained_model_tokenizer(&settings->model);
    uint64_t hashes[2][SAMPLED_TOKENS];
    snug_error unreadable; /* a model's own tokenizer may be broken, which is a reason to give another */
    if (!settings->options.tokenizer.known || !settings->options.model.known ||
        !sample_tokens(own.text, hashes[0], &unreadable)) {
        return true;
    }
    bool ok = sample_tokens(settings->vocab.tokenizer.text, hashes[1], error);
    bool differs = false;
    for (int i = 0; i < SAMPLED_TOKENS; i++) {
        differs |= hashes[0][i] && hashes[1][i] && hashes[0][i] != hashes[1][i];
    }
    if (ok && differs) {
        report(settings->observer, SNUG_EVENT_WARNING,
               "--tokenizer %s has another vocabulary than %s was trained with, so the model has to learn each token "
               "anew.",
               option_text(&settings->options.tokenizer), settings->run_plan.model_name);
    }
    return ok;
}
