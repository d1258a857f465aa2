/* The largest batches that a loader must have room for: one for each bucket of its plan, and then
 * one for each number of rows among the caller's own batches. */
#pragma once

#include "loader/layout.h"
#include "plan/cursor.h"

/* Call bounds_free afterwards, even after a failure. */
collate_status bounds_of_plan(batch_bounds *bounds, const plan *plan, const batch_layout *layout,
                              const settings *settings, collate_error *error);
void bounds_limit_sum(batch_bounds *bounds, const pipeline *pipeline, int node, int64_t limit);
/* Makes `wider` from `bounds`, with room for these batches too, and gives each of them its bucket.
 * Call bounds_free afterwards, even after a failure. */
collate_status bounds_widen(const batch_bounds *bounds, const plan *plan, const pipeline *pipeline,
                            own_batches *own, batch_bounds *wider, collate_error *error);
bool bounds_equal(const batch_bounds *a, const batch_bounds *b, const pipeline *pipeline);
void bounds_free(batch_bounds *bounds);
