/* The commands that use a trained model: generate, translate, classify, embed and eval. Each loads the model, makes one
 * call on it and frees it. A snug_model keeps it loaded for many calls, or for a chat. */
#include "app/run/resume.h"
#include "app/spec/decoding.h"
#include "app/spec/reading.h"
#include "app/spec/task_choice.h"
#include "base/memory.h"
#include "infer/conversation.h"
#include "os/thread.h"

struct snug_model {
    snug_options *given;   /* a copy of the options that it was loaded with */
    snug_options resolved; /* a shallow copy of `given`, with the model's defaults */
    struct loaded_model loaded;
    struct conversation conversation; /* open if the model was loaded to chat */
};

/* Does what the options' command asks for, with a loaded model. Only eval takes `inputs`. */
static bool call(struct loaded_model *model, const snug_options *options, const struct inputs *inputs,
                 const snug_observer *observer, snug_error *error) {
    const struct search_spec search = resolve_search(options);
    if (options->command == COMMAND_GENERATE) {
        const struct generation_spec spec = resolve_generation(options);
        return infer_generate(model, &spec, observer, error);
    }
    if (options->command == COMMAND_TRANSLATE) {
        return infer_translate(model, &search, &options->source.texts, option_text(&options->encoding), observer,
                               error);
    }
    if (options->command & (COMMAND_CLASSIFY | COMMAND_EMBED)) {
        return infer_pool_lines(model, &options->source.texts, option_text(&options->encoding), observer, error);
    }
    const struct task *task = task_of_options(options, &model->config, false);
    const struct read_settings reading =
        reading_for_task(options, task, run_plan_spare_host_bytes(&model->run_plan), observer);
    return task->output ? infer_evaluate_pooled(model, inputs, &reading, error)
                        : infer_evaluate(model, &search, inputs, &reading, error);
}

static bool list_evaluated(struct inputs *inputs, const snug_options *options, snug_error *error) {
    return options_name_data(options)
               ? inputs_of_data(inputs, options, error)
               : FAIL(error, SNUG_INVALID,
                      "say which text to score, such as --data test.txt, or --source test.fr --target test.en.");
}

/* The files to evaluate on are listed first, so that a wrong name is reported before a large model is loaded. */
static snug_status call_once(enum command command, const snug_options *options, const snug_observer *observer,
                             snug_error *error) {
    snug_options resolved = *options;
    struct loaded_model model = {0};
    struct inputs inputs = {0};
    struct found_fields found = {0};
    bool ok = options_require(options, command, error) &&
              (command != COMMAND_EVAL || list_evaluated(&inputs, options, error)) &&
              load_by_options(&model, &resolved, &found, observer, error) &&
              call(&model, &resolved, &inputs, observer, error);
    loaded_model_close(&model);
    inputs_free(&inputs);
    return status_of(ok, error);
}

snug_status snug_generate(const snug_options *options, const snug_observer *observer, snug_error *error) {
    return call_once(COMMAND_GENERATE, options, observer, error);
}

snug_status snug_translate(const snug_options *options, const snug_observer *observer, snug_error *error) {
    return call_once(COMMAND_TRANSLATE, options, observer, error);
}

snug_status snug_classify(const snug_options *options, const snug_observer *observer, snug_error *error) {
    return call_once(COMMAND_CLASSIFY, options, observer, error);
}

snug_status snug_embed(const snug_options *options, const snug_observer *observer, snug_error *error) {
    return call_once(COMMAND_EMBED, options, observer, error);
}

snug_status snug_eval(const snug_options *options, const snug_observer *observer, snug_error *error) {
    return call_once(COMMAND_EVAL, options, observer, error);
}

snug_model *snug_model_load(const snug_options *options, const snug_observer *observer, snug_error *error) {
    if (!(options->command &
          (COMMAND_GENERATE | COMMAND_CHAT | COMMAND_TRANSLATE | COMMAND_CLASSIFY | COMMAND_EMBED))) {
        error_set(
            error, SNUG_INVALID,
            "a model is loaded with options for generate, chat, translate, classify or embed, and these are for %s.",
            options->command_name);
        return NULL;
    }
    snug_model *model = memory_allocate(1, sizeof *model, error);
    bool ok = model && (model->given = options_copy(options, error));
    if (ok) {
        /* A CPU device pins the thread that opens it, and the caller's thread must not stay pinned between calls. */
        const struct affinity affinity = thread_affinity();
        model->resolved = *model->given;
        ok = load_by_options(&model->loaded, &model->resolved, NULL, observer, error) &&
             (options->command != COMMAND_CHAT || conversation_open(&model->conversation, &model->loaded, error));
        model->loaded.engine.observer = NULL;
        thread_set_affinity(pthread_self(), affinity);
    }
    if (!ok) {
        snug_model_free(model);
    }
    return ok ? model : NULL;
}

void snug_model_free(snug_model *model) {
    if (model) {
        const struct affinity affinity = thread_affinity();
        conversation_close(&model->conversation);
        loaded_model_close(&model->loaded);
        thread_set_affinity(pthread_self(), affinity);
        snug_options_free(model->given);
        memory_free(model);
    }
}

/* Whether an option may differ from call to call. The others decide how the model is planned and loaded. */
static bool is_per_call(const snug_options *options, const struct option *option) {
    return option == &options->prompt || option == &options->system || option == &options->max_tokens ||
           option == &options->temperature || option == &options->top_k || option == &options->top_p ||
           option == &options->seed || option == &options->repetition_penalty || option == &options->source ||
           option == &options->encoding || option == &options->length_penalty;
}

static bool check_loaded_for(const snug_model *model, enum command command, const char *name, snug_error *error) {
    return model->given->command == command ||
           FAIL(error, SNUG_INVALID, "the model was loaded to %s. Load it with options for %s.",
                model->given->command_name, name);
}

/* Sets `merged` to the options of one call: those of loading, with the call's own in their place. */
static bool merge_options(snug_options *merged, enum command command, const snug_model *model,
                          const snug_options *options, snug_error *error) {
    *merged = model->resolved;
    bool ok =
        options_require(options, command, error) && check_loaded_for(model, command, options->command_name, error);
    EACH_OPTION(row, ANY_COMMAND) {
        const struct option *option = option_of(options, row);
        bool differs = false;
        if (option->given && is_per_call(options, option)) {
            *option_field(merged, row) = *option;
        } else if (ok && option->given) {
            ok = options_differ(row, options, model->given, &differs, error) &&
                 (!differs ||
                  FAIL(error, SNUG_INVALID, "--%s cannot change once a model is loaded. Load the model again with it.",
                       row->name));
        }
    }
    return ok && resolve_decoding_defaults(merged, &model->loaded, error);
}

static snug_status call_loaded(enum command command, snug_model *model, const snug_options *options,
                               const snug_observer *observer, snug_error *error) {
    snug_options merged;
    return status_of(merge_options(&merged, command, model, options, error) &&
                         call(&model->loaded, &merged, NULL, observer, error),
                     error);
}

snug_status snug_model_generate(snug_model *model, const snug_options *options, const snug_observer *observer,
                                snug_error *error) {
    return call_loaded(COMMAND_GENERATE, model, options, observer, error);
}

snug_status snug_model_translate(snug_model *model, const snug_options *options, const snug_observer *observer,
                                 snug_error *error) {
    return call_loaded(COMMAND_TRANSLATE, model, options, observer, error);
}

snug_status snug_model_classify(snug_model *model, const snug_options *options, const snug_observer *observer,
                                snug_error *error) {
    return call_loaded(COMMAND_CLASSIFY, model, options, observer, error);
}

snug_status snug_model_embed(snug_model *model, const snug_options *options, const snug_observer *observer,
                             snug_error *error) {
    return call_loaded(COMMAND_EMBED, model, options, observer, error);
}

snug_status snug_model_chat(snug_model *model, const snug_options *options, const char *message,
                            const snug_observer *observer, snug_error *error) {
    snug_options merged;
    if (!merge_options(&merged, COMMAND_CHAT, model, options, error)) {
        return error->status;
    }
    const struct generation_spec spec = resolve_generation(&merged);
    return status_of(conversation_answer(&model->conversation, message, &spec, observer, error), error);
}

const char *snug_model_conversation(snug_model *model, snug_error *error) {
    return check_loaded_for(model, COMMAND_CHAT, "chat", error) ? conversation_json(&model->conversation, error) : NULL;
}

snug_status snug_model_set_conversation(snug_model *model, const char *json, snug_error *error) {
    return status_of(check_loaded_for(model, COMMAND_CHAT, "chat", error) &&
                         conversation_replace(&model->conversation, json, error),
                     error);
}
