/* Gives lanes/runs.h a piece of a clip at a time to resample, with zeros beyond its ends. */
#include <string.h>

#include "base/size.h"
#include "cpu/instance.h"

enum { PIECE = 2048 }; /* outputs, about */

/* Whole periods of the filter, so that each piece starts at phase 0. */
static int64_t outputs_in_piece(const resampler *ratio) {
    return size_round_up(PIECE, ratio->to);
}

static int64_t inputs_for(const resampler *ratio, int64_t outputs) {
    return (outputs + MOST_LANES) * ratio->from / ratio->to + ratio->taps;
}

void resample_prepare(op_instance *instance) {
    const resampling *all = &instance->spec->resampling;
    for (const resampler *ratio = all->ratios; ratio < all->ratios + all->count; ratio++)
        instance->workspace_bytes = size_max(
            instance->workspace_bytes, floats_bytes(inputs_for(ratio, outputs_in_piece(ratio))) +
                                           floats_bytes(outputs_in_piece(ratio)));
}

void resample_run(const row_job *job, char *workspace) {
    const resampling *all = &job->instance->spec->resampling;
    const resampler *ratio = &all->ratios[job->clip->ratio];
    int64_t piece = outputs_in_piece(ratio);
    float *inputs = take_floats(&workspace, inputs_for(ratio, piece));
    float *outputs = take_floats(&workspace, piece);
    for (int64_t done = 0; done < job->row->count; done += piece) {
        int64_t count = size_min(piece, job->row->count - done), span = inputs_for(ratio, count);
        int64_t first = done / ratio->to * ratio->from - ratio->taps / 2 + 1;
        int64_t low = size_max(first, 0), high = size_min(first + span, job->clip->length);
        if (high - low < span)
            memset(inputs, 0, (size_t)span * sizeof *inputs);
        load_floats(job, low, high - low, inputs + (low - first));
        job->instance->kernels->lanes->resample(ratio, all->weights + ratio->weights_at, inputs,
                                                outputs, count);
        put_frames(job, done, count, outputs);
    }
}
