#include "transforms/pipeline.h"

#include <stdlib.h>

#include "base/size.h"
#include "plan/lengths.h"

/* ---- Building ----------------------------------------------------------------------------- */

collate_status pipeline_start(pipeline *self, const transform_inputs *inputs,
                              collate_error *error) {
    size_t count = inputs->field_count;
    *self = (pipeline){.seed = (uint64_t)inputs->settings->seed,
                       .fields = calloc(count + MOST_TRANSFORMS, sizeof *self->fields),
                       .nodes = calloc(count + MOST_TRANSFORMS, sizeof *self->nodes),
                       .audio = inputs->audio};
    if (!self->fields || !self->nodes)
        return FAIL_MEMORY(error);
    self->field_count = count;
    self->node_count = (int)count;
    for (int i = 0; i < self->node_count; i++) {
        self->fields[i] = (pipeline_field){.node = i, .rate = inputs->fields[i].sample_rate};
        self->nodes[i] = (pipeline_node){.input = -1, .source = i, .field = i};
    }
    return COLLATE_OK;
}

int pipeline_add_field(pipeline *self, const transform_inputs *inputs, const char *name) {
    int stored = fields_position(inputs->fields, inputs->field_count, name);
    return stored >= 0 ? stored : (int)self->field_count++;
}

collate_status pipeline_emit(pipeline *self, op_kind kind, const char *name, int input, int output,
                             collate_error *error) {
    const pipeline_node *from = pipeline_node_of(self, (size_t)input);
    op_spec *op = malloc(sizeof *op);
    if (!op)
        return FAIL_MEMORY(error);
    *op = (op_spec){.kind = kind, .width = 1};
    pipeline_node *node = &self->nodes[self->node_count];
    *node = (pipeline_node){.input = self->fields[input].node,
                            .source = from->source,
                            .field = output,
                            .transforms = from->transforms,
                            .name = name,
                            .op = op};
    self->fields[output].node = self->node_count++;
    if (output == self->audio && node_writes_tensor(node))
        return REFUSE(error, "option audio_field: field \"%s\" is to be computed", name);
    return COLLATE_OK;
}

collate_status pipeline_add(pipeline *self, const transform_type *type, size_t size, int field,
                            void *added, collate_error *error) {
    transform *fresh = calloc(1, size);
    if (!fresh)
        return FAIL_MEMORY(error);
    pipeline_node *node = pipeline_node_of(self, (size_t)field);
    *fresh = (transform){type, self->fields[field].node, node->op};
    node->transforms |= UINT64_C(1) << self->transform_count;
    self->transforms[self->transform_count++] = fresh;
    if (added)
        *(void **)added = fresh;
    return COLLATE_OK;
}

static void drop_instance(const pipeline *self, pipeline_node *node) {
    if (node->instance)
        self->backend->table->instance_destroy(self->backend->context, node->instance);
    node->instance = NULL;
}

void pipeline_free(pipeline *self) {
    for (int i = 0; i < self->node_count; i++) {
        op_spec *op = self->nodes[i].op;
        if (!op)
            continue;
        drop_instance(self, &self->nodes[i]);
        free(op->spectrogram.window);
        free(op->spectrogram.filters);
        free(op->spectrogram.weights);
        free(op->edits.moments);
        free(op->resampling.weights);
        free(op);
    }
    for (int i = 0; i < self->transform_count; i++)
        free(self->transforms[i]);
    free(self->nodes);
    free(self->fields);
    *self = (pipeline){0};
}

/* Doubling keeps a collator from making instances again and again. */
static int64_t grown(int64_t have, int64_t need) {
    return need <= have ? have : size_max(need, size_mul(have, 2));
}

collate_status pipeline_reserve(pipeline *self, int position, const backend *backend, int64_t rows,
                                int64_t longest, int64_t sum, collate_error *error) {
    pipeline_node *node = &self->nodes[position];
    op_spec *op = node->op;
    if (node->instance && rows <= op->rows && longest <= op->longest && sum <= op->sum)
        return COLLATE_OK;
    if (longest > LONGEST_OP_ROW)
        return REFUSE(error, "cannot compute %s for a record of length %lld; the most is %d",
                      node->name, (long long)longest, LONGEST_OP_ROW);
    drop_instance(self, node);
    self->backend = backend;
    op->rows = grown(op->rows, rows);
    op->longest = size_min(grown(op->longest, longest), LONGEST_OP_ROW);
    op->sum = grown(op->sum, sum);
    collate_status status =
        backend->table->instance_create(backend->context, op, &node->instance, error);
    if (status != COLLATE_OK) /* or one outsized batch would fail all that follow */
        op->rows = op->longest = op->sum = 0;
    return status;
}

/* ---- Walking ------------------------------------------------------------------------------ */

/* Takes the first transform out of a set of them; NULL if it is empty. */
static const transform *take_first(const pipeline *self, uint64_t *set) {
    if (*set == 0)
        return NULL;
    const transform *first = self->transforms[__builtin_ctzll(*set)];
    *set &= *set - 1;
    return first;
}

void pipeline_need(pipeline *self, size_t field) {
    for (int at = self->fields[field].node; at >= 0; at = self->nodes[at].input)
        self->nodes[at].is_needed = true;
}

int64_t pipeline_length(const pipeline *self, size_t field, int64_t epoch, int64_t record,
                        int64_t length) {
    draw_key key = {self->seed, epoch, record};
    uint64_t rest = pipeline_node_of(self, field)->transforms;
    for (const transform *each; (each = take_first(self, &rest));)
        if (each->type->length && !(each->type->augments && epoch == LENGTH_STORED))
            length = each->type->length(each, &key, length);
    return length;
}

int64_t pipeline_derive(const pipeline *self, size_t field, int64_t source_length) {
    return pipeline_length(self, field, LENGTH_STORED, 0, source_length);
}

int64_t pipeline_most_before(const pipeline *self, int node, int64_t length) {
    const pipeline_node *last = pipeline_node_of(self, (size_t)self->nodes[node].source);
    uint64_t later = last->transforms & ~self->nodes[node].transforms;
    for (int i = self->transform_count - 1; i >= 0; i--) {
        const transform *each = self->transforms[i];
        if (later >> i & 1 && each->type->most_input)
            length = each->type->most_input(each, length);
    }
    return length;
}

bool pipeline_augments(const pipeline *self, size_t field) {
    uint64_t rest = pipeline_node_of(self, field)->transforms;
    for (const transform *each; (each = take_first(self, &rest));)
        if (each->type->augments)
            return true;
    return false;
}

static bool can_lengthen(const pipeline *self, const pipeline_node *node) {
    for (; node->op; node = &self->nodes[node->input])
        if (node->op->kind != OP_FRAME_EDITS)
            return true;
    return false;
}

void pipeline_describe(const pipeline *self, const collate_field *stored, collate_field *fields) {
    for (size_t i = 0; i < self->field_count; i++) {
        const collate_field *source = &stored[pipeline_source(self, i)];
        fields[i] = self->fields[i].computed.name ? self->fields[i].computed : *source;
        fields[i].shape[0] = pipeline_length(self, i, LENGTH_MOST, 0, source->shape[0]);
        if (can_lengthen(self, pipeline_node_of(self, i)))
            fields[i].total_length = SIZE_HUGE;
    }
}

void pipeline_choose(const pipeline *self, int64_t epoch, int64_t record, row_shape *shapes) {
    draw_key key = {self->seed, epoch, record};
    int newest = -1; /* a node's first transform comes before those of any later node */
    for (int i = 0; i < self->transform_count; i++) {
        const transform *each = self->transforms[i];
        const pipeline_node *node = &self->nodes[each->node];
        if (!node->is_needed)
            continue;
        row_shape *row = &shapes[each->node];
        if (node->op && each->node > newest) {
            const row_shape *input = &shapes[node->input];
            *row = (row_shape){.length = input->length, .from = input->from, .to = input->to};
            newest = each->node;
        }
        if (each->type->choose)
            each->type->choose(each, &key, row, &shapes[node->source]);
        if (each->type->length)
            row->length = each->type->length(each, &key, row->length);
    }
}

void pipeline_draw(const pipeline *self, int node, int64_t epoch, int64_t record, clip_row *row,
                   mask_span *masks) {
    draw_key key = {self->seed, epoch, record};
    uint64_t rest = self->nodes[node].transforms;
    for (const transform *each; (each = take_first(self, &rest));)
        if (each->node == node && each->type->draw)
            each->type->draw(each, &key, row, masks);
}

int pipeline_identify(const pipeline *self, json_t *identity) {
    int failed = 0;
    for (int i = 0; i < self->transform_count; i++)
        if (self->transforms[i]->type->identify)
            failed |= self->transforms[i]->type->identify(self->transforms[i], identity);
    return failed;
}
