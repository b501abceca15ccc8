/* Shows a classifier's confusion matrix and its most confident mistakes, from the file of a validation. */
#include "app/report/html.h"
#include "app/report/sections.h"
#include "base/numbers.h"

/* With more labels than this, the matrix has those that are most often confused. */
enum { MAX_SHOWN_LABELS = 20 };

struct ranked_label {
    const char *name;
    int64_t confusions;
};

static int64_t count_of(const json_t *confusion, const char *label, const char *predicted) {
    return json_integer_value(json_object_get(json_object_get(confusion, label), predicted));
}

/* Counts, for each label, the mistakes that it is on either side of. */
static bool count_confusions(json_t *confusion, json_t *totals, snug_error *error) {
    const char *names[2] = {NULL, NULL};
    json_t *row = NULL;
    json_t *count = NULL;
    bool ok = true;
    json_object_foreach (confusion, names[0], row) {
        json_object_foreach (row, names[1], count) {
            const int64_t mistakes =
                strcmp(names[0], names[1]) == 0 ? 0 : clamp64(json_integer_value(count), 0, INT32_MAX);
            for (int i = 0; ok && i < 2; i++) {
                ok = json_put(totals, names[i],
                              json_integer(json_integer_value(json_object_get(totals, names[i])) + mistakes), error);
            }
        }
    }
    return ok;
}

static int rank_labels(json_t *totals, struct ranked_label *labels) {
    const char *name = NULL;
    json_t *total = NULL;
    int count = 0;
    json_object_foreach (totals, name, total) {
        int place = count;
        for (; place > 0 && labels[place - 1].confusions < json_integer_value(total); place--) {
            labels[place] = labels[place - 1];
        }
        labels[place] = (struct ranked_label){name, json_integer_value(total)};
        count += count < MAX_SHOWN_LABELS;
    }
    return count;
}

static void append_matrix(struct buffer *page, json_t *confusion, json_t *totals) {
    struct ranked_label labels[MAX_SHOWN_LABELS + 1];
    const int count = rank_labels(totals, labels);
    buffer_print(page,
                 "<h4>Confusion matrix</h4><p class=\"quiet\">A row is a true label, and a column the prediction with "
                 "that number.%s</p>\n<table><tr><th></th>",
                 json_object_size(totals) > MAX_SHOWN_LABELS ? " These are the labels with the most mistakes." : "");
    for (int i = 0; i < count; i++) {
        buffer_print(page, "<th>%d</th>", i + 1);
    }
    buffer_print(page, "</tr>\n");
    for (int i = 0; i < count; i++) {
        buffer_print(page, "<tr>");
        html_element(page, "th", path_format("%d %s", i + 1, labels[i].name).text);
        for (int j = 0; j < count; j++) {
            const int64_t records = count_of(confusion, labels[i].name, labels[j].name);
            html_element(page, i == j ? "th" : "td", records > 0 ? format_count(records).text : "");
        }
        buffer_print(page, "</tr>\n");
    }
    buffer_print(page, "</table>\n");
}

static void append_confident(struct buffer *page, const json_t *mistakes) {
    buffer_print(page, "<h4>The most confident mistakes</h4><table>");
    html_headings(page, "text|label|prediction|probability");
    for (size_t i = 0; i < json_array_size(mistakes); i++) {
        const json_t *mistake = json_array_get(mistakes, i);
        buffer_print(page, "<tr>");
        html_element(page, "td class=\"text\" dir=\"auto\"", json_text_or(mistake, "text", ""));
        html_element(page, "td", json_text_or(mistake, "label", ""));
        html_element(page, "td", json_text_or(mistake, "predicted", ""));
        buffer_print(page, "<td>%.3f</td></tr>\n", json_number_value(json_object_get(mistake, "score")));
    }
    buffer_print(page, "</table>\n");
}

bool append_mistakes(struct buffer *page, const char *path, snug_error *error) {
    json_t *details = json_read_object(path, 0, error);
    json_t *totals = json_object();
    bool ok = details && count_confusions(json_object_get(details, "confusion"), totals, error);
    if (ok) {
        html_element(page, "p class=\"quiet\"", path_format("From %s.", path).text);
        append_matrix(page, json_object_get(details, "confusion"), totals);
        append_confident(page, json_object_get(details, "mistakes"));
    }
    json_decref(totals);
    json_decref(details);
    return ok;
}
