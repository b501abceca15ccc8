/* What is installed beside the program and describes it. All of it comes from the tables of commands and options, and
 * is printed to standard output. */
#pragma once

#include "cli.h"

#include "options/options.h"

/* The set of `enum command` whose options it takes. */
int options_taken_by(const struct cli_command *command);

#define EACH_OPTION(spec, taken)                                                                                       \
    for (const struct option_spec *(spec) = option_table; (spec) < option_table + option_count; (spec)++)              \
        if ((spec)->commands & (taken))

void print_manual(void);
void print_bash_completions(void);
void print_zsh_completions(void);
void print_fish_completions(void);
