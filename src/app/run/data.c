/* Finds the token store that a run trains on, and decides whether an existing one is reused or prepared again. */
#include "app/run/data.h"

#include "app/run/recipe.h"
#include "app/spec/reading.h"
#include "app/spec/stored_tokens.h"
#include "base/memory.h"
#include "base/observer.h"
#include "data/store/flagged.h"
#include "data/store/pairs.h"
#include "train/checkpoint.h"

static const char *const subset_options[] = {"data", "valid"};

/* Fails if the run in `out` would overwrite one of its input files. */
static bool check_inputs_survive(const struct inputs *inputs, const char *out, snug_error *error) {
    bool ok = true;
    for (const struct input *input = inputs->items; ok && input < inputs->items + inputs->count; input++) {
        /* The full check resolves some twenty paths, which is too slow for a folder of a million files. */
        bool is_clear = input->is_from_folder && !path_is_inside(input_readable_path(input), out);
        ok = is_clear || run_folder_check_input(out, input_readable_path(input), error);
    }
    return ok;
}

static bool list_corpus(struct data *data, int index, snug_error *error) {
    const struct settings *settings = data->settings;
    const snug_options options = corpus_options(&settings->corpora, &settings->options, index);
    const struct corpus_entry *entry =
        settings->corpora.count ? &settings->corpora.entries[index] : &(struct corpus_entry){.weight = WEIGHT_BY_SIZE};
    struct corpus *corpus = &data->corpora[index];
    *corpus = (struct corpus){entry->name, entry->weight,
                              .reading = reading_for_task(&options, settings->task, 0, settings->observer)};
    bool ok = inputs_of_training(&corpus->inputs[SUBSET_TRAIN], &corpus->inputs[SUBSET_VALID], &options,
                                 settings->observer, error) &&
              check_inputs_survive(&corpus->inputs[SUBSET_TRAIN], option_text(&options.out), error) &&
              check_inputs_survive(&corpus->inputs[SUBSET_VALID], option_text(&options.out), error);
    corpus->valid_share = corpus->inputs[SUBSET_VALID].count > 0 ? 0
                          : options.valid_share.known            ? options.valid_share.real
                                                                 : -1;
    return ok;
}

static bool check_flagged_path(const struct settings *settings, snug_error *error) {
    const char *path = option_text(&settings->options.flagged);
    if (path && (!settings->task->format.has_sources || settings->store.text[0])) {
        return FAIL(error, SNUG_INVALID,
                    "--write-flagged is for the files of pairs that an encoder-decoder is trained on.");
    }
    return !path || !path_exists(path) ||
           FAIL(error, SNUG_INVALID, "%s is there already. Remove it, or give --write-flagged another name.", path);
}

bool data_list(struct data *data, snug_error *error) {
    const snug_options *options = &data->settings->options;
    const char *out = option_text(&options->out);
    data->is_listed = true;
    if (!options_name_data(options)) {
        return FAIL(error, SNUG_INVALID, "say which text to train on, such as %s.",
                    data->settings->task->format.has_sources ? "--source train.fr --target train.en"
                                                             : "--data corpus.txt");
    }
    if (!out) {
        return FAIL(error, SNUG_INVALID, "say where the run is to go, such as --out run.");
    }
    if (!check_flagged_path(data->settings, error)) {
        return false;
    }
    if (data->settings->store.text[0]) {
        return !(options->valid.known || options->valid_source.known || options->valid_target.known) ||
               FAIL(error, SNUG_INVALID,
                    "%s is a prepared store, with its own validation text. Give the files for that to snug prepare.",
                    data->settings->store.text);
    }
    data->corpora = memory_allocate(corpus_count(&data->settings->corpora), sizeof *data->corpora, error);
    bool ok = data->corpora != NULL;
    while (ok && data->corpus_count < corpus_count(&data->settings->corpora)) {
        ok = list_corpus(data, data->corpus_count++, error);
    }
    return ok;
}

/* Adds the checksums of the training and validation files to the recipe. Those of further corpora are hashed in. */
static bool identify_sources(struct data *data, snug_error *error) {
    bool ok = data->is_listed || data_list(data, error);
    for (enum subset subset = 0; ok && subset < SUBSET_COUNT; subset++) {
        struct label total = {{0}};
        for (int i = 0; ok && i < data->corpus_count; i++) {
            struct corpus *corpus = &data->corpora[i];
            struct label key = format_label(i > 0 ? "%s-%d" : "%s", subset_options[subset], i);
            ok = inputs_save_pipes(&corpus->inputs[subset], run_path(data->folder, key.text).text,
                                   data->settings->observer, error) &&
                 fingerprint_compute(&corpus->fingerprints[subset], &corpus->inputs[subset],
                                     run_path(data->folder, RUN_INPUTS_NAME).text, key.text, data->settings->observer,
                                     error);
            struct path both = path_format("%s %s", total.text, corpus->fingerprints[subset].checksum.text);
            total = i > 0 ? hash_text(hash_bytes(both.text, (int64_t)strlen(both.text)))
                          : corpus->fingerprints[subset].checksum;
        }
        ok = ok && json_put(data->recipe, subset_options[subset], json_string(total.text), error);
    }
    return ok;
}

/* Opens the run's own store if the checkpoint with this `identity` was trained on it. */
static bool open_own_store(struct data *data, const json_t *identity, snug_error *error) {
    struct path path = run_path(data->folder, RUN_DATA_NAME);
    enum sealed_state state =
        identity && path_exists(path.text) ? store_open(data->store, path.text, error) : SEALED_DAMAGED;
    data->has_store = state == SEALED_INTACT &&
                      json_text_is(json_object_get(identity, "contents"), "tokens", store_digest(data->store));
    if (!data->has_store) {
        store_close(data->store);
    }
    return state != SEALED_UNREADABLE;
}

/* Finds out whether the data options name the paths that the checkpoint recorded, and whether any of them is a folder.
 */
static bool compare_paths(const snug_options *options, const json_t *identity, bool *are_same, bool *has_folder,
                          snug_error *error) {
    *are_same = true;
    *has_folder = false;
    EACH_OPTION(row, COMMAND_TRAIN) {
        if (row->resume == RESUME_SAME_CONTENT &&
            (row->exclusive_group == EXCLUSIVE_DATA || row->exclusive_group == EXCLUSIVE_VALIDATION)) {
            const struct option *option = option_of(options, row);
            json_t *value = option_json(row, option);
            if (!value) {
                return FAIL_NO_MEMORY(error);
            }
            const char *saved = json_text_or(json_object_get(identity, "options"), row->name, "null");
            *are_same &= !option->given || strcmp(saved, json_string_value(value)) == 0;
            json_decref(value);
            for (int64_t i = 0; i < option->texts.count; i++) {
                *has_folder |= path_is_folder(option->texts.items[i]);
            }
        }
    }
    return true;
}

static bool has_empty_pipe(const struct data *data) {
    bool found = false;
    for (int list = 0; list < data->corpus_count * SUBSET_COUNT; list++) {
        const struct inputs *inputs = &data->corpora[list / SUBSET_COUNT].inputs[list % SUBSET_COUNT];
        for (int64_t i = 0; i < inputs->count; i++) {
            found |= inputs->items[i].is_pipe && inputs->items[i].bytes == 0;
        }
    }
    return found;
}

/* Adds the data's checksums to the recipe, for a run that resumes from its own token store. The data files are read
 * only to refuse a command that names other data, so they may be gone. A folder is not compared if the store was made
 * under an older RULES_VERSION (see recipe.c), which may have chosen other files from it. */
static bool identify_sources_of_store(struct data *data, const json_t *identity, snug_error *error) {
    bool are_same = false;
    bool has_folder = false;
    if (!compare_paths(&data->settings->options, identity, &are_same, &has_folder, error)) {
        return false;
    }
    if (!are_same || !has_folder || recipe_has_current_rules(data->store)) {
        bool ok = identify_sources(data, error);
        if (!are_same || (ok ? !has_empty_pipe(data) : error->status != SNUG_INVALID)) {
            return ok;
        }
    }
    report(data->settings->observer, SNUG_EVENT_NOTE,
           "The run goes on with its token store %s, and does not read its files again.", data->store->path.text);
    bool ok = true;
    for (enum subset subset = 0; ok && subset < SUBSET_COUNT; subset++) {
        ok = json_put(data->recipe, subset_options[subset],
                      json_string(json_text_or(store_recipe(data->store), subset_options[subset], "")), error);
    }
    return ok;
}

static bool check_store_suits(const struct store *store, const struct settings *settings, snug_error *error) {
    bool has_examples = store_pair_count(store) > 0;
    int64_t longest = json_integer_value(json_object_get(json_object_get(store_summary(store), "lengths"), "longest"));
    if (!task_reads_store(settings->task, store)) {
        return FAIL(error, SNUG_INVALID, "%s holds %s, which %s does not train on%s.", store->path.text,
                    task_of_store(store)->data_name, settings->run_plan.model_name,
                    settings->task->format.is_marked ? " with these options" : "");
    }
    return !has_examples || longest <= settings->options.context.integer ||
           FAIL(error, SNUG_INVALID,
                "%s holds %s of %s tokens. Raise --context to that, or prepare the source files with this one.",
                store->path.text, store->is_marked || store->bundle_kind ? "examples" : "pairs with a side",
                format_count(longest).text);
}

/* Opens the store that --data names, and checks that it suits the model, the options and the tokenizer. */
static bool identify_store(struct data *data, snug_error *error) {
    struct store *store = data->store;
    const struct settings *settings = data->settings;
    data->has_store = true;
    enum sealed_state state = store_open(store, settings->store.text, error);
    if (state == SEALED_DAMAGED) {
        error->status = SNUG_INVALID;
        error_prepend(error, "the store %s is damaged: ", settings->store.text);
        error_append(error, " Copy or prepare it again.");
    }
    struct label wanted;
    struct label own;
    bool is_same = false; /* the two tokenizers are equal once the overrides and the additions are applied */
    return state == SEALED_INTACT &&
           (json_object_update(data->recipe, (json_t *)store_recipe(store)) == 0 || FAIL_NO_MEMORY(error)) &&
           check_store_suits(store, settings, error) && recipe_check_options(data->recipe, settings, error) &&
           input_file_checksum(data->folder, "tokenizer", settings->vocab.tokenizer.text, &wanted, error) &&
           input_file_checksum(data->folder, "store", store->tokenizers[LANGUAGES].path, &own, error) &&
           (strcmp(wanted.text, own.text) == 0 ||
            vocab_compare(&settings->vocab, store->tokenizers[LANGUAGES].path, &is_same, error)) &&
           (strcmp(wanted.text, own.text) == 0 || is_same ||
            FAIL(error, SNUG_INVALID,
                 "%s was prepared with another tokenizer than %s. Prepare the source files with that one.",
                 store->path.text, settings->vocab.tokenizer.text));
}

bool data_identify(struct data *data, const json_t *identity, snug_error *error) {
    data->recipe = json_object();
    if (data->settings->store.text[0]) {
        return (data->is_listed || data_list(data, error)) && identify_store(data, error);
    }
    return open_own_store(data, identity, error) &&
           (data->has_store ? identify_sources_of_store(data, identity, error) : identify_sources(data, error)) &&
           recipe_add_settings(data->recipe, data->settings, data->folder, error) &&
           stored_tokens_record(data->recipe, data->settings, error);
}

static bool build(const struct data *data, const char *path, int64_t planned_bytes, snug_error *error) {
    const struct settings *settings = data->settings;
    const snug_options *options = &settings->options;
    const struct device *device = &settings->run_plan.device;
    int64_t needed = settings->run_plan.request.preparation_bytes;
    int64_t spare = 0;
    if (!spare_within(device_host_budget(device), options, needed, &spare, error)) {
        return false;
    }
    const struct example_recipe examples = settings_example_recipe(settings);
    int64_t thread_bytes = example_recipe_thread_bytes(&examples);
    int threads = encoder_pool_threads(device->threads,
                                       min64(spare / 2, planned_bytes - device->reserve_bytes - needed), thread_bytes);
    for (int i = 0; i < data->corpus_count; i++) {
        data->corpora[i].reading.spare_bytes = spare - (threads - 1) * thread_bytes;
    }
    struct preparation preparation = {
        .recipe = data->recipe,
        .corpora = data->corpora,
        .corpus_count = data->corpus_count,
        .observer = settings->observer,
        .dropped_flaws = settings->dropped_flaws,
        .label_type = (enum label_type)options->label_type.integer,
        .seed = options->seed.integer,
        .examples = examples,
        .threads = threads,
    };
    return store_build(path, &preparation, error);
}

static bool is_store_file(const char *name) {
    const char *number = strrchr(name, '-');
    bool is_shard = number && strspn(number + 1, "0123456789") >= 5 && path_has_suffix(number, ".tokens");
    return is_shard || strcmp(name, MANIFEST_NAME) == 0 || is_tokenizer_file(name) ||
           strcmp(name, PROGRESS_NAME) == 0 || strcmp(name, SPLIT_NAME) == 0 || strcmp(name, FLAGGED_NAME) == 0;
}

/* If the store at `path` is up to date, leaves it open and sets `is_kept`. Otherwise checks that it may be replaced. */
static bool check_existing_store(const struct data *data, const char *path, bool *is_kept, snug_error *error) {
    struct names checkpoints = {0};
    bool is_listed = checkpoints_list(data->folder->path, &checkpoints, error);
    bool is_needed = checkpoints.count > 0;
    names_free(&checkpoints);
    enum sealed_state state = is_listed ? store_open(data->store, path, error) : SEALED_UNREADABLE;
    const char *difference = state == SEALED_INTACT ? recipe_first_difference(data->recipe, data->store) : NULL;
    *is_kept = state == SEALED_INTACT && !difference && (is_needed || recipe_has_current_rules(data->store));
    if (state == SEALED_UNREADABLE || *is_kept) {
        return *is_kept;
    }
    if (difference && is_needed) {
        return FAIL(error, SNUG_INVALID,
                    "%s has checkpoints, which need the data that it holds, and --%s differs from that. Choose another "
                    "--out.",
                    data->folder->path, difference);
    }
    if (path_is_link(path) || folder_has_others(path, is_store_file)) {
        return FAIL(error, SNUG_INVALID, "%s %s, and preparing would replace it. Move %s, or choose another --out.",
                    path, path_is_link(path) ? "is a link" : "holds files that are not a store's",
                    path_is_link(path) ? "it" : "them");
    }
    if (state == SEALED_DAMAGED) {
        report(data->settings->observer, SNUG_EVENT_WARNING, "%s is damaged: %s Preparing it again.", path,
               error->message);
    } else if (difference) {
        report(data->settings->observer, SNUG_EVENT_NOTE, "Preparing %s again, because --%s has changed.", path,
               difference);
    } else {
        report(data->settings->observer, SNUG_EVENT_NOTE,
               "Preparing %s again, because this version of snug reads and splits data differently.", path);
    }
    store_close(data->store);
    return true;
}

static bool write_flagged(struct data *data, snug_error *error) {
    const struct settings *settings = data->settings;
    const char *path = option_text(&settings->options.flagged);
    int64_t spare = 0;
    bool ok = !path || spare_within(device_host_budget(&settings->run_plan.device), &settings->options,
                                    2 * (int64_t)READER_BYTES, &spare, error);
    for (int i = 0; i < data->corpus_count; i++) {
        data->corpora[i].reading.spare_bytes = spare;
    }
    return ok && (!path || flagged_write(data->store->path.text, data->corpora, data->corpus_count,
                                         settings->dropped_flaws, path, error));
}

bool data_open(struct data *data, int64_t planned_bytes, snug_error *error) {
    struct path path = run_path(data->folder, RUN_DATA_NAME);
    bool is_kept = data->has_store;
    if (data->settings->store.text[0]) {
        report(data->settings->observer, SNUG_EVENT_NOTE, "%s: a prepared store.", data->settings->store.text);
        return true;
    }
    if (!is_kept && path_exists(path.text) && !check_existing_store(data, path.text, &is_kept, error)) {
        return false;
    }
    return (is_kept ? folder_remove(draft_path(path.text).text, error)
                    : build(data, path.text, planned_bytes, error) &&
                          store_open(data->store, path.text, error) == SEALED_INTACT) &&
           write_flagged(data, error);
}

void data_close(struct data *data) {
    for (int list = 0; list < data->corpus_count * SUBSET_COUNT; list++) {
        inputs_free(&data->corpora[list / SUBSET_COUNT].inputs[list % SUBSET_COUNT]);
    }
    memory_free(data->corpora);
    json_decref(data->recipe);
    *data = (struct data){0};
}
