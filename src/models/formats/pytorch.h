/* Finds the tensors in a file that torch.save wrote, such as pytorch_model.bin: a zip archive since PyTorch 1.6, and
 * before that a series of pickles with the data after them. */
#pragma once

#include "base/json.h"
#include "os/file.h"

#define PYTORCH_SUFFIX ".bin"
/* Marks a matrix that is stored column by column. */
#define TRANSPOSED_KEY "snug_transposed"

/* Returns the header that a safetensors file would have, with offsets from the start of the file, or NULL on failure.
 */
MUST_CHECK json_t *pytorch_read_header(const struct file *file, int64_t size, snug_error *error);
