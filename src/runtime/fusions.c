/* Times the products of a run's first block with and without the library's fusions; see fusions.h. */
#include "runtime/fusions.h"

#include "base/checksum.h"
#include "base/observer.h"
#include "os/cache.h"
#include "runtime/gpu/gpu.h"
#include "runtime/measure.h"
#include "runtime/probes.h"

#include <inttypes.h>

#define CACHE_KIND "fusions"

enum { MAX_TIMED = 16 };
/* The choice changes rounding, so the noise of a timing must not make it. */
static const double MIN_SLOWDOWN = 1.05;

static const struct {
    enum fusion fusion;
    const char *name;
} fusions[] = {
    {FUSION_GELU, "GELU"}, {FUSION_GELU_BACKWARD, "GELU's backward pass"}, {FUSION_BIAS_GRADIENT, "bias gradients"}};

struct timed_ops {
    const struct op *ops[MAX_TIMED];
    unsigned fusions[MAX_TIMED];
    int count;
};

/* Collects the products with a fusion from the first block that has any, and describes them in `identity`. */
static struct timed_ops find_ops(const struct device *device, const struct program *program, struct buffer *identity) {
    const struct segment *train = &program->segments[SEGMENT_TRAIN];
    struct timed_ops timed = {0};
    for (const struct op *op = program->ops + train->first_op;
         op < program->ops + train->end_op && timed.count < MAX_TIMED; op++) {
        const bool is_candidate = op->kind == OP_MATMUL && (timed.count == 0 || op->block == timed.ops[0]->block);
        const unsigned fusion = is_candidate ? gpu_dry_run(device, program, op).fusions : 0;
        if (fusion) {
            const struct value *x = &program->values[op->operands[FUSED_X].value];
            buffer_print(identity, "%u %d %" PRId64 " %d %d\n", fusion, x->type, x->rows, op->operands[FUSED_X].columns,
                         op->operands[FUSED_OUT].columns);
            timed.ops[timed.count] = op;
            timed.fusions[timed.count++] = fusion;
        }
    }
    return timed;
}

static double seconds_of(const struct timed_ops *timed, const double *seconds, enum fusion fusion) {
    double sum = 0;
    for (int i = 0; i < timed->count; i++) {
        sum += timed->fusions[i] == fusion ? seconds[i] : 0;
    }
    return sum;
}

static bool time_fusions(uint8_t *unused, const struct device *device, const struct program *program,
                         const struct timed_ops *timed, const snug_observer *observer, snug_error *error) {
    struct device plain_device = *device;
    double fused_seconds[MAX_TIMED];
    double plain_seconds[MAX_TIMED];
    plain_device.unused_fusions = ALL_FUSIONS;
    if (!probe_products(device, program, timed->ops, timed->count, fused_seconds, error) ||
        !probe_products(&plain_device, program, timed->ops, timed->count, plain_seconds, error)) {
        return false;
    }
    for (int i = 0; i < COUNT_OF(fusions); i++) {
        const double fused = seconds_of(timed, fused_seconds, fusions[i].fusion);
        const double plain = seconds_of(timed, plain_seconds, fusions[i].fusion);
        if (fused > MIN_SLOWDOWN * plain) {
            *unused |= fusions[i].fusion;
            report(observer, SNUG_EVENT_NOTE,
                   "On %s, cuBLASLt takes %.0f%% longer for %s, so snug uses its own kernel.", device->name,
                   100 * (fused / plain - 1), fusions[i].name);
        }
    }
    return true;
}

bool fusions_choose(struct device *device, const struct program *program, const snug_observer *observer,
                    snug_error *error) {
    if (!device_is_gpu(device) || !may_measure()) {
        return true;
    }
    struct buffer identity = {0};
    struct buffer entry = {0};
    uint8_t unused = 0;
    device->unused_fusions = 0;
    buffer_print(&identity, "%s\n%s\n%s\n", snug_version(), device->detail, device->version);
    const struct timed_ops timed = find_ops(device, program, &identity);
    bool ok = buffer_check(&identity, error);
    if (ok && cache_load(CACHE_KIND, buffer_span(&identity), &entry) && entry.length == 1) {
        unused = entry.data[0] & ALL_FUSIONS;
    } else if (ok && timed.count > 0 && (ok = time_fusions(&unused, device, program, &timed, observer, error))) {
        cache_store(CACHE_KIND, buffer_span(&identity), (struct span){(const char *)&unused, 1});
    }
    device->unused_fusions = unused;
    buffer_free(&identity);
    buffer_free(&entry);
    return ok;
}

struct fusion_choice fusions_chosen(const struct device *device) {
    const uint64_t card = device_is_gpu(device) ? hash_bytes(device->detail, (int64_t)strlen(device->detail)) : 0;
    return (struct fusion_choice){(int64_t)(card >> 32), device->unused_fusions};
}

void fusions_restore(struct device *device, struct fusion_choice choice) {
    if (choice.card == fusions_chosen(device).card) {
        device->unused_fusions = (unsigned)choice.unused & ALL_FUSIONS;
    }
}
