/* A pool of pinned threads that runs numbered tasks.
 *
 * Tasks are claimed one at a time, so a thread that loses its core to another process holds up only the task that it
 * has. Which thread runs which task varies: a result must depend on the task's number alone. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* `thread` is below the pool's size, and indexes per-thread scratch. */
typedef void pool_task(const void *job, int64_t task, int thread);

struct pool;

/* The calling thread is thread 0, and is pinned like the others until pool_free. */
MUST_CHECK struct pool *pool_create(int threads, snug_error *error);
/* Returns when all tasks are done. Tasks run with denormal numbers flushed to zero. */
void pool_run(struct pool *pool, int64_t tasks, pool_task *function, const void *job);
/* Within a task of pool_run on `thread`: runs parts of that task, of which threads that have run out of tasks take
 * some. Returns when all parts are done. A part shares nothing further. */
void pool_share(struct pool *pool, int thread, int64_t tasks, pool_task *function, const void *job);
int pool_threads(const struct pool *pool);
void pool_free(struct pool *pool);
