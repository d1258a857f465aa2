/* blueprint_bound: the largest batch that each bucket can have in any epoch. Slots are sized by it,
 * and static_shapes pads to it. */
#include <stdlib.h>

#include "loader/blueprint.h"

static void add_record(blueprint *self, int64_t record) {
    const plan *plan = &self->plan;
    size_t fields = self->spec.field_count;
    int last = plan_bucket_of(plan, &plan->edges, record, LENGTH_MOST);
    int first =
        self->lengths.vary ? plan_bucket_of(plan, &plan->edges, record, LENGTH_LEAST) : last;
    for (size_t field = 0; field < fields; field++) {
        if (!spec_reads_array(&self->spec, field))
            continue;
        int64_t length = length_of(&self->lengths, (int)field, record, LENGTH_MOST);
        for (int bucket = first; bucket <= last; bucket++) {
            int64_t *longest = &self->longest[(size_t)bucket * fields + field];
            *longest = size_max(*longest, length);
        }
    }
}

/* A computed field follows its source, and a record is in a bucket only while it is that short. */
static void complete(const blueprint *self, int bucket, bool was_measured, int64_t *longest) {
    const batch_spec *spec = &self->spec;
    for (size_t field = 0; field < spec->field_count; field++)
        if (!was_measured || !spec_reads_array(spec, field))
            longest[field] = spec->fields[field].shape[0];
    int by = self->plan.config.length.field;
    if (by >= 0)
        longest[by] = size_min(longest[by], self->plan.edges.lengths[bucket]);
    for (size_t field = 0; field < spec->field_count; field++)
        longest[field] = spec_length(spec, field, longest[spec_source(spec, field)]);
}

static collate_status list_shapes(blueprint *self, collate_error *error) {
    const batch_spec *spec = &self->spec;
    for (size_t i = 0; i < spec->tensor_count; i++)
        self->array_count += role_has_op(spec->tensors[i].role);
    collate_tensor *shape = self->shapes =
        calloc((size_t)self->bounds.count * self->array_count + 1, sizeof *shape);
    if (!shape)
        return FAIL_MEMORY(error);
    for (int bucket = 0; bucket < self->bounds.count; bucket++) {
        for (const tensor_spec *tensor = spec->tensors; tensor < spec->tensors + spec->tensor_count;
             tensor++) {
            if (!role_has_op(tensor->role))
                continue;
            int64_t rows = self->bounds.rows[bucket];
            int64_t longest = blueprint_longest(self, bucket)[tensor->field];
            *shape = (collate_tensor){.name = tensor->name, .dtype = tensor->dtype};
            spec_set_shape(spec, tensor, rows, longest, size_mul(rows, longest), shape++);
        }
    }
    return COLLATE_OK;
}

collate_status blueprint_bound(blueprint *self, const settings *settings, collate_error *error) {
    const plan *plan = &self->plan;
    const roster *roster = &plan->roster;
    size_t fields = self->spec.field_count;
    self->longest = calloc((size_t)plan->edges.count * fields + 1, sizeof *self->longest);
    if (!self->longest)
        return FAIL_MEMORY(error);
    bool must_measure =
        plan->edges.count > 1 || roster->kept < roster->stored || self->lengths.vary;
    for (int64_t i = 0; must_measure && i < roster->kept; i++)
        add_record(self, roster_kept(roster, i));
    for (int i = 0; i < plan->edges.count; i++)
        complete(self, i, must_measure, self->longest + (size_t)i * fields);
    self->bounds = (batch_bounds){
        .count = plan->edges.count,
        .rows = plan->rows,
        .longest = self->longest,
        .passes_totals = roster->repeats || settings->on_bad_record == BAD_RECORD_SKIP ||
                         self->lengths.vary || plan->config.static_shapes ||
                         plan->config.largest_first};
    return list_shapes(self, error);
}
