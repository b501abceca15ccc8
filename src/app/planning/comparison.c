/* Lays out the table that snug plan prints for several --hardware. */
#include "app/planning/comparison.h"

#include "compiler/planner/speed.h"

enum { MAX_TABLE_COLUMNS = 12, GAP = 2 };

static struct label sizes_text(const struct run_plan *run_plan) {
    return format_label("%s parameters, context %s, updates of %s tokens",
                        format_count(program_weight_total(&run_plan->plan.program)).text,
                        format_count(run_plan->request.context).text, format_count(run_plan->request.tokens).text);
}

static void begin(struct comparison *comparison, const struct settings *settings, const struct forecast *forecast) {
    buffer_print(&comparison->heading, "Model    %s: %s\n", settings->run_plan.model_name,
                 sizes_text(&settings->run_plan).text);
    if (*forecast->data.text) {
        buffer_print(&comparison->heading, "Data     %s\n", forecast->data.text);
    }
    if (forecast->updates >= 0) {
        buffer_print(&comparison->heading, "Length   %s updates\n", format_count(forecast->updates).text);
    }
    double seconds = forecast_seconds(settings, forecast);
    buffer_print(&comparison->titles, "hardware\tfits\tmemory\thost\ttype\ttokens/s\tlimited by\tfeeding\t%s\t%s\n",
                 forecast->updates >= 0 ? "time"
                 : isnan(seconds)       ? "1B tokens"
                                        : format_label("tokens in %s", format_duration(seconds).text).text,
                 settings->options.price.known ? "cost\t" : "");
}

static void add_row(struct comparison *comparison, const struct settings *settings, const struct forecast *forecast) {
    const struct run_plan *run_plan = &settings->run_plan;
    const struct speed speed = run_plan_speed(run_plan);
    double seconds = forecast_seconds(settings, forecast);
    bool has_deadline = forecast->updates < 0 && !isnan(seconds);
    seconds = isnan(seconds) ? 1e9 / speed.tokens_per_second : seconds;
    buffer_print(&comparison->cells, "%s\t%s\t%s\t%s\t%s\t", run_plan->machine.hardware.text,
                 run_plan_fit_text(run_plan, true).text, run_plan_memory_text(run_plan).text,
                 format_bytes((double)run_plan->plan.host_peak_bytes).text,
                 precision_name(run_plan->request.precision));
    if (run_plan->plan.fits) {
        buffer_print(&comparison->cells, "%s (%s)\t%s\t%s\t%s\t", format_rough(speed.tokens_per_second).text,
                     format_speed_range(&speed).text, limit_name(speed.limit), format_share(speed.feeding_share).text,
                     (has_deadline ? format_rough(seconds * speed.tokens_per_second) : format_duration(seconds)).text);
        comparison->bases |= 1U << speed.basis;
    }
    if (run_plan->plan.fits && settings->options.price.known) {
        buffer_print(&comparison->cells, "%s\t", format_cost(forecast_cost(settings, seconds)).text);
    }
    buffer_print(&comparison->cells, "\n");
}

static void add_unconfirmed(struct buffer *notes, const char *text) {
    while (*text) {
        struct path note = path_format("\n         %.*s", (int)strcspn(text, ";"), text);
        buffer_print(notes, "%s", strstr(buffer_text(notes), note.text) ? "" : note.text);
        text += strcspn(text, ";");
        text += strspn(text, "; ");
    }
}

void comparison_add(struct comparison *comparison, const struct settings *settings, const struct forecast *forecast) {
    const struct run_plan *run_plan = &settings->run_plan;
    if (!comparison_has_plan(comparison)) {
        begin(comparison, settings, forecast);
    }
    add_row(comparison, settings, forecast);
    if (!strstr(buffer_text(&comparison->heading), format_label(": %s\n", sizes_text(run_plan).text).text)) {
        buffer_print(&comparison->advice, "%s gets other sizes for its speed: %s\n", run_plan->machine.hardware.text,
                     sizes_text(run_plan).text);
    }
    if (run_plan->parallel && run_plan->plan.fits && run_plan->parallel->partitioning.count < run_plan->cluster.count) {
        buffer_print(&comparison->advice, "%s leaves %d of its devices unused%s\n", run_plan->machine.hardware.text,
                     run_plan->cluster.count - run_plan->parallel->partitioning.count,
                     run_plan->machine.shares_lanes ? ", but the cards share the host's PCIe lanes all the same" : "");
    }
    if (run_plan->suggestion_count > 0) {
        const struct suggestion *best = run_plan->suggestions;
        buffer_print(&comparison->advice, "%s %s %s with %s\n", run_plan->machine.hardware.text,
                     run_plan->plan.fits ? "reaches" : "fits, at", format_rate(best->tokens_per_second).text,
                     best->options.text);
    }
    add_unconfirmed(&comparison->unconfirmed, run_plan->machine.unconfirmed);
}

void comparison_add_refusal(struct comparison *comparison, const char *hardware, const char *reason) {
    buffer_print(&comparison->cells, "%s\tsee below\t\n", hardware);
    buffer_print(&comparison->advice, "%s cannot be planned: %s\n", hardware, reason);
}

static void append_aligned(struct buffer *text, const char *cells) {
    int widths[MAX_TABLE_COLUMNS] = {0};
    for (int prints = 0; prints < 2; prints++) {
        int column = 0;
        for (const char *at = cells; *at; at++) {
            int length = (int)strcspn(at, "\t\n");
            bool is_last = at[length] == '\n' || at[length + 1] == '\n';
            widths[column] = (int)max64(widths[column], length + GAP);
            if (prints) {
                buffer_print(text, "%-*.*s%s", is_last ? 0 : widths[column], length, at, *at == '\n' ? "\n" : "");
            }
            column = *at == '\n' ? 0 : column + 1;
            at += length;
        }
    }
}

void comparison_append_text(struct buffer *text, const struct comparison *comparison) {
    const char *heading = "Speed";
    buffer_print(text, "%s\n", buffer_text(&comparison->heading));
    struct buffer table = {0};
    buffer_print(&table, "%s%s", buffer_text(&comparison->titles), buffer_text(&comparison->cells));
    append_aligned(text, buffer_text(&table));
    buffer_print(text, "\n%s%s", buffer_text(&comparison->advice), comparison->advice.length > 0 ? "\n" : "");
    for (enum basis basis = BASIS_RUNS; basis <= BASIS_SPECIFICATION; basis++) {
        if (comparison->bases >> basis & 1) {
            bool is_one = comparison->bases == 1U << basis;
            buffer_print(text, "%-9s%s%s\n", heading, basis_text(basis),
                         is_one                ? ""
                         : basis == BASIS_RUNS ? " in 16 bits on tensor cores,"
                                               : " otherwise");
            heading = "";
        }
    }
    buffer_print(text, "Note     feeding is the share of the host's cores%s%s",
                 comparison->unconfirmed.length > 0 ? ". Unconfirmed in the catalogue:" : "",
                 buffer_text(&comparison->unconfirmed));
    text->failed |= comparison->heading.failed || comparison->cells.failed || comparison->advice.failed ||
                    comparison->unconfirmed.failed || comparison->titles.failed || table.failed;
    buffer_free(&table);
}

void comparison_free(struct comparison *comparison) {
    buffer_free(&comparison->heading);
    buffer_free(&comparison->titles);
    buffer_free(&comparison->cells);
    buffer_free(&comparison->advice);
    buffer_free(&comparison->unconfirmed);
}
