/* snug: a transformer trainer that knows its memory before it starts.
 *
 * A command takes options, spelled as on the command line, and reports through an observer. The library never prints
 * or exits, and has no global state. An observer may be NULL; no other argument may, except to the functions that free
 * and where a comment says so. `error` is meaningful only after a failure. */
#ifndef SNUG_H
#define SNUG_H

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SNUG_API __attribute__((visibility("default")))

typedef enum snug_status {
    SNUG_OK = 0,
    SNUG_FAILED = 1,  /* failed while running */
    SNUG_INVALID = 2, /* bad usage or input */
    SNUG_NO_FIT = 3,  /* does not fit in the memory given */
    SNUG_STOPPED = 4  /* the observer asked to stop; a training run has been saved */
} snug_status;

typedef struct snug_error {
    snug_status status;
    char message[2048];
} snug_error;

typedef enum snug_event_kind {
    SNUG_EVENT_RESULT,   /* what the command was asked for, in whole lines */
    SNUG_EVENT_TEXT,     /* the next piece of generated text */
    SNUG_EVENT_PROGRESS, /* a line of progress, which replaces the one before */
    SNUG_EVENT_NOTE,
    SNUG_EVENT_WARNING,
    SNUG_EVENT_OUTPUT /* the next piece of a long result, which brings its own line ends */
} snug_event_kind;

/* One report, as text for people and as JSON, either of which may be NULL. Both are valid during the call only. `json`
 * is one whole value, except in SNUG_EVENT_OUTPUT: join those pieces, and split them at line ends. Texts and error
 * messages quote data and file names as they are, so escape their control characters before they reach a terminal. */
typedef struct snug_event {
    snug_event_kind kind;
    const char *text;
    const char *json;
} snug_event;

/* Receives the reports of a command, and is asked often whether it should stop. Either function may be NULL. Both are
 * called on the thread that called the command. */
typedef struct snug_observer {
    void (*on_event)(void *context, const snug_event *event);
    bool (*should_stop)(void *context);
    void *context;
} snug_observer;

typedef struct snug_options snug_options;

SNUG_API const char *snug_version(void);

/* `command` is "train", "plan", "bench", "prepare", "peek", "tokenize", "eval", "generate", "chat", "translate",
 * "classify", "embed", "score", "export", "import", "report" or "doctor". Returns NULL on failure. */
SNUG_API snug_options *snug_options_create(const char *command, snug_error *error);
SNUG_API void snug_options_free(snug_options *options);

/* `key` has no leading dashes. A switch takes "true" or "false". Setting a list such as "data" again adds to it. */
SNUG_API snug_status snug_options_set(snug_options *options, const char *key, const char *value, snug_error *error);

/* Reads a YAML run file, or the run.yml in a run's folder. Options that are already set win over the file. */
SNUG_API snug_status snug_options_load(snug_options *options, const char *path, snug_error *error);

/* The commands. Each takes options that were made for it, and returns when it is done. */
SNUG_API snug_status snug_train(const snug_options *options, const snug_observer *observer, snug_error *error);
SNUG_API snug_status snug_plan(const snug_options *options, const snug_observer *observer, snug_error *error);
SNUG_API snug_status snug_bench(const snug_options *options, const snug_observer *observer, snug_error *error);
SNUG_API snug_status snug_prepare(const snug_options *options, const snug_observer *observer, snug_error *error);
SNUG_API snug_status snug_peek(const snug_options *options, const snug_observer *observer, snug_error *error);
SNUG_API snug_status snug_tokenize(const snug_options *options, const snug_observer *observer, snug_error *error);
SNUG_API snug_status snug_eval(const snug_options *options, const snug_observer *observer, snug_error *error);
SNUG_API snug_status snug_generate(const snug_options *options, const snug_observer *observer, snug_error *error);
SNUG_API snug_status snug_translate(const snug_options *options, const snug_observer *observer, snug_error *error);
SNUG_API snug_status snug_classify(const snug_options *options, const snug_observer *observer, snug_error *error);
SNUG_API snug_status snug_embed(const snug_options *options, const snug_observer *observer, snug_error *error);
SNUG_API snug_status snug_score(const snug_options *options, const snug_observer *observer, snug_error *error);
SNUG_API snug_status snug_export(const snug_options *options, const snug_observer *observer, snug_error *error);
SNUG_API snug_status snug_import(const snug_options *options, const snug_observer *observer, snug_error *error);
SNUG_API snug_status snug_report(const snug_options *options, const snug_observer *observer, snug_error *error);
SNUG_API snug_status snug_doctor(const snug_options *options, const snug_observer *observer, snug_error *error);
SNUG_API snug_status snug_verify(const char *folder, const snug_observer *observer, snug_error *error);

/* A model that stays loaded, so that it is planned and its weights are read only once for many calls. A program may
 * have several. Any thread may use a model, but only one at a time. */
typedef struct snug_model snug_model;

/* `options` are made for "generate", "chat", "translate", "classify" or "embed", which decides what the model can then
 * be asked to do. They are copied. Returns NULL on failure. */
SNUG_API snug_model *snug_model_load(const snug_options *options, const snug_observer *observer, snug_error *error);
SNUG_API void snug_model_free(snug_model *model);

/* These do what the functions without "model" in their names do. `options` may set prompt, system, max-tokens,
 * temperature, top-k, top-p, repetition-penalty, seed, source, encoding and length-penalty, and what they omit is as it
 * was given to snug_model_load. Setting any other option to a new value is an error. */
SNUG_API snug_status snug_model_generate(snug_model *model, const snug_options *options, const snug_observer *observer,
                                         snug_error *error);
SNUG_API snug_status snug_model_classify(snug_model *model, const snug_options *options, const snug_observer *observer,
                                         snug_error *error);
SNUG_API snug_status snug_model_embed(snug_model *model, const snug_options *options, const snug_observer *observer,
                                      snug_error *error);
SNUG_API snug_status snug_model_translate(snug_model *model, const snug_options *options, const snug_observer *observer,
                                          snug_error *error);

/* A model that was loaded for "chat" holds one conversation, and keeps its KV cache between turns. This adds the user's
 * `message`, and then the model's answer, which the observer gets as it is generated. With a NULL `message`, the model
 * answers the conversation as it stands. `options` are made for "chat", and may change what they may in
 * snug_model_generate.
 *
 * The oldest turns are dropped when the context is full. An answer that the observer stops is kept as far as it came.
 * Any other failure, or a stop before the first text, leaves the conversation as it was. */
SNUG_API snug_status snug_model_chat(snug_model *model, const snug_options *options, const char *message,
                                     const snug_observer *observer, snug_error *error);

/* The conversation as JSON, {"messages": [{"role": "user", "content": "..."}, ...]}, or NULL on failure. The text lasts
 * until the next call on the model. */
SNUG_API const char *snug_model_conversation(snug_model *model, snug_error *error);
/* Replaces the conversation by one in that form, which may also have "tools". A system message at its start wins over
 * the option "system". The KV cache still serves the tokens that the two conversations start with. */
SNUG_API snug_status snug_model_set_conversation(snug_model *model, const char *json, snug_error *error);

#ifdef __cplusplus
}
#endif

#endif
