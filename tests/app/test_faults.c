/* Fails the Nth write, sync, rename or allocation of a command, and fills the disk at its Nth write. make test tries a
 * sample of N, make check-full every N but for allocations, and make check-faults those too. */
#include "os/folder.h"
#include "standins/faults/inject.h"
#include "support/chat_model.h"
#include "support/encoders.h"
#include "support/library.h"
#include "support/pairs.h"

#include <errno.h>

#define NEVER INT64_MAX
#define TINY "--layers 1 --width 4 --heads 1 --vocab-size 262 --threads 1 --batch-examples 2 "
#define SAVING "--save-every 1 --keep 1 --schedule constant --warmup 0 "
#define GPT "train --arch gpt-tiny --context 4 --data a.txt --valid-share 0.2 " TINY SAVING

enum { SAMPLED_CALLS = 8 };

/* A command whose faults are tested. It must write in the folder "out". */
struct scenario {
    const char *before; /* a command that runs first, without faults; may be NULL */
    const char *command;
    const char *result; /* what the command makes: a file or a sealed folder */
};

/* A sealed folder's manifest without the time taken. It has every file's checksum, so it stands for the whole folder.
 */
static json_t *timeless_manifest(const char *folder) {
    json_t *manifest = scratch_json(json_read_object(path_join(folder, "manifest.json").text, 0, &failure));
    json_object_del(manifest, "xxh3");
    json_object_del(json_object_get(manifest, "content"), "seconds");
    return manifest;
}

static bool is_as_expected(const char *result) {
    return path_is_folder(result) ? json_equal(timeless_manifest("expected"), timeless_manifest(result))
                                  : same_files("expected", result);
}

static void write_inputs(void) {
    write_text("a.txt", make_prose(1, 600, 30));
    write_pairs("a", 1, 8, 1, 2);
    write_pairs("b", 2, 2, 1, 2);
    assert_ok(run_command(GPT "--steps 1 --out base", NULL) == SNUG_OK);
}

static void set_up(const struct scenario *scenario) {
    assert_ok(folder_remove("out", &failure));
    assert_ok(!scenario->before || run_command(scenario->before, NULL) == SNUG_OK);
}

static bool names_the_cause(enum fault fault) {
    const char *cause = fault == FAULT_MEMORY ? "memory" : strerror(fault == FAULT_STORAGE ? EIO : ENOSPC);
    return failure.status == SNUG_FAILED && strstr(failure.message, cause);
}

/* Checks that every folder under its final name is intact, and that only a newer checkpoint replaces an older one. */
static void check_nothing_is_lost(const struct scenario *scenario, const char *trial) {
    struct names checkpoints = {0};
    assert_ok(folder_list("out/checkpoints", &checkpoints, &failure));
    int64_t count = checkpoints.count;
    names_free(&checkpoints);
    bool has_saved = (scenario->before && strstr(scenario->before, "train")) ||
                     (path_exists("out/metrics.jsonl") && strstr(read_file("out/metrics.jsonl", NULL), "\"step\":2"));
    check(count > 0 || !has_saved, "%s left no checkpoint", trial);
    check(!(count > 0 || path_exists("out/data") || path_exists("out/manifest.json")) ||
              snug_verify("out", NULL, &failure) == SNUG_OK,
          "%s: %s", trial, failure.message);
}

static void try_fault(const struct scenario *scenario, enum fault fault, int64_t calls) {
    struct path trial = path_format("fault %d after %d calls of %s", fault, (int)calls, scenario->command);
    set_up(scenario);
    fault_arm(fault, calls);
    snug_status status = run_command(scenario->command, NULL);
    bool was_reached = fault_disarm() > calls;
    /* A command may survive a failed allocation that was optional, but never a failed write. */
    check(status == SNUG_OK ? !was_reached || fault == FAULT_MEMORY : names_the_cause(fault),
          "%s gave the status %d: %s", trial.text, status, failure.message);
    check_nothing_is_lost(scenario, trial.text);
    bool is_done = status == SNUG_OK || (strstr(scenario->command, "export") && path_exists(scenario->result));
    check(is_done || run_command(scenario->command, NULL) == SNUG_OK, "after %s: %s", trial.text, failure.message);
    check(is_as_expected(scenario->result), "%s changed %s", trial.text, scenario->result);
    scratch_release();
}

static void sweep(struct scenario scenario) {
    write_inputs();
    for (enum fault fault = FAULT_STORAGE; fault <= FAULT_MEMORY; fault++) {
        set_up(&scenario);
        fault_arm(fault, NEVER);
        snug_status status = run_command(scenario.command, NULL);
        int64_t calls = fault_disarm();
        assert_ok(status == SNUG_OK && calls > 0 && folder_remove("expected", &failure));
        assert_int_equal(rename(scenario.result, "expected"), 0);
        int64_t stride = rounds(1) > 1 && fault != FAULT_MEMORY ? 1 : divide_up(calls, rounds(SAMPLED_CALLS));
        for (int64_t passed = stride / 2; passed < calls; passed += stride) {
            try_fault(&scenario, fault, passed);
        }
        fprintf(stderr, "fault %d: tried at 1 in %d of %d calls\n", fault, (int)stride, (int)calls);
    }
}

TEST(no_fault_harms_preparing_again) {
    sweep((struct scenario){"prepare --data a.txt --vocab-size 260 --threads 1 --out out",
                            "prepare --data a.txt --vocab-size 262 --threads 2 --out out", "out/data"});
}

TEST(no_fault_drops_a_record_that_may_be_skipped) {
    write_text("a.jsonl", "{\"\\u0061\":\"un\",\"b\":\"é\",\"c\":\"one\"}\n{\"a\":\"deux\",\"c\":\"two\"}");
    sweep((struct scenario){NULL,
                            "prepare --arch gpt-tiny --data a.jsonl --source-field {a}{b} --target-field c "
                            "--bad-records skip --tokenizer base/model --threads 1 --out out",
                            "out/data"});
}

TEST(no_fault_harms_a_new_run) {
    sweep((struct scenario){NULL, GPT "--steps 2 --out out", "out/model"});
}

TEST(no_fault_harms_a_resumed_run) {
    sweep((struct scenario){GPT "--steps 1 --out out", "train --steps 3 out", "out/model"});
}

TEST(no_fault_harms_a_translation_run_that_keeps_its_best_and_averages) {
    sweep((struct scenario){
        NULL,
        "train --arch transformer-tiny --context 12 --beam 2 --vocabularies separate " TINY SAVING PAIRS VALID_PAIRS
        "--steps 2 --eval-every 1 --best loss --average 2 --out out",
        "out/model"});
}

TEST(no_fault_harms_an_adapter) {
    sweep((struct scenario){
        NULL, "train --model base/model --lora 2 --data a.txt --threads 1 --steps 2 --out out " SAVING, "out/model"});
}

TEST(no_fault_harms_a_classifier) {
    make_encoder("bert", "bert-base");
    write_tickets(16);
    sweep((struct scenario){NULL, "train " CLASSIFY "--valid-share 0.3 --threads 1 --steps 2 --out out " SAVING,
                            "out/model"});
}

TEST(no_fault_harms_the_references_of_dpo) {
    write_models_and_records(6);
    sweep((struct scenario){NULL, "train " DPO "--batch-examples 2 --threads 1 --steps 2 --out out " SAVING,
                            "out/model"});
}

/* Holds two turns in a context that has room for only one turn. Returns the conversation, or NULL. */
static const char *chat_twice(snug_model *model, const snug_options *options) {
    bool ok = snug_model_set_conversation(model, "{\"messages\":[]}", &failure) == SNUG_OK &&
              snug_model_chat(model, options, "one", NULL, &failure) == SNUG_OK &&
              snug_model_chat(model, options, "two", NULL, &failure) == SNUG_OK;
    return ok ? snug_model_conversation(model, &failure) : NULL;
}

TEST(no_failed_allocation_harms_a_conversation) {
    const char *const settings[][2] = {{"model", "run/model"}, {"system", "S"}, {"context", "40"},
                                       {"max-tokens", "3"},    {"seed", "1"},   {"threads", "1"}};
    make_chat_model();
    snug_options *options = snug_options_create("chat", &failure);
    for (int i = 0; i < COUNT_OF(settings); i++) {
        assert_ok(snug_options_set(options, settings[i][0], settings[i][1], &failure) == SNUG_OK);
    }
    snug_model *model = snug_model_load(options, NULL, &failure);
    assert_ok(model != NULL);
    fault_arm(FAULT_MEMORY, NEVER);
    const char *text = chat_twice(model, options);
    int64_t calls = fault_disarm();
    assert_ok(text != NULL && calls > 0);
    struct path expected = path_format("%s", text);
    for (int64_t passed = 0; passed < calls; passed++) {
        fault_arm(FAULT_MEMORY, passed);
        text = chat_twice(model, options);
        fault_disarm();
        assert_ok(text || (names_the_cause(FAULT_MEMORY) && (text = chat_twice(model, options))));
        assert_string_equal(text, expected.text);
    }
    snug_model_free(model);
    snug_options_free(options);
}

TEST(no_fault_harms_an_exported_folder) {
    sweep((struct scenario){NULL, "export --model base/model --precision bf16 --out out", "out/manifest.json"});
}

TEST(no_fault_harms_an_export_for_ollama) {
    write_inputs();
    assert_ok(run_command("export --model base/model --precision bf16 --out chat", NULL) == SNUG_OK);
    write_text("chat/chat_template.jinja",
               "{% for m in messages %}{{ m.role }}:{{ m.content }}{{ eos_token }}{% endfor %}");
    write_text("chat/README.md", "---\nlicense: mit\n---\n");
    sweep((struct scenario){NULL, "export --model chat --format ollama --quantize q8_0 --threads 2 --out out",
                            "out/manifest.json"});
}

TEST(no_fault_harms_an_exported_gguf) {
    sweep((struct scenario){NULL, "export --model base/model --out out/model.gguf", "out/model.gguf"});
}

TEST(a_failed_write_of_the_spill_file_is_reported_and_spoils_no_checkpoint) {
    const struct scenario scenario = {
        NULL,
        "train --arch gpt-tiny --layers 2 --width 256 --heads 1 --context 4 --vocab-size 262 --data base/data "
        "--batch-examples 1 --steps 2 --threads 1 --memory 24M --out out " SAVING,
        "out/model"};
    write_inputs();
    fault_arm(FAULT_STORAGE, NEVER);
    assert_ok(run_command(scenario.command, NULL) == SNUG_OK && rename(scenario.result, "expected") == 0);
    int64_t calls = fault_disarm();
    int64_t trials = min64(rounds(12), 40);
    int of_spill = 0;
    for (int64_t i = 1; i <= trials; i++) {
        set_up(&scenario);
        fault_arm(FAULT_STORAGE, i * calls / (trials + 1));
        assert_refused(run_command(scenario.command, NULL) == SNUG_OK, SNUG_FAILED, strerror(EIO));
        fault_disarm();
        of_spill += strstr(failure.message, "the spill file in out") != NULL;
        assert_ok(run_command(scenario.command, NULL) == SNUG_OK);
        assert_true(is_as_expected(scenario.result));
    }
    assert_true(of_spill > 0);
}
