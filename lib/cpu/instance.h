/* Ops on the CPU. One thread does all of a row, so its values cannot depend on its batch. */
#pragma once

#include "cpu/kernels.h"

typedef struct {
    fft_plan *plans; /* by rising size */
    int count;
} spectrum_plans;

struct op_instance {
    const cpu_kernels *kernels;
    const op_spec *spec;
    int64_t workspace_bytes;
    frame_plan frames;
    spectrum_plans spectrum;
};

/* One row of a batch. */
typedef struct {
    const op_instance *instance;
    const op_call *op;
    int64_t position;
    const pad_row *row;
    const clip_row *clip;
    const mask_span *masks;
    const char *source;
} row_job;

collate_status cpu_instance_create(const cpu_kernels *kernels, const op_spec *spec,
                                   op_instance **instance, collate_error *error);
void cpu_instance_destroy(op_instance *instance);
void cpu_run_row(const op_call *op, const char *stage, int64_t row, const char *source,
                 char *workspace);

/* For the files of the kinds. Each has a function that prepares an instance, which adds to its
 * workspace_bytes, and one that works in that much room. */

/* A buffer of floats, with the room that vector code needs on either side. */
int64_t floats_bytes(int64_t count);
float *take_floats(char **workspace, int64_t count);
/* Converts `count` of the source's elements, from `first` on. */
void load_floats(const row_job *job, int64_t first, int64_t count, float *into);
/* Writes frames of the row in the output's type and layout. With no `values`, they are padding. */
void put_frames(const row_job *job, int64_t first, int64_t count, const float *values);

collate_status spectrum_prepare(op_instance *instance, collate_error *error);
void spectrum_run(const row_job *job, char *workspace);

collate_status spectrogram_prepare(op_instance *instance, collate_error *error);
/* `into` has room for `count` rounded up to MOST_LANES frames. */
void spectrogram_run(const row_job *job, int64_t first, int64_t count, float *into,
                     char *workspace);

void edits_prepare(op_instance *instance);
void edits_run(const row_job *job, char *workspace);

void resample_prepare(op_instance *instance);
void resample_run(const row_job *job, char *workspace);
