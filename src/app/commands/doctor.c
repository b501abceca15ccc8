/* snug doctor: lists this machine's devices and missing drivers, and checks each GPU's kernels against the CPU. */
#include "app/options/options.h"
#include "base/event.h"
#include "os/cards.h"
#include "runtime/card_names.h"
#include "runtime/check/cases.h"
#include "runtime/check/check.h"
#include "runtime/devices.h"

#include <strings.h>

enum { NAME_WIDTH = 10 };

struct visit {
    const snug_observer *observer;
    int faulty; /* devices that have failed their check */
};

/* Reports `text` beside a name, with its later lines indented. Releases `json`. */
static bool report_entry(const struct visit *visit, const char *name, const char *text, json_t *json,
                         snug_error *error) {
    struct buffer lines = {0};
    for (const char *line = text; *line; line += *line == '\n') {
        int length = (int)strcspn(line, "\n");
        buffer_print(&lines, "%s%-*s %.*s", line == text ? "" : "\n", NAME_WIDTH - 1, line == text ? name : "", length,
                     line);
        line += length;
    }
    return report_and_free(visit->observer, SNUG_EVENT_RESULT, &lines, json, true, error);
}

static bool report_problem(const struct visit *visit, const char *name, const snug_error *problem, snug_error *error) {
    return report_entry(
        visit, name, problem->message,
        json_pack("{ss ss so}", "event", "problem", "name", name, "message", json_lossy_string(problem->message)),
        error);
}

static bool report_device(const struct visit *visit, const struct device *device, snug_error *error) {
    int64_t free_bytes = device_is_gpu(device) ? device->own.free_bytes : device->budget_bytes;
    struct path text = path_format("%s; %s free%s%s", device->detail, format_bytes((double)free_bytes).text,
                                   *device->version ? "\n" : "", device->version);
    return report_entry(visit, device->name, text.text,
                        json_pack("{ss ss so sI}", "event", "device", "name", device->name, "detail",
                                  json_lossy_string(device->detail), "free_bytes", (json_int_t)free_bytes),
                        error);
}

static bool examine(struct visit *visit, const struct device *device, snug_error *error) {
    static const enum value_type types[] = {TYPE_F32, TYPE_BF16, TYPE_F16, TYPE_INT8};
    bool ok = report_device(visit, device, error);
    for (int i = 0; ok && device_is_gpu(device) && i < COUNT_OF(types); i++) {
        if (!device_has_type(device, types[i])) {
            continue;
        }
        if (!check_cases(device, types[i], op_cases_in(types[i]), false, visit->observer, error)) {
            snug_error problem = *error;
            visit->faulty++;
            return problem.status != SNUG_STOPPED && report_problem(visit, device->name, &problem, error);
        }
        const char *name = precision_name(types[i]);
        const int count = op_cases_in(types[i]).count;
        ok = report_entry(
            visit, "", format_label("%s: all %d op cases agree with the CPU", name, count).text,
            json_pack("{ss ss ss si}", "event", "check", "name", device->name, "precision", name, "cases", count),
            error);
    }
    return ok;
}

static bool visit_driver(struct visit *visit, const struct gpu_driver *driver, snug_error *error) {
    snug_error problem;
    int count = 0;
    bool unused = false;
    bool ok = driver->count(&count, &unused, &problem) || report_problem(visit, driver->name, &problem, error);
    for (int index = 0; ok && index < count; index++) {
        struct device device;
        ok = gpu_describe(driver, index, &device, &unused, &problem)
                 ? examine(visit, &device, error)
                 : report_problem(visit, device.name, &problem, error);
    }
    return ok;
}

static bool report_cards(const struct visit *visit, snug_error *error) {
    struct cards cards;
    cards_list("", &cards);
    bool ok = true;
    for (const struct card *card = cards.items; ok && card < cards.items + cards.count; card++) {
        struct label model = format_label("%s %04x", card_vendor_name(card), (unsigned)card->model);
        struct path text = path_format("%s at %s, with %s%s\nsnug needs %s", model.text, card->slot.text,
                                       *card->driver.text ? "the kernel's driver " : "no driver in the kernel",
                                       card->driver.text, card_advice(card));
        ok = report_entry(visit, "card", text.text,
                          json_pack("{ss ss ss ss ss}", "event", "card", "slot", card->slot.text, "model", model.text,
                                    "driver", card->driver.text, "needs", card_advice(card)),
                          error);
    }
    return ok;
}

snug_status snug_doctor(const snug_options *options, const snug_observer *observer, snug_error *error) {
    if (!options_require(options, COMMAND_DOCTOR, error)) {
        return error->status;
    }
    struct visit visit = {observer};
    struct device device;
    const char *name = option_text(&options->device);
    bool takes_all = strcasecmp(name, "auto") == 0 || names_all_cards(name);
    bool ok = device_find(&device, takes_all ? "cpu" : name, error) && examine(&visit, &device, error) &&
              (!takes_all || report_cards(&visit, error));
    for (int i = 0; ok && takes_all && i < GPU_DRIVER_COUNT; i++) {
        ok = visit_driver(&visit, gpu_drivers[i], error);
    }
    ok = ok && (visit.faulty == 0 ||
                FAIL(error, SNUG_FAILED, "%d device%s failed the check.", visit.faulty, plural(visit.faulty)));
    return status_of(ok, error);
}
