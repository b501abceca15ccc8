/* Keeps a running mean of the micro-benchmarks' results (probes.h) in the user's cache folder. */
#include "runtime/measure.h"

#include "base/memory.h"
#include "os/cache.h"
#include "os/folder.h"
#include "os/system.h"
#include "runtime/probes.h"

#include <stdlib.h>
#include <time.h>

#define CACHE_KIND "speeds"

enum { EXPIRY_SECONDS = 3600, MIN_SECONDS_APART = 10, PROCESSOR_SAMPLES = 8, DISK_SAMPLES = 3 };

/* A cache entry. The times of its first and last sample are in seconds since 1970. */
struct record {
    struct timings mean;
    int64_t samples;
    int64_t first_at;
    int64_t last_at;
};

bool may_measure(void) {
    const char *word = getenv("SNUG_MEASURE");
    return !word || strcmp(word, "0") != 0;
}

/* The cached record for `key`, or an empty one if it is missing or has expired. */
static struct record load_record(struct span key) {
    struct buffer content = {0};
    struct record record = {0};
    if (cache_load(CACHE_KIND, key, &content) && content.length == sizeof record) {
        memcpy(&record, content.data, sizeof record);
    }
    buffer_free(&content);
    int64_t now = time(NULL);
    return now >= record.last_at && now - record.first_at < EXPIRY_SECONDS ? record : (struct record){.first_at = now};
}

/* Adds a sample to the running mean. A sample that other processes disturbed is kept only until the next one, and never
 * replaces or joins undisturbed ones. */
static void add_sample(struct record *record, const struct timings *sample) {
    struct timings *mean = &record->mean;
    record->last_at = time(NULL);
    if (record->samples == 0 || mean->is_disturbed) {
        record->samples = 1;
        *mean = *sample;
    } else if (!sample->is_disturbed) {
        double weight = 1 / (double)++record->samples;
        mean->flops += weight * (sample->flops - mean->flops);
        mean->half_flops += weight * (sample->half_flops - mean->half_flops);
        mean->bytes += weight * (sample->bytes - mean->bytes);
        mean->host_bytes += weight * (sample->host_bytes - mean->host_bytes);
    }
}

/* Returns the cached mean for `name`, after running `probe` if the record needs another sample. The record has no
 * samples if nothing could be measured. */
static struct record measure(const char *name, prober *probe, const void *subject, int max_samples) {
    if (!may_measure()) {
        return (struct record){0};
    }
    const struct path key = path_format("%s %s %s", snug_version(), system_machine_name().text, name);
    struct record record = load_record(span_of(key.text));
    struct timings sample;
    if ((record.samples < max_samples || record.mean.is_disturbed) &&
        time(NULL) - record.last_at >= MIN_SECONDS_APART && probe(subject, &sample, &(snug_error){0})) {
        add_sample(&record, &sample);
        cache_store(CACHE_KIND, span_of(key.text), (struct span){(const char *)&record, sizeof record});
        memory_trim();
    }
    return record;
}

void measure_device(struct device *device) {
    const struct path name =
        path_format("%s %s %s %d", device->name, device->detail, device->version, system_default_threads());
    const struct record record =
        measure(name.text, probe_device, device, device_is_gpu(device) ? 1 : PROCESSOR_SAMPLES);
    device->is_measured = record.samples > 0;
    if (device->is_measured) {
        device->rates.flops = record.mean.flops;
        device->rates.half_flops = record.mean.half_flops;
        device->rates.bytes = record.mean.bytes;
        device->rates.host_bytes = record.mean.host_bytes;
    }
}

double measure_disk(const char *folder) {
    const struct path nearest = folder_nearest(folder);
    const struct label name = format_label("disk %lld", (long long)folder_disk(nearest.text));
    return measure(name.text, probe_disk, nearest.text, DISK_SAMPLES).mean.bytes;
}
