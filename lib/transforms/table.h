/* The transforms, and what several of them need in order to find their fields. */
#pragma once

#include "transforms/pipeline.h"

extern const transform_type speed_transform, crop_transform, fft_mag_transform, features_transform,
    warp_transform, normalize_transform, mask_transform;

/* Refuses unless there is audio of one channel. Here and below, `option` is for the message. */
collate_status need_audio(const transform_inputs *inputs, const char *option, collate_error *error);
/* Finds feats, and sees to it that its node's op can edit frames. That op has a fixed order, which
 * is the table's. */
collate_status need_frames(pipeline *pipeline, const transform_inputs *inputs, const char *option,
                           int *field, collate_error *error);
/* Whether a stored field is delivered, or is needed for one that is. */
bool is_loaded(const transform_inputs *inputs, int field);

/* The option normalize, with its default. */
int64_t normalize_choose(const settings *settings);
collate_status features_check_unused(const settings *settings, collate_error *error);
/* Refuses, or warns of, the stored fields that `pipeline->moved` would leave out of step. */
collate_status clock_check(const pipeline *pipeline, const transform_inputs *inputs,
                           collate_error *error);
