/* Splits a record's cell into labels, decides what kind of labels a data set has, and numbers them. */
#include "data/store/labels.h"

#include "base/memory.h"
#include "base/utf8.h"
#include "data/readers/spans.h"
#include "data/records/json_unpack.h"
#include "data/store/bundle.h"

#include <math.h>
#include <stdlib.h>

#define SEPARATORS ",;|"

const char *const label_type_names[] = {"auto", "single", "multi", "number"};

/* With more distinct labels for each record than this, the field is an id or a text. */
static const double MAX_LABELS_PER_RECORD = 0.9;
/* Of decimal numbers, a few may be words such as N/A, and count as missing. */
static const double MIN_NUMBER_SHARE = 0.9;

/* Walks over the labels of one cell. */
struct cell_walk {
    struct span rest;
    bool is_list; /* `rest` is the inside of a JSON array */
    bool splits;  /* `rest` has labels between separators */
    struct buffer *scratch;
    int64_t bits;     /* the length of a list of zeros and ones, and otherwise 0 */
    int64_t position; /* in such a list */
    struct label name;
};

/* A list of this many zeros and ones repeats one of them, so it is one-hot: a 1 marks the label of that position. */
enum { MIN_ONE_HOT = 3 };

/* What programs write for a missing value. The first are never labels. */
#define MISSING_WORDS " #n/a <na> "
#define DOUBTFUL_WORDS " na n/a "
/* The hub's data sets mark a record without a label by -1. A class -1 would be more common than this. */
static const double MAX_UNLABELLED_SHARE = 0.05;

static int64_t count_bits(struct span list) {
    int64_t count = 0;
    double number = 0;
    for (struct json_found item; json_walk(&list, &item); count++) {
        if (!label_is_number(item.span, &number) || (number != 0 && number != 1)) {
            return 0;
        }
    }
    return count;
}

static struct cell_walk walk_cell(struct labels *labels, struct span cell) {
    const struct json_found text = json_plain_string(utf8_trimmed(cell));
    const struct json_found list = labels->type == LABELS_SINGLE || !span_has_prefix(text.span, "[")
                                       ? text
                                       : json_found_unpack(&text, &labels->scratch[0]);
    const bool is_list = json_found_is_array(&list);
    return (struct cell_walk){is_list ? json_inside(&list) : text.span, is_list, labels->type == LABELS_MULTI,
                              &labels->scratch[1], is_list ? count_bits(json_inside(&list)) : 0};
}

static bool next_label(struct cell_walk *walk, struct span *label) {
    for (struct json_found item; walk->is_list ? json_walk(&walk->rest, &item) : walk->rest.length > 0;) {
        double bit = 0;
        if (walk->bits >= MIN_ONE_HOT) {
            walk->name = format_label("%lld", (long long)walk->position++);
            *label = span_of(label_is_number(item.span, &bit) && bit == 1 ? walk->name.text : "");
        } else if (walk->is_list) {
            *label = json_found_text(&item, walk->scratch);
        } else {
            int64_t end = 0;
            while (end < walk->rest.length &&
                   !(walk->splits && span_has_byte(span_of(SEPARATORS), walk->rest.text[end]))) {
                end++;
            }
            *label = span_between(walk->rest, 0, end);
            walk->rest = span_from(walk->rest, min64(end + 1, walk->rest.length));
        }
        if (utf8_trimmed(*label).length > 0 && !word_is_among(utf8_trimmed(*label), MISSING_WORDS)) {
            return true;
        }
    }
    return false;
}

static bool check_scratch(const struct labels *labels, snug_error *error) {
    return buffer_check(&labels->scratch[0], error) && buffer_check(&labels->scratch[1], error);
}

/* Welford's running mean and variance. */
static void survey_number(struct labels *labels, struct span cell) {
    double number = 0;
    if (label_is_number(cell, &number)) {
        const double step = number - labels->mean;
        labels->mean += step / (double)++labels->numbers;
        labels->deviations += step * (number - labels->mean);
        labels->has_fraction |= number != floor(number);
        labels->commas += span_has_byte(cell, ',');
        labels->doubtful_commas +=
            span_has_byte(cell, ',') && span_last_part(utf8_trimmed(cell), ",").length == 3 && fabs(number) >= 1;
    }
}

bool labels_survey(struct labels *labels, struct span cell, int32_t *stratum, snug_error *error) {
    struct cell_walk walk = walk_cell(labels, cell);
    labels->records++;
    labels->lists += walk.is_list;
    labels->bit_pairs += walk.bits == 2;
    labels->gaps += span_is_blank(cell) || word_is_among(utf8_trimmed(cell), MISSING_WORDS DOUBTFUL_WORDS "none - ? ");
    survey_number(labels, cell);
    *stratum = -1;
    for (struct span label; labels->type != LABELS_NUMBER && next_label(&walk, &label);) {
        int32_t index = -1;
        if (!label_table_add(&labels->table, label, &index, error)) {
            return false;
        }
        const struct label_entry *entries = labels->table.entries;
        labels->overflows += index < 0;
        *stratum =
            *stratum < 0 || (index >= 0 && entries[index].records < entries[*stratum].records) ? index : *stratum;
    }
    return check_scratch(labels, error);
}

/* A label such as "billing,refund" whose parts are labels too, if most of those with a separator are so. */
static const char *find_joined_label(const struct label_table *table) {
    const char *found = NULL;
    int64_t margin = 0;
    for (const struct label_entry *entry = table->entries; entry < table->entries + table->count; entry++) {
        struct cell_walk walk = {span_of(entry->name), .splits = true};
        int parts = 0;
        int known = 0;
        for (struct span part; strpbrk(entry->name, SEPARATORS) && next_label(&walk, &part); parts++) {
            known += label_table_find(table, part) >= 0;
        }
        margin += parts < 2 ? 0 : known > 0 ? 1 : -1;
        found = parts >= 2 && known > 0 ? entry->name : found;
    }
    return margin > 0 ? found : NULL;
}

static bool check_numbers(const struct labels *labels, const char *field, snug_error *error) {
    if (labels->commas > 0 && labels->doubtful_commas == labels->commas) {
        return FAIL(error, SNUG_INVALID,
                    "the commas in '%.100s' may separate thousands or decimals. Save its numbers with a decimal point, "
                    "and nothing between thousands.",
                    field);
    }
    return labels->deviations > 0 || FAIL(error, SNUG_INVALID, "'%.100s' has %s, so there is nothing to learn.", field,
                                          labels->numbers > 0 ? "the same number in every record" : "no numbers");
}

static bool check_classes(const struct labels *labels, const char *field, snug_error *error) {
    const struct label_table *table = &labels->table;
    if (table->count < 2 && labels->overflows == 0) {
        return FAIL(error, SNUG_INVALID, "'%.100s' has %s label in every record, so there is nothing to learn.", field,
                    table->count ? "the same" : "no");
    }
    if (labels->overflows == 0 &&
        (labels->type == LABELS_MULTI || (double)table->count <= MAX_LABELS_PER_RECORD * (double)labels->records)) {
        return true;
    }
    if (labels->overflows > 0) {
        error_set(error, SNUG_INVALID,
                  "'%.100s' has more than %s different values, or one of over %d bytes, so it holds no labels.", field,
                  format_count(MAX_LABELS).text, MAX_LABEL_BYTES);
    } else {
        error_set(error, SNUG_INVALID, "'%.100s' has %s different values in %s records, so it holds no labels.", field,
                  format_count(table->count).text, format_count(labels->records).text);
    }
    error_append(error,
                 labels->numbers == labels->records ? " To predict it as a number, give --label-type number." : "");
    return false;
}

/* Numbers come first, by their values. */
static int compare_entries(const void *a, const void *b) {
    const char *names[] = {(*(const struct label_entry *const *)a)->name,
                           (*(const struct label_entry *const *)b)->name};
    double numbers[2];
    for (int i = 0; i < 2; i++) {
        numbers[i] = label_is_number(span_of(names[i]), &numbers[i]) ? numbers[i] : INFINITY;
    }
    return numbers[0] != numbers[1] ? (numbers[0] > numbers[1]) - (numbers[0] < numbers[1])
                                    : strcmp(names[0], names[1]);
}

static bool number_labels(struct labels *labels, snug_error *error) {
    struct label_table *table = &labels->table;
    struct label_entry **order =
        (struct label_entry **)memory_allocate(table->count, sizeof(struct label_entry *), error);
    bool ok = order && ((labels->names = json_array()) || FAIL_NO_MEMORY(error));
    for (int64_t i = 0; ok && i < table->count; i++) {
        order[i] = &table->entries[i];
    }
    if (ok) {
        qsort((void *)order, (size_t)table->count, sizeof(struct label_entry *), compare_entries);
    }
    for (int64_t i = 0; ok && i < table->count; i++) {
        order[i]->id = (int32_t)i;
        ok = json_array_append_new(labels->names, json_lossy_string(order[i]->name)) == 0 || FAIL_NO_MEMORY(error);
    }
    memory_free((void *)order);
    return ok;
}

/* A label that may as well mark the records that have none. */
static const char *find_doubtful_label(const struct labels *labels) {
    const struct label_table *table = &labels->table;
    for (const struct label_entry *entry = table->entries; entry < table->entries + table->count; entry++) {
        if (word_is_among(span_of(entry->name), DOUBTFUL_WORDS) ||
            (strcmp(entry->name, "-1") == 0 && label_table_find(table, span_of("0")) >= 0 &&
             (double)entry->records < MAX_UNLABELLED_SHARE * (double)labels->records)) {
            return entry->name;
        }
    }
    return NULL;
}

static bool guess_type(struct labels *labels, const char *field, snug_error *error) {
    const int64_t filled = labels->records - labels->gaps;
    const bool are_decimals = labels->has_fraction && (double)labels->numbers >= MIN_NUMBER_SHARE * (double)filled;
    const char *joined = find_joined_label(&labels->table);
    const char *doubtful = are_decimals || labels->lists > 0 ? NULL : find_doubtful_label(labels);
    if (joined) {
        return FAIL(error, SNUG_INVALID,
                    "in '%.100s', '%s' may be several labels or one%s. Say which, with --label-type multi or "
                    "--label-type %s.",
                    field, span_excerpt(span_of(joined), 60).text, are_decimals ? " number" : "",
                    are_decimals ? "number" : "single");
    }
    if (labels->lists > 0 && 2 * labels->lists < filled) {
        return FAIL(error, SNUG_INVALID,
                    "'%.100s' has a list in only %s of %s records. Say whether a record has one label or several, "
                    "with --label-type single or --label-type multi.",
                    field, format_count(labels->lists).text, format_count(filled).text);
    }
    labels->type = labels->lists > 0 ? LABELS_MULTI : are_decimals ? LABELS_NUMBER : LABELS_SINGLE;
    return !doubtful || FAIL(error, SNUG_INVALID,
                             "in '%.100s', '%s' may be a label or mark records that have none. Empty those cells, or "
                             "give --label-type single to learn it as a label.",
                             field, doubtful);
}

bool labels_conclude(struct labels *labels, const char *field, snug_error *error) {
    if (labels->lists > 0 && labels->bit_pairs == labels->lists) {
        return FAIL(error, SNUG_INVALID,
                    "'%.100s' has marks for two labels, as in [0, 1]. Write the names of the labels that apply, as in "
                    "[\"spam\"].",
                    field);
    }
    if (labels->type == LABELS_AUTO && !guess_type(labels, field, error)) {
        return false;
    }
    if (labels->type == LABELS_NUMBER) {
        label_table_free(&labels->table);
        return check_numbers(labels, field, error);
    }
    return check_classes(labels, field, error) && number_labels(labels, error);
}

bool labels_add_known(struct labels *labels, const char *name, int32_t number, snug_error *error) {
    const int64_t before = labels->table.count;
    int32_t index = -1;
    bool ok = label_table_add(&labels->table, span_of(name), &index, error);
    if (ok && labels->table.count > before) {
        labels->table.entries[index].id = number;
    }
    return ok;
}

bool labels_encode(struct labels *labels, const struct document_piece *record, struct token_list *numbers,
                   bool *is_labelled, snug_error *error) {
    if (labels->type == LABELS_NUMBER) {
        double value = 0;
        uint32_t bits = 0;
        *is_labelled = label_is_number(record->label, &value);
        memcpy(&bits, &(float){*is_labelled ? (float)value : 0}, sizeof bits);
        return token_list_append(numbers, (int32_t[]){(int32_t)(bits >> 16), (int32_t)(bits & UINT16_MAX)},
                                 NUMBER_HALVES, error);
    }
    struct cell_walk walk = walk_cell(labels, record->label);
    bool has_unknown = false;
    bool ok = true;
    /* A cell that is a known label as a whole was not split when that label was counted. */
    walk.splits &= label_table_find(&labels->table, record->label) < 0;
    for (struct span label; ok && next_label(&walk, &label);) {
        const int32_t index = label_table_find(&labels->table, label);
        labels->first_unknown =
            index < 0 && !*labels->first_unknown.text ? span_excerpt(utf8_trimmed(label), 60) : labels->first_unknown;
        has_unknown |= index < 0;
        ok = token_list_add(numbers, index < 0 ? UNKNOWN_LABEL : labels->table.entries[index].id, error) &&
             (numbers->count <= MAX_BUNDLE_LABELS || FAIL(error, SNUG_INVALID, "%s has more than %d labels.",
                                                          record_place_text(record->place).text, MAX_BUNDLE_LABELS));
    }
    labels->unknown_records += has_unknown;
    *is_labelled = numbers->count > 0 || walk.is_list;
    return ok && check_scratch(labels, error);
}

void labels_free(struct labels *labels) {
    label_table_free(&labels->table);
    json_decref(labels->names);
    buffer_free(&labels->scratch[0]);
    buffer_free(&labels->scratch[1]);
    *labels = (struct labels){0};
}
