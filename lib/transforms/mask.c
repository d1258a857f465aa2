/* SpecAugment's masks, over runs of frames and of bins. */
#include "transforms/table.h"

typedef struct {
    transform head;
    double time_width; /* below 1, a share of the record */
    int64_t freq_width;
} mask;

/* As in the paper: any width up to the widest, and then any place where it fits. */
static void draw_spans(random_stream random, int count, int64_t widest, int64_t room,
                       mask_span *spans) {
    for (int i = 0; i < count; i++) {
        int64_t width = random_below(&random, size_min(widest, room) + 1);
        spans[i] = (mask_span){(int32_t)random_below(&random, room - width + 1), (int32_t)width};
    }
}

static void draw(const transform *head, const draw_key *key, clip_row *row, mask_span *spans) {
    const mask *self = (const mask *)head;
    const frame_edits *edits = &head->op->edits;
    double widest = self->time_width;
    if (widest < 1)
        widest = widest * (double)row->own_frames + 1e-9;
    draw_spans(draw_start(key, RANDOM_TIME_MASKS), edits->time_masks, (int64_t)widest,
               row->own_frames, spans);
    draw_spans(draw_start(key, RANDOM_FREQ_MASKS), edits->freq_masks, self->freq_width,
               head->op->width, spans + edits->time_masks);
}

static collate_status configure(pipeline *pipeline, const transform_inputs *inputs,
                                collate_error *error) {
    const settings *settings = inputs->settings;
    if (settings->time_masks == 0 && settings->freq_masks == 0)
        return COLLATE_OK;
    int field;
    mask *self;
    TRY(need_frames(pipeline, inputs, settings->time_masks ? "time_masks" : "freq_masks", &field,
                    error));
    TRY(pipeline_add(pipeline, &mask_transform, sizeof *self, field, &self, error));
    self->time_width = settings->time_mask_width;
    self->freq_width = settings->freq_mask_width;
    frame_edits *edits = &self->head.op->edits;
    edits->time_masks = (int)settings->time_masks;
    edits->freq_masks = (int)settings->freq_masks;
    edits->mask_value = (float)settings->masked_value;
    return COLLATE_OK;
}

const transform_type mask_transform = {.configure = configure, .draw = draw};
