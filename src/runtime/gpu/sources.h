/* The source text of the GPU kernels. A module is a set of .cl files that is compiled as one, when one of its kernels
 * is first launched.
 *
 * The text is embedded in the library. A file in the folder that SNUG_KERNELS names replaces the embedded file of the
 * same name. */
#pragma once

#include "base/buffer.h"
#include "base/format.h"
#include "compiler/planner/device.h"

enum module_kind {
    MODULE_ROWS,
    MODULE_NORM,
    MODULE_SUMS,
    MODULE_POOLING,
    MODULE_LOGITS,
    MODULE_OPTIMIZER,
    MODULE_JOINT,
    MODULE_GEMM,
    MODULE_INT8_CODES,
    MODULE_INT8_GEMM,
    MODULE_ATTENTION_ROWS,
    MODULE_ATTENTION_TILED,
    MODULE_ATTENTION_TENSOR,
    MODULE_COUNT
};

/* Identifies a compiled module. Shapes and types are run-time arguments where that costs little, so modules are few. */
struct module_key {
    enum module_kind kind;
    /* how many 64-wide tiles a thread block's result spans; for attention on tensor cores, the padded head size; for
     * norms, the slots; for joint launches, the most items */
    int size;
    int is_biased;        /* attention on tensor cores: there is a relative position bias */
    int drops;            /* attention on tensor cores: there is dropout */
    int is_regular;       /* every matrix that the kernel loads or stores has aligned rows of whole packs */
    enum value_type half; /* the operands' 16-bit type, or TYPE_F32 if they have none */
};

/* Appends a module's whole source, with the definitions that specialise it. */
MUST_CHECK bool module_append_source(struct buffer *source, struct module_key key, snug_error *error);

struct tuning sources_built_in_tuning(void);
/* Checks the folder of SNUG_KERNELS, and reads its tuning.cl into `tuning`. `label` gets a checksum of the kernels in
 * use, and is empty if SNUG_KERNELS is not set. */
MUST_CHECK bool sources_read_replacements(struct tuning *tuning, struct label *label, snug_error *error);
