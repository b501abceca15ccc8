#include "cli.h"

const struct cli_command doctor_command = {
    .name = "doctor",
    .summary = "List the devices, and check each against the CPU",
    .usage = "snug doctor [options]",
    .description =
        "Lists cards, drivers and what is missing for them. Then it runs every op on each GPU, in each type that\n"
        "it has, and compares the results with the CPU's. Exits with 1 if any differ.",
    .example = "snug doctor --device cuda:0",
    .takes_options = true,
    .call = snug_doctor,
};
