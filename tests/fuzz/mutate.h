/* Most changes of bytes only break JSON's syntax, which a library checks. These change a value, and keep the syntax. */
#pragma once

#include <stdint.h>

/* Changes the JSON before the first NUL, and keeps what follows. Returns the new length, or 0 if it changed nothing. */
int64_t mutate_json(char *bytes, int64_t length, int64_t capacity, uint64_t key);
