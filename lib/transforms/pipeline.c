/* Building the nodes, and their ops' instances. */
#include "transforms/pipeline.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/suggest.h"
#include "plan/lengths.h"
#include "transforms/table.h"

/* ---- Adding nodes ------------------------------------------------------------------------- */

static collate_status next_node(pipeline *self, pipeline_node **node, collate_error *error) {
    if (self->node_count == (int)self->sets->field_count + MOST_ADDED_NODES)
        return REFUSE(error, "the list needs more than %d steps for a record. Make it shorter.",
                      MOST_ADDED_NODES);
    *node = &self->nodes[self->node_count];
    (*node)->position = self->node_count++;
    return COLLATE_OK;
}

static bool rate_varies(const record_set *records, size_t field) {
    int first = records->rate_at(records->context, field, 0), rate = first;
    for (int64_t i = 1; rate == first && rate >= 0; i++)
        rate = records->rate_at(records->context, field, i);
    return rate >= 0;
}

collate_status pipeline_add_read(pipeline *self, const transform *owner, const record_set *records,
                                 size_t stored, pipeline_node **added, collate_error *error) {
    TRY(next_node(self, added, error));
    const collate_field *field = &records->fields[stored];
    bool varies = field->is_audio && rate_varies(records, stored);
    **added = (pipeline_node){.position = (*added)->position,
                              .facts = {.width = field_width(field),
                                        .is_audio = field->is_audio,
                                        .rate = varies ? 0 : field->sample_rate,
                                        .rate_varies = varies,
                                        .clock = NO_CLOCK},
                              .is_array = owner || field->ndim > 0,
                              .source = (*added)->position,
                              .records = records,
                              .stored = stored,
                              .piece = self->piece_count++,
                              .owner = owner,
                              .is_basis = true,
                              .field = owner ? owner->input_field : (int)stored};
    return COLLATE_OK;
}

collate_status pipeline_start(pipeline *self, const record_set *records, collate_error *error) {
    size_t most = records->field_count + MOST_ADDED_NODES;
    self->fields = calloc(records->field_count + 2 * (size_t)MOST_TRANSFORMS, sizeof *self->fields);
    self->nodes = calloc(most, sizeof *self->nodes);
    self->needed = calloc(most, sizeof *self->needed);
    if (!self->fields || !self->nodes || !self->needed)
        return FAIL_MEMORY(error);
    self->sets[self->set_count++] = *records;
    self->audio = records->audio;
    self->clock_count = 1;
    for (size_t i = 0; i < records->field_count; i++) {
        pipeline_node *node;
        TRY(pipeline_add_read(self, NULL, self->sets, i, &node, error));
        clock_place(self, node);
        self->fields[self->field_count++] =
            (pipeline_field){records->fields[i].name, .node = (int)i};
    }
    return COLLATE_OK;
}

static void note_reader(pipeline_node *input, const transform *reader) {
    input->readers += input->last_reader != reader;
    input->last_reader = reader;
}

void pipeline_add_input(pipeline *self, pipeline_node *node, int input) {
    node->inputs[node->input_count++] = input;
    note_reader(&self->nodes[input], node->owner);
    if (node->op && !op_can_write_tensor(node->op) && node->op->kind != OP_GATHER)
        node->op->term_count = node->input_count;
}

collate_status pipeline_add_node(pipeline *self, const transform *owner, const node_type *type,
                                 int input, pipeline_node **added, collate_error *error) {
    TRY(next_node(self, added, error));
    const pipeline_node *from = &self->nodes[input];
    pipeline_node *node = *added;
    *node = (pipeline_node){.position = node->position,
                            .facts = from->facts,
                            .is_array = true,
                            .source = from->source,
                            .records = from->records,
                            .stored = from->stored,
                            .is_partner = from->is_partner,
                            .shares_room = from->shares_room,
                            .type = type,
                            .owner = owner,
                            .can_bypass = type->can_bypass || transform_can_skip(owner),
                            .is_basis = owner->type->lengths == DRAWS_LENGTHS,
                            .field = from->field};
    if (type->kind != NO_OP) {
        node->op = calloc(1, sizeof *node->op);
        if (!node->op)
            return FAIL_MEMORY(error);
        node->op->kind = type->kind;
        node->op->width = (int)size_min(from->facts.width, INT32_MAX);
        node->facts.is_computed |= type->kind != OP_GATHER;
    }
    pipeline_add_input(self, node, input);
    return COLLATE_OK;
}

int pipeline_find(const pipeline *self, const char *name) {
    for (size_t i = 0; i < self->field_count; i++)
        if (strcmp(self->fields[i].name, name) == 0)
            return (int)i;
    return -1;
}

collate_status pipeline_take_field(const pipeline *self, transform *taker, const char *name,
                                   collate_error *error) {
    int field = pipeline_find(self, name);
    if (field < 0) {
        suggestion meant = {.word = name};
        for (size_t i = 0; i < self->field_count; i++)
            suggest_offer(&meant, self->fields[i].name);
        error_set(error, COLLATE_ERROR_ARGUMENT, "there is no field \"%s\" at that point.", name);
        if (meant.best)
            error_append(error, " Did you mean \"%s\"?", meant.best);
        for (size_t i = 0; !meant.best && i < self->field_count; i++)
            error_append(error, "%s \"%s\"", i ? "," : " The fields are", self->fields[i].name);
        return COLLATE_ERROR_ARGUMENT;
    }
    const pipeline_node *node = pipeline_node_of(self, (size_t)field);
    if (!node->is_array)
        return REFUSE(error, "field \"%s\" is not an array", name);
    const collate_field *stored = &node->records->fields[node->stored];
    if (taker->json && node->facts.is_audio && node->facts.width > MOST_CHANNELS &&
        stored->shape[0] <= MOST_CHANNELS)
        return REFUSE(error,
                      "field \"%s\" would have %lld channels of at most %lld samples. Audio is "
                      "[samples, channels], so transpose it.",
                      name, (long long)node->facts.width, (long long)stored->shape[0]);
    taker->input_field = field;
    taker->input = node->position;
    return COLLATE_OK;
}

collate_status pipeline_emit(pipeline *self, transform *owner, const node_type *type, int field,
                             const char *output, pipeline_node **added, collate_error *error) {
    const pipeline_field *from = &self->fields[field];
    int64_t width = self->nodes[from->node].facts.width;
    if (type->kind != NO_OP && (width == 0 || width > MOST_EDITED_BINS))
        return REFUSE(error, "%s needs 1 to %d values in a step of field \"%s\"", owner->subject,
                      MOST_EDITED_BINS, from->name);
    int into = output ? pipeline_find(self, output) : field;
    const transform *giver = into < 0 ? NULL : pipeline_node_of(self, (size_t)into)->owner;
    if (giver && into != field && transform_can_skip(owner))
        return REFUSE(error,
                      "field \"%s\" is given by %s too, and would be lost wherever this does not "
                      "apply. Give each its own name, or give their one_of the output.",
                      output, giver->place);
    TRY(pipeline_add_node(self, owner, type, from->node, added, error));
    if (into < 0) {
        into = (int)self->field_count++;
        self->fields[into].name = output;
    }
    self->fields[into].left_by = from->left_by;
    self->fields[into].node = (*added)->position;
    (*added)->field = into;
    if (field == owner->input_field && owner->node < 0)
        owner->node = (*added)->position;
    return COLLATE_OK;
}

/* ---- After the last transform ------------------------------------------------------------- */

static bool can_write_tensor(const pipeline_node *node) {
    return node->op && op_can_write_tensor(node->op) && !node->can_bypass && node->readers == 0;
}

static void mark_needed(pipeline *self) {
    for (int i = 0; i < self->node_count; i++) {
        pipeline_node *node = &self->nodes[i];
        node->is_needed = node->is_delivered = false;
        node->readers = 0;
        node->last_reader = NULL;
    }
    for (size_t i = 0; i < self->field_count; i++)
        if (selection_wants(self->settings, self->fields[i].name))
            pipeline_node_of(self, i)->is_needed = pipeline_node_of(self, i)->is_delivered = true;
    for (int i = self->node_count - 1; i >= 0; i--) {
        const pipeline_node *node = &self->nodes[i];
        for (int j = 0; node->is_needed && j < node->input_count; j++) {
            self->nodes[node->inputs[j]].is_needed = true;
            self->nodes[node->inputs[j]].feeds_op |= node->op || node->feeds_op;
            note_reader(&self->nodes[node->inputs[j]], node->owner);
        }
    }
}

/* Padding would give the frames after a row's own another value than the fixed length needs. */
static collate_status add_writers(pipeline *self, collate_error *error) {
    static const node_type copy = {.kind = OP_FRAME_EDITS};
    for (size_t i = 0; i < self->field_count; i++) {
        pipeline_node *last = pipeline_node_of(self, i), *writer;
        if (!last->is_delivered || !last->facts.fixed_length || can_write_tensor(last))
            continue;
        TRY(pipeline_add_node(self, last->owner, &copy, last->position, &writer, error));
        writer->ignores_p = true;
        writer->can_bypass = false;
        self->fields[i].node = writer->position;
    }
    return COLLATE_OK;
}

static collate_status add_draw(pipeline *self, const transform *owner, const char *name,
                               pipeline_draw draw, collate_error *error) {
    if (asprintf(&draw.name, "%s.%s", owner->name, name) < 0)
        return FAIL_MEMORY(error);
    self->draws[self->draw_count++] = draw;
    if (pipeline_find(self, draw.name) >= 0 || pipeline_find(self, owner->name) >= 0)
        return REFUSE(error, "%s: a field has the name \"%s\" too. Give it another name.",
                      owner->place, pipeline_find(self, draw.name) >= 0 ? draw.name : owner->name);
    return COLLATE_OK;
}

static collate_status list_draws(pipeline *self, collate_error *error) {
    size_t most = 1;
    for (int i = 0; i < self->transform_count; i++)
        most += 1 + self->transforms[i]->type->draw_count;
    self->draws = calloc(most, sizeof *self->draws);
    if (!self->draws)
        return FAIL_MEMORY(error);
    for (int i = 0; i < self->transform_count; i++) {
        transform *each = self->transforms[i];
        each->draws_at = self->draw_values++;
        if (each->name)
            TRY(add_draw(self, each, "applied",
                         (pipeline_draw){.dtype = COLLATE_BOOL, .at = each->draws_at}, error));
        for (size_t j = 0; j < each->type->draw_count; j++) {
            pipeline_draw draw = {NULL, each->draws[j].dtype, self->draw_values,
                                  each->draws_lists ? each->draw_width : 0};
            self->draw_values += each->draw_width;
            if (each->name && each->draws[j].name && each->draw_width > 0)
                TRY(add_draw(self, each, each->draws[j].name, draw, error));
        }
    }
    return COLLATE_OK;
}

static bool has_effect(const pipeline *self, const transform *each) {
    bool is_needed = each->node < 0 || self->nodes[each->node].is_needed;
    for (const pipeline_node *node = each->nodes; node < each->nodes_end; node++)
        is_needed |= node->is_needed;
    return is_needed;
}

collate_status pipeline_finish(pipeline *self, collate_error *error) {
    mark_needed(self);
    TRY(add_writers(self, error));
    mark_needed(self);
    for (pipeline_node *node = self->nodes; node < self->nodes + self->node_count; node++) {
        node->writes_tensor = node->is_delivered && can_write_tensor(node);
        if (node->is_needed && node->is_array)
            self->needed[self->needed_count++] = node->position;
    }
    for (int i = 0; i < self->transform_count; i++) {
        const transform *each = self->transforms[i];
        if (each->json && !has_effect(self, each))
            log_message(COLLATE_LOG_WARNING,
                        "%s has no effect: nothing that is delivered comes from field \"%s\" after "
                        "it. Check the order of the list, and the option fields.",
                        each->place, self->fields[self->nodes[each->node].field].name);
    }
    return list_draws(self, error);
}

void pipeline_describe(const pipeline *self, collate_field *fields) {
    const record_set *records = self->sets;
    for (size_t i = 0; i < self->field_count; i++) {
        const pipeline_node *node = pipeline_node_of(self, i);
        const node_facts *facts = &node->facts;
        collate_field *field = &fields[i];
        *field = records->fields[node->stored];
        if (facts->ndim)
            *field = (collate_field){.dtype = field->dtype,
                                     .ndim = facts->ndim,
                                     .shape = {0, facts->ndim > 1 ? facts->width : 0},
                                     .classes = field->classes,
                                     .class_count = field->class_count};
        field->name = i < records->field_count ? records->fields[i].name : self->fields[i].name;
        field->is_audio = facts->is_audio;
        field->sample_rate = facts->is_audio ? (int)facts->rate : 0;
        if (facts->is_float32)
            field->dtype = COLLATE_FLOAT32;
        field->shape[0] = pipeline_length(self, node->position, LENGTH_MOST, ANY_RECORD);
        field->total_length = pipeline_total(self, node->position);
    }
}

/* ---- Instances ---------------------------------------------------------------------------- */

static void drop_instance(const pipeline *self, pipeline_node *node) {
    if (node->instance)
        self->backend->table->instance_destroy(self->backend->context, node->instance);
    node->instance = NULL;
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
    const transform_type *type = node->owner->type;
    if (longest > LONGEST_OP_ROW)
        return REFUSE(error, "cannot compute %s for a record of length %lld; the most is %d",
                      type->gives ? type->gives : type->info.topic, (long long)longest,
                      LONGEST_OP_ROW);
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

void pipeline_free_nodes(pipeline *self) {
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
    for (int i = 1; i < self->set_count; i++)
        collate_dataset_close((collate_dataset *)self->sets[i].dataset);
    for (int i = 0; i < self->draw_count; i++)
        free(self->draws[i].name);
    free(self->draws);
    free(self->needed);
    free(self->nodes);
    free(self->fields);
}
