/* Turns the data options into lists of files and settings for the readers. */
#include "app/spec/reading.h"

#include "base/observer.h"
#include "data/template/sources.h"
#include "os/system.h"

struct read_settings reading_of(const snug_options *options, int64_t spare_bytes, const snug_observer *observer) {
    bool has_pairs = options_name_pairs(options);
    const char *source = option_text(options->text_field.known ? &options->text_field : &options->source_field);
    const char *target = option_text(&options->target_field);
    return (struct read_settings){
        .format = (enum data_format)options->data_format.integer,
        .rule = (enum document_rule)options->documents.integer,
        .encoding = option_text(&options->encoding),
        .fields = {source || !has_pairs ? source : "source", target || !has_pairs ? target : "target"},
        .label_field = option_text(&options->label_field),
        .negative_field = option_text(&options->negative_field),
        .takes_preferences = options->task.integer == TASK_DPO,
        .languages = {option_text(&options->source_language), option_text(&options->target_language)},
        .header = (enum header_rule)options->header.integer,
        .skips_broken = options->bad_records.integer != 0,
        .trusts_alignment = options->alignment.integer == ALIGNMENT_TRUST,
        .spare_bytes = spare_bytes,
        .observer = observer,
        .prefix = option_text(&options->prefix),
        .conversations = options->task.integer == TASK_DPO ? CONVERSATIONS_EXPECTED
                         : !options->chat.integer          ? CONVERSATIONS_REFUSED
                         : has_pairs                       ? CONVERSATIONS_OF_PAIRS
                                                           : CONVERSATIONS_EXPECTED,
    };
}

struct read_settings reading_for_task(const snug_options *options, const struct task *task, int64_t spare_bytes,
                                      const snug_observer *observer) {
    struct read_settings reading = reading_of(options, spare_bytes, observer);
    for (int i = 0; i < PIECE_TEXTS; i++) {
        reading.fields[i] = reading.fields[i] ? reading.fields[i] : task->default_fields[i];
    }
    return reading;
}

bool options_name_tmx(const snug_options *options) {
    enum data_format format = (enum data_format)options->data_format.integer;
    return options->data.known && (format ? format : format_by_name(option_text(&options->data))) == FORMAT_TMX;
}

bool options_name_pairs(const snug_options *options) {
    if (options->task.integer == TASK_CLASSIFY) {
        return options->source_field.known || options->target_field.known;
    }
    bool has_languages = options->source_language.known || options->target_language.known || options_name_tmx(options);
    return (has_languages && !options->text_field.known) || options->has_paired_corpora || options->source.known ||
           options->target.known || options->source_field.known || options->target_field.known ||
           options->valid_source.known || options->valid_target.known || options->prefix.known;
}

bool options_name_answers(const snug_options *options) {
    return options_name_pairs(options) || options->chat.integer;
}

static struct list_settings listing_of(const snug_options *options, enum input_use use) {
    return (struct list_settings){
        .skipped = option_text(&options->out), .kind = (enum data_kind)options->data_kind.integer, .use = use};
}

/* Lists the files of a path option. A prepared store is refused, since it holds no text. */
static bool list_option(struct inputs *inputs, const struct option *paths, struct list_settings listing,
                        snug_error *error) {
    for (int64_t i = 0; i < paths->texts.count; i++) {
        const char *path = paths->texts.items[i];
        if (store_locate(path).text[0]) {
            return FAIL(
                error, SNUG_INVALID,
                "%s is a prepared store, which holds tokens and no text. Only training takes one, as its only --data.",
                path);
        }
    }
    return inputs_list_for(inputs, &paths->texts, &listing, error);
}

static bool see_first(void *context, const struct document_piece *piece, snug_error *error) {
    *(enum first_record *)context = piece->is_conversation ? FIRST_IS_CONVERSATION : FIRST_IS_TEXT;
    return FAIL(error, SNUG_STOPPED, "enough.");
}

bool try_first_record(const snug_options *options, struct read_settings reading, enum first_record *first,
                      snug_error *error) {
    struct inputs inputs = {0};
    snug_error ending = {0};
    reading.skips_broken = true;
    *first = FIRST_IS_UNKNOWN;
    /* A budget that is too small even for reading is refused later, and that message must be about the right task. */
    IGNORE_RESULT(spare_memory(options, READER_BYTES, &reading.spare_bytes, &(snug_error){0}));
    reading.spare_bytes = max64(reading.spare_bytes, 0);
    bool ok = !options->data.known || inputs_of_data(&inputs, options, &ending);
    if (ok && inputs.count > 0 && !inputs.items[0].is_pipe) {
        struct inputs one = inputs;
        one.count = 1;
        *first = FIRST_IS_UNREADABLE;
        ok = read_documents(&one, &reading, see_first, first, &(struct read_counts){0}, &ending);
    }
    inputs_free(&inputs);
    return ok || ending.status != SNUG_FAILED || FAIL(error, SNUG_FAILED, "%s", ending.message);
}

/* Whether the user has asked for a chat template, or the tokenizer has one. */
static bool has_chat_template(const snug_options *options, const char *tokenizer, bool *found, snug_error *error) {
    json_t *templates = NULL;
    *found = !tokenizer || options->chat_template.known || options->template_args.known;
    bool ok = *found || !*tokenizer || chat_templates_read(tokenizer, &templates, error);
    *found |= json_object_size(templates) > 0;
    json_decref(templates);
    return ok;
}

static void name_pair_fields(snug_options *options, const struct chat_finding *finding) {
    struct option *fields[PIECE_TEXTS] = {&options->source_field, &options->target_field};
    for (int i = 0; i < PIECE_TEXTS; i++) {
        *fields[i] = (struct option){.known = true, .texts = {.items = (char **)finding->pair_fields[i], .count = 1}};
    }
}

bool resolve_named_completions(snug_options *options, const char *tokenizer, snug_error *error) {
    bool is_chat = false;
    bool is_open = !options->chat.given && !options->prefix.known && options->source_field.given &&
                   options->target_field.given && options->source_field.known && options->target_field.known &&
                   strcmp(option_text(&options->source_field), "prompt") == 0 &&
                   strcmp(option_text(&options->target_field), "completion") == 0;
    bool ok = !is_open || has_chat_template(options, tokenizer, &is_chat, error);
    options->chat.integer |= is_chat;
    return ok;
}

bool resolve_kind_of_data(snug_options *options, bool has_encoder, const char *tokenizer, snug_error *error) {
    bool names_fields = options->text_field.known || options->source_field.known || options->target_field.known ||
                        options->source.known || options->target.known;
    if (names_fields || options->chat.integer || options_name_tmx(options) ||
        (!has_encoder && options_name_pairs(options))) {
        return true;
    }
    struct chat_finding finding = {0};
    struct read_settings reading = reading_of(options, 0, NULL);
    enum first_record first = FIRST_IS_UNKNOWN;
    reading.fields[0] = reading.fields[1] = reading.prefix = NULL;
    reading.conversations = has_encoder ? CONVERSATIONS_EXPECTED : CONVERSATIONS_FOUND;
    reading.finding = &finding;
    reading.takes_preferences = !has_encoder && options->task.integer == TASK_AUTO && options->command != COMMAND_EVAL;
    bool is_chat = !has_encoder && !options->chat.given;
    if (!try_first_record(options, reading, &first, error)) {
        return false;
    }
    if (finding.shape == SHAPE_PREFERENCE) {
        options->task.integer = TASK_DPO;
        return true;
    }
    bool may_be_pairs = finding.pair_fields[0] && !(has_encoder && finding.has_source);
    if (may_be_pairs && is_chat && finding.shape == SHAPE_COMPLETION &&
        !has_chat_template(options, tokenizer, &is_chat, error)) {
        return false;
    }
    if (may_be_pairs && !is_chat) {
        name_pair_fields(options, &finding);
    } else if (!has_encoder && finding.shape != SHAPE_NONE) {
        options->chat.integer = true;
    }
    return true;
}

bool resolve_layout_of_preferences(snug_options *options, const snug_options *data, const char *tokenizer,
                                   snug_error *error) {
    enum first_record first = FIRST_IS_UNKNOWN;
    bool has_template = false;
    if (options->chat.given) {
        return true;
    }
    bool ok = try_first_record(data, reading_of(data, 0, NULL), &first, error) &&
              has_chat_template(options, tokenizer, &has_template, error);
    options->chat.integer |= has_template || first == FIRST_IS_CONVERSATION;
    return ok;
}

bool check_kind_of_data(const snug_options *options, bool has_encoder, const char *model, snug_error *error) {
    if (has_encoder && (options->text_field.known || options->chat.integer)) {
        return FAIL(error, SNUG_INVALID,
                    "%s translates, so it takes pairs and no %s: give --source-field and --target-field.", model,
                    options->chat.integer ? "--chat" : "--text-field");
    }
    return !options->text_field.known || !options_name_pairs(options) ||
           FAIL(error, SNUG_INVALID, "--text-field is for single texts, and other options say that the data is pairs.");
}

static bool add_files(struct inputs *inputs, const struct names *paths, const char *name, snug_error *error) {
    for (int64_t i = 0; i < paths->count; i++) {
        if (path_is_folder(paths->items[i])) {
            return FAIL(error, SNUG_INVALID, "%s is a folder, and --%s takes files of lines.", paths->items[i], name);
        }
    }
    return inputs_list_for(inputs, paths, &(struct list_settings){.keeps_archives = true}, error);
}

bool inputs_of_aligned(struct inputs *inputs, const struct option *sources, const struct option *targets,
                       const char *const names[2], bool allows_references, snug_error *error) {
    int64_t count = sources->texts.count;
    int64_t others = targets->texts.count;
    if (count == 0 || others == 0) {
        return FAIL(error, SNUG_INVALID, "--%s needs --%s beside it.", names[count == 0], names[count != 0]);
    }
    if (count != others && !(allows_references && count == 1)) {
        return FAIL(error, SNUG_INVALID, "--%s has %s file%s and --%s has %s. Give one of each for every corpus.",
                    names[0], format_count(count).text, plural(count), names[1], format_count(others).text);
    }
    inputs->columns = 1 + others / count;
    return (others / count <= MAX_REFERENCES ||
            FAIL(error, SNUG_INVALID, "--%s takes at most %d references.", names[1], MAX_REFERENCES)) &&
           add_files(inputs, &sources->texts, names[0], error) && add_files(inputs, &targets->texts, names[1], error);
}

static bool list_data(struct inputs *inputs, const snug_options *options, struct list_settings listing,
                      snug_error *error) {
    if (options->source.known || options->target.known) {
        return inputs_of_aligned(inputs, &options->source, &options->target, (const char *[]){"source", "target"},
                                 options->command == COMMAND_EVAL, error);
    }
    return options->data.known || listing.use == USE_TRAINING
               ? list_option(inputs, &options->data, listing, error)
               : inputs_list(inputs, &(struct names){(char *[]){"-"}, 1}, NULL, error);
}

static bool list_validation(struct inputs *valid, const snug_options *options, snug_error *error) {
    return options->valid_source.known || options->valid_target.known
               ? inputs_of_aligned(valid, &options->valid_source, &options->valid_target,
                                   (const char *[]){"valid-source", "valid-target"}, true, error)
               : list_option(valid, &options->valid, listing_of(options, USE_VALIDATION), error);
}

bool inputs_of_data(struct inputs *inputs, const snug_options *options, snug_error *error) {
    struct inputs valid = {0};
    bool chooses_validation = options->valid.known || options->valid_source.known || options->valid_share.known;
    struct list_settings listing =
        listing_of(options, chooses_validation && options->data.known ? USE_TRAINING : USE_READING);
    listing.held_out = &valid;
    /* Validation files are listed only to keep them out of the training files, so they need not exist yet. */
    bool ok = (list_validation(&valid, options, error) || error->status == SNUG_INVALID) &&
              list_data(inputs, options, listing, error);
    inputs_free(&valid);
    return ok;
}

bool inputs_of_training(struct inputs *train, struct inputs *valid, const snug_options *options,
                        const snug_observer *observer, snug_error *error) {
    if (!list_validation(valid, options, error)) {
        return false;
    }
    struct list_settings listing = listing_of(options, USE_TRAINING);
    listing.held_out = valid;
    listing.validation = valid->count == 0 && !options->valid_share.known ? valid : NULL;
    const char *shared = NULL;
    bool ok = list_data(train, options, listing, error) && inputs_find_shared(train, valid, &shared, error);
    if (ok && shared) {
        report(observer, SNUG_EVENT_WARNING, "%s is both trained and validated on, so validation says little.", shared);
    }
    return ok;
}

int64_t bytes_kept_after_reading(const snug_options *options) {
    struct inputs train = {0};
    struct inputs valid = {0};
    snug_error ignored;
    enum data_format format = (enum data_format)options->data_format.integer;
    int64_t bytes = inputs_of_training(&train, &valid, options, NULL, &ignored)
                        ? max64(reader_library_bytes(&train, format), reader_library_bytes(&valid, format))
                        : 0;
    inputs_free(&train);
    inputs_free(&valid);
    return bytes;
}

bool spare_memory(const snug_options *options, int64_t needed_bytes, int64_t *spare_bytes, snug_error *error) {
    return spare_within(options->memory.known ? options->memory.integer : system_free_memory(""), options, needed_bytes,
                        spare_bytes, error);
}

bool spare_within(int64_t budget, const snug_options *options, int64_t needed_bytes, int64_t *spare_bytes,
                  snug_error *error) {
    int64_t needed = PROCESS_RESERVE_BYTES + needed_bytes;
    *spare_bytes = budget - needed;
    return budget >= needed ||
           FAIL(error, SNUG_NO_FIT, "snug %s does not fit in %s. It fits with --memory %lldM.", options->command_name,
                format_bytes((double)budget).text, (long long)divide_up(needed, MIB));
}
