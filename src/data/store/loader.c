/* The data loader: a background thread fills a ring of slots, each with one group of examples. */
#include "data/store/loader.h"

#include "base/memory.h"
#include "base/work_queue.h"
#include "data/store/pairs.h"

struct slot {
    int64_t first_example;
    int64_t whole; /* examples that were read; if that is fewer than a group, `error` says why */
    snug_error error;
};

struct loader {
    const struct store *store;
    struct batching batching;
    int64_t group;
    int64_t next_example; /* the number of the next example that the thread will read */
    int64_t position;     /* the number of the example that loader_peek returns */
    struct work_queue *work_queue;
    struct slot slots[LOADER_DEPTH];
    struct pair_place *places; /* [LOADER_DEPTH, group]; a window of text is a target with no source */
    struct example *examples;  /* [LOADER_DEPTH, group] */
    int32_t *ids;              /* [LOADER_DEPTH, group, ids_per_example] */
    int current;               /* the slot that loader_peek reads */
    int64_t taken;             /* examples of that slot that have been used */
};

static int64_t ids_per_example(const struct loader *loader) {
    return loader_ids_per_example(loader->batching.context, loader->store->bundle_kind   ? SIZE_OF_BUNDLE
                                                            : loader->batching.pairs > 0 ? SIZE_OF_PAIR
                                                                                         : SIZE_OF_WINDOW);
}

static bool locate(const struct loader *loader, int64_t example, struct pair_place *place, snug_error *error) {
    const struct batching *batching = &loader->batching;
    if (batching->pairs) {
        return store_find_pair(loader->store, batching_pair(batching, example), batching->context, place, error);
    }
    struct window window = batching_window(batching, example);
    *place = (struct pair_place){window.first, 0, window.count + 1};
    return true;
}

/* Fills `loader->examples[index]` from the store, at the position that `loader->places[index]` gives. */
static bool read_example(const struct loader *loader, int64_t index, snug_error *error) {
    struct pair_place place = loader->places[index];
    const struct batching *batching = &loader->batching;
    int32_t *ids = loader->ids + index * ids_per_example(loader);
    if (!store_read(loader->store, SUBSET_TRAIN, place.first, place.source_tokens + place.target_tokens, ids, error)) {
        return false;
    }
    loader->examples[index] =
        batching->unpack ? batching->unpack(ids, place, batching->start_token)
                         : (struct example){.sequence = {ids, place.target_tokens}, .targets = place.target_tokens - 1};
    return true;
}

/* Fills a slot. All of its reads are announced to the operating system first, so that the disk can overlap them. */
static void load(void *context, int index, int thread) {
    (void)thread;
    struct loader *loader = context;
    struct slot *slot = &loader->slots[index];
    for (int64_t i = 0; loader->batching.pairs && i < loader->group; i++) {
        store_prefetch(loader->store, STREAM_INDEX,
                       batching_pair(&loader->batching, slot->first_example + i) * ENTRY_NUMBERS, ENTRY_NUMBERS);
    }
    struct pair_place *places = loader->places + index * loader->group;
    int64_t located = 0;
    while (located < loader->group && locate(loader, slot->first_example + located, &places[located], &slot->error)) {
        struct pair_place place = places[located++];
        store_prefetch(loader->store, SUBSET_TRAIN, place.first, place.source_tokens + place.target_tokens);
    }
    slot->whole = 0;
    while (slot->whole < located && read_example(loader, index * loader->group + slot->whole, &slot->error)) {
        slot->whole++;
    }
}

static void read_ahead(struct loader *loader) {
    for (int index = 0; (index = work_queue_next_slot(loader->work_queue)) >= 0;
         work_queue_submit(loader->work_queue)) {
        loader->slots[index].first_example = loader->next_example;
        loader->next_example += loader->group;
    }
}

struct loader *loader_create(const struct store *store, const struct batching *batching, int64_t group,
                             int64_t first_example, snug_error *error) {
    struct loader *loader = memory_allocate(1, sizeof *loader, error);
    if (!loader) {
        return NULL;
    }
    *loader = (struct loader){store, *batching, group, first_example, first_example, .taken = group};
    loader->places = memory_allocate(LOADER_DEPTH * group, sizeof *loader->places, error);
    loader->examples = memory_allocate(LOADER_DEPTH * group, sizeof *loader->examples, error);
    loader->ids = memory_allocate(LOADER_DEPTH * group * ids_per_example(loader), sizeof *loader->ids, error);
    bool ok = loader->places && loader->examples && loader->ids;
    loader->work_queue = ok ? work_queue_create(1, LOADER_DEPTH, load, loader, error) : NULL;
    if (!loader->work_queue) {
        loader_free(loader);
        return NULL;
    }
    read_ahead(loader);
    return loader;
}

const struct example *loader_peek(struct loader *loader, snug_error *error) {
    if (loader->taken == loader->group) {
        read_ahead(loader);
        loader->current = work_queue_take(loader->work_queue);
        loader->taken = 0;
    }
    if (loader->taken == loader->slots[loader->current].whole) {
        *error = loader->slots[loader->current].error;
        return NULL;
    }
    return &loader->examples[loader->current * loader->group + loader->taken];
}

void loader_advance(struct loader *loader) {
    loader->taken++;
    loader->position++;
}

void loader_seek(struct loader *loader, int64_t example) {
    if (example != loader->position) {
        while (work_queue_take(loader->work_queue) >= 0) {
        }
        loader->next_example = loader->position = example;
        loader->taken = loader->group;
    }
}

void loader_free(struct loader *loader) {
    if (loader) {
        work_queue_free(loader->work_queue);
        memory_free(loader->places);
        memory_free(loader->examples);
        memory_free(loader->ids);
        memory_free(loader);
    }
}
