/* Gives lanes/runs.h a piece of a clip at a time to resample, with zeros beyond its ends. */
#include <string.h>

#include "base/size.h"
#include "cpu/transform.h"

enum { PIECE = 2048 }; /* outputs, about */

/* Whole periods of the filter, so that each piece starts at phase 0. */
static int64_t outputs_in_piece(const resampler *speed) {
    return size_round_up(PIECE, speed->to);
}

static int64_t inputs_for(const resampler *speed, int64_t outputs) {
    return (outputs + MOST_LANES) * speed->from / speed->to + speed->taps;
}

void resample_prepare(backend_transform *transform) {
    const resampling *all = &transform->spec->resampling;
    for (const resampler *speed = all->speeds; speed < all->speeds + all->count; speed++)
        transform->workspace_bytes = size_max(
            transform->workspace_bytes, floats_bytes(inputs_for(speed, outputs_in_piece(speed))) +
                                            floats_bytes(outputs_in_piece(speed)));
}

void resample_run(const row_job *job, char *workspace) {
    const resampling *all = &job->transform->spec->resampling;
    const resampler *speed = &all->speeds[job->clip->speed];
    int64_t piece = outputs_in_piece(speed);
    float *inputs = take_floats(&workspace, inputs_for(speed, piece));
    float *outputs = take_floats(&workspace, piece);
    for (int64_t done = 0; done < job->row->count; done += piece) {
        int64_t count = size_min(piece, job->row->count - done), span = inputs_for(speed, count);
        int64_t first = done / speed->to * speed->from - speed->taps / 2 + 1;
        int64_t low = size_max(first, 0), high = size_min(first + span, job->clip->length);
        if (high - low < span)
            memset(inputs, 0, (size_t)span * sizeof *inputs);
        load_floats(job, low, high - low, inputs + (low - first));
        job->transform->kernels->lanes->resample(speed, all->weights + speed->weights_at, inputs,
                                                 outputs, count);
        put_frames(job, done, count, outputs);
    }
}
