/* fft_mag: picks the matrix for lanes/spectrum.h. Its shape depends on the clip's length alone. */
#include <stdlib.h>

#include "base/size.h"
#include "cpu/instance.h"

enum { MOST_ROWS = 256, MOST_PLANS = 80 }; /* two columns of that length fit into the L1 cache */

/* 16 times 1, 2, 3, 4, 5, 6, 8, 10, 12, 16 and so on, so at most a third is wasted. */
static int next_size(int size) {
    int odd = size >> __builtin_ctz((unsigned)size);
    int step = odd == 1 ? size / 4 : size / odd;
    return size + (step < MOST_LANES ? MOST_LANES : step);
}

static int rows_for(int64_t samples) {
    int rows = MOST_LANES;
    while (rows < MOST_ROWS && 8L * rows * rows < spectrum_points(samples))
        rows *= 2;
    return rows;
}

static const fft_plan *plan_for(const spectrum_plans *plans, int64_t size) {
    const fft_plan *plan = plans->plans;
    while (plan->size < size)
        plan++;
    return plan;
}

collate_status spectrum_prepare(op_instance *instance, collate_error *error) {
    spectrum_plans *plans = &instance->spectrum;
    int64_t longest = instance->spec->longest, rows = rows_for(longest);
    /* A shorter clip with fewer rows has up to 8 times as many columns as rows. */
    int64_t columns = size_max(size_ceil_div(spectrum_points(longest), rows), 4 * rows);
    plans->plans = calloc(MOST_PLANS, sizeof *plans->plans);
    if (!plans->plans)
        return FAIL_MEMORY(error);
    int size = MOST_LANES;
    for (;; size = next_size(size)) {
        TRY(fft_plan_make(&plans->plans[plans->count++], size, error));
        if (size >= columns)
            break;
    }
    instance->workspace_bytes = floats_bytes(longest) + spectrum_work_bytes(rows, size);
    return COLLATE_OK;
}

void spectrum_run(const row_job *job, char *workspace) {
    const spectrum_plans *plans = &job->instance->spectrum;
    int64_t samples = job->clip->length, rows = rows_for(samples);
    if (samples == 0)
        return;
    float *values = take_floats(&workspace, samples);
    load_floats(job, 0, samples, values);
    job->instance->kernels->lanes->spectrum(
        plan_for(plans, rows), plan_for(plans, size_ceil_div(spectrum_points(samples), rows)),
        values, (int)samples, workspace);
    put_frames(job, 0, spectrum_length(samples), values);
}
