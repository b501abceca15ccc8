/* Lays out the vocabularies of OPUS-MT, M2M-100, NLLB, mBART and T5 as their tokenizer classes do. */
#include "data/tokenizer/sentencepiece/folders.h"

#include "base/numbers.h"
#include "data/tokenizer/config.h"
#include "data/tokenizer/languages.h"
#include "data/tokenizer/post_processor.h"
#include "data/tokenizer/sentencepiece/convert.h"
#include "data/tokenizer/sentencepiece/segmenter.h"

/* The languages in the order of their ids. mBART-50 has those of mBART and then its own. */
static const char m2m_languages[] =
    "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga gd gl gu ha he hi hr ht "
    "hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk ml mn mr ms my ne nl no ns oc or pa pl ps "
    "pt ro ru sd si sk sl so sq sr ss su sv sw ta th tl tn tr uk ur uz vi wo xh yi yo zh zu ";
static const char wmt21_languages[] = "en ha is ja cs ru zh de ";
static const char mbart_languages[] =
    "ar_AR cs_CZ de_DE en_XX es_XX et_EE fi_FI fr_XX gu_IN hi_IN it_IT ja_XX kk_KZ ko_KR lt_LT lv_LV my_MM ne_NP "
    "nl_XX ro_RO ru_RU si_LK tr_TR vi_VN zh_CN ";
static const char mbart50_languages[] =
    "af_ZA az_AZ bn_IN fa_IR he_IL hr_HR id_ID ka_GE km_KH mk_MK ml_IN mn_MN mr_IN pl_PL ps_AF pt_XX sv_SE sw_KE "
    "ta_IN te_IN th_TH tl_XX uk_UA ur_PK xh_ZA gl_ES sl_SI ";

enum { FAIRSEQ_SPECIAL_PIECES = 3, T5_SENTINELS = 100, MAX_SENTINELS = 100000 };

struct layout {
    const char *path;
    const json_t *config;
    struct sentencepiece_file source;
    struct sentencepiece_file target;
    struct tokenizer vocabulary;
    struct token_list special;
    bool adds_end; /* </s> follows a text */
};

static bool add_special(struct layout *layout, const char *text, snug_error *error) {
    return token_list_add(&layout->special, (int32_t)layout->vocabulary.token_count, error) &&
           tokenizer_add_token(&layout->vocabulary, span_of(text), error);
}

/* Each code of the list is followed by a space. `mark` goes on both sides of it. */
static bool add_languages(struct layout *layout, const char *list, const char *mark, snug_error *error) {
    bool ok = true;
    for (const char *at = list; ok && *at; at = strchr(at, ' ') + 1) {
        ok = add_special(layout, format_label("%s%.*s%s", mark, (int)strcspn(at, " "), at, mark).text, error);
    }
    return ok;
}

static bool add_pieces(struct layout *layout, int64_t first, snug_error *error) {
    const struct sentencepiece_model *model = &layout->source.model;
    bool ok = true;
    for (const struct piece *piece = model->pieces + min64(first, model->count);
         ok && piece < model->pieces + model->count; piece++) {
        ok = (piece->type != PIECE_CONTROL ||
              token_list_add(&layout->special, (int32_t)layout->vocabulary.token_count, error)) &&
             tokenizer_add_token(&layout->vocabulary, piece->text, error);
    }
    return ok;
}

static bool is_special_text(struct span text) {
    static const char *const names[] = {"<s>", "</s>", "<unk>", "<pad>"};
    bool is_special = span_starts_with(text, span_of(">>")) && span_ends_with(text, span_of("<<")) && text.length > 4;
    for (int i = 0; i < COUNT_OF(names); i++) {
        is_special |= spans_equal(text, span_of(names[i]));
    }
    return is_special;
}

static bool read_vocab_json(struct layout *layout, snug_error *error) {
    struct path path = path_beside(layout->path, vocabulary_file_names[VOCAB_JSON]);
    json_t *json = json_read_object(path.text, 0, error);
    const char *text = NULL;
    json_t *value = NULL;
    bool ok = json != NULL;
    json_object_foreach (json, text, value) {
        int64_t id = 0;
        ok = ok &&
             (json_integer_within(value, 0, MAX_ID / 2, &id) ||
              FAIL(error, SNUG_INVALID, "%s: the token \"%.60s\" has no id from 0 to %d.", path.text, text,
                   MAX_ID / 2)) &&
             tokenizer_set_token(&layout->vocabulary, (int32_t)id, span_of(text), error) &&
             (!is_special_text(span_of(text)) || token_list_add(&layout->special, (int32_t)id, error));
    }
    json_decref(json);
    return ok;
}

static bool lay_out_marian(struct layout *layout, snug_error *error) {
    return (!component_flag(layout->config, "separate_vocabs") ||
            FAIL(error, SNUG_INVALID, "%s: separate_vocabs is supported only when it is false.",
                 path_beside(layout->path, TOKENIZER_CONFIG_NAME).text)) &&
           sentencepiece_file_load(&layout->target, path_beside(layout->path, vocabulary_file_names[TARGET_SPM]).text,
                                   error) &&
           read_vocab_json(layout, error);
}

static bool lay_out_m2m(struct layout *layout, snug_error *error) {
    bool is_wmt21 = json_text_is(layout->config, "language_codes", "wmt21");
    return read_vocab_json(layout, error) &&
           add_languages(layout, is_wmt21 ? wmt21_languages : m2m_languages, "__", error);
}

/* NLLB's languages are those that its configuration lists. */
static bool add_listed_languages(struct layout *layout, snug_error *error) {
    const json_t *list = json_object_get(layout->config, "additional_special_tokens");
    list = json_is_array(list) ? list : json_object_get(layout->config, "extra_special_tokens");
    bool ok = json_is_string(json_array_get(list, 0)) ||
              FAIL(error, SNUG_INVALID,
                   "%s does not say which ids the languages have. Copy the model's " TOKENIZER_NAME " beside it.",
                   layout->path);
    for (size_t i = 0; ok && json_is_string(json_array_get(list, i)); i++) {
        ok = add_special(layout, json_string_value(json_array_get(list, i)), error);
    }
    return ok;
}

/* fairseq puts four tokens of its own in the place of the model's first three. */
static bool lay_out_fairseq(struct layout *layout, bool is_mbart, snug_error *error) {
    return add_languages(layout, "<s> <pad> </s> <unk> ", "", error) &&
           add_pieces(layout, FAIRSEQ_SPECIAL_PIECES, error) &&
           (is_mbart ? add_languages(layout, mbart_languages, "", error) : add_listed_languages(layout, error)) &&
           (!tokenizer_config_has_class(layout->config, "MBart50") ||
            add_languages(layout, mbart50_languages, "", error)) &&
           add_special(layout, "<mask>", error);
}

static bool lay_out_t5(struct layout *layout, snug_error *error) {
    int64_t sentinels = T5_SENTINELS;
    bool ok = (json_is_missing(layout->config, "extra_ids") ||
               json_integer_within(json_object_get(layout->config, "extra_ids"), 0, MAX_SENTINELS, &sentinels) ||
               FAIL(error, SNUG_INVALID, "extra_ids must be a whole number from 0 to %d.", MAX_SENTINELS)) &&
              add_pieces(layout, 0, error) && token_list_add(&layout->special, layout->source.model.unknown, error);
    while (ok && sentinels > 0) {
        ok = add_special(layout, format_label("<extra_id_%d>", (int)--sentinels).text, error);
    }
    return ok;
}

/* A model that was trained without an end token gets one, after its pieces. */
static bool lay_out_alone(struct layout *layout, snug_error *error) {
    bool ok = add_pieces(layout, 0, error);
    bool has_end = false;
    for (int64_t i = 0; ok && i < layout->special.count; i++) {
        has_end |= is_end_token_text(token_span(&layout->vocabulary, layout->special.ids[i]));
    }
    layout->adds_end = false;
    return ok && (has_end || add_special(layout, EOS_TOKEN_TEXT, error));
}

static bool lay_out(struct layout *layout, const char *type, snug_error *error) {
    const json_t *config = layout->config;
    const char *name = path_name(layout->path);
    bool has_vocab = path_exists(path_beside(layout->path, vocabulary_file_names[VOCAB_JSON]).text);
    bool is_fairseq = strcmp(name, vocabulary_file_names[FAIRSEQ_MODEL]) == 0;
    bool is_mbart = strcmp(type, "mbart") == 0 || tokenizer_config_has_class(config, "MBart");
    bool is_t5 = strcmp(type, "t5") == 0 || strcmp(type, "mt5") == 0 || tokenizer_config_has_class(config, "T5");
    layout->adds_end = true;
    if (strcmp(name, vocabulary_file_names[SOURCE_SPM]) == 0 && (has_vocab || strcmp(type, "marian") == 0)) {
        return lay_out_marian(layout, error);
    }
    if (is_fairseq && (is_mbart || tokenizer_config_has_class(config, "Nllb"))) {
        return lay_out_fairseq(layout, is_mbart, error);
    }
    if (is_fairseq && (strcmp(type, "m2m_100") == 0 || tokenizer_config_has_class(config, "M2M100"))) {
        return lay_out_m2m(layout, error);
    }
    return is_t5 && strcmp(name, vocabulary_file_names[SPIECE_MODEL]) == 0 ? lay_out_t5(layout, error)
                                                                           : lay_out_alone(layout, error);
}

/* The language of a multilingual model's template is left to overrides.c. */
static bool append_json(struct layout *layout, struct buffer *json, snug_error *error) {
    const struct sentencepiece_model *model = &layout->source.model;
    struct tokenizer *vocabulary = &layout->vocabulary;
    int32_t end = tokenizer_find(vocabulary, span_of("</s>"));
    vocabulary->unknown_token = tokenizer_find(vocabulary, model->pieces[model->unknown].text);
    if (vocabulary->unknown_token < 0 || (layout->adds_end && end < 0)) {
        return FAIL(error, SNUG_INVALID, "the vocabulary of %s lacks its unknown token or </s>.", layout->path);
    }
    sentencepiece_append_json(json, &(struct sentencepiece_conversion){
                                        .source = model,
                                        .target = layout->target.model.count > 0 ? &layout->target.model : NULL,
                                        .vocabulary = vocabulary,
                                        .special = token_list_span(&layout->special),
                                        .after = {&end, layout->adds_end}});
    return buffer_check(json, error);
}

bool sentencepiece_convert(const char *path, const json_t *config, const json_t *model_config, struct buffer *json,
                           snug_error *error) {
    struct layout layout = {path, config};
    bool ok = sentencepiece_file_load(&layout.source, path, error) &&
              lay_out(&layout, json_text_or(model_config, "model_type", ""), error) &&
              tokenizer_index_tokens(&layout.vocabulary, error) && append_json(&layout, json, error);
    sentencepiece_file_free(&layout.source);
    sentencepiece_file_free(&layout.target);
    tokenizer_free(&layout.vocabulary);
    token_list_free(&layout.special);
    return ok;
}

/* M2M-100's class numbers the languages on from the end of vocab.json. */
static void append_vocab_json(struct buffer *json, const struct tokenizer *tokenizer) {
    buffer_print(json, "{");
    for (int32_t id = 0; id < tokenizer->token_count && language_style_of(token_span(tokenizer, id)) != STYLE_M2M;
         id++) {
        buffer_print(json, "%s\n  ", id > 0 ? "," : "");
        buffer_append_quoted(json, token_span(tokenizer, id).text, token_span(tokenizer, id).length);
        buffer_print(json, ": %d", id);
    }
    buffer_print(json, "\n}\n");
}

bool sentencepiece_companion(const struct tokenizer *tokenizer, int index, struct buffer *content, snug_error *error) {
    bool is_marian = tokenizer->segmenters[1] != NULL;
    bool is_m2m = tokenizer->segmenters[0] && tokenizer_language_style(tokenizer) == STYLE_M2M;
    if (index == VOCAB_JSON && (is_marian || is_m2m)) {
        append_vocab_json(content, tokenizer);
    } else if (index == FAIRSEQ_MODEL ? is_m2m : is_marian && (index == SOURCE_SPM || index == TARGET_SPM)) {
        struct span file = segmenter_file(tokenizer->segmenters[index == TARGET_SPM]);
        buffer_append(content, file.text, file.length);
    }
    return buffer_check(content, error);
}
