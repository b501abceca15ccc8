/* Fails the Nth write, sync or rename of a run, for every N. The linker routes the library's calls through here. */
#include "base/folder.h"
#include "support/testing.h"

#include <errno.h>
#include <unistd.h>

enum { NEVER = INT32_MAX };

static _Atomic int64_t calls_before_fault = NEVER;
static bool fault_lasts; /* as a full disk does */
static _Atomic bool fault_reached;

static bool faulty(void) {
    int64_t left = calls_before_fault--; /* in one step, since the spill file has threads of its own */
    if (left > 0 || (left < 0 && !fault_lasts)) {
        return false;
    }
    fault_reached = true;
    errno = ENOSPC;
    return true;
}

#define WRAP(type, name, parameters, arguments)                                                                        \
    type __real_##name parameters;                                                                                     \
    type __wrap_##name parameters;                                                                                     \
    type __wrap_##name parameters {                                                                                    \
        return faulty() ? -1 : __real_##name arguments;                                                                \
    }

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
WRAP(ssize_t, write, (int file, const void *bytes, size_t count), (file, bytes, count))
WRAP(ssize_t, pwrite, (int file, const void *bytes, size_t count, off_t at), (file, bytes, count, at))
WRAP(int, fsync, (int file), (file))
WRAP(int, rename, (const char *from, const char *to), (from, to))
WRAP(int, renameat2, (int a, const char *from, int b, const char *to, unsigned flags), (a, from, b, to, flags))
// NOLINTEND(bugprone-reserved-identifier)

static snug_status train(const char *out) {
    snug_options *options = snug_options_create("train", &failure);
    assert_ok(options && snug_options_set(options, "out", out, &failure) == SNUG_OK &&
              snug_options_load(options, "a.yml", &failure) == SNUG_OK);
    snug_status status = snug_train(options, NULL, &failure);
    snug_options_free(options);
    return status;
}

TEST(a_failed_write_sync_or_rename_is_reported_and_loses_nothing) {
    write_text("a.txt", make_prose(1, 600, 30));
    write_text("a.yml", "{arch: gpt-tiny, layers: 1, width: 4, heads: 1, context: 4, vocab-size: 260, data: a.txt, "
                        "batch-examples: 1, steps: 2, save-every: 1, keep: 1, threads: 1}");
    assert_ok(train("alone") == SNUG_OK);
    int64_t faults = 0;
    for (fault_reached = true; fault_reached; faults++) {
        fault_reached = false;
        calls_before_fault = faults;
        fault_lasts = faults % 2;
        snug_status status = train("run");
        calls_before_fault = NEVER;
        check(fault_reached ? status == SNUG_FAILED && strstr(failure.message, strerror(ENOSPC)) : status == SNUG_OK,
              "fault %d gave the status %d: %s", (int)faults, status, failure.message);
        /* Once the second update is logged, the first had been saved. */
        if (path_exists("run/metrics.jsonl") && strstr(read_file("run/metrics.jsonl", NULL), "\"step\":2")) {
            assert_true(path_exists("run/checkpoints/step-000000001") || path_exists("run/checkpoints/step-000000002"));
            assert_ok(snug_verify("run", NULL, &failure) == SNUG_OK);
        }
        assert_ok(train("run") == SNUG_OK);
        assert_true(same_files("alone/model/model.safetensors", "run/model/model.safetensors"));
        assert_ok(folder_remove("run", &failure));
    }
    assert_true(faults > 100);
}

TEST(a_failed_write_of_the_spill_file_is_reported_and_spoils_no_checkpoint) {
    write_text("a.txt", make_prose(1, 600, 30));
    /* From a store, since preparing one has steps whose failure does no harm. */
    write_text("a.yml", "{arch: gpt-tiny, layers: 1, width: 4, heads: 1, vocab-size: 260, data: a.txt, steps: 0}");
    assert_ok(train("store") == SNUG_OK);
    write_text("a.yml",
               "{arch: gpt-tiny, layers: 2, width: 256, heads: 1, context: 4, vocab-size: 260, "
               "data: store/data, batch-examples: 1, steps: 2, save-every: 1, keep: 1, threads: 1, memory: 24M}");
    fault_lasts = false;
    calls_before_fault = NEVER;
    assert_ok(train("alone") == SNUG_OK);
    int64_t calls = NEVER - calls_before_fault;
    int of_spill = 0;
    for (int64_t i = 1; i <= rounds(8); i++) {
        calls_before_fault = i * calls / (rounds(8) + 1);
        assert_refused(train("run") == SNUG_OK, SNUG_FAILED, strerror(ENOSPC));
        of_spill += strstr(failure.message, "the spill file in run") != NULL;
        assert_ok(train("run") == SNUG_OK);
        assert_true(same_files("alone/model/model.safetensors", "run/model/model.safetensors"));
        assert_ok(folder_remove("run", &failure));
    }
    assert_true(of_spill > 0);
}
