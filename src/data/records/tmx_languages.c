/* Searches the text at the start of a TMX file for its encoding and its languages, before the file is parsed. */
#include "data/records/tmx_languages.h"

#include "base/name_index.h"

enum { HEAD_BYTES = 4096, MAX_CODE_BYTES = 35 };

bool looks_like_tmx(struct span head) {
    head = span_after_byte_order_mark(span_between(head, 0, min64(head.length, HEAD_BYTES)));
    return (span_has_prefix(head, "<?xml") || span_has_prefix(head, "<!DOCTYPE tmx") ||
            span_has_prefix(head, "<tmx")) &&
           span_has_text(head, "<tmx") && span_has_text(head, "<header");
}

/* The value of the first attribute whose name ends in `name`, in the tag that `tag` starts with. */
static struct label attribute_of(struct span tag, const char *name) {
    tag.length = span_find(tag, 0, span_of(">"));
    int64_t at = span_find(tag, 0, span_of(name));
    while (at < tag.length && tag.text[at] != '"' && tag.text[at] != '\'') {
        at++;
    }
    int64_t end = at < tag.length ? span_find(tag, at + 1, span_between(tag, at, at + 1)) : at;
    return span_excerpt(span_between(tag, min64(at + 1, end), end), MAX_CODE_BYTES);
}

/* A file that declares UTF-16 in bytes that can be read this way has been converted, and is UTF-8. */
struct label xml_declared_encoding(struct span head) {
    if (span_starts_with(head, (struct span){"<\0", 2}) || span_starts_with(head, (struct span){"\0<", 2})) {
        return format_label("UTF-16%s", *head.text ? "LE" : "BE");
    }
    struct label name = span_has_prefix(head, "<?xml") ? attribute_of(head, "encoding") : (struct label){{0}};
    return span_has_prefix_in_any_case(span_of(name.text), "utf") ? (struct label){{0}} : name;
}

static void list_seen(struct tmx_languages *languages, struct span head) {
    const struct span tag = span_of("<tuv");
    for (int64_t at = 0; (at = span_find(head, at, tag)) < head.length && languages->seen_count < MAX_LISTED_LANGUAGES;
         at += tag.length) {
        struct label code = attribute_of(span_between(head, at, min64(head.length, at + HEAD_BYTES)), "lang");
        bool is_new = *code.text;
        for (int i = 0; i < languages->seen_count; i++) {
            is_new &= language_codes_match(code.text, languages->seen[i].text) != MATCH_EXACT;
        }
        languages->seen[languages->seen_count] = code;
        languages->seen_count += is_new;
    }
}

struct path tmx_languages_list(const struct tmx_languages *languages) {
    struct path list = path_format("%s", languages->seen_count > 0 ? "" : "no language");
    for (int i = 0; i < languages->seen_count; i++) {
        list = path_format("%s%s%s", list.text, i > 0 ? ", " : "", languages->seen[i].text);
    }
    return list;
}

static enum language_match best_match(const struct tmx_languages *languages, const char *code) {
    enum language_match best = MATCH_NONE;
    for (int i = 0; i < languages->seen_count; i++) {
        enum language_match match = language_codes_match(code, languages->seen[i].text);
        best = match > best ? match : best;
    }
    return best;
}

/* The one language of the file besides `code`, by its code without a region if it has several. Else empty. */
static struct label other_language(const struct tmx_languages *languages, const char *code) {
    enum language_match own = best_match(languages, code);
    bool has_others = false;
    for (int i = 0; i < languages->seen_count; i++) {
        has_others |= !language_codes_match(code, languages->seen[i].text);
    }
    struct label other = {{0}};
    for (const struct label *seen = languages->seen; own && seen < languages->seen + languages->seen_count; seen++) {
        if (language_codes_match(code, seen->text) >= (has_others ? MATCH_LANGUAGE : own)) {
            continue;
        }
        if (*other.text && !(has_others && language_codes_match(other.text, seen->text))) {
            return (struct label){{0}};
        }
        other = *other.text ? language_of_code(seen->text) : *seen;
    }
    return other;
}

/* By default the source is the language that the header names, or else the first. */
static void choose_sides(const struct tmx_languages *languages, const struct read_settings *settings, struct span head,
                         struct label *sides) {
    for (int i = 0; i < PIECE_TEXTS; i++) {
        sides[i] = format_label("%s", settings->languages[i] ? settings->languages[i] : "");
    }
    if (!*sides[0].text && !*sides[1].text) {
        struct label named = attribute_of(span_from(head, span_find(head, 0, span_of("<header"))), "srclang");
        sides[0] = best_match(languages, named.text) ? named : languages->seen[0];
        sides[0] = best_match(languages, sides[0].text) && *other_language(languages, sides[0].text).text &&
                           !language_codes_match(sides[0].text, other_language(languages, sides[0].text).text) &&
                           languages->seen_count > 2
                       ? language_of_code(sides[0].text)
                       : sides[0];
    }
    for (int i = 0; i < PIECE_TEXTS; i++) {
        sides[i] = *sides[i].text ? sides[i] : other_language(languages, sides[!i].text);
    }
    /* Other regions may come later in the file. A script matters, and in Chinese the region stands for one. */
    for (int i = 0;
         i < PIECE_TEXTS && languages->seen_count == 2 && !language_codes_match(sides[0].text, sides[1].text); i++) {
        struct label language = language_of_code(sides[i].text);
        bool has_region = strlen(sides[i].text + strcspn(sides[i].text, "-_")) == strlen("-US");
        sides[i] = !settings->languages[i] && has_region && strcmp(language.text, "zh") != 0 ? language : sides[i];
    }
}

bool tmx_languages_choose(struct tmx_languages *languages, struct reader *reader, snug_error *error) {
    static const char *const side_names[PIECE_TEXTS] = {"source", "target"};
    const struct span head = window_from(reader->window, 0);
    struct label sides[PIECE_TEXTS];
    *languages = (struct tmx_languages){0};
    list_seen(languages, head);
    choose_sides(languages, reader->settings, head, sides);
    bool is_open = false;
    for (int i = 0; i < reader->patterns.count; i++) {
        const char *name = reader->patterns.names[i];
        int side = name ? name_index(name, side_names, PIECE_TEXTS) : -1;
        struct label *wanted = &languages->wanted[i];
        *wanted = side >= 0 ? sides[side] : format_label("%s", name ? name : "");
        bool is_regional = strpbrk(wanted->text, "-_") && best_match(languages, wanted->text) >= MATCH_VARIANT;
        languages->needed[i] = is_regional ? MATCH_VARIANT : MATCH_LANGUAGE;
        is_open |= !*wanted->text;
    }
    const struct label *target = &languages->wanted[reader->patterns.counts[0]];
    if (!is_open && reader->patterns.counts[1] > 0 &&
        language_codes_match(languages->wanted[0].text, target->text) >= MATCH_VARIANT) {
        return FAIL(
            error, SNUG_INVALID,
            "%s would be read from %s to %s. Give both --source-language and --target-language. The file has %s.",
            reader->window->name, languages->wanted[0].text, target->text, tmx_languages_list(languages).text);
    }
    if (reader->settings->finding && *sides[0].text && *sides[1].text) {
        memcpy(reader->settings->finding->languages, sides, sizeof sides);
    }
    return !is_open || (languages->seen_count == 0 && reader->window->at_end) ||
           FAIL(
               error, SNUG_INVALID,
               "%s is a translation memory with %s. Give --source-language and --target-language, or --text-field with "
               "the code of one language.",
               reader->window->name, tmx_languages_list(languages).text);
}
