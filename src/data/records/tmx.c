/* Reads TMX 1.1 to 1.4, the format of translation memories, with Expat. Each translation unit is a record, whose fields
 * are its segments (tmx_languages.h).
 *
 * An inline element stands for the formatting of the original document. If it holds a short tag or placeholder, such as
 * <b> or {0}, that stays in the text, so that a model learns to carry it over. Any other formatting is left out.
 *
 * Expat is given one unit at a time, so that a message can name its line and a broken unit can be skipped. It fetches
 * nothing, and limits by itself how far entities may expand a file. */
#include "data/records/placeholders.h"
#include "data/records/tmx_languages.h"

#include "base/utf8.h"

#include <ctype.h>
#include <expat.h>

enum { MAX_DEPTH = 64, MAX_KEPT_CODE_BYTES = 32 };

struct tmx {
    struct reader *reader;
    XML_Parser parser;
    int64_t fed;        /* bytes that this parser has been given */
    int64_t unit_bytes; /* of the file and of expanded text, since the last unit ended */
    struct tmx_languages languages;
    int depth;
    bool has_root;
    bool has_failed; /* `error` says why */
    snug_error *error;
    int64_t records;

    /* The current unit. Its fields are in the reader's scratch buffers. */
    struct label fault; /* why it is broken, or empty */
    enum language_match matches[MAX_FIELDS_READ];
    struct label codes[MAX_FIELDS_READ];                /* the language that each field was last taken from */
    enum language_match known_matches[MAX_FIELDS_READ]; /* how well that language matches */
    struct label rivals[MAX_FIELDS_READ]; /* another code that matches a field as well as the one that was taken */
    struct label language;                /* of the current variant */
    int segment_depth;                    /* 0 outside a segment */
    int code_depth;                       /* 0 outside an inline element that holds the original's formatting */
    struct buffer segment;
    struct buffer code;
    bool has_gap;        /* an element that stands by itself, such as a line break, has just been left out */
    uint64_t kept_pairs; /* a stack of bits, one for each open <bpt>: whether its code was kept */
};

static void stop(struct tmx *tmx) {
    tmx->has_failed = true;
    XML_StopParser(tmx->parser, XML_FALSE);
}

static void begin_unit(struct tmx *tmx) {
    memset(tmx->matches, 0, sizeof tmx->matches);
    for (int i = 0; i < MAX_FIELDS_READ; i++) {
        tmx->rivals[i].text[0] = '\0';
    }
    tmx->fault.text[0] = '\0';
    tmx->segment_depth = tmx->code_depth = 0;
}

static void start_element(void *context, const char *name, const char **attributes) {
    struct tmx *tmx = context;
    if (++tmx->depth > MAX_DEPTH || (tmx->depth == 1 && strcmp(name, "tmx") != 0)) {
        error_set(tmx->error, SNUG_INVALID, "%s is not TMX: %s.", tmx->reader->window->name,
                  tmx->depth > 1 ? "its elements are nested too deeply"
                                 : format_label("its root is <%.40s>", name).text);
        stop(tmx);
    } else if (tmx->segment_depth > 0) {
        if (tmx->code_depth == 0 && word_is_among(span_of(name), " bpt ept it ph ut ")) {
            tmx->code_depth = tmx->depth;
            buffer_clear(&tmx->code);
        }
    } else if (strcmp(name, "seg") == 0) {
        tmx->segment_depth = tmx->depth;
        tmx->kept_pairs = 0;
        buffer_clear(&tmx->segment);
    } else if (strcmp(name, "tuv") == 0) {
        tmx->language.text[0] = '\0';
        for (; *attributes; attributes += 2) {
            if (strcmp(*attributes, "xml:lang") == 0 || strcmp(*attributes, "lang") == 0) {
                tmx->language = span_excerpt(span_of(attributes[1]), MAX_KEPT_CODE_BYTES);
            }
        }
    } else if (strcmp(name, "tu") == 0) {
        begin_unit(tmx);
    }
    tmx->has_root = true;
}

/* Whether a space belongs beside this character where words part. From U+2E80 on, scripts have none. */
static bool takes_spaces(int32_t code) {
    return !unicode_is_space(code) && code < 0x2E80;
}

/* Appends text to the segment. A gap leaves one space between two words. */
static void add_to_segment(struct tmx *tmx, struct span text) {
    struct buffer *segment = &tmx->segment;
    if (tmx->has_gap && text.length > 0 && segment->length > 0 && !segment->failed) {
        const int32_t before = utf8_code_before(segment->data, segment->length);
        int32_t after = 0;
        utf8_decode(text.text, text.length, &after);
        buffer_append(segment, " ", takes_spaces(before) && takes_spaces(after) && (after >= 0x80 || isalnum(after)));
        text = span_from(text, before == ' ' && after == ' ');
    }
    tmx->has_gap &= text.length == 0;
    buffer_append(segment, text.text, text.length);
}

static void add_text(void *context, const char *text, int length) {
    struct tmx *tmx = context;
    tmx->unit_bytes += length;
    if (tmx->unit_bytes > 2 * min64(window_affordable_bytes(tmx->reader->window), MAX_RECORD_BYTES)) {
        tmx->fault = format_label("its entities expand it beyond the limit of a record.");
    } else if (tmx->code_depth > 0) {
        buffer_append(&tmx->code, text, length);
    } else if (tmx->segment_depth > 0) {
        add_to_segment(tmx, (struct span){text, length});
    }
}

/* What stays of an inline element: a short tag or placeholder that is all of it, or the one that memoQ's tag holds.
 * memoQ writes {} for any formatting. */
static struct span kept_code(struct span code) {
    bool is_wrapped = span_has_prefix(code, "<mq:rxt") && span_has_text(code, "/>");
    struct placeholder found =
        placeholder_find(span_between(code, 0, min64(code.length, MAX_PLACEHOLDER_BYTES)), is_wrapped);
    struct span kept = span_between(code, found.start, found.end);
    bool is_kept = (is_wrapped || kept.length == code.length) && kept.length <= MAX_KEPT_CODE_BYTES &&
                   !spans_equal(code, span_of("{}"));
    return span_between(kept, 0, is_kept ? kept.length : 0);
}

/* A <bpt> and its <ept> are kept or left out together. */
static void end_code(struct tmx *tmx, const char *name) {
    struct span code = kept_code(buffer_span(&tmx->code));
    bool is_kept = code.length > 0;
    if (strcmp(name, "bpt") == 0) {
        tmx->kept_pairs = tmx->kept_pairs << 1 | is_kept;
    } else if (strcmp(name, "ept") == 0) {
        is_kept &= tmx->kept_pairs & 1;
        tmx->kept_pairs >>= 1;
    }
    add_to_segment(tmx, span_between(code, 0, is_kept ? code.length : 0));
    tmx->has_gap |= !is_kept && strcmp(name, "ph") == 0;
    tmx->segment.failed |= tmx->code.failed;
    tmx->code_depth = 0;
}

/* A line break in a segment, with the indentation around it, is one space. */
static void copy_joined(struct span text, struct buffer *field) {
    buffer_clear(field);
    for (struct span rest = text; rest.text;) {
        struct span line = utf8_trimmed(span_split_off(&rest, "\n"));
        buffer_append(field, " ", field->length > 0 && line.length > 0);
        buffer_append(field, line.text, line.length);
    }
}

/* A segment serves the fields whose language it matches best, unless another segment matches them better. */
static void end_segment(struct tmx *tmx) {
    const struct tmx_languages *languages = &tmx->languages;
    enum language_match matches[MAX_FIELDS_READ] = {0};
    enum language_match best = MATCH_LANGUAGE;
    for (int i = 0; i < tmx->reader->patterns.count; i++) {
        matches[i] = strcmp(tmx->codes[i].text, tmx->language.text) == 0 && tmx->known_matches[i]
                         ? tmx->known_matches[i]
                         : language_codes_match(languages->wanted[i].text, tmx->language.text);
        best = matches[i] > best ? matches[i] : best;
    }
    for (int i = 0; i < tmx->reader->patterns.count; i++) {
        if (matches[i] < best || matches[i] < languages->needed[i] || matches[i] < tmx->matches[i]) {
            continue;
        }
        if (matches[i] > tmx->matches[i]) {
            tmx->matches[i] = tmx->known_matches[i] = matches[i];
            tmx->codes[i] = tmx->language;
            tmx->rivals[i].text[0] = '\0';
            copy_joined(buffer_span(&tmx->segment), &tmx->reader->scratch[i]);
            tmx->reader->scratch[i].failed |= tmx->segment.failed;
        } else if (language_codes_match(tmx->codes[i].text, tmx->language.text) < MATCH_VARIANT) {
            tmx->rivals[i] = tmx->language;
        }
    }
    tmx->segment_depth = 0;
}

static bool end_unit(struct tmx *tmx, snug_error *error) {
    struct reader *reader = tmx->reader;
    struct span fields[MAX_FIELDS_READ];
    bool is_whole = true;
    tmx->unit_bytes = 0;
    if (*tmx->fault.text) {
        return reader_skip_broken(reader, error, "%s", tmx->fault.text);
    }
    for (int i = 0; i < reader->patterns.count; i++) {
        if (*tmx->rivals[i].text) {
            return FAIL(error, SNUG_INVALID, "%s: this unit has both %s and %s. Give one of them in place of %s.",
                        window_place(reader->window).text, tmx->codes[i].text, tmx->rivals[i].text,
                        tmx->languages.wanted[i].text);
        }
        fields[i] = tmx->matches[i] ? buffer_span(&reader->scratch[i]) : span_of("");
        is_whole &= tmx->matches[i] || field_is_optional(&reader->patterns, i);
    }
    reader->counts->dropped[DROP_ONE_SIDED] += !is_whole;
    tmx->records += is_whole;
    return !is_whole || reader_add_record(reader, fields, error);
}

static void end_element(void *context, const char *name) {
    struct tmx *tmx = context;
    if (tmx->depth == tmx->code_depth) {
        end_code(tmx, name);
    } else if (tmx->depth == tmx->segment_depth) {
        end_segment(tmx);
    } else if (tmx->segment_depth == 0 && strcmp(name, "tu") == 0 && !tmx->has_failed && !end_unit(tmx, tmx->error)) {
        stop(tmx);
    }
    tmx->depth--;
}

static void skip_entity(void *context, const char *name, int is_parameter) {
    struct tmx *tmx = context;
    if (!is_parameter && tmx->segment_depth > 0) {
        tmx->fault = format_label("the file does not define the entity &%.30s;.", name);
    }
}

static int refuse_external(XML_Parser parser, const char *open, const char *base, const char *system,
                           const char *public) {
    (void)open, (void)base, (void)system, (void)public;
    ((struct tmx *)XML_GetUserData(parser))->fault =
        format_label("it refers to an external entity, which snug does not fetch.");
    return XML_STATUS_OK;
}

/* The window has decoded the file, so its declaration is overruled. */
static bool start_parser(struct tmx *tmx, struct span opening, snug_error *error) {
    XML_ParserFree(tmx->parser);
    tmx->parser = XML_ParserCreate("UTF-8");
    if (!tmx->parser) {
        return FAIL_NO_MEMORY(error);
    }
    tmx->fed = opening.length;
    tmx->depth = 0;
    tmx->unit_bytes = 0;
    begin_unit(tmx);
    XML_SetUserData(tmx->parser, tmx);
    XML_SetElementHandler(tmx->parser, start_element, end_element);
    XML_SetCharacterDataHandler(tmx->parser, add_text);
    XML_SetSkippedEntityHandler(tmx->parser, skip_entity);
    XML_SetExternalEntityRefHandler(tmx->parser, refuse_external);
    return opening.length == 0 ||
           XML_Parse(tmx->parser, opening.text, (int)opening.length, XML_FALSE) == XML_STATUS_OK ||
           FAIL_NO_MEMORY(error);
}

/* The offset of the next start tag of a unit, or the text's length. */
static int64_t find_unit(struct span text, int64_t from) {
    const struct span tag = span_of("<tu");
    while ((from = span_find(text, from, tag)) + tag.length < text.length &&
           !strchr(" \t\r\n>", text.text[from + tag.length])) {
        from += tag.length;
    }
    return from + tag.length < text.length ? from : text.length;
}

/* Finds the length of the text up to the next unit, or to the file's end. */
static bool find_chunk(struct tmx *tmx, int64_t *length, snug_error *error) {
    struct text_window *window = tmx->reader->window;
    bool grown = true;
    bool ok = window_fill(window, WINDOW_HEAD_BYTES / 4, error);
    while (ok && grown &&
           (*length = find_unit(window_from(window, 0), min64(1, window_length(window)))) == window_length(window) &&
           !window->at_end) {
        ok = window_grow(window, &grown, error);
    }
    tmx->unit_bytes += *length;
    return ok && ((grown && tmx->unit_bytes <= 2 * (int64_t)MAX_RECORD_BYTES) ||
                  FAIL(error, SNUG_INVALID, "%s: no unit ends within the next %s. Is a comment or a tag left open?",
                       window_place(window).text, format_bytes(MAX_RECORD_BYTES).text));
}

/* Reports Expat's error in the chunk at the cursor. With --bad-records skip, a new parser takes up the next unit. */
static bool skip_fault(struct tmx *tmx, int64_t length, snug_error *error) {
    struct reader *reader = tmx->reader;
    enum XML_Error code = XML_GetErrorCode(tmx->parser);
    struct span chunk = {window_text(reader->window), length};
    int64_t offset = clamp64(XML_GetCurrentByteIndex(tmx->parser) - tmx->fed, 0, length);
    bool is_cut = code == XML_ERROR_NO_ELEMENTS || code == XML_ERROR_UNCLOSED_TOKEN || code == XML_ERROR_PARTIAL_CHAR;
    reader->window->cursor += offset;
    if (code == XML_ERROR_NO_MEMORY) {
        return FAIL_NO_MEMORY(error);
    }
    if (code == XML_ERROR_AMPLIFICATION_LIMIT_BREACH || !tmx->has_root) {
        return FAIL(error, SNUG_INVALID, "%s: %s: %s.", window_place(reader->window).text,
                    tmx->has_root ? "its entities expand too far" : "this is not TMX", XML_ErrorString(code));
    }
    bool ok = reader_sees_damage(reader, chunk) ? reader_skip_damaged(reader, error)
              : is_cut
                  ? reader_skip_broken(reader, error, "the file ends before </tmx>, so it may have been cut short.")
                  : reader_skip_broken(reader, error, "invalid XML: %s.", XML_ErrorString(code));
    reader->window->cursor -= offset;
    return ok && start_parser(tmx, span_of("<tmx><body>"), error);
}

static bool parse(struct tmx *tmx, snug_error *error) {
    struct text_window *window = tmx->reader->window;
    bool ok = start_parser(tmx, span_of(""), error);
    /* XML allows nothing before its declaration, but people's files have blank lines there. */
    window->cursor += utf8_leading_space(window_text(window), window_length(window));
    for (bool is_last = window_length(window) == 0; ok && !is_last;) {
        int64_t length = 0;
        ok = find_chunk(tmx, &length, error);
        is_last = window->at_end && length == window_length(window);
        if (ok && XML_Parse(tmx->parser, window_text(window), (int)length, is_last) == XML_STATUS_OK) {
            tmx->fed += length;
        } else {
            ok = ok && !tmx->has_failed && skip_fault(tmx, length, error);
        }
        window->cursor += length;
    }
    return ok;
}

bool read_tmx(struct reader *reader, snug_error *error) {
    struct tmx tmx = {reader, .error = error};
    const struct label *wanted = tmx.languages.wanted;
    int64_t one_sided = reader->counts->dropped[DROP_ONE_SIDED];
    bool ok = tmx_languages_choose(&tmx.languages, reader, error);
    struct label sides = format_label("%.35s%s%.35s", wanted[0].text, reader->patterns.counts[1] ? " to " : "",
                                      reader->patterns.counts[1] ? wanted[reader->patterns.counts[0]].text : "");
    if (ok) {
        reader_explain(reader, "TMX, %s", sides.text);
    }
    ok = ok && parse(&tmx, error);
    if (ok && tmx.records == 0 && reader->counts->dropped[DROP_ONE_SIDED] > one_sided) {
        struct path fault =
            path_format("no unit is %s. The file has %s.", sides.text, tmx_languages_list(&tmx.languages).text);
        ok = reader->input->is_from_folder || FAIL(error, SNUG_INVALID, "%s: %s", reader->window->name, fault.text);
        if (ok) {
            reader_warn(reader, fault.text);
        }
    }
    XML_ParserFree(tmx.parser);
    buffer_free(&tmx.segment);
    buffer_free(&tmx.code);
    return ok;
}
