/* Writes TensorBoard's event files. A file is a sequence of records. Each is a length and an Event message in Protocol
 * Buffers, both followed by a checksum. */
#include "train/tensorboard.h"

#include "base/numbers.h"
#include "os/folder.h"
#include "os/system.h"

#include <inttypes.h>
#include <stdlib.h>

#define NAME_PREFIX "events.out.tfevents."

enum wire_type { WIRE_VARINT, WIRE_DOUBLE, WIRE_BYTES, WIRE_FLOAT = 5 };

/* Field numbers, from TensorBoard's event.proto and summary.proto. */
enum { EVENT_WALL_TIME = 1, EVENT_STEP, EVENT_FILE_VERSION, EVENT_SUMMARY = 5, EVENT_SESSION_LOG = 7 };
enum { SUMMARY_VALUE = 1, VALUE_TAG = 1, VALUE_NUMBER = 2, SESSION_STATUS = 1, STATUS_START = 1 };

static void append_varint(struct buffer *message, uint64_t value) {
    do {
        buffer_append(message, &(uint8_t){(uint8_t)((value & 0x7F) | (value > 0x7F ? 0x80 : 0))}, 1);
        value >>= 7;
    } while (value > 0);
}

static void append_integer(struct buffer *message, int field, int64_t value) {
    append_varint(message, (uint64_t)field << 3 | WIRE_VARINT);
    append_varint(message, (uint64_t)value);
}

static void append_field(struct buffer *message, int field, enum wire_type type, struct span bytes) {
    append_varint(message, (uint64_t)field << 3 | type);
    if (type == WIRE_BYTES) {
        append_varint(message, (uint64_t)bytes.length);
    }
    buffer_append(message, bytes.text, bytes.length);
}

/* Appends `inner` as a nested message, and frees it. */
static void append_message(struct buffer *message, int field, struct buffer *inner) {
    append_field(message, field, WIRE_BYTES, buffer_span(inner));
    message->failed |= inner->failed;
    buffer_free(inner);
}

/* Appends the bytes and their CRC-32C, rotated and offset as TensorFlow has it. */
static void append_checked(struct buffer *record, struct span bytes) {
    uint32_t crc = UINT32_MAX;
    for (int64_t i = 0; i < bytes.length; i++) {
        crc ^= (uint8_t)bytes.text[i];
        for (int bit = 0; bit < 8; bit++) {
            crc = crc >> 1 ^ (crc & 1 ? UINT32_C(0x82F63B78) : 0);
        }
    }
    uint32_t masked = (~crc >> 15 | ~crc << 17) + UINT32_C(0xA282EAD8);
    buffer_append(record, bytes.text, bytes.length);
    buffer_append(record, &masked, sizeof masked);
}

/* Appends one record, whose Event has `content` in this field, and frees `content`. */
static void append_event(struct buffer *records, int64_t step, int field, struct buffer *content) {
    struct buffer event = {0};
    double now = unix_seconds();
    append_field(&event, EVENT_WALL_TIME, WIRE_DOUBLE, (struct span){(const char *)&now, sizeof now});
    append_integer(&event, EVENT_STEP, step);
    append_message(&event, field, content);
    append_checked(records, (struct span){(const char *)&event.length, sizeof event.length});
    append_checked(records, buffer_span(&event));
    records->failed |= event.failed;
    buffer_free(&event);
}

static void append_figure(struct buffer *summary, const char *tag, double figure) {
    struct buffer value = {0};
    float number = (float)figure;
    append_field(&value, VALUE_TAG, WIRE_BYTES, span_of(tag));
    append_field(&value, VALUE_NUMBER, WIRE_FLOAT, (struct span){(const char *)&number, sizeof number});
    append_message(summary, SUMMARY_VALUE, &value);
}

static void append_figures(struct buffer *summary, const json_t *line) {
    static const char *const keys[] = {
        "loss", "learning_rate", "grad_norm",    "loss_scale",      "perplexity",   "bleu",
        "chrf", "accuracy",      "macro_f1",     "micro_f1",        "pearson",      "rmse",
        "mrr",  "recall_at_1",   "recall_at_10", "reward_accuracy", "reward_margin"};
    bool is_validation = json_text_is(line, "event", "eval") || json_text_is(line, "event", "baseline");
    const char *group = is_validation ? "validation" : "train";
    const json_t *corpora = json_object_get(line, "corpora");
    for (size_t corpus = 0; corpus <= json_array_size(corpora); corpus++) {
        const json_t *figures = corpus > 0 ? json_array_get(corpora, corpus - 1) : line;
        struct label section = format_label("%s%s%s", group, corpus > 0 ? "-" : "", json_text_or(figures, "name", ""));
        for (int i = 0; i < COUNT_OF(keys); i++) {
            const json_t *figure = json_object_get(figures, keys[i]);
            if (json_is_number(figure)) {
                append_figure(summary, format_label("%s/%s", section.text, keys[i]).text, json_number_value(figure));
            }
        }
    }
    double seconds = json_number_value(json_object_get(line, "seconds"));
    if (seconds > 0) {
        append_figure(summary, "train/tokens_per_second", json_number_value(json_object_get(line, "tokens")) / seconds);
    }
}

/* TensorBoard reads files in the order of their names, so the new name sorts last even if the clock was set back. */
static bool open_file(struct tensorboard *board, struct buffer *records, snug_error *error) {
    struct names names = {0};
    int64_t number = (int64_t)unix_seconds();
    bool ok = folder_create(board->folder.text, error) && folder_list(board->folder.text, &names, error);
    for (int64_t i = 0; i < names.count; i++) {
        if (span_starts_with(span_of(names.items[i]), span_of(NAME_PREFIX))) {
            number =
                max64(number - 1, min64(strtoll(names.items[i] + strlen(NAME_PREFIX), NULL, 10), INT64_MAX - 1)) + 1;
        }
    }
    names_free(&names);
    struct buffer content = {0};
    buffer_print(&content, "brain.Event:2");
    append_event(records, 0, EVENT_FILE_VERSION, &content);
    append_integer(&content, SESSION_STATUS, STATUS_START);
    append_event(records, board->first_step, EVENT_SESSION_LOG, &content);
    struct path path = path_format("%s/" NAME_PREFIX "%010" PRId64 ".snug", board->folder.text, number);
    return ok && file_open(&board->file, path.text, FILE_UPDATE, error);
}

bool tensorboard_add(struct tensorboard *board, const json_t *line, snug_error *error) {
    struct buffer records = {0};
    struct buffer summary = {0};
    bool ok = board->file.is_open || open_file(board, &records, error);
    append_figures(&summary, line);
    append_event(&records, json_integer_value(json_object_get(line, "step")), EVENT_SUMMARY, &summary);
    ok = ok && buffer_check(&records, error) && file_write(&board->file, records.data, records.length, error);
    buffer_free(&records);
    return ok;
}
