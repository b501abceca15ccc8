/* The sections of the report. Each function appends one section's HTML, or nothing if the section would be empty. */
#pragma once

#include "app/options/options.h"
#include "app/report/history.h"

struct runs {
    struct history *items;
    int count;
};

void append_summary(struct buffer *page, struct runs runs);
void append_charts(struct buffer *page, struct runs runs);
void append_resources(struct buffer *page, struct runs runs);
void append_warnings(struct buffer *page, struct runs runs);
void append_options(struct buffer *page, struct runs runs);
/* Generates sample text from each run's model. If a sample cannot be made, the page says why, so the function fails
 * only when the observer stops it. */
MUST_CHECK bool append_samples(struct buffer *page, struct runs runs, const snug_options *options,
                               const snug_observer *observer, snug_error *error);
/* The samples of a classifier. `path` is a validation's file, as tasks/label_scores.h describes it. */
MUST_CHECK bool append_mistakes(struct buffer *page, const char *path, snug_error *error);
