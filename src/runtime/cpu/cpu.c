/* The CPU back end: its table of ops, and the functions of runtime/backend.h. */
#include "runtime/cpu/cpu.h"

#include "base/memory.h"
#include "os/system.h"

#include <string.h>

const struct cpu_op cpu_ops[OP_KIND_COUNT] = {
    [OP_EMBED] = {cpu_embed, .raw_operands = 1 << EMBED_TABLE},
    [OP_EMBED_BACKWARD] = {cpu_embed_backward},
    [OP_NORM] = {cpu_norm},
    [OP_NORM_BACKWARD] = {cpu_norm_backward, cpu_norm_backward_scratch},
    [OP_MATMUL] = {cpu_matmul, cpu_matmul_scratch,
                   .raw_operands = 1 << FUSED_X | 1 << MATMUL_B | 1 << MATMUL_LOW_A | 1 << MATMUL_LOW_B},
    [OP_POINTWISE] = {cpu_pointwise},
    [OP_GATE_BACKWARD] = {cpu_gate_backward},
    [OP_CAST] = {cpu_cast, .raw_operands = 1 << FUSED_OUT},
    [OP_SUM_ROWS] = {cpu_sum_rows},
    [OP_ROTATE] = {cpu_rotate},
    [OP_ATTENTION] = {cpu_attention, cpu_attention_scratch},
    [OP_ATTENTION_BACKWARD] = {cpu_attention_backward, cpu_attention_scratch},
    [OP_HEAD_LOSS] = {cpu_head_loss, cpu_head_loss_scratch,
                      .raw_operands = 1 << HEAD_X | 1 << HEAD_WEIGHT | 1 << HEAD_LOW_RANK | 1 << HEAD_LORA_B},
    [OP_MEAN_POOL] = {cpu_mean_pool},
    [OP_MEAN_POOL_BACKWARD] = {cpu_mean_pool_backward},
    [OP_OUTPUT_LOSS] = {cpu_output_loss},
    [OP_LOG_SUM_EXP] = {cpu_log_sum_exp},
    [OP_LOSS_GRADIENT] = {cpu_loss_gradient},
    [OP_SET_COLUMNS] = {cpu_set_columns},
    [OP_CACHE_APPEND] = {cpu_cache_append},
    [OP_BEST_TOKENS] = {cpu_best_tokens},
    [OP_TOTAL] = {cpu_total, cpu_total_scratch},
    [OP_ADAMW] = {cpu_adamw},
    [OP_ADAFACTOR] = {cpu_adafactor, cpu_adafactor_scratch},
    [OP_SGD] = {cpu_sgd},
    [OP_MUON] = {cpu_muon, cpu_muon_scratch},
    [OP_ORTHOGONALIZE] = {cpu_orthogonalize, cpu_orthogonalize_scratch},
};

/* AddressSanitizer does not guard the ends of mapped memory, so in its builds each allocation gets a poisoned
 * margin. */
#ifdef SNUG_SANITIZE
#include <sanitizer/asan_interface.h>
enum { MARGIN = 4096 };
#else
#define ASAN_POISON_MEMORY_REGION(memory, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(memory, bytes)
enum { MARGIN = 0 };
#endif

static void *allocate(struct backend *backend, int64_t bytes, snug_error *error) {
    (void)backend;
    char *memory = memory_map(MARGIN + bytes + MARGIN, error);
    if (!memory) {
        return NULL;
    }
    ASAN_POISON_MEMORY_REGION(memory, MARGIN);
    ASAN_POISON_MEMORY_REGION(memory + MARGIN + bytes, MARGIN);
    return memory + MARGIN;
}

static void release(struct backend *backend, void *memory, int64_t bytes) {
    (void)backend;
    ASAN_UNPOISON_MEMORY_REGION((char *)memory - MARGIN, MARGIN + bytes + MARGIN);
    memory_unmap((char *)memory - MARGIN, MARGIN + bytes + MARGIN);
}

static void write_memory(struct backend *backend, void *slab, int64_t offset, const void *from, int64_t bytes) {
    (void)backend;
    memcpy((char *)slab + offset, from, (size_t)bytes);
}

static void read_memory(struct backend *backend, void *slab, int64_t offset, void *to, int64_t bytes) {
    (void)backend;
    memcpy(to, (char *)slab + offset, (size_t)bytes);
}

static void poison(struct backend *backend, void *memory, int64_t bytes, bool dead) {
    (void)backend;
    ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    memset(memory, 0xFF, (size_t)bytes); /* a NaN in every floating-point type */
    if (dead) {
        ASAN_POISON_MEMORY_REGION(memory, bytes);
    }
}

static void run(struct backend *backend, const struct op *op, const struct tensor *tensors,
                const struct run_state *state) {
    const struct cpu *cpu = (const struct cpu *)backend;
    struct tensor direct[OPERAND_COUNT];
    for (int i = 0; i < OPERAND_COUNT; i++) {
        direct[i] = tensors[i];
        direct[i].data = tensors[i].data ? (char *)tensors[i].data + tensors[i].offset : NULL;
        direct[i].offset = 0;
    }
    cpu_run_in_fp32(&(struct call){cpu, cpu->kernels, op, direct, state});
}

enum { EVICTED_BYTES_PER_TASK = 4096 };

/* Flushes one task's bytes from all levels of the cache. */
static void evict_lines(const void *job, int64_t task, int thread) {
    (void)thread;
    for (int line = 0; line < EVICTED_BYTES_PER_TASK; line += CACHE_LINE_BYTES) {
        const char *address = (const char *)job + task * EVICTED_BYTES_PER_TASK + line;
#if defined(__x86_64__)
        __builtin_ia32_clflush(address);
#elif defined(__aarch64__)
        __asm__ volatile("dc civac, %0" : : "r"(address) : "memory");
#else
        (void)address;
#endif
    }
}

void cpu_evict(struct backend *backend, const void *memory, int64_t bytes) {
    pool_run(((struct cpu *)backend)->pool, bytes / EVICTED_BYTES_PER_TASK, evict_lines, memory);
}

static void close_cpu(struct backend *backend) {
    pool_free(((struct cpu *)backend)->pool);
    memory_free(backend);
}

struct backend *cpu_open(const struct device *device, snug_error *error) {
    static const struct backend_functions functions = {.allocate = allocate,
                                                       .release = release,
                                                       .write = write_memory,
                                                       .read = read_memory,
                                                       .poison = poison,
                                                       .run = run,
                                                       .close = close_cpu};
    struct instruction_set set;
    struct cpu *cpu = cpu_choose_instruction_set(&set, error) ? memory_allocate(1, sizeof *cpu, error) : NULL;
    if (!cpu) {
        return NULL;
    }
    cpu->backend.functions = &functions;
    cpu->cache_bytes = max64(cpu_l2_cache_bytes(), 256 * KIB);
    cpu->kernels = set.kernels;
    cpu->int8 = set.int8;
    cpu->pool = pool_create(device->threads, error);
    if (!cpu->pool) {
        memory_free(cpu);
        return NULL;
    }
    return &cpu->backend;
}
