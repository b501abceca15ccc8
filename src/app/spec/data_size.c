/* Hands the data that the options name to data/store/estimate.h. */
#include "app/spec/data_size.h"

#include "app/spec/reading.h"
#include "base/memory.h"
#include "os/system.h"

static bool estimate_corpus(const struct settings *settings, const snug_options *options,
                            const struct vocab_spec *vocab, struct data_size *size, snug_error *error) {
    struct inputs inputs = {0};
    struct read_settings reading = reading_for_task(options, settings->task, 0, NULL);
    struct example_recipe recipe = settings_example_recipe(settings);
    recipe.vocab = vocab;
    int64_t budget = min64(device_host_budget(&settings->run_plan.device), system_free_memory("") / 2);
    reading.spare_bytes = max64(budget - PROCESS_RESERVE_BYTES - READER_BYTES, 0);
    bool ok = inputs_of_data(&inputs, options, error) && estimate_files(&inputs, &reading, &recipe, size, error);
    inputs_free(&inputs);
    memory_trim();
    return ok;
}

/* --arch auto asks before it has chosen a context, on which the size hardly depends. */
bool estimate_data(const struct settings *settings, const struct vocab_spec *vocab, struct data_size *size,
                   snug_error *error) {
    const struct corpus_list *list = &settings->corpora;
    const int64_t context = max64(settings->options.context.integer, 1);
    struct stored_corpus corpora[MAX_CORPORA] = {0};
    if (settings->store.text[0]) {
        return estimate_store(settings->store.text, context, size, error);
    }
    for (int i = 0; i < corpus_count(list); i++) {
        const snug_options options = corpus_options(list, &settings->options, i);
        corpora[i] = list->count ? (struct stored_corpus){list->entries[i].name.text, list->entries[i].weight}
                                 : (struct stored_corpus){"", WEIGHT_BY_SIZE};
        if (corpora[i].weight != 0 && !estimate_corpus(settings, &options, vocab, size, error)) {
            return false;
        }
        corpora[i].size = (struct extent){{size->all_tokens}, {size->pairs}, {size->targets}};
    }
    return mix_corpora(corpora, corpus_count(list), context, size, error);
}
