/* A partitioned (Grace) hash join over spools. */
#include "data/store/join.h"

#include "base/memory.h"

enum { PARTITION_BITS = 3, PARTITIONS = 1 << PARTITION_BITS };

/* A hash set of the queries, with open addressing. An entry is a hash with its lowest bit set, so that 0 marks an empty
 * slot. */
struct table {
    uint64_t *entries;
    bool *is_known;
    uint64_t mask;
};

static uint64_t slot_of(const struct table *table, uint64_t hash) {
    uint64_t slot = hash >> 1 & table->mask;
    while (table->entries[slot] != 0 && table->entries[slot] != (hash | 1)) {
        slot = (slot + 1) & table->mask;
    }
    return slot;
}

static bool insert_queries(struct table *table, struct spool *queries, int64_t capacity) {
    int64_t distinct = 0;
    for (uint64_t hash = 0; distinct <= capacity && spool_get(queries, &hash, sizeof hash);) {
        uint64_t *entry = &table->entries[slot_of(table, hash)];
        distinct += *entry == 0;
        *entry = hash | 1;
    }
    return distinct <= capacity;
}

/* Joins through one table in memory. Returns false, having written no answer, if there are over `capacity` distinct
 * queries. */
static bool join_in_memory(struct spool *queries, struct spool *known, int64_t capacity, struct spool *answers) {
    struct spool_set *spools = queries->spools;
    /* The table is kept sparse, so that most lookups of an absent hash end at the first slot. */
    int64_t slots = power_of_two_above(min64(queries->bytes, 2 * capacity - 1));
    struct table table = {.entries = memory_allocate(slots, sizeof *table.entries, &spools->error),
                          .is_known = memory_allocate(slots, sizeof *table.is_known, &spools->error),
                          .mask = (uint64_t)slots - 1};
    bool fits = true;
    if (table.entries && table.is_known && (fits = insert_queries(&table, queries, capacity))) {
        uint64_t hash = 0;
        while (known && spool_get(known, &hash, sizeof hash)) {
            table.is_known[slot_of(&table, hash)] = true;
        }
        for (spool_rewind(queries); spool_get(queries, &hash, sizeof hash);) {
            bool *is_known = &table.is_known[slot_of(&table, hash)];
            spool_put(answers, is_known, sizeof(bool));
            *is_known |= !known;
        }
    }
    memory_free(table.entries);
    memory_free(table.is_known);
    return fits;
}

static int partition_of(uint64_t hash, int level) {
    return (int)(hash << (PARTITION_BITS * level) >> (64 - PARTITION_BITS));
}

/* Deals the hashes of `whole` out to PARTITIONS new spools, by the bits that this level of recursion uses. */
static void partition(struct spool *whole, int level, struct spool *parts) {
    uint64_t hash = 0;
    for (int i = 0; i < PARTITIONS; i++) {
        parts[i] = (struct spool){.spools = whole->spools};
    }
    for (spool_rewind(whole); spool_get(whole, &hash, sizeof hash);) {
        spool_put(&parts[partition_of(hash, level)], &hash, sizeof hash);
    }
}

static void join_at(int level, struct spool *queries, struct spool *known, int64_t capacity, struct spool *answers) {
    spool_rewind(queries);
    if (known) {
        spool_rewind(known);
    }
    if (!spool_set_ok(queries->spools) || queries->bytes == 0 || join_in_memory(queries, known, capacity, answers)) {
        return;
    }
    struct spool query_parts[PARTITIONS];
    struct spool known_parts[PARTITIONS];
    struct spool answer_parts[PARTITIONS];
    partition(queries, level, query_parts);
    partition(known ? known : &(struct spool){.spools = queries->spools}, level, known_parts);
    for (int i = 0; i < PARTITIONS; i++) {
        answer_parts[i] = (struct spool){.spools = queries->spools};
        join_at(level + 1, &query_parts[i], known ? &known_parts[i] : NULL, capacity, &answer_parts[i]);
        spool_close(&query_parts[i]);
        spool_close(&known_parts[i]);
        spool_rewind(&answer_parts[i]);
    }
    uint64_t hash = 0;
    /* Each partition's answers are in the order of its queries, so a pass over all queries restores the overall
     * order. */
    bool is_known = false;
    for (spool_rewind(queries); spool_get(queries, &hash, sizeof hash) &&
                                spool_get(&answer_parts[partition_of(hash, level)], &is_known, sizeof is_known);) {
        spool_put(answers, &is_known, sizeof is_known);
    }
    for (int i = 0; i < PARTITIONS; i++) {
        spool_close(&answer_parts[i]);
    }
}

void join_hashes(struct spool *queries, struct spool *known, int64_t capacity, struct spool *answers) {
    join_at(0, queries, known, capacity, answers);
}
