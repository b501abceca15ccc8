/* A binary min-heap of integers, in memory that the caller provides. */
#pragma once

#include <stdint.h>

struct heap {
    int64_t *items;
    int64_t count;
};

static inline void heap_push(struct heap *heap, int64_t item) {
    int64_t at = heap->count++;
    for (; at > 0 && heap->items[(at - 1) / 2] > item; at = (at - 1) / 2) {
        heap->items[at] = heap->items[(at - 1) / 2];
    }
    heap->items[at] = item;
}

/* Removes the smallest item of a heap that is not empty. */
static inline int64_t heap_pop(struct heap *heap) {
    int64_t *items = heap->items;
    int64_t first = items[0];
    int64_t moved = items[--heap->count];
    int64_t at = 0;
    for (int64_t child = 1; child < heap->count; child = 2 * at + 1) {
        child += child + 1 < heap->count && items[child + 1] < items[child];
        if (moved <= items[child]) {
            break;
        }
        items[at] = items[child];
        at = child;
    }
    items[at] = moved;
    return first;
}
