/* What the words for one device and for several have in common. */
#pragma once

#include "plan/explain.h"

/* Ends a line about micro-batches with the group and the recomputation. */
void append_savings_text(struct buffer *text, const struct plan *plan);
void append_device_memory_text(struct buffer *text, const char *heading, const struct plan *plan,
                               const struct device *device);
void append_offload_text(struct buffer *text, const struct plan *plan, const struct device *device,
                         const struct cost *cost, bool is_member);

/* "none", "data" or "pipeline". `team` may be NULL. */
const char *team_manner(const struct team_plan *team);
void append_team_text(struct buffer *text, const struct planned *planned);
void append_team_speed_text(struct buffer *text, const struct team_plan *team);
json_t *team_devices_json(const struct planned *planned);
/* Says which devices are too small, and leaves the sentence on what would fit open. If the limit is a driver's
 * largest buffer, it returns that member instead. The status is SNUG_NO_FIT, unless a search for budgets failed. */
const struct member_plan *team_explain_misfit(const struct planned *planned, snug_error *error);
