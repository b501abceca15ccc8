/* Creates, copies and sets the options of a command. */
#include "app/options/options.h"

#include "app/options/suggestions.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "runtime/card_names.h"

#include <stdio.h>
#include <strings.h>

static const struct {
    const char *name;
    enum command command;
    int extra; /* `enum command` bits of further options that the command takes */
} commands[] = {{"train", COMMAND_TRAIN},
                {"plan", COMMAND_TRAIN, COMMAND_PLAN},
                {"prepare", COMMAND_TRAIN},
                {"peek", COMMAND_PEEK},
                {"tokenize", COMMAND_TOKENIZE},
                {"eval", COMMAND_EVAL},
                {"generate", COMMAND_GENERATE},
                {"translate", COMMAND_TRANSLATE},
                {"classify", COMMAND_CLASSIFY},
                {"embed", COMMAND_EMBED},
                {"score", COMMAND_SCORE},
                {"import", COMMAND_IMPORT},
                {"export", COMMAND_EXPORT},
                {"report", COMMAND_REPORT},
                {"doctor", COMMAND_DOCTOR},
                {"chat", COMMAND_CHAT},
                {"bench", COMMAND_TRAIN, COMMAND_BENCH}};

snug_options *snug_options_create(const char *command, snug_error *error) {
    int found = 0;
    while (found < COUNT_OF(commands) && strcmp(commands[found].name, command) != 0) {
        found++;
    }
    if (found == COUNT_OF(commands)) {
        error_set(error, SNUG_INVALID, "no command that takes options is called '%s'.", command);
        return NULL;
    }
    snug_options *options = memory_allocate(1, sizeof *options, error);
    if (!options) {
        return NULL;
    }
    options->command = commands[found].command;
    options->takes = (int)options->command | commands[found].extra;
    snprintf(options->command_name, sizeof options->command_name, "%s", command);
    EACH_OPTION(row, ANY_COMMAND) {
        if (row->default_value && !option_parse(row, row->default_value, option_field(options, row), error)) {
            snug_options_free(options);
            return NULL;
        }
    }
    return options;
}

void snug_options_free(snug_options *options) {
    EACH_OPTION(row, options ? ANY_COMMAND : 0) {
        names_free(&option_field(options, row)->texts);
    }
    memory_free(options);
}

snug_options *options_copy(const snug_options *options, snug_error *error) {
    snug_options *copy = memory_allocate(1, sizeof *copy, error);
    if (!copy) {
        return NULL;
    }
    *copy = *options;
    bool ok = true;
    EACH_OPTION(row, ANY_COMMAND) {
        const struct names *texts = &option_of(options, row)->texts;
        struct names *copied = &option_field(copy, row)->texts;
        /* Rows for different commands can share a field, which is copied only once. */
        if (copied->items == texts->items) {
            *copied = (struct names){0};
            for (int64_t i = 0; ok && i < texts->count; i++) {
                ok = names_add(copied, texts->items[i], error);
            }
        }
    }
    if (!ok) {
        snug_options_free(copy);
    }
    return ok ? copy : NULL;
}

int64_t option_default_integer(struct option *option, int64_t value) {
    option->integer = option->known ? option->integer : value;
    option->known = true;
    return option->integer;
}

double option_default_real(struct option *option, double value) {
    option->real = option->known ? option->real : value;
    option->known = true;
    return option->real;
}

const struct option_row *option_lookup(int mask, const char *name) {
    EACH_OPTION(row, mask) {
        if (strcmp(row->name, name) == 0) {
            return row;
        }
    }
    return NULL;
}

const struct option_row *option_find(const snug_options *options, const char *name, const char *dashes,
                                     snug_error *error) {
    const struct option_row *row = option_lookup(options->takes, name);
    if (!row) {
        refuse_option(options, format_label("%s%s", dashes, name).text, dashes, error);
    }
    return row;
}

const struct option_row *option_conflict(const snug_options *options, const struct option_row *row) {
    EACH_OPTION(other, ANY_COMMAND) {
        if (other != row && row->exclusive_group != EXCLUSIVE_NONE && other->exclusive_group == row->exclusive_group &&
            option_of(options, other)->known && !(row->is_side && other->is_side)) {
            return other;
        }
    }
    return NULL;
}

bool option_set(snug_options *options, const struct option_row *row, const char *text, const char *dashes,
                snug_error *error) {
    struct option *option = option_field(options, row);
    if (row->is_per_device && options->command != COMMAND_TRAIN && strchr(text, ',')) {
        return FAIL(error, SNUG_INVALID, "snug %s has one device, so %s%s takes no list, such as '%.60s'.",
                    options->command_name, dashes, row->name, text);
    }
    if (option == &options->device && !(options->command & (COMMAND_TRAIN | COMMAND_DOCTOR)) && names_all_cards(text)) {
        return FAIL(error, SNUG_INVALID,
                    "%s%s cannot be all, since snug %s has one device. By default it takes the best.", dashes,
                    row->name, options->command_name);
    }
    struct option parsed = *option;
    /* A free-text value, such as that of --device, is not checked until it is used. Another tool's word for it, such as
     * "gpu", is refused here already, so that the error can suggest snug's word. */
    bool ok = row->type == OPTION_TEXT && is_foreign_value(options, row, text)
                  ? option_fail_choices(row, error)
                  : option_parse(row, text, &parsed, error);
    option->texts = parsed.texts;
    if (!ok) {
        if (error->status == SNUG_INVALID && !row->is_corpus) {
            error_prepend(error, "%s%s ", dashes, row->name);
            error_append(error, ", not '%.60s'.", text);
            suggest_value(options, row, text, dashes, error);
        }
        return false;
    }
    const struct option_row *conflict = parsed.known ? option_conflict(options, row) : NULL;
    if (conflict) {
        names_free(&option->texts); /* since the two conflict, this option had no texts before */
        return FAIL(error, SNUG_INVALID, "give %s%s or %s%s, not both.", dashes, conflict->name, dashes, row->name);
    }
    *option = parsed;
    option->given = true;
    return true;
}

snug_status snug_options_set(snug_options *options, const char *key, const char *value, snug_error *error) {
    const struct option_row *row = option_find(options, key, "--", error);
    return status_of(row && option_set(options, row, value, "--", error), error);
}

bool options_require(const snug_options *options, enum command command, snug_error *error) {
    return options->command == command ||
           FAIL(error, SNUG_INVALID, "these options were made for another command: %s.", options->command_name);
}
