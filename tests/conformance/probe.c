/* Shows the conformance checks what the commands do not print. Results are raw little-endian numbers on standard
 * output.
 *
 *   probe decode TOKENIZER ID...       the bytes that generation would print
 *   probe batches RUN UPDATES          as text: a JSON array of each update's sequences, for a run's folder
 *   probe logits MODEL ID...           after each id, decoding one token at a time from the cache
 *   probe gradients MODEL OUT ID...    writes the gradients of the mean loss to OUT/model.safetensors
 *
 * Among the ids, -1 ends a sequence, and -2 ends the source before one. A pair is printed as [source, sequence], and
 * the ids of answers with their marks. */
#include "app/spec/decoding.h"
#include "app/spec/training.h"
#include "base/memory.h"
#include "data/store/loader.h"
#include "infer/pretrained/model_folder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static snug_error error;

static void require(bool ok) {
    if (!ok) {
        fprintf(stderr, "probe: %s\n", error.message);
        exit(EXIT_FAILURE);
    }
}

static int32_t integer(const char *text) {
    return (int32_t)strtol(text, NULL, 10);
}

static snug_options *options_with(const char *command, const char *key, const char *value) {
    snug_options *options = snug_options_create(command, &error);
    require(options && snug_options_set(options, key, value, &error) == SNUG_OK);
    return options;
}

static void decode(char **words) {
    struct tokenizer tokenizer;
    struct buffer bytes = {0};
    require(tokenizer_load(&tokenizer, words[0], &error));
    bool is_joined = true;
    for (int i = 1; words[i]; i++) {
        tokenizer_decode(&tokenizer, integer(words[i]), &is_joined, &bytes);
    }
    fwrite(buffer_text(&bytes), 1, (size_t)bytes.length, stdout);
}

static void print_ids(struct id_span ids) {
    for (int64_t i = 0; i < ids.count; i++) {
        printf("%s%d%s", i > 0 ? "," : "[", ids.ids[i], i + 1 == ids.count ? "]" : "");
    }
}

static void print_update(struct loader *loader, const struct batching *batching, struct update_extent *extent) {
    for (; !batching_is_full(batching, *extent); extent->examples++) {
        const struct example *example = loader_peek(loader, &error);
        require(example != NULL);
        if (!batching_admits(batching, *extent, example->targets)) {
            break;
        }
        printf("%s%s", extent->examples > 0 ? "," : "[", example->source.count ? "[" : "");
        print_ids(example->source);
        printf("%s", example->source.count ? "," : "");
        print_ids(example->sequence);
        printf("%s", example->source.count ? "]" : "");
        extent->tokens += example->targets;
        loader_advance(loader);
    }
    puts("]");
}

static void batches(char **words) {
    struct settings settings;
    struct store store = {0};
    struct path data = path_join(words[0], "data");
    snug_options *options = options_with("train", "out", words[0]);
    require(snug_options_load(options, path_join(words[0], "run.yml").text, &error) == SNUG_OK &&
            settings_resolve(&settings, options, NULL, false, NEED_TOKENIZER, NULL, &error) &&
            store_open(&store, data.text, &error) == SEALED_INTACT);
    if (settings.task->format.has_sources) {
        struct tokenizers tokenizers;
        require(tokenizers_load(&tokenizers, store.tokenizers[LANGUAGES].path, &error));
        settings.config.start_token = tokenizers.target.start_token;
    }
    struct data_size size;
    require(store_data_size(&store, settings.options.context.integer, &size, &error));
    const struct batching batching = resolve_batching(&settings, size);
    struct loader *loader = loader_create(&store, &batching, 1, 0, &error);
    require(loader != NULL);
    for (int64_t update = 0, first = 0; update < integer(words[1]); update++) {
        struct update_extent extent = {first};
        print_update(loader, &batching, &extent);
        first += extent.examples;
    }
    loader_free(loader);
}

/* Consumes the arguments up to and including the next negative one, and returns the ids before it. */
static struct id_span take_ids(char ***words) {
    struct token_list ids = {0};
    for (; **words && integer(**words) >= 0; ++*words) {
        require(token_list_add(&ids, integer(**words), &error));
    }
    *words += **words != NULL;
    return token_list_span(&ids);
}

static void logits(char **words) {
    struct loaded_model model;
    require(load_by_options(&model, options_with("generate", "model", *words++), NULL, NULL, &error));
    struct id_span source = model.config.family->has_encoder ? take_ids(&words) : (struct id_span){0};
    float *row = memory_allocate(model.config.vocabulary, sizeof(float), &error);
    require(row != NULL);
    if (source.count > 0) {
        feed_add_source(&model.engine.feed, source);
        feed_run(&model.engine.feed, SEGMENT_DECODE, &(struct run_state){0});
    }
    int64_t count = take_ids(&(char **){words}).count;
    for (int64_t i = 0; i < count; i++) {
        model.engine.feed.whole_length = count;
        if (source.count > 0) {
            feed_select_source(&model.engine.feed, 0, source.count);
        }
        feed_add_continuation(&model.engine.feed, &(int32_t){integer(words[i])}, 1, i);
        feed_run(&model.engine.feed, SEGMENT_DECODE, &(struct run_state){0});
        value_read(&model.engine.executor.values, executor_port(&model.engine.executor, SEGMENT_DECODE, PORT_RESULT), 0,
                   row, model.config.vocabulary * FLOAT_BYTES);
        fwrite(row, sizeof *row, (size_t)model.config.vocabulary, stdout);
    }
}

/* Accumulates the gradient of the sequences in the arguments, each as a micro-batch of its own. */
static void accumulate(struct executor *executor, bool has_sources, char **words) {
    struct feed feed;
    int64_t targets = 0;
    for (char **rest = words; *rest;) {
        if (has_sources) {
            take_ids(&rest);
        }
        targets += take_ids(&rest).count - 1;
    }
    struct run_state state = {.loss_scale = 1 / (float)targets};
    require(feed_open(&feed, executor, &error));
    while (*words) {
        struct id_span source = has_sources ? take_ids(&words) : (struct id_span){0};
        feed_add_example(&feed, &(struct example){.source = source, .sequence = take_ids(&words)}, 0);
        feed_train(&feed, &state, *words != NULL);
    }
}

static void gradients(char **words) {
    struct settings settings;
    struct executor executor;
    struct sealed_writer folder;
    struct tokenizers tokenizers;
    snug_options *options = options_with("train", "model", words[0]);
    require(snug_options_set(options, "dropout", "0", &error) == SNUG_OK &&
            snug_options_set(options, "micro-batch-tokens", "1", &error) == SNUG_OK &&
            snug_options_set(options, "label-smoothing", "0", &error) == SNUG_OK &&
            settings_resolve(&settings, options, NULL, false, NEED_WEIGHTS, NULL, &error) &&
            tokenizers_load(&tokenizers, settings.vocab.tokenizer.text, &error) &&
            bind_tokenizers(&settings.config, &tokenizers, words[0], &error) &&
            executor_open(&executor, &settings.run_plan.plan, &settings.run_plan.device, &error) &&
            trained_model_load(&settings.model, &executor.values, &settings.config, 0, NULL, &error));
    accumulate(&executor, settings.config.family->has_encoder, words + 2);
    struct program *program = &settings.run_plan.plan.program;
    for (int i = 0; i < program->parameter_count; i++) {
        program->parameters[i].value = program->parameters[i].gradient;
    }
    require(sealed_begin(&folder, words[1], &error) &&
            weights_save(&executor.values, &settings.config, SET_WEIGHTS, &folder, WEIGHTS_NAME, &error) &&
            sealed_commit(&folder, &model_format, json_null(), &error));
}

int main(int count, char **words) {
    static const struct {
        const char *name;
        void (*run)(char **words);
    } probes[] = {{"decode", decode}, {"batches", batches}, {"logits", logits}, {"gradients", gradients}};
    for (int i = 0; count >= 4 && i < COUNT_OF(probes); i++) {
        if (strcmp(words[1], probes[i].name) == 0) {
            probes[i].run(words + 2);
            return EXIT_SUCCESS;
        }
    }
    fputs("probe: see the top of probe.c for its usage\n", stderr);
    return EXIT_FAILURE;
}
