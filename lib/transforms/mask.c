/* SpecAugment's masks, over runs of frames or of bins. */
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "transforms/table.h"

enum { AXIS_TIME, AXIS_FREQ };

typedef struct {
    transform head;
    int64_t axis, count;
    double width, number;
    char *value;
    const frame_edits *edits; /* of its op, in which: */
    int earlier;              /* masks of its axis come first */
    int bins;
} mask;

static const option keys[] = {
    KEY(mask, axis, "axis", CHOICE, CHOICES("time|freq"), "time",
        "Whether it masks frames or bins."),
    KEY(mask, count, "count", INTEGER, RANGE(0, 1024), "1", "How many runs."),
    KEY(mask, width, "width", NUMBER, RANGE(0, INT32_MAX), NULL,
        "The widest run or, below 1, that as a share of the record's frames or bins. Default: 0.05 "
        "for time, 27 for freq."),
    KEY(mask, value, "value", MIXED, CHOICES("number|mean"), NULL,
        "What the runs hold. mean is over the record's own frames. Default: 0.")};

enum { START, WIDTH };
static const draw_info draws[] = {{"start", COLLATE_INT64, 0}, {"width", COLLATE_INT64, 0}};

/* As in the paper: any width up to the widest, and then any place where it fits. */
static void draw(const transform *head, const row_state *row) {
    const mask *self = (const mask *)head;
    int64_t room = self->axis == AXIS_TIME ? row->shapes[head->input].length : self->bins;
    double widest = self->width < 1 ? self->width * (double)room + 1e-9 : self->width;
    random_stream random = draw_start(head, &row->key);
    for (int i = 0; i < head->draw_width; i++) {
        int64_t width = random_below(&random, size_min((int64_t)widest, room) + 1);
        draws_in(head, row, WIDTH)[i].integer = width;
        draws_in(head, row, START)[i].integer = random_below(&random, room - width + 1);
    }
}

static void edit(const transform *head, const row_state *row, const op_row *into) {
    const mask *self = (const mask *)head;
    frame_span *spans =
        into->spans + self->earlier + (self->axis == AXIS_FREQ ? self->edits->time_masks : 0);
    for (int i = 0; i < head->draw_width; i++)
        spans[i] = (frame_span){.first = (int32_t)draws_in(head, row, START)[i].integer,
                                .count = (int32_t)draws_in(head, row, WIDTH)[i].integer};
}

/* An op has one value for all its masks, and takes a mean before it does anything else. */
static bool may_join(const mask *self, const pipeline_node *node, bool by_mean) {
    if (by_mean || !node->op)
        return node->edit_stage == 0;
    return node->edit_stage < EDIT_MASKS || node->op->edits.mask_value == (float)self->number;
}

static collate_status configure(transform *head, pipeline *pipeline, collate_error *error) {
    mask *self = (mask *)head;
    bool by_mean = self->value && strcmp(self->value, "mean") == 0;
    if (self->value && !by_mean &&
        !(text_to_double(self->value, &self->number) && fabs(self->number) <= INT32_MAX))
        return REFUSE(error, "key value: expected a number or mean, not \"%s\"", self->value);
    if (isnan(self->width))
        self->width = self->axis == AXIS_TIME ? 0.05 : 27;
    pipeline_node *node;
    TRY(find_editor(head, pipeline, by_mean ? EDIT_LAST : EDIT_MASKS,
                    may_join(self, &pipeline->nodes[head->input], by_mean), &node, error));
    frame_edits *edits = &node->op->edits;
    edits->mask_value = (float)self->number;
    edits->masks_with_mean = by_mean;
    self->edits = edits;
    self->bins = node->op->width;
    head->draw_width = (int)self->count;
    head->draws_lists = true;
    if (self->axis == AXIS_TIME) {
        self->earlier = edits->time_masks;
        edits->time_masks += head->draw_width;
    } else {
        head->purpose = RANDOM_FREQ_MASKS;
        self->earlier = edits->freq_masks;
        edits->freq_masks += head->draw_width;
    }
    return COLLATE_OK;
}

static collate_status from_options(transform *head, const settings *settings, int turn,
                                   collate_error *error) {
    (void)error;
    mask *self = (mask *)head;
    bool in_time = turn == AXIS_TIME;
    self->axis = turn;
    self->count = in_time ? settings->time_masks : settings->freq_masks;
    self->width = in_time ? settings->time_mask_width : (double)settings->freq_mask_width;
    self->number = settings->masked_value;
    if (self->count > 0)
        head->option = in_time ? "time_masks" : "freq_masks";
    return COLLATE_OK;
}

const transform_type mask_transform = {
    NAMED("mask",
          "SpecAugment's masks: each has any width up to the widest, and lies anywhere that "
          "it fits. Draws, for each: start, width."),
    .size = sizeof(mask),
    KEYS(keys),
    .works_on = ON_FRAMES,
    .purpose = RANDOM_TIME_MASKS,
    DRAWS(draws),
    .from_options = from_options,
    .configure = configure,
    .draw = draw,
    .edit = edit};
