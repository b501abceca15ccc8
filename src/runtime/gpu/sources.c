/* Assembles each module's source from the embedded .cl files and their replacements; see sources.h. */
#include "runtime/gpu/sources.h"

#include "base/checksum.h"
#include "base/numbers.h"
#include "os/folder.h"
#include "runtime/gpu/tuning.h"
#include "runtime/int8.h"

#include <assert.h>
#include <stdlib.h>

/* The files of runtime/gpu/kernels. */
// clang-format off
#define KERNEL_FILES(X)                                                                                                \
    X(tuning) X(dialect) X(reduce) X(matrix) X(quantised) X(adafactor) X(muon) X(epilogue) X(rows) X(norm)             \
    X(logits) X(optimizer) X(register_tile) X(gemm) X(attention) X(attention_rows) X(attention_tiled)                  \
    X(tensor_cores) X(attention_tensor) X(sliced_loss) X(joint) X(sums) X(int8_codes) X(int8_gemm) X(pooling)
// clang-format on

/* The build embeds each file as NAME_source. The host compiles numerics.h and arguments.h too, so SNUG_KERNELS cannot
 * replace those two. */
#define DECLARE(name) extern const char name##_source[];
KERNEL_FILES(DECLARE)
extern const char numerics_source[], arguments_source[];

#define ENTRY(name) {#name ".cl", name##_source},
static const struct kernel_file {
    const char *name;
    const char *built_in;
} files[] = {KERNEL_FILES(ENTRY)};

/* The files that every module starts with. */
static const char *const preamble[] = {tuning_source,    dialect_source, numerics_source,
                                       arguments_source, reduce_source,  matrix_source};

static const char *const modules[MODULE_COUNT][4] = {
    [MODULE_ROWS] = {epilogue_source, quantised_source, rows_source},
    [MODULE_NORM] = {norm_source},
    [MODULE_SUMS] = {sums_source},
    [MODULE_POOLING] = {pooling_source},
    [MODULE_LOGITS] = {logits_source, sliced_loss_source},
    [MODULE_OPTIMIZER] = {quantised_source, optimizer_source, adafactor_source, muon_source},
    [MODULE_JOINT] = {quantised_source, optimizer_source, joint_source},
    [MODULE_GEMM] = {epilogue_source, quantised_source, register_tile_source, gemm_source},
    [MODULE_INT8_CODES] = {quantised_source, int8_codes_source},
    [MODULE_INT8_GEMM] = {epilogue_source, register_tile_source, int8_gemm_source},
    [MODULE_ATTENTION_ROWS] = {epilogue_source, attention_source, attention_rows_source},
    [MODULE_ATTENTION_TILED] = {epilogue_source, attention_source, register_tile_source, attention_tiled_source},
    [MODULE_ATTENTION_TENSOR] = {epilogue_source, attention_source, tensor_cores_source, attention_tensor_source},
};

/* Enum constants of the host that the kernels use. Each becomes a #define. */
#define NAMED(constant)                                                                                                \
    { #constant, constant }

static const struct {
    const char *name;
    int value;
} constants[] = {
    NAMED(PLACE_EXAMPLE),        NAMED(PLACE_POSITION),  NAMED(SPAN_FIRST_QUERY),   NAMED(SPAN_QUERIES),
    NAMED(SPAN_FIRST_KEY),       NAMED(SPAN_KEYS),       NAMED(ACTIVATION_NONE),    NAMED(ACTIVATION_RELU),
    NAMED(ACTIVATION_SILU),      NAMED(BLOCK_NUMBERS),   NAMED(INT8_BLOCK_BYTES),   NAMED(NF4_BLOCK_BYTES),
    NAMED(ROTATED_NUMBERS),      NAMED(CODES_PER_WORD),  NAMED(MAX_INT8_DEPTH),     NAMED(ACTIVATION_GELU),
    NAMED(ACTIVATION_GELU_TANH), NAMED(ACTIVATION_TANH), NAMED(LOSS_CROSS_ENTROPY), NAMED(LOSS_BINARY),
    NAMED(LOSS_SQUARED),
};

#define MAX_FILE_BYTES (16 * MIB)

/* The folder that SNUG_KERNELS names, or NULL. */
static const char *replacements_folder(void) {
    const char *folder = getenv("SNUG_KERNELS");
    return folder && *folder ? folder : NULL;
}

/* Appends a built-in text, or the file that replaces it. */
static bool append_file(struct buffer *source, const char *built_in, snug_error *error) {
    const char *folder = replacements_folder();
    for (const struct kernel_file *file = files; folder && file < files + COUNT_OF(files); file++) {
        if (file->built_in == built_in && folder_contains(folder, file->name)) {
            buffer_print(source, "\n#line 1 \"%s\"\n", file->name);
            bool ok = file_load(path_join(folder, file->name).text, MAX_FILE_BYTES, source, error);
            buffer_print(source, "\n");
            return ok && buffer_check(source, error);
        }
    }
    buffer_print(source, "%s", built_in);
    return buffer_check(source, error);
}

bool module_append_source(struct buffer *source, struct module_key key, snug_error *error) {
    static const char *const size_names[MODULE_COUNT] = {[MODULE_NORM] = "NORM_SLOTS",
                                                         [MODULE_JOINT] = "JOINT_CAPACITY",
                                                         [MODULE_GEMM] = "GROUP_TILES",
                                                         [MODULE_INT8_GEMM] = "GROUP_TILES",
                                                         [MODULE_ATTENTION_TILED] = "GROUP_TILES",
                                                         [MODULE_ATTENTION_TENSOR] = "HEAD_SIZE"};
    buffer_print(source, "#define USES_HALVES %d\n#define USES_BF16 %d\n#define IS_REGULAR %d\n",
                 type_is_half(key.half), key.half == TYPE_BF16, key.is_regular);
    if (size_names[key.kind]) {
        buffer_print(source, "#define %s %d\n", size_names[key.kind], key.size);
    }
    if (key.kind == MODULE_ATTENTION_TENSOR) {
        buffer_print(source, "#define HAS_BIAS %d\n#define HAS_DROPOUT %d\n", key.is_biased, key.drops);
    }
    for (int i = 0; i < COUNT_OF(constants); i++) {
        buffer_print(source, "#define %s %d\n", constants[i].name, constants[i].value);
    }
    bool ok = true;
    for (int i = 0; ok && i < COUNT_OF(preamble); i++) {
        ok = append_file(source, preamble[i], error);
    }
    for (int i = 0; ok && i < COUNT_OF(modules[key.kind]) && modules[key.kind][i]; i++) {
        ok = append_file(source, modules[key.kind][i], error);
    }
    return ok;
}

struct tuning sources_built_in_tuning(void) {
    struct tuning tuning = {0};
    bool is_valid = tuning_parse(&tuning, tuning_source, "tuning.cl", &(snug_error){0});
    assert(is_valid);
    return tuning;
}

/* Refuses a .cl file that replaces nothing. After a misspelt name, the user would unknowingly time the built-in
 * kernel. */
static bool check_names(const char *folder, snug_error *error) {
    struct names names = {0};
    bool ok = (path_is_folder(folder) ||
               FAIL(error, SNUG_INVALID, "SNUG_KERNELS names a folder of kernels, and %s is not one.", folder)) &&
              folder_list(folder, &names, error);
    for (int64_t i = 0; ok && i < names.count; i++) {
        bool is_known = !path_has_suffix(names.items[i], ".cl");
        for (int j = 0; j < COUNT_OF(files); j++) {
            is_known |= strcmp(names.items[i], files[j].name) == 0;
        }
        ok = is_known || FAIL(error, SNUG_INVALID,
                              "%s in SNUG_KERNELS replaces none of snug's kernel files. Rename it, or move it away.",
                              path_join(folder, names.items[i]).text);
    }
    names_free(&names);
    return ok;
}

bool sources_read_replacements(struct tuning *tuning, struct label *label, snug_error *error) {
    const char *folder = replacements_folder();
    *label = (struct label){0};
    if (!folder) {
        return true;
    }
    struct buffer text = {0};
    bool ok = check_names(folder, error) && append_file(&text, tuning_source, error) &&
              tuning_parse(tuning, buffer_text(&text), path_join(folder, "tuning.cl").text, error);
    for (int i = 0; ok && i < COUNT_OF(files); i++) {
        ok = append_file(&text, files[i].built_in, error);
    }
    *label = format_label("kernels %.8s", hash_text(hash_bytes(buffer_text(&text), text.length)).text);
    buffer_free(&text);
    return ok;
}
