/* Ops on the CPU. One thread does all of a row, so its values cannot depend on its batch. */
#pragma once

#include "cpu/kernels.h"

struct op_instance {
    const cpu_kernels *kernels;
    const op_spec *spec;
    int64_t workspace_bytes;
    frame_plan frames;
    long_ffts ffts;
};

/* One row of a batch. */
typedef struct {
    const op_instance *instance;
    const op_call *op;
    int64_t position;
    const pad_row *row;
    const clip_row *clip;
    const frame_span *spans;
    const op_term *terms;
} row_job;

collate_status cpu_instance_create(const cpu_kernels *kernels, const op_spec *spec,
                                   op_instance **instance, collate_error *error);
void cpu_instance_destroy(op_instance *instance);
void cpu_run_row(const op_call *op, const char *stage, int64_t row, char *workspace);

/* ---- For the files in ops/ ---------------------------------------------------------------- */

typedef struct {
    /* Sets the instance's workspace_bytes, which is the room that `run` works in. */
    collate_status (*prepare)(op_instance *instance, collate_error *error);
    void (*run)(const row_job *job, char *workspace);
} cpu_op;

extern const cpu_op spectrum_op, edits_op, resample_op, sum_op, convolve_op, gather_op;

/* A buffer of floats, with the room that vector code needs on either side. */
int64_t floats_bytes(int64_t count);
float *take_floats(char **workspace, int64_t count);
/* Converts `count` of the source's elements, from `first` on. */
void load_floats(const row_job *job, int64_t first, int64_t count, float *into);
/* The same for one channel of audio, or their average, with zeros beyond its ends. */
void load_channel(const row_job *job, const op_term *audio, int channel, int64_t first,
                  int64_t count, float *into);
/* The same for a stretch within mono audio, but float32 is given where it lies, with no copy. */
const float *view_mono(const row_job *job, const op_term *audio, int64_t first, int64_t count,
                       float *room);
/* Writes frames of the row in the output's type and layout. With no `values`, they are padding. */
void put_frames(const row_job *job, int64_t first, int64_t count, const float *values);

/* These two are for an op that writes no tensor. */
void put_channel(const row_job *job, int channel, int64_t first, int64_t count,
                 const float *values);

static inline float *row_floats(const row_job *job) {
    return (float *)job->op->out + job->row->begin;
}

/* Adds to the instance's workspace_bytes. */
collate_status spectrogram_prepare(op_instance *instance, collate_error *error);
/* `into` has room for `count` rounded up to MOST_LANES frames. */
void spectrogram_run(const row_job *job, int64_t first, int64_t count, float *into,
                     char *workspace);
