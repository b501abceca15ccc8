/* Finds labels by a hash of their folded text, with open addressing. */
#include "data/store/label_table.h"

#include "base/checksum.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "data/readers/spans.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SLOTS = 2 * MAX_LABELS, MAX_NUMBER_BYTES = 40, MAX_FOLDED_CODES = 4 * MAX_LABEL_BYTES };

bool label_is_number(struct span label, double *number) {
    char text[MAX_NUMBER_BYTES + 1];
    char *end = NULL;
    label = utf8_trimmed(label);
    if (label.length == 0 || label.length > MAX_NUMBER_BYTES || !strchr(DIGITS "+-.", *label.text)) {
        return false;
    }
    for (int64_t i = 0; i < label.length; i++) {
        text[i] = (char)(label.text[i] == ',' ? '.' : label.text[i]);
    }
    text[label.length] = '\0';
    *number = strtod(text, &end) + 0.0; /* the sum turns -0 into 0 */
    return !*end && (int64_t)strspn(text, DIGITS "+-.eE") == label.length && fabs(*number) <= FLT_MAX;
}

/* A whole number that is written as 3 or as 3.0 loses its fraction. Codes such as 007 and 7 stay apart. */
static struct span plain_spelling(struct span label) {
    double number = 0;
    label = utf8_trimmed(label);
    const int64_t point = span_find(label, 0, span_of("."));
    const bool is_whole = point > 0 && point < label.length && span_strip_end(label, "0").length == point + 1 &&
                          label_is_number(label, &number);
    return is_whole ? span_between(label, 0, point) : label;
}

static uint64_t key_of(struct span label) {
    int32_t codes[MAX_FOLDED_CODES];
    const int64_t count = utf8proc_decompose((const uint8_t *)label.text, label.length, codes, MAX_FOLDED_CODES,
                                             UTF8PROC_CASEFOLD | UTF8PROC_DECOMPOSE);
    if (count < 0 || count > MAX_FOLDED_CODES) {
        return hash_bytes(label.text, label.length);
    }
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++) {
        codes[kept] = codes[i];
        kept += !unicode_is_space(codes[i]);
    }
    return hash_bytes(codes, kept * (int64_t)sizeof *codes);
}

static int32_t *slot_of(const struct label_table *table, uint64_t key) {
    uint64_t at = key % SLOTS;
    while (table->slots[at] && table->entries[table->slots[at] - 1].key != key) {
        at = (at + 1) % SLOTS;
    }
    return &table->slots[at];
}

int32_t label_table_find(const struct label_table *table, struct span label) {
    label = plain_spelling(label);
    return table->slots && label.length <= MAX_LABEL_BYTES ? *slot_of(table, key_of(label)) - 1 : -1;
}

static bool vote(struct label_entry *entry, struct span label, snug_error *error) {
    const bool is_same = entry->name && spans_equal(span_of(entry->name), label);
    entry->has_variants |= entry->name && !is_same;
    entry->records++;
    if (is_same || entry->votes > 0) {
        entry->votes += is_same ? 1 : -1;
        return true;
    }
    char *name = memory_allocate(label.length + 1, 1, error);
    if (name) {
        memory_free(entry->name);
        entry->name = memcpy(name, label.text, (size_t)label.length);
        entry->votes = 1;
    }
    return name != NULL;
}

bool label_table_add(struct label_table *table, struct span label, int32_t *index, snug_error *error) {
    *index = -1;
    label = plain_spelling(label);
    if (label.length > MAX_LABEL_BYTES) {
        return true;
    }
    if (!table->slots && !(table->slots = memory_allocate(SLOTS, sizeof *table->slots, error))) {
        return false;
    }
    const uint64_t key = key_of(label);
    int32_t *slot = slot_of(table, key);
    if (!*slot && table->count < MAX_LABELS) {
        if (!memory_reserve(&table->entries, &table->capacity, table->count + 1, sizeof *table->entries, error)) {
            return false;
        }
        table->entries[table->count] = (struct label_entry){.key = key, .id = (int32_t)table->count};
        *slot = (int32_t)++table->count;
    }
    *index = *slot - 1;
    return *index < 0 || vote(&table->entries[*index], label, error);
}

void label_table_free(struct label_table *table) {
    for (int64_t i = 0; i < table->count; i++) {
        memory_free(table->entries[i].name);
    }
    memory_free(table->entries);
    memory_free(table->slots);
    *table = (struct label_table){0};
}
