#include "cli.h"

const struct cli_command import_command = {
    .name = "import",
    .summary = "Turn an OpenNMT-tf configuration into a run file",
    .usage = "snug import CONFIG.yml... --arch NAME",
    .description =
        "Prints the run file that means the same as an OpenNMT-tf 1 or 2 configuration with auto_config. Its\n"
        "comments say what became of each key. Save it in the folder that OpenNMT was run from.",
    .example = "snug import config.yml --arch transformer-big > snug.yml",
    .takes_options = true,
    .operands_option = "config",
    .call = snug_import,
};
