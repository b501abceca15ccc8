/* Lists a machine's cards over both drivers, each card once. */
#include "runtime/card_names.h"

#include "base/observer.h"
#include "os/cards.h"
#include "runtime/devices.h"

#include <strings.h>

bool names_all_cards(const char *text) {
    return strcasecmp(text, "all") == 0;
}

bool may_name_several_devices(const char *text) {
    return strchr(text, ',') || names_all_cards(text);
}

/* OpenCL also lists processors, integrated graphics, and the cards that CUDA has. */
static bool is_further_card(int index, bool has_cuda) {
    struct device device = {0};
    bool is_card = false;
    bool is_described = gpu_describe(&opencl_driver, index, &device, &is_card, &(snug_error){0});
    return is_card && (!has_cuda || (is_described && device.opencl_vendor != VENDOR_NVIDIA));
}

/* Lists the cards, but loads OpenCL only if CUDA has fewer than `wanted`. */
static bool list_cards(struct names *cards, int wanted, snug_error *error) {
    int cuda_count = 0;
    int opencl_count = 0;
    bool is_absent = false;
    bool ok = cuda_driver.count(&cuda_count, &is_absent, error) || is_absent;
    for (int i = 0; ok && i < cuda_count; i++) {
        ok = names_add(cards, format_label("%s:%d", cuda_driver.name, i).text, error);
    }
    ok = ok &&
         (cuda_count >= wanted || opencl_driver.count(&opencl_count, &is_absent, error) || is_absent || cuda_count > 0);
    for (int i = 0; ok && i < opencl_count; i++) {
        ok = !is_further_card(i, cuda_count > 0) ||
             names_add(cards, format_label("%s:%d", opencl_driver.name, i).text, error);
    }
    if (ok) {
        *error = (snug_error){0};
    }
    return ok && (cards->count > 0 ||
                  FAIL(error, SNUG_INVALID,
                       "--device asks for a GPU, and snug finds none. snug doctor says which driver is missing. To use "
                       "the processor, give --device cpu."));
}

bool card_name_of(int number, struct label *name, snug_error *error) {
    struct names cards = {0};
    bool ok = list_cards(&cards, number + 1, error) &&
              (number < cards.count ||
               FAIL(error, SNUG_INVALID, "there is no card %d: this machine has %d, and the first has the number 0.",
                    number, (int)cards.count));
    if (ok) {
        *name = format_label("%s", cards.items[number]);
    }
    names_free(&cards);
    return ok;
}

bool card_names_add_all(struct names *names, struct rank_info rank_info, const snug_observer *observer,
                        snug_error *error) {
    struct names cards = {0};
    snug_error problem = {0};
    bool ok = list_cards(&cards, MAX_PARTITIONS, error);
    /* With fewer cards than ranks, as where a launcher shows each rank only its own, the turns start again. */
    int64_t first = ok ? rank_info.local_index % cards.count : 0;
    for (int64_t i = first; ok && i < cards.count; i += rank_info.local_count) {
        struct device device;
        if (device_find(&device, cards.items[i], &problem) && device_check_room(&device, &problem)) {
            ok = names_add(names, cards.items[i], error);
        } else if (names->count > 0 || i + rank_info.local_count < cards.count) {
            report(observer, SNUG_EVENT_WARNING, "%s\n--device all leaves %s out.", problem.message, cards.items[i]);
        } else {
            *error = problem;
            ok = false;
        }
    }
    names_free(&cards);
    return ok;
}
