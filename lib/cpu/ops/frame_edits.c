/* From a row's frames, computed or stored, to the output; see `frame_edits` in backend/op.h.
 * Frames go through a block at a time, unless a step needs the whole record first. */
#include <math.h>
#include <string.h>

#include "backend/framing.h"
#include "base/size.h"
#include "cpu/instance.h"

enum { BLOCK = MOST_LANES }; /* frames */

typedef struct {
    const row_job *job;
    const frame_edits *steps;
    const cpu_lanes *lanes;
    int width;
    float *record; /* all the frames, or NULL */
    float silence, mask_value;
    const float *moments;
    char *workspace;
} editor;

static int64_t record_floats(const op_spec *spec) {
    int64_t frames = spec->kind == OP_FRAME_EDITS
                         ? spec->longest
                         : spectrogram_frames(&spec->spectrogram, spec->longest);
    return edits_need_record(&spec->edits) ? (frames + BLOCK) * spec->width : 0;
}

static collate_status prepare(op_instance *instance, collate_error *error) {
    int64_t width = instance->spec->width;
    instance->workspace_bytes = floats_bytes(record_floats(instance->spec)) +
                                floats_bytes(BLOCK * width) + floats_bytes(2 * width) +
                                floats_bytes(4 * width);
    return instance->spec->kind == OP_FEATURES ? spectrogram_prepare(instance, error) : COLLATE_OK;
}

static void make_frames(const editor *self, int64_t first, int64_t count, float *into) {
    if (self->job->instance->spec->kind == OP_FRAME_EDITS)
        load_floats(self->job, first * self->width, count * self->width, into);
    else
        spectrogram_run(self->job, first, count, into, self->workspace);
}

static void fill(float *into, int64_t count, float value) {
    for (int64_t i = 0; i < count; i++)
        into[i] = value;
}

static void measure_record(editor *self, float *moments, double *sums) {
    const clip_row *clip = self->job->clip;
    make_frames(self, 0, clip->frames, self->record);
    if (self->steps->range != 0)
        self->silence =
            fmaxf(self->silence, self->lanes->limit_range(self->record, clip->frames * self->width,
                                                          self->steps->range));
    if (!edits_need_moments(self->steps))
        return;
    self->lanes->moments(self->record, clip->own_frames, self->width, moments, sums);
    if (self->steps->masks_with_mean) {
        double sum = 0;
        for (int i = 0; i < self->width; i++)
            sum += moments[i];
        self->mask_value = (float)(sum / self->width);
        return;
    }
    if (self->steps->keeps_scale)
        fill(moments + self->width, self->width, 1);
    self->moments = moments;
}

static void fetch_frame(const editor *self, int64_t frame, float *restrict into) {
    if (frame >= self->job->clip->frames) {
        fill(into, self->width, self->silence);
        return;
    }
    warp_source from = warp_source_of(self->job->clip, frame);
    const float *below = self->record + from.below * self->width;
    const float *above = self->record + from.above * self->width;
    if (from.share == 0)
        memcpy(into, below, (size_t)self->width * sizeof *into);
    else
        for (int i = 0; i < self->width; i++)
            into[i] = below[i] + from.share * (above[i] - below[i]);
}

static void normalize_frame(float *frame, int width) {
    double sum = 0, squares = 0;
    for (int i = 0; i < width; i++) {
        double offset = frame[i] - frame[0];
        sum += offset;
        squares += offset * offset;
    }
    float mean, scale;
    edits_moments(frame[0], sum, squares, width, &mean, &scale);
    for (int i = 0; i < width; i++)
        frame[i] = (frame[i] - mean) * scale;
}

static void mask_block(const editor *self, int64_t first, int64_t count, float *block) {
    const frame_span *mask = self->job->spans;
    for (int i = 0; i < self->steps->time_masks; i++, mask++) {
        int64_t from = size_max(mask->first, first);
        int64_t to = size_min(mask->first + mask->count, first + count);
        if (from < to)
            fill(block + (from - first) * self->width, (to - from) * self->width, self->mask_value);
    }
    int64_t own = size_min(count, self->job->clip->own_frames - first);
    for (int i = 0; i < self->steps->freq_masks; i++, mask++)
        for (int64_t frame = 0; frame < own; frame++)
            fill(block + frame * self->width + mask->first, mask->count, self->mask_value);
}

static void run(const row_job *job, char *workspace) {
    const op_spec *spec = job->instance->spec;
    int64_t width = spec->width, frames = job->row->count / width;
    editor self = {job,
                   &spec->edits,
                   job->instance->kernels->lanes,
                   spec->width,
                   .silence = spec->edits.silence,
                   .mask_value = spec->edits.mask_value,
                   .moments = spec->edits.moments};
    float *record = take_floats(&workspace, record_floats(spec));
    float *block = take_floats(&workspace, BLOCK * width);
    float *moments = take_floats(&workspace, 2 * width);
    void *sums = take_floats(&workspace, 4 * width);
    self.workspace = workspace;
    if (edits_need_record(self.steps)) {
        self.record = record;
        measure_record(&self, moments, sums);
    }
    for (int64_t first = 0; first < frames; first += BLOCK) {
        int64_t count = size_min(BLOCK, frames - first);
        if (!self.record)
            make_frames(&self, first, count, block);
        for (int64_t i = 0; self.record && i < count; i++)
            fetch_frame(&self, first + i, block + i * width);
        for (int64_t i = 0; self.steps->by_frame && i < count; i++)
            normalize_frame(block + i * width, self.width);
        if (self.moments)
            self.lanes->normalize(block, count, self.width, self.moments);
        mask_block(&self, first, count, block);
        put_frames(job, first, count, block);
    }
}

const cpu_op edits_op = {prepare, run};
