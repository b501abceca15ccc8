/* Tests of the hardware catalogue, and of plans for hardware that is not present. */
#include "runtime/hardware/catalogue.h"
#include "support/gpus.h"
#include "support/pairs.h"

#include <ctype.h>

#define CARDS_PATH SNUG_SOURCE "/../shared/hardware/gpus.tsv"
#define CARD_HEADING                                                                                                   \
    "card architecture capability memory_gib bandwidth_gb_s fp32_tflops tensor_tflops bf16 pcie lanes\n"
#define OWN_FILE "config/snug/hardware.txt"

#define plan_json(...) json_array_get(parse_lines(snug_ok("plan --json " __VA_ARGS__).out, NULL), 0)
#define speed_of(...) number_at(plan_json(__VA_ARGS__), "tokens_per_second")

static json_t *device_of(const json_t *plan, size_t index) {
    return json_array_get(json_object_get(plan, "devices"), index);
}

static struct catalogue_entry entry_named(const char *name) {
    struct catalogue catalogue;
    assert_ok(catalogue_load(&catalogue, &failure));
    const struct catalogue_entry *found = catalogue_find(&catalogue, name, &failure);
    struct catalogue_entry entry = found ? *found : (struct catalogue_entry){0};
    catalogue_free(&catalogue);
    return entry;
}

TEST(names_are_found_in_any_spelling_and_by_short_forms) {
    static const char *const names[][2] = {{"rtx-3060", "rtx-3060-12gb"},
                                           {"NVIDIA GeForce RTX 3060 Laptop", "rtx-3060-laptop"},
                                           {"rtx3080", "rtx-3080-10gb"},
                                           {"1080", "gtx-1080"},
                                           {"1080Ti", "gtx-1080-ti"},
                                           {"4060_ti", "rtx-4060-ti-16gb"},
                                           {"4060 Ti 8GB", "rtx-4060-ti-8gb"},
                                           {"4060", "rtx-4060"},
                                           {"4070", "rtx-4070"},
                                           {"Tesla P100", "tesla-p100-pcie-16gb"},
                                           {"p100", "tesla-p100-pcie-16gb"},
                                           {"A100 80 GB", "a100-80gb-sxm"},
                                           {"a10", "a10"},
                                           {"7900 xtx", "radeon-rx-7900-xtx"},
                                           {"NVIDIA A100-SXM4-80GB", "a100-80gb-sxm"},
                                           {"Tesla V100-SXM2-16GB", "v100-sxm2"},
                                           {"GTX 970 4G", "gtx-970"},
                                           {"5800X", "ryzen-7-5800x"},
                                           {"Intel Core i7-7700K", "i7-7700k"}};
    for (int i = 0; i < COUNT_OF(names); i++) {
        assert_string_equal(entry_named(names[i][0]).name, names[i][1]);
    }
}

TEST(a_name_never_stands_for_another_card) {
    static const char *const names[][2] = {{"rtx-4090-laptop", "has no"},
                                           {"rtx-3090-super", "rtx-3090"},
                                           {"rxt-3090", "nearest are rtx-3090"},
                                           {"titan", "titan-x-pascal"},
                                           {"titan-x", "titan-x-maxwell or titan-x-pascal"},
                                           {"a100", "a100-40gb or a100-80gb-sxm"},
                                           {"16gb", "has no"},
                                           {"gtx 1060 3gb", "has no"},
                                           {"", "has no"}};
    for (int i = 0; i < COUNT_OF(names); i++) {
        assert_refused(*entry_named(names[i][0]).name, SNUG_INVALID, names[i][1]);
    }
}

TEST(the_catalogue_has_the_table_s_cards_with_their_figures) {
    static const struct {
        int cell;
        enum card_column column;
    } figures[] = {{2, CARD_CAPABILITY},    {3, CARD_MEMORY_GIB}, {4, CARD_BANDWIDTH_GB_S}, {5, CARD_FP32_TFLOPS},
                   {7, CARD_TENSOR_TFLOPS}, {9, CARD_PCIE},       {10, CARD_LANES}};
    if (!path_exists(CARDS_PATH)) {
        skip_because("the table of cards is not there");
    }
    char *text = strchr(read_file(CARDS_PATH, NULL), '\n') + 1;
    int count = 0;
    for (char *line = NULL; (line = strsep(&text, "\n")) && *line; count++) {
        char *cells[13];
        for (int i = 0; i < COUNT_OF(cells); i++) {
            cells[i] = strsep(&line, "\t");
        }
        const struct catalogue_entry entry = entry_named(cells[0]);
        for (char *letter = cells[0]; *letter; letter++) {
            *letter = (char)(*letter == ' ' ? '-' : tolower(*letter));
        }
        assert_string_equal(entry.name, cells[0]);
        for (int i = 0; i < COUNT_OF(figures); i++) {
            assert_near(entry.figures[figures[i].column], strtod(cells[figures[i].cell], NULL), 0);
        }
    }
    assert_true(count > 40);
}

TEST(plans_of_common_cards_have_no_unconfirmed_figure) {
    static const char *const cards[] = {"1060", "1080-ti", "1660-super", "2060", "3060",
                                        "3090", "4060",    "4090",       "5090"};
    for (int i = 0; i < COUNT_OF(cards); i++) {
        assert_null(strstr(snug_ok("plan --arch gpt-tiny --hardware %s", cards[i]).out, "unconfirmed"));
    }
}

TEST(users_add_and_correct_entries) {
    write_text(OWN_FILE, "\xEF\xBB\xBF# Mine\r\n" CARD_HEADING "My-Card\tAmpere 8.6 20 760? 30 60 yes 4 16 # modded\r\n"
                         "rtx-3090 Ampere 8.6 48 936 35.6 71 yes 4 16");
    json_t *plan = plan_json("--arch gpt2 --hardware 'my card'");
    assert_string_equal(json_text_or(plan, "unconfirmed", ""), "my-card (bandwidth_gb_s)");
    assert_near(number_at(device_of(plan, 0), "budget_bytes") / GIB, 19.5, 0.5);
    assert_near(number_at(device_of(plan_json("--arch gpt2 --hardware 3090"), 0), "budget_bytes") / GIB, 47, 1);
    assert_contains(snug_ok("plan --hardware list").out, "My-Card");
}

TEST(a_broken_catalogue_is_refused_by_its_line) {
    static const char *const files[][2] = {
        {"x Ampere 8.6 20 760 30 60 yes 4 16\n", "line 1: a row needs"},
        {"card memory_gib\n", "line 1: the heading must be"},
        {CARD_HEADING "\nmy card Ampere 8.6 20 760 30 60 yes 4 16\n", "line 3: this row has 11 columns"},
        {CARD_HEADING "x Ampere 8.6 20GB 760 30 60 yes 4 16\n", "memory_gib must be a number"},
        {CARD_HEADING "x Ampere 8.6 20 nan 30 60 yes 4 16\n", "bandwidth_gb_s must be"},
        {CARD_HEADING "x Ampere 8.6 20 760 30 60 maybe 4 16\n", "yes or no"},
        {CARD_HEADING "x+y Ampere 8.6 20 760 30 60 yes 4 16\n", "a name has"}};
    for (int i = 0; i < COUNT_OF(files); i++) {
        write_text(OWN_FILE, files[i][0]);
        assert_snug_says(2, files[i][1], "plan --arch gpt2 --hardware rtx-3090");
    }
}

TEST(wrong_hardware_is_refused_before_anything_is_printed) {
    static const char *const commands[][2] = {{"plan --hardware 3090 --hardware 3095", "nearest"},
                                              {"plan --hardware 0x3090", "from 1 to 64"},
                                              {"plan --hardware 65x3090", "from 1 to 64"},
                                              {"plan --hardware 3090+", "a name is missing"},
                                              {"plan --hardware 2x5950x", "one processor"},
                                              {"plan --hardware 3090+5950x --host 7700k", "name two"},
                                              {"plan --hardware cpu", "stands for the --host"},
                                              {"plan --host rtx-3090", "is a card"},
                                              {"plan --hardware 1080 --precision bf16", "has no bf16"},
                                              {"plan --hardware 3090 --price 1 --price 2", "one for each"},
                                              {"plan --hardware 3090 --tokens 5x", "such as 300M"},
                                              {"train --hardware 3090", "not an option of snug train"}};
    for (int i = 0; i < COUNT_OF(commands); i++) {
        struct process process = snug_expect(2, "%s --arch gpt2 --json", commands[i][0]);
        assert_contains(process.err, commands[i][1]);
        assert_string_equal(process.out, "");
    }
}

TEST(a_card_of_the_catalogue_gets_the_program_that_a_real_one_does) {
#define SHAPE "--arch gpt2 --batch-tokens 8192 --memory 7G --host-memory 8G --threads 2 "
    use_standin(86);
    json_t *real = plan_json(SHAPE "--device cuda");
    json_t *listed = plan_json(SHAPE "--hardware rtx-3090");
    assert_near(number_at(device_of(listed, 0), "peak_bytes"), number_at(device_of(real, 0), "peak_bytes"), 0);
    assert_near(number_at(json_object_get(listed, "host"), "peak_bytes"),
                number_at(json_object_get(real, "host"), "peak_bytes"), 0);
}

TEST(every_entry_can_be_planned_for_and_none_passes_its_peak) {
    struct catalogue catalogue;
    struct buffer flags = {0};
    assert_ok(catalogue_load(&catalogue, &failure));
    for (int64_t i = 0; i < catalogue.count; i++) {
        buffer_print(&flags, " --hardware %s", catalogue.entries[i].name);
    }
    json_t *plans = parse_lines(snug_ok("plan --json --arch gpt2 --layers 2 --precision fp32%s", flags.data).out, NULL);
    assert_int_equal(json_array_size(plans), catalogue.count);
    for (int64_t i = 0; i < catalogue.count; i++) {
        const double *figures = catalogue.entries[i].figures;
        double peak = catalogue.entries[i].is_card ? 1e12 * figures[CARD_FP32_TFLOPS]
                                                   : 1e9 * figures[PROCESSOR_CORES] * figures[PROCESSOR_BOOST_GHZ] *
                                                         figures[PROCESSOR_FLOPS_PER_CLOCK];
        json_t *plan = json_array_get(plans, (size_t)i);
        assert_string_equal(json_text_or(plan, "hardware", ""), catalogue.entries[i].name);
        assert_near(6 * number_at(plan, "parameters") * number_at(plan, "tokens_per_second") / peak, 0.55, 0.4);
    }
    buffer_free(&flags);
    catalogue_free(&catalogue);
}

TEST(a_comparison_fails_only_if_nothing_fits) {
#define LARGE "plan --arch gpt2-large --offload none --hardware 970 "
    json_t *plans = parse_lines(snug_ok(LARGE "--hardware 3090 --json").out, NULL);
    assert_true(json_is_false(json_object_get(json_array_get(plans, 0), "fits")));
    assert_true(json_is_true(json_object_get(json_array_get(plans, 1), "fits")));
    assert_contains(snug_expect(3, LARGE "--hardware 980").out, "gtx-980 fits, at ");
    assert_snug_says(3, "Try a larger card", LARGE);
}

TEST(a_machine_that_cannot_be_planned_does_not_end_a_comparison) {
#define IN_BF16 "plan --arch gpt-tiny --precision bf16 --hardware 1080 "
    const char *text = snug_ok(IN_BF16 "--hardware 3090").out;
    assert_contains(text, "\ngtx-1080  see below\nrtx-3090  yes ");
    assert_contains(text, "gtx-1080 cannot be planned: ");
    json_t *plans = parse_lines(snug_ok(IN_BF16 "--hardware 3090 --json").out, NULL);
    assert_contains(json_text_or(json_array_get(plans, 0), "error", ""), "has no bf16");
    assert_true(json_is_true(json_object_get(json_array_get(plans, 1), "fits")));
    assert_snug_says(2, "has no bf16", IN_BF16 "--hardware 980");
    assert_contains(snug_ok("plan --arch gpt-tiny --memory 4G,3G --hardware 2x1080 --hardware 3090").out,
                    "rtx-3090 cannot be planned: --memory has 2 sizes");
}

TEST(a_comparison_says_when_a_machine_would_train_another_model) {
    assert_contains(snug_ok("plan --minutes 60 --hardware 1060 --hardware 4090").out, "rtx-4090 gets other sizes");
    assert_null(
        strstr(snug_ok("plan --arch gpt-tiny --batch-tokens 4096 --hardware 1060 --hardware 4090").out, "other sizes"));
}

TEST(the_order_of_the_cards_does_not_hide_the_fastest) {
#define SMALL_BATCH "--arch gpt2 --layers 4 --batch-tokens 2048 --memory 5G --precision fp16 --hardware "
    double alone = speed_of(SMALL_BATCH "rtx-3060");
    assert_true(speed_of(SMALL_BATCH "gtx-1080-ti+rtx-3060") >= alone);
    assert_true(speed_of(SMALL_BATCH "rtx-3060+gtx-1080-ti") >= alone);
}

TEST(a_plan_says_whether_the_memory_of_two_cards_is_pooled) {
#define TWO_CARDS "plan --arch gpt2 --layers 4 --batch-tokens 65536 --hardware 2x3060 --parallel "
    assert_contains(snug_ok(TWO_CARDS "data").out, "copied to each device, so their memory is not pooled");
    assert_contains(snug_ok(TWO_CARDS "pipeline").out, "so their memory is pooled");
    assert_contains(snug_ok(TWO_CARDS "data --hardware 2x3090").out, " GiB, copied ");
    assert_contains(snug_ok(TWO_CARDS "pipeline --hardware 2x3090").out, " GiB, pooled ");
}

/* AdamW's training state takes 16 bytes for each of the 3.3 billion weights, which is 49 GiB. */
TEST(a_described_host_has_a_desktop_s_memory_and_the_verdict_says_what_offloading_needs) {
#define FULL "--arch llama-3.1-8b --layers 10 --context 256 --hardware rtx-3060 "
    const char *text = snug_ok("plan " FULL).out;
    assert_contains(text, "GiB of host memory and ");
    assert_contains(text, " of 32.0 GiB (assumed; see --host-memory)");
    assert_true(number_at(json_object_get(plan_json(FULL "--host-memory 64G"), "disk"), "offloaded_bytes") == 0);
}

/* The times are those of snug bench on an H100 SXM. All but the first were taken with --profile, whose events made the
 * first run 5.3 microseconds a launch slower. */
TEST(plans_for_an_h100_are_within_a_tenth_of_its_measured_times) {
    static const double profile_seconds = 5.3e-6;
    static const struct {
        const char *options;
        double seconds;
        int profiled_launches;
    } runs[] = {
        {"--arch gpt2 --optimizer adamw --dropout 0 --batch-examples 8", 19.46e-3, 0},
        {"--arch gpt2 --optimizer adamw --dropout 0 --batch-examples 128", 295.1e-3, 3305},
        {"--arch gpt2 --dropout 0 --batch-examples 64", 150.7e-3, 1803},
        {"--arch gpt2-large --optimizer adamw --dropout 0 --batch-examples 8", 106.2e-3, 1165},
        {"--arch smollm2-135m --context 1024 --batch-examples 16", 62.9e-3, 1309},
        {"--arch llama-3.2-1b --optimizer adamw --context 2048 --batch-examples 4", 141.1e-3, 604},
        {"--arch llama-3.1-8b --context 2048 --batch-examples 2 --lora 16", 281.4e-3, 2237},
        {"--arch llama-3.1-8b --context 2048 --batch-examples 2 --lora 16 --quantize nf4", 295.5e-3, 2809},
    };
    for (int i = 0; i < COUNT_OF(runs); i++) {
        json_t *plan = plan_json("%s --hardware h100-sxm", runs[i].options);
        double predicted = number_at(plan, "batch_tokens") / number_at(plan, "tokens_per_second");
        double measured = runs[i].seconds - profile_seconds * runs[i].profiled_launches;
        fprintf(stderr, "%+.1f%% %s\n", 100 * (predicted / measured - 1), runs[i].options);
        assert_near(predicted / measured, 1, 0.1);
    }
}

TEST(the_bottleneck_follows_the_run) {
    static const char *const runs[][2] = {
        {"--arch gpt2-medium --batch-tokens 65536 --hardware 3090", "compute"},
        {"--arch qwen2.5-0.5b --optimizer adamw --context 16 --batch-tokens 16 --hardware 3060", "memory-bandwidth"},
        {"--arch gpt2-xl --optimizer adamw --batch-tokens 1024 --hardware 3080 --host-memory 64G", "transfer"},
        {"--arch gpt2-xl --optimizer adamw --batch-tokens 1024 --hardware 3080 --host-memory 4G", "disk"},
        {"--arch gpt-tiny --hardware 4090 --host i7-2600k", "input"}};
    for (int i = 0; i < COUNT_OF(runs); i++) {
        assert_string_equal(json_text_or(plan_json("%s", runs[i][0]), "bottleneck", ""), runs[i][1]);
    }
}

TEST(a_host_s_lanes_and_generation_set_the_link) {
#define BOUND "--arch gpt2-xl --optimizer adamw --batch-tokens 1024 --hardware rtx-3080 --host-memory 64G "
    assert_near(speed_of(BOUND "--host ryzen-5-5600x") / speed_of(BOUND "--host i7-7700k"), 1.9, 0.15);
    assert_contains(
        snug_ok("plan --arch gpt2-medium --optimizer adamw --batch-tokens 32768 --hardware 980+970 --host i7-7700k")
            .out,
        "its full PCIe link");
    assert_contains(snug_ok("plan --arch gpt2 --hardware 2x3090 --host i7-7700k").out, "PCIe 3.0 x8");
}

TEST(suggestions_give_the_speed_that_they_name) {
    static const char *const runs[] = {"--arch gpt2 --context 128 --hardware 4090", "--arch gpt2-large --hardware 3080",
                                       "--arch gpt2 --batch-tokens 65536 --hardware 2x3090 --precision fp32",
                                       "--arch gpt2 --batch-tokens 65536 --hardware 3090 --micro-batch-tokens 1024"};
    for (int i = 0; i < COUNT_OF(runs); i++) {
        json_t *plan = plan_json("%s", runs[i]);
        json_t *best = json_array_get(json_object_get(plan, "suggestions"), 0);
        assert_true(number_at(best, "tokens_per_second") > number_at(plan, "tokens_per_second"));
        assert_near(speed_of("%s", with_flags(runs[i], json_text_or(best, "options", "")).text),
                    number_at(best, "tokens_per_second"), 0);
    }
}

TEST(time_and_cost_follow_from_the_tokens_and_each_price) {
    write_text("run.yml", "arch: gpt2\ntokens: 2.5B\nhardware: [rtx-3090, 2x gtx 1080]\nprice: [0.5, 2]\n");
    json_t *plans = parse_lines(snug_ok("plan run.yml --json").out, NULL);
    for (size_t i = 0; i < 2; i++) {
        json_t *plan = json_array_get(plans, i);
        assert_near(number_at(plan, "updates"), ceil(2.5e9 / 65536), 0); /* the power of two near 1.2 sqrt(tokens) */
        assert_near(number_at(plan, "seconds") * number_at(plan, "tokens_per_second") / 2.5e9, 1, 0.05);
        assert_near(number_at(plan, "cost") / (number_at(plan, "seconds") / 3600), i ? 2 : 0.5, 1e-6);
    }
    assert_contains(snug_ok("plan --arch gpt2 --hardware 3090 --hardware 4090 --minutes 60 --price 7").out, "  7.00\n");
}

TEST(the_updates_of_an_epoch_are_estimated_from_the_files_and_counted_in_a_store) {
    static const char *const data[][2] = {{SMALL_MODEL, "--data a.txt"},
                                          {SMALL_MODEL, "--data large.txt.gz a.txt large.txt"},
                                          {"--arch transformer-tiny --vocab-size 400 --context 64", PAIRS}};
    write_text("a.txt", make_prose(1, 300000, 500));
    program_expect(0, "sh", "-c 'for i in $(seq 80); do cat a.txt; done > large.txt; gzip -1k large.txt'");
    write_pairs("a", 1, 9000, 4, 12);
    for (int i = 0; i < COUNT_OF(data); i++) {
        struct path common = path_format("%s --epochs 1 --batch-tokens 256 --valid-share 0", data[i][0]);
        json_t *summary = json_array_get(
            parse_lines(snug_ok("prepare --json %s %s --out %d", common.text, data[i][1], i).out, NULL), 0);
        double tokens =
            i < 2 ? number_at(summary, "tokens") : number_at(json_object_get(summary, "pairs"), "train_target_tokens");
        double counted = number_at(plan_json("%s --data %d", common.text, i), "updates");
        double sampled = number_at(plan_json("%s %s --tokenizer %d/data", common.text, data[i][1], i), "updates");
        assert_near(counted * 256 / tokens, 1, i < 2 ? 0.005 : 0.06);
        assert_near(sampled / counted, 1, 0.03);
    }
    assert_snug_says(0, "size of the data is not known", "plan --arch gpt2 --data absent.txt");
}
