/* Builds an op case's program, and makes up its batches; see case_run.h. */
#include "runtime/check/case_run.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "compiler/ir/storage.h"

enum { PIECE = 1024, SEARCH_STEPS = 6, JOINED_OPS = 7 };

bool case_run_build(struct case_run *run, struct case_settings settings, snug_error *error) {
    const struct op_case *test = settings.test;
    *run = (struct case_run){settings, .state = {.dropout_key = 77, .loss_scale = 0.25F}};
    for (; run->sequences < COUNT_OF(test->lengths) && test->lengths[run->sequences]; run->sequences++) {
        int longer = (int)max64(test->lengths[run->sequences], test->sources[run->sequences]);
        run->tokens += longer;
        run->longest = (int)max64(run->longest, longer);
    }
    struct program *program = &run->plan.program;
    run->ids = memory_allocate(4 * ((int64_t)run->longest + 1), sizeof *run->ids, error);
    if (!run->ids ||
        !program_init(program, run->tokens + settings.spare_rows, run->sequences + settings.spare_rows, error)) {
        return false;
    }
    op_case_build(test, program, settings.kind, run->longest, settings.precision);
    if (settings.kind == SEGMENT_TRAIN) {
        append_update(program, test->optimizer);
        batch_muon(program, type_is_half(settings.precision) ? settings.precision : TYPE_F32);
        join_launches(program, JOINED_OPS, true);
        fuse_gradient_casts(program);
    }
    return true;
}

/* Fills a weight with random numbers, and a value that ops compute with NaN. */
static void fill_value(struct case_run *run, int id) {
    const struct program *program = &run->plan.program;
    const struct value *value = &program->values[id];
    const struct parameter *parameter = program_parameter_of(program, id);
    /* Scratch can be large, and ops use it from the start, so only its start is filled. */
    int64_t bytes = min64(value_bytes(value), value->role == ROLE_SCRATCH ? MIB / 4 : INT64_MAX);
    float piece[PIECE];
    memset(piece, 0xFF, sizeof piece);
    for (int64_t done = 0; done < bytes && (parameter || value->role > ROLE_CACHE); done += sizeof piece) {
        if (parameter) {
            random_normal((uint64_t)(parameter - program->parameters), done / FLOAT_BYTES, PIECE,
                          parameter->init_std > 0 ? parameter->init_std : 0.7F, piece);
        }
        value_write(&run->executor.values, id, done, piece, min64(bytes - done, sizeof piece));
    }
}

/* Whether a value is a frozen weight in 16 bits or fewer, or a quantized moment. */
static bool is_narrow_state(const struct value *value) {
    return type_is_quantised(value->type) || (value->role == ROLE_WEIGHT && type_is_half(value->type));
}

bool case_run_open(struct case_run *run, const struct device *device, struct backend *backend, snug_error *error) {
    const struct program *program = &run->plan.program;
    if (!plan_place(&run->plan, device, error)) {
        return false;
    }
    placement_separate(&run->plan.placement, &run->plan.program);
    if (!(backend ? executor_borrow(&run->executor, &run->plan, backend, error)
                  : executor_open(&run->executor, &run->plan, device, error)) ||
        !feed_open(&run->feed, &run->executor, error)) {
        return false;
    }
    for (int id = 1; id < run->plan.program.value_count; id++) {
        if (run->plan.placement.lifetimes[id].last >= 0 && !is_narrow_state(&program->values[id])) {
            fill_value(run, id);
        }
    }
    for (const struct parameter *parameter = program->parameters;
         parameter < program->parameters + program->parameter_count; parameter++) {
        if (parameter->origin == ORIGIN_FORMULA || is_narrow_state(&program->values[parameter->value])) {
            weights_initialize_one(&run->executor.values, parameter, 0);
        }
    }
    return true;
}

void case_run_close(struct case_run *run) {
    feed_close(&run->feed);
    executor_close(&run->executor);
    plan_free(&run->plan);
    memory_free(run->ids);
    *run = (struct case_run){0};
}

static int32_t *id_buffer(const struct case_run *run, int64_t index) {
    return run->ids + index * (run->longest + 1);
}

static int32_t *make_tokens(const struct case_run *run, int index, int key) {
    int32_t *tokens = id_buffer(run, index);
    for (int i = 0; i <= run->longest; i++) {
        tokens[i] = (int32_t)(random_at((uint64_t)key, (uint64_t)i) % (uint64_t)op_case_vocabulary(run->settings.test));
    }
    return tokens;
}

static struct id_span make_source(const struct case_run *run, int index) {
    return (struct id_span){make_tokens(run, 1, 9 + index), run->settings.test->sources[index]};
}

/* Four steps: the same micro-batch twice, and then two updates with different gradient scales. */
static bool advance_training(struct case_run *run, int step, enum segment_kind *kind) {
    *kind = step < 2 ? SEGMENT_TRAIN : SEGMENT_UPDATE;
    run->state.is_repeat = step > 0;
    run->state.update = (struct update_settings){.learning_rate = 0.1,
                                                 .adamw_rate = 0.15,
                                                 .beta1 = 0.9,
                                                 .beta2 = 0.95,
                                                 .weight_decay = 0.3,
                                                 .step = step - 1,
                                                 .gradient_scale = step == 2 ? 0.01 : 0.8};
    for (int i = 0; step < 2 && i < run->sequences; i++) {
        struct id_span sequence = {make_tokens(run, 0, i), run->settings.test->lengths[i] + 1};
        struct example example = {.source = make_source(run, i), .sequence = sequence, .weight = op_case_weight(i)};
        float wanted[PIECE];
        const int outputs = run->settings.test->outputs;
        for (int j = 0; j < outputs; j++) {
            wanted[j] = 0.5F / (float)outputs + (j == i % outputs ? 0.5F : 0); /* they sum to 1 */
        }
        if (outputs > 0) {
            example = (struct example){
                .sequence = {sequence.ids, sequence.count - 1}, .is_whole = true, .wanted = {wanted, outputs}};
        }
        feed_add_example(&run->feed, &example, 5 + i);
    }
    return step < 4;
}

/* A beam search: encodes two sources, and then decodes two hypotheses of the second, which swap their KV cache rows at
 * each step, as when a beam is reordered. */
static bool advance_search(struct case_run *run, int step) {
    const int *sources = run->settings.test->sources;
    if (step > min64(run->longest, SEARCH_STEPS)) {
        return false;
    }
    if (step > 0) {
        feed_select_source(&run->feed, sources[0], sources[1]);
    }
    for (int i = 0; i < 2; i++) {
        int32_t *rows = id_buffer(run, 2 + (i + step) % 2);
        if (step == 0) {
            feed_add_source(&run->feed, make_source(run, i));
        } else {
            rows[step - 1] = 2 * (step - 1) + i;
            feed_add_hypothesis(&run->feed, (struct id_span){make_tokens(run, 0, i) + step, 1}, rows, step);
        }
    }
    return true;
}

/* Incremental decoding: the longest sequence in three parts, which are its first half, one token, and the rest. */
static bool advance_continuation(struct case_run *run, int step) {
    const int ends[] = {0, (run->longest + 1) / 2, (run->longest + 1) / 2 + 1, run->longest};
    bool should_continue = step + 1 < COUNT_OF(ends) && ends[step] < ends[step + 1] && ends[step + 1] <= run->longest;
    if (should_continue) {
        feed_add_continuation(&run->feed, make_tokens(run, 0, 0) + ends[step], ends[step + 1] - ends[step], ends[step]);
    }
    return should_continue;
}

bool case_run_advance(struct case_run *run, enum segment_kind *kind) {
    int step = run->step++;
    *kind = run->settings.kind;
    bool should_continue = *kind == SEGMENT_TRAIN           ? advance_training(run, step, kind)
                           : run->settings.test->sources[0] ? advance_search(run, step)
                                                            : advance_continuation(run, step);
    if (should_continue && *kind != SEGMENT_UPDATE) {
        feed_send(&run->feed, *kind, &run->state);
    }
    return should_continue;
}

int64_t case_run_elements(const struct case_run *run, int value) {
    return live_rows(&run->plan.program.values[value], &run->state) * run->plan.program.values[value].columns;
}

static void read_quantised(struct case_run *run, int id, double *numbers) {
    const struct value *value = &run->plan.program.values[id];
    int64_t offset = 0;
    for (int64_t row = 0; row < value->rows; row++) {
        for (int64_t first = 0; first < value->columns; first += PIECE) {
            int64_t count = min64(PIECE, value->columns - first);
            float stored[PIECE];
            float wide[PIECE] = {0};
            value_read(&run->executor.values, id, offset, stored, row_bytes(value->type, count));
            widen_numbers(wide, stored, value->type, 0, count);
            offset += row_bytes(value->type, count);
            for (int64_t i = 0; i < count; i++) {
                *numbers++ = wide[i];
            }
        }
    }
}

/* No type is wider than a double, so the numbers are widened in place, from the last to the first. */
void case_run_read(struct case_run *run, int value, double *numbers) {
    enum value_type type = run->plan.program.values[value].type;
    int64_t count = case_run_elements(run, value);
    if (type_is_quantised(type)) {
        read_quantised(run, value, numbers);
        return;
    }
    value_read(&run->executor.values, value, 0, numbers, count * type_bytes(type));
    for (int64_t i = count - 1; i >= 0 && type != TYPE_F64; i--) {
        union {
            uint16_t half;
            int32_t integer;
            float real;
        } stored = {.integer = 0};
        memcpy(&stored, (char *)numbers + i * type_bytes(type), (size_t)type_bytes(type));
        numbers[i] = type == TYPE_I32    ? (double)stored.integer
                     : type == TYPE_BF16 ? from_bf16(stored.half)
                     : type == TYPE_F16  ? from_f16(stored.half)
                                         : stored.real;
    }
}
