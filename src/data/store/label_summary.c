/* Describes a data set's labels as JSON, and turns that into text and warnings. */
#include "data/store/label_summary.h"

#include "base/name_index.h"
#include "base/observer.h"
#include "data/readers/spans.h"

#include <math.h>

json_t *label_summary_json(const struct labels *labels) {
    if (labels->type == LABELS_NUMBER) {
        return json_pack("{ss sf sf}", "type", label_type_names[labels->type], "mean", labels->mean, "spread",
                         sqrt(labels->deviations / (double)max64(labels->numbers, 1)));
    }
    int merged = 0;
    const char *example = "";
    for (int64_t i = 0; i < labels->table.count; i++) {
        merged += labels->table.entries[i].has_variants;
        example = labels->table.entries[i].has_variants ? labels->table.entries[i].name : example;
    }
    // clang-format off
    return json_pack("{ss sO* si so sI so}",
                     "type", label_type_names[labels->type],
                     "names", labels->names,
                     "merged", merged,
                     "merged_example", json_lossy_string(span_excerpt(span_of(example), 60).text),
                     "unknown_records", (json_int_t)labels->unknown_records,
                     "unknown_example", json_lossy_string(labels->first_unknown.text));
    // clang-format on
}

enum label_type label_summary_type(const json_t *summary) {
    const int type = name_index(json_text_or(summary, "type", ""), label_type_names, COUNT_OF(label_type_names));
    const json_t *names = json_object_get(summary, "names");
    bool has_names = json_array_size(names) >= 2 && json_array_size(names) <= MAX_LABELS;
    for (size_t i = 0; i < json_array_size(names); i++) {
        has_names &= json_is_string(json_array_get(names, i));
    }
    return type == LABELS_NUMBER || (type > LABELS_AUTO && has_names) ? (enum label_type)type : LABELS_AUTO;
}

struct label label_summary_text(const json_t *summary) {
    const enum label_type type = label_summary_type(summary);
    return type == LABELS_NUMBER
               ? format_label("numbers of mean %.4g and standard deviation %.4g",
                              json_number_value(json_object_get(summary, "mean")),
                              json_number_value(json_object_get(summary, "spread")))
               : format_label("%s labels, %s for each record",
                              format_count((int64_t)json_array_size(json_object_get(summary, "names"))).text,
                              type == LABELS_MULTI ? "any number" : "one");
}

void label_summary_report(const json_t *summary, const snug_observer *observer) {
    const int64_t merged = json_integer_value(json_object_get(summary, "merged"));
    const int64_t unknown = json_integer_value(json_object_get(summary, "unknown_records"));
    if (merged > 0) {
        report(observer, SNUG_EVENT_NOTE,
               "Spellings that differ only in case or spacing count as one, for %s label%s, such as '%s'.",
               format_count(merged).text, plural(merged), json_text_or(summary, "merged_example", ""));
    }
    label_report_unknown(observer, unknown, json_text_or(summary, "unknown_example", ""));
}

void label_report_unknown(const snug_observer *observer, int64_t unknown, const char *example) {
    if (unknown > 0) {
        report(observer, SNUG_EVENT_WARNING,
               "%s scored record%s a label that is not trained on, such as '%s'. That counts as a mistake, and is not "
               "in the loss.",
               format_count(unknown).text, unknown == 1 ? " has" : "s have", example);
    }
}
