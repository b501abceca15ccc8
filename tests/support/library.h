/* Runs a command of the library in this process, as a program that embeds snug would. */
#pragma once

#include "support/testing.h"

/* `line` is a command and its flags, each with one value and all without quotes. An error is left in `failure`. */
snug_status run_command(const char *line, const snug_observer *observer);
