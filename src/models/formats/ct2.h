/* Writes an encoder-decoder as the model.bin of CTranslate2: version 6 of the file, and revision 7 of its
 * TransformerSpec. The file is a list of named variables, and then a list of other names for some of them. */
#pragma once

#include "models/formats/merged.h"

#define CT2_WEIGHTS_NAME "model.bin"

struct ct2_types {
    enum stored_type type;
    bool has_int8_matrices; /* with a scale for each row. The rest then has `type` */
};

/* Sets `bytes` to the size of the file. Fails for a model that CTranslate2 cannot run. */
MUST_CHECK bool ct2_measure(const struct merged *merged, struct ct2_types types, int64_t *bytes, snug_error *error);
MUST_CHECK bool ct2_save(const struct merged *merged, struct ct2_types types, struct sealed_writer *folder,
                         snug_error *error);
