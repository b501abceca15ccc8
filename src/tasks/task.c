/* The list of tasks. A new task is a file in this folder and a name in TASKS. */
#include "tasks/task.h"

#include "data/store/loader.h"
#include "data/store/pairs.h"

/* The tasks, in the order in which they are tried. The last one suits everything. */
#define TASKS(X) X(classify) X(embed) X(dpo) X(pairs) X(masked_text) X(chat) X(text)

#define DECLARE(name) extern const struct task name##_task;
#define ADDRESS(name) &name##_task,
TASKS(DECLARE)
static const struct task *const tasks[] = {TASKS(ADDRESS)};

const struct task *task_choose(struct task_clues clues) {
    int index = 0;
    while (index + 1 < COUNT_OF(tasks) && !tasks[index]->suits(clues)) {
        index++;
    }
    return tasks[index];
}

bool task_reads_store(const struct task *task, const struct store *store) {
    const char *kind = task->format.bundle_kind;
    return task->format.is_indexed == (store_pair_count(store) > 0) && task->format.is_marked == store->is_marked &&
           strcmp(kind ? kind : "", store->bundle_kind ? store->bundle_kind : "") == 0;
}

const struct task *task_of_store(const struct store *store) {
    int index = 0;
    while (index + 1 < COUNT_OF(tasks) && !task_reads_store(tasks[index], store)) {
        index++;
    }
    return tasks[index];
}

void plan_bundles(const struct task *task, int64_t examples, struct batch_size *batch, const struct model_config *model,
                  struct plan_request *request) {
    enum { TYPICAL_TOKENS = 128 }; /* of a sequence, until the data is known */
    const int64_t context = request->context;
    batch->examples = batch->examples ? batch->examples : examples;
    request->masks_loss = task->format.is_marked;
    request->looks_ahead = !task->want;
    request->typical_length = (int)min64(TYPICAL_TOKENS, context);
    request->tokens = batch->examples * task->min_sequences * request->typical_length;
    request->sequences = divide_up(request->tokens, context);
    request->host_bytes += objective_bytes(task, model, context, batch->examples) +
                           PAIRS_PER_GROUP * loader_bytes_per_example(context, SIZE_OF_BUNDLE);
}
