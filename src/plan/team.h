/* A run on several devices: which of them take part, how the work is divided, and the plan of each. */
#pragma once

#include "base/format.h"
#include "plan/plan.h"

/* At each end of each of the two streams between a member and the leader; and what the leader reads ahead. */
#define ORDER_STREAM_BYTES (512 * KIB)
#define READ_AHEAD_BYTES MIB

/* A device that a run may use. */
struct seat {
    struct device device;
    struct label name; /* "cuda:1", or "cuda:1 on rank 2" */
    int rank;
    int index;                 /* among its rank's */
    int64_t host_budget_bytes; /* of its whole process */
    double link_bytes;         /* per second, between its rank and the others */
    uint64_t machine;          /* the same for all seats of one */
    uint64_t card;             /* the same for seats that are one GPU */
    bool has_stated_budget;
    bool has_host_limit; /* else its process may take what its CPUs' budgets add up to */
};

static inline bool seat_has_stated_host(const struct seat *seat) {
    return seat->has_stated_budget && !device_is_gpu(&seat->device);
}

/* What a CPU with a budget takes of the host, beside its process's reserve. */
static inline int64_t seat_stated_host_bytes(const struct seat *seat) {
    return seat_has_stated_host(seat) ? seat->device.budget_bytes - seat->device.reserve_bytes : 0;
}

/* Those of rank 0 come first. A zeroed one is empty. */
struct fleet {
    struct seat *seats;
    int count;
    int ranks;
};

/* In the order of the words of --parallel. */
enum parallel_rule { PARALLEL_AUTO, PARALLEL_DATA, PARALLEL_PIPELINE };

struct member_plan {
    const struct seat *seat;
    struct device device; /* the seat's, with its part of the host and of the disk's speed */
    struct plan_request request;
    struct plan plan; /* its figures and its strategy, without the program or any addresses */
    struct cost cost; /* of the request's tokens */
    double share;     /* of the work */
    double busy_seconds;
};

static inline int64_t member_micro_batch_tokens(const struct member_plan *member) {
    return member->plan.strategy.split.micro_batch_sequences * member->request.context;
}

/* A process's memory on the host, and its disk. */
struct host_use {
    int rank;
    int64_t peak_bytes;
    int64_t budget_bytes;
    int64_t disk_bytes;
    const struct device *device; /* one of its own */
};

struct team_plan {
    struct division division;
    bool fits;
    bool all_can_share;      /* data parallelism would fit on all devices */
    double seconds;          /* of an update */
    double exchange_seconds; /* of those, spent waiting for gradients and weights to travel */
    double alone_seconds;    /* on the best single device; 0 if it fits on none */
    struct host_use leading_host;
    struct host_use fullest_host; /* or one whose disk is too small */
    struct member_plan members[];
};

/* Not fitting is no failure. `whole` gets the undivided program, with no addresses, and the figures of the team. The
 * result is for memory_free, and lasts as long as the fleet. */
MUST_CHECK struct team_plan *team_search(struct plan *whole, const struct plan_request *request,
                                         const struct fleet *fleet, enum parallel_rule rule, snug_error *error);

/* Predicted, for what a member computes before its gradient is whole. */
double member_seconds_per_token(const struct member_plan *member);
/* Of an update whose size has become better known since the search. */
double team_update_seconds(const struct team_plan *team, const struct plan_request *request);
