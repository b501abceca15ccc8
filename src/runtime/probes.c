/* Micro-benchmarks of a device and of a disk. */
#include "runtime/probes.h"

#include "base/median.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/spill.h"
#include "os/system.h"
#include "runtime/executor.h"

#include <string.h>

/* A trial is one timed run of an op. On a CPU its operands take at most 6 MiB, less than any run sets aside for
 * preparing its data. That gives work to at most MAX_THREADS threads, and the speed of more cores is extrapolated. On a
 * GPU the matrix's side doubles until a trial is long enough to time. */
enum { MAX_THREADS = 8, CPU_ROWS_PER_THREAD = 192, CPU_SIDE = 256, FIRST_GPU_SIDE = 256, LAST_GPU_SIDE = 4096 };
enum { STREAM_WIDTH_FACTOR = 2, MAX_TRIALS = 2048, MIN_TRIALS = 3 };
#define LINK_BYTES (8 * MIB)
#define DISK_PIECE_BYTES (2 * MIB)
enum { DISK_PIECES = 64, MIN_DISK_PIECES = 16 };

static const double PRODUCT_SECONDS = 0.3;
static const double OTHER_SECONDS = 0.05;
static const double MIN_TRIAL_SECONDS = 0.002;
static const double DISK_SECONDS = 0.1;
/* A CPU trial's operands stay in the L2 cache. A real run reaches this fraction of the trial's speed. */
static const double IN_CACHE_CORRECTION = 0.87;
/* A trial counts as disturbed if its threads spent more than this share of their time waiting for a core. */
static const double DISTURBING_SHARE = 0.1;

enum probe_kind { PROBE_PRODUCT, PROBE_HALF_PRODUCT, PROBE_OWN_PRODUCT, PROBE_STREAM, PROBE_LINK };

struct probe {
    const struct device *device;
    struct backend *backend;
    enum probe_kind kind;
    struct plan plan;
    struct executor executor;
    char *host; /* the host's end of the copies that time a GPU's link */
    bool is_disturbed;
};

static struct view add_matrix(struct program *program, enum value_type type, int64_t rows, int64_t columns) {
    return program_add_value(program, (struct value){ROLE_WEIGHT, type, ROWS_FIXED, rows, columns});
}

/* Builds a program of one op: a product [rows, side] x [side, side], or an SGD step, which is bound by memory
 * bandwidth. */
static void build(struct probe *probe, int64_t rows, int64_t side) {
    struct program *program = &probe->plan.program;
    enum value_type half = probe->device->has_bf16 ? TYPE_BF16 : TYPE_F16;
    enum value_type type = probe->kind == PROBE_HALF_PRODUCT ? half : TYPE_F32;
    struct op op = {probe->kind >= PROBE_STREAM ? OP_SGD : OP_MATMUL};
    if (probe->kind >= PROBE_STREAM) {
        op.operands[UPDATE_GRADIENT] = add_matrix(program, type, rows, STREAM_WIDTH_FACTOR * side);
        op.operands[UPDATE_WEIGHT] = add_matrix(program, type, rows, STREAM_WIDTH_FACTOR * side);
    } else {
        op.operands[FUSED_X] = add_matrix(program, type, rows, side);
        op.operands[MATMUL_B] = add_matrix(program, type, side, side);
        op.operands[FUSED_OUT] = add_matrix(program, type, rows, side);
    }
    program_add_op(program, &op);
    program->segments[SEGMENT_UPDATE] = (struct segment){0, 1, 1};
}

/* Fills a product's operands with bits that are ordinary numbers in every type. Zeros would draw less power, so the
 * chip would clock higher than in a real run. */
static void fill_at_random(struct probe *probe) {
    uint64_t bits[2048];
    for (int i = 0; i < COUNT_OF(bits); i++) {
        bits[i] = (random_at(1, (uint64_t)i) & UINT64_C(0x83FF83FF83FF83FF)) | UINT64_C(0x3800380038003800);
    }
    for (int operand = 0; probe->kind < PROBE_STREAM && operand < OPERAND_SCRATCH; operand++) {
        const struct op *op = probe->plan.program.ops;
        const int id = op->operands[operand].value;
        int64_t bytes = op_access(op, operand) == ACCESS_READ ? value_bytes(&probe->plan.program.values[id]) : 0;
        for (int64_t done = 0; done < bytes; done += sizeof bits) {
            value_write(&probe->executor.values, id, done, bits, min64(bytes - done, sizeof bits));
        }
    }
}

static int64_t link_bytes(const struct probe *probe) {
    return min64(LINK_BYTES, probe->plan.placement.slab_bytes[0]);
}

static double time_trial(struct probe *probe) {
    struct executor *executor = &probe->executor;
    const struct backend_functions *functions = probe->backend->functions;
    if (probe->kind == PROBE_STREAM && !device_is_gpu(probe->device)) {
        cpu_evict(probe->backend, executor->slabs[0], probe->plan.placement.slab_bytes[0]);
    }
    double before = clock_seconds();
    if (probe->kind == PROBE_LINK) {
        struct copy copy = {executor->slabs[0], 0, probe->host, link_bytes(probe)};
        functions->await(probe->backend, functions->start(probe->backend, &copy));
    } else {
        executor_run_op(executor, 0, &(struct run_state){.update.step = 1});
        executor_drain(executor);
    }
    return clock_seconds() - before;
}

/* Repeats the trial, and estimates the time that it would take within a run. A trial is shorter than a time slice, so
 * the fastest 5% had the cores to themselves. If another process competed for the cores, the result is that 5th
 * percentile, since the process may be gone when the run starts. Otherwise it is the geometric mean of the 5th
 * percentile and the median: on a shared host, other virtual machines will slow the run too, but only about half as
 * much as they slow a trial. */
static double trial_seconds(struct probe *probe) {
    double trials[MAX_TRIALS];
    double allowed = probe->kind < PROBE_OWN_PRODUCT ? PRODUCT_SECONDS : OTHER_SECONDS;
    double waited = system_contention().queued_seconds;
    double began_at = clock_seconds();
    int count = 0;
    while (count < MIN_TRIALS || (count < MAX_TRIALS && clock_seconds() - began_at < allowed)) {
        trials[count++] = time_trial(probe);
    }
    int threads = device_is_gpu(probe->device) ? 1 : probe->device->threads;
    bool is_disturbed =
        system_contention().queued_seconds - waited > DISTURBING_SHARE * threads * (clock_seconds() - began_at);
    probe->is_disturbed |= is_disturbed;
    double median = sorted_median(trials, count);
    return sqrt(trials[count / 20] * (is_disturbed ? trials[count / 20] : median));
}

/* Places the probe's program, fills its operands, and runs it once, which compiles the kernels. */
static bool warm_up(struct probe *probe, snug_error *error) {
    if (!plan_place(&probe->plan, probe->device, error) ||
        !executor_borrow(&probe->executor, &probe->plan, probe->backend, error)) {
        return false;
    }
    fill_at_random(probe);
    time_trial(probe);
    return true;
}

static void clear(struct probe *probe) {
    executor_close(&probe->executor);
    plan_free(&probe->plan);
    probe->plan = (struct plan){0};
    probe->executor = (struct executor){0};
}

/* Measures `rate` at one size. If a trial is too short to time and this is not the last size, `rate` is left
 * unchanged. */
static bool try_size(struct probe *probe, int64_t rows, int64_t side, bool is_last, double *rate, snug_error *error) {
    bool ok = program_init(&probe->plan.program, 0, 0, error);
    if (ok) {
        build(probe, rows, side);
    }
    if ((ok = ok && warm_up(probe, error))) {
        const struct work *work = &probe->plan.program.ops->work;
        struct amount amount = probe->kind == PROBE_LINK     ? amount_fixed((double)link_bytes(probe))
                               : probe->kind == PROBE_STREAM ? work->pass.bytes
                                                             : work->product.flops;
        if (is_last || time_trial(probe) >= MIN_TRIAL_SECONDS) {
            *rate = (amount.fixed + amount.batch) / trial_seconds(probe);
        }
        ok = value_store_check(&probe->executor.values, error);
    }
    clear(probe);
    return ok;
}

/* Builds a program of one op, which is like `op` of `original` and has operands of its own. */
static void build_like(struct probe *probe, const struct program *original, const struct op *op) {
    struct program *program = &probe->plan.program;
    struct op copy = {op->kind, .activation = op->activation, .saves_gelu_input = op->saves_gelu_input};
    for (int i = 0; i < OPERAND_SCRATCH; i++) {
        const struct value *value = &original->values[op->operands[i].value];
        if (op->operands[i].value) {
            copy.operands[i] = op->operands[i];
            copy.operands[i].value = add_matrix(program, value->type, value->rows, value->columns).value;
        }
    }
    program_add_op(program, &copy);
    program->segments[SEGMENT_UPDATE] = (struct segment){0, 1, 1};
}

bool probe_products(const struct device *device, const struct program *program, const struct op *const *ops, int count,
                    double *seconds, snug_error *error) {
    struct probe probe = {device, device->open(device, error), PROBE_OWN_PRODUCT};
    bool ok = probe.backend != NULL;
    for (int i = 0; ok && i < count; i++) {
        if ((ok = program_init(&probe.plan.program, 0, 0, error))) {
            build_like(&probe, program, ops[i]);
        }
        if ((ok = ok && warm_up(&probe, error))) {
            seconds[i] = trial_seconds(&probe);
            ok = value_store_check(&probe.executor.values, error);
        }
        clear(&probe);
    }
    if (probe.backend) {
        probe.backend->functions->close(probe.backend);
    }
    return ok;
}

static bool run_probe(struct probe *probe, enum probe_kind kind, double *rate, snug_error *error) {
    const struct device *device = probe->device;
    probe->kind = kind;
    if (!device_is_gpu(device)) {
        return try_size(probe, (int64_t)CPU_ROWS_PER_THREAD * device->threads, CPU_SIDE, true, rate, error);
    }
    bool ok = true;
    for (int64_t side = FIRST_GPU_SIDE; ok && *rate == 0; side *= 2) {
        int64_t next_bytes = 4 * side * side * 2 * STREAM_WIDTH_FACTOR * FLOAT_BYTES;
        bool is_last = side == LAST_GPU_SIDE || next_bytes > device->budget_bytes - device->own.reserve_bytes;
        ok = try_size(probe, side, side, is_last, rate, error);
    }
    return ok;
}

static bool probe_link(struct probe *probe, double *rate, snug_error *error) {
    if (!(probe->host = memory_map(LINK_BYTES, error))) {
        return false;
    }
    probe->backend->functions->pin(probe->backend, probe->host, LINK_BYTES);
    bool ok = run_probe(probe, PROBE_LINK, rate, error);
    probe->backend->functions->pin(probe->backend, probe->host, 0);
    memory_unmap(probe->host, LINK_BYTES);
    return ok;
}

bool probe_device(const void *subject, struct timings *timings, snug_error *error) {
    struct device probed = *(const struct device *)subject;
    const struct device *device = &probed;
    int64_t busy_cores = min64(probed.threads, system_default_threads());
    probed.threads = (int)clamp64(busy_cores, 1, MAX_THREADS);
    struct probe probe = {device, device->open(device, error)};
    *timings = (struct timings){0};
    bool ok = probe.backend && run_probe(&probe, PROBE_PRODUCT, &timings->flops, error) &&
              (device->rates.half_flops == 0 || run_probe(&probe, PROBE_HALF_PRODUCT, &timings->half_flops, error)) &&
              run_probe(&probe, PROBE_STREAM, &timings->bytes, error) &&
              (!device_is_gpu(device) || probe_link(&probe, &timings->host_bytes, error));
    if (probe.backend) {
        probe.backend->functions->close(probe.backend);
    }
    timings->flops *= device_is_gpu(device) ? 1 : IN_CACHE_CORRECTION * (double)busy_cores / device->threads;
    timings->is_disturbed = probe.is_disturbed;
    return ok;
}

/* The time to write or read one piece, with two transfers in flight as in a run. They tend to end together, so they are
 * timed in pairs, and the median ignores a stall. On a slow disk writing stops early, and `*pieces` becomes the number
 * written. */
static double piece_seconds(struct spill *spill, char *memory, int *pieces, bool writes, snug_error *failure) {
    double pairs[DISK_PIECES / 2] = {0};
    double began_at = clock_seconds();
    double before = began_at;
    for (int i = 0; i < *pieces; i++) {
        int64_t ticket = spill_start(spill, i * DISK_PIECE_BYTES, memory + i % 2 * DISK_PIECE_BYTES, DISK_PIECE_BYTES,
                                     writes, failure);
        spill_await(spill, ticket - 1, failure);
        if (i % 2 == 1) {
            double now = clock_seconds();
            pairs[i / 2] = now - before;
            before = now;
            *pieces = writes && i + 1 >= MIN_DISK_PIECES && now - began_at > DISK_SECONDS ? i + 1 : *pieces;
        }
    }
    spill_await(spill, INT64_MAX, failure);
    return sorted_median(pairs, *pieces / 2) / 2;
}

bool probe_disk(const void *subject, struct timings *timings, snug_error *error) {
    struct spill *spill = spill_open(subject, DISK_PIECES * DISK_PIECE_BYTES, error);
    char *memory = spill ? memory_map(2 * DISK_PIECE_BYTES, error) : NULL;
    error->status = memory ? SNUG_OK : error->status; /* a failed transfer sets it again */
    int pieces = DISK_PIECES;
    for (int64_t i = 0; memory && i < 2 * DISK_PIECE_BYTES; i += sizeof(uint64_t)) {
        memcpy(memory + i, &(uint64_t){random_at(1, (uint64_t)i)}, sizeof(uint64_t)); /* incompressible data */
    }
    if (memory) {
        double writing = piece_seconds(spill, memory, &pieces, true, error);
        double reading = piece_seconds(spill, memory, &pieces, false, error);
        *timings = (struct timings){.bytes = 2.0 * DISK_PIECE_BYTES / (writing + reading)};
    }
    spill_close(spill);
    memory_unmap(memory, 2 * DISK_PIECE_BYTES);
    return error->status == SNUG_OK;
}
