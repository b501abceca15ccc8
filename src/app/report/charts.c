/* Draws the report's charts as SVG. Each metric is drawn over updates, over tokens and over time, and page.css shows
 * the drawing for the x axis that the reader has chosen. */
#include "app/report/html.h"
#include "app/report/sections.h"
#include "base/numbers.h"

#include <math.h>

/* The size of a chart and the edges of its plot area, in SVG units. */
enum { WIDTH = 520, HEIGHT = 260, LEFT = 56, RIGHT = WIDTH - 20, TOP = 10, BOTTOM = HEIGHT - 26 };
enum { MAX_TICKS = 6, MAX_DOTS = 40 };

static const struct {
    const char *title;
    bool starts_at_zero;
} series_styles[SERIES_COUNT] = {
    [SERIES_LOSS] = {"Training loss"},
    [SERIES_VALIDATION] = {"Validation loss"},
    [SERIES_BLEU] = {"BLEU", true},
    [SERIES_CHRF] = {"chrF", true},
    [SERIES_SCORE] = {"Validation score", true},
    [SERIES_SPEED] = {"Tokens per second", true},
    [SERIES_LEARNING_RATE] = {"Learning rate", true},
    [SERIES_GRADIENT_NORM] = {"Gradient norm", true},
};

static const char *const axis_names[AXES] = {"updates", "tokens", "time"};

struct unit {
    double size;
    const char *name;
};

static const struct unit count_units[] = {{1, ""}, {1e3, "k"}, {1e6, "M"}, {1e9, "B"}, {1e12, "T"}, {0}};
static const struct unit time_units[] = {{1, " s"}, {60, " min"}, {3600, " h"}, {86400, " d"}, {0}};

/* Maps values from `low` to `high` onto SVG coordinates from `from` to `to`. Ticks are `tick` apart. */
struct scale {
    double low;
    double high;
    double tick;
    struct unit unit;
    double from;
    double to;
};

struct chart {
    struct buffer *page;
    enum series series;
    enum axis axis;
    struct scale x;
    struct scale y;
};

/* Makes a scale with the largest unit that suits its range, and ticks at 1, 2 or 5 times a power of ten of that unit.
 */
static struct scale scale_over(double low, double high, const struct unit *units, double from, double to) {
    while (units[1].name && fmax(fabs(low), fabs(high)) >= 3 * units[1].size) {
        units++;
    }
    if (high - low < 1e-4 * fabs(high) + 1e-20) {
        high = low + fmax(fabs(low) / 10, low == 0);
    }
    double min_tick = (high - low) / units->size / MAX_TICKS;
    double power = pow(10, floor(log10(min_tick)));
    double tick = units->size * power *
                  (min_tick <= power       ? 1
                   : min_tick <= 2 * power ? 2
                   : min_tick <= 5 * power ? 5
                                           : 10);
    return (struct scale){low, high, tick, *units, from, to};
}

static double place(const struct scale *scale, double value) {
    double share = (value - scale->low) / (scale->high - scale->low);
    return scale->from + (scale->to - scale->from) * fmin(fmax(share, 0), 1);
}

/* Fits both scales to the means of all runs. A point's minimum and maximum are left out, so that a loss spike is
 * clipped at the edge and does not flatten the curve. */
static void fit_scales(struct chart *chart, struct runs runs) {
    double end = 0;
    double low = series_styles[chart->series].starts_at_zero ? 0 : INFINITY;
    double high = -INFINITY;
    for (int run = 0; run < runs.count; run++) {
        const struct curve *curve = &runs.items[run].curves[chart->series];
        for (int i = 0; i < curve->count; i++) {
            end = fmax(end, curve->points[i].at.along[chart->axis]);
            low = fmin(low, curve->points[i].mean);
            high = fmax(high, curve->points[i].mean);
        }
    }
    double margin = (high - low) / 20;
    chart->x = scale_over(0, end, chart->axis == AXIS_SECONDS ? time_units : count_units, LEFT, RIGHT);
    chart->x.tick = chart->axis == AXIS_SECONDS ? chart->x.tick : fmax(chart->x.tick, 1);
    chart->y = scale_over(low >= 0 ? fmax(low - margin, 0) : low - margin, high + margin, count_units, BOTTOM, TOP);
}

static void append_ticks(struct buffer *page, const struct scale *scale, bool is_y_axis) {
    double first = ceil(scale->low / scale->tick);
    for (int i = 0; i <= MAX_TICKS && (first + i) * scale->tick <= scale->high; i++) {
        double value = (first + i) * scale->tick;
        double at = place(scale, value);
        struct label text = format_label("%g%s", value / scale->unit.size, value == 0 ? "" : scale->unit.name);
        if (is_y_axis) {
            buffer_print(page,
                         "<path class=\"grid\" d=\"M%d %.1fH%d\"/><text class=\"y\" x=\"%d\" y=\"%.1f\">%s</text>",
                         LEFT, at, RIGHT, LEFT - 6, at + 4, text.text);
        } else {
            buffer_print(page, "<path class=\"grid\" d=\"M%.1f %dV%d\"/><text x=\"%.1f\" y=\"%d\">%s</text>", at, TOP,
                         BOTTOM, at, BOTTOM + 17, text.text);
        }
    }
}

static void append_vertex(const struct chart *chart, const struct point *point, double value) {
    buffer_print(chart->page, "%.1f,%.1f ", place(&chart->x, point->at.along[chart->axis]), place(&chart->y, value));
}

/* Shades the range between the minimum and the maximum of each merged point. */
static void append_band(const struct chart *chart, const struct curve *curve) {
    buffer_print(chart->page, "<polygon points=\"");
    for (int i = 0; i < curve->count; i++) {
        append_vertex(chart, &curve->points[i], curve->points[i].high);
    }
    for (int i = curve->count - 1; i >= 0; i--) {
        append_vertex(chart, &curve->points[i], curve->points[i].low);
    }
    buffer_print(chart->page, "\"/>");
}

/* Adds dots with tooltips. A long curve gets only MAX_DOTS, and they are invisible until the mouse is over them. */
static void append_dots(const struct chart *chart, const struct curve *curve, const char *name) {
    int stride = (int)divide_up(curve->count, MAX_DOTS);
    for (int i = curve->count - 1; i >= 0; i -= stride) {
        const struct point *point = &curve->points[i];
        buffer_print(chart->page, "<circle%s cx=\"%.1f\" cy=\"%.1f\" r=\"3\"><title>",
                     stride > 1 ? " class=\"hover-only\"" : "", place(&chart->x, point->at.along[chart->axis]),
                     place(&chart->y, point->mean));
        html_text(chart->page, span_of(name));
        buffer_print(chart->page, ": %.5g at update %.0f</title></circle>", point->mean, point->at.along[AXIS_UPDATES]);
    }
}

static void append_curve(const struct chart *chart, const struct history *run, int index) {
    const struct curve *curve = &run->curves[chart->series];
    buffer_print(chart->page, "\n<g class=\"%s\">", run_classes(index).text);
    if (curve->halvings > 0) {
        append_band(chart, curve);
    }
    buffer_print(chart->page, "<polyline points=\"");
    for (int i = 0; i < curve->count; i++) {
        append_vertex(chart, &curve->points[i], curve->points[i].mean);
    }
    buffer_print(chart->page, "\"/>");
    append_dots(chart, curve, run->folder);
    buffer_print(chart->page, "</g>");
}

static void append_chart(struct chart chart, struct runs runs) {
    fit_scales(&chart, runs);
    buffer_print(chart.page, "\n<svg class=\"%s\" viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s by %s\">",
                 axis_names[chart.axis], WIDTH, HEIGHT, series_styles[chart.series].title, axis_names[chart.axis]);
    append_ticks(chart.page, &chart.x, false);
    append_ticks(chart.page, &chart.y, true);
    for (int i = 0; i < runs.count; i++) {
        if (runs.items[i].curves[chart.series].count > 0) {
            append_curve(&chart, &runs.items[i], i);
        }
    }
    buffer_print(chart.page, "</svg>");
}

static bool has_series(struct runs runs, enum series series) {
    bool found = false;
    for (int i = 0; i < runs.count; i++) {
        found |= runs.items[i].curves[series].count > 0;
    }
    return found;
}

void append_charts(struct buffer *page, struct runs runs) {
    if (!has_series(runs, SERIES_LOSS) && !has_series(runs, SERIES_VALIDATION)) {
        return;
    }
    buffer_print(page, "<section><h2>Curves</h2>\n<span class=\"quiet\">X axis:</span>");
    for (int axis = 0; axis < AXES; axis++) {
        buffer_print(page, "<input type=\"radio\" name=\"axis\" id=\"%s\"%s><label for=\"%s\">%s</label>",
                     axis_names[axis], axis == AXIS_UPDATES ? " checked" : "", axis_names[axis], axis_names[axis]);
    }
    buffer_print(page, "\n<div class=\"charts\">");
    for (enum series series = 0; series < SERIES_COUNT; series++) {
        if (!has_series(runs, series)) {
            continue;
        }
        buffer_print(page, "\n<figure><figcaption>%s</figcaption>", series_styles[series].title);
        for (enum axis axis = 0; axis < AXES; axis++) {
            append_chart((struct chart){page, series, axis}, runs);
        }
        buffer_print(page, "</figure>");
    }
    buffer_print(page,
                 "</div>\n<p class=\"quiet\">Where a point stands for several updates, the line is their mean and "
                 "the band their range. Time is that of the updates alone.</p></section>\n");
}
