/* The version, which the build defines. */
#include "snug.h"

const char *snug_version(void) {
    return SNUG_VERSION;
}
