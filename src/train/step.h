/* Makes a run's next update from the data loader, and handles updates that are not finite. */
#pragma once

#include "train/loop.h"

/* The run ends if more updates than this in a row are not finite. It may go past its length by as many. */
enum { MAX_SKIPPED = 2 };

/* Makes one update, and advances `run->record`. An update whose loss or gradient is not finite is skipped, and several
 * in a row fail the run. */
MUST_CHECK bool step_make(struct training *run, double learning_rate, struct update_result *result, snug_error *error);
