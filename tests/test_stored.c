/* What an earlier version stored still opens and resumes. A fixture is never written again. */
#include "base/folder.h"
#include "support/process.h"

#define FIXTURE SNUG_SOURCE "/tests/fixtures/version-1"

TEST(a_run_of_version_1_resumes_as_that_version_did_with_its_store_or_a_rebuilt_one) {
    const double loss_of_step_4 = 5.57218853;
    for (int rebuilds = 0; rebuilds < 2; rebuilds++) {
        copy_folder(FIXTURE "/run", "run");
        snug_ok("verify run");
        snug_ok("generate --model run/model --prompt The --max-tokens 3");
        assert_ok(!rebuilds || folder_remove("run/data", &failure));
        /* This rewrites run.yml with the options that have come since, and saves no checkpoint. */
        snug_ok("train run --steps 2 <'" FIXTURE "/text.txt'");
        assert_snug_says(0, "Resuming from run/checkpoints/step-000000002",
                         "train run --steps 4 <'" FIXTURE "/text.txt'");
        assert_near(number_at(json_array_get(metrics_of("run", "step"), 3), "loss"), loss_of_step_4, 1e-5);
        assert_ok(folder_remove("run", &failure));
    }
}

TEST(a_translation_run_of_version_1_resumes_likewise) {
    const double loss_of_step_4 = 5.96332154;
    const double its_validation_loss = 6.05663109;
    for (int rebuilds = 0; rebuilds < 2; rebuilds++) {
        copy_folder(FIXTURE "/translation", "run");
        snug_ok("verify run");
        snug_ok("translate --model run/checkpoints/step-000000002 <'" FIXTURE "/pairs.jsonl'");
        assert_ok(!rebuilds || folder_remove("run/data", &failure));
        struct process process = snug_ok("train run --steps 4 <'" FIXTURE "/pairs.jsonl'");
        assert_contains(process.err, "Resuming from run/checkpoints/step-000000002");
        assert_null(strstr(process.err, "is validated again"));
        assert_near(number_at(json_array_get(metrics_of("run", "step"), 3), "loss"), loss_of_step_4, 1e-5);
        assert_near(number_at(json_array_get(metrics_of("run", "eval"), 1), "loss"), its_validation_loss, 1e-5);
        assert_ok(folder_remove("run", &failure));
    }
}

/* The losses are those of runs that were never stopped. */
TEST(runs_on_answers_of_version_1_resume_with_the_state_of_their_optimizers) {
    static const struct {
        const char *folder;
        double validation_loss;
    } runs[] = {{FIXTURE "/answers-muon", 5.55062379}, {FIXTURE "/answers-adamw8", 5.11828272}};
    for (int i = 0; i < 2 * COUNT_OF(runs); i++) {
        copy_folder(runs[i / 2].folder, "run");
        snug_ok("verify run");
        assert_contains(snug_ok("report run").out, "<td>done</td>");
        assert_ok(i % 2 == 0 || folder_remove("run/data", &failure));
        assert_snug_says(0, "Resuming from run/checkpoints/step-000000002",
                         "train run --steps 4 <'" FIXTURE "/pairs.jsonl'");
        assert_near(number_at(json_array_get(metrics_of("run", "eval"), 1), "loss"), runs[i / 2].validation_loss, 1e-5);
        assert_ok(folder_remove("run", &failure));
    }
}
