/* Chooses a process's devices, and divides cores, memory and disk among devices that share them. */
#include "runtime/cluster.h"

#include "base/checksum.h"
#include "base/memory.h"
#include "os/system.h"
#include "runtime/card_names.h"
#include "runtime/devices.h"

#include <strings.h>

/* Devices of the same make and model whose measured speeds are within this ratio count as equally fast, so that noise
 * does not change the plan. */
static const double SAME_SPEED_RATIO = 1.3;

bool find_budget(const struct resource_spec *resources, struct rank_info rank_info, int64_t index, int64_t count,
                 int64_t *bytes, snug_error *error) {
    int64_t sizes = resources->memory_count;
    bool is_by_rank = count == 1 && sizes == rank_info.ranks;
    if (sizes > 1 && sizes != count && !is_by_rank) {
        return FAIL(error, SNUG_INVALID,
                    "--memory has %d sizes for %d device%s%s. Give it one for each, one for all, or auto; that wins "
                    "over a run file.",
                    (int)sizes, (int)count, plural(count), rank_info.ranks > 1 ? " a rank" : "");
    }
    *bytes = resources->memory[sizes <= 1 ? 0 : is_by_rank ? rank_info.rank : index];
    return true;
}

/* Chooses the next device in `names`, and appends it to the cluster. */
static bool add_device(struct cluster *cluster, const struct names *names, const struct resource_spec *resources,
                       struct rank_info rank_info, const snug_observer *observer, snug_error *error) {
    struct cluster_device *added = &cluster->devices[cluster->count];
    struct device_choice choice = {.name = names->items[cluster->count], .rank_info = rank_info};
    if (names->count > 1 && (strcasecmp(choice.name, "auto") == 0 || names_all_cards(choice.name))) {
        return FAIL(error, SNUG_INVALID, "a list in --device names each one, as in 0,1 or cuda:0,cpu, and has no %s.",
                    choice.name);
    }
    if (!find_budget(resources, rank_info, cluster->count, names->count, &choice.budget_bytes, error) ||
        !device_choose_one(&added->device, choice, resources, observer, error)) {
        return false;
    }
    int duplicates = 0;
    for (const struct cluster_device *other = cluster->devices; other < added; other++) {
        duplicates += strcmp(other->device.name, added->device.name) == 0;
    }
    struct label machine = system_machine_name();
    added->name =
        format_label("%s%s%s", added->device.name, duplicates ? format_label(" #%d", duplicates + 1).text : "",
                     rank_info.ranks > 1 ? format_label(" on rank %d", rank_info.rank).text : "");
    added->rank = rank_info.rank;
    added->index = cluster->count++;
    added->machine = hash_bytes(machine.text, (int64_t)strlen(machine.text));
    struct path card = path_format("%s %s %s", machine.text, added->device.name, visible_cards());
    added->card = hash_bytes(card.text, (int64_t)strlen(card.text));
    added->has_stated_budget = choice.budget_bytes > 0;
    return duplicates == 0 || !device_is_gpu(&added->device) ||
           FAIL(error, SNUG_INVALID, "--device names %s twice.", added->device.name);
}

/* Without --threads, divides the cores: one to feed each GPU, and the rest evenly among the CPU devices. A rank has
 * cores of its own, but shares the CPU quota with the other ranks of its machine. */
static bool share_cores(struct cluster *cluster, const struct resource_spec *resources, struct rank_info rank_info,
                        snug_error *error) {
    int64_t cores = min64(system_default_threads(), system_processor_quota("") / rank_info.local_count);
    int gpus = 0;
    bool ok = true;
    for (int i = 0; i < cluster->count; i++) {
        gpus += device_is_gpu(&cluster->devices[i].device);
    }
    for (int i = 0; ok && cluster->count * rank_info.local_count > 1 && !resources->threads && i < cluster->count;
         i++) {
        struct device *device = &cluster->devices[i].device;
        if (!device_is_gpu(device)) {
            struct device smaller;
            ok = cpu_describe(&smaller, (int)max64((cores - gpus) / (cluster->count - gpus), 1), 0, error);
            device->threads = smaller.threads;
            device->rates = smaller.rates;
            memcpy(device->detail, smaller.detail, sizeof smaller.detail);
        }
    }
    return ok;
}

/* Sets each device's budgets of host memory and disk. The process may take --host-memory or its rank's share of what is
 * free, but if all its devices are CPUs with a stated --memory, only the sum of those budgets. */
static void set_host_budgets(struct cluster *cluster, const struct resource_spec *resources,
                             struct rank_info rank_info) {
    struct cluster_device *end = cluster->devices + cluster->count;
    int64_t reserve = 0;
    int64_t stated = 0;
    int64_t free_bytes = 0;
    for (const struct cluster_device *each = cluster->devices; each < end; each++) {
        reserve = max64(reserve, each->device.reserve_bytes);
        stated += stated_host_bytes(each);
        free_bytes = has_stated_host_budget(each) ? free_bytes : system_free_memory("") / rank_info.local_count;
    }
    for (struct cluster_device *each = cluster->devices; each < end; each++) {
        struct device *device = &each->device;
        each->host_budget_bytes =
            resources->host_memory ? resources->host_memory : max64(max64(free_bytes, reserve + stated), 1);
        each->has_host_limit = resources->host_memory || free_bytes > 0;
        device->disk_budget_bytes /= rank_info.local_count;
        device->rates.disk_bytes /= rank_info.local_count;
        device->budget_bytes =
            device_is_gpu(device) || each->has_stated_budget ? device->budget_bytes : each->host_budget_bytes;
    }
}

bool cluster_check_size(int64_t count, snug_error *error) {
    return count <= MAX_PARTITIONS || FAIL(error, SNUG_INVALID, "a run has at most %d devices.", MAX_PARTITIONS);
}

bool cluster_choose(struct cluster *cluster, const struct resource_spec *resources, struct rank_info rank_info,
                    int64_t reserve_bytes, const snug_observer *observer, snug_error *error) {
    struct names names = {0};
    *cluster = (struct cluster){.ranks = rank_info.ranks};
    bool ok = (names_all_cards(resources->devices) ? card_names_add_all(&names, rank_info, observer, error)
                                                   : names_split(resources->devices, &names, error)) &&
              cluster_check_size(names.count, error) &&
              (cluster->devices = memory_allocate(names.count, sizeof *cluster->devices, error));
    while (ok && cluster->count < names.count) {
        ok = add_device(cluster, &names, resources, rank_info, observer, error);
    }
    names_free(&names);
    for (int i = 0; ok && i < cluster->count; i++) {
        cluster->devices[i].device.reserve_bytes += reserve_bytes;
    }
    ok = ok && share_cores(cluster, resources, rank_info, error);
    if (ok && (cluster->count > 1 || rank_info.ranks > 1)) {
        set_host_budgets(cluster, resources, rank_info);
    }
    return ok;
}

void cluster_restore_pointers(struct device *device) {
    device->spill_folder = device->spill_folder ? "its own disk" : NULL;
    device->scratch_bytes = device_is_gpu(device) ? gpu_scratch_bytes : cpu_scratch_bytes;
    device->work = device_is_gpu(device) ? gpu_work : cpu_work;
    device->open = NULL;
}

void cluster_reconcile(struct cluster *cluster) {
    struct cluster_device *end = cluster->devices + cluster->count;
    for (struct cluster_device *each = cluster->devices; each < end; each++) {
        struct device *device = &each->device;
        int sharers = 0;
        for (const struct cluster_device *other = cluster->devices; other < end; other++) {
            bool is_same_machine = other->machine == each->machine;
            bool is_same_model =
                strcmp(other->device.detail, device->detail) == 0 &&
                (is_same_machine || other->device.rates.flops < SAME_SPEED_RATIO * device->rates.flops);
            sharers += other->card == each->card;
            device->rates.flops = fmax(device->rates.flops, is_same_model ? other->device.rates.flops : 0);
        }
        device->budget_bytes /= device_is_gpu(device) && !each->has_stated_budget ? max64(sharers, 1) : 1;
    }
}

struct device cluster_as_one(const struct cluster *cluster) {
    struct device one = cluster->devices->device;
    struct device_rates rates = {0};
    double int8_gain = one.int8_gain;
    bool has_fine_int8 = true;
    bool is_int8_untimed = false;
    for (const struct cluster_device *each = cluster->devices; each < cluster->devices + cluster->count; each++) {
        one = one.has_bf16 && !each->device.has_bf16 ? each->device : one;
        int8_gain = fmin(int8_gain, each->device.int8_gain);
        has_fine_int8 &= each->device.has_fine_int8;
        is_int8_untimed |= each->device.is_int8_untimed;
        rates.flops += each->device.typical_rates.flops;
        rates.half_flops += fmax(each->device.typical_rates.flops, each->device.typical_rates.half_flops);
    }
    one.typical_rates = rates;
    one.int8_gain = int8_gain;
    one.has_fine_int8 = has_fine_int8;
    one.is_int8_untimed = is_int8_untimed;
    return one;
}
