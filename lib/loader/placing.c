#include "loader/placing.h"

#include "loader/decoding.h"
#include "loader/resident.h"

static void locate(slot *self, int64_t row, const pipeline_node *node, int64_t record) {
    const record_set *records = node->records;
    *piece_of(self, row, node) = (piece){records->locate(records->context, node->stored, record),
                                         .is_blank = self->recipe.rows[row].is_blank};
}

static void start_rows(slot *self) {
    enum { LOOK_AHEAD = 4 }; /* rows; shuffled records miss the cache in every array of the index */
    const pipeline *pipeline = self->layout->pipeline;
    const record_set *records = pipeline->sets;
    const recipe *recipe = &self->recipe;
    for (int64_t i = 0; i < recipe->count; i++) {
        if (records->dataset && i + LOOK_AHEAD < recipe->count)
            dataset_prefetch(records->dataset, recipe->rows[i + LOOK_AHEAD].record);
        int64_t record = recipe->rows[i].record;
        self->keys[i] = records->key(records->context, record);
        __builtin_prefetch(self->keys[i]);
        self->rows[i] = (row_state){{pipeline->seed, recipe->epoch, record, recipe->rows[i].repeat},
                                    self->shapes + i * pipeline->node_count,
                                    self->draws + i * pipeline->draw_values};
        for (const pipeline_node *node = pipeline->nodes;
             node < pipeline->nodes + records->field_count; node++) {
            if (!node->is_needed)
                continue;
            locate(self, i, node, record);
            int64_t length = piece_of(self, i, node)->location.length;
            shapes_of(self, i)[node->position] = (row_shape){length, {0, length}, .record = record};
        }
    }
}

static inline piece *cut_piece(slot *self, int64_t row, const pipeline_node *node) {
    const row_shape *shape = &shapes_of(self, row)[node->position];
    piece *piece = piece_of(self, row, node);
    if (node->owner && shape->record >= 0)
        locate(self, row, node, shape->record);
    else if (node->owner)
        *piece = (struct piece){.location.dtype = COLLATE_FLOAT32};
    piece_cut(piece, &node->records->fields[node->stored], shape->made.first, shape->made.count);
    return piece;
}

void slot_hold_pieces(slot *self, hold *hold) {
    const pipeline *pipeline = self->layout->pipeline;
    start_rows(self);
    pipeline_walk(pipeline, self->rows, self->recipe.count);
    for (int64_t row = 0; row < self->recipe.count; row++) {
        for (int i = 0; i < pipeline->needed_count; i++) {
            const pipeline_node *node = needed_node(self, i);
            const piece *piece = node->type ? NULL : cut_piece(self, row, node);
            int64_t record = shapes_of(self, row)[node->position].record;
            if (piece && piece->location.is_remote &&
                !(self->resident && resident_find(self->resident, node, record)))
                reader_hold(hold, piece);
        }
    }
}

static void place_piece(slot *self, int64_t row, const pipeline_node *node) {
    const batch_layout *layout = self->layout;
    const row_shape *shape = &shapes_of(self, row)[node->position];
    const piece *piece = cut_piece(self, row, node);
    self->totals.stored_bytes += piece->bytes;

    row_place *place = &places_of(self, row)[node->position];
    *place = (row_place){node->position, piece->location.dtype, .held_at = -1, .staged_at = -1};
    const char *kept = layout->on_host ? piece->location.memory : NULL;
    if (self->resident && piece->bytes > 0 && !piece->location.memory && !piece->is_blank)
        kept = resident_find(self->resident, node, shape->record);
    if (layout->decoded_nodes > 0 && piece->bytes > 0 && !piece->is_blank &&
        decoding_takes(piece->location.form)) {
        decoding_place(self, piece, kept, place);
    } else if (kept) {
        place->address = kept + piece->skipped_bytes;
    } else if (layout->uses[node->position].is_staged) {
        place->staged_at = take_stage(self, piece->bytes);
        place->address = self->stage_address + place->staged_at;
    }
}

/* A worker reads a piece that an op needs all at once. */
static void hold_input(slot *self, int64_t row, int input, int64_t *held) {
    row_place *places = places_of(self, row), *holder = &places[places[input].holder];
    if (!holder->address && holder->held_at < 0)
        holder->held_at = take_room(
            held, piece_of(self, row, &self->layout->pipeline->nodes[holder->holder])->bytes);
}

static void place_result(slot *self, int64_t row, const pipeline_node *node, int64_t *held) {
    const row_shape *shapes = shapes_of(self, row), *shape = &shapes[node->position];
    row_place *places = places_of(self, row), *place = &places[node->position];
    const row_place *input = &places[node->inputs[0]];
    if (shape->is_bypassed) {
        int64_t skipped = shape->made.first + shape->shift - shapes[node->inputs[0]].made.first;
        *place = *input;
        place->offset += shape->made.count > 0 ? skipped * step_bytes(node, input) : 0;
        return;
    }
    for (int i = 0; i < node->input_count; i++)
        hold_input(self, row, node->inputs[i], held);
    *place =
        (row_place){node->position, node->op->kind == OP_GATHER ? input->dtype : COLLATE_FLOAT32,
                    .held_at = -1, .staged_at = -1};
    int64_t bytes = shape->made.count * step_bytes(node, place);
    if (node->writes_tensor)
        return;
    if (self->layout->uses[node->position].is_staged)
        place->address = self->scratch + take_room(&self->scratch_used, bytes);
    else
        place->held_at = take_room(held, bytes);
}

static bool place_row(slot *self, int64_t row) {
    const batch_layout *layout = self->layout;
    int64_t held = 0;
    for (int i = 0; i < layout->pipeline->needed_count; i++) {
        const pipeline_node *node = needed_node(self, i);
        if (node->type)
            place_result(self, row, node, &held);
        else
            place_piece(self, row, node);
    }
    if (self->resident)
        self->totals.resident_rows += resident_has(self->resident, self->recipe.rows[row].record);
    if (layout->audio >= 0 && pipeline_node_of(layout->pipeline, (size_t)layout->audio)->is_needed)
        self->totals.audio_samples += row_length(self, row, (size_t)layout->audio);
    return held <= layout->held_bytes;
}

bool slot_place_rows(slot *self) {
    start_rows(self);
    pipeline_walk(self->layout->pipeline, self->rows, self->recipe.count);
    decoding_start(self);
    bool fits = true;
    for (int64_t row = 0; row < self->recipe.count; row++)
        fits &= place_row(self, row);
    return fits;
}
