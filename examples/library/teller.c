/* Plans a small language model, trains it on a text while it shows the progress, and lets it write.
 *
 *     cc teller.c $(pkg-config --cflags --libs snug) -o teller
 *     ./teller story.txt run 300
 */
#include <snug.h>

#include <signal.h>
#include <stdio.h>

typedef snug_status command_function(const snug_options *, const snug_observer *, snug_error *);

static volatile sig_atomic_t interrupted;

static void interrupt(int number) {
    interrupted = number;
}

/* Training saves a checkpoint before it stops, and the same options resume it. */
static bool should_stop(void *context) {
    (void)context;
    return interrupted != 0;
}

static void on_event(void *context, const snug_event *event) {
    long *progress_events = context;
    if (!event->text) {
        return;
    }
    if (event->kind == SNUG_EVENT_TEXT) {
        fputs(event->text, stdout);
    } else if (event->kind == SNUG_EVENT_RESULT || event->kind == SNUG_EVENT_WARNING ||
               (event->kind == SNUG_EVENT_PROGRESS && event->json && ++*progress_events % 10 == 0)) {
        puts(event->text);
    }
}

/* `settings` are keys and values in turn, and then NULL. */
static bool run(const char *name, command_function *command, const char *const *settings, snug_error *error) {
    long progress_events = 0;
    snug_options *options = snug_options_create(name, error);
    bool ok = options != NULL;
    for (; ok && *settings; settings += 2) {
        ok = snug_options_set(options, settings[0], settings[1], error) == SNUG_OK;
    }
    ok = ok && command(options, &(snug_observer){on_event, should_stop, &progress_events}, error) == SNUG_OK;
    snug_options_free(options);
    return ok;
}

int main(int count, char **words) {
    if (count != 4) {
        fputs("Usage: teller TEXT FOLDER UPDATES\n", stderr);
        return SNUG_INVALID;
    }
    char model[4096];
    snprintf(model, sizeof model, "%s/model", words[2]);
    const char *const training[] = {"arch", "gpt-tiny", "data", words[1], "out", words[2], "steps", words[3], NULL};
    const char *const writing[] = {"model", model, "prompt", "The", "max-tokens", "60", "seed", "1", NULL};
    snug_error error;
    signal(SIGINT, interrupt);
    if (!run("plan", snug_plan, training, &error) || !run("train", snug_train, training, &error) ||
        !run("generate", snug_generate, writing, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return (int)error.status;
    }
    putchar('\n');
    return 0;
}
