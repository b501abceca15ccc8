/* Finds the languages that a model was made or trained for. */
#include "app/spec/languages.h"

#include "app/spec/reading.h"
#include "base/language_code.h"
#include "base/memory.h"
#include "data/tokenizer/config.h"
#include "models/family.h"

/* A multilingual model for one direction has the target's token as its first or its start token. OPUS-MT names its
 * languages by keys of its own, but the name of a group of targets is no language's code. */
static bool find_unnamed(struct label *codes, const json_t *json, const struct model_config *config, const char *path,
                         snug_error *error) {
    struct tokenizer tokenizer;
    bool ok = tokenizer_load(&tokenizer, path, error);
    const int32_t ids[] = {config->rules.first_token - 1, config->start_token};
    for (int i = 0; ok && i < COUNT_OF(ids) && !*codes[LANGUAGE_TARGET].text; i++) {
        if (is_language_token(&tokenizer, ids[i])) {
            codes[LANGUAGE_TARGET] = language_token_code(token_span(&tokenizer, ids[i]));
        }
    }
    if (ok && tokenizer.segmenters[1] && !*codes[LANGUAGE_SOURCE].text) {
        codes[LANGUAGE_SOURCE] = format_label("%s", json_text_or(json, "source_lang", ""));
    }
    if (ok && tokenizer.segmenters[1] && tokenizer_language_style(&tokenizer) == STYLE_NONE) {
        codes[LANGUAGE_TARGET] = format_label("%s", json_text_or(json, "target_lang", ""));
    }
    tokenizer_free(&tokenizer);
    memory_trim();
    return ok || error->status == SNUG_INVALID; /* a broken tokenizer is reported when it is needed */
}

static void default_languages(snug_options *options, struct model_languages *own, const struct label *codes) {
    struct option *const given[LANGUAGES] = {&options->source_language, &options->target_language};
    for (enum language side = 0; side < LANGUAGES; side++) {
        if (!given[side]->known && *codes[side].text) {
            own->codes[side] = codes[side];
            own->texts[side] = own->codes[side].text;
            *given[side] = (struct option){.known = true, .texts = {.items = &own->texts[side], .count = 1}};
        }
    }
}

bool resolve_languages_of_data(snug_options *options, struct model_languages *own, const snug_options *data,
                               snug_error *error) {
    struct chat_finding finding = {0};
    struct read_settings reading = reading_of(data, 0, NULL);
    reading.finding = &finding;
    if (options->resumes || (options->source_language.known && options->target_language.known) ||
        !options_name_tmx(data) || data->text_field.known) {
        return true;
    }
    bool ok = try_first_record(data, reading, &(enum first_record){0}, error);
    default_languages(options, own, finding.languages);
    return ok;
}

/* A model without language tokens translates into one language, whatever it is told. */
static bool check_target(const char *wanted, const json_t *json, const char *path, snug_error *error) {
    const char *own = json_text_or(json, TARGET_LANGUAGE_KEY, json_text_or(json, "target_lang", ""));
    if (!wanted || !*own || language_codes_match(wanted, own)) {
        return true;
    }
    struct tokenizer tokenizer;
    bool ok =
        tokenizer_load(&tokenizer, path, error) &&
        (tokenizer_language_style(&tokenizer) != STYLE_NONE ||
         FAIL(error, SNUG_INVALID, "this model translates only into %.40s, so leave out --target-language.", own));
    tokenizer_free(&tokenizer);
    return ok;
}

/* A decoder-only model may go on to other data than pairs, so its languages count only for a translation memory. */
bool resolve_languages(snug_options *options, struct model_languages *own, const struct model_config *config,
                       const char *tokenizer, snug_error *error) {
    static const char *const keys[LANGUAGES] = {SOURCE_LANGUAGE_KEY, TARGET_LANGUAGE_KEY};
    struct label codes[LANGUAGES];
    json_t *json = NULL;
    if (!options->model.known || options->resumes || !path_exists(tokenizer) ||
        !(config->family->has_encoder || options_name_tmx(options))) {
        return true;
    }
    bool ok = tokenizer_config_read(tokenizer, &json, error) || error->status == SNUG_INVALID;
    for (enum language side = 0; side < LANGUAGES; side++) {
        codes[side] = format_label("%s", json_text_or(json, keys[side], ""));
    }
    /* A bilingual model needs its languages only to read a translation memory. */
    bool needs_them =
        config->family->translates && !config->family->takes_two_vocabularies &&
        (!config->family->has_two_segmenters || !(options->command & (COMMAND_TRANSLATE | COMMAND_GENERATE)));
    ok = ok && (options->command != COMMAND_TRANSLATE ||
                check_target(option_text(&options->target_language), json, tokenizer, error));
    ok = ok && (!needs_them || *codes[LANGUAGE_TARGET].text || find_unnamed(codes, json, config, tokenizer, error));
    default_languages(options, own, codes);
    json_decref(json);
    return ok;
}
