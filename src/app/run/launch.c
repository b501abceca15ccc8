/* Starts a training command on one device, on several, or on the ranks of an MPI job. */
#include "app/run/launch.h"

#include "app/run/agreement.h"
#include "app/spec/resources.h"
#include "models/model.h"
#include "runtime/check/check.h"
#include "runtime/fusions.h"

static json_t *describe_options(const void *options, int rank, int64_t *bytes, const snug_observer *observer,
                                snug_error *error) {
    return agreement_describe(options, rank, false, bytes, observer, error);
}

static json_t *describe_options_and_files(const void *options, int rank, int64_t *bytes, const snug_observer *observer,
                                          snug_error *error) {
    return agreement_describe(options, rank, true, bytes, observer, error);
}

snug_status launch(coordinated_command *command, bool reads_files, const snug_options *options,
                   const snug_observer *observer, snug_error *error) {
    const struct resource_spec resources = resolve_resources(options);
    const struct ranks_setup setup = {.resources = &resources,
                                      .unpack_model = model_unpack,
                                      .describe_run = reads_files ? describe_options_and_files : describe_options,
                                      .check_same_run = agreement_check,
                                      .context = options};
    bool ok =
        options_require(options, COMMAND_TRAIN, error) &&
        (!options_name_machine(options) || FAIL(error, SNUG_INVALID, "only snug plan takes --hardware and --host."));
    return ok ? ranks_run(command, &setup, observer, error) : error->status;
}

bool launch_check_device(struct run_plan *run_plan, const snug_observer *observer, snug_error *error) {
    const struct program *program = &run_plan->plan.program;
    return run_plan->parallel ||
           (check_first_use(&run_plan->device, program, run_plan->request.precision, observer, error) &&
            fusions_choose(&run_plan->device, program, observer, error));
}

bool launch_engine(struct engine *engine, struct ranks *ranks, const struct run_plan *run_plan,
                   const snug_observer *observer, snug_error *error) {
    return run_plan->parallel ? engine_open_distributed(engine, ranks, run_plan, error)
                              : engine_open(engine, &run_plan->plan, &run_plan->device, observer, error);
}
