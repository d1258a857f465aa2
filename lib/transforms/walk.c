/* Going over the nodes: for a record's length, for the worst case, and for the rows of a batch. */
#include "plan/lengths.h"
#include "transforms/pipeline.h"

static bool applies(const transform *self, const draw_key *key) {
    const transform *parent = self->parent;
    if (parent && !(applies(parent, key) && parent->type->pick(parent, key) == self->choice))
        return false;
    if (self->p >= 1)
        return true;
    random_stream random = draw_stream(key, RANDOM_APPLY);
    random.counter.v[3] = (uint64_t)self->purpose << 32 | (uint64_t)self->ordinal;
    return random_share(&random) < self->p;
}

/* ---- Lengths ------------------------------------------------------------------------------ */

static int64_t length_after(const pipeline_node *node, const draw_key *key, int64_t length) {
    const transform *owner = node->owner;
    if (!node->type->length ||
        (owner->type->lengths == DRAWS_LENGTHS && key->epoch == LENGTH_STORED))
        return length;
    int64_t changed = node->type->length(node, key, length);
    if (node->ignores_p || !transform_can_skip(owner))
        return changed;
    if (key->epoch >= 0)
        return applies(owner, key) ? changed : length;
    return key->epoch == LENGTH_LEAST ? size_min(changed, length) : size_max(changed, length);
}

static int64_t length_read(const pipeline_node *node, int64_t record) {
    const record_set *records = node->records;
    if (record != ANY_RECORD)
        return records->length(records->context, node->stored, record);
    const collate_field *field = &records->fields[node->stored];
    return field->ndim == 0 && node->is_array ? 1 : field->shape[0];
}

int64_t pipeline_length(const pipeline *self, int position, int64_t epoch, int64_t take) {
    const pipeline_node *node = &self->nodes[position];
    if (!node->type)
        return length_read(node, take_record(take));
    return length_after(node, &(draw_key){self->seed, epoch, take_record(take), take_repeat(take)},
                        pipeline_length(self, node->inputs[0], epoch, take));
}

int pipeline_basis(const pipeline *self, int node) {
    while (!self->nodes[node].is_basis)
        node = self->nodes[node].inputs[0];
    return node;
}

int pipeline_origin(const pipeline *self, int node) {
    while (self->nodes[node].type && !self->nodes[node].type->length)
        node = self->nodes[node].inputs[0];
    return node;
}

int64_t pipeline_derive(const pipeline *self, int position, int64_t length) {
    const pipeline_node *node = &self->nodes[position];
    if (node->is_basis)
        return length;
    return length_after(node, &(draw_key){self->seed, LENGTH_MOST, .record = ANY_RECORD},
                        pipeline_derive(self, node->inputs[0], length));
}

/* ---- The worst case ----------------------------------------------------------------------- */

int64_t pipeline_total(const pipeline *self, int position) {
    const pipeline_node *node = &self->nodes[position];
    if (!node->type)
        return node->owner ? SIZE_HUGE : node->records->fields[node->stored].total_length;
    if (node->type->length && !node->only_shortens)
        return SIZE_HUGE;
    return pipeline_total(self, node->inputs[0]);
}

void pipeline_bound(const pipeline *self, int64_t *longest) {
    draw_key key = {self->seed, LENGTH_MOST, .record = ANY_RECORD};
    for (int i = 0; i < self->node_count; i++) {
        const pipeline_node *node = &self->nodes[i];
        int64_t most = node->type ? length_after(node, &key, longest[node->inputs[0]])
                                  : length_read(node, ANY_RECORD);
        longest[i] = size_min(longest[i], most);
    }
}

static int64_t whole_of(const pipeline_node *node, int64_t length) {
    return node->facts.fixed_length ? node->facts.fixed_length : length;
}

/* A node that keeps a fixed length needs all of it, and any other only the row's own. */
static int64_t input_of(const pipeline_node *node, int64_t input_length) {
    bool is_kept = node->facts.fixed_length && !(node->op && node->op->kind == OP_FEATURES);
    return is_kept ? node->facts.fixed_length : input_length;
}

static int64_t most_needed(const pipeline_node *node, int input, int64_t made, int64_t longest) {
    int64_t all = input_of(node, longest);
    if (node->type->most_needed)
        return node->type->most_needed(node, input, made, all);
    return node->type->is_partial ? made : all;
}

void pipeline_bound_made(const pipeline *self, const int64_t *longest, int64_t *made) {
    for (int i = 0; i < self->node_count; i++)
        made[i] = 0;
    for (int i = self->needed_count - 1; i >= 0; i--) {
        int at = self->needed[i];
        const pipeline_node *node = &self->nodes[at];
        int64_t whole = whole_of(node, longest[at]);
        /* Two transforms can want parts that lie far apart. */
        if (node->is_delivered || node->readers > 1 || (node->type && !node->type->is_partial))
            made[at] = whole;
        else if (!node->shares_room)
            made[at] = size_min(made[at], whole);
        for (int j = 0; node->type && j < node->input_count; j++) {
            int input = node->inputs[j];
            int64_t most = most_needed(node, j, made[at], longest[input]);
            if (j == 0 && node->can_bypass)
                most = size_max(most, made[at]);
            made[input] = size_max(made[input], most);
        }
    }
}

/* ---- The rows of a batch ------------------------------------------------------------------ */

static void start_nodes(const transform *each, const row_state *row) {
    bool is_applied = applies(each, &row->key);
    applied_in(each, row)->integer = is_applied;
    for (size_t i = 0; i < each->type->draw_count; i++) {
        draw_value unset = {.integer = each->draws[i].unset};
        if (dtype_is_float(each->draws[i].dtype))
            unset.real = (double)each->draws[i].unset;
        for (int j = 0; j < each->draw_width; j++)
            draws_in(each, row, (int)i)[j] = unset;
    }
    for (const pipeline_node *node = each->nodes; node < each->nodes_end; node++) {
        row_shape *shape = &row->shapes[node->position];
        if (node->is_partner) { /* until its transform has drawn one */
            *shape = (row_shape){.record = -1};
        } else if (!node->type) {
            *shape = (row_shape){length_read(node, row->key.record), .record = row->key.record};
        } else {
            bool runs = is_applied || node->ignores_p;
            int64_t length = row->shapes[node->inputs[0]].length;
            if (runs && node->type->length)
                length = node->type->length(node, &row->key, length);
            *shape = (row_shape){length, .is_bypassed = !runs || !node->op};
        }
    }
}

row_span pipeline_needs(const pipeline_node *node, int input, const row_state *row) {
    if (node->type->needs)
        return node->type->needs(node, input, row);
    if (node->type->is_partial)
        return row->shapes[node->position].made;
    return (row_span){0, input_of(node, row->shapes[node->inputs[input]].length)};
}

static void widen(row_span *span, row_span more) {
    if (more.count == 0)
        return;
    if (span->count == 0) {
        *span = more;
        return;
    }
    int64_t end = size_max(span->first + span->count, more.first + more.count);
    span->first = size_min(span->first, more.first);
    span->count = end - span->first;
}

/* Carries what is delivered back to the pieces, so that no more is read than that needs. */
static void narrow(const pipeline *self, const row_state *row) {
    for (int i = 0; i < self->needed_count; i++)
        row->shapes[self->needed[i]].made = (row_span){0, 0};
    for (int i = self->needed_count - 1; i >= 0; i--) {
        const pipeline_node *node = &self->nodes[self->needed[i]];
        row_shape *shape = &row->shapes[node->position];
        bool runs = node->type && !shape->is_bypassed;
        if (node->is_delivered || (runs && !node->type->is_partial))
            shape->made = (row_span){0, whole_of(node, shape->length)};
        if (shape->is_bypassed)
            widen(&row->shapes[node->inputs[0]].made,
                  (row_span){shape->made.first + shape->shift, shape->made.count});
        for (int j = 0; runs && j < node->input_count; j++)
            widen(&row->shapes[node->inputs[j]].made, pipeline_needs(node, j, row));
    }
}

void pipeline_walk(const pipeline *self, const row_state *rows, int64_t count) {
    if (self->transform_count == 0)
        return;
    const row_state *end = rows + count;
    for (size_t i = 0; i < self->sets->field_count; i++) /* a crop goes by a field that it drops */
        for (const row_state *row = rows; !self->nodes[i].is_needed && row < end; row++)
            row->shapes[i] = (row_shape){.length = length_read(&self->nodes[i], row->key.record)};
    for (int i = 0; i < self->transform_count; i++) {
        const transform *each = self->transforms[i];
        for (const row_state *row = rows; row < end; row++)
            start_nodes(each, row);
        if (each->type->measure)
            each->type->measure(each, rows, count);
        for (const row_state *row = rows; each->type->draw && row < end; row++)
            if (applied_in(each, row)->integer)
                each->type->draw(each, row);
    }
    const pipeline_node *writers = self->transforms[self->transform_count - 1]->nodes_end;
    for (const row_state *row = rows; row < end; row++) {
        for (const pipeline_node *node = writers; node < self->nodes + self->node_count; node++)
            row->shapes[node->position] =
                (row_shape){.length = row->shapes[node->inputs[0]].length};
        narrow(self, row);
    }
}

void pipeline_describe_row(const pipeline *self, const pipeline_node *node, const row_state *row,
                           const op_row *into) {
    if (node->type->describe)
        node->type->describe(node, row, into);
    for (uint64_t rest = node->editors; rest; rest &= rest - 1) {
        const transform *each = self->transforms[__builtin_ctzll(rest)];
        each->type->edit(each, row, into);
    }
}
