#include "loader/bounds.h"

#include <stdlib.h>
#include <string.h>

enum { KEPT_BITS = 4, MOST_OWN_BOUNDS = 32 << (KEPT_BITS - 1) };

static collate_status make_room(batch_bounds *self, int count, const pipeline *pipeline,
                                collate_error *error) {
    self->rows = calloc((size_t)count, sizeof *self->rows);
    self->longest = calloc((size_t)count * (size_t)pipeline->node_count + 1, sizeof *self->longest);
    self->sums = calloc((size_t)count * (size_t)pipeline->node_count + 1, sizeof *self->sums);
    return self->rows && self->longest && self->sums ? COLLATE_OK : FAIL_MEMORY(error);
}

void bounds_free(batch_bounds *self) {
    free(self->rows);
    free(self->longest);
    free(self->sums);
    *self = (batch_bounds){0};
}

/* Any other node is longest where its input is, or reads records that no bucket knows. */
static bool is_measured(const pipeline_node *node) {
    return node->is_needed && node->is_array && !node->is_partner && node->is_basis &&
           (!node->type || node->owner->type->lengths != DRAWS_LENGTHS);
}

static void add_record(const pipeline *pipeline, int64_t record, int64_t *longest) {
    for (const int *node = pipeline->needed; node < pipeline->needed + pipeline->needed_count;
         node++)
        if (is_measured(&pipeline->nodes[*node]))
            longest[*node] =
                size_max(longest[*node], pipeline_length(pipeline, *node, LENGTH_MOST, record));
}

static void open_the_rest(const pipeline *pipeline, bool was_measured, int64_t *longest) {
    for (int i = 0; i < pipeline->node_count; i++)
        if (!was_measured || !is_measured(&pipeline->nodes[i]))
            longest[i] = SIZE_HUGE;
}

/* ---- The plan's --------------------------------------------------------------------------- */

static void add_to_buckets(batch_bounds *self, const plan *plan, const pipeline *pipeline,
                           int64_t record) {
    const plan_config *config = &plan->config;
    int last = plan_bucket_of(plan, &plan->edges, record, LENGTH_MOST), first = last;
    if (config->lengths.vary)
        first = plan_bucket_of(plan, &plan->edges, record, LENGTH_LEAST);
    for (int bucket = first; bucket <= last; bucket++)
        add_record(pipeline, record, bounds_longest(self, pipeline, bucket));
}

/* A record is in a bucket only while it is that short. */
static void apply_edges(const plan *plan, int bucket, int64_t *longest) {
    int by = plan->config.length.field, label = plan->config.label.field;
    if (by >= 0)
        longest[by] = size_min(longest[by], plan->edges.lengths[bucket]);
    if (plan->edges.are_nested)
        longest[label] = size_min(longest[label], plan->edges.labels[bucket]);
}

collate_status bounds_of_plan(batch_bounds *self, const plan *plan, const batch_layout *layout,
                              const settings *settings, collate_error *error) {
    const pipeline *pipeline = layout->pipeline;
    const plan_config *config = &plan->config;
    const roster *roster = &plan->roster;
    *self = (batch_bounds){.count = plan->edges.count,
                           .passes_totals = roster->repeats || config->lengths.vary ||
                                            settings->on_bad_record == BAD_RECORD_SKIP ||
                                            config->static_shapes || config->largest_first};
    TRY(make_room(self, self->count, pipeline, error));
    bool must_measure = self->count > 1 || roster->kept < roster->stored || config->lengths.vary ||
                        pipeline->user.resamples;
    for (int64_t i = 0; must_measure && i < roster->kept; i++)
        add_to_buckets(self, plan, pipeline, roster_kept(roster, i));
    for (int i = 0; i < self->count; i++) {
        int64_t *longest = bounds_longest(self, pipeline, i);
        self->rows[i] = plan->rows[i];
        open_the_rest(pipeline, must_measure, longest);
        apply_edges(plan, i, longest);
        pipeline_bound(pipeline, longest);
    }
    for (int i = 0; i < self->count * pipeline->node_count; i++)
        self->sums[i] = SIZE_HUGE;
    return COLLATE_OK;
}

void bounds_limit_sum(batch_bounds *self, const pipeline *pipeline, int node, int64_t limit) {
    for (int i = 0; i < self->count; i++)
        self->sums[i * pipeline->node_count + pipeline_origin(pipeline, node)] = limit;
}

/* ---- The caller's ------------------------------------------------------------------------- */

/* So that batches which differ a little share a bound, and seldom make it grow. */
static int64_t round_coarsely(int64_t size) {
    int spare_bits = 64 - __builtin_clzll((uint64_t)size | 1) - KEPT_BITS;
    return size_round_up(size, INT64_C(1) << size_max(spare_bits, 0));
}

static void add_sums(const pipeline *pipeline, const int64_t *takes, int64_t rows, int64_t *sums) {
    for (int node = 0; node < pipeline->node_count; node++) {
        const pipeline_node *each = &pipeline->nodes[node];
        bool is_known =
            each->is_needed && !each->is_partner && pipeline_origin(pipeline, node) == node;
        int64_t sum = is_known ? 0 : SIZE_HUGE;
        for (int64_t i = 0; is_known && i < rows; i++)
            sum = size_add(sum, pipeline_length(pipeline, node, LENGTH_MOST, takes[i]));
        sums[node] = size_max(sums[node], round_coarsely(sum));
    }
}

static int find_own_bound(batch_bounds *self, int first, int64_t rows) {
    rows = round_coarsely(rows);
    int at = first;
    while (at < self->count && self->rows[at] != rows)
        at++;
    self->count += at == self->count;
    self->rows[at] = rows;
    return at;
}

collate_status bounds_widen(const batch_bounds *bounds, const plan *plan, const pipeline *pipeline,
                            own_batches *own, batch_bounds *self, collate_error *error) {
    int first = plan->edges.count;
    size_t bytes = (size_t)bounds->count * sizeof(int64_t);
    *self = (batch_bounds){.count = bounds->count, .passes_totals = true};
    TRY(make_room(self, first + MOST_OWN_BOUNDS, pipeline, error));
    memcpy(self->rows, bounds->rows, bytes);
    memcpy(self->longest, bounds->longest, bytes * (size_t)pipeline->node_count);
    memcpy(self->sums, bounds->sums, bytes * (size_t)pipeline->node_count);
    for (int64_t step = 0; step < own->steps; step++) {
        const int64_t *offset = &own->offsets[step];
        own->buckets[step] = find_own_bound(self, first, offset[1] - offset[0]);
        add_sums(pipeline, own->takes + offset[0], offset[1] - offset[0],
                 self->sums + (ptrdiff_t)own->buckets[step] * pipeline->node_count);
        for (int64_t i = offset[0]; i < offset[1]; i++)
            add_record(pipeline, take_record(own->takes[i]),
                       bounds_longest(self, pipeline, own->buckets[step]));
    }
    for (int i = first; i < self->count; i++) {
        open_the_rest(pipeline, true, bounds_longest(self, pipeline, i));
        pipeline_bound(pipeline, bounds_longest(self, pipeline, i));
    }
    return COLLATE_OK;
}

bool bounds_equal(const batch_bounds *a, const batch_bounds *b, const pipeline *pipeline) {
    size_t bytes = (size_t)a->count * (size_t)pipeline->node_count * sizeof *a->longest;
    return a->count == b->count && memcmp(a->longest, b->longest, bytes) == 0 &&
           memcmp(a->sums, b->sums, bytes) == 0 && a->passes_totals == b->passes_totals;
}
