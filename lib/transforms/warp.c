/* SpecAugment's time warp: one frame moves, and both sides are stretched to fit. */
#include "transforms/table.h"

typedef struct {
    transform head;
    int64_t reach;
} warp;

/* Both sides of the moved frame keep at least one frame. */
static void draw(const transform *self, const draw_key *key, clip_row *row, mask_span *masks) {
    (void)masks;
    int64_t reach = ((const warp *)self)->reach;
    if (row->own_frames <= 2 * reach + 1)
        return;
    random_stream random = draw_start(key, RANDOM_TIME_WARP);
    row->warp_from = reach + 1 + random_below(&random, row->own_frames - 2 * reach - 1);
    row->warp_to = row->warp_from - reach + random_below(&random, 2 * reach + 1);
}

static collate_status configure(pipeline *pipeline, const transform_inputs *inputs,
                                collate_error *error) {
    if (inputs->settings->time_warp == 0)
        return COLLATE_OK;
    int field;
    warp *self;
    TRY(need_frames(pipeline, inputs, "time_warp", &field, error));
    TRY(pipeline_add(pipeline, &warp_transform, sizeof *self, field, &self, error));
    self->reach = inputs->settings->time_warp;
    self->head.op->edits.warps = true;
    return COLLATE_OK;
}

const transform_type warp_transform = {.configure = configure, .draw = draw};
