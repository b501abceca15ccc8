/* snug_model: a model that is loaded once and serves many calls. The expected results are those of the snug program,
 * which loads its model for each call. */
#include "base/format.h"
#include "os/folder.h"
#include "os/thread.h"
#include "support/process.h"

static void collect(void *context, const snug_event *event) {
    if (event->kind == SNUG_EVENT_TEXT || event->kind == SNUG_EVENT_OUTPUT) {
        buffer_print(context, "%s", event->text);
    }
}

/* `settings` are keys and values in turn, and then NULL. */
static snug_options *options_of(const char *command, const char *const *settings) {
    snug_options *options = snug_options_create(command, &failure);
    assert_ok(options != NULL);
    for (; *settings; settings += 2) {
        assert_ok(snug_options_set(options, settings[0], settings[1], &failure) == SNUG_OK);
    }
    return options;
}

#define OPTIONS(command, ...) options_of(command, (const char *const[]){__VA_ARGS__, NULL})

/* Loads a model, and frees `options`. */
static snug_model *load(snug_options *options) {
    snug_model *model = snug_model_load(options, NULL, &failure);
    snug_options_free(options);
    return model;
}

typedef snug_status model_call(snug_model *, const snug_options *, const snug_observer *, snug_error *);

/* Returns the output of a call on the model, or "failed". It frees `options`. */
static struct path call(model_call *function, snug_model *model, snug_options *options) {
    struct buffer text = {0};
    snug_status status = function(model, options, &(snug_observer){collect, NULL, &text}, &failure);
    struct path result = path_format("%s", status == SNUG_OK ? buffer_text(&text) : "failed");
    buffer_free(&text);
    snug_options_free(options);
    return result;
}

static void train_language_model(void) {
    write_text("a.txt", make_prose(1, 5000, 100));
    snug_ok("train " SMALL_MODEL " --data a.txt --steps 5 --out run");
}

static const char *generated_by_program(const char *flags) {
    const char *out = snug_ok("generate --model run/model --json %s", flags).out;
    return json_text_or(json_array_get(parse_lines(out, NULL), 0), "text", "absent");
}

TEST(a_loaded_model_generates_a_hundred_times_after_its_files_are_gone) {
    enum { PROMPTS = 4 };
    const char *const prompts[PROMPTS] = {"the", "a much longer prompt than that", "", "b"};
    const char *expected[PROMPTS];
    train_language_model();
    for (int i = 0; i < PROMPTS; i++) {
        expected[i] = generated_by_program(path_format("--max-tokens 40 --prompt '%s' --seed %d", prompts[i], i).text);
    }
    assert_string_not_equal(expected[0], expected[1]);
    snug_model *model = load(OPTIONS("generate", "model", "run/model", "max-tokens", "40"));
    assert_ok(model && folder_remove("run", &failure));
    for (int i = 0; i < 100; i++) {
        snug_options *options =
            OPTIONS("generate", "prompt", prompts[i % PROMPTS], "seed", format_label("%d", i % PROMPTS).text);
        assert_string_equal(call(snug_model_generate, model, options).text, expected[i % PROMPTS]);
    }
    snug_model_free(model);
}

static bool stop_at_third_question(void *context) {
    return ++*(int *)context >= 3;
}

TEST(a_call_that_is_stopped_or_refused_leaves_the_model_as_it_was) {
    train_language_model();
    snug_options *options = OPTIONS("generate", "model", "run/model", "prompt", "the", "seed", "1", "context", "16");
    snug_model *model = snug_model_load(options, NULL, &failure);
    assert_ok(model != NULL);
    assert_int_equal(
        snug_model_generate(model, options, &(snug_observer){NULL, stop_at_third_question, &(int){0}}, &failure),
        SNUG_STOPPED);
    assert_string_equal(call(snug_model_generate, model, OPTIONS("generate", "context", "8")).text, "failed");
    assert_contains(failure.message, "--context cannot change once a model is loaded");
    assert_string_equal(call(snug_model_translate, model, OPTIONS("translate", "source", "a.txt")).text, "failed");
    assert_contains(failure.message, "the model was loaded to generate");
    assert_string_equal(call(snug_model_generate, model, options).text,
                        generated_by_program("--prompt the --seed 1 --context 16"));
    snug_model_free(model);
    assert_null(load(OPTIONS("generate", "model", "absent")));
    assert_null(load(OPTIONS("train", "model", "run/model")));
    assert_contains(failure.message, "with options for generate, chat, translate, classify or embed");
}

static void set_repetition_penalty(json_t *value) {
    json_t *config = scratch_json(json_read_object("run/model/generation_config.json", 0, &failure));
    assert_ok(json_put(config, "repetition_penalty", value, &failure));
    assert_int_equal(json_dump_file(config, "run/model/generation_config.json", 0), 0);
}

TEST(the_repetition_penalty_is_by_default_the_models_own_and_auto_restores_it) {
#define GREEDILY "--prompt the --temperature 0 --max-tokens 20 --threads 1 "
    train_language_model();
    const char *plain = generated_by_program(GREEDILY);
    const char *penalized = generated_by_program(GREEDILY "--repetition-penalty 3");
    assert_string_not_equal(plain, penalized);
    set_repetition_penalty(json_integer(3));
    assert_string_equal(generated_by_program(GREEDILY), penalized);
    snug_model *model = load(OPTIONS("generate", "model", "run/model", "prompt", "the", "temperature", "0",
                                     "max-tokens", "20", "repetition-penalty", "1"));
    assert_ok(model != NULL);
    assert_string_equal(call(snug_model_generate, model, OPTIONS("generate", "repetition-penalty", "auto")).text,
                        penalized);
    assert_string_equal(call(snug_model_generate, model, OPTIONS("generate", "seed", "1")).text, plain);
    snug_model_free(model);
    set_repetition_penalty(json_string("high"));
    assert_snug_says(2, "the repetition_penalty in the generation_config.json", "generate --model run/model");
    assert_string_equal(generated_by_program(GREEDILY "--repetition-penalty 1"), plain);
}

TEST(a_loaded_model_translates_file_after_file) {
    write_text("a.src", "un deux\ntrois\ndeux un trois\n");
    write_text("a.tgt", "one two\nthree\ntwo one three\n");
    snug_ok("train --arch transformer-tiny --layers 1 --width 16 --heads 2 --vocab-size 270 --source a.src --target "
            "a.tgt --valid-share 0 --steps 20 --out run");
    snug_model *model = load(OPTIONS("translate", "model", "run/model", "beam", "2"));
    assert_ok(model != NULL);
    for (int i = 0; i < 4; i++) {
        const char *file = i % 2 ? "a.tgt" : "a.src";
        assert_string_equal(call(snug_model_translate, model, OPTIONS("translate", "source", file)).text,
                            snug_ok("translate --model run/model --beam 2 --source %s", file).out);
    }
    snug_model_free(model);
}

struct job {
    snug_model *model;
    snug_options *options;
    struct buffer text;
};

static void *generate_and_free(void *argument) {
    struct job *job = argument;
    snug_error error;
    job->text.failed =
        snug_model_generate(job->model, job->options, &(snug_observer){collect, NULL, &job->text}, &error) != SNUG_OK;
    snug_model_free(job->model);
    return NULL;
}

TEST(loading_leaves_the_caller_unpinned_and_another_thread_may_use_the_model) {
    train_language_model();
    const struct affinity before = thread_affinity();
    struct job job = {.options = OPTIONS("generate", "model", "run/model", "seed", "1", "threads", "2")};
    assert_ok((job.model = snug_model_load(job.options, NULL, &failure)) != NULL);
    const struct affinity after = thread_affinity();
    assert_memory_equal(&before, &after, sizeof before);
    pthread_t thread;
    assert_ok(thread_start(&thread, generate_and_free, &job, &failure));
    pthread_join(thread, NULL);
    assert_false(job.text.failed);
    assert_string_equal(buffer_text(&job.text), generated_by_program("--seed 1"));
    buffer_free(&job.text);
    snug_options_free(job.options);
}
