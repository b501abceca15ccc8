/* Overlays a command's options with those of each corpus. */
#include "app/spec/corpora.h"

#include "app/spec/reading.h"
#include "base/checksum.h"
#include "base/escape.h"
#include "base/memory.h"
#include "base/name_index.h"
#include "data/store/cleaning.h"

enum { NAME_BYTES = 32, DEFAULT_DROPPED_FLAWS = 1 << FLAW_COPY | 1 << FLAW_LENGTH };

static bool is_name_taken(const struct corpus_list *list, const struct corpus_entry *entry, const char *name) {
    bool is_taken = false;
    for (const struct corpus_entry *other = list->entries; other < list->entries + list->count; other++) {
        is_taken |= other != entry && strcmp(other->name.text, name) == 0;
    }
    return is_taken;
}

/* The name of the corpus's first file, up to its first dot, or else its number. */
static struct label default_name(const struct corpus_list *list, const struct corpus_entry *entry) {
    const struct option *files[] = {&entry->options->data, &entry->options->source, &entry->options->valid,
                                    &entry->options->valid_source};
    struct label name = {{0}};
    for (int i = COUNT_OF(files) - 1; i >= 0; i--) {
        const char *file = files[i]->known ? path_name(option_text(files[i])) : "";
        name = *file ? span_excerpt((struct span){file, (int64_t)strcspn(file, ".\"")}, NAME_BYTES) : name;
    }
    return *name.text && is_utf8(span_of(name.text)) && !is_name_taken(list, entry, name.text)
               ? name
               : format_label("corpus-%d", (int)(entry - list->entries) + 1);
}

bool corpus_list_open(struct corpus_list *list, snug_options *options, snug_error *error) {
    const struct names *texts = &options->corpora.texts;
    *list = (struct corpus_list){0};
    if (texts->count == 0) {
        return true;
    }
    list->entries = memory_allocate(texts->count, sizeof *list->entries, error);
    list->resolved = memory_allocate(texts->count, sizeof *list->resolved, error);
    bool ok = list->entries && list->resolved;
    bool has_weights = false;
    while (ok && list->count < texts->count) {
        struct corpus_entry *entry = &list->entries[list->count++];
        ok = corpus_entry_parse(entry, texts->items[list->count - 1], error);
        has_weights |= entry->weight > 0;
    }
    for (int i = 0; ok && i < list->count; i++) {
        struct corpus_entry *entry = &list->entries[i];
        list->resolved[i] = *entry->options;
        entry->weight = has_weights && entry->weight < 0 ? 1 : entry->weight;
        entry->name = *entry->name.text ? entry->name : default_name(list, entry);
        ok = !is_name_taken(list, entry, entry->name.text) ||
             FAIL(error, SNUG_INVALID, "two corpora are named %s.", entry->name.text);
    }
    ok = ok && (list->entries->weight != 0 ||
                FAIL(error, SNUG_INVALID, "the first corpus has no files to train on. List one that has first."));
    if (ok) {
        const snug_options first = corpus_options(list, options, 0);
        options->has_paired_corpora = options_name_pairs(&first);
    }
    return ok;
}

void corpus_list_free(struct corpus_list *list) {
    for (int i = 0; i < list->count; i++) {
        snug_options_free(list->entries[i].options);
    }
    memory_free(list->entries);
    memory_free(list->resolved);
    *list = (struct corpus_list){0};
}

snug_options corpus_options(const struct corpus_list *list, const snug_options *options, int index) {
    snug_options merged = *options;
    if (list->count == 0) {
        return merged;
    }
    const snug_options *own = &list->resolved[index];
    merged.corpora = (struct option){0};
    merged.has_paired_corpora = false;
    if (index > 0) {
        merged.valid = merged.valid_source = merged.valid_target = (struct option){0};
    }
    EACH_OPTION(row, COMMAND_TRAIN) {
        if (option_of(own, row)->given) {
            for (const struct option_row *other = NULL; (other = option_conflict(&merged, row));) {
                *option_field(&merged, other) = (struct option){0};
            }
            *option_field(&merged, row) = *option_of(own, row);
        }
    }
    return merged;
}

bool resolve_kind_of_corpora(struct corpus_list *list, snug_options *options, bool has_encoder, const char *tokenizer,
                             snug_error *error) {
    bool is_chat = options->chat.integer;
    bool answers[MAX_CORPORA] = {0};
    for (int i = 0; i < list->count; i++) {
        snug_options merged = corpus_options(list, options, i);
        const bool had_fields = merged.source_field.known;
        merged.data = merged.data.known || merged.source.known ? merged.data : merged.valid;
        if (!resolve_kind_of_data(&merged, has_encoder, tokenizer, error) ||
            (!has_encoder && !resolve_named_completions(&merged, tokenizer, error)) ||
            !check_kind_of_data(&merged, has_encoder,
                                option_text(options->arch.known ? &options->arch : &options->model), error)) {
            return false;
        }
        if (merged.task.integer == TASK_DPO) {
            options->task.integer = TASK_DPO;
            return true;
        }
        if (!had_fields && merged.source_field.known) {
            list->resolved[i].source_field = merged.source_field;
            list->resolved[i].target_field = merged.target_field;
            list->resolved[i].source_field.given = list->resolved[i].target_field.given = true;
        }
        is_chat |= merged.chat.integer;
        answers[i] = has_encoder || options_name_answers(&merged);
        options->has_paired_corpora = i == 0 ? options_name_pairs(&merged) : options->has_paired_corpora;
        if (answers[i] != answers[0] && !options->resumes) {
            return FAIL(error, SNUG_INVALID,
                        "the corpus %s holds pairs or chats, and %s holds single texts. A run trains on one kind. If "
                        "both are pairs, give each its source-field and target-field.",
                        list->entries[answers[i] ? i : 0].name.text, list->entries[answers[i] ? 0 : i].name.text);
        }
    }
    options->chat.integer = is_chat;
    return true;
}

bool corpus_list_checksum(const struct corpus_list *list, struct label *checksum, snug_error *error) {
    struct buffer text = {0};
    for (int i = 0; i < list->count; i++) {
        struct corpus_entry entry = list->entries[i];
        entry.name.text[0] = '\0'; /* a default name changes with its file's */
        corpus_entry_append(&text, &entry, false);
    }
    *checksum = hash_text(hash_bytes(buffer_text(&text), text.length));
    bool ok = buffer_check(&text, error);
    buffer_free(&text);
    return ok;
}

bool resolve_cleaning(const snug_options *options, int *dropped, snug_error *error) {
    static const char *const sets[] = {"auto", "none", "all"};
    static const int masks[] = {DEFAULT_DROPPED_FLAWS, 0, (1 << FLAWS) - 1};
    struct names words = {0};
    bool ok = names_split(option_text(&options->clean), &words, error);
    *dropped = 0;
    for (int64_t i = 0; ok && i < words.count; i++) {
        int set = words.count == 1 ? name_index(words.items[i], sets, COUNT_OF(sets)) : -1;
        int flaw = name_index(words.items[i], flaw_names, FLAWS);
        *dropped |= set >= 0 ? masks[set] : flaw >= 0 ? 1 << flaw : 0;
        ok = set >= 0 || flaw >= 0 ||
             FAIL(error, SNUG_INVALID,
                  "--clean must be auto, none or all, or any of repeats, copies and lengths, not '%.60s'.",
                  option_text(&options->clean));
    }
    names_free(&words);
    return ok;
}
