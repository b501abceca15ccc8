#include "text/inputs.h"

#include "base/folder.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/report.h"
#include "base/sealed.h"

#include <string.h>
#include <strings.h>

const char *compression_by_name(const char *path) {
    static const char *const suffixes[] = {".gz", ".zst", ".zstd", ".xz"};
    for (int i = 0; i < COUNT_OF(suffixes); i++) {
        if (path_has_suffix(path, suffixes[i])) {
            return suffixes[i];
        }
    }
    return "";
}

enum data_format format_by_name(const char *path) {
    static const struct {
        const char *suffix;
        enum data_format format;
    } formats[] = {{".csv", FORMAT_CSV},    {".tsv", FORMAT_TSV},     {".json", FORMAT_JSON},
                   {".jsonl", FORMAT_JSON}, {".ndjson", FORMAT_JSON}, {".parquet", FORMAT_PARQUET}};
    for (int i = 0; i < COUNT_OF(formats); i++) {
        if (path_has_suffix(path, format_label("%s%s", formats[i].suffix, compression_by_name(path)).text)) {
            return formats[i].format;
        }
    }
    return FORMAT_AUTO;
}

static bool is_standard_input(const char *path) {
    return strcmp(path, "-") == 0;
}

const char *input_name(const struct input *input) {
    return is_standard_input(input->path) ? STANDARD_INPUT_NAME : input->path;
}

static bool add_file(struct inputs *inputs, const char *path, bool is_from_folder, snug_error *error) {
    struct file_stamp stamp = {0};
    if ((!is_standard_input(path) && !path_stamp(path, &stamp, error)) ||
        !memory_reserve(&inputs->items, &inputs->capacity, inputs->count + 1, sizeof(struct input), error)) {
        return false;
    }
    struct input *input = &inputs->items[inputs->count];
    *input = (struct input){memory_copy_string(path, error), NULL, stamp.size,
                            is_standard_input(path) || !path_is_regular(path), is_from_folder};
    inputs->count += input->path != NULL;
    return input->path != NULL;
}

static bool is_the_same(const char *a, const char *b) {
    return strcmp(path_absolute(a).text, path_absolute(b).text) == 0;
}

static bool add_folder(struct inputs *inputs, const char *folder, const char *skipped, snug_error *error) {
    if (skipped && is_the_same(folder, skipped)) {
        return true;
    }
    bool is_ours = folder_holds(folder, RUN_LOCK_NAME);
    if (!is_ours && !sealed_read_claim(folder, "snug ", &is_ours, error)) {
        return false;
    }
    if (is_ours) {
        return names_add(&inputs->left_out, folder, error);
    }
    struct names entries = {0};
    bool ok = folder_list(folder, &entries, error);
    for (int64_t i = 0; ok && i < entries.count; i++) {
        struct path path = path_join(folder, entries.items[i]);
        ok = path_is_folder(path.text) ? add_folder(inputs, path.text, skipped, error)
                                       : add_file(inputs, path.text, true, error);
    }
    names_free(&entries);
    return ok;
}

static bool describes_the_set(const struct input *input) {
    static const char *const stems[] = {"readme",       "license",       "licence",
                                        "dataset_info", "dataset_infos", "dataset_dict"};
    const char *name = path_name(input->path);
    for (int i = 0; input->is_from_folder && i < COUNT_OF(stems); i++) {
        if (strcspn(name, ".") == strlen(stems[i]) && strncasecmp(name, stems[i], strlen(stems[i])) == 0) {
            return format_by_name(name) == FORMAT_AUTO || path_has_suffix(name, ".json");
        }
    }
    return false;
}

static bool leave_out(struct inputs *inputs, int64_t index, snug_error *error) {
    struct input *input = &inputs->items[index];
    bool ok = names_add(&inputs->left_out, input->path, error);
    memory_free(input->path);
    memmove(input, input + 1, (size_t)(--inputs->count - index) * sizeof *input);
    return ok;
}

static bool leave_out_descriptions(struct inputs *inputs, int64_t first, snug_error *error) {
    bool has_records = false;
    for (int64_t i = first; i < inputs->count; i++) {
        has_records |= !describes_the_set(&inputs->items[i]) && format_by_name(inputs->items[i].path) != FORMAT_AUTO;
    }
    bool ok = true;
    for (int64_t i = inputs->count - 1; ok && has_records && i >= first; i--) {
        ok = !describes_the_set(&inputs->items[i]) || leave_out(inputs, i, error);
    }
    return ok;
}

bool inputs_leave_out(struct inputs *inputs, const struct inputs *others, const char **shared, snug_error *error) {
    bool ok = true;
    *shared = NULL;
    for (int64_t j = 0; j < others->count; j++) {
        const struct input *other = &others->items[j];
        for (int64_t i = inputs->count - 1; ok && i >= 0; i--) {
            const struct input *input = &inputs->items[i];
            if (input->bytes == other->bytes && is_the_same(input->path, other->path)) {
                bool goes = input->is_from_folder && inputs->count > 1;
                *shared = goes ? *shared : other->path;
                ok = !goes || leave_out(inputs, i, error);
            }
        }
    }
    return ok;
}

bool inputs_list(struct inputs *inputs, const struct names *paths, const char *skipped, snug_error *error) {
    for (int64_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        int64_t first = inputs->count;
        bool is_folder = !is_standard_input(path) && path_is_folder(path);
        if (!(is_folder ? add_folder(inputs, path, skipped, error) : add_file(inputs, path, false, error))) {
            return false;
        }
        if (inputs->count == first) {
            return FAIL(error, SNUG_INVALID, "the folder %s holds no files to read.", path);
        }
        if (!leave_out_descriptions(inputs, first, error)) {
            return false;
        }
    }
    return true;
}

static bool save_pipe(struct input *input, const snug_observer *observer, snug_error *error) {
    struct file pipe;
    struct file copy = {0};
    char chunk[64 * 1024];
    bool ok = file_open_input(&pipe, input->path, observer, error) && file_open(&copy, input->copy, FILE_CREATE, error);
    input->bytes = 0;
    for (int64_t got = sizeof chunk; ok && got == sizeof chunk; input->bytes += got) {
        ok = file_read(&pipe, chunk, sizeof chunk, &got, error) && file_write(&copy, chunk, got, error) &&
             may_continue(observer, error);
    }
    file_close(&copy);
    file_close(&pipe);
    return ok;
}

bool inputs_save_pipes(struct inputs *inputs, const char *prefix, const snug_observer *observer, snug_error *error) {
    bool ok = true;
    for (int64_t i = 0; ok && i < inputs->count; i++) {
        struct input *input = &inputs->items[i];
        if (input->is_pipe) {
            input->copy =
                memory_copy_string(path_unfinished(path_format("%s-%lld", prefix, (long long)i).text).text, error);
            ok = input->copy && save_pipe(input, observer, error);
        }
    }
    return ok;
}

void inputs_free(struct inputs *inputs) {
    for (int64_t i = 0; i < inputs->count; i++) {
        if (inputs->items[i].copy) {
            folder_discard(inputs->items[i].copy);
        }
        memory_free(inputs->items[i].copy);
        memory_free(inputs->items[i].path);
    }
    names_free(&inputs->left_out);
    memory_free(inputs->items);
    *inputs = (struct inputs){0};
}

int64_t inputs_bytes(const struct inputs *inputs) {
    int64_t bytes = 0;
    for (int64_t i = 0; i < inputs->count; i++) {
        if (inputs->items[i].is_pipe && !inputs->items[i].copy) {
            return 0;
        }
        bytes += inputs->items[i].bytes;
    }
    return bytes;
}
