/* Reads and applies the normalizer's steps. Each kind of step is a row of `kinds`. */
#include "data/tokenizer/normalizer.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/utf8.h"

/* One step applied to one text. */
struct rewrite {
    const struct normalizer_step *step;
    struct normalizer_scratch *work;
    struct span text; /* the input, which is not empty */
    struct buffer *result;
};

struct normalizer_kind {
    const char *name;
    bool (*apply)(const struct rewrite *rewrite, snug_error *error);
    int form; /* utf8proc options, by which an `apply` that serves several kinds tells them apart */
};

static bool append_form(const struct rewrite *rewrite, struct span text, snug_error *error) {
    struct normalizer_scratch *work = rewrite->work;
    utf8proc_option_t form = (utf8proc_option_t)(rewrite->step->kind->form | UTF8PROC_STABLE);
    int64_t count = text.length;
    do {
        if (!memory_reserve(&work->codes, &work->code_capacity, count + 1, sizeof(int32_t), error)) {
            return false;
        }
        count = utf8proc_decompose((const utf8proc_uint8_t *)text.text, text.length, work->codes,
                                   work->code_capacity - 1, form);
    } while (count >= work->code_capacity);
    int64_t length = count < 0 ? count : utf8proc_reencode(work->codes, count, form);
    buffer_append(rewrite->result, work->codes, max64(length, 0));
    return length >= 0 || FAIL(error, SNUG_INVALID, "the text cannot be normalized: %s", utf8proc_errmsg(length));
}

/* Applies a Unicode normalization form. ASCII is already in every form and never combines with the character before it,
 * so only the runs beyond ASCII, each with one preceding character, go to utf8proc. */
static bool apply_form(const struct rewrite *rewrite, snug_error *error) {
    struct span text = rewrite->text;
    bool ok = true;
    for (int64_t at = 0, end = 0; ok && at < text.length; at = end) {
        end = at + ascii_length(text.text + at, text.length - at);
        int64_t start = end < text.length ? max64(at, end - 1) : end;
        while (end < text.length && (text.text[end] & 0x80)) {
            end++;
        }
        buffer_append(rewrite->result, text.text + at, start - at);
        ok = start == end || append_form(rewrite, span_between(text, start, end), error);
    }
    return ok;
}

/* Lowercase, StripAccents and the like of BertNormalizer, which all take one character at a time. */
static bool apply_per_character(const struct rewrite *rewrite, snug_error *error) {
    enum { DOTTED_CAPITAL_I = 0x130, COMBINING_DOT = 0x307 };
    bool lowers = rewrite->step->kind->form == UTF8PROC_CASEFOLD;
    const utf8proc_category_t last_mark = rewrite->step->kind->form ? UTF8PROC_CATEGORY_ME : UTF8PROC_CATEGORY_MN;
    for (int64_t at = 0; at < rewrite->text.length;) {
        int32_t code = 0;
        at += utf8_decode(rewrite->text.text + at, rewrite->text.length - at, &code);
        if (lowers || utf8proc_category(code) < UTF8PROC_CATEGORY_MN || utf8proc_category(code) > last_mark) {
            utf8_append(rewrite->result, lowers ? utf8proc_tolower(code) : code);
        }
        if (lowers && code == DOTTED_CAPITAL_I) {
            utf8_append(rewrite->result, COMBINING_DOT);
        }
    }
    return buffer_check(rewrite->result, error);
}

/* The blocks of ideographs that BERT's tokenizer knows, each of whose characters it makes a word. */
static bool is_ideograph(int32_t code) {
    static const int32_t blocks[][2] = {{0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},  {0x20000, 0x2A6DF},
                                        {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}};
    bool found = false;
    for (int i = 0; code >= blocks[0][0] && i < COUNT_OF(blocks); i++) {
        found |= code >= blocks[i][0] && code <= blocks[i][1];
    }
    return found;
}

static bool is_noise(int32_t code) {
    const utf8proc_category_t category = utf8proc_category(code);
    return code == 0xFFFD || (category >= UTF8PROC_CATEGORY_CC && code != '\t' && code != '\n' && code != '\r');
}

/* The first two things that BertNormalizer does: it drops control characters and makes all white space a space, and it
 * puts spaces around ideographs. */
static bool apply_cleaning(const struct rewrite *rewrite, snug_error *error) {
    const struct normalizer_step *step = rewrite->step;
    const struct span text = rewrite->text;
    int64_t kept = 0;
    for (int64_t at = 0, size = 0; at < text.length; at += size) {
        int32_t code = 0;
        size = utf8_decode(text.text + at, text.length - at, &code);
        const bool is_spaced = step->spaces_ideographs && is_ideograph(code);
        if (is_spaced || (step->cleans && (code < ' ' || code > '~') && (is_noise(code) || unicode_is_space(code)))) {
            buffer_append(rewrite->result, text.text + kept, at - kept);
            buffer_append(rewrite->result, " ", !is_noise(code));
            buffer_append(rewrite->result, text.text + at, is_spaced ? size : 0);
            buffer_append(rewrite->result, " ", is_spaced);
            kept = at + size;
        }
    }
    buffer_append(rewrite->result, text.text + kept, text.length - kept);
    return buffer_check(rewrite->result, error);
}

static bool apply_strip(const struct rewrite *rewrite, snug_error *error) {
    struct span text = rewrite->text;
    text = span_between(text, rewrite->step->strips_left ? utf8_leading_space(text.text, text.length) : 0, text.length);
    text.length -= rewrite->step->strips_right ? utf8_trailing_space(text.text, text.length) : 0;
    buffer_append(rewrite->result, text.text, text.length);
    return buffer_check(rewrite->result, error);
}

static bool apply_replace(const struct rewrite *rewrite, snug_error *error) {
    struct matches matches = {.pattern = rewrite->step->pattern, .data = rewrite->work->match, .text = rewrite->text};
    struct span content = span_of(rewrite->step->content);
    do {
        int64_t from = matches.end;
        if (!matches_next(&matches, error)) {
            return false;
        }
        buffer_append(rewrite->result, rewrite->text.text + from, matches.start - from);
        buffer_append(rewrite->result, content.text, matches.found ? content.length : 0);
    } while (matches.found);
    return true;
}

static bool apply_prepend(const struct rewrite *rewrite, snug_error *error) {
    buffer_print(rewrite->result, "%s", rewrite->step->content);
    buffer_append(rewrite->result, rewrite->text.text, rewrite->text.length);
    return buffer_check(rewrite->result, error);
}

static bool apply_precompiled(const struct rewrite *rewrite, snug_error *error) {
    charsmap_apply(&rewrite->step->charsmap, rewrite->text, rewrite->result);
    return buffer_check(rewrite->result, error);
}

static const struct normalizer_kind kinds[] = {
    {"NFC", apply_form, UTF8PROC_COMPOSE},
    {"NFD", apply_form, UTF8PROC_DECOMPOSE},
    {"NFKC", apply_form, UTF8PROC_COMPOSE | UTF8PROC_COMPAT},
    {"NFKD", apply_form, UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT},
    {"Lowercase", apply_per_character, UTF8PROC_CASEFOLD},
    {"StripAccents", apply_per_character, UTF8PROC_STRIPMARK},
    {"Strip", apply_strip},
    {"Replace", apply_replace},
    {"Prepend", apply_prepend},
    {"Precompiled", apply_precompiled},
    {"BertNormalizer", apply_cleaning},
};

static const struct normalizer_kind *kind_named(const char *name) {
    const struct normalizer_kind *kind = kinds;
    while (kind < kinds + COUNT_OF(kinds) && strcmp(name, kind->name) != 0) {
        kind++;
    }
    return kind < kinds + COUNT_OF(kinds) ? kind : NULL;
}

static bool add_step(struct normalizer *normalizer, const struct normalizer_kind *kind, snug_error *error) {
    bool ok = component_check_room(normalizer->count, "normalizer", error);
    if (ok) {
        normalizer->steps[normalizer->count++] = (struct normalizer_step){kind};
    }
    return ok;
}

/* The rest of BertNormalizer. Of the marks it strips only the nonspacing ones. */
static bool add_bert_steps(struct normalizer *normalizer, const json_t *json, snug_error *error) {
    static const struct normalizer_kind nonspacing_marks = {"StripAccents", apply_per_character};
    const bool lowers = !json_is_false(json_object_get(json, "lowercase"));
    const bool strips = json_is_missing(json, "strip_accents") ? lowers : component_flag(json, "strip_accents");
    return (!strips ||
            (add_step(normalizer, kind_named("NFD"), error) && add_step(normalizer, &nonspacing_marks, error))) &&
           (!lowers || add_step(normalizer, kind_named("Lowercase"), error));
}

static bool read_step(void *target, const json_t *json, snug_error *error) {
    struct normalizer *normalizer = target;
    const struct normalizer_kind *kind = kind_named(json_text_or(json, "type", ""));
    if (!kind) {
        return component_unsupported("normalizer", json_text_or(json, "type", "with no type"), error);
    }
    if (!component_check_room(normalizer->count, "normalizer", error)) {
        return false;
    }
    struct normalizer_step *step = &normalizer->steps[normalizer->count++];
    *step = (struct normalizer_step){
        .kind = kind,
        .strips_left = component_flag(json, "strip_left"),
        .strips_right = component_flag(json, "strip_right"),
        .cleans = !json_is_false(json_object_get(json, "clean_text")),
        .spaces_ideographs = !json_is_false(json_object_get(json, "handle_chinese_chars")),
        .content =
            memory_copy_string(json_text_or(json, kind->apply == apply_prepend ? "prepend" : "content", ""), error),
    };
    if (kind->apply == apply_cleaning) {
        return step->content && add_bert_steps(normalizer, json, error);
    }
    if (kind->apply == apply_replace) {
        step->pattern = pattern_read(json_object_get(json, "pattern"), error);
        return step->content && step->pattern;
    }
    return step->content && charsmap_read(&step->charsmap, json_text_or(json, "precompiled_charsmap", ""), error);
}

bool normalizer_read(struct normalizer *normalizer, const json_t *json, snug_error *error) {
    return component_each(json, "normalizers", read_step, normalizer, error);
}

void normalizer_free(struct normalizer *normalizer) {
    for (int i = 0; i < normalizer->count; i++) {
        pcre2_code_free(normalizer->steps[i].pattern);
        memory_free(normalizer->steps[i].content);
        buffer_free(&normalizer->steps[i].charsmap.blob);
    }
}

bool normalize(const struct normalizer *normalizer, struct normalizer_scratch *work, struct span *text,
               snug_error *error) {
    for (int i = 0; i < normalizer->count && text->length > 0; i++) {
        const struct rewrite rewrite = {&normalizer->steps[i], work, *text, &work->texts[i % 2]};
        rewrite.result->length = 0;
        if (!rewrite.step->kind->apply(&rewrite, error) || !buffer_check(rewrite.result, error)) {
            return false;
        }
        *text = buffer_span(rewrite.result);
    }
    return true;
}

bool normalizer_scratch_create(struct normalizer_scratch *work, snug_error *error) {
    *work = (struct normalizer_scratch){.match = pcre2_match_data_create(1, NULL)};
    return work->match || FAIL_NO_MEMORY(error);
}

void normalizer_scratch_free(struct normalizer_scratch *work) {
    pcre2_match_data_free(work->match);
    buffer_free(&work->texts[0]);
    buffer_free(&work->texts[1]);
    memory_free(work->codes);
}

bool normalizer_only_composes(const struct normalizer *normalizer) {
    bool composes = true;
    for (int i = 0; i < normalizer->count; i++) {
        composes &= strcmp(normalizer->steps[i].kind->name, "NFC") == 0;
    }
    return composes;
}
