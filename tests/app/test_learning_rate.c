/* The default learning rate. The expected values are those of the table in docs/training.md, and QLoRA's. */
#include "app/spec/learning_rate.h"
#include "support/pairs.h"

static double rate_of(int width, struct lora lora) {
    return default_learning_rate(&(struct model_config){.width = width, .lora = lora}, OPTIMIZER_ADAMW, false, 1);
}

TEST(the_default_rate_of_fine_tuning_falls_with_the_width) {
    static const struct {
        int width;
        double full;
        double adapter;
    } cases[] = {{256, 1e-4, 2e-3},      {576, 1e-4, 1.4e-3}, {1024, 7.8e-5, 7.8e-4},
                 {2048, 3.9e-5, 3.9e-4}, {4096, 2e-5, 2e-4},  {8192, 9.8e-6, 9.8e-5}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_near(rate_of(cases[i].width, (struct lora){0}), cases[i].full, 1e-12);
        assert_near(rate_of(cases[i].width, (struct lora){.rank = 16, .alpha = 32}), cases[i].adapter, 1e-12);
    }
}

TEST(an_adapter_s_rate_follows_its_alpha_and_not_its_rank) {
    assert_near(rate_of(4096, (struct lora){.rank = 128, .alpha = 32}), 2e-4, 1e-12);
    assert_near(rate_of(4096, (struct lora){.rank = 64, .alpha = 128}), 9.8e-5, 1e-12);
    assert_near(rate_of(4096, (struct lora){.rank = 16, .alpha = 32, .is_rank_stabilised = true}), 9.8e-5, 1e-12);
    assert_near(rate_of(576, (struct lora){.rank = 64, .alpha = 128}), 6.9e-4, 1e-12);
}

TEST(a_run_records_the_default_rate_and_keeps_a_recorded_one) {
    write_text("a.txt", make_prose(1, 4000, 60));
    snug_ok("train --arch gpt-tiny --layers 1 --width 32 --heads 2 --context 8 --vocab-size 257 --data a.txt --steps 1 "
            "--valid-share 0 --threads 1 --out base");
    const char *tune = "train --model base/model --data a.txt --lora 2 --lora-alpha 320000 --batch-examples 1 "
                       "--valid-share 0 --threads 1";
    snug_ok("%s --steps 1 --out new", tune);
    assert_contains(read_file("new/run.yml", NULL), "learning-rate: 0.00025\n"); /* 0.8 / 32 x sqrt(32 / 320,000) */
    assert_contains(read_file("new/run.yml", NULL), "beta1: 0.8\n");
    snug_ok("%s --steps 1 --learning-rate 0.0005 --beta1 0.9 --out old", tune);
    snug_ok("%s --steps 2 --out old", tune);
    assert_contains(read_file("old/run.yml", NULL), "learning-rate: 0.0005\n");
    assert_contains(read_file("old/run.yml", NULL), "beta1: 0.9\n");
}
