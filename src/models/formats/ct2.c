/* Walks a model's layers, and writes each weight under CTranslate2's name for it. The walk runs twice, since the file
 * starts with the number of its variables. */
#include "models/formats/ct2.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "models/formats/precision.h"

#include <math.h>

enum { FILE_VERSION = 6, SPEC_REVISION = 7, MAX_PARTS = 3, MAX_INT8 = 127 };
enum ct2_type { CT2_FLOAT32, CT2_INT8, CT2_INT16, CT2_INT32, CT2_FLOAT16, CT2_BFLOAT16 };

/* CTranslate2 has no list of banned tokens, so such a token gets this bias, which fp16 can hold. */
static const float BANNED_BIAS = -1e4F;

struct writer {
    const struct merged *merged;
    struct ct2_types types;
    struct sealed_file *file; /* NULL while the variables are only counted */
    uint32_t variables;
    uint32_t alias_count;
    struct buffer aliases;
    int64_t bytes;
    snug_error failure; /* the first one, so that the walk needs no error handling */
};

static bool is_writing(const struct writer *writer) {
    return writer->file && writer->failure.status == SNUG_OK;
}

static void put(struct writer *writer, const void *bytes, int64_t length) {
    IGNORE_RESULT(!is_writing(writer) || sealed_file_write(writer->file, bytes, length, &writer->failure));
}

static void append_name(struct buffer *bytes, const char *name) {
    uint16_t length = (uint16_t)(strlen(name) + 1);
    buffer_append(bytes, &length, sizeof length);
    buffer_append(bytes, name, length);
}

static void put_buffer(struct writer *writer, struct buffer *bytes) {
    writer->bytes += bytes->length;
    if (writer->failure.status == SNUG_OK && buffer_check(bytes, &writer->failure)) {
        put(writer, bytes->data, bytes->length);
    }
    buffer_free(bytes);
}

/* Writes all of a variable but its data. `rows` is 0 for a vector, and `columns` too for a scalar. */
static void begin_variable(struct writer *writer, const char *scope, const char *name, enum ct2_type type, int64_t rows,
                           int64_t columns) {
    static const int64_t sizes[] = {
        [CT2_FLOAT32] = 4, [CT2_INT8] = 1, [CT2_INT16] = 2, [CT2_INT32] = 4, [CT2_FLOAT16] = 2, [CT2_BFLOAT16] = 2};
    const uint32_t shape[] = {(uint32_t)rows, (uint32_t)columns};
    const uint8_t rank = (uint8_t)((rows > 0) + (columns > 0));
    const int64_t bytes = max64(rows, 1) * max64(columns, 1) * sizes[type];
    struct buffer head = {0};
    if (bytes > UINT32_MAX) {
        error_set(&writer->failure, SNUG_INVALID, "CTranslate2 cannot store a matrix of %s. Give --quantize int8.",
                  format_bytes((double)bytes).text);
    }
    append_name(&head, path_format("%s/%s", scope, name).text);
    buffer_append(&head, &rank, sizeof rank);
    buffer_append(&head, shape + 2 - rank, rank * (int64_t)sizeof *shape);
    buffer_append(&head, &(uint8_t){(uint8_t)type}, 1);
    buffer_append(&head, &(uint32_t){(uint32_t)bytes}, sizeof(uint32_t));
    put_buffer(writer, &head);
    writer->variables++;
    writer->bytes += bytes;
}

static void put_integer(struct writer *writer, const char *scope, const char *name, enum ct2_type type, int32_t value) {
    begin_variable(writer, scope, name, type, 0, 0);
    put(writer, &value, type == CT2_INT8 ? 1 : type == CT2_INT16 ? 2 : 4);
}

static void put_real(struct writer *writer, const char *scope, const char *name, float value) {
    begin_variable(writer, scope, name, CT2_FLOAT32, 0, 0);
    put(writer, &value, sizeof value);
}

static enum ct2_type float_type(const struct writer *writer) {
    return writer->types.type == STORED_F16    ? CT2_FLOAT16
           : writer->types.type == STORED_BF16 ? CT2_BFLOAT16
                                               : CT2_FLOAT32;
}

/* Overwrites `values`. */
static bool put_floats(struct writer *writer, float *values, int64_t count, snug_error *error) {
    return (narrow_in_place(values, count, writer->types.type) ||
            FAIL(error, SNUG_INVALID, "a weight is too large for fp16. Give --precision bf16.")) &&
           sealed_file_write(writer->file, values, count * stored_bytes(writer->types.type), error);
}

/* The tensor "<module>.<suffix>", or `module` itself if there is no suffix. NULL if the model has none. */
static const struct merged_tensor *tensor_of(const struct writer *writer, const char *module, const char *suffix) {
    struct path name = path_format("%s%s%s", module ? module : "", *suffix ? "." : "", suffix);
    for (int64_t i = 0; i < writer->merged->count; i++) {
        if (strcmp(writer->merged->tensors[i].name, name.text) == 0) {
            return &writer->merged->tensors[i];
        }
    }
    return NULL;
}

/* Receives a tensor's values in fp32, whole rows at a time. */
struct row_sink {
    struct writer *writer;
    int64_t columns;
    int64_t skipped; /* the values at the start that are still to be left out */
    float *scales;   /* where the next row's scale goes; NULL unless the rows are quantized */
    float *row;      /* [columns] */
};

static bool take_rows(void *context, const void *bytes, int64_t length, snug_error *error) {
    struct row_sink *sink = context;
    bool ok = true;
    for (const float *from = bytes; ok && from < (const float *)bytes + length / FLOAT_BYTES; from += sink->columns) {
        if (sink->skipped > 0) {
            sink->skipped -= sink->columns;
        } else if (!sink->scales) {
            memcpy(sink->row, from, (size_t)sink->columns * sizeof *from);
            ok = put_floats(sink->writer, sink->row, sink->columns, error);
        } else {
            float largest = 0;
            for (int64_t i = 0; i < sink->columns; i++) {
                largest = fabsf(from[i]) > largest ? fabsf(from[i]) : largest;
            }
            const float scale = *sink->scales++ = isfinite(MAX_INT8 / largest) ? MAX_INT8 / largest : 1;
            for (int64_t i = 0; i < sink->columns; i++) {
                ((int8_t *)sink->row)[i] = (int8_t)lrintf(from[i] * scale);
            }
            ok = sealed_file_write(sink->writer->file, sink->row, sink->columns, error);
        }
    }
    return ok;
}

/* A variable that is made of these tensors, one below the other. */
struct stacking {
    const struct merged_tensor *parts[MAX_PARTS]; /* the first may be NULL, for no variable */
    bool may_be_int8;
    int64_t skipped_rows;
};

static void put_stacked(struct writer *writer, const char *scope, const char *name, struct stacking stacking) {
    if (!stacking.parts[0]) {
        return;
    }
    const bool is_vector = stacking.parts[0]->shape.dimensions == 1;
    const bool is_int8 = stacking.may_be_int8 && writer->types.has_int8_matrices;
    const int64_t columns = is_vector ? 1 : stacking.parts[0]->shape.columns;
    int64_t rows = -stacking.skipped_rows;
    for (int i = 0; i < MAX_PARTS && stacking.parts[i]; i++) {
        rows += stacking.parts[i]->shape.rows * stacking.parts[i]->shape.columns / columns;
    }
    begin_variable(writer, scope, name, is_int8 ? CT2_INT8 : float_type(writer), is_vector ? 0 : rows,
                   is_vector ? rows : columns);
    float *scales = is_writing(writer) ? memory_allocate(rows + columns, sizeof(float), &writer->failure) : NULL;
    struct row_sink sink = {writer, columns, stacking.skipped_rows * columns, is_int8 ? scales : NULL,
                            scales ? scales + rows : NULL};
    for (int i = 0; scales && is_writing(writer) && i < MAX_PARTS && stacking.parts[i]; i++) {
        IGNORE_RESULT(merged_write(writer->merged, stacking.parts[i], (struct arrangement){STORED_F32}, take_rows,
                                   &sink, &writer->failure));
    }
    if (is_int8) {
        begin_variable(writer, scope, "weight_scale", CT2_FLOAT32, 0, rows);
        put(writer, scales, rows * FLOAT_BYTES);
    }
    memory_free(scales);
}

static void put_alias(struct writer *writer, const char *scope, const char *original, const char *name) {
    append_name(&writer->aliases, path_format("%s/%s", scope, name).text);
    append_name(&writer->aliases, path_format("%s/%s", original, name).text);
    writer->alias_count++;
}

static void put_norm(struct writer *writer, const char *scope, const char *name, const char *module) {
    struct label own = format_label("%s/%s", scope, name);
    put_stacked(writer, own.text, "gamma", (struct stacking){{tensor_of(writer, module, "weight")}});
    put_stacked(writer, own.text, "beta", (struct stacking){{tensor_of(writer, module, "bias")}});
}

/* One linear layer for the `modules` of a layer, of which all but the first may be NULL. */
static void put_linear(struct writer *writer, const char *scope, const char *name, const char *layer,
                       const char *const modules[MAX_PARTS]) {
    struct label own = format_label("%s/%s", scope, name);
    struct stacking weights = {.may_be_int8 = true};
    struct stacking biases = {0};
    for (int i = 0; i < MAX_PARTS && modules[i]; i++) {
        weights.parts[i] = tensor_of(writer, format_label("%s.%s", layer, modules[i]).text, "weight");
        biases.parts[i] = tensor_of(writer, format_label("%s.%s", layer, modules[i]).text, "bias");
    }
    put_stacked(writer, own.text, "weight", weights);
    put_stacked(writer, own.text, "bias", biases);
}

#define MODULES(...) ((const char *const[MAX_PARTS]){__VA_ARGS__})

static void put_attention(struct writer *writer, const char *scope, const char *layer,
                          const struct attention_names *names, bool is_cross) {
    put_norm(writer, scope, "layer_norm",
             format_label("%s.%s", layer, names->norm ? names->norm : names->sum_norm).text);
    put_linear(writer, scope, "linear_0", layer, is_cross ? MODULES(names->q) : MODULES(names->q, names->k, names->v));
    if (is_cross) {
        put_linear(writer, scope, "linear_1", layer, MODULES(names->k, names->v));
    }
    put_linear(writer, scope, is_cross ? "linear_2" : "linear_1", layer, MODULES(names->out));
    if (writer->merged->config.family->layout.has_unscaled_scores) {
        put_real(writer, scope, "queries_scale", 1);
    }
}

static void put_layer(struct writer *writer, const char *stack, const struct stack_names *names, int index) {
    const struct model_config *config = &writer->merged->config;
    const struct ffn_names *ffn = &names->ffn;
    struct label layer = format_label("%s.%d", names->layers, index);
    struct label scope = format_label("%s/layer_%d/self_attention", stack, index);
    put_attention(writer, scope.text, layer.text, &names->attention, false);
    if (config->family->layout.positions == POSITIONS_RELATIVE) {
        put_stacked(writer, scope.text, "relative_attention_bias",
                    (struct stacking){{tensor_of(writer, names->positions, "weight")}});
        put_integer(writer, scope.text, "relative_attention_max_distance", CT2_INT32, config->max_distance);
    }
    if (names == &config->family->names->decoder) {
        put_attention(writer, format_label("%s/layer_%d/attention", stack, index).text, layer.text,
                      &names->cross_attention, true);
    }
    scope = format_label("%s/layer_%d/ffn", stack, index);
    put_norm(writer, scope.text, "layer_norm",
             format_label("%s.%s", layer.text, ffn->norm ? ffn->norm : ffn->sum_norm).text);
    put_linear(writer, scope.text, "linear_0", layer.text, MODULES(config->is_gated ? ffn->gate : ffn->in));
    put_linear(writer, scope.text, "linear_0_noact", layer.text, MODULES(config->is_gated ? ffn->up : NULL));
    put_linear(writer, scope.text, "linear_1", layer.text, MODULES(ffn->out));
}

static void put_positions(struct writer *writer, const char *stack, const struct stack_names *names) {
    const struct model_config *config = &writer->merged->config;
    const struct layer_layout *layout = &config->family->layout;
    struct label scope = format_label("%s/position_encodings", stack);
    if (layout->positions == POSITIONS_LEARNED) {
        put_stacked(writer, scope.text, "encodings",
                    (struct stacking){{tensor_of(writer, names->positions, "weight")},
                                      .skipped_rows = layout->position_offset});
    }
    if (layout->positions != POSITIONS_SINUSOIDAL) {
        return;
    }
    begin_variable(writer, scope.text, "encodings", float_type(writer), config->positions, config->width);
    float *row = is_writing(writer) ? memory_allocate(config->width, sizeof *row, &writer->failure) : NULL;
    for (struct element at = {.rows = config->positions, .columns = config->width};
         row && is_writing(writer) && at.row < at.rows; at.row++) {
        for (at.column = 0; at.column < at.columns; at.column++) {
            row[at.column] = sinusoid(layout, at);
        }
        IGNORE_RESULT(put_floats(writer, row, config->width, &writer->failure));
    }
    memory_free(row);
}

static void put_stack(struct writer *writer, const char *stack, const struct stack_names *names, int layers) {
    static const int activations[] = {
        [ACTIVATION_RELU] = 0, [ACTIVATION_GELU_TANH] = 1, [ACTIVATION_SILU] = 2, [ACTIVATION_GELU] = 3};
    const struct model_config *config = &writer->merged->config;
    put_integer(writer, stack, "num_heads", CT2_INT16, config->heads);
    put_integer(writer, stack, "pre_norm", CT2_INT8, names->ffn.norm != NULL);
    put_integer(writer, stack, "activation", CT2_INT8, activations[config->activation]);
    put_real(writer, stack, "scale_embeddings", model_embedding_scale(config));
    put_positions(writer, stack, names);
    put_norm(writer, stack, "layernorm_embedding", names->embedding_norm);
    put_norm(writer, stack, "layer_norm", names->final_norm);
    for (int layer = 0; layer < layers; layer++) {
        put_layer(writer, stack, names, layer);
    }
}

static bool is_same_tensor(struct stored_tensor a, struct stored_tensor b) {
    return a.file == b.file && a.offset == b.offset;
}

/* The three token tables. One that is the same as an earlier one is only another name for it. */
static void put_tables(struct writer *writer) {
    static const char *const scopes[] = {"encoder/embeddings_0", "decoder/embeddings", "decoder/projection"};
    const struct tensor_names *names = writer->merged->config.family->names;
    const char *const own_names[] = {names->source_embedding, names->target_embedding, names->head};
    const struct merged_tensor *tables[COUNT_OF(scopes)];
    for (int i = 0; i < COUNT_OF(scopes); i++) {
        const struct merged_tensor *own = tensor_of(writer, own_names[i], "");
        tables[i] = own ? own : tensor_of(writer, names->embedding, "");
        int first = 0;
        while (tables[first] != tables[i] && !(is_same_tensor(tables[first]->base, tables[i]->base) &&
                                               is_same_tensor(tables[first]->lora_a, tables[i]->lora_a) &&
                                               is_same_tensor(tables[first]->rows, tables[i]->rows))) {
            first++;
        }
        if (first == i) {
            put_stacked(writer, scopes[i], "weight", (struct stacking){{tables[i]}, .may_be_int8 = true});
            continue;
        }
        put_alias(writer, scopes[i], scopes[first], "weight");
        if (writer->types.has_int8_matrices) {
            put_alias(writer, scopes[i], scopes[first], "weight_scale");
        }
    }
}

static bool gather_floats(void *values, const void *bytes, int64_t length, snug_error *error) {
    buffer_append(values, bytes, length);
    return buffer_check(values, error);
}

static void put_head_bias(struct writer *writer) {
    const struct model_config *config = &writer->merged->config;
    const struct search_rules *rules = &config->rules;
    const struct merged_tensor *tensor = tensor_of(writer, config->family->names->head_bias, "");
    if (!tensor && rules->banned_count == 0) {
        return;
    }
    const int64_t count = tensor_of(writer, config->family->names->embedding, "")->shape.rows;
    struct buffer bias = {0};
    begin_variable(writer, "decoder/projection", "bias", float_type(writer), 0, count);
    IGNORE_RESULT(
        !is_writing(writer) || !tensor ||
        merged_write(writer->merged, tensor, (struct arrangement){STORED_F32}, gather_floats, &bias, &writer->failure));
    while (is_writing(writer) && bias.length < count * FLOAT_BYTES &&
           gather_floats(&bias, &(float){0}, FLOAT_BYTES, &writer->failure)) {
    }
    float *values = (float *)bias.data;
    for (int64_t i = 0; is_writing(writer) && i < count; i++) {
        values[i] = fmaxf(values[i], BANNED_BIAS);
    }
    for (int i = 0; is_writing(writer) && i + 1 < rules->banned_count; i++) {
        bool is_alone = rules->banned[i] >= 0 && rules->banned[i + 1] < 0 && (i == 0 || rules->banned[i - 1] < 0);
        if (is_alone && !end_tokens_have(&config->ends, rules->banned[i])) {
            values[rules->banned[i]] = BANNED_BIAS;
        }
    }
    IGNORE_RESULT(!is_writing(writer) || put_floats(writer, values, count, &writer->failure));
    buffer_free(&bias);
}

/* `variables` is their number, if that is known. */
static bool put_model(struct writer *writer, uint32_t variables, snug_error *error) {
    const struct model_config *config = &writer->merged->config;
    struct buffer head = {0};
    buffer_append(&head, &(uint32_t){FILE_VERSION}, sizeof(uint32_t));
    append_name(&head, "TransformerSpec");
    buffer_append(&head, (uint32_t[]){SPEC_REVISION, variables}, 2 * sizeof(uint32_t));
    put_buffer(writer, &head);
    put_tables(writer);
    put_head_bias(writer);
    put_stack(writer, "encoder", &config->family->names->encoder, config->layers);
    put_stack(writer, "decoder", &config->family->names->decoder, model_decoder_layers(config));
    if (config->scales_output) {
        put_real(writer, "decoder", "scale_outputs", 1 / sqrtf((float)config->width));
    }
    buffer_append(&head, &writer->alias_count, sizeof writer->alias_count);
    put_buffer(writer, &head);
    put_buffer(writer, &writer->aliases);
    return error_forward(&writer->failure, error);
}

bool ct2_measure(const struct merged *merged, struct ct2_types types, int64_t *bytes, snug_error *error) {
    struct writer writer = {merged, types};
    bool ok = (merged->config.family->has_encoder ||
               FAIL(error, SNUG_INVALID,
                    "--format ct2 is for encoder-decoder models. For a %s model, give --format gguf or --format hf.",
                    merged->config.family->model_type)) &&
              put_model(&writer, 0, error);
    *bytes = writer.bytes;
    return ok;
}

bool ct2_save(const struct merged *merged, struct ct2_types types, struct sealed_writer *folder, snug_error *error) {
    struct sealed_file file = {0};
    struct writer counting = {merged, types};
    struct writer writing = {merged, types, &file};
    bool ok = put_model(&counting, 0, error) && sealed_file_open(&file, folder, CT2_WEIGHTS_NAME, error) &&
              put_model(&writing, counting.variables, error) && sealed_file_finish(&file, error);
    sealed_file_close(&file);
    return ok;
}
