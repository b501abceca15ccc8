/* Parses the values of options from text, and writes them back as YAML. */
#include "app/options/options.h"

#include "app/options/corpus.h"
#include "base/numbers.h"
#include "base/yaml.h"
#include "models/hub/name.h"
#include "os/folder.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

static const char SIZE_UNITS[] = "KMGT";

struct label option_choice(const struct option_row *row, int64_t index) {
    const char *words = row->value_name;
    for (; index > 0 && *words; words++) {
        index -= *words == '|';
    }
    return format_label("%.*s", (int)strcspn(words, "|"), words);
}

bool option_fail_choices(const struct option_row *row, snug_error *error) {
    error_set(error, SNUG_INVALID, "must be %s", option_choice(row, 0).text);
    for (int64_t i = 1; *option_choice(row, i).text; i++) {
        error_append(error, "%s %s", *option_choice(row, i + 1).text ? "," : " or", option_choice(row, i).text);
    }
    return false;
}

static bool parse_choice(const struct option_row *row, const char *text, int64_t *index, snug_error *error) {
    for (int64_t i = 0; *option_choice(row, i).text; i++) {
        if (strcasecmp(option_choice(row, i).text, text) == 0) {
            *index = i;
            return true;
        }
    }
    return option_fail_choices(row, error);
}

/* Reads a decimal number, in which underscores may group digits, and returns the text after it, such as a unit.
 * `*number` is NaN if the text does not start with a number. */
static struct label parse_number(const char *text, double *number) {
    struct label digits = {{0}};
    size_t length = 0;
    for (; *text && length + 1 < sizeof digits.text; text++) {
        if (*text != '_' || length == 0) {
            digits.text[length++] = *text;
        }
    }
    char *end = NULL;
    *number = strtod(digits.text, &end);
    *number = end == digits.text || *text || strpbrk(digits.text, "xX") ? NAN : *number;
    return format_label("%s", end + strspn(end, " "));
}

/* The bytes in a unit such as "G", "GB" or "GiB", always by powers of 1,024. NaN for an unknown unit. */
static double size_unit(const char *unit) {
    const char *letter = *unit ? strchr(SIZE_UNITS, toupper((unsigned char)*unit)) : NULL;
    const char *rest = letter ? unit + 1 : unit;
    bool is_bytes = !*rest || strcasecmp(rest, "B") == 0 || (letter && strcasecmp(rest, "iB") == 0);
    return is_bytes ? pow(1024, letter ? (double)(letter - SIZE_UNITS + 1) : 0) : NAN;
}

/* The factor of a suffix such as the "M" of 300M. NaN for an unknown suffix. */
static double count_unit(const char *unit) {
    static const char letters[] = "KMBT";
    const char *letter = *unit ? strchr(letters, toupper((unsigned char)*unit)) : NULL;
    return letter && !unit[1] ? pow(1000, (double)(letter - letters + 1)) : NAN;
}

static double size_of(const char *text) {
    double number = 0;
    struct label rest = parse_number(text, &number);
    return floor(number * size_unit(rest.text));
}

static bool parse_numeric(const struct option_row *row, const char *text, struct option *option, snug_error *error) {
    double number = 0;
    struct label rest = parse_number(text, &number);
    if (row->type == OPTION_SIZE) {
        number = size_of(text);
    } else if (rest.text[0] != '\0') {
        number = row->is_large ? round(number * count_unit(rest.text)) : NAN;
    }
    if (number >= row->low && number <= row->high && (row->type == OPTION_REAL || number == floor(number))) {
        option->real = number;
        option->integer = (int64_t)number;
        return true;
    }
    if (row->type == OPTION_SIZE) {
        return FAIL(error, SNUG_INVALID, "must be a size such as 512M, 8G or a number of bytes");
    }
    if (row->is_large) {
        return FAIL(error, SNUG_INVALID, "must be a count such as 300M, 2.5B or 1e9");
    }
    if (row->type == OPTION_INTEGER) {
        return FAIL(error, SNUG_INVALID, "must be a whole number from %s to %s", format_count((int64_t)row->low).text,
                    format_count((int64_t)row->high).text);
    }
    return FAIL(error, SNUG_INVALID, "must be a number from %g to %g", row->low, row->high);
}

int64_t option_size_at(const struct option *option, int64_t index) {
    return option->texts.count > 0 ? (int64_t)size_of(option->texts.items[index]) : option->integer;
}

double option_real_at(const struct option *option, int64_t index) {
    double number = 0;
    parse_number(option->texts.items[index], &number);
    return number;
}

/* Parses a list such as 8G,6G. It goes backwards, so that `option->integer` ends as the first device's size. */
static bool parse_sizes(const struct option_row *row, const char *text, struct option *option, snug_error *error) {
    bool ok = names_split(text, &option->texts, error);
    for (int64_t i = option->texts.count - 1; ok && i >= 0; i--) {
        ok = parse_numeric(row, option->texts.items[i], option, error);
    }
    if (!ok) {
        names_free(&option->texts);
    }
    return ok;
}

bool option_parse(const struct option_row *row, const char *text, struct option *option, snug_error *error) {
    if (row->type == OPTION_SIZE) {
        names_free(&option->texts);
    }
    if (row->type < OPTION_CHOICE && row->default_value && strcmp(row->default_value, "auto") == 0 &&
        strcasecmp(text, "auto") == 0) {
        option->known = false;
        option->integer = 0;
        option->real = 0;
        return true;
    }
    option->known = true;
    if (row->type < OPTION_CHOICE) {
        return (row->is_per_device && strchr(text, ',') ? parse_sizes : parse_numeric)(row, text, option, error) &&
               (!row->repeats || names_add(&option->texts, text, error));
    }
    if (row->type == OPTION_CHOICE) {
        return parse_choice(row, text, &option->integer, error);
    }
    if (row->is_corpus) {
        return corpus_entry_add(&option->texts, text, error);
    }
    if (row->type != OPTION_TEXT && text[0] == '\0') {
        return FAIL(error, SNUG_INVALID, "must name something");
    }
    if (!option_is_list(row)) {
        names_free(&option->texts);
    }
    return names_add(&option->texts, text, error);
}

bool option_is_path(const struct option_row *row, const char *text, const char *path) {
    if (strcmp(text, "-") == 0) {
        return false;
    }
    if (row->type == OPTION_PATH_OR_HUB) {
        return !is_hub_name(text, path);
    }
    bool looks_like_path = row->type >= OPTION_NAME_OR_PATH && strpbrk(text, "/.");
    return row->type >= OPTION_PATH || (looks_like_path && (row->type == OPTION_MODE_OR_PATH || path_exists(path)));
}

static void append_size(struct buffer *text, int64_t bytes) {
    int unit = 0;
    for (; unit < (int)strlen(SIZE_UNITS) && bytes % KIB == 0; unit++) {
        bytes /= KIB;
    }
    buffer_print(text, "%" PRId64 "%.*s", bytes, unit > 0, SIZE_UNITS + max64(unit - 1, 0));
}

/* Returns a form of `text` that means the same from any working directory, or "" if `text` already does. With --model
 * gpt2 --out gpt2, the run folder would shadow the model's name on the hub, so that name gets an explicit revision. */
static struct path resolve_name(const struct option_row *row, const char *text) {
    if (!option_is_path(row, text, text)) {
        return (struct path){{0}};
    }
    bool is_shadowed = row->type == OPTION_PATH_OR_HUB && has_hub_form(text) && !strchr(text, '@') &&
                       (!path_exists(text) || folder_contains(text, RUN_LOCK_NAME));
    return is_shadowed ? path_format("%s@" HUB_DEFAULT_REVISION, text) : path_absolute(text);
}

static void append_texts(struct buffer *text, const struct option_row *row, const struct names *texts) {
    buffer_print(text, "%s", texts->count > 1 ? "[" : "");
    for (int64_t i = 0; i < texts->count; i++) {
        const char *item = texts->items[i];
        struct path resolved = resolve_name(row, item);
        buffer_print(text, "%s", i > 0 ? ", " : "");
        yaml_append_scalar(text, span_of(resolved.text[0] ? resolved.text : item));
    }
    buffer_print(text, "%s", texts->count > 1 ? "]" : "");
}

/* Appends a number. It writes 1.0e-07 and not 1e-07, which readers of YAML 1.1, such as PyYAML, take for text. */
static void append_real(struct buffer *text, double real) {
    struct label digits = format_real(real);
    int mantissa = (int)strcspn(digits.text, "e");
    bool needs_point = digits.text[mantissa] && !strchr(digits.text, '.');
    buffer_print(text, "%.*s%s%s", mantissa, digits.text, needs_point ? ".0" : "", digits.text + mantissa);
}

void option_append_value(struct buffer *text, const struct option_row *row, const struct option *option) {
    if (!option->known) {
        buffer_print(text, "%s",
                     row->default_value && row->exclusive_group == EXCLUSIVE_NONE ? row->default_value : "null");
    } else if (row->type == OPTION_INTEGER) {
        buffer_print(text, "%" PRId64, option->integer);
    } else if (row->type == OPTION_SIZE) {
        for (int64_t i = 0; i < max64(option->texts.count, 1); i++) {
            buffer_print(text, "%s", i > 0 ? "," : "");
            append_size(text, option_size_at(option, i));
        }
    } else if (row->type == OPTION_REAL) {
        append_real(text, option->real);
    } else if (row->type == OPTION_CHOICE) {
        buffer_print(text, "%s", option_choice(row, option->integer).text);
    } else if (row->is_corpus) {
        for (int64_t i = 0; i < option->texts.count; i++) {
            buffer_print(text, "\n  - %s", option->texts.items[i]);
        }
    } else {
        append_texts(text, row, &option->texts);
    }
}

json_t *option_json(const struct option_row *row, const struct option *option) {
    struct buffer text = {0};
    option_append_value(&text, row, option);
    json_t *json = text.failed ? NULL : json_lossy_string(text.data);
    buffer_free(&text);
    return json;
}
