/* The time of an update on several devices, from the cost of each one's own program. */
#include "plan/shares.h"
#include "plan/teaming.h"

#include <math.h>

enum { MOST_DEALT = 4096 };

/* Of a micro-batch. Gradients travel during the last one's backward pass. */
static const double SHARE_BACKWARD = 0.6;

static double all_tokens(const struct plan_request *request) {
    return (double)(request->tokens + request->prompt_tokens);
}

double member_seconds_per_token(const struct member_plan *member) {
    return (member->cost.seconds - member->cost.updating_seconds) / all_tokens(&member->request);
}

/* Per second, to other ranks; infinite if there are none. */
static double network_bytes(const struct team_plan *team, const struct member_plan *member) {
    double rate = INFINITY;
    for (const struct member_plan *other = team->members; other < team->members + team->division.count; other++) {
        if (other->seat->rank != member->seat->rank) {
            rate = fmin(rate, fmin(member->seat->link_bytes, other->seat->link_bytes));
        }
    }
    return rate;
}

/* Deals the examples as a run would. Returns the time until the last gradient is whole. */
static double deal_examples(const struct team_plan *team, const struct plan_request *request, double *shares) {
    struct shares dealer = {team->division.count};
    int64_t tokens = request->tokens + request->prompt_tokens;
    int64_t length = max64(request->usual_length ? request->usual_length : request->context, tokens / MOST_DEALT);
    double seconds = 0;
    for (int i = 0; i < dealer.count; i++) {
        dealer.paces[i].seconds_per_token = member_seconds_per_token(&team->members[i]);
    }
    for (int64_t dealt = 0; dealt < tokens; dealt += length) {
        shares_deal(&dealer, min64(length, tokens - dealt));
    }
    for (int i = 0; i < dealer.count; i++) {
        shares[i] = (double)dealer.paces[i].tokens / (double)tokens;
        seconds = fmax(seconds, (double)dealer.paces[i].tokens * dealer.paces[i].seconds_per_token);
    }
    return seconds;
}

/* The first micro-batch passes through every part, and the slowest part or link sets the pace of the others. */
static double fill_pipeline(const struct team_plan *team, const struct plan_request *request, double *shares) {
    double tokens = fmin((double)member_micro_batch_tokens(team->members), all_tokens(request));
    double passage = 0;
    double slowest = 0;
    double flops = 0;
    for (const struct member_plan *member = team->members; member < team->members + team->division.count; member++) {
        double computing = tokens * member_seconds_per_token(member);
        double sending = (double)member->plan.exchange.passed_bytes /
                         fmin(member->device.rates.copy_bytes, network_bytes(team, member));
        passage += computing + sending;
        slowest = fmax(slowest, fmax(computing, sending));
        flops += member->cost.flops;
    }
    for (int i = 0; i < team->division.count; i++) {
        shares[i] = team->members[i].cost.flops / flops;
    }
    return passage + (all_tokens(request) / tokens - 1) * slowest;
}

/* Each member adds its gradients to their owners' sums, and then collects the weights that others own. An owner's link
 * to other ranks carries what it owns once for each of them. */
static double exchange_seconds(const struct team_plan *team) {
    const struct division *division = &team->division;
    double longest = 0;
    for (const struct member_plan *member = team->members; member < team->members + division->count; member++) {
        const struct device_rates *rates = &member->device.rates;
        const struct exchange_sizes *sizes = &member->plan.exchange;
        int64_t foreign = sizes->shared_bytes - sizes->owned_bytes;
        int64_t others = division->is_pipeline ? 1 : division->count - 1;
        double network = (double)max64(foreign, others * sizes->owned_bytes) / network_bytes(team, member);
        double rate = fmin(rates->copy_bytes, member->device.copies_beside_work ? rates->host_bytes : INFINITY);
        double last_tokens = fmin((double)member_micro_batch_tokens(member), all_tokens(&member->request));
        double hidden = division->is_pipeline ? 0 : SHARE_BACKWARD * last_tokens * member_seconds_per_token(member);
        double gradients = fmax((double)sizes->shared_bytes / rate, network);
        longest = fmax(longest, fmax(gradients - hidden, 0) + fmax((double)foreign / rate, network));
    }
    return longest;
}

static double predict(const struct team_plan *team, const struct plan_request *request, double *shares) {
    double updating = 0;
    for (int i = 0; i < team->division.count; i++) {
        updating = fmax(updating, team->members[i].cost.updating_seconds);
    }
    return (team->division.is_pipeline ? fill_pipeline : deal_examples)(team, request, shares) +
           exchange_seconds(team) + updating;
}

double team_update_seconds(const struct team_plan *team, const struct plan_request *request) {
    double shares[MOST_PARTS];
    return predict(team, request, shares);
}

void team_predict(struct team_plan *team, const struct plan_request *request) {
    double shares[MOST_PARTS] = {0};
    team->seconds = predict(team, request, shares);
    team->exchange_seconds = exchange_seconds(team);
    for (int i = 0; i < team->division.count; i++) {
        struct member_plan *member = &team->members[i];
        double tokens = all_tokens(request) * (team->division.is_pipeline ? 1 : shares[i]);
        member->share = shares[i];
        member->busy_seconds = tokens * member_seconds_per_token(member) + member->cost.updating_seconds;
    }
}
