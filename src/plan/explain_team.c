/* What a plan says of several devices. */
#include "plan/explaining.h"

#include <math.h>

static const struct member_plan *member_at(const struct team_plan *team, const struct seat *seat) {
    for (const struct member_plan *member = team->members; member < team->members + team->division.count; member++) {
        if (member->seat == seat) {
            return member;
        }
    }
    return NULL;
}

static double idle_share(const struct team_plan *team, const struct member_plan *member) {
    return member ? fmax(0, 1 - member->busy_seconds / team->seconds) : 1;
}

const char *team_manner(const struct team_plan *team) {
    return !team || team->division.count == 1 ? "none" : team->division.is_pipeline ? "pipeline" : "data";
}

static void append_member_text(struct buffer *text, const struct planned *planned, const struct member_plan *member) {
    const struct team_plan *team = planned->team;
    const struct plan *plan = &member->plan;
    const int *firsts = team->division.first_stages + (member - team->members);
    int stages = program_stage_count(&planned->plan.program);
    buffer_print(text, ": %.0f%% of the work, idle %.0f%% of the time\n         ", 100 * member->share,
                 100 * idle_share(team, member));
    if (team->division.is_pipeline) {
        bool is_last = member + 1 == team->members + team->division.count;
        buffer_print(text, "stages %d to %d of %d, in ", firsts[0], is_last ? stages : firsts[1] - 1, stages);
    }
    buffer_print(text, "micro-batches of up to %s", format_count(member_micro_batch_tokens(member)).text);
    append_savings_text(text, plan);
    append_device_memory_text(text, "         memory ", plan, &member->device);
    append_offload_text(text, plan, &member->device, &member->cost, true);
}

void append_team_text(struct buffer *text, const struct planned *planned) {
    const struct team_plan *team = planned->team;
    const struct fleet *fleet = &planned->fleet;
    buffer_print(text, "Update   %s%s tokens, %s\n", packs_by_tokens(&planned->request) ? "about " : "",
                 format_count(planned->request.tokens).text,
                 team->division.count == 1    ? team->all_can_share ? "on one device, since more would be no faster"
                                                                    : "on one device, since others are too small to help"
                 : team->division.is_pipeline ? "through a pipeline: each device has some stages of the model"
                                              : "shared out: each device has the whole model");
    for (const struct seat *seat = fleet->seats; seat < fleet->seats + fleet->count; seat++) {
        const struct member_plan *member = member_at(team, seat);
        buffer_print(text, "Device   %s (%s)%s", seat->name.text, seat->device.detail, member ? "" : ": not used\n");
        if (member) {
            append_member_text(text, planned, member);
        }
    }
    const struct host_use *host = &team->fullest_host;
    buffer_print(text, "Host     at most %s%s%s\n", format_use(host->peak_bytes, host->budget_bytes).text,
                 fleet->ranks > 1 ? format_label(" on rank %d, the fullest", host->rank).text : "",
                 host->peak_bytes <= host->budget_bytes ? "" : ": does not fit");
}

void append_team_speed_text(struct buffer *text, const struct team_plan *team) {
    if (team->division.count > 1 && team->fits && team->alone_seconds > 0) {
        buffer_print(text, "\n         %.2g times that of the best device alone", team->alone_seconds / team->seconds);
    }
    if (team->division.count == 1 && team->all_can_share) {
        buffer_print(text, "\n         a larger --batch-tokens would give the devices more to do between exchanges");
    }
}

json_t *team_devices_json(const struct planned *planned) {
    json_t *list = json_array();
    for (const struct seat *seat = planned->fleet.seats; seat < planned->fleet.seats + planned->fleet.count; seat++) {
        const struct member_plan *member = member_at(planned->team, seat);
        // clang-format off
        json_t *json = json_pack("{ss sI sI sf sf sI si}",
                                 "name", seat->name.text,
                                 "peak_bytes", (json_int_t)(member ? member->plan.peak_bytes : 0),
                                 "budget_bytes", (json_int_t)(member ? &member->device : &seat->device)->budget_bytes,
                                 "share", member ? member->share : 0.0,
                                 "idle_share", idle_share(planned->team, member),
                                 "micro_batch_tokens", (json_int_t)(member ? member_micro_batch_tokens(member) : 0),
                                 "rank", seat->rank);
        // clang-format on
        if (json_array_append_new(list, json) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}
