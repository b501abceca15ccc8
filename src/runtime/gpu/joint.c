/* Gathers the table of a joint launch, and launches the kernels of kernels/joint.cl; see joint.h. */
#include "runtime/gpu/joint.h"

#include <string.h>

/* The kernels of each kind. One with a second kernel leaves that a sum of squares from each group of the first. */
static const char *const kernels[][2] = {[JOINT_CAST] = {"cast"},
                                         [JOINT_SQUARES] = {"sum_squares", "finish_squares"},
                                         [JOINT_ADAMW] = {"adamw"},
                                         [JOINT_SGD] = {"sgd"},
                                         [JOINT_MUON] = {"muon_momentum", "muon_direction"}};

static int end_group_of(const struct joint *joint) {
    return joint->count > 0 ? joint->items[joint->count - 1].end_group : 0;
}

struct tensor joint_take_partials(struct gpu_call *call) {
    return gpu_take_scratch(call, TYPE_F32, 1,
                            (int64_t)call->device->max_joined_ops * call->device->tuning.total_max_groups);
}

bool joint_admits(const struct joint *joint, const struct joint_part *part, const struct device *device,
                  bool slabs_are_addresses) {
    bool admits = joint->count < device->max_joined_ops && part->kind == joint->first.kind &&
                  part->factors.step_size == joint->first.factors.step_size;
    for (int i = 0; i < JOINT_MATRICES; i++) {
        const struct tensor *first = &joint->first.matrices[i];
        admits &=
            part->matrices[i].type == first->type && (slabs_are_addresses || part->matrices[i].data == first->data);
    }
    return admits;
}

void joint_add(struct joint *joint, const struct joint_part *part, const struct tuning *tuning) {
    joint->first = joint->count == 0 ? *part : joint->first;
    struct joint_item item = {.numbers = part->matrices->rows * part->matrices->columns, .decay = part->factors.decay};
    int64_t least = kernels[part->kind][1] ? divide_up(item.numbers, tuning->total_max_groups) : 0;
    item.share = (int)round_up(max64(least, tuning->joint_share_numbers),
                               GROUP_THREADS * gpu_pack(part->matrices, JOINT_MATRICES));
    item.end_group = end_group_of(joint) + (int)divide_up(item.numbers, item.share);
    for (int i = 0; i < JOINT_MATRICES; i++) {
        uintptr_t distance = (uintptr_t)part->matrices[i].data - (uintptr_t)joint->first.matrices[i].data;
        item.offsets[i] = (int64_t)distance + part->matrices[i].offset;
    }
    joint->items[joint->count++] = item;
}

void joint_launch(const struct gpu_call *call, const struct joint *joint) {
    const struct joint_part *first = &joint->first;
    const int capacity = call->device->max_joined_ops;
    struct joint_settings settings = {first->factors, joint->count};
    memcpy(settings.items, joint->items, (size_t)joint->count * sizeof *joint->items);
    struct launch launch = {
        {MODULE_JOINT, capacity},
        kernels[first->kind][0],
        MATRICES(first->matrices[0], first->matrices[1], first->matrices[2], first->matrices[3], first->partials),
        &settings,
        offsetof(struct joint_settings, items) + (size_t)capacity * sizeof *joint->items,
        {end_group_of(joint)}};
    gpu_launch(call, launch);
    if ((launch.name = kernels[first->kind][1])) {
        launch.groups[0] = first->kind == JOINT_SQUARES ? joint->count : launch.groups[0];
        gpu_launch(call, launch);
    }
}
