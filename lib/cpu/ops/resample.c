/* Gives lanes/runs.h a piece of a clip at a time to resample, with zeros beyond its ends. */
#include "base/size.h"
#include "cpu/instance.h"

enum { PIECE = 2048 }; /* outputs, about */

/* Whole periods of the filter, so that each piece starts at phase 0. */
static int64_t outputs_in_piece(const resampler *ratio) {
    int64_t stretch = resample_stretch(ratio);
    return stretch ? MOST_LANES * stretch : size_round_up(PIECE, ratio->to);
}

static int64_t inputs_for(const resampler *ratio, int64_t outputs) {
    return (outputs + MOST_LANES) * ratio->from / ratio->to + ratio->taps;
}

static collate_status prepare(op_instance *instance, collate_error *error) {
    (void)error;
    const resampling *all = &instance->spec->resampling;
    for (const resampler *ratio = all->ratios; ratio < all->ratios + all->count; ratio++)
        instance->workspace_bytes =
            size_max(instance->workspace_bytes,
                     floats_bytes(inputs_for(ratio, outputs_in_piece(ratio))) +
                         floats_bytes(outputs_in_piece(ratio)) + resample_work_bytes(ratio));
    return COLLATE_OK;
}

static void run(const row_job *job, char *workspace) {
    const clip_row *clip = job->clip;
    const resampling *all = &job->instance->spec->resampling;
    const resampler *ratio = &all->ratios[clip->ratio];
    int64_t piece = outputs_in_piece(ratio), end = clip->first + clip->frames;
    float *inputs = take_floats(&workspace, inputs_for(ratio, piece));
    float *outputs = take_floats(&workspace, piece);
    for (int64_t at = clip->first / ratio->to * ratio->to; at < end; at += piece) {
        int64_t count = size_min(piece, end - at), unwanted = size_max(clip->first - at, 0);
        int64_t first = at / ratio->to * ratio->from - ratio->taps / 2 + 1 - clip->skipped;
        /* Whole vectors are stored, so the last piece could spill out of the row. */
        bool is_direct = job->op->width == 1 && unwanted == 0 && at + piece + MOST_LANES <= end;
        float *into = is_direct ? row_floats(job) + (at - clip->first) : outputs;
        for (int channel = 0; channel < job->op->width; channel++) {
            load_channel(job, job->terms, channel, first, inputs_for(ratio, count), inputs);
            job->instance->kernels->lanes->resample(ratio, all->weights + ratio->weights_at, inputs,
                                                    into, count, workspace);
            if (!is_direct)
                put_channel(job, channel, at + unwanted - clip->first, count - unwanted,
                            outputs + unwanted);
        }
    }
}

const cpu_op resample_op = {prepare, run};
