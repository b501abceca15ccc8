/* Lists a model's tensors with their LoRA factors and trained rows, and streams W + scale B A. */
#include "models/formats/merged.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/observer.h"
#include "models/formats/precision.h"
#include "models/model.h"

#include <stdio.h>

/* Rows are read and written this many at a time, unless a whole head or tensor is reordered. */
enum { BLOCK_ROWS = 64 };

/* Where the files hold the parameters of the model with its adapter. */
struct sources {
    struct program program;
    struct source {
        struct stored_tensor tensor;
        int64_t elements;
    } * items; /* indexed by a value's `parameter`; item 0 is empty */
};

static bool locate_set(struct sources *sources, struct safetensors *file, const struct model_config *config,
                       enum weight_set set, snug_error *error) {
    const struct tensor_walk start = {&sources->program, config, set};
    bool ok = true;
    for (struct tensor_walk walk = start; ok && tensor_walk_next(&walk);) {
        struct source *source = &sources->items[sources->program.values[walk.tensor.value].parameter];
        source->elements = walk.tensor.shape.rows * walk.tensor.shape.columns;
        ok = find_tensor(file, &walk, &source->tensor, error);
    }
    return ok && check_nothing_left(file, start, error);
}

static struct source source_of(const struct sources *sources, struct view weight) {
    return sources->items[sources->program.values[weight.value].parameter];
}

/* The parameter that has `name`, or that is the adapter's version of the weight with that name; NO_VIEW if none is. */
static struct view weight_named(const struct program *program, const char *name) {
    for (const struct parameter *each = program->parameters; each < program->parameters + program->parameter_count;
         each++) {
        if (strcmp(each->name, name) == 0 || strcmp(each->base_name, name) == 0 ||
            (each->is_new && module_is_named(each->name, name))) {
            return program_view(program, each->value);
        }
    }
    return NO_VIEW;
}

static struct view factor_of(const struct program *program, const struct parameter *weight, const char *suffix) {
    return weight->is_linear
               ? weight_named(program, path_format(ADAPTER_PREFIX "%s%s", module_of(weight->name).text, suffix).text)
               : NO_VIEW;
}

/* Describes the current tensor of a walk over the merged model, whose program has no adapter. */
static struct merged_tensor describe(const struct sources *sources, const struct tensor_walk *walk) {
    const struct program *tuned = &sources->program;
    const struct parameter *parameter = walk->tensor.parameter;
    struct token_table parts = {.weight = weight_named(tuned, parameter->name),
                                .lora_a = factor_of(tuned, parameter, LORA_A_SUFFIX),
                                .lora_b = factor_of(tuned, parameter, LORA_B_SUFFIX)};
    bool is_by_input = walk->config->family->layout.uses_conv1d;
    for (int use = TABLE_USES - 1; use >= 0; use--) {
        if (parameter->value == walk->program->tables[use].weight.value) {
            parts = tuned->tables[tuned->tables[use].weight.value ? use : TABLE_INPUT];
            is_by_input = use != TABLE_OUTPUT;
        }
    }
    struct merged_tensor tensor = {.shape = walk->tensor.shape,
                                   .base = source_of(sources, parts.weight).tensor,
                                   .base_elements = source_of(sources, parts.weight).elements,
                                   .lora_a = source_of(sources, parts.lora_a).tensor,
                                   .lora_b = source_of(sources, parts.lora_b).tensor,
                                   .is_by_input = is_by_input,
                                   .rows = source_of(sources, parts.rows).tensor,
                                   .row_ids = parts.row_ids};
    memcpy(tensor.name, walk->tensor.name, sizeof tensor.name);
    return tensor;
}

static bool list_tensors(struct merged *merged, const struct sources *sources, snug_error *error) {
    const struct token_table *input = &sources->program.tables[TABLE_INPUT];
    const struct token_table *output = &sources->program.tables[TABLE_OUTPUT];
    merged->config.tied &= !output->weight.value ||
                           (input->weight.value == output->weight.value && input->rows.value == output->rows.value &&
                            !input->lora_a.value && !output->lora_a.value);
    const struct model_config plain = model_config_untuned(&merged->config);
    struct program program = {0};
    bool ok = model_list_weights(&plain, &program, error) &&
              (merged->tensors = memory_allocate((int64_t)program.parameter_count * MAX_TENSORS_PER_PARAMETER,
                                                 sizeof *merged->tensors, error));
    for (struct tensor_walk walk = {&program, &plain, SET_WEIGHTS}; ok && tensor_walk_next(&walk);) {
        merged->tensors[merged->count++] = describe(sources, &walk);
    }
    program_free(&program);
    return ok;
}

bool merged_open(struct merged *merged, const struct model_config *config, const char *weights, const char *adapter,
                 const snug_observer *observer, snug_error *error) {
    struct sources sources = {0};
    *merged = (struct merged){.config = *config, .observer = observer};
    bool ok = safetensors_open(&merged->base, weights, error) &&
              (!adapter || safetensors_open(&merged->adapter, adapter, error)) &&
              model_list_weights(&merged->config, &sources.program, error) &&
              (sources.items = memory_allocate(sources.program.parameter_count + 1, sizeof *sources.items, error)) &&
              locate_set(&sources, &merged->base, &merged->config, SET_BASE, error) &&
              (!adapter || locate_set(&sources, &merged->adapter, &merged->config, SET_ADAPTER, error)) &&
              list_tensors(merged, &sources, error);
    memory_free(sources.items);
    program_free(&sources.program);
    return ok;
}

void merged_close(struct merged *merged) {
    memory_free(merged->tensors);
    safetensors_close(&merged->adapter);
    safetensors_close(&merged->base);
}

/* transformers 4 scales T5's output only if the output layer is tied, so an untied layer absorbs the scale. */
static void fold_output_scale(struct merged *merged) {
    for (struct merged_tensor *tensor = merged->tensors; tensor < merged->tensors + merged->count; tensor++) {
        if (strcmp(tensor->name, merged->config.family->names->head) == 0) {
            tensor->scale = 1 / sqrtf((float)merged->config.width);
        }
    }
    merged->config.scales_output = false;
}

/* Turns the model into its `exported_as` family (Qwen2 into Llama), which needs a zero bias on attention's output
 * projection. `tensors` has room for those biases, since a decoder-only model does not use the slots for aliases. */
static void change_family(struct merged *merged) {
    const struct stack_names *names = &merged->config.family->names->decoder;
    for (int layer = 0; layer < merged->config.layers; layer++) {
        struct merged_tensor *bias = &merged->tensors[merged->count++];
        *bias = (struct merged_tensor){.shape = {.dimensions = 1, .rows = 1, .columns = merged->config.width}};
        snprintf(bias->name, sizeof bias->name, "%s.%d.%s.bias", names->layers, layer, names->attention.out);
    }
    merged->config.family = merged->config.family->exported_as;
    merged->config.attention_bias = true;
}

void merged_make_portable(struct merged *merged, bool has_own_splitting) {
    if (merged->config.scales_output && !merged->config.tied) {
        fold_output_scale(merged);
    }
    if (merged->config.family->exported_as && has_own_splitting) {
        change_family(merged);
    }
}

/* An adapter's change to a weight, in the orientation in which the weight is stored: scale x left x right. */
struct change {
    int64_t rank;
    float scale;
    float *left;  /* [rows, rank] */
    float *right; /* [rank, columns] */
};

static void transpose(float *to, const float *from, int64_t rows, int64_t columns) {
    for (int64_t i = 0; i < rows * columns; i++) {
        to[i % columns * rows + i / columns] = from[i];
    }
}

/* Reads a factor into a new [rows, columns] array. If `is_transposed`, the file holds it as [columns, rows]. */
static float *read_factor(struct stored_tensor tensor, int64_t rows, int64_t columns, bool is_transposed,
                          snug_error *error) {
    float *values = memory_allocate(2 * rows * columns, sizeof(float), error);
    if (values && !safetensors_read(tensor, 0, rows * columns, values + (is_transposed ? rows * columns : 0), error)) {
        memory_free(values);
        return NULL;
    }
    if (values && is_transposed) {
        transpose(values, values + rows * columns, columns, rows);
    }
    return values;
}

static bool read_change(struct change *change, const struct merged *merged, const struct merged_tensor *tensor,
                        snug_error *error) {
    const struct lora *lora = &merged->config.lora;
    bool swaps = tensor->is_by_input;
    if (!tensor->lora_a.file) {
        return true;
    }
    *change = (struct change){
        lora->rank, lora_scale(lora),
        read_factor(swaps ? tensor->lora_a : tensor->lora_b, tensor->shape.rows, lora->rank, swaps, error),
        read_factor(swaps ? tensor->lora_b : tensor->lora_a, lora->rank, tensor->shape.columns, swaps, error)};
    return change->left && change->right;
}

/* Adds one row of the change to `values`. The row is first summed in the scratch array `sum`, so that its small terms
 * are not rounded away one by one. */
static void add_change(const struct change *change, int64_t row, int64_t columns, float *restrict values,
                       float *restrict sum) {
    memset(sum, 0, (size_t)columns * sizeof *sum);
    for (int64_t k = 0; k < change->rank; k++) {
        float factor = change->left[row * change->rank + k];
        const float *right = change->right + k * columns;
        for (int64_t i = 0; i < columns; i++) {
            sum[i] += factor * right[i];
        }
    }
    for (int64_t i = 0; i < columns; i++) {
        values[i] += change->scale * sum[i];
    }
}

/* Reorders rows from two halves, a0 a1 ... b0 b1 ..., into pairs, a0 b0 a1 b1 ... */
static void interleave(float *to, const float *from, int64_t rows, int64_t columns) {
    for (int64_t row = 0; row < rows; row++) {
        memcpy(to + row * columns, from + (row % 2 * rows / 2 + row / 2) * columns, (size_t)columns * sizeof *to);
    }
}

/* Reads some rows as they are before LoRA's change: the stored tensor's, with the trained rows in their places. */
static bool read_rows(const struct merged_tensor *tensor, int64_t first, int64_t rows, int64_t columns, float *values,
                      snug_error *error) {
    int64_t stored = max64(min64(tensor->base_elements - first * columns, rows * columns), 0);
    bool ok = stored == 0 || safetensors_read(tensor->base, first * columns, stored, values, error);
    memset(values + stored, 0, (size_t)(rows * columns - stored) * sizeof *values);
    for (int64_t row = 0; ok && tensor->rows.file && row < rows; row++) {
        int position = token_rows_find(tensor->row_ids, (int)(first + row));
        ok = position < 0 || safetensors_read(tensor->rows, position * columns, columns, values + row * columns, error);
    }
    return ok;
}

bool merged_write(const struct merged *merged, const struct merged_tensor *tensor, struct arrangement arrangement,
                  byte_sink *write, void *context, snug_error *error) {
    bool is_vector = tensor->shape.dimensions == 1;
    int64_t rows = is_vector ? tensor->shape.columns : tensor->shape.rows;
    int64_t columns = is_vector ? 1 : tensor->shape.columns;
    int64_t block = arrangement.transposes ? rows : arrangement.head_rows ? arrangement.head_rows : BLOCK_ROWS;
    struct change change = {0};
    float *read = memory_allocate(2 * block * columns, sizeof(float), error);
    bool ok = read && read_change(&change, merged, tensor, error);
    report(merged->observer, SNUG_EVENT_PROGRESS, "Exporting  tensor %s of %s",
           format_count(tensor - merged->tensors + 1).text, format_count(merged->count).text);
    for (int64_t first = 0; ok && first < rows; first += block) {
        int64_t count = min64(block, rows - first) * columns;
        float *spare = read + block * columns;
        ok = may_continue(merged->observer, error) && read_rows(tensor, first, count / columns, columns, read, error);
        for (int64_t row = 0; ok && change.rank > 0 && row < count / columns; row++) {
            add_change(&change, first + row, columns, read + row * columns, spare);
        }
        for (int64_t i = 0; ok && tensor->scale != 0 && i < count; i++) {
            read[i] *= tensor->scale;
        }
        float *values = arrangement.transposes || arrangement.head_rows ? spare : read;
        if (values == spare) {
            (arrangement.transposes ? transpose : interleave)(spare, read, block, columns);
        }
        if (merged->rounds_stochastically) {
            round_stochastically(values, count, arrangement.type);
        }
        ok = ok &&
             (narrow_in_place(values, count, arrangement.type) ||
              FAIL(error, SNUG_INVALID, "%s holds NaN or infinity%s.", tensor->name,
                   arrangement.type == STORED_F16 ? ", or a value too large for fp16. Give --precision bf16" : "")) &&
             write(context, values, count * stored_bytes(arrangement.type), error);
    }
    memory_free(change.left);
    memory_free(change.right);
    memory_free(read);
    return ok;
}

static bool write_sealed(void *file, const void *bytes, int64_t length, snug_error *error) {
    return sealed_file_write(file, bytes, length, error);
}

bool merged_save(const struct merged *merged, enum stored_type type, struct sealed_writer *folder, const char *name,
                 snug_error *error) {
    struct safetensors_writer writer = {.type = type};
    for (int64_t i = 0; i < merged->count; i++) {
        safetensors_declare(&writer, merged->tensors[i].name, merged->tensors[i].shape);
    }
    bool ok = safetensors_begin(&writer, folder, name, error);
    for (int64_t i = 0; ok && i < merged->count; i++) {
        ok = merged_write(merged, &merged->tensors[i], (struct arrangement){.type = type}, write_sealed, &writer.file,
                          error);
    }
    return safetensors_end(&writer, ok, error);
}
