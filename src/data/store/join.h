/* Finds which hashes of one spool (a temporary file: see spool.h) also occur in another: an exact hash join in bounded
 * memory.
 *
 * The queries go into a table, and each hash of the other spool is looked up there. If the queries do not fit, both
 * spools are partitioned by the hashes' leading bits, and the partitions are joined recursively. */
#pragma once

#include "base/numbers.h"
#include "data/store/spool.h"

/* A table for JOIN_CAPACITY distinct queries takes 2.25 MiB. Each level of partitioning adds under 0.4 MiB and handles
 * eight times as many queries. JOIN_BYTES bounds the total. */
enum { JOIN_CAPACITY = 128 * 1024 };
#define JOIN_BYTES (6 * MIB)

/* For each uint64_t hash in `queries`, in order, writes a bool to `answers`: whether `known` has that hash or, if that
 * is NULL, whether an earlier query has. The table holds `capacity` distinct queries. A failure is recorded in the
 * spools' spool_set. */
void join_hashes(struct spool *queries, struct spool *known, int64_t capacity, struct spool *answers);
