/* A stand-in for libcuda and cuBLAS. It runs the PTX that NVRTC makes on the processor, and is stricter than a card.
 *
 * Work is done at once, in the order of the calls. But each stream has a clock, so an access that a card would not
 * have ordered is a fault. A fault is printed, and fails that call and all later ones. A timed event
 * reads a millisecond for each piece of work on its stream. Each thread has a card's state
 * to itself, as snug gives each card a thread. Settings are variables:
 *
 *   STANDIN_CARD      generations of the cards, such as "61" or "52 86"; by default 86
 *   STANDIN_NAME      what they are called
 *   STANDIN_DRIVER    its CUDA version, such as 12040; by default 13000
 *   STANDIN_FREE      MiB of the card's 4096 that other programs have left
 *   STANDIN_NO_ROOM   the number of an allocation that fails, from 1
 *   STANDIN_LOST      the number of a launch at which the card is lost, from 1
 *   STANDIN_HUNG      the number of a launch that never returns
 *   STANDIN_VICTIM    the card that those two are of; by default 0
 *   STANDIN_HUNG_IN   the name of a kernel that never returns
 *   STANDIN_REFUSE    the name of a query or of cuMemHostRegister, which then fails; or cublasLtMatmulAlgoGetHeuristic,
 *                     which then finds no algorithm
 *   STANDIN_CUBLAS    MiB of the card that cuBLAS takes as it starts
 *   STANDIN_CODE      MiB that cuBLAS's code takes at its first product, where modules are loaded eagerly. That is by
 *                     CUDA_MODULE_LOADING, or else with a driver before 12020
 *   STANDIN_TRUNCATE  1: cuBLAS adds 16-bit products as the first tensor cores do, four at a time and towards zero
 *   STANDIN_SLOW_GELU milliseconds by which a product with GELU or its backward pass is slower
 *   STANDIN_SHORT     bytes by which each allocation is shorter than was asked
 *   STANDIN_DEAF      1: streams do not wait for events; 2: the host does not
 *   STANDIN_EDIT      "old|new": replaces text in the PTX
 *   STANDIN_REPORT    a file for the counts below, as JSON */
#pragma once

#include "base/error.h"
#include "base/numbers.h"
#include "runtime/cuda/api.h"

#include <stdlib.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))
#define DECLARE(name, ...) EXPORTED unsigned name(__VA_ARGS__);
CUDA_FUNCTIONS(DECLARE)
CUBLAS_FUNCTIONS(DECLARE)

enum { UNKNOWN_ERROR = 999 };

struct counts {
    _Atomic int64_t allocations;
    _Atomic int64_t launches;
    _Atomic int64_t tensor_products;
    _Atomic int64_t fused_products; /* by cuBLASLt */
    _Atomic int64_t gelu_products;  /* those with GELU or its backward pass */
    _Atomic int64_t stalls;         /* times that the host waited, and then had more to launch */
    _Atomic int64_t leaked;         /* bytes and contexts */
};

extern struct counts counts;

/* Prints a fault, which fails all later calls, and returns false. */
PRINTF_LIKE(1) bool fault(const char *format, ...);
/* CUDA's status for a call that needs a current context. */
unsigned status(void);
int64_t setting(const char *name, int64_t fallback);
int current_generation(void);
/* Whether STANDIN_REFUSE names the function. */
bool is_refused(const char *function);
bool loads_eagerly(void);
/* The card's memory that cuBLAS holds, outside any allocation. */
extern _Thread_local int64_t cublas_bytes;
void *zeroed(int64_t count, size_t size);

/* Starts the next piece of work on a stream. Memory accesses belong to that work until the next begins. */
void begin_work(cuda_stream stream);
/* Like begin_work, for a kernel. Returns false if the card is lost. */
bool begin_launch(cuda_stream stream);
/* The bytes behind a device address, or NULL after a fault. */
char *reach(cuda_address address, int64_t bytes, bool writes);
int64_t allocated_bytes(void);
/* Frees the registers that the interpreter keeps between launches, which would leak when the thread ends. */
void free_registers(void);

/* Each stream has a vector clock, with which memory.c detects unordered accesses. A tick is one piece of work. */
enum { MAX_STREAMS = 5 };

struct clock {
    uint32_t ticks[MAX_STREAMS];
};

struct CUstream_st {
    bool exists;
    int index;
    struct clock clock; /* the work that is known to finish before the stream's next work starts */
};

extern _Thread_local cuda_stream working_stream;
/* Finishes the copies that the host now knows to be done. */
void settle_copies(const struct clock *host);
