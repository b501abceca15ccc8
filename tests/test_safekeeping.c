/* A run never replaces or misuses what it did not make, or what it cannot make again. */
#include "base/folder.h"
#include "support/process.h"

#define TRAIN "train " SMALL_MODEL " --data a.txt --out run "

static void finish_run(void) {
    write_text("a.txt", make_prose(1, 20000, 300));
    snug_ok(TRAIN "--steps 2");
}

TEST(a_model_whose_only_checkpoint_is_damaged_is_kept_when_the_run_starts_again) {
    finish_run();
    const char *manifest = read_file("run/model/manifest.json", NULL);
    flip_bit("run/checkpoints/step-000000002/model.safetensors", 3000);
    assert_snug_says(0, "kept as run/model-earlier", TRAIN "--steps 1 --layers 1");
    assert_string_equal(read_file("run/model-earlier/manifest.json", NULL), manifest);
    assert_ok(folder_remove("run/checkpoints", &failure));
    assert_snug_says(2, "holds a model but no checkpoint", TRAIN "--steps 1");
}

TEST(files_that_a_user_put_in_a_run_are_not_deleted) {
    finish_run();
    write_text("run/model/.notes", "mine");
    assert_snug_says(0, "kept as run/model-earlier", "train run --steps 3");
    assert_string_equal(read_file("run/model-earlier/.notes", NULL), "mine");
    write_text("bad.csv", "text,n\na,b,c\n");
    snug_expect(2, "prepare --data bad.csv --out other");
    assert_false(path_exists("other/run.lock"));
    snug_ok("prepare --data a.txt --out other");
    write_text("other/data/notes.txt", "mine");
    assert_snug_says(2, "not a store's", "prepare --data a.txt --out other --vocab-size 300");
    assert_true(path_exists("other/data/notes.txt"));
}

TEST(a_model_that_differs_from_its_manifest_is_used_with_a_warning) {
    finish_run();
    flip_bit("run/model/model.safetensors", size_or_zero("run/model/model.safetensors") - 4);
    assert_snug_says(0, "model.safetensors fails its checksum", "eval --model run/model --data a.txt");
    assert_snug_says(0, "model.safetensors fails its checksum",
                     "train --model run/model --data a.txt --out next --steps 1");
}

TEST(a_tuning_run_refuses_a_changed_base_and_resumes_from_its_own_checkpoint_without_one) {
    const char *options = "--data a.txt --schedule constant --warmup 0";
    finish_run();
    snug_ok("train --model run/model %s --out whole --steps 4", options);
    snug_ok("train --model run/model %s --out tuned --steps 2", options);
    char *config = read_file("run/model/config.json", NULL);
    strstr(config, "\"n_head\": 2")[strlen("\"n_head\": ")] = '4';
    write_text("run/model/config.json", config);
    assert_snug_says(2, "--model tuned/checkpoints/step-000000002", "train --model run/model %s --out tuned --steps 4",
                     options);
    assert_ok(folder_remove("run", &failure));
    snug_ok("train --model tuned/checkpoints/step-000000002 %s --out tuned --steps 4 --keep 1", options);
    assert_true(same_files("whole/model/model.safetensors", "tuned/model/model.safetensors"));
}
