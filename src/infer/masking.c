/* Masks placeholders, and finds their places in a translation. */
#include "infer/masking.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/utf8.h"
#include "data/readers/spans.h"

#include <ctype.h>
#include <stdlib.h>

/* Stand-ins are numbers of three digits that are not round, and that the source lacks. */
enum { FIRST_STAND_IN = 731, STAND_IN_STEP = 14, STAND_INS = 900, SMALLEST_STAND_IN = 100, STAND_IN_DIGITS = 3 };
/* A translation with fewer spaces than one in this many bytes is in a script that has none between its words. */
enum { MAX_WORD_BYTES = 40 };

struct masked {
    struct placeholder place; /* in the source */
    int64_t masked_at;        /* its offset in the masked source */
    int stand_in;             /* 0 for a tag */
    struct text_range found;  /* what it replaces in the translation; `start` is negative until that is known */
    int64_t order;
    bool is_positional; /* a program fills it by its turn, as it does %s and {} */
};

static struct span text_of(const struct masking *masking, const struct masked *item) {
    return span_between(masking->source, item->place.start, item->place.end);
}

static bool is_word_character(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NO;
}

static bool word_starts_at(struct span text, int64_t at) {
    int32_t code = 0;
    return at < text.length && utf8_decode(text.text + at, text.length - at, &code) && is_word_character(code);
}

static bool word_ends_at(struct span text, int64_t at) {
    return at > 0 && is_word_character(utf8_code_before(text.text, at));
}

static bool has_word(struct span text) {
    bool found = false;
    for (int64_t at = 0; !found && at < text.length; at++) {
        found = word_starts_at(text, at);
    }
    return found;
}

/* A bare tag that starts the source, is followed by a space and is never closed, unless HTML has it that way. */
static bool steers_model(struct span source, struct placeholder found) {
    struct label name = format_label("%.*s", (int)found.end - 2, source.text + 1);
    return found.start == 0 && found.kind == PLACEHOLDER_OPENING_TAG && found.end < source.length &&
           source.text[found.end] == ' ' && !strchr(name.text, ' ') &&
           !span_has_text(span_of(" br hr li p "), format_label(" %s ", name.text).text) &&
           !span_has_text(source, format_label("</%s>", name.text).text);
}

static bool is_exempt(struct span source, struct placeholder found, const struct tokenizer *tokenizer) {
    struct label text = format_label("%.*s", (int)(found.end - found.start), source.text + found.start);
    const struct added_token *token = tokenizer_added_token(tokenizer, text.text);
    return (token && token->is_special) || steers_model(source, found);
}

/* The next stand-in, or 0 once they have run out. */
static int next_stand_in(struct span source, int *tries) {
    while (*tries < STAND_INS / 2) {
        int number = SMALLEST_STAND_IN + (FIRST_STAND_IN - SMALLEST_STAND_IN + STAND_IN_STEP * (*tries)++) % STAND_INS;
        if (!span_has_text(source, format_label("%d", number).text)) {
            return number;
        }
    }
    return 0;
}

/* A stand-in must not run into a word or a number, and an empty tag such as <br/> parts two words. */
static void append_mask(struct masking *masking, struct masked *item) {
    struct buffer *text = &masking->text;
    bool is_after_word = word_ends_at(buffer_span(text), text->length);
    bool is_before_word = word_starts_at(masking->source, item->place.end);
    item->masked_at = text->length;
    if (item->stand_in) {
        buffer_print(text, "%s%d%s", is_after_word ? " " : "", item->stand_in, is_before_word ? " " : "");
    } else if (item->place.kind == PLACEHOLDER_EMPTY_TAG && is_before_word && text->length > 0) {
        buffer_print(text, " ");
    }
}

static bool is_positional(struct span text) {
    return spans_equal(text, span_of("{}")) || span_has_prefix(text, "{:") ||
           (*text.text == '%' && !strchr("({", text.text[1]) && !span_has_text(text, "$") &&
            !strchr("%0123456789", text.text[text.length - 1]));
}

/* Makes one placeholder of a value and the two tags right around it, if the last three are such. */
static void join_wrapped(struct masking *masking) {
    struct masked *last = masking->items + masking->count - 1;
    if (masking->count >= 3 && last->place.kind == PLACEHOLDER_CLOSING_TAG &&
        last[-1].place.kind == PLACEHOLDER_VALUE && last[-2].place.kind == PLACEHOLDER_OPENING_TAG &&
        last[-2].place.end == last[-1].place.start && last[-1].place.end == last->place.start) {
        const struct placeholder whole = {last[-2].place.start, last->place.end, PLACEHOLDER_VALUE};
        buffer_append(&masking->text, " ", word_starts_at(masking->source, whole.end));
        masking->count -= 2;
        last[-2] = last[-1];
        last[-2].place = whole;
        last[-2].order = masking->count - 1;
    }
}

bool masking_begin(struct masking *masking, struct span source, const struct tokenizer *tokenizer, snug_error *error) {
    *masking = (struct masking){.source = source,
                                .items = masking->items,
                                .capacity = masking->capacity,
                                .text = masking->text,
                                .bare = masking->bare};
    buffer_clear(&masking->text);
    int tries = 0;
    for (int64_t at = 0; at < source.length;) {
        struct placeholder found = placeholder_find(source, at);
        bool is_masked = found.end > found.start && !is_exempt(source, found, tokenizer);
        struct span kept = span_between(source, at, is_masked ? found.start : found.end);
        masking->has_words |= has_word(kept);
        buffer_append(&masking->text, kept.text, kept.length);
        at = found.end;
        if (is_masked) {
            if (!memory_reserve(&masking->items, &masking->capacity, masking->count + 1, sizeof(struct masked),
                                error)) {
                return false;
            }
            struct masked *item = &masking->items[masking->count];
            *item =
                (struct masked){found, .stand_in = found.kind == PLACEHOLDER_VALUE ? next_stand_in(source, &tries) : 0,
                                .order = masking->count++};
            item->is_positional = is_positional(text_of(masking, item));
            append_mask(masking, item);
            join_wrapped(masking);
        }
    }
    return buffer_check(&masking->text, error);
}

static int by_place(const void *first, const void *second) {
    const struct masked *a = first;
    const struct masked *b = second;
    return a->found.start != b->found.start ? (a->found.start > b->found.start ? 1 : -1)
           : (a->found.end > a->found.start) != (b->found.end > b->found.start)
               ? (a->found.end > b->found.end ? 1 : -1)
               : (a->order > b->order) - (a->order < b->order);
}

static int by_order(const void *first, const void *second) {
    return (int)(((const struct masked *)first)->order - ((const struct masked *)second)->order);
}

static void sort(struct masking *masking, int (*compare)(const void *, const void *)) {
    if (masking->count > 1) {
        qsort(masking->items, (size_t)masking->count, sizeof *masking->items, compare);
    }
}

static bool is_taken(const struct masking *masking, int64_t at) {
    bool is_inside = false;
    for (const struct masked *item = masking->items; item < masking->items + masking->count; item++) {
        is_inside |= item->found.start >= 0 && item->found.start <= at && at < item->found.end;
    }
    return is_inside;
}

static void forget_places(struct masking *masking) {
    for (int64_t i = 0; i < masking->count; i++) {
        masking->items[i].found = (struct text_range){-1, -1};
    }
}

/* Where `wanted` ends if `text` has it at `at`, whatever the spaces and the case; else -1. */
static int64_t loose_match_end(struct span text, int64_t at, struct span wanted) {
    for (int64_t i = 0; i < wanted.length; i++) {
        while (i > 0 && at < text.length && text.text[at] == ' ') {
            at++;
        }
        if (wanted.text[i] != ' ' &&
            (at == text.length || tolower((unsigned char)text.text[at++]) != tolower((unsigned char)wanted.text[i]))) {
            return -1;
        }
    }
    return at;
}

/* The opening tag that the closing tag `item` ends in the source, or NULL. */
static const struct masked *opening_of(const struct masking *masking, const struct masked *item) {
    for (int64_t depth = 1; item > masking->items;) {
        item--;
        depth += (item->place.kind == PLACEHOLDER_CLOSING_TAG) - (item->place.kind == PLACEHOLDER_OPENING_TAG);
        if (depth == 0) {
            return item;
        }
    }
    return NULL;
}

/* Whether the places that were found keep each pair of tags in order, and let no two pairs cross. */
static bool keeps_nesting(const struct masking *masking) {
    const struct masked *end = masking->items + masking->count;
    for (const struct masked *item = masking->items; item < end; item++) {
        const struct masked *opening = item->place.kind == PLACEHOLDER_CLOSING_TAG ? opening_of(masking, item) : NULL;
        int64_t depth = 0;
        for (const struct masked *other = masking->items; opening && other < end; other++) {
            bool is_inside = other->found.start > opening->found.start && other->found.start < item->found.start;
            bool was_inside = other > opening && other < item;
            bool is_paired =
                other->place.kind == PLACEHOLDER_OPENING_TAG || other->place.kind == PLACEHOLDER_CLOSING_TAG;
            depth += is_paired && is_inside != was_inside;
        }
        if (opening && (item->found.start < opening->found.start || depth > 0)) {
            return false;
        }
    }
    return true;
}

/* Deals the places of the positional placeholders out again in the source's order, since a program would otherwise fill
 * each with another's value, or crash. Returns whether they were in that order already. */
static bool order_positional(struct masking *masking) {
    bool was_ordered = true;
    for (struct masked *item = masking->items; item < masking->items + masking->count; item++) {
        for (struct masked *later = item + 1; item->is_positional && later < masking->items + masking->count; later++) {
            if (later->is_positional && later->found.start < item->found.start) {
                const struct text_range found = item->found;
                item->found = later->found;
                later->found = found;
                was_ordered = false;
            }
        }
    }
    return was_ordered;
}

bool masking_repair(struct masking *masking, struct span translation, struct buffer *result) {
    forget_places(masking);
    for (struct masked *item = masking->items; item < masking->items + masking->count; item++) {
        struct span wanted = text_of(masking, item);
        for (int64_t at = 0; item->found.start < 0 && at < translation.length; at++) {
            int64_t end = loose_match_end(translation, at, wanted);
            bool is_word =
                isalpha((unsigned char)wanted.text[wanted.length - 1]) && end > 0 && word_starts_at(translation, end);
            item->found = end < 0 || is_word || is_taken(masking, at) || is_taken(masking, end - 1)
                              ? item->found
                              : (struct text_range){at, end};
        }
        if (item->found.start < 0) {
            return false;
        }
    }
    for (struct placeholder other = {0};
         (other = placeholder_find(translation, other.end)).start < translation.length;) {
        if (!is_taken(masking, other.start)) {
            return false;
        }
    }
    if (!keeps_nesting(masking) || !order_positional(masking)) {
        return false;
    }
    int64_t at = 0;
    sort(masking, by_place);
    for (const struct masked *item = masking->items; item < masking->items + masking->count; item++) {
        buffer_append(result, translation.text + at, max64(item->found.start - at, 0));
        buffer_append(result, text_of(masking, item).text, text_of(masking, item).length);
        at = max64(at, item->found.end);
    }
    buffer_append(result, translation.text + at, translation.length - at);
    sort(masking, by_order);
    return true;
}

/* The placeholder whose stand-in is the whole number at `at`, or NULL. */
static struct masked *stand_in_at(const struct masking *masking, struct span text, int64_t at) {
    int64_t end = at;
    int number = 0;
    for (; end < text.length && end - at <= STAND_IN_DIGITS && isdigit((unsigned char)text.text[end]); end++) {
        number = 10 * number + text.text[end] - '0';
    }
    bool is_whole = end - at == STAND_IN_DIGITS && number >= SMALLEST_STAND_IN &&
                    (at == 0 || !isdigit((unsigned char)text.text[at - 1]));
    for (int64_t i = 0; is_whole && i < masking->count; i++) {
        if (masking->items[i].stand_in == number) {
            return &masking->items[i];
        }
    }
    return NULL;
}

/* Whether a placeholder may be put at `at`. A closing tag follows a word, and the others precede one. */
static bool is_place_for(struct span text, int64_t at, bool is_closing, bool has_spaces) {
    if (at == 0 || at == text.length) {
        return at == 0 ? !is_closing : is_closing;
    }
    bool splits_number = isalnum((unsigned char)text.text[at - 1]) && isalnum((unsigned char)text.text[at]);
    return !utf8_is_continuation(text.text[at]) && !splits_number &&
           (!has_spaces ||
            (is_closing ? word_ends_at(text, at) && !word_starts_at(text, at) : text.text[at - 1] == ' '));
}

/* Where the translation's last word ends. */
static int64_t end_of_words(struct span text) {
    int64_t end = text.length;
    while (end > 0 && !word_ends_at(text, end)) {
        end = utf8_character_start(text.text, end - 1);
    }
    return end > 0 ? end : text.length;
}

/* The place, from `earliest` on, that has the same share of the translation before it as the placeholder has of the
 * masked source. One at either end of the source stays there. */
static int64_t place_by_share(const struct masking *masking, const struct masked *item, struct span text,
                              int64_t earliest) {
    struct span masked = buffer_span(&masking->text);
    struct span after = span_between(
        masked, min64(item->masked_at + (item->stand_in ? STAND_IN_DIGITS + 1 : 0), masked.length), masked.length);
    bool is_closing = item->place.kind == PLACEHOLDER_CLOSING_TAG;
    if (!has_word(span_between(masked, 0, item->masked_at))) {
        return earliest;
    }
    if (!has_word(after)) {
        bool is_last = utf8_trimmed(after).length == 0 &&
                       (!item->stand_in || item->masked_at + STAND_IN_DIGITS + 1 >= masked.length) &&
                       (item->place.end == masking->source.length || !item->stand_in);
        return max64(earliest, is_last ? text.length : end_of_words(text));
    }
    int64_t spaces = 0;
    for (int64_t at = 0; at < text.length; at++) {
        spaces += text.text[at] == ' ';
    }
    bool has_spaces = text.length < MAX_WORD_BYTES * spaces || ascii_length(text.text, text.length) == text.length;
    int64_t wanted = item->masked_at * text.length / masked.length;
    int64_t best = text.length;
    for (int64_t at = earliest + is_closing; at < text.length; at++) {
        best = is_place_for(text, at, is_closing, has_spaces) && llabs(at - wanted) < llabs(best - wanted) ? at : best;
    }
    return best;
}

/* Appends a part of the translation, without the stand-ins that the model has repeated. */
static void append_clean(const struct masking *masking, struct span text, struct text_range part,
                         struct buffer *result) {
    for (int64_t at = part.start; at < part.end;) {
        bool is_repeat = stand_in_at(masking, text, at) != NULL;
        buffer_append(result, text.text + at, !is_repeat);
        at += is_repeat ? STAND_IN_DIGITS : 1;
    }
}

/* The translation without the placeholders that the model has made up. */
static struct span without_placeholders(struct masking *masking, struct span translation) {
    buffer_clear(&masking->bare);
    for (int64_t at = 0; at < translation.length;) {
        const struct placeholder found = placeholder_find(translation, at);
        buffer_append(&masking->bare, translation.text + at, found.start - at);
        at = found.end;
    }
    return buffer_span(&masking->bare);
}

void masking_restore(struct masking *masking, struct span translation, struct buffer *result) {
    const int64_t first = result->length;
    translation = without_placeholders(masking, translation);
    result->failed |= masking->bare.failed;
    forget_places(masking);
    for (int64_t at = 0; at < translation.length; at++) {
        struct masked *item = stand_in_at(masking, translation, at);
        if (item && item->found.start < 0) {
            item->found = (struct text_range){at, at + STAND_IN_DIGITS};
        }
    }
    int64_t earliest = 0;
    for (struct masked *item = masking->items; item < masking->items + masking->count; item++) {
        const struct masked *next = item + 1 < masking->items + masking->count ? item + 1 : NULL;
        bool wraps_next = next && next->found.start >= earliest && next->place.start == item->place.end;
        bool wraps_previous =
            item > masking->items && item[-1].found.end >= earliest && item[-1].place.end == item->place.start;
        if (item->found.start < 0) {
            earliest = wraps_previous ? item[-1].found.end
                       : wraps_next   ? next->found.start
                                      : place_by_share(masking, item, translation, earliest);
            item->found = (struct text_range){earliest, earliest};
        }
    }
    int64_t at = 0;
    masking->was_reordered = !order_positional(masking);
    sort(masking, by_place);
    for (const struct masked *item = masking->items; item < masking->items + masking->count; item++) {
        bool needs_spaces = item->place.kind == PLACEHOLDER_VALUE && item->found.start == item->found.end;
        append_clean(masking, translation, (struct text_range){at, max64(at, item->found.start)}, result);
        at = max64(at, item->found.end);
        buffer_append(result, " ",
                      needs_spaces && result->length > first && !result->failed &&
                          result->data[result->length - 1] != ' ' && item->place.start > 0 &&
                          masking->source.text[item->place.start - 1] != '>');
        buffer_append(result, text_of(masking, item).text, text_of(masking, item).length);
        buffer_append(result, " ", needs_spaces && word_starts_at(translation, at));
    }
    append_clean(masking, translation, (struct text_range){at, translation.length}, result);
    sort(masking, by_order);
}

void masking_free(struct masking *masking) {
    memory_free(masking->items);
    buffer_free(&masking->text);
    buffer_free(&masking->bare);
}

int64_t cut_outside_placeholders(struct span text, int64_t at) {
    struct span near = span_between(text, 0, min64(text.length, at + MAX_PLACEHOLDER_BYTES));
    struct placeholder found = {.end = max64(0, at - MAX_PLACEHOLDER_BYTES)};
    do {
        found = placeholder_find(near, found.end);
    } while (found.end <= at && found.end > found.start);
    return found.start < at && at < found.end ? found.end : at;
}
