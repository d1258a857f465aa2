#include "transforms/table.h"

#include <string.h>

/* In the order in which they run. */
static const transform_type *const table[] = {
    &speed_transform, &crop_transform,      &fft_mag_transform, &features_transform,
    &warp_transform,  &normalize_transform, &mask_transform,
};

collate_status pipeline_check_options(const settings *settings, collate_error *error) {
    return features_check_unused(settings, error);
}

collate_status pipeline_make(pipeline *self, const transform_inputs *inputs, collate_error *error) {
    TRY(pipeline_start(self, inputs, error));
    TRY(pipeline_check_options(inputs->settings, error));
    for (size_t i = 0; i < COUNT_OF(table); i++)
        TRY(table[i]->configure(self, inputs, error));
    return self->moved.option ? clock_check(self, inputs, error) : COLLATE_OK;
}

bool pipeline_would_compute(const settings *settings, const char *name) {
    bool edits = normalize_choose(settings) != NORMALIZE_NONE || settings->time_masks > 0 ||
                 settings->freq_masks > 0 || settings->time_warp > 0;
    return settings_add_field(settings, name) || (edits && strcmp(name, "feats") == 0);
}

collate_status need_audio(const transform_inputs *inputs, const char *option,
                          collate_error *error) {
    if (inputs->audio < 0)
        return REFUSE(error,
                      "option %s needs audio, and no field is known to hold it. Name one with the "
                      "option audio_field.",
                      option);
    const collate_field *audio = &inputs->fields[inputs->audio];
    if (field_width(audio) != 1)
        return REFUSE(error,
                      "option %s needs audio of one channel, but field \"%s\" has %d. Convert it "
                      "without --channel=keep.",
                      option, audio->name, (int)field_width(audio));
    return COLLATE_OK;
}

collate_status need_frames(pipeline *self, const transform_inputs *inputs, const char *option,
                           int *field, collate_error *error) {
    for (*field = 0; *field < (int)self->field_count; ++*field) {
        const pipeline_node *node = pipeline_node_of(self, (size_t)*field);
        if (node_writes_tensor(node) && strcmp(node->name, "feats") == 0)
            return COLLATE_OK;
    }
    *field = fields_position(inputs->fields, inputs->field_count, "feats");
    if (*field < 0 || inputs->fields[*field].ndim == 0)
        return REFUSE(error,
                      "option %s works on feats, which the records do not have. Compute them with "
                      "the option features.",
                      option);
    int64_t width = field_width(&inputs->fields[*field]);
    if (width == 0 || width > MOST_EDITED_BINS)
        return REFUSE(error, "option %s: a frame of feats must have 1 to %d values", option,
                      MOST_EDITED_BINS);
    TRY(pipeline_emit(self, OP_FRAME_EDITS, "feats", *field, *field, error));
    pipeline_node_of(self, (size_t)*field)->op->width = (int)width;
    return COLLATE_OK;
}

static bool is_added_and_wanted(const settings *settings, const char *name) {
    return settings_add_field(settings, name) && selection_wants(settings, name);
}

bool is_loaded(const transform_inputs *inputs, int field) {
    const settings *settings = inputs->settings;
    const char *name = inputs->fields[field].name;
    if (selection_wants(settings, name) && !settings_add_field(settings, name))
        return true;
    return field == inputs->audio &&
           (is_added_and_wanted(settings, "feats") || is_added_and_wanted(settings, "fft_mag"));
}
