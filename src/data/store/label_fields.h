/* Reads the fields of a file ahead of the data, to find a text beside its label, and the fields that could be labels.
 */
#pragma once

#include "data/records/fields.h"
#include "data/store/labels.h"

/* Samples the fields of the first of `inputs`. `fields` stays empty for a pipe, for plain text and for a file that is
 * broken, which the real reading reports. */
MUST_CHECK bool fields_read_sample(const struct inputs *inputs, struct read_settings reading, struct fields *fields,
                                   snug_error *error);
/* Whether the first of `inputs` has a record with this field. */
bool fields_read_one(const struct inputs *inputs, struct read_settings reading, const char *name);
/* Surveys the labels of all records, without concluding them. */
MUST_CHECK bool labels_read(struct labels *labels, const struct inputs *inputs, struct read_settings reading,
                            snug_error *error);
/* Appends to the error's message the fields that would serve as labels, judged by their first records, and counts them.
 */
int labels_append_fields(const struct inputs *inputs, struct read_settings reading, snug_error *error);
/* The same, for a caller that fails. Returns false. */
bool labels_suggest_fields(const struct inputs *inputs, struct read_settings reading, snug_error *error);
