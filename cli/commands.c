#include "cli.h"

#include "base/numbers.h"

const struct cli_command *const cli_commands[] = {
    &train_command,    &plan_command,   &bench_command,    &prepare_command,   &peek_command,
    &tokenize_command, &eval_command,   &generate_command, &translate_command, &score_command,
    &export_command,   &import_command, &verify_command,   &report_command,    &doctor_command};

const int cli_command_count = COUNT_OF(cli_commands);
