/* Appends to metrics.jsonl, and scans it for what a resumed run needs to know. */
#include "train/metrics.h"

#include "base/observer.h"

#include <stdlib.h>

double metrics_number_after(const char *line, const char *key) {
    const char *found = strstr(line, key);
    char *end = NULL;
    double value = found ? strtod(found + strlen(key), &end) : NAN;
    return found && end == found + strlen(key) ? NAN : value;
}

struct validation metrics_scores_in(const char *line) {
    return (struct validation){METRICS_FIELD(line, "loss"), METRICS_FIELD(line, "bleu"), METRICS_FIELD(line, "chrf"),
                               .score = METRICS_FIELD(line, "score")};
}

bool metrics_scan(struct file *file, metrics_line_handler *handle, void *context, int64_t *taken, snug_error *error) {
    char chunk[64 * 1024];
    int64_t length = 0;
    *taken = 0;
    for (bool more = true; more;) {
        int64_t got = 0;
        if (!file_read(file, chunk + length, (int64_t)sizeof chunk - length, &got, error)) {
            return false;
        }
        length += got;
        char *line = chunk;
        for (char *end = NULL; more && (end = memchr(line, '\n', (size_t)(chunk + length - line)));) {
            *end = '\0';
            more = end > line && end[-1] == '}' && line + strlen(line) == end && handle(context, line);
            line = more ? end + 1 : line;
        }
        more &= line > chunk;
        *taken += line - chunk;
        length -= line - chunk;
        memmove(chunk, line, (size_t)length);
    }
    return true;
}

void metrics_note_validation(struct metrics *metrics, int64_t step, struct validation validation, double tokens) {
    struct lowest_loss *lowest = &metrics->lowest;
    metrics->validated_step = step;
    metrics->validation = validation;
    if (validation.loss < lowest->loss || fabs(tokens - lowest->tokens) > 0) {
        *lowest = (struct lowest_loss){validation.loss, step};
    }
    lowest->tokens = tokens;
}

static bool keep_line(void *context, const char *line) {
    struct metrics *metrics = context;
    double step = METRICS_FIELD(line, "step");
    if (!(step >= 0 && step < (double)metrics->board.first_step)) {
        return false;
    }
    if (METRICS_IS_EVENT(line, "eval")) {
        metrics_note_validation(metrics, (int64_t)step, metrics_scores_in(line), METRICS_FIELD(line, "tokens"));
    } else if (METRICS_IS_EVENT(line, "baseline")) {
        metrics->baseline = (struct baseline){metrics_scores_in(line), METRICS_FIELD(line, "basis")};
    }
    return true;
}

bool metrics_open(struct metrics *metrics, const struct run_folder *folder, int64_t step, snug_error *error) {
    *metrics = (struct metrics){.board = {run_path(folder, RUN_TENSORBOARD_NAME), step > 0 ? step + 1 : 0},
                                .validated_step = -1,
                                .validation = NO_VALIDATION,
                                .lowest = {INFINITY, 0, NAN},
                                .baseline = {NO_VALIDATION, NAN}};
    int64_t size = 0;
    int64_t kept = 0;
    return file_open(&metrics->file, run_path(folder, RUN_METRICS_NAME).text, FILE_UPDATE, error) &&
           file_size(&metrics->file, &size, error) &&
           (step == 0 || metrics_scan(&metrics->file, keep_line, metrics, &kept, error)) &&
           (kept == size || file_truncate(&metrics->file, kept, error));
}

/* TensorBoard is written first. A resumed run does not log a validation again if metrics.jsonl has it, so in the other
 * order a kill between the two writes would lose it from TensorBoard. */
bool metrics_add(struct metrics *metrics, json_t *json, const snug_observer *observer, snug_event_kind kind,
                 const char *text, snug_error *error) {
    if (!(json || FAIL_NO_MEMORY(error)) || !tensorboard_add(&metrics->board, json, error) ||
        !json_append_line(&metrics->file, json, error)) {
        json_decref(json);
        return false;
    }
    return report_with_json(observer, kind, text, json, error);
}

bool metrics_sync(struct metrics *metrics, snug_error *error) {
    return file_sync(&metrics->file, error) && (!metrics->board.file.is_open || file_sync(&metrics->board.file, error));
}

void metrics_close(struct metrics *metrics) {
    file_close(&metrics->file);
    file_close(&metrics->board.file);
}
