/* SpecAugment's time warp: one frame moves, and both sides are stretched to fit. */
#include "transforms/table.h"

typedef struct {
    transform head;
    int64_t width;
} warp;

static const option keys[] = {KEY(warp, width, "width", INTEGER, RANGE(1, INT32_MAX), "80",
                                  "The furthest that the frame moves.")};

enum { FROM, TO };
static const draw_info draws[] = {{"from", COLLATE_INT64, 0}, {"to", COLLATE_INT64, 0}};

/* Both sides of the moved frame keep at least one frame. */
static void draw(const transform *self, const row_state *row) {
    int64_t reach = ((const warp *)self)->width, frames = row->shapes[self->input].length;
    if (frames <= 2 * reach + 1)
        return;
    random_stream random = draw_start(self, &row->key);
    int64_t from = reach + 1 + random_below(&random, frames - 2 * reach - 1);
    draws_in(self, row, FROM)->integer = from;
    draws_in(self, row, TO)->integer = from - reach + random_below(&random, 2 * reach + 1);
}

static void edit(const transform *self, const row_state *row, const op_row *into) {
    into->clip->warp_from = draws_in(self, row, FROM)->integer;
    into->clip->warp_to = draws_in(self, row, TO)->integer;
}

static collate_status configure(transform *self, pipeline *pipeline, collate_error *error) {
    pipeline_node *node;
    TRY(find_editor(self, pipeline, EDIT_WARP, true, &node, error));
    node->op->edits.warps = true;
    clock_note_warp(self, pipeline);
    return COLLATE_OK;
}

static collate_status from_options(transform *self, const settings *settings, int turn,
                                   collate_error *error) {
    (void)turn, (void)error;
    ((warp *)self)->width = settings->time_warp;
    self->option = settings->time_warp ? "time_warp" : NULL;
    return COLLATE_OK;
}

const transform_type warp_transform = {
    NAMED("warp", "Moves one frame along time, and stretches both sides linearly to fit. Draws: "
                  "from, to."),
    .size = sizeof(warp),
    KEYS(keys),
    .works_on = ON_FRAMES,
    .purpose = RANDOM_TIME_WARP,
    DRAWS(draws),
    .from_options = from_options,
    .configure = configure,
    .draw = draw,
    .edit = edit};
