/* Gives lanes/frames.h the samples of a few frames at a time: as they are stored, or else as
 * floats, with their edges. */
#include <stdlib.h>
#include <string.h>

#include "backend/framing.h"
#include "base/size.h"
#include "cpu/instance.h"

static int64_t span_of(const spectrogram *gram, int64_t frames) {
    return (frames - 1) * gram->hop + gram->win_length;
}

collate_status spectrogram_prepare(op_instance *instance, collate_error *error) {
    const spectrogram *gram = &instance->spec->spectrogram;
    frame_plan *plan = &instance->frames;
    plan->gram = gram;
    plan->width = instance->spec->width;
    TRY(fft_plan_make(&plan->fft, spectrogram_points(gram), error));
    plan->roots = calloc((size_t)plan->fft.size / 2 + 1, 2 * sizeof(float));
    plan->int16_window = calloc((size_t)gram->win_length + 1, sizeof(float));
    if (!plan->roots || !plan->int16_window)
        return FAIL_MEMORY(error);
    for (int64_t j = 0; j < gram->win_length; j++)
        plan->int16_window[j] = gram->window[j] * INT16_WINDOW_SCALE;
    for (int64_t k = 0; 2 * k <= plan->fft.size; k++)
        fft_put_root(plan->roots + 2 * k, (double)k / gram->n_fft);
    int64_t more = 2 * floats_bytes(span_of(gram, MOST_LANES)) + frames_work_bytes(plan);
    instance->workspace_bytes = size_add(instance->workspace_bytes, more);
    return COLLATE_OK;
}

/* Samples within the clip, after dither and a whole clip's pre-emphasis. Writes into[-1] too. */
static void load_inside(const row_job *job, int64_t first, int64_t count, float *into) {
    const spectrogram *gram = &job->instance->spec->spectrogram;
    const cpu_lanes *lanes = job->instance->kernels->lanes;
    bool emphasised = gram->preemphasis != 0 && !gram->per_frame;
    int64_t back = emphasised && first > 0;
    into[-1] = 0;
    load_floats(job, first - back, count + back, into - back);
    if (gram->dither != 0)
        lanes->add_noise(into - back, first - back, count + back, job->clip->noise_key,
                         gram->dither);
    if (emphasised)
        lanes->emphasise(into, count, gram->preemphasis);
}

/* False unless the samples from `first` on are one stretch of the clip, backwards. */
static bool load_mirrored(const row_job *job, int64_t first, int64_t count, float *into,
                          float *spare) {
    const spectrogram *gram = &job->instance->spec->spectrogram;
    int64_t length = framing_length(gram, job->clip->length);
    int64_t low = framing_source(gram, first + count - 1, length);
    if (low < 0 || framing_source(gram, first, length) != low + count - 1)
        return false;
    load_inside(job, low, count, spare);
    for (int64_t i = 0; i < count; i++)
        into[i] = spare[count - 1 - i];
    return true;
}

/* Reflection only folds a stretch, so its sources fit into a stretch of the same length. */
static void load_overhang(const row_job *job, int64_t first, int64_t count, float *into,
                          float *spare) {
    const spectrogram *gram = &job->instance->spec->spectrogram;
    int64_t length = framing_length(gram, job->clip->length), low = length, high = -1;
    if (count == 0 || load_mirrored(job, first, count, into, spare))
        return;
    for (int64_t i = 0; i < count; i++) {
        int64_t source = framing_source(gram, first + i, length);
        low = source < 0 ? low : size_min(low, source);
        high = size_max(high, source);
    }
    if (high >= 0)
        load_inside(job, low, high + 1 - low, spare);
    for (int64_t i = 0; i < count; i++) {
        int64_t source = framing_source(gram, first + i, length);
        into[i] = source < 0 ? 0 : spare[source - low];
    }
}

static void load_with_edges(const row_job *job, int64_t first, int64_t count, float *into,
                            float *spare) {
    int64_t length = framing_length(&job->instance->spec->spectrogram, job->clip->length);
    int64_t before = size_min(size_max(-first, 0), count);
    int64_t after = size_min(size_max(length - first, before), count);
    if (before < after) /* first, since it writes past both of its ends */
        load_inside(job, first + before, after - before, into + before);
    load_overhang(job, first, before, into, spare);
    load_overhang(job, first + after, count - after, into + after, spare);
}

/* Whether the frames can take these samples from the clip as they are stored. */
static bool lie_ready(const row_job *job, int64_t first, int64_t count) {
    const spectrogram *gram = &job->instance->spec->spectrogram;
    int64_t length = framing_length(gram, job->clip->length);
    return job->clip->dtype == COLLATE_INT16 && gram->hop % 2 == 0 && gram->dither == 0 &&
           (gram->preemphasis == 0 || gram->per_frame) && first >= 0 &&
           first + count + INT16_RUN <= length;
}

void spectrogram_run(const row_job *job, int64_t first, int64_t count, float *into,
                     char *workspace) {
    const frame_plan *plan = &job->instance->frames;
    const spectrogram *gram = plan->gram;
    const cpu_lanes *lanes = job->instance->kernels->lanes;
    int64_t span = span_of(gram, lanes->lanes);
    float *spare = take_floats(&workspace, span), *samples = take_floats(&workspace, span);
    for (int64_t i = 0; i < count; i += lanes->lanes) {
        int64_t start = gram->first + (first + i) * gram->hop;
        frame_samples input = {samples, lie_ready(job, start, span)};
        if (input.are_int16) {
            input.first = job->clip->source + start * (int64_t)sizeof(int16_t);
        } else {
            int64_t used = span_of(gram, size_min(lanes->lanes, count - i));
            load_with_edges(job, start, used, samples, spare);
            memset(samples + used, 0, (size_t)(span - used) * sizeof *samples);
        }
        lanes->frames(plan, input, into + i * plan->width, workspace);
    }
}
