/* fft_mag: gives lanes/spectrum.h a whole clip. */
#include "cpu/instance.h"

static collate_status prepare(op_instance *instance, collate_error *error) {
    int64_t longest = instance->spec->longest;
    TRY(long_ffts_make(&instance->ffts, spectrum_points(longest), error));
    instance->workspace_bytes = floats_bytes(longest) + instance->ffts.work_bytes;
    return COLLATE_OK;
}

static void run(const row_job *job, char *workspace) {
    int64_t samples = job->clip->length;
    if (samples == 0)
        return;
    float *values = take_floats(&workspace, samples);
    load_floats(job, 0, samples, values);
    job->instance->kernels->lanes->spectrum(
        long_ffts_choose(&job->instance->ffts, spectrum_points(samples)), values, (int)samples,
        workspace);
    put_frames(job, 0, spectrum_length(samples), values);
}

const cpu_op spectrum_op = {prepare, run};
