/* The CUDA stand-in's cards, contexts, streams and events. */
#include "standin.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum {
    TOTAL_MIB = 4096,
    CONTEXT_MIB = 100,
    INVALID_CONTEXT = 201,
    INVALID_HANDLE = 400,
    NOT_READY = 600,
    EAGER_LOADING = 1
};

struct CUevent_st {
    struct clock clock;
    bool is_timed;
    cuda_stream stream; /* the stream in which the event was last recorded */
};

struct counts counts;
_Thread_local cuda_stream working_stream;

static _Thread_local bool has_failed;
static _Thread_local bool has_waited;
static _Thread_local int retained;
static _Thread_local int current = -1; /* the card whose context is current */
static _Thread_local int64_t launches;
static _Thread_local struct clock host;
static _Thread_local struct CUstream_st streams[MAX_STREAMS];

bool fault(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!has_failed) {
        fputs("CUDA stand-in: ", stderr);
        vfprintf(stderr, format, arguments);
        fputc('\n', stderr);
    }
    va_end(arguments);
    has_failed = true;
    return false;
}

unsigned status(void) {
    return has_failed ? NV_CUDA_ERROR_LAUNCH_FAILED : current < 0 || retained == 0 ? INVALID_CONTEXT : 0;
}

int64_t setting(const char *name, int64_t fallback) {
    const char *text = getenv(name);
    return text && *text ? strtoll(text, NULL, 10) : fallback;
}

bool is_refused(const char *function) {
    const char *name = getenv("STANDIN_REFUSE");
    return name && *name && strncmp(function, name, strlen(name)) == 0;
}

bool loads_eagerly(void) {
    const char *mode = getenv("CUDA_MODULE_LOADING");
    return mode ? strcmp(mode, "EAGER") == 0 : setting("STANDIN_DRIVER", 13000) < 12020;
}

void *zeroed(int64_t count, size_t size) {
    void *memory = calloc((size_t)max64(count, 1), size);
    if (!memory) {
        abort();
    }
    return memory;
}

/* A card's generation from STANDIN_CARD; 0 past the last card. */
static int generation_of(int card) {
    char *named = getenv("STANDIN_CARD");
    char *next = named ? named : "86";
    int generation = 0;
    for (int i = 0; i <= card; i++) {
        generation = (int)strtol(next, &next, 10);
    }
    return generation;
}

int current_generation(void) {
    return generation_of(current);
}

__attribute__((destructor)) static void write_report(void) {
    FILE *file = getenv("STANDIN_REPORT") ? fopen(getenv("STANDIN_REPORT"), "w") : NULL;
    if (file) {
        fprintf(file,
                "{\"allocations\":%ld,\"launches\":%ld,\"tensor_products\":%ld,\"fused_products\":%ld,"
                "\"gelu_products\":%ld,\"stalls\":%ld,"
                "\"leaked\":%ld}\n",
                counts.allocations, counts.launches, counts.tensor_products, counts.fused_products,
                counts.gelu_products, counts.stalls, counts.leaked);
        fclose(file);
    }
}

unsigned cuInit(unsigned flags) {
    return flags ? NV_CUDA_ERROR_INVALID_VALUE : generation_of(0) ? 0 : NV_CUDA_ERROR_NO_DEVICE;
}

unsigned cuDriverGetVersion(int *version) {
    *version = (int)setting("STANDIN_DRIVER", 13000);
    return 0;
}

unsigned cuGetErrorString(unsigned error, const char **text) {
    *text = error == NV_CUDA_ERROR_LAUNCH_FAILED ? "unspecified launch failure"
            : error == UNKNOWN_ERROR             ? "unknown error"
                                                 : "a misuse of the driver";
    return 0;
}

unsigned cuDeviceGetCount(int *count) {
    for (*count = 0; generation_of(*count); ++*count) {
    }
    return 0;
}

unsigned cuDeviceGet(int *card, int ordinal) {
    *card = ordinal;
    return generation_of(ordinal) ? 0 : NV_CUDA_ERROR_INVALID_VALUE;
}

unsigned cuDeviceGetName(char *name, int bytes, int card) {
    if (is_refused(__func__)) {
        return UNKNOWN_ERROR;
    }
    snprintf(name, (size_t)bytes, "%s %d", getenv("STANDIN_NAME") ? getenv("STANDIN_NAME") : "Stand-in", card);
    return 0;
}

/* A later generation gets more multiprocessors, and so is planned as faster. */
unsigned cuDeviceGetAttribute(int *value, unsigned what, int card) {
    if (is_refused(__func__)) {
        return UNKNOWN_ERROR;
    }
    const int values[] = {[NV_CU_DEVICE_ATTRIBUTE_CLOCK_RATE] = 1500000,
                          [NV_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = generation_of(card) / 2,
                          [NV_CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE] = 7000000,
                          [NV_CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH] = 256,
                          [NV_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = generation_of(card) / 10,
                          [NV_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR] = generation_of(card) % 10};
    *value = what < COUNT_OF(values) ? values[what] : 0;
    return 0;
}

unsigned cuDeviceTotalMem_v2(size_t *bytes, int card) {
    if (is_refused(__func__)) {
        return UNKNOWN_ERROR;
    }
    (void)card;
    *bytes = TOTAL_MIB * MIB;
    return 0;
}

unsigned cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    if (is_refused(__func__)) {
        return UNKNOWN_ERROR;
    }
    *free_bytes = (size_t)((setting("STANDIN_FREE", TOTAL_MIB) - CONTEXT_MIB) * MIB - allocated_bytes() - cublas_bytes);
    *total_bytes = TOTAL_MIB * MIB;
    return status();
}

unsigned cuModuleGetLoadingMode(cuda_loading_mode *mode) {
    if (is_refused(__func__)) {
        return UNKNOWN_ERROR;
    }
    *mode = loads_eagerly() ? EAGER_LOADING : NV_CU_MODULE_LAZY_LOADING;
    return 0;
}

unsigned cuDevicePrimaryCtxRetain(cuda_context *context, int card) {
    if (setting("STANDIN_FREE", TOTAL_MIB) < CONTEXT_MIB) {
        return NV_CUDA_ERROR_OUT_OF_MEMORY;
    }
    retained++;
    counts.leaked++;
    *context = (cuda_context)(intptr_t)(card + 1);
    return 0;
}

unsigned cuDevicePrimaryCtxRelease_v2(int card) {
    (void)card;
    counts.leaked--;
    free_registers();
    return retained-- > 0 ? 0 : INVALID_CONTEXT;
}

unsigned cuCtxSetCurrent(cuda_context context) {
    current = (int)(intptr_t)context - 1;
    return 0;
}

/* Advances a vector clock to include `from`, and returns whether it changed. */
static bool learn(struct clock *clock, const struct clock *from) {
    bool is_news = false;
    for (int i = 0; i < MAX_STREAMS; i++) {
        is_news |= from->ticks[i] > clock->ticks[i];
        clock->ticks[i] = (uint32_t)max64(clock->ticks[i], from->ticks[i]);
    }
    return is_news;
}

static unsigned wait_for(const struct clock *clock) {
    has_waited |= learn(&host, clock);
    settle_copies(&host);
    return status();
}

unsigned cuCtxSynchronize(void) {
    for (int i = 0; i < MAX_STREAMS; i++) {
        wait_for(&streams[i].clock);
    }
    return status();
}

void begin_work(cuda_stream stream) {
    if (!stream || !stream->exists) {
        fault("work was given to no stream");
        stream = streams;
    }
    working_stream = stream;
    learn(&stream->clock, &host);
    stream->clock.ticks[stream->index]++;
}

bool begin_launch(cuda_stream stream) {
    counts.stalls += has_waited;
    has_waited = false;
    begin_work(stream);
    counts.launches++;
    launches += current == setting("STANDIN_VICTIM", 0);
    while (launches == setting("STANDIN_HUNG", -1)) {
        pause();
    }
    return launches != setting("STANDIN_LOST", -1) || fault("the card is lost");
}

unsigned cuStreamCreate(cuda_stream *stream, unsigned flags) {
    for (int i = 0; i < MAX_STREAMS && flags <= NV_CU_STREAM_NON_BLOCKING; i++) {
        if (!streams[i].exists) {
            streams[i].exists = true;
            streams[i].index = i;
            *stream = &streams[i];
            return status();
        }
    }
    return NV_CUDA_ERROR_INVALID_VALUE;
}

unsigned cuStreamDestroy_v2(cuda_stream stream) {
    stream->exists = false;
    return status();
}

unsigned cuStreamWaitEvent(cuda_stream stream, cuda_event event, unsigned flags) {
    if (setting("STANDIN_DEAF", 0) != 1) {
        learn(&stream->clock, &event->clock);
    }
    return flags ? NV_CUDA_ERROR_INVALID_VALUE : status();
}

unsigned cuEventCreate(cuda_event *event, unsigned flags) {
    *event = zeroed(1, sizeof **event);
    (*event)->is_timed = !(flags & NV_CU_EVENT_DISABLE_TIMING);
    return status();
}

unsigned cuEventDestroy_v2(cuda_event event) {
    free(event);
    return status();
}

unsigned cuEventRecord(cuda_event event, cuda_stream stream) {
    event->clock = stream->clock;
    event->stream = stream;
    return status();
}

unsigned cuEventSynchronize(cuda_event event) {
    return setting("STANDIN_DEAF", 0) == 2 ? status() : wait_for(&event->clock);
}

unsigned cuEventElapsedTime(float *milliseconds, cuda_event start, cuda_event end) {
    if (!start->is_timed || !end->is_timed || !start->stream || start->stream != end->stream) {
        return INVALID_HANDLE;
    }
    int index = end->stream->index;
    *milliseconds = (float)(end->clock.ticks[index] - start->clock.ticks[index]);
    return end->clock.ticks[index] > host.ticks[index] ? NOT_READY : status();
}
