/* Why a run fits on no team, and the budgets with which it does. */
#include "plan/explaining.h"

#include "base/memory.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_RAISES = 4 };

static bool is_too_small(const struct member_plan *member) {
    return member->plan.peak_bytes > member->device.budget_bytes;
}

/* Gives the seats of `raised` what a team of all of them lacks. False if a card or a disk does not have it. */
static bool raise_budgets(struct fleet *raised, const struct team_plan *team) {
    const struct host_use *host = &team->fullest_host;
    bool has_room = host->disk_bytes <= host->device->disk_budget_bytes;
    int64_t lacking = max64(host->peak_bytes - host->budget_bytes, 0);
    for (int i = 0; i < raised->count; i++) {
        const struct member_plan *member = &team->members[i];
        int64_t own = member->plan.host_peak_bytes - device_host_budget(&member->device);
        lacking = max64(lacking, seat_has_stated_host(member->seat) ? 0 : own * raised->count);
    }
    for (int i = 0; i < raised->count; i++) {
        const struct member_plan *member = &team->members[i];
        struct seat *seat = &raised->seats[i];
        if (is_too_small(member) && (seat->has_stated_budget || device_is_gpu(&seat->device))) {
            seat->device.budget_bytes = round_up(member->plan.peak_bytes, MIB);
            has_room &= !device_is_gpu(&seat->device) || member->plan.peak_bytes <= seat->device.own.free_bytes;
        }
        seat->host_budget_bytes = !seat->has_host_limit ? INT64_MAX / 4
                                  : lacking > 0         ? round_up(seat->host_budget_bytes + lacking, MIB)
                                                        : seat->host_budget_bytes;
    }
    return has_room;
}

/* A list is for a rank's devices, unless each rank has one. */
static void append_budgets(const struct fleet *fleet, const struct fleet *raised, snug_error *error) {
    bool has_lists = fleet->ranks > 1 && fleet->count > fleet->ranks;
    bool raises_device = false;
    int64_t host_bytes = 0;
    for (int i = 0; i < fleet->count; i++) {
        const struct seat *seat = &raised->seats[i];
        raises_device |= seat->device.budget_bytes > fleet->seats[i].device.budget_bytes;
        if (seat->has_host_limit && seat->host_budget_bytes > fleet->seats[i].host_budget_bytes) {
            host_bytes = max64(host_bytes, seat->host_budget_bytes);
        }
    }
    error_append(error, "\nIt fits with");
    for (const struct seat *seat = raised->seats; raises_device && seat < raised->seats + raised->count; seat++) {
        bool ends_rank = seat + 1 == raised->seats + raised->count || seat[1].rank != seat->rank;
        error_append(error, "%s%" PRId64 "M%s",
                     seat == raised->seats           ? " --memory "
                     : has_lists && seat->index == 0 ? " and "
                                                     : ",",
                     divide_up(seat->device.budget_bytes, MIB),
                     has_lists && ends_rank ? format_label(" on rank %d", seat->rank).text : "");
    }
    if (host_bytes > 0) {
        error_append(error, " --host-memory %" PRId64 "M", divide_up(host_bytes, MIB));
    }
}

/* Other budgets move the cut, so they are tried before they are named. */
static void append_way_to_fit(const struct planned *planned, snug_error *error) {
    const struct fleet *fleet = &planned->fleet;
    snug_error failure = {0};
    struct planned other = {.request = planned->request, .fleet = *fleet, .parallel = planned->parallel};
    other.fleet.seats = memory_allocate(fleet->count, sizeof *fleet->seats, &failure);
    bool goes_on = other.fleet.seats != NULL;
    if (goes_on) {
        memcpy(other.fleet.seats, fleet->seats, (size_t)fleet->count * sizeof *fleet->seats);
    }
    for (int raises = 0; goes_on && raises < MOST_RAISES && !other.plan.fits; raises++) {
        goes_on =
            raise_budgets(&other.fleet, other.team ? other.team : planned->team) && planned_search(&other, &failure);
    }
    const struct host_use *host = &planned->team->fullest_host;
    if (failure.status != SNUG_OK) {
        *error = failure;
    } else if (other.plan.fits) {
        append_budgets(fleet, &other.fleet, error);
    } else {
        error_append(error, host->disk_bytes > host->device->disk_budget_bytes ? "\nTry a larger disk in --spill-dir"
                                                                               : "\nTry more devices");
    }
    planned_free(&other);
}

static void append_host_limit(const struct planned *planned, snug_error *error) {
    const struct host_use *host = &planned->team->fullest_host;
    struct label who = planned->fleet.ranks > 1 ? format_label("rank %d", host->rank) : format_label("the process");
    if (host->disk_bytes > host->device->disk_budget_bytes) {
        error_append(error, " %s offloads %s to %s, which has %s for it", who.text,
                     format_bytes((double)host->disk_bytes).text, host->device->spill_folder,
                     format_bytes((double)host->device->disk_budget_bytes).text);
    } else {
        error_append(error, " %s needs %s of the host's memory, in equal parts for its devices, and has %s", who.text,
                     format_bytes((double)host->peak_bytes).text, format_bytes((double)host->budget_bytes).text);
    }
}

const struct member_plan *team_explain_misfit(const struct planned *planned, snug_error *error) {
    const struct team_plan *team = planned->team;
    bool is_data = planned->parallel == PARALLEL_DATA;
    bool forbids = planned->request.forbids_offload;
    int too_small = 0;
    error_set(error, SNUG_NO_FIT, "%s does not fit on these %d devices%s%s%s:", planned->model_name,
              planned->fleet.count, is_data || forbids ? " with" : "", is_data ? " --parallel data" : "",
              forbids ? " --offload none" : "");
    for (const struct member_plan *member = team->members; member < team->members + team->division.count; member++) {
        if (member->plan.placement.is_oversized) {
            return member;
        }
        if (is_too_small(member)) {
            error_append(error, "%s %s needs %s and has %s", too_small++ ? ";" : "", member->seat->name.text,
                         format_bytes((double)member->plan.peak_bytes).text,
                         format_bytes((double)member->device.budget_bytes).text);
        }
    }
    if (too_small == 0) {
        append_host_limit(planned, error);
    }
    error_append(error, ".");
    append_way_to_fit(planned, error);
    return NULL;
}
