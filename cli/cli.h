/* The command line: each command parses its arguments, calls the library and prints. */
#pragma once

#include "snug.h"

struct console;

struct cli_command {
    const char *name;
    const char *summary; /* one line */
    const char *usage;
    const char *description;
    const char *example;
    bool takes_options;
    bool takes_operand;          /* one argument with no flag */
    const char *operands_option; /* or any number, which are the values of this option */
    /* `options` and `operand` may be NULL, where the command takes or was given none. */
    snug_status (*run)(snug_options *options, const char *operand, struct console *console, snug_error *error);
    /* In place of `run`, if the library does it all. An operand is then a run file. */
    snug_status (*call)(const snug_options *options, const snug_observer *observer, snug_error *error);
};

extern const struct cli_command train_command, plan_command, bench_command, prepare_command, peek_command,
    tokenize_command, eval_command, generate_command, translate_command, score_command, export_command, import_command,
    verify_command, report_command, doctor_command;

extern const struct cli_command *const cli_commands[];
extern const int cli_command_count;

struct arguments {
    snug_options *options;
    const char *operand;
    bool json;
    bool help;
};

/* Parses what follows the command's name. `arguments->options` is the caller's to free either way. */
bool arguments_parse(struct arguments *arguments, const struct cli_command *command, int count, char **words,
                     snug_error *error);
