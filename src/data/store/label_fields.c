/* Reads a data set for its fields or its labels alone. */
#include "data/store/label_fields.h"

#include "data/store/label_summary.h"

enum { MAX_JUDGED_FIELDS = 50, MAX_SUGGESTED_FIELDS = 8, JUDGED_RECORDS = 100000 };

struct label_reading {
    struct labels *labels;
    int64_t limit; /* of records */
};

static struct read_settings quietly(struct read_settings reading) {
    reading.explains = false;
    reading.is_repeat = reading.skips_broken = true;
    return reading;
}

static bool stop_at_once(void *context, const struct document_piece *piece, snug_error *error) {
    (void)context;
    (void)piece;
    return FAIL(error, SNUG_STOPPED, "enough.");
}

bool fields_read_sample(const struct inputs *inputs, struct read_settings reading, struct fields *fields,
                        snug_error *error) {
    snug_error ending = {0};
    if (inputs->count == 0 || inputs->columns > 0 || (inputs->items->is_pipe && !inputs->items->copy)) {
        return true;
    }
    reading = quietly(reading);
    reading.sample = fields;
    return read_documents(&(struct inputs){inputs->items, 1}, &reading, stop_at_once, NULL, &(struct read_counts){0},
                          &ending) ||
           ending.status != SNUG_FAILED || FAIL(error, SNUG_FAILED, "%s", ending.message);
}

bool fields_read_one(const struct inputs *inputs, struct read_settings reading, const char *name) {
    snug_error ending = {0};
    reading = quietly(reading);
    reading.fields[0] = name;
    reading.skips_broken = false;
    return read_documents(&(struct inputs){inputs->items, 1}, &reading, stop_at_once, NULL, &(struct read_counts){0},
                          &ending) ||
           ending.status != SNUG_INVALID;
}

static bool survey_piece(void *context, const struct document_piece *piece, snug_error *error) {
    struct label_reading *reading = context;
    return labels_survey(reading->labels, piece->label, &(int32_t){0}, error) &&
           (reading->labels->records < reading->limit || FAIL(error, SNUG_STOPPED, "enough."));
}

bool labels_read(struct labels *labels, const struct inputs *inputs, struct read_settings reading, snug_error *error) {
    reading = quietly(reading);
    return read_documents(inputs, &reading, survey_piece, &(struct label_reading){labels, INT64_MAX},
                          &(struct read_counts){0}, error);
}

/* What the field's labels would be. Empty if it would not serve. */
static struct label judge_field(const struct inputs *inputs, struct read_settings reading, const char *name) {
    struct labels labels = {0};
    snug_error ending = {0};
    reading.label_field = name;
    reading.fields[1] = NULL;
    const bool serves =
        (read_documents(inputs, &reading, survey_piece, &(struct label_reading){&labels, JUDGED_RECORDS},
                        &(struct read_counts){0}, &ending) ||
         labels.records == JUDGED_RECORDS) &&
        labels_conclude(&labels, name, &ending);
    json_t *summary = serves ? label_summary_json(&labels) : NULL;
    const struct label verdict = summary ? label_summary_text(summary) : (struct label){{0}};
    json_decref(summary);
    labels_free(&labels);
    return verdict;
}

int labels_append_fields(const struct inputs *inputs, struct read_settings reading, snug_error *error) {
    struct fields fields = {0};
    int suggested = 0;
    reading = quietly(reading);
    reading.activity = NULL;
    IGNORE_RESULT(fields_read_sample(inputs, reading, &fields, &(snug_error){0}));
    /* Labels are read beside a text, for which the field with the most letters serves. */
    for (int64_t i = 0, most = -1; i < fields.count; most = max64(most, fields.items[i++].stats.letter_bytes)) {
        reading.fields[0] =
            fields.items[i].stats.letter_bytes > most ? field_own_name(&fields.items[i]) : reading.fields[0];
    }
    for (int64_t i = 0; i < min64(fields.count, MAX_JUDGED_FIELDS) && suggested < MAX_SUGGESTED_FIELDS; i++) {
        /* A list is sampled item by item, and its first item stands for it. */
        const char *own = field_own_name(&fields.items[i]);
        const char *index = field_path_index(own);
        const struct label name = format_label("%.*s", index ? (int)(index - own) : (int)strlen(own), own);
        const struct label verdict =
            (index && strcmp(index, ".0") != 0) ? (struct label){{0}} : judge_field(inputs, reading, name.text);
        if (*verdict.text) {
            error_append(error, "%s\n  --label-field %-16s %s", suggested++ == 0 ? " These fields would serve:" : "",
                         name.text, verdict.text);
        }
    }
    error_append(error, suggested == 0 && fields.count > 0 ? " No other field would serve." : "");
    fields_free(&fields);
    return suggested;
}

bool labels_suggest_fields(const struct inputs *inputs, struct read_settings reading, snug_error *error) {
    labels_append_fields(inputs, reading, error);
    return false;
}
