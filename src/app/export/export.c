/* snug_export: writes a trained model, with its adapter merged in, as a folder for transformers, a GGUF file, or a
 * folder for Ollama or CTranslate2. */
#include "app/export/ct2_vocabulary.h"
#include "app/export/gguf_chat.h"
#include "app/export/gguf_tokenizer.h"
#include "app/export/modelfile.h"
#include "app/options/options.h"
#include "base/observer.h"
#include "infer/pretrained/model_card.h"
#include "infer/pretrained/model_folder.h"
#include "models/formats/ct2.h"
#include "models/formats/gguf.h"
#include "os/folder.h"
#include "os/system.h"

/* The values of --format, in the order in which the option table lists their words. */
enum export_format { EXPORT_AUTO, EXPORT_FOLDER, EXPORT_GGUF, EXPORT_OLLAMA, EXPORT_CT2 };
/* The value of --quantize that follows those of enum gguf_quantization. */
enum { QUANTIZE_FOR_CT2 = GGUF_MOSTLY_Q4_K_M + 1 };
static const char *const format_names[] = {
    [EXPORT_FOLDER] = "hf", [EXPORT_GGUF] = "gguf", [EXPORT_OLLAMA] = "ollama", [EXPORT_CT2] = "ct2"};
static const struct sealed_format ollama_format = {"snug ollama model", 1};
static const struct sealed_format ct2_format = {"snug ctranslate2 model", 1};

/* What is to be written. */
struct target {
    struct path path;
    enum export_format format;
    struct gguf_mix mix;    /* a folder for transformers is not quantized, and has the mix's type */
    bool has_int8_matrices; /* for CTranslate2 */
    int threads;
};

static const char *type_name(struct gguf_mix mix) {
    static const char *const plain[] = {[STORED_F32] = "fp32", [STORED_F16] = "fp16", [STORED_BF16] = "bf16"};
    static const char *const quantized[] = {[GGUF_MOSTLY_Q8_0] = "q8_0", [GGUF_MOSTLY_Q4_K_M] = "q4_k_m"};
    return mix.quantization == GGUF_UNQUANTIZED ? plain[mix.type] : quantized[mix.quantization];
}

static const char *target_type_name(const struct target *target) {
    return target->has_int8_matrices ? "int8" : type_name(target->mix);
}

/* Sets the target's type, and how the weights are rounded to it (see models/formats/precision.h). A type that is asked
 * for by name is rounded to as PyTorch does it. */
static void choose_precision(struct exporter *exporter, struct target *target, int64_t precision) {
    static const enum stored_type types[] = {
        [PRECISION_FP32] = STORED_F32, [PRECISION_BF16] = STORED_BF16, [PRECISION_FP16] = STORED_F16};
    bool is_quantized = target->mix.quantization != GGUF_UNQUANTIZED;
    target->mix.type = precision != PRECISION_AUTO    ? types[precision]
                       : target->format == EXPORT_CT2 ? STORED_F32
                       : is_quantized                 ? STORED_F16
                                                      : exporter->own_type;
    bool returns_to_base = exporter->is_off_grid && !is_quantized && target->format != EXPORT_CT2 &&
                           target->mix.type == exporter->own_type;
    exporter->merged.rounds_stochastically = returns_to_base && precision == PRECISION_AUTO;
    if (returns_to_base && precision != PRECISION_AUTO) {
        report(exporter->merged.observer, SNUG_EVENT_WARNING,
               "--precision %s rounds to the nearest value, which undoes the smaller changes of fine-tuning. Leave it "
               "out to get %s that keeps them.",
               type_name(target->mix), type_name(target->mix));
    }
}

static bool check_has_room(const char *path, int64_t bytes, snug_error *error) {
    struct path parent = path_parent(path);
    return folder_create(parent.text, error) &&
           (folder_free_bytes(parent.text) >= bytes ||
            FAIL(error, SNUG_FAILED, "the weights take %s, and %s has %s free. Make room, or choose another --out.",
                 format_bytes((double)bytes).text, parent.text,
                 format_bytes((double)folder_free_bytes(parent.text)).text));
}

/* Adds the model card and commits the folder, whose manifest keeps the model's history for later exports. */
static bool finish_folder(struct sealed_writer *folder, const struct exporter *exporter, const struct target *target,
                          snug_error *error) {
    bool is_for_ollama = target->format == EXPORT_OLLAMA;
    bool is_for_ct2 = target->format == EXPORT_CT2;
    json_t *history = model_history_read(&exporter->model, error);
    const struct model_card card = {.kind = is_for_ollama ? CARD_OLLAMA
                                            : is_for_ct2  ? CARD_CT2
                                                          : CARD_MODEL,
                                    .config = &exporter->merged.config,
                                    .origin = &exporter->model,
                                    .history = history,
                                    .exported_as = target_type_name(target),
                                    .is_quantized =
                                        target->mix.quantization != GGUF_UNQUANTIZED || target->has_int8_matrices,
                                    .is_chat = exporter->is_chat};
    bool ok = history && model_card_add(folder, &card, error) &&
              sealed_commit(folder,
                            is_for_ollama ? &ollama_format
                            : is_for_ct2  ? &ct2_format
                                          : &model_format,
                            history, error);
    json_decref(history);
    return ok;
}

static bool export_folder(struct exporter *exporter, const struct target *target, int64_t *bytes, snug_error *error) {
    struct merged *merged = &exporter->merged;
    enum stored_type type = target->mix.type;
    struct sealed_writer folder = {0};
    /* transformers splits a Qwen2 model's text by Qwen2's rules, whatever its tokenizer says. The export works around
     * that only for a model that snug saved, which is known to have been trained with its tokenizer's rules. */
    bool has_own_splitting = exporter->model.seal.text[0] && merged->config.family->splits_as_qwen &&
                             !tokenizer_splits_as_qwen(&exporter->tokenizers.target);
    if (has_own_splitting && merged->config.window > 0) {
        return FAIL(
            error, SNUG_INVALID,
            "transformers would split this model's text by Qwen2's rules, and as a Llama model it would lose its "
            "sliding window. Use its own folder, with PreTrainedTokenizerFast in place of AutoTokenizer.");
    }
    merged_make_portable(merged, has_own_splitting);
    for (int64_t i = 0; i < merged->count; i++) {
        *bytes += merged->tensors[i].shape.rows * merged->tensors[i].shape.columns * stored_bytes(type);
    }
    bool ok = check_has_room(target->path.text, *bytes, error) && sealed_begin(&folder, target->path.text, error) &&
              model_folder_add_config(&folder, &merged->config, &exporter->model, type, error) &&
              tokenizers_copy(&folder, exporter->tokenizer_path.text, error) &&
              model_folder_add_companions(&folder, &exporter->model, error) &&
              merged_save(merged, type, &folder, WEIGHTS_NAME, error) &&
              finish_folder(&folder, exporter, target, error);
    sealed_end(&folder);
    return ok;
}

/* The folder has the tokenizer's files too, so that it is all that a server needs. */
static bool export_ct2(struct exporter *exporter, const struct target *target, int64_t *bytes, snug_error *error) {
    const struct ct2_types types = {target->mix.type, target->has_int8_matrices};
    struct sealed_writer folder = {0};
    bool ok = ct2_measure(&exporter->merged, types, bytes, error) && check_has_room(target->path.text, *bytes, error) &&
              sealed_begin(&folder, target->path.text, error) && ct2_add_vocabulary(&folder, exporter, error) &&
              tokenizers_copy(&folder, exporter->tokenizer_path.text, error) &&
              model_folder_add_companions(&folder, &exporter->model, error) &&
              ct2_save(&exporter->merged, types, &folder, error) && finish_folder(&folder, exporter, target, error);
    sealed_end(&folder);
    return ok;
}

/* Says why a quantized file is larger than its type suggests, if it is. */
static void explain_fallbacks(const struct gguf *gguf, const struct gguf_tally *tally) {
    const snug_observer *observer = gguf->merged->observer;
    int64_t unquantized = tally->of_type[gguf->mix.type];
    int64_t widened = tally->of_type[GGUF_Q5_0] + tally->of_type[GGUF_Q8_0];
    if (gguf->mix.quantization == GGUF_MOSTLY_Q4_K_M && widened > 0) {
        report(
            observer, SNUG_EVENT_NOTE,
            "In %s of %s matrices a row is no multiple of 256 long, so they take 5 or 8 bits, as with llama-quantize.",
            format_count(widened).text, format_count(tally->matrices).text);
    }
    if (gguf->mix.quantization != GGUF_UNQUANTIZED && unquantized > 0) {
        report(observer, SNUG_EVENT_WARNING,
               "in %s of %s matrices a row is no multiple of 32 long, so GGUF cannot quantize them, and they stay %s.",
               format_count(unquantized).text, format_count(tally->matrices).text,
               type_name((struct gguf_mix){.type = gguf->mix.type}));
    }
}

static bool export_for_ollama(const struct exporter *exporter, const struct target *target, struct gguf *gguf,
                              snug_error *error) {
    struct sealed_writer folder = {0};
    bool ok = sealed_begin(&folder, target->path.text, error) && modelfile_add(&folder, exporter, error) &&
              gguf_add_to_folder(gguf, &folder, OLLAMA_GGUF_NAME, error) &&
              finish_folder(&folder, exporter, target, error);
    sealed_end(&folder);
    return ok;
}

static bool export_gguf(struct exporter *exporter, const struct target *target, int64_t *bytes, snug_error *error) {
    struct gguf gguf = {.merged = &exporter->merged, .mix = target->mix, .threads = target->threads};
    bool ok = gguf_describe(&gguf, error) && exporter_probe_template(exporter, error) &&
              gguf_put_tokenizer(&gguf.header, exporter, error) && gguf_put_chat(&gguf.header, exporter, error);
    if (ok) {
        struct gguf_tally tally = gguf_count(&gguf);
        explain_fallbacks(&gguf, &tally);
        *bytes = tally.bytes;
    }
    ok = ok && check_has_room(target->path.text, *bytes, error) &&
         (target->format == EXPORT_OLLAMA ? export_for_ollama(exporter, target, &gguf, error)
                                          : gguf_save(&gguf, target->path.text, error));
    buffer_free(&gguf.header.bytes);
    return ok;
}

/* A filter for folder_has_others that matches no name, so that any file makes the folder non-empty. */
static bool is_nothing(const char *name) {
    return !name;
}

/* Refuses a `path` that exists, unless it is an empty folder and the export is a folder too. */
static bool check_is_free(const char *path, const char *model, bool is_folder, snug_error *error) {
    if (path_exists(path) && (path_is_inside(model, path) || path_is_inside(".", path))) {
        return FAIL(error, SNUG_INVALID, "%s is there already, and holds the %s. Give --out a new name.", path,
                    path_is_inside(model, path) ? "model itself" : "current folder");
    }
    bool is_empty_folder = is_folder && path_is_folder(path) && !folder_has_others(path, is_nothing);
    return (!path_is_link(path) && (!path_exists(path) || is_empty_folder)) ||
           FAIL(error, SNUG_INVALID,
                "%s is there already, and exporting replaces nothing. Remove it, or choose another --out.", path);
}

static bool resolve_target(struct target *target, const snug_options *options, snug_error *error) {
    const bool is_int8 = options->stored_quantization.integer == QUANTIZE_FOR_CT2;
    *target = (struct target){
        .has_int8_matrices = is_int8,
        .path = path_format("%s", option_text(&options->destination)),
        .format = (enum export_format)options->format.integer,
        .mix.quantization = is_int8 ? GGUF_UNQUANTIZED : (enum gguf_quantization)options->stored_quantization.integer,
        .threads = options->threads.integer > 0 ? (int)options->threads.integer : system_default_threads()};
    char *path = target->path.text;
    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';) {
        path[--length] = '\0';
    }
    bool is_quantized = target->mix.quantization != GGUF_UNQUANTIZED;
    if (target->format == EXPORT_AUTO) {
        target->format = is_quantized || path_has_suffix(path, ".gguf") ? EXPORT_GGUF
                         : is_int8                                      ? EXPORT_CT2
                                                                        : EXPORT_FOLDER;
    }
    if (target->format == EXPORT_CT2 ? is_quantized : is_int8) {
        return FAIL(error, SNUG_INVALID,
                    "--format ct2 takes --quantize int8, and GGUF takes --quantize q8_0 or q4_k_m.");
    }
    if (is_quantized && target->format == EXPORT_FOLDER) {
        return FAIL(error, SNUG_INVALID,
                    "--quantize %s is a type of GGUF, and --format hf writes safetensors. Give --format gguf or "
                    "--format ollama.",
                    type_name(target->mix));
    }
    return check_is_free(path, option_text(&options->model), target->format != EXPORT_GGUF, error);
}

static void note_text_only(const struct merged *merged) {
    if (merged->config.family->text_type) {
        report(merged->observer, SNUG_EVENT_WARNING,
               "the export is the text model alone, of the type %s. It has no vision tower, and reads no images.",
               merged->config.family->text_type);
    }
}

static bool report_export(const struct exporter *exporter, const struct target *target, int64_t bytes,
                          snug_error *error) {
    const char *path = target->path.text;
    struct path text = path_format(
        "Wrote %s, with %s of %s weights%s.%s", path, format_bytes((double)bytes).text, target_type_name(target),
        exporter->merged.config.lora.rank > 0 ? " and the adapter merged in" : "",
        target->format == EXPORT_OLLAMA ? "\nTo add it to Ollama, run this in that folder: ollama create NAME" : "");
    json_t *json = json_pack("{so ss ss sI}", "path", json_lossy_string(path), "format", format_names[target->format],
                             "type", target_type_name(target), "weight_bytes", (json_int_t)bytes);
    return report_with_json(exporter->merged.observer, SNUG_EVENT_RESULT, text.text, json, error);
}

snug_status snug_export(const snug_options *options, const snug_observer *observer, snug_error *error) {
    if (!options_require(options, COMMAND_EXPORT, error) ||
        !((options->model.known && options->destination.known) ||
          FAIL(error, SNUG_INVALID, "say what to export and where to, such as --model run/model --out merged."))) {
        return error->status;
    }
    struct target target;
    struct exporter exporter = {0};
    int64_t bytes = 0;
    bool ok =
        resolve_target(&target, options, error) &&
        exporter_open(&exporter, option_text(&options->model), observer, error) &&
        (target.format == EXPORT_FOLDER || model_writes_text(&exporter.merged.config) ||
         FAIL(error, SNUG_INVALID,
              "an encoder, a classifier or an embedding model is exported only for transformers. Give --format hf."));
    if (ok) {
        choose_precision(&exporter, &target, options->stored_precision.integer);
        note_text_only(&exporter.merged);
        ok = (target.format == EXPORT_FOLDER ? export_folder(&exporter, &target, &bytes, error)
              : target.format == EXPORT_CT2  ? export_ct2(&exporter, &target, &bytes, error)
                                             : export_gguf(&exporter, &target, &bytes, error)) &&
             report_export(&exporter, &target, bytes, error);
    }
    exporter_close(&exporter);
    return status_of(ok, error);
}
