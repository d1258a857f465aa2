/* Reverberation by overlap and save: each FFT makes two stretches of one channel. */
#include <string.h>

#include "base/size.h"
#include "cpu/instance.h"

enum { CACHED_POINTS = 1 << 15 }; /* whose two matrices and three signals fit into the L2 cache */

/* Or most of each FFT would be overlap. */
static int64_t most_points(int64_t taps) {
    return size_max(CACHED_POINTS, 4 * taps);
}

static collate_status prepare(op_instance *instance, collate_error *error) {
    int64_t taps = instance->spec->longest_response;
    int64_t points = size_min(most_points(taps), taps + instance->spec->longest);
    TRY(long_ffts_make(&instance->ffts, points, error));
    instance->workspace_bytes =
        3 * floats_bytes(instance->ffts.most_points) + instance->ffts.work_bytes;
    return COLLATE_OK;
}

static double energy_of(const row_job *job, const float *values, int64_t count) {
    term_totals totals = {0};
    job->instance->kernels->lanes->total(values, count, MEASURE_RMS, &totals);
    return totals.squares;
}

static int64_t find_peak(const float *values, int64_t count) {
    int64_t peak = 0;
    float largest = -INFINITY;
    for (int64_t i = 0; i < count; i++) {
        if (values[i] > largest) {
            largest = values[i];
            peak = i;
        }
    }
    return peak;
}

/* With no gain, it puts the clip back. */
static void finish(const row_job *job, int channel, float gain, float *room) {
    int64_t length = job->clip->frames, width = job->op->width;
    int64_t run = job->instance->ffts.most_points;
    for (int64_t at = 0; gain == 0 && at < length; at += run) {
        load_channel(job, job->terms, channel, at, size_min(run, length - at), room);
        put_channel(job, channel, at, size_min(run, length - at), room);
    }
    float *values = row_floats(job) + channel;
    if (gain != 0 && width == 1) /* apart, so that it is vectorised */
        for (int64_t i = 0; i < length; i++)
            values[i] *= gain;
    else if (gain != 0)
        for (int64_t i = 0; i < length; i++)
            values[i * width] *= gain;
}

static double clip_energy(const row_job *job, int channel, float *room) {
    enum { RUN = 4096 }; /* there is room for the whole clip, or else for CACHED_POINTS */
    double energy = 0;
    for (int64_t at = 0; at < job->clip->frames; at += RUN) {
        int64_t count = size_min(RUN, job->clip->frames - at);
        load_channel(job, job->terms, channel, at, count, room);
        energy += energy_of(job, room, count);
    }
    return energy;
}

static void run_channel(const row_job *job, int channel, char *workspace) {
    const long_ffts *ffts = &job->instance->ffts;
    const op_term *clip = &job->terms[0], *impulse = &job->terms[1];
    float *response = take_floats(&workspace, ffts->most_points);
    float *stretches[] = {take_floats(&workspace, ffts->most_points),
                          take_floats(&workspace, ffts->most_points)};
    load_channel(job, impulse, response_channel(impulse, channel), 0, impulse->length, response);
    double response_energy = energy_of(job, response, impulse->length), energy = 0;
    int64_t shift = job->instance->spec->shifts_to_peak ? find_peak(response, impulse->length) : 0;

    int64_t length = clip->length, taps = size_min(impulse->length, shift + length);
    int64_t pairs = size_ceil_div(length, 2 * (most_points(taps) - taps + 1));
    int64_t step = size_ceil_div(length, 2 * pairs);
    long_fft plan = long_ffts_choose(ffts, taps - 1 + step);
    int64_t points = (int64_t)plan.down->size * plan.along->size;
    memset(response + taps, 0, (size_t)(points - taps) * sizeof *response);
    for (int64_t at = 0; at < length; at += 2 * step) {
        for (int i = 0; i < 2; i++)
            load_channel(job, clip, channel, at + i * step + shift - (taps - 1), points,
                         stretches[i]);
        job->instance->kernels->lanes->convolve(plan, at == 0 ? response : NULL, stretches[0],
                                                stretches[1], workspace);
        for (int i = 0; i < 2 && at + i * step < length; i++) {
            int64_t count = size_min(step, length - at - i * step);
            energy += energy_of(job, stretches[i] + taps - 1, count);
            put_channel(job, channel, at + i * step, count, stretches[i] + taps - 1);
        }
    }
    float gain = convolved_gain(clip_energy(job, channel, response), response_energy, energy);
    finish(job, channel, gain, response);
}

static void run(const row_job *job, char *workspace) {
    for (int channel = 0; job->clip->frames > 0 && channel < job->op->width; channel++)
        run_channel(job, channel, workspace);
}

const cpu_op convolve_op = {prepare, run};
