/* Gives the commands that use a model the prefix, fields, chat layout and context that a model was trained with. */
#include "app/spec/input_format.h"

#include "app/spec/reading.h"
#include "base/observer.h"
#include "data/template/affixes.h"

static void default_text(struct option *option, const char **text) {
    if (!option->known && *text) {
        *option = (struct option){.known = true, .texts = {.items = (char **)text, .count = 1}};
    }
}

/* Defaults the field options, such as --text-field, to the fields that the model was trained on, if the first record of
 * --data has them. A pipe cannot be read ahead, and is assumed to have them, since scoring a wrong field would go
 * unnoticed. */
static bool resolve_fields(snug_options *options, struct model_config *config, snug_error *error) {
    struct input_format *input = &config->input;
    snug_options with_fields = *options;
    bool names_fields = input->source_field || input->text_field;
    /* The fields of a chat model may hold messages, which are read only as chats. */
    with_fields.chat.integer |= input->is_chat && !options->chat.given;
    if (input->has_targets && !input->text_field && !options->text_field.known) {
        input->source_field = input->source_field ? input->source_field : "source";
        input->target_field = input->target_field ? input->target_field : "target";
        default_text(&with_fields.source_field, &input->source_field);
        default_text(&with_fields.target_field, &input->target_field);
    } else if (input->text_field && !(input->is_chat ? options_name_pairs(options) : options_name_answers(options))) {
        default_text(&with_fields.text_field, &input->text_field);
    } else {
        return true;
    }
    enum first_record first = FIRST_IS_UNKNOWN;
    bool ok = try_first_record(&with_fields, reading_of(&with_fields, 0, NULL), &first, error);
    bool reads = first == FIRST_IS_UNKNOWN
                     ? config->family->has_encoder || (names_fields && options->data_format.integer != FORMAT_TEXT)
                     : first != FIRST_IS_UNREADABLE;
    *options = reads ? with_fields : *options;
    return ok;
}

static void take_given_pattern(const char **pattern, const struct option *field) {
    *pattern = field->given && field->known && strchr(option_text(field), '{') ? option_text(field) : *pattern;
}

/* The default context is that of training. For a decoder-only model that answers prompts, it is never below the model's
 * own default, since prompts may well be longer than those of training. */
static void resolve_context(snug_options *options, struct model_config *config, bool has_pairs) {
    struct input_format *input = &config->input;
    if (options->context.known) {
        input->keeps_lines_whole = true;
        return;
    }
    bool is_exact = config->family->has_encoder || (!has_pairs && !input->has_targets);
    bool fits = input->context <= config->positions || config->family->takes_any_length;
    if (fits && input->context > (is_exact ? 0 : model_default_context(config))) {
        option_default_integer(&options->context, input->context);
    }
}

static bool note_remembered(const char *what, const char *text, const snug_observer *observer, snug_error *error) {
    struct buffer quoted = {0};
    buffer_append_quoted(&quoted, text, (int64_t)strlen(text));
    bool ok = buffer_check(&quoted, error);
    if (ok) {
        report(observer, SNUG_EVENT_NOTE, "Using the %s %s, as in training.", what, quoted.data);
    }
    buffer_free(&quoted);
    return ok;
}

static bool note_affixes(const snug_options *options, const struct input_format *input, const snug_observer *observer,
                         snug_error *error) {
    const char *pattern = input->source_field;
    bool is_remembered = pattern && strchr(pattern, '{') &&
                         !(options->source_field.given && pattern == option_text(&options->source_field));
    return (options->prefix.known || !input->prefix || !*input->prefix ||
            note_remembered("prefix", input->prefix, observer, error)) &&
           (!is_remembered || note_remembered("pattern", pattern, observer, error));
}

/* The name of a given option that implies --chat, or NULL. */
static const char *option_implying_chat(const snug_options *options) {
    return options->system.known          ? "system"
           : options->chat_template.known ? "chat-template"
           : options->template_args.known ? "template-args"
                                          : NULL;
}

bool options_ask_for_chat(const snug_options *options) {
    return options->command == COMMAND_CHAT || options->chat.integer || option_implying_chat(options);
}

static bool resolve_chat(snug_options *options, bool has_encoder, snug_error *error) {
    const char *implying = option_implying_chat(options);
    if (has_encoder && (implying || options->command == COMMAND_CHAT)) {
        return FAIL(error, SNUG_INVALID, "%s is an encoder-decoder model, which has no chat template. %s.",
                    option_text(&options->model),
                    options->command == COMMAND_CHAT ? "Use snug generate or snug translate"
                                                     : format_label("Leave out --%s", implying).text);
    }
    if (implying && options->chat.given && !options->chat.integer) {
        return FAIL(error, SNUG_INVALID, "--%s needs the chat template, which --chat=false turns off. Leave one out.",
                    implying);
    }
    if (options_ask_for_chat(options)) {
        options->chat = (struct option){.given = true, .known = true, .integer = true};
    }
    return true;
}

bool resolve_input_format(snug_options *options, struct model_config *config, const snug_observer *observer,
                          snug_error *error) {
    struct input_format *input = &config->input;
    bool has_encoder = config->family->has_encoder;
    if (!resolve_chat(options, has_encoder, error)) {
        return false;
    }
    if ((options->command & (COMMAND_GENERATE | COMMAND_CHAT)) && !has_encoder) {
        *input = (struct input_format){.prefix = option_text(&options->prefix),
                                       .source_language = input->source_language,
                                       .target_language = input->target_language,
                                       .template_args = input->template_args,
                                       .joins_answers = input->joins_answers};
        return true;
    }
    if (options->prefix.known) {
        /* A source field may be a pattern, such as "Translate: {text}". If the model had no prefix, the text before the
         * first {field} served as one, so --prefix replaces that text. */
        if (input->source_field && !(input->prefix && *input->prefix)) {
            input->source_field = pattern_from_first_field(input->source_field);
        }
        input->prefix = option_text(&options->prefix);
    }
    if (options->command == COMMAND_EVAL && options->data.known && !resolve_fields(options, config, error)) {
        return false;
    }
    take_given_pattern(&input->source_field, &options->source_field);
    take_given_pattern(&input->target_field, &options->target_field);
    bool has_pairs = has_encoder || options->command == COMMAND_TRANSLATE || options_name_pairs(options);
    if (has_pairs && !has_encoder && !options->chat.given) {
        options->chat.integer = input->is_chat;
    }
    resolve_context(options, config, has_pairs);
    return !has_pairs || note_affixes(options, input, observer, error);
}

void resolve_template_args(snug_options *options, struct model_config *config, const snug_observer *observer) {
    if (options->chat.integer && !options->template_args.known && config->input.template_args) {
        report(observer, SNUG_EVENT_NOTE, "Using the template arguments %s, as in training.",
               config->input.template_args);
        default_text(&options->template_args, &config->input.template_args);
    }
}
