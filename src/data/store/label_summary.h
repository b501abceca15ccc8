/* What the summary of a token store (summary.h) says of its labels. */
#pragma once

#include "data/store/labels.h"

#define LABELS_KEY "labels"

/* The "type", and either the "names" by number, or the "mean" and the "spread" of the numbers to predict. NULL if
 * memory runs out. */
json_t *label_summary_json(const struct labels *labels);
/* LABELS_AUTO if the summary is malformed. */
enum label_type label_summary_type(const json_t *summary);
/* Such as "77 labels, one for each record". */
struct label label_summary_text(const json_t *summary);
/* Reports the labels that had several spellings, and those that training has not seen. `summary` may be NULL. */
void label_summary_report(const json_t *summary, const snug_observer *observer);
/* Warns of the records with a label that the model lacks, if there are any. */
void label_report_unknown(const snug_observer *observer, int64_t unknown, const char *example);
