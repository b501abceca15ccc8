/* Describes a rank's options and files as JSON, and compares the descriptions of two ranks. */
#include "app/run/agreement.h"

#include "data/readers/fingerprint.h"
#include "data/store/store.h"
#include "models/model.h"
#include "os/cache.h"

/* Replaces a path in a description, since the same file may have another path on another machine. */
#define A_PATH "a path"

/* Whether each rank may give the option its own value. */
static bool is_per_rank(const snug_options *options, const struct option *option) {
    return option == &options->device || option == &options->threads || option == &options->memory ||
           option == &options->host_memory || option == &options->spill_dir || option == &options->out ||
           option == &options->timeout;
}

struct describing {
    const snug_options *options;
    struct path memo; /* the file that caches the checksums */
    int64_t bytes;    /* the size of the files described so far */
    const snug_observer *observer;
};

/* The checksum stays empty if a file is missing. An I/O error is a failure, since ignoring it could let a copy with
 * other content go unnoticed. */
static bool sum_files(struct describing *describing, const char *key, const struct names *paths, struct label *checksum,
                      snug_error *error) {
    struct inputs inputs = {0};
    struct fingerprint fingerprint = {0};

    bool is_here = inputs_list(&inputs, paths, option_text(&describing->options->out), error);
    bool ok = is_here || error->status == SNUG_INVALID;
    for (int64_t i = 0; is_here && i < inputs.count; i++) {
        is_here = !inputs.items[i].is_pipe;
        describing->bytes += inputs.items[i].bytes;
    }
    ok = ok && (!is_here ||
                fingerprint_compute(&fingerprint, &inputs, describing->memo.text, key, describing->observer, error));
    *checksum = fingerprint.checksum;
    inputs_free(&inputs);
    return ok;
}

/* The checksum of what a path option names. For a token store (tokenized data) it covers the tokens, for the folder of
 * a model or a tokenizer only config.json or tokenizer.json, and otherwise all the files. It is empty if this machine
 * does not have them. */
static bool sum_option(struct describing *describing, const struct option_row *row, const struct option *option,
                       struct label *checksum, snug_error *error) {
    const char *first = option_text(option);
    struct path stored = row->type == OPTION_PATHS ? store_locate(first) : (struct path){0};
    *checksum = (struct label){{0}};
    if (stored.text[0]) {
        struct store store = {0};

        enum sealed_state state = store_open(&store, stored.text, error);
        *checksum = state == SEALED_INTACT ? format_label("%s", store_digest(&store)) : *checksum;
        store_close(&store);
        return state != SEALED_UNREADABLE || error->status == SNUG_INVALID;
    }
    if (row->type < OPTION_PATH && path_is_folder(first)) {
        struct path file =
            option == &describing->options->tokenizer ? tokenizer_path(first) : path_join(first, CONFIG_NAME);
        return sum_files(describing, row->name, &(struct names){(char *[]){file.text}, 1}, checksum, error);
    }
    return sum_files(describing, row->name, &option->texts, checksum, error);
}

json_t *agreement_describe(const snug_options *options, int rank, bool reads_files, int64_t *bytes,
                           const snug_observer *observer, snug_error *error) {
    struct label key = format_label("%d", rank);
    struct describing describing = {
        options, reads_files ? cache_own_file("ranks", span_of(key.text)) : (struct path){{0}}, 0, observer};
    json_t *description = json_pack("{s{}s{}si}", "options", "files", "config_bytes", (int)sizeof(struct model_config));
    bool ok = description || FAIL_NO_MEMORY(error);
    EACH_OPTION(row, COMMAND_TRAIN) {
        const struct option *option = option_of(options, row);
        const char *text = option_text(option);
        bool is_path = row->type >= OPTION_NAME_OR_PATH && text && option_is_path(row, text, text);
        struct label checksum = {{0}};
        if (ok && !is_per_rank(options, option)) {
            ok = json_put(json_object_get(description, "options"), row->name,
                          is_path ? json_string(A_PATH) : option_json(row, option), error) &&
                 (!is_path || !reads_files || sum_option(&describing, row, option, &checksum, error)) &&
                 (!*checksum.text ||
                  json_put(json_object_get(description, "files"), row->name, json_string(checksum.text), error));
        }
    }
    *bytes = describing.bytes;
    if (!ok) {
        json_decref(description);
    }
    return ok ? description : NULL;
}

/* Whether two ranks mean the same value. A folder on one machine looks like a name on the hub to a machine that lacks
 * it. */
static bool agree(const char *a, const char *b) {
    bool is_path = strcmp(a, A_PATH) == 0 || strcmp(b, A_PATH) == 0;
    return strcmp(a, b) == 0 || (is_path && (strpbrk(a, "/.") || strpbrk(b, "/.") || *a == '"' || *b == '"'));
}

static const char *shown(const char *value) {
    return strcmp(value, "null") == 0 ? "not set" : value;
}

bool agreement_check(const json_t *own, const json_t *other, const char *rank_name, snug_error *error) {
    /* The model's configuration travels between the ranks as the bytes of its struct. */
    if (!json_equal(json_object_get(own, "config_bytes"), json_object_get(other, "config_bytes"))) {
        return FAIL(error, SNUG_INVALID,
                    "%s runs another build of snug than rank 0. Install the same one on every machine.", rank_name);
    }
    bool same = true;
    EACH_OPTION(row, ANY_COMMAND) {
        const char *ours = json_text_or(json_object_get(own, "options"), row->name, "null");
        const char *theirs = json_text_or(json_object_get(other, "options"), row->name, "null");
        const char *our_sum = json_text_or(json_object_get(own, "files"), row->name, NULL);
        const char *their_sum = json_text_or(json_object_get(other, "files"), row->name, NULL);
        bool files_differ = our_sum && their_sum && strcmp(our_sum, their_sum) != 0;
        if (agree(ours, theirs) && !files_differ) {
            continue;
        }
        if (same) {
            error_set(error, SNUG_INVALID, "%s was not started for the same run as rank 0:", rank_name);
        }
        same = false;
        if (files_differ) {
            error_append(error, "\n  --%s has other content there", row->name);
        } else {
            error_append(error, "\n  --%s is %.200s there, and %.200s on rank 0", row->name, shown(theirs),
                         shown(ours));
        }
    }
    if (!same) {
        error_append(error,
                     "\nGive every rank the same options. Only rank 0 needs the files, but a copy must not differ.");
    }
    return same;
}
