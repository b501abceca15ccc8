/* Each hands any bytes to a parser as a file in the current folder, and uses what that makes of them. It returns
 * whether they were accepted, and fails the test if they were refused without a reason that blames them. */
#pragma once

#include "support/testing.h"

struct target {
    const char *name; /* also of its folder in inputs/ */
    bool (*accepts)(struct span input);
};

/* Ends with a NULL name. */
extern const struct target targets[];

/* For a result of the library that left its error in `failure`. */
bool accepted_or_blamed(bool ok);

/* The input is a manifest. After a NUL come edits of the files: four bytes each, for the file, the offset and the
 * value. All checksums are then made to agree. */
bool accepts_store(struct span input);
bool accepts_checkpoint(struct span input);
