/* The GPU back end under OpenCL: on PoCL, which runs kernels on the CPU, and under the race detector Oclgrind. */
#include "os/cards.h"
#include "os/folder.h"
#include "runtime/devices.h"
#include "runtime/gpu/driver.h"
#include "support/budgets.h"
#include "support/gpus.h"
#include "support/multi_device.h"
#include "support/plans.h"

#include <unistd.h>

#define POCL "/etc/OpenCL/vendors/pocl.icd"

static void use_pocl(void) {
    if (!path_exists(POCL) && gpu_reach() == REACH_BRIEF) {
        skip_because("PoCL is not installed; make test-gpu installs it");
    }
    setenv("OCL_ICD_VENDORS", POCL, 1);
    setenv("ASAN_OPTIONS", "detect_leaks=0", 1); /* PoCL's compiler frees nothing at exit */
}

TEST(the_op_cases_pass_in_fp32) {
    require_reach(REACH_COMMON);
    use_pocl();
    program_expect(0, OP_CHECK, "opencl:0 fp32 all");
}

TEST(int8_passes_its_cases_and_rounds_as_on_the_cpu) {
    require_reach(REACH_ALL);
    use_pocl();
    program_expect(0, OP_CHECK, "opencl:0 int8 all");
    check_int8_follows_the_cpu("opencl:0");
}

TEST(doctor_passes_every_case_in_every_type) {
    require_reach(REACH_ALL);
    use_pocl();
    assert_int_equal(json_array_size(parse_lines(snug_ok("doctor --device opencl:0 --json").out, "check")), 4);
}

/* Oclgrind prints what it finds, and does not fail. */
TEST(the_brief_cases_have_no_race_or_overrun_under_oclgrind) {
    require_reach(REACH_ALL);
    setenv("OCL_ICD_VENDORS", "/usr/lib/oclgrind/liboclgrind-rt-icd.so", 1);
    setenv("OCLGRIND_DATA_RACES", "1", 1);
    setenv("OCLGRIND_UNIFORM_WRITES", "1", 1);
    setenv("OCLGRIND_CHECK_API", "1", 1);
    assert_contains(snug_ok("plan --arch gpt-tiny --device opencl --memory 1G").out, "Oclgrind");
    struct process checks[] = {program_start(OP_CHECK, "opencl:0 fp32 brief"),
                               program_start(OP_CHECK, "opencl:0 bf16 brief"),
                               program_start(OP_CHECK, "opencl:0 int8 brief")};
    for (int i = 0; i < COUNT_OF(checks); i++) {
        assert_string_equal(expect_status(snug_wait(checks[i]), 0, __FILE__, __LINE__).err, "");
    }
}

TEST(every_family_follows_the_cpu) {
    require_reach(REACH_COMMON);
    use_pocl();
    check_families_follow_the_cpu("opencl:0");
}

TEST(every_task_follows_the_cpu) {
    require_reach(REACH_ALL);
    use_pocl();
    check_tasks_follow_the_cpu("opencl:0");
}

TEST(checkpoints_move_between_the_cpu_and_opencl) {
    require_reach(REACH_COMMON);
    use_pocl();
    check_checkpoints_move("opencl:0");
}

TEST(recomputation_and_offload_change_no_bit_on_opencl) {
    require_reach(REACH_COMMON);
    use_pocl();
    check_offload_changes_no_bit("opencl:0");
}

TEST(slices_and_chunks_change_only_rounding_on_opencl) {
    struct device device;
    require_reach(REACH_COMMON);
    use_pocl();
    assert_ok(device_find(&device, "opencl:0", &failure));
    check_sliced_head_with_extras(device, TYPE_F32);
    if (gpu_reach() == REACH_ALL) {
        check_cuts_change_only_rounding(device, 12, false);
    }
}

/* Compares the buffers in PoCL's debug log with the plan. The run's are those after the last staging buffer. */
static void check_buffers(struct budgeted run) {
    const char *mark = ", SIZE ";
    int64_t bytes = 0;
    for (const char *at = run.process.err; (at = strstr(at, mark)); at++) {
        int64_t size = strtoll(at + strlen(mark), NULL, 10);
        bytes = size == STAGING_BYTES ? 0 : bytes + size;
    }
    assert_int_equal(bytes + 256 * MIB, device_figure(run.plan, "peak_bytes"));
    assert_in_range(run.process.peak_bytes, 0, number_at(json_object_get(run.plan, "host"), "peak_bytes"));
}

TEST(under_any_budget_the_losses_are_the_same_and_the_buffers_are_as_planned) {
    require_reach(REACH_COMMON);
    use_pocl();
    setenv("POCL_DEBUG", "memory", 1);
    check_budgets("opencl:0", gpu_reach() == REACH_ALL ? 16 : 2, check_buffers);
    unsetenv("POCL_DEBUG");
}

TEST(a_tiny_model_trains_in_fp16_on_opencl) {
    require_reach(REACH_ALL);
    use_pocl();
    check_training_in_fp16("opencl:0");
}

TEST(auto_takes_no_processor_for_a_gpu) {
    use_pocl();
    assert_contains(snug_ok("plan --arch gpt-tiny --device opencl").out, "Device   opencl:0");
    assert_contains(snug_ok("plan --arch gpt-tiny").out, "Device   cpu");
    assert_snug_says(2, "there is no opencl:9", "plan --arch gpt-tiny --device opencl:9");
}

TEST(a_buffer_larger_than_the_driver_allows_is_refused_in_the_plan) {
    use_pocl();
    setenv("POCL_MEMORY_LIMIT", "1", 1);
    struct process process = snug("plan --arch qwen2.5-0.5b --device opencl --memory 100G --optimizer adafactor");
    unsetenv("POCL_MEMORY_LIMIT");
    assert_contains(expect_status(process, 3, __FILE__, __LINE__).err, "the driver of opencl:0 allows");
}

static void use_three_devices(void) {
    require_reach(REACH_COMMON);
    use_pocl();
    setenv("POCL_DEVICES", "pthread pthread pthread", 1);
}

TEST(every_family_follows_one_device_on_several_and_beside_the_cpu) {
    static const struct lineup lineups[] = {{0, "opencl:0,opencl:1", 2},
                                            {0, "opencl:0,cpu,opencl:1", 3},
                                            {0, "cpu,opencl:0", 2},
                                            {0, "opencl:0,opencl:1,opencl:2", 3}};
    use_three_devices();
    check_families_follow_one_device(lineups, COUNT_OF(lineups), gpu_reach() == REACH_ALL ? 1 : 6);
}

TEST(the_memory_of_two_devices_adds_up) {
    use_three_devices();
    check_memory_adds_up((struct lineup){0, "opencl:0,opencl:1", 2}, "opencl:0", "--layers 8 --width 64 --heads 4");
}

TEST(without_a_driver_the_message_says_what_to_install) {
    assert_snug_says(2, "nstall", "plan --arch gpt-tiny --device opencl:0");
    assert_int_equal(json_array_size(parse_lines(snug_ok("doctor --json").out, "problem")), 2);
}

static void add_card(const char *slot, const char *class, const char *vendor, const char *model) {
    struct path folder = path_join("root/sys/bus/pci/devices", slot);
    assert_ok(folder_create(folder.text, &failure));
    write_text(path_join(folder.text, "class").text, class);
    write_text(path_join(folder.text, "vendor").text, vendor);
    write_text(path_join(folder.text, "device").text, model);
}

/* The vendor and device numbers are from the PCI ID list. */
TEST(each_card_on_the_bus_gets_the_advice_for_its_generation) {
    add_card("0000:00:02.0", "0x030000\n", "0x8086\n", "0x5912\n"); /* HD Graphics 630 */
    add_card("0000:01:00.0", "0x030000\n", "0x10de\n", "0x13c2\n"); /* GTX 970 */
    add_card("0000:01:00.1", "0x040300\n", "0x10de\n", "0x0fbb\n"); /* the GTX 970's audio function */
    add_card("0000:02:00.0", "0x030000\n", "0x10de\n", "0x2204\n"); /* RTX 3090 */
    add_card("0000:03:00.0", "0x030000\n", "0x10de\n", "0x1004\n"); /* GTX 780 */
    add_card("0000:04:00.0", "0x030000\n", "0x1002\n", "0x67df\n"); /* RX 580 */
    assert_ok(folder_create("root/nouveau", &failure));
    assert_int_equal(symlink("../../../../../nouveau", "root/sys/bus/pci/devices/0000:01:00.0/driver"), 0);
    const char *const advice[] = {"intel-opencl-icd", "525 to 580", "CUDA 12 or 13", "legacy", "mesa-opencl-icd"};
    struct cards cards;
    cards_list("root", &cards);
    assert_int_equal(cards.count, COUNT_OF(advice));
    for (int i = 0; i < cards.count; i++) {
        assert_contains(card_advice(&cards.items[i]), advice[i]);
        assert_int_equal(cards.items[i].is_integrated, i == 0);
        assert_string_equal(cards.items[i].driver.text, i == 1 ? "nouveau" : "");
    }
}
