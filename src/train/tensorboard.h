/* The metrics again, as TensorBoard's event files. Each command that trains writes a file of its own, since TensorBoard
 * cannot follow one that is cut back. */
#pragma once

#include "base/json.h"

/* A zeroed one is closed. */
struct tensorboard {
    struct path folder;
    int64_t first_step; /* TensorBoard forgets what earlier files say from here on */
    struct file file;   /* opened by the first figure */
};

/* Adds the figures of a line of metrics.jsonl. */
MUST_CHECK bool tensorboard_add(struct tensorboard *board, const json_t *line, snug_error *error);
