/* A window of a record. It needs no op: it narrows the piece that is read. */
#include <math.h>

#include "transforms/table.h"

typedef struct {
    transform head;
    int64_t rows;
    bool is_centred;
} crop;

static int64_t length(const transform *self, const draw_key *key, int64_t rows) {
    (void)key;
    return size_min(rows, ((const crop *)self)->rows);
}

/* The window is carried back through any resampling, so it is as long at every speed. */
static void choose(const transform *head, const draw_key *key, row_shape *row, row_shape *piece) {
    const crop *self = (const crop *)head;
    if (row->length <= self->rows)
        return;
    int64_t count = size_ceil_div(size_mul(self->rows, row->from), row->to);
    int64_t spare = piece->length - count;
    if (spare <= 0)
        return;
    random_stream random = draw_start(key, RANDOM_CROP);
    piece->first += self->is_centred ? spare / 2 : random_below(&random, spare + 1);
    piece->length = count;
}

static int identify(const transform *self, json_t *identity) {
    return json_object_set_new(identity, "crop_length", json_integer(((const crop *)self)->rows));
}

static bool is_loaded_array(const transform_inputs *inputs, int field) {
    return field >= 0 && inputs->fields[field].ndim > 0 && is_loaded(inputs, field);
}

/* The audio, or else stored feats, or else the length field. */
static collate_status choose_field(const transform_inputs *inputs, int *field,
                                   collate_error *error) {
    const char *by_length = inputs->settings->length_field;
    int count = (int)inputs->field_count;
    int choices[] = {inputs->audio, fields_position(inputs->fields, inputs->field_count, "feats"),
                     by_length
                         ? fields_position(inputs->fields, inputs->field_count, by_length)
                         : fields_main_array(inputs->fields, inputs->field_count, inputs->audio)};
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        *field = choices[i];
        if (is_loaded_array(inputs, *field))
            return COLLATE_OK;
    }
    for (int i = 0; i < count; i++)
        if (is_loaded_array(inputs, i))
            return REFUSE(error,
                          "option crop_seconds would cut field \"%s\", which is not an array that "
                          "is loaded. Name the one to cut, as in length_field=%s, and give its "
                          "frame_rate.",
                          by_length ? by_length : inputs->fields[*field].name,
                          inputs->fields[i].name);
    return REFUSE(error, "option crop_seconds: there is no audio or other array to work on");
}

static collate_status configure(pipeline *pipeline, const transform_inputs *inputs,
                                collate_error *error) {
    const settings *settings = inputs->settings;
    if (isnan(settings->crop_seconds))
        return COLLATE_OK;
    int field;
    TRY(choose_field(inputs, &field, error));
    if (field != inputs->audio)
        pipeline->fields[field].rate = settings->frame_rate;
    double rate = pipeline->fields[field].rate;
    if (rate == 0)
        return REFUSE(error, "option crop_seconds needs the audio's rate. Set sample_rate.");
    crop *self;
    TRY(pipeline_add(pipeline, &crop_transform, sizeof *self, field, &self, error));
    self->rows = (int64_t)fmin(floor(settings->crop_seconds * rate + 1e-6), 0x1p46);
    self->is_centred = !settings->shuffle;
    if (self->rows == 0)
        return REFUSE(error, "option crop_seconds: %g s hold nothing at %g Hz",
                      settings->crop_seconds, rate);
    if (pipeline->moved.option || self->rows < inputs->fields[field].shape[0]) {
        pipeline->moved.option = "crop_seconds";
        pipeline->moved.field = field;
        pipeline->moved.is_cut = true;
    }
    return COLLATE_OK;
}

const transform_type crop_transform = {.configure = configure,
                                       .augments = true,
                                       .length = length,
                                       .choose = choose,
                                       .identify = identify};
