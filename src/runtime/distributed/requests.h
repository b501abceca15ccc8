/* The protocol between the coordinator and the workers. The coordinator writes requests to a worker's stream, and the
 * worker handles them in order. */
#pragma once

#include "compiler/planner/parallel.h"
#include "runtime/engine.h"

enum request_kind {
    REQUEST_BEGIN,   /* starts accumulating a gradient, with the settings in `job` */
    REQUEST_EXAMPLE, /* adds `example`. Its source, sequence, answers and wanted outputs follow the request */
    REQUEST_END,     /* finishes the gradient, and reduces it over the `contributors`. The reply is a worker_report */
    REQUEST_RUN,     /* runs `segment`, such as validation or the optimizer's step. A run_state follows the request */
    REQUEST_WRITE,   /* writes `range`. The bytes follow the request */
    REQUEST_READ,    /* reads `range`. The reply is the bytes */
    /* Waits for the device. The reply is the back end's warning, a snug_error, which a worker also sends unasked when
     * it has started. */
    REQUEST_DRAIN
};

struct example_header {
    int64_t number;         /* the example's index in the update */
    struct example example; /* its pointers are invalid */
};

/* Some of the bytes of one of the program's values. */
struct value_range {
    int value;
    int64_t offset;
    int64_t bytes;
};

struct worker_request {
    enum request_kind kind;
    union {
        struct gradient_job job;
        struct example_header example;
        uint64_t contributors; /* a bit for each worker that got examples in this update */
        enum segment_kind segment;
        struct value_range range;
    };
};

/* A worker's results for one update. The first two times leave out waits for messages. */
struct worker_report {
    struct gradient_sums sums;
    double gradient_seconds; /* on its own forward and backward passes */
    double busy_seconds;     /* on those passes, the reduction, and the optimizer's step of the previous update */
    double disk_seconds;     /* spent waiting for the disk since the worker started */
};

/* Rank 0 sends this to every rank. It has all that a rank needs to compile its workers' plans without reading a file.
 * It is sent as raw bytes, so the pointers inside each plan_request are invalid, and the receiver replaces them. */
struct assignment {
    _Alignas(max_align_t) char model[PACKED_MODEL_BYTES];
    char lora_targets[32768]; /* NUL-terminated names, ended by an empty one */
    struct partitioning partitioning;
    double update_seconds; /* the predicted time of one update, for the watchdog */
    struct worker_assignment {
        int rank;
        int device_index; /* among the devices of that rank */
        struct plan_request request;
        struct strategy strategy;
    } workers[MAX_PARTITIONS];
};
