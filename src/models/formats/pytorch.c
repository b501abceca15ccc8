/* Locates the pickle and the storages of both of PyTorch's formats, and checks each tensor's place; see pytorch.h. */
#include "models/formats/pytorch.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "models/formats/pickle.h"

/* A tensor takes about 150 bytes of the pickle, and 100 of the archive's directory. */
#define MAX_LISTING_BYTES (8 * MIB)
/* The older format does not state the length of its pickles. This much is read first, and then the most. */
#define USUAL_LISTING_BYTES (256 * KIB)
#define MAX_ELEMENTS (INT64_C(1) << 40)

/* The low 8 bytes of the number in the first pickle of the older format. */
#define LEGACY_MAGIC ((int64_t)UINT64_C(0xA86A20F9469CFC6C))

/* The records of a zip archive (PKWARE's APPNOTE.TXT): their sizes, and the offsets of the fields that are read. */
enum { END_BYTES = 22, END_DIRECTORY_BYTES = 12, END_DIRECTORY_OFFSET = 16 };
enum { LOCATOR_BYTES = 20, END64_BYTES = 56, END64_DIRECTORY_BYTES = 40, END64_DIRECTORY_OFFSET = 48 };
enum {
    ENTRY_BYTES = 46,
    ENTRY_METHOD = 10,
    ENTRY_PACKED_SIZE = 20,
    ENTRY_SIZE = 24,
    ENTRY_NAME_LENGTH = 28,
    ENTRY_OFFSET = 42
};
enum { LOCAL_BYTES = 30, LOCAL_NAME_LENGTH = 26, ZIP64_FIELD = 1 };

struct archive {
    const struct file *file;
    int64_t size;
    json_t *members; /* [offset, bytes] of each storage, by its key */
    json_t *tensors; /* the state dict */
};

static bool refuse_damage(snug_error *error) {
    return FAIL(error, SNUG_INVALID, "it is damaged or cut short. Download or copy the file again.");
}

/* The little-endian number at `at`, or -1 if `bytes` does not have all of it. */
static int64_t number_at(struct span bytes, int64_t at, int size) {
    uint64_t number = 0;
    if (at < 0 || at + size > bytes.length) {
        return -1;
    }
    for (int i = 0; i < size; i++) {
        number |= (uint64_t)(uint8_t)bytes.text[at + i] << 8 * i;
    }
    return (int64_t)number;
}

/* The caller frees the result, which is NULL on failure. */
static char *read_range(const struct archive *archive, int64_t offset, int64_t bytes, snug_error *error) {
    if (offset < 0 || bytes < 0 || bytes > MAX_LISTING_BYTES || offset > archive->size - bytes) {
        refuse_damage(error);
        return NULL;
    }
    char *content = memory_allocate(bytes + 1, 1, error);
    if (content && !file_read_at(archive->file, offset, content, bytes, error)) {
        memory_free(content);
        return NULL;
    }
    return content;
}

static bool add_member(struct archive *archive, struct span key, int64_t offset, int64_t bytes, snug_error *error) {
    return ((offset >= 0 && bytes >= 0 && offset <= archive->size - bytes) || refuse_damage(error)) &&
           (json_object_setn_new_nocheck(archive->members, key.text, (size_t)key.length,
                                         json_pack("[II]", (json_int_t)offset, (json_int_t)bytes)) == 0 ||
            FAIL_NO_MEMORY(error));
}

/* A size or offset of 2^32 - 1 stands for the next number of the entry's zip64 field. */
static void widen_numbers(struct span extra, int64_t *numbers, int count) {
    int64_t at = 0;
    while (at + 4 <= extra.length && number_at(extra, at, 2) != ZIP64_FIELD) {
        at += 4 + number_at(extra, at + 2, 2);
    }
    at += 4;
    for (int i = 0; i < count; i++) {
        if (numbers[i] == UINT32_MAX) {
            numbers[i] = number_at(extra, at, 8);
            at += 8;
        }
    }
}

/* Members are named FOLDER/data.pkl and FOLDER/data/KEY. They are listed by what follows the last slash. */
static bool read_entry(struct archive *archive, struct span *directory, snug_error *error) {
    const struct span entry = *directory;
    const int64_t name_end = ENTRY_BYTES + number_at(entry, ENTRY_NAME_LENGTH, 2);
    const int64_t extra_end = name_end + number_at(entry, ENTRY_NAME_LENGTH + 2, 2);
    const int64_t end = extra_end + number_at(entry, ENTRY_NAME_LENGTH + 4, 2);
    if (entry.length < ENTRY_BYTES || !span_starts_with(entry, span_of("PK\1\2")) || end > entry.length) {
        return refuse_damage(error);
    }
    *directory = span_between(entry, end, entry.length);
    int64_t numbers[] = {number_at(entry, ENTRY_SIZE, 4), number_at(entry, ENTRY_PACKED_SIZE, 4),
                         number_at(entry, ENTRY_OFFSET, 4)};
    widen_numbers(span_between(entry, name_end, extra_end), numbers, COUNT_OF(numbers));
    int64_t name_start = name_end;
    while (name_start > ENTRY_BYTES && entry.text[name_start - 1] != '/') {
        name_start--;
    }
    if (number_at(entry, ENTRY_METHOD, 2) != 0) {
        return FAIL(error, SNUG_INVALID, "it is a compressed archive, which torch.save does not write. Unpack it.");
    }
    char *bytes = read_range(archive, numbers[2], LOCAL_BYTES, error);
    const struct span local = {bytes, LOCAL_BYTES};
    bool ok = bytes && add_member(archive, span_between(entry, name_start, name_end),
                                  numbers[2] + LOCAL_BYTES + number_at(local, LOCAL_NAME_LENGTH, 2) +
                                      number_at(local, LOCAL_NAME_LENGTH + 2, 2),
                                  numbers[0], error);
    memory_free(bytes);
    return ok;
}

static bool read_directory(struct archive *archive, snug_error *error) {
    enum { TAIL_BYTES = END64_BYTES + LOCATOR_BYTES + END_BYTES };
    char *bytes = read_range(archive, archive->size - TAIL_BYTES, TAIL_BYTES, error);
    if (!bytes) {
        return false;
    }
    const struct span tail = {bytes, TAIL_BYTES};
    const struct span end = span_between(tail, TAIL_BYTES - END_BYTES, TAIL_BYTES);
    const bool is_large = span_starts_with(tail, span_of("PK\6\6"));
    const int64_t offset =
        is_large ? number_at(tail, END64_DIRECTORY_OFFSET, 8) : number_at(end, END_DIRECTORY_OFFSET, 4);
    const int64_t length =
        is_large ? number_at(tail, END64_DIRECTORY_BYTES, 8) : number_at(end, END_DIRECTORY_BYTES, 4);
    bool ok = span_starts_with(end, span_of("PK\5\6")) || refuse_damage(error);
    memory_free(bytes);
    bytes = ok ? read_range(archive, offset, length, error) : NULL;
    ok = bytes != NULL;
    for (struct span directory = {bytes, length}; ok && directory.length > 0;) {
        ok = read_entry(archive, &directory, error);
    }
    memory_free(bytes);
    return ok;
}

static int64_t integer_at(const json_t *array, size_t index) {
    int64_t value = 0;
    return json_integer_within(json_array_get(array, index), 0, MAX_ELEMENTS, &value) ? value : -1;
}

static bool read_zip(struct archive *archive, snug_error *error) {
    if (!read_directory(archive, error)) {
        return false;
    }
    const json_t *pickle = json_object_get(archive->members, "data.pkl");
    if (!pickle) {
        return FAIL(error, SNUG_INVALID, "it is a zip archive, but not one that torch.save wrote.");
    }
    char *bytes = read_range(archive, integer_at(pickle, 0), integer_at(pickle, 1), error);
    archive->tensors = bytes ? pickle_read(&(struct span){bytes, integer_at(pickle, 1)}, error) : NULL;
    memory_free(bytes);
    return archive->tensors != NULL;
}

static bool is_tensor(const json_t *value) {
    const char *mark = json_string_value(json_array_get(value, TENSOR_MARK));
    return mark && strcmp(mark, PICKLED_TENSOR) == 0;
}

static const char *text_at(const json_t *array, size_t index) {
    return json_is_string(json_array_get(array, index)) ? json_string_value(json_array_get(array, index)) : "";
}

/* The storages follow the pickles in the order of `keys`, each after its number of elements. Only the tensors say what
 * type those have. */
static bool locate_storages(struct archive *archive, const json_t *keys, int64_t offset, snug_error *error) {
    json_t *storages = json_object();
    const char *name = NULL;
    json_t *tensor = NULL;
    bool ok = storages || FAIL_NO_MEMORY(error);
    json_object_foreach (archive->tensors, name, tensor) {
        json_t *storage = json_array_get(tensor, TENSOR_STORAGE);
        ok = ok && (!storage || json_put(storages, text_at(storage, STORAGE_KEY), json_incref(storage), error));
    }
    for (size_t i = 0; ok && i < json_array_size(keys); i++) {
        const json_t *storage = json_object_get(storages, text_at(keys, i));
        const int64_t bytes =
            integer_at(storage, STORAGE_ELEMENTS) * pickled_type_bytes(text_at(storage, STORAGE_TYPE));
        offset += sizeof(int64_t);
        ok = add_member(archive, span_of(text_at(keys, i)), offset, bytes, error);
        offset += bytes;
    }
    json_decref(storages);
    return ok;
}

/* The pickles are a magic number, a version, the machine's byte order, the state dict and the keys of the storages. */
static bool read_pickles(struct archive *archive, int64_t limit, snug_error *error) {
    enum { STATE_DICT = 3, KEYS, PICKLES };
    json_t *pickles[PICKLES] = {0};
    const int64_t length = min64(archive->size, limit);
    char *bytes = read_range(archive, 0, length, error);
    struct span rest = {bytes, length};
    bool ok = bytes != NULL;
    for (int i = 0; ok && i < PICKLES; i++) {
        ok = (pickles[i] = pickle_read(&rest, error)) &&
             (i > 0 || json_integer_value(pickles[0]) == LEGACY_MAGIC ||
              FAIL(error, SNUG_INVALID, "it is a pickle, but not one that torch.save wrote."));
    }
    archive->tensors = ok ? json_incref(pickles[STATE_DICT]) : NULL;
    ok = ok && locate_storages(archive, pickles[KEYS], length - rest.length, error);
    for (int i = 0; i < PICKLES; i++) {
        json_decref(pickles[i]);
    }
    memory_free(bytes);
    return ok;
}

static bool read_legacy(struct archive *archive, snug_error *error) {
    return read_pickles(archive, USUAL_LISTING_BYTES, error) ||
           (!archive->tensors && error->status == SNUG_INVALID && read_pickles(archive, MAX_LISTING_BYTES, error));
}

/* Counts the elements of a tensor whose elements have no gaps, with the last dimension or the first varying fastest.
 * Returns -1 for any other. */
static int64_t count_if_dense(const json_t *tensor, bool is_transposed) {
    const json_t *sizes = json_array_get(tensor, TENSOR_SIZES);
    const size_t dimensions = json_array_size(sizes);
    int64_t count = 1;
    for (size_t i = 0; i < dimensions && count > 0; i++) {
        const size_t dimension = is_transposed ? i : dimensions - 1 - i;
        const int64_t size = integer_at(sizes, dimension);
        const bool is_next = size <= 1 || integer_at(json_array_get(tensor, TENSOR_STRIDES), dimension) == count;
        count = size >= 0 && is_next && size <= MAX_ELEMENTS / count ? count * size : -1;
    }
    return count;
}

static bool add_tensor(const struct archive *archive, json_t *header, const char *name, const json_t *tensor,
                       snug_error *error) {
    if (!is_tensor(tensor)) {
        return FAIL(error, SNUG_INVALID, "its entry %.100s is no tensor. snug reads a model's state dict, and no more.",
                    name);
    }
    const json_t *storage = json_array_get(tensor, TENSOR_STORAGE);
    const json_t *member = json_object_get(archive->members, text_at(storage, STORAGE_KEY));
    const int64_t element_bytes = pickled_type_bytes(text_at(storage, STORAGE_TYPE));
    const bool is_transposed =
        count_if_dense(tensor, false) < 0 && json_array_size(json_array_get(tensor, TENSOR_SIZES)) == 2;
    const int64_t count = count_if_dense(tensor, is_transposed);
    const int64_t first = integer_at(tensor, TENSOR_OFFSET);
    if (count < 0 || json_is_array(json_array_get(storage, STORAGE_VIEW))) {
        return FAIL(error, SNUG_INVALID, "%.100s is a view with gaps or repeats. Save the model as safetensors.", name);
    }
    if (!member || element_bytes == 0 || first < 0 || (first + count) * element_bytes > integer_at(member, 1)) {
        return refuse_damage(error);
    }
    const json_int_t begin = integer_at(member, 0) + first * element_bytes;
    return json_put(header, name,
                    json_pack("{ss sO s[II] sb}", "dtype", text_at(storage, STORAGE_TYPE), "shape",
                              json_array_get(tensor, TENSOR_SIZES), "data_offsets", begin,
                              begin + count * element_bytes, TRANSPOSED_KEY, is_transposed),
                    error);
}

static bool read_archive(struct archive *archive, snug_error *error) {
    char start[2] = {0};
    if (!file_read_at(archive->file, 0, start, min64(archive->size, sizeof start), error)) {
        return false;
    }
    if (memcmp(start, "PK", sizeof start) != 0 && start[0] != '\x80') {
        return FAIL(error, SNUG_INVALID, "it is no file of PyTorch.%s",
                    archive->size < KIB ? " If it came from git, run: git lfs pull" : "");
    }
    return (start[0] == 'P' ? read_zip : read_legacy)(archive, error) &&
           (json_is_object(archive->tensors) || FAIL(error, SNUG_INVALID, "it holds no state dict."));
}

json_t *pytorch_read_header(const struct file *file, int64_t size, snug_error *error) {
    struct archive archive = {file, size, json_object()};
    json_t *header = json_object();
    const char *name = NULL;
    json_t *tensor = NULL;
    bool ok = ((archive.members && header) || FAIL_NO_MEMORY(error)) && read_archive(&archive, error);
    json_object_foreach (archive.tensors, name, tensor) {
        ok = ok && add_tensor(&archive, header, name, tensor, error);
    }
    if (!ok) {
        error_prepend(error, "%s: ", file->path);
        json_decref(header);
    }
    json_decref(archive.members);
    json_decref(archive.tensors);
    return ok ? header : NULL;
}
