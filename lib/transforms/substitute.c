/* WeNet's spec_sub: runs of frames give way to earlier ones. */
#include "transforms/table.h"

typedef struct {
    transform head;
    int64_t count, width;
} substitute;

static const option keys[] = {
    KEY(substitute, count, "count", INTEGER, RANGE(0, 1024), "3", "How many runs."),
    KEY(substitute, width, "width", INTEGER, RANGE(1, INT32_MAX), "30",
        "The longest run, in frames.")};

enum { START, WIDTH, DISTANCE };
static const draw_info draws[] = {
    {"start", COLLATE_INT64, 0}, {"width", COLLATE_INT64, 0}, {"distance", COLLATE_INT64, 0}};

static void draw(const transform *self, const row_state *row) {
    int64_t frames = row->shapes[self->input].length;
    random_stream random = draw_start(self, &row->key);
    for (int i = 0; i < self->draw_width && frames > 0; i++) {
        int64_t start = random_below(&random, frames);
        int64_t width = 1 + random_below(&random, ((const substitute *)self)->width);
        draws_in(self, row, START)[i].integer = start;
        draws_in(self, row, WIDTH)[i].integer = size_min(width, frames - start);
        draws_in(self, row, DISTANCE)[i].integer = random_below(&random, start + 1);
    }
}

static void describe(const pipeline_node *node, const row_state *row, const op_row *into) {
    const transform *self = node->owner;
    for (int i = 0; i < self->draw_width; i++)
        into->spans[i] = (frame_span){(int32_t)draws_in(self, row, START)[i].integer,
                                      (int32_t)draws_in(self, row, WIDTH)[i].integer,
                                      (int32_t)draws_in(self, row, DISTANCE)[i].integer};
}

static collate_status configure(transform *self, pipeline *pipeline, collate_error *error) {
    static const node_type type = {OP_GATHER, .describe = describe};
    pipeline_node *node;
    TRY(pipeline_emit(pipeline, self, &type, self->input_field, self->output, &node, error));
    self->draw_width = (int)((substitute *)self)->count;
    self->draws_lists = true;
    node->op->gathering =
        (gathering){GATHER_SUBSTITUTE, .joined = 1, .substitutions = self->draw_width};
    return COLLATE_OK;
}

const transform_type substitute_transform = {
    NAMED("substitute", "Replaces runs of frames by earlier ones, as WeNet's spec_sub does. Draws, "
                        "for each run: start, width, distance."),
    .size = sizeof(substitute),
    KEYS(keys),
    .works_on = ON_FRAMES,
    .purpose = RANDOM_SUBSTITUTE,
    DRAWS(draws),
    .configure = configure,
    .draw = draw};
