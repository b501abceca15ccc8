/* The part of a run's spec that says what it may use of the hardware: devices, threads, memory and disk, and the ways
 * of saving memory. None of it changes the mathematics, other than by rounding. */
#pragma once

#include "compiler/planner/parallel.h"

/* The CPUs on which a run may choose int8. Those without a dot product of bytes have fewer levels, and round more. */
enum int8_rule { INT8_NEVER, INT8_IF_FINE, INT8_ALWAYS };

struct resource_spec {
    enum plan_purpose purpose;
    const char *devices;            /* "auto", "all", or names with commas between them, such as "cuda:0,cpu" */
    int threads;                    /* 0 for one on each core */
    int64_t memory[MAX_PARTITIONS]; /* budgets in bytes: a single one that applies to every device, or one per device */
    int64_t memory_count;           /* 0 to use what is free */
    int64_t host_memory;            /* 0 to use what is free */
    const char *spill_folder;       /* for offloading to the disk; NULL forbids that */
    bool has_named_spill_folder;    /* the user chose `spill_folder` with --spill-dir */
    bool chooses_precision;         /* use mixed precision in place of `precision` if the device is faster in it */
    enum int8_rule int8_rule;       /* for `chooses_precision` */
    enum int8_rule lora_int8_rule;  /* the same if the run had LoRA, which a plan may suggest */
    bool ignores_int8;              /* the user asked for int8, which gains nothing on one token at a time */
    enum value_type precision;      /* of matrix products */
    enum value_type frozen_type;    /* of the weights that LoRA freezes: TYPE_F32, or a quantized type */
    enum recompute_rule recompute;
    bool forbids_offload;
    enum parallel_rule parallel;
    int64_t micro_batch_tokens; /* 0 leaves it to the planner */
    double timeout;             /* seconds after which a silent rank or device counts as lost */
    const char *hardware;       /* --hardware and --host describe another machine to plan for; else NULL */
    const char *host;
};
