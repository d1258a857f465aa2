/* The first step of laying out a slot: each row's pieces, and where the values of its nodes go. */
#pragma once

#include "loader/slot.h"

/* Walks the pipeline, and takes room in the stage and the scratch, which the caller must check.
 * False if a worker could not hold a row. */
bool slot_place_rows(slot *slot);

static inline const pipeline_node *needed_node(const slot *self, int position) {
    const pipeline *pipeline = self->layout->pipeline;
    return &pipeline->nodes[pipeline->needed[position]];
}

static inline row_place *places_of(const slot *self, int64_t row) {
    return &self->places[row * self->layout->pipeline->node_count];
}

static inline int64_t take_stage(slot *self, int64_t bytes) {
    int64_t at = self->stage_used;
    self->stage_used += size_round_up(bytes, PAD_ROW_ALIGNMENT);
    return at;
}

static inline int64_t step_bytes(const pipeline_node *node, const row_place *place) {
    return node->facts.width * dtype_size(place->dtype);
}

static inline int64_t take_room(int64_t *used, int64_t bytes) {
    int64_t at = *used;
    *used += size_round_up(bytes, HELD_ALIGNMENT);
    return at;
}
