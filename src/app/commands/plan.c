/* snug plan: predicts the memory, speed and time of a run on this machine, on another, or on several side by side. */
#include "app/planning/comparison.h"
#include "app/run/launch.h"
#include "app/run/recording.h"
#include "app/spec/classifier.h"
#include "base/observer.h"
#include "runtime/hardware/catalogue.h"

#include <strings.h>

/* Plans for one machine: this computer or, if `ranks` is NULL, the one that --hardware and --host describe. */
static bool plan_one(struct ranks *ranks, const void *options, const snug_observer *observer, snug_error *error) {
    struct settings settings;
    bool ok = settings_resolve(&settings, options, ranks, true, NEED_CONFIGURATION, observer, error) &&
              classifier_read_labels(&settings, error);
    if (ok) {
        const struct forecast forecast = forecast_length(&settings, observer);
        ok = forecast_report(&settings, &forecast, NULL, error) && run_plan_require_fit(&settings.run_plan, error);
    }
    settings_free(&settings);
    return ok;
}

/* A machine that the options do not suit gets a row too. A name that the catalogue lacks is a failure. */
static bool add_machine(struct comparison *comparison, json_t *lines, const snug_options *options, int64_t index,
                        const snug_observer *observer, snug_error *error) {
    struct settings settings;
    snug_options own = *options;
    own.hardware.texts = (struct names){options->hardware.texts.items + index, 1};
    own.price.real = options->price.texts.count > 1 ? option_real_at(&options->price, index) : options->price.real;
    bool ok = settings_resolve(&settings, &own, NULL, false, NEED_CONFIGURATION, observer, error) &&
              classifier_read_labels(&settings, error);
    const char *hardware = settings.run_plan.machine.hardware.text;
    if (ok) {
        const struct forecast forecast = forecast_length(&settings, comparison_has_plan(comparison) ? NULL : observer);
        json_t *json = forecast_json(&settings, &forecast, error);
        ok = json && (json_array_append_new(lines, json) == 0 || FAIL_NO_MEMORY(error));
        comparison_add(comparison, &settings, &forecast);
    } else if (error->status == SNUG_INVALID && *hardware) {
        json_t *json =
            json_pack("{sbssso}", "fits", false, "hardware", hardware, "error", json_lossy_string(error->message));
        comparison_add_refusal(comparison, hardware, error->message);
        *error = (snug_error){0};
        ok = json_array_append_new(lines, json) == 0 || FAIL_NO_MEMORY(error);
    }
    settings_free(&settings);
    return ok && may_continue(observer, error);
}

/* Nothing is reported until every machine is planned, so that a misspelled name leaves no partial table. */
static bool compare(const snug_options *options, const snug_observer *observer, snug_error *error) {
    struct comparison comparison = {0};
    struct buffer text = {0};
    json_t *lines = json_array();
    bool ok = lines || FAIL_NO_MEMORY(error);
    bool any_fits = false;
    for (int64_t i = 0; ok && i < options->hardware.texts.count; i++) {
        ok = add_machine(&comparison, lines, options, i, observer, error);
    }
    ok = ok && (comparison_has_plan(&comparison) ||
                FAIL(error, SNUG_INVALID, "%s", json_text_or(json_array_get(lines, 0), "error", "")));
    for (size_t i = 0; ok && i < json_array_size(lines); i++) {
        any_fits |= json_is_true(json_object_get(json_array_get(lines, i), "fits"));
        ok = report_with_json(observer, SNUG_EVENT_RESULT, NULL, json_incref(json_array_get(lines, i)), error);
    }
    comparison_append_text(&text, &comparison);
    if ((ok = ok && buffer_check(&text, error))) {
        report_event(observer, SNUG_EVENT_RESULT, text.data, NULL);
    }
    json_decref(lines);
    buffer_free(&text);
    comparison_free(&comparison);
    return ok &&
           (any_fits || FAIL(error, SNUG_NO_FIT, "the run fits on none of these. Plan for one, to see what it lacks."));
}

static bool list_catalogue(const snug_observer *observer, snug_error *error) {
    struct buffer text = {0};
    bool ok = catalogue_append_text(&text, error);
    if (ok) {
        report_event(observer, SNUG_EVENT_OUTPUT, text.data, NULL);
    }
    buffer_free(&text);
    return ok;
}

static snug_status plan(const snug_options *options, const snug_observer *observer, snug_error *error) {
    int64_t machines = options->hardware.texts.count;
    int64_t prices = options->price.texts.count;
    if (prices > 1 && prices != machines) {
        error_set(error, SNUG_INVALID, "there are %d of --price and %d of --hardware. Give one price, or one for each.",
                  (int)prices, (int)machines);
        return SNUG_INVALID;
    }
    if (!options_name_machine(options)) {
        return launch(plan_one, false, options, observer, error);
    }
    if (machines == 1 && strcasecmp(option_text(&options->hardware), "list") == 0) {
        return status_of(list_catalogue(observer, error), error);
    }
    return status_of(machines > 1 ? compare(options, observer, error) : plan_one(NULL, options, observer, error),
                     error);
}

snug_status snug_plan(const snug_options *options, const snug_observer *observer, snug_error *error) {
    struct recording recording;
    snug_status status =
        recording_open(&recording, options, error) ? plan(recording.options, observer, error) : error->status;
    recording_close(&recording);
    return status;
}
