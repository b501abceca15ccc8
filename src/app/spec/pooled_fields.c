/* Recognises labelled texts, and pairs for embeddings, by the names that their fields commonly have. */
#include "app/spec/pooled_fields.h"

#include "app/spec/reading.h"
#include "data/records/chat_sample.h"
#include "data/store/label_fields.h"
#include "models/family.h"

/* The first MATCHING_PAIRS say by their names that the texts belong together. The others do unless there is a label. */
static const char *const pair_names[][PIECE_TEXTS] = {
    {"anchor", "positive"},     {"query", "positive"},        {"query", "answer"},        {"query", "passage"},
    {"query", "document"},      {"question", "answer"},       {"question", "passage"},    {"source", "target"},
    {"sentence1", "sentence2"}, {"sentence_a", "sentence_b"}, {"question1", "question2"}, {"question", "sentence"},
    {"premise", "hypothesis"},  {"text", "text_pair"},        {"text1", "text2"},         {"text_a", "text_b"}};
enum { MATCHING_PAIRS = 2 };

struct finder {
    snug_options *options;
    const snug_options *data;
    const struct input_format *trained;
    struct found_fields *found;
    struct inputs inputs;
    struct read_settings reading;
    struct fields sample; /* empty if the fields cannot be read ahead */
};

static bool has_field(const struct finder *finder, const char *name) {
    return name && (strchr(name, '{') || fields_sight(&finder->sample, name).exists);
}

/* What the model was trained on holds for data that cannot be read ahead. */
static bool has_trained_field(const struct finder *finder, const char *name) {
    return name && (finder->sample.count == 0 || has_field(finder, name));
}

static void name_field(const struct finder *finder, struct option *option, const char *name) {
    struct found_fields *found = finder->found;
    const int index = found->count++;
    found->names[index] = format_label("%s", name);
    /* A pattern may be longer than a label, and its text outlasts the options. */
    found->texts[index] = strcmp(found->names[index].text, name) == 0 ? found->names[index].text : (char *)name;
    *option = (struct option){.known = true, .texts = {.items = &found->texts[index], .count = 1}};
}

static const char *find_label(const struct finder *finder) {
    return has_trained_field(finder, finder->trained->label_field) ? finder->trained->label_field
           : has_field(finder, "label")                            ? "label"
           : has_field(finder, "labels")                           ? "labels"
                                                                   : NULL;
}

/* The first corpus's own label field, or else the run's. NULL if neither has one yet. */
static const char *label_of(const struct finder *finder) {
    return option_text(finder->data->label_field.known ? &finder->data->label_field : &finder->options->label_field);
}

static bool is_label(const struct finder *finder, const char *name) {
    return label_of(finder) && field_path_after(name, span_of(label_of(finder)));
}

/* Fills in the names of two fields that make a pair, and returns whether there are any. */
static bool find_pair(const struct finder *finder, bool must_match, const char **names) {
    const bool has_grades = find_label(finder) || has_field(finder, "score");
    names[0] = finder->trained->source_field;
    names[1] = finder->trained->target_field;
    bool is_found = has_trained_field(finder, names[0]) && has_trained_field(finder, names[1]);
    for (int i = 0; !is_found && i < (must_match && has_grades ? MATCHING_PAIRS : COUNT_OF(pair_names)); i++) {
        names[0] = pair_names[i][0];
        names[1] = pair_names[i][1];
        is_found = has_field(finder, names[0]) && has_field(finder, names[1]) && !is_label(finder, names[0]) &&
                   !is_label(finder, names[1]);
    }
    return is_found;
}

static bool name_pair(const struct finder *finder, bool must_match) {
    const char *names[PIECE_TEXTS];
    bool is_found = find_pair(finder, must_match, names);
    if (is_found) {
        name_field(finder, &finder->options->source_field, names[0]);
        name_field(finder, &finder->options->target_field, names[1]);
    }
    return is_found;
}

static const char *file_of(const struct finder *finder) {
    return input_name(finder->inputs.items);
}

/* The text is chosen as for any other task, among the fields that are no labels and no numbers. */
static bool name_text(struct finder *finder, snug_error *error) {
    struct fields others = {0};
    for (const struct field *field = finder->sample.items; field < finder->sample.items + finder->sample.count;
         field++) {
        if (!is_label(finder, field_own_name(field)) && field->stats.letter_bytes > 0) {
            fields_append(&others, field);
        }
    }
    const struct field *text = fields_choose_text(&others);
    const char *name = has_trained_field(finder, finder->trained->text_field) ? finder->trained->text_field
                       : finder->sample.count == 0                            ? "text"
                       : text                                                 ? field_own_name(text)
                                                                              : NULL;
    if (name) {
        name_field(finder, &finder->options->text_field, name);
    } else {
        error_set(error, SNUG_INVALID,
                  "%s: say which field holds the text, with --text-field NAME. A pattern such as '{subject} {body}' "
                  "joins several, and --source-field with --target-field names a pair.",
                  file_of(finder));
        fields_append_list(&finder->sample, error);
    }
    bool ok = (!others.failed || FAIL_NO_MEMORY(error)) && name;
    fields_free(&others);
    return ok;
}

static bool name_labelled(struct finder *finder, snug_error *error) {
    snug_options *options = finder->options;
    if (!options->label_field.known && (label_of(finder) || find_label(finder) || finder->sample.count == 0)) {
        name_field(finder, &options->label_field,
                   label_of(finder)     ? label_of(finder)
                   : find_label(finder) ? find_label(finder)
                                        : "label");
    }
    const char *label = label_of(finder);
    /* A column may be named by its number. */
    const bool is_missing = !label || (finder->sample.count > 0 && !has_field(finder, label) &&
                                       !fields_read_one(&finder->inputs, finder->reading, label));
    if (is_missing) {
        error_set(error, SNUG_INVALID,
                  label ? "%s has no field '%.200s'."
                        : "%s has no field 'label'. Name the labels with --label-field.%.0s",
                  file_of(finder), label ? label : "");
        return labels_suggest_fields(&finder->inputs, finder->reading, error);
    }
    const bool has_one_text = has_trained_field(finder, finder->trained->text_field) ||
                              (has_field(finder, "text") && !has_field(finder, "text_pair") &&
                               !has_trained_field(finder, finder->trained->source_field));
    return finder->data->text_field.known || finder->data->source_field.known || finder->data->target_field.known ||
           (!has_one_text && name_pair(finder, false)) || name_text(finder, error);
}

static bool name_matching(struct finder *finder, snug_error *error) {
    const snug_options *data = finder->data;
    const char *negative = has_field(finder, finder->trained->negative_field) ? finder->trained->negative_field
                           : has_field(finder, "negative_1")                  ? "negative_1"
                                                                              : "negative";
    if (!data->negative_field.known && has_field(finder, negative)) {
        name_field(finder, &finder->options->negative_field, negative);
    }
    if (data->source_field.known || data->target_field.known || name_pair(finder, true) || finder->sample.count == 0) {
        return true;
    }
    error_set(error, SNUG_INVALID,
              "%s: embeddings are learned from pairs of texts that belong together. Name them with --source-field and "
              "--target-field, in records that all match.",
              file_of(finder));
    return fields_append_list(&finder->sample, error);
}

static int64_t guess_task(const struct finder *finder, const struct model_config *config) {
    const bool evaluates = finder->options->command == COMMAND_EVAL;
    if (config->head.output == OUTPUT_LABELS || (!evaluates && find_label(finder))) {
        return TASK_CLASSIFY;
    }
    const bool has_pairs = options_name_pairs(finder->data) ||
                           (!finder->data->text_field.known && find_pair(finder, true, (const char *[PIECE_TEXTS]){0}));
    return has_pairs || (evaluates && config->head.output == OUTPUT_EMBEDDING) ? TASK_EMBED : TASK_AUTO;
}

/* Refuses a guess that would leave the records' labels or grades unread. */
static bool check_guess(const struct finder *finder, int64_t task, snug_error *error) {
    if (finder->options->command == COMMAND_EVAL || finder->sample.count < 2) {
        return true;
    }
    if (task == TASK_EMBED && has_field(finder, "score") && !has_field(finder, "positive")) {
        return FAIL(error, SNUG_INVALID,
                    "%s has a field 'score', so its pairs may not all match. Give --label-field score to predict that, "
                    "or --task embed if they do.",
                    file_of(finder));
    }
    if (task != TASK_AUTO || finder->data->text_field.known) {
        return true;
    }
    error_set(error, SNUG_INVALID,
              "%s: give --label-field to train a classifier, or --task text to learn the text alone.", file_of(finder));
    return labels_append_fields(&finder->inputs, finder->reading, error) == 0;
}

static bool check_options(const snug_options *options, snug_error *error) {
    const int64_t task = options->task.integer;
    const char *needless = task != TASK_CLASSIFY && options->label_field.known   ? "label-field"
                           : task != TASK_EMBED && options->negative_field.known ? "negative-field"
                           : task == TASK_EMBED && options->text_field.known     ? "text-field"
                           : task == TASK_CLASSIFY && options->source.known      ? "source"
                           : options_pool(options) && options->chat.integer      ? "chat"
                                                                                 : NULL;
    return !needless || FAIL(error, SNUG_INVALID, "--%s does not go with --task %s.", needless,
                             option_choice(option_lookup(COMMAND_TRAIN, "task"), task).text);
}

bool resolve_pooled_fields(snug_options *options, const snug_options *data, const struct model_config *config,
                           struct found_fields *found, snug_error *error) {
    int64_t *task = &options->task.integer;
    *task = *task                        ? *task
            : data->label_field.known    ? TASK_CLASSIFY
            : data->negative_field.known ? TASK_EMBED
                                         : TASK_AUTO;
    const bool guesses =
        *task == TASK_AUTO && config && (config->family->is_bidirectional || config->head.output != OUTPUT_TOKENS);
    if (options->resumes || (!guesses && !options_pool(options))) {
        return check_options(options, error);
    }
    struct finder finder = {
        options, data, config ? &config->input : &(struct input_format){0}, found,
        .reading = reading_of(
            &(snug_options){.data_format = data->data_format, .encoding = data->encoding, .header = data->header}, 0,
            NULL)};
    snug_error unlisted = {0}; /* the real reading reports a missing file */
    IGNORE_RESULT(spare_memory(options, READER_BYTES, &finder.reading.spare_bytes, &unlisted));
    finder.reading.spare_bytes = max64(finder.reading.spare_bytes, 0);
    finder.reading.fields[0] = "text"; /* a named field makes a table of a file whose name gives no format */
    bool ok = !data->data.known || !inputs_of_data(&finder.inputs, data, &unlisted) ||
              fields_read_sample(&finder.inputs, finder.reading, &finder.sample, error);
    *task = guesses ? guess_task(&finder, config) : *task;
    ok = ok && (!guesses || check_guess(&finder, *task, error)) && check_options(options, error) &&
         (*task != TASK_CLASSIFY || name_labelled(&finder, error)) &&
         (*task != TASK_EMBED || name_matching(&finder, error));
    fields_free(&finder.sample);
    inputs_free(&finder.inputs);
    return ok;
}
