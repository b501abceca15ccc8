/* Lines as they arrive, for a command that answers each. No line is refused or left out. */
#pragma once

#include "text/reader.h"

struct live_reading {
    const char *path; /* "-" for standard input */
    const char *encoding;
    int64_t spare_bytes; /* for decompression */
    const snug_observer *observer;
    piece_handler *handle; /* a long line comes in several pieces, cut at spaces */
    bool (*before_waiting)(void *context, snug_error *error);
    void *context;
};

/* Bytes that the encoding does not allow read as U+FFFD, with a warning. */
MUST_CHECK bool read_live_lines(const struct live_reading *reading, snug_error *error);
