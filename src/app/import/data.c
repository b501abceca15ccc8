/* The import's rules for data files, vocabularies and tokenization. */
#include "app/import/conversion.h"

#include "base/observer.h"
#include "base/yaml.h"
#include "data/tokenizer/word_rules.h"

/* The tokenization of the source or the target, as the configuration gives it. */
struct tokenization {
    struct path text;        /* the value for --source-tokenization or --target-tokenization; may be empty */
    const char *unread_path; /* the YAML file that the setting names, if it was not found */
    bool needs_subwords;     /* the setting asks for subwords that snug cannot make */
};

static bool is_subword_key(const char *key) {
    return strcmp(key, "type") == 0 || strcmp(key, "mode") == 0 || strstr(key, "bpe_model") || strstr(key, "sp_model");
}

/* Reads a tokenizer's configuration, and resolves each of its keys that snug does not apply. */
static void apply_tokenization(struct conversion *conversion, const char *key, json_t *configuration,
                               struct tokenization *tokenization) {
    struct word_rules rules;
    json_t *support = json_object();
    if (word_rules_from_yaml(&rules, configuration, support, &conversion->failure)) {
        const char *model = rules.sentencepiece.text;
        tokenization->text = path_format("%s", *model ? model : word_rules_text(&rules).text);
    }
    const char *name = NULL;
    json_t *disposition = NULL;
    json_object_foreach (support, name, disposition) {
        tokenization->needs_subwords |= json_is_false(disposition) && is_subword_key(name);
        if (!json_is_true(disposition)) {
            resolve_key(conversion, path_format("%s.%s", key, name).text,
                        json_is_false(disposition) ? KEY_NOT_SUPPORTED : KEY_NOT_NEEDED,
                        json_is_false(disposition) ? "words are cut without it" : "it changes nothing");
        }
    }
    json_decref(support);
}

/* Reads a tokenization setting, which is a mapping or the name of a YAML file. */
static struct tokenization read_tokenization(struct conversion *conversion, const char *key) {
    json_t *setting = json_object_get(conversion->remaining, key);
    const char *name = json_string_value(setting);
    bool has_file = name && path_is_regular(find_file(conversion, name).text);
    json_t *mapping =
        has_file ? yaml_read_mapping(find_file(conversion, name).text, &conversion->failure) : json_incref(setting);
    struct tokenization tokenization = {.unread_path = name && *name && !has_file ? name : NULL};
    if (json_is_object(mapping)) {
        apply_tokenization(conversion, key, mapping, &tokenization);
    }
    json_decref(mapping);
    return tokenization;
}

/* The key that holds the tokenization of `side`, which is "source" or "target". */
static struct label tokenization_key(struct conversion *conversion, const char *side) {
    struct label standard = format_label("data.%s_tokenization", side);
    struct label ignored = format_label("data.%s_tokenizer_config", side);
    if (has_setting(conversion, standard.text) || !has_setting(conversion, ignored.text)) {
        return standard;
    }
    report(conversion->observer, SNUG_EVENT_NOTE, "%s is read as %s, although stock OpenNMT-tf 1.15 ignores it.",
           ignored.text, standard.text);
    return ignored;
}

/* Converts one side's tokenization and vocabulary. If `learns`, snug learns subwords and uses neither. */
static void convert_side(struct conversion *conversion, const char *side, const char *key,
                         const struct tokenization *tokenization, bool learns) {
    struct label option = format_label("%s-tokenization", side);
    const char *reason =
        "snug reads a SentencePiece model only with mode none, and no BPE model, so it learns subwords";
    take_setting(conversion, key, NULL);
    if (learns || !(tokenization->text.text[0] || tokenization->unread_path)) {
        resolve_taken(conversion, learns ? KEY_NOT_SUPPORTED : KEY_NOT_NEEDED,
                      learns ? reason : "text is split on spaces");
    } else if (tokenization->unread_path) {
        /* The option tells a path from a mode's name by a slash or a dot, so the path must have one. */
        struct path path =
            path_format("%s%s", strpbrk(tokenization->unread_path, "/.") ? "" : "./", tokenization->unread_path);
        report(conversion->observer, SNUG_EVENT_WARNING, "%s, of %s, was not found. It is read when training starts.",
               tokenization->unread_path, key);
        set_option(conversion, option.text, path.text);
    } else if (strchr(tokenization->text.text, '.')) {
        json_t *model = json_lossy_string(tokenization->text.text);
        set_paths(conversion, option.text, model);
        json_decref(model);
    } else {
        set_option(conversion, option.text, tokenization->text.text);
    }
    const json_t *vocabulary = take_setting(conversion, format_label("data.%s_words_vocabulary", side).text,
                                            format_label("data.%s_vocabulary", side).text);
    if (learns) {
        resolve_taken(conversion, KEY_NOT_SUPPORTED, reason);
    } else {
        set_paths(conversion, format_label("%s-vocabulary", side).text, vocabulary);
    }
}

static void convert_files(struct conversion *conversion, const char *key, const char *option, bool takes_several) {
    const json_t *paths = take_setting(conversion, key, NULL);
    if (json_array_size(paths) > 1 && !takes_several) {
        resolve_taken(conversion, KEY_NOT_SUPPORTED, "a model has one source");
    } else {
        set_paths(conversion, option, json_array_size(paths) == 1 ? json_array_get(paths, 0) : paths);
    }
}

void convert_data(struct conversion *conversion) {
    bool has_corpora = json_array_size(json_object_get(conversion->remaining, "data.train_labels_file")) > 1;
    convert_files(conversion, "model_dir", "out", false);
    convert_files(conversion, "data.train_features_file", "source", has_corpora);
    convert_files(conversion, "data.train_labels_file", "target", true);
    convert_files(conversion, "data.eval_features_file", "valid-source", false);
    convert_files(conversion, "data.eval_labels_file", "valid-target", true);

    struct label source_key = tokenization_key(conversion, "source");
    struct label target_key = tokenization_key(conversion, "target");
    struct tokenization source = read_tokenization(conversion, source_key.text);
    struct tokenization target = read_tokenization(conversion, target_key.text);
    bool learns = source.needs_subwords || target.needs_subwords;
    convert_side(conversion, "source", source_key.text, &source, learns);
    convert_side(conversion, "target", target_key.text, &target, learns);
}
