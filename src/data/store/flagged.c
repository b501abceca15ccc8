/* Counts, shows and writes out flagged pairs. */
#include "data/store/flagged.h"

#include "base/observer.h"
#include "data/readers/spans.h"
#include "os/folder.h"

enum { EXAMPLES = 2, EXCERPT_BYTES = 60, WRITE_BYTES = 64 * 1024 };

static json_t *excerpt_json(struct span text) {
    return json_lossy_string(span_excerpt(text, EXCERPT_BYTES).text);
}

bool flagged_count(json_t *tally, enum flaw flaw, bool is_dropped, const struct document_piece *pair,
                   snug_error *error) {
    if (json_is_missing(tally, flaw_names[flaw]) &&
        !json_put(tally, flaw_names[flaw], json_pack("{si sb s[]}", "pairs", 0, "dropped", is_dropped, "examples"),
                  error)) {
        return false;
    }
    json_t *entry = json_object_get(tally, flaw_names[flaw]);
    json_t *count = json_object_get(entry, "pairs");
    struct record_place place = pair->place;
    place.file = place.file ? path_name(place.file) : NULL;
    json_integer_set(count, json_integer_value(count) + 1);
    return json_integer_value(count) > EXAMPLES ||
           json_array_append_new(json_object_get(entry, "examples"),
                                 json_pack("{so so so}", "place", json_lossy_string(record_place_text(place).text),
                                           "source", excerpt_json(pair->fields[0]), "target",
                                           excerpt_json(pair->fields[1]))) == 0 ||
           FAIL_NO_MEMORY(error);
}

static void append_quoted_member(struct buffer *text, const json_t *json, const char *key) {
    const struct span value = span_of(json_text_or(json, key, ""));
    buffer_append_quoted(text, value.text, value.length);
}

void flagged_report(const json_t *tally, const snug_observer *observer) {
    static const char *const phrases[FLAWS] = {"repeating an earlier one", "whose target is a copy of the source",
                                               "far from the corpus's ratio of lengths"};
    for (enum flaw flaw = 0; flaw < FLAWS; flaw++) {
        const json_t *entry = json_object_get(tally, flaw_names[flaw]);
        const json_t *examples = json_object_get(entry, "examples");
        int64_t count = json_integer_value(json_object_get(entry, "pairs"));
        struct buffer text = {0};
        for (size_t i = 0; i < json_array_size(examples); i++) {
            buffer_print(&text, "\n  %s: ", json_text_or(json_array_get(examples, i), "place", ""));
            append_quoted_member(&text, json_array_get(examples, i), "source");
            buffer_print(&text, " -> ");
            append_quoted_member(&text, json_array_get(examples, i), "target");
        }
        if (count > 0) {
            report(observer, SNUG_EVENT_NOTE, "%s %s pair%s %s (--clean %s):%s",
                   json_is_true(json_object_get(entry, "dropped")) ? "Dropped" : "Kept", format_count(count).text,
                   plural(count), phrases[flaw], flaw_names[flaw], buffer_text(&text));
        }
        buffer_free(&text);
    }
}

struct writing {
    struct holdout flagged;
    int dropped;
    int64_t block;
    struct file file;
    struct buffer lines;
};

static bool flush(struct writing *writing, snug_error *error) {
    bool ok = buffer_check(&writing->lines, error) &&
              file_write(&writing->file, writing->lines.data, writing->lines.length, error);
    buffer_clear(&writing->lines);
    return ok;
}

static bool write_pair(void *context, const struct document_piece *pair, snug_error *error) {
    struct writing *writing = context;
    uint32_t flaw = holdout_has(&writing->flagged, writing->block++) ? (uint32_t)writing->flagged.next.start : FLAWS;
    if (flaw < FLAWS) {
        json_t *json = json_pack(
            "{ss sb so sI ss% ss%}", "flaw", flaw_names[flaw], "dropped", writing->dropped >> flaw & 1, "file",
            json_lossy_string(pair->place.file ? pair->place.file : ""), pair->place.is_row ? "row" : "line",
            (json_int_t)pair->place.number, "source", pair->fields[0].text, (size_t)pair->fields[0].length, "target",
            pair->fields[1].text, (size_t)pair->fields[1].length);
        json_append(&writing->lines, json, JSON_LINE);
        buffer_print(&writing->lines, "\n");
        json_decref(json);
    }
    return writing->lines.length < WRITE_BYTES || flush(writing, error);
}

bool flagged_write(const char *folder, const struct corpus *corpora, int count, int dropped, const char *path,
                   snug_error *error) {
    struct writing writing = {.dropped = dropped};
    bool has_any = folder_contains(folder, FLAGGED_NAME);
    bool ok = (!has_any || holdout_open(&writing.flagged, folder, FLAGGED_NAME, error)) &&
              file_open(&writing.file, path_unfinished(path).text, FILE_CREATE, error);
    for (const struct corpus *corpus = corpora; ok && has_any && corpus < corpora + count; corpus++) {
        struct read_settings reading = corpus->reading;
        reading.is_repeat = true;
        ok = read_documents(&corpus->inputs[SUBSET_TRAIN], &reading, write_pair, &writing, &(struct read_counts){0},
                            error);
    }
    ok = ok && spool_set_check(&writing.flagged.spools, error) && flush(&writing, error) &&
         folder_move(writing.file.path, path, error);
    if (!ok && writing.file.is_open) {
        folder_discard(writing.file.path);
    }
    file_close(&writing.file);
    buffer_free(&writing.lines);
    holdout_close(&writing.flagged);
    return ok;
}
